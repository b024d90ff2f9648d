"""The NNBB paper reproduced. `nnbb.toml` holds its figures and claims, and explains their form."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.intervals import mean_interval
from motewise.alarm.settings import AlarmSettings
from motewise.experiments.alarm_runs import alarm_point
from motewise.experiments.grid import combinations
from motewise.experiments.papers import verdicts
from motewise.experiments.papers.verdicts import Claim, Drawing, Estimate
from motewise.experiments.runner import Runner
from motewise.report.paper import plot_estimates
from motewise.streams import generator

FULL_LENGTH = 40_000
"""The alarms in a run that is long enough for a verdict."""
_PAPER = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_LABELS = {name: series["label"] for name, series in _PAPER["series"].items()}
_RESAMPLES = 1000
_SMOOTHED_STRETCHES = 5

Axes = dict[str, list[Any]]


class Case(NamedTuple):
    """One point of a figure. Figures that hold the same case share its runs."""

    series: str
    devices: int
    channels: int
    reach: float
    alarms: int


class Measured(NamedTuple):
    """One case's runs."""

    success: Floats  # (runs,)
    alarm: Ints  # (runs, stretches): where each stretch of the learning curve ends
    curve: Floats  # (runs, stretches)


Measurements = Mapping[Case, Measured]


def figure_axes(quick: bool, alarms: int) -> dict[str, Axes]:
    """The values along each figure's axes. No run is longer than `alarms`."""
    design = {}
    for name, figure in _PAPER["figures"].items():
        axes = design[name] = figure["axes"] | (figure["quick"] if quick else {})
        axes["alarms"] = [min([alarms, *axes.get("alarms", ())])]
    return design


def cases_of(*figures: Axes) -> list[Case]:
    """The cases that these figures hold."""
    return [Case(**values) for axes in figures for values in combinations(axes)]


def measure(design: dict[str, Axes], runs: int, seed: int, runner: Runner) -> Measurements:
    """Simulate the runs that the runner's store lacks."""
    points = {}
    for case in cases_of(*design.values()):
        network = case._asdict() | {"seed": seed}
        series = _PAPER["series"][network.pop("series")]
        settings = AlarmSettings.parse(series.get("settings", {}) | network)
        points[case] = alarm_point(series["scheme"], settings, Measured._fields)
    # The largest networks take longest. They go first, so that no core ends alone with one.
    cases = sorted(points, key=lambda case: -points[case].state_bytes)
    results, _ = runner.run([points[case] for case in cases], runs)
    return {
        case: Measured(*(np.array([row[name] for (row,) in rows]) for name in Measured._fields))
        for case, rows in zip(cases, results, strict=True)
    }


def draw_figures(design: dict[str, Axes], measured: Measurements) -> Iterator[Drawing]:
    """Each figure. Its data have a row for each case, or for each stretch of a learning curve."""
    for name, described in _PAPER["figures"].items():
        tables, is_curve = [], "alarm" in described["against"]
        for case in cases_of(design[name]):
            runs = measured[case]
            means = np.clip(mean_interval(runs.curve if is_curve else runs.success[:, None]), 0, 1)
            columns = case._asdict() | {"runs": len(runs.success)}
            columns |= {"alarm": runs.alarm[0]} if is_curve else {}
            columns |= zip(("success", "low", "high"), means, strict=True)
            tables.append(pd.DataFrame(columns))
        data = pd.concat(tables, ignore_index=True)
        figure = plot_estimates(
            data.assign(scheme=data["series"].map(_LABELS)),
            ["scheme", *described["against"]],
            "success",
            pd.DataFrame({"scheme": list(_LABELS.values())}),
        )
        assert figure
        short = ", stopped before convergence" * (case.alarms < FULL_LENGTH)
        effort = f"{len(runs.success)} runs of {case.alarms:,} alarms{short}; 95% intervals"
        figure.suptitle(effort, x=0.995, ha="right", size="small")
        yield Drawing(f"nnbb_{name}", described["caption"], figure, data)


def judge_claims(design: dict[str, Axes], measured: Measurements) -> Iterator[Claim]:
    """Each claim beside its measurement. Short runs give no verdict."""
    # The paper does not say how MAB's tau falls, so each claim is also judged with the slow fall.
    with_slow_mab = {
        case: measured[case._replace(series="mab-slow") if case.series == "mab" else case]
        for case in measured
    }
    for claim in _PAPER["claims"]:
        axes = design[claim["figure"]]
        parts, cases = _judge_parts(claim["parts"], axes, measured)
        slow, _ = _judge_parts(claim["parts"], axes, with_slow_mab)
        verdict, notes = verdicts.combined(parts.values()), []
        if (alarms := axes["alarms"][0]) < FULL_LENGTH:
            verdict = "not tested"
            notes.append(f"Runs of {alarms:,} alarms are too short to have converged.")
        else:
            if changed := "; ".join(text for text in slow if text not in parts):
                notes.append(f"With MAB's slow tau: {verdicts.combined(slow.values())}; {changed}.")
            if rising := "; ".join(
                f"{_LABELS[case.series]} at N={case.devices}, M={case.channels}, "
                f"lambda {case.reach:g}"
                for case in sorted(cases)
                if _still_rising(measured[case])
            ):
                notes.append(f"Still improving at the end: {rising}.")
        kind = verdicts.QUESTION if "ours" in claim else verdicts.CLAIM
        yield Claim(claim["says"], "; ".join(parts), verdict, kind, " ".join(notes))


def _judge_parts(
    parts: list[dict[str, Any]], axes: Axes, measured: Measurements
) -> tuple[dict[str, str], set[Case]]:
    """The verdict on each of a claim's measurements, by its text; and the cases behind them."""
    judged, used = {}, set[Case]()
    for part in parts:
        less, rule = part.get("less", {}), part.get("rule", "leads")
        # The axes of a difference are not ranged over, so one value stands in for each.
        for place in combinations(axes | part.get("at", {}) | dict.fromkeys(less, "-")):
            half = place.pop("half", None)
            cases = [Case(**place | ends) for ends in combinations(less)]
            used.update(cases)
            if rule == "converges":
                estimate = convergence(measured[cases[0]])
                text = estimate.text(",.0f", " alarms")
                verdict = verdicts.matches(estimate, part["quoted"])
            else:
                rates = np.array([_percent(measured[case], half) for case in cases])
                text, verdict = judge_rates(rates, rule, part.get("quoted", 0))
            label = part["label"].format(name=_LABELS.get(place["series"]), half=half, **place)
            judged[f"{label} {text}"] = verdict
    return judged, used


def _percent(runs: Measured, half: str | None) -> Floats:
    """Each run's success at its end, or over the first or the second half of its training."""
    stretches = np.array_split(runs.curve, 2, axis=1)[int(half == "second")]
    return 100 * (stretches.mean(axis=1) if half else runs.success)


def judge_rates(rates: Floats, rule: str, quoted: float) -> tuple[str, str]:
    """The text and verdict on one rate, a difference of two, or a difference of two differences.

    `rates` is (1, 2 or 4 cases, runs), in percent.
    """
    change = rates
    while len(change) > 1:
        change = change[::2] - change[1::2]
    points = Estimate.of(change[0])
    if rule == "below":
        return points.text(".1f", "%"), verdicts.leads(Estimate.of(quoted - change[0]))
    if rule not in ("loses", "gains"):
        return points.text(), getattr(verdicts, rule)(points)
    # A quoted percentage may mean points, or a share of the rate before the loss or gain. That
    # ratio of two means is linearised, so that it has a value in each run.
    before = rates[int(rule == "gains")]
    ratio = points.mean / before.mean()
    share = Estimate.of(100 * (ratio + (change[0] - ratio * before) / before.mean()))
    nearer = min(points, share, key=lambda reading: abs(reading.mean - quoted))
    text = f"{points.text('.1f', ' points')}, or as a ratio {share.text('.1f', '%')}"
    return text, verdicts.matches(nearer, quoted)


def convergence(measured: Measured) -> Estimate:
    """The alarm at which the smoothed mean curve first comes within a point of its last level."""
    runs = len(measured.success)
    draws = generator(0, "bootstrap").multinomial(runs, np.full(runs, 1 / runs), _RESAMPLES)
    weights = np.vstack([np.ones(runs), draws]) / runs
    smooth = uniform_filter1d(weights @ measured.curve, _SMOOTHED_STRETCHES, mode="nearest")
    near = smooth >= (weights @ measured.success)[:, None] - verdicts.TIE / 100
    near[:, -1] = True
    reached = measured.alarm[0, near.argmax(axis=1)]
    return Estimate(reached[0], *np.percentile(reached[1:], [2.5, 97.5]))


def _still_rising(measured: Measured) -> bool:
    """Whether the last fifth of a run beats the fifth before it, surely and by over a point."""
    *_, before, last = (fifth.mean(axis=1) for fifth in np.array_split(measured.curve, 5, axis=1))
    gain = Estimate.of(100 * (last - before))
    return gain.low > 0 and gain.mean > verdicts.TIE
