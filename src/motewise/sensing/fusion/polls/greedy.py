"""Whom to poll: the sensors whose readings remove the most variance for their cost.

Reading sensor i removes sum_j C_ij^2 / C_ii from the summed variance of the targets j.
"""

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


@kernel(allocates=False, fastmath={"reassoc", "contract"})
def _choose(
    tables: Floats, appeal: Floats, fixed: Bools, taken: Bools, polls: Ints, gains: Floats,
    given: int, passes: int,
) -> None:  # fmt: skip
    """Take the first `given` of `polls` in the tables where they are `fixed`; fill in the rest."""
    size = tables.shape[1]
    for turn in range(len(polls) + passes * (len(polls) - given)):
        place = turn
        if turn >= len(polls):
            place = given + (turn - given) % (len(polls) - given)
            taken[polls[place]] = False
            for q in range(len(tables)):
                if appeal[q, polls[place]] > 0:
                    _sweep(tables[q], polls[place], -1.0)
        best, most = polls[place], -1.0
        for i in range(size):
            if i == polls[place] if place < given else not taken[i]:
                worth, wanted = 0.0, place < given
                for q in range(len(tables)):
                    targets, total = tables[q, i, size:], 0.0
                    if fixed[q, i] if place < given else appeal[q, i] > 0:
                        wanted = True
                        for j in range(len(targets)):
                            total += targets[j] * targets[j]
                        total /= tables[q, i, i]
                    gains[-1, q], worth = total, worth + appeal[q, i] * total
                # The margin settles ties by order, whatever rounding a change of unit brings.
                if wanted and (most < 0 or worth > most * (1 + 1e-7)):
                    best, most = i, worth
                    for q in range(len(tables) * (turn < len(polls))):
                        gains[place, q] = gains[-1, q]
        polls[place], taken[best] = best, place >= given
        for q in range(len(tables)):
            if fixed[q, best] if place < given else appeal[q, best] > 0:
                _sweep(tables[q], best, 1.0)


def choose_for_all(
    tables: Floats, appeal: Floats, given: Bools, count: int, passes: int = 0
) -> tuple[Ints, Floats, Floats]:
    """Up to `count` sensors for Q quantities, by greedy choice and `passes` rounds of swaps.

    Each of `tables` (Q, n, n + m), which are used up, is the readings' covariance beside theirs
    with the m targets. `appeal` (Q, n) weighs a gain, and 0 bars it. `given` (Q, n) have been read.
    Returns the sensors, the summed variance (polls, Q) that each greedy step removed, and that
    which each given sensor removed.
    """
    diagonals = np.einsum("qii->qi", tables[..., : tables.shape[1]])
    diagonals += 1e-9 * diagonals.mean(axis=1, keepdims=True) + 1e-200
    appeal, known = appeal * ~given, np.flatnonzero(given.any(axis=0))
    count = min(count, int(np.count_nonzero(appeal.any(axis=0))))
    polls = np.concatenate([known, np.zeros(count, np.int64)])
    gains, taken = np.zeros((len(polls) + 1, len(tables))), np.zeros(tables.shape[1], bool)
    _choose(tables, appeal, given, taken, polls, gains, len(known), passes * (count > 1))
    return polls[len(known) :], gains[len(known) : -1], gains[: len(known)]


def choose(
    covariance: Floats, targets: Floats, appeal: Floats, given: Ints, count: int, passes: int = 0
) -> tuple[Ints, Floats, Floats]:
    """`choose_for_all` for one quantity, with the `given` sensors by number."""
    table = np.concatenate([covariance, targets], axis=1)[None]
    known = np.isin(np.arange(len(covariance)), given)[None]
    polls, gains, had = choose_for_all(table, appeal[None], known, count, passes)
    return polls, gains[:, 0], had[:, 0]
