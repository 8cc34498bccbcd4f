"""The overlap of several sets of genes, as an UpSet plot (Lex et al. 2014)."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from matplotlib.figure import Figure

from grexkit.report.figures.style import INK, WASH, Margins, house_style, panel_grid
from grexkit.report.formats import shorten

BAR_HEIGHT = 1.2
ROW_HEIGHT = 0.19
COLUMN_WIDTH = 0.28
LETTER_WIDTH = 0.065


@house_style()
def draw_upset(sets: Sequence[str], memberships: Sequence[Collection[str]], most: int, unit: str = "Genes") -> Figure:
    """Draw the ``most`` largest exclusive intersections, given the sets to which each gene belongs."""
    patterns = np.array([[name in member for name in sets] for member in memberships])
    counts = Counter(tuple(np.flatnonzero(pattern)) for pattern in patterns)
    groups = sorted(counts, key=lambda rows: (-counts[rows], len(rows), rows))[:most]
    labels = [f"{shorten(name, 44)} ({total:,})" for name, total in zip(sets, patterns.sum(axis=0), strict=True)]

    size = (COLUMN_WIDTH * len(groups), ROW_HEIGHT * len(sets))
    margins = Margins(left=0.25 + LETTER_WIDTH * max(map(len, labels)), right=0.15, bottom=0.05, top=BAR_HEIGHT + 0.2)
    figure, (matrix,) = panel_grid(1, size, margins)
    matrix.plot(*np.indices((len(groups), len(sets))).reshape(2, -1), "o", color=WASH, markersize=7)
    for column, rows in enumerate(groups):
        matrix.plot([column] * len(rows), rows, "o-", color=INK, markersize=7)
    matrix.set(xlim=(-0.5, len(groups) - 0.5), ylim=(len(sets) - 0.5, -0.5), xticks=[], frame_on=False)
    matrix.set_yticks(range(len(sets)), labels)
    matrix.tick_params(length=0)

    bars = matrix.inset_axes((0, 1 + 0.04 / size[1], 1, BAR_HEIGHT / size[1]), sharex=matrix)
    drawn = bars.bar(range(len(groups)), [counts[rows] for rows in groups], width=0.65, color=INK)
    bars.bar_label(drawn, fontsize=7, padding=1.5)
    bars.set(yticks=[], ylabel=unit)
    bars.spines["left"].set_visible(False)
    return figure
