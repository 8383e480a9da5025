"""Matching a file's columns to its table's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop import fields
from immunolake.warehouse.omop.discovery import Entry
from immunolake.warehouse.omop.facts import Account
from immunolake.warehouse.omop.readers import Reader, open_entry
from immunolake.warehouse.omop.tables import CDM
from immunolake.warehouse.read.layout import fold
from immunolake.warehouse.tables import Column, Table

SURVEY_TYPE = "45905771"
"""The type concept that All of Us gives its survey answers."""
_DEATH_DATES = ("death_date", "death_datetime", "date_of_death", "deceased_date", "dod")
"""CDM 6.0 and some sites keep them in `person`."""
_OTHER_NAMES = {
    # CDM 5.3
    "admitted_from_concept_id": "admitting_source_concept_id",
    "admitted_from_source_value": "admitting_source_value",
    "discharged_to_concept_id": "discharge_to_concept_id",
    "discharged_to_source_value": "discharge_to_source_value",
    "parent_visit_detail_id": "visit_detail_parent_id",
    # All of Us: ds_person and ds_survey
    "birth_datetime": "date_of_birth",
    "observation_datetime": "survey_datetime",
    "observation_concept_id": "question_concept_id",
    "observation_source_concept_id": "question_concept_id",
    "value_source_concept_id": "answer_concept_id",
    "value_source_value": "answer",
}


@dataclass(frozen=True)
class Header:
    """Where a file keeps each column."""

    places: dict[str, int]
    extras: tuple[Column, ...]
    """Its columns that the CDM does not have."""
    constants: dict[str, str | None]
    """Columns that it lacks, but whose one value is known."""
    named: int
    """How many fields there are up to the last one that has a name."""


class Opened(NamedTuple):
    """A file whose header is understood."""

    reader: Reader
    header: Header


def open_file(table: str, entry: Entry, digest: str, scratch: Path) -> tuple[Account, Opened | None]:
    """Read and match a header, which is quick, so that a bad one is found before any long read."""
    reader = open_entry(entry, known_names(table), scratch)
    if not reader.columns:
        return Account(reader.name, digest, "empty"), None
    header = match(table, reader, entry.folder_values())
    try:
        check_columns(table, reader, header)
    except InputError as error:
        parsed, notices = (piece({}) for piece in reader.pieces()), []
        if entry.rank == 2:  # a stray file's name may hold a person's id
            cause = str(error).replace(reader.name, "It").partition(" Or rename")[0]
            notices.append(f"A file is not read, though its name suggests {table}. {cause}")
        elif len(header.extras) == len(header.places) or any(len(p.table) or p.ragged for p in parsed):
            raise
        return Account(reader.name, digest, "passed over", notices=notices), None
    account = Account(reader.name, digest, extras=list(header.extras))
    account.lineage = [[name, reader.columns[at]] for name, at in header.places.items()]
    if entry.rank:
        account.notices.append(f"{reader.name} is read as {table}.")
    if len(reader.columns) > header.named:
        account.notices.append(
            f"{reader.name} has more fields than column names. The empty spare ones are ignored."
        )
    return account, Opened(reader, header)


def _names(table: str, given: Sequence[str]) -> list[str]:
    """Data Explorer puts an id in `x` and its text in `T_DISP_x`, and has short names for some CDM columns."""
    shown = {name[7:].lower() for name in given if name.lower().startswith("t_disp_")}
    if not shown:
        return list(given)
    names, short = [name.lower() for name in given], dict[str, str | None]()
    if (event := fields.EVENTS.get(table)) and event.concept:
        domain = event.concept.removesuffix("_concept_id")
        short = {"id": f"{table}_id", "date": event.start, "start_date": event.start, "end_date": event.end}
        short |= {
            "source_value": f"{domain}_source_value",
            "source_criteria_id": f"{domain}_source_concept_id",
        }
        short["ingredient" if domain == "drug" else domain] = event.concept
    elif table == "person":
        short = {name: f"{name}_concept_id" for name in shown}
        short["id"] = "person_id"
    short = {name: full for name, full in short.items() if full and full not in names}
    return [short.get(name) or ("" if name in shown else name.removeprefix("t_disp_")) for name in names]


def known_names(table: str) -> list[str]:
    """The names that a file of this table may use for the CDM's columns."""
    names = [column.name for column in CDM[table].columns]
    return names + [other for name in names if (other := _other_name(table, name)) != name]


def _other_name(table: str, name: str) -> str:
    """A measurement has a value_source_value too, but only a survey calls it `answer`."""
    return name if table == "measurement" else _OTHER_NAMES.get(name, name)


def match(table: str, reader: Reader, from_folders: dict[str, str | None]) -> Header:
    """Match by name, whatever the case, spacing or order."""
    names = _names(table, reader.columns)
    folded = [fold(name.rsplit(".", 1)[-1] if "_" in name else name) for name in names]
    places: dict[str, int] = {}
    for column in CDM[table].columns:
        for name in (fold(column.name), fold(_other_name(table, column.name))):
            if folded.count(name) > 1:
                raise InputError(f"{reader.name} has the column '{column.name}' twice. Keep one.")
            if name in folded:
                places.setdefault(column.name, folded.index(name))
    extras, taken = [], {column.name for column in CDM[table].columns}
    for place, given in enumerate(names):
        name = re.sub(r"\W+", "_", given.strip().lower())
        if place not in places.values() and fold(name) and not name.startswith("__index_level"):
            while name in taken:
                name += "_"
            taken.add(name)
            places[name] = place
            extras.append(Column(name, _extra_type(name, reader.types[place : place + 1]), "Not in the CDM"))
    implied = dict(from_folders)
    if fold("question_concept_id") in folded:
        implied["observation_type_concept_id"] = SURVEY_TYPE
    absent = {column.name for column in CDM[table].columns} - set(places)
    named = (
        len(names)
        if reader.types
        else max((at for at, name in enumerate(reader.columns, 1) if name), default=0)
    )
    return Header(
        places, tuple(extras), {name: text for name, text in implied.items() if name in absent}, named
    )


def _extra_type(name: str, own: Sequence[pa.DataType]) -> str:
    if name.endswith("_concept_id") or name == "questionnaire_response_id":
        return "BIGINT"
    if name in _DEATH_DATES:
        return "TIMESTAMP" if name.endswith("time") else "DATE"
    kinds = {
        "BIGINT": pa.types.is_integer,
        "DOUBLE": pa.types.is_floating,
        "DATE": pa.types.is_date,
        "TIMESTAMP": pa.types.is_timestamp,
    }
    return next((kind for kind, fits in kinds.items() if own and fits(own[0])), "VARCHAR")


def check_columns(table: str, reader: Reader, header: Header) -> None:
    """Refuse a file that lacks a column without which its rows would mean nothing."""
    present = {*header.places, *header.constants}
    if not present & {column.name for column in CDM[table].columns}:
        raise InputError(
            f"{reader.name} has none of the columns of {table}, such as {CDM[table].columns[0].name}."
            " Its first line must name the columns."
        )
    for name in (*fields.REQUIRED.get(table, ()), *fields.NEEDED.get(table, ())):
        if not present & {name, fields.twin(name), fields.STANDS_IN.get(name)}:
            unknown = sorted(present - {column.name for column in CDM[table].columns})
            hint = f" Or rename one that the CDM lacks: {', '.join(unknown[:8])}." if unknown else ""
            raise InputError(f"{reader.name} has no column '{name}', which {table} needs. Add it.{hint}")


def widened(table: str, accounts: Iterable[Account]) -> Table:
    """The table with every file's extra columns. Where files disagree on a type, it is text."""
    extras: dict[str, Column] = {}
    for column in (Column(*extra) for account in accounts for extra in account.extras):
        if extras.setdefault(column.name, column).type != column.type:
            extras[column.name] = column._replace(type="VARCHAR")
    return CDM[table].named(CDM[table].name, *extras.values())
