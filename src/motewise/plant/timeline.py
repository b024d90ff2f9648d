"""One alarm, step by step."""

import math

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise.plant.access.base import Access
from motewise.plant.bursts import Activity, Bursts, Fate, Outcome, Turns
from motewise.streams import generator

_SLOTS_OF_POLLS = 4
_SHOWN = {
    Fate.SENT: Activity.ANSWERS,
    Fate.DEFERRED: Activity.QUIET,
    Fate.COLLIDED: Activity.COLLIDES,
}


def stage_alarm(access: Access, bursts: Bursts) -> pd.DataFrame:
    """Alarms seldom meet polls, so this stages one of the median size that does."""
    world, slot_ms = access.hardware.world, access.hardware.mac.slot_ms
    typical = int(np.argsort(np.diff(bursts.starts), kind="stable")[len(bursts.times) // 2])
    alarm = bursts.only(bursts.alarms == typical)
    time = slot_ms / 2 if access.keeps_time else 0.0
    alarm = alarm._replace(first=bursts.first + typical, times=np.array([time]))
    everyone = generator(world.settings.seed, "staged polls").permutation(access.hardware.devices)
    polls = _SLOTS_OF_POLLS * access.hardware.channels * access.keeps_time
    turns = _turns(access, everyone[~np.isin(everyone, alarm.woken)][:polls], 0)
    outcome = access.play(alarm, turns, trace=True)

    over = math.ceil(max((ms + length for ms, length, *_ in outcome.trace), default=0) / slot_ms)
    _note(outcome, turns, slot_ms)
    again = turns.devices[turns.fates != Fate.SENT]
    _note(outcome, _turns(access, again, max(over, turns.slots.max(initial=0) + 1)), slot_ms)
    for device, late in zip(alarm.woken.tolist(), alarm.noticed.tolist(), strict=True):
        outcome.trace.append((time + late, 0.0, device, Activity.SENSES))
    events = pd.DataFrame(outcome.trace, columns=["ms", "duration_ms", "id", "activity"])
    events.insert(0, "slot", (events["ms"] / slot_ms + 1e-9).astype(np.int64))
    events["id"] = np.array(world.network.devices.ids, object)[events["id"]]
    events["activity"] = events["activity"].map(str)
    return events.sort_values("ms", kind="stable", ignore_index=True)


def _turns(access: Access, devices: Ints, opened: int) -> Turns:
    zeros = np.zeros_like(devices)
    slots, channels = access.timetable(zeros + opened, np.arange(len(devices)), zeros, devices)
    order = np.argsort(slots, kind="stable")
    return Turns(devices[order], slots[order], channels[order], zeros + opened, zeros)


def _note(outcome: Outcome, turns: Turns, slot_ms: float) -> None:
    for device, slot, fate in zip(turns.devices, turns.slots, turns.fates, strict=True):
        outcome.note_slot(slot, slot_ms, device, _SHOWN[Fate(fate)])
