"""Slotted ALOHA: in each slot, a device without its ACK sends by chance, on a random channel."""

import numpy as np

from motewise.plant.access.base import Hardware
from motewise.plant.access.cells import ALOHA, CellRule

_LEAST_CHANCE = 1e-6


def aloha_rule(hardware: Hardware, chance: float) -> tuple[CellRule, str]:
    """The rule, and its settings in words.

    The chance that is best for the first message falls after the opening slots.
    """
    table = np.full((hardware.devices, 1), 2**hardware.channels - 1)
    slots, later = hardware.world.settings.slots, chance * hardware.mac.retry_chance
    rule = CellRule(ALOHA, table, period=slots, chances=(chance, max(later, _LEAST_CHANCE)))
    return rule, f"sending with chance {chance:.2g}, and then {later:.2g}"
