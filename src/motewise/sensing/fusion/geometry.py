"""Distances, spatial correlation, and the patches that a large network is cut into."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints

WHOLE = 256
"""The most sensors that are modelled as one patch."""

_CORE, _HALO = 64, 24


class Patch(NamedTuple):
    """Sensors modelled together. It answers for the first `core`; the rest are their neighbours."""

    sensors: Ints
    core: int

    @property
    def own(self) -> Ints:
        return self.sensors[: self.core]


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


def split(positions: Floats, most: int) -> list[Ints]:
    """Compact groups of at most `most` points, of nearly equal sizes."""
    groups, waiting = [], [np.arange(len(positions))]
    while waiting:
        group = waiting.pop()
        parts = -(-len(group) // most)
        if parts <= 1:
            groups.append(group)
            continue
        places = positions[group]
        order = group[np.argsort(places[:, np.ptp(places, axis=0).argmax()], kind="stable")]
        cut = len(group) * (parts // 2) // parts
        waiting += [order[cut:], order[:cut]]
    return groups


def nearest(positions: Floats, group: Floats, count: int) -> Ints:
    """The `count` of `positions` that lie closest to any point of `group`."""
    if len(positions) <= count:
        return np.arange(len(positions))
    low, high = group.min(axis=0), group.max(axis=0)
    outside = np.maximum(np.maximum(low - positions, positions - high), 0)
    close = np.argsort((outside**2).sum(axis=1), kind="stable")[: 3 * count]
    gaps = distances(positions[close], group).min(axis=1)
    return close[np.argsort(gaps, kind="stable")[:count]]


def cut_patches(positions: Floats) -> tuple[Patch, ...]:
    """Overlapping patches whose cores hold each sensor once, so that work grows linearly."""
    if len(positions) <= WHOLE:
        return (Patch(np.arange(len(positions)), len(positions)),)
    patches = []
    for core in split(positions, _CORE):
        around = nearest(positions, positions[core], len(core) + _HALO)
        halo = around[~np.isin(around, core)][:_HALO]
        patches.append(Patch(np.concatenate([core, halo]), len(core)))
    return tuple(patches)
