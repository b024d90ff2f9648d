"""An access scheme on the MAC, through the steps of the alarm engine's own loop.

A cycle is the pilot and its broadcast, if the scheme has pilots, and then the scheme's slots.
"""

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise.alarm.contract import Scheme
from motewise.alarm.simulate.air import begin_alarm, resolve_slot
from motewise.alarm.simulate.loop import choose_patterns, hear_ack, send_pilots
from motewise.alarm.simulate.world import World
from motewise.plant.episode import Activity, Episode, Fate, Turns
from motewise.plant.settings import EnergySettings, MacSettings
from motewise.streams import generator


class Contention:
    """Pilots clear the air. A scheme without them gets reserved slots, and waits for those."""

    def __init__(
        self, scheme: Scheme, world: World, mac: MacSettings, energy: EnergySettings
    ) -> None:
        self._scheme, self._world, self._mac, self._energy = scheme, world, mac, energy
        self._air, self._slots = world.air(scheme), world.settings.slots
        self._rng = generator(world.settings.seed, "contention", world.run)
        self.holds_polls = any(map(scheme.pilot, range(len(world.site.positions))))
        self._lead = mac.pilot_slots + mac.broadcast_slots if self.holds_polls else 0
        self._cycle = self._slots + (self._lead or mac.poll_slots)
        self.scan_slots = self._cycle - 1 if self.holds_polls else 0
        self.reserved_share = 0.0 if self.holds_polls else self._slots / self._cycle

    def timetable(self, now: int, devices: Ints) -> tuple[Ints, Ints]:
        places, channels = np.divmod(np.arange(len(devices)), self._air.channels)
        if self.holds_polls:
            return now + places, channels
        frame, offset = divmod(now, self._cycle)
        frames, within = np.divmod(places + max(0, offset - self._slots), self._mac.poll_slots)
        return (frame + frames) * self._cycle + self._slots + within, channels

    def play(self, alarm: Episode, turns: Turns) -> None:
        begin_alarm(self._air, alarm.number, len(alarm.woken))
        start = alarm.first_slot + (0 if self.holds_polls else -alarm.first_slot % self._cycle)
        alarm.over, waiting = alarm.first_slot, alarm.woken
        joins = np.ones(len(waiting), bool)
        while len(waiting) and start + self._lead <= alarm.last_slot:
            last = min(start + self._cycle - 1, alarm.last_slot)
            due = turns.sending(min(start, alarm.over), last)
            turns.fates[due[np.isin(turns.devices[due], waiting)]] = Fate.DEFERRED  # in Emergency
            done = np.zeros(len(waiting), bool)
            if joins.any():
                done[joins] = self._play_cycle(alarm, waiting[joins], start, turns)
            if not self._mac.retries:
                break
            waiting, start = waiting[~done], start + self._cycle
            joins = self._rng.random(len(waiting)) < self._mac.retry_chance

    def _play_cycle(self, alarm: Episode, devices: Ints, start: int, turns: Turns) -> Bools:
        """Phases 2 to 4 for `devices`; returns which of them heard an ACK."""
        air, count, energy = self._air, len(devices), self._energy
        air.waiting[:count] = True
        if self.holds_polls:
            self._clear_air(alarm, devices, start, turns)
        for index in range(min(self._slots, alarm.last_slot + 1 - start - self._lead)):
            slot, active = start + self._lead + index, air.waiting[:count].copy()
            choose_patterns(self._scheme, air, devices, index)
            patterns, answers = air.patterns[:count], turns.sending(slot, slot)
            hit = np.bitwise_or.reduce(patterns) >> turns.channels[answers] & 1 == 1
            turns.fates[answers[hit]] = Fate.COLLIDED
            air.patterns[count : count + len(answers)] = 1 << turns.channels[answers]
            senders = np.append(devices, turns.devices[answers])
            if received := resolve_slot(air, None, senders, count):
                alarm.deliver(slot)
            acked, copies = active & air.acked[:count], np.bitwise_count(patterns)
            listening = np.where(acked, energy.receive, energy.idle_listen)
            sending = energy.send_with_ack + energy.send * (copies - 1.0)
            alarm.charge[devices] += active * np.where(copies, sending, listening)
            alarm.note(slot, devices[copies > 0], Activity.SENDS)
            alarm.note(slot, devices[active & (copies == 0)], Activity.LISTENS)
            alarm.note(slot, devices[acked], Activity.ACKED)
            alarm.over = slot + 1
            if hear_ack(self._scheme, air, devices, index, received) == 0:
                break
        return ~air.waiting[:count]

    def _clear_air(self, alarm: Episode, devices: Ints, start: int, turns: Turns) -> None:
        """Phases 2 and 3a: pilots go up, polled devices go quiet, and the context comes down."""
        air, mac, energy = self._air, self._mac, self._energy
        broadcast, last = start + mac.pilot_slots, start + self._cycle - 1
        if mac.ideal_sensing:
            turns.fates[turns.sending(start, last)] = Fate.DEFERRED
        # These began before they could hear a pilot, and their packets reach the base station too.
        early = turns.sending(start, start)
        air.stray[turns.channels[early]] = self._world.link_snr[turns.devices[early]]
        send_pilots(self._scheme, air, devices)
        air.stray.fill(0)
        pilots = air.pilots[: len(devices)]

        scanning = turns.sending(start + 1, last)
        heard = self._hears_pilots(turns.devices[scanning], devices, pilots)
        turns.fates[scanning[heard]] = Fate.DEFERRED
        blind = turns.sending(start, start + self._lead - 1)
        on_a_pilot = np.bitwise_or.reduce(pilots) >> turns.channels[blind] & 1 == 1
        turns.fates[blind[on_a_pilot | (turns.slots[blind] >= broadcast)]] = Fate.COLLIDED

        alarm.charge[devices] += mac.pilot_slots * energy.send * (pilots > 0)
        alarm.charge[devices] += mac.broadcast_slots * energy.receive
        for slot in range(start, start + self._lead):
            alarm.note(slot, devices, Activity.PILOT if slot < broadcast else Activity.CONTEXT)

    def _hears_pilots(self, listeners: Ints, senders: Ints, pilots: Ints) -> Bools:
        """Whether each listener finds any channel busy, through its own fading and noise."""
        if not len(listeners):
            return np.zeros(0, bool)
        snr = self._world.snr_between(senders, listeners).T
        mean = 1 + snr @ (pilots[:, None] >> np.arange(self._air.channels) & 1)
        energy = mean * self._rng.standard_exponential(mean.shape)
        return np.asarray((energy > 10 ** (self._mac.busy_threshold_db / 10)).any(axis=1))
