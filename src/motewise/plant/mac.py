"""The clock of one network: it serves polls, and lets alarms cut in. Idle slots are skipped."""

import math
from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.alarm.simulate.world import World
from motewise.plant.episode import NO_TURNS, Access, Activity, Episode, Fate, Turns
from motewise.plant.settings import EnergySettings, MacSettings
from motewise.streams import generator

_ALARMS_A_BLOCK = 1024
_TRACED = {
    Fate.SENT: Activity.ANSWERS,
    Fate.DEFERRED: Activity.QUIET,
    Fate.COLLIDED: Activity.COLLIDES,
}


class Mac:
    """Time is counted in slots. Alarms are numbered from `first_alarm`, and come at `times`.

    Those must be more than a deadline apart.
    """

    def __init__(
        self,
        access: Access,
        world: World,
        settings: MacSettings,
        energy: EnergySettings,
        times: Floats,
        first_alarm: int = 0,
        trace: bool = False,
    ) -> None:
        self._access, self._world, self._settings, self._energy = access, world, settings, energy
        self._rng = generator(world.settings.seed, "polls", world.run)
        self._first_alarm, self._wakings = first_alarm, self._woken_sets(first_alarm, len(times))
        self._now = self._alarm_over = self._played = 0
        devices = len(world.site.positions)
        self.times = times
        self.latencies = np.full(len(times), np.inf)
        """Slots from each alarm to the end of the slot that delivered it."""
        self.woken = np.zeros(len(times), np.int64)
        self.polls = np.zeros(devices, np.int64)
        self.poll_charge, self.alarm_charge = np.zeros(devices), np.zeros(devices)
        self.deferred = self.collided = self.unanswered = 0
        self.events: list[tuple[int, int, Activity]] | None = [] if trace else None

    def wait_until(self, slot: int) -> None:
        """Let time pass with no polls."""
        self._play_alarms_until(slot - 1, NO_TURNS)
        self._now = max(self._now, slot)

    def poll(self, devices: Ints, up: Bools, round_end: int, asked: bool = True) -> Bools:
        """Which of `devices` answer before slot `round_end`. If `asked`, each gets a request.

        Those that are not `up` have no reading to send, which the gateway cannot know.
        """
        answered, tries = np.zeros(len(devices), bool), np.zeros(len(devices), np.int64)
        pending, deferred = np.arange(len(devices)), np.zeros(len(devices), bool)
        self.polls[devices] += 1
        while len(pending) and self._now < round_end:
            if self._access.holds_polls and self._alarm_over > self._now:
                deferred[pending] = True
                self.wait_until(self._alarm_over)
                continue
            slots, channels = self._access.timetable(self._now, devices[pending])
            fits = slots < round_end
            if not fits.any():
                break
            pending = pending[fits]
            fates = np.where(
                up[pending] & self._world.alive[devices[pending]], Fate.SENT, Fate.DEAD
            )
            turns = Turns(devices[pending], slots[fits], channels[fits], fates)
            answered[pending] = self._take_turns(turns, asked)
            deferred[pending] |= fates == Fate.DEFERRED
            tries[pending] += fates != Fate.DEFERRED
            pending = pending[~answered[pending] & (tries[pending] < self._settings.poll_tries)]
        self.deferred += int(deferred.sum())
        self.unanswered += int((~answered).sum())
        return answered

    def _take_turns(self, turns: Turns, asked: bool) -> Bools:
        last, energy = int(turns.slots.max()), self._energy
        self._play_alarms_until(last, turns)
        self._now = last + 1
        waiting = asked * energy.receive_with_ack + self._access.scan_slots * energy.idle_listen
        sent = (turns.fates == Fate.SENT) | (turns.fates == Fate.COLLIDED)
        self.poll_charge[turns.devices] += waiting + sent * energy.send_with_ack
        self.collided += int((turns.fates == Fate.COLLIDED).sum())
        if self.events is not None:
            taken = zip(turns.slots, turns.devices, map(Fate, turns.fates), strict=True)
            self.events += [(at, who, _TRACED[fate]) for at, who, fate in taken if fate in _TRACED]
        arrives = self._rng.random(len(sent)) >= self._world.settings.packet_loss
        return np.asarray(arrives & (turns.fates == Fate.SENT))

    def _play_alarms_until(self, slot: int, turns: Turns) -> None:
        """Play each alarm that starts by `slot`."""
        while self._played < len(self.times):
            time = float(self.times[self._played])
            first = math.ceil(time)
            if first > slot:
                return
            checkpoint()
            last = math.floor(time + self._settings.deadline_ms / self._settings.slot_ms) - 1
            number, woken = self._first_alarm + self._played, next(self._wakings)
            alarm = Episode(number, woken, first, last, self.alarm_charge, events=self.events)
            alarm.note(first - 1, woken, Activity.SENSES)
            self._access.play(alarm, turns)
            if alarm.delivered_in is not None:
                self.latencies[self._played] = alarm.delivered_in + 1 - time
            self.woken[self._played] = len(woken)
            self._alarm_over, self._played = alarm.over, self._played + 1

    def _woken_sets(self, first: int, count: int) -> Iterator[Ints]:
        while count:
            block = self._world.alarms(first, min(count, _ALARMS_A_BLOCK))
            yield from block.woken_sets()
            first, count = first + block.size, count - block.size
