"""Hand a function and its tasks to other machines through a shared file, so that each task is a path and a number.

The file lives only as long as the tasks. Its arrays are mapped, so a worker reads just what its tasks touch.
"""

import mmap
import pickle
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

_ALIGNMENT = 64
_unpacking = threading.Lock()


def pack(function: Callable[[int, Any], Any], tasks: Sequence[Any], path: Path) -> None:
    """Write the arrays, then the rest, and last where the rest starts."""
    import cloudpickle

    buffers: list[pickle.PickleBuffer] = []
    rest, spans = cloudpickle.dumps((function, tasks), protocol=5, buffer_callback=buffers.append), []
    with path.open("wb") as file:
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            spans.append(slice(file.tell(), file.tell() + file.write(buffer.raw())))
        start = file.tell()
        file.write(pickle.dumps((rest, spans)) + start.to_bytes(8))


def run_packed(path: str, number: int) -> Any:
    """What a worker is asked to do."""
    with _unpacking:
        function, tasks = _unpack(path)
    return function(number, tasks[number])


@lru_cache(maxsize=1)
def _unpack(path: str) -> Any:
    try:
        with Path(path).open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    except FileNotFoundError:
        raise OSError(f"A worker cannot see {Path(path).parent}. Choose an --out that every machine shares.") from None
    rest, spans = pickle.loads(content[int.from_bytes(content[-8:]) :])
    unpacked = pickle.loads(rest, buffers=[content[span] for span in spans])
    threadpool_limits(1)  # only now has the function imported its libraries
    return unpacked
