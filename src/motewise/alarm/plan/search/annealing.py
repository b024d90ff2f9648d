"""The draw of a device's next choice, which both annealers share."""

import math

from motewise._runtime.arrays import Floats, Streams
from motewise._runtime.compiling import kernel
from motewise.streams import next_uniform


@kernel(allocates=False)
def draw_choice(costs: Floats, count: int, heat: float, streams: Streams) -> int:
    """One of the first `count` choices, by Boltzmann's rule. It overwrites `costs`.

    The temperature is `heat` times the lowest cost, so that one schedule suits the quiet and the
    crowded parts of a site, and any miss rate.
    """
    best = 0
    for choice in range(count):
        if costs[choice] < costs[best]:
            best = choice
    lowest = costs[best]
    if heat * lowest <= 0.0:
        return best
    total = 0.0
    for choice in range(count):
        total += math.exp((lowest - costs[choice]) / (heat * lowest))
        costs[choice] = total
    drawn = total * next_uniform(streams, 0)
    for choice in range(count):
        if drawn < costs[choice]:
            return choice
    return best
