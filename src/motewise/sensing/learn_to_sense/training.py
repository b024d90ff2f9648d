"""The meta-learner: the best fixed rho that it starts from, REINFORCE, and its file."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import InputError
from motewise._runtime.progress import Advance, track
from motewise._runtime.threads import map_threads
from motewise.files.archive import load_archive, save_archive
from motewise.files.writing import PathLike
from motewise.sensing.fusion.perceptron import Adam
from motewise.sensing.learn_to_sense.episodes import Method, Trace, mean_square, play
from motewise.sensing.learn_to_sense.gateway import PAPER_FEATURES, RICH_FEATURES, SHUFFLE
from motewise.sensing.learn_to_sense.samplers import MetaSampler, Mixture
from motewise.sensing.learn_to_sense.tasks import Task
from motewise.streams import generator

_KIND, _VERSION = "Learn to Sense policy", 1
_RHO_GRID = np.geomspace(1 / 512, 1, 45).tolist()
"""Each fixed rho is 15% above the one before."""
_WHITENING_EPISODES = 8


def best_mixture(task: Task) -> Method:
    """The fixed rho with the least cost on the validation fields."""
    return task.cheapest(
        [Method(task.learner, Mixture(rho), f"rho {rho:.3g}") for rho in _RHO_GRID]
    )


def train(task: Task, first_rho: float) -> MetaSampler:
    """Train from a constant `first_rho`, and keep the policy that validates best."""
    settings, whitening = task.settings, _whitening(task, first_rho)
    with track("Training the meta-learner", settings.restarts * settings.updates) as advance:
        reinforce = partial(_reinforce, task, first_rho, whitening, advance)
        firsts, lasts = zip(
            *map_threads(reinforce, range(settings.restarts), task.training.threads), strict=True
        )
    # The constant policy that all start from competes too, so that training cannot do harm.
    candidates: list[MetaSampler] = [firsts[0], *lasts]
    return min(candidates, key=lambda policy: task.cost(Method(task.learner, policy)))


def _reinforce(
    task: Task, first_rho: float, whitening: Floats, advance: Advance, restart: int
) -> tuple[MetaSampler, MetaSampler]:
    """The policy before and after one training. It learns on whitened features, but takes raw."""
    settings, learner, fields = task.settings, task.learner, task.training.readings
    rng = generator(settings.seed, "reinforce", restart)
    units, inputs = settings.hidden_units, len(whitening)
    parameters = np.zeros(units * inputs + units + 1)
    hidden, output = parameters[: units * inputs].reshape(units, -1), parameters[units * inputs :]
    hidden[:] = rng.standard_normal(hidden.shape) / np.sqrt(inputs)
    share = np.clip((first_rho - settings.min_rho) / (1 - settings.min_rho), 1e-3, 0.99)
    output[-1] = np.log(share / (1 - share))

    def policy() -> MetaSampler:
        raw = (hidden @ whitening).astype(np.float32)
        return MetaSampler(raw, output.astype(np.float32), settings.min_rho)

    # Discounting needs the loss at every step, which fits in memory an episode at a time.
    marks = np.arange(learner.rule.steps) + 1 if settings.discount < 1 else None
    blocks = [...] if marks is None else [[episode] for episode in range(settings.episodes)]
    first, adam = policy(), Adam(parameters, settings.learning_rate, settings.updates)
    for row in np.resize(rng.permutation(len(fields)), settings.updates):
        seeds = rng.integers(2**64, size=(settings.episodes, 2), dtype=np.uint64)
        # Episodes meet new sensors in one order, so that their returns differ by choice alone.
        seeds[:, SHUFFLE] = seeds[0, SHUFFLE]
        current, field = policy(), fields[[row]]
        trace = play(learner, current, field.repeat(len(seeds), axis=0), seeds, marks)
        losses = np.vstack([mean_square(trace.estimates(learner, one), field) for one in blocks])
        returns = discounted_returns(
            losses, trace.polls, task.poll_cost, settings.discount, float(np.nanmean(field**2))
        )
        to_hidden, to_output = policy_gradient(current, trace, returns - returns.mean(axis=0))
        adam.descend(-np.append(to_hidden @ whitening.T, to_output))
        advance(1)
    return first, policy()


def _whitening(task: Task, rho: float) -> Floats:
    """The affine map that gives each feature zero mean and unit variance under a fixed rho."""
    inputs = PAPER_FEATURES if task.settings.features == "paper" else RICH_FEATURES
    fields = task.training
    rows, seeds = fields.rows(_WHITENING_EPISODES), fields.seeds(_WHITENING_EPISODES)
    trace = play(task.learner, Mixture(rho), fields.readings[rows], seeds)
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


@dataclass(frozen=True)
class SamplerPolicy:
    """A meta-learner's network, and the settings that it was trained with.

    >>> from motewise import train_sampler
    >>> train_sampler(devices=30, quick=True, updates=10).policy.settings["devices"]
    30
    """

    sampler: MetaSampler
    settings: dict[str, Any]

    def save(self, path: PathLike) -> None:
        """Write the policy as an `.npz` file."""
        facts = {"min_rho": self.sampler.min_rho, "settings": self.settings}
        arrays = {"hidden": self.sampler.hidden, "output": self.sampler.output}
        save_archive(path, _KIND, _VERSION, facts, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a policy that `save` wrote."""
        facts, arrays = load_archive(path, _KIND, _VERSION)
        damaged = InputError(f"{path} is a damaged {_KIND}; train it again")
        try:
            hidden = np.ascontiguousarray(arrays["hidden"], np.float32)
            output = np.ascontiguousarray(arrays["output"], np.float32)
            min_rho, settings = float(facts["min_rho"]), dict(facts["settings"])
        except (KeyError, TypeError, ValueError):
            raise damaged from None
        # Compiled code does not check bounds, so the shapes are checked here.
        fits = hidden.shape[1:] in ((PAPER_FEATURES + 1,), (RICH_FEATURES + 1,))
        fits = fits and output.shape == (len(hidden) + 1,) and 0 < min_rho < 1
        if not (fits and np.isfinite(hidden).all() and np.isfinite(output).all()):
            raise damaged
        return cls(MetaSampler(hidden, output, min_rho), settings)
