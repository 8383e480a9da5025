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
from tests.warehouse.feature_sets.projects import build, monthly, write
from tests.warehouse.features.extracts import patient

pytestmark = DAGSTERS_OWN_WARNINGS
MONTHS = key("snapshots/monthly")


@pytest.fixture(autouse=True)
def own_environment():
    with patch.dict(os.environ):  # loading definitions sets the thread limits
        yield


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
def test_partitions_follow_the_store(tmp_path):
    weekly = {"dates": {"every": "week", "from": "2020-06-03", "until": "2020-06-10"}}
    write(tmp_path, patient(1), features__monthly=monthly(until="2020-07-01"), features__weekly=weekly)
    instance = dg.DagsterInstance.ephemeral()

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
