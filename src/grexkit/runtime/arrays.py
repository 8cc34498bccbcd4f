"""Names for the array types in signatures, and the decorator for compiled loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numba.extending
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a loop on first use, cache it on disk and run it without the GIL.

    A kernel checks no bounds: its wrapper does. Sums may be reordered so that they vectorise; NaN and infinity
    keep their meaning.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # neither the installation nor the home folder can be written to
        compiled.enable_caching()
    return cast(Function, compiled)


def _count_bits(_: object, word: Any) -> tuple[Any, Callable[..., Any]]:
    return numba.int64(numba.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


count_bits: Callable[[Any], int] = numba.extending.intrinsic(_count_bits)
"""The number of ones in a 64-bit word, within a kernel."""
