import os
from datetime import date
from unittest.mock import patch

import dagster as dg
import pytest

from immunolake.assets.graph import nodes
from immunolake.assets.records import Records
from immunolake.assets.snapshots import Snapshots
from immunolake.orchestration.definitions import definitions, load_plan
from immunolake.warehouse.feature_sets.settings import Dates
from tests.orchestration.dagster_states import DAGSTERS_OWN_WARNINGS, Shown, key
from tests.warehouse.feature_sets.projects import build, monthly, table, write
from tests.warehouse.features.extracts import CRP, MG_L, lab, on, patient

pytestmark = DAGSTERS_OWN_WARNINGS
MONTHS = key("snapshots/monthly")


@pytest.fixture(autouse=True)
def own_environment():
    with patch.dict(os.environ):  # loading definitions sets the thread limits
        yield


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.mark.parametrize("every", ["day", "week", "month", "quarter", "year"])
@pytest.mark.parametrize("first", ["2020-01-31", "2021-02-28", "2020-11-15", "2150-03-01"])
def test_there_is_a_partition_for_each_date(every, first):
    dates = Dates(every=every, first=first)
    days = [dates.nth(number) for number in range(7)]
    snapshots = Snapshots(MONTHS, dates, days[-1])
    assert snapshots.partitions.get_partition_keys() == [snapshots.key(day) for day in days]


def test_with_no_end_the_partitions_reach_today():
    keys = Snapshots(MONTHS, Dates(every="month", first="2020-01-01"), None).partitions.get_partition_keys()
    assert date.fromisoformat(keys[-1]) >= date.today().replace(day=1)


@pytest.mark.slow
def test_partitions_follow_the_store(tmp_path, instance):
    weekly = {"dates": {"every": "week", "from": "2020-06-03", "until": "2020-06-10"}}
    write(tmp_path, patient(1), features__monthly=monthly(until="2020-07-01"), features__weekly=weekly)

    def built(asset=MONTHS):
        return sorted(instance.get_materialized_partitions(asset))

    def update():
        result = definitions(tmp_path).resolve_job_def("update").execute_in_process(instance=instance)
        events = result.get_asset_materialization_events()
        return [each.partition for each in events if each.asset_key == MONTHS]

    assert update() == ["2020-06-01", "2020-07-01"]
    assert built(key("snapshots/weekly")) == ["2020-06-03", "2020-06-10"]
    write(tmp_path, features__monthly=monthly(until="2020-08-01"))
    assert update() == ["2020-08-01"]
    shown = Shown(definitions(tmp_path), instance)
    assert shown.synced(key("features/monthly"))
    assert shown.resolver.get_status(MONTHS, "2020-06-01").value == "FRESH"

    write(tmp_path, features__monthly=monthly(until="2020-09-01"))
    partitions = definitions(tmp_path).resolve_asset_graph().get(MONTHS).partitions_def

    @dg.asset(deps=[MONTHS], partitions_def=partitions)
    def own(context, warehouse: dg.ResourceParam[object]):
        rows = warehouse.sql(f"FROM features.monthly WHERE index_date = '{context.partition_key}'")
        return dg.MaterializeResult(metadata={"rows": len(rows)})

    job = dg.Definitions.merge(
        definitions(tmp_path), dg.Definitions([own])
    ).resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(
        instance=instance, asset_selection=[MONTHS, own.key], partition_key="2020-09-01"
    )
    assert result.asset_materializations_for_node("own")[0].metadata["rows"].value == 1
    assert built()[-1] == "2020-09-01"

    build(tmp_path, features__monthly=monthly(until="2020-06-01"))
    plan = load_plan(tmp_path)
    Records(plan, nodes(plan), instance).catch_up()
    assert built() == ["2020-06-01"]


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 47_482], ids=["real dates", "dates ahead of the clock"])
def test_the_schedule_adds_partitions_as_deliveries_reach_further(tmp_path, instance, shift):
    def deliver(last, *results):
        rows = [lab(1, CRP, shift + day, value, MG_L) for day, value in results]
        write(tmp_path, [*patient(1, shift - 9, shift + last), *rows])

    def tick():
        """The partitions that its run records, with definitions that were loaded before any delivery."""
        with dg.build_schedule_context(instance, repository_def=loaded.get_repository_def()) as context:
            requests = loaded.resolve_schedule_def("project_schedule").evaluate_tick(context).run_requests
        job, recorded = loaded.resolve_job_def("update"), []
        for request in requests:
            result = job.execute_in_process(instance=instance, asset_selection=request.asset_selection)
            recorded += [e.partition for e in result.get_asset_materialization_events() if e.partition]
        return recorded

    days = [on(shift + day) for day in (0, 30, 61, 92)]
    months = list(map(str, days))
    deliver(35, (-3, 1.0))
    project = {"sources": {"omop": "omop"}, "schedule": "0 2 * * *"}
    write(
        tmp_path, project=project, features__monthly=monthly({"labs": {"aggregates": "last"}}, days[0], None)
    )
    loaded = definitions(tmp_path)
    assert tick() == months[:2]
    assert tick() == []
    deliver(95, (-3, 1.0), (70, 2.0))
    assert tick() == months[2:]
    assert table(tmp_path, "monthly")[:, [1, 4]].rows() == list(zip(days, [1, 1, 1, 2], strict=True))
    partitions = definitions(tmp_path).resolve_asset_graph().get(MONTHS).partitions_def
    assert partitions.get_partition_keys()[:4] == sorted(instance.get_materialized_partitions(MONTHS))
