"""The one type for GWAS summary statistics."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from grexkit.genetics.variants import VARIANT
from grexkit.runtime.arrays import Floats, Ints, Mask

STATISTICS = pl.Schema({**VARIANT, **dict.fromkeys(("z", "beta", "se", "log_p", "frequency", "n"), pl.Float64())})


@dataclass(frozen=True)
class Sumstats:
    """The usable rows of a GWAS, or those of them that a job needs.

    Attributes
    ----------
    variants
        The columns of :data:`STATISTICS`, all for the effect allele. ``z`` is always finite; the others may be null.
        ``beta`` is a log odds ratio for a binary trait. ``n`` is the effective sample size,
        ``4 / (1 / cases + 1 / controls)``, if ``is_case_control``.
    n_by_chromosome
        How many usable rows the whole file has.
    is_case_control
        Whether the numbers of cases and controls, or the effective sample size, are known.
    has_odds_ratios
        Whether the file gives its effects as odds ratios.
    case_variance
        ``P (1 - P)`` for a share ``P`` of cases, if that is known.
    """

    source: str
    variants: pl.DataFrame
    n_by_chromosome: Mapping[str | None, int]
    is_case_control: bool = False
    has_odds_ratios: bool = False
    case_variance: float | None = None

    def frequencies(self, rows: Ints) -> Floats:
        """Of the effect alleles; NaN where unknown."""
        return self.variants["frequency"].gather(rows).to_numpy()

    def differ(self, rows: Ints, swapped: Mask) -> bool:
        """Whether copies of one variant have different z-scores."""
        z = self.variants["z"].gather(rows).to_numpy() * np.where(swapped, -1, 1)
        return not np.allclose(z, z[0], rtol=1e-6, atol=1e-9)
