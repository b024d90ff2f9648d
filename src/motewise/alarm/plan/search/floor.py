"""Where on the floor alarms go undetected, and where a plan misses them."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.alarm.plan.search.scenes import detection, draw_alarms, scene_blocks
from motewise.alarm.plan.search.trial import PlanTrial
from motewise.network.site import FLOOR_GAP, Epicentres, Site
from motewise.streams import generator

_SAMPLED_MESSAGES = 6e5
_FEWEST_PIXELS, _MOST_PIXELS = 3000, 40_000
# The variance of a map's blur, in square pixels. It is wider where few misses were sampled.
_BLUR_AT_ONE_MISS, _BLURS = 10.7, (4, 27)


class FloorMap(NamedTuple):
    """What becomes of an alarm that starts in each pixel of a grid over one floor."""

    level: int
    corners: Floats  # (2, 2): the lowest x and y, then the highest
    missed: Floats  # (rows, columns), the chance that it is detected and not delivered
    undetected: Floats  # (rows, columns)
    sources: Epicentres  # where alarms do start on this floor


def map_floors(site: Site, patterns: Ints, trial: PlanTrial) -> list[FloorMap]:
    """A map of each floor that covers its devices and every place where its alarms start."""
    from scipy.ndimage import gaussian_filter

    devices, starts = trial.network.devices, site.epicentres
    levels = np.unique(devices.levels)
    left = min(devices.points[:, 0].min(), starts.centres[:, 0].min()) - site.reach * FLOOR_GAP / 2
    ranks = (starts.centres[:, 0] - left) // (site.floor_pitch or np.inf)
    pixels = np.clip(10 * len(site.positions), _FEWEST_PIXELS, _MOST_PIXELS) / len(levels) ** 0.5
    maps, rng = [], generator(trial.seed, "map")
    for rank, level in enumerate(levels.tolist()):
        shift = [rank * site.floor_pitch, 0]
        centres, half_sizes, weights = (part[ranks == rank] for part in starts[:3])
        centres = centres - shift
        positions = devices.points[devices.levels == level, :2]
        corners = _corners(np.vstack([positions, centres - half_sizes, centres + half_sizes]), site)
        sides = corners[1] - corners[0]
        shape = np.ceil(sides * np.sqrt(pixels / sides.prod())).astype(int)
        points = corners[0] + shift + sides * (np.indices(shape).T.reshape(-1, 2) + 0.5) / shape

        layers, seen = [], 1
        for block in scene_blocks(site, points, np.ones(len(points))):
            messages = _SAMPLED_MESSAGES * trial.effort / len(levels) * block.weights.sum()
            each = 1 + int(min(messages / len(points) / (block.woken + 1), 1000))
            sample = draw_alarms(block, each, rng)
            sample = sample.take(rng.permutation(sample.size))
            misses = np.bincount(sample.scenes, trial.missed(sample, patterns), len(block.weights))
            layers.append([misses / each, 1 - detection(block)])
            seen += misses.sum()
        missed, undetected = np.hstack(layers).reshape(2, *shape[::-1])
        blur = np.clip(_BLUR_AT_ONE_MISS * len(points) / seen, *_BLURS) ** 0.5
        sources = Epicentres(centres, half_sizes, weights, starts.round)
        maps.append(FloorMap(level, corners, gaussian_filter(missed, blur), undetected, sources))
    return maps


def _corners(places: Floats, site: Site) -> Floats:
    spans = np.ptp(places, axis=0)
    longest = spans.max() or 4 * site.reach
    border = min(0.03 * longest, 0.3 * site.reach)
    margins = np.maximum(border, (0.1 * longest - spans) / 2)  # a line gets some width
    return np.array([places.min(axis=0) - margins, places.max(axis=0) + margins])
