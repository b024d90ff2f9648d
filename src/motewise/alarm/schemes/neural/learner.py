"""Steps 8 to 14 of Algorithm 1: store a sample, draw a mini-batch, clip, and apply RMSProp."""

import math
from typing import NamedTuple

from motewise._runtime.arrays import Complexes, Floats, Streams
from motewise._runtime.compiling import kernel
from motewise.alarm.schemes.neural.gradient import Workspace, dead_gradient, live_gradient
from motewise.alarm.schemes.neural.lanes import Singles
from motewise.alarm.schemes.neural.network import Network, is_dead, show_context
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
