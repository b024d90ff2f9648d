"""A sampler's error and cost on a set of fields, and the search for a baseline's best setting."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from motewise._runtime.arrays import Floats, Ints, Streams
from motewise._runtime.threads import map_threads
from motewise.sensing.learn_to_sense.episodes import Learner, Trace, play
from motewise.sensing.learn_to_sense.samplers import Sampler
from motewise.streams import new_streams

Result = TypeVar("Result")
_BLOCK = 16


@dataclass(frozen=True)
class Fields:
    """`readings` and the noiseless `truth`, each (fields, n). A history is its own truth."""

    readings: Floats
    truth: Floats
    seed: int
    purpose: str

    def seeds(self, episodes: int) -> Streams:
        """Each episode's two seeds, which are the same for every sampler."""
        return new_streams(2 * episodes, self.seed, "sampling", self.purpose).reshape(-1, 2)

    def rows(self, episodes: int) -> Ints:
        """Each episode's field: spread evenly over the fields, repeating them if they are few."""
        return np.arange(episodes) * len(self.readings) // episodes


class Scores(NamedTuple):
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
    summarise: Callable[[Trace, Ints], Result],
    learner: Learner,
    sampler: Sampler,
    fields: Fields,
    episodes: int,
    threads: int | None,
    marks: Ints | None = None,
) -> list[Result]:
    """Play episodes in blocks on threads, and summarise each block's trace and field rows."""
    rows, seeds = fields.rows(episodes), fields.seeds(episodes)

    def play_block(first: int) -> Result:
        block = slice(first, first + _BLOCK)
        own = copy.deepcopy(sampler)  # a user's sampler may keep state
        trace = play(learner, own, fields.readings[rows[block]], seeds[block], marks)
        return summarise(trace, rows[block])

    # Plain Python gains nothing from threads, and may draw from a global generator.
    threads = threads if isinstance(sampler, tuple) else 1
    return map_threads(play_block, range(0, episodes, _BLOCK), threads)


def score(
    learner: Learner,
    sampler: Sampler,
    fields: Fields,
    episodes: int,
    threads: int | None = None,
    marks: Ints | None = None,
) -> Scores:
    """Score a sampler. An oracle is charged only for the sensors that it draws."""

    def summarise(trace: Trace, rows: Ints) -> Floats:
        estimates = trace.estimates(learner)
        polls = trace.polls[:, trace.marks - 1]
        if learner.oracle:
            firsts = [np.sort(np.unique(drawn, return_index=True)[1]) for drawn in trace.drawn]
            polls = np.array([np.searchsorted(first, trace.marks) for first in firsts])
        losses = [mean_square(estimates, goal[rows]) for goal in (fields.readings, fields.truth)]
        return np.stack([polls, *losses])

    blocks = map_episodes(summarise, learner, sampler, fields, episodes, threads, marks)
    return Scores(*np.concatenate(blocks, axis=1))


def cheapest(grid: Sequence[float], cost: Callable[[float, int], float], episodes: int) -> float:
    """The value in a fine, sorted grid with the least `cost(value, episodes)`.

    Every fourth value is tried on a few episodes, then all near the best on all episodes.
    """
    coarse = min(range(0, len(grid), 4), key=lambda at: cost(grid[at], max(4, episodes // 4)))
    return min(grid[max(0, coarse - 3) : coarse + 4], key=lambda value: cost(value, episodes))
