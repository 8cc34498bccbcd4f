"""The check of a GWAS's standard errors against an LD panel's dosage variances (Privé et al. 2022)."""

from typing import NamedTuple

import numpy as np

from grexkit.methods.prs.effects import Marginal
from grexkit.runtime.arrays import Floats, Mask

_PLAUSIBLE_SLOPES = (0.8, 1.25)


class SdCheck(NamedTuple):
    """The dosage standard deviations that a GWAS implies, and which of them are at odds with the panel's.

    ``slope`` is their typical ratio to the panel's if that was far from 1, in which case they have been divided by it.
    """

    implied: Floats
    fails: Mask
    slope: float | None


def check_sds(marginal: Marginal, sds: Floats, *, is_log_odds: bool) -> SdCheck:
    """Compare ``sd(y) / sqrt(n se^2 + beta^2)`` with the panel's.

    ``sd(y)`` is 2 for log odds ratios with an effective sample size. Otherwise it is what makes the commonest
    variants' 1/sqrt(2).
    """
    scale = marginal.scale
    implied = scale * (2 if is_log_odds else np.quantile(1 / scale, 0.01) / np.sqrt(2))
    slope = float(np.median(implied / sds))
    is_plausible = _PLAUSIBLE_SLOPES[0] < slope < _PLAUSIBLE_SLOPES[1]
    implied = implied if is_plausible else implied / slope
    fails = (implied < 0.7 * sds) | (implied > sds + 0.1) | (implied < 0.1) | (sds < 0.05)
    return SdCheck(implied, fails, None if is_plausible else slope)
