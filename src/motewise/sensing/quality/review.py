"""The slow faults of a live network: a center audits its own past now and then.

So it names the drifts that an audit of the same rounds would call for attention, by the same rule.
A long past is first averaged down to the blocks that the rule works on, which bounds the time.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.quantities import Quantity
from motewise.sensing.quality.drift import BINS, LEAST_BLOCKS, MOST_BLOCKS
from motewise.sensing.quality.inspection import inspect
from motewise.sensing.quality.noise import erratic
from motewise.sensing.series import block_means

RECENT = 1000
"""The latest rounds are also reviewed alone, since a young drift is lost in a long past."""

LEAST_WAIT = 16
"""Rounds between two reviews. A long past is reviewed once in each of the drift rule's bins."""


def review_age(rounds: int, turn: int) -> int:
    """The rounds since the last review. Each group of sensors has its own `turn`."""
    return (rounds + turn) % max(LEAST_WAIT, rounds // BINS)


class Review(NamedTuple):
    """What a center's past shows, with an entry for each sensor."""

    noisy: Bools
    drifted: Bools

    @classmethod
    def of(cls, rows: Floats) -> "Review":
        """Of rows that hold a time, in seconds, and then each sensor's reading."""
        drifted = np.zeros(count := rows.shape[1] - 1, bool)
        for span in {len(rows), min(len(rows), RECENT)} if len(rows) >= LEAST_BLOCKS else ():
            past = block_means(rows[-span:].T, -(-span // MOST_BLOCKS))
            for fault in inspect(past[1:], past[0], np.full(count, -1), Quantity(low=0)).faults:
                drifted[fault.sensor] |= fault.kind == "drift" and not fault.doubtful
        return cls(erratic(rows[-MOST_BLOCKS:, 1:]) > 0, drifted)


def unless_whole_room(named: Bools, rooms: Ints) -> Bools:
    """If all the sensors of a room have moved, it is the room that has changed."""
    sizes = np.bincount(rooms)
    return np.asarray(named & ((np.bincount(rooms, named) < sizes) | (sizes == 1))[rooms])
