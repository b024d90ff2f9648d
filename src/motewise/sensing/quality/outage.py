"""Outages: what happens to many sensors at once is a fault of the network, and none of theirs.

The network is silent if nothing at all arrives for far longer than usual, by the rule of one
sensor's silence. It is frozen if nearly every reading repeats the one before, where the rounds on
both sides promise many changes. A part of it has an outage if many devices fall silent, freeze or
send false values at the same moment, as those behind one gateway do.

A sensor keeps a fault of its own only if that lasted well beyond the outage.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.quality.fault import LEAST_RUN, Fault, moves_of, runs
from motewise.sensing.quality.silence import USUAL_GAP

SHARED = {
    "silence": "went silent",
    "stuck": "repeated old readings",
    "error_code": "sent error codes",
    "dropout": "sent false readings",
    "reset": "counted back",
}
"""The kinds of fault that a network can cause, and what its sensors then did."""

STILL, PROMISED = 0.2, 30
"""A frozen round has under this share of the usual changes. A freeze lacks so many changes."""

FEWEST, MANY, PLENTY, CHANCE = 3, 1 / 3, 8, 4
"""An outage takes more than the fewest devices, or most of a tiny network. It also takes this share
of all, or else plenty, and so many times those whose faults begin in an ordinary round."""

LAG, LONGER = 3, 0.25
"""A sensor may join an outage so many rounds late, after its usual gap. Its own fault lasts longer
than the outage by `LEAST_RUN` such gaps, and by this share."""


class Outage(NamedTuple):
    """From round `start` up to round `stop`."""

    kind: str
    start: int
    stop: int
    sensors: Ints


def find_frozen(values: Floats) -> Iterator[Fault]:
    """A stuck run for each sensor that took part in a freeze of the whole network.

    A zero, or a reading at either end of a sensor's range, does not count: fog or darkness.
    """
    ends = [extreme.reduce(values, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax)]
    inside = (values > ends[0]) & (values < ends[1]) & (values != 0)
    moves = np.where(inside, np.abs(moves_of(values)), np.nan)
    compared, changed = np.isfinite(moves).sum(axis=0), (moves > 0).sum(axis=0)
    usual = changed.sum() / max(compared[changed > 0].sum(), 1)
    for start, stop in runs(changed <= STILL * usual * compared):
        if stop - start < LEAST_RUN:
            continue
        sides = slice(max(start - LEAST_RUN, 0), start), slice(stop, stop + LEAST_RUN)
        rates = [changed[side].sum() / count for side in sides if (count := compared[side].sum())]
        still = np.flatnonzero(np.fmax.reduce(moves[:, start:stop], axis=1) == 0)
        promised = min(rates, default=0) * compared[start:stop].sum()
        if len(still) >= FEWEST and promised > PROMISED and min(rates) > usual / 2:
            for sensor in still.tolist():
                yield Fault(sensor, "stuck", start, stop, np.nanmax(values[sensor, start:stop]))


def find_outages(
    faults: list[Fault], heard: Bools, devices: Ints, outages: list[Outage]
) -> tuple[list[Outage], set[Fault]]:
    """The known `outages` with those that the `faults` show, and the faults that they explain.

    `heard` is (sensors, rounds), and `devices` numbers the device of each sensor.
    """
    waits = [np.diff(np.flatnonzero(row)) for row in heard]
    gaps = np.array([np.quantile(wait, USUAL_GAP) if len(wait) else 0 for wait in waits])
    faults = [fault for fault in faults if fault.kind in SHARED and gaps[fault.sensor]]
    spans = np.array([(one.sensor, one.start, one.stop) for one in faults], int).reshape(-1, 3)
    (sensors, starts, stops), count = spans.T, len(np.unique(devices[gaps > 0]))
    latest = np.minimum(starts + gaps[sensors].astype(int) + LAG, np.maximum(stops, starts + 1))

    def explained(outage: Outage) -> Bools:
        inside = np.minimum(stops, outage.stop) - np.maximum(starts, outage.start)
        spare = LEAST_RUN * gaps[sensors] + LONGER * (outage.stop - outage.start)
        alike = np.isin(sensors, outage.sensors) & (inside > 0)
        return np.asarray(alike & (stops - starts - inside <= spare))

    outages = list(outages)
    taken = np.any([np.zeros(len(faults), bool), *map(explained, outages)], axis=0)
    waiting, size = ~taken, heard.shape[1] + 2
    fewest = np.clip(count // 2 + 1, min(max(count, 2), FEWEST), FEWEST + 1)
    chance = (latest - starts).sum() / size
    needed = max(fewest, min(MANY * count, PLENTY + CHANCE * chance))
    while True:
        edges = (np.bincount(part[waiting], minlength=size) for part in (starts, latest))
        if (beginning := np.subtract(*edges).cumsum()).max() < needed:
            return outages, {faults[at] for at in np.flatnonzero(taken)}
        now = int(beginning.argmax())
        members = np.flatnonzero(waiting & (starts <= now) & (now < latest))
        waiting[members] = False
        if len(np.unique(devices[sensors[members]])) >= needed:
            kinds, stop = [faults[at].kind for at in members], np.sort(stops[members])
            kind, who = max(SHARED, key=kinds.count), np.unique(sensors[members])
            outages.append(Outage(kind, now, stop[len(stop) // 4], who))
            taken |= explained(outages[-1])
            waiting &= ~taken
