"""The pass rules that studies share, and the 95% intervals that they report."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import stats

from grexkit.runtime.arrays import Floats, Mask
from verification.tables import Check, Table

LEVELS = (0.05, 0.001)
FALSE_ALARM = 0.001


def share(events: Mask) -> str:
    """A proportion, with its exact binomial interval."""
    test = stats.binomtest(int(events.sum()), len(events))
    low, high = test.proportion_ci()
    digits = 4 if high < 0.01 else 3
    return f"{test.statistic:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def mean(values: Floats) -> str:
    """A mean of independent values, with its t interval."""
    margin = stats.t.isf(0.025, len(values) - 1) * stats.sem(values)
    return f"{values.mean():+.3f} ({values.mean() - margin:+.3f} to {values.mean() + margin:+.3f})"


def exceeds(events: Mask, rate: float) -> bool:
    """Whether an exact one-sided binomial test shows events to be more common than ``rate``."""
    return bool(stats.binom.sf(events.sum() - 1, len(events), rate) < FALSE_ALARM)


def at_most(events: Mask, rate: float) -> Check:
    return Check(share(events), not exceeds(events, rate))


def above(events: Mask, rate: float) -> Check:
    return Check(share(events), exceeds(events, rate))


def no_worse(found: Mask, baseline: Mask) -> Check:
    """The paired difference in power. It fails if the baseline wins too many of the draws that only one finds."""
    return Check(mean(np.subtract(found, baseline, dtype=float)), not exceeds(baseline[found != baseline], 0.5))


def p_values(results: pl.DataFrame, test: str) -> Floats:
    return results.filter(test=test)["p"].drop_nulls().to_numpy()


def level_table(title: str, results: pl.DataFrame, rule: Callable[[Mask, float], Check] = at_most) -> Table:
    """Hold each test's rejection rate to a rule at every level. A test that was never made is an error."""
    rows = []
    for test in results["test"].unique(maintain_order=True):
        p = p_values(results, test)
        if not len(p):
            raise ValueError(f"{title}: no draw gave a p-value for {test}.")
        rates = {f"Rejected at {level}": rule(p < level, level) for level in LEVELS}
        rows.append({"Test": f"`{test}`", "Draws": f"{len(p):,}", **rates})
    return Table(title, rows)
