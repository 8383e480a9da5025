"""Bad days in Chromium, against one `immunolake ui`. Each test leaves the project fresh for the next."""

import re
import shutil
from contextlib import contextmanager, suppress

import psutil
import pytest
import yaml
from playwright.sync_api import TimeoutError as PageTimeout
from playwright.sync_api import expect, sync_playwright

from immunolake.orchestration.dagster_home import open_instance
from immunolake.orchestration.definitions import load_plan
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.warehouse.store.store import Store
from tests.orchestration.command_line import IMMUNOLAKE, command, value, write
from tests.orchestration.dagster_states import DAGSTERS_OWN_WARNINGS
from tests.orchestration.serving import (
    QUIET_BROWSER,
    free_port,
    graphql,
    listening,
    running,
    until,
    write_settings,
)

pytestmark = [pytest.mark.slow, DAGSTERS_OWN_WARNINGS]
SOURCES = {"omop": "data/omop"}
MODEL = "models/pain/coxph"
NODE = "?view=lineage&lineageScope=upstream&lineageDepth=1"  # a larger graph draws only the nodes in view
STATES = """{ assetNodes { assetKey { path } isMaterializable staleStatus assetChecksOrError { ... on AssetChecks {
    checks { name executionForLatestMaterialization { status } } } } } }"""


def write_study(root, **more):
    study = {"kind": "ehr", "cohort": DESIGN["cohort"], "models": ["coxph"]} | more
    return write(root, {"studies/pain.yaml": yaml.safe_dump(study)})


class Site:
    def __init__(self, root, address, page, instance, server):
        self.root, self.address, self.page, self.instance, self.server = root, address, page, instance, server

    def open(self, asset, showing):
        """A page keeps the description and metadata that it began with, which may be cached, so it is loaded anew."""

        def shown():
            self.page.goto(f"{self.address}/assets/{asset}")
            with suppress(PageTimeout):
                self.page.get_by_text(showing).first.wait_for(timeout=30_000)
                return True
            return False

        until(shown)

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def lacks(self, text):
        expect(self.page.get_by_text(text, exact=True)).to_have_count(0)

    def states(self):
        """Whether each asset is synced, and its checks' states."""
        return {
            "/".join(node["assetKey"]["path"]): (
                node["staleStatus"] == "FRESH",
                {
                    check["name"]: (check["executionForLatestMaterialization"] or {}).get("status")
                    for check in node["assetChecksOrError"]["checks"]
                },
            )
            for node in graphql(self.address, STATES)["assetNodes"]
            if node["isMaterializable"]
        }

    def agrees(self):
        """Wait until Dagster says what `status` does, and return the steps that are not current."""

        def agreed():
            current = {key: status.current for key, status in load_plan(self.root).statuses().items()}
            for asset, (synced, checks) in self.states().items():
                expected = current.get(asset, current["omop"])
                if (synced, checks["up_to_date"]) != (expected, "SUCCEEDED" if expected else "FAILED"):
                    return None
            return [{key for key in current if not current[key]}]

        return until(agreed)[0]

    def automations(self):
        query = """{ repositoriesOrError { ... on RepositoryConnection {
            nodes { sensors { name } schedules { name } } } } }"""
        nodes = graphql(self.address, query)["repositoriesOrError"]["nodes"]
        return {each["name"] for node in nodes for each in [*node["sensors"], *node["schedules"]]}

    @contextmanager
    def launching(self, tag):
        """Waits for the run that the block starts, and adds it to the list that it gives."""
        before, new = set(self.instance.get_run_ids()), []
        yield new
        new += until(
            lambda: [
                run
                for run in self.instance.get_runs()
                if run.run_id not in before and tag in run.tags and run.is_finished
            ]
        )

    def log(self, run):
        return " ".join(entry.to_json() for entry in self.instance.all_logs(run.run_id))


@pytest.fixture(scope="module")
def site(tmp_path_factory, tool):
    """The project is built in one folder and served from another, with a name that is hard on globs and URLs."""
    first = tmp_path_factory.mktemp("ui") / "first"
    simulate_ehr(first / "data" / "omop", people=900, seed=0, labs=4, lab_rows=8)
    names = [f"marker_{number}" for number in range(320)] + ["hla_b27"]
    rows = [
        ",".join(["person_id", *names]),
        *(f"{n}," + ",".join([str(n % 2)] * len(names)) for n in range(1, 901)),
    ]
    wide = {
        "kind": "ehr",
        "cohort": DESIGN["cohort"],
        "features": {"covariates": "data/wide.csv"},
        "models": [],
    }
    write(first, {"data/wide.csv": "\n".join(rows), "studies/wide.yaml": yaml.safe_dump(wide)})
    command(write_study(write_settings(first, SOURCES, settle_seconds=None)), "run")
    root, port = first.rename(first.with_name("lupus [2026] 50%?")), free_port()
    with (
        running(IMMUNOLAKE, "-C", root, "ui", "--port", str(port)) as server,
        open_instance(Store(root)) as instance,
        sync_playwright() as driver,
    ):
        until(lambda: listening(port))
        browser = driver.chromium.launch(executable_path=tool("chromium"), args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        yield Site(root, f"http://127.0.0.1:{port}", page, instance, server)


@pytest.fixture
def measurements(site):
    path = site.root / "data" / "omop" / "measurement.csv"
    whole = path.read_text()
    yield path, whole
    if not path.exists() or path.read_text() != whole:
        path.write_text(whole)


def test_a_model_has_its_headline_and_a_report_that_opens(site):
    figure = "SELECT printf('%.2f (95%% CI %.2f to %.2f)', value, ci_low, ci_high) FROM results.metrics"
    site.open(MODEL, value(site.root, f"{figure} WHERE (evaluation, metric) = ('nested_cv', 'c_index')"))
    with site.page.expect_popup() as opened:
        site.page.get_by_role("link", name=re.compile("pain.html")).first.click()
    expect(opened.value.get_by_role("heading", name=re.compile("pain")).first).to_be_visible()
    assert opened.value.goto(opened.value.url.replace("pain.html", "..%2Fproject.yaml")).status == 404
    opened.value.close()


def test_every_column_is_listed(site):
    site.open("features/wide", "marker_0")
    site.page.get_by_placeholder("Filter columns").fill("hla")
    site.sees("hla_b27")


def test_a_new_setting_is_named_and_its_checks_train_nothing(site):
    write_study(site.root, coxph={"completeness": 0.3})
    assert site.agrees() == {MODEL, "results/pain", "reports/pain"}
    site.open(MODEL, re.compile("^Unsynced"))
    site.page.get_by_text(re.compile("^Unsynced")).first.hover()
    site.sees("has a new data version")
    site.lacks("has a new code version")
    before = Store(site.root).state()
    site.open(f"{MODEL}?view=checks&checkDetail=up_to_date", "Stale: its settings changed")
    with site.launching("dagster/from_ui"):
        site.page.get_by_role("button", name="Execute all").click()
    assert Store(site.root).state() == before
    write_study(site.root)


def test_a_model_is_not_trained_on_data_that_has_changed(site):
    person = site.root / "data" / "omop" / "person.csv"
    people = person.read_text()
    person.write_text("".join(people.splitlines(keepends=True)[:-1]))
    write_study(site.root, coxph={"completeness": 0.3})
    assert {"omop", "features/pain", MODEL} <= site.agrees()
    site.open("omop/person", "Unsynced (2)")
    asked = (
        '{ assetNodes(assetKeys: [{path: ["omop", "person"]}]) { staleCauses { key { path } category } } }'
    )
    [node] = graphql(site.address, asked)["assetNodes"]
    assert {"key": {"path": ["sources", "omop"]}, "category": "DATA"} in node["staleCauses"]
    site.open(MODEL, re.compile("^Unsynced"))
    with site.launching("dagster/from_ui") as runs:
        site.page.get_by_role("button", name="Materialize").first.click()
    assert "omop is out of date" in site.log(runs[0])
    assert MODEL in site.agrees()
    until(lambda: "EXECUTION_FAILED" not in site.states()[MODEL][1].values())
    person.write_text(people)
    write_study(site.root)
    assert site.agrees() == set()


def test_pin_and_unpin(site):
    def version():
        return value(site.root, f"SELECT version FROM meta.versions WHERE step = '{MODEL}'")

    first, release = version(), Store(site.root).state().release
    command(write_study(site.root, coxph={"completeness": 0.3}), "run")
    assert version() != first
    command(site.root, "pin", "pain", "--release", str(release))
    assert site.agrees() == set()
    site.open(MODEL, first)
    command(site.root, "unpin", "pain")
    assert "results/pain" in site.agrees()
    site.open("results/pain", re.compile("^Unsynced"))
    command(write_study(site.root), "run")


def test_a_missing_table_fails_alone(site, measurements):
    path, whole = measurements
    path.unlink()
    command(site.root, "run", status=1)
    site.agrees()
    assert [asset for asset, (_, checks) in site.states().items() if checks.get("gate") == "FAILED"] == [
        "omop/measurement"
    ]
    site.open("omop/measurement?view=checks&checkDetail=no_sharp_fall", "Its rows fell from")
    site.open("omop/person?view=lineage&lineageScope=upstream", "Materialized")
    site.lacks("Failed")
    path.write_text(whole)
    command(site.root, "run")


def test_data_docs_follow_the_data_back_and_return_when_deleted(site, measurements):
    path, whole = measurements
    page = site.root / "reports" / "data_docs" / "index.html"
    header, row, _ = whole.split("\n", 2)
    stranger = dict(zip(header.split(","), row.split(","), strict=True)) | {"person_id": "999999"}
    bad = whole + ",".join(stranger.values()) + "\n"
    for text in (bad, whole, bad):
        path.write_text(text)
        command(site.root, "run", "--until", "sources")
        assert ("known_person" in page.read_text()) == (text == bad)
    shutil.rmtree(page.parent)
    until(page.exists)
    site.page.goto(page.as_uri())
    site.sees("known_person")
    path.write_text(whole)
    command(site.root, "run")


def test_a_misspelt_key_is_in_plain_sight_until_it_is_undone(site):
    write_settings(site.root, SOURCES, settle_seconds=2, schedule="0 2 1 1 *")
    write_study(site.root, modles=[])
    until(lambda: site.states().get(MODEL, (0, {}))[1] == {"up_to_date": "FAILED"})
    site.open(MODEL, "unknown key 'modles'")
    write_study(site.root)
    until(lambda: site.automations() == {"project_status", "input_files", "project_schedule"})
    assert site.agrees() == set()


def test_the_graph_is_green_again_once_a_cut_file_is_put_back(site, measurements):
    path, whole = measurements
    write_settings(site.root, SOURCES, settle_seconds=2)
    until(lambda: site.automations() == {"project_status", "input_files"})
    with site.launching("dagster/sensor_name") as runs:
        path.write_text("".join(whole.splitlines(keepends=True)[:200]))
    assert runs[0].is_failure
    site.open(f"omop/measurement{NODE}", "Failed")
    with site.launching("dagster/sensor_name"):
        path.write_text(whole)
    assert site.agrees() == set()
    for asset in ("omop/measurement", "cohorts/pain", "features/pain", MODEL, "reports/pain"):
        site.open(asset + NODE, "Materialized")
        site.lacks("Failed")
    assert "BLOCKED" not in (site.root / "reports" / "data_docs" / "index.html").read_text()


def test_the_schedule_builds_what_is_stale(site):
    with site.launching("dagster/schedule_name") as runs:
        write_settings(site.root, SOURCES, settle_seconds=None, schedule="* * * * *", synthetic=True)
    assert [asset.to_user_string() for asset in runs[0].asset_selection] == ["reports/pain"]


def test_all_stays_on_loopback_with_no_telemetry(site):
    family = {process.pid for process in [site.server, *site.server.children(recursive=True)]}
    links = [link for link in psutil.net_connections() if link.pid in family]
    assert {end.ip for link in links for end in (link.laddr, link.raddr) if end} == {"127.0.0.1"}
    settings = graphql(site.address, "{ instance { info } }")["instance"]["info"]
    assert type(site.instance.compute_log_manager).__name__ == "NoOpComputeLogManager"
    assert list(site.root.glob(".immunolake/dagster/**/compute_logs/*")) == []
    assert yaml.safe_load(settings)["telemetry"] == {"enabled": False}
