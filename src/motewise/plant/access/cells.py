"""Stock radios in slots: a plan, TDMA, TSCH's shared cells and ALOHA, through one loop.

They differ only in when a device without its own ACK sends next, which a `CellRule` holds as data
so that the loop is compiled once. Idle slots are skipped.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Ints, Streams
from motewise._runtime.compiling import specialised, spliced
from motewise.alarm.plan.patterns import MASK, next_try
from motewise.alarm.simulate.air import count_channels
from motewise.network.receiver import Medium, receive
from motewise.plant.access.base import Access, Hardware
from motewise.plant.bursts import (
    ACKED,
    COLLIDED,
    DEFERRED,
    NO_TRACE,
    SENDS,
    SENT,
    Bursts,
    Deliveries,
    Turns,
    note,
)
from motewise.streams import branch, new_streams, next_below, next_uniform

PLAN, TDMA, TSCH, ALOHA = range(4)
NEVER = 2**62
_ROOT, _DRAWS = 0, 1
_GIVE_UP_SLOTS_A_DEVICE, _MOST_DOUBLINGS = 8, 6


class CellRule(NamedTuple):
    """When a device sends."""

    kind: int
    table: Ints  # a row a device: a plan's patterns; TDMA's slot and mask; or a mask of choices
    hops: bool = False
    period: int = 1  # TDMA's superframe, or ALOHA's opening slots
    windows: tuple[int, int, int] = 1, 1, 1  # of TSCH's first try, its second, and at the most
    chances: tuple[float, float] = 1.0, 1.0  # that ALOHA sends in an opening slot, and later
    most_sends: int = NEVER
    most_slots: int = NEVER
    stack_sends: int = NEVER  # after so many, TSCH starts over in a window that doubles each time


class Cells(Access):
    """A rule on the air."""

    def __init__(self, hardware: Hardware, rule: CellRule, settings: str = "") -> None:
        super().__init__(hardware, settings + rule.hops * ", hopping")
        self.medium = hardware.medium._replace(hopping=rule.hops)
        limit = {"most_sends": 1}
        if rule.kind in (PLAN, ALOHA):
            self.opening_slots = hardware.alarm.slots
            limit = {"most_slots": self.opening_slots}
        self.rule = rule if hardware.mac.retries else rule._replace(**limit)  # type: ignore[arg-type]
        self.stock = bool(rule.kind != PLAN or np.bitwise_count(rule.table & MASK).max() <= 1)
        if rule.kind != TDMA:
            self.reserve()

    def play(self, bursts: Bursts, turns: Turns, trace: Ints = NO_TRACE) -> Deliveries:
        hardware, slot_ms = self.hardware, self.hardware.mac.slot_ms
        open_slots = self.alarm_slots or 1
        cycles, offsets = np.divmod(hardware.first_slots(bursts), self.cycle)
        # A plan's opening slots belong together, so it waits for the next whole group.
        offsets = open_slots * (offsets > 0) if self.rule.kind == PLAN else offsets
        begun = cycles * open_slots + np.minimum(offsets, open_slots)
        patience = hardware.mac.patience_ms / slot_ms * open_slots / self.cycle
        give_up = int(max(patience, _GIVE_UP_SLOTS_A_DEVICE * hardware.devices))
        masks, ends, sends, copies = np.zeros((4, len(begun)), int)
        specialised(_play, type(hardware.medium.receiver), allocates=False)(
            self.rule,
            self.medium,
            (open_slots, self.cycle, give_up),
            hardware.alarm.faults.ack_loss,
            bursts,
            turns.slots.searchsorted(bursts.times / slot_ms),
            turns,
            new_streams(2, hardware.seed, "cells", hardware.world.run),
            tuple(np.zeros((6, hardware.devices + hardware.channels), int)),
            (begun, begun.copy(), masks, ends, sends, copies),
            trace,
        )
        charges = sends * hardware.sending + copies * hardware.energy.send
        return Deliveries(bursts.latencies(ends * slot_ms), charges)


def _play(
    rule: CellRule,
    medium: Medium,
    clock: tuple[int, int, int],
    ack_loss: float,
    bursts: Bursts,
    first_turns: Ints,
    turns: Turns,
    streams: Streams,
    work: tuple[Ints, ...],
    wakings: tuple[Ints, ...],
    trace: Ints,
) -> None:
    """Play every alarm. Time is counted in the slots that are open to alarms.

    For each waking, it is given the slot in which it `begun`, and keeps when it is next `due` and
    on which channels (0 if not yet drawn, -1 once it has its ACK). It leaves the number of the
    slot after its message's arrival (0 if none), its sends, and their copies on further channels.
    """
    open_slots, cycle, give_up = clock
    active, owners, senders, patterns, heard, awake = work
    begun, due, masks, ends, sends, copies = wakings
    for alarm in range(len(bursts.times)):
        branch(streams, _DRAWS, _ROOT, bursts.first + alarm)
        count, first, turn = 0, NEVER, first_turns[alarm]
        for me in range(bursts.starts[alarm], bursts.starts[alarm + 1]):
            active[count], first, awake[bursts.woken[me]] = me, min(first, due[me]), 1
            count += 1
        while True:
            now, kept = NEVER, 0
            for me in active[:count]:
                if masks[me] == 0:
                    due[me], masks[me] = _next_send(
                        rule, bursts.woken[me], begun[me], due[me], sends[me], streams
                    )
                if masks[me] > 0 and due[me] < first + give_up:
                    active[kept], now = me, min(now, due[me])
                    kept += 1
                else:
                    awake[bursts.woken[me]] = 0
            count = kept
            if count == 0:
                break
            slot = now // open_slots * cycle + now % open_slots
            sending = used = 0
            for me in active[:count]:
                if due[me] == now:
                    owners[sending], senders[sending] = me, bursts.woken[me]
                    patterns[sending] = masks[me]
                    used |= masks[me]
                    sending += 1
            total = sending
            while turn < len(turns.slots) and turns.slots[turn] <= slot:
                device, channel = turns.devices[turn], 1 << turns.channels[turn]
                if awake[device]:
                    turns.fates[turn] = DEFERRED
                elif turns.slots[turn] == slot and used & channel and not turns.fates[turn]:
                    owners[total], senders[total], patterns[total] = turn, device, channel
                    total += 1
                turn += 1
            receive(medium, senders[:total], patterns[:total], streams, _DRAWS, heard)
            for at in range(sending, total):
                turns.fates[owners[at]] = SENT if heard[at] else COLLIDED
            for at in range(sending):
                me = owners[at]
                if heard[at] and not ends[me]:
                    ends[me] = slot + 1
                sends[me] += 1
                copies[me] += count_channels(masks[me]) - 1
                acked = heard[at] != 0 and next_uniform(streams, _DRAWS) >= ack_loss
                due[me], masks[me] = now + 1, -1 if acked else 0
                note(trace, slot, senders[at], SENDS)
                if acked:
                    note(trace, slot, senders[at], ACKED)


@spliced
def _next_send(
    rule: CellRule, device: int, begun: int, slot: int, sends: int, streams: Streams
) -> tuple[int, int]:
    """The first slot from `slot` on in which a device sends, and its channels; 0 if it gives up."""
    if rule.kind == PLAN:
        age, mask = next_try(rule.table, device, slot - begun)
        slot = begun + age
    elif rule.kind == TDMA:
        slot, mask = slot + (rule.table[device, 0] - slot) % rule.period, rule.table[device, 1]
    else:
        first, least, most = rule.windows
        given_up, tried = divmod(sends, rule.stack_sends)
        first = most << min(given_up, _MOST_DOUBLINGS) if given_up else first
        slot += next_below(
            streams, _DRAWS, min(least << min(tried - 1, 30), most) if tried else first
        )
        while (
            rule.kind == ALOHA
            and next_uniform(streams, _DRAWS) >= rule.chances[int(slot - begun >= rule.period)]
        ):
            slot += 1
        mask = rule.table[device, 0]
        for _ in range(next_below(streams, _DRAWS, count_channels(mask))):
            mask &= mask - 1
        mask &= -mask
    return slot, mask if sends < rule.most_sends and slot - begun < rule.most_slots else 0
