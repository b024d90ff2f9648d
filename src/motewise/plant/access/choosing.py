"""Which way of access wins: among one MAC's settings, and among the designs of a comparison."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.plant.access.base import Access, Hardware
from motewise.plant.bursts import NO_TURNS, Bursts, draw_bursts
from motewise.streams import generator

STALLS = 0.1
"""A design stalls if it loses more than this share of the messages when a whole floor wakes."""
_ALARMS, _WAKINGS = 2000, 8000  # the most to tune on
_FAR_FROM_THE_SCORED = 2**40
_MOST_ALL_AWAKE, _WAKINGS_ALL_AWAKE, _MOST_REPEATS = 1000, 500, 20
_DEVIATIONS = 3
_TAIL = np.linspace(0.98, 0.995, 7)  # around the 99th percentile, which alone is too coarse


class Ties(NamedTuple):
    """Which differences are too small to give up a simpler design for."""

    losses: float  # a design that lost none may well lose so many in another run
    time: float  # as a factor
    simple: int | None  # only so many of the first designs are simpler than the rest


SETTINGS_TIE, DESIGNS_TIE = Ties(0, 1.05, 1), Ties(3, 1.25, None)


def winner(losses: Sequence[float], tails: Sequence[float], ties: Ties) -> int:
    """The place of the best of some designs, which are listed simplest first.

    Of those that lose the fewest messages, within chance, it is the one with the shortest tail.
    A simpler design wins instead, unless it is clearly worse in either.
    """
    excess, chance = np.subtract(losses, min(losses)), min(losses) ** 0.5
    best = int(np.where(excess <= max(chance, ties.losses), tails, np.inf).argmin())
    as_safe = excess <= max(_DEVIATIONS * chance, ties.losses)
    as_good = as_safe & np.less_equal(tails, ties.time * tails[best])
    return int(min(np.flatnonzero(as_good[: ties.simple]), default=best))


def tail(times: Floats) -> float:
    """About the 99th percentile of the messages that arrived."""
    arrived = times[np.isfinite(times)]
    return float(np.quantile(arrived, _TAIL).mean()) if len(arrived) else 0.0


def tune(candidates: Sequence[Access], bursts: Bursts, first_too: bool = False) -> Access:
    """The winner among one MAC's settings, the first of which is the shipped one.

    With `first_too`, the tail of the alarms' first messages counts beside that of all messages.
    """
    if len(candidates) == 1 or not len(bursts.woken):
        return candidates[0]
    losses, tails = [], []
    for access in candidates:
        own = access.play(bursts, NO_TURNS).arrivals
        first = bursts.first_arrivals(own)
        losses.append(np.isinf(own).sum() + (first > access.hardware.mac.deadline_ms).sum())
        tails.append(tail(own) + first_too * tail(first))
    return candidates[winner(losses, tails, SETTINGS_TIE)]


def unscored(hardware: Hardware) -> int:
    """The number of the first alarm to tune on. No design is scored on these."""
    return hardware.alarm.alarms + hardware.mac.alarms + _FAR_FROM_THE_SCORED


def tuning_bursts(hardware: Hardware, hopping: bool) -> Bursts:
    """Alarms to tune on, less the devices that no setting brings in range."""
    times = np.sort(generator(hardware.seed, "tuning").uniform(0, 1e9, _ALARMS))
    bursts = draw_bursts(hardware.world, unscored(hardware), times, _WAKINGS)
    return bursts.only(hardware.in_range(hopping)[bursts.woken])


def lost_with_all_awake(access: Access, first: int) -> float:
    """The share of messages lost when every device in range on the fullest floor wakes.

    The alarms are numbered from `first`. With too many devices, it is NaN.
    """
    world = access.hardware.world
    levels, able = world.network.devices.levels, access.hardware.in_range() & world.alive
    everyone = max(
        (np.flatnonzero(able & (levels == level)) for level in np.unique(levels)), key=len
    )
    if not 0 < len(everyone) <= _MOST_ALL_AWAKE:
        return np.nan
    count = min(_MOST_REPEATS, -(-_WAKINGS_ALL_AWAKE // len(everyone)))
    bursts = Bursts.of(world, first, np.full(count, len(everyone)), np.tile(everyone, count))
    return float(np.isinf(access.play(bursts, NO_TURNS).arrivals).mean())
