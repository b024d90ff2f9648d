"""From stored rounds to a patch's model, with its filter brought up to the present.

The model is sketched from moments while readings are few, and then fitted by stochastic EM.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import prev_fast_len

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.readings.error_codes import find_error_codes
from motewise.readings.rounds import regrid
from motewise.sensing.fusion.fitting.covariance import SmoothForm, refine
from motewise.sensing.fusion.fitting.locating import locate
from motewise.sensing.fusion.fitting.moments import TINY, Moments, levels_and_offsets, moments
from motewise.sensing.fusion.gating import FIRST_WIDTH
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.model import Model, Scale
from motewise.sensing.fusion.seasons import fit_cycles, supported_frequencies, waves
from motewise.sensing.fusion.smoother import cut_bands, density, fill_by_bands, mix
from motewise.sensing.fusion.tracking import Track, assimilate, forecast, stationary
from motewise.sensing.fusion.warp import STRAIGHT, slope, warp
from motewise.sensing.quality.noise import lone_noise
from motewise.sensing.quality.offset import own_levels
from motewise.sensing.quality.spike import outliers
from motewise.sensing.quality.stuck import PROVEN, Repeats

_LONGEST_GAP = 6  # steps; a longer break is cut to this
_FAST_STEPS = 2.0  # the fast layer's time scale
_SLOW_HISTORIES, _SLOW_STEPS = 0.75, 50.0  # the slow layer's in lengths of history, and its least
_SKETCH_RATES = 1 / np.array([1000, 12, 2])  # of a sketch's three layers
_CURVATURES = STRAIGHT, 0.5, 1.5, 4.0, 10.0, 25.0  # of the warps that are tried
_CURVATURE_PENALTY = 0.01  # nats a reading, for each unit of log(1 + curvature)
_OWN_SPREAD = 0.8  # the weight of a sensor's variance against the patch's, for the warp
_CURVATURE_SHARE = 0.6  # of the likeliest, which is too strong for a squared error
_PASSES, _GAP_PASSES = 5, 6  # of stochastic EM, and more times the share of gaps
_STEPS = 4  # on the smooth form in each pass
_SWEEPS = 15  # of the solver that fills the gaps
_HORIZON_PRIOR = 30.0  # the weight of the model against its errors over long lags
_PAIRS = 20_000  # of readings, that test the model at each lag
HORIZON_MARGIN = 1.25  # on the variance of those errors, which were seen in the fit

FEWEST_ROUNDS = 8  # for a full fit; fewer are only sketched from their moments
SKETCH_READINGS = 40  # a patch with fewer is sketched from the whole network's moments
_REPLAYED_ROUNDS = 100  # the most that a new filter is run over
_REPLAYED_READINGS = 30  # a sensor, which are enough for that


def _unheard_floors(layout: SensorLayout, grid: Floats, levels: Floats) -> Floats:
    """(n, n): the covariance of the levels of floors that have had no reading."""
    unheard = ~np.isin(layout.floors, layout.floors[np.isfinite(grid).any(axis=0)])
    return np.asarray(
        layout.together() * unheard * (levels**2 @ ~unheard) / max((~unheard).sum(), 1)
    )


def sketch_moments(times: Floats, readings: Floats, scale: Scale) -> Moments:
    """Those of the scaled `readings`, in a sketch's layers."""
    grid = regrid(times, (readings - scale.base) / scale.span, _LONGEST_GAP, scale.step).values
    return moments(grid, np.append(_SKETCH_RATES, np.inf))


def sketch_model(
    layout: SensorLayout, readings: Floats, scale: Scale, levels: Floats, rough: Moments
) -> Model:
    """A model from `sketch_moments` alone, while readings are few. The filter learns the means.

    `levels` (n) are differences between the sensors that say nothing of how the field varies.
    """
    form, levels = SmoothForm(layout, rough), levels / scale.span
    layers = form.layers()
    layers[0] += form.static + _unheard_floors(layout, readings, levels)
    return Model(
        scale, layout, 0, STRAIGHT, np.empty(0), (rough.mean + levels)[None], _SKETCH_RATES, layers,
        0 * levels, np.array([HORIZON_MARGIN]),
    )  # fmt: skip


def fit_model(
    layout: SensorLayout, times: Floats, readings: Floats, scale: Scale, levels: Floats
) -> Model:
    """Fit a patch's readings (rounds, n), which may have any gaps, by stochastic EM."""
    times, grid, *_ = regrid(times, (readings - scale.base) / scale.span, _LONGEST_GAP, scale.step)
    frequencies = supported_frequencies(times, scale.step)
    if len(grid) > 1000:  # the cosine transform is slow at awkward lengths
        kept = prev_fast_len(len(grid), real=True)
        times, grid = times[-kept:], grid[-kept:]
    curvature, levels = _best_curvature(grid), levels / scale.span
    middle = np.nanmean(grid - levels)
    levels = warp(middle + levels, curvature) - warp(np.asarray(middle), curvature)
    slowest = max(_SLOW_HISTORIES * len(grid), _SLOW_STEPS)
    rates = 1 / np.geomspace(slowest, _FAST_STEPS, 3)
    rounds, design = warp(grid, curvature) - levels, waves(times, frequencies)
    rough = moments(rounds, every := np.append(rates, np.inf))
    angles = frequencies * scale.step
    layers, cycle = _stochastic_em(SmoothForm(layout, rough), rounds, design, every, angles)
    own = 1 / np.diagonal(np.linalg.inv(layers.sum(axis=0)))
    unsure = 1 / (1 / rough.static + np.isfinite(grid).sum(axis=0) / own)
    unsure += _unheard_floors(layout, grid, levels).diagonal()
    horizons = _horizons(rounds - design @ cycle, every, layers.diagonal(0, 1, 2))
    cycle[0] += levels
    return Model(
        scale, layout, len(grid), curvature, frequencies, cycle, rates, layers, unsure,
        horizons,
    )  # fmt: skip


def _horizons(rest: Floats, rates: Floats, variances: Floats) -> Floats:
    """`Model.horizons`, from the 95% quantile of the changes, since real ones have heavy tails."""
    factors, stride = [], rest.size // _PAIRS + 1
    for lag in 2 ** np.arange((len(rest) // 3).bit_length()):
        expected = 2 * (1 - np.exp(-rates * lag)) @ variances
        squares = (rest[lag::stride] - rest[:-lag:stride]) ** 2 / expected
        squares = np.append(squares[np.isfinite(squares)], 0)
        share = len(squares) / (len(squares) + _HORIZON_PRIOR)
        factors.append(share * np.quantile(squares, 0.95) / 1.96**2 + 1 - share)
    return np.multiply(factors, HORIZON_MARGIN)


def _best_curvature(grid: Floats) -> float:
    """The warp under which the sensors' departures from each round's level are likeliest."""
    rounds = grid[np.isfinite(grid).sum(axis=1) > 1]
    rounds = rounds[:: len(rounds) // 1000 + 1]
    seen = np.isfinite(rounds)
    counts = seen.sum(axis=0)
    if counts.sum() < 3 * len(counts):
        return STRAIGHT
    scores = []
    for curvature in _CURVATURES:
        warped = warp(rounds, curvature)
        squares = np.nansum((warped - np.add.outer(*levels_and_offsets(warped))) ** 2, axis=0)
        pooled = squares.sum() / counts.sum()
        variance = pooled + _OWN_SPREAD * (squares / np.maximum(counts, 1) - pooled)
        stretch = np.log(slope(rounds[seen], curvature)).sum()
        scores.append(-(counts @ np.log(variance + TINY) / 2 + stretch) / counts.sum())
    best = np.argmax(scores - _CURVATURE_PENALTY * np.log1p(_CURVATURES))
    return _CURVATURE_SHARE * _CURVATURES[best]


def _stochastic_em(
    form: SmoothForm, rounds: Floats, design: Floats, rates: Floats, angles: Floats
) -> tuple[Floats, Floats]:
    """The layers and the cycles, by turns of drawing the gaps and fitting the completed rounds.

    `design` holds the cycles' waves, which turn by `angles` a step.
    """
    gaps, bands, random = np.isnan(rounds), cut_bands(len(rounds), rates), np.random.default_rng(0)
    filled = np.where(gaps, np.add.outer(*levels_and_offsets(rounds)), rounds)
    means, cycle = len(rounds) * form.static, fit_cycles(design, filled, None)
    passes, scatter = _PASSES + int(_GAP_PASSES * gaps.mean()), np.zeros(())
    for turn in range(passes):
        if gaps.any():
            base = design[:, 1:] @ cycle[1:] + cycle[0].mean()
            spectra = np.concatenate([means[None], bands.spectra(form.layers())])
            filled = base + fill_by_bands(filled - base, gaps, bands, spectra, random, _SWEEPS)
        fresh = bands.scatter(filled - design @ cycle)
        # Averaging the last draws takes their noise out of the fit.
        scatter = fresh if turn < passes - 2 else (scatter + fresh) / 2
        for _ in range(_STEPS):
            form.improve(bands, scatter)
        cycle = fit_cycles(design, filled, mix(density(angles, rates), form.layers()))
    return refine(form.layers(), bands, scatter), cycle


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
    def pooled(self) -> tuple[Floats, Moments]:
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
        return sketch_model(layout, typical, scale, levels[sensors], pooled)
    levels, noise = own_levels(layout.floors, typical), lone_noise(typical)
    quiet = np.where(noise > 0, np.nan, typical)
    busy = np.isfinite(quiet).any(axis=1)
    times, quiet = data.times[busy], quiet[busy]
    if thorough and len(times) >= FEWEST_ROUNDS and count >= len(sensors):
        model = fit_model(locate(layout, quiet), times, quiet, scale, levels)
    else:
        rough = sketch_moments(times, quiet - levels, scale)
        model = sketch_model(layout, quiet, scale, levels, rough)
    model.layers[3] += np.diag((noise / model.unit_at(model.cycle[0])) ** 2)
    return model
