"""The methods of a comparison, each with its best setting on the validation fields."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import kernel
from motewise._runtime.threads import checkpoint, map_threads
from motewise.sensing.learn_to_sense.episodes import CALL_WORK, MetaLearner, Method
from motewise.sensing.learn_to_sense.gateway import shrink
from motewise.sensing.learn_to_sense.samplers import MetaSampler, Mixture
from motewise.sensing.learn_to_sense.tasks import Task
from motewise.sensing.learn_to_sense.training import best_mixture, train

METHODS = (
    *("batch", "uniform", "uniform-stopped", "importance"),
    *("mixture", "poll-replay", "ridge", "meta"),
)
_CHOSEN_A_CENTRE = 4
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
    mixture = cache(partial(best_mixture, task))

    def batch(readings: Floats) -> tuple[Floats, Ints]:
        solve = partial(batch_estimate, learner)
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
        order = polling_order(learner, penalty)
        solve = partial(partial, ridge_estimates, learner, order)
        return task.cheapest(
            [
                Method(learner, None, f"{polls} polls, penalty {penalty:g}", solve(polls, penalty))
                for polls in rising_counts(sensors, _POLL_COUNTS).tolist()
            ]
        )

    def meta() -> Method:
        trained = policy or train(task, mixture().sampler.rho)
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


def polling_order(learner: MetaLearner, penalty: float) -> Ints:
    """The sensors, each the one whose poll would most lower the field's mean variance.

    With P the weights' covariance, which starts as I, and G = Phi'Phi, polling sensor i gains

        Phi_i P G P Phi_i' / (Phi_i P Phi_i' + penalty).

    After a few sensors a basis function the choice hardly matters, and the rest are strewn evenly.
    """
    basis = learner.matrix.astype(float)
    sensors, centres = basis.shape
    gram = basis.T @ basis
    left, right = basis.copy(), basis @ gram  # Phi P, and Phi P G
    chosen: list[int] = []
    for _ in range(min(sensors, _CHOSEN_A_CENTRE * centres)):
        checkpoint()
        variances = np.maximum(np.einsum("ik,ik->i", left, basis), 0) + penalty
        gains = np.einsum("ik,ik->i", left, right) / variances
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        share = (basis @ left[best] / variances[best])[:, None]
        left, right = left - share * left[best], right - share * right[best]
    rest = np.setdiff1d(np.arange(sensors), chosen)
    return np.append(chosen, np.random.default_rng(0).permutation(rest))


def ridge_estimates(
    learner: MetaLearner, order: Ints, polls: int, penalty: float, readings: Floats
) -> tuple[Floats, Ints]:
    """Each field (fields, n) from the first `polls` sensors of `order` that are up, and its polls.

    w = (Phi_O' Phi_O + penalty I)^-1 Phi_O' y_O, over those sensors O.
    """
    is_up = np.isfinite(readings[:, order])
    used = is_up & (is_up.cumsum(axis=1) <= polls)
    basis, estimates = learner.matrix.astype(float), np.empty(readings.shape)
    alike: dict[bytes, list[int]] = {}
    for field, mask in enumerate(used):
        alike.setdefault(mask.tobytes(), []).append(field)
    for fields in alike.values():
        checkpoint()
        polled = order[used[fields[0]]]
        rows, values = basis[polled], readings[np.ix_(fields, polled)]
        level = values.mean(axis=1, keepdims=True) if learner.rule.centred else 0.0
        normal = rows.T @ rows + penalty * np.eye(rows.shape[1])
        estimates[fields] = (basis @ np.linalg.solve(normal, rows.T @ (values - level).T)).T + level
    return estimates, used.sum(axis=1)


@kernel(fastmath={"reassoc", "contract"})
def _iterate(mixing: Floats, drive: Floats, threshold: float, weights: Floats, steps: int) -> None:
    """w <- shrink(mixing w + drive, threshold), `steps` times."""
    moved = np.empty_like(weights)
    for _ in range(steps):
        for row in range(len(weights)):
            total = drive[row]
            for column in range(len(weights)):
                total += mixing[row, column] * weights[column]
            moved[row] = total
        for row in range(len(weights)):
            weights[row] = shrink(moved[row], threshold)


def batch_estimate(learner: MetaLearner, readings: Floats) -> Floats:
    """The field (n) after T full-gradient steps, each of the best constant size, 1 / |H|."""
    known, rule = np.isfinite(readings), learner.rule
    level = readings[known].mean() if rule.centred else 0.0
    rows = learner.matrix[known].astype(float)
    hessian = 2 * rows.T @ rows / len(rows)
    step_size = 1 / max(np.linalg.eigvalsh(hessian)[-1], 1e-30)
    mixing = np.eye(len(hessian)) - step_size * hessian
    drive = step_size * 2 * rows.T @ (readings[known] - level) / len(rows)
    weights, block = np.zeros(len(hessian)), CALL_WORK // hessian.size
    for done in range(0, rule.steps, block):
        checkpoint()
        _iterate(mixing, drive, step_size * rule.sparsity, weights, min(block, rule.steps - done))
    return np.asarray(learner.matrix @ weights + level)
