"""A field of your own: a plume of gas that a random wind carries from a random source.

motewise sense compare --field examples/plume_field.py:plume
"""

import numpy as np


def plume(positions, rng):
    """The noiseless value at each position, (n, 2). Take all chance from `rng`."""
    low, high = positions.min(axis=0), positions.max(axis=0)
    offsets = (positions - rng.uniform(low, high)) / (high - low).max()
    wind = rng.uniform(0, 2 * np.pi)
    along = offsets @ [np.cos(wind), np.sin(wind)]
    across = offsets @ [-np.sin(wind), np.cos(wind)]
    width = 0.1 + 0.3 * np.maximum(along, 0)
    return 400 + 20 / width * np.exp(-(across**2 + np.minimum(along, 0) ** 2) / (2 * width**2))
