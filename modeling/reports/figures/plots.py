"""The kinds of plot that the reports share."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from numpy.typing import ArrayLike

from immunolake.modeling.reports.figures.canvas import (
    DASHES,
    GREY,
    INK,
    MARKERS,
    ROW_ROOM,
    WIDTH,
    Key,
    Style,
    colour,
    new_axes,
    row_axes,
)
from immunolake.modeling.reports.figures.labels import fit, measure

type Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]

UNIT = (-0.02, 1.02)
GUIDE: Style = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
RING: Style = {"marker": "o", "markersize": 9, "color": INK, "fillstyle": "none", "linestyle": ""}
DIVERGING = "RdBu_r"
"""ColorBrewer's red and blue, which is safe for colour blindness."""
BAR_HEIGHT = 7
_BESIDE_ROWS = WIDTH - ROW_ROOM - 16


def line_style(index: int, *, marked: bool = False) -> Style:
    """Series differ in dash or marker as well as in colour."""
    marker = {"marker": MARKERS[index % len(MARKERS)], "markersize": 3.5} if marked else {}
    return {"color": colour(index), "linestyle": DASHES[index % len(DASHES)], **marker}


def dot_style(index: int) -> Style:
    """Points that differ in shape as well as in colour."""
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)], "linestyle": ""}


def bar_style(index: int) -> Style:
    """A bar's entry in a legend."""
    return {"color": colour(index), "linewidth": 7, "solid_capstyle": "butt"}


def lines(curves: Curves, *, marked: bool = False, guides: Curves | None = None, height: float = 200) -> Axes:
    """Named curves, over grey ones to compare them with."""
    drawn = [(name, line_style(at, marked=marked), xy) for at, (name, xy) in enumerate(curves.items())]
    grey = enumerate((guides or {}).items())
    drawn += [(name, GUIDE | {"linestyle": DASHES[-1 - at], "zorder": 1}, xy) for at, (name, xy) in grey]
    axes = new_axes(height, [(name, style) for name, style, _ in drawn if name])
    for _, style, (x, y) in reversed(drawn):
        axes.plot(np.asarray(x), np.asarray(y), **style)
    return axes


def roc(curves: Curves, *, marked: bool = False) -> Axes:
    """True against false positive rates."""
    axes = lines(curves, marked=marked, guides={"": ([0, 1], [0, 1])}, height=240)
    axes.set(xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", xlim=UNIT, ylim=UNIT)
    return axes


def bars(
    labels: Sequence[object],
    values: ArrayLike,
    title: str,
    *,
    kinds: Sequence[str] | None = None,
    order: Sequence[str] = (),
    cutoff: float | None = None,
) -> Axes:
    """A bar for each label, coloured by its kind's place in `order`."""
    axes = row_axes(labels, [(kind, bar_style(at)) for at, kind in enumerate(order) if kind in (kinds or ())])
    colours = [colour(order.index(kind)) for kind in kinds] if kinds else colour(0)
    axes.barh(range(len(labels)), np.asarray(values, float), 0.7, color=colours)
    axes.axvline(0, color=INK, linewidth=0.8)
    if cutoff is not None:
        axes.axvline(cutoff, color=INK, linewidth=1, linestyle=":")
    axes.set_xlabel(fit(title, _BESIDE_ROWS, lines=2))
    return axes


def signed_bars(labels: Sequence[object], values: ArrayLike, title: str, sides: tuple[str, str]) -> Axes:
    """Bars to either side of zero. `sides` says what one below it means, and one above."""
    return bars(
        labels, values, title, kinds=[sides[int(each > 0)] for each in np.asarray(values)], order=sides
    )


def forest(
    labels: Sequence[object],
    estimates: np.ndarray,
    texts: Sequence[str],
    title: str,
    null: float,
    *,
    room: float = WIDTH * 0.36,
) -> Axes:
    """Rows of estimate, low and high, each with its figures beside it."""
    axes, rows = row_axes(labels, pitch=17, room=room), np.arange(len(labels))
    axes.axvline(null, **GUIDE)
    axes.hlines(rows, estimates[:, 1], estimates[:, 2], color=colour(0))
    axes.plot(estimates[:, 0], rows, **dot_style(0))
    axes.locator_params(axis="x", nbins=3)
    edge = ("axes fraction", "data")
    for row, text in enumerate(texts):
        axes.annotate(text, (1, row), (8, 0), xycoords=edge, textcoords="offset points", va="center")
    axes.set_xlabel(fit(title, _BESIDE_ROWS))
    return axes


def boxes(labels: Sequence[object], quartiles: Mapping[str, np.ndarray], title: str) -> Axes:
    """For each group, rows of least, lower quartile, median, upper quartile and greatest, one a label."""
    key = [(name, bar_style(at)) for at, name in enumerate(quartiles)]
    axes, step = row_axes(labels, key, pitch=6 * len(key) + 7), 0.8 / len(key)
    for at, (low, q1, median, q3, high) in enumerate(spread.T for spread in quartiles.values()):
        rows = np.arange(len(labels)) - 0.4 + step * (at + 0.5)
        top, bottom = rows - step * 0.42, rows + step * 0.42
        axes.hlines(rows, low, high, color=colour(at), linewidth=0.8)
        corners = np.array([[q1, top], [q3, top], [q3, bottom], [q1, bottom]]).transpose(2, 0, 1)
        axes.add_collection(PolyCollection(list(corners), facecolors=colour(at), linewidths=0, zorder=2))
        axes.vlines(median, top, bottom, color="white" if colour(at) == "#000000" else INK, zorder=3)
    axes.set_xlabel(fit(title, _BESIDE_ROWS, lines=2))
    return axes


def matrix(
    rows: Sequence[object],
    columns: Sequence[object],
    values: np.ndarray,
    scale: tuple[str, float, float],
    *,
    texts: Sequence[Sequence[str]] = (),
    pitch: float = 15,
    key: Key = (),
) -> Axes:
    """Coloured cells, over a colour bar with the title and ends of `scale`. The columns may have no names."""
    title, low, high = scale
    names = [fit(name, 90) for name in columns]
    longest = max(map(measure, names), default=0)
    upright = (longest + 4) * len(names) > WIDTH - 32 - max(measure(fit(row, ROW_ROOM, 2)) for row in rows)
    axes = row_axes(rows, key, pitch=pitch, below=34 + (longest if upright else 0))
    palette = colormaps[DIVERGING if low < 0 else "Blues"].with_extremes(bad="#EEEEEE")
    cells = axes.imshow(values, palette, vmin=low, vmax=high, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90 if upright else 0)
    axes.tick_params(length=0)
    axes.spines.bottom.set_visible(False)
    for row, written in enumerate(texts):
        for column, text in enumerate(written):
            if text:
                dark = np.mean(cells.to_rgba(values[row, column])[:3]) < 0.5
                style: Style = {"color": "white" if dark else INK, "in_layout": False}
                axes.text(column, row, text, ha="center", va="center", **style)
    places = axes.figure.add_gridspec(2, height_ratios=[pitch * len(rows), BAR_HEIGHT])
    axes.set_subplotspec(places[0])
    colour_bar(cells, axes.figure.add_subplot(places[1]), title)
    return axes


def colour_bar(coloured: ScalarMappable, axes: Axes, title: str) -> None:
    """Fill some low, wide axes."""
    axes.figure.colorbar(coloured, axes, orientation="horizontal", label=fit(title, _BESIDE_ROWS, lines=2))
    axes.locator_params(nbins=4)
