"""Daily, weekly and yearly cycles, where the history is long and fine enough to show them."""

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.readings.times import DAY

_CYCLES = ((DAY, 4, 1.0), (7 * DAY, 3, 4.0), (365.2425 * DAY, 4, 1.0))
"""Each cycle's period, its harmonics, and how many periods a history must span."""

_COMMON_SHRINKAGE, _OWN_SHRINKAGE = 3.0, 2.4  # James and Stein's, for the network and a sensor


def supported_frequencies(times: Floats, step: float) -> Floats:
    """In radians a second, for rounds at `times` (seconds) that are mostly `step` apart."""
    found = []
    for period, harmonics, repeats in _CYCLES:
        phases = np.sort(times % period)
        widest_gap = np.diff(phases, append=phases[0] + period).max()
        if len(times) * step >= 0.99 * repeats * period:
            resolved = [h for h in range(1, harmonics + 1) if period / h > 2.2 * widest_gap]
            found += [2 * np.pi * h / period for h in resolved if period / h > 2.2 * step]
    return np.array(found)


def waves(times: Floats | float, frequencies: Floats) -> Floats:
    """(..., 1 + 2 x frequencies): a constant, then the cosines, then the sines."""
    angles = np.multiply.outer(times, frequencies)
    constant = np.ones((*angles.shape[:-1], 1))
    return np.concatenate([constant, np.cos(angles), np.sin(angles)], axis=-1)


def fit_cycles(design: Floats, rounds: Floats, noise: Floats | None) -> Floats:
    """The coefficients (waves, n) of `design` for a history without gaps.

    Each harmonic is the network's own plus each sensor's departure from it. Given the covariance
    `noise` (frequencies, n, n) of the field near each frequency, both are shrunk as James and
    Stein would, so a cycle that chance explains is dropped.
    """
    gram = design.T @ design
    ridge = 1e-3 * len(design) * np.diag(np.arange(len(gram)) > 0)
    cycles = np.asarray(np.linalg.solve(gram + ridge, design.T @ rounds), float)
    count, sensors = len(gram) // 2, rounds.shape[1]
    if noise is None or not count:
        return cycles
    pairs = cycles[1:].reshape(2, count, sensors).transpose(1, 2, 0)
    error = noise * 2 / len(design)
    common = pairs.mean(axis=1, keepdims=True)
    own = pairs - common
    common_size = (common**2).sum(axis=(1, 2)) / error.mean(axis=(1, 2))
    own_size = (own * np.linalg.solve(error, own)).sum(axis=(1, 2))
    keep_common = np.maximum(1 - _COMMON_SHRINKAGE / (common_size + 1e-9), 0)[:, None, None]
    keep_own = np.maximum(1 - _OWN_SHRINKAGE * sensors / (own_size + 1e-9), 0)[:, None, None]
    cycles[1:] = (keep_common * common + keep_own * own).transpose(2, 0, 1).reshape(-1, sensors)
    cycles[0] = rounds.mean(axis=0) - design[:, 1:].mean(axis=0) @ cycles[1:]
    return cycles
