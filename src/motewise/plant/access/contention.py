"""A scheme of the papers' kind on the MAC, through the steps of the alarm engine's own loop.

A cycle is the pilot and its broadcast, if the scheme has pilots, and then the scheme's slots.
"""

import copy
import math
from dataclasses import dataclass

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise._runtime.threads import checkpoint
from motewise.alarm.contract import Scheme
from motewise.alarm.simulate.air import Air, begin_alarm, resolve_slot
from motewise.alarm.simulate.loop import choose_patterns, hear_ack, send_pilots
from motewise.network.receiver import Medium
from motewise.plant.access.base import Access, Hardware
from motewise.plant.bursts import Activity, Bursts, Fate, Outcome, Turns
from motewise.streams import generator

_PATIENCE = 64  # slots past the deadline in which no further message arrives


class Contention(Access):
    """Pilots clear the air. A scheme without them meets the readings, unless slots are reserved."""

    stock = False

    def __init__(self, hardware: Hardware, scheme: Scheme) -> None:
        super().__init__(hardware)
        mac, world = hardware.mac, hardware.world
        self.scheme, ack = scheme, world.ack(type(scheme))
        has_pilots = any(map(scheme.pilot, range(hardware.devices)))
        self.lead = mac.pilot_slots + mac.broadcast_slots if has_pilots else 0
        if not has_pilots:
            self.reserve()
        self.cycle = self.lead + world.settings.slots + bool(self.alarm_slots) * self.poll_slots
        self.scan_slots = self.cycle - 1 if has_pilots else 0
        self.opening_slots = world.settings.slots
        self.settings = f"{ack} ACK" + has_pilots * ", pilots"

    def play(self, bursts: Bursts, turns: Turns, trace: bool = False) -> Outcome:
        world, scheme = self.hardware.world, copy.deepcopy(self.scheme)
        air = world.air(scheme)
        air = air._replace(rules=air.rules._replace(detection_slots=0.0))  # the bursts have theirs
        outcome = Outcome(np.full(len(bursts.woken), np.inf), np.zeros(len(bursts.woken)))
        rng = generator(world.settings.seed, "contention", world.run)
        player = _Player(
            self, scheme, air, world.needed_medium(), rng, bursts, turns, outcome, trace
        )
        first_slots = self.hardware.first_slots(bursts)
        for alarm in range(len(bursts.times)):
            checkpoint()
            wakings = np.arange(*bursts.starts[alarm : alarm + 2])
            player.play(alarm, wakings, first_slots[wakings])
        return outcome


@dataclass
class _Player:
    """The alarms in turn, for a copy of the scheme that goes on learning."""

    access: Contention
    scheme: Scheme
    air: Air
    medium: Medium | None
    rng: np.random.Generator
    bursts: Bursts
    turns: Turns
    outcome: Outcome
    trace: bool
    time: float = 0.0
    """Of the current alarm, in ms."""
    last_news: int = 0
    """The slot of its deadline, or of the latest arrival after that."""

    def play(self, alarm: int, waiting: Ints, noticed: Ints) -> None:
        """`waiting` are the alarm's wakings, and `noticed` the first slot of each."""
        access, mac, turns = self.access, self.access.hardware.mac, self.turns
        begin_alarm(self.air, self.bursts.first + alarm, len(waiting))
        self.time = float(self.bursts.times[alarm])
        self.last_news = math.floor((self.time + mac.deadline_ms) / mac.slot_ms)
        since = first = int(noticed.min())
        start = first + (-first % access.cycle if access.alarm_slots else 0)
        fresh = np.ones(len(waiting), bool)
        while len(waiting) and start < max(self.last_news, noticed.max()) + _PATIENCE:
            last, devices = start + access.cycle - 1, self.bursts.woken[waiting]
            if len(due := turns.sending(since, last)):
                # The gateway starts no round during an alarm with pilots.
                held = (turns.opened[due] > first) & (access.lead > 0)
                turns.fates[due[held | np.isin(turns.devices[due], devices)]] = Fate.DEFERRED
            joins = noticed <= start
            if not fresh.all():
                joins &= fresh | (self.rng.random(len(waiting)) < mac.retry_chance)
            done = np.zeros(len(waiting), bool)
            if joins.any():
                done[joins] = self._play_cycle(waiting[joins], start) | (not mac.retries)
            waiting, noticed, fresh = waiting[~done], noticed[~done], (fresh & ~joins)[~done]
            since, start = last + 1, start + access.cycle

    def _play_cycle(self, wakings: Ints, start: int) -> Bools:
        """Phases 2 to 4; returns which of the devices heard an ACK."""
        air, turns, count, hardware = self.air, self.turns, len(wakings), self.access.hardware
        devices, arrivals = self.bursts.woken[wakings], self.outcome.arrivals
        energy = hardware.energy
        air.waiting[:count] = True
        if self.access.lead:
            self._clear_air(wakings, start)
        for index in range(hardware.world.settings.slots):
            slot, active = start + self.access.lead + index, air.waiting[:count].copy()
            choose_patterns(self.scheme, air, devices, index)
            senders, answers = devices, turns.sending(slot, slot)
            if len(answers):
                used = np.bitwise_or.reduce(air.patterns[:count])
                answers = answers[used >> turns.channels[answers] & 1 == 1]
                answers = answers[np.unique(turns.devices[answers], return_index=True)[1]]
                air.patterns[count : count + len(answers)] = 1 << turns.channels[answers]
                senders = np.append(devices, turns.devices[answers])
            received = resolve_slot(air, self.medium, senders, count)
            turns.fates[answers[air.heard[count : len(senders)] == 0]] = Fate.COLLIDED
            if len(news := wakings[(air.heard[:count] != 0) & np.isinf(arrivals[wakings])]):
                arrivals[news] = (slot + 1) * hardware.mac.slot_ms - self.time
                self.last_news = max(self.last_news, slot)
            acked, copies = active & air.acked[:count], np.bitwise_count(air.patterns[:count])
            listening = np.where(acked, energy.receive, energy.idle_listen) * air.rules.shared_ack
            sending = energy.send_with_ack + energy.send * (copies - 1.0)
            self.outcome.charges[wakings] += active * np.where(copies, sending, listening)
            if self.trace:
                self._note(slot, devices[copies > 0], Activity.SENDS)
                self._note(slot, devices[active & (copies == 0)], Activity.LISTENS)
                self._note(slot, devices[acked], Activity.ACKED)
            if hear_ack(self.scheme, air, devices, index, received) == 0:
                break
        return ~air.waiting[:count]

    def _clear_air(self, wakings: Ints, start: int) -> None:
        """Phases 2 and 3a: pilots go up, polled devices go quiet, and the context comes down."""
        air, turns, access, hardware = self.air, self.turns, self.access, self.access.hardware
        mac, energy, devices = hardware.mac, hardware.energy, self.bursts.woken[wakings]
        broadcast, last = start + mac.pilot_slots, start + access.cycle - 1
        if mac.ideal_sensing:
            turns.fates[turns.sending(start, last)] = Fate.DEFERRED
        # These began before they could hear a pilot, and their packets reach the base station too.
        early = turns.sending(start, start)
        air.stray[turns.channels[early]] = hardware.world.link_snr[turns.devices[early]]
        send_pilots(self.scheme, air, devices)
        air.stray.fill(0)
        pilots = air.pilots[: len(devices)]

        if len(scanning := turns.sending(start + 1, last)):
            heard = self._hears_pilots(turns.devices[scanning], devices, pilots)
            turns.fates[scanning[heard]] = Fate.DEFERRED
        blind = turns.sending(start, start + access.lead - 1)
        on_a_pilot = np.bitwise_or.reduce(pilots) >> turns.channels[blind] & 1 == 1
        turns.fates[blind[on_a_pilot | (turns.slots[blind] >= broadcast)]] = Fate.COLLIDED

        self.outcome.charges[wakings] += mac.pilot_slots * energy.send * (pilots > 0)
        self.outcome.charges[wakings] += mac.broadcast_slots * energy.receive
        for slot in range(start, start + access.lead * self.trace):
            self._note(slot, devices, Activity.PILOT if slot < broadcast else Activity.CONTEXT)

    def _hears_pilots(self, listeners: Ints, senders: Ints, pilots: Ints) -> Bools:
        """Whether each listener finds any channel busy, through its own fading and noise."""
        hardware = self.access.hardware
        snr = hardware.world.snr_between(senders, listeners).T
        mean = 1 + snr @ (pilots[:, None] >> np.arange(self.air.channels) & 1)
        energy = mean * self.rng.standard_exponential(mean.shape)
        return np.asarray((energy > 10 ** (hardware.mac.busy_threshold_db / 10)).any(axis=1))

    def _note(self, slot: int, devices: Ints, activity: Activity) -> None:
        for device in devices:
            self.outcome.note_slot(slot, self.access.hardware.mac.slot_ms, device, activity)
