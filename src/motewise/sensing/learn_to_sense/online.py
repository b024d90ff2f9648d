"""Learn to Sense on a live network: one round at a time, one poll at a time."""

import math

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.compiling import specialised
from motewise.sensing.learn_to_sense.episodes import Learner
from motewise.sensing.learn_to_sense.gateway import (
    Gateway,
    needs_poll,
    new_gateway,
    open_round,
    take_step,
)
from motewise.sensing.learn_to_sense.samplers import Sampler
from motewise.streams import new_streams


def _replay_until_poll(sampler: Sampler, gateway: Gateway) -> int:
    """Step on stored readings until the sampler wants a poll; -1 when the steps run out."""
    state = gateway.state[0]
    while state["step"] < gateway.rule.steps and state["reachable"] > 0:
        sensor = sampler.choose(gateway, state["step"], state["polled"])
        if needs_poll(gateway, sensor):
            return sensor
        take_step(gateway, sensor, math.nan, True)
    return -1


class Poller:
    """A sampler as a polling policy. Sensors are indices, and readings are in the user's unit.

    `tell` takes None or NaN for a poll that got no answer.

    >>> import motewise
    >>> poller = motewise.train_poller(np.eye(4, 2), np.empty((0, 4)), polls=2)
    >>> poller.start()
    >>> while (sensor := poller.ask()) is not None:
    ...     poller.tell(sensor, 20.0)
    >>> poller.estimate().shape
    (4,)
    """

    def __init__(
        self,
        learner: Learner,
        sampler: Sampler,
        offset: float = 0.0,
        scale: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.learner, self.sampler, self.offset, self.scale = learner, sampler, offset, scale
        self.gateway = new_gateway(learner.matrix, learner.rule)
        self.gateway.streams[:] = new_streams(2, seed, "poller")
        self._replay = specialised(_replay_until_poll, type(sampler), allocates=False)
        self._wanted: int | None = None
        self.start()

    def start(self, available: Bools | None = None) -> None:
        """Begin a round from nothing. `available` (n) marks the sensors that may be polled."""
        mask = np.ones(len(self.gateway.order), bool)
        if available is not None:
            mask[:] = available
        open_round(self.gateway, mask)
        self._wanted = None

    def ask(self) -> int | None:
        """The sensor to poll, which stays the same until it is told; None once the round ends."""
        if self._wanted is None:
            sensor = self._replay(self.sampler, self.gateway)
            self._wanted = int(sensor) if sensor >= 0 else None
        return self._wanted

    def tell(self, sensor: int, reading: float | None) -> None:
        """The answer to the last `ask`. An unanswered poll still counts against the budget."""
        if sensor != self._wanted:
            raise ValueError(f"sensor {sensor} was not asked for")
        value = math.nan if reading is None else (float(reading) - self.offset) / self.scale
        take_step(self.gateway, int(sensor), value, True)
        self._wanted = None

    def estimate(self, points: Floats | None = None) -> Floats:
        """The field so far at the sensors (n), or at `points` (m, d). NaN before any answer."""
        state = self.gateway.state[0]
        matrix = self.learner.matrix if points is None else self.learner.basis.at(points)
        level = state["level"] if state["polled"] else math.nan
        field = (matrix @ self.gateway.weights).astype(float) + level
        return np.asarray(self.offset + self.scale * field)

    @property
    def polled(self) -> Bools:
        """Which sensors (n) have answered in this round."""
        return np.isfinite(self.gateway.readings)
