"""Open files that threads must not share and that workers cannot be sent."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Handle = TypeVar("Handle")


class PerThread(Generic[Handle]):
    """Opens a handle once in each thread that asks for it, and is pickled without any."""

    def __init__(self, open_handle: Callable[[], Handle]) -> None:
        self._open_handle = open_handle
        self._local = threading.local()

    def get(self) -> Handle:
        """This thread's handle."""
        if not hasattr(self._local, "handle"):
            self._local.handle = self._open_handle()
        handle: Handle = self._local.handle
        return handle

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._open_handle,)
