"""Alarms as weighted scenes, in each of which devices wake independently."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.compiling import kernel
from motewise._runtime.threads import checkpoint
from motewise.network.site import Epicentres, Site

HORIZON = 16.0
"""In reaches. Farther devices wake less than once in eight million alarms, and are left out."""

SCORING_POINTS = (3.1, 3001)
"""Epicentres a reach, and the fewest in all, on which a plan is scored."""

_BLOCK_PAIRS = 4_000_000
_TILE_FROM = 40_000


class Scenes(NamedTuple):
    """A sparse table of who may wake. For a layout, a scene is one epicentre."""

    starts: Ints  # (scenes + 1,), where each scene's entries begin
    devices: Array  # (entries,), int32
    chances: Floats  # (entries,), of waking
    weights: Floats  # (scenes,), shares of all alarms


def epicentre_points(
    site: Site, per_reach: float, least: int, most: int = 400_000
) -> tuple[Floats, Floats]:
    """Points (n, 2) about reach / `per_reach` apart, and their shares of all alarms (n,).

    The shares sum to less than 1 if ground beyond every device's horizon was left out.
    """
    patches = site.epicentres
    spacing = site.reach / per_reach
    if not patches.round and _points_needed(patches, spacing).sum() > _TILE_FROM:
        patches = _tiles_near_devices(site)
    counts = np.maximum(_points_needed(patches, spacing), least * patches.weights)
    counts = np.ceil(counts * min(1.0, most / max(counts.sum(), 1.0)))
    counts = np.where(patches.half_sizes.any(axis=1), counts, 1)
    points, _ = patches._replace(weights=counts).quadrature(1)
    return points, np.repeat(patches.weights / counts, counts.astype(np.int64))


def _points_needed(patches: Epicentres, spacing: float) -> Floats:
    # A thin patch is still given a few points across, which keeps a corridor as exact as a hall.
    sides = np.maximum(2 * patches.half_sizes / spacing, 3.0)
    needed: Floats = sides.prod(axis=1)
    return needed


def _tiles_near_devices(site: Site) -> Epicentres:
    """The site's rectangle, halved again and again, less the tiles that no device senses."""
    from scipy.spatial import KDTree

    tree = KDTree(site.positions)
    centres, (half,), (weight,), _ = site.epicentres
    while half.max() > 6 * site.reach and len(centres) < 100_000:
        step = np.where(np.arange(2) == half.argmax(), half / 2, 0.0)
        half, weight = half - step, weight / 2
        centres = np.concatenate([centres - step, centres + step])
        centres = centres[tree.query(centres)[0] < np.hypot(*half) + HORIZON * site.reach]
    return Epicentres(
        centres, np.tile(half, (len(centres), 1)), np.full(len(centres), weight), False
    )


def scene_blocks(
    site: Site, points: Floats, weights: Floats, horizon: float = HORIZON
) -> Iterator[Scenes]:
    """The scenes of these epicentres, in order, in blocks of bounded size."""
    axis = int(np.ptp(site.positions, axis=0).argmax())
    order = np.argsort(site.positions[:, axis], kind="stable")
    positions = site.positions[order]
    radius = horizon * site.reach
    firsts = np.searchsorted(positions[:, axis], points[:, axis] - radius)
    lasts = np.searchsorted(positions[:, axis], points[:, axis] + radius, side="right")
    for part in list(slices(lasts - firsts + 1, _BLOCK_PAIRS)) or [slice(0, 0)]:
        checkpoint()
        room = (lasts[part] - firsts[part]).sum()
        starts = np.zeros(part.stop - part.start + 1, np.int64)
        devices, chances = np.empty(room, np.int32), np.empty(room)
        _find_neighbours(
            positions, order, points[part], firsts[part], lasts[part], radius,
            starts, devices, chances,
        )  # fmt: skip
        used = slice(starts[-1])
        yield Scenes(
            starts, devices[used].copy(), np.exp(chances[used] / -site.reach), weights[part]
        )


def slices(costs: Array, budget: float) -> Iterator[slice]:
    """Consecutive slices that cost about `budget` each. Ctrl-C is heard between them."""
    spent = np.cumsum(costs)
    first = 0
    while first < len(spent):
        checkpoint()
        last = max(first + 1, int(np.searchsorted(spent, spent[first] + budget)))
        yield slice(first, last)
        first = last


@kernel(allocates=False)
def _find_neighbours(
    positions: Floats,
    order: Ints,
    points: Floats,
    firsts: Ints,
    lasts: Ints,
    radius: float,
    starts: Ints,
    devices: Array,
    distances: Floats,
) -> None:
    entry = 0
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        for rank in range(firsts[point], lasts[point]):
            square = (positions[rank, 0] - x) ** 2 + (positions[rank, 1] - y) ** 2
            if square <= radius * radius:
                devices[entry] = order[rank]
                distances[entry] = math.sqrt(square)
                entry += 1
        starts[point + 1] = entry


def joined(blocks: list[Scenes]) -> Scenes:
    """Several blocks as one, without the scenes in which nobody can wake."""
    sizes = np.concatenate([np.diff(block.starts) for block in blocks])
    return Scenes(
        starts_of(sizes[sizes > 0]),
        np.concatenate([block.devices for block in blocks]),
        np.concatenate([block.chances for block in blocks]),
        np.concatenate([block.weights for block in blocks])[sizes > 0],
    )


def thinned(scenes: Scenes, alive: float | Floats) -> Scenes:
    """The same scenes if each device works only with this chance, or with its own (devices,)."""
    each = alive[scenes.devices] if isinstance(alive, np.ndarray) else alive
    return scenes._replace(chances=scenes.chances * each)


def entry_rows(scenes: Scenes) -> Ints:
    """The scene of each entry."""
    return np.repeat(np.arange(len(scenes.weights)), np.diff(scenes.starts))


def starts_of(sizes: Array) -> Ints:
    """Where each of several consecutive lists begins, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def by_device(starts: Ints, devices: Array, count: int) -> tuple[Ints, Array, Array]:
    """A sparse table turned around: each device's start, then its rows and its entries."""
    device_starts = starts_of(np.bincount(devices, minlength=count))
    rows, entries = np.empty((2, len(devices)), np.int32)
    _scatter(starts, devices, device_starts.copy(), rows, entries)
    return device_starts, rows, entries


@kernel(allocates=False)
def _scatter(starts: Ints, devices: Array, places: Ints, rows: Array, entries: Array) -> None:
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            place = places[devices[entry]]
            rows[place], entries[place] = row, entry
            places[devices[entry]] += 1
