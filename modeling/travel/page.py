"""What the reports of both kinds of validation share."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import polars as pl

from immunolake.modeling.reports import wording
from immunolake.modeling.reports.blocks import Block, Grid, Link, Points, Section
from immunolake.modeling.reports.page import write_page
from immunolake.modeling.result_rows import Row
from immunolake.modeling.travel.contents import ModelFile
from immunolake.warehouse.disclosure import SMALL, STEP

_METRIC = {"metric": pl.String, "value": pl.Float64, "ci_low": pl.Float64, "ci_high": pl.Float64}


def as_frame(rows: Sequence[Row]) -> pl.DataFrame:
    """Rows of metrics, as `wording` takes them."""
    return pl.DataFrame(list(rows), schema=_METRIC)


def estimate(rows: Sequence[Row], metric: str, decimals: int = 2) -> str:
    """A metric with its interval."""
    return wording.estimate(as_frame(rows), metric, decimals)


def write_report(folder: Path, file: ModelFile, sections: Sequence[Section], notices: Sequence[str]) -> None:
    """Write report.html, which ends with the notices and with what was tested."""
    about = file.about
    closing: list[Block] = [
        Points("Notices", notices),
        f"The model file's SHA-256 begins {file.digest}. Immunolake {version('immunolake')} ran it unchanged: "
        f"nothing was fitted here but the recalibration. Counts are rounded to {STEP}, and none from 1 to {SMALL} "
        "is shown. Anyone who was also in the training data makes the figures optimistic, and the model file "
        "cannot tell who was.",
        Grid("Models", ["Model", "Version"], list(about.versions.items())),
    ]
    write_page(
        folder,
        "report",
        [*sections, Section("What was run", closing)],
        title=f"External validation of {about.study}",
        subtitle="The models were trained on synthetic data." if about.synthetic else "",
        synthetic=about.synthetic,
        links=[Link("metrics.csv", "metrics.csv")],
    )
