"""NNBB's update against float64 NumPy: finite differences, backpropagation and a plain RMSProp."""

from collections import deque
from itertools import pairwise

import numpy as np
import pytest

from motewise.alarm.schemes.neural.learner import pick_batch
from motewise.alarm.schemes.neural.network import LARGEST_INPUT, evaluate, is_dead
from motewise.alarm.schemes.nnbb import Nnbb
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.world import World
from motewise.streams import new_streams

DEVICE = 1


def create(channels, **options):
    settings = AlarmSettings.parse({"devices": 3, "channels": channels, "nnbb": options})
    return Nnbb.create(World(settings).setup("nnbb", settings.nnbb))


def dead(network, device):
    weights, gain = network.weights[device], network.gains[device]
    return is_dead(network.sizes, weights, gain, network.activations)


def layers_of(weights, sizes):
    ends = np.cumsum([(inputs + 1) * units for inputs, units in pairwise(sizes)])
    parts = np.split(weights, ends[:-1])
    return [part.reshape(units, -1) for part, units in zip(parts, sizes[1:], strict=True)]


def forward(weights, sizes, inputs):
    *hidden, output = layers_of(weights, sizes)
    for layer in hidden:
        inputs = inputs @ layer[:, :-1].T + layer[:, -1]
        inputs = np.where(inputs.real > 0, inputs, 0)
    return inputs @ output[:, :-1].T + output[:, -1]


def differences(weights, sizes, samples):
    """Finite differences with an imaginary step, which neither cancels nor crosses a kink."""
    inputs, patterns, rewards = map(np.array, zip(*samples, strict=True))

    def loss(weights):
        values = forward(weights, sizes, inputs)[np.arange(len(inputs)), patterns]
        return np.mean((rewards - values) ** 2)

    return np.array([loss(weights + 1e-60j * step).imag / 1e-60 for step in np.eye(len(weights))])


def check_updates(scheme, steps, checked, magnitude=1.0):
    """Feed random samples, and hold the last `checked` updates to the reference."""
    learner, rng = scheme.learner, np.random.default_rng(1)
    sizes, optimiser, batch = learner.network.sizes, learner.optimiser, learner.replay.batch
    capacity = learner.replay.outcomes.shape[1]
    weights, squares = learner.network.weights[DEVICE], optimiser.squares[DEVICE]
    others, start = learner.network.weights[::2].copy(), weights.copy()
    buffer, norms = deque(maxlen=capacity), []
    for step in range(steps):
        inputs = (magnitude * rng.normal(size=sizes[0])).astype(np.float32).astype(float)
        pattern, ack = int(rng.integers(sizes[-1])), bool(rng.random() < 0.6)
        buffer.append((inputs.clip(-LARGEST_INPUT, LARGEST_INPUT), pattern, ack))
        if step <= steps - checked:
            weights[:] = start
        before, mean_square = weights.astype(float), squares.copy()
        scheme.learn(DEVICE, 0, inputs.view(complex), pattern, ack)
        if step < steps - checked:
            continue
        ages = (learner.work.picks[:batch].astype(int) - step - 1) % len(buffer)
        samples = buffer if len(buffer) <= batch else [buffer[age] for age in ages]
        gradient = differences(before, sizes, samples)
        norms.append(np.linalg.norm(gradient))
        np.testing.assert_allclose(learner.work.gradient, gradient, 1e-4, 2e-6 * norms[-1])
        assert np.array_equal(learner.work.gradient == 0, gradient == 0)

        clipped = learner.work.gradient * min(1, optimiser.clip_norm / max(norms[-1], 1e-300))
        mean_square = 0.9 * mean_square + 0.1 * clipped**2
        rate = optimiser.learning_rate / (1 + 0.015 * step)
        expected = before - rate * clipped / (np.sqrt(mean_square) + 1e-7)
        np.testing.assert_allclose(squares, mean_square, 1e-4, 1e-99)
        np.testing.assert_allclose(weights, expected, 1e-5, 1e-5 * rate)
    assert np.array_equal(learner.network.weights[::2], others)
    tries = np.bincount([pattern for _, pattern, _ in buffer], minlength=sizes[-1])
    assert np.array_equal(learner.replay.tries[DEVICE], tries)
    return np.array(norms)


def alive(scheme):
    *hidden, _ = layers_of(scheme.learner.network.weights[DEVICE], scheme.learner.network.sizes)
    for layer in hidden:
        layer[:, -1] = 1.5
    return scheme


@pytest.mark.parametrize(
    ("channels", "hidden"),
    [(1, [1]), (2, [1, 1]), (3, [10]), (2, [15, 15]), (3, [3, 7, 4]), (4, [2, 17]), (5, [1, 1])],
)
@pytest.mark.parametrize("steps", [pytest.param(3, marks=pytest.mark.kernel), 400])
def test_update_matches_reference(channels, hidden, steps):
    scheme = alive(create(channels, hidden=hidden, learning_rate=0.01))
    check_updates(scheme, steps, checked=2)
    assert scheme.learner.work.gradient[: 2 * channels * hidden[0]].any()


@pytest.mark.parametrize("batch", [1, 3, 5, 9])
@pytest.mark.kernel
def test_the_oldest_sample_leaves_a_full_buffer(batch):
    scheme = create(2, hidden=[3], batch_per_pattern=batch, buffer_per_pattern=5, learning_rate=0.1)
    check_updates(scheme, steps=50, checked=50)


@pytest.mark.kernel
def test_clipping_acts_only_above_the_threshold():
    norms = check_updates(alive(create(2, clip_norm=0.6, learning_rate=0.05)), 40, checked=40)
    assert norms.min() < 0.6 < norms.max()


@pytest.mark.parametrize("magnitude", [1e10, 1e14, pytest.param(1e30, marks=pytest.mark.kernel)])
def test_huge_contexts_give_the_float64_step(magnitude):
    scheme = alive(create(2, hidden=[4, 4]))
    scheme.learner.network.weights[DEVICE] *= 100
    norms = check_updates(scheme, steps=200, checked=3, magnitude=magnitude)
    assert norms.min() ** 2 > float(np.finfo(np.float32).max)


@pytest.mark.parametrize("steps", [5, 13, 500])
@pytest.mark.parametrize("bias", [0.0, -1.0])
@pytest.mark.kernel
def test_a_dead_network_moves_only_its_output_biases(steps, bias):
    scheme = create(2, hidden=[2, 3])
    network = scheme.learner.network
    second = layers_of(network.weights[DEVICE], network.sizes)[1]
    second[:] = -abs(second)
    second[:, -1] = bias
    check_updates(scheme, steps, checked=4)
    assert dead(network, DEVICE)
    assert 0 < np.count_nonzero(scheme.learner.work.gradient) <= 4


def test_no_network_that_can_fire_is_called_dead():
    network, rng = create(1, hidden=[2, 1, 2]).learner.network, np.random.default_rng(0)
    inputs, verdicts = rng.normal(size=(200, 2)) * np.logspace(-2, 6, 200)[:, None], []
    for _ in range(300):
        network.weights[0] = rng.normal(size=network.weights.shape[1]) - 0.3
        verdicts.append(dead(network, 0))
        if verdicts[-1]:
            biases = layers_of(network.weights[0], network.sizes)[-1][:, -1]
            assert (forward(network.weights[0], network.sizes, inputs) == biases).all()
    assert 0.1 < np.mean(verdicts) < 0.9


@pytest.mark.kernel
def test_values_are_plain_float64_sums_in_order():
    network, rng = alive(create(3, hidden=[5, 4])).learner.network, np.random.default_rng(0)
    for inputs in rng.normal(size=(20, 6)) * 1e4:
        values = inputs.tolist()
        for layer in layers_of(network.weights[DEVICE], network.sizes):
            totals = layer[:, -1].astype(float)
            for column, value in zip(layer.T[:-1].astype(float), values, strict=True):
                totals = totals + column * value
            values = np.maximum(totals, 0)
        evaluate(network, DEVICE, inputs.view(complex))
        assert np.array_equal(network.values, totals)


def test_batches_are_uniform_and_independent():
    streams, picks, drawn = new_streams(1, 0), np.zeros(128, np.uint32), []
    for _ in range(2000):
        assert pick_batch(150, 120, streams, 0, picks) == 120
        drawn.append(picks[:120].copy())
    counts = np.bincount(np.ravel(drawn))
    assert len(counts) == 150
    assert 100 < ((counts - 1600) ** 2 / 1600).sum() < 210
    assert abs(np.corrcoef(np.transpose(drawn)) - np.eye(120)).max() < 0.11
