"""The two lemmas of Learn to Sense, as printed and as corrected, against measurement."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.linalg import solve_continuous_lyapunov

from motewise._runtime.arrays import Floats
from motewise._runtime.intervals import mean_interval
from motewise.report.figures import BLUE, GREEN, ORANGE, RED, new_figure
from motewise.sensing.learn_to_sense.basis import Basis
from motewise.sensing.learn_to_sense.episodes import Learner
from motewise.sensing.learn_to_sense.gateway import Rule, step_size_at
from motewise.sensing.learn_to_sense.methods import rising_counts
from motewise.sensing.learn_to_sense.samplers import Mixture
from motewise.sensing.learn_to_sense.scoring import Fields, map_episodes
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import synthetic_task
from motewise.streams import generator

_NETWORK_SIZES = (1, 5, 20, 100, 500)
_RHO, _STEPS, _HEAD_START = 0.5, 4000, 4.0


def measure_curvature(seed: int) -> pd.DataFrame:
    """Lemma 1 on networks of several sizes: measured, printed and corrected constants.

    Curvatures are second differences of the losses themselves, along the steepest direction of
    each L_i and along the flattest direction of L.
    """
    rows = []
    task = synthetic_task(SamplerSettings.parse({"seed": seed}))
    for sensors in _NETWORK_SIZES:
        basis = task.learner.matrix[:sensors].astype(float)
        readings = task.test.readings[0, :sensors]
        norms = np.linalg.norm(basis, axis=1)
        flattest = np.linalg.svd(basis)[2][-1]
        rows.append(
            {
                "sensors": sensors,
                "smoothness": _second_difference(basis, readings, basis / norms[:, None]).max(),
                "smoothness_printed": 2.0 * sensors,
                "smoothness_corrected": 2 * norms.max() ** 2,
                "convexity": max(0.0, _second_difference(basis, readings, flattest).mean()),
                "convexity_printed": 2.0,
                "convexity_corrected": max(0.0, np.linalg.eigvalsh(_hessian(basis))[0]),
            }
        )
    return pd.DataFrame(rows)


def _second_difference(basis: Floats, readings: Floats, directions: Floats) -> Floats:
    """Each L_i's curvature along a unit direction: one for all sensors, or one for each."""
    ahead, here, behind = (
        ((basis * move * directions).sum(axis=1) - readings) ** 2 for move in (1, 0, -1)
    )
    return np.asarray(ahead - 2 * here + behind)


def _hessian(basis: Floats) -> Floats:
    return 2 * basis.T @ basis / len(basis)


def plot_curvature(curvature: pd.DataFrame) -> Figure:
    """Lemma 1's two constants against the network's size."""
    figure, panels = new_figure(1, 2, size=(9.0, 3.8))
    titles = {
        "smoothness": "Smoothness of the steepest $L_i$",
        "convexity": "Strong convexity of $L$",
    }
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        sensors = curvature["sensors"]
        axes.plot(sensors, curvature[f"{name}_printed"], "--", color=RED, label="as printed")
        axes.plot(sensors, curvature[f"{name}_corrected"], color=GREEN, label="corrected")
        axes.plot(sensors, curvature[name], "o", color=BLUE, label="measured")
        axes.set(title=title, xlabel="sensors", xscale="log")
    panels[0].set_yscale("log")
    panels[1].set_yscale("symlog", linthresh=1e-7)
    panels[1].set_ylim(-3e-8, 10)
    panels[0].legend(frameon=False)
    return figure


@dataclass(frozen=True)
class _Problem:
    """A well-conditioned case: Lemma 2 needs every eigenvalue of H above 1."""

    learner: Learner
    readings: Floats
    hessian: Floats
    optimum: Floats
    noise: Floats
    """The paper's Q*."""


def _problem(seed: int) -> _Problem:
    rng, sensors = generator(seed, "lemma 2"), 32
    positions = ((np.arange(sensors) + rng.random(sensors)) / sensors)[:, None]
    basis = Basis(Basis.on_grid(4, 1, None).centres, width=0.08, height=3.5)
    # eta = 1 / (2 (t + 4)), which is the paper's 1 / (2t) in the limit.
    rule = Rule(_STEPS, sensors, 0.5 / _HEAD_START, _HEAD_START, 0.0, True, False)
    learner = Learner(positions, basis, rule, oracle=True)
    matrix = learner.matrix.astype(float)
    readings = matrix @ rng.standard_normal(4) + 0.5 * rng.standard_normal(sensors)
    optimum = np.linalg.lstsq(matrix, readings)[0]
    gradients = 2 * (matrix @ optimum - readings)[:, None] * matrix
    norms = np.linalg.norm(gradients, axis=1)
    chances = _RHO / sensors + (1 - _RHO) * norms / norms.sum()
    noise = gradients.T @ (gradients / chances[:, None]) / sensors**2
    return _Problem(learner, readings, _hessian(matrix), optimum, noise)


def measure_limit(runs: int, seed: int, threads: int | None) -> pd.DataFrame:
    """Lemma 2: the scaled error and loss gap of unbiased SGD, beside both predictions."""
    problem = _problem(seed)
    field = Fields(problem.readings[None], problem.readings[None], seed, "lemma 2")
    marks = rising_counts(_STEPS, 25)[8:]
    blocks = map_episodes(
        lambda trace, _: trace.weights, problem.learner, Mixture(_RHO), field, runs, threads, marks
    )
    errors = np.concatenate(blocks) - problem.optimum
    step_sizes = np.array([step_size_at(problem.learner.rule, step) for step in marks])
    gaps = np.einsum("rsi,ij,rsj->rs", errors, problem.hessian, errors) / 2
    measured = {
        "spread": np.square(errors).sum(axis=2) / step_sizes,
        "gap_over_eta": gaps / step_sizes,
        "gap_over_root_eta": gaps / np.sqrt(step_sizes),
    }
    table = pd.DataFrame({"step": marks})
    for name, samples in measured.items():
        table[name], table[f"{name}_low"], table[f"{name}_high"] = mean_interval(samples)
    for form, sign in (("printed", 1), ("corrected", -1)):
        covariance = solve_continuous_lyapunov(problem.hessian + sign * np.eye(4), problem.noise)
        table[f"spread_{form}"] = np.trace(covariance)
        table[f"gap_{form}"] = np.trace(problem.hessian @ covariance) / 2
    return table


def plot_limit(limit: pd.DataFrame) -> Figure:
    """Lemma 2's two statements against simulation."""
    figure, [left, right] = new_figure(1, 2, size=(9.0, 3.8))
    for axes, name, colour, label in (
        (left, "spread", BLUE, "simulated"),
        (right, "gap_over_eta", BLUE, r"simulated gap / $\eta$"),
        (right, "gap_over_root_eta", ORANGE, r"simulated gap / $\sqrt{\eta}$"),
    ):
        axes.plot(limit["step"], limit[name], ".-", color=colour, label=label)
        band = limit[f"{name}_low"], limit[f"{name}_high"]
        axes.fill_between(limit["step"], *band, color=colour, alpha=0.2, linewidth=0)
    for axes, name, title in (
        (left, "spread", r"Trace of the covariance of $(w - w^*) / \sqrt{\eta}$"),
        (right, "gap", r"Mean loss gap $L(w) - L(w^*)$, scaled"),
    ):
        axes.axhline(limit[f"{name}_printed"][0], linestyle="--", color=RED, label="as printed")
        axes.axhline(limit[f"{name}_corrected"][0], color=GREEN, label="corrected")
        top = 1.9 * limit[f"{name}_corrected"][0]
        axes.set(title=title, xlabel="step", xscale="log", ylim=(0, top))
        axes.legend(frameon=False, ncols=2, loc="upper right", fontsize="small")
    return figure
