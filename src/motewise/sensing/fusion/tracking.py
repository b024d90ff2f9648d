"""One patch through one round: predict, screen the readings, update, adapt."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.fusion import kalman
from motewise.sensing.fusion.adaptation import Adaptation, Trend
from motewise.sensing.fusion.gating import Outliers, Screening
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.warp import slope, summarise

_LEAST_VOLATILITY = 0.8  # while estimates stand in for readings
_HORIZON, _LOOKAHEAD = 2.0, 1.2  # steps ahead that a poll should also help, and the weight then


class Track(NamedTuple):
    """A patch before the open round's readings."""

    model: Model
    prediction: kalman.Prediction
    adaptation: Adaptation
    outliers: Outliers | None
    """None while no sensor is wild."""
    trend: Trend
    idle: float
    """Steps since the last reading."""


class Update(NamedTuple):
    """A patch after them."""

    model: Model
    state: kalman.Filtered
    adaptation: Adaptation
    outliers: Outliers | None
    trend: Trend
    idle: float


def stationary(model: Model) -> Update:
    """A patch that has seen no reading. The slow layer also holds the error of the means."""
    (slow, middle, fast, _), count = model.layers, len(model.mean_variance)
    covariance = np.asarray(block_diag(slow + np.diag(model.mean_variance), middle, fast), float)
    state = kalman.Filtered.unobserved(kalman.Gaussian(np.zeros(3 * count), covariance))
    return Update(model, state, Adaptation.neutral(count), None, Trend(*np.zeros((2, count))), 0)


def forecast(last: Update, time: float, elapsed: float) -> Track:
    """The round at `time`, `elapsed` seconds on. A gap of any length costs the same."""
    model, state, adaptation, outliers, trend, idle = last
    steps = elapsed / model.scale.step
    decay = model.decay(steps)
    noise = adaptation.noise(model, decay, steps)
    prediction = kalman.predict(state, decay, noise, model.mean_at(time))
    trend = trend.after(kalman.summed(state.mean), min(steps, 1))
    return Track(model, prediction, adaptation, outliers, trend, idle + steps)


def with_margins(track: Track, margins: Floats) -> Track:
    """The track for values that are only estimates, with these 95% `margins` (n).

    Estimates are smoother than readings, so their calm is not believed.
    """
    volatility = max(track.adaptation.volatility, _LEAST_VOLATILITY)
    adaptation = track.adaptation._replace(volatility=volatility)
    mean, covariance = track.prediction.readings
    deviations = margins / (adaptation.width * track.model.unit_at(mean))
    readings = kalman.Gaussian(
        mean, covariance + np.diag(deviations**2 / adaptation.variance_scale)
    )
    return track._replace(
        prediction=track.prediction._replace(readings=readings), adaptation=adaptation
    )


class Prospect(NamedTuple):
    """What a patch's readings would tell, before any is taken."""

    covariance: Floats
    """(n, n): of the readings, each in a unit of its own."""
    unit: Floats
    """(n): the size of that unit."""
    later: Floats | None = None
    """(n, n): the readings' covariance with the field a little later, if there is a model."""


def prospect(track: Track) -> Prospect:
    model, (_, (mean, covariance), cross), wild = track.model, track.prediction, track.outliers
    unit = model.unit_at(mean) * track.adaptation.variance_scale**0.5
    later = _LOOKAHEAD * np.exp(-model.rates * _HORIZON) @ cross.reshape(len(mean), 3, -1)
    if wild:  # a wild sensor tells nothing of the others, and is polled for its own sake
        pairs = np.outer(*[np.where(wild.offset, 1e-6, 1)] * 2)
        own = np.diag(wild.worth_a_poll() * (model.scale.span / unit) ** 2)
        covariance, later = covariance * pairs + own, later * pairs
    return Prospect(covariance, unit, later)


def screen(track: Track, readings: Floats) -> Screening:
    """Which of the patch's `readings` the filter will take."""
    scale = track.adaptation.variance_scale
    return Screening(track.model, track.prediction, scale, track.outliers, readings)


def assimilate(track: Track, readings: Floats) -> tuple[Update, Floats, Bools]:
    """Take `readings` (n; NaN for none).

    Also gives the field's mean, low and high (3, n), and the surprising readings.
    """
    model, prior, adaptation, outliers, trend, idle = track
    seen, (base, span, _) = screen(track, readings), model.scale
    if len(told := seen.told):
        adaptation = adaptation.with_residuals(seen)
        prior, innovation = seen.softened(adaptation.runs)
        state, mean, variance = kalman.update(prior, innovation)
        correction = mean - prior.readings.mean
        if innovation is not seen.innovation:  # an odd reading's own part is no trend
            correction[told] -= seen.warped[told] - mean[told]
        misfit = float(innovation.whitened @ innovation.whitened) / len(told)
        adaptation, idle = adaptation.after(seen, misfit, correction), 0
    else:
        state, mean = kalman.Filtered.unobserved(prior.state), prior.readings.mean
        variance = prior.readings.covariance.diagonal()
    variance = variance * (adaptation.volatility / track.adaptation.noise_scale)
    if idle > 1:
        variance = np.maximum(
            variance, (trend.forecast_margin(model, idle) / adaptation.width) ** 2
        )
    field = base + span * summarise(mean, variance, model.curvature, adaptation.width)
    if np.count_nonzero(bias := adaptation.bias):
        bias = bias * span * slope((field[0] - base) / span, model.curvature)
        field[1] += np.minimum(bias, 0)
        field[2] += np.maximum(bias, 0)
    if outliers or len(told) < seen.heard:
        outliers = (outliers or Outliers.none(len(mean))).after(
            readings, (readings - field[0]) / span, seen.believed(), model.neighbours
        )
    return Update(model, state, adaptation, outliers, trend, idle), field, seen.surprising()
