"""Timetables for sensors that report by their own clocks.

A budget of k reports a round is k lanes. The m sensors of a lane take turns, so each has the
interval m, and every round has exactly k reports.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.silence.logs import usual_step

_LIKENESS_ROUNDS = 1000
_SWEEPS = 2


class Timetable(NamedTuple):
    """Sensor i reports in the rounds r with r % intervals[i] == offsets[i]."""

    intervals: Ints
    offsets: Ints

    def due(self, rounds: Ints) -> Bools:
        """(rounds, sensors): who reports when."""
        return np.asarray(rounds[:, None] % self.intervals == self.offsets)


def round_numbers(times: Floats) -> tuple[Ints, float]:
    """Each time's round, counting those that a table skips, and the usual step between times."""
    gaps, step = np.diff(times), usual_step(times)
    return np.append(0, np.maximum(np.round(gaps / step), 1).cumsum()).astype(np.int64), step


def report_rates(weights: Floats, budget: int, slowest: float) -> Floats:
    """Rates in proportion to `weights` that sum to `budget`, each from `slowest` to 1."""
    weights = weights / (weights.max() or 1.0) + 1e-9
    low, high = 0.0, 1e9
    for _ in range(100):
        scale = (low + high) / 2
        fits = np.clip(scale * weights, slowest, 1).sum() <= budget
        low, high = (scale, high) if fits else (low, scale)
    return np.asarray(np.clip(low * weights, slowest, 1))


def cut_lanes(rates: Floats, budget: int) -> list[Ints]:
    """`budget` groups of sensors with like rates, each of which sums to about one."""
    order = np.argsort(-rates, kind="stable")
    lanes = (rates[order].cumsum() - rates[order] / 2).astype(int)
    return np.split(order, np.searchsorted(lanes, np.arange(1, budget)))


def unit_changes(history: Floats) -> Floats:
    """(rounds, n): each sensor's latest changes, scaled so that products sum to correlations."""
    changes = np.nan_to_num(np.diff(history[-_LIKENESS_ROUNDS:], axis=0))
    lengths = np.linalg.norm(changes, axis=0)
    return np.asarray(changes / np.where(lengths, lengths, 1))


def stagger(lanes: list[Ints], changes: Floats) -> Timetable:
    """Order each lane so that sensors which change alike seldom report in the same round."""
    from scipy.optimize import linear_sum_assignment

    intervals, offsets = np.zeros((2, changes.shape[1]), np.int64)
    for lane in lanes:
        intervals[lane], offsets[lane] = len(lane), np.arange(len(lane))
    for lane in lanes * (_SWEEPS if len(lanes) > 1 else 0):
        checkpoint()
        likeness = (changes[:, lane].T @ changes) ** 2
        likeness[:, lane] = 0
        # Two clocks meet if their offsets agree modulo the gcd, and then once in each lcm.
        apart = np.arange(len(lane)) - offsets[:, None]
        meets = apart % np.gcd(intervals, len(lane))[:, None] == 0
        clashes = likeness @ (meets / np.lcm(intervals, len(lane))[:, None])
        # Rounded, so that a change of unit cannot settle a tie another way.
        offsets[lane] = linear_sum_assignment(clashes.round(9))[1]
    return Timetable(intervals, offsets)


def design_timetable(weights: Floats, changes: Floats, budget: int, patience: float) -> Timetable:
    """Share `budget` reports a round by `weights`; none waits much over `patience` even turns."""
    rates = report_rates(weights, budget, budget / (patience * len(weights)))
    return stagger(cut_lanes(rates, budget), changes)
