import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from immunolake.modeling.reports.blocks import Chart, Grid, Section
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import log_x, render, styled
from immunolake.modeling.reports.figures.diagrams import Box, flow, venn
from immunolake.modeling.reports.figures.labels import fit, measure
from immunolake.modeling.reports.page import write_page
from tests.modeling.reports.pages import MARKUP, Page, misplaced

NAMES = [
    "W" * 200,
    "a long name of many words " * 8,
    "全身性エリテマトーデス" * 3,
    "x",
    MARKUP,
    "bell\x07\x00",
]
CURVES = {name: ([0, 1e-5], [-20_000, at]) for at, name in enumerate(NAMES)}
FIGURES = {
    "bars": lambda: plots.bars(NAMES, range(6), NAMES[1], kinds=NAMES, order=NAMES),
    "boxes": lambda: plots.boxes(NAMES, dict.fromkeys(NAMES, np.tile(np.arange(5) * 1000, (6, 1))), NAMES[0]),
    "roc": lambda: plots.roc(CURVES),
    "matrix": lambda: plots.matrix(NAMES, NAMES, np.eye(6), (NAMES[1], -1, 1)),
    "forest": lambda: plots.forest(NAMES, np.ones((6, 3)), ["1000.00 (1000.00-1000.00)"] * 6, NAMES[1], 0),
    "flow": lambda: flow([Box([name, "~1,000,000 people"], at % 2) for at, name in enumerate(NAMES)]),
    **{f"venn{n}": lambda n=n: venn(NAMES[:n], {"1": 1000, "1+2": 5, "none": 2}) for n in (1, 2, 3)},
}


@pytest.mark.parametrize("kind", FIGURES)
def test_awkward_labels_stay_inside_and_apart(kind):
    with styled():
        render(axes := FIGURES[kind](), "Synthetic data")
        assert misplaced(axes.figure) == []


@given(st.text(max_size=120), st.integers(20, 300), st.integers(1, 3))
def test_fitted_text_fits(text, room, lines):
    fitted = fit(text, room, lines)
    assert measure(fitted) <= room
    assert fitted.count("\n") < lines
    assert fitted.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("ends", "ticks"),
    [
        ((0.4, 6), "0.5 1 2 5"),
        ((0.8, 1.6), "0.8 1 1.2 1.4 1.6"),
        ((1e-6, 1), "1e\N{MINUS SIGN}06 0.0001 0.01 1"),
    ],
)
def test_a_log_axis_has_round_values(ends, ticks):
    with styled():
        log_x(axes := plots.lines({"": (ends, (0, 1))}))
        low, high = axes.get_xlim()
        shown = [
            label.get_text() for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high
        ]
    assert shown == ticks.split()


def test_any_name_makes_a_file_of_its_own_in_the_studys_folder_and_the_same_bytes(tmp_path):
    for folder in ("a", "b"):
        with styled():
            charts = [Chart(name, name, MARKUP, FIGURES["bars"]()) for name in ("../x", "X", "/x/")]
            write_page(
                tmp_path / folder,
                "s",
                [Section(MARKUP, [*charts, Grid("none", ["a"], [])])],
                title=MARKUP,
                synthetic=False,
            )
    first, second = ({p.name: p.read_bytes() for p in (tmp_path / at).rglob("*.*")} for at in "ab")
    assert first == second
    assert sorted(first) == ["s.html", "x.png", "x.svg", "x_.png", "x_.svg", "x__.png", "x__.svg"]
    assert not Page(tmp_path / "a/s.html").tags & {"script", "table"}


def test_a_table_is_saved_with_text_as_text_and_numbers_as_numbers(tmp_path):
    cells = ["=1+1", " @SUM(A1)", "-2+3", "+cmd", "\N{MINUS SIGN}1,234.50", "+0.25", "≤20", 'a "b",\nc']
    grid = Grid("Odd", ["=head"], [[cell] for cell in cells])
    write_page(tmp_path, "s", [Section("One", [grid])], title="", synthetic=True)
    with (tmp_path / "s/table_1_odd.csv").open(encoding="utf-8-sig", newline="") as file:
        saved, marks = zip(*csv.reader(file), strict=True)
    assert saved == ("'=head", "'=1+1", "' @SUM(A1)", "'-2+3", "'+cmd", "-1234.50", "+0.25", *cells[-2:])
    assert set(marks[1:]) == {"Synthetic data"}
