"""Stock radios in slots: a plan, TDMA, TSCH's shared cells and ALOHA, through one loop.

They differ only in when a device without its own ACK sends next. Idle slots are skipped.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Ints, Streams
from motewise._runtime.compiling import specialised, spliced
from motewise.alarm.plan.patterns import MASK, next_try
from motewise.alarm.simulate.air import count_channels
from motewise.network.receiver import Medium, receive
from motewise.plant.access.base import Access, Hardware
from motewise.plant.bursts import Activity, Bursts, Fate, Outcome, Turns
from motewise.streams import branch, new_streams, next_below, next_uniform

PLAN, TDMA, TSCH, ALOHA = range(4)
_NEVER = 2**62
_ROOT, _DRAWS = 0, 1
_DEFERRED, _COLLIDED = int(Fate.DEFERRED), int(Fate.COLLIDED)
_LEAST_CHANCE = 1e-6
_MOST_TRACED = 4096


class Rule(NamedTuple):
    """When a device sends."""

    kind: int
    table: Ints  # a row a device: a plan's patterns; TDMA's slot and mask; or a mask of choices
    period: int = 1  # TDMA's superframe, or ALOHA's opening slots
    first_window: int = 1  # TSCH draws its first slot among so many,
    least_window: int = 1  # its second among so many,
    most_window: int = 1  # and doubles the window after each failure, up to this
    first_chance: float = 1.0  # that ALOHA sends in an opening slot,
    later_chance: float = 1.0  # and in a later one
    hops: bool = False
    most_sends: int = _NEVER
    most_slots: int = _NEVER


class _Clock(NamedTuple):
    """The loop counts the slots that are open to alarms: `alarm_slots` in each `cycle`."""

    alarm_slots: int
    cycle: int
    give_up: int
    ack_loss: float


def _play(
    rule: Rule,
    medium: Medium,
    clock: _Clock,
    bursts: Bursts,
    begun: Ints,
    first_turns: Ints,
    turns: Turns,
    streams: Streams,
    work: Ints,
    results: Ints,
    trace: Ints,
) -> int:
    """Fill `results`, (3, wakings): the slot of the arrival, the sends, and the packets.

    Returns how many sends are listed in `trace`, as rows of slot, waking and ACK.
    """
    active, due, masks, ranks = work[0], work[1], work[2], work[3]
    senders, patterns, heard, awake = work[4], work[5], work[6], work[7]
    traced = 0
    for alarm in range(len(bursts.times)):
        branch(streams, _DRAWS, _ROOT, bursts.first + alarm)
        start, first = bursts.starts[alarm], _NEVER
        count = bursts.starts[alarm + 1] - start
        for rank in range(count):
            active[rank], due[rank], masks[rank] = rank, begun[start + rank], 0
            awake[bursts.woken[start + rank]] = 1
            first = min(first, due[rank])
        turn = first_turns[alarm]
        while count:
            now, kept = _NEVER, 0
            for rank in active[:count]:
                if masks[rank] == 0:
                    device, sends = bursts.woken[start + rank], results[1, start + rank]
                    due[rank], masks[rank] = _next_send(
                        rule, device, begun[start + rank], due[rank], sends, streams
                    )
                if masks[rank] > 0 and due[rank] < first + clock.give_up:
                    active[kept], now = rank, min(now, due[rank])
                    kept += 1
                else:
                    awake[bursts.woken[start + rank]] = 0
            count = kept
            if count == 0:
                break
            slot = now // clock.alarm_slots * clock.cycle + now % clock.alarm_slots
            sending = used = 0
            for rank in active[:count]:
                if due[rank] == now:
                    senders[sending], patterns[sending] = bursts.woken[start + rank], masks[rank]
                    ranks[sending] = rank
                    used |= masks[rank]
                    sending += 1
            total = sending
            while turn < len(turns.slots) and turns.slots[turn] <= slot:
                channel = 1 << turns.channels[turn]
                if awake[turns.devices[turn]]:
                    turns.fates[turn] = _DEFERRED
                elif turns.slots[turn] == slot and used & channel and not turns.fates[turn]:
                    senders[total], patterns[total] = turns.devices[turn], channel
                    ranks[total], total = turn, total + 1
                turn += 1
            receive(medium, senders[:total], patterns[:total], streams, _DRAWS, heard)
            for at in range(sending, total):
                turns.fates[ranks[at]] = 0 if heard[at] else _COLLIDED
            for at in range(sending):
                rank, waking = ranks[at], start + ranks[at]
                if heard[at] and results[0, waking] < 0:
                    results[0, waking] = slot
                results[1, waking] += 1
                results[2, waking] += count_channels(patterns[at])
                acked = heard[at] != 0 and next_uniform(streams, _DRAWS) >= clock.ack_loss
                due[rank], masks[rank] = now + 1, -1 if acked else 0
                if traced < len(trace):
                    trace[traced, 0], trace[traced, 1], trace[traced, 2] = slot, waking, acked
                    traced += 1
    return traced


@spliced
def _next_send(
    rule: Rule, device: int, begun: int, slot: int, sends: int, streams: Streams
) -> tuple[int, int]:
    """The first slot from `slot` on in which a device sends, and its channels; 0 if it gives up."""
    if rule.kind == PLAN:
        age, mask = next_try(rule.table, device, slot - begun)
        slot = begun + age
    elif rule.kind == TDMA:
        slot, mask = slot + (rule.table[device, 0] - slot) % rule.period, rule.table[device, 1]
    else:
        window = min(rule.least_window << min(max(sends - 1, 0), 30), rule.most_window)
        slot += next_below(streams, _DRAWS, window if sends else rule.first_window)
        while rule.kind == ALOHA and next_uniform(streams, _DRAWS) >= (
            rule.first_chance if slot - begun < rule.period else rule.later_chance
        ):
            slot += 1
        mask = rule.table[device, 0]
        for _ in range(next_below(streams, _DRAWS, count_channels(mask))):
            mask &= mask - 1
        mask &= -mask
    return slot, mask if sends < rule.most_sends and slot - begun < rule.most_slots else 0


class Cells(Access):
    """A rule on the air."""

    def __init__(self, hardware: Hardware, rule: Rule, settings: str) -> None:
        super().__init__(hardware)
        if not hardware.mac.retries and rule.kind in (PLAN, ALOHA):
            rule = rule._replace(most_slots=hardware.world.settings.slots)
        elif not hardware.mac.retries:
            rule = rule._replace(most_sends=1)
        self.rule, self.settings = rule._replace(table=np.ascontiguousarray(rule.table)), settings
        if rule.kind != TDMA:
            self.reserve()
        if rule.kind in (PLAN, ALOHA):
            self.opening_slots = hardware.world.settings.slots
        if rule.kind == PLAN:
            self.stock = bool(np.bitwise_count(rule.table & MASK).max() <= 1)

    def play(self, bursts: Bursts, turns: Turns, trace: bool = False) -> Outcome:
        hardware, world = self.hardware, self.hardware.world
        slot_ms, energy = hardware.mac.slot_ms, hardware.energy
        open_slots = self.alarm_slots or 1
        cycle = self.alarm_slots + self.poll_slots
        clock = _Clock(open_slots, cycle, hardware.give_up_slots, world.settings.faults.ack_loss)
        frames, offsets = np.divmod(hardware.first_slots(bursts), cycle)
        # A plan's opening slots belong together, so it waits for the next whole group.
        offsets = open_slots * (offsets > 0) if self.rule.kind == PLAN else offsets
        begun = frames * open_slots + np.minimum(offsets, open_slots)
        results = np.zeros((3, len(begun)), np.int64)
        results[0] = -1
        sends = np.zeros((_MOST_TRACED * trace, 3), np.int64)
        loop = specialised(_play, type(hardware.medium.receiver), allocates=False)
        traced = loop(
            self.rule,
            hardware.medium._replace(hopping=self.rule.hops),
            clock,
            bursts,
            begun,
            turns.slots.searchsorted(bursts.times / slot_ms),
            turns,
            new_streams(2, world.settings.seed, "cells", world.run),
            np.zeros((8, hardware.devices + hardware.channels), np.int64),
            results,
            sends,
        )
        slots, tries, packets = results
        arrivals = np.where(slots < 0, np.inf, (slots + 1) * slot_ms - bursts.times[bursts.alarms])
        outcome = Outcome(arrivals, tries * energy.send_with_ack + (packets - tries) * energy.send)
        for slot, waking, acked in sends[:traced].tolist():
            outcome.note_slot(slot, slot_ms, bursts.woken[waking], Activity.SENDS)
            if acked:
                outcome.note_slot(slot, slot_ms, bursts.woken[waking], Activity.ACKED)
        return outcome


def aloha(hardware: Hardware, chance: float) -> Cells:
    """The chance that is best for the first message falls after the opening slots."""
    table = np.full((hardware.devices, 1), 2**hardware.channels - 1)
    slots, later = hardware.world.settings.slots, chance * hardware.mac.retry_chance
    rule = Rule(ALOHA, table, slots, first_chance=chance, later_chance=max(later, _LEAST_CHANCE))
    return Cells(hardware, rule, f"sending with chance {chance:.2g}, and then {later:.2g}")
