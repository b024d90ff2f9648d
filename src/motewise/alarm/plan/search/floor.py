"""Where on the floor alarms go undetected, and where a plan misses them."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.alarm.plan.search.drawing import draw_alarms
from motewise.alarm.plan.search.exact_scenes import detection, exact_misses, is_disjoint
from motewise.alarm.plan.search.sampling import list_senders
from motewise.alarm.plan.search.scenes import scene_blocks
from motewise.alarm.plan.search.trial import Trial
from motewise.network.site import FLOOR_GAP, Epicentres, Site
from motewise.streams import generator

_SAMPLED_MESSAGES = 6e5
_FEWEST_PIXELS, _MOST_PIXELS = 3000, 40_000
_BLURS_AT_ONE_MISS, _BLURS = 8, (3, 20)  # the fewer sampled misses in a pixel, the more blurs


class FloorMap(NamedTuple):
    """What becomes of an alarm that starts in each pixel of a grid over one floor."""

    level: int
    corners: Floats  # (2, 2): the lowest x and y, then the highest
    missed: Floats  # (rows, columns), the chance that it is detected and not delivered
    undetected: Floats  # (rows, columns)
    sources: Epicentres  # where alarms do start on this floor


def map_floors(site: Site, patterns: Ints, trial: Trial, effort: float) -> list[FloorMap]:
    """A map of each floor that covers its devices and every place where its alarms start."""
    devices, starts = trial.network.devices, site.epicentres
    levels = np.unique(devices.levels)
    left = min(devices.points[:, 0].min(), starts.centres[:, 0].min()) - site.reach * FLOOR_GAP / 2
    ranks = (starts.centres[:, 0] - left) // (site.floor_pitch or np.inf)
    pixels = np.clip(10 * len(site.positions), _FEWEST_PIXELS, _MOST_PIXELS) / len(levels) ** 0.5
    maps = []
    for rank, level in enumerate(levels.tolist()):
        shift, here = np.array([rank * site.floor_pitch, 0.0]), ranks == rank
        sources = Epicentres(
            starts.centres[here] - shift,
            starts.half_sizes[here],
            starts.weights[here],
            starts.round,
        )
        corners = _corners(devices.points[devices.levels == level, :2], sources, site.reach)
        layers = _layers(site, corners + shift, pixels, patterns, trial, effort / len(levels))
        maps.append(FloorMap(level, corners, *layers, sources))
    return maps


def _corners(positions: Floats, sources: Epicentres, reach: float) -> Floats:
    centres, half_sizes = sources.centres, sources.half_sizes
    places = np.concatenate([positions, centres - half_sizes, centres + half_sizes])
    spans = np.ptp(places, axis=0)
    longest = spans.max() or 4 * reach
    border = min(0.03 * longest, 0.3 * reach)
    margins = np.maximum(border, (0.1 * longest - spans) / 2)  # a line gets some width
    return np.array([places.min(axis=0) - margins, places.max(axis=0) + margins])


def _layers(
    site: Site, corners: Floats, pixels: float, patterns: Ints, trial: Trial, effort: float
) -> tuple[Floats, Floats]:
    sides = corners[1] - corners[0]
    columns, rows = np.ceil(sides * np.sqrt(pixels / sides.prod())).astype(int)
    across, up = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    points = corners[0] + sides * np.column_stack([across.ravel(), up.ravel()])

    senders, rng = list_senders(patterns[:, : trial.slots]), generator(trial.seed, "map")
    is_exact = trial.has_formula and is_disjoint(senders)
    missed, detected, seen = [], [], 1.0
    for block in scene_blocks(site, points, np.ones(len(points))):
        detected.append(detection(block))
        share = effort * len(block.weights) / len(points)
        if is_exact:
            missed.append(exact_misses(block, senders, trial.packet_loss))
        else:
            each = 1 + int(min(_SAMPLED_MESSAGES * share / (block.chances.sum() + 1), 1000))
            sample = draw_alarms(block, each, rng)
            sample = sample.take(rng.permutation(sample.size))
            misses = np.bincount(sample.scenes, trial.missed(sample, patterns), len(block.weights))
            missed.append(misses / each)
            seen += misses.sum()
    image = np.concatenate(missed).reshape(rows, columns)
    blurs = int(np.clip(_BLURS_AT_ONE_MISS * len(points) / seen, *_BLURS))
    for _ in range(0 if is_exact else blurs):
        image = _blurred(_blurred(image).T).T
    return image, 1 - np.concatenate(detected).reshape(rows, columns)


def _blurred(image: Floats) -> Floats:
    """Each row mixed with its neighbours, which calms a sampled map's speckle."""
    padded = np.pad(image, [(2, 2), (0, 0)], mode="edge")
    return (padded[:-4] + padded[4:] + 2 * (padded[1:-3] + padded[3:-1]) + 3 * image) / 9
