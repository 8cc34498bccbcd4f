"""What every command does around its work: claim the folder, keep the account, write the record."""

import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from grexkit.io.genotypes import ENDINGS
from grexkit.io.tables import write_table
from grexkit.report.page import Findings, Plot
from grexkit.runtime.account import Account
from grexkit.runtime.output import RECORD, Output, claim, holds
from grexkit.runtime.resources import count_threads
from grexkit.runtime.tasks import Runner
from grexkit.workflows.inputs import listed

_PACKAGES = ("grexkit", "numpy", "scipy", "numba", "polars")
_NO_EFFECT_ON_RESULTS = ("out", "threads", "force")
_IN_MEMORY = "(in memory)"
_NOT_INPUTS = (RECORD, "report.html", "figures")

_probing = ContextVar("probing", default=False)


@dataclass(frozen=True)
class Run:
    """A command in progress. ``output`` is None when nothing is to be written."""

    command: str
    options: Mapping[str, Any]
    inputs: dict[str, list[str]]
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
            "methods": self.account.methods,
            "counts": self.account.counts,
            "notes": self.account.notes,
            "warnings": self.account.warnings,
            "seconds": round(time.monotonic() - self.started, 2),
        }

    def write(self, name: str, table: pl.DataFrame | None, *, header: bool = True) -> None:
        """Write a table, if there is one and there is a folder."""
        if self.output and table is not None:
            write_table(table, self.output.staging / name, header=header)

    def report(self, title: str, subtitle: str, findings: Findings) -> Findings:
        """Write ``report.html`` and ``figures/``, unless there is no folder or the option ``report`` is off."""
        if self.output and self.options.get("report", True):
            from grexkit.report.provenance import run_page
            from grexkit.report.writer import write_page

            write_page(self.output.staging, run_page(title, subtitle, findings(), self.record, self.account.dropped))
        return findings


@dataclass(frozen=True)
class Reported:
    """A result that can draw the figures of its report."""

    findings: Findings = field(kw_only=True, repr=False, compare=False)

    def figures(self) -> dict[str, Plot]:
        """The report's figures by name. A notebook shows each, and its ``figure`` is a matplotlib ``Figure``."""
        return {plot.name: plot for section in self.findings() for plot in section.blocks if isinstance(plot, Plot)}


class Probed(Exception):  # noqa: N818
    """Ends a command that was only asked whether its folder holds its result already."""

    def __init__(self, is_current: bool) -> None:
        self.is_current = is_current


def is_current(command: Callable[..., object], arguments: Mapping[str, Any]) -> bool:
    """Let a command check its options, and say whether ``out`` holds its whole result for the inputs as they are."""
    token = _probing.set(True)
    try:
        command(**arguments)
    except Probed as answer:
        return answer.is_current
    finally:
        _probing.reset(token)
    raise AssertionError(f"{command} is not recorded")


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
    files = [
        file for names in given.values() for name in names for file in _files_of(Path(name), Path(arguments["out"]))
    ]
    job = {name: value for name, value in options.items() if name not in (*_NO_EFFECT_ON_RESULTS, *inputs)}
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    roles = {
        name: [uuid.uuid4().hex if v == _IN_MEMORY else str(Path(v).resolve()) for v in given[name]] for name in given
    }
    fingerprint = hashlib.sha256(json.dumps([command, version("grexkit"), job, roles, stamps]).encode()).hexdigest()
    if _probing.get():
        raise Probed(holds(Path(arguments["out"]), fingerprint))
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


def _files_of(path: Path, out: Path) -> list[Path]:
    """The files that an input stands for: itself, its companions, or a folder's contents."""
    if path.is_dir():
        inside = (one for one in sorted(path.iterdir()) if one.name not in _NOT_INPUTS and one.name[0] != ".")
        return [file for one in inside for file in ([one] if one.is_file() else _within(one, out))]
    if path.suffix == ".pos" and path.is_file():  # it lists FUSION's models
        models = (path.parent / name for name in re.findall(r'(?i)[^\s,;"]+\.rdat', path.read_text(errors="replace")))
        return [path, *filter(Path.is_file, models)]
    prefix = path.with_suffix("") if path.suffix in ENDINGS else path
    return [file for file in dict.fromkeys([path, *(Path(f"{prefix}{end}") for end in ENDINGS)]) if file.is_file()]


def _within(folder: Path, out: Path) -> list[Path]:
    """A subfolder's files, unless it is this or another run's result."""
    is_result = folder.resolve() == out.resolve() or (folder / RECORD).exists()
    return [] if is_result else sorted(file for file in folder.rglob("*") if file.is_file())
