"""The methods of a comparison, each with its best setting on the validation fields."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.threads import map_threads
from motewise.sensing.learn_to_sense import solvers, training
from motewise.sensing.learn_to_sense.episodes import Method
from motewise.sensing.learn_to_sense.samplers import MetaSampler, Mixture
from motewise.sensing.learn_to_sense.tasks import Task

METHODS = (
    *("batch", "uniform", "uniform-stopped", "importance"),
    *("mixture", "poll-replay", "ridge", "meta"),
)
_PENALTIES = (0.003, 0.03, 0.3)
_POLL_COUNTS, _STOPS = 45, 60  # that are tried


def rising_counts(most: int, points: int) -> Ints:
    """Up to `points` whole numbers from 1 to `most`, evenly spaced in logarithm."""
    return np.unique(np.geomspace(most, 1, points).round().astype(np.int64))


def tuned_methods(
    task: Task, names: Iterable[str], policy: MetaSampler | None
) -> dict[str, Method]:
    """The named methods, ready to score. The meta-learner is trained unless `policy` is given."""
    learner, uniform = task.learner, Method(task.learner, Mixture(1.0))
    sensors, steps = len(learner.positions), learner.rule.steps
    mixture = cache(partial(training.best_mixture, task))

    def batch(readings: Floats) -> tuple[Floats, Ints]:
        solve = partial(solvers.batch_estimate, learner)
        estimates = map_threads(solve, readings, task.test.threads)
        return np.array(estimates), np.isfinite(readings).sum(axis=1)

    def stopped_early() -> Method:
        marks = rising_counts(steps, _STOPS)
        scores = uniform.score(task.validation, task.settings.validation_episodes, marks)
        best = int(marks[(scores.loss + task.poll_cost * scores.polls).mean(axis=0).argmin()])
        return Method(learner.with_rule(steps=best), Mixture(1.0), f"{best} steps")

    def poll_then_replay() -> Method:
        best = task.cheapest(
            [
                Method(learner.with_rule(budget=polls), Mixture(0.0, polls), f"{polls} polls")
                for polls in rising_counts(min(sensors, steps), _POLL_COUNTS).tolist()
            ]
        )
        # It replays by importance, or uniformly.
        return min(best, best._replace(sampler=best.sampler._replace(rho=1.0)), key=task.cost)

    def ridge(penalty: float) -> Method:
        order = solvers.polling_order(learner, penalty)
        solve = partial(partial, solvers.ridge_estimates, learner, order)
        return task.cheapest(
            [
                Method(learner, None, f"{polls} polls, penalty {penalty:g}", solve(polls, penalty))
                for polls in rising_counts(sensors, _POLL_COUNTS).tolist()
            ]
        )

    def meta() -> Method:
        trained = policy or training.train(task, mixture().sampler.rho)
        features, learned = trained.hidden.shape[1] - 1, trained.output[:-1].any()
        return Method(learner, trained, f"{features} features" if learned else "kept a fixed rho")

    makers: dict[str, Callable[[], Method]] = {
        "batch": lambda: Method(learner, None, solve=batch),
        "uniform": lambda: uniform,
        "uniform-stopped": stopped_early,
        "importance": lambda: Method(replace(learner, oracle=True), Mixture(0.0), "reads all"),
        "mixture": mixture,
        "poll-replay": poll_then_replay,
        "ridge": lambda: min(map(ridge, _PENALTIES), key=task.cost),
        "meta": meta,
    }
    return {name: makers[name]() for name in names}
