"""The field between the sensors, by ordinary kriging, and where more sensors would help most.

With C the correlation between the sensors and c theirs with a point, the weights w and the
variance at the point follow from

    [C 1; 1' 0] [w; m] = [c; 1],    variance = sill (1 + nugget - w'c - m).
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.geometry import distances, nearest, split
from motewise.sensing.fusion.kriging import Kernels, fit_kernels
from motewise.sensing.fusion.polls.greedy import choose
from motewise.sensing.fusion.warp import in_units, summarise, warp

_ALL_AT_ONCE, _NEIGHBOURS, _LANDMARKS = 160, 48, 48
_POINTS_A_SOLVE, _MOST_CANDIDATES = 1024, 1500
_WIDTH = 2.2  # standard deviations in a 95% interval, as the kernel too is estimated
_NUGGET_RANGE = 0.05  # of the sensors' spacing; it keeps the surface continuous at a sensor


class Surface(NamedTuple):
    """Kriging through every sensor's estimate, so that the map agrees with them all."""

    positions: Floats
    summary: Floats
    """(4, sensors): mean, low, high and variance."""
    kernel: Kernels
    floor: float

    def correlation(self, left: Floats, right: Floats) -> Floats:
        near = distances(left, right) * (np.sqrt(len(self.positions)) / _NUGGET_RANGE)
        return np.asarray(
            self.kernel.correlation(left, right)[0] + self.kernel.nugget * np.exp(-near)
        )

    def inverse(self, sensors: Floats) -> Floats:
        """The inverse of [C 1; 1' 0]."""
        matrix = np.ones((len(sensors) + 1,) * 2)
        matrix[:-1, :-1] = self.correlation(sensors, sensors) + 1e-9 * np.eye(len(sensors))
        matrix[-1, -1] = 0
        return np.asarray(np.linalg.inv(matrix), float)

    def right_side(self, sensors: Floats, points: Floats) -> Floats:
        """[c; 1] for each point."""
        return np.vstack([self.correlation(sensors, points), np.ones(len(points))])


def fit_surface(positions: Floats, summary: Floats, informed: Bools, floor: float) -> Surface:
    """The surface whose roughness is that of the `informed` sensors' estimates."""
    kernel = fit_kernels(positions[informed], summary[0, informed], 1)
    return Surface(positions, summary, kernel, floor)


def _spread_out(points: Floats, most: int) -> Ints:
    """At most `most` of the points, each from the middle of its own part of them."""
    if len(points) <= most:
        return np.arange(len(points))
    cells = split(points, -(-len(points) // most))
    apart = [((points[cell] - points[cell].mean(axis=0)) ** 2).sum(axis=1) for cell in cells]
    return np.array([cell[gaps.argmin()] for cell, gaps in zip(cells, apart, strict=True)])


def _neighbourhoods(positions: Floats, points: Floats) -> list[tuple[Ints, Ints]]:
    """Pairs of sensors and the points that are kriged from them."""
    if len(positions) <= _ALL_AT_ONCE:
        return [(np.arange(len(positions)), np.arange(len(points)))]
    from scipy.spatial import KDTree

    tree = KDTree(positions)
    closest = np.asarray(tree.query(points)[1])
    order = np.argsort(closest, kind="stable")
    centres, starts = np.unique(closest[order], return_index=True)
    around = np.asarray(tree.query(positions[centres], _NEIGHBOURS)[1])
    # Sensors that every neighbourhood shares keep the seams between them faint.
    landmarks = _spread_out(positions, _LANDMARKS)
    groups = zip(around, np.split(order, starts[1:]), strict=False)
    return [(np.union1d(sensors, landmarks), group) for sensors, group in groups]


def predict(surface: Surface, points: Floats) -> Floats:
    """Mean, low and high (points, 3)."""
    result, kernel = np.empty((len(points), 3)), surface.kernel
    mean, low, high, _ = surface.summary
    margins = np.array([mean - low, high - mean]) ** 2
    warped = warp((mean - kernel.base) / (kernel.span or 1.0), kernel.curvature)
    for sensors, group in _neighbourhoods(
        surface.positions @ kernel.frame[0], points @ kernel.frame[0]
    ):
        anchors, values = surface.positions[sensors], warped[sensors]
        inverse = surface.inverse(anchors)
        for start in range(0, len(group), _POINTS_A_SOLVE):
            checkpoint()
            chunk = group[start : start + _POINTS_A_SOLVE]
            side = surface.right_side(anchors, points[chunk])
            weights = inverse @ side
            between = np.maximum(1 + kernel.nugget - (weights * side).sum(axis=0), 0)
            shares = np.maximum(weights[:-1], 0)
            inherited = margins[:, sensors] @ shares / shares.sum(axis=0)
            kriged = values[0] + (values - values[0]) @ weights[:-1]
            scaled = summarise(kriged[None], kernel.sill * between[None], kernel.curvature, _WIDTH)
            middle, *ends, _ = in_units(scaled[:, 0], kernel.base, kernel.span)
            below, above = np.sqrt(inherited + (np.array(ends) - middle) ** 2)
            result[chunk] = np.column_stack([middle, middle - below, middle + above])
    return np.maximum(result, surface.floor, out=result)


def best_sites(
    surface: Surface, working: Bools, candidates: Floats, count: int
) -> tuple[Ints, Floats]:
    """Candidates in order of merit, and the share of the candidates' variance that each removes."""
    kept = _spread_out(candidates, _MOST_CANDIDATES)
    sites, anchors = candidates[kept], surface.positions[working]
    anchors = anchors[nearest(anchors, sites, 2 * _MOST_CANDIDATES)]
    side = surface.right_side(anchors, sites)
    covariance = surface.correlation(sites, sites) - side.T @ surface.inverse(anchors) @ side
    covariance += 1e-6 * np.eye(len(sites))
    picks, gains, _ = choose(covariance, covariance, np.ones(len(sites)), kept[:0], count)
    return kept[picks], gains / np.trace(covariance)
