"""Silence: a sensor says nothing for longer than it may.

A sensor with a heartbeat may be quiet for that long, and a little more, since its clock is not
exact. Any other may be quiet for some number of its usual gaps. One that reports in bursts, as a
door does, may also be quiet for much longer than the pauses in which it spends most of its time.

A sensor that joins late was not silent before. Time in which the network was down is nobody's own
silence.
"""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats
from motewise.sensing.quality.fault import LEAST_RUN, NTH_WORST, PEER_FACTOR, Fault, nth_worst

HEARTBEAT_GRACE = 1.1
"""A heartbeat is late after this many times its interval."""

USUAL_GAP = 0.9
"""In a history, a sensor's usual gap is this quantile of its gaps. It may miss `LEAST_RUN`."""

SURE = 2
"""A silence that is over may have been mere bad luck, unless it lasted so many times too long."""

NEWCOMER = 0.25
"""The share of a history for which a sensor may be quiet if it has shown no usual gap."""


def patience(heartbeat: Floats | float, otherwise: Floats | float = np.inf) -> Floats:
    """How long each sensor may say nothing. One with no finite `heartbeat` gets `otherwise`."""
    return np.where(np.isfinite(heartbeat), HEARTBEAT_GRACE * heartbeat, otherwise)


def find_silences(heard: Bools, lengths: Array | float = 1.0) -> Iterator[Fault]:
    """Gaps far longer than is usual for the sensor. One that was never heard is silent too.

    `lengths` counts each round's time since the one before in usual steps, for all or each sensor.
    """
    for sensor, (row, length) in enumerate(zip(*np.broadcast_arrays(heard, lengths), strict=True)):
        if not len(at := np.flatnonzero(row)):
            yield Fault(sensor, "silence", 0, len(row))
            continue
        clock = np.cumsum(length)
        waits = np.diff(clock[at], append=clock[-1])
        usual, longest = np.sort(waits[:-1]), NEWCOMER * clock[-1]
        if len(usual) >= LEAST_RUN:
            spent = usual[: 1 - NTH_WORST].cumsum()
            pause = usual[spent.searchsorted(spent[-1] / 2)]
            longest = max(LEAST_RUN * usual[int(USUAL_GAP * len(spent))], PEER_FACTOR * pause)
        # A sensor that has often come back from such a gap may do so again.
        waits[-1] *= waits[-1] > nth_worst(usual)
        stops = np.append(at[1:], len(row))
        for gap in np.flatnonzero(waits > max(longest, LEAST_RUN)).tolist():
            doubtful = stops[gap] < len(row) and waits[gap] < SURE * longest
            yield Fault(sensor, "silence", at[gap] + 1, stops[gap], doubtful=doubtful)
