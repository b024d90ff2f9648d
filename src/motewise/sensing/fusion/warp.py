"""The change of scale that evens out the spread of skewed readings."""

import math

import numpy as np

from motewise._runtime.arrays import Floats

STRAIGHT = 1e-6
"""The curvature that leaves values as they are."""

TYPICAL = 0.3
"""Where a skewed field's typical value lies, as a share of its range."""

_TOP = 1.5


def warp(values: Floats, curvature: Floats | float) -> Floats:
    """log(1 + c y) / c for curvature c, where y is about 0..1, and straight beyond that."""
    inside = np.minimum(np.maximum(values, 0), _TOP)
    return np.asarray(
        np.log1p(curvature * inside) / curvature + (values - inside) / (1 + curvature * inside)
    )


def unwarp(warped: Floats, curvature: Floats | float) -> Floats:
    """The inverse of `warp`."""
    inside = np.minimum(np.maximum(warped, 0.0), np.log1p(curvature * _TOP) / curvature)
    growth = np.expm1(curvature * inside)
    return np.asarray(growth / curvature + (warped - inside) * (1 + growth))


def slope(values: Floats | float, curvature: Floats | float) -> Floats:
    """How much a value changes with its warped form."""
    return np.asarray(1 + curvature * np.minimum(np.maximum(values, 0), _TOP))


def slope_at_warped(warped: Floats, curvature: float) -> Floats:
    """`slope` at the values that have these warped forms."""
    return np.exp(np.minimum(np.maximum(curvature * warped, 0), math.log1p(curvature * _TOP)))


def summarise(mean: Floats, variance: Floats, curvature: Floats | float, width: float) -> Floats:
    """Mean, low and high (3, ...) of values whose warped forms are normal.

    The ends lie `width` deviations out. The mean is by Gauss-Hermite quadrature on three points.
    """
    points = np.multiply.outer(
        [0, -width, width, -(3**0.5), 3**0.5], np.maximum(variance, 0) ** 0.5
    )
    values = unwarp(mean + points, curvature)
    values[0] += (values[3] + values[4] - 2 * values[0]) / 6
    return values[:3]
