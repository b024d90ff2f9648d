"""A history in the frequency domain, where a stationary field's rounds are nearly independent.

The cosine transform of a history gives one vector of sensors for each frequency. Neighbouring
frequencies form a band, and share a covariance.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.threads import checkpoint


class Bands(NamedTuple):
    """Band b holds frequencies edges[b] up to edges[b + 1]. Frequency 0, the mean, is in none."""

    edges: Ints
    power: Floats
    """(bands, layers): the spectral density of each layer, for unit variance."""

    @property
    def sizes(self) -> Floats:
        return np.diff(self.edges).astype(float)

    def spectra(self, layers: Floats) -> Floats:
        """Each band's covariance (bands, n, n), from the layers' (layers, n, n)."""
        return mix(self.power, layers)

    def scatter(self, rounds: Floats) -> Floats:
        """Each band's sample covariance, for a history (rounds, n) without gaps."""
        waves = dct(rounds, axis=0, norm="ortho")
        return np.array([waves[a:b].T @ waves[a:b] / (b - a) for a, b in pairwise(self.edges)])


def mix(weights: Floats, matrices: Floats) -> Floats:
    """Weighted sums (a, n, n) of matrices (b, n, n), for weights (a, b)."""
    return (weights @ matrices.reshape(len(matrices), -1)).reshape(-1, *matrices.shape[1:])


def density(frequencies: Floats, rates: Floats) -> Floats:
    """(frequencies, rates): the spectrum of an autoregression that decays at a rate a step."""
    keep = np.exp(-rates)
    return np.asarray((1 - keep**2) / (1 + keep**2 - 2 * keep * np.cos(frequencies)[:, None]))


def cut_bands(rounds: int, rates: Floats) -> Bands:
    """Bands that each span about twice the frequencies of the one below."""
    count = max(2, int(np.log(rounds) / np.log(2.2)))
    inner = np.geomspace(min(2, rounds), rounds, count + 1)[1:]
    edges = np.unique(np.concatenate([[1], np.round(inner)]).astype(np.int64))
    each = density(np.pi * np.arange(rounds) / rounds, rates)
    return Bands(edges, np.array([each[a:b].mean(axis=0) for a, b in pairwise(edges)]))


def fill_gaps(
    rounds: Floats,
    gaps: Bools,
    bands: Bands,
    spectra: Floats,
    random: np.random.Generator | None,
    sweeps: int,
) -> Floats:
    """`rounds` with its gaps drawn afresh, or at their expected values without `random`.

    `spectra` holds the covariance of frequency 0, then of each band. Conjugate gradients start
    from the values that the gaps hold now.
    """
    checkpoint()
    spans = list(pairwise([0, *bands.edges]))
    whiten = np.linalg.inv(np.linalg.cholesky(spectra))
    precision = whiten.mT @ whiten

    def by_band(waves: Floats, matrices: Floats) -> Floats:
        for (start, stop), matrix in zip(spans, matrices, strict=True):
            waves[start:stop] = waves[start:stop] @ matrix
        return np.asarray(idct(waves, axis=0, norm="ortho", overwrite_x=True) * gaps)

    residual = -by_band(dct(rounds, axis=0, norm="ortho"), precision)
    if random is not None:
        residual += by_band(random.standard_normal(rounds.shape), whiten)
    scale = 1 / (bands.sizes @ np.diagonal(precision[1:], axis1=1, axis2=2))
    filled, direction, before = rounds.copy(), np.zeros(rounds.shape), np.inf
    for _ in range(sweeps):
        guess = residual * scale
        size = np.vdot(residual, guess)
        if size * len(rounds) < 1e-3 * np.count_nonzero(gaps):
            break
        direction = guess + size / before * direction
        response = by_band(dct(direction, axis=0, norm="ortho"), precision)
        length, before = size / np.vdot(direction, response), size
        filled += length * direction
        residual -= length * response
    return filled
