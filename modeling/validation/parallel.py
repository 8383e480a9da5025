"""Running independent jobs on threads. Only the outermost loop spreads out, so the limit holds."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from immunolake.warehouse import progress, resources

_FIT_COPIES = 6  # a fit holds about this many copies of its matrix, counting its inner folds
_BESIDE_A_JOB = 1.5  # room for the data that the jobs share, and for their results

_this_thread = threading.local()


def _mark_worker() -> None:
    _this_thread.is_worker = True


def run_all[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], *, bytes_each: int = 1
) -> list[Result]:
    """The result of each job, in order, running no more at once than the memory limit holds."""
    needed = _BESIDE_A_JOB * max(bytes_each, 1)
    resources.require(needed, "Fitting this model", "take fewer features or a sample")
    listed = list(jobs)
    workers = min(resources.threads(), len(listed), int((resources.memory_mib() << 20) / needed))
    if len(listed) < 2 or getattr(_this_thread, "is_worker", False):
        return [work(job) for job in listed]
    if workers < 2:
        return [work(job) for job in progress.each("fitting", listed)]
    with ThreadPoolExecutor(workers, initializer=_mark_worker) as pool:
        results = pool.map(work, listed)
        return [next(results) for _ in progress.each("fitting", listed)]


def fit_all[Job, Result](
    fit: Callable[[Job], Result], jobs: Iterable[Job], *, matrix_bytes: int
) -> list[Result]:
    """`run_all` for fits to a matrix. Each gets one thread of BLAS, so its sums never depend on the machine."""
    with threadpool_limits(1, "blas"):
        return run_all(fit, jobs, bytes_each=_FIT_COPIES * matrix_bytes)


def blocks(total: int, size: int) -> list[slice]:
    """`range(total)` in pieces. Their size never depends on the thread count, and so neither do results."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
