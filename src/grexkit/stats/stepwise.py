"""Variable selection from a Gram matrix, with no pass over the observations."""

from typing import NamedTuple

import numpy as np

from grexkit.runtime.arrays import Floats, Ints, kernel
from grexkit.stats.linalg import independent_rows, sweep


class LeastSquares(NamedTuple):
    """A fit of the ``selected`` variables, with the inverse of their Gram matrix."""

    selected: Ints
    coefficients: Floats
    inverse: Floats
    rss: float


def backward_selection(gram: Floats, cross: Floats, total: float, n: int, penalty: float = 2) -> LeastSquares:
    """Drop the variable that lowers ``n ln(RSS / n) + penalty * k`` most, until none does, as R's ``step``.

    Aliased variables go first, later ones before earlier ones. Dropping variable ``j`` raises the RSS by
    ``b_j^2 / A_jj``, where ``A`` is the inverse Gram matrix, and sweeping ``A`` gives the next inverse.

    Parameters
    ----------
    gram, cross, total
        ``X X'``, ``X y`` and ``y'y`` of centred data on ``n`` observations.
    """
    start = independent_rows(gram)
    inverse = np.linalg.inv(gram[start][:, start])
    coefficients = inverse @ cross[start]
    rss = max(total - float(coefficients @ cross[start]), 1e-15 * total)
    rss = _eliminate(inverse, coefficients, rss, np.expm1(penalty / n))
    kept = np.flatnonzero(coefficients)
    return LeastSquares(start[kept], coefficients[kept], inverse[kept][:, kept], rss)


@kernel
def _eliminate(inverse: Floats, coefficients: Floats, rss: float, tolerated_rise: float) -> float:
    while True:
        weakest, least_rise = -1, rss * tolerated_rise
        for j in range(len(coefficients)):
            if coefficients[j] != 0 and coefficients[j] ** 2 / inverse[j, j] < least_rise:
                weakest, least_rise = j, coefficients[j] ** 2 / inverse[j, j]
        if weakest < 0:
            return rss
        rss += least_rise
        factor = coefficients[weakest] / inverse[weakest, weakest]
        for j in range(len(coefficients)):
            if coefficients[j] != 0:
                coefficients[j] -= factor * inverse[weakest, j]
        coefficients[weakest] = 0
        sweep(inverse, weakest)


def forward_selection(gram: Floats, cross: Floats, start: Ints, threshold: float) -> list[int]:
    """Add the variable with the largest chi-squared score, given ``start`` and those added, while above a threshold.

    Parameters
    ----------
    gram, cross
        The information matrix and the score of all the variables.
    """
    matrix = np.block([[gram, cross[:, None]], [cross, 0]])
    floors = 1e-4 * np.diag(gram)
    for j in start:
        if matrix[j, j] > floors[j]:
            sweep(matrix, j)
    added: list[int] = []
    while True:
        variance = np.diag(matrix)[:-1]
        chi2 = matrix[-1, :-1] ** 2 / np.where(variance > floors, variance, np.inf)
        if chi2.max() <= threshold:
            return added
        added.append(int(chi2.argmax()))
        sweep(matrix, added[-1])
