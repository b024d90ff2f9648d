"""A LoRaWAN plan's table: written from frames, and read back under the region's rules."""

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise.alarm.lorawan.air import ANY_CHANNEL, HOUR_MS, Air, Frames
from motewise.alarm.plan.table import identifier, require_same_ids
from motewise.files.plan import is_lorawan
from motewise.network.radios.lorawan import airtime_ms


def frames_table(frames: Frames, air: Air) -> pd.DataFrame:
    """A row a frame, by device and delay. Its `stage` is `roll call` after the deadline."""
    rows = pd.DataFrame(frames._asdict()).sort_values(["device", "delay_ms"], ignore_index=True)
    table = pd.DataFrame(
        {
            "id": np.take(air.network.devices.ids, rows["device"]),
            "spreading_factor": rows["spreading_factor"],
            "channel": (rows["channel"] + 1).astype("Int64").mask(rows["channel"] < 0),
            "delay_ms": rows["delay_ms"],
            "stage": np.where(rows["delay_ms"] < air.deadline_ms, "in time", "roll call"),
        }
    )
    return table.assign(plan=identifier(table))


def frames_of(table: pd.DataFrame, air: Air, whole: bool = True) -> Frames:
    """The rows from `read_plan`, which must keep the region's rules.

    Unless the plan need not be `whole`, it must name every device and no other.
    """
    if not is_lorawan(table):
        raise InputError(
            "a LoRaWAN plan has id,spreading_factor,channel,delay_ms, but this has slots"
        )
    radio, region, ids = air.network.radio, air.phy.region, pd.Index(air.network.devices.ids)
    if whole:
        require_same_ids(ids.to_series(), table["id"], "plan")
    table = table[table["id"].isin(ids)]
    factors, channels = (
        table["spreading_factor"].to_numpy(int),
        table["channel"].fillna(0).to_numpy(int),
    )
    spent = table.assign(ms=airtime_ms(factors, radio.payload_bytes)).groupby("id")["ms"]
    slowest = air.phy.spreading_factors[-1]
    rules = {
        f"with {radio.payload_bytes} bytes, no frame may be slower than SF{slowest}": factors
        > slowest,
        f"there are {air.channels} channels": channels > air.channels,
        "frames must hop, so their channel must be empty": (channels > 0)
        & (region.least_channels > 1),
        f"a device may send {region.duty_cycle:.0%} of an hour": spent.transform("sum")
        > region.duty_cycle * HOUR_MS,
    }
    for rule, broken in rules.items():
        if len(names := table["id"][broken].unique()):
            raise InputError(f"in {radio.region}, {rule}; the plan breaks that for {listed(names)}")
    devices, delays = ids.get_indexer(pd.Index(table["id"])), table["delay_ms"].to_numpy()
    return Frames(devices, factors, channels + ANY_CHANNEL, delays, listen=radio.listen)
