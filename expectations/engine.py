"""Great Expectations, run in memory with no telemetry. Only the process of `worker.py` calls this."""

from __future__ import annotations

import functools
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_UNUSED_BACKENDS = ("pyspark", "azure", "boto3", "botocore", "google", "sqlalchemy", "IPython")
"""Great Expectations imports these if it can. Hail and Dagster install them, and they double its start-up time."""
_SELDOM_USED = ("scipy.stats", "altair")
"""A third of what is left of it, for the few expectations that compare distributions."""


def load() -> None:
    """Do the slow part of a first verdict."""
    _batches()


@functools.cache
def library() -> ModuleType:
    """The `great_expectations` module."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    sys.modules.update(dict.fromkeys(_UNUSED_BACKENDS))  # type: ignore[arg-type]
    sys.modules.update({name: _Deferred(name) for name in _SELDOM_USED})
    gc.disable()
    import great_expectations

    gc.freeze()
    gc.enable()
    return great_expectations


class _Deferred(ModuleType):
    """A module that is imported when it is first used. `importlib.util.LazyLoader` gives way to any `import`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules[self.__name__] is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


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
    batch = _batches().get_batch({"dataframe": frame})
    numbered = [item.copy(update={"meta": {"place": place}}) for place, item in enumerate(expectations)]
    suite = library().ExpectationSuite("gate", expectations=numbered)
    results = batch.validate(suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0})
    by_place = {result.expectation_config.meta["place"]: result for result in results.results}
    return [by_place[place] for place in range(len(expectations))]


def failure_of(result: Any) -> str | None:
    """The kind of error that kept Great Expectations from judging, which it reports as bad data."""
    info = result.exception_info or {}
    for entry in [info] if "raised_exception" in info else info.values():
        if entry["raised_exception"]:
            return str(entry["exception_message"]).splitlines()[0][:200]
    return None
