"""The keys that name a Spark cluster."""

import os
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from immunolake.warehouse import resources
from immunolake.warehouse.settings import Settings

LOOPBACK = "127.0.0.1"
_VARIABLE = "IMMUNOLAKE_SPARK"
_SMALLEST_HEAP_MIB = 600


class Spark(Settings):
    """A Spark cluster. A bare string is its master."""

    master: str
    """Its address, such as `spark://head:7077` or `yarn`."""
    conf: dict[str, str] = Field(default_factory=dict)
    """Spark properties, such as `spark.executor.memory`."""
    tmp_dir: str | None = None
    """For Hail, a folder or bucket that every worker can write to. The default is inside the project."""

    shorthand = "master"

    @field_validator("conf", mode="before")
    @classmethod
    def _booleans(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: str(value).lower() if isinstance(value, bool) else value for key, value in given.items()}

    @property
    def _on_this_machine(self) -> bool:
        return self.master.startswith("local") or urlsplit(self.master).hostname in (LOOPBACK, "localhost")

    def driver_conf(self) -> dict[str, str]:
        """The properties of a driver that serves no page, and listens on loopback if its master is there."""
        heap = max(resources.memory_mib() // 2, _SMALLEST_HEAP_MIB)
        conf = {"spark.ui.enabled": "false", "spark.driver.memory": f"{heap}m"}
        if self._on_this_machine:
            conf |= {"spark.driver.bindAddress": LOOPBACK, "spark.driver.host": LOOPBACK}
        return conf | self.conf

    def driver_environment(self) -> dict[str, str]:
        """The variables of that driver's process."""
        return dict(os.environ) | ({"SPARK_LOCAL_IP": LOOPBACK} if self._on_this_machine else {})


def use_cluster(spark: Spark | None) -> None:
    """Set the project's cluster. Like the other resources it travels in the environment, and versions no step."""
    os.environ[_VARIABLE] = spark.model_dump_json() if spark else ""


def project_cluster() -> Spark | None:
    """What `use_cluster` set."""
    return Spark.model_validate_json(given) if (given := os.environ.get(_VARIABLE)) else None
