"""What every method starts from, and what it gives."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from grexkit.runtime.arrays import Floats, Ints


class Marginal(NamedTuple):
    """A GWAS's effects per allele, their standard errors and sample sizes, for variants in order along the genome."""

    beta: Floats
    se: Floats
    n: Floats

    @property
    def z(self) -> Floats:
        """The z-scores."""
        return self.beta / self.se

    @property
    def scale(self) -> Floats:
        """What turns an effect per allele into a correlation: ``1 / sqrt(n se^2 + beta^2)``."""
        return np.asarray((self.n * self.se**2 + self.beta**2) ** -0.5)

    def take(self, rows: Ints | slice) -> "Marginal":
        """Keep some variants."""
        return Marginal(self.beta[rows], self.se[rows], self.n[rows])

    def without_overlap(self, target_z: Floats, target_n: Floats, correlation: Floats | float) -> "Marginal":
        """Take out what the errors share with those of a GWAS of the target cohort, in the manner of EraSOR.

        ``z' = (z - r z_target) / sqrt(1 - r^2)`` is uncorrelated with the target's noise. If the whole target is in
        the GWAS, this removes it from the meta-analysis exactly.
        """
        z = (self.z - correlation * target_z) / np.sqrt(1 - correlation**2)
        n = (np.sqrt(self.n) - correlation * np.sqrt(target_n)) ** 2 / (1 - correlation**2)
        se = self.se * np.sqrt(self.n / n)
        return Marginal(z * se, se, n)


@dataclass(frozen=True)
class Fit:
    """One or more candidate scores.

    Attributes
    ----------
    weights
        Per allele; shape (candidates, variants).
    settings
        A row for each candidate, with the values that tell it from the others.
    chains, paths
        A row for each chain of a sampler, and for some of each chain's sweeps.
    inclusion
        Each variant's probability of having an effect.
    """

    weights: Floats
    settings: pl.DataFrame = field(default_factory=pl.DataFrame)
    chains: pl.DataFrame | None = None
    paths: pl.DataFrame | None = None
    inclusion: Floats | None = None


def thinned_path(path: Floats, names: list[str], chain: int) -> pl.DataFrame:
    """``chain sweep`` and the named columns, at about a hundred of a chain's sweeps."""
    table = pl.DataFrame(path, names, orient="row").with_row_index("sweep", offset=1).drop_nans()
    return table.gather_every(max(len(path) // 100, 1)).select(pl.lit(chain).alias("chain"), pl.all())
