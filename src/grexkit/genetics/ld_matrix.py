"""The LD of some of a store's variants, laid out so that a sampler can add a whole row at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from grexkit.genetics.ld_store import LdStore, full_scale
from grexkit.runtime.arrays import Floats, Ints, kernel

_FULL = 32767


class LdMatrix(NamedTuple):
    """A symmetric matrix in 16 bits: row ``j`` is ``values[offsets[j]:offsets[j + 1]]``, from column ``firsts[j]``."""

    values: NDArray[np.int16]
    offsets: Ints
    firsts: Ints


def count_values(store: LdStore, rows: Ints, *, in_blocks: bool) -> int:
    """The size of what :func:`ld_matrix` would make."""
    firsts, ends = _extents(store, rows, in_blocks)
    return int((ends - firsts).sum())


def ld_matrix(store: LdStore, rows: Ints, *, in_blocks: bool) -> LdMatrix:
    """Gather ascending rows of a store: its blocks, which are positive semi-definite, or else its whole band."""
    firsts, ends = _extents(store, rows, in_blocks)
    offsets = np.append(0, np.cumsum(ends - firsts))
    matrix = LdMatrix(np.empty(offsets[-1], dtype=np.int16), offsets, firsts)
    _fill(matrix, rows, store.correlations, store.offsets, _FULL / full_scale(store.correlations.dtype))
    return matrix


@kernel
def add_row(matrix: LdMatrix, j: int, factor: float, out: Floats) -> None:
    """``out += factor * R[j]``."""
    start, first, scaled = np.uint64(matrix.offsets[j]), np.uint64(matrix.firsts[j]), out.dtype.type(factor / _FULL)
    for i in range(np.uint64(matrix.offsets[j + 1]) - start):  # unsigned, and no slices: a call must cost nothing
        out[first + i] += scaled * out.dtype.type(matrix.values[start + i])


@kernel
def times(matrix: LdMatrix, vector: Floats) -> Floats:
    """``R v``."""
    out = np.zeros(len(vector))
    for j in range(len(vector)):
        add_row(matrix, j, vector[j], out)
    return out


@kernel
def mean_ld_score(matrix: LdMatrix) -> float:
    """The mean over variants of the sum of r^2."""
    total = 0.0
    for value in matrix.values:
        total += float(value) ** 2
    return total / _FULL**2 / len(matrix.firsts)


def _extents(store: LdStore, rows: Ints, in_blocks: bool) -> tuple[Ints, Ints]:
    if in_blocks:
        blocks = store.variants["block"].to_numpy()[rows]
        ends = np.searchsorted(blocks, blocks, side="right")
    else:
        ends = np.searchsorted(rows, rows + np.diff(store.offsets)[rows], side="right")
    return np.searchsorted(ends, np.arange(len(rows)), side="right"), ends


@kernel
def _fill(matrix: LdMatrix, rows: Ints, stored: NDArray[Any], stored_offsets: Ints, unit: float) -> None:
    values, offsets, firsts = matrix
    for j in range(len(rows)):
        own, source = offsets[j] - firsts[j], stored_offsets[rows[j]] - rows[j] - 1
        values[own + j] = _FULL
        for k in range(j + 1, offsets[j + 1] - own):
            values[own + k] = values[offsets[k] - firsts[k] + j] = np.rint(unit * stored[source + rows[k]])
