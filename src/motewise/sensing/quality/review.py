"""The slow faults of a live network: a center audits its own past now and then.

So it names every drift that an audit of the same rounds would call for attention. A drift that is
young is lost in a long past, and the audit comes too seldom for it. The center's filter knows each
sensor's recent level, which gives the same regression on the others in every round for nothing.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.quality.drift import BINS, LEAST_BLOCKS
from motewise.sensing.quality.fault import MEDIAN_SIZE
from motewise.sensing.quality.inspection import inspect
from motewise.sensing.quality.noise import lone_noise
from motewise.sensing.series import mean_of_readings

LEAST_WAIT = 96
"""Rounds between two reviews. A long past is reviewed once in each of the drift rule's bins."""

YOUNG_SIZE, YOUNG_DEVIATIONS, MOST_USUAL = 0.4, 4.0, 3.0
"""A young drift reaches so many deviations of the sensor's readings, and of its level's usual
departure. That counts as at most so many times the median sensor's, or a fit could learn a drift as
the sensor's nature."""


def review_age(rounds: int, turn: int) -> int:
    """The rounds since the last review. Each group of sensors has its own `turn`."""
    return (rounds + turn) % max(LEAST_WAIT, rounds // BINS)


class Review(NamedTuple):
    """What a center's past shows, with an entry for each sensor."""

    noisy: Bools
    drifted: Bools
    deviation: Floats

    @classmethod
    def of(cls, rounds: Floats) -> "Review":
        """Of the readings (rounds, sensors)."""
        drifted = np.zeros(count := rounds.shape[1], bool)
        if len(rounds) >= LEAST_BLOCKS:
            for fault in inspect(np.ascontiguousarray(rounds.T), np.full(count, -1)).faults:
                drifted[fault.sensor] |= fault.kind == "drift" and not fault.doubtful
        variance = mean_of_readings((rounds - mean_of_readings(rounds, 0)) ** 2, 0)[0]
        return cls(lone_noise(rounds) > 0, drifted, variance**0.5)

    def departing(self, level: Floats, precision: Floats, unit: Floats) -> Bools:
        """The sensors whose recent `level`, counted in `unit`, is far from what the others' imply.

        With W the `precision` of the levels, sensor i departs by (W level)_i / W_ii, which has
        variance 1 / W_ii. The worst is named and dropped, and so on.
        """
        named, most = (
            np.zeros(len(level), bool),
            MOST_USUAL * np.median(precision.diagonal() ** -0.5),
        )
        for _ in range(len(level) // 3):
            weights = np.where(named, np.inf, precision.diagonal())
            size = np.abs(precision @ level) / weights
            scores = size / np.clip(weights**-0.5, 1e-150, most) / YOUNG_DEVIATIONS
            scores *= size * unit > YOUNG_SIZE * self.deviation
            if scores[worst := scores.argmax()] < 1:
                break
            row, others = precision[worst], ~named & (np.arange(len(level)) != worst)
            precision = precision - np.outer(row, row / row[worst])
            # If the others depart too without it, the field has changed and it has not.
            rest = np.abs(precision @ level)[others] / np.sqrt(precision.diagonal()[others])
            if scores[worst] < np.median(rest) / MEDIAN_SIZE:
                break
            named[worst] = True
        return named


def unless_whole_room(named: Bools, rooms: Ints) -> Bools:
    """If all the sensors of a room have moved, it is the room that has changed."""
    sizes = np.bincount(rooms)
    return np.asarray(named & ((np.bincount(rooms, named) < sizes) | (sizes == 1))[rooms])
