"""Commands that read what is published."""

from pathlib import Path
from typing import Any

import click

from immunolake.cli.terminal import format_option, notify, open_store, print_frame, print_query, print_table
from immunolake.warehouse import resources

_PATH = click.Path(path_type=Path)
_HEADLINES = ("auc", "c_index", "calibration_slope", "balanced_accuracy")


@click.command()
@click.argument("query")
@format_option
@click.option("--release", type=int, help="Query an earlier release, by its number in `history`.")
@click.pass_obj
def sql(root: Path, query: str, form: str, release: int | None) -> None:
    """Run one SELECT on the published tables."""
    from immunolake.warehouse.query import selecting

    store = open_store(root)
    with selecting(store, query, release) as (db, checked):
        print_query(db, checked, form, store.home)


@click.command()
@click.argument("source")
@format_option
@click.pass_obj
def describe(root: Path, source: str, form: str) -> None:
    """Show the tables of `omop` or `genotypes`, a series' sample fields, or an expression study's classes."""
    from immunolake.describe import describe_source

    store = open_store(root)
    print_frame(store, describe_source(store, source, notify), form)


@click.command()
@click.argument("study")
@click.argument("source", required=False)
@click.option("--omop", type=_PATH, help="EHR: the extract to score (default: the project's).")
@click.option("--genotypes", type=_PATH, help="EHR: their VCF, BCF, MatrixTable or VDS.")
@click.option(
    "--covariates", type=_PATH, help="EHR, with a model file: the table of covariates that it reads."
)
@click.option(
    "--people", type=_PATH, help="EHR: a table of person_id and index_date (default: each index event)."
)
@click.option("--series", help="Expression: a series of the project, a GEO accession, or a file.")
@click.option("--platform", type=_PATH, help="Expression: the file's probe annotation.")
@click.option(
    "--scale",
    type=click.Choice(["log", "linear", "counts", "ct", "beta"], case_sensitive=False),
    help="Expression: the file's scale, where its values do not tell.",
)
@click.option(
    "--recalibrate", type=_PATH, help="Expression: a table of a few of its samples and their classes."
)
@click.option("--model", help="One of the study's models (default: its first).")
@click.option("--model-version", "version", help="A version from `history` (default: the published one).")
@click.option("--output", "-o", type=_PATH, help="Write a .csv, .json or .parquet file.")
@format_option
@click.pass_obj
def score(root: Path, study: str, output: Path | None, form: str, **inputs: Any) -> None:
    """Score new people or samples with a stored model.

    SOURCE is short for --omop or --series, whichever the study takes. In place of STUDY, a model file from
    `export --to model` needs no project.
    """
    from immunolake.outputs import require_free
    from immunolake.scoring import score as score_study

    if output and output.suffix.lower() not in (".csv", ".json", ".parquet"):
        raise click.BadParameter(f"{output} must end in .csv, .json or .parquet.", param_hint="--output")
    files = [path for name, path in inputs.items() if path and name not in ("model", "version", "scale")]
    if _names_file(root, study):
        from immunolake.sites import passing_store, score_file

        with passing_store(notify) as store:
            if output:
                require_free(store, output, [study, *files])
            print_frame(store, score_file(store, study, **inputs), form, output)
        return
    if inputs.pop("covariates"):
        raise click.UsageError("--covariates goes with a model file. A study names its own.")
    store = open_store(root)
    if output:
        require_free(store, output, files)
    print_frame(store, score_study(store, study, **inputs), form, output)


def _names_file(root: Path, study: str) -> bool:
    """No study has a dot or a slash in its name, and a study comes before a file of the same name."""
    from immunolake.orchestration.project_files import yaml_paths

    studies = [path.stem for path in yaml_paths(root / "studies")]
    return "." in study or "/" in study or (study not in studies and Path(study).is_file())


@click.command()
@click.argument("path", metavar="FILE")
@click.argument("source")
@click.option("--output", "-o", type=_PATH, required=True, help="The folder for report.html and metrics.csv.")
@click.option("--genotypes", type=_PATH, help="EHR: the genotypes of the extract's people.")
@click.option("--covariates", type=_PATH, help="EHR: their covariates, where the model reads some.")
@click.option("--samples", type=_PATH, help="Expression: the table of sample fields.")
@click.option("--platform", type=_PATH, help="Expression: the probe annotation.")
@click.option(
    "--label", help="Expression: the sample field that tells the class (default: the one that does)."
)
@click.option(
    "--map",
    "pairs",
    multiple=True,
    metavar="VALUE=CLASS",
    help="Expression: the class that a label means. With no class, its samples are left out.",
)
@click.option(
    "--memory-gb", type=click.FloatRange(0.25), help="What resources.memory_gb is to a project (default: 4)."
)
def validate(
    path: str, source: str, output: Path, pairs: tuple[str, ...], memory_gb: float | None, **inputs: Any
) -> None:
    """Test a model file on an extract or a series, with no project.

    What it writes is safe to send back. SOURCE, --genotypes and --label may each be a YAML file, with the keys
    that they have in a project.
    """
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write each as VALUE=CLASS, as in 'healthy=control'.", param_hint="--map")
    if memory_gb:
        resources.limit(threads=resources.threads(), memory_mib=int(memory_gb * 1024))
    from immunolake.validation import validate as validate_file

    classes = {text: name.strip() or None for text, _, name in (pair.rpartition("=") for pair in pairs)}
    metrics = validate_file(path, source, output, classes=classes or None, notify=notify, **inputs)
    shown = [row for row in metrics.rows() if row[1] in _HEADLINES]
    print_table(metrics.columns, [[round(c, 3) if isinstance(c, float) else c for c in row] for row in shown])
    click.echo(f"Wrote {output / 'report.html'} and {output / 'metrics.csv'}")


@click.command()
@click.argument("study")
@click.option(
    "--to",
    "form",
    required=True,
    type=click.Choice(["parquet", "csv", "meds", "anndata", "model"], case_sensitive=False),
)
@click.option("--output", "-o", type=_PATH, help="The file or folder to write (default: under exports/).")
@click.option("--model", "models", multiple=True, help="With --to model: only this one (default: all).")
@click.pass_obj
def export(root: Path, study: str, form: str, output: Path | None, models: tuple[str, ...]) -> None:
    """Hand a study's features and labels to other tools, or with --to model its models to another site."""
    if form == "model":
        from immunolake.model_files import export_models

        path = export_models(open_store(root), study, output, models)
    elif models:
        raise click.UsageError("--model goes with --to model.")
    else:
        from immunolake.export import export_study

        path = export_study(open_store(root), study, form, output)
    click.echo(f"Wrote {path}")
