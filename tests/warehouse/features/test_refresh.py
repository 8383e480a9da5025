"""After any delivery, a study that takes over lab results has exactly the tables of a fresh build."""

import random
import shutil
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from immunolake.assets.ehr_features import ehr_feature_steps
from immunolake.assets.omop import omop_step
from immunolake.warehouse.features import lab_refresh, refresh, staging
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store.history import _delete_tables
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.warehouse.features.extracts import AXSPA, G_DL, G_L, MG_DL, MG_L, PAIN, design, on

HEADERS = {
    "person": "person_id,gender_concept_id,year_of_birth",
    "observation_period": "person_id,observation_period_start_date,observation_period_end_date",
    "condition_occurrence": "person_id,condition_concept_id,condition_start_date",
    "measurement": "person_id,measurement_concept_id,measurement_date,value_as_number,unit_concept_id,"
    "value_source_value",
}
LABS = {"aggregates": ["mean", "last", "count", "trend"], "windows": [None, 90]}
UNTESTED = 20
"""Has no result at first, and so is no member."""


class Site:
    """Delivers synthetic files. Each method below `results` is one kind of delivery."""

    def __init__(self, root, seed):
        self.folder, self.rng, self.people, self.files = root / "omop", random.Random(seed), [], []
        self.folder.mkdir(parents=True)
        self.enrol(UNTESTED)
        self.sent = self.results(300, people=self.people[:-1])
        self.send("measurement", self.sent)
        self.send("condition_occurrence", [(1, AXSPA, on(200))])

    def send(self, table, rows):
        self.files.append(self.folder / f"{table}_{self.rng.randrange(10**9)}.csv")
        self.files[-1].write_text("\n".join([HEADERS[table], *(",".join(map(str, row)) for row in rows)]))

    def enrol(self, count):
        new = [len(self.people) + n + 1 for n in range(count)]
        self.people += new
        self.send("person", [(person, 8532, 1980) for person in new])
        self.send("observation_period", [(person, on(-2000), on(2000)) for person in new])
        self.send("condition_occurrence", [(person, PAIN, on(0)) for person in new])
        return new

    def results(self, count, people=None, labs=(1, 2, 3, 4, 5)):
        """Lab 1 has two units, 2 often none, 3 is text, and 4 is text now and then."""
        pick, rows = self.rng.choice, []
        for _ in range(count):
            lab, value = pick(labs), pick([*(self.rng.uniform(1, 9) for _ in range(9)), -1, 9999999])
            unit = pick({1: [MG_DL, MG_DL, MG_L], 2: [G_DL, 0]}.get(lab, [G_L]))
            said = lab == 3 or (lab == 4 and self.rng.random() < 0.1)
            result = ("", 0, pick(["high", "low", "pending", "<2"])) if said else (value, unit, "")
            day = pick([-15, -14, -13, self.rng.randint(-300, 50), self.rng.randint(-300, 50)])
            rows.append((pick(people or self.people[: UNTESTED - 1]), lab, on(day), *result))
        return rows

    def more_results(self):
        self.send("measurement", self.results(20))

    def repeated_rows(self):
        self.send("measurement", self.rng.sample(self.sent, 20))

    def another_unit(self):
        self.send("measurement", [(2, 1, on(-day), 30, MG_L, "") for day in range(20, 80)])

    def wider_range(self):
        self.send("measurement", [(2, 2, on(-20), 40, G_DL, ""), (3, 2, on(-20), 100, 0, "")])

    def new_lab(self):
        self.send("measurement", self.results(10, labs=[len(self.files)]))

    def new_people(self):
        self.send("measurement", self.results(20, people=self.enrol(2)))

    def new_member(self):
        self.send("measurement", self.results(10, people=[UNTESTED]))

    def earlier_index(self):
        self.send("condition_occurrence", [(self.rng.choice(self.people), PAIN, on(-100))])

    def removed_file(self):
        sent = [file for file in self.files if file.name.startswith("measurement")]
        self.files.remove(gone := self.rng.choice(sent[1:]))
        gone.unlink()


def build(root, **cohort):
    study = design({"gap_days": 14, "labs": LABS}, require=["labs"], **cohort)
    steps = [omop_step(root, OmopSource.model_validate("omop")), *ehr_feature_steps(root, "s", study, None)]
    return run_steps(Store(root), [replace(step, gate=None) for step in steps])


def tables(versions):
    return {
        table: pl.read_parquet(version.parts(table)).sort(pl.all())
        for key, version in versions.items()
        for table in version.tables
        if key != "omop" and table not in ("meta.versions", "meta.lineage", "meta.notices")
    }


def assert_as_fresh(root, **cohort):
    refreshed, fresh = tables(build(root, **cohort)), root.with_name("fresh")
    shutil.rmtree(fresh, ignore_errors=True)
    shutil.copytree(root / "omop", fresh / "omop")
    for table, expected in tables(build(fresh, **cohort)).items():
        assert_frame_equal(refreshed[table], expected, check_exact=True)


@pytest.fixture
def reread(monkeypatch):
    """How many results each refresh computed from."""
    counts, find = [], lab_refresh._find_stale

    def counting(db, *rest):
        find(db, *rest)
        counts.append(len(db.sql("FROM stale_results")))

    monkeypatch.setattr(lab_refresh, "_find_stale", counting)
    monkeypatch.setattr(lab_refresh, "_CELLS_AT_ONCE", 300)
    monkeypatch.setattr(refresh, "MOST_NEW", 0.95)
    return counts


def test_a_delivery_computes_only_what_it_touches(tmp_path, reread):
    site = Site(root := tmp_path / "site", 0)
    build(root)
    site.send("measurement", [(1, 5, on(-14), 5.5, G_L, ""), (2, 5, on(-13), 5.5, G_L, "")])
    assert_as_fresh(root)
    assert reread == [1 + sum(row[:2] == (1, 5) for row in site.sent)]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "wide_limit", "entries"), [(1, 2000, "first"), (2, 5, "all")])
def test_any_deliveries_give_the_tables_of_a_fresh_build(
    tmp_path, reread, monkeypatch, seed, wide_limit, entries
):
    monkeypatch.setattr(staging, "WIDE_LIMIT", wide_limit)
    site = Site(root := tmp_path / "site", seed)
    build(root, entries=entries)
    kinds = [site.repeated_rows, site.another_unit, site.wider_range, site.new_lab, site.new_people]
    kinds += [site.new_member, site.earlier_index, site.removed_file]
    for deliver in [site.more_results, *site.rng.sample(kinds, len(kinds))]:
        deliver()
        assert_as_fresh(root, entries=entries)
    assert len(reread) == len(kinds)  # all but the one that removed a file


def test_what_is_carried_goes_with_a_versions_tables(tmp_path):
    Site(tmp_path, 0)
    version = build(tmp_path)["cohorts/s"]
    assert list(version.directory.glob("carried.*"))
    _delete_tables(version)
    assert not list(version.directory.glob("*.parquet"))
