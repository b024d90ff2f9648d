"""The miss rate of a table of patterns: the paper's equation 8, corrected.

As printed, it lacks the chance that the other devices sleep, and the mean over epicentres.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Streams
from motewise._runtime.intervals import share_interval
from motewise.alarm.plan.search.exact_scenes import (
    detection,
    exact_misses,
    is_affordable,
    is_disjoint,
    options_each,
    sampled_misses,
)
from motewise.alarm.plan.search.sampling import WORD, Senders, share_out
from motewise.alarm.plan.search.scenes import (
    SCORING_POINTS,
    Scenes,
    epicentre_points,
    scene_blocks,
    thinned,
)
from motewise.alarm.plan.search.trial import OwnDelivery
from motewise.network.site import Site
from motewise.streams import new_streams, next_uniform

Blocks = Callable[[], Iterable[Scenes]]
"""Yields all scenes anew on each call, as a large site's do not fit in memory together."""

_DRAWS = 2e7  # each of 64 alarms at one device; a site of over 150 devices gets more
_WANTED_MISSES = 40_000  # a 95% interval of 1% either way


class MissRate(NamedTuple):
    """How a table of patterns fares.

    >>> MissRate(miss=0.5, low=0.5, high=0.5, undetected=0.5, sampled=False).lost
    0.75
    """

    miss: float
    """The share of detected alarms that are not delivered."""
    low: float
    """With `high`, the range over plausible buildings if links are not measured. Otherwise a 95%
    interval if alarms were sampled, and both equal `miss` if it is exact."""
    high: float
    undetected: float
    """The share of all alarms that wake no device."""
    sampled: bool
    own: OwnDelivery | None = None
    """Each woken device's own message, for a fixed plan."""

    @property
    def lost(self) -> float:
        """The share of all alarms that are undetected or missed."""
        return self.undetected + (1 - self.undetected) * self.miss


def site_miss(
    site: Site,
    senders: Senders,
    packet_loss: float = 0.0,
    *,
    alive: float | Floats = 1.0,
    seed: int = 0,
    effort: float = 1.0,
) -> MissRate:
    """The miss rate on a layout, each of whose devices works with probability `alive`."""
    points, weights = epicentre_points(site, *SCORING_POINTS)

    def blocks() -> Iterable[Scenes]:
        return (thinned(block, alive) for block in scene_blocks(site, points, weights))

    work = effort * _DRAWS * min(max(1.0, len(site.positions) / 150), 20.0)
    return scenes_miss(blocks, senders, packet_loss, work, new_streams(1, seed, "score"))


def scenes_miss(
    blocks: Blocks, senders: Senders, packet_loss: float, work: float, streams: Streams
) -> MissRate:
    """The miss rate over scenes: exact if that costs about `work` at most, or else sampled."""
    detected = missed = entries = word_cost = 0.0
    for block in blocks():
        detected += float(block.weights @ detection(block))
        entries += len(block.devices)
        word_cost += float(block.weights @ (np.diff(block.starts) + senders.cell_count))
        if is_disjoint(senders):
            missed += float(block.weights @ exact_misses(block, senders, packet_loss))
    if detected <= 0:
        return MissRate(0.0, 0.0, 0.0, 1.0, False)
    undetected = max(0.0, 1 - detected)
    if not is_affordable(senders, entries, work):
        most = work / word_cost / options_each(senders)
        misses, words = _sample(blocks, senders, packet_loss, most, streams)
        trials = words * WORD * detected
        miss = min(1.0, misses / trials)
        return MissRate(miss, *share_interval(miss, trials), undetected, True)
    if not is_disjoint(senders):
        missed = sum(float(b.weights @ exact_misses(b, senders, packet_loss)) for b in blocks())
    miss = min(1.0, missed / detected)
    return MissRate(miss, miss, miss, undetected, False)


def _sample(
    blocks: Blocks, senders: Senders, packet_loss: float, most: float, streams: Streams
) -> tuple[int, float]:
    """The misses seen and the words drawn. The first round tells how long the second must be."""

    def draw(words: float) -> int:
        misses = 0
        for block in blocks():
            repeats = share_out(block.weights, words, next_uniform(streams, 0))
            misses += int(sampled_misses(block, senders, packet_loss, repeats, streams).sum())
        return misses

    first = most / 8
    misses = draw(first)
    words = min(most, first * _WANTED_MISSES / (misses + 1))
    return (misses + draw(words - first), words) if words > first else (misses, first)
