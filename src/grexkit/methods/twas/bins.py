"""Group people by one number, so that a curve in that number costs the same to fit or evaluate in any cohort."""

from dataclasses import dataclass

import numpy as np

from grexkit.runtime.arrays import Floats, Ints, kernel

GRID_STEPS = 4096


@dataclass(frozen=True)
class Bins:
    """People grouped by their value of ``x``. No bin is empty.

    Attributes
    ----------
    index
        Each person's bin, shape (people,).
    centres
        The mean of ``x`` in each bin, ascending.
    counts
        The number of people in each bin.
    """

    index: Ints
    centres: Floats
    counts: Ints


def bin_values(x: Floats, most: int) -> Bins:
    """Group the values of ``x`` into at most ``most`` bins, without sorting them.

    Each value is rounded to a grid of ``GRID_STEPS`` steps between the smallest and the largest. If at most ``most``
    grid points are occupied, each is a bin. Otherwise every bin takes an equal run of occupied points, which keeps
    the tails apart where quantiles would merge them. The grouping depends neither on the order of the people nor on
    the origin and units of ``x``.

    Raises
    ------
    ValueError
        If ``x`` is empty or not finite, or ``most`` is not positive.
    """
    x = np.ascontiguousarray(x, dtype=np.float64)
    if x.ndim != 1 or x.size == 0 or most < 1:
        raise ValueError(f"Cannot group values of shape {x.shape} into {most} bins.")
    low = float(x.min())
    span = float(x.max()) - low
    if not np.isfinite(span):
        raise ValueError("Cannot bin values that are missing or infinite.")

    index = np.empty(x.size, dtype=np.uint16)
    _round_to_grid(x, low, span or 1.0, index)
    point_counts, point_sums = _totals(index, x, GRID_STEPS + 1)

    occupied = np.flatnonzero(point_counts)
    n_bins = min(most, occupied.size)
    bin_of_point = np.zeros(GRID_STEPS + 1, dtype=np.uint16)
    bin_of_point[occupied] = np.arange(occupied.size) * n_bins // occupied.size
    _relabel(index, bin_of_point)

    counts = np.bincount(bin_of_point, point_counts).astype(np.int64)
    return Bins(index, np.bincount(bin_of_point, point_sums) / counts, counts)


def bin_sums(bins: Bins, values: Floats) -> Floats:
    """Sum one value per person within each bin."""
    return _totals(bins.index, values, bins.counts.size)[1]


def bin_totals_by_group(bins: Bins, values: Floats, groups: Ints, n_groups: int) -> tuple[Ints, Floats]:
    """Count the people, and sum their values, within each bin of each group.

    Parameters
    ----------
    bins
        Each person's bin.
    values
        One value per person.
    groups, n_groups
        Each person's group, from 0 to ``n_groups - 1``.

    Returns
    -------
    counts, sums
        Both of shape (groups, bins).
    """
    if groups.shape != bins.index.shape or groups.min() < 0 or groups.max() >= n_groups:
        raise ValueError(f"Each of the {bins.index.size} people needs a group from 0 to {n_groups - 1}.")
    n_cells = n_groups * bins.counts.size
    cell_type = np.promote_types(np.min_scalar_type(n_cells), np.uint16)
    cells = groups.astype(cell_type) * bins.counts.size + bins.index
    counts, sums = _totals(cells, values, n_cells)
    return counts.reshape(n_groups, -1), sums.reshape(n_groups, -1)


def _totals(index: Ints, values: Floats, size: int) -> tuple[Ints, Floats]:
    if values.shape != index.shape:
        raise ValueError(f"Got values of shape {values.shape} for {index.size} people.")
    counts, sums = np.zeros(size, dtype=np.int64), np.zeros(size)
    _add_totals(index, np.ascontiguousarray(values, dtype=np.float64), counts, sums)
    return counts, sums


@kernel
def _add_totals(index: Ints, values: Floats, counts: Ints, sums: Floats) -> None:
    for i in range(index.size):
        cell = index[i]
        counts[cell] += 1
        sums[cell] += values[i]


@kernel
def _round_to_grid(x: Floats, low: float, span: float, points: Ints) -> None:
    for i in range(x.size):
        points[i] = np.int32((x[i] - low) / span * GRID_STEPS + 0.5)


@kernel
def _relabel(index: Ints, labels: Ints) -> None:
    for i in range(index.size):
        index[i] = labels[index[i]]
