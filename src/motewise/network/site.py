"""Where the devices stand, where alarms start, and how far an alarm is felt."""

import math
from bisect import bisect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints

PAPER_DENSITY = 0.2
PAPER_REACH = 3.0
FLOOR_GAP = 100.0  # reaches
_FINEST = 10**9
GOLDEN = (math.sqrt(5) - 1) / 2


class Epicentres(NamedTuple):
    """Where alarms start: uniformly within one of several weighted patches."""

    centres: Floats  # (patches, 2), metres
    half_sizes: Floats  # (patches, 2), metres; zero for a point
    weights: Floats  # (patches,), summing to 1
    round: bool  # discs, or else rectangles

    def quadrature(self, count: int) -> tuple[Floats, Floats]:
        """About `count` evenly spread points (n, 2), and their weights (n,), which sum to 1."""
        spread = self.half_sizes.any(axis=1)
        counts = np.where(spread, np.ceil(count * self.weights), 1).astype(int)
        patch = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(len(patch)) - (np.cumsum(counts) - counts)[patch]
        along, across = (rank + 0.5) / counts[patch], (rank * GOLDEN + 0.5) % 1
        if self.round:
            turn = 2 * np.pi * across
            offsets = np.sqrt(along)[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
        else:
            offsets = 2 * np.column_stack([along, across]) - 1
            if self.half_sizes[0, 1] > self.half_sizes[0, 0]:  # the finer rule takes the long side
                offsets = offsets[:, ::-1]
        points = self.centres[patch] + self.half_sizes[patch] * offsets
        return points, (self.weights / counts)[patch]


@dataclass(frozen=True)
class Site:
    """A network as alarms see it: a floor plan, with heights ignored.

    Floors lie side by side along x, so far apart that no alarm crosses from one to the next.
    """

    positions: Floats
    """(devices, 2), metres."""
    epicentres: Epicentres
    reach: float
    """A device wakes with probability exp(-distance / reach); the paper's lambda, in metres."""
    base_station: Floats
    """(2,), metres."""
    floor_pitch: float = 0.0
    """How far each floor is moved along x from the one below it; 0 with one floor."""


def hazard_points(points: Floats, weights: Floats, radii: Floats) -> Epicentres:
    """Alarms that start at, or within a radius of, weighted points (n, 2)."""
    used = weights > 0
    half_sizes = np.outer(radii[used], np.ones(2))
    centres = np.ascontiguousarray(points[used], dtype=float)
    return Epicentres(centres, half_sizes, weights[used] / weights.sum(), True)


def _disc(devices: int, density: float) -> Epicentres:
    radius = math.sqrt(devices / density / math.pi)
    return Epicentres(np.zeros((1, 2)), np.full((1, 2), radius), np.ones(1), True)


def disc_site(
    devices: int,
    rng: np.random.Generator,
    reach: float = PAPER_REACH,
    density: float = PAPER_DENSITY,
) -> Site:
    """The paper's network: devices uniform in a disc around the base station."""
    disc = _disc(devices, density)
    along, across = rng.random((2, devices))
    spots = disc.half_sizes[0, 0] * np.sqrt(along) * np.exp(2j * np.pi * across)
    return Site(np.column_stack([spots.real, spots.imag]), disc, float(reach), np.zeros(2))


def layout_site(
    positions: Floats,
    reach: float | None = None,
    hazards: Epicentres | None = None,
    floors: Ints | None = None,
    hazard_floors: Ints | None = None,
) -> Site:
    """A user's network. Without hazards, alarms start anywhere in each floor's bounding box.

    `floors` and `hazard_floors` count from 0, without gaps. Each floor has as many alarms.
    """
    positions = np.array(positions, dtype=float, order="C")
    floors = np.zeros(len(positions), int) if floors is None else floors
    plans = [positions[floors == floor] for floor in range(floors.max() + 1)]
    if not reach:
        reaches = np.array([_reach_like_the_papers(plan) for plan in plans])
        reach = np.sort(reaches[floors])[len(floors) // 2]
    if hazards is None:
        hazards, hazard_floors = _bounding_boxes(*plans), np.arange(len(plans))
    middle = _bounding_boxes(positions).centres[0]
    if len(plans) == 1:
        return Site(positions, hazards, float(reach), middle)
    width = np.ptp(np.r_[positions[:, 0], hazards.centres[:, 0]]) + 2 * hazards.half_sizes.max()
    pitch = float(width + FLOOR_GAP * reach)
    positions[:, 0] += pitch * floors
    hazards = on_floors(hazards, hazard_floors, len(plans), pitch)
    return Site(positions, hazards, float(reach), middle, pitch)


def on_floors(hazards: Epicentres, floors: Ints | None, count: int, pitch: float) -> Epicentres:
    """Hazards moved to their floors. One whose floor is -1, or not given, is on every floor."""
    stated = np.full(len(hazards.weights), -1) if floors is None else floors
    patch, floor = np.nonzero((stated[:, None] < 0) | (stated[:, None] == np.arange(count)))
    centres = hazards.centres[patch] + np.outer(floor, [pitch, 0.0])
    weights = (hazards.weights / np.where(stated < 0, count, 1))[patch]
    return Epicentres(centres, hazards.half_sizes[patch], weights, hazards.round)


def _bounding_boxes(*plans: Floats) -> Epicentres:
    """Equally likely rectangles, one around each set of positions."""
    low, high = (np.array([end(plan, axis=0) for plan in plans]) for end in (np.min, np.max))
    return Epicentres(
        (low + high) / 2, (high - low) / 2, np.full(len(plans), 1 / len(plans)), False
    )


def _reach_like_the_papers(positions: Floats) -> float:
    """The reach, to three digits, that wakes as many devices as a paper's disc of this size."""
    box = _bounding_boxes(positions)
    if not box.half_sizes.any():
        return PAPER_REACH
    devices = len(positions)
    # The density of the distance between two random points of a disc, in diameters.
    diameter = 2 * _disc(devices, PAPER_DENSITY).half_sizes[0, 0]
    gap = (np.arange(20_000) + 0.5) / 20_000
    density = gap * (np.arccos(gap) - gap * np.sqrt(1 - gap**2))
    wanted = devices * np.average(np.exp(-gap * diameter / PAPER_REACH), weights=density)

    points, _ = box.quadrature(400)
    nearest = min(devices, 500)
    distances = np.array(
        [np.partition(np.hypot(*(positions - at).T), nearest - 1)[:nearest] for at in points]
    )
    unit = box.half_sizes.max() / _FINEST  # a search among whole units spares importing SciPy
    steps = range(1, 100 * _FINEST)
    reach = unit * bisect(
        steps, wanted, key=lambda n: np.exp(distances / -(n * unit)).sum(1).mean()
    )
    return float(f"{reach:.3g}")
