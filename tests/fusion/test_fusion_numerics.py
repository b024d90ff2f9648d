from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dct
from scipy.linalg import block_diag

from motewise import FusionCenter
from motewise.sensing.fusion import kalman
from motewise.sensing.fusion.fitting.fit import sketch_model, sketch_moments
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.model import Scale
from motewise.sensing.fusion.polls.greedy import choose
from motewise.sensing.fusion.smoother import cut_bands
from motewise.sensing.fusion.smoother import fill_by_bands as fill_gaps
from motewise.sensing.fusion.spatial.kriging import Kernels, half_width, krige
from motewise.sensing.fusion.tracking import assimilate, forecast, stationary
from motewise.sensing.fusion.warp import STRAIGHT, unwarp, warp
from motewise.sensing.series import near_groups


def covariance_of(size, random):
    root = random.normal(size=(size, size))
    return root @ root.T / size + 0.1 * np.eye(size)


def removed(covariance, polls):
    rows = covariance[list(polls)]
    return np.trace(rows.T @ np.linalg.solve(rows[:, list(polls)], rows))


@given(st.integers(0, 1000))
def test_polls_against_brute_force(seed):
    covariance, known = covariance_of(9, np.random.default_rng(seed)), np.arange(9)[None] == 4
    greedy, gains, had = choose(np.tile(covariance, (1, 1, 2)), 1.0 - known, known, 3)
    assert gains.sum() + had.sum() == pytest.approx(removed(covariance, [4, *greedy]))
    others = [sensor for sensor in range(9) if sensor != 4]
    assert greedy[0] == max(others, key=lambda sensor: removed(covariance, [4, sensor]))
    best = max(removed(covariance, [4, *polls]) for polls in combinations(others, 3))
    assert removed(covariance, [4, *greedy]) >= 0.9 * best


@given(st.floats(-5, 5), st.sampled_from([STRAIGHT, 1.0, 25.0]))
def test_unwarp_undoes_warp(value, curvature):
    assert unwarp(warp(np.array(value), curvature), curvature) == pytest.approx(value, abs=1e-9)


@given(st.integers(1, 900))
def test_patch_cores_hold_each_sensor_once(count):
    patches = near_groups(np.random.default_rng(count).random((count, 2)).round(1), 64, 24, 256)
    assert sorted(np.concatenate([patch.own for patch in patches])) == list(range(count))
    assert all(len(set(patch.sensors)) == len(patch.sensors) for patch in patches)


def test_kriging_against_scikit_learn():
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    random = np.random.default_rng(0)
    places, values, targets = random.random((12, 2)), random.random(12), random.random((5, 2))
    one = np.ones(1)
    kernels = Kernels(one, np.eye(2)[None] / 0.3, one, 0.1 * one, STRAIGHT * one, one, 0.0, 1.0)
    kernel = Matern(0.3, nu=1.5) + WhiteKernel(0.1) + ConstantKernel(1e5)
    peer = GaussianProcessRegressor(kernel, optimizer=None).fit(places, values)
    mean, deviation = peer.predict(targets, return_std=True)
    ours = krige(kernels, places, values, targets)
    assert ours[0] == pytest.approx(mean, abs=1e-3)
    assert (ours[2] - ours[0]) / half_width(11) == pytest.approx(deviation, abs=1e-3)


def test_gaps_against_the_dense_conditional_law():
    random = np.random.default_rng(0)
    bands = cut_bands(12, np.array([0.2, np.inf]))
    layers = np.array([covariance_of(3, random) for _ in range(2)])
    spectra = np.concatenate([layers[:1], bands.spectra(layers)])
    cosines = np.kron(dct(np.eye(12), axis=0, norm="ortho"), np.eye(3))
    each = np.repeat(spectra, np.diff([0, *bands.edges]), axis=0)
    precision = cosines.T @ np.linalg.inv(block_diag(*each)) @ cosines
    rounds, gaps = random.normal(size=(12, 3)), random.random((12, 3)) < 0.3
    inner = precision[gaps.ravel()]
    spread = np.linalg.inv(inner[:, gaps.ravel()])
    mean = -spread @ inner[:, ~gaps.ravel()] @ rounds[~gaps]
    assert fill_gaps(rounds, gaps, bands, spectra, None, 50)[gaps] == pytest.approx(mean, abs=0.05)
    draws = [fill_gaps(rounds, gaps, bands, spectra, random, 50)[gaps] for _ in range(400)]
    assert np.var(draws, axis=0) == pytest.approx(spread.diagonal(), rel=0.25)


def test_the_filter_against_conditioning_in_space_and_time():
    random = np.random.default_rng(0)
    places, past = random.random((5, 2)), random.random((6, 5))
    layout, scale = SensorLayout(places, np.zeros(5, int)), Scale(0.0, 1.0, 1.0)
    rough = sketch_moments(np.arange(6.0), past, scale)
    model = sketch_model(layout, past, scale, np.zeros(5), rough)
    first = np.array([0.55, np.nan, 0.45, 0.5, np.nan])
    after, *_ = assimilate(forecast(stationary(model), 0.0, 0.0), first)
    ahead = forecast(stationary(model)._replace(state=after.state), 2.5, 2.5).prediction.readings
    told, now = np.isfinite(first), model.layers.sum(axis=0)
    across = np.tensordot(np.exp(-2.5 * model.rates), model.layers[:3], 1)[:, told]
    weights = across @ np.linalg.inv(now[told][:, told])
    mean = model.cycle[0] + weights @ (first - model.cycle[0])[told]
    assert ahead.mean == pytest.approx(mean, abs=1e-5)
    assert ahead.covariance == pytest.approx(now - weights @ across.T)


@pytest.mark.kernel
def test_predict_and_update_against_the_textbook():
    random = np.random.default_rng(1)
    state = kalman.Gaussian(random.normal(size=12), covariance_of(12, random))
    decay, noise = (
        np.array([0.9, 0.5, 0.2, 0]),
        np.array([covariance_of(4, random) for _ in "1234"]),
    )
    offset, told, values, extra = random.normal(size=4), np.array([0, 3]), np.ones(2), np.eye(2)[1]
    ahead = kalman.predict(kalman.Filtered.unobserved(state), decay, noise, offset)
    innovation = kalman.innovate(ahead, told, values - ahead.readings.mean[told], extra)
    found, means, variances = kalman.update(ahead, innovation)
    move, look = np.diag(decay[:3].repeat(4)), np.tile(np.eye(4), 3)[told]
    mean, prior = move @ state.mean, move @ state.covariance @ move + block_diag(*noise[:3])
    total = look @ prior @ look.T + noise[3][told][:, told] + np.diag(extra)
    gain = prior @ look.T @ np.linalg.inv(total)
    errors, inverse = values - offset[told] - look @ mean, np.linalg.inv(total)
    assert innovation.residuals == pytest.approx(inverse @ errors / inverse.diagonal() ** 0.5)
    assert found.mean == pytest.approx(mean + gain @ errors)
    unmoved = kalman.predict(found, np.ones(4), 0 * noise, offset).state
    assert unmoved.covariance == pytest.approx(prior - gain @ look @ prior)
    assert (means[0], variances[0]) == pytest.approx((1, 0))


@pytest.mark.parametrize("seed", range(10))
def test_a_poll_for_several_quantities_against_brute_force(seed):
    random = np.random.default_rng(seed)
    covariances, given = [covariance_of(7, random) for _ in "ab"], np.zeros((2, 7), bool)
    weights, given[1, 2] = np.outer([1, 3], np.ones(7)), True
    tables = np.array([np.hstack([covariance] * 2) for covariance in covariances])
    polls, gains, _ = choose(tables, weights * ~given, given, 1)
    each = [
        (
            removed(covariances[0], [i]),
            removed(covariances[1], {2, i}) - removed(covariances[1], [2]),
        )
        for i in range(7)
    ]
    assert polls[0] == np.argmax(np.array(each) @ [1, 3])
    assert gains[0] == pytest.approx(each[polls[0]], abs=1e-6)


@pytest.mark.kernel
def test_a_small_center_runs_every_kernel(network):
    net = network(count=6, rounds=30)
    told, center = net.readings.copy(), FusionCenter(net.sensors)
    told.iloc[18:, 0] = told.iloc[18, 0]
    estimates, _ = net.play(center, told, 5)
    assert np.abs(estimates[..., 0] - told.to_numpy()).mean() < 0.3
    assert list(center.flags().query("stuck").index) == ["000"]
