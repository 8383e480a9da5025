"""Large EHR studies from CSV files to the report, nested, on synthetic extracts whose true AUC is known.

At scale 1: 100,000 people by 20,000 condition flags, and 84,000 people by 900 labs and 500 flags. Each must take
under five minutes in 4 GiB, and the first at most twelve times as long as a tenth of its people do.
"""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks import harness

_INDEX, _OUTCOME, _FIRST_FLAG, _FIRST_LAB, _MG_PER_L = 194133, 437082, 50_000_000, 60_000_000, 8751
_HORIZON = 365
_SECONDS, _MEMORY_GB, _AUC_GAP = 300, 4, 0.02


class Design(NamedTuple):
    """The size of a study, with how many of the flags and of the labs a person has on average."""

    people: int
    flags: int
    flags_each: int
    labs: int
    labs_each: int
    models: tuple[str, ...]


FLAGS = Design(100_000, 20_000, 95, 0, 0, ("xgboost", "lasso"))
LABS = Design(84_000, 500, 20, 900, 100, ("xgboost", "coxph"))


def _records(random: np.random.Generator, people: int, concepts: int, each: int) -> pl.DataFrame:
    """Who has which concept. A few are common and most are rare, as in real records."""
    share = 1 / (np.arange(concepts) + concepts / 200 + 10)
    counts = random.binomial(people, np.minimum(share * each / share.sum(), 0.95))
    owners = [random.choice(people, count, replace=False) for count in counts]
    concept = np.repeat(np.arange(concepts), counts)
    return pl.DataFrame({"person_id": np.concatenate(owners), "concept": concept}).sort(pl.all())


def _effects(random: np.random.Generator, concepts: int, among: int, count: int, size: float) -> np.ndarray:
    """Log odds ratios of about `size`, for `count` of the commonest concepts."""
    effects = np.zeros(concepts)
    sizes = size * random.uniform(0.6, 1.4, count) * random.choice([1, -1], count, p=[0.7, 0.3])
    effects[random.choice(among, count, replace=False)] = sizes
    return effects


def write_project(root: Path, design: Design, seed: int = 0) -> float:
    """An extract in which one in ten has the outcome and one in six leaves early. Gives the true risk's AUC."""
    random, people, omop = np.random.default_rng(seed), design.people, root / "omop"
    omop.mkdir(parents=True)
    ids, index = np.arange(people), np.datetime64("2012-01-01") + random.integers(1500, size=people)

    def before_index(rows: pl.DataFrame) -> np.ndarray:
        return index[rows["person_id"]] - random.integers(1, 700, len(rows))

    def write(table: str, columns: dict[str, object]) -> None:
        pl.select(**columns).with_row_index(f"{table}_id").write_csv(omop / f"{table}.csv")

    flags = _records(random, people, design.flags, design.flags_each)
    effects = _effects(random, design.flags, 300, 40, 0.75)
    log_odds = np.bincount(flags["person_id"], effects[flags["concept"]], people)
    if design.labs:
        labs = _records(random, people, design.labs, design.labs_each)
        level, effects = random.normal(size=len(labs)), _effects(random, design.labs, 60, 10, 0.3)
        log_odds += np.bincount(labs["person_id"], effects[labs["concept"]] * level, people)
        results = {"measurement_concept_id": labs["concept"] + _FIRST_LAB, "unit_concept_id": _MG_PER_L}
        results |= {"measurement_date": before_index(labs), "value_as_number": (50 + 5 * level).round(2)}
        write("measurement", {"person_id": labs["person_id"] + 1} | results)
    risk = expit(log_odds - log_odds.mean() - 2.7)
    case, onset = random.random(people) < risk, index + random.integers(1, _HORIZON + 1, people)
    end = index + random.integers(1, 6 * _HORIZON, people)
    seen = case & (onset <= end)
    concepts = [np.full(people, _INDEX), np.full(seen.sum(), _OUTCOME), flags["concept"] + _FIRST_FLAG]
    conditions = {
        "person_id": np.concatenate([ids, ids[seen], flags["person_id"]]) + 1,
        "condition_concept_id": np.concatenate(concepts),
        "condition_start_date": np.concatenate([index, onset[seen], before_index(flags)]),
    }
    write("condition_occurrence", conditions)
    period = {"observation_period_start_date": index - 800, "observation_period_end_date": end}
    write("observation_period", {"person_id": ids + 1} | period)
    sex, born = random.choice([8507, 8532], people), random.integers(1940, 1990, people)
    pl.select(person_id=ids + 1, gender_concept_id=sex, year_of_birth=born).write_csv(omop / "person.csv")
    _write_settings(root, design)
    return float(roc_auc_score(case, risk))


def _write_settings(root: Path, design: Design) -> None:
    """JSON is YAML. A study above the usual size is given memory in proportion."""
    memory = _MEMORY_GB * max(1, design.people / FLAGS.people)
    (root / "project.yaml").write_text(
        json.dumps({"sources": {"omop": "omop"}, "resources": {"memory_gb": memory}})
    )
    cohort = {
        "index": {"concepts": [_INDEX]},
        "outcome": {"concepts": [_OUTCOME]},
        "risk_days": [1, _HORIZON],
    }
    features = {"conditions": "all"} | ({"labs": {"aggregates": ["mean"]}} if design.labs else {})
    (root / "studies").mkdir()
    (root / "studies" / "wide.yaml").write_text(
        json.dumps({"kind": "ehr", "cohort": cohort, "features": features, "models": design.models})
    )


def measure(design: Design, scale: float) -> tuple[str, harness.Cost]:
    """Run a study, and print how each model's AUC stands to the truth."""
    from immunolake import Project

    root, design = harness.workspace("wide_studies"), design._replace(people=round(design.people * scale))
    truth = write_project(root, design)
    cost = harness.command(harness.IMMUNOLAKE, "-C", root, "run")
    job = f"Files to report, {design.people:,} people by {design.flags + design.labs:,} features"
    found = Project(root).sql("FROM results.metrics WHERE evaluation = 'nested_cv' AND metric = 'auc'")
    for model, area in found.filter(pl.col("model").is_in(design.models))["model", "value"].rows():
        verdict = "met" if abs(area - truth) <= _AUC_GAP else "**missed**"
        goal = f"within {_AUC_GAP}: {verdict}" if design == FLAGS else ""
        print(f"| {job}: `{model}` | AUC {area:.3f} | The true risk | AUC {truth:.3f} | | {goal} |")
    shutil.rmtree(root)
    return job, cost


def main(scale: float) -> None:
    """Both studies. Ten times their people would need 40 GiB, so the growth is measured up to them."""
    limit, costs = harness.Cost(_SECONDS, _MEMORY_GB * 1024), {}
    for design in (LABS, FLAGS):
        job, costs[design] = measure(design, scale)
        harness.report(job, costs[design], [("The limit", limit, 1)])
    harness.report(job, costs[FLAGS], [("A tenth of the people", measure(FLAGS, scale / 10)[1], 1 / 12)])


if __name__ == "__main__" and harness.scale() <= 1:
    main(harness.scale())
