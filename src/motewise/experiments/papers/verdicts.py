"""The rules that turn measurements, with their intervals, into verdicts.

The page of a reproduction gives the same rules in words.
"""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from motewise._runtime.arrays import Floats
from motewise._runtime.intervals import mean_interval

HOLDS, PARTLY, FAILS, UNDECIDED = "holds", "partly holds", "does not hold", "undecided"
CLAIM, QUESTION, CORRECTION = "paper's claim", "our question", "our correction"
TIE, CLOSE = 1.0, 5.0  # percentage points


class Claim(NamedTuple):
    """A statement beside its measurement. Its `kind` says whose statement it is."""

    claim: str
    measured: str
    verdict: str
    kind: str = CLAIM
    note: str = ""


class Drawing(NamedTuple):
    """A figure and its data, which are written to files that start with `stem`."""

    stem: str
    caption: str
    figure: Figure
    data: pd.DataFrame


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


def lower(ours: Estimate, theirs: Estimate) -> str:
    """Only intervals that lie apart settle which is the lower."""
    return HOLDS if ours.high < theirs.low else FAILS if ours.low > theirs.high else UNDECIDED


def all_hold(*parts: object) -> str:
    """The verdict on a claim whose parts are each true or false."""
    return combined(HOLDS if part else FAILS for part in parts)
