"""The rivals that engineers have, as shipped and tuned for the site on alarms of their own."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.csma import Peers, csma_candidates, shipped_csma
from motewise.plant.access.tdma import shipped_tdma, tdma_candidates
from motewise.plant.access.tsch import shipped_tsch, tsch_candidates
from motewise.plant.bursts import NO_TURNS, Bursts, draw_bursts
from motewise.plant.settings import CsmaSettings, TschSettings
from motewise.streams import generator

TUNED = "-tuned"
_ALARMS, _WAKINGS = 2000, 8000  # the most to tune on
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
        if kind == "csma" and hardware.world.layout.receiver:
            raise InputError("csma has no slots, so it cannot use your own receiver")
        if name == "csma":
            return shipped_csma(hardware, self._csma, self._peers)
        if name == "tsch":
            return shipped_tsch(hardware, self._tsch)
        if name == "tdma":
            return shipped_tdma(hardware)
        # CSMA/CA's losses come from rare large bursts, so it is tuned with twice the events.
        bursts = self._bursts(2, False) if kind == "csma" else self._bursts(1, hardware.hops)
        shipped = self.make(kind)
        if not len(bursts.woken):
            return shipped
        if kind == "csma":
            candidates = csma_candidates(hardware, self._csma, self._peers)
            return self._best([shipped, *candidates], bursts, False)
        if kind == "tsch":
            sizes = np.diff(bursts.starts)
            large = float(np.quantile(np.repeat(sizes, sizes), 0.95))
            return self._best(
                [shipped, *tsch_candidates(hardware, self._tsch, large)], bursts, False
            )
        return self._best([shipped, *tdma_candidates(hardware)], bursts, True)

    def _bursts(self, overload: int, hopping: bool) -> Bursts:
        """Without the devices out of range, which no setting can help."""
        world = self._hardware.world
        at_once = {"at_once": overload * world.settings.at_once}
        world = replace(world, settings=world.settings.model_copy(update=at_once))
        rng = generator(world.settings.seed, "tuning")
        times = np.sort(rng.uniform(0, 1e9, _ALARMS))
        bursts, _ = draw_bursts(world, self._first, times, _WAKINGS)
        return bursts.only(self._hardware.in_range(hopping)[bursts.woken])

    def _best(self, candidates: Iterable[Access], bursts: Bursts, first_too: bool) -> Access:
        """Of those that lose the fewest messages, within chance, the one with the shortest tail."""
        scores = []
        for access in candidates:
            own = access.play(bursts, NO_TURNS).arrivals
            first = bursts.first_arrivals(own)
            lost = np.isinf(own).sum() + (first > self._hardware.mac.deadline_ms).sum()
            scores.append((lost, _tail(own) + first_too * _tail(first), access))
        fewest = min(lost for lost, _, _ in scores)
        good = [score for score in scores if score[0] <= fewest + np.sqrt(fewest)]
        return min(good, key=lambda score: score[1])[2]


def _tail(times: Floats) -> float:
    arrived = times[np.isfinite(times)]
    return float(np.quantile(arrived, _TAIL).mean()) if len(arrived) else 0.0
