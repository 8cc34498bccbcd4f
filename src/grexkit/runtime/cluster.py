"""Run tasks on a Dask cluster: one that is up already, or jobs sent to a batch queue."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from grexkit.runtime.account import logger
from grexkit.runtime.errors import InputError
from grexkit.runtime.parcels import pack, run_packed

QUEUES = {"slurm": "sbatch", "pbs": "qsub", "sge": "qsub", "lsf": "bsub"}
JOBS, JOB_SIZE = 8, {"cores": 4, "memory": "16GB", "processes": 1}
_PRIVATE = "127.0.0.1:0"  # Dask serves its state over HTTP even without a dashboard, by default to every host

_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)
shared_folder: ContextVar[Path | None] = ContextVar("shared_folder", default=None)
"""Where workers find their tasks; by default, the working directory."""


@contextmanager
def on_cluster(cluster: Any, options: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Send the long steps inside the ``with`` block to Dask workers, which must see the same files.

    Parameters
    ----------
    cluster
        A scheduler's address, its JSON file or a ``distributed.Client``; or ``slurm``, ``pbs``, ``sge`` or ``lsf``, to
        submit workers when they are first needed. None changes nothing.
    options
        For a queue: ``jobs``, and any argument of dask-jobqueue's cluster, such as ``cores`` or ``walltime``.
    """
    if options and not (isinstance(cluster, str) and cluster.lower() in QUEUES):
        raise InputError(f"--cluster-options are for a queue. Set --cluster to one of {', '.join(QUEUES)}.")
    with ExitStack() as stack:
        if cluster is not None:
            stack.callback(_cluster.reset, _cluster.set(Cluster(cluster, options or {}, stack)))
        yield


def current_cluster() -> "Cluster | None":
    """That of the innermost :func:`on_cluster`."""
    return _cluster.get()


class Cluster:
    """Connects on first use, and leaves to ``stack`` the closing of whatever it starts."""

    def __init__(self, target: Any, options: Mapping[str, Any], stack: ExitStack) -> None:
        self._target, self._options, self._stack = target, dict(options), stack
        self._queue = target.lower() if isinstance(target, str) and target.lower() in QUEUES else None
        if isinstance(target, str) and not self._queue and ":" not in target and not Path(target).is_file():
            raise InputError(
                f"--cluster {target} is not known. Give {', '.join(QUEUES)}, a scheduler's file, or tcp://HOST:PORT."
            )
        if not all(map(find_spec, ("distributed", "dask_jobqueue") if self._queue else ("distributed",))):
            raise InputError("--cluster needs the cluster extra. In the clone, run: pip install '.[cluster]'.")
        if self._queue and not shutil.which(submit := QUEUES[self._queue]):
            raise InputError(f"--cluster {self._queue} needs {submit}, which is not on the path. Run on a login node.")

    def width(self) -> int:
        """How many tasks the workers can run at once, as things stand."""
        return max(sum(self._client.nthreads().values()), 1)

    @contextmanager
    def starter(self, function: Callable[[int, Any], Any], tasks: Sequence[Any]) -> Iterator[Callable[[int], Any]]:
        """A function that starts a task by its number, and returns its future. Dask reruns a lost worker's."""
        from distributed import KilledWorker

        client = self._client
        with tempfile.TemporaryDirectory(prefix=".tasks-", dir=shared_folder.get() or ".") as folder:
            pack(function, tasks, path := Path(folder, "tasks").absolute())
            try:
                yield lambda number: client.submit(run_packed, str(path), number, pure=False)
            except KilledWorker:
                raise MemoryError("A task killed every worker that ran it. Give the workers more memory.") from None

    @cached_property
    def _client(self) -> Any:
        from distributed import Client

        if not isinstance(self._target, str):
            return self._target
        where = "address" if self._queue or not Path(self._target).is_file() else "scheduler_file"
        client = Client(**{where: self._submit_jobs() if self._queue else self._target}, set_as_default=False)
        self._stack.callback(client.close)
        if not client.nthreads():
            logger.info("Waiting for the cluster's first worker.")
        return client

    def _submit_jobs(self) -> Any:
        """The scheduler takes only this run's workers, by throwaway TLS keys, and serves no dashboard."""
        import dask
        import dask_jobqueue

        assert self._queue is not None
        kind, options = getattr(dask_jobqueue, f"{self._queue.upper()}Cluster"), self._options.copy()
        jobs, configured = options.pop("jobs", JOBS), dask.config.get(f"jobqueue.{self._queue}")
        if not isinstance(jobs, int) or jobs < 1:
            raise InputError(f"The cluster option jobs must be a whole number above 0, not '{jobs}'.")
        defaults: dict[str, Any] = {name: value for name, value in JOB_SIZE.items() if configured.get(name) is None}
        defaults |= {"security": True, "shared_temp_directory": str(Path.home())}
        options["scheduler_options"] = {
            "dashboard": False,
            "dashboard_address": _PRIVATE,
            **options.get("scheduler_options", {}),
        }
        extra = options.get("worker_extra_args", configured.get("worker-extra-args")) or []
        if not isinstance(extra, list):
            raise InputError("The cluster option worker_extra_args must be a list. Give it in a study file.")
        options["worker_extra_args"] = ["--no-dashboard", "--dashboard-address", _PRIVATE, *extra]
        refusals: list[Exception] = []
        try:
            cluster = self._stack.enter_context(kind(**defaults | options, job_cls=_noting(kind.job_cls, refusals)))
            cluster.scale(jobs=jobs)
            cluster.sync(_submitted, cluster)
        except (TypeError, ValueError) as error:
            refusals.append(error)
        if refusals:
            raise InputError(f"The {self._queue} jobs cannot start. Check --cluster-options.\n{refusals[0]}")
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)  # replaces a job that runs out of time
        return cluster


async def _submitted(cluster: Any) -> None:
    await cluster


def _noting(job: Any, refusals: list[Exception]) -> Any:
    """A kind of job that notes the queue's refusal. One that raises it leaves a cluster that cannot be closed."""
    from distributed.core import Status

    class Job(job):  # type: ignore[misc]
        async def start(self) -> None:
            try:
                await super().start()
            except RuntimeError as error:
                self.status = Status.failed
                refusals.append(error)

    return Job
