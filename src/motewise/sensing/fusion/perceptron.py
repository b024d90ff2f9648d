"""A small neural network with ReLU layers, whose output layer also sees the inputs."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from motewise._runtime.arrays import Array
from motewise._runtime.threads import checkpoint

Weights = tuple[Array, ...]
"""One matrix (inputs + 1, outputs) a layer. Its last row is the bias."""

Slope = Callable[[Array, slice], Array]
"""From the outputs for some of the samples to the loss's gradient with respect to them."""

RATE = 0.01
_MOMENTUM, _SQUARES = 0.1, 0.01
"""The weight of a new gradient in Adam's running means of gradients and of their squares."""


class Adam:
    """AdamW (Loshchilov and Hutter), at a `rate` that falls linearly to zero over the `steps`."""

    def __init__(self, parameters: Array, rate: float, steps: int, decay: float = 0.0) -> None:
        self.parameters, self.rate, self.steps, self.decay = parameters, rate, steps, decay
        self.mean, self.square, self.taken = 0 * parameters, 0 * parameters, 0

    def descend(self, gradient: Array) -> None:
        """Move the parameters, in place, one step down the `gradient`."""
        rate = self.rate * (1 - self.taken / self.steps)
        self.taken += 1
        # The divisors take the bias toward zero out of the first means.
        self.mean += _MOMENTUM / (1 - (1 - _MOMENTUM) ** self.taken) * (gradient - self.mean)
        self.square += _SQUARES / (1 - (1 - _SQUARES) ** self.taken) * (gradient**2 - self.square)
        step = self.mean / (np.sqrt(self.square) + 1e-12)
        self.parameters -= rate * (step + self.decay * self.parameters)


def outputs(weights: Weights, inputs: Array) -> Array:
    """The network's outputs for `inputs` (..., features)."""
    return _layers(weights, inputs)[-1]


def _layers(weights: Weights, inputs: Array) -> list[Array]:
    """What each layer is given, and then the outputs."""
    seen = [inputs]
    for layer in weights[:-1]:
        seen.append(np.maximum(seen[-1] @ layer[:-1] + layer[-1], 0))
    seen[-1] = np.concatenate([seen[-1], inputs], axis=-1)
    return [*seen, seen[-1] @ weights[-1][:-1] + weights[-1][-1]]


def train(
    inputs: Array,
    sizes: tuple[int, ...],
    slope: Slope,
    steps: int,
    batch: int,
    decay: float,
    rate: float = RATE,
    seed: int = 0,
) -> Weights:
    """AdamW on shuffled `inputs` (samples, features), from outputs of zero.

    `sizes` are those of the hidden layers and then of the outputs.
    """
    random, features = np.random.default_rng(seed), inputs.shape[1]
    shapes = [(given + 1, made) for given, made in pairwise((features, *sizes))]
    shapes[-1] = (shapes[-1][0] + features, sizes[-1])
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    flat, gradient = np.zeros((2, ends[-1]), np.float32)
    weights, gradients = (
        tuple(
            part.reshape(shape) for part, shape in zip(np.split(whole, ends), shapes, strict=False)
        )
        for whole in (flat, gradient)
    )
    for layer in weights[:-1]:
        layer[:-1] = random.normal(size=layer[:-1].shape) / len(layer) ** 0.5
    adam = Adam(flat, rate, steps, decay)
    for start in random.integers(max(len(inputs) - batch, 1), size=steps).tolist():
        checkpoint()
        rows = slice(start, start + batch)
        *seen, found = _layers(weights, inputs[rows])
        back = slope(found, rows)
        for index in reversed(range(len(weights))):
            gradients[index][:-1], gradients[index][-1] = seen[index].T @ back, back.sum(axis=0)
            if index:
                width = sizes[index - 1]
                back = back @ weights[index][:width].T * (seen[index][:, :width] > 0)
        adam.descend(gradient)
    return weights


def trust(history: Array, half: int) -> float:
    """The share of its output that a network keeps. At `half` readings, half of it is chance."""
    readings = np.count_nonzero(np.isfinite(history))
    return float(readings**2 / (readings**2 + half**2))
