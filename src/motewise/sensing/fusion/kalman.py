"""The Kalman filter of one patch of n sensors, with nothing adaptive in it.

The state x (3n) stacks a slow, a middle and a fast layer, and a reading is their sum:

    x' = F x + N(0, Q)          F = diag(decay), Q has a block a layer
    z  = m + H x + N(0, R)      H = [I I I]

A round is `predict`, `innovate` and `update`.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import kernel

SLOW, MIDDLE, FAST, WHITE = range(4)
"""The layers, and after them the readings' own noise."""


class Gaussian(NamedTuple):
    mean: Floats
    covariance: Floats


class Prediction(NamedTuple):
    """The joint law of a round's state and readings, before any is seen."""

    state: Gaussian
    """x, P"""
    readings: Gaussian
    """m + H x, S = H P H' + R"""
    cross: Floats
    """H P (n, 3n): the readings' covariance with the state."""


class Innovation(NamedTuple):
    """How the k readings of a round differ from their prediction: by e, with covariance L L'."""

    observed: Ints
    whitener: Floats
    """(k, k): inverse(L)"""
    whitened: Floats
    """inverse(L) e"""
    precision: Floats
    """The diagonal of inverse(L L'): one over each reading's variance, given the others."""
    residuals: Floats
    """The standard deviations by which each reading differs from what the others imply."""


class Filtered(NamedTuple):
    """The state after a round. Its covariance P - G' G is only formed by the next `predict`."""

    mean: Floats
    prior_covariance: Floats
    gain: Floats
    """G (k, 3n)"""

    @classmethod
    def unobserved(cls, state: Gaussian) -> "Filtered":
        return cls(*state, state.covariance[:0])


def predict(state: Filtered, decay: Floats, noise: Floats, offset: Floats) -> Prediction:
    """x' = F x and P' = F P F' + Q. `noise` (4, n, n) is Q's blocks, then R; `offset` is m."""
    count = len(offset)
    factors, covariance = decay[:WHITE].repeat(count), -state.gain.T @ state.gain
    cross, total = np.empty((count, 3 * count)), noise[WHITE].copy()
    _predict(state.prior_covariance, factors, noise, covariance, cross, total)
    mean = state.mean * factors
    return Prediction(Gaussian(mean, covariance), Gaussian(offset + summed(mean), total), cross)


def summed(state: Floats) -> Floats:
    """H x"""
    count = len(state) // 3
    return state[:count] + state[count:-count] + state[-count:]


@kernel(allocates=False)
def _predict(
    before: Floats, decay: Floats, noise: Floats, after: Floats, cross: Floats, total: Floats
) -> None:
    """P', H P' and S, in one pass over the rows. `after` comes as -G' G, and `total` as R."""
    count = len(cross)
    for i in range(count):
        for layer in range(3):
            at = layer * count
            row, old, factor = after[at + i], before[at + i], decay[at + i]
            for j in range(3 * count):
                row[j] = (old[j] + row[j]) * (factor * decay[j])  # F P F'
            block, added = row[at:], noise[layer, i]
            for j in range(count):
                block[j] += added[j]  # + Q
        slow, middle, fast, row = after[i], after[count + i], after[2 * count + i], cross[i]
        for j in range(3 * count):
            row[j] = slow[j] + middle[j] + fast[j]  # H P
        middle, fast, sums = row[count:], row[2 * count :], total[i]
        for j in range(count):
            sums[j] += row[j] + middle[j] + fast[j]  # R + H P H'


def innovate(
    prior: Prediction, observed: Ints, errors: Floats, noise: Floats | None = None
) -> Innovation:
    """The innovation of readings that are `errors` off, each with `noise` variance beyond R."""
    count = len(observed)
    table = np.zeros((count, 2 * count + 1))  # [S | I | e]
    table[:, :count] = prior.readings.covariance.take(observed, 0).take(observed, 1)
    if noise is not None:
        table[:, :count] += np.diag(noise)
    table.ravel()[count :: 2 * count + 2], table[:, -1] = 1, errors
    whiten(table[None])
    whitener, whitened = table[:, count:-1], table[:, -1]
    precision = np.vecdot(whitener.T, whitener.T)
    residuals = whitened @ whitener / np.sqrt(precision)
    return Innovation(observed, whitener, whitened, precision, residuals)


def update(prior: Prediction, innovation: Innovation) -> tuple[Filtered, Floats, Floats]:
    """The state given the readings, and the mean and variance (n) of every sensor's reading.

    With G = inverse(L) H P:   x' = x + G' inverse(L) e,   P' = P - G' G
    """
    (state, readings, cross), (observed, whitener, whitened, *_) = prior, innovation
    gain = whitener @ cross.take(observed, 0)
    reach = whitener @ readings.covariance.take(observed, 0)
    return (
        Filtered(state.mean + whitened @ gain, state.covariance, gain),
        readings.mean + whitened @ reach,
        readings.covariance.diagonal() - np.vecdot(reach.T, reach.T),
    )


def with_noise(prior: Prediction, layer: int, noise: Floats) -> Prediction:
    """The prediction had that layer's block of Q been larger by `noise` (n, n)."""
    state, readings, cross = prior
    block = slice(layer * len(noise), (layer + 1) * len(noise))
    covariance, cross = state.covariance.copy(), cross.copy()
    covariance[block, block] += noise
    cross[:, block] += noise
    readings = Gaussian(readings.mean, readings.covariance + noise)
    return Prediction(Gaussian(state.mean, covariance), readings, cross)


def with_average(prior: Prediction, innovation: float, noise: float) -> Prediction:
    """The prediction after one noisy observation of the average of all the readings."""
    state, readings, cross = prior
    gain, reach = cross.mean(axis=0), readings.covariance.mean(axis=0)
    total = reach.mean() + noise

    def updated(law: Gaussian, link: Floats) -> Gaussian:
        step = link / total
        return Gaussian(law.mean + innovation * step, law.covariance - np.outer(link, step))

    cross = cross - np.outer(reach, gain / total)
    return Prediction(updated(state, gain), updated(readings, reach), cross)


@kernel(allocates=False, fastmath={"contract"})
def whiten(tables: Floats) -> None:
    """Turn each [S | B] of (batch, k, k + m) into [L' | inverse(L) B], where S = L L'.

    Only the upper triangles are read and written. A pivot that rounding has cancelled is floored.
    """
    for batch in range(len(tables)):
        table = tables[batch]
        for i in range(len(table)):
            row = table[i, i:]
            least = 1e-12 * abs(row[0]) + 1e-300
            for earlier in range(i):
                source = table[earlier, i:]
                factor = source[0]
                for j in range(len(row)):
                    row[j] -= factor * source[j]
            row[0] = max(row[0], least)
            factor = 1 / np.sqrt(row[0])
            for j in range(len(row)):
                row[j] *= factor
