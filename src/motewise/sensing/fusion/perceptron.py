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

_RATE, _MOMENTUM, _SQUARES = 0.01, 0.1, 0.01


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
    inputs: Array, sizes: tuple[int, ...], slope: Slope, steps: int, batch: int, decay: float
) -> Weights:
    """AdamW on shuffled `inputs` (samples, features), from outputs of zero and a fixed seed.

    `sizes` are those of the hidden layers and then of the outputs.
    """
    random, features = np.random.default_rng(0), inputs.shape[1]
    shapes = [(given + 1, made) for given, made in pairwise((features, *sizes))]
    shapes[-1] = (shapes[-1][0] + features, sizes[-1])
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    flat, gradient, mean, square = np.zeros((4, ends[-1]), np.float32)
    weights, gradients = (
        tuple(
            part.reshape(shape) for part, shape in zip(np.split(whole, ends), shapes, strict=False)
        )
        for whole in (flat, gradient)
    )
    for layer in weights[:-1]:
        layer[:-1] = random.normal(size=layer[:-1].shape) / len(layer) ** 0.5
    for step, start in enumerate(random.integers(max(len(inputs) - batch, 1), size=steps).tolist()):
        checkpoint()
        rows = slice(start, start + batch)
        *seen, found = _layers(weights, inputs[rows])
        back = slope(found, rows)
        for index in reversed(range(len(weights))):
            gradients[index][:-1], gradients[index][-1] = seen[index].T @ back, back.sum(axis=0)
            if index:
                width = sizes[index - 1]
                back = back @ weights[index][:width].T * (seen[index][:, :width] > 0)
        mean += _MOMENTUM * (gradient - mean)
        square += max(_SQUARES, 1 / (step + 1)) * (gradient * gradient - square)
        flat -= _RATE * (1 - step / steps) * (mean / (np.sqrt(square) + 1e-6) + decay * flat)
    return weights


def trust(history: Array, half: int) -> float:
    """The share of its output that a network keeps. At `half` readings, half of it is chance."""
    readings = np.count_nonzero(np.isfinite(history))
    return float(readings**2 / (readings**2 + half**2))
