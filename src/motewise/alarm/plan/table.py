"""A plan's table: written from slots or LoRaWAN frames, and read back to score or to keep."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.errors import MAX_SLOTS, InputError, listed
from motewise.alarm.lorawan.air import ANY_CHANNEL, HOUR_MS, Air, Frames
from motewise.alarm.plan.patterns import SlotTable, Tries
from motewise.alarm.plan.settings import DEFAULT_SLOTS
from motewise.files.plan import is_lorawan
from motewise.network.model import Network
from motewise.network.radios.lorawan import FASTEST
from motewise.network.settings import BANDS, FIRST_CHANNEL

STAGES = ("first", "later", "roll call")


def real_numbers(network: Network, channels: int) -> list[int]:
    """The real number of each channel; none if they hop."""
    return [] if network.radio.hopping else [*map(int, network.channel_numbers(channels))]


def plan_table(timetable: SlotTable, ids: Sequence[str], real: Sequence[int]) -> pd.DataFrame:
    """A row a transmission, or an empty one for a silent device."""
    sent = pd.DataFrame(timetable.tries._asdict(), dtype="Int64").sort_values(list(Tries._fields))
    rows = pd.DataFrame({"id": ids}, dtype="str").join(sent.set_index("devices"))
    slots, channels = rows.pop("slots"), rows.pop("channels")
    stages = (slots >= timetable.slots) * 1 + (slots >= (timetable.roll_call or np.inf))
    table = rows.assign(
        slot=slots + 1,
        channel=channels + 1,
        radio_channel=channels.map(dict(enumerate(real))).astype("Int64"),
        stage=stages.map(dict(enumerate(STAGES))).astype("str"),
    )
    return table.assign(plan=identifier(table)).reset_index(drop=True)


def identifier(table: pd.DataFrame) -> str:
    """A name such as `P1f0c9a3e`, which any change to who sends where alters."""
    where = ("spreading_factor", "delay_ms") if is_lorawan(table) else ("slot", "radio_channel")
    sent = table.reindex(columns=["id", where[0], "channel", where[1]])
    numbers = sent.iloc[:, 1:].astype(float).fillna(0).to_numpy(np.int64).tolist()
    rows = sorted(zip(sent["id"], numbers, strict=True))
    return "P" + hashlib.sha256(repr(rows).encode()).hexdigest()[:8]


def timetable_of(table: pd.DataFrame, ids: Sequence[str], slots: int | None = None) -> SlotTable:
    """Of the rows from `read_plan` whose ids are among `ids`.

    Unless `slots` or the stages say otherwise, all slots of a short plan are its first ones.
    """
    if is_lorawan(table):
        raise InputError("the plan has delays and no slots, so it needs the lorawan radio")
    length = int(table["slot"].fillna(1).max())
    stages = table.reindex(columns=["stage"])["stage"]
    later, called = (table["slot"][stages.isin(names)] for names in (STAGES[1:], STAGES[2:]))
    if slots is None:
        slots = int(later.min()) - 1 if len(later) else length
        slots = slots if 1 <= slots <= MAX_SLOTS else DEFAULT_SLOTS
    start = max(slots, int(called.min()) - 1) if len(called) else None
    return SlotTable(Tries.of_table(table, ids), slots, start)


def channel_count(table: pd.DataFrame) -> int:
    """The channels up to the last one that a plan uses."""
    return int(table["channel"].fillna(1).max())


def real_channels(table: pd.DataFrame) -> dict[int, int]:
    """The real number of each channel, from 1, for which a plan states one."""
    pairs = table.reindex(columns=["channel", "radio_channel"]).dropna().drop_duplicates()
    real = pd.to_numeric(pairs["radio_channel"], errors="coerce")
    is_real = real.isin(range(FIRST_CHANNEL, FIRST_CHANNEL + BANDS)).all()
    if not (is_real and real.is_unique and pairs["channel"].is_unique):
        raise InputError("each channel of a plan needs one radio_channel of its own, from 11 to 26")
    return dict(zip(map(int, pairs["channel"]), map(int, real), strict=True))


def on_channels_of(table: pd.DataFrame, network: Network) -> Network:
    """The network on a plan's real channels, unless its own settings name others.

    A plan that hops leaves them empty.
    """
    stated = real_channels(table)
    if network.radio.channel_numbers or "radio_channel" not in table:
        return network
    spare = (number for number in network.preferred_numbers if number not in stated.values())
    numbers = [stated.get(channel + 1) or next(spare) for channel in range(BANDS)]
    changes = {"channel_numbers": numbers} if stated else {"hopping": True}
    return replace(network, radio=network.radio.replace(**changes))


def require_same_ids(known: Iterable[str], given: Iterable[str], what: str) -> None:
    """Refuse a table that does not name exactly the `known` ids."""
    if strangers := sorted({*given} - {*known}):
        raise InputError(f"the {what} names {listed(strangers)}, which the layout lacks")
    if absent := sorted({*known} - {*given}):
        raise InputError(f"the {what} has no row for {listed(absent)}")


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
        require_same_ids(ids, table["id"], "plan")
    table = table[table["id"].isin(ids)]
    factors, channels = table[["spreading_factor", "channel"]].fillna(0).to_numpy(int).T
    devices, slowest = ids.get_indexer(pd.Index(table["id"])), air.phy.spreading_factors[-1]
    spent = np.bincount(devices, air.phy.airtimes_ms[factors - FASTEST])[devices]
    rules = {
        f"with {radio.payload_bytes} bytes, no frame may be slower than SF{slowest}": factors
        > slowest,
        f"there are {air.channels} channels": channels > air.channels,
        "frames must hop, so their channel must be empty": (channels > 0)
        & (region.least_channels > 1),
        f"a device may send {region.duty_cycle:.0%} of an hour": spent
        > region.duty_cycle * HOUR_MS,
    }
    for rule, broken in rules.items():
        if len(names := table["id"][broken].unique()):
            raise InputError(f"in {radio.region}, {rule}; the plan breaks that for {listed(names)}")
    delays = table["delay_ms"].to_numpy()
    return Frames(devices, factors, channels + ANY_CHANNEL, delays, listen=radio.listen)
