"""Each device's network, and the forward pass that it acts on.

The forward pass is plain float64 arithmetic in a fixed order, so C repeats it bit for bit.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Complexes, Floats, Ints
from motewise._runtime.compiling import jitable, kernel
from motewise.alarm.schemes.neural.lanes import Singles

LARGEST_INPUT = 2.0**50
"""Inputs are clamped here, 100,000 times the strongest mean context in the paper's disc."""


class NeuralNetwork(NamedTuple):
    """Dense layers, with ReLU after all but the last."""

    sizes: Ints  # 2M inputs, each hidden layer's units, 2^M outputs
    weights: Singles  # (devices, parameters): by layer, then by unit: its weights, then its bias
    gains: Floats  # (devices,): the context is multiplied by this; 0 hides it
    logarithmic: bool
    activations: Floats  # working space: the inputs and hidden units of the latest pass
    values: Floats  # (2^M,): its outputs, the paper's q-hat


def count_parameters(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def new_network(
    sizes: Sequence[int], gains: Floats, logarithmic: bool, rng: np.random.Generator
) -> NeuralNetwork:
    """A network for each of `gains`, with Glorot-uniform weights and zero biases."""
    layers = []
    for inputs, units in pairwise(sizes):
        limit = np.sqrt(6 / (inputs + units))
        layer = np.zeros((len(gains), units, inputs + 1), np.float32)
        layer[..., :-1] = rng.uniform(-limit, limit, (len(gains), units, inputs))
        layers.append(layer.reshape(len(gains), -1))
    working = np.zeros(sum(sizes[:-1])), np.zeros(sizes[-1])
    return NeuralNetwork(np.array(sizes, np.int64), np.hstack(layers), gains, logarithmic, *working)


@kernel(allocates=False)
def show_context(context: Complexes, gain: float, logarithmic: bool, inputs: Floats) -> None:
    """Fill `inputs` with x = gain times the real, then the imaginary part of each channel.

    If `logarithmic`, x becomes sign(x) log2(1 + |x|) / 4. The logarithm is straight between powers
    of two, because no two maths libraries agree on its last bits.
    """
    for index in range(2 * len(context)):
        value = context[index >> 1]
        part = (value.imag if index & 1 else value.real) * gain
        size = abs(part) if abs(part) < LARGEST_INPUT else LARGEST_INPUT
        if logarithmic:
            rest, octaves = 1.0 + size, 0.0
            while rest >= 2.0:
                rest *= 0.5
                octaves += 1.0
            size = (octaves + (rest - 1.0)) * 0.25
        inputs[index] = -size if part < 0.0 else size


@kernel(allocates=False)
def evaluate(network: NeuralNetwork, device: int, context: Complexes) -> None:
    """Fill `network.values`. A unit is b + w_1 x_1 + w_2 x_2 + ..., added in that order."""
    sizes, weights, activations = network.sizes, network.weights[device], network.activations
    show_context(context, network.gains[device], network.logarithmic, activations)
    for layer in range(1, len(sizes)):
        inputs, is_last = sizes[layer - 1], layer == len(sizes) - 1
        outputs = network.values if is_last else activations[inputs:]
        for unit in range(sizes[layer]):
            total = np.float64(weights[inputs])
            for index in range(inputs):
                total += np.float64(weights[index]) * activations[index]
            outputs[unit] = total if is_last or total > 0.0 else 0.0
            weights = weights[inputs + 1 :]
        activations = outputs


@jitable
def best_pattern(values: Floats) -> int:
    """The lowest pattern of the highest value."""
    best, highest = 0, values[0]
    for pattern in range(1, len(values)):
        if values[pattern] > highest:
            best, highest = pattern, values[pattern]
    return best


@kernel(allocates=False)
def is_dead(sizes: Ints, weights: Singles, gain: float, fires: Floats) -> bool:
    """Whether the signs of the weights prove the last hidden layer zero for every context.

    `fires` is working space, with a place for each input and hidden unit.
    """
    for index in range(sizes[0]):
        fires[index] = gain
    alive = False
    for layer in range(1, len(sizes) - 1):
        inputs, alive = sizes[layer - 1], False
        for unit in range(sizes[layer]):
            may_fire, index = weights[inputs] > 0, 0
            while index < inputs and not may_fire:
                # Only the first layer has negative inputs.
                may_fire = fires[index] > 0 and (layer == 1 or weights[index] > 0)
                index += 1
            fires[inputs + unit] = may_fire
            alive |= may_fire
            weights = weights[inputs + 1 :]
        fires = fires[inputs:]
    return not alive
