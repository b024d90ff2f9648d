"""TSCH's shared cells (IEEE 802.15.4-2015): send in the next one, and back off after a failure.

After its n-th failure a device lets a random number of cells pass, below 2^(macMinBE + n) and
2^macMaxBE. Every slot is a shared cell, on each of the gateway's receivers.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from motewise.plant.access.base import Hardware
from motewise.plant.access.cells import TSCH, Cells, Rule
from motewise.plant.settings import TschSettings

_WINDOWS = np.geomspace(0.15, 1.7, 8)  # as multiples of a large burst's devices on a channel


def shipped_tsch(hardware: Hardware, settings: TschSettings) -> Cells:
    least, most = min(settings.min_be + 1, settings.max_be), settings.max_be
    rule = _rule(hardware, settings, hardware.hops, False)
    rule = rule._replace(least_window=2**least, most_window=2**most)
    text = f"macMinBE={settings.min_be}, macMaxBE={settings.max_be}" + rule.hops * ", hopping"
    return Cells(hardware, rule, text)


def fixed_window(
    hardware: Hardware, settings: TschSettings, window: int, at_once: bool, hops: bool
) -> Cells:
    """One window for every retry, and for the first try too unless that is made `at_once`."""
    rule = _rule(hardware, settings, hops, not hops)
    first = 1 if at_once else window
    rule = rule._replace(first_window=first, least_window=window, most_window=window)
    text = f"a window of {window} slots for each {'retry' if at_once else 'try'}"
    return Cells(hardware, rule, text + hops * ", hopping")


def tsch_candidates(hardware: Hardware, settings: TschSettings, burst: float) -> Iterator[Cells]:
    """Fixed windows around the size of a large `burst`."""
    windows = np.unique(np.maximum(2, (_WINDOWS * burst / hardware.channels).round())).astype(int)
    hopping = {hardware.hops, False}
    for window, at_once, hops in product(windows[::-1].tolist(), (True, False), hopping):
        yield fixed_window(hardware, settings, window, at_once, hops)


def _rule(hardware: Hardware, settings: TschSettings, hops: bool, knows_jammed: bool) -> Rule:
    choices = hardware.good_channels(knows_jammed) @ (1 << np.arange(hardware.channels))
    rule = Rule(TSCH, choices[:, None], hops=hops)
    return rule if settings.retries is None else rule._replace(most_sends=settings.retries + 1)
