"""Which of a round's readings are the field's: wild ones are set aside, and events let through."""

from statistics import median

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.fusion.algebra import whitener
from motewise.sensing.fusion.belief import Forecast, Wildness
from motewise.sensing.fusion.geometry import distances, matern
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.warp import unwarp, warp

# In standard deviations of a reading, given the past and all the round's other readings.
_STILL_WILD, _WILD = 4.0, 7.0
_EVENT = 4.0
"""In standard deviations given the past alone."""

_LARGEST_EVENT = 100.0
"""In units of the history's whole range."""

_MEDIAN_SQUARE = 0.45
"""The median of a squared standard normal."""


class Screening:
    """The readings that count as the field's, and how far each lies from what the others imply."""

    def __init__(self, model: Model, ahead: Forecast, scaled: Floats) -> None:
        self.model, self.ahead, self.scaled = model, ahead, scaled
        self.told = np.flatnonzero(np.isfinite(scaled))
        self.heard = len(self.told)
        self.surprises = warp(scaled, model.bend) - ahead.mean
        self.shock: Floats | None = None
        """Covariance added to the middle layer, to make room for an event."""
        self.in_event, self.examined = np.zeros((2, len(scaled)), bool)
        wild = ahead.belief.wildness
        self.offsets = wild.offset if wild else np.zeros(len(scaled))
        # One or two readings cannot outvote the model, but a run of wild sensors can.
        self.outvoted = self.heard < 3 and np.count_nonzero(self.offsets) > max(1, len(scaled) / 4)
        while len(self.told):
            self._measure()
            if self.outvoted or (worst := self._worst()) is None:
                break
            sensor, is_wild = worst
            self.examined[sensor] = True
            if not self._admit_event(sensor) and is_wild:
                self.told = self.told[self.told != sensor]

    def _measure(self) -> None:
        """Score each reading against the rest, and find the variance `level` that most show."""
        told, surprise = self.told, self.surprises[self.told]
        self.rows = self.ahead.covariance[told]
        if self.shock is not None:
            self.rows += self.shock[told]
        self.covariance = self.rows[:, told]
        self.whitener = whitener(self.covariance)
        self.sharpness = np.einsum("ij,ij->j", self.whitener, self.whitener)
        self.deviations = self.whitener @ surprise @ self.whitener / np.sqrt(self.sharpness)
        scores = sorted((self.deviations**2).tolist())
        # One wild reading raises every score, but no other sensor's own surprise.
        alone = sorted((surprise**2 / self.covariance.diagonal()).tolist())
        middle, excess = (len(told) - 1) // 2, self.ahead.belief.excess
        self.typical = min(scores[middle], 2 * alone[middle]) / _MEDIAN_SQUARE
        self.level = max(excess, self.typical) if len(told) > 1 or self.outvoted else 4 * excess
        self.level_alone = max(excess, alone[middle] / _MEDIAN_SQUARE)
        self.calm = (
            scores[-1] < self.level * _STILL_WILD**2 and alone[-1] < self.level_alone * _EVENT**2
        )

    def _worst(self) -> tuple[int, bool] | None:
        """The sensor that most needs explaining, and whether it is wild unless in an event."""
        if self.calm:
            return None
        told = self.told
        limits = np.where(self.offsets[told], _STILL_WILD**2, _WILD**2)
        wild = (self.deviations**2 > self.level * limits) & ~self.in_event[told]
        # Sensors in one event excuse each other, so it shows only against the whole patch.
        self.local = self.surprises - median([0.0, *self.surprises[told].tolist()])
        apart = self.local[told] ** 2
        odd = apart > self.level_alone * _EVENT**2 * self.covariance.diagonal()
        if not (suspect := wild | odd & ~self.examined[told]).any():
            return None
        worst = np.argmax(suspect * (1e-9 + apart * self.sharpness))
        return int(told[worst]), bool(wild[worst])

    def _admit_event(self, sensor: int) -> bool:
        """If a close sensor has moved the same way, let the field move around them both."""
        model, near = self.model, self.model.neighbours[sensor]
        level = unwarp(self.ahead.mean[near], model.bend) + self.offsets[near]
        earlier = warp(level, model.bend) - self.ahead.mean[near]
        moved = np.where(np.isnan(self.local[near]), earlier, self.local[near])
        size = self.local[sensor]
        # A neighbour that joined the event in an earlier round is no longer a surprise.
        agrees = _alike(moved, size) | _alike(self._standing()[near], size)
        # Two sensors that fail alike give the very same value, which a real event does not.
        agrees &= self.scaled[near] != self.scaled[sensor]
        if not agrees.any() or abs(size) > _LARGEST_EVENT:
            return False
        pair = [sensor, near[agrees.argmax()]]
        ranges = distances(model.positions, model.positions)
        ranges /= ranges[sensor, near].mean() + 1e-9
        bump = size * np.exp(-0.5 * ranges[pair].min(axis=0) ** 2)
        shape = matern(ranges / 2, 1.0) + 0.02 * np.eye(len(bump))
        shock = np.outer(bump, bump) * shape / self.level
        self.shock = shock if self.shock is None else self.shock + shock
        self.in_event[pair] = self.examined[pair] = True
        return True

    def _standing(self) -> Floats:
        """How far the filter already holds each sensor from the patch; 0 where that is usual."""
        departures = self.ahead.belief.state.reshape(3, -1).sum(axis=0)
        departures -= np.median(departures)
        usual = np.einsum("lii->i", self.model.layers) + self.model.doubt
        return np.asarray(departures * (departures**2 > _EVENT**2 * usual))


def _alike(moved: Floats, size: float) -> Bools:
    return (moved * size > 0.3 * size**2) & (np.abs(moved) < 3 * abs(size))


def wildness(seen: Screening, offsets: Floats) -> Wildness | None:
    """Clear the sensors that agreed with the field, and note the `offsets` of the others."""
    before = seen.ahead.belief.wildness or Wildness(*np.zeros((5, len(offsets))))
    cleared = seen.in_event.copy()
    cleared[seen.told] = True
    wild = np.isfinite(offsets) & ~cleared
    offset = np.where(wild, offsets, before.offset * ~cleared)
    change = np.abs(offset - before.offset)
    credible = np.maximum(np.abs(offset), np.abs(before.offset)) < 1
    steady = change < 0.5 * np.abs(offset)
    streak = np.where(wild, 1 + steady * before.streak, before.streak * ~cleared)
    # An offset is forgotten between polls, the more slowly the more often it was confirmed.
    faded = before.trust * streak**3 / (1 + streak**3)
    trust = np.where(wild, np.maximum(steady, 0.5 * credible), faded)
    recheck = before.recheck * np.isnan(offsets)
    for sensor in np.flatnonzero(wild & (before.offset == 0)):
        recheck[[sensor, *seen.model.neighbours[sensor, :1]]] = min(change[sensor], 1) ** 2 / 8
    jumps = np.maximum(0.9 * before.jumps, (change * credible * (before.offset != 0)) ** 2 / 16)
    calm = not (offset.any() or recheck.any()) and jumps.max() < 1e-9
    return None if calm else Wildness(offset, trust, streak, recheck, jumps)
