"""A scheme of the papers' kind on the MAC, through the steps of the alarm engine's own loop.

An attempt is the pilot and its broadcast, if the scheme has pilots, and then the scheme's slots.
"""

import copy

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise._runtime.threads import checkpoint
from motewise.alarm.contract import Scheme
from motewise.alarm.simulate.air import begin_alarm, resolve_slot
from motewise.alarm.simulate.loop import choose_patterns, hear_ack, send_pilots
from motewise.plant.access.base import Access, Hardware
from motewise.plant.bursts import (
    ACKED,
    COLLIDED,
    CONTEXT,
    DEFERRED,
    LISTENS,
    NO_TRACE,
    PILOT,
    SENDS,
    Bursts,
    Deliveries,
    Turns,
    note,
)
from motewise.streams import generator

_PATIENCE = 64  # slots past the deadline in which no further message arrives


class Contention(Access):
    """Pilots clear the air. A scheme without them meets the readings, unless slots are reserved."""

    stock = False

    def __init__(self, hardware: Hardware, scheme: Scheme) -> None:
        self._scheme, mac = scheme, hardware.mac
        has_pilots = any(map(scheme.pilot, range(hardware.devices)))
        super().__init__(
            hardware, f"{hardware.world.ack(type(scheme))} ACK" + has_pilots * ", pilots"
        )
        self.opening_slots = hardware.alarm.slots
        self._lead = has_pilots * (mac.pilot_slots + mac.broadcast_slots)
        if not has_pilots:
            self.reserve()
        self._length = max(self.cycle, self._lead + self.opening_slots)
        self.scan_slots = has_pilots * (self._length - 1)

    def play(self, bursts: Bursts, turns: Turns, trace: Ints = NO_TRACE) -> Deliveries:
        """The alarms in turn, for a copy of the scheme that goes on learning."""
        hardware = self.hardware
        world, mac, energy = hardware.world, hardware.mac, hardware.energy
        scheme, medium, lead = copy.deepcopy(self._scheme), world.needed_medium(), self._lead
        air = world.air(scheme)
        air = air._replace(rules=air.rules._replace(detection_slots=0.0))  # the bursts have theirs
        rng = generator(hardware.seed, "contention", world.run)
        ends, charges = np.zeros((2, len(bursts.woken)))  # the slot after the arrival, or 0

        def show(slot: int, devices: Ints, activity: int) -> None:
            for device in devices[: len(trace) - 1]:
                note(trace, slot, device, activity)

        def clear_air(wakings: Ints, devices: Ints, start: int) -> None:
            """Phases 2 and 3a: pilots go up, polled devices go quiet, the context comes down."""
            broadcast, last = start + mac.pilot_slots, start + self._length - 1
            if mac.ideal_sensing:
                turns.fates[turns.sending(start, last)] = DEFERRED
            # These began before they could hear a pilot, and reach the base station too.
            early = turns.sending(start, start)
            air.stray[turns.channels[early]] = world.link_snr[turns.devices[early]]
            send_pilots(scheme, air, devices)
            air.stray.fill(0)
            pilots = air.pilots[: len(devices)]
            if len(scanning := turns.sending(start + 1, last)):
                # Each defers if it finds any channel busy, through its own fading and noise.
                snr = world.snr_between(devices, turns.devices[scanning]).T
                level = rng.exponential(1 + snr @ (pilots[:, None] >> np.arange(air.channels) & 1))
                busy = level.max(axis=1) > 10 ** (mac.busy_threshold_db / 10)
                turns.fates[scanning[busy]] = DEFERRED
            blind = turns.sending(start, start + lead - 1)
            on_a_pilot = np.bitwise_or.reduce(pilots) >> turns.channels[blind] & 1 == 1
            turns.fates[blind[on_a_pilot | (turns.slots[blind] >= broadcast)]] = COLLIDED
            charges[wakings] += (
                mac.pilot_slots * energy.send * (pilots > 0) + mac.broadcast_slots * energy.receive
            )
            for slot in range(start, start + lead):
                show(slot, devices, PILOT if slot < broadcast else CONTEXT)

        def attempt(wakings: Ints, start: int) -> Bools:
            """Phases 2 to 4. Returns which of the devices heard an ACK."""
            devices, count = bursts.woken[wakings], len(wakings)
            air.waiting[:count] = True
            if lead:
                clear_air(wakings, devices, start)
            for index in range(self.opening_slots):
                slot, active = start + lead + index, air.waiting[:count].copy()
                choose_patterns(scheme, air, devices, index)
                if len(answers := turns.sending(slot, slot)):
                    used = np.bitwise_or.reduce(air.patterns[:count])
                    answers = answers[used >> turns.channels[answers] & 1 == 1]
                    answers = answers[np.unique(turns.devices[answers], return_index=True)[1]]
                    air.patterns[count : count + len(answers)] = 1 << turns.channels[answers]
                senders = np.concatenate([devices, turns.devices[answers]])
                received = resolve_slot(air, medium, senders, count)
                turns.fates[answers[air.heard[count : len(senders)] == 0]] = COLLIDED
                ends[wakings[(air.heard[:count] != 0) & (ends[wakings] == 0)]] = slot + 1
                acked, copies = active & air.acked[:count], np.bitwise_count(air.patterns[:count])
                listening = (
                    np.where(acked, energy.receive, energy.idle_listen) * air.rules.shared_ack
                )
                sending = hardware.sending + (copies - 1.0) * energy.send
                charges[wakings] += active * np.where(copies, sending, listening)
                show(slot, devices[copies > 0], SENDS)
                show(slot, devices[active & (copies == 0)], LISTENS)
                show(slot, devices[acked], ACKED)
                if hear_ack(scheme, air, devices, index, received) == 0:
                    break
            return ~air.waiting[:count]

        noticed = hardware.first_slots(bursts)
        for alarm, time in enumerate(bursts.times):
            checkpoint()
            waiting = everyone = np.arange(*bursts.starts[alarm : alarm + 2])
            begin_alarm(air, bursts.first + alarm, len(waiting))
            since = first = noticed[waiting].min()
            start, deadline = first + -first % self.cycle, (time + mac.deadline_ms) // mac.slot_ms
            fresh = np.ones(len(waiting), bool)
            while len(waiting) and start < _PATIENCE + max(
                deadline, ends[everyone].max() - 1, noticed[waiting].max()
            ):
                if len(due := turns.sending(since, start + self._length - 1)):
                    # The gateway starts no round during an alarm with pilots.
                    held = (turns.opened[due] > first) & (lead > 0)
                    held |= np.isin(turns.devices[due], bursts.woken[waiting])
                    turns.fates[due[held]] = DEFERRED
                joins = noticed[waiting] <= start
                if not fresh.all():
                    joins &= fresh | (rng.random(len(waiting)) < mac.retry_chance)
                done = np.zeros_like(joins)
                if joins.any():
                    done[joins] = attempt(waiting[joins], start) | (not mac.retries)
                waiting, fresh = waiting[~done], (fresh & ~joins)[~done]
                since = start = start + self._length
        return Deliveries(bursts.latencies(ends * mac.slot_ms), charges)
