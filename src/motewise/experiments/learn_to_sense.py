"""Learn to Sense reproduced: its figures, and its claims beside what is measured."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from motewise._runtime.formatting import number
from motewise._runtime.progress import track
from motewise._runtime.threads import one_thread
from motewise.experiments.learn_to_sense_lemmas import (
    measure_curvature,
    measure_limit,
    plot_curvature,
    plot_limit,
)
from motewise.experiments.verdicts import (
    CLAIM,
    CORRECTION,
    FAILS,
    HOLDS,
    QUESTION,
    UNDECIDED,
    Estimate,
    combined,
)
from motewise.report.figures import new_figure
from motewise.report.samplers import METHOD_STYLES, plot_error_against_polls, plot_rho_over_time
from motewise.sensing.learn_to_sense.compare import SamplerComparison, compare_samplers

Claim = tuple[str, str, str]
_POLL_COSTS = (5e-5, 1.5e-4, 5e-4, 1.5e-3, 5e-3)


@one_thread()
def reproduce_learn_to_sense(
    quick: bool = False, seed: int = 0, threads: int | None = None
) -> tuple[dict[str, tuple[Figure, pd.DataFrame]], pd.DataFrame]:
    """Each figure with its data, by file stem; and the claims with their kinds and verdicts."""
    effort: dict[str, Any] = {} if quick else {"fields": 2000, "validation_episodes": 400}
    main = compare_samplers(seed=seed, threads=threads, **effort)
    assert main.rho is not None
    prices = _effect_of_poll_cost(quick, seed, threads)
    curvature = measure_curvature(seed)
    limit = measure_limit(1000 if quick else 4000, seed, threads)
    figures = {
        "learn_to_sense_error_against_polls": (plot_error_against_polls(main), main.curves),
        "learn_to_sense_rho_over_time": (plot_rho_over_time(main), main.rho),
        "learn_to_sense_poll_cost": (_plot_poll_cost(prices), prices),
        "learn_to_sense_lemma_1": (plot_curvature(curvature), curvature),
        "learn_to_sense_lemma_2": (plot_limit(limit), limit),
    }
    lemmas = [*curvature_claims(curvature), *limit_claims(limit)]
    question = "The meta-learner costs less than fixed polls with one ridge solve"
    rows = [
        *((CLAIM, *claim) for claim in sampling_claims(main, prices)),
        *((CORRECTION if "corrected" in claim[0] else CLAIM, *claim) for claim in lemmas),
        (QUESTION, *_cheaper(main.table, question, "meta", "ridge")),
    ]
    claims = pd.DataFrame(rows, columns=["kind", "claim", "measured", "verdict"])
    claims.insert(0, "paper", "Learn to Sense")
    return figures, claims


def _effect_of_poll_cost(quick: bool, seed: int, threads: int | None) -> pd.DataFrame:
    prices, tables = _POLL_COSTS[::2] if quick else _POLL_COSTS, []
    methods = ("mixture", "poll-replay", "ridge", "meta")
    with track("Learn to Sense at each price of a poll", len(prices)) as advance:
        for price in prices:
            result = compare_samplers(
                methods=methods, poll_cost=price, quick=quick, seed=seed, threads=threads
            )
            tables.append(result.table.assign(poll_cost=price))
            advance(1)
    return pd.concat(tables, ignore_index=True)


def _plot_poll_cost(prices: pd.DataFrame) -> Figure:
    figure, panels = new_figure(1, 3, size=(10.0, 3.6))
    labels = {"polls": "sensors polled", "rmse": "RMSE", "cost": "cost J"}
    for method, rows in prices.groupby("method", sort=False):
        name, colour = METHOD_STYLES[str(method)]
        for axes, column in zip(panels, labels, strict=True):
            axes.plot(rows["poll_cost"], rows[column], ".-", color=colour, label=name)
        band = rows["cost_low"], rows["cost_high"]
        panels[2].fill_between(rows["poll_cost"], *band, color=colour, alpha=0.2, linewidth=0)
    for axes, label in zip(panels, labels.values(), strict=True):
        axes.set(xlabel=r"price of a poll, $\mu$", ylabel=label, xscale="log", ylim=(0, None))
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def _verdict(*parts: bool | np.bool_) -> str:
    """A claim holds if all its parts do."""
    return combined(HOLDS if part else FAILS for part in parts)


def _lower(ours: Estimate, theirs: Estimate) -> str:
    """Only intervals that lie apart settle which is the lower."""
    return HOLDS if ours.high < theirs.low else FAILS if ours.low > theirs.high else UNDECIDED


def _text(estimate: Estimate) -> str:
    return f"{number(estimate.mean)} ({number(estimate.low)} to {number(estimate.high)})"


def _cheaper(table: pd.DataFrame, claim: str, method: str, rival: str) -> Claim:
    """Whether `method` has a lower cost J than `rival`."""
    rows = [table[table["method"] == name].iloc[0] for name in (method, rival)]
    costs = [Estimate(*row[["cost", "cost_low", "cost_high"]]) for row in rows]
    measured = "; ".join(
        f"{METHOD_STYLES[row['method']][0]}: J {_text(cost)} from {row['polls']:.0f} polls"
        for row, cost in zip(rows, costs, strict=True)
    )
    return claim, measured, _lower(*costs)


def sampling_claims(main: SamplerComparison, prices: pd.DataFrame) -> Iterator[Claim]:
    """The claims that the paper's prose makes for its samplers."""
    table = main.table
    yield _cheaper(table, "SGD costs less than batch descent", "uniform", "batch")
    paths = dict(iter(main.curves.groupby("method")))
    oracle, uniform = (
        Estimate(*paths[name][["rmse", "low", "high"]].iloc[-1])
        for name in ("importance", "uniform")
    )
    yield (
        "Sampling by gradient norm gives less error than uniform sampling",
        f"RMSE {_text(oracle)} against {_text(uniform)} after the same steps",
        _lower(oracle, uniform),
    )
    for claim, method, rival in (
        (
            "Mixing exploration with replay costs less than uniform SGD",
            "mixture",
            "uniform-stopped",
        ),
        ("The meta-learner costs less than uniform SGD", "meta", "uniform"),
        ("A learned rho costs less than any fixed rho", "meta", "mixture"),
        ("The meta-learner finds the optimal sampling policy", "meta", "poll-replay"),
    ):
        yield _cheaper(table, claim, method, rival)
    errors = paths["meta"]["rmse"].to_numpy()
    yield (
        "The loss falls as the steps go by",
        f"RMSE from {number(errors[0])} to {number(errors[-1])}, "
        f"falling in {(np.diff(errors) < 0).sum()} of {len(errors) - 1} intervals",
        _verdict(errors[-1] < errors[0], (np.diff(errors) < 0).all()),
    )
    meta = prices[prices["method"] == "meta"]
    first, last = meta.iloc[0], meta.iloc[-1]
    yield (
        "The price of a poll trades error against polls",
        f"{first['polls']:.0f} polls and RMSE {number(first['rmse'])} "
        f"at mu {first['poll_cost']:g}; "
        f"{last['polls']:.0f} and {number(last['rmse'])} at {last['poll_cost']:g}",
        _verdict(meta["polls"].is_monotonic_decreasing, meta["rmse"].is_monotonic_increasing),
    )


def curvature_claims(curvature: pd.DataFrame) -> Iterator[Claim]:
    """Lemma 1. Its printed forms are bounds, and are judged as bounds on every network."""
    largest = curvature.iloc[-1]
    where = f"at n = {largest['sensors']:.0f}"
    bounded = curvature["smoothness"] <= curvature["smoothness_printed"]
    yield (
        "Lemma 1 (i) as printed: each L_i is 2n-smooth",
        f"{number(largest['smoothness'])} against {largest['smoothness_printed']:,.0f} {where}; "
        f"a true bound on {bounded.sum()} of {len(bounded)} networks",
        _verdict(*bounded),
    )
    yield (
        "Lemma 1 (ii) as printed: L is 2-strongly convex",
        f"least curvature {number(largest['convexity'])} {where}",
        _verdict(*(curvature["convexity"] >= curvature["convexity_printed"])),
    )
    for name, claim in (
        ("smoothness", "Lemma 1 (i) corrected: L_i is (2 Phi_i Phi_i')-smooth"),
        ("convexity", "Lemma 1 (ii) corrected: L is lambda_min(H)-strongly convex"),
    ):
        predicted = curvature[f"{name}_corrected"]
        measured = f"{number(largest[name])} against {number(predicted.iloc[-1])} {where}"
        yield claim, measured, _verdict(*np.isclose(curvature[name], predicted, 1e-3, 1e-12))


def limit_claims(limit: pd.DataFrame) -> Iterator[Claim]:
    """Lemma 2. A prediction holds within 15% of the simulation's last step."""
    end = limit.iloc[-1]
    for claim, simulated, predicted in (
        ("(1) as printed: Sigma solves Lyapunov's equation in I + H", "spread", "spread_printed"),
        ("(1) corrected: Sigma solves it in H - I", "spread", "spread_corrected"),
        (
            "(2) as printed: gap / sqrt(eta) has mean tr(H Sigma) / 2",
            "gap_over_root_eta",
            "gap_printed",
        ),
        ("(2) corrected: gap / eta has mean tr(H Sigma) / 2", "gap_over_eta", "gap_corrected"),
    ):
        measured = f"simulated {number(end[simulated])}, predicted {number(end[predicted])}"
        yield (
            f"Lemma 2 {claim}",
            measured,
            _verdict(abs(end[predicted] / end[simulated] - 1) < 0.15),
        )
