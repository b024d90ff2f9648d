"""A Kalman filter whose observations are intervals: a report is a point, and silence is a band.

Each band is absorbed by matching moments. With the level's prior N(m, v), the band's ends a and b
in standard deviations from m, and Z = Phi(b) - Phi(a), the truncated normal has

    mean = m + sqrt(v) * z,    z = (phi(a) - phi(b)) / Z
    variance = v * (1 - k),    k = z^2 - (a phi(a) - b phi(b)) / Z

and the rest of the state follows through its covariance with that level.
"""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.compiling import kernel
from motewise.sensing.fusion.send_on_delta.dynamics import KEEP, Dynamics

_ODD = 6.0
"""A squared miss of over this many variances is a jump of that sensor alone."""

_OWN_PACE, _GROUP_PACE, _FADE, _WILDEST = 0.15, 0.15, 0.95, 4.0
"""How the log of a sensor's volatility follows its own surprises and the group's, and fades."""

_UNKNOWN = 1e8
_MOST_STEPS = 8


class Belief(NamedTuple):
    """Every array starts with (groups), and is in the units of `Dynamics.scale`."""

    mean: Floats
    """(3m): levels, quick trends, slow trends."""
    covariance: Floats
    volatility: Floats
    """(m): the log of what each sensor's noise variance is multiplied by."""

    @classmethod
    def blank(cls, groups: int, size: int) -> "Belief":
        covariance = np.tile(np.diag(np.repeat([_UNKNOWN, 0.5, 0.5], size)), (groups, 1, 1))
        return cls(np.zeros((groups, 3 * size)), covariance, np.zeros((groups, size)))


def predict(dynamics: Dynamics, belief: Belief, waves: Floats, rounds: float) -> Belief:
    """The belief `rounds` later. `waves` (groups, waves) are those of the new time."""
    (mean, covariance, volatility), (groups, size) = belief, belief.volatility.shape
    repeats = min(max(round(rounds), 1), _MOST_STEPS)
    share = min(rounds / repeats, 1.0)
    deviations = np.exp(volatility / 2) * (rounds / repeats) ** 0.5
    noise = dynamics.noise * (deviations[:, :, None] * deviations[:, None])
    gains, keep = dynamics.gains * share, (KEEP**share).repeat(size)
    cycle = share * np.matvec(dynamics.cycle, waves)
    for _ in range(repeats):
        step = np.matvec(gains, mean.clip(-dynamics.reach, dynamics.reach)) + cycle
        mean = (mean + np.tile(step, 3)) * keep
        # All three parts of the state take the same step s, so P becomes P + C + C' + Var(s).
        cross = gains @ covariance
        variance = cross @ gains.mT + noise
        cross.reshape(groups, size, 3, size)[:] += (variance + variance.mT)[:, :, None] / 4
        covariance = covariance.reshape(groups, 3, size, -1) + cross[:, None]
        covariance.reshape(groups, -1, 3, size)[:] += cross.mT.copy()[:, :, None]
        covariance = covariance.reshape(groups, 3 * size, -1)
        # The doubt about a sensor that is down for months must not grow without bound.
        kept = keep / np.sqrt(np.maximum(covariance.diagonal(axis1=1, axis2=2) / _UNKNOWN, 1))
        covariance *= kept[:, :, None] * kept[:, None]
    return Belief(mean, covariance, volatility)


def observe(belief: Belief, middle: Floats, half: Floats) -> tuple[Belief, Floats]:
    """Condition on levels within `half` of `middle` (groups, m); an infinite `half` says nothing.

    Also returns each level's mean just before its own band was absorbed. It uses up `belief`.
    """
    mean, covariance, volatility = belief
    groups, size = half.shape
    factors, surprise = np.zeros((groups, size, 3 * size)), np.ones(half.shape)
    before = mean[:, :size].copy()
    _absorb(mean, covariance, middle, half, factors, surprise, before)
    covariance -= factors.mT @ factors
    surprise = np.minimum(surprise, _ODD) - 1
    shared = _GROUP_PACE / size * surprise.sum(axis=1, keepdims=True)
    volatility = _FADE * volatility + _OWN_PACE * surprise + shared
    return Belief(mean, covariance, volatility.clip(-_WILDEST, _WILDEST)), before


@kernel(allocates=False)
def _absorb(
    mean: Floats, covariance: Floats, middle: Floats, half: Floats,
    factors: Floats, surprise: Floats, before: Floats,
) -> None:  # fmt: skip
    """Absorb reports and then bands, one at a time. The covariance is to lose factors' factors."""
    size = half.shape[1]
    for group in range(len(half)):
        done = 0
        for turn in range(2 * size):
            i = turn % size
            reach = half[group, i]
            if not reach < math.inf or (reach == 0) != (turn < size):
                continue
            row = factors[group, done]
            for j in range(3 * size):
                row[j] = covariance[group, i, j]
            for earlier in range(done):
                source = factors[group, earlier]
                factor = source[i]
                for j in range(3 * size):
                    row[j] -= factor * source[j]
            before[group, i] = mean[group, i]
            variance, miss = max(row[i], 1e-6), middle[group, i] - mean[group, i]
            outside = max(abs(miss) - reach, 0.0)
            surprise[group, i] = outside * outside / variance
            if surprise[group, i] > _ODD:
                variance = outside * outside / _ODD
            covariance[group, i, i] += variance - row[i]
            row[i], deviation = variance, math.sqrt(variance)
            z, k = miss / deviation, 1.0
            if reach > 1e-3 * deviation:
                a, b = (miss - reach) / deviation, (miss + reach) / deviation
                mass = math.sqrt(math.pi / 2) * (math.erf(b * 0.5**0.5) - math.erf(a * 0.5**0.5))
                low, high = math.exp(-a * a / 2) / mass, math.exp(-b * b / 2) / mass
                z = low - high
                k = abs(z * z - a * low + b * high)
                surprise[group, i] = z * z + 1 - k
            kept = math.sqrt(k) / deviation
            for j in range(3 * size):
                mean[group, j] += row[j] * (z / deviation)
                row[j] *= kept
            done += 1
