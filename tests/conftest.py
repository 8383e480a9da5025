import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks import _postgres
from immunolake.warehouse.store.store import Store

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    """scikit-learn's check of the array API always skips here: the estimators take NumPy arrays only."""
    items[:] = [item for item in items if "check_array_api_input" not in item.name]


def missing(reason):
    """CI has everything, so there a skip would hide a test."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        missing("the real public files are not at ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def tool():
    return lambda name: shutil.which(name) or missing(f"{name} is not installed")


@pytest.fixture(scope="module")
def postgres():
    if not _postgres.PROGRAMS:
        missing("PostgreSQL is not installed")
    with _postgres.server() as server:
        yield server


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)
