"""Stuck sensors: one value repeats for longer than chance allows.

In a whole history, a run is stuck if it is several times as long as the typical sensor's runs and
its own, and it usually moves by several steps of its resolution within so long a time.
Ozone at night, or an empty room's CO2, rests for
long, so runs at a low level are compared apart. Lamps and machines often rest at zero, and
instruments at the end of their range, which is no fault.

A center cannot wait for a whole history, and reads most sensors seldom. So there each repeat adds
evidence: minus the log of its chance, judged by how often this sensor and the network repeat. A
value that several sensors rest at adds none. Many restless sensors that stop together prove each
other stuck, as behind a gateway's cache.

In both, a sensor that has hardly ever read anything else has no habits to be judged by. It is stuck
if most others have moved by more than its last digit could hide, so one that reports whole degrees
is not. It is merely steady if it reads a round figure far from them all, as a fridge may.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.compiling import jitable, kernel
from motewise.sensing.quality.fault import (
    LEAST_MOVE,
    LEAST_READINGS,
    NTH_WORST,
    Fault,
    nth_worst,
    quantile,
    runs,
)

_PROOF, _LEAST_CHANCE = 12.0, 0.02
"""The evidence, in nats, that proves a sensor stuck, and the least chance that a repeat has."""

_MEMORY, _PRIOR = 0.9, 10.0
"""The share of the network's rate of repeats that outlasts a round, and its weight, in readings, in
a sensor's own."""

_CALM = 5.0
"""The most that a calm spell raises the odds of a repeat."""

_CACHE_RUN = 3
"""The equal readings that are enough if many sensors stop at once."""

_LEAST_REPEATS, _RUN_FACTOR, _RESTING = 8, 3, 0.25
"""In a history: the shortest stuck run, its length over the typical sensor's third longest, and the
share of a sensor's readings that count as low."""

_GRAINS, _HIDDEN = np.array([1, 0.5, 0.1]), 1.5
"""The resolutions of round figures, and how many steps of one a sensor's range may be unseen."""

PROVEN, IN_HINDSIGHT = 2, 1
"""Marks for the readings of a stuck run: after its proof, and before."""


class Repeats(NamedTuple):
    """Each sensor's current run of equal readings."""

    last: Floats
    length: Ints
    evidence: Floats
    """Minus the log of the run's chance, by how often this sensor and the others repeat."""
    rate: float
    """The share of the network's recent readings that repeated the one before."""
    repeats: Ints
    changes: Ints
    """How often each sensor has repeated its reading, and changed it."""

    @classmethod
    def none(cls, sensors: int) -> "Repeats":
        zeros = np.zeros(sensors, np.int64)
        return cls(np.full(sensors, np.nan), zeros, np.zeros(sensors), 0.5, zeros, zeros)

    def frozen(self, shortest: int, least: Floats | None = None) -> tuple[Bools, Bools]:
        """The stuck sensors, and the steady ones, which have never read anything else.

        Each sensor's `least` reading and minus its greatest tell the two apart as a history would.
        One that the others left behind is then stuck, and one that only ever flickered is steady.
        """
        frozen = self.evidence > _PROOF
        if not np.count_nonzero(frozen):
            return frozen, frozen
        frozen &= (self.length >= shortest) | np.isinf(self.evidence)
        steady = frozen & (self.changes == 0)
        for sensor in () if least is None else np.flatnonzero(frozen & np.isfinite(self.evidence)):
            (lows, highs), value = least * np.array([[1], [-1]]), self.last[sensor]
            if not steady[sensor]:
                grain = _grain(np.array([lows[sensor], highs[sensor], value]))
                steady[sensor] = 0 < highs[sensor] - lows[sensor] <= (LEAST_MOVE + 0.5) * grain
            elif self.length[sensor] >= 2 * LEAST_READINGS:
                steady[sensor] = not all(_left_behind(value, lows, highs))
        return frozen & ~steady, steady

    def varied(self) -> bool:
        """Whether the sensors' last readings differ."""
        heard = self.last[self.length > 0]
        return bool(np.count_nonzero(heard != heard[:1]))

    def suspects(self, shortest: int) -> list[int]:
        """The sensors that are halfway to stuck, so that a few more polls would settle it."""
        if not np.count_nonzero(halfway := self.evidence > _PROOF / 2):
            return []
        unsettled = (self.length >= _CACHE_RUN) & ~np.logical_or(*self.frozen(shortest))
        return list(np.flatnonzero(halfway & unsettled).tolist())

    def after(self, rounds: Floats, shortest: int) -> tuple["Repeats", Array]:
        """The runs after more `rounds`, and the marks of the readings in stuck runs."""
        state = self.last.copy(), self.length.copy(), self.evidence.copy()
        counts, marks = (self.repeats.copy(), self.changes.copy()), np.zeros(rounds.shape, np.int8)
        rate = _follow_runs(
            np.array(rounds, order="C"), *state, self.rate, *counts, shortest, marks
        )
        return Repeats(*state, rate, *counts), marks


def _grain(values: Floats) -> float:
    """The coarsest resolution of which all the values are round figures; 0 if there is none."""
    steps = values[:, None] / _GRAINS
    return float(_GRAINS[np.isclose(steps, steps.round(), 0).all(axis=0)].max(initial=0))


def _left_behind(value: float, lows: Floats, highs: Floats) -> tuple[bool, bool]:
    """Whether a sensor that only reads `value` should have moved, and whether that is sure.

    `lows` and `highs` are the ends of every sensor's readings, its own included.
    """
    heard = lows <= highs
    lows, highs = lows[heard], highs[heard]
    grain = _grain(np.array([value]))
    # Lamps rest at zero, and devices without such a probe all send one value.
    resting = np.sum((lows == value) | (highs == value)) >= NTH_WORST - (value == 0)
    if resting or 2 * (moving := highs - lows > _HIDDEN * grain).sum() < max(len(lows) - 1, 1):
        return False, False
    low, high = lows[moving], highs[moving]
    return True, not (grain and value) or bool((abs(value - (low + high) / 2) < high - low).any())


def find_stuck(
    values: Floats, resolution: Floats, zones: Ints, bounds: tuple[float, float]
) -> Iterator[Fault]:
    """`zones` numbers each sensor's zone, with -1 for none. `bounds` are the quantity's."""
    heard = [np.flatnonzero(np.isfinite(row)) for row in values]
    found, usual = [], []
    for row, at, level in zip(values, heard, quantile(values, _RESTING), strict=True):
        starts, ends = runs(np.diff(readings := row[at]) == 0).T
        found.append((readings, starts, ends, low := readings[starts] <= level))
        usual.append([nth_worst(ends - starts), nth_worst((ends - starts)[~low])])
    longest = np.maximum(_LEAST_REPEATS, _RUN_FACTOR * (np.median(usual, axis=0) + 1))
    lows, highs = extremes = np.array([quantile(values, 0), quantile(values, 1)])
    for sensor, (readings, starts, ends, low) in enumerate(found):
        long = np.column_stack([starts, ends + 1])[ends + 1 - starts >= np.where(low, *longest)]
        # A freeze ends with a jump, and a natural rest with a small move.
        exits = np.abs(np.diff(readings, append=np.inf)[ends])
        rests = (ends + 1 - starts)[~low & (exits <= LEAST_MOVE * resolution[sensor])]
        habit = nth_worst(rests)
        repeated = [at for start, stop in long for at in range(start + 1, stop)]
        others = np.delete(readings, repeated)
        for start, stop in long:
            value, span, sure = readings[start], min(stop - start, len(others) // 2), True
            if len(others) >= LEAST_READINGS:
                windows = others[: len(others) // span * span].reshape(-1, span)
                lively = np.quantile(np.ptp(windows, axis=1), 0.1) > LEAST_MOVE * resolution[sensor]
                limit = value in (0, *bounds) or np.sum(extremes == value) >= NTH_WORST
                lively &= stop - start >= _RUN_FACTOR * habit
                stuck = lively and not (limit and np.sum(readings[starts] == value) >= NTH_WORST)
            else:
                stuck, sure = _left_behind(value, lows, highs)
                stuck &= len(long) == 1 and stop - start >= 2 * LEAST_READINGS
                # One that has flickered between two figures works, as far as anything shows.
                stuck &= not 0 < np.ptp(readings) <= _HIDDEN * resolution[sensor]
                stuck &= sure or zones[sensor] < 0
            if stuck:
                first, last = heard[sensor][[start, stop - 1]]
                yield Fault(sensor, "stuck", first, last + 1, value, not sure)


@jitable
def _chance(repeats: int, changes: int, prior: float) -> float:
    """A sensor's share of repeats, counting `prior` repeats that are the network's."""
    return (repeats + prior) / (repeats + changes + _PRIOR)


@jitable
def _is_usual(last: Floats, length: Ints, sensor: int, only_at_ends: bool) -> bool:
    """Whether three sensors are repeating this one's value, as rain gauges repeat zero."""
    holders, below, above = 0, False, False
    for other in range(len(last)):
        holders += last[other] == last[sensor] and length[other] > 1
        below, above = below or last[other] < last[sensor], above or last[other] > last[sensor]
        if only_at_ends and below and above:
            return False
        if holders == 3 and not only_at_ends:
            break
    return holders >= 3


@kernel(allocates=False)
def _follow_runs(
    rounds: Floats, last: Floats, length: Ints, evidence: Floats, rate: float, repeats: Ints,
    changes: Ints, shortest: int, marks: Array,
) -> float:  # fmt: skip
    """Each repeat adds minus the log of its chance to the `evidence`. Returns the new `rate`."""
    for row in range(len(rounds)):
        # How often the network repeats: in this round, and before the current runs.
        values, compared, repeated, heard, same, different = rounds[row], 0, 0, 0, 1, 1
        for i in range(len(last)):
            same, different = same + repeats[i] - max(length[i] - 1, 0), different + changes[i]
            heard += length[i] > 0
            if length[i] and evidence[i] <= _PROOF and not np.isnan(values[i]):
                compared, repeated = compared + 1, repeated + (values[i] == last[i])
        network = max((max(repeated - 1, 0) + rate) / (compared or 1), rate / 2)
        prior = _PRIOR * same / (same + different)

        # Many restless sensors that all stop prove each other stuck, as behind a gateway's cache.
        halted, joint = 0, 0.0
        for i in range(len(last)):
            if length[i] > 1 and _CALM * _chance(repeats[i] + 1 - length[i], changes[i], prior) < 1:
                halted, joint = halted + 1, joint + min(evidence[i], _PROOF / 2)
        choices = math.lgamma(heard + 1) - math.lgamma(halted + 1) - math.lgamma(heard - halted + 1)
        cached, shared_run = joint - choices > _PROOF, _CACHE_RUN - (3 * halted > 2 * heard)

        for i in range(len(last)):
            if values[i] != last[i]:
                if not np.isnan(values[i]):
                    changes[i] += length[i] > 0
                    last[i], length[i], evidence[i] = values[i], 1, 0.0
                continue
            repeats[i], length[i] = repeats[i] + 1, length[i] + 1
            own = _chance(repeats[i], changes[i], prior)
            if not _is_usual(last, length, i, cached or own * _CALM < 1):
                # In a calm spell the odds of a repeat rise, but only so far.
                calm = own if cached else own * _CALM / (1 - own + own * _CALM)
                chance = max(own, min(network, calm)) if changes[i] else network
                evidence[i] -= math.log(max(chance, _LEAST_CHANCE))
                habit = _chance(repeats[i] + 1 - length[i], changes[i], prior)
                if cached and length[i] >= shared_run and habit ** (length[i] - 1) * _CALM < 1:
                    evidence[i] = np.inf
            proven = evidence[i] > _PROOF and (length[i] >= shortest or evidence[i] == np.inf)
            if proven and changes[i]:
                marks[row, i], earlier = PROVEN, row - 1
                while earlier >= 0 and not marks[earlier, i]:
                    if abs(rounds[earlier, i] - last[i]) > 0:
                        break
                    marks[earlier, i], earlier = IN_HINDSIGHT, earlier - 1
        if compared:
            rate += (1 - _MEMORY) * (repeated / compared - rate)
    return rate
