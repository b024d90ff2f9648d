"""Trial gaps: readings hidden in the pattern of the real gaps, whose true values are known."""

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise.sensing.series import nearest_readings

LEAST_READINGS = 8
"""A series is modelled only if it has this many."""

SHARE = 0.1
"""Of the readings. More would make the trials much harder than the real gaps."""

_MOST_COPIES = 200


def trial_gaps(gaps: Bools, seen: Bools, sensor: Ints, random: np.random.Generator) -> Bools:
    """Some `seen` cells (series, rounds), under copies of `gaps` that are moved in time.

    A copy keeps whole rounds and runs together. Where gaps are many, it keeps only those that
    begin in some of the rounds.
    """
    rounds = gaps.shape[1]
    hidden, readings = np.zeros_like(gaps), np.count_nonzero(seen)
    starts = nearest_readings(~gaps)[0] + 1
    copies = min(int(np.ceil(0.7 * SHARE / gaps.mean())), _MOST_COPIES)
    for _ in range(copies):
        copy = gaps & (random.random(rounds + 1) < SHARE / gaps.mean())[starts]
        # One sensor's troubles cannot fill a trial, so its copies move to other sensors.
        if hidden.any() or gaps.any(axis=1).mean() < 0.5:
            copy = copy[_other_sensors(sensor, random)]
        hidden |= np.roll(copy, random.integers(1, rounds), axis=1)
    hidden &= seen
    hidden[(seen & ~hidden).sum(axis=1) < LEAST_READINGS // 2] = False
    if np.count_nonzero(hidden) > readings / 2:
        hidden &= random.random(hidden.shape) < 0.5
    return hidden


def _other_sensors(sensor: Ints, random: np.random.Generator) -> Ints:
    """A shuffle of the series that moves a sensor's quantities together, where all have all."""
    quantity = np.cumsum(np.diff(sensor, prepend=-1) <= 0)
    return np.lexsort((random.permutation(sensor.max() + 1)[sensor], quantity))
