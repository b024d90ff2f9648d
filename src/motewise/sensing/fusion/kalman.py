"""The Kalman filter of one patch of n sensors, with nothing adaptive in it.

The state x (3n) stacks three layers, and a reading is their sum:

    x' = F x + N(0, Q)          F = diag(decay), Q has a block a layer
    z  = m + H x + N(0, R)      H = [I I I]
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import kernel
from motewise.sensing.fusion.algebra import whitener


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


class Posterior(NamedTuple):
    """The state after a round, and the mean and variance (n) of every sensor's reading in it."""

    state: Gaussian
    mean: Floats
    variance: Floats
    misfit: float
    """e' inverse(S) e, which averages the number of readings if the model is right."""


def predict(state: Gaussian, decay: Floats, noise: Floats, offset: Floats) -> Prediction:
    """x' = F x and P' = F P F' + Q. `noise` (4, n, n) is Q's blocks, then R; `offset` is m."""
    count = len(offset)
    factors, covariance = decay[:3].repeat(count), np.empty((3 * count, 3 * count))
    cross, total = np.empty((count, 3 * count)), noise[3].copy()
    _predict(state.covariance, factors, noise, covariance, cross, total)
    mean = state.mean * factors
    expected = offset + mean.reshape(3, count).sum(axis=0)
    return Prediction(Gaussian(mean, covariance), Gaussian(expected, total), cross)


@kernel(allocates=False)
def _predict(
    before: Floats, decay: Floats, noise: Floats, after: Floats, cross: Floats, total: Floats
) -> None:
    count = len(cross)
    for i in range(count):
        for layer in range(3):
            at = layer * count
            row, old, factor = after[at + i], before[at + i], decay[at + i]
            for j in range(3 * count):
                row[j] = old[j] * (factor * decay[j])  # F P F'
            block, added = row[at:], noise[layer, i]
            for j in range(count):
                block[j] += added[j]  # + Q
        slow, middle, fast, row = after[i], after[count + i], after[2 * count + i], cross[i]
        for j in range(3 * count):
            row[j] = slow[j] + middle[j] + fast[j]  # H P
        middle, fast, sums = row[count:], row[2 * count :], total[i]
        for j in range(count):
            sums[j] += row[j] + middle[j] + fast[j]  # R + H P H'


def update(prior: Prediction, observed: Ints, values: Floats, noise: Floats) -> Posterior:
    """Condition on `values` of the `observed` sensors, each with `noise` variance beyond R.

    With e the innovation, S = L L' its covariance and G = inverse(L) H P:

        x' = x + G' inverse(L) e,   P' = P - G' G

    A sensor known only to lie in an interval enters as a value with noise.
    """
    state, readings, cross = prior
    rows = readings.covariance[observed]
    whiten = whitener(rows[:, observed] + np.diag(noise))
    innovation = whiten @ (values - readings.mean[observed])
    gain, reach = whiten @ cross[observed], whiten @ rows
    covariance = -gain.T @ gain
    covariance += state.covariance
    return Posterior(
        Gaussian(state.mean + innovation @ gain, covariance),
        readings.mean + innovation @ reach,
        readings.covariance.diagonal() - np.einsum("ij,ij->j", reach, reach),
        float(innovation @ innovation),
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
