"""Innovation gating: wild readings are kept from the filter, and real events are let through.

Sizes are in standard deviations of a reading's residual, given all else that is known.
"""

from statistics import median
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.error_codes import is_listed, is_shared
from motewise.sensing.fusion import kalman
from motewise.sensing.fusion.layout import matern
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.warp import unwarp, warp

FIRST_WIDTH = 2.2  # deviations in half a 95% interval, until the residuals show better
ODD = 3.5  # past which a reading counts for less
_SURPRISING = 4.0  # past which it is polled again at once
WILD, _STILL_WILD = 7.0, 4.0  # past which it is withheld, and within which it must come back
_MEDIAN_SQUARE = 0.6745**2  # of a standard normal
SHIFTED_RUN = 6.0  # a run of residuals past which a sensor's level has shifted
_SHIFT_SHARE = 0.5  # of the squared residual, that the slow layer then takes
_LONE_DOUBT = 4.0  # on the variance that a round's only reading is judged by
_TWIN_MARGIN = 0.25  # ranges outside the history's, past which a shared value is wild
_BRIEF_STREAK = 3  # readings, up to which the senders of such a value recover together
_OUTVOTING = 0.25  # the share of wild sensors past which one or two readings are believed
_EVENT = 4.0  # given the past alone, past which a reading may be part of an event
_AGREEMENT = 0.3, 3.0  # a neighbour bears an event out by moving this many times as far
_EVENT_NUGGET = 0.02  # of the bump in covariance that makes room for an event
_LARGEST_EVENT = 100.0  # in ranges of the whole history
_RELAPSE = 0.1  # the chance a round that a change ends, over its readings squared
_RECHECK_SHARE = 0.125  # of a new offset's square, that a poll near it is worth
_CHANGE_MEMORY = 0.7  # of the variance of a wild sensor's changes


class Outliers(NamedTuple):
    """One entry a sensor of a patch; 0 for those that are not wild."""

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
    reading: Floats
    """That reading."""

    @classmethod
    def none(cls, count: int) -> "Outliers":
        return cls(*np.zeros((len(cls._fields), count)))

    def margin(self) -> Floats:
        """Half the 95% interval of each offset."""
        return FIRST_WIDTH * np.sqrt(self.changes * self.age)

    def worth_a_poll(self) -> Floats:
        """The variance that a poll would settle. No offset counts as over the whole range."""
        square = np.minimum(self.offset**2, 1)
        relapse = _RELAPSE * square / np.maximum(self.streak, 1) ** 2
        # One poll would show whether all the twins have recovered.
        twins = (self.reading[:, None] == self.reading).sum(axis=1)
        relapse *= np.where(self.streak <= _BRIEF_STREAK, np.maximum(twins, 1), 1)
        drift = (np.minimum(self.changes, square) * (self.streak > 2) + relapse) * (self.age + 1)
        return np.asarray(self.recheck + self.trust * ((1 - self.trust) * square / 4 + drift))

    def after(
        self, readings: Floats, offsets: Floats, believed: Bools, neighbours: Ints
    ) -> "Outliers | None":
        """After a round's `readings`, which lie `offsets` from the field; None if all is well."""
        was_wild, wild = self.offset != 0, np.isfinite(readings) & ~believed
        # Sensors that have just failed with one and the same value also recover together.
        twins = np.isin(self.reading, self.reading[was_wild & believed])
        kept = ~(believed | twins & ~wild & (self.streak <= _BRIEF_STREAK))
        offset = np.where(wild, offsets, self.offset * kept)
        # A change that goes on growing confirms itself too.
        grows = (offset * self.offset > self.offset**2) & (self.streak > 1)
        agrees = _agree(offset, self.offset) | grows
        streak = np.where(wild, 1 + agrees * self.streak, self.streak * kept)
        # An offset that nothing confirms is soon forgotten, and a huge one is not believed at all.
        trust = np.where(streak > 1, 1, np.where(wild, np.abs(offset) < 1, self.trust) / 2) * kept
        recheck = self.recheck * np.isnan(readings)
        for sensor in np.flatnonzero(wild & ~was_wild):
            near = [sensor, *neighbours[sensor, :1]]
            recheck[near] = _RECHECK_SHARE * min(offset[sensor] ** 2, 1)
        if not (offset.any() or recheck.any()):
            return None
        change = (offset - self.offset) ** 2 * was_wild / (self.age + 1)
        fading = _CHANGE_MEMORY * self.changes
        changes = np.where(wild, np.maximum(fading, change), self.changes * kept)
        reading = np.where(wild, readings, self.reading * kept)
        return Outliers(offset, trust, streak, recheck, changes, (self.age + 1) * ~wild, reading)


def _agree(moved: Floats, size: Floats | float) -> Bools:
    """Whether each has `moved` the same way as `size`, and about as far."""
    least, most = _AGREEMENT
    return (moved * size > least * size**2) & (np.abs(moved) < most * np.abs(size))


class Screening:
    """Which of a patch's `readings` (n; NaN for none) count as the field's.

    The worst reading is examined, and either dropped or borne out by a neighbour, until the rest
    are ordinary. `scale` is the factor on the prediction's variances.
    """

    prior: kalman.Prediction
    """With room for any event."""
    innovation: kalman.Innovation
    """Of the readings that are `told` to the filter, if there are any."""
    typical: float
    """The residuals' variance, by their median."""
    level: float
    """The variance that they are judged by: `typical`, but at least `scale`."""

    def __init__(
        self, model: Model, prior: kalman.Prediction, scale: float, known: Outliers | None,
        readings: Floats,
    ) -> None:  # fmt: skip
        self.model, self.prior, self.scale, self.readings = model, prior, scale, readings
        self.told = np.isfinite(readings).nonzero()[0]
        self.heard, self.warped = len(self.told), model.to_warped(readings)
        self.errors = self.warped - prior.readings.mean
        self.in_event, self.is_calm = np.zeros(len(readings), bool), True
        self.offsets = known.offset if known else np.zeros(len(readings))
        # One or two readings cannot outvote the model, but a run of wild sensors can.
        many_are_wild = np.count_nonzero(self.offsets) > max(1, _OUTVOTING * len(readings))
        self.outvoted = self.heard < 3 and many_are_wild
        if known or len(set(readings[self.told].tolist())) < self.heard:
            self._drop_twins(known)
        examined = self.in_event.copy()
        while len(self.told):
            self._measure()
            if self.is_calm or self.outvoted or not self._examine_worst(examined):
                break

    def believed(self) -> Bools:
        """The sensors that agree with the field, or are in an event."""
        believed = self.in_event.copy()
        believed[self.told] = True
        return believed

    def surprising(self) -> Bools:
        """The readings that are newly far from what was expected, be they believed or not."""
        if self.is_calm and len(self.told) == self.heard:
            return self.in_event
        far = np.ones(len(self.readings), bool)
        if len(self.told):
            far[self.told] = self.innovation.residuals**2 > self.level * _SURPRISING**2
        far |= self.in_event
        far &= np.isfinite(self.readings) & (self.offsets == 0)
        return far

    def softened(self, runs: Floats) -> tuple[kalman.Prediction, kalman.Innovation]:
        """The prediction and the innovation, once each odd reading has variance of its own.

        That is just enough to make it ordinary. Half of it is lasting, and half is white. After
        long `runs` (n) of residuals, it is the sensor's level that has shifted for good.
        """
        prior, (told, _, _, precision, residuals) = self.prior, self.innovation
        shifted = np.abs(runs[told]) >= SHIFTED_RUN
        if self._largest < self.level * ODD**2 and not np.count_nonzero(shifted):
            return prior, self.innovation
        squares = residuals**2 / (precision * self.level)
        shift = _SHIFT_SHARE * shifted * squares
        own = np.maximum(squares / ODD**2 - 1 / precision - shift, 0) / 2
        for layer, variances in ((kalman.SLOW, shift), (kalman.MIDDLE, own)):
            if variances.any():
                noise = np.zeros(prior.readings.covariance.shape)
                noise[told, told] = variances
                prior = kalman.with_noise(prior, layer, noise)
        return prior, kalman.innovate(prior, told, self.errors[told], own)

    def _drop_twins(self, known: Outliers | None) -> None:
        """Withhold what several sensors send exactly, if it is far out or may be a code."""
        base, span, _ = self.model.scale
        far = np.abs(self.readings - (base + span / 2)) > (0.5 + _TWIN_MARGIN) * span
        if (far := far | is_listed(self.readings)).any():
            variance = self.prior.readings.covariance.diagonal() * self.scale
            sensors = np.flatnonzero(far & (self.errors**2 > ODD**2 * variance))
            earlier = np.flatnonzero(self.offsets)
            values = np.append(self.readings[sensors], known.reading[earlier] if known else [])
            shared = is_shared(values, np.append(sensors, earlier))[: len(sensors)]
            self.told = np.setdiff1d(self.told, sensors[shared])

    def _measure(self) -> None:
        told, errors, middle = self.told, self.errors[self.told], (len(self.told) - 1) // 2
        self.innovation = kalman.innovate(self.prior, told, errors)
        self._variance = self.prior.readings.covariance.diagonal()[told]
        squares = sorted((self.innovation.residuals**2).tolist())
        # One wild reading raises every residual, but no other sensor's own error.
        alone = sorted((errors * errors / self._variance).tolist())
        self.typical = min(squares[middle], 2 * alone[middle]) / _MEDIAN_SQUARE
        is_lone = len(told) == 1 and not self.outvoted
        self.level = _LONE_DOUBT * self.scale if is_lone else max(self.scale, self.typical)
        self._largest = squares[-1]
        self._event_square = max(self.scale, alone[middle] / _MEDIAN_SQUARE) * _EVENT**2
        self.is_calm = squares[-1] < self.level * _STILL_WILD**2
        self.is_calm &= alone[-1] < self._event_square

    def _examine_worst(self, examined: Bools) -> bool:
        """Admit or drop the reading that most needs explaining; False if none does."""
        told, _, _, precision, residuals = self.innovation
        limits = np.where(self.offsets[told], _STILL_WILD**2, WILD**2)
        wild = (residuals**2 > self.level * limits) & ~self.in_event[told]
        # Sensors in one event excuse each other, so it shows only against the whole patch.
        moves = self.errors - median([0.0, *self.errors[told].tolist()])
        apart = moves[told] ** 2
        odd = (apart > self._event_square * self._variance) & ~(examined | self.in_event)[told]
        if not (wild | odd).any():
            return False
        worst = np.argmax((wild | odd) * (1e-9 + apart * precision))
        examined[sensor := told[worst]] = True
        if (witness := self._witness(sensor, moves)) is not None:
            self._admit_event([sensor, witness], moves[sensor])
        elif wild[worst]:
            self.told = np.delete(told, worst)
        return True

    def _witness(self, sensor: int, moves: Floats) -> int | None:
        """The closest sensor that has moved as this one has, in this round or before."""
        model, near, size = self.model, self.model.neighbours[sensor], moves[sensor]
        expected = self.prior.readings.mean[near]
        last = warp(unwarp(expected, model.curvature) + self.offsets[near], model.curvature)
        agrees = _agree(np.where(np.isnan(moves[near]), last - expected, moves[near]), size)
        # A neighbour that joined the event in an earlier round is no longer a surprise.
        held = kalman.summed(self.prior.state.mean)
        held -= np.median(held)
        held *= held**2 > _EVENT**2 * (model.variances.sum(axis=0) + model.mean_variance)
        agrees |= _agree(held[near], size)
        # Two sensors that fail alike give the very same value, which a real event does not.
        agrees &= self.readings[near] != self.readings[sensor]
        is_event = agrees.any() and abs(size) <= _LARGEST_EVENT
        return int(near[agrees.argmax()]) if is_event else None

    def _admit_event(self, pair: list[int], size: float) -> None:
        """Let the field move by about `size` around two sensors, on their floors."""
        layout, walks = self.model.layout, self.model.layout.walks()
        spacing = walks[pair[0], self.model.neighbours[pair[0]]].mean() + 1e-9
        bump = size * np.exp(-0.5 * (walks[pair].min(axis=0) / spacing) ** 2)
        bump *= np.isin(layout.floors, layout.floors[pair])
        shape = matern(layout.ranges() / (2 * spacing), 1.0)
        shape += _EVENT_NUGGET * np.eye(len(bump))
        noise = np.outer(bump, bump) * shape / self.level
        self.prior, self.in_event[pair] = kalman.with_noise(self.prior, kalman.MIDDLE, noise), True
