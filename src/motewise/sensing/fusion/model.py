"""A patch's state-space model. With z the scaled and warped readings of its n sensors:

z(t) = cycles(t) + slow(t) + middle(t) + fast(t) + white(t)
layer(t + d) = a layer(t) + N(0, (1 - a^2) C),  a = exp(-rate d)
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.seasons import waves
from motewise.sensing.fusion.warp import slope_at_warped, warp

TREND_STEPS = 24.0  # the time scale of a `Trend`
_NEIGHBOURS = 6  # that may bear out an event at a sensor


class Scale(NamedTuple):
    """The network's units: readings are about `base` to `base + span`, `step` seconds apart."""

    base: float
    span: float
    step: float


@dataclass(frozen=True)
class Model:
    """What a fit finds."""

    scale: Scale
    layout: SensorLayout
    """With inferred positions where none was given."""
    rounds: int
    """How many it was fitted to; 0 for a sketch."""
    curvature: float
    frequencies: Floats
    cycle: Floats
    """(waves, n): each sensor's mean, and its coefficients on `seasons.waves`."""
    rates: Floats
    """(3): how fast the slow, middle and fast layers fade, per step."""
    layers: Floats
    """(4, n, n): their stationary covariances C, and last that of the white noise."""
    mean_variance: Floats
    """(n): how uncertain each sensor's fitted mean is."""
    horizons: Floats
    """At lags of 1, 2, 4, ... steps: the variance of the history's changes over the model's."""

    def mean_at(self, time: float) -> Floats:
        return waves(time, self.frequencies) @ self.cycle

    def decay(self, steps: float) -> Floats:
        """(4): the factor a of each layer over so many steps; 0 for the white noise."""
        return np.array([*[math.exp(-rate * steps) for rate in self.rates.tolist()], 0.0])

    def to_warped(self, readings: Floats) -> Floats:
        return warp((readings - self.scale.base) / self.scale.span, self.curvature)

    def unit_at(self, warped: Floats) -> Floats:
        """The size of one warped unit there, in the readings' unit."""
        return self.scale.span * slope_at_warped(warped, self.curvature)

    @cached_property
    def neighbours(self) -> Ints:
        """(n, a few): each sensor's nearest others."""
        ranges = self.layout.walks().round(9) - np.eye(len(self.mean_variance))
        return np.argsort(ranges, axis=1, kind="stable")[:, 1 : 1 + _NEIGHBOURS].copy()

    @cached_property
    def variances(self) -> Floats:
        """(4, n): the layers' diagonals."""
        return self.layers.diagonal(0, 1, 2).copy()

    @cached_property
    def local_shares(self) -> Floats:
        """(4): each layer's share in what sets the sensors apart from one round to the next."""
        local = self.variances.sum(axis=1) - self.layers.mean(axis=2).sum(axis=1)
        fresh = np.maximum(local, 1e-20) * (1 - self.decay(1) ** 2)
        return np.asarray(fresh / fresh.sum())
