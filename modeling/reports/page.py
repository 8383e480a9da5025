"""Writes sections as one HTML file, with each figure and table in a folder beside it."""

import base64
import csv
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jinja2

from immunolake.modeling.reports.blocks import Chart, Grid, Link, Section
from immunolake.modeling.reports.figures.canvas import DPI, render
from immunolake.warehouse import resources
from immunolake.warehouse.output import as_text

SYNTHETIC = "Synthetic data"


@dataclass(frozen=True)
class Exhibit:
    """A figure's or table's place in a page."""

    label: str
    """Such as `Figure 2` or `Table S1`."""
    name: str
    """That of its files, and of its anchor."""


type Exhibits = dict[Chart | Grid, Exhibit]


def write_page(
    directory: Path,
    name: str,
    sections: Sequence[Section],
    *,
    title: str,
    synthetic: bool,
    subtitle: str = "",
    links: Sequence[Link] = (),
) -> Exhibits:
    """Write `name`.html, and in `name`/ each figure as SVG and PNG and each table as CSV."""
    exhibits, folder = _numbered(sections), directory / name
    folder.mkdir(parents=True, exist_ok=True)
    marks = {"Data": SYNTHETIC} if synthetic else {}
    for block, exhibit in exhibits.items():
        if isinstance(block, Grid):
            rows: list[list[object]] = [
                [*block.header, *marks],
                *([*row, *marks.values()] for row in block.rows),
            ]
            _write_csv(folder / f"{exhibit.name}.csv", rows)
    page = _template().render(
        stylesheet="page.css",
        folder=name,
        title=title,
        subtitle=subtitle,
        links=links,
        sections=[section for section in sections if section.blocks],
        exhibits=exhibits,
        images=_write_figures(folder, exhibits, SYNTHETIC if synthetic else ""),
        synthetic=synthetic,
    )
    (directory / f"{name}.html").write_text(page, encoding="utf-8")
    return exhibits


def _numbered(sections: Sequence[Section]) -> Exhibits:
    exhibits: Exhibits = {}
    counts = Counter[str]()
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Chart | Grid):
            series = "Figure " if isinstance(block, Chart) else "Table S" if block.supplementary else "Table "
            counts[series] += 1
            label = f"{series}{counts[series]}"
            name = _slug(block.name if isinstance(block, Chart) else f"{label} {block.title}")
            while any(name == each.name for each in exhibits.values()):
                name += "_"
            exhibits[block] = Exhibit(label, name)
    return exhibits


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:80]


def _write_csv(path: Path, rows: Sequence[Sequence[object]]) -> None:
    """The page's own cells, so it tells no more than the page does. Excel needs the mark to read UTF-8."""

    def cell(text: str) -> str:
        is_number = re.fullmatch(r"[+\N{MINUS SIGN}]?\d+(,\d{3})*(\.\d+)?", text)
        return text.replace("\N{MINUS SIGN}", "-").replace(",", "") if is_number else as_text(text)

    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([cell(str(each)) for each in row] for row in rows)


def _write_figures(folder: Path, exhibits: Exhibits, note: str) -> dict[Chart, str]:
    """Gives each as the address of an image. As one, an SVG can run no script and fetch nothing."""
    images, writes = {}, []
    # Matplotlib draws on one thread only, so the PNGs are compressed on another meanwhile.
    with ThreadPoolExecutor(1) as compressor:
        for chart, exhibit in exhibits.items():
            if isinstance(chart, Chart):
                drawing, pixels = render(chart.axes, note)
                png = folder / f"{exhibit.name}.png"
                writes.append(compressor.submit(pixels.save, png, compress_level=2, dpi=(DPI, DPI)))
                if resources.threads() == 1:
                    writes[-1].result()
                png.with_suffix(".svg").write_bytes(drawing)
                images[chart] = f"data:image/svg+xml;base64,{base64.b64encode(drawing).decode()}"
    for write in writes:
        write.result()
    return images


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.tests["supplementary"] = lambda block: isinstance(block, Grid) and block.supplementary
    return templates.get_template("page.html.jinja")
