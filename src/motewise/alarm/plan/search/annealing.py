"""The annealer. Each device in turn draws one of its choices, the cheap ones most often.

It knows nothing of radios. A `Landscape` says what the choices are and what they cost: a cell of
the papers' channel, a channel in one slot, or anything else that can be numbered.
"""

import math
from typing import Protocol

import numpy as np

from motewise._runtime.arrays import Floats, Ints, Streams
from motewise._runtime.compiling import expose_methods, specialised
from motewise.alarm.plan.search.scenes import slices, stream_from
from motewise.streams import next_uniform

_LEAST_COST = 1e-200  # so that tolls still rank the choices that cost nothing
_HOPELESS = 40  # temperatures above the cheapest choice, whose chance is lost in rounding
_STEPS_A_CALL = 1e8


class Landscape(Protocol):
    """Every device's present choice, and the cost of its others. A `NamedTuple` is compiled."""

    @property
    def starts(self) -> Ints:
        """(devices + 1,), a running total of the work of pricing each device."""

    def price(self, device: int, costs: Floats) -> None:
        """Add to `costs`, zero at first, the loss in this device's alarms under each choice."""

    def move(self, device: int, choice: int) -> None:
        """Give the device that was just priced this choice, which may be its present one."""

    def settle(self, last: bool) -> None:
        """Bring up to date what moves only estimate: before each sweep, and after the `last`."""


expose_methods(Landscape)


def anneal(
    landscape: Landscape,
    order: Ints,
    tolls: Floats,
    heats: Floats,
    rng: np.random.Generator,
    *parts: type,
) -> None:
    """Let the devices in `order` choose anew, once at each of the `heats`.

    A choice is drawn by Boltzmann's rule, at a temperature of the heat times the device's lowest
    cost. So one schedule suits the quiet and the crowded parts of a site, and any miss rate. A
    heat of 0 takes the cheapest. `tolls` (devices, choices) multiply the costs, and infinity bars
    a choice. `parts` are the classes whose methods the landscape calls, such as a user's receiver.
    """
    sweep = specialised(_sweep, type(landscape), *parts, allocates=False)
    costs = np.empty(tolls.shape[1])
    steps = np.full(len(heats), landscape.starts[-1] * len(costs))
    for part in slices(steps, _STEPS_A_CALL):
        last = part.stop == len(heats)
        sweep(landscape, order, tolls, heats[part], last, costs, stream_from(rng))


def _sweep(
    landscape: Landscape,
    order: Ints,
    tolls: Floats,
    heats: Floats,
    last: bool,
    costs: Floats,
    streams: Streams,
) -> None:
    for heat in heats:
        landscape.settle(False)
        for device in order:
            costs.fill(0.0)
            landscape.price(device, costs)
            drawn = 0
            for choice in range(len(costs)):
                costs[choice] = max(costs[choice], _LEAST_COST) * tolls[device, choice]
                drawn = choice if costs[choice] < costs[drawn] else drawn
            if heat:
                lowest, total = costs[drawn], 0.0
                for choice in range(len(costs)):
                    excess = (costs[choice] / lowest - 1) / heat
                    total += math.exp(-excess) if excess < _HOPELESS else 0.0
                    costs[choice] = total
                total *= next_uniform(streams, 0)
                drawn = 0
                while costs[drawn] <= total:
                    drawn += 1
            landscape.move(device, drawn)
    if last:
        landscape.settle(True)
