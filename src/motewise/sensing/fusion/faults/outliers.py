"""Which of a round's readings are the field's: wild ones are set aside, and events let through."""

from statistics import median
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.error_codes import is_shared
from motewise.sensing.fusion.algebra import whitener
from motewise.sensing.fusion.faults.extremes import MEDIAN_SIZE
from motewise.sensing.fusion.geometry import matern
from motewise.sensing.fusion.kalman import Prediction, with_noise
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.tuning import TUNING
from motewise.sensing.fusion.warp import unwarp, warp

_RULES = TUNING.faults
_SLOW_LAYER, _MIDDLE_LAYER = 0, 1


class Outliers(NamedTuple):
    """About the sensors whose readings are kept from the filter; 0 for the others."""

    offset: Floats
    """Its last reading less the field, in scaled units."""
    trust: Floats
    """The share of that which it is expected to show again: 1 once a reading confirms it."""
    streak: Floats
    """How many readings in a row have shown about that offset."""
    recheck: Floats
    """The variance that one more poll, of it or of a neighbour, would settle."""
    changes: Floats
    """The variance of its offset's recent changes, for one round."""
    age: Floats
    """Rounds since its last reading."""

    def margin(self) -> Floats:
        """Half the 95% interval of each offset."""
        return TUNING.adaptation.first_width * np.sqrt(self.changes * self.age)

    def worth_a_poll(self) -> Floats:
        """The variance that a poll would settle. No offset counts as over the whole range."""
        square = np.minimum(self.offset**2, 1)
        relapse = _RULES.relapse * square / np.maximum(self.streak, 1) ** 2
        drift = (np.minimum(self.changes, square) * (self.streak > 2) + relapse) * (self.age + 1)
        return np.asarray(self.recheck + self.trust * ((1 - self.trust) * square / 4 + drift))


class Screening:
    """The readings that count as the field's, and how far each lies from what the others imply."""

    def __init__(
        self,
        model: Model,
        prior: Prediction,
        scale: float,
        known: Outliers | None,
        readings: Floats,
    ) -> None:
        self.model, self.prior, self.scale, self.known = model, prior, scale, known
        self.told = np.flatnonzero(np.isfinite(readings))
        self.heard, self.warped, count = len(self.told), model.to_warped(readings), len(readings)
        self.innovations = self.warped - prior.readings.mean
        self.calm = True
        self.in_event, self.examined = np.zeros((2, count), bool)
        self.offsets = known.offset if known else np.zeros(count)
        # One or two readings cannot outvote the model, but a run of wild sensors can.
        self.outvoted = self.heard < 3 and np.count_nonzero(self.offsets) > max(1, count / 4)
        self._set_aside_twins(readings)
        while len(self.told):
            self._measure()
            if self.outvoted or (worst := self._worst()) is None:
                break
            sensor, is_wild = worst
            self.examined[sensor] = True
            if not self._admit_event(sensor) and is_wild:
                self.told = self.told[self.told != sensor]

    def surprising(self) -> Bools:
        """The readings that are far from what was expected, be they believed or not."""
        if self.calm and len(self.told) == self.heard:
            return np.zeros(len(self.warped), bool)
        far = np.isfinite(self.warped) & (self.offsets == 0)
        if len(self.told):
            far[self.told] &= self.residuals**2 > self.level * _RULES.surprising**2
        return np.asarray(far | self.in_event & np.isfinite(self.warped) & (self.offsets == 0))

    def softened(self, runs: Floats) -> tuple[Prediction, Floats]:
        """The prior and the readings' noise, once each odd one has variance of its own.

        That is just enough to make it ordinary. Half of it is lasting, and half is white. After
        long `runs` of residuals, it is the sensor's level that has shifted for good.
        """
        prior, squares = self.prior, self.residuals**2 / self.precision
        repeated = np.abs(runs) >= _RULES.shifted_run
        shift = _RULES.shift_share * repeated * squares / self.level
        own = np.maximum(squares / (self.level * _RULES.odd**2) - 1 / self.precision - shift, 0) / 2
        for layer, variances in ((_SLOW_LAYER, shift), (_MIDDLE_LAYER, own)):
            if np.count_nonzero(variances):
                noise = np.zeros(prior.readings.covariance.shape)
                noise[self.told, self.told] = variances
                prior = with_noise(prior, layer, noise)
        return prior, own

    def _set_aside_twins(self, readings: Floats) -> None:
        """Withhold a value far outside the history's range that several sensors send exactly."""
        base, span, _ = self.model.scale
        told = (np.abs(readings - (base + span / 2)) > span).nonzero()[0]
        if len(told) > 1:
            variance = self.prior.readings.covariance.diagonal()[told] * self.scale
            told = told[self.innovations[told] ** 2 > _RULES.wild**2 * variance]
            self.told = np.setdiff1d(self.told, told[is_shared(self.warped[told], told)])

    def _measure(self) -> None:
        """Leave-one-out residuals r = inverse(S) e / sqrt(diag(inverse(S))), and their `level`."""
        told, innovation = self.told, self.innovations[self.told]
        covariance = self.prior.readings.covariance[told][:, told]
        whiten, self.variance = whitener(covariance), covariance.diagonal()
        self.precision = np.einsum("ij,ij->j", whiten, whiten)
        self.residuals = whiten @ innovation @ whiten / np.sqrt(self.precision)
        scores = sorted((self.residuals**2).tolist())
        # One wild reading raises every residual, but no other sensor's own innovation.
        alone = sorted((innovation**2 / self.variance).tolist())
        middle, scale = (len(told) - 1) // 2, self.scale
        self.typical = min(scores[middle], 2 * alone[middle]) / MEDIAN_SIZE**2
        self.level = (
            max(scale, self.typical)
            if len(told) > 1 or self.outvoted
            else _RULES.lone_doubt * scale
        )
        self.level_alone = max(scale, alone[middle] / MEDIAN_SIZE**2)
        self.calm = scores[-1] < self.level * _RULES.still_wild**2
        self.calm &= alone[-1] < self.level_alone * _RULES.event**2

    def _worst(self) -> tuple[int, bool] | None:
        """The sensor that most needs explaining, and whether it is wild unless in an event."""
        if self.calm:
            return None
        told = self.told
        limits = np.where(self.offsets[told], _RULES.still_wild**2, _RULES.wild**2)
        wild = (self.residuals**2 > self.level * limits) & ~self.in_event[told]
        # Sensors in one event excuse each other, so it shows only against the whole patch.
        self.local = self.innovations - median([0.0, *self.innovations[told].tolist()])
        apart = self.local[told] ** 2
        odd = apart > self.level_alone * _RULES.event**2 * self.variance
        if not (suspect := wild | odd & ~self.examined[told]).any():
            return None
        worst = np.argmax(suspect * (1e-9 + apart * self.precision))
        return int(told[worst]), bool(wild[worst])

    def _admit_event(self, sensor: int) -> bool:
        """If a close sensor has moved the same way, let the field move around them both."""
        model, near = self.model, self.model.neighbours[sensor]
        expected = self.prior.readings.mean[near]
        level = unwarp(expected, model.curvature) + self.offsets[near]
        earlier = warp(level, model.curvature) - expected
        moved = np.where(np.isnan(self.local[near]), earlier, self.local[near])
        size = self.local[sensor]
        # A neighbour that joined the event in an earlier round is no longer a surprise.
        agrees = _alike(moved, size) | _alike(self._standing()[near], size)
        # Two sensors that fail alike give the very same value, which a real event does not.
        agrees &= self.warped[near] != self.warped[sensor]
        if not agrees.any() or abs(size) > _RULES.largest_event:
            return False
        pair = [sensor, near[agrees.argmax()]]
        ranges = model.layout.walks()
        ranges /= (spacing := ranges[sensor, near].mean() + 1e-9)
        bump = size * np.exp(-0.5 * ranges[pair].min(axis=0) ** 2)
        bump *= np.isin(model.layout.floors, model.layout.floors[pair])
        shape = matern(model.layout.ranges() / (2 * spacing), 1.0) + _RULES.event_nugget * np.eye(
            len(bump)
        )
        self.prior = with_noise(
            self.prior, _MIDDLE_LAYER, np.outer(bump, bump) * shape / self.level
        )
        self.in_event[pair] = self.examined[pair] = True
        return True

    def _standing(self) -> Floats:
        """How far the filter already holds each sensor from the patch; 0 where that is usual."""
        departures = self.prior.state.mean.reshape(3, -1).sum(axis=0)
        departures -= np.median(departures)
        usual = np.einsum("lii->i", self.model.layers) + self.model.mean_variance
        return np.asarray(departures * (departures**2 > _RULES.event**2 * usual))

    def outliers_after(self, offsets: Floats) -> Outliers | None:
        """Clear the sensors that agreed with the field, and note the `offsets` of the others."""
        before = self.known or Outliers(*np.zeros((6, len(offsets))))
        cleared, was_wild = self.in_event.copy(), before.offset != 0
        cleared[self.told] = True
        wild = np.isfinite(offsets) & ~cleared
        offset = np.where(wild, offsets, before.offset * ~cleared)
        # A change that goes on growing confirms itself too.
        agrees = _alike(offset, before.offset) | (offset * before.offset > 0) & (before.streak > 1)
        streak = np.where(wild, 1 + agrees * before.streak, before.streak * ~cleared)
        # An offset that nothing confirms is soon forgotten, and a huge one is not believed at all.
        trust = np.where(streak > 1, 1, np.where(wild, np.abs(offset) < 1, before.trust) / 2)
        recheck = before.recheck * np.isnan(offsets)
        for sensor in np.flatnonzero(wild & ~was_wild):
            near = [sensor, *self.model.neighbours[sensor, :1]]
            recheck[near] = _RULES.recheck_share * min(offset[sensor] ** 2, 1)
        change = (offset - before.offset) ** 2 * was_wild / (before.age + 1)
        fading = _RULES.change_memory * before.changes
        changes = np.where(wild, np.maximum(fading, change), before.changes * ~cleared)
        if not (offset.any() or recheck.any()):
            return None
        return Outliers(
            offset, trust * ~cleared, streak, recheck, changes, (before.age + 1) * ~wild
        )


def _alike(moved: Floats, size: Floats | float) -> Bools:
    least, most = _RULES.alike
    return (moved * size > least * size**2) & (np.abs(moved) < most * np.abs(size))
