"""The paper's neural network-based bandit (Algorithm 1), and its three ways to explore."""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from motewise._runtime.arrays import Complexes
from motewise.alarm.contract import Setup
from motewise.alarm.schemes.exploration import Exploration, ExplorationSettings, explores
from motewise.alarm.schemes.neural.gradient import new_workspace
from motewise.alarm.schemes.neural.learner import Learner, Learning, RmsProp, new_replay
from motewise.alarm.schemes.neural.network import (
    best_pattern,
    count_parameters,
    evaluate,
    new_network,
)
from motewise.streams import generator, next_below, next_complex_normal, next_uniform

_UNTRIED = 1e200  # the bonus of a pattern with no samples
LayerSize = Annotated[int, Field(ge=1, le=1024)]


class NnbbSettings(ExplorationSettings):
    """NNBB, and its variants that explore by Thompson sampling or upper confidence bounds."""

    hidden: tuple[LayerSize, ...] = Field((1, 1), min_length=1, max_length=32)
    """Units in each hidden layer: [15, 15] is the paper's H = 2, h = 15."""
    context: Literal["raw", "zero", "scaled"] = "raw"
    """The network's input: the context as heard, zeros, or the log of it over the link's SNR."""
    learning_rate: float = Field(1.0, gt=0, le=100)
    """RMSProp's first learning rate."""
    learning_rate_decay: float = Field(0.015, ge=0)
    """After n of a device's own updates, the learning rate is divided by 1 + decay n."""
    batch_per_pattern: int = Field(30, ge=1, le=10_000)
    """The mini-batch (B) is this many samples times 2^M."""
    buffer_per_pattern: int = Field(100, ge=1, le=10_000)
    """The replay buffer (E) is this many samples times 2^M."""
    clip_norm: float = Field(5.0, gt=0, le=1e100)
    """The largest norm of the gradient (beta_0)."""
    rmsprop_decay: float = Field(0.9, ge=0, lt=1)
    """The share of RMSProp's mean squared gradient that an update keeps."""
    rmsprop_epsilon: float = Field(1e-7, ge=1e-20)
    """Added to the root of RMSProp's mean squared gradient."""
    thompson_spread: float = Field(0.2, ge=0, le=1000)
    """For nnbb-thompson: the deviation of a value is this over sqrt(1 + its pattern's samples)."""
    ucb_bonus: float = Field(0.02, ge=0, le=1000)
    """For nnbb-ucb: a value is raised by this times sqrt(ln(samples) / its pattern's samples)."""

    @field_validator("hidden", mode="before")
    @classmethod
    def _as_layers(cls, value: Any) -> Any:
        """Take `10` and `15,15` as a command line gives them."""
        return str(value).split(",") if isinstance(value, int | str) else value

    def sizes(self, channels: int) -> list[int]:
        """The width of every layer, from the inputs to the outputs."""
        return [2 * channels, *self.hidden, 2**channels]


class _Variant(Learning):
    """What the three variants share."""

    @staticmethod
    def device_bytes(channels: int, slots: int, options: NnbbSettings) -> int:
        """The memory of one device's buffer, network and optimiser."""
        pattern_bytes = options.buffer_per_pattern * (8 * channels + 4) + 8
        return (pattern_bytes << channels) + 12 * count_parameters(options.sizes(channels))


def new_learner(setup: Setup) -> Learner:
    """Fresh networks and empty buffers."""
    options: NnbbSettings = setup.options
    sizes, scaled = options.sizes(setup.channels), options.context == "scaled"
    gains = 1 / (1 + setup.link_snr) if scaled else np.ones(setup.devices)
    gains *= options.context != "zero"
    network = new_network(sizes, gains, scaled, generator(setup.seed, "weights"))
    capacity, batch = options.buffer_per_pattern * sizes[-1], options.batch_per_pattern * sizes[-1]
    replay = new_replay(setup.devices, setup.channels, capacity, batch)
    optimiser = RmsProp(
        np.zeros(network.weights.shape),
        options.learning_rate,
        options.learning_rate_decay,
        options.rmsprop_decay,
        options.rmsprop_epsilon,
        options.clip_norm,
    )
    return Learner(setup.streams, network, replay, optimiser, new_workspace(sizes, replay.batch))


class _State(NamedTuple):
    learner: Learner
    exploration: Exploration


class Nnbb(_State, _Variant):
    """Each device trains a small network to value the 2^M patterns, given the pilots that it hears.

    It sends the pattern of the highest value, or with chance epsilon a random one. After each slot
    it takes one RMSProp step on a mini-batch from its replay buffer.

    Parameters: the `nnbb` settings (`NnbbSettings`), such as `hidden` and `learning_rate`.

    Reference: arXiv:2407.16877, Algorithm 1.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="nnbb", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.8)
    True
    """

    @classmethod
    def create(cls, setup: Setup) -> "Nnbb":
        return cls(new_learner(setup), setup.options.exploration())

    def act(self, device: int, slot: int, context: Complexes) -> int:
        streams, network = self.learner.streams, self.learner.network
        if explores(self.exploration, self.learner.replay.seen[device], streams, device):
            return next_below(streams, device, network.sizes[-1])
        evaluate(network, device, context)
        return best_pattern(network.values)


class _ThompsonState(NamedTuple):
    learner: Learner
    spread: float


class NnbbThompson(_ThompsonState, _Variant):
    """NNBB that explores by Thompson sampling: it sends the pattern with the highest draw of

        N(value, spread^2 / (1 + the pattern's samples in the buffer)).

    Parameters: those of `Nnbb` without epsilon, and `nnbb.thompson_spread`.

    Reference: named as future work in arXiv:2407.16877.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="nnbb-thompson", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.8)
    True
    """

    @classmethod
    def create(cls, setup: Setup) -> "NnbbThompson":
        return cls(new_learner(setup), setup.options.thompson_spread)

    def act(self, device: int, slot: int, context: Complexes) -> int:
        evaluate(self.learner.network, device, context)
        values, tries = self.learner.network.values, self.learner.replay.tries[device]
        for pattern in range(0, len(values), 2):
            pair = self.spread * next_complex_normal(self.learner.streams, device)
            values[pattern] += pair.real * math.sqrt(2 / (1 + tries[pattern]))
            values[pattern + 1] += pair.imag * math.sqrt(2 / (1 + tries[pattern + 1]))
        return best_pattern(values)


class _UcbState(NamedTuple):
    learner: Learner
    bonus: float


class NnbbUcb(_UcbState, _Variant):
    """NNBB that explores by UCB1, with the buffer as a sliding window. It sends the pattern that

        maximises  value + bonus sqrt(ln(samples) / the pattern's samples).

    Parameters: those of `Nnbb` without epsilon, and `nnbb.ucb_bonus`.

    Reference: named as future work in arXiv:2407.16877.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="nnbb-ucb", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.8)
    True
    """

    @classmethod
    def create(cls, setup: Setup) -> "NnbbUcb":
        return cls(new_learner(setup), setup.options.ucb_bonus)

    def act(self, device: int, slot: int, context: Complexes) -> int:
        evaluate(self.learner.network, device, context)
        values, replay = self.learner.network.values, self.learner.replay
        confidence = math.log(max(1, min(replay.seen[device], replay.outcomes.shape[1])))
        for pattern in range(len(values)):
            tries = replay.tries[device, pattern]
            if tries > 0:
                bonus = self.bonus * math.sqrt(confidence / tries)
            else:  # first, and in random order: devices that tried them in step would collide
                bonus = _UNTRIED * (1 + next_uniform(self.learner.streams, device))
            values[pattern] += bonus
        return best_pattern(values)
