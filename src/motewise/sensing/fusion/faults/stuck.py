"""Readings that say nothing about the field: stuck sensors, and values beyond belief."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.compiling import jitable, kernel
from motewise.sensing.fusion.geometry import distances
from motewise.sensing.fusion.tuning import TUNING

_PROOF, _LEAST_CHANCE = TUNING.faults.stuck_evidence, TUNING.faults.least_repeat_chance


class Repeats(NamedTuple):
    """Each sensor's current run of equal readings."""

    last: Floats
    length: Ints
    evidence: Floats
    """Minus the log of the run's chance, judged by how often other sensors repeat."""
    rate: float
    """The share of recent readings that repeated the one before."""

    @classmethod
    def none(cls, sensors: int) -> "Repeats":
        return cls(np.full(sensors, np.nan), np.zeros(sensors, np.int64), np.zeros(sensors), 0.5)

    def stuck(self, shortest: int) -> Bools:
        return (self.length >= shortest) & (self.evidence > _PROOF)

    def varied(self) -> bool:
        """Whether the sensors' last readings differ."""
        heard = self.last[self.length > 0]
        return bool(len(heard) and heard.min() < heard.max())

    def suspect(self, shortest: int) -> Bools:
        """Halfway to stuck, so a few more polls would settle it."""
        return (self.evidence > _PROOF / 2) & (self.length >= 3) & ~self.stuck(shortest)

    def after(self, rounds: Floats, shortest: int) -> tuple["Repeats", Bools]:
        """The runs after more `rounds`, and which of their readings belong to a stuck run."""
        last, length, evidence = self.last.copy(), self.length.copy(), self.evidence.copy()
        stuck = np.zeros(rounds.shape, bool)
        rounds = np.array(rounds, order="C")
        rate = _follow_runs(rounds, last, length, evidence, self.rate, shortest, stuck)
        return Repeats(last, length, evidence, rate), stuck


@jitable
def _is_usual(value: float, last: Floats, length: Ints) -> bool:
    """Whether three sensors are repeating this value, as rain gauges repeat zero."""
    holders = 0
    for sensor in range(len(last)):
        holders += last[sensor] == value and length[sensor] > 1
        if holders == 3:
            return True
    return False


@kernel(allocates=False)
def _follow_runs(
    rounds: Floats, last: Floats, length: Ints, evidence: Floats, rate: float, shortest: int,
    stuck: Bools,
) -> float:  # fmt: skip
    for row in range(len(rounds)):
        compared = repeated = 0
        for sensor in range(len(last)):
            if length[sensor] and evidence[sensor] <= _PROOF and not np.isnan(rounds[row, sensor]):
                compared += 1
                repeated += rounds[row, sensor] == last[sensor]
        chance = max((max(repeated - 1, 0) + rate) / max(compared, 1), rate / 2, _LEAST_CHANCE)
        for sensor in range(len(last)):
            if rounds[row, sensor] == last[sensor]:
                length[sensor] += 1
                if not _is_usual(last[sensor], last, length):
                    evidence[sensor] -= np.log(chance)
                stuck[row, sensor] = length[sensor] >= shortest and evidence[sensor] > _PROOF
                earlier = row - 1 if stuck[row, sensor] else -1
                while earlier >= 0 and not stuck[earlier, sensor]:
                    if abs(rounds[earlier, sensor] - last[sensor]) > 0:
                        break
                    stuck[earlier, sensor] = True
                    earlier -= 1
            elif not np.isnan(rounds[row, sensor]):
                last[sensor], length[sensor], evidence[sensor] = rounds[row, sensor], 1, 0.0
        if compared:
            rate += 0.1 * (repeated / compared - rate)
    return rate


def beyond_belief(positions: Floats, rounds: Floats) -> Bools:
    """Readings far outside what most sensors ever read, unless the nearest reading agrees."""
    counts = np.isfinite(rounds).sum(axis=0)
    heard = np.flatnonzero(counts)
    if len(heard) < 2 or counts.sum() < 4:
        return np.zeros(rounds.shape, bool)
    ordered, trim = np.sort(rounds, axis=0), (counts[heard] + 47) // 50
    spare = max(int(len(heard) >= 4), len(heard) // 8)
    low = np.sort(ordered[trim, heard])[spare]
    high = np.sort(ordered[counts[heard] - 1 - trim, heard])[-1 - spare]
    if high <= low:
        # A flat field gives no scale, so only a lone dissenter in a single round is set aside.
        differs = np.abs(rounds - low) > 0
        return np.asarray(differs & (len(rounds) == 1 and differs.sum() == 1))
    excess = (rounds - np.minimum(np.maximum(rounds, low), high)) / (high - low)
    wild = np.abs(excess) > TUNING.faults.fence * (1 + (8 / counts.sum()) ** 3)
    for sensor in np.flatnonzero(wild.any(axis=0)):
        others = heard[heard != sensor]
        neighbour = others[distances(positions[sensor, None], positions[others]).argmin()]
        rows = np.flatnonzero(wild[:, sensor])
        agreement = excess[rows, neighbour] / excess[rows, sensor]
        # Two sensors that fail alike give the very same value, which a real event does not.
        wild[rows, sensor] = ~((agreement > 0.2) & (agreement < 5) & (agreement != 1))
    return np.asarray(wild)
