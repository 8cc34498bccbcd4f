"""Run a program on one thread and measure it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PEER_SCRIPTS = Path(__file__).parent / "peers"
_POOLS = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)
_CALL_TWICE = """
import grexkit, json, sys, time
for _ in range(2):
    started = time.process_time()
    getattr(grexkit, sys.argv[1])(**json.loads(sys.argv[2]))
    print("RESULT", time.process_time() - started)
"""


class MissingPeerError(Exception):
    pass


class Cost(NamedTuple):
    cpu: float
    wall: float
    gigabytes: float
    output: str


class Ours(NamedTuple):
    """CPU seconds of the command, and of the function in a process that has called it before."""

    command: float
    library: float

    def per(self, count):
        return Ours(self.command / count, self.library / count)


class Row(NamedTuple):
    """CPU seconds of the peer and of grexkit, and the evidence that they gave the same answer."""

    job: str
    peer: str
    theirs: float
    ours: Ours
    check: str

    def __str__(self):
        ours = (f"{_seconds(cost)}, {_times(self.theirs / cost)}" if cost else "" for cost in self.ours)
        return f"| {self.job} | {self.peer}: {_seconds(self.theirs)} | {' | '.join(ours)} | {self.check} |"


def whole_job_row(job, cost, check=""):
    return (
        f"| {job} | | {cost.wall:.0f} s on two cores ({cost.cpu:.0f} s of CPU), {cost.gigabytes:.1f} GB | | {check} |"
    )


def measure(*command):
    """Run a command to its end, start-up included."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        environment = os.environ | dict.fromkeys(_POOLS, "1")
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        output.seek(0)
        if status:
            raise RuntimeError(f"{command[0]} failed:\n{output.read()[-2000:]}")
        bytes_per_unit = 1 if sys.platform == "darwin" else 1024
        return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * bytes_per_unit / 1e9, output.read())


def command(name, **options):
    """The cost of a grexkit command."""
    words = [*name.split(), "--force"]
    for option, value in ({"threads": 1} | options).items():
        flag = f"--{'no-' * (value is False)}{option.replace('_', '-')}"
        words += [flag, *([] if isinstance(value, bool) else value if isinstance(value, list) else [value])]
    return measure(sys.executable, "-m", "grexkit", *words)


def grexkit(name, **options):
    """Time a function, which also compiles its kernels and caches its files, and then its command."""
    arguments = json.dumps({"threads": 1, "force": True} | options, default=str)
    library = reported(measure(sys.executable, "-c", _CALL_TWICE, name.replace(" ", "_"), arguments))[-1][0]
    return Ours(command(name, **options).cpu, library)


def kept(path, time_peer):
    """The CPU seconds of a peer that takes minutes. They are kept in the work folder, beside its output."""
    if not path.exists():
        path.write_text(json.dumps(time_peer()))
    return json.loads(path.read_text())


def program(name):
    if (path := shutil.which(name)) is None:
        raise MissingPeerError(f"{name} is not installed")
    return path


def location(variable):
    """A peer that is not a package: the user says where it is."""
    if variable not in os.environ:
        raise MissingPeerError(f"{variable} is not set")
    return Path(os.environ[variable])


def reported(cost):
    """The numbers on the lines of a peer script's output that start with RESULT."""
    return [[float(x) for x in line.split()[1:]] for line in cost.output.splitlines() if line.startswith("RESULT")]


def _times(ratio):
    return f"{ratio:,.{int(ratio < 20)}f}\N{MULTIPLICATION SIGN}"


def _seconds(value):
    return f"{1000 * value:.3g} ms" if value < 1 else f"{value:.3g} s" if value < 1000 else f"{value:,.0f} s"
