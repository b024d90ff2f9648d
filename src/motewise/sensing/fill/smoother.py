"""A Gaussian smoother whose model is learnt from the history itself, in the frequency domain.

The series are rotated to their principal components, y = U x. Each component is a stationary
process with a spectrum S(f) of its own, so smoothness, cycles and slow wander need no model apiece.
Within a band of frequencies the components have a correlation C, which is nearly the identity.
With F the Fourier transform, the whole history has the precision

    Q = U' F* S^-1/2 C^-1 S^-1/2 F U,

and the gaps' expected values solve (Q x)[gaps] = 0, which conjugate gradients do in a few dozen
transforms. Expected values are too smooth to fit to, so the gaps are drawn first (stochastic EM).
The transform joins the end of a history to its start, so a stretch of gaps is put between them.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg.lapack import dpttrf, dpttrs
from scipy.ndimage import uniform_filter

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.sensing.series import TINY, precision, ridge_for

_FOLDS = 4
_MOST_STEPS, _TOLERANCE = 40, 1e-2
"""Of conjugate gradients; the tolerance is in a gap's own standard deviations."""

_LEAST_MARGIN, _MARGIN = 16, 0.05
"""The stretch between the end and the start, in rounds and as a share of the history."""

_WIDTH = 0.3
"""A spectrum is averaged over this share of each frequency, and of each component's rank."""

_PEAK_WIDTH = 0.004

_FIRST_BAND, _BAND_RATIO = 40, 2.5
"""Bands in which components may correlate: the first one's frequencies, and each one's growth."""

_CHANCE, _LEAST_EIGENVALUE = 2.5, 0.3
"""A correlation's variance by chance, over that for normal data; and a floor on what it leaves."""


class View(NamedTuple):
    """How the principal components are chosen. No one choice suits gaps of every length."""

    differencing: float
    """0 takes them from the readings, 1 from their changes."""
    evening: float
    """0 gives each series the same variance, 1 the same variance given the others."""


def smooth(guess: Array, gaps: Bools, view: View, random: np.random.Generator) -> Array:
    """A better guess at the `gaps` of series (n, rounds). The other cells are readings."""
    count, rounds = guess.shape
    mean, deviation = guess.mean(axis=1, keepdims=True), guess.std(axis=1, keepdims=True) + TINY
    length = next_fast_len(rounds + max(_LEAST_MARGIN, int(_MARGIN * rounds)), real=True)
    ring = np.empty((count, length), np.float32)
    ring[:, :rounds] = (guess - mean) / deviation
    ring[:, rounds:] = np.linspace(ring[:, rounds - 1], ring[:, 0], length - rounds, axis=1)
    unknown = np.flatnonzero(np.pad(gaps, ((0, 0), (0, length - rounds)), constant_values=True))
    drawn = Spectra(ring, view, coherent=False).solve(ring, unknown, random)
    return np.asarray(Spectra(drawn, view).solve(ring, unknown)[:, :rounds] * deviation + mean)


class Spectra:
    """The model of a history without gaps."""

    def __init__(self, ring: Array, view: View, coherent: bool = True) -> None:
        self.length = ring.shape[1]
        waves = rfft(ring, norm="ortho")
        angles = np.maximum(np.arange(waves.shape[1]), 1) * 2 * np.pi / self.length
        # The spectrum of a random walk, levelled off at the length of the history.
        walk = 1 / (2 - 2 * np.cos(angles) + (2 * angles[0]) ** 2)
        emphasis = walk**-view.differencing
        whole = waves.copy()
        rotations = _rotations(waves * np.sqrt(emphasis, dtype=np.float32), view, ridge_for(ring))
        self.rotation = rotations[0]
        # A component looks too strong or too weak on the data that chose it, so each fold of the
        # frequencies is measured in the components of the other folds.
        for fold, rotation in enumerate(rotations[1:]):
            waves[:, fold::_FOLDS] = rotation @ waves[:, fold::_FOLDS]
        self.weights = (1 / _spectra(waves.real**2 + waves.imag**2, walk, emphasis)).astype("f4")
        self.gains = np.sqrt(self.weights)
        self.bands = list(_coherences(self.rotation @ whole * self.gains)) if coherent else []

    def solve(self, ring: Array, gaps: Ints, random: np.random.Generator | None = None) -> Array:
        """`ring` with its flat indices `gaps` at their expected values, or drawn with `random`.

        Only a model that is not `coherent` can draw.
        """
        checkpoint()
        factors = self._preconditioner(gaps)
        residual = -self._precision(ring, gaps)
        if random is not None:
            noise = random.standard_normal(ring.shape, np.float32)
            residual += self._back(rfft(noise) * self.gains, gaps)
        change, direction, before = np.zeros(len(gaps)), np.zeros(len(gaps)), np.inf
        spread = np.zeros_like(ring)
        for _ in range(_MOST_STEPS if random is None else _MOST_STEPS // 2):
            guess = dpttrs(*factors, residual)[0]
            if (size := residual @ guess) < _TOLERANCE**2 * len(gaps):
                break
            direction = guess + size / before * direction
            spread.reshape(-1)[gaps] = direction
            response = self._precision(spread, gaps)
            step, before = size / (direction @ response), size
            change += step * direction
            residual -= step * response
        spread.reshape(-1)[gaps] = change
        return np.asarray(ring + spread)

    def _precision(self, ring: Array, gaps: Ints) -> Floats:
        """(Q ring)[gaps]"""
        waves = rfft(self.rotation @ ring)
        waves *= self.gains
        for band, inverse in self.bands:
            waves[:, band] = inverse @ waves[:, band]
        waves *= self.gains
        return self._back(waves, gaps)

    def _back(self, waves: Array, gaps: Ints) -> Floats:
        series = self.rotation.T @ irfft(waves, self.length, overwrite_x=True)
        return np.asarray(series.reshape(-1)[gaps], float)

    def _preconditioner(self, gaps: Ints) -> tuple[Floats, Floats]:
        """The factors of a tridiagonal Q, as if each series alone were an autoregression."""
        own = (self.rotation**2).T.astype(float) @ self.weights
        diagonal, slow = own.mean(axis=1), own[:, : 2 + self.length // 200].mean(axis=1)
        beside = np.minimum(slow - diagonal, 0) / 2
        series = gaps // self.length
        adjacent = (np.diff(gaps) == 1) & (np.diff(series) == 0)
        return tuple(dpttrf(diagonal[series], beside[series[1:]] * adjacent)[:2])


def _rotations(waves: Array, view: View, ridge: float) -> Array:
    """The principal axes, strongest first: of all frequencies, then without each fold."""
    folds = [np.ascontiguousarray(waves[:, k::_FOLDS]).view(np.float32) for k in range(_FOLDS)]
    parts = np.array([fold @ fold.T for fold in folds], float)
    whole = parts.sum(axis=0)
    variance = np.diagonal(whole) + TINY
    scale = np.sqrt((np.diagonal(precision(whole, ridge)) * variance) ** view.evening / variance)
    # A series that never moves would otherwise outweigh all the rest.
    scale = np.minimum(scale / np.median(scale), 100)
    axes = np.linalg.eigh(np.concatenate([whole[None], whole - parts]) * np.outer(scale, scale))[1]
    return np.asarray(axes[:, :, ::-1].mT * scale, np.float32)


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
            power = uniform_filter(side**2, 5) + TINY
            kept.append(side * np.maximum(1 - _CHANCE / (2 * (stop - start)) / power, 0))
        values, vectors = np.linalg.eigh(np.eye(count) + kept[0] + 1j * kept[1])
        inverse = vectors / np.maximum(values, _LEAST_EIGENVALUE) @ vectors.conj().T
        yield slice(start, stop), inverse.astype(np.complex64)


def _spectra(power: Array, walk: Floats, emphasis: Floats) -> Floats:
    """Smooth spectra from periodograms (components, frequencies).

    Averaging flattens a steep slope, so each step averages the ratio to the step before: a shape
    that all components share, then each one's own, and last the narrow peaks of cycles.
    """
    power = power + TINY
    power[:, 0] = power[:, 1:3].mean(axis=1)
    level = _average((power * emphasis).mean(axis=1), _WIDTH / 3, 0)[:, None]
    power = _average((power / level).T, _WIDTH, 0).T * level
    shape = walk * _average((power / level).mean(axis=0) / walk, _WIDTH / 3, 2)
    shape = shape * np.exp(np.log(_average(power / shape, _WIDTH, 1)).mean(axis=0))
    own = shape * np.exp(_average(np.log(_average(power / shape, 0.2, 1)), _WIDTH, 2))
    own *= _average(power / own, _WIDTH, 2)
    peaks = _average(_average((power / own).T, 1, 2).T, _PEAK_WIDTH, 1)
    return np.asarray(own * np.maximum(peaks, 1))


def _average(values: Floats, width: float, least: int) -> Floats:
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
