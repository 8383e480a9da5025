"""What Dagster's UI shows of a step and of a version. Counts of patients pass the disclosure layer first."""

import base64
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import dagster as dg

from immunolake.genomics.series import tables as series_tables
from immunolake.genomics.variants import tables as variant_tables
from immunolake.modeling.registry import KINDS
from immunolake.modeling.reports.facts import ReportFacts
from immunolake.modeling.tables import METRICS
from immunolake.warehouse import sql
from immunolake.warehouse.cohorts import tables as cohort_tables
from immunolake.warehouse.disclosure import rounded, safe_count
from immunolake.warehouse.omop.tables import CDM
from immunolake.warehouse.store.check import Check
from immunolake.warehouse.store.step import Step
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version, scan
from immunolake.warehouse.tables import Table

REPORTS_URL = "IMMUNOLAKE_REPORTS_URL"
"""The variable that says where `reports/` is served. A browser opens no file from a web page."""

_DECLARED = {
    table.name: table
    for names in (CDM, vars(series_tables), vars(variant_tables), vars(cohort_tables))
    for table in names.values()
    if isinstance(table, Table)
}
"""The tables whose columns do not depend on the data."""
_SHOWN_COLUMNS = 5000
_SHOWN_CHECKS = 100
_THUMBNAIL_PIXELS = (720, 1440)
_FIGURES = """
SELECT evaluation, metric, printf('%.2f', value) || coalesce(printf(' (95%% CI %.2f to %.2f)', ci_low, ci_high), '')
FROM ({rows}) WHERE metric = ? AND value IS NOT NULL
ORDER BY evaluation <> 'nested_cv', starts_with(evaluation, 'paper_'), evaluation
"""


def declared(store: Store, step: Step, table: str | None) -> dict[str, Any]:
    """What is known before a build. Links are here, and in no event, since a project can move."""
    if step.stage in ("models", "reports"):
        page, served = f"{step.study}.html", os.environ.get(REPORTS_URL)
        path = dg.MetadataValue.path(str(store.root / "reports" / page))
        return {"report": dg.MetadataValue.url(f"{served.rstrip('/')}/{quote(page)}") if served else path}
    name = table or step.table or ""
    if found := _DECLARED.get(name) or _DECLARED.get(f"{name.partition('.')[0]}.<study>"):
        return {"dagster/table_name": name, "dagster/column_schema": _schema(name, found.columns)}
    return {}


def of_version(store: Store, step: Step, version: Version, table: str | None) -> dict[str, Any]:
    """The metadata of one asset. A model leads with its figures, and a table has its columns."""
    table = table or step.table
    if METRICS.name in version.tables:
        # Its own entries repeat the figures, unranked and with no interval.
        shown = _figures(version) | {name: n for name, n in version.shown.items() if not isinstance(n, float)}
    else:
        shown = (_of_table(store, step, version, table) if table in version.tables else {}) | version.shown
    shown |= {"version": version.id, "seconds": version.seconds}
    if version.notices:
        shown["notices"] = dg.MetadataValue.text("\n".join(version.notices))
    return shown


def _figures(model: Version) -> dict[str, Any]:
    parts, kind = model.parts(METRICS.name), KINDS.get(model.key.rpartition("/")[2])
    if not all(part.exists() for part in parts):  # `Plan` reports the damage
        return {}
    with sql.connect() as db:
        rows = db.execute(_FIGURES.format(rows=scan(parts)), [kind.headline if kind else "auc"]).fetchall()
    lines = [f"{metric} {figure}, by {evaluation}" for evaluation, metric, figure in rows]
    others = {"other evaluations": "; ".join(lines[1:])} if lines[1:] else {}
    return {"headline": lines[0], **others} if lines else {}


def _schema(table: str, columns: Sequence[Sequence[str]]) -> dg.TableSchema:
    """Of too many columns, those left out are of the largest families, such as a flag for every concept."""
    families = Counter(name.partition("_")[0] for name, *_ in columns)
    by_rarity = sorted((name for name, *_ in columns), key=lambda name: families[name.partition("_")[0]])
    kept = set(by_rarity[:_SHOWN_COLUMNS])
    listed = [dg.TableColumn(name, kind, doc) for name, kind, doc in columns if name in kept]
    if more := len(columns) - len(listed):
        listed.append(dg.TableColumn(f"and {more:,} more", "", f"`DESCRIBE {table}` lists them all"))
    return dg.TableSchema(listed)


def count(step: Step, number: int) -> str:
    """A count as it may be shown."""
    return safe_count(number) if step.has_patient_rows else f"{number:,}"


def _of_table(store: Store, step: Step, version: Version, table: str) -> dict[str, Any]:
    stored = version.tables[table]
    schema = _schema(table, stored["columns"])
    shown: dict[str, Any] = {
        "dagster/table_name": table,
        "dagster/column_schema": schema,
        "rows": count(step, stored["rows"]),
    }
    if (rows := rounded(stored["rows"]) if step.has_patient_rows else stored["rows"]) is not None:
        shown["dagster/row_count"] = rows
    makers = {name: above.key for above in store.ancestors(version) for name in above.tables}
    names = {column.name for column in schema.columns}
    sources: dict[str, set[tuple[str, str]]] = {}
    for target, column, source, source_column in version.lineage:
        if target == table and column in names and source in makers and source_column:
            key = source.replace(".", "/") if source.startswith(f"{makers[source]}.") else makers[source]
            sources.setdefault(column, set()).add((key, source_column))
    if sources:
        shown["dagster/column_lineage"] = dg.TableColumnLineage(
            {
                column: [dg.TableColumnDep(dg.AssetKey(key.split("/")), name) for key, name in sorted(found)]
                for column, found in sources.items()
            }
        )
    return shown


def of_checks(step: Step, checks: Sequence[Check]) -> dict[str, Any]:
    """A table of the checks that failed."""
    records = [
        dg.TableRecord(
            {
                "check": check.name,
                "of": ".".join(filter(None, (check.table, check.column))),
                "broke it": count(step, check.failed),
                "checked": count(step, check.total),
                "allowed": f"{100 * check.threshold:g}%",
            }
        )
        for check in checks[:_SHOWN_CHECKS]
    ]
    if not records:
        return {}
    schema = dg.TableSchema([dg.TableColumn(name) for name in records[0].data])
    return {"failed": dg.MetadataValue.table(records, schema)}


def plot_observations(step: Step, report: Version) -> list[dg.AssetObservation]:
    """Puts each model's key plots, which the report draws, on the model's own page."""
    observations = []
    for model, plots in ReportFacts.of(report).key_plots.items() if step.stage == "reports" else ():
        paths = [report.directory / "reports" / plot for plot in plots]
        images = [base64.b64encode(_thumbnail(path)).decode() for path in paths if path.exists()]
        markdown = "\n\n".join(f"![plot](data:image/png;base64,{image})" for image in images)
        key = dg.AssetKey(["models", str(step.study), model])
        observations.append(dg.AssetObservation(key, metadata={"plots": dg.MetadataValue.md(markdown)}))
    return observations


def _thumbnail(path: Path) -> bytes:
    """Dagster keeps two copies of each event, and a figure made for print is ten times this size."""
    from PIL import Image

    with Image.open(path) as figure:
        figure.thumbnail(_THUMBNAIL_PIXELS)
        figure.convert("RGB").quantize(64).save(small := io.BytesIO(), "png")
    return small.getvalue()
