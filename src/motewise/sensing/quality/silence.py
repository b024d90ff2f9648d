"""Silence: a sensor says nothing for longer than it may.

A sensor with a heartbeat may be quiet for that long, and a little more, since its clock is not
exact. Any other may be quiet for some number of its usual gaps. Time in which most of the network
was down is nobody's own silence.
"""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.quality.fault import LEAST_RUN, Fault, runs

HEARTBEAT_GRACE = 1.1
"""A heartbeat is late after this many times its interval."""

USUAL_GAP = 0.9
"""In a history, a sensor's usual gap is this quantile of its gaps. It may miss `LEAST_RUN`."""


def patience(heartbeat: Floats | float, otherwise: Floats | float = np.inf) -> Floats:
    """How long each sensor may say nothing. One with no finite `heartbeat` gets `otherwise`."""
    return np.where(np.isfinite(heartbeat), HEARTBEAT_GRACE * heartbeat, otherwise)


def network_down(heard: Bools) -> Bools:
    """The rounds in which under half the usual number of sensors were heard."""
    counts = heard.sum(axis=0)
    return np.asarray(counts < np.median(counts[counts > 0] if counts.any() else 0) / 2)


def find_silences(heard: Bools) -> Iterator[Fault]:
    """Gaps far longer than is usual for the sensor. One that was never heard is silent too."""
    up = np.append(0, np.cumsum(~network_down(heard)))
    for sensor, row in enumerate(heard):
        gaps, longest = runs(~row), 0.0
        lengths = np.diff(up[gaps])[:, 0]
        if len(gaps) and row.any():
            # Most readings come after no gap at all, unless the sensor reports seldom.
            waits = np.pad(lengths, (0, max(row.sum() - len(gaps), 0)))
            longest = LEAST_RUN * (1 + np.quantile(waits, USUAL_GAP))
        for start, stop in gaps[lengths >= longest]:
            yield Fault(sensor, "silence", start, stop)
