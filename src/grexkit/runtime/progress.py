"""Progress of long work, handed to whoever listens. The library draws nothing itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Listener: TypeAlias = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def on_progress(listener: Listener) -> Iterator[None]:
    """Call ``listener(label, done, total)`` as the work inside the ``with`` block advances."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def advance(label: str, done: int, total: int) -> None:
    """Tell the listener, if there is one, how far a step has come."""
    if listener := _listener.get():
        listener(label, done, total)
