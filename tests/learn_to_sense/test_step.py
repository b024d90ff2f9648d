"""The base learner, the samplers' laws and REINFORCE, against independent calculations."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare
from sklearn.linear_model import Lasso, Ridge

from motewise.sensing.learn_to_sense.budgeted import Poller
from motewise.sensing.learn_to_sense.episodes import play
from motewise.sensing.learn_to_sense.methods import batch_estimate, polling_order, ridge_estimates
from motewise.sensing.learn_to_sense.samplers import MetaSampler, Mixture, draw_mixture
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import synthetic_task
from motewise.sensing.learn_to_sense.training import discounted_returns, policy_gradient

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "learn_to_sense.py"


def small_task(**changes):
    sizes = {"devices": 70, "centres": 25, "steps": 80, "fields": 4, "updates": 1}
    return synthetic_task(SamplerSettings.parse(sizes | changes))


def random_policy(features=4):
    rng = np.random.default_rng(1)
    hidden = rng.normal(0, 0.5, (3, features + 1)).astype(np.float32)
    return MetaSampler(hidden, rng.normal(0, 0.7, 4).astype(np.float32), 0.01)


def first_episode(task, sampler, learner=None):
    return play(learner or task.learner, sampler, task.test.readings[:1], task.test.seeds(1))


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.kernel
def test_steps_features_and_rho_match_plain_numpy(dimensions):
    task, policy = small_task(dimensions=dimensions), random_policy()
    learner = task.learner.with_rule(step_size=0.15)
    trace = first_episode(task, policy, learner)
    reference = runpy.run_path(str(BENCHMARK))["numpy_episode"]
    weights, rho = reference(learner, policy, task.test.readings[0], None, trace.drawn[0])
    assert trace.weights[0, -1] == pytest.approx(weights, abs=1e-4)
    assert trace.rho[0] == pytest.approx(rho, abs=1e-3)
    assert trace.polls[0, -1] == len(set(trace.drawn[0]))


@pytest.mark.kernel
def test_draws_follow_the_mixture_law():
    task, rho = small_task(devices=12), 0.3
    readings, basis = task.test.readings[0], task.learner.matrix
    poller = Poller(task.learner, Mixture(0.5))
    for _ in range(5):
        sensor = poller.ask()
        poller.tell(sensor, readings[sensor])
    gateway, polled = poller.gateway, poller.polled
    gradients = (basis @ gateway.weights - readings)[:, None] * basis
    norms = np.linalg.norm(gradients, axis=1) * polled
    law = rho / 12 + (1 - rho) * norms / norms.sum()
    counts = np.zeros(12)
    for _ in range(5000):
        sensor = draw_mixture(gateway, rho)
        counts[sensor] += 1
    assert gateway.state[0]["correction"] == pytest.approx(1 / (12 * law[sensor]), rel=1e-3)
    seen, expected = ([*each[polled], each[~polled].sum()] for each in (counts, 5000 * law))
    assert chisquare(seen, expected).pvalue > 0.001


def test_new_sensors_come_in_a_uniformly_random_order():
    task = small_task(devices=5, steps=1)
    readings = np.tile(task.test.readings[0], (3000, 1))
    readings[:, 2] = np.nan
    trace = play(task.learner, Mixture(1.0), readings, task.test.seeds(3000))
    counts = np.bincount(trace.drawn[:, 0])
    assert counts[2] == 0
    assert chisquare(np.delete(counts, 2)).pvalue > 0.001


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.kernel
def test_the_oracle_weighs_every_sensor(centred):
    task = small_task(steps=1)
    learner = replace(task.learner.with_rule(centred=centred), oracle=True)
    trace, readings = first_episode(task, Mixture(0.0), learner), task.test.readings[0]
    norms = np.abs(readings - centred * readings.mean()) * np.linalg.norm(learner.matrix, axis=1)
    expected = norms.mean() / norms[trace.drawn[0, 0]]
    assert trace.corrections[0, 0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.kernel
def test_batch_descent_reaches_the_lasso_solution():
    task = small_task(centres=9, steps=5000, sparsity=0.02)
    basis, readings = task.learner.matrix.astype(float), task.test.readings[0].copy()
    readings[:10] = np.nan
    lasso = Lasso(alpha=0.01, fit_intercept=False, tol=1e-12).fit(basis[10:], readings[10:])
    assert batch_estimate(task.learner, readings) == pytest.approx(lasso.predict(basis), abs=1e-5)


def test_ridge_reads_only_the_first_sensors_that_are_up():
    task = small_task()
    basis, readings = task.learner.matrix.astype(float), task.test.readings.copy()
    order = polling_order(task.learner, 0.1)
    readings[1, order[:3]] = np.nan
    estimates, polls = ridge_estimates(task.learner, order, 12, 0.1, readings)
    assert polls.tolist() == [12] * 4
    for field, used in enumerate([order[:12], order[3:15]]):
        model = Ridge(0.1, fit_intercept=False).fit(basis[used], readings[field, used])
        assert estimates[field] == pytest.approx(model.predict(basis))


def test_each_fixed_poll_is_the_one_that_lowers_the_variance_most():
    learner = small_task(devices=20, centres=4).learner
    basis, order = learner.matrix.astype(float), polling_order(learner, 0.1).tolist()

    def variance(polled):
        return np.trace(
            basis @ np.linalg.solve(basis[polled].T @ basis[polled] + 0.1 * np.eye(4), basis.T)
        )

    assert sorted(order) == list(range(20))
    for count in range(8):
        assert order[count] == min(order[count:], key=lambda one: variance([*order[:count], one]))


@pytest.mark.parametrize("changes", [{"unbiased": True}, {"step_size": 50}])
def test_large_steps_do_not_diverge(changes):
    task = small_task(steps=2000, **changes)
    assert np.abs(first_episode(task, Mixture(0.02)).estimates(task.learner)).max() < 100


@pytest.mark.parametrize("features", [4, 7])
def test_policy_gradient_matches_finite_differences(features):
    task, policy = small_task(), random_policy(features)
    trace = first_episode(task, policy)
    advantages = np.random.default_rng(2).normal(size=trace.rho.shape)
    advantages[:, 0] = 0  # the first draw is uniform whatever the policy
    inputs = np.c_[trace.features[0, :, :features], np.ones(80)]
    chances, rho = 1 / (70 * trace.corrections[0]), trace.rho[0]
    importance = (chances - rho / 70) / np.maximum(1 - rho, 1e-9)

    def objective(parameters):
        hidden, output = parameters[:-4].reshape(3, -1), parameters[-4:]
        rho = 0.01 + 0.99 / (1 + np.exp(-(np.tanh(inputs @ hidden.T) @ output[:-1] + output[-1])))
        return advantages[0] @ np.log(rho / 70 + (1 - rho) * importance)

    start = np.r_[policy.hidden.ravel(), policy.output].astype(float)
    nudges = 1e-6 * np.eye(len(start))
    expected = [(objective(start + nudge) - objective(start - nudge)) / 2e-6 for nudge in nudges]
    to_hidden, to_output = policy_gradient(policy, trace, advantages)
    assert np.r_[to_hidden.ravel(), to_output] == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_returns_sum_the_papers_rewards():
    losses, polls = np.array([[0.8, 0.5, 0.4]]), np.array([[1, 1, 2]])
    # The rewards are 0.2 - 0.01, 0.3 and 0.1 - 0.01.
    halved = discounted_returns(losses, polls, 0.01, 0.5, 1.0)
    assert halved[0] == pytest.approx([0.19 + 0.15 + 0.0225, 0.3 + 0.045, 0.09])
    whole = discounted_returns(losses[:, -1:], polls, 0.01, 1.0, 1.0)
    assert whole[0] + [1.0, 0.8, 0.5] == pytest.approx([0.58, 0.39, 0.09])


def test_unpolled_readings_change_nothing():
    task = small_task()
    trace = first_episode(task, random_policy(7))
    polled = trace.drawn_mask(70)
    assert not polled.all()
    others = np.where(polled, task.test.readings[:1], 1e6)
    again = play(task.learner, random_policy(7), others, task.test.seeds(1))
    assert np.array_equal(again.weights, trace.weights)


@pytest.mark.kernel
def test_the_poller_takes_the_same_steps_as_the_episode_loop():
    task, policy = small_task(), random_policy()
    poller = Poller(task.learner, policy)
    poller.gateway.streams[:] = task.test.seeds(1)[0]
    poller.start()
    while (sensor := poller.ask()) is not None:
        poller.tell(sensor, task.test.readings[0, sensor])
    expected = first_episode(task, policy).estimates(task.learner)[0, -1]
    assert poller.estimate() == pytest.approx(expected, abs=1e-5)
    assert poller.estimate(task.learner.positions) == pytest.approx(expected, abs=1e-5)
