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
    tables: Floats, weights: Floats, given: Bools, count: int
) -> tuple[Ints, Floats, Floats]:
    """Up to `count` sensors for Q quantities, by greedy choice.

    The `tables` (Q, n, n + m) are used up. `weights` (Q, n) scale a gain, and 0 bars it. They must
    be 0 for the sensors that are `given` (Q, n), as they have been read. Returns the sensors, the
    variance (polls, Q) that each removed, and that (Q) which the given ones removed.
    """
    polls, gains = np.empty(count, np.int64), np.zeros((count + 1, len(tables)))
    found = _choose(tables, weights, given, np.logical_or(weights, given), polls, gains)
    return polls[:found], gains[:found], gains[-1]


@kernel(allocates=False, fastmath={"reassoc", "contract"})
def _choose(
    tables: Floats, weights: Floats, given: Bools, unread: Bools, polls: Ints, gains: Floats
) -> int:
    quantities, size = weights.shape
    for q in range(quantities):
        jitter = _JITTER * np.trace(tables[q]) / size + 1e-200
        for i in range(size):
            tables[q, i, i] += jitter
        for i in range(size):
            if given[q, i]:
                gains[-1, q] += _condition(tables[q], unread[q], i)
    for turn in range(len(polls)):
        best, most = -1, -1.0
        for i in range(size):
            worth, is_wanted = 0.0, False
            for q in range(quantities):
                if unread[q, i]:
                    worth, is_wanted = worth + weights[q, i] * _gain(tables[q], i), True
            if is_wanted and (best < 0 or worth > most * (1 + _TIE)):
                best, most = i, worth
        if best < 0:
            return turn
        polls[turn] = best
        for q in range(quantities):
            if unread[q, best]:
                gains[turn, q] = _condition(tables[q], unread[q], best)
    return len(polls)


@kernel(allocates=False, fastmath={"reassoc", "contract"}, forceinline=False)
def _gain(table: Floats, sensor: int) -> float:
    targets, total = table[sensor, len(table) :], 0.0
    for j in range(len(targets)):
        total += targets[j] * targets[j]
    return float(total / table[sensor, sensor])


@kernel(allocates=False, fastmath={"contract"}, forceinline=False)
def _condition(table: Floats, unread: Bools, sensor: int) -> float:
    """Condition the `unread` rows on a sensor's reading, and give the variance that it removed."""
    source, unread[sensor] = table[sensor], False
    for other in range(len(table)):
        if unread[other]:
            row, factor = table[other], table[other, sensor] / source[sensor]
            for column in range(len(row)):
                row[column] -= factor * source[column]
    return _gain(table, sensor)
