"""Innovation gating: wild readings are set aside, and real events are let through."""

from statistics import median

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.error_codes import is_listed, is_shared
from motewise.sensing.fusion import kalman
from motewise.sensing.fusion.faults.extremes import MEDIAN_SIZE
from motewise.sensing.fusion.faults.outliers import Outliers, alike
from motewise.sensing.fusion.geometry import matern
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.tuning import TUNING
from motewise.sensing.fusion.warp import unwarp, warp

_RULES = TUNING.faults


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
        many_are_wild = np.count_nonzero(self.offsets) > max(1, _RULES.outvoting * len(readings))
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
            far[self.told] = self.innovation.residuals**2 > self.level * _RULES.surprising**2
        far |= self.in_event
        far &= np.isfinite(self.readings) & (self.offsets == 0)
        return far

    def softened(self, runs: Floats) -> tuple[kalman.Prediction, kalman.Innovation]:
        """The prediction and the innovation, once each odd reading has variance of its own.

        That is just enough to make it ordinary. Half of it is lasting, and half is white. After
        long `runs` (n) of residuals, it is the sensor's level that has shifted for good.
        """
        prior, (told, _, _, precision, residuals) = self.prior, self.innovation
        shifted = np.abs(runs[told]) >= _RULES.shifted_run
        if self._largest < self.level * _RULES.odd**2 and not np.count_nonzero(shifted):
            return prior, self.innovation
        squares = residuals**2 / (precision * self.level)
        shift = _RULES.shift_share * shifted * squares
        own = np.maximum(squares / _RULES.odd**2 - 1 / precision - shift, 0) / 2
        for layer, variances in ((kalman.SLOW, shift), (kalman.MIDDLE, own)):
            if variances.any():
                noise = np.zeros(prior.readings.covariance.shape)
                noise[told, told] = variances
                prior = kalman.with_noise(prior, layer, noise)
        return prior, kalman.innovate(prior, told, self.errors[told], own)

    def _drop_twins(self, known: Outliers | None) -> None:
        """Withhold what several sensors send exactly, if it is far out or may be a code."""
        base, span, _ = self.model.scale
        far = np.abs(self.readings - (base + span / 2)) > (0.5 + _RULES.twin_margin) * span
        if (far := far | is_listed(self.readings)).any():
            variance = self.prior.readings.covariance.diagonal() * self.scale
            sensors = np.flatnonzero(far & (self.errors**2 > _RULES.odd**2 * variance))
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
        self.typical = min(squares[middle], 2 * alone[middle]) / MEDIAN_SIZE**2
        is_lone = len(told) == 1 and not self.outvoted
        self.level = _RULES.lone_doubt * self.scale if is_lone else max(self.scale, self.typical)
        self._largest = squares[-1]
        self._event_square = max(self.scale, alone[middle] / MEDIAN_SIZE**2) * _RULES.event**2
        self.is_calm = squares[-1] < self.level * _RULES.still_wild**2
        self.is_calm &= alone[-1] < self._event_square

    def _examine_worst(self, examined: Bools) -> bool:
        """Admit or drop the reading that most needs explaining; False if none does."""
        told, _, _, precision, residuals = self.innovation
        limits = np.where(self.offsets[told], _RULES.still_wild**2, _RULES.wild**2)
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
        agrees = alike(np.where(np.isnan(moves[near]), last - expected, moves[near]), size)
        # A neighbour that joined the event in an earlier round is no longer a surprise.
        held = kalman.summed(self.prior.state.mean)
        held -= np.median(held)
        held *= held**2 > _RULES.event**2 * (model.variances.sum(axis=0) + model.mean_variance)
        agrees |= alike(held[near], size)
        # Two sensors that fail alike give the very same value, which a real event does not.
        agrees &= self.readings[near] != self.readings[sensor]
        is_event = agrees.any() and abs(size) <= _RULES.largest_event
        return int(near[agrees.argmax()]) if is_event else None

    def _admit_event(self, pair: list[int], size: float) -> None:
        """Let the field move by about `size` around two sensors, on their floors."""
        layout, walks = self.model.layout, self.model.layout.walks()
        spacing = walks[pair[0], self.model.neighbours[pair[0]]].mean() + 1e-9
        bump = size * np.exp(-0.5 * (walks[pair].min(axis=0) / spacing) ** 2)
        bump *= np.isin(layout.floors, layout.floors[pair])
        shape = matern(layout.ranges() / (2 * spacing), 1.0)
        shape += _RULES.event_nugget * np.eye(len(bump))
        noise = np.outer(bump, bump) * shape / self.level
        self.prior, self.in_event[pair] = kalman.with_noise(self.prior, kalman.MIDDLE, noise), True
