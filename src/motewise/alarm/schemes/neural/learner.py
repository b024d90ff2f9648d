"""Steps 8 to 14 of Algorithm 1: store a sample, draw a mini-batch, clip, and apply RMSProp."""

import math
from typing import NamedTuple

from motewise._runtime.arrays import Complexes, Floats, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise.alarm.schemes.neural.gradient import Workspace, dead_gradient, live_gradient
from motewise.alarm.schemes.neural.lanes import Singles
from motewise.alarm.schemes.neural.network import Network, is_dead, network_input
from motewise.alarm.schemes.neural.replay import Replay, add_outcome, pick_batch

_RESCALE, _LEAST_SCALE = 2.0**-16, 2.0**-112
# Far too small to matter, and left alone they would turn subnormal, which is very slow.
_LEAST_SQUARE, _LEAST_WEIGHT = 1e-100, 1e-30


class RmsProp(NamedTuple):
    squares: Floats  # (devices, parameters): running mean of the squared, clipped gradient
    learning_rate: float
    learning_rate_decay: float
    decay: float
    epsilon: float
    clip_norm: float  # the paper's beta_0


class Learner(NamedTuple):
    """All that the variants of NNBB share."""

    streams: Streams
    network: Network
    replay: Replay
    optimiser: RmsProp
    work: Workspace


@kernel(allocates=False)
def train(learner: Learner, device: int, context: Complexes, pattern: int, ack: bool) -> None:
    """One update of one device's network."""
    network, replay, optimiser = learner.network, learner.replay, learner.optimiser
    rate = optimiser.learning_rate / (1.0 + optimiser.learning_rate_decay * replay.seen[device])
    width = network.sizes[0]
    row = replay.inputs[device, add_outcome(replay, device, pattern, ack) * width :]
    for index in range(width):
        row[index] = network_input(network, device, context, index)
    held = min(replay.seen[device], replay.outcomes.shape[1])
    count = pick_batch(held, replay.batch, learner.streams, device, learner.work.picks)
    norm = _find_gradient(network, replay, device, count, learner.work)
    if math.isfinite(norm):
        clipping = optimiser.clip_norm / max(norm, optimiser.clip_norm)
        _descend(optimiser, device, network.weights[device], learner.work.gradient, clipping, rate)


@jitable
def _find_gradient(
    network: Network, replay: Replay, device: int, count: int, work: Workspace
) -> float:
    """Fill `work.gradient` and return its norm. What overflows is redone on a smaller scale."""
    sizes, weights, outcomes = network.sizes, network.weights[device], replay.outcomes[device]
    dead, scale = is_dead(network, device), 1.0
    while True:
        if dead:
            dead_gradient(sizes, weights, outcomes, count, work)
        else:
            live_gradient(sizes, weights, replay.inputs[device], outcomes, count, scale, work)
        square = 0.0
        for index in range(len(weights)):
            square += work.gradient[index] * work.gradient[index]
        if math.isfinite(square) or scale <= _LEAST_SCALE:
            return math.sqrt(square)
        scale *= _RESCALE


@jitable
def _descend(
    optimiser: RmsProp,
    device: int,
    weights: Singles,
    gradient: Floats,
    clipping: float,
    rate: float,
) -> None:
    squares, decay = optimiser.squares[device], optimiser.decay
    for index in range(len(weights)):
        slope = clipping * gradient[index]
        square = decay * squares[index] + (1.0 - decay) * slope * slope
        weight = weights[index] - rate * slope / (math.sqrt(square) + optimiser.epsilon)
        squares[index] = square if square > _LEAST_SQUARE else 0.0
        weights[index] = weight if abs(weight) > _LEAST_WEIGHT else 0.0
