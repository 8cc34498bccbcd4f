"""What every command does around its work: claim the folder, keep the account, write the record."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from grexkit.io.genotypes import ENDINGS
from grexkit.io.tables import write_table
from grexkit.report.page import Section
from grexkit.runtime.account import Account
from grexkit.runtime.output import RECORD, Output, claim
from grexkit.runtime.tasks import Runner, count_threads
from grexkit.workflows.inputs import listed

_PACKAGES = ("grexkit", "numpy", "scipy", "numba", "polars")
_NO_EFFECT_ON_RESULTS = ("out", "threads", "force")
_IN_MEMORY = "(in memory)"


@dataclass(frozen=True)
class Run:
    """A command in progress. ``output`` is None when nothing is to be written."""

    command: str
    options: Mapping[str, Any]
    inputs: Mapping[str, list[str]]
    threads: int
    output: Output | None
    account: Account
    started: float = field(default_factory=time.monotonic)

    @property
    def finished_tasks(self) -> Path | None:
        """Where to keep finished tasks, so that a killed run resumes."""
        return self.output.finished_tasks if self.output else None

    @property
    def tasks(self) -> Runner:
        """Runs tasks and keeps them."""
        return Runner(self.threads, self.finished_tasks)

    @property
    def record(self) -> dict[str, Any]:
        """The content of ``run.json``."""
        return {
            "command": self.command,
            "versions": {name: version(name) for name in _PACKAGES},
            "options": self.options,
            "inputs": self.inputs,
            "counts": self.account.counts,
            "notes": self.account.notes,
            "warnings": self.account.warnings,
            "seconds": round(time.monotonic() - self.started, 2),
        }

    def write(self, name: str, table: pl.DataFrame | None, *, header: bool = True) -> None:
        """Write a table, if there is one and there is a folder."""
        if self.output and table is not None:
            write_table(table, self.output.staging / name, header=header)

    def report(self, title: str, subtitle: str, findings: Sequence[Section]) -> None:
        """Write ``report.html`` and ``figures/``, with the findings between the run's warnings and its provenance."""
        from grexkit.report.provenance import run_page
        from grexkit.report.writer import write_page

        assert self.output is not None
        write_page(self.output.staging, run_page(title, subtitle, findings, self.record, self.account.dropped))


@contextmanager
def recorded(
    command: str,
    arguments: Mapping[str, Any],
    *,
    inputs: Collection[str] = (),
    writes: Collection[str],
    account: Account | None = None,
) -> Iterator[Run]:
    """Run a command so that its folder gets the whole result, with ``run.json`` and ``dropped.tsv``, or nothing.

    Parameters
    ----------
    arguments
        All the arguments of the public function, among them ``out``, ``threads`` and ``force``.
    inputs
        The arguments that are files.
    writes
        The other names that the command may create in its folder.
    account
        The account so far, of a command that had to read its inputs to know those names.
    """
    options = json.loads(json.dumps(dict(arguments), default=_as_json))
    options |= {name: [_IN_MEMORY] for name in inputs if any(isinstance(one, dict) for one in listed(options[name]))}
    given = {name: listed(options[name]) for name in inputs if options[name] is not None}
    threads, account = count_threads(arguments["threads"]), account or Account()
    if arguments["out"] is None:
        yield Run(command, options, given, threads, None, account)
        return
    files = [file for names in given.values() for name in names for file in _files_of(Path(name))]
    job = {name: value for name, value in options.items() if name not in (*_NO_EFFECT_ON_RESULTS, *inputs)}
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    roles = {
        name: [uuid.uuid4().hex if v == _IN_MEMORY else str(Path(v).resolve()) for v in given[name]] for name in given
    }
    fingerprint = hashlib.sha256(json.dumps([command, version("grexkit"), job, roles, stamps]).encode()).hexdigest()
    names = (*writes, "dropped.tsv")
    with claim(Path(arguments["out"]), fingerprint, writes=names, reads=files, force=arguments["force"]) as output:
        run = Run(command, options, given, threads, output, account)
        yield run
        run.write("dropped.tsv", run.account.dropped)
        output.publish(run.record)


def _as_json(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if hasattr(value, "dtype") and hasattr(value, "item") else _IN_MEMORY


def _files_of(path: Path) -> list[Path]:
    """The files that an input stands for: itself, its companions, or a folder's contents."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file() and file.name != RECORD)
    prefix = path.with_suffix("") if path.suffix in ENDINGS else path
    return [file for file in dict.fromkeys([path, *(Path(f"{prefix}{end}") for end in ENDINGS)]) if file.is_file()]
