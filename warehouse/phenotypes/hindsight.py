"""How far past an entry an ATLAS definition looks, and so from which day the entry could be known."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from immunolake.warehouse.phenotypes.eras import PERSISTENCE_DAYS

type Json = dict[str, Any]

_LENGTHS = ("EraLength", "VisitLength", "VisitDetailLength", "PeriodLength")
_OF_THE_END = (
    *("OccurrenceEndDate", "EraEndDate", "PeriodEndDate", "VisitDetailEndDate", "EpisodeEndDate"),
    *("AgeAtEnd", "OccurrenceCount", "GapDays", "StopReason"),
)
"""Attributes that an event has only once it is over."""
_MOMENTS = ("Measurement", "Observation", "ProcedureOccurrence", "Specimen", "Death")
"""Circe ends these on the next day, whatever is recorded."""


class UnknowableError(Exception):
    """Names the rule for which no day can be worked out."""


class Reach(NamedTuple):
    """An event is decided by the later of these days after its start and, if given, after its end."""

    start: int = 0
    end: int | None = None


class Bound(NamedTuple):
    """The latest day of a window."""

    of_end: bool
    """Whether it limits a record's end, and not only its start."""
    from_end: bool
    days: int

    def reach(self, more: int = 0) -> Reach:
        """Of the event that the window hangs on, for something known `more` days after the bound."""
        return Reach(0, max(self.days + more, 0)) if self.from_end else Reach(max(self.days + more, 0))


def reach_of(definition: Json) -> Reach:
    """When an entry is decided. Raises UnknowableError where there is no such day."""
    primary = definition["PrimaryCriteria"]
    limits = [primary.get("PrimaryCriteriaLimit"), definition.get("ExpressionLimit")]
    limits += [definition.get("QualifiedLimit")] if definition.get("AdditionalCriteria") else []
    kept = {str((limit or {}).get("Type")).lower() for limit in limits}
    if "last" in kept:
        raise UnknowableError("its limit to the latest event depends on all that follows")
    groups = [("its restriction of the entry events", definition.get("AdditionalCriteria"))]
    groups += [
        (f"its inclusion rule '{rule.get('name') or number}'", rule.get("expression"))
        for number, rule in enumerate(definition.get("InclusionRules") or (), 1)
    ]
    asked = _latest(reach for rule, group in groups for reach in _of_group(group, rule))
    events = [_of_event(each, "its entry event", asked) for each in primary["CriteriaList"]]
    if "first" not in kept:  # an event is an entry only if the spell before it was over
        exits = definition.get("CensoringCriteria") or ()
        events += [_of_event(each, "its censoring event", Reach()) for each in exits]
        events.append(_of_ending_era(definition))
    return _latest([Reach(int(primary["ObservationWindow"].get("PostDays") or 0)), *events])


def candidates(definition: Json) -> Json:
    """A definition of every event that might prove an entry, as far as its start can tell."""
    undecided = ("CorrelatedCriteria", *_OF_THE_END)
    events = [
        {kind: {key: value for key, value in body.items() if key not in undecided}}
        for each in definition["PrimaryCriteria"]["CriteriaList"]
        for kind, body in each.items()
    ]
    primary = definition["PrimaryCriteria"] | {
        "CriteriaList": events,
        "PrimaryCriteriaLimit": {"Type": "All"},
    }
    return {"ConceptSets": definition.get("ConceptSets"), "PrimaryCriteria": primary}


def _latest(reaches: Iterable[Reach]) -> Reach:
    listed = [Reach(), *reaches]
    ends = [each.end for each in listed if each.end is not None]
    return Reach(max(each.start for each in listed), max(ends, default=None))


def _of_ending_era(definition: Json) -> Reach:
    """An exposure within the era's gap can prolong a spell over a later event, unless that event is one itself."""
    era = (definition.get("EndStrategy") or {}).get("CustomEra") or {}
    are_exposures = all(
        kind in ("DrugExposure", "DrugEra") and body.get("CodesetId") == era.get("DrugCodesetId")
        for each in definition["PrimaryCriteria"]["CriteriaList"]
        for kind, body in each.items()
    )
    return Reach(0 if are_exposures else int(era.get("GapDays") or 0))


def _settling(kind: str, body: Json) -> int:
    """The days after an event's end until that end is certain. An era may yet be prolonged."""
    moved = int((body.get("DateAdjustment") or {}).get("EndOffset") or 0)
    return PERSISTENCE_DAYS * kind.endswith("Era") + max(-moved, 0)


def _of_event(event: Json, rule: str, asked: Reach) -> Reach:
    """When an event is known to meet its own criteria, and what else is `asked` of it."""
    [(kind, body)] = event.items()
    if kind == "CustomEra":
        raise UnknowableError(f"{rule} builds an era of its own")
    settling, moved = _settling(kind, body), body.get("DateAdjustment") or {}
    reaches = [asked, *_of_group(body.get("CorrelatedCriteria"), rule)]
    for length in filter(None, map(body.get, _LENGTHS)):
        longest = length["Extent"] if length["Op"].endswith("bt") else length["Value"]
        reaches.append(Reach(int(longest) + (length["Op"] not in ("gte", "lt")) + settling))
    if any(map(body.get, _OF_THE_END)) or (body.get("UserDefinedPeriod") or {}).get("EndDate"):
        reaches.append(Reach(0, 0))
    if moved:
        waited = settling if moved.get("StartWith") == "END_DATE" else 0
        reaches.append(Reach(waited - int(moved.get("StartOffset") or 0)))
    start, end = _latest(reaches)
    if end is None:
        return Reach(start)
    return Reach(max(start, end + 1)) if kind in _MOMENTS and not moved else Reach(start, end + settling)


def _of_group(group: Json | None, rule: str) -> Iterator[Reach]:
    group = group or {}
    for each in group.get("CriteriaList") or ():
        yield from _of_window(each, rule)
    for each in group.get("DemographicCriteriaList") or ():
        if each.get("OccurrenceEndDate"):
            yield Reach(0, 0)
    for each in group.get("Groups") or ():
        yield from _of_group(each, rule)


def _of_window(counted: Json, rule: str) -> Iterator[Reach]:
    """Every record that might be counted must have begun, and be known to count or not."""
    [(kind, body)] = counted["Criteria"].items()
    bounds = []
    for key, by_default in (("StartWindow", False), ("EndWindow", True)):
        window = counted.get(key) or {}
        of_end = by_default if window.get("UseEventEnd") is None else bool(window["UseEventEnd"])
        for side in ("Start", "End"):
            if (point := window.get(side) or {}).get("Days") not in (None, ""):
                bound = Bound(
                    of_end, bool(window.get("UseIndexEnd")), int(point["Days"]) * int(point["Coeff"])
                )
                yield bound.reach(_settling(kind, body) if of_end else 0)
                bounds += [bound] if side == "End" else []
            elif (
                side == "End"
                and int(point.get("Coeff") or 1) < 0
                and not counted.get("IgnoreObservationPeriod")
            ):
                bounds.append(Bound(of_end, from_end=False, days=0))  # up to the start of observation
    if kind == "VisitOccurrence" and counted.get("RestrictVisit"):
        bounds.append(Bound(of_end=False, from_end=False, days=0))  # the visit in which the event took place
    if not bounds:
        raise UnknowableError(f"{rule} looks at all days after the event")
    by_the_end = (counted.get("Occurrence") or {}).get("CountColumn") in ("END_DATE", "DURATION")
    own = _of_event(counted["Criteria"], rule, Reach(0, 0) if by_the_end else Reach())
    yield min(bounds, key=lambda bound: (bound.from_end, bound.days)).reach(own.start)
    if own.end is not None:
        if not (ends := [bound for bound in bounds if bound.of_end]):
            raise UnknowableError(f"{rule} depends on the end of another event, which may come at any time")
        yield ends[0].reach(own.end)
