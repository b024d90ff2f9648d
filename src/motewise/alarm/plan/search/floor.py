"""Where on the floor alarms go undetected, and where a plan misses them."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.alarm.plan.search.exact import scoring_work
from motewise.alarm.plan.search.exact_scenes import (
    detection,
    exact_misses,
    is_disjoint,
    sampled_misses,
)
from motewise.alarm.plan.search.sampling import WORD, Senders
from motewise.alarm.plan.search.scenes import scene_blocks
from motewise.network.site import Site
from motewise.streams import new_streams


class FloorMap(NamedTuple):
    """What becomes of an alarm that starts in each pixel of a grid over the site."""

    site: Site
    corners: Floats  # (2, 2): the lowest x and y, then the highest
    missed: Floats  # (rows, columns), the chance that it is detected and not delivered
    undetected: Floats  # (rows, columns)


def map_floor(site: Site, senders: Senders, packet_loss: float, seed: int) -> FloorMap:
    """A map that covers every device and every place where alarms start."""
    centres, half_sizes = site.epicentres.centres, site.epicentres.half_sizes
    places = np.concatenate([site.positions, centres - half_sizes, centres + half_sizes])
    spans = np.ptp(places, axis=0)
    longest = spans.max() or 4 * site.reach
    border = min(0.03 * longest, 0.3 * site.reach)
    margins = np.maximum(border, (0.1 * longest - spans) / 2)  # a line gets some width
    corners = np.array([places.min(axis=0) - margins, places.max(axis=0) + margins])
    sides = corners[1] - corners[0]
    pixels = np.clip(10 * len(site.positions), 3000, 40_000)
    columns, rows = np.ceil(sides * np.sqrt(pixels / sides.prod())).astype(int)
    across, up = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    points = corners[0] + sides * np.column_stack([across.ravel(), up.ravel()])

    streams = new_streams(1, seed, "map")
    missed, detected = [], []
    for block in scene_blocks(site, points, np.ones(len(points))):
        detected.append(detection(block))
        if is_disjoint(senders):
            missed.append(exact_misses(block, senders, packet_loss))
        else:
            work = scoring_work(site, 0.4) * len(block.weights) / len(points)
            repeats = np.full(
                len(block.weights), int(min(work / (len(block.devices) + 1), 200)) + 1
            )
            misses = sampled_misses(block, senders, packet_loss, repeats, streams)
            missed.append(misses / (repeats * WORD))
    image = np.concatenate(missed).reshape(rows, columns)
    return FloorMap(
        site,
        corners,
        image if is_disjoint(senders) else _blurred(_blurred(image).T).T,
        1 - np.concatenate(detected).reshape(rows, columns),
    )


def _blurred(image: Floats) -> Floats:
    """Each row mixed with its neighbours, which calms a sampled map's speckle."""
    padded = np.pad(image, [(2, 2), (0, 0)], mode="edge")
    return (padded[:-4] + padded[4:] + 2 * (padded[1:-3] + padded[3:-1]) + 3 * image) / 9
