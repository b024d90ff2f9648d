"""How well alerts followed what really happened."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.quality.fault import runs


class AlertScore(NamedTuple):
    """An excursion is one sensor's unbroken run of rounds outside its limits.

    >>> score = AlertScore(excursions=8, missed=2, false_alerts=0, delay_rounds=0.5)
    >>> score.missed / score.excursions
    0.25
    """

    excursions: int
    missed: int
    """Excursions during which the sensor's alert was never active."""
    false_alerts: int
    """Alerts during which the sensor was read, but never outside its limits."""
    delay_rounds: float
    """The mean wait from an excursion's start to its alert; NaN if none was caught."""
    worst_delay_rounds: float = np.nan


def score_alerts(truth: Floats, active: Bools, low: Floats, high: Floats) -> AlertScore:
    """Score alerts (rounds, n) against the true values. A gap in `truth` breaks no excursion.

    >>> truth = np.array([[1.0], [9], [9], [1], [1], [9]])
    >>> active = np.array([[0], [0], [1], [0], [1], [0]], bool)
    >>> score_alerts(truth, active, np.array([0.0]), np.array([5.0]))
    AlertScore(excursions=2, missed=1, false_alerts=1, delay_rounds=1.0, worst_delay_rounds=1.0)
    """
    known, outside = np.isfinite(truth), (truth < low) | (truth > high)
    latest = np.maximum.accumulate(known * np.arange(len(truth))[:, None])
    ongoing = np.take_along_axis(outside, latest, axis=0)
    waits = _waits(ongoing, active)
    false = (_waits(active, ongoing) < 0) & (_waits(active, known) >= 0)
    caught = waits[waits >= 0]
    delays = (float(caught.mean()), float(caught.max())) if len(caught) else (np.nan, np.nan)
    return AlertScore(len(waits), len(waits) - len(caught), int(false.sum()), *delays)


def _waits(marked: Bools, events: Bools) -> Ints:
    """For each run in each column, the rounds until its first event, or -1 if it has none."""
    spans = (own[a:b] for row, own in zip(marked.T, events.T, strict=True) for a, b in runs(row))
    return np.array([span.argmax() if span.any() else -1 for span in spans], int)
