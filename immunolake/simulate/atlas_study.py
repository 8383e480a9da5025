"""The demo's study whose people are chosen by an ATLAS cohort definition, and the feature set that it uses."""

import json
from pathlib import Path
from typing import Any

from immunolake.simulate.ehr import DESIGN
from immunolake.simulate.ehr_records import BACK_PAIN, CONDITIONS

NAME = "new_back_pain"
PHENOTYPES = {NAME: {"atlas": f"data/{NAME}.json"}}
SET_NAME = "yearly"
FEATURE_SET = {
    "people": {"phenotype": NAME},
    "dates": {"every": "year", "from": "2013-01-01", "until": "2015-01-01"},
    "features": DESIGN["features"],
}
STUDY = {
    "kind": "ehr",
    "cohort": DESIGN["cohort"] | {"index": {"phenotype": NAME}},
    "features": {"use": [SET_NAME]},
    "models": ["coxph"],
    "folds": 3,
}


def definition() -> dict[str, Any]:
    """Adults with their first back pain, and no rheumatoid arthritis or lupus before it."""
    explained = [CONDITIONS[name][0] for name in ("rheumatoid_arthritis", "lupus")]
    never = {
        "Criteria": {"ConditionOccurrence": {"CodesetId": 1}},
        "StartWindow": {"Start": {"Coeff": -1}, "End": {"Days": 0, "Coeff": 1}},
        "Occurrence": {"Type": 0, "Count": 0},
    }
    rules: dict[str, dict[str, Any]] = {
        "An adult": {"DemographicCriteriaList": [{"Age": {"Op": "gte", "Value": 18}}]},
        "No other rheumatic disease": {"CriteriaList": [never]},
    }
    sets = {"Low back pain": [BACK_PAIN], "Rheumatoid arthritis or lupus": explained}
    return {
        "ConceptSets": [
            {
                "id": number,
                "name": name,
                "expression": {
                    "items": [{"concept": {"CONCEPT_ID": each}, "includeDescendants": True} for each in ids]
                },
            }
            for number, (name, ids) in enumerate(sets.items())
        ],
        "PrimaryCriteria": {
            "CriteriaList": [{"ConditionOccurrence": {"CodesetId": 0, "First": True}}],
            "ObservationWindow": {"PriorDays": 365, "PostDays": 0},
            "PrimaryCriteriaLimit": {"Type": "All"},
        },
        "InclusionRules": [
            {"name": name, "expression": {"Type": "ALL"} | rule} for name, rule in rules.items()
        ],
        "ExpressionLimit": {"Type": "First"},
    }


def write_definition(root: Path) -> None:
    """Write it where PHENOTYPES says."""
    (root / PHENOTYPES[NAME]["atlas"]).write_text(json.dumps(definition(), indent=2))
