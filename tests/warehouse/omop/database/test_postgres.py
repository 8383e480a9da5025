"""OMOP from a real PostgreSQL, which the tests start."""

import subprocess
import traceback

import pyarrow.parquet as pq
import pytest
from adbc_driver_postgresql import dbapi
from polars.testing import assert_frame_equal

from benchmarks import _postgres
from immunolake.assets.ehr_features import ehr_feature_steps
from immunolake.assets.ehr_sources import Sources
from immunolake.assets.omop import omop_step
from immunolake.orchestration.user_expectations import with_expectations
from immunolake.warehouse.errors import ImmunolakeError
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.omop import delivery, loading
from immunolake.warehouse.omop.database import postgres as reading
from immunolake.warehouse.omop.database import remote
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.omop.tables import CORE
from immunolake.warehouse.store.plan import Plan
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.step import Step
from immunolake.warehouse.store.store import Store
from tests.orchestration.command_line import command, value
from tests.orchestration.serving import free_port, until
from tests.warehouse.omop.extracts import ingest, query, write

pytestmark = pytest.mark.slow
CDM = {"database": "CDM_URL", "schema": "cdm"}
TABLES = """
    DROP SCHEMA IF EXISTS cdm, other, "O'dd ""One\""" CASCADE; CREATE SCHEMA cdm; CREATE SCHEMA other;
    CREATE TABLE cdm.person AS SELECT n AS person_id, 1960 + n AS year_of_birth FROM generate_series(1, 5) n;
    CREATE TABLE cdm.measurement AS
    SELECT n AS measurement_id, 1 + n % 5 AS person_id, 3000963 AS measurement_concept_id,
           DATE '2020-01-15' AS measurement_date, n + 0.5 AS value_as_number
    FROM generate_series(1, 1000) n;
"""
AS_VIEW = (
    "ALTER TABLE cdm.measurement SET SCHEMA other; CREATE VIEW cdm.measurement AS TABLE other.measurement;"
)
PARTITIONED = """
    ALTER TABLE cdm.measurement SET SCHEMA other;
    CREATE TABLE cdm.measurement (LIKE other.measurement) PARTITION BY HASH (person_id);
    CREATE TABLE cdm.measurement_0 PARTITION OF cdm.measurement FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE cdm.measurement_1 PARTITION OF cdm.measurement FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO cdm.measurement TABLE other.measurement;
"""
LABS = "SELECT count(*), sum(measurement_id * value_as_number)::bigint FROM {}.measurement"


@pytest.fixture
def server(postgres, monkeypatch):
    """With a small CDM, whose lab table takes several ranges."""
    monkeypatch.setenv("CDM_URL", postgres.address())
    monkeypatch.setattr(reading, "RANGE_PAGES", 2)
    postgres.psql(f"SET client_min_messages = error; {TABLES}")
    return postgres


@pytest.fixture
def fetched(monkeypatch):
    names, open_file = [], delivery.open_file
    monkeypatch.setattr(delivery, "open_file", lambda *given: names.append(given[0]) or open_file(*given))
    return names


def plan_of(store):
    return Plan(store, with_expectations(store.root, [omop_step(store.root, OmopSource(**CDM))]))


def seems_fresh(store):
    (plan := plan_of(store)).look(["omop"])
    return plan.statuses()["omop"].current


def is_copied(store, server):
    return ["|".join(map(str, query(store, LABS.format("omop"))[0]))] == server.psql(LABS.format("cdm"))


def stored_bytes(store):
    return b"".join(path.read_bytes() for path in store.root.rglob("*") if path.is_file())


def test_eunomia_gives_the_same_tables_checks_and_features_as_from_files(
    tmp_path, server, shared_data, monkeypatch
):
    folder = shared_data / "omop/gibleed_5.3_parquet"
    monkeypatch.setattr(reading, "RANGE_PAGES", 256)
    server.psql("CREATE SCHEMA eunomia")
    with dbapi.connect(server.address(), autocommit=True) as connection, connection.cursor() as cursor:
        for path in folder.glob("*.parquet"):
            cursor.adbc_ingest(path.stem, pq.read_table(path), db_schema_name="eunomia")
    cohort = {"index": [1118084, 1124300], "outcome": [192671], "risk_days": [1, 365], "require": []}
    cohort["index"] = {"domain": "drug", "concepts": cohort["index"]}
    features = {"conditions": "all", "drugs": "all", "procedures": "all"}
    design, found = EhrDesign.model_validate({"cohort": cohort, "features": features}), []
    for name, source in {"files": {"path": str(folder)}, "database": CDM | {"schema": "eunomia"}}.items():
        store = Store(tmp_path / name)
        steps = [
            omop_step(store.root, OmopSource(**source)),
            *ehr_feature_steps(store.root, "s", design, None),
        ]
        checks = run_steps(store, steps)["omop"].checks
        with store.connect() as db:
            names = ["cohorts.s", "features.s", *(table.name for table in CORE)]
            found.append((checks, [db.sql(f"FROM {name} ORDER BY ALL").pl() for name in names]))
    assert found[0][0] == found[1][0]
    assert found[0][1][1].height > 2500 and found[0][1][1].width > 50
    for from_files, from_database in zip(found[0][1], found[1][1], strict=True):
        assert_frame_equal(from_files, from_database, check_exact=True)


def test_odd_names_and_types_read_as_their_export_does(tmp_path, server, monkeypatch):
    monkeypatch.setenv("PGTZ", "America/New_York")
    schema = '"O\'dd ""One"""'
    server.psql(rf"""
        CREATE SCHEMA {schema}; CREATE TYPE {schema}.mood AS ENUM ('calm');
        CREATE VIEW {schema}."PERSON" AS SELECT person_id::numeric(20, 2) AS "PERSON_ID", year_of_birth FROM cdm.person;
        CREATE TABLE {schema}."Measurement" AS
        SELECT 9007199254740993::numeric + n AS "MEASUREMENT_ID", '1'::text AS person_id,
               7::int2 AS measurement_concept_id,
               CASE n WHEN 1 THEN 'infinity'::date WHEN 2 THEN '2020-03-04' END AS measurement_date,
               CASE n WHEN 2 THEN '-infinity' ELSE '2020-01-02 03:00Z'::timestamptz END AS measurement_datetime,
               CASE n WHEN 3 THEN 'NaN' ELSE n / 7::numeric END AS value_as_number, 0.1::real AS range_low,
               '1,5' AS range_high, 250.00 AS measurement_source_value, 'µg'::char(5) AS unit_source_value,
               TIME '10:30' AS measurement_time, E'a\n"b"\\' AS value_source_value, '(,)' AS marks,
               n > 5 AS flag,
               '\x0041'::bytea AS raw,
               ARRAY[n] AS list, '{{"a": "\u0000"}}'::json AS doc, 'calm'::{schema}.mood AS mood, NULL::uuid AS source
        FROM generate_series(1, 200) n;
        CREATE TABLE other.concept AS SELECT 7 AS concept_id, 'NA' AS concept_name, 20200101 AS valid_start_date;
    """)
    (exported := tmp_path / "files" / "omop").mkdir(parents=True)
    for name, table in {
        "person": f'{schema}."PERSON"',
        "measurement": f'{schema}."Measurement"',
        "concept": "other.concept",
    }.items():
        server.psql(rf"\copy (TABLE {table}) TO '{exported}/{name}.csv' CSV HEADER")
    files, database = Store(tmp_path / "files"), Store(tmp_path / "database")
    ingest(files, csv={"decimal": "."})
    ingest(database, **CDM | {"schema": 'o\'dd "one"', "vocabulary_schema": "OTHER"}, csv={"decimal": "."})
    for table in ("omop.person", "omop.measurement", "omop.concept"):
        assert query(database, f"FROM {table}") == query(files, f"FROM {table}")
    rejected = "SELECT column_name, value, reason FROM quality.rejected_rows"
    assert query(database, rejected) == query(files, rejected) != []
    local = "SELECT measurement_datetime::text, measurement_id FROM omop.measurement OFFSET 1 LIMIT 1"
    assert query(database, local) == [("2020-01-01 22:00:00", 9007199254740996)]


@pytest.mark.parametrize("shape", ["", AS_VIEW, PARTITIONED], ids=["table", "view", "partitions"])
def test_each_change_is_noticed_and_only_its_table_is_fetched(store, server, fetched, shape):
    server.psql(shape)
    ingest(store, **CDM)
    server.psql("BEGIN; DELETE FROM cdm.measurement; ROLLBACK; VACUUM FREEZE")
    assert seems_fresh(store) and is_copied(store, server)
    for change in (
        "INSERT INTO cdm.measurement VALUES (2000, 1, 1, '2020-01-01', 4)",
        "UPDATE cdm.measurement SET value_as_number = 7 - value_as_number WHERE measurement_id IN (2, 4)",
        "DELETE FROM cdm.measurement WHERE measurement_id = 10",
    ):
        fetched.clear()
        server.psql(change)
        assert plan_of(store).statuses()["omop"].current and plan_of(store).due() == ["omop"]
        assert not seems_fresh(store)
        ingest(store, **CDM)
        assert fetched == ["measurement"] and is_copied(store, server)


def test_a_standby_shows_changes_too(store, server, monkeypatch):
    with _postgres.server(standby_of=server) as standby:
        monkeypatch.setenv("CDM_URL", standby.address())
        ingest(store, **CDM)
        assert seems_fresh(store)
        server.psql("UPDATE cdm.measurement SET value_as_number = 0 WHERE measurement_id = 4")
        until(lambda: standby.psql(LABS.format("cdm")) == server.psql(LABS.format("cdm")))
        assert not seems_fresh(store)
        ingest(store, **CDM)
        assert is_copied(store, server)


def test_what_is_written_during_a_load_waits_for_the_next(store, server, monkeypatch):
    both = "INSERT INTO cdm.person VALUES (9, 1990); UPDATE cdm.measurement SET person_id = 9"
    with monkeypatch.context() as during:
        open_file = delivery.open_file
        during.setattr(delivery, "open_file", lambda *given: server.psql(both) or open_file(*given))
        ingest(store, **CDM)
    newest = "SELECT (SELECT max(person_id) FROM omop.person), min(person_id) FROM omop.measurement"
    assert query(store, newest) == [(5, 1)] and plan_of(store).statuses()["omop"].current
    ingest(store, **CDM)
    assert query(store, newest) == [(9, 9)]


def test_a_reload_that_waits_for_its_lock_neither_empties_nor_stalls_a_load(store, server, monkeypatch):
    waiting, examined = [], remote.examined

    def truncate_first(*given):
        waiting.append(
            subprocess.Popen(
                [f"{_postgres.PROGRAMS}/psql", server.address(), "-qc", "TRUNCATE cdm.measurement"]
            )
        )
        until(lambda: server.psql("SELECT count(*) FROM pg_locks WHERE NOT granted") == ["1"])
        return examined(*given)

    monkeypatch.setattr(remote, "examined", truncate_first)
    assert ingest(store, **CDM).tables["omop.measurement"]["rows"] == 1000
    assert waiting[0].wait(60) == 0


@pytest.mark.parametrize("table", ["measurement", "specimen"])
def test_a_lost_connection_publishes_nothing(store, server, monkeypatch, table):
    before = ingest(store, **CDM)
    server.psql(f"CREATE TABLE cdm.specimen AS TABLE cdm.measurement; UPDATE cdm.{table} SET person_id = 1")
    end = "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'immunolake'"
    with monkeypatch.context() as during:
        write_part = loading._write
        during.setenv("IMMUNOLAKE_THREADS", "1")
        during.setattr(loading, "_write", lambda *given: (server.psql(end), write_part(*given))[1])
        with pytest.raises(ImmunolakeError, match="the connection was lost"):
            ingest(store, **CDM)
    assert store.published()["omop"].id == before.id
    assert ingest(store, **CDM).tables["omop.specimen"]["rows"] == 1000


@pytest.mark.parametrize(
    "cohort",
    [
        {"table": "OTHER.picked", "id": 12},
        {"query": "SELECT person_id FROM person WHERE year_of_birth < 1963; "},
    ],
)
def test_a_cohort_limits_the_people(store, server, cohort):
    server.psql("""
        CREATE TABLE other.picked (cohort_definition_id, subject_id) AS VALUES (12, 1), (12, 2), (12, 2), (13, 3);
        CREATE TABLE cdm.location AS SELECT 1 AS location_id;
    """)
    assert "omop.location" not in ingest(store, **CDM, cohort=cohort).tables
    both = "omop.person FULL JOIN omop.measurement USING (person_id)"
    people = f"SELECT person_id, count(*) FROM {both} GROUP BY 1 ORDER BY 1"
    assert query(store, people) == [(1, 200), (2, 200)]
    server.psql("""
        UPDATE other.picked SET subject_id = 4 WHERE subject_id = 2;
        UPDATE cdm.person SET year_of_birth = 3926 - year_of_birth WHERE person_id IN (2, 4);
    """)
    ingest(store, **CDM, cohort=cohort)
    assert query(store, people) == [(1, 200), (4, 200)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schema": "cmd"}, "no schema 'cmd'. Did you mean 'cdm'"),
        ({"schema": "other"}, "has no table 'person'"),
        ({"cohort": "person; DROP TABLE cdm.person"}, "has no schema"),
        ({"cohort": {"query": "SELECT 1 WHERE false"}}, "has no people"),
        ({"cohort": {"query": "SELECT persn FROM person"}}, "a column that is not there"),
        ({"cohort": {"query": "DELETE FROM person RETURNING person_id"}}, "not one valid SELECT"),
        ({"cohort": {"query": "SELECT nextval('other.counter')"}}, "would change the database"),
    ],
)
def test_a_mistake_is_named(store, server, settings, message):
    server.psql("CREATE SEQUENCE other.counter")
    with pytest.raises(ImmunolakeError, match=message):
        ingest(store, **CDM | settings)


def test_a_table_that_may_not_be_read_stops_the_load_only_if_studies_need_it(store, server, monkeypatch):
    server.psql(f"""
        CREATE ROLE guest LOGIN PASSWORD '{server.password}'; GRANT USAGE ON SCHEMA cdm TO guest;
        GRANT SELECT ON ALL TABLES IN SCHEMA cdm TO guest; CREATE TABLE cdm.note AS TABLE cdm.person;
    """)
    monkeypatch.setenv("CDM_URL", server.address().replace("keeper", "guest"))
    assert "omop.note is left out. Its table cannot be read" in str(ingest(store, **CDM).notices)
    server.psql("REVOKE SELECT ON cdm.measurement FROM guest")
    with pytest.raises(ImmunolakeError, match=r"cdm\.measurement cannot be read: this user may not"):
        ingest(store, **CDM)


def test_no_error_or_file_holds_the_address(store, server, monkeypatch):
    ingest(store, **CDM)
    good = server.address()
    for address, message in {
        good.replace(server.password, f"x{server.password}"): "refused the user or the password",
        server.address("keeper"): "no database of that name",
        good.replace(f":{server.port}/", f":{free_port()}/"): "no server answers",
        f"{good}?keeper=1": "not in the form",
        f"keeper:{server.password}": "not in the form",
        "": "CDM_URL is not set",
    }.items():
        monkeypatch.setenv("CDM_URL", address)
        with pytest.raises(ImmunolakeError, match=message) as raised:
            ingest(store, **CDM)
        told = "".join(traceback.format_exception(raised.value)).encode() + stored_bytes(store)
        assert not any(part.encode() in told for part in ("keeper", server.password, "127.0.0.1"))
        assert is_copied(store, server)
    monkeypatch.setenv("CDM_URL", good)
    ingest(store, **CDM)
    assert seems_fresh(store)


def test_a_step_that_reads_the_database_within_itself_follows_it(store, server):
    """As a validation or a scoring does."""
    sources = Sources(store.root, OmopSource(**CDM), None)

    def build(build):
        server.psql("DELETE FROM cdm.measurement WHERE measurement_id > 900")
        with sources.opened(store, [], print, None) as db:
            build.facts["labs"] = db.sql("SELECT count(*) FROM omop.measurement").fetchall()[0][0]

    steps = [Step("other", "Another site", build, inputs=sources.inputs("other", None))]
    assert [run_steps(store, steps)["other"].facts["labs"] for _ in range(2)] == [1000, 900]


def test_the_commands(store, server, monkeypatch):
    write(root := store.root, {"project.yaml": "sources: {omop: {database: CDM_URL, schema: cdm}}"})
    assert "omop.measurement" in command(root, "describe", "omop").stdout
    server.psql("DELETE FROM cdm.measurement WHERE measurement_id = 1")
    command(root, "run")
    assert "omop ..." not in command(root, "run").stderr
    monkeypatch.setenv("CDM_URL", server.address("keeper"))
    assert "fresh" in command(root, "status").stdout
    told = command(root, "run", status=1).stderr
    assert "$CDM_URL cannot be read" in told and b"keeper" not in told.encode() + stored_bytes(store)
    assert value(root, "SELECT count(*) FROM omop.measurement") == 999
