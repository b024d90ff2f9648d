"""The field between the sensors, and where more sensors would help most."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.geometry import distances, matern, nearest, split
from motewise.sensing.fusion.polling import choose
from motewise.sensing.fusion.snapshot import fit_kernels
from motewise.sensing.fusion.warp import in_units, summarise, warp

_ALL, _NEIGHBOURS, _LANDMARKS, _CHUNK, _SITES = 160, 48, 48, 1024, 1500
_WIDTH = 2.2  # standard deviations in a 95% interval, as the kernel too is estimated


class Surface(NamedTuple):
    """Kriging through every sensor's estimate, so that the map agrees with them all."""

    positions: Floats
    summary: Floats
    """(4, sensors): mean, low, high and variance."""
    frame: Floats
    smooth: float
    nugget: float
    grain: float
    """The length scale of the nugget, which keeps the surface continuous at a sensor."""
    sill: float
    """The variance of the estimates after `warp`, with this `bend`, `base` and `span`."""
    bend: float
    base: float
    span: float
    floor: float

    def correlation(self, left: Floats, right: Floats) -> Floats:
        broad = matern(distances(left @ self.frame, right @ self.frame), self.smooth)
        return broad + self.nugget * np.exp(distances(left, right) / -self.grain)

    def system(self, anchors: Floats) -> Floats:
        """The inverse of the ordinary kriging matrix."""
        matrix = np.ones((len(anchors) + 1,) * 2)
        matrix[:-1, :-1] = self.correlation(anchors, anchors) + 1e-9 * np.eye(len(anchors))
        matrix[-1, -1] = 0
        return np.asarray(np.linalg.inv(matrix), float)

    def links(self, anchors: Floats, points: Floats) -> Floats:
        return np.vstack([self.correlation(anchors, points), np.ones(len(points))])


def fit_surface(positions: Floats, summary: Floats, informed: Bools, floor: float) -> Surface:
    """The surface whose roughness is that of the `informed` sensors' estimates."""
    kernels = fit_kernels(positions[informed], summary[0, informed], 1)
    grain = 0.05 / np.sqrt(len(positions))
    smooth, nugget = float(kernels.smooth[0]), float(kernels.nugget[0])
    scale = float(kernels.sill[0]), float(kernels.bend[0]), kernels.floor, kernels.span
    return Surface(positions, summary, kernels.frame[0], smooth, nugget, grain, *scale, floor)


def _spread_out(points: Floats, most: int) -> Ints:
    """At most `most` of the points, each from the middle of its own part of them."""
    if len(points) <= most:
        return np.arange(len(points))
    cells = split(points, -(-len(points) // most))
    apart = [((points[cell] - points[cell].mean(axis=0)) ** 2).sum(axis=1) for cell in cells]
    return np.array([cell[gaps.argmin()] for cell, gaps in zip(cells, apart, strict=True)])


def _neighbourhoods(positions: Floats, points: Floats) -> list[tuple[Ints, Ints]]:
    """Pairs of sensors and the points that are kriged from them."""
    if len(positions) <= _ALL:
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
    result = np.empty((len(points), 3))
    mean, low, high, _ = surface.summary
    margins = np.array([mean - low, high - mean]) ** 2
    warped = warp((mean - surface.base) / (surface.span or 1.0), surface.bend)
    bends = np.array([surface.bend])
    for sensors, group in _neighbourhoods(
        surface.positions @ surface.frame, points @ surface.frame
    ):
        anchors, values = surface.positions[sensors], warped[sensors]
        system = surface.system(anchors)
        for start in range(0, len(group), _CHUNK):
            checkpoint()
            chunk = group[start : start + _CHUNK]
            links = surface.links(anchors, points[chunk])
            weights = system @ links
            between = np.maximum(1 + surface.nugget - (weights * links).sum(axis=0), 0)
            shares = np.maximum(weights[:-1], 0)
            inherited = margins[:, sensors] @ shares / shares.sum(axis=0)
            kriged = values[0] + (values - values[0]) @ weights[:-1]
            scaled = summarise(kriged[None], surface.sill * between[None], bends, _WIDTH)
            middle, *ends, _ = in_units(scaled[:, 0], surface.base, surface.span)
            below, above = np.sqrt(inherited + (np.array(ends) - middle) ** 2)
            result[chunk] = np.column_stack([middle, middle - below, middle + above])
    return np.maximum(result, surface.floor, out=result)


def best_sites(
    surface: Surface, working: Bools, candidates: Floats, count: int
) -> tuple[Ints, Floats]:
    """Candidates in order of merit, and the share of the candidates' variance that each removes."""
    kept = _spread_out(candidates, _SITES)
    sites, anchors = candidates[kept], surface.positions[working]
    anchors = anchors[nearest(anchors, sites, 2 * _SITES)]
    links = surface.links(anchors, sites)
    covariance = surface.correlation(sites, sites) - links.T @ surface.system(anchors) @ links
    covariance += 1e-6 * np.eye(len(sites))
    picks, gains, _ = choose(covariance, covariance, np.ones(len(sites)), kept[:0], count)
    return kept[picks], gains / np.trace(covariance)
