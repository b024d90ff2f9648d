"""TDMA, as in WirelessHART: each device owns one cell of a repeating superframe.

It gets its best case. The superframe is as short as the channels allow, and an alarm takes the
device's next cell ahead of any reading.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from motewise._runtime.arrays import Ints
from motewise.network.site import Site
from motewise.plant.access.base import Hardware, deal_channels
from motewise.plant.access.cells import TDMA, Cells, Rule

_GOLDEN = (5**0.5 - 1) / 2
_USUAL_STRIP, _STRIPS = 2.0, (1.0, 2.0, 3.0, 4.5)  # reaches


class Tdma(Cells):
    def __init__(self, hardware: Hardware, order: Ints, hops: bool, knows_jammed: bool) -> None:
        """`order` lists the devices as their cells follow each other."""
        channels, slots = deal_channels(hardware.good_channels(knows_jammed), order)
        self._channels, period = channels, int(slots.max()) + 1
        rule = Rule(TDMA, np.column_stack([slots, 1 << channels]), period, hops=hops)
        super().__init__(hardware, rule, f"a superframe of {period} slots" + hops * ", hopping")

    def timetable(
        self, opened: Ints, places: Ints, tries: Ints, devices: Ints
    ) -> tuple[Ints, Ints]:
        cells, period = self.rule.table[devices, 0], self.rule.period
        return opened + (cells - opened) % period + tries * period, self._channels[devices]


def shipped_tdma(hardware: Hardware) -> Tdma:
    """The timetable that positions alone suggest."""
    order = spread_order(hardware.world.site, _USUAL_STRIP, 1)
    return Tdma(hardware, order, hardware.hops, False)


def tdma_candidates(hardware: Hardware) -> Iterator[Tdma]:
    """Other strips, with and without hopping, clear of jammed channels."""
    for strip, axis, hops in product(_STRIPS, (1, 0), {hardware.hops, False}):
        yield Tdma(hardware, spread_order(hardware.world.site, strip, axis), hops, not hops)


def spread_order(site: Site, strip_reaches: float, axis: int) -> Ints:
    """The devices in such an order that neighbours are far apart in it.

    They are ranked along strips of the floor, and consecutive ranks are a golden angle apart.
    """
    across, along = site.positions[:, axis], site.positions[:, 1 - axis]
    strip = np.floor((across - across.min()) / (strip_reaches * site.reach))
    rank = np.argsort(np.lexsort((np.where(strip % 2, -along, along), strip)))
    return np.argsort(rank * _GOLDEN % 1)
