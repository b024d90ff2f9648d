"""One design of a plant: a way of access for the alarms, beside a way of reporting readings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.intervals import share_interval
from motewise.network.model import Network
from motewise.plant.access.base import Access
from motewise.plant.access.choosing import lost_with_all_awake
from motewise.plant.bursts import ACKED, ACTIVITIES, COLLIDED, DEFERRED, SENSES, Bursts, Turns
from motewise.plant.energy import batteries
from motewise.plant.reporting import Reporting
from motewise.streams import generator

_AS_SOLD = "zigbee", "thread", "tsch", "tdma", "lorawan", "lorawan-tuned"
_SLOTS_OF_POLLS = 4  # around a staged alarm
_MOST_TRACED = 4096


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


def score_design(
    network: Network,
    bursts: Bursts,
    own: Floats,
    deadline_ms: float,
    costs: pd.DataFrame,
    timeline: pd.DataFrame,
    **summary: Any,
) -> PlantRun:
    """A run, from each waking's `own` latency. `costs` are further columns of the devices."""
    first = bursts.first_arrivals(own)
    first[first > deadline_ms] = np.inf
    for prefix, times, ranks in (("", first, (50, 95, 99)), ("own_", own, (50, 99))):
        share = summary[f"{prefix}delivered"] = float(np.isfinite(times).mean())
        # One alarm's messages share their fate, so the interval counts alarms, not messages.
        summary[f"{prefix}low"], summary[f"{prefix}high"] = share_interval(share, len(first))
        for rank in ranks:
            summary[f"{prefix}p{rank}_ms"] = float(
                np.percentile(times, rank, method="inverted_cdf")
            )
    fates = pd.DataFrame({"own_delivered": np.isfinite(own), "own_in_time": own <= deadline_ms})
    summary["own_in_time"], summary["undetected"] = (
        float(fates["own_in_time"].mean()),
        bursts.undetected,
    )
    summary["as_sold"] = summary["scheme"] in _AS_SOLD
    for life, years in costs.filter(like="battery_years").items():
        summary[f"{life}_least"], summary[f"{life}_mean"] = float(years.min()), float(years.mean())
    devices = network.sensors.filter(["id", "x", "y"]).join(
        [fates.groupby(bursts.woken).mean(), costs]
    )
    alarms = {
        "seconds": bursts.times / 1000,
        "woken": np.diff(bursts.starts),
        "arrived": fates["own_delivered"].groupby(bursts.alarms).sum(),
        "latency_ms": np.where(np.isfinite(first), first, np.nan),
    }
    return PlantRun(summary, devices, pd.DataFrame(alarms), timeline, own)


def run_design(
    name: str, access: Access, reporting: Reporting, now: Reporting | None, bursts: Bursts
) -> PlantRun:
    """`now` is a second way of reporting, whose battery life stands beside that of the first."""
    hardware, turns, (messages, rmse) = (
        access.hardware,
        reporting.turns(access),
        reporting.under(access),
    )
    own, charges = access.play(bursts, turns)
    charge = np.bincount(bursts.woken, charges / len(bursts.times), hardware.devices)
    costs = batteries(access, reporting, charge)
    costs["polls"] = np.bincount(messages.devices, minlength=hardware.devices)
    if now:
        costs["battery_years_now"] = batteries(access, now, charge)["battery_years"]
    return score_design(
        hardware.network,
        bursts,
        own,
        hardware.mac.deadline_ms,
        costs,
        _timeline(access, bursts),
        scheme=name,
        policy=reporting.name,
        settings=access.settings,
        stock=access.stock,
        slots=access.opening_slots,
        lost_with_all_awake=lost_with_all_awake(access, bursts.first),
        polls_per_round=len(messages.up) / reporting.rounds,
        polls_deferred=int((turns.fates == DEFERRED).sum()),
        polls_collided=int((turns.fates == COLLIDED).sum()),
        polls_unanswered=int((~messages.arrived).sum()),
        reserved_slots=access.alarm_slots / access.cycle,
        rmse=rmse,
    )


def _timeline(access: Access, bursts: Bursts) -> pd.DataFrame:
    """Alarms seldom meet polls, so this stages one of the median size that does, step by step."""
    hardware, slot_ms = access.hardware, access.hardware.mac.slot_ms

    def poll(devices: Ints, opened: int) -> Turns:
        zeros = np.zeros_like(devices)
        return access.turns(devices, zeros + opened, zeros, zeros == 0)

    typical = int(np.diff(bursts.starts).argsort(kind="stable")[len(bursts.times) // 2])
    alarm = bursts.only(bursts.alarms == typical)._replace(
        first=bursts.first + typical, times=np.array([access.keeps_time * slot_ms / 2])
    )
    everyone = generator(hardware.seed, "staged polls").permutation(hardware.devices)
    polls = _SLOTS_OF_POLLS * hardware.channels * access.keeps_time
    turns = poll(everyone[~np.isin(everyone, alarm.woken)][:polls], 0)
    access.play(alarm, turns, trace := np.zeros((1 + _MOST_TRACED, 3), int))
    rows = np.hstack([trace[1 : 1 + trace[0, 0]].T, turns[:3]])
    again = poll(turns.devices[turns.fates > 0], rows[0].max(initial=0) + 1)
    times, devices, activities = np.hstack([rows, again[:3]])
    ms, lengths = access.spans(times, activities == ACKED)
    sensing = np.ones_like(alarm.woken)
    events = {
        "ms": (ms := np.append(ms, alarm.times + alarm.noticed)),
        "duration_ms": np.append(lengths, 0 * sensing),
        "id": np.take(hardware.network.devices.ids, np.append(devices, alarm.woken)),
        "activity": np.take(ACTIVITIES, np.append(activities, SENSES * sensing)),
    }
    slots = (ms / slot_ms + 1e-9).astype(int)
    return pd.DataFrame({"slot": slots, **events}).sort_values(
        "ms", kind="stable", ignore_index=True
    )
