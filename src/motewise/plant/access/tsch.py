"""TSCH's shared cells (IEEE 802.15.4-2015): send in the next one, and back off after a failure.

After its n-th failure a device lets a random number of cells pass, below 2^(macMinBE + n) and
2^macMaxBE. Contiki-NG ships with one shared cell in seven slots, which hops over four channels.
Tuned, every slot is a shared cell, on each of the gateway's receivers.
"""

from itertools import product

import numpy as np

from motewise._runtime.arrays import Ints
from motewise.network.settings import BANDS, FIRST_CHANNEL
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import NEVER, TSCH, CellRule, Cells
from motewise.plant.access.choosing import tune, tuning_bursts

_WINDOWS = np.geomspace(0.15, 1.7, 8)  # as multiples of a large burst's devices on a channel
_HOPPING_SEQUENCE = 15, 25, 26, 20
_LARGE = 0.95  # the share of messages that are in smaller bursts


class Minimal(Cells):
    """The minimal schedule, in which alarms and readings all wait for the one shared cell."""

    as_sold = True

    def __init__(self, hardware: Hardware, rule: CellRule, settings: str) -> None:
        slots, medium = hardware.settings.tsch.slotframe, hardware.medium
        rule = rule._replace(table=np.ones_like(rule.table))
        super().__init__(hardware, rule, f"one shared cell in {slots} slots, {settings}")
        self.alarm_slots, self.cycle = 1, slots
        # Every gateway follows the one cell. A hop over 16 bands is made one over four by tiling.
        self.medium = self.medium._replace(listening=medium.listening | 1)
        if rule.hops:
            bands = np.resize(_HOPPING_SEQUENCE, BANDS) - FIRST_CHANNEL
            self.medium = self.medium._replace(
                powers=medium.powers.take(bands, axis=2),
                arrivals=medium.arrivals.take(bands, axis=2),
                jammed=int((1 - hardware.unjammed[bands]) @ (1 << np.arange(BANDS))),
            )

    @property
    def reserved_share(self) -> float:
        return 0.0

    def readings_in(self, slots: int) -> int:
        return slots // self.cycle

    def timetable(
        self, opened: Ints, places: Ints, tries: Ints, devices: Ints
    ) -> tuple[Ints, Ints]:
        return (places - -opened // self.cycle) * self.cycle, np.zeros_like(places)


def shipped(hardware: Hardware) -> Access:
    """The standard's doubling window, in the minimal schedule unless the settings give another."""
    is_minimal = hardware.settings.tsch.slotframe > 1 and not hardware.mac.poll_slots
    return _doubling(hardware, Minimal if is_minimal else Cells)


def _doubling(hardware: Hardware, schedule: type[Cells]) -> Cells:
    tsch = hardware.settings.tsch
    rule = shared_cells(hardware, hardware.hops, False, (1, 2 << tsch.min_be, 2**tsch.max_be))
    sends = NEVER if tsch.retries is None else tsch.retries + 1
    rule = rule._replace(stack_sends=sends, most_sends=NEVER if hardware.mac.resends else sends)
    return schedule(hardware, rule, f"macMinBE={tsch.min_be}, macMaxBE={tsch.max_be}")


def tuned(hardware: Hardware) -> Access:
    """The best of fixed windows around the size of a large burst."""
    bursts = tuning_bursts(hardware, hardware.hops)
    sizes = np.diff(bursts.starts)
    large = np.quantile(np.repeat(sizes, sizes), _LARGE) if len(sizes) else 0
    windows = np.unique(np.maximum(2, (_WINDOWS * large / hardware.channels).round())).astype(int)
    tried = product(windows[::-1].tolist(), (True, False), {hardware.hops, False})
    fixed = (fixed_window(hardware, *one) for one in tried)
    return tune([_doubling(hardware, Cells), *fixed], bursts)


def fixed_window(hardware: Hardware, window: int, at_once: bool, hops: bool) -> Cells:
    """One window for every retry, and for the first try too unless that is made `at_once`."""
    rule = shared_cells(hardware, hops, not hops, (1 if at_once else window, window, window))
    return Cells(
        hardware, rule, f"a window of {window} slots for each {'retry' if at_once else 'try'}"
    )


def shared_cells(
    hardware: Hardware, hops: bool, knows_jammed: bool, windows: tuple[int, int, int] = (1, 1, 1)
) -> CellRule:
    """The rule by which each try takes one of the device's good channels at random."""
    choices = hardware.good_channels(knows_jammed) @ (1 << np.arange(hardware.channels))
    return CellRule(TSCH, choices[:, None], hops, windows=windows)
