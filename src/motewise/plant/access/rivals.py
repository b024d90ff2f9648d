"""The rivals that engineers have, as shipped and tuned for the site on alarms of their own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import Cells
from motewise.plant.access.csma import Peers, csma_candidates, shipped_csma
from motewise.plant.access.tdma import shipped_tdma, tdma_candidates
from motewise.plant.access.tsch import shipped_tsch, tsch_candidates
from motewise.plant.bursts import NO_TURNS, Bursts, draw_bursts
from motewise.plant.settings import CsmaSettings, TschSettings
from motewise.streams import generator

TUNED = "-tuned"
_ALARMS, _WAKINGS = 2000, 8000  # the most to tune on
STALLS = 0.1
"""A design stalls if it loses more than this share of the messages when a whole floor wakes."""
_MOST_ALL_AWAKE, _WAKINGS_ALL_AWAKE, _MOST_REPEATS = 1000, 500, 20
_DEVIATIONS, _CLEAR_GAIN = 3, 1.05
_TAIL = np.linspace(0.98, 0.995, 7)  # around the 99th percentile, which alone is too coarse


class Rivals:
    """They are tuned on the alarms from number `first` on, which must not be scored."""

    def __init__(
        self, hardware: Hardware, csma: CsmaSettings, tsch: TschSettings, first: int
    ) -> None:
        self._hardware, self._csma, self._tsch, self._first = hardware, csma, tsch, first
        self._peers = Peers(hardware)

    def make(self, name: str) -> Access:
        """`csma`, `tsch` or `tdma`, perhaps with `-tuned`."""
        hardware, kind = self._hardware, name.removesuffix(TUNED)
        if name == "csma":
            return shipped_csma(hardware, self._csma, self._peers)
        if name == "tsch":
            return shipped_tsch(hardware, self._tsch)
        if name == "tdma":
            return shipped_tdma(hardware)
        shipped = self.make(kind)
        if kind == "csma":
            surveyed = hardware.on_best_channels()
            peers = self._peers if surveyed is hardware else Peers(surveyed)
            # Its losses come from rare large bursts, so it is tuned with twice the events.
            bursts = self._bursts(2, surveyed.in_range())
            candidates = [shipped, *csma_candidates(surveyed, self._csma, peers)]
            sturdy = [one for one in candidates if lost_with_all_awake(one, self._first) <= STALLS]
            return self._best(sturdy or candidates, bursts)
        bursts = self._usual
        if not len(bursts.woken):
            return shipped
        if kind == "tsch":
            sizes = np.diff(bursts.starts)
            large = float(np.quantile(np.repeat(sizes, sizes), 0.95))
            return self._best([shipped, *tsch_candidates(hardware, self._tsch, large)], bursts)
        return self._best([shipped, *tdma_candidates(hardware)], bursts, first_too=True)

    def hopping_if_better(self, cells: Cells) -> Access:
        """A plan or ALOHA may hop as the rivals do. Its channels are then offsets, as in TSCH."""
        hopping = Cells(
            self._hardware, cells.rule._replace(hops=True), f"{cells.settings}, hopping"
        )
        if self._hardware.medium.hopping or not self._hardware.hops:
            return hopping if self._hardware.medium.hopping else cells
        return self._best([cells, hopping], self._usual, first_too=True)

    @cached_property
    def _usual(self) -> Bursts:
        return self._bursts(1, self._hardware.in_range(self._hardware.hops))

    def _bursts(self, overload: int, in_range: Bools) -> Bursts:
        """Without the devices out of range, which no setting can help."""
        world = self._hardware.world
        at_once = {"at_once": overload * world.settings.at_once}
        world = replace(world, settings=world.settings.model_copy(update=at_once))
        rng = generator(world.settings.seed, "tuning")
        times = np.sort(rng.uniform(0, 1e9, _ALARMS))
        bursts, _ = draw_bursts(world, self._first, times, _WAKINGS)
        return bursts.only(in_range[bursts.woken])

    def _best(
        self, candidates: Sequence[Access], bursts: Bursts, first_too: bool = False
    ) -> Access:
        """Of those that lose the fewest messages, within chance, the one with the shortest tail.

        The first, which is the shipped one, stays unless another is clearly better.
        """
        if not len(bursts.woken):
            return candidates[0]
        scores = []
        for access in candidates:
            own = access.play(bursts, NO_TURNS).arrivals
            first = bursts.first_arrivals(own)
            lost = np.isinf(own).sum() + (first > self._hardware.mac.deadline_ms).sum()
            scores.append((lost, _tail(own) + first_too * _tail(first), access))
        fewest = min(lost for lost, _, _ in scores)
        good = [score for score in scores if score[0] <= fewest + np.sqrt(fewest)]
        _, shortest, best = min(good, key=lambda score: score[1])
        lost, tail, shipped = scores[0]
        as_good = lost <= fewest + _DEVIATIONS * np.sqrt(fewest) and tail <= _CLEAR_GAIN * shortest
        return shipped if as_good else best


def lost_with_all_awake(access: Access, first: int) -> float:
    """The share of messages lost when every device in range on the fullest floor wakes.

    The alarms are numbered from `first`. With too many devices, it is NaN.
    """
    world = access.hardware.world
    levels, able = world.network.devices.levels, access.hardware.in_range() & world.alive
    floors, sizes = np.unique(levels[able], return_counts=True)
    if not 0 < sizes.max(initial=0) <= _MOST_ALL_AWAKE:
        return np.nan
    everyone = np.flatnonzero(able & (levels == floors[sizes.argmax()]))
    count = min(_MOST_REPEATS, -(-_WAKINGS_ALL_AWAKE // len(everyone)))
    sizes, woken = np.full(count, len(everyone)), np.tile(everyone, count)
    bursts = Bursts.of(world, first, np.zeros(count), sizes, woken)
    return float(np.isinf(access.play(bursts, NO_TURNS).arrivals).mean())


def _tail(times: Floats) -> float:
    arrived = times[np.isfinite(times)]
    return float(np.quantile(arrived, _TAIL).mean()) if len(arrived) else 0.0
