"""A plan played on sampled alarms, through the network's receiver."""

import numpy as np

from motewise._runtime.arrays import Ints, Streams
from motewise._runtime.compiling import specialised
from motewise.alarm.plan.patterns import next_try
from motewise.alarm.plan.search.drawing import Sample
from motewise.alarm.plan.search.scenes import slices
from motewise.network.model import Network
from motewise.network.receiver import Medium, receive

_FEW_GATEWAYS = 12
NEVER = 2**40
"""The slot of a message that does not arrive."""


def arrival_slots(
    medium: Medium,
    sample: Sample,
    patterns: Ints,
    slots: int,
    rng: np.random.Generator,
    *,
    rows: Ints | None = None,
    spread: float = 0.0,
) -> Ints:
    """The slot, from 0, in which each entry's own message arrives; NEVER if not within `slots`.

    An entry follows its device's row of `patterns`, or its own of `rows`, until it is heard.
    Devices notice an alarm within `spread` slots, and each counts from the next slot to begin.
    """
    late = np.zeros(len(sample.devices), np.int64)
    if spread and sample.size:
        alarms = sample.alarms
        late += (rng.random(sample.size)[alarms] + spread * rng.random(len(late))).astype(np.int64)
        late -= np.minimum.reduceat(late, sample.starts[:-1])[alarms]
    sizes = np.diff(sample.starts)
    arrived, scratch = np.full(len(late), NEVER), np.empty((5, sizes.max(initial=0)), np.int64)
    streams = rng.integers(2**63, size=1).astype(np.uint64)
    play = specialised(_play, type(medium.receiver), allocates=False)
    rows = sample.devices if rows is None else rows
    for part in slices(sizes * np.minimum(sizes, slots), 5e6):
        starts = sample.starts[part.start : part.stop + 1]
        play(medium, starts, sample.devices, rows, late, patterns, slots, streams, scratch, arrived)
    return arrived


def playing_cost(network: Network) -> float:
    """That of a message, over what it is with a few gateways. Samples shrink by this."""
    return max(1.0, len(network.gateways.ids) / _FEW_GATEWAYS)


def first_arrivals(sample: Sample, arrived: Ints) -> Ints:
    """The slot of each alarm's first message."""
    return np.minimum.reduceat(arrived, sample.starts[:-1]) if sample.size else arrived


def _play(
    medium: Medium,
    starts: Ints,
    devices: Ints,
    rows: Ints,
    late: Ints,
    patterns: Ints,
    slots: int,
    streams: Streams,
    scratch: Ints,
    arrived: Ints,
) -> None:
    due, masks, senders, sent, heard = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for alarm in range(len(starts) - 1):
        first, woken, slot = starts[alarm], starts[alarm + 1] - starts[alarm], -1
        for rank in range(woken):
            due[rank], heard[rank] = slot, 0
        while slot < slots:
            count, soonest = 0, NEVER
            for rank in range(woken):
                entry = first + rank
                if due[rank] == slot:
                    due[rank] = NEVER
                    if heard[count]:
                        arrived[entry] = slot
                    elif slot + 1 < slots:
                        at, mask = next_try(patterns, rows[entry], slot + 1 - late[entry])
                        due[rank], masks[rank] = at + late[entry] if mask else NEVER, mask
                    count += 1
                soonest = min(soonest, due[rank])
            count, slot = 0, soonest
            if slot < slots:
                for rank in range(woken):
                    if due[rank] == slot:
                        senders[count], sent[count] = devices[first + rank], masks[rank]
                        count += 1
                receive(medium, senders[:count], sent[:count], 0, streams, 0, heard)
