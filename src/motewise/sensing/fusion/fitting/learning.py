"""From stored rounds to a patch's model, with its filter brought up to the present."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.readings.error_codes import find_error_codes
from motewise.sensing.fusion.fitting.fit import fit_model, sketch_model, sketch_moments
from motewise.sensing.fusion.fitting.locating import locate
from motewise.sensing.fusion.fitting.moments import Moments
from motewise.sensing.fusion.gating import FIRST_WIDTH
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.model import Model, Scale
from motewise.sensing.fusion.tracking import Track, assimilate, forecast, stationary
from motewise.sensing.quality.noise import lone_noise
from motewise.sensing.quality.offset import own_levels
from motewise.sensing.quality.spike import outliers
from motewise.sensing.quality.stuck import PROVEN, Repeats

FEWEST_ROUNDS = 8  # for a full fit; fewer are only sketched from their moments
SKETCH_READINGS = 40  # a patch with fewer is sketched from the whole network's moments
_REPLAYED_ROUNDS = 100  # the most that a new filter is run over
_REPLAYED_READINGS = 30  # a sensor, which are enough for that


@dataclass(frozen=True)
class Training:
    """Rounds to learn from."""

    layout: SensorLayout
    times: Floats
    readings: Floats
    """What a filter would have been given: all but error codes and runs known to be stuck."""
    typical: Floats
    """What is fitted: without whole stuck runs, and without outliers."""
    scale: Scale

    @cached_property
    def pooled(self) -> tuple[Floats, tuple[float, Moments]]:
        """`own_levels`, and the `sketch_moments` of all sensors, for patches with few readings."""
        levels, heard = own_levels(self.layout.floors, self.typical), np.isfinite(self.typical)
        busy, rest = heard.any(axis=1), (self.typical - levels)[:, heard.any(axis=0)]
        return levels, sketch_moments(self.times[busy], rest[busy], self.scale)


def training_rounds(
    layout: SensorLayout, rows: Floats, now: float, stuck_after: int
) -> Training | None:
    """What to learn from in `rows` of a time and each reading; None if nothing ever varied."""
    # The first rounds of a center without history had no context to show their codes.
    times, readings = rows[:, 0], np.where(find_error_codes(rows[:, 1:]), np.nan, rows[:, 1:])
    _, marks = Repeats.none(len(layout.floors)).after(readings, stuck_after)
    typical, readings[marks == PROVEN] = np.where(marks, np.nan, readings), np.nan
    typical[outliers(layout, typical)] = np.nan
    seen = np.isfinite(typical)
    values = typical[seen]
    if not len(values) or values.min() == values.max():
        return None
    base, top = np.quantile(values, [0.001, 0.999])
    span = float(top - base or np.ptp(values))
    busy = np.isfinite(readings).any(axis=1)
    step = np.median(np.diff(times[busy])) if busy.sum() > 1 else now - times[busy][0]
    scale = Scale(float(base), span, float(step))
    return Training(layout, times[busy], readings[busy], typical[busy], scale)


def learn(data: Training, sensors: Ints, now: float, thorough: bool) -> Track:
    """Fit the patch of these `sensors`, or only sketch it, and replay its latest rounds."""
    model, readings = _fit(data, sensors, thorough), data.readings[:, sensors]
    counts = np.isfinite(readings).sum(axis=1)
    times, readings, counts = data.times[counts > 0], readings[counts > 0], counts[counts > 0]
    replayed = np.cumsum(counts[::-1]) <= _REPLAYED_READINGS * len(sensors)
    first = len(times) - min(int(replayed.sum()), _REPLAYED_ROUNDS)
    done, last = stationary(model), times[first] if len(times) else now
    for time, row in zip(times[first:], readings[first:], strict=True):
        checkpoint()
        done, last = assimilate(forecast(done, time, time - last), row)[0], time
    # The model was fitted to these very rounds, so their calm proves little, unless they are
    # mostly gaps: then it owes more to its cautious priors.
    least = np.isfinite(data.typical[:, sensors]).mean() if model.rounds else 1.0
    wary = done.adaptation._replace(
        volatility=max(done.adaptation.volatility, float(least)),
        width=FIRST_WIDTH,
    )
    return forecast(done._replace(adaptation=wary), now, now - last)


def _fit(data: Training, sensors: Ints, thorough: bool) -> Model:
    """A patch's model. A lone noisy sensor is added afterwards, or all would seem noisy."""
    layout, typical, scale = data.layout.take(sensors), data.typical[:, sensors], data.scale
    if (count := np.isfinite(typical).sum()) < SKETCH_READINGS:
        levels, pooled = data.pooled
        return sketch_model(layout, typical, scale, levels[sensors], *pooled)
    levels, noise = own_levels(layout.floors, typical), lone_noise(typical)
    quiet = np.where(noise > 0, np.nan, typical)
    busy = np.isfinite(quiet).any(axis=1)
    times, quiet = data.times[busy], quiet[busy]
    if thorough and len(times) >= FEWEST_ROUNDS and count >= len(sensors):
        model = fit_model(locate(layout, quiet), times, quiet, scale, levels)
    else:
        rough = sketch_moments(times, quiet - levels, scale)
        model = sketch_model(layout, quiet, scale, levels, *rough)
    model.layers[3] += np.diag((noise / model.unit_at(model.cycle[0])) ** 2)
    return model
