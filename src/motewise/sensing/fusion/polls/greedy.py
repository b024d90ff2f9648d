"""Whom to poll: the sensors whose readings remove the most variance for their cost."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.compiling import jitable, kernel


@jitable
def _sweep(table: Floats, pivot: int, sign: float) -> None:
    """Condition on a sensor (`sign` 1), or undo that (-1): Goodnight's sweep operator."""
    count, width = table.shape
    inverse = 1.0 / table[pivot, pivot]
    source = table[pivot]
    for sensor in range(count):
        if sensor != pivot:
            row = table[sensor]
            factor = row[pivot] * inverse
            for column in range(width):
                row[column] -= factor * source[column]
            row[pivot] = sign * factor
    for column in range(width):
        source[column] *= sign * inverse
    source[pivot] = -inverse


@jitable
def _gain(table: Floats, sensor: int) -> float:
    targets = table[sensor, len(table) :]
    total = 0.0
    for column in range(len(targets)):
        total += targets[column] * targets[column]
    return float(total / table[sensor, sensor])


@jitable
def _best(table: Floats, appeal: Floats, taken: Bools) -> int:
    best, most = -1, -1.0
    for sensor in range(len(table)):
        if appeal[sensor] > 0 and not taken[sensor]:
            # The margin settles ties by order, whatever rounding a change of unit brings.
            worth = appeal[sensor] * _gain(table, sensor)
            if best < 0 or worth > most * (1 + 1e-7):
                best, most = sensor, worth
    return best


@kernel(allocates=False, fastmath={"reassoc", "contract"})
def _choose(
    table: Floats, appeal: Floats, taken: Bools, polls: Ints, gains: Floats, given: int, passes: int
) -> None:
    for turn in range(len(polls) + passes * (len(polls) - given)):
        place = turn
        if turn >= len(polls):
            place = given + (turn - given) % (len(polls) - given)
            _sweep(table, polls[place], -1.0)
            taken[polls[place]] = False
        if place >= given:
            polls[place] = _best(table, appeal, taken)
        if turn < len(polls):
            gains[place] = _gain(table, polls[place])
        _sweep(table, polls[place], 1.0)
        taken[polls[place]] = True


def choose(
    covariance: Floats, targets: Floats, appeal: Floats, given: Ints, count: int, passes: int = 0
) -> tuple[Ints, Floats, Floats]:
    """Up to `count` sensors beside `given`, by greedy choice and `passes` rounds of swaps.

    `covariance` (n, n) is that of the readings, and `targets` (n, m) theirs with what is to be
    known. `appeal` (n) weighs each sensor's gain; 0 bars it. Returns the sensors, then the summed
    variance that each greedy step removed, and that which each of `given` removed.
    """
    size = len(covariance)
    table = np.concatenate([covariance, targets], axis=1)
    diagonal = table.reshape(-1)[:: table.shape[1] + 1]
    diagonal += 1e-9 * diagonal.mean() + 1e-200
    count = min(count, int(np.count_nonzero(appeal) - np.count_nonzero(appeal[given])))
    polls = np.concatenate([given, np.zeros(count, np.int64)])
    gains = np.zeros(len(polls))
    _choose(table, appeal, np.zeros(size, bool), polls, gains, len(given), passes * (count > 1))
    return polls[len(given) :], gains[len(given) :], gains[: len(given)]
