"""One patch through one round: predict, screen the readings, update, adapt."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.fusion import kalman
from motewise.sensing.fusion.adaptation import Adaptation
from motewise.sensing.fusion.faults.drift import slow_mean
from motewise.sensing.fusion.faults.outliers import Outliers, Screening
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.warp import in_units, slope, summarise


class Track(NamedTuple):
    """A patch before the open round's readings."""

    model: Model
    prediction: kalman.Prediction
    adaptation: Adaptation
    outliers: Outliers | None
    """None while no sensor is wild."""
    slow: Floats
    """(n): the slow mean of each sensor's departure from its cycles, which shows a drift."""


class Update(NamedTuple):
    """A patch after them."""

    model: Model
    state: kalman.Gaussian
    adaptation: Adaptation
    outliers: Outliers | None
    slow: Floats


def stationary(model: Model) -> Update:
    """A patch that has seen no reading. The slow layer also holds the error of the means."""
    slow, middle, fast, _ = model.layers
    covariance = np.asarray(block_diag(slow + np.diag(model.mean_variance), middle, fast), float)
    state = kalman.Gaussian(np.zeros(len(covariance)), covariance)
    return Update(model, state, Adaptation.neutral(len(slow)), None, np.zeros(len(slow)))


def forecast(last: Update, time: float, elapsed: float) -> Track:
    """The round at `time`, `elapsed` seconds on. A gap of any length costs the same."""
    model, state, adaptation, outliers, slow = last
    steps = elapsed / model.scale.step
    decay = model.decay(steps)
    noise = adaptation.noise(model, decay, steps)
    prediction = kalman.predict(state, decay, noise, model.mean_at(time))
    slow = slow_mean(slow, state.mean.reshape(3, -1).sum(axis=0), steps)
    return Track(
        model, prediction, adaptation._replace(idle=adaptation.idle + steps), outliers, slow
    )


def assimilate(track: Track, readings: Floats) -> tuple[Update, Floats, Bools]:
    """Take `readings` (n; NaN for none).

    Also gives the field's mean, low, high and variance (4, n), and the surprising readings.
    """
    model, prior, adaptation, outliers, slow = track
    seen = Screening(model, prior, adaptation.variance_scale, outliers, readings)
    state, mean, variance = prior.state, prior.readings.mean, prior.readings.covariance.diagonal()
    if len(told := seen.told):
        prior, noise = seen.softened(adaptation.runs_after(told, seen.residuals / seen.level**0.5))
        state, mean, variance, misfit = kalman.update(prior, told, seen.warped[told], noise)
        correction = mean - prior.readings.mean
        correction[told] -= seen.warped[told] - mean[told]  # an odd reading's own part is no trend
        adaptation = adaptation.after(seen, misfit / len(told), correction)
    variance = variance * (adaptation.volatility / track.adaptation.noise_scale)
    if adaptation.idle > 1:
        # A calm spell says little of the time after it.
        usual = model.forecast_variance(adaptation.idle) * (1 - 1 / adaptation.idle)
        variance = np.maximum(variance, usual * (2 / adaptation.width) ** 2)
    field = summarise(mean[None], variance[None], np.array([model.curvature]), adaptation.width)
    if np.count_nonzero(bias := adaptation.bias()):
        bias *= slope(field[0, 0], model.curvature)
        field[1, 0] += np.minimum(bias, 0)
        field[2, 0] += np.maximum(bias, 0)
    if outliers or len(told) < seen.heard:
        outliers = seen.outliers_after(
            (readings - model.scale.base) / model.scale.span - field[0, 0]
        )
    field = in_units(field[:, 0], model.scale.base, model.scale.span)
    return Update(model, state, adaptation, outliers, slow), field, seen.surprising()
