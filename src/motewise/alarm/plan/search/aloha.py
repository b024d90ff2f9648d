"""Slotted ALOHA's exact miss rate, and the send probability that minimises it.

In each slot a woken device sends with probability p on one random channel. Channels and slots
depend on each other through the number of devices woken, so the formula conditions on it.
"""

import math
from collections.abc import Iterable

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.compiling import kernel
from motewise.alarm.plan.search.drawing import site_sample
from motewise.alarm.plan.search.scenes import (
    Scenes,
    epicentre_points,
    scene_blocks,
    slices,
    thinned,
)
from motewise.alarm.plan.search.trial import Trial
from motewise.network.model import Network
from motewise.network.site import Site
from motewise.streams import generator

TUNING_MESSAGES = 1e5
_NEGLIGIBLE = 1e-18


def best_send_probability(
    site: Site, channels: int, slots: int, packet_loss: float, network: Network | None = None
) -> float:
    """The p with which ALOHA misses the fewest of this site's alarms."""
    if network is None or network.only_collides:
        return tune_aloha(crowd_sizes(site, 400), channels, slots, packet_loss)[0]
    sample, _ = site_sample(site, TUNING_MESSAGES, generator(0, "aloha"))
    return Trial(network, channels, slots, packet_loss, 0).best_send_chance(sample)


def crowd_sizes(site: Site, points: int, alive: float = 1.0) -> Floats:
    """The share of alarms that wake 0, 1, 2, ... devices, from up to `points` epicentres."""
    least = min(points, 64 + 200_000 // len(site.positions))  # a crowd makes each point costly
    blocks = scene_blocks(site, *epicentre_points(site, 3.0, least, points))
    return scene_crowds((thinned(block, alive) for block in blocks), len(site.positions))


def scene_crowds(blocks: Iterable[Scenes], devices: int) -> Floats:
    """The share of alarms that wake 0, 1, 2, ... devices."""
    shares = np.zeros(devices + 2)
    for scenes in blocks:
        for part in slices(np.diff(scenes.starts) ** 1.5, 2e7):
            _add_crowds(scenes, part.start, part.stop, np.zeros_like(shares), shares)
    return shares


@kernel(allocates=False)
def _add_crowds(scenes: Scenes, first: int, last: int, odds: Floats, shares: Floats) -> None:
    """Add each scene's Poisson binomial distribution, tracked only where it is not negligible."""
    for scene in range(first, last):
        low = high = 0
        odds[0] = 1.0
        for entry in range(scenes.starts[scene], scenes.starts[scene + 1]):
            chance = scenes.chances[entry]
            below = 0.0
            for size in range(low, high + 1):
                here = odds[size]
                odds[size] = here + (below - here) * chance
                below = here
            if below * chance > _NEGLIGIBLE:
                high += 1
                odds[high] = below * chance
            if odds[low] < _NEGLIGIBLE and low < high:
                low += 1
        for size in range(low, high + 1):
            shares[size] += scenes.weights[scene] * odds[size]


def tune_aloha(
    crowds: Floats, channels: int, slots: int, packet_loss: float
) -> tuple[float, float]:
    """The best p and its miss rate, where `crowds[n]` weighs the alarms that wake n devices."""
    if not crowds[1:].any():
        return 1.0, 0.0
    # One sender a slot is never too many, so the search starts there. It may have several dips.
    low, high = 1 / np.flatnonzero(crowds)[-1], 1.0
    for _ in range(3):
        tried = np.geomspace(high, low, 21)
        misses = aloha_miss(crowds, tried, channels, slots, packet_loss)
        best = int(misses.argmin())
        low, high = tried[min(best + 1, 20)], tried[max(best - 1, 0)]
    return float(tried[best]), float(misses[best])


def aloha_miss(
    crowds: Floats, send_chances: Floats, channels: int, slots: int, packet_loss: float
) -> Floats:
    """The share of detected alarms missed, for each send probability."""
    sizes = np.flatnonzero(crowds[1:]) + 1
    if not len(sizes):
        return np.zeros(len(send_chances))
    each = send_chances[:, None] / channels
    # Inclusion and exclusion over the channels that deliver.
    failure = np.ones((len(send_chances), len(sizes)))
    chosen = np.ones_like(failure)
    for count in range(1, channels + 1):
        chosen *= (count - 1 - sizes) * each * (1 - packet_loss)
        others_away = np.maximum(1 - count * each, 0) ** np.maximum(sizes - count, 0)
        failure += math.comb(channels, count) * chosen * others_away
    misses: Floats = failure.clip(0, 1) ** slots @ crowds[sizes] / crowds[sizes].sum()
    return misses
