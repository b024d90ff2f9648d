"""The one loop that runs every sampler, and the scores that it gives.

An episode is T steps on one field.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import specialised
from motewise._runtime.errors import InputError
from motewise._runtime.threads import checkpoint, map_threads
from motewise.sensing.learn_to_sense.basis import Basis
from motewise.sensing.learn_to_sense.gateway import (
    DRAWS,
    RICH_FEATURES,
    SHUFFLE,
    Aggregator,
    Rule,
    new_gateway,
    open_round,
    take_step,
)
from motewise.sensing.learn_to_sense.samplers import Sampler
from motewise.streams import new_streams

MAX_EPISODE_WORK = 10**10
CALL_WORK = 10**9
"""The multiplications in one compiled call, after which Ctrl-C is heard."""
_BLOCK = 16  # episodes


@dataclass(frozen=True)
class MetaLearner:
    """The base learner on one network. With `oracle`, it reads every sensor before step 0."""

    positions: Floats
    basis: Basis
    matrix: Array
    """Phi at the sensors, as float32 of shape (n, K)."""
    rule: Rule
    oracle: bool = False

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

    def estimates(self, learner: MetaLearner, episodes: Any = ...) -> Floats:
        """The rebuilt field at every sensor, of shape (E, S, n)."""
        weights, levels = self.weights[episodes], self.levels[episodes]
        flat = weights.reshape(levels.size, -1) @ learner.matrix.T
        return np.asarray(flat.reshape(*levels.shape, -1) + levels[..., None])

    def drawn_mask(self, sensors: int) -> Bools:
        """(E, n): which sensors each episode drew."""
        mask = np.zeros((len(self.drawn), sensors), bool)
        np.put_along_axis(mask, self.drawn, True, axis=1)
        return mask


def _play(
    sampler: Sampler,
    gateway: Aggregator,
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
    learner: MetaLearner,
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
    by_step, by_mark = (episodes, steps), (episodes, len(marks))
    trace = Trace(
        marks,
        np.empty(by_step, np.int64),
        np.empty(by_step, np.int64),
        np.empty(by_step),
        np.empty(by_step),
        np.empty((*by_step, RICH_FEATURES), np.float32),
        np.empty((*by_mark, len(learner.basis.centres)), np.float32),
        np.empty(by_mark),
    )
    loop = specialised(_play, type(sampler), allocates=False)
    gateway = new_gateway(learner.matrix, learner.rule)
    readings, seeds = np.array(readings, np.float64, order="C"), np.array(seeds, order="C")
    inputs = (sampler, gateway, readings, np.isfinite(readings), seeds, learner.oracle, trace)
    block = math.ceil(CALL_WORK / learner.work) if isinstance(sampler, tuple) else 1
    for first in range(0, episodes, block):
        checkpoint()
        if not loop(*inputs, first, min(first + block, episodes)):
            raise InputError(
                f"{type(sampler).__name__}.choose must return a sensor's index, a whole number "
                f"from 0 to {readings.shape[1] - 1}"
            )
    return trace


class Fields(NamedTuple):
    """`readings` and the noiseless `truth`, each (fields, n). A history is its own truth."""

    readings: Floats
    truth: Floats
    seed: int
    purpose: str
    threads: int | None = None
    """The threads on which episodes are played, which change no result."""

    def seeds(self, episodes: int) -> Streams:
        """Each episode's two seeds, which are the same for every sampler."""
        return new_streams(2 * episodes, self.seed, "sampling", self.purpose).reshape(-1, 2)

    def rows(self, episodes: int) -> Ints:
        """Each episode's field: spread evenly over the fields, repeating them if they are few."""
        return np.arange(episodes) * len(self.readings) // episodes


class EpisodeScores(NamedTuple):
    """Each is (episodes, marks): polls, the loss L, and the mean squared error from the truth."""

    polls: Floats
    loss: Floats
    error: Floats

    def cost(self, poll_cost: float) -> Floats:
        """J = L(w_T) + mu |O_T| for each episode."""
        return self.loss[:, -1] + poll_cost * self.polls[:, -1]


def mean_square(estimates: Floats, targets: Floats) -> Floats:
    """(E, S): the mean squared gap between estimates (E, S, n) and targets (E, n) with gaps."""
    known = np.isfinite(targets)[:, None]
    gaps = np.where(known, estimates - targets[:, None], 0.0)
    return np.asarray(np.einsum("esn,esn->es", gaps, gaps) / known.sum(axis=-1))


def map_episodes(
    summarise: Callable[[Trace, Ints], Array],
    learner: MetaLearner,
    sampler: Sampler,
    fields: Fields,
    episodes: int,
    marks: Ints | None = None,
) -> Array:
    """Play episodes in blocks, and join the summaries of each block's trace and field rows."""
    rows, seeds = fields.rows(episodes), fields.seeds(episodes)

    def play_block(first: int) -> Array:
        block = slice(first, first + _BLOCK)
        own = copy.deepcopy(sampler)  # a user's sampler may keep state
        trace = play(learner, own, fields.readings[rows[block]], seeds[block], marks)
        return summarise(trace, rows[block])

    # Plain Python gains nothing from threads, and may draw from a global generator.
    threads = fields.threads if isinstance(sampler, tuple) else 1
    return np.concatenate(map_threads(play_block, range(0, episodes, _BLOCK), threads))


class Method(NamedTuple):
    """A sampler and the learner that it drives, or else a way to `solve` whole fields."""

    learner: MetaLearner
    sampler: Any
    setting: str = ""
    solve: Callable[[Floats], tuple[Floats, Array]] | None = None
    """From readings (fields, n) to estimates (fields, n) and polls (fields)."""

    def score(self, fields: Fields, episodes: int, marks: Ints | None = None) -> EpisodeScores:
        """A row for each episode, or for each field that is solved.

        An oracle is charged only for the sensors that it draws.
        """

        def errors(estimates: Floats, rows: Ints) -> list[Floats]:
            return [mean_square(estimates, goal[rows]) for goal in (fields.readings, fields.truth)]

        def summarise(trace: Trace, rows: Ints) -> Floats:
            polls = trace.polls[:, trace.marks - 1]
            if self.learner.oracle:
                firsts = (np.sort(np.unique(drawn, return_index=True)[1]) for drawn in trace.drawn)
                polls = np.array([np.searchsorted(first, trace.marks) for first in firsts])
            return np.stack([polls, *errors(trace.estimates(self.learner), rows)], axis=1)

        if self.solve:
            rows = np.unique(fields.rows(episodes))
            estimates, polls = self.solve(fields.readings[rows])
            return EpisodeScores(polls[:, None], *errors(estimates[:, None], rows))
        scores = map_episodes(summarise, self.learner, self.sampler, fields, episodes, marks)
        return EpisodeScores(*np.ascontiguousarray(scores.swapaxes(0, 1)))
