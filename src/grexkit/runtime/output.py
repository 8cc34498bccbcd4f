"""An output folder that is written aside and filled only when the whole result exists."""

import fcntl
import filecmp
import json
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grexkit.runtime.cluster import shared_folder
from grexkit.runtime.errors import InputError, examples

RECORD = "run.json"
MARK = ".study"
"""In a folder whose results a study made, and may therefore replace. Any other run that writes there removes it."""
_WORK = ".unfinished"


@dataclass(frozen=True)
class Output:
    """A run's hold on its folder.

    Attributes
    ----------
    staging
        Where results are written until :meth:`publish` moves them into ``folder``.
    finished_tasks
        Survives a killed run, for the same job to resume from.
    replaces
        What an earlier run left in ``folder`` and this one removes.
    """

    folder: Path
    fingerprint: str
    staging: Path
    finished_tasks: Path
    replaces: tuple[Path, ...]

    def publish(self, record: Mapping[str, Any]) -> None:
        """Move the results in. The record goes first and comes back last: only a whole result has one.

        A file that has not changed keeps its date, so that what was made from it stays current.
        """
        files = sorted(path.relative_to(self.staging) for path in self.staging.rglob("*") if path.is_file())
        listing: dict[str, Any] = {"fingerprint": self.fingerprint, "files": [str(name) for name in files]}
        listing["sizes"] = {str(name): (self.staging / name).stat().st_size for name in files}
        (self.staging / RECORD).write_text(json.dumps({**record, **listing}, indent=2) + "\n")
        for path in self.replaces:
            new = self.staging / path.relative_to(self.folder)
            if new.is_file() and path.is_file() and filecmp.cmp(path, new, shallow=False):
                shutil.copystat(path, new)
        for path in self.replaces:
            path.unlink(missing_ok=True)
        for name in (*files, Path(RECORD)):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.staging / name).replace(self.folder / name)
        (self.folder / MARK).unlink(missing_ok=True)


@contextmanager
def claim(
    folder: Path, fingerprint: str, *, writes: Collection[str], reads: Collection[Path], force: bool
) -> Iterator[Output]:
    """Take a folder for one run, unless that would overwrite an input or, without ``force``, other results.

    Parameters
    ----------
    fingerprint
        Equal for runs with the same command, options and inputs; such a run may replace its own results.
    writes, reads
        The names that the run may create in the folder, and the files that it reads.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Name a folder.")
    replaces = _replaceable(folder, fingerprint, writes, force)
    if inputs := {path.resolve() for path in replaces} & {path.resolve() for path in reads}:
        raise InputError(f"Writing to {folder} would replace the input {examples(inputs)}. Choose another --out.")
    is_new = not folder.exists()
    work = folder / _WORK
    work.mkdir(parents=True, exist_ok=True)
    with (work / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another run is writing to {folder}. Wait for it, or choose another --out.") from None
        output = Output(folder, fingerprint, work / "results", work / fingerprint, replaces)
        shutil.rmtree(output.staging, ignore_errors=True)
        output.staging.mkdir()
        is_resumed = output.finished_tasks.exists()
        output.finished_tasks.mkdir(exist_ok=True)
        token = shared_folder.set(output.staging)
        try:
            yield output
        except BaseException as error:
            shutil.rmtree(output.staging)
            if isinstance(error, InputError) and not is_resumed:
                shutil.rmtree(output.finished_tasks)
            if not any(path.is_file() and path.suffix != ".part" for path in work.glob("*/**/*")):
                shutil.rmtree(work)
                if is_new:
                    with suppress(OSError):
                        folder.rmdir()
            raise
        finally:
            shared_folder.reset(token)
        shutil.rmtree(work)


def holds(folder: Path, fingerprint: str) -> bool:
    """Whether a folder has every file, at its full size, of a finished run with this fingerprint."""
    record = read_record(folder)
    if record.get("fingerprint") != fingerprint:
        return False
    return all(
        (folder / name).is_file() and (folder / name).stat().st_size == size for name, size in record["sizes"].items()
    )


def _replaceable(folder: Path, fingerprint: str, writes: Collection[str], force: bool) -> tuple[Path, ...]:
    """The files that a run would remove, after checking that it may."""
    earlier = read_record(folder)
    listed = [folder / name for name in (RECORD, *earlier.get("files", ()))]
    named = [path for name in writes for path in (folder / name, *(folder / name).rglob("*"))]
    present = [path for path in dict.fromkeys(listed + named) if path.is_file()]
    present = [path for path in present if path.parent.resolve().is_relative_to(folder.resolve())]
    if not force and earlier.get("fingerprint") != fingerprint and present:
        raise InputError(
            f"{folder} already holds other results ({examples(path.name for path in present)}). "
            "Choose another --out, or add --force to replace them."
        )
    return tuple(path for path in present if path in listed or path.parent == folder)


def read_record(folder: Path) -> dict[str, Any]:
    """A folder's ``run.json``; empty if it has none of ours."""
    with suppress(FileNotFoundError, ValueError):
        if isinstance(record := json.loads((folder / RECORD).read_text()), dict):
            return record
    return {}
