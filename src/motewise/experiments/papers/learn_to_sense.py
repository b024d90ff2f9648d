"""Learn to Sense reproduced: its samplers, and its two lemmas as printed and as corrected."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.linalg import solve_continuous_lyapunov

from motewise._runtime.arrays import Floats
from motewise._runtime.formatting import number
from motewise._runtime.intervals import mean_interval
from motewise._runtime.threads import one_thread
from motewise.experiments.papers import verdicts
from motewise.experiments.papers.verdicts import Claim, Drawing, Estimate, all_hold
from motewise.report.paper import plot_estimates
from motewise.report.samplers import METHOD_LABELS, plot_error_against_polls, plot_rho_over_time
from motewise.sensing.learn_to_sense.basis import Basis
from motewise.sensing.learn_to_sense.compare import SamplerComparison, compare_samplers
from motewise.sensing.learn_to_sense.episodes import Fields, MetaLearner, map_episodes
from motewise.sensing.learn_to_sense.gateway import Rule, step_size_at
from motewise.sensing.learn_to_sense.methods import rising_counts
from motewise.sensing.learn_to_sense.samplers import Mixture
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import synthetic_task
from motewise.streams import generator

_POLL_COSTS = (5e-5, 1.5e-4, 5e-4, 1.5e-3, 5e-3)
_NETWORK_SIZES = (1, 5, 20, 100, 500)
# Lemma 2 needs every eigenvalue of H above 1, so it gets a small, well-conditioned network. Its
# step size is 1 / (2 (t + 4)), which is the paper's 1 / (2t) in the limit.
_LIMIT_RULE = Rule(
    steps=4000,
    budget=32,
    step_size=0.125,
    step_decay=4.0,
    sparsity=0.0,
    unbiased=True,
    centred=False,
)
_LIMIT_RHO = 0.5
_LIMIT_TOLERANCE = 0.15


@one_thread()
def reproduce_learn_to_sense(
    quick: bool, seed: int, threads: int | None
) -> tuple[list[Drawing], list[Claim]]:
    """The figures with their data, and the claims with their verdicts."""
    effort: dict[str, Any] = {} if quick else {"fields": 2000, "validation_episodes": 400}
    main = compare_samplers(seed=seed, threads=threads, **effort)
    assert main.rho is not None
    methods = "mixture,poll-replay,ridge,meta"
    prices = pd.concat(
        compare_samplers(
            methods=methods, poll_cost=price, quick=quick, seed=seed, threads=threads
        ).table.assign(poll_cost=price)
        for price in _POLL_COSTS[:: 2 if quick else 1]
    )
    curvature = measure_curvature(seed)
    limit = measure_limit(1000 if quick else 4000, seed, threads)
    drawings = [
        Drawing(
            "learn_to_sense_error_against_polls",
            "Each method's error as its polls add up; a dot marks where it ends",
            plot_error_against_polls(main),
            main.curves,
        ),
        Drawing(
            "learn_to_sense_rho_over_time",
            "The meta-learner's chance of polling at random, step by step",
            plot_rho_over_time(main),
            main.rho,
        ),
        Drawing(
            "learn_to_sense_poll_cost",
            "Polls, error and cost J at each price of a poll",
            _plot_columns(prices, "poll_cost", "linear", "polls", "rmse", "cost"),
            prices,
        ),
        Drawing(
            "learn_to_sense_lemma_1",
            "Lemma 1 as printed and as corrected, beside measurement: the smoothness of the "
            "steepest L_i, and the strong convexity of L",
            _plot_columns(curvature, "sensors", "symlog", "smoothness", "convexity"),
            curvature,
        ),
        Drawing(
            "learn_to_sense_lemma_2",
            "Lemma 2 as printed and as corrected, beside simulation. The spread is the trace of "
            "the covariance of (w - w*) / sqrt(eta), and the gap is the mean of L(w) - L(w*)",
            _plot_columns(limit, "step", "linear", "spread", "gap"),
            limit,
        ),
    ]
    lemmas = *curvature_claims(curvature), *limit_claims(limit)
    return drawings, [*sampling_claims(main, prices), *lemmas]


def _plot_columns(table: pd.DataFrame, along: str, scale: str, *columns: str) -> Figure:
    """A panel for each of `columns`, with a line for each method."""
    table = table.assign(method=table["method"].replace(METHOD_LABELS))
    panels = [
        table.assign(
            quantity=name,
            value=table[name],
            low=table.get(f"{name}_low"),
            high=table.get(f"{name}_high"),
        )
        for name in columns
    ]
    long = pd.concat(panels, ignore_index=True)
    figure = plot_estimates(long, ["method", along, "quantity"], "value")
    assert figure
    if scale == "symlog":  # the convexity is zero on a small network, and tiny on a large one
        figure.axes[0].set_yscale("log")
        figure.axes[1].set_yscale(scale, linthresh=1e-7)
        figure.axes[1].set_ylim(-3e-8, 10)
    return figure


def _lower(claim: str, table: pd.DataFrame, measure: str, *methods: str) -> Claim:
    """Whether the first of two methods ends with the lower `measure`: its cost or its RMSE."""
    ends = table.groupby("method").last()
    interval = ["low", "high"] if measure == "rmse" else ["cost_low", "cost_high"]
    ours, theirs = (Estimate(*ends.loc[name][[measure, *interval]]) for name in methods)
    measured = "; ".join(
        f"{METHOD_LABELS[name]}: {measure} {end.text('.3g')} from {ends['polls'][name]:.0f} polls"
        for name, end in zip(methods, (ours, theirs), strict=True)
    )
    return Claim(claim, measured, verdicts.lower(ours, theirs))


def sampling_claims(main: SamplerComparison, prices: pd.DataFrame) -> Iterator[Claim]:
    """The claims that the paper's prose makes for its samplers, and one question of ours."""
    for claim, *methods in (
        ("SGD costs less than batch descent", "uniform", "batch"),
        (
            "Mixing exploration with replay costs less than uniform SGD",
            "mixture",
            "uniform-stopped",
        ),
        ("The meta-learner costs less than uniform SGD", "meta", "uniform"),
        ("A learned rho costs less than any fixed rho", "meta", "mixture"),
        ("The meta-learner finds the optimal sampling policy", "meta", "poll-replay"),
    ):
        yield _lower(claim, main.table, "cost", *methods)
    claim = "The meta-learner costs less than fixed polls with one ridge solve"
    yield _lower(claim, main.table, "cost", "meta", "ridge")._replace(kind=verdicts.QUESTION)
    claim = "Sampling by gradient norm gives less error than uniform sampling"
    yield _lower(claim, main.curves, "rmse", "importance", "uniform")
    errors = main.curves.query("method == 'meta'")["rmse"].to_numpy()
    falls = np.diff(errors) < 0
    yield Claim(
        "The loss falls as the steps go by",
        f"RMSE from {number(errors[0])} to {number(errors[-1])}, "
        f"falling in {falls.sum()} of {len(falls)} intervals",
        all_hold(errors[-1] < errors[0], falls.all()),
    )
    meta = prices.query("method == 'meta'")
    yield Claim(
        "The price of a poll trades error against polls",
        "; ".join(
            f"{row['polls']:.0f} polls and RMSE {number(row['rmse'])} at mu {row['poll_cost']:g}"
            for row in (meta.iloc[0], meta.iloc[-1])
        ),
        all_hold(meta["polls"].is_monotonic_decreasing, meta["rmse"].is_monotonic_increasing),
    )


def _hessian(basis: Floats) -> Floats:
    return 2 * basis.T @ basis / len(basis)


def measure_curvature(seed: int) -> pd.DataFrame:
    """Lemma 1's two constants on networks of several sizes: printed, corrected and measured.

    Curvatures are second differences of the losses themselves, along the steepest direction of
    each L_i and along the flattest direction of L.
    """
    rows, task = [], synthetic_task(SamplerSettings(seed=seed))
    for sensors in _NETWORK_SIZES:
        basis = task.learner.matrix[:sensors].astype(float)
        readings, norms = task.test.readings[0, :sensors], np.linalg.norm(basis, axis=1)
        # A unit move along a direction changes each sensor's estimate by `move`.
        steepest, flattest = (
            (move - readings) ** 2 - 2 * readings**2 + (move + readings) ** 2
            for move in (norms, basis @ np.linalg.svd(basis)[2][-1])
        )
        least = np.linalg.eigvalsh(_hessian(basis))[0]
        rows += [
            (sensors, "as printed", 2 * sensors, 2.0),
            (sensors, "corrected", 2 * norms.max() ** 2, max(0, least)),
            (sensors, "measured", steepest.max(), max(0, flattest.mean())),
        ]
    return pd.DataFrame(rows, columns=["sensors", "method", "smoothness", "convexity"])


def curvature_claims(curvature: pd.DataFrame) -> Iterator[Claim]:
    """Lemma 1. Its printed forms are bounds, and are judged as bounds on every network."""
    wide = curvature.pivot(index="sensors", columns="method")

    def equals(found: Floats, stated: Floats) -> Any:
        return np.isclose(found, stated, rtol=1e-3, atol=1e-12)

    for part, form, says, constant, agrees in (
        ("i", "as printed", "each L_i is 2n-smooth", "smoothness", np.less_equal),
        ("ii", "as printed", "L is 2-strongly convex", "convexity", np.greater_equal),
        ("i", "corrected", "L_i is (2 Phi_i Phi_i')-smooth", "smoothness", equals),
        ("ii", "corrected", "L is lambda_min(H)-strongly convex", "convexity", equals),
    ):
        found, stated = wide[constant][["measured", form]].to_numpy().T
        true = agrees(found, stated)
        measured = (
            f"{number(found[-1])} against {number(stated[-1])} at n = {wide.index[-1]}; "
            f"true on {true.sum()} of {len(true)} networks"
        )
        yield Claim(f"Lemma 1 ({part}) {form}: {says}", measured, all_hold(*true), _kind(form))


def _kind(form: str) -> str:
    return verdicts.CORRECTION if form == "corrected" else verdicts.CLAIM


def measure_limit(runs: int, seed: int, threads: int | None) -> pd.DataFrame:
    """Lemma 2: the scaled error and loss gap of unbiased SGD by step, and both predictions."""
    rng, sensors = generator(seed, "lemma 2"), _LIMIT_RULE.budget
    positions = ((np.arange(sensors) + rng.random(sensors)) / sensors)[:, None]
    basis = Basis(Basis.on_grid(4, 1, None).centres, width=0.08, height=3.5)
    learner = MetaLearner(
        positions, basis, basis.at(positions).astype(np.float32), _LIMIT_RULE, True
    )
    matrix = learner.matrix.astype(float)
    readings = matrix @ rng.standard_normal(4) + 0.5 * rng.standard_normal(sensors)
    optimum, hessian = np.linalg.lstsq(matrix, readings)[0], _hessian(matrix)
    gradients = 2 * (matrix @ optimum - readings)[:, None] * matrix
    norms = np.linalg.norm(gradients, axis=1)
    chances = _LIMIT_RHO / sensors + (1 - _LIMIT_RHO) * norms / norms.sum()
    noise = gradients.T @ (gradients / chances[:, None]) / sensors**2  # the paper's Q*

    field = Fields(readings[None], readings[None], seed, "lemma 2", threads)
    steps = rising_counts(_LIMIT_RULE.steps, 25)[8:]
    sampler = Mixture(_LIMIT_RHO)
    errors = map_episodes(lambda trace, _: trace.weights, learner, sampler, field, runs, steps)
    errors = errors - optimum
    eta = np.array([step_size_at(_LIMIT_RULE, step) for step in steps])
    gaps = np.einsum("rsi,ij,rsj->rs", errors, hessian, errors) / 2

    def interval(name: str, samples: Floats) -> dict[str, Floats]:
        return dict(zip((name, f"{name}_low", f"{name}_high"), mean_interval(samples), strict=True))

    methods: dict[str, Any] = {}
    for form, sign in (("as printed", 1), ("corrected", -1)):
        covariance = solve_continuous_lyapunov(hessian + sign * np.eye(4), noise)
        methods[form] = {"spread": covariance.trace(), "gap": np.trace(hessian @ covariance) / 2}
    spread = interval("spread", np.square(errors).sum(axis=2) / eta)
    methods["simulated, gap / eta"] = spread | interval("gap", gaps / eta)
    methods["simulated, gap / sqrt(eta)"] = interval("gap", gaps / np.sqrt(eta))
    return pd.concat(
        pd.DataFrame({"step": steps, "method": name} | values) for name, values in methods.items()
    )


def limit_claims(limit: pd.DataFrame) -> Iterator[Claim]:
    """Lemma 2. Each prediction is held against the simulation's last step."""
    end = limit.groupby("method").last()
    for part, form, says, measure, scale in (
        (1, "as printed", "Sigma solves Lyapunov's equation in I + H", "spread", "eta"),
        (1, "corrected", "Sigma solves it in H - I", "spread", "eta"),
        (2, "as printed", "gap / sqrt(eta) has mean tr(H Sigma) / 2", "gap", "sqrt(eta)"),
        (2, "corrected", "gap / eta has mean tr(H Sigma) / 2", "gap", "eta"),
    ):
        simulated, predicted = end[measure][[f"simulated, gap / {scale}", form]]
        measured = f"simulated {number(simulated)}, predicted {number(predicted)}"
        verdict = all_hold(abs(predicted / simulated - 1) < _LIMIT_TOLERANCE)
        yield Claim(f"Lemma 2 ({part}) {form}: {says}", measured, verdict, _kind(form))
