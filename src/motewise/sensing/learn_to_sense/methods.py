"""The methods of a comparison, each with its best setting on the validation fields."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.threads import map_threads
from motewise.sensing.learn_to_sense.batch import batch_estimate
from motewise.sensing.learn_to_sense.episodes import Learner
from motewise.sensing.learn_to_sense.ridge import polling_order, ridge_estimates
from motewise.sensing.learn_to_sense.samplers import MetaSampler, Mixture, Sampler
from motewise.sensing.learn_to_sense.scoring import Fields, Scores, cheapest, mean_square, score
from motewise.sensing.learn_to_sense.tasks import Task
from motewise.sensing.learn_to_sense.training import best_fixed_rho, train

METHODS = (
    "batch",
    "uniform",
    "uniform-stopped",
    "importance",
    "mixture",
    "poll-replay",
    "ridge",
    "meta",
)
_PENALTIES = (0.003, 0.03, 0.3)


@dataclass(frozen=True)
class Method:
    """A sampler and the learner that it drives, or else a way to `solve` whole fields."""

    learner: Learner
    sampler: Sampler | None
    setting: str = ""
    solve: Callable[[Floats], tuple[Floats, Floats]] | None = None
    """From readings (fields, n) to estimates (fields, n) and polls (fields)."""


def rising_counts(most: int, points: int) -> Ints:
    """Up to `points` whole numbers from 1 to `most`, evenly spaced in logarithm."""
    return np.unique(np.geomspace(most, 1, points).round().astype(np.int64))


def tuned_methods(
    task: Task, names: tuple[str, ...], policy: MetaSampler | None, threads: int | None
) -> dict[str, Method]:
    """The named methods, ready to score. The meta-learner is trained unless `policy` is given."""
    learner = task.learner
    needs_rho = "mixture" in names or ("meta" in names and policy is None)
    rho = best_fixed_rho(task, threads) if needs_rho else np.nan
    makers = {
        "batch": lambda: Method(learner, None, solve=partial(_batch, learner, threads)),
        "uniform": lambda: Method(learner, Mixture(1.0)),
        "uniform-stopped": lambda: _stopped_early(task, threads),
        "importance": lambda: Method(replace(learner, oracle=True), Mixture(0.0), "reads all"),
        "mixture": lambda: Method(learner, Mixture(rho), f"rho {rho:.3g}"),
        "poll-replay": lambda: _poll_then_replay(task, threads),
        "ridge": lambda: _fixed_ridge(task),
        "meta": lambda: _meta(learner, policy or train(task, rho, threads)),
    }
    return {name: makers[name]() for name in names}


def _batch(learner: Learner, threads: int | None, readings: Floats) -> tuple[Floats, Floats]:
    estimates = map_threads(partial(batch_estimate, learner), readings, threads)
    return np.array(estimates), np.isfinite(readings).sum(axis=1).astype(float)


def _fixed_ridge(task: Task) -> Method:
    learner, fields = task.learner, task.validation
    orders = {penalty: polling_order(learner, penalty) for penalty in _PENALTIES}

    def method(polls: float, penalty: float) -> Method:
        solve = partial(ridge_estimates, learner, orders[penalty], int(polls), penalty)
        return Method(learner, None, f"{int(polls)} polls, penalty {penalty:g}", solve)

    def cost(candidate: Method, count: int) -> float:
        rows = np.unique(fields.rows(count))
        return float(_solved(candidate, fields, rows).cost(task.poll_cost).mean())

    def best(penalty: float) -> Method:
        polls = cheapest(grid, lambda polls, count: cost(method(polls, penalty), count), count)
        return method(polls, penalty)

    count = task.settings.validation_episodes
    grid = rising_counts(len(learner.positions), 45).tolist()
    return min(map(best, _PENALTIES), key=lambda each: cost(each, count))


def _solved(method: Method, fields: Fields, rows: Ints) -> Scores:
    assert method.solve is not None
    estimates, polls = method.solve(fields.readings[rows])
    errors = (
        mean_square(estimates[:, None], goal[rows]) for goal in (fields.readings, fields.truth)
    )
    return Scores(polls[:, None], *errors)


def _meta(learner: Learner, policy: MetaSampler) -> Method:
    learned = policy.output[:-1].any()
    setting = f"{policy.hidden.shape[1] - 1} features" if learned else "kept a fixed rho"
    return Method(learner, policy, setting)


def _stopped_early(task: Task, threads: int | None) -> Method:
    marks = rising_counts(task.learner.rule.steps, 60)
    episodes = task.settings.validation_episodes
    scores = score(task.learner, Mixture(1.0), task.validation, episodes, threads, marks)
    steps = int(marks[(scores.loss + task.poll_cost * scores.polls).mean(axis=0).argmin()])
    return Method(task.learner.with_rule(steps=steps), Mixture(1.0), f"{steps} steps")


def _poll_then_replay(task: Task, threads: int | None) -> Method:
    def method(polls: float, rho: float) -> Method:
        learner = task.learner.with_rule(budget=int(polls))
        return Method(learner, Mixture(rho, int(polls)), f"{int(polls)} polls")

    def cost(candidate: Method, episodes: int) -> float:
        assert candidate.sampler is not None
        return task.validation_cost(candidate.learner, candidate.sampler, episodes, threads)

    episodes = task.settings.validation_episodes
    grid = rising_counts(min(len(task.learner.positions), task.learner.rule.steps), 45).tolist()
    polls = cheapest(grid, lambda polls, count: cost(method(polls, 0.0), count), episodes)
    # Replay by importance, or uniformly.
    return min(method(polls, 0.0), method(polls, 1.0), key=lambda each: cost(each, episodes))


def score_method(task: Task, method: Method, threads: int | None, points: int = 1) -> Scores:
    """Scores on the test fields at up to `points` steps, with a row for each field."""
    test, fields = task.test, len(task.test.readings)
    if method.sampler is None:
        return _solved(method, test, np.arange(fields))
    marks = rising_counts(method.learner.rule.steps, points)
    episodes = fields * max(1, round(task.settings.scoring_episodes / fields))
    scores = score(method.learner, method.sampler, test, episodes, threads, marks)
    return Scores(*np.reshape(scores, (3, fields, -1, len(marks))).mean(axis=2))
