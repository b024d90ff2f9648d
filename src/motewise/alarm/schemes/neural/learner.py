"""Steps 8 to 14 of Algorithm 1: store a sample, draw a mini-batch, clip, and apply RMSProp."""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Complexes, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise.alarm.schemes.neural.gradient import Workspace, dead_gradient, live_gradient
from motewise.alarm.schemes.neural.lanes import Indices, Singles
from motewise.alarm.schemes.neural.network import NeuralNetwork, is_dead, show_context
from motewise.streams import STRIDE, scramble

_RESCALE, _LEAST_SCALE = 2.0**-16, 2.0**-112
# Far too small to matter, and left alone they would turn subnormal, which is very slow.
_LEAST_SQUARE, _LEAST_WEIGHT = 1e-100, 1e-30


_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)


class ReplayMemory(NamedTuple):
    """Rings of samples: a device's n-th sample is in row n modulo the capacity."""

    inputs: Singles  # (devices, (capacity + 1) * 2M): vector loads run into the spare row
    outcomes: Indices  # (devices, capacity): 2 * pattern + reward
    tries: Ints  # (devices, patterns): samples of each pattern now in the buffer
    seen: Ints  # (devices,): samples ever stored
    batch: int  # the paper's B


def new_replay(devices: int, channels: int, capacity: int, batch: int) -> ReplayMemory:
    return ReplayMemory(
        np.zeros((devices, (capacity + 1) * 2 * channels), np.float32),
        np.zeros((devices, capacity), np.uint32),
        np.zeros((devices, 2**channels), np.int64),
        np.zeros(devices, np.int64),
        min(batch, capacity),
    )


@jitable
def add_outcome(outcomes: Indices, tries: Ints, seen: int, outcome: int) -> None:
    """Store a device's next outcome, over the oldest if its buffer is full."""
    row = seen % len(outcomes)
    if seen >= len(outcomes):
        tries[outcomes[row] >> 1] -= 1
    outcomes[row] = outcome
    tries[outcome >> 1] += 1


@kernel(allocates=False)
def pick_batch(held: int, batch: int, streams: Streams, device: int, picks: Indices) -> int:
    """Fill `picks` with rows below `held`, and return how many of them are the mini-batch.

    They are drawn with replacement, unless the whole buffer fits in a batch.
    """
    if held <= batch:
        for index in range(len(picks)):
            picks[index] = index if index < held else held - 1
        return held
    counter, bound, draws = streams[device], np.uint64(np.uint32(held)), len(picks) // 2
    later = picks[draws:]
    for index in range(draws):
        counter += STRIDE
        bits = scramble(counter)
        picks[index] = (bits >> _HALF) * bound >> _HALF
        later[index] = (bits & _LOW_HALF) * bound >> _HALF
    streams[device] = counter
    return batch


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
    network: NeuralNetwork
    replay: ReplayMemory
    optimiser: RmsProp
    work: Workspace


class Learning:
    """The methods that all variants share."""

    learner: Learner

    def pilot(self, device: int) -> int:
        """The paper's pilot: a symbol on every channel."""
        return len(self.learner.network.values) - 1

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """One update of one device's network. What overflows is redone on a smaller scale."""
        network, replay, work = self.learner.network, self.learner.replay, self.learner.work
        sizes, weights, outcomes = network.sizes, network.weights[device], replay.outcomes[device]
        seen, inputs = replay.seen[device], replay.inputs[device]
        row = inputs[seen % len(outcomes) * sizes[0] :]
        show_context(context, network.gains[device], network.logarithmic, network.activations)
        for index in range(sizes[0]):
            row[index] = network.activations[index]
        add_outcome(outcomes, replay.tries[device], seen, 2 * pattern + ack)
        replay.seen[device] = seen + 1
        held = seen + 1 if seen < len(outcomes) else len(outcomes)
        count = pick_batch(held, replay.batch, self.learner.streams, device, work.picks)
        dead, scale = is_dead(sizes, weights, network.gains[device], network.activations), 1.0
        while scale >= _LEAST_SCALE:
            if dead:
                dead_gradient(
                    sizes, weights, outcomes, work.picks, count, work.tallies, work.gradient
                )
            else:
                live_gradient(sizes, weights, inputs, outcomes, count, scale, work)
            if _descend(self.learner.optimiser, device, seen, weights, work.gradient):
                break
            scale *= _RESCALE


@kernel(allocates=False)
def _descend(rule: RmsProp, device: int, seen: int, weights: Singles, gradient: Floats) -> bool:
    """Clipping and RMSProp. False, with nothing changed, if the gradient is not finite.

    g = gradient beta_0 / max(|gradient|, beta_0);  v <- decay v + (1 - decay) g^2;
    w <- w - rate g / (sqrt(v) + epsilon), with rate = learning_rate / (1 + its decay seen).
    """
    norm = 0.0
    for index in range(len(weights)):
        norm += gradient[index] * gradient[index]
    norm = math.sqrt(norm)
    if not math.isfinite(norm):
        return False
    clipping = rule.clip_norm / norm if norm > rule.clip_norm else 1.0
    rate = rule.learning_rate / (1.0 + rule.learning_rate_decay * seen)
    squares = rule.squares[device]
    for index in range(len(weights)):
        slope = clipping * gradient[index]
        square = rule.decay * squares[index] + (1.0 - rule.decay) * slope * slope
        weight = weights[index] - rate * slope / (math.sqrt(square) + rule.epsilon)
        squares[index] = square if square > _LEAST_SQUARE else 0.0
        weights[index] = weight if abs(weight) > _LEAST_WEIGHT else 0.0
    return True
