"""TSCH's shared cells (IEEE 802.15.4-2015): send in the next one, and back off after a failure.

After its n-th failure a device lets a random number of cells pass, below 2^(macMinBE + n) and
2^macMaxBE. Every slot is a shared cell, on each of the gateway's receivers.
"""

from itertools import product

import numpy as np

from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import NEVER, TSCH, CellRule, Cells
from motewise.plant.access.choosing import tune, tuning_bursts

_WINDOWS = np.geomspace(0.15, 1.7, 8)  # as multiples of a large burst's devices on a channel
_LARGE = 0.95  # the share of messages that are in smaller bursts


def shipped(hardware: Hardware) -> Access:
    """The standard's doubling window."""
    least, most = hardware.settings.tsch.min_be, hardware.settings.tsch.max_be
    rule = shared_cells(hardware, hardware.hops, False, (1, 2 ** (least + 1), 2**most))
    return Cells(hardware, rule, f"macMinBE={least}, macMaxBE={most}")


def tuned(hardware: Hardware) -> Access:
    """The best of fixed windows around the size of a large burst."""
    bursts = tuning_bursts(hardware, hardware.hops)
    sizes = np.diff(bursts.starts)
    large = np.quantile(np.repeat(sizes, sizes), _LARGE) if len(sizes) else 0
    windows = np.unique(np.maximum(2, (_WINDOWS * large / hardware.channels).round())).astype(int)
    tried = product(windows[::-1].tolist(), (True, False), {hardware.hops, False})
    return tune([shipped(hardware), *(fixed_window(hardware, *one) for one in tried)], bursts)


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
    retries = hardware.settings.tsch.retries
    sends = NEVER if retries is None else retries + 1
    return CellRule(TSCH, choices[:, None], hops, windows=windows, most_sends=sends)
