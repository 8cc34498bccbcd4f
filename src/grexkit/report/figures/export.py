"""Turn a drawn figure into a block of a page."""

from io import BytesIO
from typing import Any

from matplotlib.figure import Figure

from grexkit.report.figures.interactive import Hover, to_plotly
from grexkit.report.figures.style import house_style
from grexkit.report.page import Plot

FORMATS: dict[str, dict[str, Any]] = {"png": {"pil_kwargs": {"compress_level": 2}}, "svg": {"metadata": {"Date": None}}}


@house_style()
def export(figure: Figure, name: str, caption: str, hover: Hover | None = None) -> Plot:
    """Save a figure as a bitmap and as a vector image; with ``hover``, the page shows an interactive copy."""
    images = {}
    for extension, options in FORMATS.items():
        buffer = BytesIO()
        figure.savefig(buffer, format=extension, **options)
        images[extension] = buffer.getvalue()
    return Plot(name, caption, images, None if hover is None else to_plotly(figure, hover), figure)
