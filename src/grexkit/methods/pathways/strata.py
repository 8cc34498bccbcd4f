"""The six comparisons of GRPa-PRS, as the authors' scripts define them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grexkit.runtime.arrays import Floats, Ints
from grexkit.stats.regression import NullModel, fit_null

STRATA = ("case_control", "TBall", "TBcase", "TBctrl", "T", "B")
BY_SCORE = ("TBall", "TBcase", "TBctrl")
"""Their groups are the score's top and bottom, so they differ in whatever shares variants with it."""
MATCHED = ("T", "B")
FEWEST_PER_GROUP = 10

_OUTLYING = 0.025


@dataclass(frozen=True)
class Stratum:
    """Two groups to compare. ``people`` are in the cohort, and ``y`` and ``covariates`` are theirs alone."""

    people: Ints
    y: Floats
    covariates: Floats

    @classmethod
    def of(cls, labels: Floats, covariates: Floats) -> "Stratum":
        """From everyone's group, which is NaN outside the stratum."""
        people = np.flatnonzero(~np.isnan(labels))
        return cls(people, labels[people], covariates[:, people])

    @property
    def smaller_group(self) -> int:
        """Its size."""
        return int(min(self.y.sum(), len(self.y) - self.y.sum()))

    @cached_property
    def logistic(self) -> NullModel:
        """The groups regressed on the covariates."""
        return fit_null(self.y, self.covariates, binary=True)

    @cached_property
    def linear(self) -> NullModel:
        """The same by least squares."""
        return fit_null(self.y, self.covariates)

    @cached_property
    def problem(self) -> str | None:
        """Why nothing can be tested."""
        if self.smaller_group < FEWEST_PER_GROUP or len(self.y) < 2 * len(self.covariates):
            return f"too few people: groups of {self.y.sum():.0f} and {len(self.y) - self.y.sum():.0f}"
        if self.logistic.weights.sum() < FEWEST_PER_GROUP / 4:
            return "the covariates separate the groups"
        return None


def stratum_labels(name: str, prs: Floats, is_case: Floats, share: float) -> Floats:
    """Each person's group: 1 for cases or for a high score, 0 for the others, and NaN outside the stratum.

    The top and the bottom are a ``share`` of their pool, inside its 2.5% tails. T is a window of that share of the
    whole cohort, from the controls' 97.5th percentile down; B is the same from the cases' 2.5th up. A window that
    would run off the end of the cohort is empty.
    """
    if name == "case_control":
        return is_case
    if name in BY_SCORE:
        pool = {"TBall": is_case >= 0, "TBcase": is_case == 1, "TBctrl": is_case == 0}[name]
        cuts = np.quantile(prs[pool], [_OUTLYING, _OUTLYING + share, 1 - _OUTLYING - share, 1 - _OUTLYING])
        is_bottom, is_top = (pool & (low < prs) & (prs < high) for low, high in (cuts[:2], cuts[2:]))
        return np.where(is_top | is_bottom, is_top, np.nan)
    ordered, width = np.sort(prs), round(share * len(prs))
    outer = np.quantile(prs[is_case == 0], 1 - _OUTLYING) if name == "T" else np.quantile(prs[is_case == 1], _OUTLYING)
    inner = np.abs(ordered - outer).argmin() + (-width if name == "T" else width)
    if not 0 <= inner < len(prs):
        return np.full(len(prs), np.nan)
    low, high = sorted((outer, ordered[inner]))
    return np.where((low <= prs) & (prs <= high), is_case, np.nan)
