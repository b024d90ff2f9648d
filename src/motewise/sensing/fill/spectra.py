"""A model for the smoother that is learnt from the history itself.

The series are rotated to their principal components. Each component is a stationary process with a
spectrum of its own, so smoothness, cycles and slow wander need no model apiece. Expected values are
too smooth to fit to, so the gaps are drawn first and the model is fitted again (stochastic EM).
Within a band of frequencies the components keep a small complex correlation, as when one sensor
leads another.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import uniform_filter

from motewise._runtime.arrays import Array, Bools, Floats
from motewise.sensing.fusion.smoother import solve_gaps
from motewise.sensing.series import TINY, precision, ridge_for

_FOLDS = 4
_DRAW_STEPS, _STEPS, _TOLERANCE = 12, 32, 1e-3
"""Of conjugate gradients."""

_WIDTH, _LEAST_REACH, _PEAK_WIDTH = 0.3, 2, 0.004
"""A spectrum is averaged over this share of each frequency, half of it of each component's rank,
and so many frequencies to a side at least. The peaks of cycles are averaged over the last share."""

_LEAST_MARGIN, _MARGIN = 16, 0.05
"""The stretch between the end and the start, in rounds and as a share of the history."""

_FIRST_BAND, _BAND_RATIO = 40, 2.5
"""Bands in which components may correlate: the first one's frequencies, and each one's growth."""

_AROUND, _LEAST_EIGENVALUE = 9, 0.3
"""The components over which a correlation's size is averaged, and a floor on what it leaves."""

_MOST_EMPHASIS = 100
"""Beside the median series. One that never moves would otherwise outweigh all the rest."""


class View(NamedTuple):
    """How the principal components are chosen. No one choice suits gaps of every length."""

    differencing: float
    """0 takes them from the readings, 1 from their changes."""
    evening: float
    """0 gives each series the same variance, 1 the same variance given the others."""


def smooth(guess: Array, gaps: Bools, view: View, random: np.random.Generator) -> Array:
    """A better guess at the `gaps` of series (n, rounds). The other cells are readings."""
    rounds = guess.shape[1]
    mean, deviation = guess.mean(axis=1, keepdims=True), guess.std(axis=1, keepdims=True) + TINY
    # The transform joins the end of a history to its start, so some gaps are put between them.
    length = next_fast_len(rounds + max(_LEAST_MARGIN, int(_MARGIN * rounds)), real=True)
    series = (guess - mean) / deviation
    bridge = np.linspace(series[:, -1], series[:, 0], length - rounds, axis=1)
    ring = np.hstack([series, bridge], dtype=np.float32)
    gaps = np.hstack([gaps, np.ones(bridge.shape, bool)])
    drawn = Spectra(ring, view, coherent=False).solve(ring, gaps, random)
    return np.asarray(Spectra(drawn, view).solve(ring, gaps)[:, :rounds] * deviation + mean)


class Spectra:
    """The model of a history without gaps, whose end is joined to its start."""

    def __init__(self, series: Array, view: View, coherent: bool = True) -> None:
        waves = rfft(series, norm="ortho")
        angles = np.arange(waves.shape[1]).clip(1) * 2 * np.pi / series.shape[1]
        # The spectrum of a random walk, levelled off at the length of the history.
        walk = 1 / (2 - 2 * np.cos(angles) + (2 * angles[0]) ** 2)
        emphasis = walk**-view.differencing
        stressed = waves * np.sqrt(emphasis, dtype=np.float32)
        folds = (stressed[:, k::_FOLDS].copy().view(np.float32) for k in range(_FOLDS))
        parts = np.array([fold @ fold.T for fold in folds], float)
        whole = parts.sum(axis=0)
        variance = whole.diagonal() + TINY
        inverse = precision(whole, ridge_for(series)).diagonal()
        scale = np.sqrt((inverse * variance) ** view.evening / variance)
        scale = np.minimum(scale / np.median(scale), _MOST_EMPHASIS)
        axes = np.linalg.eigh([whole, *whole - parts] * np.outer(scale, scale))[1]
        self.rotation, *others = (axes[..., ::-1].mT * scale).astype(np.float32)
        components = self.rotation @ waves
        # A component looks too strong or too weak on the data that chose it, so each fold of the
        # frequencies is measured in the components of the other folds.
        for fold, other in enumerate(others):
            waves[:, fold::_FOLDS] = other @ waves[:, fold::_FOLDS]
        spectra = _spectra(np.abs(waves) ** 2 + TINY, walk, emphasis)
        self.gains = spectra.astype(np.float32) ** -0.5
        self.bands = list(_coherences(components * self.gains)) if coherent else []

    def solve(self, ring: Array, gaps: Bools, random: np.random.Generator | None = None) -> Array:
        """`ring` with its `gaps` at their expected values. `random` draws, if not `coherent`."""

        def back(waves: Array) -> Array:
            return np.asarray(self.rotation.T @ irfft(waves * self.gains, ring.shape[1]))

        def times_precision(series: Array) -> Array:
            waves = rfft(self.rotation @ series) * self.gains
            for band, inverse in self.bands:
                waves[:, band] = inverse @ waves[:, band]
            return back(waves)

        noise = back(rfft(random.standard_normal(ring.shape, np.float32))) if random else 0
        own, steps = self.rotation.T**2 @ self.gains**2, _DRAW_STEPS if random else _STEPS
        return solve_gaps(ring, gaps, times_precision, own, noise, steps, _TOLERANCE)


def _coherences(whitened: Array) -> Iterator[tuple[slice, Array]]:
    """Bands of frequencies, each with the inverse of the components' complex correlation there.

    The imaginary part is one sensor leading another. Each entry is shrunk as a Wiener filter would,
    by the share of chance in the entries around it.
    """
    count, frequencies = whitened.shape
    bands = int(np.log(max(frequencies / _FIRST_BAND, 1)) / np.log(_BAND_RATIO))
    edges = np.geomspace(_FIRST_BAND, frequencies - 1, bands + 1).astype(int)[1:]
    for start, stop in pairwise([1, *edges]):
        part = whitened[:, start:stop]
        part = part / (np.linalg.norm(part, axis=1, keepdims=True) + TINY)
        links = (part @ part.conj().T).astype(complex) - np.eye(count)
        kept = []
        for side in (links.real, links.imag):
            power = uniform_filter(side**2, _AROUND) + TINY
            kept.append(side * (1 - 0.5 / (stop - start) / power).clip(0))
        values, vectors = np.linalg.eigh(np.eye(count) + kept[0] + 1j * kept[1])
        inverse = vectors / np.maximum(values, _LEAST_EIGENVALUE) @ vectors.conj().T
        yield slice(start, stop), inverse.astype(np.complex64)


def _spectra(power: Array, walk: Floats, emphasis: Floats) -> Floats:
    """Smooth spectra from periodograms (components, frequencies).

    Averaging flattens a steep slope, so each step averages the ratio to the step before: a shape
    that all components share, then each one's own, and last the narrow peaks of cycles.
    """
    power[:, 0] = power[:, 1:3].mean(axis=1)  # The mean was taken out.
    level = _average((power * emphasis).mean(axis=1), _WIDTH / 3, 0)[:, None]
    power = _average((power / level).T, _WIDTH / 2, 0).T * level
    shape = walk * _average((power / level).mean(axis=0) / walk, _WIDTH / 3)
    shape *= np.exp(np.log(_average(power / shape, least=1)).mean(axis=0))
    own = shape * np.exp(_average(np.log(_average(power / shape, 0.2, 1))))
    own *= _average(power / own)
    return np.asarray(own * _average(_average((power / own).T, 1, 2).T, _PEAK_WIDTH, 1).clip(1))


def _average(values: Floats, width: float = _WIDTH, least: int = _LEAST_REACH) -> Floats:
    """Running means along the last axis, twice, reaching `width` times each position to a side."""
    position = np.arange(values.shape[-1])
    reach = np.maximum(least, width * position).astype(np.int64)
    first, end = np.maximum(position - reach, 0), np.minimum(position + reach + 1, len(position))
    tails = np.zeros((*values.shape[:-1], len(position) + 1))
    for _ in range(2):
        # Summed from the weak end, so that small values are not lost beside large ones.
        np.cumsum(values[..., ::-1], axis=-1, out=tails[..., -2::-1])
        values = (tails[..., first] - tails[..., end]) / (end - first)
    return values
