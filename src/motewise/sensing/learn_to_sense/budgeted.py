"""Learn to Sense held to a number of polls a round, one poll at a time or on recorded rounds."""

import math
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.compiling import specialised
from motewise._runtime.errors import InputError
from motewise.sensing.learn_to_sense.episodes import Fields, MetaLearner, Trace, map_episodes
from motewise.sensing.learn_to_sense.gateway import (
    Aggregator,
    needs_poll,
    new_gateway,
    open_round,
    take_step,
)
from motewise.sensing.learn_to_sense.samplers import Sampler
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import history_task, synthetic_task, usable_rounds
from motewise.sensing.learn_to_sense.training import train
from motewise.streams import new_streams

# With the polls fixed, they cost nothing, and only their timing is left to learn.
_BRIEF = {
    "poll_cost": 0.0,
    "fields": 1,
    "restarts": 1,
    "updates": 40,
    "learning_rate": 0.05,
    "validation_episodes": 48,
}
_FIRST_RHO = 0.8
_USUAL_POLLS = 100


def _replay_until_poll(sampler: Sampler, gateway: Aggregator) -> int:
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
        learner: MetaLearner,
        sampler: Sampler,
        offset: float = 0.0,
        scale: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.learner, self.sampler, self.offset, self.scale = learner, sampler, offset, scale
        self.gateway = new_gateway(learner.matrix, learner.rule)
        self.gateway.streams[:] = new_streams(2, seed, "poller")
        self._replay = specialised(_replay_until_poll, type(sampler), allocates=False)
        self.start()

    def start(self, available: Bools | None = None) -> None:
        """Begin a round from nothing. `available` (n) marks the sensors that may be polled."""
        mask = np.full(len(self.gateway.order), True if available is None else available, bool)
        open_round(self.gateway, mask)
        self._wanted: int | None = None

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


class RebuiltRounds(NamedTuple):
    """Both are (rounds, n). A round in which no sensor could be polled is NaN in `fields`."""

    fields: Floats
    polled: Bools


def train_poller(
    positions: Floats,
    history: Floats,
    polls: int,
    *,
    seed: int = 0,
    threads: int | None = None,
    **settings: Any,
) -> Poller:
    """Train briefly, and return a `Poller` that sends at most `polls` polls a round.

    `positions` is (n, d). `history` is (rounds, n) in any unit, with NaN for gaps. It may be
    empty: training then uses synthetic fields, and there is no L1 penalty, whose size would
    depend on the unit. `settings` are those of `SamplerSettings`.

    >>> positions = np.random.default_rng(0).uniform(size=(12, 2))
    >>> poller = train_poller(positions, np.empty((0, 12)), polls=3)
    >>> while (sensor := poller.ask()) is not None:
    ...     poller.tell(sensor, 20 + positions[sensor, 0])
    >>> poller.estimate().shape
    (12,)
    """
    if polls < 1:
        raise InputError(f"Learn to Sense needs at least 1 poll a round, not {polls}")
    positions = np.asarray(positions, float)
    budget = min(int(polls), len(positions))
    history = usable_rounds(np.asarray(history, float).reshape(-1, len(positions)))
    # Episodes cost the square of the polls, so large networks train on fewer of them.
    effort = min(1.0, _USUAL_POLLS / budget) ** 2
    brief = _BRIEF | {
        "seed": seed,
        "updates": round(effort * _BRIEF["updates"]),
        "validation_episodes": max(4, round(effort * _BRIEF["validation_episodes"])),
    }
    if len(history):
        parsed = SamplerSettings.parse(brief | settings)
        task = history_task(parsed, positions, history, history[:0], budget, threads)
    else:
        parsed = SamplerSettings.parse(brief | {"sparsity": 0.0} | settings)
        task = synthetic_task(parsed, positions, budget, threads)
    return Poller(task.learner, train(task, _FIRST_RHO), task.offset, task.scale, parsed.seed)


def rebuild_rounds(
    positions: Floats,
    history: Floats,
    rounds: Floats,
    polls: int,
    *,
    seed: int = 0,
    threads: int | None = None,
    **settings: Any,
) -> RebuiltRounds:
    """Train on `history` as `train_poller` does, then rebuild each of `rounds` from nothing.

    `rounds` is (rounds, n), and a NaN marks a sensor that cannot be polled in that round. The
    fields are the model's own values, at polled sensors too, in the unit of the readings.

    >>> positions = np.random.default_rng(0).uniform(size=(12, 2))
    >>> rounds = np.add.outer(np.arange(30.0), positions[:, 0])
    >>> rebuild_rounds(positions, rounds[:20], rounds[20:], polls=3).fields.shape
    (10, 12)
    """
    poller = train_poller(positions, history, polls, seed=seed, threads=threads, **settings)
    scaled = (np.asarray(rounds, float) - poller.offset) / poller.scale
    fields, polled = np.full(scaled.shape, np.nan), np.zeros(scaled.shape, bool)
    live = np.flatnonzero(np.isfinite(scaled).any(axis=1))
    readings = scaled[live]

    def rebuild(trace: Trace, rows: Ints) -> Floats:
        polled[live[rows]] = trace.drawn_mask(scaled.shape[1])
        return trace.estimates(poller.learner)[:, -1]

    if len(live):
        later = Fields(readings, readings, seed, "rounds", threads)
        fields[live] = map_episodes(rebuild, poller.learner, poller.sampler, later, len(live))
    return RebuiltRounds(poller.offset + poller.scale * fields, polled)
