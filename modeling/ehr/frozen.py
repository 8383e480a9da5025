"""A fitted model measured on some people: the same for a study's validations and at another site."""

from typing import Any

import numpy as np

from immunolake.modeling.ehr.nested import Scored
from immunolake.modeling.ehr.people import People
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.validation.bootstrap import REPLICATES, Row, Statistics, bootstrap
from immunolake.modeling.validation.survival import status_at


def scored_by(model: Any, people: People, day: float | None = None) -> Scored:
    """Their risks and labels. A Cox model's are those by `day`, or else by its horizon."""
    if not isinstance(model, CoxRisk):
        return Scored(people, people.label, people["label_weight"], model.risk(people.X), model.threshold_)
    day = model.horizon if day is None else day
    return Scored(people, *known_by(people, day), model.risk(people.X, day), model.threshold_)


def known_by(people: People, day: float) -> tuple[np.ndarray, np.ndarray]:
    """Each person's label at a horizon, and their weight."""
    status = status_at(people.follow_up, day)
    return status, people.censoring(day).weights(status)


def c_index(
    scored: Scored, day: float, rows: np.ndarray, replicates: int = REPLICATES
) -> tuple[list[Statistics], list[Row]]:
    """Among some rows, up to `day`: the statistic of each of `scored.risks`, and the metric's row."""
    people = scored.people
    censoring = people.censoring(day, rows)
    index, *refits = (censoring.concordance(risk[rows]) for risk in scored.risks)
    options = {"weight": people["weight"][rows], "subjects": people["group"][rows]}
    return [index, *refits], bootstrap(index, rows.sum(), replicates=replicates, refits=refits, **options)
