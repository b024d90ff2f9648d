"""Means over runs, with their 95% intervals."""

import numpy as np
from scipy.special import stdtrit

from motewise._runtime.arrays import Floats


def mean_interval(samples: Floats) -> tuple[Floats, Floats, Floats]:
    """Mean, low and high along the first axis, by Student's t. One sample gives no interval."""
    count = len(samples)
    mean = samples.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan, mean * np.nan
    half_width = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
    return mean, mean - half_width, mean + half_width


def share_interval(share: float, trials: float) -> tuple[float, float]:
    """Wilson's interval for a share of independent trials."""
    weight = 1.96**2 / trials
    centre = (share + weight / 2) / (1 + weight)
    half_width = (weight * share * (1 - share) + weight**2 / 4) ** 0.5 / (1 + weight)
    return max(0.0, min(share, centre - half_width)), min(1.0, max(share, centre + half_width))
