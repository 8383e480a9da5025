"""A refresh reads what is new, and gives what a fresh build would."""

import random
import shutil
from contextlib import suppress

import pytest

from immunolake.warehouse.errors import BlockedError
from immunolake.warehouse.omop import delivery, profile
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version
from tests.warehouse.omop.extracts import LABS, PERSON, ingest, labs, query, write

FIRST = {"person.csv": PERSON, "measurement_1.csv": labs(200) + "9,1,1,never,1\n"}
MORE = {"measurement_2.csv": LABS + "7,2,3000963,2021-01-15,1\n900,5,0,2021-01-15,1\n"}


@pytest.fixture
def read(monkeypatch):
    """The files that get opened."""
    names, open_file = [], delivery.open_file
    monkeypatch.setattr(
        delivery,
        "open_file",
        lambda table, entry, *rest: names.append(entry.name) or open_file(table, entry, *rest),
    )
    return names


def failures(version):
    return {check.name: check.failed for check in version.checks if check.table == "omop.measurement"}


def test_a_new_file_is_all_that_is_read_counted_or_stored(store, read, monkeypatch):
    first = ingest(store, FIRST)
    read.clear()
    counted, count = [], profile._count
    monkeypatch.setattr(profile, "_count", lambda *given: counted.extend(given[2]) or count(*given))
    second = ingest(store, MORE)
    assert read == [file.name for file in counted] == ["measurement_2.csv"]
    assert second.parts("omop.measurement")[0].samefile(first.parts("omop.measurement")[0])
    assert [failures(second)[rule] for rule in ("unique_key", "known_person", "readable_rows")] == [1, 1, 1]


def test_references_are_checked_again_when_they_change(store, read):
    ingest(store, FIRST)
    read.clear()
    version = ingest(store, {"person.csv": PERSON.replace("\n1,", "\n3,")})
    assert read == ["person.csv"]
    assert query(store, "SELECT count(*), sum(value_as_number) FROM omop.measurement") == [(200, 20000)]
    assert query(store, "SELECT count(*) FROM quality.rejected_rows") == [(1,)]
    assert failures(version)["known_person"] == 200


def test_mending_a_blocked_file_does_not_read_the_others_again(store, read):
    with pytest.raises(BlockedError):
        ingest(store, FIRST | {"person.csv": PERSON + "x,1,1\n"})
    read.clear()
    ingest(store, {"person.csv": PERSON})
    assert read == ["person.csv"]


def test_other_settings_or_code_read_the_files_again(store, read, monkeypatch):
    files = {"person.csv": PERSON, "measurement.csv": LABS + "1,1,1,03/04/2020,1\n"}
    for order, month in {"day first": 4, "month first": 3}.items():
        ingest(store, files, csv={"dates": order})
        assert query(store, "SELECT month(measurement_date) FROM omop.measurement") == [(month,)]
    read.clear()
    ingest(store, csv={"dates": order}, max_row_fall=0.5)
    assert read == []
    monkeypatch.setattr(Version, "code_version", "another")
    ingest(store, csv={"dates": order}, max_row_fall=0.6)
    assert read == list(files)


def _labs(rng):
    """Files differ in their columns, decimal mark and order of dates, and share some ids."""
    extra = rng.choice(["", "", "", ";site", ";file_index"])
    mark, day = rng.choice(".,"), rng.choice(["{}-01-25", "25/01/{}", "01/25/{}"])
    ids = rng.sample(range(start := rng.randrange(4) * 100, start + 250), rng.choice([0, 5, 120]))
    rows = [
        f"{rng.choice([id_] * 50 + [ids[0], ''])};{rng.randrange(7)};{rng.randrange(4)};"
        f"{day.format(rng.choice([1800, 1975, 2020]))};{id_}{mark}5;{rng.randrange(7)}{extra}\n"
        for id_ in ids
    ]
    bad = [f"1;1;1;never;1;1{extra}\n"] * (len(rows) > 100)
    return LABS.replace(",", ";").strip() + f";visit_occurrence_id{extra}\n" + "".join(rows + bad)


def _few(header, row):
    return lambda rng: header + "".join(row(rng, id_) for id_ in rng.sample(range(7), rng.choice([0, 3, 7])))


MAKERS = {
    "measurement": _labs,
    "person": _few("person_id,year_of_birth\n", lambda rng, id_: f"{id_},{rng.choice([1700, 1960, 1990])}\n"),
    "death": _few("person_id,death_date\n", lambda rng, id_: f"{id_},{rng.choice([2000, 2021])}-01-01\n"),
    "concept": _few("concept_id,concept_name\n", lambda _, id_: f"{id_},a\n"),
    "visit_occurrence": _few(
        "visit_occurrence_id,person_id,visit_start_date\n", lambda _, id_: f"{id_},{id_},2020-01-01\n"
    ),
}


def _outcome(store):
    """All but the checks that compare with the version before."""
    with suppress(BlockedError):
        ingest(store, max_row_fall=1)
    state = store.state()
    version = store.version("omop", state.blocked.get("omop") or state.heads["omop"])
    with store.connect(version) as db:
        names = [*(f"omop.{name}" for name in MAKERS), "quality.rejected_rows", "quality.source_files"]
        tables = {name: (db.table(name).description, db.table(name).fetchall()) for name in names}
    checks = [check for check in version.checks if not check.name.startswith("no_sharp")]
    return tables, checks, version.notices, version.lineage


@pytest.mark.parametrize(
    "seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)]
)
def test_any_deliveries_give_what_a_fresh_build_does(store, seed):
    rng, folder = random.Random(seed), store.root / "omop"
    write(folder, {f"{name}_5.csv": make(rng) for name, make in MAKERS.items()})
    _outcome(store)
    for _ in range(5):
        for table in rng.choices(list(MAKERS), [5, 1, 1, 1, 1], k=rng.randint(1, 4)):
            path, others = folder / f"{table}_{rng.randrange(10)}.csv", sorted(folder.glob(f"{table}_*"))
            if others and (change := rng.random()) < 0.3:
                rng.choice(others).rename(path if change < 0.15 else store.root / "removed")
            else:
                path.write_text(MAKERS[table](rng))
        shutil.rmtree(fresh := store.root / "fresh", ignore_errors=True)
        assert _outcome(store) == _outcome(Store(store.root, home=fresh))
