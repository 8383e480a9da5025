import gzip
from contextlib import nullcontext
from datetime import date

from immunolake.warehouse import progress
from immunolake.warehouse.omop.describe import describe_omop
from immunolake.warehouse.omop.tables import CORE
from immunolake.warehouse.read import records
from tests.warehouse.omop.extracts import PERSON, ingest, labs, query


def test_absent_tables_are_empty_and_typed(store):
    ingest(store, {"person.csv": PERSON, "death.csv": "", "measurement.csv": labs(0)})
    for table in CORE:
        described = query(store, f"DESCRIBE {table.name}")
        assert [row[:2] for row in described] == [column[:2] for column in table.columns]
    assert query(store, "SELECT count(*) FROM omop.measurement") == [(0,)]


def test_counts_add_up_and_are_described(store):
    ingest(store, {"person.csv": PERSON, "measurement.csv": labs(200) + "9,1,1,never,1\n"})
    assert query(store, "FROM quality.source_files WHERE rows_rejected > 0") == [
        ("measurement", "measurement.csv", 201, 200, 1)
    ]
    assert query(store, "SELECT file, line, value FROM quality.rejected_rows") == [
        ("measurement.csv", 202, "never")
    ]
    with store.connect() as db:
        assert describe_omop(db).row(1) == ("omop.measurement", 200, 1, 1, 2020, 2020, 1, 1)


def test_a_broken_table_that_no_study_reads_stops_nothing(store):
    version = ingest(store, {"person.csv": PERSON, "cost.parquet": b"PAR1 cut short"})
    assert [(check.table, check.name) for check in version.checks if not check.passed] == [
        ("omop.cost", "readable_file")
    ]


def test_all_of_us_dataset_exports(store):
    files = {
        "person_1.csv": "person_id,gender_concept_id,date_of_birth\n1,8507,1970-06-15 00:00:00 UTC\n",
        "ds_measurement.csv": "person_id,measurement_concept_id,standard_concept_name,measurement_datetime\n"
        "1,3020460,CRP,2020-01-02 23:00:00 UTC\n",
        "survey_1.csv": "person_id,survey_datetime,survey,question_concept_id,question,answer_concept_id,answer\n"
        "1,2019-03-04 10:00:00 UTC,Lifestyle,1585857,Smoked?,1585858,Yes\n",
    }
    ingest(store, files)
    assert query(store, "SELECT year_of_birth, month_of_birth, day_of_birth FROM omop.person") == [
        (1970, 6, 15)
    ]
    assert query(store, "SELECT measurement_date FROM omop.measurement") == [(date(2020, 1, 2),)]
    answer = "observation_date, observation_source_concept_id, value_source_concept_id, observation_type_concept_id"
    assert query(store, f"SELECT {answer} FROM omop.observation") == [
        (date(2019, 3, 4), 1585857, 1585858, 45905771)
    ]
    names = query(store, "SELECT concept_id, concept_name FROM omop.concept")
    assert names == [(1585857, "Smoked?"), (1585858, "Yes"), (3020460, "CRP")]


def test_no_stray_file_is_named(store):
    strays = ("chart_1000017.csv", "review_1000017_death.csv", "note_1000017.txt")
    ingest(store, {"person.csv": PERSON} | dict.fromkeys(strays, "text\nhello\n"))
    notices = str(query(store, "FROM meta.notices"))
    assert "Files not read as OMOP tables: 1" in notices and "omop.note is left out" in notices
    assert "1000017" not in notices


def test_the_bar_moves_within_a_file_and_ends_full(store, monkeypatch):
    steps, totals = [], []
    monkeypatch.setattr(progress, "bar", lambda _, total: totals.append(total) or nullcontext(steps.append))
    monkeypatch.setattr(records, "BLOCK_BYTES", 1 << 14)
    ingest(store, {"person.csv.gz": gzip.compress(PERSON.encode()), "measurement.csv": labs(5000)})
    assert sum(steps) == totals[0] == sum(path.stat().st_size for path in (store.root / "omop").iterdir())
    assert min(steps) >= 0 and max(steps) < totals[0] / 5
