"""The Gaussian smoother, in the frequency domain, where a stationary field is nearly independent.

A Fourier or cosine transform F of a history (series, rounds) gives one vector of series for each
frequency. A model gives each such vector a precision W, so that the whole history has the precision

    Q = F' W F,

and the gaps' expected values solve (Q x)[gaps] = 0. Conjugate gradients do that in a few dozen
transforms. With noise of covariance Q on the right side, the solution is a draw of the gaps.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.threads import checkpoint

_SLOW = 100
"""About one frequency in so many counts as slow, for the preconditioner."""

_BAND_TOLERANCE = 0.03


def solve_gaps(
    series: Array, gaps: Bools, precision: Callable[[Array], Array], own: Array,
    noise: Array | float, steps: int, tolerance: float,
) -> Array:  # fmt: skip
    """`series` with its `gaps` at their expected values, starting from those that they hold.

    `precision` multiplies series by Q, and `own` (series, frequencies) is W's diagonal. `noise` is
    0, or has covariance Q for a draw. The `tolerance` is in a gap's own standard deviations.
    """
    from scipy.linalg.lapack import dpttrf, dpttrs
    from scipy.sparse.linalg import LinearOperator, cg

    checkpoint()
    cells, change = np.flatnonzero(gaps), np.zeros(series.shape, series.dtype)
    rows, diagonal = cells // series.shape[1], own.mean(axis=1, dtype=float)
    scale, shape = diagonal[rows] ** -0.5, (len(cells),) * 2
    # The preconditioner takes each series alone for an autoregression, whose Q is tridiagonal.
    beside = (own[:, : 2 + own.shape[1] // _SLOW].mean(axis=1) / diagonal - 1).clip(max=0) / 2
    adjacent = np.diff(cells + rows, append=0) == 1
    factors = dpttrf(np.ones(len(cells) + 1), beside[rows] * adjacent)[:2]

    def spread(scaled: Array) -> Array:
        change.reshape(-1)[cells] = scaled * scale
        return change

    solution, _ = cg(
        LinearOperator(
            shape, lambda scaled: precision(spread(scaled)).take(cells) * scale, dtype=float
        ),
        (noise - precision(series)).take(cells) * scale,
        atol=tolerance * len(cells) ** 0.5,
        maxiter=steps,
        # LAPACK needs two rows at least, so one is added.
        M=LinearOperator(
            shape, lambda rest: dpttrs(*factors, np.append(rest, 0))[0][:-1], dtype=float
        ),
    )
    return np.asarray(series + spread(solution))


class Bands(NamedTuple):
    """Neighbouring frequencies that share a covariance.

    Band b holds frequencies edges[b] up to edges[b + 1]. Frequency 0, the mean, is in none.
    """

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


def fill_by_bands(
    rounds: Floats, gaps: Bools, bands: Bands, spectra: Floats, random: np.random.Generator | None,
    sweeps: int,
) -> Floats:  # fmt: skip
    """(rounds, n) with its gaps drawn afresh, or at their expected values without `random`.

    `spectra` holds the covariance of frequency 0, then of each band.
    """
    roots = np.linalg.inv(np.linalg.cholesky(spectra)).mT
    precision = roots @ roots.mT

    def weigh(waves: Floats, matrices: Floats) -> Floats:
        parts = map(np.matmul, matrices, np.hsplit(waves, bands.edges[:-1]))
        return np.asarray(idct(np.hstack(list(parts)), norm="ortho", overwrite_x=True))

    noise = weigh(random.standard_normal(rounds.shape).T, roots) if random else 0
    own = bands.sizes @ precision[1:].diagonal(0, 1, 2) / len(rounds)
    return solve_gaps(
        rounds.T.copy(), gaps.T, lambda series: weigh(dct(series, norm="ortho"), precision),
        own[:, None], noise, sweeps, _BAND_TOLERANCE,
    ).T  # fmt: skip
