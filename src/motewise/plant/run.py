"""One design of a plant: a way of access for the alarms, beside a way of reporting readings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.intervals import share_interval
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.choosing import lost_with_all_awake
from motewise.plant.bursts import COLLIDED, DEFERRED, Activity, Bursts, Turns, draw_bursts
from motewise.plant.energy import batteries
from motewise.plant.reporting import Reporting
from motewise.streams import generator

_SLOTS_OF_POLLS = 4  # around a staged alarm
_SHOWN = Activity.ANSWERS, Activity.QUIET, Activity.COLLIDES  # for each fate of a turn


@dataclass(frozen=True)
class PlantRun:
    """What one design did."""

    summary: Mapping[str, Any]
    devices: pd.DataFrame
    """id, x, y, own_delivered, polls, battery_years, and the mean microamperes by cause."""
    alarms: pd.DataFrame
    """seconds, woken, arrived, and the first message's latency_ms, NaN if past the deadline."""
    timeline: pd.DataFrame
    """slot, ms, duration_ms, id, activity: one alarm, staged just as a round of polls starts."""
    own_ms: Floats
    """The latency of every woken device's own message; infinite if it never arrived."""


def scored_alarms(hardware: Hardware, reporting: Reporting) -> tuple[Bursts, float]:
    """The alarms that every design meets, and the share of events that woke nobody.

    They come at random, but a deadline apart. Those that the rounds cannot hold come after them.
    """
    mac = hardware.mac
    gap = mac.deadline_ms + mac.slot_ms
    free = max(
        reporting.rounds * reporting.slots * mac.slot_ms - mac.alarms * gap, mac.alarms * gap
    )
    times = np.sort(generator(hardware.seed, "alarm times").uniform(0, free, mac.alarms))
    return draw_bursts(
        hardware.world, hardware.world.settings.alarms, times + gap * np.arange(mac.alarms)
    )


def deliveries(
    bursts: Bursts, own: Floats, deadline_ms: float
) -> tuple[dict[str, Any], pd.DataFrame]:
    """A summary's figures for the first and the own messages, and a row for each alarm."""
    first, figures = bursts.first_arrivals(own), dict[str, Any]()
    first[first > deadline_ms] = np.inf
    for prefix, times, ranks in (("", first, (50, 95, 99)), ("own_", own, (50, 99))):
        share = figures[f"{prefix}delivered"] = float(np.isfinite(times).mean())
        # One alarm's messages share their fate, so the interval counts alarms, not messages.
        figures[f"{prefix}low"], figures[f"{prefix}high"] = share_interval(share, len(first))
        for rank in ranks:
            figures[f"{prefix}p{rank}_ms"] = float(
                np.percentile(times, rank, method="inverted_cdf")
            )
    figures["own_in_time"] = float((own <= deadline_ms).mean())
    alarms = {
        "seconds": bursts.times / 1000,
        "woken": np.diff(bursts.starts),
        "arrived": np.bincount(bursts.alarms[np.isfinite(own)], minlength=len(first)),
        "latency_ms": np.where(np.isfinite(first), first, np.nan),
    }
    return figures, pd.DataFrame(alarms)


def mean_by_device(bursts: Bursts, values: Array, devices: int) -> Floats:
    """Each device's mean over its wakings; NaN if it never woke."""
    wakings, sums = (np.bincount(bursts.woken, one, devices) for one in (None, values))
    return sums / np.where(wakings, wakings, np.nan)


def battery_figures(devices: pd.DataFrame) -> dict[str, float]:
    """The least and the mean of each column of battery years."""
    lives = devices.filter(like="battery_years")
    return {
        f"{life}_{name}": float(figure)
        for life, years in lives.items()
        for name, figure in (("least", years.min()), ("mean", years.mean()))
    }


def run_design(
    name: str,
    access: Access,
    reporting: Reporting,
    now: Reporting | None,
    sensors: pd.DataFrame,
    bursts: Bursts,
    undetected: float,
) -> PlantRun:
    """`now` is a second way of reporting, whose battery life stands beside that of the first."""
    turns, (messages, rmse) = reporting.turns(access), reporting.under(access)
    own, charges, _ = access.play(bursts, turns)
    figures, alarms = deliveries(bursts, own, access.hardware.mac.deadline_ms)
    charge = np.bincount(bursts.woken, charges / len(alarms), len(sensors))
    devices = sensors[["id", "x", "y"]].assign(
        own_delivered=mean_by_device(bursts, np.isfinite(own), len(sensors)),
        polls=np.bincount(messages.devices, minlength=len(sensors)),
        **batteries(access, reporting, sensors, charge),
    )
    if now:
        devices["battery_years_now"] = batteries(access, now, sensors, charge)["battery_years"]
    summary = {
        "scheme": name,
        "policy": reporting.name,
        "stock": access.stock,
        "as_sold": access.as_sold,
        "slots": access.opening_slots,
        **figures,
        "undetected": undetected,
        "lost_with_all_awake": lost_with_all_awake(access, bursts.first),
        "polls_per_round": len(messages.up) / reporting.rounds,
        "polls_deferred": int((turns.fates == DEFERRED).sum()),
        "polls_collided": int((turns.fates == COLLIDED).sum()),
        "polls_unanswered": int((~messages.arrived).sum()),
        "reserved_slots": access.reserved_share,
        "rmse": rmse,
        **battery_figures(devices),
        "settings": access.settings,
    }
    return PlantRun(summary, devices, alarms, _timeline(access, bursts), own)


def _timeline(access: Access, bursts: Bursts) -> pd.DataFrame:
    """Alarms seldom meet polls, so this stages one of the median size that does, step by step."""
    hardware, slot_ms = access.hardware, access.hardware.mac.slot_ms

    def poll(devices: Ints, opened: int) -> Turns:
        zeros = np.zeros_like(devices)
        cells = access.timetable(zeros + opened, np.arange(len(devices)), zeros, devices)
        return Turns.in_order(zeros == 0, devices, *cells, zeros + opened)

    typical = int(np.diff(bursts.starts).argsort(kind="stable")[len(bursts.times) // 2])
    time = access.keeps_time * slot_ms / 2
    alarm = bursts.only(bursts.alarms == typical)._replace(
        first=bursts.first + typical, times=np.array([time])
    )
    everyone = generator(hardware.seed, "staged polls").permutation(hardware.devices)
    polls = _SLOTS_OF_POLLS * hardware.channels * access.keeps_time
    turns = poll(everyone[~np.isin(everyone, alarm.woken)][:polls], 0)
    outcome = access.play(alarm, turns, trace=True)
    over = np.ceil(max((ms + length for ms, length, *_ in outcome.trace), default=0) / slot_ms)
    again = poll(turns.devices[turns.fates > 0], max(int(over), turns.slots.max(initial=0) + 1))
    for device, slot, *_, fate in np.hstack([turns, again]).T:
        outcome.note(slot, slot_ms, [device], _SHOWN[fate])
    for device, late in zip(alarm.woken, alarm.noticed, strict=True):
        outcome.trace.append((time + late, 0.0, device, Activity.SENSES))
    events = pd.DataFrame(outcome.trace, columns=["ms", "duration_ms", "id", "activity"])
    events.insert(0, "slot", (events["ms"] / slot_ms + 1e-9).astype(np.int64))
    events["id"] = np.array(hardware.world.network.devices.ids, object)[events["id"]]
    events["activity"] = events["activity"].map(str)
    return events.sort_values("ms", kind="stable", ignore_index=True)
