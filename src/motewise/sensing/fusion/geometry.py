"""Distances and spatial correlation."""

import numpy as np

from motewise._runtime.arrays import Floats


def distances(left: Floats, right: Floats) -> Floats:
    """From each of `left` (..., a, d) to each of `right` (..., b, d)."""
    squares = np.square(left[..., :, None, 0] - right[..., None, :, 0])
    for axis in range(1, left.shape[-1]):
        along = left[..., :, None, axis] - right[..., None, :, axis]
        squares += np.square(along, out=along)
    return np.sqrt(squares, out=squares)


def matern(ranges: Floats, smooth: Floats | float) -> Floats:
    """Correlation at distances in length scales: Matern 1/2, or 3/2 if `smooth` is 1."""
    scaled = ranges * -(1 + 0.732 * smooth)
    return np.asarray(np.exp(scaled) * (1 - smooth * scaled))


def extent(positions: Floats) -> float:
    """About the network's diameter, whichever way it is turned; 1 if it is a single spot."""
    return 2 * float(np.linalg.norm(positions - positions.mean(axis=0), axis=1).max()) or 1.0
