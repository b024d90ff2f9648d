"""REINFORCE for the meta-learner, and the search for the best fixed rho that it starts from."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.progress import Advance, track
from motewise._runtime.threads import map_threads
from motewise.sensing.learn_to_sense.episodes import Trace, play
from motewise.sensing.learn_to_sense.gateway import PAPER_FEATURES, RICH_FEATURES, SHUFFLE
from motewise.sensing.learn_to_sense.samplers import MetaSampler, Mixture
from motewise.sensing.learn_to_sense.scoring import cheapest, mean_square
from motewise.sensing.learn_to_sense.tasks import Task
from motewise.streams import generator

RHO_GRID = tuple(np.geomspace(1 / 512, 1, 45).tolist())
"""Each fixed rho is 15% above the one before."""


class _Run(NamedTuple):
    first: MetaSampler
    last: MetaSampler


def best_fixed_rho(task: Task, threads: int | None = None) -> float:
    """The rho of `RHO_GRID` with the least cost on the validation fields."""

    def cost(rho: float, episodes: int) -> float:
        return task.validation_cost(task.learner, Mixture(rho), episodes, threads)

    return cheapest(RHO_GRID, cost, task.settings.validation_episodes)


def train(task: Task, first_rho: float, threads: int | None = None) -> MetaSampler:
    """Train from a constant `first_rho`, and keep the policy that validates best."""
    settings = task.settings
    with track("Training the meta-learner", settings.restarts * settings.updates) as advance:
        runs = map_threads(
            lambda restart: _reinforce(task, first_rho, restart, advance),
            range(settings.restarts),
            threads,
        )
    # The constant policy that all start from competes too, so that training cannot do harm.
    candidates = [runs[0].first, *(run.last for run in runs)]
    episodes = settings.validation_episodes
    return min(candidates, key=lambda p: task.validation_cost(task.learner, p, episodes, threads))


def _reinforce(task: Task, first_rho: float, restart: int, advance: Advance) -> _Run:
    """One training, on whitened features; the policies that it returns take raw ones."""
    settings, fields = task.settings, task.training.readings
    rng = generator(settings.seed, "reinforce", restart)
    whitening = _whitening(task, first_rho)
    units, inputs = settings.hidden_units, len(whitening)
    parameters = np.zeros(units * inputs + units + 1)
    hidden, output = parameters[: units * inputs].reshape(units, -1), parameters[units * inputs :]
    hidden[:] = rng.standard_normal(hidden.shape) / np.sqrt(inputs)
    share = np.clip((first_rho - settings.min_rho) / (1 - settings.min_rho), 1e-3, 0.99)
    output[-1] = np.log(share / (1 - share))

    def policy() -> MetaSampler:
        raw = (hidden @ whitening).astype(np.float32)
        return MetaSampler(raw, output.astype(np.float32), settings.min_rho)

    first, (mean, square) = policy(), np.zeros((2, len(parameters)))
    order = rng.permutation(len(fields))
    for update in range(settings.updates):
        readings = np.tile(fields[order[update % len(order)]], (settings.episodes, 1))
        seeds = rng.integers(2**64, size=(settings.episodes, 2), dtype=np.uint64)
        # Episodes meet new sensors in one order, so that their returns differ by choice alone.
        seeds[:, SHUFFLE] = seeds[0, SHUFFLE]
        current = policy()
        marks = np.arange(1, task.learner.rule.steps + 1) if settings.discount < 1 else None
        trace = play(task.learner, current, readings, seeds, marks)
        losses = _losses(task, trace, readings)
        returns = discounted_returns(
            losses, trace.polls, task.poll_cost, settings.discount, np.nanmean(readings[0] ** 2)
        )
        to_hidden, to_output = policy_gradient(current, trace, returns - returns.mean(axis=0))
        gradient = np.concatenate([(to_hidden @ whitening.T).ravel(), to_output])
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2  # Adam
        size = np.sqrt(square / (1 - 0.99 ** (update + 1))) + 1e-12
        step = mean / (1 - 0.9 ** (update + 1)) / size
        parameters += settings.learning_rate * (1 - update / settings.updates) * step
        advance(1)
    return _Run(first, policy())


def _losses(task: Task, trace: Trace, readings: Floats) -> Floats:
    """L at each mark, an episode at a time so that marks at every step fit in memory."""
    if len(trace.marks) == 1:
        return mean_square(trace.estimates(task.learner), readings)
    singles = (
        trace._replace(weights=weights[None], levels=levels[None])
        for weights, levels in zip(trace.weights, trace.levels, strict=True)
    )
    return np.concatenate(
        [mean_square(one.estimates(task.learner), readings[:1]) for one in singles]
    )


def _whitening(task: Task, rho: float) -> Floats:
    """The affine map that gives each feature zero mean and unit variance under a fixed rho."""
    inputs = PAPER_FEATURES if task.settings.features == "paper" else RICH_FEATURES
    readings = task.training.readings[task.training.rows(8)]
    trace = play(task.learner, Mixture(rho), readings, task.training.seeds(8))
    seen = trace.features[..., :inputs].reshape(-1, inputs).astype(float)
    spread = np.maximum(seen.std(axis=0), 0.02)
    whitening = np.diag(np.append(1 / spread, 1.0))
    whitening[:-1, -1] = -seen.mean(axis=0) / spread
    return whitening


def discounted_returns(
    losses: Floats, polls: Array, poll_cost: float, discount: float, first_loss: float
) -> Floats:
    """(E, T): the return from each step on, for rewards L(w_t-1) - L(w_t) - mu [polled anew].

    Undiscounted, the loss terms cancel to L(w_t-1) - L(w_T). No draw at step t can change the
    first of these, so it is left out, and `losses` need only hold L(w_T).
    """
    charges = poll_cost * np.diff(polls, axis=1, prepend=0)
    if discount == 1:
        return np.asarray(-losses[:, -1:] - np.cumsum(charges[:, ::-1], axis=1)[:, ::-1])
    returns: Floats = -np.diff(losses, axis=1, prepend=first_loss) - charges
    for step in reversed(range(returns.shape[1] - 1)):
        returns[:, step] += discount * returns[:, step + 1]
    return returns


def policy_gradient(policy: MetaSampler, trace: Trace, advantages: Floats) -> tuple[Array, Array]:
    """The gradient of sum(advantages * log P(draw)) with respect to `hidden` and `output`.

    grad log P = (1/n - P_v) grad rho / P, which at the logit reduces to the product below.
    """
    slope = (trace.corrections - 1) * (trace.rho - policy.min_rho) / (1 - policy.min_rho)
    to_logit = (advantages * slope).ravel().astype(np.float32)
    inputs = np.ones((policy.hidden.shape[1], len(to_logit)), np.float32)
    inputs[:-1] = trace.features.reshape(len(to_logit), -1).T[: len(inputs) - 1]
    activity = np.tanh(policy.hidden @ inputs)
    to_hidden = policy.output[:-1, None] * ((1 - activity**2) @ (inputs * to_logit).T)
    return to_hidden, np.append(activity @ to_logit, to_logit.sum())
