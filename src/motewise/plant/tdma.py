"""TDMA, as in WirelessHART: each device owns one cell of a repeating superframe.

It gets its best case. The superframe is as short as the channels allow, and an alarm takes the
device's next cell ahead of any reading.
"""

import numpy as np

from motewise._runtime.arrays import Ints
from motewise.alarm.simulate.air import begin_alarm, resolve_slot
from motewise.alarm.simulate.world import World
from motewise.plant.episode import Activity, Episode, Fate, Turns
from motewise.plant.settings import EnergySettings, MacSettings


class Tdma:
    holds_polls = False
    scan_slots = 0
    reserved_share = 0.0

    def __init__(self, world: World, mac: MacSettings, energy: EnergySettings) -> None:
        self._air, self._mac, self._energy = world.air(), mac, energy
        devices = len(world.site.positions)
        self._frame = -(-devices // world.settings.channels)
        self._channels, self._cells = np.divmod(_spread_order(world), self._frame)

    def timetable(self, now: int, devices: Ints) -> tuple[Ints, Ints]:
        return now + (self._cells[devices] - now) % self._frame, self._channels[devices]

    def play(self, alarm: Episode, turns: Turns) -> None:
        begin_alarm(self._air, alarm.number, len(alarm.woken))
        alarm.over, waiting = alarm.first_slot, alarm.woken
        while len(waiting):
            slots, channels = self.timetable(alarm.over, waiting)
            slot = int(slots.min())
            if slot > alarm.last_slot:
                break
            due = slots == slot
            senders = waiting[due]
            readings = turns.sending(slot, slot)
            turns.fates[readings[np.isin(turns.devices[readings], senders)]] = Fate.DEFERRED
            self._air.patterns[: len(senders)] = 1 << channels[due]
            received = resolve_slot(self._air, None, senders, len(senders))
            # An ACK reaches only the owner of the cell, so every woken device sends.
            acked = self._air.acked[: len(senders)] & (received >> channels[due] & 1 == 1)
            if received:
                alarm.deliver(slot)
            alarm.charge[senders] += self._energy.send_with_ack
            alarm.note(slot, senders, Activity.SENDS)
            alarm.note(slot, senders[acked], Activity.ACKED)
            due[due] = acked | (not self._mac.retries)
            alarm.over, waiting = slot + 1, waiting[~due]


def _spread_order(world: World) -> Ints:
    """Each device's place in the superframe, such that neighbours' cells are far apart in time.

    Devices are ranked along strips of the floor, and consecutive ranks are a golden angle apart.
    """
    x, y = world.site.positions.T
    strip = np.floor((y - y.min()) / (2 * world.site.reach))
    rank = np.argsort(np.lexsort((np.where(strip % 2, -x, x), strip)))
    by_angle = np.argsort(np.argsort(rank * (np.sqrt(5) - 1) / 2 % 1))
    channels = world.settings.channels
    frame = -(-len(x) // channels)
    return np.asarray(by_angle % channels * frame + by_angle // channels)
