"""The paper's neural network-based bandit (Algorithm 1), epsilon-greedy."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from motewise._runtime.arrays import Complexes
from motewise.alarm.contract import Setup
from motewise.alarm.schemes.exploration import Exploration, ExplorationSettings, explores
from motewise.alarm.schemes.neural.gradient import new_workspace
from motewise.alarm.schemes.neural.learner import Learner, Learning, RmsProp
from motewise.alarm.schemes.neural.network import (
    best_pattern,
    count_parameters,
    evaluate,
    new_network,
)
from motewise.alarm.schemes.neural.replay import new_replay
from motewise.streams import generator, next_below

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


class NnbbBase(Learning):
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


class Nnbb(_State, NnbbBase):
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
