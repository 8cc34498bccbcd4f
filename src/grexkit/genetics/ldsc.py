"""LD score regression (Bulik-Sullivan et al. 2015), in the form that bigsnpr gives it."""

from typing import NamedTuple

import numpy as np

from grexkit.runtime.arrays import Floats

FEWEST_VARIANTS = 1_000

_INTERCEPT_BELOW = 30  # chi-squared
_JACKKNIFE_BLOCKS = 200


class Heritability(NamedTuple):
    """The intercept, and the heritability of the panel's variants on the scale that goes with the sample size."""

    intercept: float
    intercept_se: float
    h2: float
    h2_se: float


def unbiased(ld_scores: Floats, n_in_window: Floats | int, n_people: int) -> Floats:
    """Take from each r^2 what sampling adds to it, ``(1 - r^2) / (n - 2)``."""
    return ld_scores - (n_in_window - ld_scores) / (n_people - 2)


def ld_score_regression(chi2: Floats, ld_scores: Floats, n: Floats, n_variants: int) -> Heritability:
    """Fit ``E[chi2] = intercept + h2 N l / M`` to variants in order along the genome.

    The intercept comes from those with a chi-square below 30, and then ``h2`` from all. Weights are
    ``1 / (fitted^2 max(l, 1))``, iterated. Errors are from a jackknife over 200 blocks, with the final weights.

    Parameters
    ----------
    n_variants
        ``M``, the number of variants that the LD scores were summed over.
    """
    chi2, x, overlap = chi2 + 1e-8, n * ld_scores / n_variants, np.maximum(ld_scores, 1)
    small = chi2 < _INTERCEPT_BELOW
    line = np.array([np.ones(len(x)), x])
    first = np.zeros(len(x))
    (intercept, _), first[small] = _reweight(line[:, small], chi2[small], 0, overlap[small])
    (h2,), second = _reweight(x[None], chi2, intercept, overlap)

    edges = np.arange(_JACKKNIFE_BLOCKS) * len(x) // _JACKKNIFE_BLOCKS

    def without_each_block(terms: Floats) -> Floats:
        sums = np.add.reduceat(terms, edges, axis=-1)
        return np.asarray(np.moveaxis(sums.sum(axis=-1, keepdims=True) - sums, -1, 0))

    grams, cross = without_each_block(line[:, None] * line * first), without_each_block(line * first * chi2)
    intercepts = np.linalg.solve(grams, cross[:, :, None])[:, 0, 0]
    xy, x1, xx = without_each_block(second * x * np.array([chi2, line[0], x])).T
    errors = np.sqrt((_JACKKNIFE_BLOCKS - 1) * np.var([intercepts, (xy - intercepts * x1) / xx], axis=1))
    return Heritability(float(intercept), float(errors[0]), float(h2), float(errors[1]))


def _reweight(design: Floats, chi2: Floats, offset: float, overlap: Floats) -> tuple[Floats, Floats]:
    """Weighted least squares of ``chi2 - offset``, refitted until its fitted values settle. Returns the weights too."""
    fitted, change = chi2, np.inf
    for _ in range(101):
        weights = 1 / (fitted**2 * overlap)
        coefficients = np.linalg.lstsq((design * weights) @ design.T, (design * weights) @ (chi2 - offset))[0]
        if change < 1e-6:
            break
        previous, fitted = fitted, offset + coefficients @ design
        change = np.abs(fitted - previous).max()
    return coefficients, weights
