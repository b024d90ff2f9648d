"""Whom to poll: the sensors whose readings remove the most variance for their cost.

Reading sensor i removes sum_j C_ij^2 / C_ii from the summed variance of the targets j. A table
(n, n + m) holds the readings' covariance, and beside it theirs with the m targets.
"""

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.compiling import kernel

_JITTER = 1e-9  # of the mean variance, since sensors may read exactly alike
_TIE = 1e-7  # settles ties by order, whatever rounding a change of unit brings


def choose(
    tables: Floats, appeal: Floats, given: Bools, count: int, swaps: bool = False
) -> tuple[Ints, Floats, Floats]:
    """Up to `count` sensors for Q quantities, by greedy choice and perhaps a pass of `swaps`.

    The `tables` (Q, n, n + m) are used up. `appeal` (Q, n) weighs a gain, and 0 bars it. It must be
    0 for the sensors that are `given` (Q, n), as they have been read. Returns the sensors, the
    variance (polls, Q) that each greedy step removed, and that (Q) which the given ones removed.
    """
    polls, gains = np.empty(count, np.int64), np.zeros((count + 1, len(tables)))
    rows, taken = np.logical_or(appeal, given), np.zeros(tables.shape[1], np.bool_)
    found = _choose(tables, appeal, given, rows, taken, polls, gains, bool(swaps))
    return polls[:found], gains[:found], gains[-1]


@kernel(allocates=False, fastmath={"reassoc", "contract"})
def _choose(
    tables: Floats, appeal: Floats, given: Bools, rows: Bools, taken: Bools, polls: Ints,
    gains: Floats, swaps: bool,
) -> int:  # fmt: skip
    quantities, size = appeal.shape
    for q in range(quantities):
        table, total = tables[q], 0.0
        for i in range(size):
            total += table[i, i]
        for i in range(size):
            table[i, i] += _JITTER * total / size + 1e-200
        for i in range(size):
            if given[q, i]:
                gains[-1, q] += _gain(table, i)
                _sweep(table, rows[q], i, 1.0)
                rows[q, i] = False
    found = 0
    for turn in range(len(polls) * (1 + swaps)):
        place, is_swap = turn % len(polls), turn >= len(polls)
        if is_swap:  # give one poll back, and choose again
            taken[polls[place]] = False
            for q in range(quantities):
                if rows[q, polls[place]]:
                    _sweep(tables[q], rows[q], polls[place], -1.0)
        best, most = -1, 0.0
        for i in range(size):
            worth, is_wanted = 0.0, False
            for q in range(quantities):
                if rows[q, i] and not taken[i]:
                    worth, is_wanted = worth + appeal[q, i] * _gain(tables[q], i), True
            if is_wanted and (best < 0 or worth > most * (1 + _TIE)):
                best, most = i, worth
        if best < 0:
            break
        polls[place], taken[best], found = best, True, found + (not is_swap)
        for q in range(quantities):
            if rows[q, best]:
                if not is_swap:
                    gains[place, q] = _gain(tables[q], best)
                _sweep(tables[q], rows[q], best, 1.0)
                rows[q, best] = swaps
    return found


@kernel(allocates=False, fastmath={"reassoc", "contract"}, forceinline=False)
def _gain(table: Floats, sensor: int) -> float:
    targets, total = table[sensor, len(table) :], 0.0
    for j in range(len(targets)):
        total += targets[j] * targets[j]
    return float(total / table[sensor, sensor])


@kernel(allocates=False, fastmath={"contract"}, forceinline=False)
def _sweep(table: Floats, rows: Bools, pivot: int, sign: float) -> None:
    """Condition the `rows` on a sensor (`sign` 1), or undo that (-1): Goodnight's sweep."""
    source, inverse = table[pivot], 1.0 / table[pivot, pivot]
    for sensor in range(len(table)):
        if rows[sensor] and sensor != pivot:
            row = table[sensor]
            factor = row[pivot] * inverse
            for column in range(len(row)):
                row[column] -= factor * source[column]
            row[pivot] = sign * factor
    for column in range(len(source)):
        source[column] *= sign * inverse
    source[pivot] = -inverse
