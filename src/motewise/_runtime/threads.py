"""Independent tasks on threads, which Ctrl-C or one task's failure stops promptly."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from motewise._runtime.errors import MAX_STATE_BYTES

Task = TypeVar("Task")
Result = TypeVar("Result")

_worker = threading.local()
_blas_lock = threading.Lock()
_blas_holds: list[Any] = []


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_within_memory(threads: int | None, state_bytes: int) -> int:
    """The threads to use when each holds a state of this size."""
    return min(threads or usable_cores(), 2 * MAX_STATE_BYTES // max(1, state_bytes))


def checkpoint() -> None:
    """End this task if its map was abandoned. Long tasks call it between blocks of work."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise CancelledError


def once(make: Callable[[], Result]) -> Callable[[], Result]:
    """`make`, run by the first thread that needs its result while any others wait."""
    lock, cached = threading.Lock(), cache(make)

    def result() -> Result:
        with lock:
            return cached()

    return result


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a second BLAS, which must not load unseen later)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread, because it rounds differently on each number of threads.

    The limit is the whole process's, so only the last thread to leave lifts it.
    """
    with _blas_lock:
        _blas_holds.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:  # only the oldest hold remembers more than one thread
            _blas_holds.pop().restore_original_limits()


@one_thread()
def map_threads(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None = None
) -> list[Result]:
    """`work` on each task, in order. Inside another map it runs serially, as the cores are busy."""
    if hasattr(_worker, "stop"):
        results = []
        for task in tasks:
            checkpoint()
            results.append(work(task))
        return results
    stop = threading.Event()
    pool = ThreadPoolExecutor(
        threads or usable_cores(), initializer=setattr, initargs=(_worker, "stop", stop)
    )
    try:
        futures = [pool.submit(work, task) for task in tasks]
        done = wait(futures, return_when=FIRST_EXCEPTION).done
        for finished in filter(done.__contains__, futures):  # of several failures, the first
            finished.result()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)
