"""TDMA, as in WirelessHART: each device owns one cell of a repeating superframe.

It gets its best case. The superframe is as short as the channels allow, and an alarm takes the
device's next cell ahead of any reading.
"""

from itertools import product

import numpy as np

from motewise._runtime.arrays import Ints
from motewise.network.site import GOLDEN
from motewise.plant.access.base import Access, Hardware, deal_channels
from motewise.plant.access.cells import TDMA, CellRule, Cells
from motewise.plant.access.choosing import tune, tuning_bursts

_USUAL_STRIP, _STRIPS = 2.0, (1.0, 2.0, 3.0, 4.5)  # reaches


class Tdma(Cells):
    """A timetable in which neighbours are far apart.

    The devices are ranked along strips of the floor, each `width` reaches wide across `axis`.
    The cells of consecutive ranks are a golden angle apart.
    """

    def __init__(
        self, hardware: Hardware, width: float, axis: int, hops: bool, knows_jammed: bool
    ) -> None:
        site = hardware.world.site
        across, along = site.positions.T[[axis, 1 - axis]]
        strip = np.floor((across - across.min()) / (width * site.reach))
        rank = np.argsort(np.lexsort((np.where(strip % 2, -along, along), strip)))
        order = np.argsort(rank * GOLDEN % 1)
        self._channels, slots = deal_channels(hardware.good_channels(knows_jammed), order)
        rule = CellRule(
            TDMA, np.column_stack([slots, 1 << self._channels]), hops, int(slots.max()) + 1
        )
        super().__init__(hardware, rule, f"a superframe of {rule.period} slots")

    def timetable(
        self, opened: Ints, places: Ints, tries: Ints, devices: Ints
    ) -> tuple[Ints, Ints]:
        cells, period = self.rule.table[devices, 0], self.rule.period
        return opened + (cells - opened) % period + tries * period, self._channels[devices]


def shipped(hardware: Hardware) -> Access:
    """The timetable that positions alone suggest."""
    access = Tdma(hardware, _USUAL_STRIP, 1, hardware.hops, False)
    access.as_sold = True
    return access


def tuned(hardware: Hardware) -> Access:
    """The best of other strips, with and without hopping, clear of jammed channels."""
    tried = product(_STRIPS, (1, 0), {hardware.hops, False})
    others = (Tdma(hardware, width, axis, hops, not hops) for width, axis, hops in tried)
    return tune(
        [Tdma(hardware, _USUAL_STRIP, 1, hardware.hops, False), *others],
        tuning_bursts(hardware, hardware.hops),
        first_too=True,
    )
