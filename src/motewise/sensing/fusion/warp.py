"""The change of scale that evens out the spread of skewed readings."""

from typing import Any

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.compiling import jitable, kernel

STRAIGHT = 1e-6
"""The curvature that leaves values as they are."""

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


@kernel(allocates=False)
def _summarise(
    mean: Floats, variance: Floats, curvatures: Floats, width: float, out: Floats
) -> None:
    for row in range(len(curvatures)):
        curvature = curvatures[row]
        for column in range(mean.shape[1]):
            middle, deviation = mean[row, column], np.sqrt(max(variance[row, column], 0.0))
            # Gauss-Hermite quadrature on three points.
            below = unwarp(middle - 3**0.5 * deviation, curvature)
            above = unwarp(middle + 3**0.5 * deviation, curvature)
            out[0, row, column] = (below + above + 4 * unwarp(middle, curvature)) / 6
            out[1, row, column] = unwarp(middle - width * deviation, curvature)
            out[2, row, column] = unwarp(middle + width * deviation, curvature)
            out[3, row, column] = (above - below) ** 2 / 12


def summarise(mean: Floats, variance: Floats, curvatures: Floats, width: float) -> Floats:
    """Mean, low, high and variance (4, curvatures, n) of values whose warped forms are normal."""
    summary = np.empty((4, *mean.shape))
    _summarise(
        np.ascontiguousarray(mean), np.ascontiguousarray(variance), curvatures, width, summary
    )
    return summary


def in_units(summary: Floats, base: float, span: float) -> Floats:
    """A scaled summary (4, n) in the readings' own unit."""
    summary = summary * span
    summary[:3] += base
    summary[3] *= span
    return summary
