"""One quantity between a building's sensors, and where more sensors would help most."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.errors import InputError, listed
from motewise.sensing.center.floor_plan import FloorPlan, Points
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.polls.greedy import choose
from motewise.sensing.fusion.spatial.surface import (
    Surface,
    fit_roughness,
    lone_departures,
    nearest_in_sight,
    predict,
    spread_out,
    within_rooms,
)
from motewise.sensing.series import nearest

_MOST_CANDIDATES = 1500
_FLOORS_APART = 0.5  # in network extents

_ENOUGH_FOR_A_FIT = 8
"""With fewer differences within its rooms, a floor is taken to be as rough as the building."""


def predict_at(building: FloorPlan, engine: Engine, points: Points) -> Floats:
    """Mean, low and high (points, 3).

    A point with no floor gets the mean over the floors, and an interval that holds each floor's.
    """
    if (points.floors >= 0).all():
        return _on_their_floors(building, engine, points)
    mapped = np.unique(building.floor_of[building.placed])
    choices = (
        points._replace(floors=np.where(points.floors < 0, at, points.floors)) for at in mapped
    )
    means, lows, highs = np.transpose([_on_their_floors(building, engine, one) for one in choices])
    return np.column_stack([means.mean(axis=1), lows.min(axis=1), highs.max(axis=1)])


def _on_their_floors(building: FloorPlan, engine: Engine, points: Points) -> Floats:
    """Heights add a linear trend, if the points have them."""
    surfaces, per_metre = _surfaces(building, engine, points.floors, points.heights is not None)
    result, places = np.empty((len(points.metres), 3)), building.scaled(points.metres)
    for floor, surface in surfaces.items():
        rows = np.flatnonzero(points.floors == floor)
        result[rows] = predict(surface, places[rows])
    if points.heights is not None:
        result += per_metre * _above_usual(building, points.heights, points.floors)[:, None]
    # A sensor that is unlike the others may lie beyond the range that they show.
    (low, high), means = engine.bounds(), engine.summary()[0, engine.outcome.confirmed]
    return np.clip(result, means.min(initial=low), means.max(initial=high), out=result)


def best_sites(building: FloorPlan, engine: Engine, candidates: Points, count: int) -> pd.DataFrame:
    """Candidates in order of merit, and the share of the candidates' variance that each removes."""
    if not len(candidates.metres):
        raise InputError("there are no candidate sites; give at least one point")
    if (candidates.floors < 0).any():
        names = listed(building.floors)
        raise InputError(f"the sensors are on the floors {names}; give each point's floor")
    places = building.scaled(candidates.metres)
    kept = spread_out(places + 2 * candidates.floors[:, None], _MOST_CANDIDATES)
    places, floors = places[kept], candidates.floors[kept]
    working = engine.flags().sum(axis=1) == 0
    covariance = np.zeros((len(kept),) * 2)
    for floor, surface in _surfaces(building, engine, floors, False)[0].items():
        sensors, rows = building.on_floor(floor), np.flatnonzero(floors == floor)
        closest = np.zeros(len(rows), np.int64)
        if len(surface.walls):
            closest = nearest_in_sight(surface.positions, surface.walls, places[rows])
        rooms = np.where(closest < 0, -1, building.rooms[sensors[closest]])
        # Floors differ in roughness, so their variances are put in one unit.
        sill = surface.roughness.variance or 1.0
        for room in np.unique(rooms):
            inside = rows[rooms == room]
            anchors = surface.positions[working[sensors] & (building.rooms[sensors] == room)]
            covariance[np.ix_(inside, inside)] += sill * _unexplained(
                surface, anchors, places[inside]
            )
    covariance += 1e-6 * sill * np.eye(len(kept))
    table, weights = np.tile(covariance, (1, 1, 2)), np.ones((1, len(kept)))
    picks, gains, _ = choose(table, weights, weights == 0, count)
    sites = pd.DataFrame(candidates.metres[kept[picks]], candidates.labels[kept[picks]], ["x", "y"])
    if len(building.floors) > 1:
        sites["floor"] = np.array(building.floors)[floors[picks]]
    return sites.assign(gain=gains[:, 0] / np.trace(covariance))


def _unexplained(surface: Surface, anchors: Floats, sites: Floats) -> Floats:
    """The covariance of the kriging errors. With no sensor, the room's level is unknown too."""
    if not len(anchors):
        return surface.correlation(sites, sites) + 1
    anchors = anchors[nearest(anchors, sites, 2 * _MOST_CANDIDATES)]
    side = surface.right_side(anchors, sites)
    return np.asarray(surface.correlation(sites, sites) - side.T @ surface.inverse(anchors) @ side)


def _surfaces(
    building: FloorPlan, engine: Engine, floors: Ints, with_heights: bool
) -> tuple[dict[int, Surface], float]:
    """The floors' surfaces, and the change per metre of height that was taken out of them."""
    if not (informed := engine.informed() & building.placed).any():
        raise InputError("there are no readings to map yet; give a history, or call tell")
    outcome = engine.outcome
    summary = np.where(outcome.confirmed, engine.summary(), outcome.field)
    field, rooms, per_metre = outcome.field[0].copy(), building.rooms[informed], 0.0
    field[informed] -= lone_departures(building.positions[informed], field[informed], rooms)
    departures = summary[0] - field
    if with_heights:
        heights = _above_usual(building, building.heights, building.floor_of)
        per_metre = _slope(heights[informed], field[informed], rooms)
        summary, field = summary - per_metre * heights, field - per_metre * heights
    apart = building.positions + _FLOORS_APART * building.floor_of[:, None]
    surfaces = {}
    for floor in np.flatnonzero(np.bincount(floors)).tolist():
        rows, walls = building.on_floor(floor), building.walls_of(floor)
        used = rows[informed[rows]]
        if len(used) - len(np.unique(building.rooms[used])) < _ENOUGH_FOR_A_FIT:
            used = np.flatnonzero(informed)
        roughness = fit_roughness(apart[used], field[used], building.rooms[used])
        own = summary[:, rows], departures[rows]
        surfaces[floor] = Surface(building.positions[rows], walls, *own, roughness)
    return surfaces, per_metre


def _above_usual(building: FloorPlan, heights: Floats, floors: Ints) -> Floats:
    """Metres above the median height of the floor's sensors; 0 where either is unknown."""
    usual = np.full(building.floor_of.max() + 1, np.nan)
    known = np.isfinite(building.heights)
    for floor in np.unique(building.floor_of[known]):
        usual[floor] = np.median(building.heights[known & (building.floor_of == floor)])
    return np.nan_to_num(heights - usual[floors])


def _slope(heights: Floats, values: Floats, rooms: Ints) -> float:
    """The least-squares slope within rooms, shrunk by max(0, 1 - 1 / t^2)."""
    heights, values = within_rooms(heights, rooms), within_rooms(values, rooms)
    freedom, squares = len(values) - len(np.unique(rooms)) - 1, heights @ heights
    if freedom < 1 or squares < 1e-6 or not (slope := heights @ values / squares):
        return 0.0
    variance = ((values - slope * heights) ** 2).sum() / freedom / squares
    return float(slope * max(0, 1 - variance / slope**2))
