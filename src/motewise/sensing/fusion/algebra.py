"""Linear algebra on many small matrices, where a library's threads and checks cost the most."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from motewise._runtime.arrays import Floats
from motewise._runtime.compiling import kernel

_lock = threading.Lock()
_users = 0
_before: list[int] = []


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread, which also keeps results the same on any number of cores.

    The limit is the whole process's, so the last thread to leave lifts it.
    """
    global _users
    with _lock:
        if not _users:
            _before[:] = [library.get_num_threads() for library in _libraries()]
            for library in _libraries():
                library.set_num_threads(1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                for library, threads in zip(_libraries(), _before, strict=True):
                    library.set_num_threads(threads)


@kernel(allocates=False, fastmath={"contract"})
def whiten(tables: Floats) -> None:
    """Turn each [S | B] of (batch, k, k + m) into [L' | inverse(L) B], where S = L L'.

    Only the upper triangles are read and written. A pivot that rounding has cancelled is floored.
    """
    for batch in range(len(tables)):
        table = tables[batch]
        for i in range(len(table)):
            row = table[i, i:]
            least = 1e-12 * abs(row[0]) + 1e-300
            for earlier in range(i):
                source = table[earlier, i:]
                factor = source[0]
                for j in range(len(row)):
                    row[j] -= factor * source[j]
            row[0] = max(row[0], least)
            factor = 1 / np.sqrt(row[0])
            for j in range(len(row)):
                row[j] *= factor


def whitener(covariance: Floats) -> Floats:
    """The inverse of a covariance's Cholesky factor."""
    count = len(covariance)
    table = np.zeros((1, count, 2 * count))
    table[0, :, :count] = covariance
    table.reshape(-1)[count :: 2 * count + 1] = 1
    whiten(table)
    return table[0, :, count:]
