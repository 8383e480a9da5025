"""Whether a person has any record of a condition, drug or procedure."""

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import concept_names
from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.features.draft import Draft
from immunolake.warehouse.features.settings import FLAG_GROUPS
from immunolake.warehouse.features.spec import Feature, Spec, inline, slug
from immunolake.warehouse.shards import by_person


def define(draft: Draft) -> list[Feature]:
    """A flag for each named set, or for each concept that someone in the cohort has."""
    features = []
    for group, domain in FLAG_GROUPS.items():
        if getattr(draft.settings, group) == "all":
            features += _recorded(draft.db, group, domain)
        for name, given in draft.settings.named(group).items():
            records = draft.resolver.resolve(f"features.{group}.{name}", domain, given)
            concept = (
                given.concepts[0] if len(given.concepts) == 1 and not (given.codes or given.atlas) else None
            )
            description = f"Any {domain} record of {name.replace('_', ' ')}"
            origin = None
            if records.phenotype:
                description = f"Any entry into the phenotype {given.phenotype or given.atlas}"
                origin = (f"phenotypes.{records.phenotype.name}", "start_date")
            features.append(
                Feature(name, group, "flag", description, concept, "any", records=records, origin=origin)
            )
    return features


def _recorded(db: DuckDBPyConnection, group: str, name: str) -> list[Feature]:
    domain = DOMAINS[name]
    seen = f"""SELECT DISTINCT {domain.concept} FROM {domain.rows} JOIN indexed USING (person_id)
        WHERE member AND {domain.date} <= cutoff AND {domain.concept} <> 0"""
    rows = db.sql(f"SELECT DISTINCT * FROM ({by_person(db, seen)}) ORDER BY 1").fetchall()
    names = concept_names(db, [concept for (concept,) in rows])
    return [
        Feature(
            "_".join(filter(None, (name, slug(names.get(concept, "")), str(concept)))),
            group,
            "flag",
            f"Any {name} record of {names.get(concept, concept)}",
            concept,
            "any",
        )
        for (concept,) in rows
    ]


def queries(db: DuckDBPyConnection, spec: Spec) -> list[str]:
    """The flags that are set, in one scan of each table."""
    found = []
    for group, name in FLAG_GROUPS.items():
        domain, features = DOMAINS[name], spec.slots(group)
        sets = {slot: feature.records for slot, feature in features.items() if feature.records}
        named = {slot: each.matches() for slot, each in sets.items() if not each.phenotype}
        found += [
            f"""SELECT place, {slot} AS slot, 1 AS value, max(day) AS latest
            FROM ({each.records()}) JOIN asked USING (person_id) WHERE day <= cutoff GROUP BY place"""
            for slot, each in sets.items()
            if each.phenotype
        ]
        known = f"{domain.rows} JOIN asked USING (person_id)"
        if named:
            dates = ", ".join(f"max({domain.date}) FILTER ({matches})" for matches in named.values())
            found.append(
                f"""SELECT *, 1 AS value FROM (
                    SELECT place, unnest({list(named)}) AS slot, unnest([{dates}]) AS latest
                    FROM {known} WHERE {domain.date} <= cutoff GROUP BY place
                ) WHERE latest IS NOT NULL"""
            )
        elif features and not sets:
            slots = inline(
                "slot INTEGER, concept BIGINT", ((n, f.concept_id or 0) for n, f in features.items())
            )
            found.append(
                f"""SELECT place, slot, 1 AS value, max({domain.date}) AS latest
                FROM {known} JOIN {slots} ON concept = {domain.concept}
                WHERE {domain.date} <= cutoff GROUP BY place, slot"""
            )
    return found
