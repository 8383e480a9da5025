"""The size, style and colours that all figures share, and turning one into SVG and pixels."""

import io
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from PIL import Image

from immunolake.modeling.reports.figures.labels import FONT, LINE, fit, measure

type Style = dict[str, Any]
type Key = Sequence[tuple[str, Style]]
"""A legend's entries, each with the style of its line or marker."""

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's colours, which stay apart in each common colour blindness. Their yellow is too pale."""
GREY, PALE, INK = "#767676", "#CCCCCC", "#222222"
MARKERS = "os^Dv<>P"
DASHES = ("-", "--", "-.", ":")
WIDTH = 360.0
"""In points. At this width the text is still legible on a phone."""
ROW_ROOM = WIDTH * 0.48
DPI = 300
_X_AXIS, _NOTE, _HANDLE = 40, 12, 42
"""The room that the x axis, the note in the corner and a legend's handle take."""
_STYLE: dict[Any, Any] = {
    "font.size": FONT,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": INK,
    "text.parse_math": False,  # a $ in a user's label is a dollar sign
    "text.hinting": "no_hinting",
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "immunolake",
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": FONT,
    "axes.titley": 1.0,  # a title with no fixed place makes every draw measure the axes
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-7, 9),
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.3,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the reports' style, whatever the user's matplotlibrc says."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has fonts that matplotlib lacks
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


def colour(index: int) -> str:
    """The palette, round and round."""
    return COLOURS[index % len(COLOURS)]


def new_figure(height: float, key: Key = ()) -> Figure:
    """With `height` points for its axes and their labels, and the legend below them."""
    names = [fit(name, WIDTH - _HANDLE - 12) for name, _ in key]
    columns = max(1, int(WIDTH // (max(map(measure, names), default=0) + _HANDLE)))
    legend = LINE * math.ceil(len(names) / columns) + 14 if names else 0
    figure = Figure((WIDTH / 72, (height + legend + _NOTE) / 72), DPI)
    FigureCanvasAgg(figure)
    if names:
        handles = [Line2D([], [], **style) for _, style in key]
        figure.legend(handles, names, loc="outside lower center", ncols=columns)
    return figure


def new_axes(height: float, key: Key = ()) -> Axes:
    """About `height` points tall."""
    return new_figure(height + _X_AXIS, key).add_subplot()


def row_axes(
    labels: Sequence[object], key: Key = (), *, pitch: float = 15, room: float = ROW_ROOM, below: float = 0
) -> Axes:
    """With a row for each label at y = 0, 1, ..., from the top down. `below` is more room under the axis."""
    fitted = [fit(label, room, lines=2) for label in labels]
    pitch = max(pitch, 23 if any("\n" in label for label in fitted) else 0)
    axes = new_axes(pitch * len(fitted) + below + 4, key)
    axes.set_yticks(range(len(fitted)), fitted, linespacing=1.0)
    axes.set_ylim(len(fitted) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines.left.set_visible(False)
    axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    return axes


def log_x(axes: Axes, most: int = 6) -> None:
    """Give the data that is drawn a log scale, with at most `most` ticks, at round values in plain digits."""
    axes.set_xscale("log")
    decades = np.ptp(np.log10(axes.get_xlim()))
    firsts = next((each for each in ((1, 2, 5), (1, 3)) if len(each) * decades <= most), None)
    spread = LogLocator(subs=firsts, numticks=99) if firsts else LogLocator(numticks=most)
    axes.xaxis.set_major_locator(spread if decades > 0.7 else MaxNLocator(most - 1, steps=[1, 2, 5, 10]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:,g}")


def lay_out(axes: Axes) -> Figure:
    """Fit the figure around its labels. Left to itself, Matplotlib would do so again for each file."""
    figure = cast(Figure, axes.figure)
    below_note = 1 - _NOTE / 72 / figure.get_figheight()
    ConstrainedLayoutEngine(rect=(0, 0, 1, below_note), w_pad=0.06).execute(figure)
    return figure


def render(axes: Axes, note: str = "") -> tuple[bytes, Image.Image]:
    """As SVG, with the same bytes for the same figure, and as pixels. `note` goes in the top corner."""
    figure, drawing = lay_out(axes), io.BytesIO()
    figure.text(0.99, 1 - 3 / 72 / figure.get_figheight(), note, ha="right", va="top", color=GREY, size=7.5)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    figure.savefig(drawing, format="svg", dpi=DPI / 2, metadata=dict.fromkeys(("Date", "Creator")))
    return drawing.getvalue(), pixels
