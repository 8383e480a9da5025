"""Writing small extracts and reading them back, for the tests of OMOP reading and its gate."""

from pathlib import Path

import pyarrow.parquet as pq

from immunolake.assets.omop import omop_step
from immunolake.orchestration.user_expectations import with_expectations
from immunolake.warehouse.omop.discovery import find_extract
from immunolake.warehouse.omop.facts import Loaded
from immunolake.warehouse.omop.header import open_file, widened
from immunolake.warehouse.omop.loading import load_files
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store.runner import run_steps

PERSON = "person_id,gender_concept_id,year_of_birth\n1,8507,1970\n2,8532,1980\n"
LABS = "measurement_id,person_id,measurement_concept_id,measurement_date,value_as_number\n"


def write(folder: Path, files: dict) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def labs(count: int) -> str:
    return LABS + "".join(f"{row},1,3000963,2020-01-15,{row}.5\n" for row in range(count))


def ingest(store, files=None, **settings):
    """The whole step, with its gate."""
    write(store.root / "omop", files or {})
    step = omop_step(
        store.root, OmopSource(**settings if "database" in settings else {"path": "omop"} | settings)
    )
    return run_steps(store, with_expectations(store.root, [step]))["omop"]


def load(folder: Path, table: str, files=None, path="omop", **csv):
    """One table's columns and rejected rows, without a store."""
    write(folder / "omop", files or {})
    out = folder / f"out{len(list(folder.iterdir()))}"
    out.mkdir()
    entries = find_extract(folder, OmopSource(path=path, csv=csv)).tables[table]
    files = [open_file(table, entry, str(place), out) for place, entry in enumerate(entries)]
    accounts = [account for account, _ in files]
    load_files(declared := widened(table, accounts), [file for file in files if file[1]], out, lambda _: None)
    rows = [row for each in accounts for part in each.parts for row in pq.read_table(out / part).to_pylist()]
    parts = [each.rejected_part for each in accounts if each.rejected_part]
    rejected = [row for part in parts for row in pq.read_table(out / part).to_pylist()]
    assert Loaded.of(accounts).total("rows_read") == len(rows) + len(rejected)
    return {name: [row[name] for row in rows] for name, _, _ in declared.columns}, rejected


def query(store, text: str) -> list[tuple]:
    with store.connect() as db:
        return db.execute(text).fetchall()
