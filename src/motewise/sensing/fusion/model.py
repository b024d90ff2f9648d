"""A patch's model: cycles, plus layers that fade at their own rates, plus white noise."""

from typing import NamedTuple

import numpy as np
from scipy.fft import prev_fast_len

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.fusion.covariance import LOCAL_MIX, SmoothForm, kernel_shapes, refine
from motewise.sensing.fusion.geometry import distances
from motewise.sensing.fusion.moments import TINY, levels_and_offsets, moments
from motewise.sensing.fusion.seasons import fit_cycles, supported_frequencies, waves
from motewise.sensing.fusion.spectrum import cut_bands, density, fill_gaps, mix
from motewise.sensing.fusion.warp import STRAIGHT, slope, warp

_LONGEST_GAP = 6
_BENDS = np.array([STRAIGHT, 0.5, 1.5, 4.0, 10.0, 25.0])
_BEND_SHARE = 0.6
_FAST, _SLOW = 2.0, 0.75
"""The fast layer's time scale in steps, and the slow one's in lengths of the history."""

_PASSES, _GAP_PASSES, _STEPS, _SWEEPS = 5, 6, 4, 15


class Scale(NamedTuple):
    """The network's units: readings are about `floor` to `floor + span`, `step` seconds apart."""

    floor: float
    span: float
    step: float


class Model(NamedTuple):
    """A model of n sensors' scaled and warped readings."""

    scale: Scale
    positions: Floats
    neighbours: Ints
    """(n, up to 6): each sensor's nearest others."""
    bend: float
    frequencies: Floats
    cycle: Floats
    """(waves, n): each sensor's mean, and its coefficients on `seasons.waves`."""
    rates: Floats
    """(3): how fast the slow, middle and fast layers fade, per step."""
    layers: Floats
    """(4, n, n): their stationary covariances, and last that of the white noise."""
    shares: Floats
    """(4): each one's share in what sets the sensors apart from one round to the next."""
    doubt: Floats
    """(n): the variance of each sensor's mean."""


def _static(shapes: Floats, variance: float) -> Floats:
    return np.asarray(variance * (mix(LOCAL_MIX[None], shapes)[0] + 0.3 * np.eye(shapes.shape[1])))


def _neighbours(positions: Floats) -> Ints:
    ranges = distances(positions, positions)
    np.fill_diagonal(ranges, -1)
    return np.argsort(ranges.round(9), axis=1, kind="stable")[:, 1:7].copy()


def sketch_model(positions: Floats, times: Floats, readings: Floats, scale: Scale) -> Model:
    """A model from moments alone, for the first few rounds. The filter learns the means."""
    _, grid = _on_grid(times, (readings - scale.floor) / scale.span, scale.step)
    rates, shapes = 1 / np.array([1000, 12, _FAST]), kernel_shapes(positions)
    rough = moments(grid, np.append(rates, np.inf))
    layers = SmoothForm.guess(shapes, rough.local, rough.common).layers()
    layers[0] += _static(shapes, rough.static) + rough.static
    cycle, doubt = np.full((1, len(positions)), np.nanmean(grid)), np.zeros(len(positions))
    around = _neighbours(positions)
    return Model(
        scale,
        positions,
        around,
        STRAIGHT,
        np.empty(0),
        cycle,
        rates,
        layers,
        _shares(layers, rates),
        doubt,
    )


def _shares(layers: Floats, rates: Floats) -> Floats:
    local = np.trace(layers, axis1=1, axis2=2) - layers.sum(axis=(1, 2)) / layers.shape[1]
    fresh = np.maximum(local, TINY**2) * np.append(1 - np.exp(-2 * rates), 1)
    return np.asarray(fresh / fresh.sum())


def fit_model(positions: Floats, times: Floats, readings: Floats, scale: Scale) -> Model:
    """Fit a patch's readings (rounds, n), which may have any gaps, by stochastic EM."""
    times, grid = _on_grid(times, (readings - scale.floor) / scale.span, scale.step)
    frequencies = supported_frequencies(times, scale.step)
    if len(grid) > 1000:  # the cosine transform is slow at awkward lengths
        kept = prev_fast_len(len(grid), real=True)
        times, grid = times[-kept:], grid[-kept:]
    bend = _best_bend(grid)
    rates = 1 / np.geomspace(max(_SLOW * len(grid), 50), _FAST, 3)
    fit = _Fit(positions, warp(grid, bend), waves(times, frequencies), rates)
    layers = fit.run(density(frequencies * scale.step, fit.rates))
    own = 1 / np.diagonal(np.linalg.inv(layers.sum(axis=0)))
    doubt = 1 / (1 / fit.rough.static + np.isfinite(grid).sum(axis=0) / own)
    around = _neighbours(positions)
    return Model(
        scale,
        positions,
        around,
        bend,
        frequencies,
        fit.cycle,
        rates,
        layers,
        _shares(layers, rates),
        doubt,
    )


def _on_grid(times: Floats, readings: Floats, step: float) -> tuple[Floats, Floats]:
    """Evenly spaced rounds: skipped ones become gaps, and long breaks are cut short."""
    strides = np.clip(np.round(np.diff(times) / step), 1, _LONGEST_GAP).astype(np.int64)
    rows = np.concatenate([[0], np.cumsum(strides)])
    grid = np.full((rows[-1] + 1, readings.shape[1]), np.nan)
    grid[rows] = readings
    return np.interp(np.arange(len(grid)), rows, times), grid


def _best_bend(grid: Floats) -> float:
    """The warp under which the sensors' departures from each round's level are likeliest."""
    rounds = grid[np.isfinite(grid).sum(axis=1) > 1]
    rounds = rounds[:: len(rounds) // 1000 + 1]
    seen = np.isfinite(rounds)
    counts = seen.sum(axis=0)
    if counts.sum() < 3 * len(counts):
        return STRAIGHT
    scores = []
    for bend in _BENDS:
        warped = warp(rounds, bend)
        squares = np.nansum((warped - np.add.outer(*levels_and_offsets(warped))) ** 2, axis=0)
        variance = 0.8 * squares / np.maximum(counts, 1) + 0.2 * squares.sum() / counts.sum()
        stretch = np.log(slope(rounds[seen], bend)).sum()
        scores.append(-(counts @ np.log(variance + TINY) / 2 + stretch) / counts.sum())
    # The likeliest warp is too strong for a squared error in the readings' own unit.
    return _BEND_SHARE * float(_BENDS[np.argmax(scores - 0.01 * np.log1p(_BENDS))])


class _Fit:
    """Alternates between drawing the gaps and fitting the completed history."""

    def __init__(self, positions: Floats, rounds: Floats, design: Floats, rates: Floats) -> None:
        self.gaps, self.design, self.rates = np.isnan(rounds), design, np.append(rates, np.inf)
        self.filled = np.where(self.gaps, np.add.outer(*levels_and_offsets(rounds)), rounds)
        self.bands, self.shapes = cut_bands(len(rounds), self.rates), kernel_shapes(positions)
        self.rough = moments(rounds, self.rates)
        self.cycle = fit_cycles(design, self.filled, None)

    def run(self, seasonal_power: Floats) -> Floats:
        """The layers. `seasonal_power` is their spectral density at each cycle's frequency."""
        form = SmoothForm.guess(self.shapes, self.rough.local, self.rough.common)
        random, passes = np.random.default_rng(0), _PASSES + int(_GAP_PASSES * self.gaps.mean())
        scatter = np.zeros(())
        for turn in range(passes):
            fresh = self._scatter(form.layers(), random)
            # Averaging the last draws takes their noise out of the fit.
            scatter = fresh if turn < passes - 2 else (scatter + fresh) / 2
            for _ in range(_STEPS):
                form.improve(self.bands, scatter)
            self.cycle = fit_cycles(self.design, self.filled, mix(seasonal_power, form.layers()))
        smooth = form.layers()
        if self.gaps.any():
            layers = refine(smooth, self.bands, scatter, 3)
            scatter = (scatter + self._scatter(layers, random)) / 2
            self._refill(layers, None)
            self.cycle = fit_cycles(self.design, self.filled, mix(seasonal_power, layers))
        return refine(smooth, self.bands, scatter, 5)

    def _scatter(self, layers: Floats, random: np.random.Generator) -> Floats:
        if self.gaps.any():
            self._refill(layers, random)
        return self.bands.scatter(self.filled - self.design @ self.cycle)

    def _refill(self, layers: Floats, random: np.random.Generator | None) -> None:
        base = self.design[:, 1:] @ self.cycle[1:] + self.cycle[0].mean()
        means = len(base) * (_static(self.shapes, self.rough.static) + self.rough.static)
        spectra = np.concatenate([means[None], self.bands.spectra(layers)])
        rest = fill_gaps(self.filled - base, self.gaps, self.bands, spectra, random, _SWEEPS)
        self.filled = base + rest
