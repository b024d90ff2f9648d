"""The change of scale that evens out the spread of skewed readings."""

import math
from typing import Any

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.compiling import jitable, kernel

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


@jitable
def unwarp(warped: Any, curvature: float) -> Any:
    """The inverse of `warp`, for a number or an array."""
    inside = np.minimum(np.maximum(warped, 0.0), np.log1p(curvature * _TOP) / curvature)
    growth = np.expm1(curvature * inside)
    return growth / curvature + (warped - inside) * (1 + growth)


def slope(values: Floats | float, curvature: Floats | float) -> Floats:
    """How much a value changes with its warped form."""
    return np.asarray(1 + curvature * np.minimum(np.maximum(values, 0), _TOP))


def slope_at_warped(warped: Floats, curvature: float) -> Floats:
    """`slope` at the values that have these warped forms."""
    return np.exp(np.minimum(np.maximum(curvature * warped, 0), math.log1p(curvature * _TOP)))


@kernel(allocates=False)
def _summarise(
    mean: Floats, variance: Floats, curvatures: Floats, width: float, base: float, span: float,
    out: Floats,
) -> None:  # fmt: skip
    for row in range(len(curvatures)):
        curvature = curvatures[row]
        for column in range(mean.shape[1]):
            middle, deviation = mean[row, column], np.sqrt(max(variance[row, column], 0.0))
            # Gauss-Hermite quadrature on three points.
            below = unwarp(middle - 3**0.5 * deviation, curvature)
            above = unwarp(middle + 3**0.5 * deviation, curvature)
            expected = (below + above + 4 * unwarp(middle, curvature)) / 6
            out[0, row, column] = base + span * expected
            out[1, row, column] = base + span * unwarp(middle - width * deviation, curvature)
            out[2, row, column] = base + span * unwarp(middle + width * deviation, curvature)


def summarise(
    mean: Floats, variance: Floats, curvatures: Floats, width: float, base: float, span: float
) -> Floats:
    """Mean, low and high (3, curvatures, n) of base + span y, where y's warped form is normal."""
    summary = np.empty((3, *mean.shape))
    mean, variance = np.ascontiguousarray(mean), np.ascontiguousarray(variance)
    _summarise(mean, variance, curvatures, float(width), base, span, summary)
    return summary
