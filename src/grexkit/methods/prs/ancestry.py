"""Take out of a score what ancestry does to its mean and to its spread."""

from typing import NamedTuple

import numpy as np

from grexkit.runtime.arrays import Floats


class Adjustment(NamedTuple):
    """The coefficients of a score's mean and of the logarithm of its variance, on an intercept and components."""

    mean: Floats
    log_variance: Floats

    @classmethod
    def fit(cls, score: Floats, components: Floats) -> "Adjustment":
        """Least squares for the mean, and then a gamma regression of the squared residuals."""
        design = _with_intercept(components)
        solve = np.linalg.pinv(design.T)
        mean = solve @ score
        squares = (score - mean @ design) ** 2
        log_variance = np.append(np.log(squares.mean()), np.zeros(len(components)))
        for _ in range(200):
            step = solve @ (squares * np.exp(-log_variance @ design) - 1)
            largest = np.abs(step @ design).max()
            log_variance += step / max(largest, 1)
            if largest < 1e-8:
                break
        return cls(mean, log_variance)

    def __call__(self, score: Floats, components: Floats) -> Floats:
        """Each person's score in standard deviations of those with their components."""
        design = _with_intercept(components)
        return np.asarray((score - self.mean @ design) * np.exp(-self.log_variance @ design / 2))


def _with_intercept(components: Floats) -> Floats:
    return np.vstack([np.ones(components.shape[1]), components])
