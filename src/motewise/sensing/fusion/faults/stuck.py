"""Runs of equal readings: a sensor that is stuck, a gateway's cache, or a room that is steady."""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.compiling import jitable, kernel
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.faults
_PROOF, _LEAST_CHANCE, _MEMORY = _RULES.stuck_evidence, _RULES.least_chance, _RULES.repeat_memory
_CALM, _CACHE_RUN, _PRIOR = _RULES.calm_repeats, _RULES.cache_run, _RULES.repeat_prior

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

    def frozen(self, shortest: int) -> tuple[Bools, Bools]:
        """The stuck sensors, and the steady ones: those that have never read anything else."""
        frozen = self.evidence > _PROOF
        if not np.count_nonzero(frozen):
            return frozen, frozen
        frozen &= (self.length >= shortest) | np.isinf(self.evidence)
        return frozen & (self.changes > 0), frozen & (self.changes == 0)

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
        runs = self.last.copy(), self.length.copy(), self.evidence.copy()
        counts, marks = (self.repeats.copy(), self.changes.copy()), np.zeros(rounds.shape, np.int8)
        rate = _follow_runs(np.array(rounds, order="C"), *runs, self.rate, *counts, shortest, marks)
        return Repeats(*runs, rate, *counts), marks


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
