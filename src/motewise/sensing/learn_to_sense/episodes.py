"""The one loop that runs every sampler, an episode being T steps on one field."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import specialised
from motewise._runtime.errors import InputError
from motewise._runtime.threads import checkpoint
from motewise.sensing.learn_to_sense.basis import Basis
from motewise.sensing.learn_to_sense.gateway import (
    DRAWS,
    RICH_FEATURES,
    SHUFFLE,
    Gateway,
    Rule,
    new_gateway,
    open_round,
    take_step,
)
from motewise.sensing.learn_to_sense.samplers import Sampler

MAX_EPISODE_WORK = 10**10
_CALL_WORK = 10**9


@dataclass(frozen=True)
class Learner:
    """The base learner on one network. With `oracle`, it reads every sensor before step 0."""

    positions: Floats
    basis: Basis
    rule: Rule
    oracle: bool = False

    @cached_property
    def matrix(self) -> Array:
        """Phi at the sensors, as float32 of shape (n, K)."""
        return self.basis.at(self.positions).astype(np.float32)

    @property
    def work(self) -> int:
        """An upper estimate of an episode's cost, in multiplications."""
        sensors, rule = len(self.positions), self.rule
        stored = sensors if self.oracle else min(sensors, rule.steps, rule.budget)
        return rule.steps * (stored * (len(self.basis.centres) + 16) + 5000)

    def with_rule(self, **changes: Any) -> Self:
        """The same learner with some of its constants changed."""
        return replace(self, rule=self.rule._replace(**changes))


class Trace(NamedTuple):
    """What E episodes of T steps did, with the estimate after each of the S steps in `marks`."""

    marks: Ints
    drawn: Ints
    """(E, T): the sensor behind each step."""
    polls: Ints
    """(E, T): polls spent, up to and with each step."""
    rho: Floats
    """(E, T); NaN for a sampler that is no mixture."""
    corrections: Floats
    """(E, T): 1 / (n P(draw))."""
    features: Array
    """(E, T, 7): what the sampler saw before each step."""
    weights: Array
    """(E, S, K)."""
    levels: Floats
    """(E, S): the constant that is added to Phi w."""

    def estimates(self, learner: Learner) -> Floats:
        """The rebuilt field at every sensor, of shape (E, S, n)."""
        flat = self.weights.reshape(-1, self.weights.shape[-1]) @ learner.matrix.T
        return np.asarray(flat.reshape(*self.levels.shape, -1) + self.levels[..., None])

    def drawn_mask(self, sensors: int) -> Bools:
        """(E, n): which sensors each episode drew."""
        mask = np.zeros((len(self.drawn), sensors), bool)
        np.put_along_axis(mask, self.drawn, True, axis=1)
        return mask


def _play(
    sampler: Sampler,
    gateway: Gateway,
    readings: Floats,
    available: Bools,
    seeds: Streams,
    oracle: bool,
    trace: Trace,
    first: int,
    last: int,
) -> bool:
    """Play episodes `first` to `last`. False if the sampler names a sensor that does not exist."""
    state, sensors = gateway.state[0], len(gateway.order)
    for episode in range(first, last):
        gateway.streams[DRAWS] = seeds[episode, DRAWS]
        gateway.streams[SHUFFLE] = seeds[episode, SHUFFLE]
        open_round(gateway, available[episode])
        while oracle and state["polled"] < state["reachable"]:
            sensor = gateway.order[state["polled"]]
            take_step(gateway, sensor, readings[episode, sensor], False)
        mark = 0
        for step in range(gateway.rule.steps):
            for feature in range(RICH_FEATURES):
                trace.features[episode, step, feature] = gateway.features[feature]
            choice = sampler.choose(gateway, step, state["polled"])
            if not 0 <= choice < sensors or choice != int(choice):
                return False
            sensor = int(choice)
            take_step(gateway, sensor, readings[episode, sensor], True)
            trace.drawn[episode, step], trace.polls[episode, step] = sensor, state["spent"]
            trace.rho[episode, step] = state["rho"]
            trace.corrections[episode, step] = state["correction"]
            if step + 1 == trace.marks[mark]:
                for centre in range(len(gateway.weights)):
                    trace.weights[episode, mark, centre] = gateway.weights[centre]
                trace.levels[episode, mark] = state["level"]
                mark += 1
    return True


def play(
    learner: Learner,
    sampler: Sampler,
    readings: Floats,
    seeds: Streams,
    marks: Ints | None = None,
) -> Trace:
    """One episode for each row of `readings` (E, n), in which NaN cannot be polled.

    `seeds` (E, 2) start the gateway's streams. `marks` are rising step counts that end with T.
    """
    episodes, steps = len(readings), learner.rule.steps
    marks = np.array([steps]) if marks is None else marks
    trace = Trace(
        marks=marks,
        drawn=np.empty((episodes, steps), np.int64),
        polls=np.empty((episodes, steps), np.int64),
        rho=np.empty((episodes, steps)),
        corrections=np.empty((episodes, steps)),
        features=np.empty((episodes, steps, RICH_FEATURES), np.float32),
        weights=np.empty((episodes, len(marks), learner.matrix.shape[1]), np.float32),
        levels=np.empty((episodes, len(marks))),
    )
    loop = specialised(_play, type(sampler), allocates=False)
    gateway = new_gateway(learner.matrix, learner.rule)
    readings, seeds = np.array(readings, np.float64, order="C"), np.array(seeds, order="C")
    inputs = (sampler, gateway, readings, np.isfinite(readings), seeds, learner.oracle, trace)
    block = math.ceil(_CALL_WORK / learner.work) if isinstance(sampler, tuple) else 1
    for first in range(0, episodes, block):
        checkpoint()
        if not loop(*inputs, first, min(first + block, episodes)):
            raise InputError(
                f"{type(sampler).__name__}.choose must return a sensor's index, a whole number "
                f"from 0 to {readings.shape[1] - 1}"
            )
    return trace
