"""The parts that claims about NNBB are made of, each judged on the measured runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from motewise._runtime.arrays import Floats
from motewise.experiments.nnbb_cases import Case, Measured
from motewise.experiments.verdicts import TIE, Estimate, leads, matches
from motewise.streams import generator

_RESAMPLES = 1000


@dataclass(frozen=True)
class Rate:
    """A quantity in percent in each run, (runs,), and the cases that it comes from."""

    values: Floats
    cases: frozenset[Case]

    def __sub__(self, other: "Rate") -> "Rate":
        return Rate(self.values - other.values, self.cases | other.cases)


class Part(NamedTuple):
    """One judged measurement."""

    text: str
    verdict: str
    cases: frozenset[Case]


def part(label: str, difference: Rate, rule: Callable[[Estimate], str] = leads) -> Part:
    """A difference in points, judged by `rule`."""
    estimate = Estimate.of(difference.values)
    return Part(f"{label} {estimate.text()}", rule(estimate), difference.cases)


def below(label: str, rate: Rate, ceiling: float) -> Part:
    """Whether a rate lies under `ceiling` percent."""
    text = f"{label} {Estimate.of(rate.values).text('.1f', '%')}"
    return Part(text, leads(Estimate.of(ceiling - rate.values)), rate.cases)


def quoted(change: Rate, base: Rate, percent: float) -> Part:
    """Whether `change` is `percent`, either in points or as a share of `base`."""
    ratio = change.values.mean() / base.values.mean()
    # The ratio of two means, linearised, so that it has a value in each run.
    shares = ratio + (change.values - ratio * base.values) / base.values.mean()
    points, relative = Estimate.of(change.values), Estimate.of(100 * shares)
    nearer = min(points, relative, key=lambda reading: abs(reading.mean - percent))
    text = f"by {points.text('.1f', ' points')}, or as a ratio {relative.text('.1f', '%')}"
    return Part(text, matches(nearer, percent), change.cases)


def convergence(case: Case, measured: Mapping[Case, Measured], alarms: int) -> Part:
    """Whether the smoothed mean curve first comes within a point of its last level at `alarms`."""
    one = measured[case]
    runs = len(one.success)
    draws = generator(0, "bootstrap").multinomial(runs, np.full(runs, 1 / runs), _RESAMPLES)
    weights = np.vstack([np.ones(runs), draws]) / runs
    smooth = uniform_filter1d(weights @ one.curves, 5, axis=1, mode="nearest")
    near = smooth >= (weights @ one.success)[:, None] - TIE / 100
    near[:, -1] = True
    reached = one.alarms[near.argmax(axis=1)]
    estimate = Estimate(float(reached[0]), *np.percentile(reached[1:], [2.5, 97.5]))
    return Part(estimate.text(",.0f", " alarms"), matches(estimate, alarms), frozenset([case]))


def still_rising(measured: Measured) -> bool:
    """Whether the last fifth of a run beats the fifth before it, surely and by over a point."""
    *_, before, last = (fifth.mean(axis=1) for fifth in np.array_split(measured.curves, 5, axis=1))
    gain = Estimate.of(100 * (last - before))
    return gain.low > 0 and gain.mean > TIE
