"""Small OMOP extracts in memory, and studies run on them. Days count from INDEX."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from immunolake.warehouse.cohorts.concept_sets import Resolver
from immunolake.warehouse.cohorts.selection import define_cohort
from immunolake.warehouse.features import extraction
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.features.spec import Spec, from_json, to_json
from immunolake.warehouse.omop.tables import CDM

INDEX = date(2020, 6, 1)
PAIN, AXSPA = 194133, 437082
CREATININE, HEMOGLOBIN, CRP = 3016723, 3000963, 3020460
MG_DL, UMOL_L, G_DL, G_L, MG_L = 8840, 8749, 8713, 8636, 8751


def _events(name, day, more=""):
    return (
        f"person_id BIGINT, {name}_concept_id BIGINT, {day} DATE, {name}_source_concept_id BIGINT,"
        f" {name}_source_value TEXT{more}"
    )


_VALUES = ", value_as_number DOUBLE, value_as_concept_id BIGINT, value_source_value TEXT"
COLUMNS = {
    "person": "person_id BIGINT, gender_concept_id BIGINT, year_of_birth INT, month_of_birth INT,"
    " day_of_birth INT, birth_datetime TIMESTAMP, gender_source_value TEXT, race_concept_id BIGINT,"
    " ethnicity_concept_id BIGINT",
    "observation_period": "person_id BIGINT, observation_period_start_date DATE,"
    " observation_period_end_date DATE",
    "death": "person_id BIGINT, death_date DATE",
    "condition_occurrence": _events("condition", "condition_start_date"),
    "drug_exposure": _events("drug", "drug_exposure_start_date"),
    "procedure_occurrence": _events("procedure", "procedure_date"),
    "device_exposure": _events("device", "device_exposure_start_date"),
    "visit_occurrence": _events("visit", "visit_start_date", ", visit_end_date DATE"),
    "measurement": _events("measurement", "measurement_date", _VALUES)
    + ", measurement_id BIGINT, measurement_datetime TIMESTAMP, operator_concept_id BIGINT,"
    " unit_concept_id BIGINT, unit_source_value TEXT",
    "observation": _events("observation", "observation_date", _VALUES)
    + ", observation_datetime TIMESTAMP, observation_type_concept_id BIGINT, value_as_string TEXT,"
    " value_source_concept_id BIGINT",
    "concept": "concept_id BIGINT, concept_name TEXT, vocabulary_id TEXT, concept_code TEXT",
    "concept_ancestor": "ancestor_concept_id BIGINT, descendant_concept_id BIGINT",
    "concept_relationship": "concept_id_1 BIGINT, concept_id_2 BIGINT, relationship_id TEXT,"
    " invalid_reason TEXT",
}


def on(day):
    return INDEX + timedelta(day)


def row(table, *values, **named):
    """A row: the table's first columns in order, and others by name."""
    names = [column.split()[0] for column in COLUMNS[table].split(", ")]
    return table, dict(zip(names, values, strict=False)) | named


def condition(person, concept, day, **named):
    return row("condition_occurrence", person, concept, on(day), **named)


def lab(person, concept, day, value, unit=None, **named):
    return row("measurement", person, concept, on(day), value_as_number=value, unit_concept_id=unit, **named)


def answer(person, question, day, concept=None, **named):
    named = {"observation_type_concept_id": 45905771, "value_source_concept_id": concept} | named
    return row("observation", person, 0, on(day), question, **named)


def period(person, first, last):
    return row("observation_period", person, on(first), on(last))


def patient(person, first=-2000, last=2000):
    """A woman born on 1 January 1980, with back pain on INDEX."""
    return [row("person", person, 8532, 1980, 1, 1), period(person, first, last), condition(person, PAIN, 0)]


def extract(rows):
    db = duckdb.connect(config={"threads": 1})
    db.execute("CREATE SCHEMA omop")
    for table, columns in COLUMNS.items():
        listed = {column.split()[0] for column in columns.split(", ")}
        others = "".join(f", {name} {kind}" for name, kind, _ in CDM[table].columns if name not in listed)
        db.execute(f"CREATE TABLE omop.{table} ({columns}{others})")
    for table in {table for table, _ in rows}:
        given = [values for name, values in rows if name == table]
        names = {name for values in given for name in values}
        db.register("given", pa.table({name: [values.get(name) for values in given] for name in names}))
        db.execute(f"INSERT INTO omop.{table} BY NAME FROM given")
    return db


def design(features=None, **cohort):
    cohort = {"index": [PAIN], "outcome": [AXSPA], "risk_days": [1, 365]} | cohort
    return EhrDesign.model_validate({"cohort": cohort, "features": features or {}})


@dataclass
class Run:
    db: duckdb.DuckDBPyConnection
    spec: Spec
    cohort: pl.DataFrame
    attrition: dict
    notices: list
    inputs: dict
    root: Path

    def features(self):
        """Each member's features, by the route that scoring takes."""
        wide = extraction.values_at(self.db, from_json(to_json(self.spec)), self.cohort, self.root).frame()
        return {values.pop("person_id"): values for values in wide.drop("index_date").to_dicts()}

    def outcomes(self):
        """Each member's label, event and duration."""
        rows = self.cohort.select("person_id", "label", "event", "duration_days").rows()
        return {person: tuple(rest) for person, *rest in rows}


def run(rows, features=None, *, root=Path(), **cohort):
    db, study, notices = extract(rows), design(features, **cohort), []
    resolver = Resolver(db, root, notices.append)
    spec = Spec(define_cohort(resolver, study.cohort, study.features.gap_days), study.features)
    members, remaining = extraction.cohort(db, spec)
    inputs = {}
    if features is not None:
        spec, inputs = extraction.freeze(resolver, spec, members)
    return Run(db, spec, members, {name: people for name, people, _ in remaining}, notices, inputs, root)
