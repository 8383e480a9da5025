"""Figures that are not plots: a cohort's flow, and overlapping subtypes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle

from immunolake.modeling.reports.figures.canvas import GREY, WIDTH, Style, colour, new_figure
from immunolake.modeling.reports.figures.labels import LINE, fit

CIRCLES: dict[int, list[tuple[float, float]]] = {
    1: [(0, 0)],
    2: [(-0.55, 0), (0.55, 0)],
    3: [(-0.55, 0.3), (0.55, 0.3), (0, -0.6)],
}
REGIONS: dict[int, dict[str, tuple[float, float]]] = {
    1: {"1": (0, 0)},
    2: {"1": (-1, 0), "2": (1, 0), "1+2": (0, 0)},
    3: {
        "1": (-1, 0.5),
        "2": (1, 0.5),
        "3": (0, -1.1),
        "1+2": (0, 0.7),
        "1+3": (-0.6, -0.35),
        "2+3": (0.6, -0.35),
        "1+2+3": (0, 0),
    },
}
_STEM, _GAP = 40, 9
_ARROW: Style = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}


class Box(NamedTuple):
    """Some paragraphs about those who remain, or about those who leave."""

    paragraphs: Sequence[str]
    leaving: bool = False


def flow(boxes: Sequence[Box]) -> Axes:
    """From the top down, with those who leave to the right. The axes are in points."""
    spans = [(_STEM + 35, WIDTH - 12) if box.leaving else (1, WIDTH - 70) for box in boxes]
    texts = [
        "\n".join(fit(each, right - left - 16, lines=3) for each in box.paragraphs)
        for box, (left, right) in zip(boxes, spans, strict=True)
    ]
    heights = [LINE * (text.count("\n") + 1) + 8 for text in texts]
    whole = sum(heights) + _GAP * len(boxes)
    axes = new_figure(whole + 6).add_subplot(xlim=(0, WIDTH - 10), ylim=(whole, 0))
    axes.set_axis_off()
    top, stem = 1.0, 0.0
    for box, (left, right), text, height in zip(boxes, spans, texts, heights, strict=True):
        shade, middle = GREY if box.leaving else colour(0), top + height / 2
        axes.add_patch(Rectangle((left, top), right - left, height, facecolor=(shade, 0.08), edgecolor=shade))
        axes.text(left + 8, middle, text, va="center", linespacing=1.25)
        if box.leaving:
            axes.annotate("", (left, middle), (_STEM, middle), arrowprops=_ARROW)
        else:
            if stem:
                axes.annotate("", (_STEM, top), (_STEM, stem), arrowprops=_ARROW)
            stem = top + height
        top += height + _GAP
    return axes


def venn(names: Sequence[str], counts: Mapping[str, int]) -> Axes:
    """Up to three circles. `counts` has keys such as `1` and `1+3`, and `none` for those outside."""
    key = [(name, {"color": colour(at), "linewidth": 2}) for at, name in enumerate(names)]
    reach = 1.75 if len(names) == 3 else 1.3
    axes = new_figure(210, key).add_subplot(
        xlim=(-1.7 * reach, 1.7 * reach), ylim=(-reach - 0.1, reach - 0.1), aspect="equal"
    )
    axes.set_axis_off()
    for at, (x, y) in enumerate(CIRCLES[len(names)]):
        axes.add_patch(Circle((x, y), 1, facecolor=(colour(at), 0.15), edgecolor=colour(at), linewidth=1.5))
        label = (x * 2.2, y + 1.05) if y >= 0 else (1.25, y - 0.7)
        axes.text(*label, f"Factor {at + 1}", ha="center", va="bottom")
    for region, centre in REGIONS[len(names)].items():
        axes.text(*centre, f"{counts.get(region, 0):,}", size=11, ha="center", va="center")
    axes.text(0, 0, f"No factor: {counts.get('none', 0):,}", transform=axes.transAxes, va="bottom")
    return axes
