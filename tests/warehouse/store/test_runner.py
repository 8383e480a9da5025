import errno
import json
import shutil
import stat
import subprocess
import sys
from dataclasses import replace

import duckdb
import pytest

from immunolake.warehouse.errors import BlockedError, ConfigError, InputError
from immunolake.warehouse.query import selecting
from immunolake.warehouse.store import history
from immunolake.warehouse.store.plan import Plan
from immunolake.warehouse.store.release import bind
from immunolake.warehouse.store.runner import run_step, run_steps
from immunolake.warehouse.store.store import Store
from tests.warehouse.store.toy_steps import NUMBERS, toy_steps


def run(store, count, **options):
    (store.root / "count.txt").write_text(str(count))
    built = []
    run_steps(store, toy_steps(store.root, built=built, **options))
    return built


def rows(store, query="SELECT total FROM results.totals ORDER BY model"):
    with selecting(store, query) as (db, checked):
        return [row[0] for row in db.execute(checked).fetchall()]


def plain_client(path, query):
    script = "import duckdb, sys; print(duckdb.connect(sys.argv[1]).execute(sys.argv[2]).fetchall()[0][0])"
    return subprocess.check_output([sys.executable, "-c", script, path, query], text=True, cwd="/").strip()


def standings(store, **options):
    return [status.standing for status in Plan(store, toy_steps(store.root, **options)).statuses().values()]


def test_only_what_changed_is_rebuilt(store):
    assert run(store, 4) == ["numbers", "a", "b"]
    assert run(store, 4) == []  # the file was written again, with the same bytes
    assert standings(store, factor=3) == ["fresh", "fresh", "stale", "stale"]
    assert run(store, 4, factor=3) == ["b"]
    assert rows(store) == [10, 30]
    assert run(store, 4) == []  # an earlier version serves again
    assert rows(store) == [10, 10]


def test_blocked_data_trains_nothing_and_the_last_good_tables_stay(store):
    run(store, 4)
    with pytest.raises(BlockedError, match="not_empty"):
        run(store, 0)
    built = []
    with pytest.raises(BlockedError, match="numbers was blocked"):
        run_step(Plan(store, toy_steps(store.root, factor=2, built=built)), "models/b", print)
    assert built == []
    assert standings(store) == ["blocked"] * 4
    assert rows(store) == [10, 10]
    assert rows(store, "SELECT count(*) FROM raw.numbers") == [4]
    assert rows(store, "SELECT verdict FROM quality.checks") == ["failed"]
    assert run(store, 4) == []
    assert rows(store, "SELECT verdict FROM quality.checks") == ["passed"]


def test_results_of_two_versions_are_never_published_together(store):
    run(store, 4)
    (store.root / "count.txt").write_text("5")
    plan = Plan(store, toy_steps(store.root))
    for key in ("numbers", "models/a"):
        run_step(plan, key, print)
    with pytest.raises(BlockedError, match="models/b is out of date"):
        run_step(plan, "results", print)
    assert rows(store) == [10, 10]
    run_step(plan, "models/b", print)
    run_step(plan, "results", print)
    assert rows(store) == [15, 15]


def test_an_input_that_changes_while_it_is_read_is_not_published(store):
    run(store, 4)
    source = toy_steps(store.root)[0]

    def read_and_change(build):
        source.build(build)
        (store.root / "count.txt").write_text("77")

    with pytest.raises(InputError, match="changed while"):
        run_steps(store, [replace(source, build=read_and_change, settings="other")])
    assert rows(store, "SELECT count(*) FROM raw.numbers") == [4]
    run(store, 77)
    assert rows(store) == [3003, 3003]


@pytest.mark.parametrize(
    "failing", ["immunolake.warehouse.store.catalogue.write", "immunolake.warehouse.store.disk.flush"]
)
def test_a_full_disk_leaves_the_last_release_whole(store, monkeypatch, failing):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    run(store, 4)
    with monkeypatch.context() as patch:
        patch.setattr(failing, full)
        with pytest.raises(OSError, match="No space"):
            run(store, 5)
    assert rows(store, "SELECT count(*) FROM raw.numbers") == [4]
    run(store, 5)
    assert rows(store) == [15, 15]


def test_a_librarys_message_about_patients_is_not_stored(store):
    source = replace(
        toy_steps(store.root)[0], build=lambda build: int("person 8675309"), has_patient_rows=True
    )
    with pytest.raises(ValueError, match="8675309"):
        run_steps(store, [source])
    assert "ValueError" in store.state().failed["numbers"]["message"]
    assert "8675309" not in (store.home / "state.json").read_text()


def test_a_moved_or_copied_project_reads_its_own_files(tmp_path):
    original = tmp_path / "original"
    original.mkdir()
    run(Store(original), 400_000)  # large enough to be a view
    copy = Store(shutil.copytree(original, tmp_path / "l'été [2] a=b"))
    shutil.rmtree(original)
    assert rows(copy, "SELECT max(n) FROM raw.numbers") == [400_000]
    assert plain_client(copy.root / "warehouse.duckdb", "SELECT max(n) FROM raw.numbers") == "400000"
    assert run(copy, 400_000) == []


def test_a_client_that_holds_the_warehouse_blocks_nothing_and_loses_nothing(store):
    told = []
    store.notify = told.append
    run(store, 4)
    script = (
        "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); input();"
        "db.execute('CREATE TABLE mine AS SELECT 42 AS answer'); db.close()"
    )
    path = store.root / "warehouse.duckdb"
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as client:
        client.stdout.readline()
        run(store, 5)
        assert plain_client(path, "SELECT max(total) FROM results.totals") == "15"
        client.communicate(b"\n")
    run(store, 6)
    (kept,) = (store.home / "set-aside").glob("*.duckdb")
    assert plain_client(kept, "SELECT answer FROM mine") == "42"
    assert kept.name in told[0]


def test_a_crashed_clients_log_goes_aside_with_its_file(store):
    run(store, 4)
    script = (
        "import duckdb, os, sys; db = duckdb.connect(sys.argv[1]);"
        "db.execute('CREATE TABLE mine AS SELECT 42'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, store.root / "warehouse.duckdb"], check=True)
    run(store, 5)
    (kept,) = (store.home / "set-aside").glob("*.duckdb")
    assert plain_client(kept, "FROM mine") == "42"
    mine = "SELECT count(*) FROM duckdb_tables() WHERE table_name = 'mine'"
    assert plain_client(store.root / "warehouse.duckdb", mine) == "0"


def test_the_warehouse_is_private_commented_and_in_the_oldest_storage_format(store):
    run(store, 4)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store.home, store.root / "warehouse.duckdb")] == [
        0o700,
        0o600,
    ]
    with duckdb.connect(store.root / "warehouse.duckdb", read_only=True) as db:
        assert db.execute("SELECT comment FROM duckdb_columns() WHERE column_name = 'n'").fetchall() == [
            (NUMBERS.columns[0].doc,)
        ]
    assert int.from_bytes((store.root / "warehouse.duckdb").read_bytes()[12:20], "little") == 64


def test_small_tables_are_inside_the_users_copy(store):
    run(store, 4)
    run(store, 5)
    shutil.rmtree(store.home)
    assert plain_client(store.root / "warehouse.duckdb", "SELECT max(total) FROM results.totals") == "15"


def test_lineage_leads_from_a_model_to_its_source_file(store):
    run(store, 4)
    assert rows(store, "SELECT source FROM meta.lineage WHERE step = 'models/a' ORDER BY 1") == [
        "count.txt",
        "numbers",
    ]


def test_a_newer_format_is_refused(store):
    run(store, 4)
    state = store.home / "state.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"format": 3, "unheard_of": 1}))
    with pytest.raises(ConfigError, match="format version 3"):
        store.connect()


def test_an_earlier_release_can_be_queried_and_pinned(store):
    run(store, 4)
    first = store.state().release
    run(store, 5)
    with history.connect_at(store, first) as db:
        assert db.execute("SELECT max(total) FROM results.totals").fetchall() == [(10,)]
    history.pin(store, "results", first)
    run(store, 6)
    assert rows(store) == [10, 10]
    history.unpin(store, "results")
    assert run(store, 6) == []
    assert rows(store) == [21, 21]


def test_pruning_spares_recent_readers_and_every_model(store):
    run(store, 400_000)
    old = store.published()
    with store.connect() as reader:
        run(store, 5)
        assert history.prune(store, keep_hours=1) == 0
        assert reader.execute("SELECT max(n) FROM raw.numbers").fetchall() == [(400_000,)]
    assert history.prune(store, keep_hours=0) > 500_000
    assert [release.number for release in history.releases(store)] == [store.state().release]
    assert [above.id for above in store.ancestors(store.version("models/a", old["models/a"].id))] == [
        old["numbers"].id
    ]
    assert rows(store) == [15, 15]
    assert run(store, 400_000) == ["numbers", "a", "b"]


def test_a_deleted_warehouse_comes_back(store):
    run(store, 4)
    (store.root / "warehouse.duckdb").unlink()
    bind(store)
    assert plain_client(store.root / "warehouse.duckdb", "SELECT count(*) FROM raw.numbers") == "4"


def test_no_change_reaches_a_pinned_step_or_those_below_it(store):
    run(store, 4)
    plan = Plan(store, toy_steps(store.root))
    assert "results" in plan.below(["numbers"])
    history.pin(store, "results", store.state().release)
    assert plan.below(["numbers"]) == ["numbers", "models/a", "models/b"]
