"""The style and helpers that all plots share. A plot is an SVG in a `data:` URL, where no script can run."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#555555"
FULL_WIDTH, HALF_WIDTH = 8.5, 4.6
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "propray",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6e6e6",
}


@dataclass(frozen=True)
class Plot:
    title: str
    image: str = ""
    note: str = ""


@contextmanager
def new_figure(height: float = 3.6, width: float = FULL_WIDTH) -> Iterator[Figure]:
    """Yield a figure with one set of axes, and its size in inches. The style applies only in the block."""
    # The browser draws the text, so a glyph that matplotlib's own font lacks is no cause for a warning.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure((width, height), layout="constrained")
        figure.add_subplot()
        yield figure


def as_image(figure: Figure) -> str:
    """Return the figure as a `data:` URL of an SVG image."""
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def wrap_label(text: str, width: int) -> str:
    """Wrap the text to at most three lines of `width` characters, without unprintable characters."""
    # XML does not allow control characters.
    return textwrap.fill("".join(filter(str.isprintable, text)), width, max_lines=3, placeholder="…")
