"""TSCH's shared cells (IEEE 802.15.4-2015): send in the next one, and back off after a failure.

After its n-th failure a device lets a random number of cells pass, below 2^(macMinBE + n) and
2^macMaxBE. Contiki-NG ships with one shared cell in seven slots, which hops over four channels.
Tuned, every slot is a shared cell, on each of the gateway's receivers.
"""

from itertools import product

import numpy as np

from motewise.network.settings import BANDS, FIRST_CHANNEL
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import NEVER, TSCH, CellRule, Cells
from motewise.plant.access.choosing import tune, tuning_bursts

_WINDOWS = np.geomspace(0.15, 1.7, 8)  # as multiples of a large burst's devices on a channel
_HOPPING_SEQUENCE = 15, 25, 26, 20
_LARGE = 0.95  # the share of messages that are in smaller bursts


def shipped(hardware: Hardware) -> Access:
    """The minimal schedule, in which alarms and readings all wait for the one shared cell.

    The settings may give a cell in every slot instead.
    """
    access, slots = _doubling(hardware), hardware.settings.tsch.slotframe
    if slots == 1 or hardware.mac.poll_slots:
        return access
    access.settings = f"one shared cell in {slots} slots, {access.settings}"
    access.cycle, access.lanes, access.listens_each_cycle = slots, 1, True
    access.rule.table.fill(1)
    # Every gateway follows the one cell. A hop over 16 bands is made one over four by tiling.
    medium, hopped = access.medium, np.resize(_HOPPING_SEQUENCE, BANDS) - FIRST_CHANNEL
    bands = hopped if hardware.hops else np.arange(BANDS)
    access.medium = medium._replace(
        listening=medium.listening | 1,
        powers=medium.powers.take(bands, axis=2),
        arrivals=medium.arrivals.take(bands, axis=2),
        jammed=int((1 - hardware.unjammed[bands]) @ (1 << np.arange(BANDS))),
    )
    return access


def _doubling(hardware: Hardware) -> Cells:
    """The standard's doubling window."""
    tsch = hardware.settings.tsch
    rule = shared_cells(hardware, hardware.hops, False, (1, 2 << tsch.min_be, 2**tsch.max_be))
    sends = NEVER if tsch.retries is None else tsch.retries + 1
    rule = rule._replace(stack_sends=sends, most_sends=NEVER if hardware.mac.resends else sends)
    return Cells(hardware, rule, f"macMinBE={tsch.min_be}, macMaxBE={tsch.max_be}")


def tuned(hardware: Hardware) -> Access:
    """The best of fixed windows around the size of a large burst."""
    bursts = tuning_bursts(hardware, hardware.hops)
    sizes = np.diff(bursts.starts)
    large = np.quantile(np.repeat(sizes, sizes), _LARGE) if len(sizes) else 0
    windows = np.unique(np.maximum(2, (_WINDOWS * large / hardware.channels).round())).astype(int)
    tried = product(windows[::-1].tolist(), (True, False), {hardware.hops, False})
    fixed = (fixed_window(hardware, *one) for one in tried)
    return tune([_doubling(hardware), *fixed], bursts)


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
