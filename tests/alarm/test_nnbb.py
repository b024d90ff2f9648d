import copy
import math

import numpy as np
import pytest

from motewise._runtime.errors import InputError
from motewise.alarm.catalogue import find_scheme
from motewise.alarm.schemes.neural.network import evaluate
from motewise.alarm.schemes.nnbb import NnbbSettings
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.run import simulate
from motewise.alarm.simulate.world import World
from motewise.alarm.stored import flatten, rebuild

VARIANTS = ["nnbb", "nnbb-thompson", "nnbb-ucb"]
SILENCE = np.zeros(2, complex)


def start(name="nnbb", nnbb=None, **settings):
    defaults = {"devices": 20, "channels": 2, "alarms": 1500, "nnbb": nnbb or {}}
    world = World(AlarmSettings.parse(defaults | settings))
    return find_scheme(name).create(world), world


def set_values(scheme, values):
    """Give device 0's default network these outputs, whatever the context."""
    weights = scheme.learner.network.weights[0]
    weights[:] = 0
    weights[1 - 2 * len(values) :: 2] = values


@pytest.mark.parametrize(("seen", "epsilon"), [(0, 1.0), (100, 0.5), (180, 0.1), (5000, 0.1)])
def test_epsilon_follows_the_devices_own_count(seen, epsilon):
    scheme, _ = start()
    set_values(scheme, [0.1, 0.2, 0.9, 0.9])
    scheme.learner.replay.seen[0] = seen
    shares = np.bincount([scheme.act(0, 0, SILENCE) for _ in range(4000)]) / 4000
    assert shares == pytest.approx(epsilon / 4 + (1 - epsilon) * np.eye(4)[2], abs=0.025)


def test_thompson_picks_a_pattern_as_often_as_it_may_be_best():
    scheme, _ = start("nnbb-thompson", {"thompson_spread": 0.4})
    set_values(scheme, [-9, 0.5, 0.6, -9])
    scheme.learner.replay.tries[0] = [0, 3, 15, 0]
    share = np.mean([scheme.act(0, 0, SILENCE) == 1 for _ in range(4000)])
    deviation = 0.4 * math.sqrt(1 / 4 + 1 / 16)
    assert share == pytest.approx(math.erfc(0.1 / deviation / math.sqrt(2)) / 2, abs=0.02)


def test_ucb_tries_every_pattern_first_in_its_own_order():
    scheme, _ = start("nnbb-ucb")
    orders = np.zeros((20, 4), int)
    for device, turn in np.ndindex(orders.shape):
        orders[device, turn] = scheme.act(device, 0, SILENCE)
        scheme.learn(device, 0, SILENCE, orders[device, turn], True)
    assert (np.sort(orders) == np.arange(4)).all()
    assert len(np.unique(orders, axis=0)) > 5


@pytest.mark.parametrize(("bonus", "pattern"), [(0.20, 0), (0.22, 3)])
def test_ucb_bonus(bonus, pattern):
    # Pattern 3 draws level at 0.18 / (sqrt(ln(100) / 4) - sqrt(ln(100) / 86)) = 0.214.
    scheme, _ = start("nnbb-ucb", {"ucb_bonus": bonus})
    set_values(scheme, [0.68, 0, 0, 0.5])
    scheme.learner.replay.tries[0], scheme.learner.replay.seen[0] = [86, 5, 5, 4], 100
    assert scheme.act(0, 0, SILENCE) == pattern


@pytest.mark.parametrize("name", VARIANTS)
def test_learns_to_beat_random(name):
    learned, random = (simulate(*start(one, alarms=6000)).success for one in (name, "random"))
    assert learned > random + 0.15


def test_a_network_learns_a_reward_that_depends_on_the_context():
    options = {"hidden": [8], "learning_rate": 0.05, "context": "scaled"}
    (scheme, world), rng, wins = start(nnbb=options), np.random.default_rng(0), []
    for context in world.link_snr[0] * rng.normal(size=(1000, 4)).view(complex):
        pattern = scheme.act(0, 0, context)
        wins.append(pattern == (1 if context[1].imag > 0 else 2))
        scheme.learn(0, 0, context, pattern, bool(wins[-1]))
    assert np.mean(wins[-300:]) > 0.85


@pytest.mark.parametrize("name", VARIANTS)
def test_a_copy_goes_on_exactly(name):
    scheme, world = start(name, {"hidden": [5, 3], "learning_rate": 0.01}, slots=2)
    simulate(scheme, world)
    copies = [rebuild(type(scheme), flatten(scheme, "state"), "state"), copy.deepcopy(scheme)]
    for one in (scheme, *copies):
        simulate(one, world, first=1500)
    for one in copies:
        np.testing.assert_equal(flatten(one, "state"), flatten(scheme, "state"))


@pytest.mark.parametrize("snr_db", [-100, 150, 400])
@pytest.mark.parametrize("options", [{}, {"hidden": [8] * 6}, {"hidden": [4], "context": "scaled"}])
def test_any_snr_leaves_finite_normal_numbers(snr_db, options):
    scheme, world = start(nnbb=options, snr_db=snr_db, devices=4, alarms=4000)
    simulate(scheme, world)
    for array in (scheme.learner.network.weights, scheme.learner.optimiser.squares):
        assert np.isfinite(array).all()
        assert abs(array[array != 0]).min() > np.finfo(array.dtype).tiny
    assert np.isfinite(scheme.learner.work.gradient).all()


def test_what_the_network_is_shown():
    context = np.array([3 - 7j, 0.5 + 1e30j])
    shown = {}
    for kind in ("raw", "zero", "scaled"):
        scheme, world = start(nnbb={"context": kind})
        unit = 1 + world.link_snr[3] if kind == "scaled" else 1
        evaluate(scheme.learner.network, 3, unit * context)
        shown[kind] = scheme.learner.network.activations[:4].tolist()
    assert shown["raw"] == [3, -7, 0.5, 2.0**50]
    assert shown["zero"] == [0, 0, 0, 0]
    assert shown["scaled"] == pytest.approx([2 / 4, -3 / 4, 0.5 / 4, 50 / 4])


def test_first_weights_are_glorot_uniform_with_zero_biases():
    scheme, _ = start(nnbb={"hidden": [20]}, devices=100)
    first = scheme.learner.network.weights[:, :100].reshape(100, 20, 5)
    assert not first[..., -1].any()
    assert np.quantile(first[..., :-1], [0, 0.25, 1]) == pytest.approx([-0.5, -0.25, 0.5], abs=0.02)


@pytest.mark.parametrize("name", VARIANTS)
def test_too_many_channels_are_refused(name):
    with pytest.raises(InputError, match="fewer channels"):
        start(name, channels=16)


def test_stated_memory_is_the_real_one():
    scheme, world = start(nnbb={"hidden": [15, 15]}, channels=5, devices=200)
    real = sum(array.nbytes for array in flatten(scheme, "state").values())
    assert find_scheme("nnbb").state_bytes(world.settings, 200) == pytest.approx(real, rel=0.01)


@pytest.mark.parametrize(("given", "layers"), [(10, (10,)), ("15, 15", (15, 15)), ([2], (2,))])
def test_spellings_of_hidden(given, layers):
    assert NnbbSettings.parse({"hidden": given}).hidden == layers


@pytest.mark.parametrize("given", [[], [0], "wide", [1.5], True])
def test_bad_layers_are_refused(given):
    with pytest.raises(InputError, match="hidden"):
        NnbbSettings.parse({"hidden": given})
