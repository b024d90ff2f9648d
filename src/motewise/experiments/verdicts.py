"""The rules that turn measurements, with their intervals, into verdicts."""

from collections.abc import Iterable
from typing import NamedTuple

from motewise._runtime.arrays import Floats
from motewise._runtime.intervals import mean_interval

HOLDS, PARTLY, FAILS, UNDECIDED = "holds", "partly holds", "does not hold", "undecided"
CLAIM, QUESTION, CORRECTION = "paper's claim", "our question", "our correction"
TIE, CLOSE = 1.0, 5.0  # percentage points

RULES = (
    "Differences are in percentage points, taken run by run, with Student's 95% interval.",
    f"A lead does not hold if its interval lies below {TIE:g} point, which is a tie or worse. "
    "Otherwise it holds if the interval lies above 0.",
    f"Two rates are alike if the interval of their difference lies within {CLOSE:g} points of 0, "
    "and apart if it lies beyond that.",
    "A quoted figure does not hold if the interval lies below half of it or above twice it. "
    "Otherwise, with the interval above 0, it holds if the mean is within a quarter of it, and "
    "partly holds if not. A percentage may mean points or a ratio; the reading nearer to the "
    "paper's figure is judged.",
    "Whatever the interval does not settle is undecided.",
    "A claim of several parts holds if all do, and partly holds if some do and some do not. If a "
    "part does not hold and no part does, neither does the claim.",
    "Training has converged when the smoothed mean curve first comes within a point of its last "
    "level. That interval is a bootstrap over runs.",
)
SAMPLER_RULES = (
    "One sampler has the lower cost or error if its 95% interval lies below the other's. An "
    "overlap is undecided.",
    "A trend, or Lemma 1, holds if it does so in every part or on every network, and partly holds "
    "if it does so in some.",
    "A prediction of Lemma 2 holds if it is within 15% of the simulation's last step.",
)


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Floats) -> "Estimate":
        return cls(*map(float, mean_interval(samples)))

    def text(self, form: str = "+.1f", unit: str = "") -> str:
        return f"{self.mean:{form}}{unit} ({self.low:{form}} to {self.high:{form}})"


def leads(difference: Estimate) -> str:
    """Whether a difference, in points, is above zero."""
    return FAILS if difference.high < TIE else HOLDS if difference.low > 0 else UNDECIDED


def alike(difference: Estimate) -> str:
    """Whether a difference, in points, is small."""
    if difference.low > CLOSE or difference.high < -CLOSE:
        return FAILS
    return HOLDS if difference.low > -CLOSE and difference.high < CLOSE else UNDECIDED


def apart(difference: Estimate) -> str:
    """Whether a difference, in points, is large."""
    return {HOLDS: FAILS, FAILS: HOLDS}.get(alike(difference), UNDECIDED)


def matches(estimate: Estimate, quoted: float) -> str:
    """Whether an estimate bears out a positive figure."""
    if estimate.high < quoted / 2 or estimate.low > 2 * quoted:
        return FAILS
    if not estimate.low > 0:
        return UNDECIDED
    return HOLDS if abs(estimate.mean - quoted) <= quoted / 4 else PARTLY


def combined(verdicts: Iterable[str]) -> str:
    """The verdict on a claim, from those on its parts."""
    found = set(verdicts)
    if PARTLY in found or {HOLDS, FAILS} <= found:
        return PARTLY
    return FAILS if FAILS in found else UNDECIDED if UNDECIDED in found else HOLDS
