"""Great Expectations, loaded when first needed and run in memory with no telemetry."""

from __future__ import annotations

import functools
import gc
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_UNUSED_BACKENDS = ("pyspark", "azure", "boto3", "botocore", "google.cloud", "google.api_core", "IPython")
"""Great Expectations imports these if it can. Hail installs them, and they double its start-up time."""
LOCK = threading.RLock()
"""Great Expectations keeps its context in a global."""


@functools.cache
def library() -> ModuleType:
    """The `great_expectations` module."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    finder, collecting = _HideBackends(), gc.isenabled()
    sys.meta_path.insert(0, finder)
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            import great_expectations
    finally:
        sys.meta_path.remove(finder)
        if collecting:
            gc.enable()
    return great_expectations


class _HideBackends:
    """Makes the unused backends look absent, to this thread only."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name in _UNUSED_BACKENDS and threading.get_ident() == self.thread:
            raise ModuleNotFoundError(name=name)


@functools.cache
def _batches() -> Any:
    gx = library()
    types = gx.data_context.types.base
    config = types.DataContextConfig(
        store_backend_defaults=types.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=types.ProgressBarsConfig(globally=False),
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("immunolake")
    return source.add_dataframe_asset("staged").add_batch_definition_whole_dataframe("whole")


def validate(frame: pd.DataFrame, expectations: Sequence[Any]) -> list[Any]:
    """Each expectation's result on `frame`, in the order given, with counts but no values."""
    with LOCK, warnings.catch_warnings(action="ignore"):
        batch = _batches().get_batch({"dataframe": frame})
        numbered = [item.copy(update={"meta": {"place": place}}) for place, item in enumerate(expectations)]
        suite = library().ExpectationSuite("gate", expectations=numbered)
        results = batch.validate(
            suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0}
        )
    by_place = {result.expectation_config.meta["place"]: result for result in results.results}
    return [by_place[place] for place in range(len(expectations))]


def failure_of(result: Any) -> str | None:
    """The kind of error that kept Great Expectations from judging, which it reports as bad data."""
    info = result.exception_info or {}
    for entry in [info] if "raised_exception" in info else info.values():
        if entry["raised_exception"]:
            return str(entry["exception_message"]).splitlines()[0][:200]
    return None
