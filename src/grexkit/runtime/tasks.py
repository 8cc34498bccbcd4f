"""Run independent tasks on an executor, in order, keeping what is finished."""

import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar, cast

import numpy as np
from threadpoolctl import threadpool_limits

from grexkit.runtime.errors import InputError
from grexkit.runtime.progress import advance

Task = TypeVar("Task")
Result = TypeVar("Result")


def count_threads(threads: int | None) -> int:
    """The threads to use: as asked, or else the CPUs that the scheduler and the system allow this process."""
    if threads is not None:
        if threads < 1:
            raise InputError(f"--threads must be at least 1, not {threads}.")
        return threads
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    grants = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC"))
    return min([allowed, *(int(grant) for grant in grants if grant.isdigit())])


def run_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], *, threads: int, label: str, keep: Path | None = None
) -> Iterator[Result]:
    """Yield ``function(task)`` for each task, in the tasks' order.

    Only a few results are held ahead of the consumer, and BLAS is held to one thread, so neither memory nor
    rounding depends on the number of tasks or threads.

    Parameters
    ----------
    function
        A pure function of its task.
    label
        What to call the work in progress reports.
    keep
        A folder for finished results, which must then be plain JSON values or dictionaries of arrays. A task found
        there under the same label is not run again.
    """
    run = _Resumable(function, keep, label)
    with threadpool_limits(1):
        executor = ThreadPoolExecutor(threads)
        try:
            pending: deque[Future[Result]] = deque()
            for done in range(len(tasks)):
                advance(label, done, len(tasks))
                ahead = range(done + len(pending), min(done + 2 * threads, len(tasks)))
                pending.extend([executor.submit(run, number, tasks[number]) for number in ahead])
                yield pending.popleft().result()
            advance(label, len(tasks), len(tasks))
        finally:
            executor.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Runner:
    """:func:`run_tasks` with a run's threads and its folder for finished tasks, to hand to a method."""

    threads: int = 1
    keep: Path | None = None

    def __call__(self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str) -> Iterator[Result]:
        """Yield each task's result, in order."""
        return run_tasks(function, tasks, threads=self.threads, label=label, keep=self.keep)


@dataclass(frozen=True)
class _Resumable(Generic[Task, Result]):
    function: Callable[[Task], Result]
    folder: Path | None
    label: str

    def __call__(self, number: int, task: Task) -> Result:
        if self.folder is None:
            return self.function(task)
        name = "-".join([*re.findall(r"\w+", self.label), str(number)])
        as_json, as_arrays, aside = (self.folder / f"{name}.{ending}" for ending in ("json", "npz", "part"))
        if as_json.exists():
            return cast(Result, json.loads(as_json.read_text()))
        if as_arrays.exists():
            with np.load(as_arrays) as arrays:
                return cast(Result, dict(arrays))
        result = self.function(task)
        if isinstance(result, dict) and all(isinstance(value, np.ndarray) for value in result.values()):
            with aside.open("wb") as file:
                np.savez(file, **result)
            aside.replace(as_arrays)
        else:
            aside.write_text(json.dumps(result))
            aside.replace(as_json)
        return result
