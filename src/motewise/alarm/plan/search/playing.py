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
_PLAIN_PYTHON = 20  # such a receiver is slower still, but smaller samples would say too little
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
    arrived, scratch = np.full(len(late), NEVER), np.empty((7, sizes.max(initial=0)), np.int64)
    streams = rng.integers(2**63, size=1).astype(np.uint64)
    play = specialised(_play, type(medium.receiver), allocates=False)
    rows = sample.devices if rows is None else rows
    for part in slices(sizes * np.minimum(sizes, slots), 5e6):
        starts = sample.starts[part.start : part.stop + 1]
        play(medium, starts, sample.devices, rows, late, patterns, slots, streams, scratch, arrived)
    return arrived


def playing_cost(network: Network) -> float:
    """That of a message, over what it is with a few gateways. Samples shrink by this."""
    slowness = 1 if issubclass(network.receiver, tuple) else _PLAIN_PYTHON
    return slowness * max(1.0, len(network.gateways.ids) / _FEW_GATEWAYS)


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
    entries, due, masks = scratch[0], scratch[1], scratch[2]  # of those that wait
    ranks, senders, sent, heard = scratch[3], scratch[4], scratch[5], scratch[6]
    for alarm in range(len(starts) - 1):
        waiting = count = starts[alarm + 1] - starts[alarm]
        for rank in range(waiting):  # as if all had failed just before the first slot
            entries[rank], ranks[rank], heard[rank] = starts[alarm] + rank, rank, 0
        slot = -1
        while slot < slots:
            for at in range(count):
                rank, entry = ranks[at], entries[ranks[at]]
                due[rank] = NEVER
                if heard[at]:
                    arrived[entry] = slot
                elif slot + 1 < slots:
                    age, masks[rank] = next_try(patterns, rows[entry], slot + 1 - late[entry])
                    due[rank] = age + late[entry] if masks[rank] else NEVER
            # These two loops pick without branching, which the processor could not predict.
            slot, kept, count = NEVER, 0, 0
            for rank in range(waiting):
                slot = min(slot, due[rank])
                entries[kept], due[kept], masks[kept] = entries[rank], due[rank], masks[rank]
                kept += due[rank] < slots
            waiting = kept
            for rank in range(waiting):
                ranks[count], senders[count], sent[count] = (
                    rank,
                    devices[entries[rank]],
                    masks[rank],
                )
                count += due[rank] == slot
            receive(medium, senders[:count], sent[:count], streams, 0, heard)
