"""The peers of the fusion center, each at its best settings, for the two fusion benchmarks.

With history, a peer maps (positions, history, later rounds, polls) to estimates. Without, it maps
(positions, one round, polls, generator) to an estimate, its half-width and the sensors polled.
Positions have unit diameter, and NaN marks a sensor that is down.
"""

import numpy as np
import pandas as pd
from pykrige.ok import OrdinaryKriging
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

KERNEL = ConstantKernel(1.0, (1e-2, 1e2)) * Matern(0.3, (0.02, 5.0), nu=1.5)
KERNEL += WhiteKernel(0.1, (1e-4, 1e1))


def rmse(estimates, truth):
    return float(np.sqrt(np.nanmean((estimates - truth) ** 2)))


def first_up(order, row, polls):
    return order[np.isfinite(row[order])][:polls]


def without_gaps(history):
    """Gaps filled by repeated rank-5 fits, since no peer takes them."""
    history = history[np.isfinite(history).any(axis=1)]
    gaps, mean = np.isnan(history), np.nanmean(history, axis=0)
    filled = np.where(gaps, np.nanmean(history - mean, axis=1)[:, None], history - mean)
    for _ in range(10 * gaps.any()):
        left, values, right = np.linalg.svd(filled, full_matrices=False)
        filled[gaps] = (left[:, :5] * values[:5] @ right[:5])[gaps]
    return filled + mean


def round_robin(positions, history, later, polls):
    held, start = pd.DataFrame(history).ffill().to_numpy()[-1].copy(), 0
    estimates = np.empty_like(later)
    for estimate, row in zip(estimates, later, strict=True):
        polled = first_up(np.roll(np.arange(len(row)), -start), row, polls)
        if len(polled):
            held[polled], start = row[polled], polled[-1] + 1
        estimate[:] = held
    return estimates


def pysensors(positions, history, later, polls):
    """QR placement on an SVD basis; modes and noise are tuned on the history's last quarter."""
    from pysensors.basis import SVD
    from pysensors.optimizers import QR
    from pysensors.reconstruction import SSPOR

    def fitted(filled, modes):
        model = SSPOR(basis=SVD(n_basis_modes=modes, random_state=0), optimizer=QR())
        return model.fit(filled - filled.mean(axis=0), quiet=True, seed=0)

    def rebuilt(model, mean, rows, noise):
        ranking, groups = model.ranked_sensors_.copy(), {}
        for index, row in enumerate(rows):
            groups.setdefault(tuple(first_up(ranking, row, polls)), []).append(index)
        groups.pop((), None)
        estimates = np.tile(mean, (len(rows), 1))
        options = {"method": "unregularized"} if noise is None else {"noise": noise}
        for polled, indices in groups.items():
            model.ranked_sensors_ = np.r_[polled, np.setdiff1d(ranking, polled)]
            model.set_n_sensors(len(polled))
            cells = np.ix_(indices, polled)
            estimates[indices] += model.predict(rows[cells] - mean[list(polled)], **options)
            estimates[cells] = rows[cells]
        model.ranked_sensors_ = ranking
        return estimates

    cut = 3 * len(history) // 4
    early, check = without_gaps(history[:cut]), history[cut:]
    check, mean, most = (
        check[:: max(1, len(check) // 300)],
        early.mean(axis=0),
        min(early.shape) - 1,
    )
    noises = (None, *((early - mean).std() * np.array([0.01, 0.03, 0.1, 0.2, 0.4, 0.8])))
    choices = np.clip(
        [polls // 4, polls // 2, polls, polls + 2, 2 * polls, 4 * polls, most], 1, most
    )
    errors = {}
    for modes in np.unique(choices).tolist():
        model = fitted(early, modes)
        errors |= {(modes, n): rmse(rebuilt(model, mean, check, n), check) for n in noises}
    (modes, noise), filled = min(errors, key=errors.get), without_gaps(history)
    return rebuilt(fitted(filled, modes), filled.mean(axis=0), later, noise)


def scikit_learn(positions, history, later, polls):
    """A Gaussian process on departures from each sensor's mean; it polls where least sure."""
    filled = without_gaps(history)
    mean = filled.mean(axis=0)
    scale = (filled - mean).std()
    sample = (filled - mean)[:: max(1, len(filled) // 200)] / scale
    start = KERNEL + ConstantKernel(0.5, (1e-3, 1e2))
    kernel = GaussianProcessRegressor(start).fit(positions, sample.T).kernel_
    process = GaussianProcessRegressor(kernel, optimizer=None)
    estimates, doubts = np.tile(mean, (len(later), 1)), {(): -np.linalg.norm(positions, axis=1)}
    for estimate, row in zip(estimates, later, strict=True):
        free, polled = np.isfinite(row), []
        for _ in range(min(polls, free.sum())):
            if tuple(polled) not in doubts:
                process.fit(positions[polled], np.zeros(len(polled)))
                doubts[tuple(polled)] = process.predict(positions, return_std=True)[1]
            polled.append(int(np.where(free, doubts[tuple(polled)], -np.inf).argmax()))
            free[polled[-1]] = False
        if polled:
            process.fit(positions[polled], (row - mean)[polled] / scale)
            estimate += scale * process.predict(positions)
            estimate[polled] = row[polled]
    return estimates


def _krige(positions, polled, values, variogram=None):
    try:
        model = OrdinaryKriging(*positions[polled].T, values, "exponential", variogram)
        mean, variance = model.execute("points", *positions.T)
    except (ValueError, np.linalg.LinAlgError):
        return np.full(len(positions), values.mean()), np.full(len(positions), values.std())
    return np.asarray(mean), np.sqrt(np.maximum(np.asarray(variance), 0))


def pykrige(positions, history, later, polls):
    """Kriging of departures from each sensor's mean, with a pooled variogram and random polls."""
    filled = without_gaps(history)
    mean = filled.mean(axis=0)
    lags, halves = pdist(positions), pdist((filled - mean).T, "sqeuclidean") / (2 * len(filled))

    def misfit(logs):
        sill, reach, nugget = np.exp(logs)
        curve = sill * (1 - np.exp(-3 * lags / reach)) + nugget
        return np.mean(np.log(curve) + halves / halves.mean() / curve)

    sill, reach, nugget = np.exp(minimize(misfit, [0, 0, -2], bounds=[(-7, 4)] * 3).x)
    variogram = {"psill": sill * halves.mean(), "range": reach, "nugget": nugget * halves.mean()}
    random, estimates = np.random.default_rng(0), np.tile(mean, (len(later), 1))
    for estimate, row in zip(estimates, later, strict=True):
        if len(polled := first_up(random.permutation(len(row)), row, polls)):
            estimate += _krige(positions, polled, (row - mean)[polled], variogram)[0]
            estimate[polled] = row[polled]
    return estimates


def dynamic_factor_filter(history, seen):
    """statsmodels' dynamic factor model, fitted by EM, on later rounds with NaN where not `seen`.

    Three factors follow a VAR(2), and each sensor has its own AR(1) error.
    """
    from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

    past = without_gaps(history)[-1000:]
    mean, scale = past.mean(axis=0), past.std(axis=0) + 1e-9
    shape = {"factor_multiplicities": 3, "factor_orders": 2, "standardize": False}
    fitted = DynamicFactorMQ((past - mean) / scale, **shape).fit(maxiter=15, disp=False)
    model = DynamicFactorMQ((np.vstack([past[-50:], seen]) - mean) / scale, **shape)
    states = model.filter(fitted.params, cov_type="none", return_ssm=True).filtered_state
    return np.where(np.isnan(seen), mean + scale * (model["design"] @ states).T[-len(seen) :], seen)


def dynamic_factor(positions, history, later, polls):
    """The dynamic factor model, with the sensors polled in turn."""
    seen, start = np.full_like(later, np.nan), 0
    for shown, row in zip(seen, later, strict=True):
        if len(polled := first_up(np.roll(np.arange(len(row)), -start), row, polls)):
            shown[polled], start = row[polled], polled[-1] + 1
    return dynamic_factor_filter(history, seen)


def scikit_learn_step(positions, row, polled, kernel=None):
    """The mean, deviation and kernel after these polls. Without `kernel`, it is optimised anew."""
    if kernel is None:
        fresh = GaussianProcessRegressor(KERNEL, normalize_y=True)
        kernel = fresh.fit(positions[polled], row[polled]).kernel_
    process = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True)
    return *process.fit(positions[polled], row[polled]).predict(positions, return_std=True), kernel


def scikit_learn_cold(positions, row, polls, random):
    """Polls where least sure, and re-optimises whenever the polls have grown by a quarter."""
    free, polled, kernel, refit_at = np.isfinite(row), [], KERNEL, 3
    deviation = -np.linalg.norm(positions, axis=1)
    for count in range(1, polls + 1):
        polled.append(int(np.where(free, deviation, -np.inf).argmax()))
        free[polled[-1]] = False
        if count in (refit_at, polls):
            kernel, refit_at = None, max(count + 1, int(1.25 * count))
        mean, deviation, kernel = scikit_learn_step(positions, row, polled, kernel)
    return mean, 1.96 * deviation, polled


def pykrige_cold(positions, row, polls, random):
    polled = first_up(random.permutation(len(row)), row, polls)
    mean, deviation = _krige(positions, polled, row[polled])
    return mean, 1.96 * deviation, polled


WITH_HISTORY = (round_robin, pysensors, scikit_learn, pykrige, dynamic_factor)
COLD = (scikit_learn_cold, pykrige_cold)
