"""The field between the sensors of one floor, by ordinary kriging.

A point is kriged only from sensors that no wall hides from it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.layout import distances
from motewise.sensing.fusion.spatial.kriging import (
    Kernels,
    fit_kernels,
    half_width,
    right_side,
    system_inverse,
)
from motewise.sensing.fusion.spatial.rooms import in_sight, nearest_seen
from motewise.sensing.fusion.warp import STRAIGHT, TYPICAL, slope, summarise, warp
from motewise.sensing.series import nearest, split

_ALL_AT_ONCE, _CORE, _NEIGHBOURS, _LANDMARKS = 160, 16, 72, 40
_POINTS_A_SOLVE, _POINTS_A_BLOCK = 1024, 16_384

_NUGGET_RANGE = 0.05
"""As a share of the sensors' spacing. It keeps the surface continuous at a sensor."""

_TREND = 0.5
"""The variance of an unknown slope, in sills across the network. It widens extrapolations."""

_OFF_SITE = 0.1
"""Standard deviations added to an interval, as a map rests on a single kernel."""

_ROOMS_APART = 10.0
"""How far apart rooms are laid, in network extents, so that a fit takes them as unrelated."""

_FEWEST_CONTRASTS = 3
"""The fewest differences within rooms that a fit can rest on."""

_PEERS, _LONE = 4, 5.0
"""A value is lone if it is this many upper quartiles of such gaps from each of its peers."""

_DOUBTED = 0.8
"""How far a sensor's own departure casts doubt, as a share of the way to its neighbours."""

_Sources = Iterator[tuple[Ints, Ints]]
"""Pairs of some sensors and the points that are kriged from them."""


class Roughness(NamedTuple):
    """How a field varies within a room."""

    kernel: Kernels
    freedom: int
    """The degrees of freedom that it was fitted with."""

    @property
    def variance(self) -> float:
        """The sill in the readings' own unit, at a typical value."""
        scale = self.kernel.span * slope(TYPICAL, self.kernel.curvature)
        return float((self.kernel.sill * scale**2).item())


class Surface(NamedTuple):
    """Kriging through every sensor's estimate, so that the map agrees with them all."""

    positions: Floats
    """(n, 2), in units of the network's extent, as are `walls` (w, 4)."""
    walls: Floats
    summary: Floats
    """(3, n): mean, low and high."""
    departures: Floats
    """The part of each mean that is the sensor's own, and is shown around it alone."""
    roughness: Roughness

    def correlation(self, left: Floats, right: Floats) -> Floats:
        kernel = self.roughness.kernel
        near = distances(left, right) * (np.sqrt(len(self.positions)) / _NUGGET_RANGE)
        return np.asarray(kernel.correlation(left, right)[0] + kernel.nugget * np.exp(-near))

    def inverse(self, sensors: Floats) -> Floats:
        """The inverse of [C 1; 1' 0]."""
        return system_inverse(self.correlation(sensors, sensors) + 1e-9 * np.eye(len(sensors)))

    def right_side(self, sensors: Floats, points: Floats) -> Floats:
        """[c; 1] for each point."""
        return right_side(self.correlation(sensors, points))


def within_rooms(values: Floats, rooms: Ints) -> Floats:
    """Each value less its room's mean."""
    return np.asarray(values - np.bincount(rooms, values)[rooms] / np.bincount(rooms)[rooms])


def lone_departures(positions: Floats, values: Floats, rooms: Ints) -> Floats:
    """How far each value stands from the median of its neighbours, if it alone stands far; else 0.

    Kriging would spread such a value over its neighbours, or shrink it to a dot.
    """
    if len(values) <= 2 * _PEERS:
        return np.zeros(len(values))
    apart = positions + _ROOMS_APART * rooms[:, None]
    near = np.asarray(KDTree(apart).query(apart, _PEERS + 1)[1])
    gaps = values[:, None] - values[near]
    middle, closest = np.median(gaps, axis=1), np.partition(np.abs(gaps), 1, axis=1)[:, 1]
    has_peers = (rooms[near] == rooms[:, None]).all(axis=1)
    usual = np.quantile(np.abs(gaps[has_peers, 1:]), 0.75) if has_peers.any() else np.inf
    return np.asarray(middle * (has_peers & (closest > _LONE * usual)))


def fit_roughness(positions: Floats, values: Floats, rooms: Ints) -> Roughness:
    """Each room has a level of its own, so the differences between rooms are left out."""
    sizes = np.bincount(rooms)
    freedom = len(values) - int(np.count_nonzero(sizes))
    if freedom == len(values) - 1 or freedom < _FEWEST_CONTRASTS:
        return Roughness(fit_kernels(positions, values, 1), len(values) - 1)
    shared = sizes[rooms] > 1
    apart = positions + _ROOMS_APART * rooms[:, None]
    kernel = fit_kernels(apart[shared], within_rooms(values, rooms)[shared], 1)
    # The kernel will meet whole values, to which the skew of these differences does not apply.
    sill = kernel.sill * slope(TYPICAL, kernel.curvature) ** 2 * shared.sum() / freedom
    return Roughness(kernel._replace(sill=sill, curvature=np.array([STRAIGHT])), freedom)


def predict(surface: Surface, points: Floats) -> Floats:
    """Mean, low and high (points, 3)."""
    result = np.empty((len(points), 3))
    for sensors, group in _sources(surface, points):
        if not len(sensors):
            result[group] = _any_room(surface)
            continue
        inverse = surface.inverse(surface.positions[sensors])
        for start in range(0, len(group), _POINTS_A_SOLVE):
            checkpoint()
            chunk = group[start : start + _POINTS_A_SOLVE]
            result[chunk] = _krige(surface, sensors, inverse, points[chunk])
    return result


def nearest_in_sight(positions: Floats, walls: Floats, points: Floats) -> Ints:
    """For each point, the nearest of `positions` that no wall hides; -1 if there is none."""
    found = np.empty(len(points), np.int64)
    for sensors, group in _neighbourhoods(positions, points):
        places, block = positions[sensors], points[group]
        closest = nearest_seen(block, places, in_sight(block, places, walls))
        found[group] = np.where(closest < 0, -1, sensors[closest])
    return found


def spread_out(points: Floats, most: int) -> Ints:
    """At most `most` of the points, each from the middle of its own part of them."""
    if len(points) <= most:
        return np.arange(len(points))
    cells = split(points, -(-len(points) // most))
    return np.array([at[distances(points[at], points[at].mean(0)[None]).argmin()] for at in cells])


def _krige(surface: Surface, sensors: Ints, inverse: Floats, points: Floats) -> Floats:
    (kernel, freedom), places = surface.roughness, surface.positions[sensors]
    mean, low, high = surface.summary[:, sensors]
    departures = surface.departures[sensors]
    side = surface.right_side(places, points)
    solution = inverse @ side
    weights = solution[:-1]
    values = warp((mean - departures - kernel.base) / (kernel.span or 1.0), kernel.curvature)
    kriged = values[0] + (values - values[0]) @ weights
    variance = np.maximum(1 + kernel.nugget - (solution * side).sum(axis=0), 0)
    # A slope across the site adds an error of slope x (point - sum of w x position).
    unmatched = ((points - weights.T @ places) ** 2).sum(axis=1)
    variances = kernel.sill * np.array([variance, variance + _TREND * unmatched])
    both = summarise(kriged, variances, kernel.curvature, half_width(freedom) + _OFF_SITE)
    both = kernel.base + kernel.span * both
    middle, ends = both[0, 0], both[1:, 1]
    # The sensors' own margins are errors of their estimates, which nearby points inherit.
    shares = np.maximum(weights, 0)
    inherited = np.array([mean - low, high - mean]) ** 2 @ shares / shares.sum(axis=0)
    squares = (ends - middle) ** 2 + inherited
    if (own := departures != 0).any() and len(places) > 1:
        # Inverse distance weights reach 0 at the next sensor and, unlike kriging, never overshoot.
        reach = ((apart := distances(places, points)) + 1e-12) ** -4.0
        middle += departures @ (reach / reach.sum(axis=0))
        # The sensor may be wrong or the place unusual, so all the ground around it is in doubt.
        spacing = np.sort(distances(places[own], places))[:, 1:_PEERS].mean(axis=1)[:, None] + 1e-9
        disc = np.exp(-((apart[own] / (_DOUBTED * spacing)) ** 4))
        off_sensor = np.minimum(apart.min(axis=0) / (_NUGGET_RANGE * spacing), 1)
        squares += departures[own] ** 2 @ (disc * off_sensor) ** 2
    elif own.any():
        middle += departures
    below, above = np.sqrt(squares)
    return np.column_stack([middle, middle - below, middle + above])


def _any_room(surface: Surface) -> Floats:
    """For a room with no sensor: the sensors' mean, and a margin that covers them all."""
    (mean, low, high), roughness = surface.summary, surface.roughness
    middle = mean.mean()
    margin = half_width(roughness.freedom) * np.sqrt(mean.var() + roughness.variance)
    return np.array([middle, min(middle - margin, low.min()), max(middle + margin, high.max())])


def _sources(surface: Surface, points: Floats) -> _Sources:
    """Neighbourhoods, cut up so that all the points of one see all of its sensors."""
    positions, walls = surface.positions, surface.walls
    if not len(walls):
        yield from _neighbourhoods(positions, points, _LANDMARKS)
        return
    for sensors, group in _neighbourhoods(positions, points):
        places = positions[sensors]
        seen = in_sight(points[group], places, walls)
        # A sensor glimpsed through a doorway would cast a ray across the room.
        seen &= in_sight(places, places, walls)[nearest_seen(points[group], places, seen)]
        keys = np.packbits(seen, axis=1)
        for same in _groups(keys.view(f"V{keys.shape[1]}")[:, 0]):
            yield sensors[seen[same[0]]], group[same]


def _neighbourhoods(positions: Floats, points: Floats, landmarks: int = 0) -> _Sources:
    """Sensors near enough to matter, and their points. Shared `landmarks` keep the seams faint."""
    if len(positions) <= _ALL_AT_ONCE:
        for block in _groups(np.arange(len(points)) // _POINTS_A_BLOCK):
            yield np.arange(len(positions)), block
        return
    cores, core_of = split(positions, _CORE), np.empty(len(positions), np.int64)
    for index, core in enumerate(cores):
        core_of[core] = index
    homes = core_of[KDTree(positions).query(points)[1]]
    shared = spread_out(positions, landmarks) if landmarks else homes[:0]
    for group in _groups(homes):
        around = nearest(positions, positions[cores[homes[group[0]]]], _NEIGHBOURS)
        yield np.union1d(around, shared), group


def _groups(keys: Array) -> list[Ints]:
    """The indices of each distinct key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.unique(keys[order], return_index=True)[1])[1:]
