"""Running independent jobs on threads. Only the outermost loop spreads out, so the limit holds."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from warehouse import resources

Job = TypeVar("Job")
Result = TypeVar("Result")

_this_thread = threading.local()


def _mark_worker() -> None:
    _this_thread.is_worker = True


def run_all(work: Callable[[Job], Result], jobs: Iterable[Job], *, bytes_each: int = 1) -> list[Result]:
    """The result of each job, in order, running no more at once than half of the memory limit holds."""
    listed = list(jobs)
    workers = min(resources.threads(), len(listed), (resources.memory_mib() << 19) // max(bytes_each, 1))
    if workers < 2 or getattr(_this_thread, "is_worker", False):
        return [work(job) for job in listed]
    with ThreadPoolExecutor(workers, initializer=_mark_worker) as pool:
        return list(pool.map(work, listed))


def blocks(total: int, size: int) -> list[slice]:
    """`range(total)` in pieces. Their size never depends on the thread count, and so neither do results."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
