"""Regression from cross-products, which individual data and summary statistics both give."""

from typing import NamedTuple

import numpy as np

from grexkit.runtime.arrays import Floats

CONDITION_NUMBER = 30


class Moments(NamedTuple):
    """``Z Z'``, ``Z y`` and ``y'y`` after the covariates, which leave ``df`` degrees of freedom."""

    gram: Floats
    cross: Floats
    total: float
    df: float


def leading_components(gram: Floats) -> Floats:
    """Rows that turn variables into their standardised principal components, each with a sum of squares of 1.

    A component is kept if its eigenvalue is at least the largest over :data:`CONDITION_NUMBER`. Constant variables
    take no part.
    """
    lengths = np.sqrt(np.diag(gram))
    scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-9 * lengths.max(initial=0))
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    kept = values > max(values[-1] / CONDITION_NUMBER, 1e-9)
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T * scale)
