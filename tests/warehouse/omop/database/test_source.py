"""What needs no server."""

from types import SimpleNamespace

import pyarrow as pa
import pytest

from immunolake.orchestration.project_files import read_settings
from immunolake.warehouse.errors import ConfigError, ImmunolakeError
from immunolake.warehouse.omop.database import bigquery, row_text
from immunolake.warehouse.omop.database.remote import Remote, counted
from immunolake.warehouse.omop.database.transaction import with_defaults
from immunolake.warehouse.omop.settings import OmopSource


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("postgresql://me:secret@host/db", "put the address in an environment variable"),
        ("{database: 'host=h password=secret', schema: cdm}", "put the address in an environment variable"),
        ("{database: CDM_URL}", "needs `schema`"),
        ("{path: omop, cohort: picked}", "need `database`"),
        ("{database: CDM_URL, schema: cdm, cohort: SELECT 1}", "write a query as"),
    ],
)
def test_a_mistaken_entry_is_explained_and_not_repeated(tmp_path, entry, message):
    (tmp_path / "project.yaml").write_text(f"sources:\n  omop: {entry}\n")
    with pytest.raises(ConfigError, match=message) as raised:
        read_settings(tmp_path)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "start", "end"),
    [
        ("postgres://me:a?b@host/db", "postgresql://me:a?b@host/db?connect_timeout=", "=immunolake"),
        ("postgresql+psycopg2://host/db?connect_timeout=60", "postgresql://host/db?", "&connect_timeout=60"),
        ("host=h connect_timeout=60", "connect_timeout=", " host=h connect_timeout=60"),
    ],
)
def test_an_address_keeps_its_own_options_last(given, start, end):
    assert with_defaults(given).startswith(start) and with_defaults(given).endswith(end)


def test_a_stream_that_ends_early_is_refused():
    with pytest.raises(ImmunolakeError, match="another number of rows"):
        list(counted(Remote("cdm.person", "", 2, lambda: [pa.table({"person_id": [1]})])))


def test_a_row_may_be_longer_than_a_block():
    note, column = "a,\n" * 500_000, row_text.Column("note_text", "text", 1, True, True)
    rows = pa.table({"row": ["(,a,)", f'(,"{note}",)', "(,,)"]})
    assert row_text.parse([column], rows).to_pydict() == {"note_text": ["a", note, None]}


def test_bigquery_is_asked_for_one_moment_and_the_cohorts_people():
    """The service is stood in for, so this shows only which queries are written."""
    asked, row = [], pa.table({"PERSON_ID": [1]})
    answers = {
        "current_timestamp": [(77,)],
        "INFORMATION_SCHEMA": [("PERSON", "BASE TABLE")],
        "count": [(2, "5")],
    }
    session = SimpleNamespace(
        rows=lambda query, _=None: next(rows for word, rows in answers.items() if word in query),
        table=lambda *_: row,
        stream=lambda query: asked.append(query) or [row, row],
    )
    source = OmopSource(database="URL", schema="my-project.c`dm", cohort="picked")
    assert [len(batch) for batch in counted(bigquery.tables(session, source)["person"])] == [2]
    assert asked == [
        r"SELECT * FROM `my-project.c\`dm.PERSON` AS source FOR SYSTEM_TIME AS OF timestamp_micros(77)"
        r" WHERE `PERSON_ID` IN (SELECT `PERSON_ID` AS id FROM `my-project.c\`dm.picked` AS cohort)"
    ]
