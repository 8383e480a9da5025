"""A project, for notebooks."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal

import polars as pl

from immunolake import scoring
from immunolake.export import find_features, is_set, stored_values
from immunolake.orchestration.project_files import apply_memory
from immunolake.scoring import Location
from immunolake.warehouse.errors import ConfigError, ImmunolakeError, choices
from immunolake.warehouse.query import selecting
from immunolake.warehouse.store.release import open_project_store

Form = Literal["polars", "pandas", "arrow"]
_FORMS = {"polars": lambda frame: frame, "pandas": pl.DataFrame.to_pandas, "arrow": pl.DataFrame.to_arrow}


def _as(form: str, frame: pl.DataFrame) -> Any:
    if form not in _FORMS:
        raise ConfigError(f"Unknown form '{form}'. {choices(form, _FORMS)}")
    return _FORMS[form](frame)  # type: ignore[operator]


class Project:
    """A project folder. Each call reads what is published at that moment, and never blocks a run."""

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        self._store = open_project_store(
            Path(path).expanduser(), notify=lambda text: print(text, file=sys.stderr)
        )
        self.root = self._store.root

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"

    def run(self, *studies: str, until: Literal["sources", "features"] | None = None) -> None:
        """`immunolake run`, in a process of its own, which keeps to the project's limits on threads and memory."""
        command = [sys.executable, "-P", "-m", "immunolake.cli.main", "-C", str(self.root), "run"]
        command += [*(["--until", until] if until else []), "--", *studies]
        lines = []
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            for line in process.stdout or ():
                print(line, end="", file=sys.stderr)
                lines.append(line)
        if process.returncode:
            error = ConfigError if process.returncode == ConfigError.exit_status else ImmunolakeError
            raise error("".join(lines).rpartition("Error: ")[2].strip())

    def sql(self, query: str, *, form: Form = "polars", release: int | None = None) -> Any:
        """The rows of one SELECT, from the current release or an earlier one."""
        with selecting(self._store, query, release) as (db, checked):
            return _as(form, db.sql(checked).pl())

    def features(self, study: str, *, people: Any = None, form: Form | Literal["sparse"] = "polars") -> Any:
        """A study's features with their labels, or a feature set's snapshots, with one column for each feature.

        `people`, a data frame or file of `person_id` and `index_date`, gives an EHR study's features for any
        people of the extract at any dates instead. The form `sparse` is a pandas frame with sparse columns.
        """
        apply_memory(self.root)
        version = find_features(self._store, study)
        with self._store.connect(version) as db:
            if not scoring.is_ehr(self._store, version):
                from immunolake.genomics.expression.export import study_frame

                if people is not None:
                    raise ConfigError(f"{study} is an expression study, and has no features at dates.")
                return _as(form, study_frame(db, study))
            if people is None:
                values = stored_values(db, study, version)
            elif is_set(version):
                raise ConfigError(
                    f"{study} is a feature set, which has its own people and dates. Leave out `people`."
                )
            else:
                from immunolake.modeling.ehr.extracts import frozen_features
                from immunolake.warehouse.features.spec import SpecFacts

                spec, dated = SpecFacts.of(version).spec, scoring.people_table(self._store, people)
                values = frozen_features(db, spec, dated, self.root, self._store.notify)
            query = "SELECT feature FROM meta.features WHERE study = ? AND kind = 'flag'"
            flags = {name for (name,) in db.execute(query, [study]).fetchall()}
        if form == "sparse" or (form == "pandas" and values.is_vast):
            return values.sparse_frame()
        return _as(form, values.frame(packed=flags if values.is_vast else ()))

    def model(self, study: str, model: str | None = None, *, version: str | None = None) -> Any:
        """A stored model, by default the study's first as it is published. `score` and `explain` take features."""
        apply_memory(self.root)
        stored = scoring.find_model(self._store, study, model, version)
        if scoring.is_ehr(self._store, stored):
            from immunolake.modeling.ehr.model import load as load_risk_model

            return load_risk_model(stored.directory)
        from immunolake.modeling.signatures.model import load as load_classifier

        return load_classifier(stored.directory)

    def evaluate(self, study: str, estimator: Any, *, form: Form = "polars") -> Any:
        """A scikit-learn classifier's rows of results.metrics, on the study's own folds and weights."""
        from immunolake.evaluation import evaluate

        return _as(form, evaluate(self._store, study, estimator))

    def score(
        self, study: str, source: Location | None = None, *, form: Form = "polars", **options: Any
    ) -> Any:
        """Score new people or samples from their files.

        The options are those of `immunolake score`: `omop`, `genotypes`, `people`, `series`, `platform`,
        `scale`, `recalibrate` (a file, or classes by sample id), `model` and `version`.
        """
        return _as(form, scoring.score(self._store, study, source, **options))
