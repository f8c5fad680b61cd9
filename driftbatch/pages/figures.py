"""Figures as files. The same data give the same bytes, whatever the user's settings."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from driftbatch.pages import fonts

STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "figure.constrained_layout.w_pad": 0.07,
    "figure.labelsize": 8,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.1,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
#: Each format's resolution, and the metadata that would otherwise change between runs.
FORMATS: dict[str, dict[str, Any]] = {
    "png": {"dpi": 200, "metadata": {"Software": None}},
    "pdf": {"dpi": 400, "metadata": {"CreationDate": None, "Creator": None, "Producer": None}},
}

Draw = Callable[[Figure], object]


def files(
    draw: Draw,
    size: tuple[float, float],
    formats: Mapping[str, dict[str, Any]] = FORMATS,
    *,
    draft: bool = False,
) -> dict[str, bytes]:
    """A figure of so many inches, by file extension.

    A draft's PDF has Type 3 fonts. They look the same, and take a fraction of the time to embed.
    """
    contents = {}
    with matplotlib.style.context(["default", STYLE]):
        layout = ConstrainedLayoutEngine()
        FigureCanvasAgg(figure := Figure(size, layout=layout))  # It keeps the texts' sizes.
        draw(figure)
        if any(font.suffix == ".otf" for font in fonts.cover(figure)) or draft:
            matplotlib.rcParams["pdf.fonttype"] = 3  # Type 42 can hold only TrueType outlines.
        # Saving would lay it out too, but with a further pass over all that it holds.
        figure.set_dpi(FORMATS["png"]["dpi"])
        layout.execute(figure)
        figure.set_layout_engine(None)
        for extension, options in formats.items():
            figure.savefig(buffer := io.BytesIO(), format=extension, **options)
            contents[extension] = buffer.getvalue()
    return contents


def png(draw: Draw, size: tuple[float, float]) -> bytes:
    return files(draw, size, {"png": FORMATS["png"]})["png"]
