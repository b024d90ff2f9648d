"""A patch's model from its history: sketched from moments, or fitted by stochastic EM."""

import numpy as np
from scipy.fft import prev_fast_len

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.fitting.covariance import Shapes, SmoothForm, refine
from motewise.sensing.fusion.fitting.moments import TINY, Moments, levels_and_offsets, moments
from motewise.sensing.fusion.fitting.spectrum import cut_bands, density, fill_gaps, mix
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.model import Model, Origin, Scale
from motewise.sensing.fusion.seasons import fit_cycles, supported_frequencies, waves
from motewise.sensing.fusion.tuning import TUNING
from motewise.sensing.fusion.warp import STRAIGHT, slope, warp

_RULES = TUNING.fit
_UNTESTED = np.array([_RULES.horizon_margin])
_SKETCH_RATES = 1 / np.array(_RULES.sketch_steps, float)
_PAIRS = 20_000  # of readings, that test the model at each lag


def _static(shapes: Shapes, variance: float) -> Floats:
    """The prior covariance of the sensors' means."""
    local = np.tensordot(shapes.shares, shapes.matrices[:-1], 1)
    return np.asarray(variance * (local + _RULES.nugget_share * np.eye(len(local)) + 1))


def _unheard_floors(layout: Layout, grid: Floats, levels: Floats) -> Floats:
    """(n, n): the covariance of the levels of floors that have had no reading."""
    unheard = ~np.isin(layout.floors, layout.floors[np.isfinite(grid).any(axis=0)])
    return np.asarray(
        layout.together() * unheard * (levels**2 @ ~unheard) / max((~unheard).sum(), 1)
    )


def sketch_moments(times: Floats, readings: Floats, scale: Scale) -> tuple[float, Moments]:
    """The mean of the scaled `readings`, and their variances in a sketch's layers."""
    _, grid = _on_grid(times, (readings - scale.base) / scale.span, scale.step)
    return float(np.nanmean(grid)), moments(grid, np.append(_SKETCH_RATES, np.inf))


def sketch_model(
    layout: Layout, readings: Floats, scale: Scale, levels: Floats, mean: float, rough: Moments
) -> Model:
    """A model from `sketch_moments` alone, while readings are few. The filter learns the means.

    `levels` (n) are differences between the sensors that say nothing of how the field varies.
    """
    shapes, levels = Shapes.of(layout), levels / scale.span
    layers = SmoothForm.guess(shapes, rough.local, rough.common).layers()
    layers[0] += _static(shapes, rough.static) + _unheard_floors(layout, readings, levels)
    return Model(
        scale, layout, 0, STRAIGHT, np.empty(0), (mean + levels)[None], _SKETCH_RATES, layers,
        0 * levels, _UNTESTED, _origin((readings - scale.base) / scale.span),
    )  # fmt: skip


def fit_model(
    layout: Layout, times: Floats, readings: Floats, scale: Scale, levels: Floats
) -> Model:
    """Fit a patch's readings (rounds, n), which may have any gaps, by stochastic EM."""
    times, grid = _on_grid(times, (readings - scale.base) / scale.span, scale.step)
    frequencies = supported_frequencies(times, scale.step)
    if len(grid) > 1000:  # the cosine transform is slow at awkward lengths
        kept = prev_fast_len(len(grid), real=True)
        times, grid = times[-kept:], grid[-kept:]
    curvature, levels = _best_curvature(grid), levels / scale.span
    middle = np.nanmean(grid - levels)
    levels = warp(middle + levels, curvature) - warp(np.asarray(middle), curvature)
    slowest = max(_RULES.slow_histories * len(grid), _RULES.slow_steps)
    rates = 1 / np.geomspace(slowest, _RULES.fast_steps, 3)
    rounds, design = warp(grid, curvature) - levels, waves(times, frequencies)
    rough, angles = moments(rounds, every := np.append(rates, np.inf)), frequencies * scale.step
    layers, cycle = _stochastic_em(Shapes.of(layout), rounds, design, every, angles, rough)
    own = 1 / np.diagonal(np.linalg.inv(layers.sum(axis=0)))
    unsure = 1 / (1 / rough.static + np.isfinite(grid).sum(axis=0) / own)
    unsure += _unheard_floors(layout, grid, levels).diagonal()
    horizons = _horizons(rounds - design @ cycle, every, layers.diagonal(0, 1, 2))
    cycle[0] += levels
    return Model(
        scale, layout, len(grid), curvature, frequencies, cycle, rates, layers, unsure,
        horizons, _origin(grid),
    )  # fmt: skip


def _origin(rounds: Floats) -> Origin:
    first = rounds[: int(TUNING.drift.origin_share * len(rounds)) + 1]
    if not (heard := np.isfinite(first).any(axis=0)).any():
        return Origin(*np.full((3, rounds.shape[1]), np.nan))
    level, offsets = levels_and_offsets(first)
    origin = np.where(heard, offsets + level.mean(), np.nan)
    return Origin(origin, _deviations(first - level[:, None]), _deviations(rounds))


def _deviations(rounds: Floats) -> Floats:
    """Each column's standard deviation; 0 if it has no numbers."""
    counts = np.maximum(np.isfinite(rounds).sum(axis=0), 1)
    squares = np.nansum((rounds - np.nansum(rounds, axis=0) / counts) ** 2, axis=0)
    return np.asarray(np.sqrt(squares / counts))


def _horizons(rest: Floats, rates: Floats, variances: Floats) -> Floats:
    """`Model.horizons`, from the 95% quantile of the changes, since real ones have heavy tails."""
    factors, stride = [], rest.size // _PAIRS + 1
    for lag in 2 ** np.arange((len(rest) // 3).bit_length()):
        expected = 2 * (1 - np.exp(-rates * lag)) @ variances
        squares = (rest[lag::stride] - rest[:-lag:stride]) ** 2 / expected
        squares = np.append(squares[np.isfinite(squares)], 0)
        share = len(squares) / (len(squares) + _RULES.horizon_prior)
        factors.append(share * np.quantile(squares, 0.95) / 1.96**2 + 1 - share)
    return np.multiply(factors, _RULES.horizon_margin)


def _on_grid(times: Floats, readings: Floats, step: float) -> tuple[Floats, Floats]:
    """Evenly spaced rounds: skipped ones become gaps, and long breaks are cut short."""
    strides = np.clip(np.round(np.diff(times) / step), 1, _RULES.longest_gap).astype(np.int64)
    rows = np.concatenate([[0], np.cumsum(strides)])
    grid = np.full((rows[-1] + 1, readings.shape[1]), np.nan)
    grid[rows] = readings
    return np.interp(np.arange(len(grid)), rows, times), grid


def _best_curvature(grid: Floats) -> float:
    """The warp under which the sensors' departures from each round's level are likeliest."""
    rounds = grid[np.isfinite(grid).sum(axis=1) > 1]
    rounds = rounds[:: len(rounds) // 1000 + 1]
    seen = np.isfinite(rounds)
    counts = seen.sum(axis=0)
    if counts.sum() < 3 * len(counts):
        return STRAIGHT
    scores = []
    for curvature in _RULES.curvatures:
        warped = warp(rounds, curvature)
        squares = np.nansum((warped - np.add.outer(*levels_and_offsets(warped))) ** 2, axis=0)
        pooled = squares.sum() / counts.sum()
        variance = pooled + _RULES.own_spread * (squares / np.maximum(counts, 1) - pooled)
        stretch = np.log(slope(rounds[seen], curvature)).sum()
        scores.append(-(counts @ np.log(variance + TINY) / 2 + stretch) / counts.sum())
    best = np.argmax(scores - _RULES.curvature_penalty * np.log1p(_RULES.curvatures))
    return _RULES.curvature_share * _RULES.curvatures[best]


def _stochastic_em(
    shapes: Shapes, rounds: Floats, design: Floats, rates: Floats, angles: Floats, rough: Moments
) -> tuple[Floats, Floats]:
    """The layers and the cycles, by turns of drawing the gaps and fitting the completed rounds.

    `design` holds the cycles' waves, which turn by `angles` a step.
    """
    gaps, bands, random = np.isnan(rounds), cut_bands(len(rounds), rates), np.random.default_rng(0)
    filled = np.where(gaps, np.add.outer(*levels_and_offsets(rounds)), rounds)
    means, seasonal = len(rounds) * _static(shapes, rough.static), density(angles, rates)
    form = SmoothForm.guess(shapes, rough.local, rough.common)
    cycle = fit_cycles(design, filled, None)

    def complete(layers: Floats, draws: np.random.Generator | None) -> Floats:
        """Fill the gaps in place, and return each band's sample covariance."""
        if gaps.any():
            base = design[:, 1:] @ cycle[1:] + cycle[0].mean()
            spectra = np.concatenate([means[None], bands.spectra(layers)])
            filled[:] = base + fill_gaps(filled - base, gaps, bands, spectra, draws, _RULES.sweeps)
        return bands.scatter(filled - design @ cycle)

    passes, scatter = _RULES.passes + int(_RULES.gap_passes * gaps.mean()), np.zeros(())
    for turn in range(passes):
        fresh = complete(form.layers(), random)
        # Averaging the last draws takes their noise out of the fit.
        scatter = fresh if turn < passes - 2 else (scatter + fresh) / 2
        for _ in range(_RULES.steps):
            form.improve(bands, scatter)
        cycle = fit_cycles(design, filled, mix(seasonal, form.layers()))
    if gaps.any():
        layers = refine(form.layers(), bands, scatter, _RULES.refinements[0])
        scatter = (scatter + complete(layers, random)) / 2
        complete(layers, None)
        cycle = fit_cycles(design, filled, mix(seasonal, layers))
    return refine(form.layers(), bands, scatter, _RULES.refinements[1]), cycle
