"""Exports an EHR study in the Medical Event Data Standard: events up to the cutoff, and labels."""

import json
import re
from pathlib import Path

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import among
from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.cohorts.people import people_sql
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features.survey_concepts import NON_ANSWERS
from immunolake.warehouse.features.tables import STUDIES
from immunolake.warehouse.omop.tables import cdm_columns
from immunolake.warehouse.sql import literal, qualified
from immunolake.warehouse.store import disk

MEDS_VERSION = "0.4.1"
_ETL = "immunolake"
_WRITTEN = "metadata/immunolake.json"
_SHARD = r"(data|labels)/(train|tuning|held_out)/\d+\.parquet"
_PEOPLE_IN_A_SHARD = 25_000


def export_meds(db: DuckDBPyConnection, study: str, directory: Path) -> None:
    """Write data/, labels/ and metadata/. People are split 80:10:10 by a hash of their id.

    Each entry has a label with its own prediction time, and a person's events run to the last of those.
    """
    entries = f"""(SELECT person_id, label,
            index_date - (SELECT gap_days FROM {STUDIES.name} WHERE study = {literal(study)}) AS cutoff
        FROM {qualified(f"cohorts.{study}")})"""
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE meds_people AS
        SELECT *, (row_number() OVER (PARTITION BY split ORDER BY person_id) - 1) // {_PEOPLE_IN_A_SHARD}
            AS shard
        FROM (
            SELECT person_id, max(cutoff) AS last_cutoff,
                CASE md5_number(person_id::TEXT) % 10 WHEN 0 THEN 'held_out' WHEN 1 THEN 'tuning'
                    ELSE 'train' END AS split
            FROM {entries} GROUP BY person_id
        )"""
    )
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE meds_events AS
        SELECT * FROM ({_events(db, study)}) JOIN meds_people USING (person_id)
        WHERE time IS NULL OR time::DATE <= last_cutoff ORDER BY split, shard"""
    )
    files = {
        "metadata/subject_splits.parquet": "SELECT person_id AS subject_id, split FROM meds_people ORDER BY 1",
        "metadata/codes.parquet": f"""
            SELECT code, min(concept_name) AS description,
                coalesce(list(DISTINCT parent ORDER BY parent) FILTER (parent IS NOT NULL), [])
                    AS parent_codes
            FROM (SELECT DISTINCT code, concept_id FROM meds_events)
            LEFT JOIN (SELECT *, vocabulary_id || '/' || concept_code AS parent FROM {cdm_columns("concept")})
                USING (concept_id)
            GROUP BY code ORDER BY code""",
    }
    for split, shard in db.sql("SELECT DISTINCT split, shard FROM meds_people").fetchall():
        within = f"split = '{split}' AND shard = {shard}"
        files[f"data/{split}/{shard}.parquet"] = f"""
            SELECT person_id AS subject_id, time::TIMESTAMP AS time, code, value::FLOAT AS numeric_value
            FROM meds_events WHERE {within} ORDER BY ALL NULLS FIRST"""
        files[f"labels/{split}/{shard}.parquet"] = f"""
            SELECT person_id AS subject_id, cutoff::TIMESTAMP + INTERVAL 86399 SECONDS AS prediction_time,
                label = 1 AS boolean_value
            FROM {entries} JOIN meds_people USING (person_id) WHERE {within} AND label IS NOT NULL ORDER BY 1, 2"""
    _make_room(directory, [*files, "metadata/dataset.json"])
    for name, query in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        db.execute(f"COPY ({query}) TO {literal(directory / name)} (FORMAT parquet)")
    db.execute("DROP TABLE meds_events; DROP TABLE meds_people")
    described = {"dataset_name": study, "etl_name": _ETL, "meds_version": MEDS_VERSION}
    (directory / "metadata" / "dataset.json").write_text(json.dumps(described))


def _make_room(directory: Path, names: list[str]) -> None:
    """Delete the files of an earlier export, whose shards would be read as part of this one, and list the new."""
    there = {
        path.relative_to(directory).as_posix()
        for folder in ("data", "labels", "metadata")
        for path in (directory / folder).rglob("*")
        if path.is_file()
    }
    earlier = there.intersection(disk.read_json(directory / _WRITTEN).get("files", ()))
    if _WRITTEN not in there and there:
        if disk.read_json(directory / "metadata" / "dataset.json").get("etl_name") != _ETL:
            raise ConfigError(
                f"{directory} has files that are not from an earlier export. Choose an empty folder."
            )
        earlier = {name for name in there if name in names or re.fullmatch(_SHARD, name)}
    for name in there.intersection(names) - earlier:
        raise ConfigError(
            f"{directory / name} is not from an earlier export. Move it, or choose another folder."
        )
    for name in earlier:
        (directory / name).unlink()
    disk.write_json(directory / _WRITTEN, {"files": names})


def _events(db: DuckDBPyConnection, study: str) -> str:
    """person_id, time, code, value and concept_id."""
    people = people_sql(db)
    answer = "coalesce(nullif(value_source_concept_id, 0), nullif(value_as_concept_id, 0))"
    queries = [
        f"SELECT person_id, 'SEX//' || sex AS code FROM ({people}) WHERE sex IS NOT NULL",
        f"SELECT person_id, born AS time, 'MEDS_BIRTH' AS code FROM ({people}) WHERE born IS NOT NULL",
        f"""SELECT DISTINCT person_id, observation_date AS time, value_as_number AS value,
            coalesce(nullif(observation_source_concept_id, 0), observation_concept_id) AS concept_id,
            concat_ws('//', 'OBSERVATION', concept_id, {answer}) AS code
        FROM {cdm_columns("observation")}
        WHERE concept_id <> 0 AND ({among(answer, NON_ANSWERS)}) IS NOT TRUE""",
    ]
    queries += [
        f"""SELECT DISTINCT person_id, {domain.date} AS time, {domain.concept} AS concept_id,
            '{name.upper()}//' || concept_id AS code
        FROM {domain.rows} WHERE concept_id <> 0"""
        for name, domain in DOMAINS.items()
        if name not in ("measurement", "observation")
    ]
    if db.execute(f"SELECT labs FROM {STUDIES.name} WHERE study = ?", [study]).fetchall()[0][0]:
        queries.append(
            f"""SELECT person_id, measured AS time, concept_id, value,
                concat_ws('//', 'LAB', concept_id, coalesce(category, unit)) AS code
            FROM {qualified(f"labs.{study}")} WHERE value IS NOT NULL OR category IS NOT NULL"""
        )
    return " UNION ALL BY NAME ".join(f"({query})" for query in queries)
