"""The threads and memory that one step may use. They travel in the environment, to reach child processes."""

import math
import os

from immunolake.warehouse.errors import InputError

_THREAD_VARIABLES = (
    "IMMUNOLAKE_THREADS",
    "POLARS_MAX_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)
DEFAULT_MEMORY_MIB = 4096


def cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads() -> int:
    """The threads that a step may keep busy."""
    return int(os.environ.get("IMMUNOLAKE_THREADS") or cores())


def memory_mib() -> int:
    """The memory that a step may use."""
    return int(os.environ.get("IMMUNOLAKE_MEMORY_MIB") or DEFAULT_MEMORY_MIB)


def require(needed_bytes: float, job: str, remedy: str = "name fewer features or people") -> None:
    """Refuse a job that the system would end the process for."""
    if needed_bytes > memory_mib() << 20:
        raise InputError(
            f"{job} needs about {math.ceil(needed_bytes / 2**30 * 10) / 10:g} GiB, and the limit is "
            f"{memory_mib() / 1024:.3g}.\nRaise resources.memory_gb in project.yaml, or {remedy}."
        )


def limit_memory(memory_mib: int) -> None:
    """Set the memory alone, which may be done at any time."""
    os.environ["IMMUNOLAKE_MEMORY_MIB"] = str(memory_mib)


def limit(*, threads: int, memory_mib: int) -> None:
    """Set both. Polars, Numba and BLAS read them once, so call this before importing those."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    limit_memory(memory_mib)
