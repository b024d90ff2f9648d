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

_STRIPS = 1.0, 2.0, 3.0, 4.5  # reaches


class Tdma(Cells):
    """A timetable in which neighbours are far apart.

    The devices are ranked along strips of the floor, each `width` reaches wide across `axis`.
    The cells of consecutive ranks are a golden angle apart. A `fixed` timetable does not hop, and
    keeps clear of jammed channels.
    """

    def __init__(
        self, hardware: Hardware, width: float = 2.0, axis: int = 1, fixed: bool = False
    ) -> None:
        site = hardware.world.site
        across, along = site.positions.T[[axis, 1 - axis]]
        strip = np.floor((across - across.min()) / (width * site.reach))
        rank = np.argsort(np.lexsort((np.where(strip % 2, -along, along), strip)))
        order = np.argsort(rank * GOLDEN % 1)
        self.channels, self._cells = deal_channels(hardware.good_channels(fixed), order)
        table, period = np.c_[self._cells, 1 << self.channels], int(self._cells.max()) + 1
        rule = CellRule(TDMA, table, hardware.hops and not fixed, period)
        super().__init__(hardware, rule, f"a superframe of {period} slots")

    def _reading_slots(self, devices: Ints, opened: Ints, tries: Ints, places: Ints) -> Ints:
        cells, period = self._cells[devices], self.rule.period
        return opened + (cells - opened) % period + tries * period


def tuned(hardware: Hardware) -> Access:
    """The best of other strips, hopping or fixed."""
    tried = product(_STRIPS, (1, 0), [True, False][: 1 + hardware.hops])
    others = (Tdma(hardware, *one) for one in tried)
    return tune([Tdma(hardware), *others], tuning_bursts(hardware, hardware.hops), first_too=True)
