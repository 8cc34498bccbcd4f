"""QQ plots of null p-values."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy import stats

from verification.rules import p_values

COLOURS = ("#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#000000")


def draw_qq(panels: Mapping[str, pl.DataFrame], path: Path) -> None:
    """Draw a panel per table of results and a line per test, over the pointwise 95% band of uniform p-values."""
    figure = Figure(figsize=(4.5 * len(panels), 4.5), layout="constrained")
    (all_axes,) = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)
    for axes, (title, results) in zip(all_axes, panels.items(), strict=True):
        tests = {test: p_values(results, test) for test in results["test"].unique(maintain_order=True)}
        uniform = _order_statistics(max(map(len, tests.values())))
        expected = -np.log10(uniform.median())
        axes.fill_between(expected, *-np.log10(uniform.interval(0.95)), color="0.9")
        axes.plot(expected, expected, color="0.5", linewidth=0.8)
        for (test, p), colour in zip(tests.items(), COLOURS, strict=False):
            points = -np.log10([_order_statistics(len(p)).median(), np.sort(p)])
            axes.plot(*points, ".-", color=colour, label=test, linewidth=0.8, markersize=3)
        axes.set(title=title, xlabel=r"Expected $-\log_{10} p$")
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[0].set_ylabel(r"Observed $-\log_{10} p$")
    all_axes[0].legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def _order_statistics(n: int) -> stats.distributions.rv_frozen:
    """The distribution of each of ``n`` sorted uniform values."""
    ranks = np.arange(1, n + 1)
    return stats.beta(ranks, n + 1 - ranks)
