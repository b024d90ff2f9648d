"""The contract of a sampler, and the paper's samplers."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from motewise._runtime.arrays import Array
from motewise._runtime.compiling import expose_methods, kernel
from motewise.sensing.learn_to_sense.gateway import DRAWS, Aggregator
from motewise.streams import next_below, next_uniform


class Sampler(Protocol):
    """Picks the sensor behind each step. A `NamedTuple` is compiled; any other class is not.

    A user's class is made by its class method `create(positions, basis)` if it has one, and
    with no arguments otherwise. One instance serves several rounds, each from step 0.

    >>> class Unpolled:
    ...     def choose(self, gateway, step, polled):
    ...         return int(gateway.order[min(polled, gateway.state[0]["reachable"] - 1)])
    >>> from motewise import check_sampler
    >>> check_sampler(Unpolled)
    """

    def choose(self, gateway: Aggregator, step: int, polled: int) -> int:
        """A sensor's index. One of `gateway.order[:polled]` is replayed, and costs no poll."""
        ...


expose_methods(Sampler)


@kernel(allocates=False)
def draw_mixture(gateway: Aggregator, rho: float) -> int:
    """Draw uniformly with chance `rho`, and otherwise a polled sensor by its gradient's norm.

        P(i) = rho / n + (1 - rho) |grad L_i| / (the sum of |grad L_j| over the polled sensors)

    It notes rho and 1 / (n P(draw)) in the gateway's state, for REINFORCE and unbiased steps.
    """
    state = gateway.state[0]
    polled, reachable, total = state["polled"], state["reachable"], state["importance"]
    if not total > 0.0:
        rho = 1.0
    if next_uniform(gateway.streams, DRAWS) < rho:
        # Unpolled sensors are shuffled, so the first is as random as any. Taking it lets
        # samplers meet new sensors in the same order, which steadies every comparison.
        slot = min(next_below(gateway.streams, DRAWS, reachable), polled)
    else:
        slot = 0
        left = next_uniform(gateway.streams, DRAWS) * total - gateway.importance[0]
        while left >= 0.0 and slot < polled - 1:
            slot += 1
            left -= gateway.importance[slot]
    share = gateway.importance[slot] / total if slot < polled and rho < 1.0 else 0.0
    state["rho"] = rho
    state["correction"] = 1.0 / max(rho + (1.0 - rho) * reachable * share, 1e-12)
    return int(gateway.order[slot])


class Mixture(NamedTuple):
    """A fixed rho, once `first_polls` are in. At 1 it is uniform SGD; at 0, importance sampling."""

    rho: float = 0.1
    first_polls: int = 0

    def choose(self, gateway: Aggregator, step: int, polled: int) -> int:
        return draw_mixture(gateway, 1.0 if polled < self.first_polls else self.rho)


class MetaSampler(NamedTuple):
    """The meta-learner: rho = min_rho + (1 - min_rho) sigmoid(linear(tanh(linear(F)))).

    `hidden` (units, features + 1) and `output` (units + 1) are float32, each with its bias last.
    """

    hidden: Array
    output: Array
    min_rho: float

    def choose(self, gateway: Aggregator, step: int, polled: int) -> int:
        units, inputs = self.hidden.shape[0], self.hidden.shape[1] - 1
        logit = self.output[units]
        for unit in range(units):
            drive = self.hidden[unit, inputs]
            for feature in range(inputs):
                drive += self.hidden[unit, feature] * gateway.features[feature]
            # tanh by way of exp, which is several times faster
            growth = math.exp(drive + drive if drive < 30.0 else np.float32(60.0))
            logit += self.output[unit] * (growth - 1.0) / (growth + 1.0)
        chance = 1.0 / (1.0 + math.exp(min(-float(logit), 60.0)))
        return draw_mixture(gateway, self.min_rho + (1.0 - self.min_rho) * chance)
