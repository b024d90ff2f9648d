"""What each device sends now and would send by a table, and what that costs its battery."""

from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.network.batteries import battery_years, idle_microamps, lorawan_costs
from motewise.network.radios.lorawan import REGIONS
from motewise.network.settings import EnergySettings
from motewise.readings.times import DAY, seconds
from motewise.readings.uplinks import frames
from motewise.sensing.center.reporting import devices_of
from motewise.sensing.replay.recording import LORAWAN, Recording
from motewise.sensing.replay.rig import Rig
from motewise.sensing.replay.scores import Runs, any_of, sent_by
from motewise.sensing.reporting.bands import without
from motewise.sensing.reporting.design import Design

_OUTAGE, _LONG_GAP, _SHORTEST_OUTAGE = 4, 0.9, DAY / 4
"""An outage is no part of a device's days. It lasts so many times this quantile of the device's
gaps, and at least so many seconds."""

_USUAL_PAYLOAD = 10


def _live_days(recording: Recording, is_live: Bools) -> Floats:
    """(n): how long each sensor's device was working in the later rounds; NaN if it never was."""
    owners, days = recording.equipment.owners, np.full(len(recording.sensors), np.nan)
    for owner in np.unique(owners[is_live.any(axis=0)]):
        times = recording.times[1][is_live[:, owners == owner].any(axis=1)]
        gaps = np.diff(times, prepend=recording.times[0][-1])
        usual = np.quantile(gaps, _LONG_GAP, method="lower")
        gaps[gaps > max(_OUTAGE * usual, _SHORTEST_OUTAGE)] = usual
        days[owner] = gaps.sum() / DAY
    return days[owners]


def promised(recording: Recording, design: Design, runs: Runs) -> tuple[pd.DataFrame, float]:
    """The design's table with each row's `messages_per_day`, and all the later rounds' messages.

    Beyond the replay, a real device measures between rounds, and sends heartbeats where the
    history has no reading.
    """
    counts = recording.in_frames(sent_by(runs)).sum(axis=0)
    if design.finer > 1:
        changes = Rig(recording, without(design.fleet(recording), "heartbeat"))
        counts = counts + (design.finer - 1) * changes.frames(slice(recording.cut - 1, None))
    rows, table = recording.listed, design.table(recording)
    frame = np.unique(recording.frames, return_inverse=True)[1][rows]
    days = np.tile(_live_days(recording, recording.up), len(runs))[rows]
    beats = table["heartbeat"].groupby(frame)
    least = 0 if design.clocks else DAY * days / beats.transform("min")
    sent = np.fmax(counts[frame], least) / beats.transform("size")
    return table.assign(messages_per_day=(sent / days).round(3)), float(sent.sum())


def sent_now(recording: Recording) -> tuple[Bools, Floats]:
    """Who sends in each later round as things are, and how many messages each device does.

    Messages are counted from frame counters, or else from the readings' own times. The deadbands
    of a sensors table count where the readings were not logged by them.
    """
    kit, marks, is_ruled = recording.equipment, [], False
    for name, part in recording.parts.items():
        if name in recording.logged:
            marks.append(recording.logged[name][recording.cut :])
        else:
            devices = devices_of(recording.sensors, name, recording.rounds)
            ruled = np.isfinite(devices[:2]).any(axis=0)
            held = Rig(part, {name: devices}).held()[name].sent if ruled.any() else False
            marks.append(np.where(ruled, held, np.isfinite(part.truth)))
            is_ruled |= bool(ruled.any())
    ids, record = pd.Index(recording.sensors["id"]), recording.record
    owners = np.tile(kit.owners, len(marks))
    time, series = np.hstack(marks).nonzero()
    rows = pd.DataFrame({"time": recording.later.index[time], "series": series})
    if record and not is_ruled and recording.rounds.keys() <= record.readings.keys():
        logs = (
            map(record.of, recording.rounds) if record.uplinks is None else [frames(record.uplinks)]
        )
        rows = pd.concat(
            log.assign(series=ids.get_indexer(log["id"]), first=at * len(ids))
            for at, log in enumerate(logs)
        ).query("series >= 0")
        rows["series"] += rows["first"]
    times, since = recording.times[1], seconds(rows["time"])
    # Readings that share a time came in one message, unless the radio is known to part them.
    frame = (recording.frames if kit.radio else owners)[rows["series"]]
    rows = rows.assign(frame=frame, round=times.searchsorted(since, "right") - 1)[
        (since >= times[0]) & (since < times[-1] + recording.step)
    ]
    rows, counts = rows.drop_duplicates(["time", "frame"]), np.zeros(recording.up.shape)
    np.add.at(counts, (rows["round"], owners[rows["series"]]), rows.get("sent", 1))
    return any_of(marks), counts


def device_costs(
    recording: Recording, table: pd.DataFrame, now: Floats, energy: EnergySettings,
    spreading_factor: int, region: str,
) -> pd.DataFrame:  # fmt: skip
    """A row for each device: its messages a day and years of battery, now and by the table.

    On LoRaWAN a log gives each device's own spreading factor, payload and region, and the airtime
    is added. Any other device is taken to pay for a frame what 802.15.4 does.
    """
    kit, days = recording.equipment, _live_days(recording, recording.up | (now > 0))
    sensors = recording.sensors.iloc[owners := np.unique(kit.owners)].set_index("id")
    daily: dict[str, Any] = {"_now": (now.sum(axis=0) / days)[owners]}
    daily[""] = table.groupby("device")["messages_per_day"].sum(min_count=1)[sensors.index]
    costs = pd.DataFrame({"model": kit.names[owners]}, sensors.index)
    costs["now_per_day"], costs["messages_per_day"] = (one.round(1) for one in daily.values())
    if kit.radio != LORAWAN:
        idle = idle_microamps(sensors, energy).sum(axis=1)
        for end, count in daily.items():
            drawn = idle + count * energy.send_with_ack / DAY
            costs[f"battery_years{end}"] = battery_years(sensors, energy, drawn)
        return costs.reset_index()
    usual = {"spreading_factor": spreading_factor, "payload_bytes": _USUAL_PAYLOAD}
    own = pd.DataFrame(usual, sensors.index)
    if (uplinks := recording.uplinks) is not None:
        medians = uplinks.groupby("id")[[*usual]].quantile(interpolation="higher")
        own.update(medians.dropna().astype(int))
        region = next((one for one in uplinks["region"] if one in REGIONS), region)
    factors, payloads = own.to_numpy().T
    for end, count in daily.items():
        spent = lorawan_costs(sensors, count, factors, payloads, region, energy)
        costs = costs.join(spent.add_suffix(end))
    return costs.join(own).reset_index()
