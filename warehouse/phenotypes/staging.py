"""Stages a phenotype, with its counts and its logic."""

import json
from dataclasses import replace

from immunolake.warehouse.cohorts.atlas import read_definition
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.phenotypes import own_sql
from immunolake.warehouse.phenotypes.frozen import Frozen
from immunolake.warehouse.phenotypes.generation import generate
from immunolake.warehouse.phenotypes.settings import Phenotype
from immunolake.warehouse.phenotypes.tables import DEFINITIONS, ENTRIES, PHENOTYPE, RULE_COUNTS
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.facts import Facts


def stage_phenotype(build: Build, name: str, settings: Phenotype) -> None:
    """Write its four tables."""
    made = generate(build.db, _read(build, name, settings), build.notice)
    build.depend_on(made.tables)
    frozen, rows = made.frozen, made.rows.sort("person_id", "start_date", "end_date")
    if frozen.sql and (reason := own_sql.hindsight(build.db, frozen, rows)):
        frozen, rows = replace(frozen, unknowable=reason), rows.drop("known_date")
    build.write(PHENOTYPE.named(f"phenotypes.{name}"), rows)
    build.write(ENTRIES.named(f"phenotype_entries.{name}"), rows)
    build.write(DEFINITIONS, [{"phenotype": name, "logic": made.logic, "frozen": frozen.to_json()}])
    people = rows["person_id"].n_unique()
    counts = enumerate([*made.counts, ("In the phenotype", people, len(rows))], 1)
    columns = [column.name for column in RULE_COUNTS.columns]
    build.write(RULE_COUNTS, [dict(zip(columns, (name, step, *row), strict=True)) for step, row in counts])
    build.add_lineage(f"phenotypes.{name}", "person_id", "omop.person", "person_id")
    build.metadata.update(people=safe_count(people), logic=made.logic)
    Facts(methods=f"The phenotype {name}: {made.logic}").add_to(build.staged)
    if not people:
        build.notice(f"Nobody has the phenotype {name}. See {RULE_COUNTS.name}.")


def _read(build: Build, name: str, settings: Phenotype) -> Frozen:
    frozen = Frozen(name, cohort_id=settings.id, known_after_days=settings.known_after_days)
    if not (file := settings.atlas or settings.sql):
        return frozen
    if not (path := build.root / file).is_file():
        raise InputError(f"{path} does not exist. Correct the phenotype {name} in project.yaml.")
    if settings.sql:
        try:
            return replace(frozen, sql=path.read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
    if (definition := read_definition(path)) is None:
        raise InputError(f"{path} is not a cohort definition. In ATLAS, save the JSON under Export of one.")
    return replace(frozen, atlas=json.dumps(definition))
