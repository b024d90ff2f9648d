"""A plan: each device sends in its own slots and channels, counted from when it noticed the alarm.

A device that is still without its ACK when the plan runs out backs off, as `next_try` says.
"""

import numpy as np

from motewise._runtime.arrays import Ints
from motewise.plant.access.cells import PLAN, CellRule


def plan_rule(patterns: Ints) -> tuple[CellRule, str]:
    """The rule for a row of patterns a device, and its settings in words."""
    return CellRule(PLAN, np.ascontiguousarray(patterns)), "a plan"
