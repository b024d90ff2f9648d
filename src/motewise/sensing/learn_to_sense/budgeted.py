"""Learn to Sense held to a number of polls a round, for replays and the plant simulation."""

from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError
from motewise.sensing.learn_to_sense.episodes import Trace
from motewise.sensing.learn_to_sense.online import Poller
from motewise.sensing.learn_to_sense.scoring import Fields, map_episodes
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import history_task, synthetic_task, usable_rounds
from motewise.sensing.learn_to_sense.training import train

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
        task = synthetic_task(parsed, positions, budget)
    policy = train(task, _FIRST_RHO, threads)
    return Poller(task.learner, policy, task.offset, task.scale, parsed.seed)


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

    def keep(trace: Trace, rows: Ints) -> None:
        fields[live[rows]] = poller.offset + poller.scale * trace.estimates(poller.learner)[:, -1]
        polled[live[rows]] = trace.drawn_mask(scaled.shape[1])

    if len(live):
        later = Fields(readings, readings, seed, "rounds")
        map_episodes(keep, poller.learner, poller.sampler, later, len(live), threads)
    return RebuiltRounds(fields, polled)
