"""Test every bin and track of a window against a trait."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grexkit.genetics.features import Window
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.seeds import generator
from grexkit.stats.linalg import to_unit_length
from grexkit.stats.pvalues import chi2_log_p, f_log_p
from grexkit.stats.regression import NullModel

_ROUNDING = 1e-6  # of the reference's prediction: a feature that varies less varies only by rounding


class FeatureTests(NamedTuple):
    """Arrays of shape (bins, tracks), NaN for a constant feature; and each permutation's largest ``|r|``."""

    effect: Floats
    r: Floats
    log_p: Floats
    largest: Floats


@dataclass(frozen=True)
class Enrichment:
    """Regresses each person's mean feature on the trait and the covariates.

    Attributes
    ----------
    people
        Their rows in the features, in the order of ``null``, the least-squares fit of the trait on the covariates.
    directions
        Shape (1 + permutations, people): the trait's residuals and then shuffled copies, adjusted and of length 1.
    as_published
        Test each haplotype apart, and join the two p-values by Fisher's method.
    """

    people: Ints
    null: NullModel
    directions: Floats
    as_published: bool

    @classmethod
    def of(cls, people: Ints, null: NullModel, permutations: int, seed: int, *, as_published: bool) -> "Enrichment":
        """Draw the permutations, which every gene shares (Freedman and Lane 1983)."""
        shuffled = generator(seed, "permutations").permuted(np.tile(null.residuals, (permutations, 1)), axis=1)
        return cls(
            people,
            null,
            to_unit_length(null.adjust(np.vstack([null.residuals, shuffled]))).astype(np.float32),
            as_published,
        )

    def __call__(self, window: Window) -> FeatureTests:
        """The effect is the feature's change per unit of the trait, or from controls to cases."""
        effect, r, log_p = np.empty((3, *window.reference.shape))
        largest = np.zeros(len(self.directions) - 1)
        for bins in window.runs(
            max(window.reference.shape[1], window.reference.shape[1] * len(largest) // len(self.people))
        ):
            first, second = window.columns(bins, self.people)
            lengths, correlations = self._correlate((first + second) / 2, window, bins, self.directions)
            r[bins], largest = (
                correlations[:, 0],
                np.fmax(largest, np.fmax.reduce(np.abs(correlations[:, 1:]), axis=(0, 2))),
            )
            effect[bins], log_p[bins] = r[bins] * lengths / np.linalg.norm(self.null.residuals), self._log_p(r[bins])
            if self.as_published:
                apart = [
                    self._log_p(self._correlate(one, window, bins, self.directions[:1])[1][:, 0])
                    for one in (first, second)
                ]
                log_p[bins] = np.where(np.isnan(r[bins]), np.nan, chi2_log_p(-2 * np.nansum(apart, axis=0), 4))
        return FeatureTests(effect, r, log_p, largest)

    def _correlate(self, columns: Floats, window: Window, bins: slice, directions: Floats) -> tuple[Floats, Floats]:
        """Each feature's length after the covariates, and its correlations, of shape (bins, directions, tracks)."""
        basis = (self.null.root @ self.null.covariates).astype(np.float32)
        columns = columns - columns[:, :1]
        adjusted = columns - basis.T @ (basis @ columns)
        lengths, raw = (np.linalg.norm(window.in_tracks(one, bins), axis=1) for one in (adjusted, columns))
        varies = (lengths > _ROUNDING * np.abs(window.reference[bins]) * np.sqrt(len(self.people))) & (
            lengths > 1e-3 * raw
        )
        lengths = np.where(varies, lengths, np.nan)
        return lengths, window.in_tracks(directions @ adjusted, bins) / lengths[:, None]

    def _log_p(self, r: Floats) -> Floats:
        r2, df = np.minimum(r.astype(float) ** 2, 1 - 1e-7), self.null.df - 1
        return f_log_p(df * r2 / (1 - r2), 1, df)
