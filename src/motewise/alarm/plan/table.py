"""A plan's table: written from a timetable, and read back into one to score or to keep."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_SLOTS
from motewise._runtime.progress import log
from motewise.alarm.plan.patterns import Kept, SlotTable, Tries
from motewise.alarm.plan.settings import DEFAULT_SLOTS, PlanSettings
from motewise.files.plan import is_lorawan
from motewise.network.model import Network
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


def in_order_of(table: pd.DataFrame, sensors: pd.DataFrame) -> pd.DataFrame:
    """The sensors as a plan lists them, new ones last, so that each keeps its exported number."""
    ranks = pd.Index(table["id"].unique()).get_indexer(pd.Index(sensors["id"]))
    return sensors.iloc[np.argsort(ranks % (len(table) + 1), kind="stable")].reset_index(drop=True)


def keep_plan(
    table: pd.DataFrame, network: Network, settings: PlanSettings
) -> tuple[Kept, Network, PlanSettings]:
    """The part of an earlier plan that stays, and the network and settings that go with it."""
    ids = pd.Index(network.devices.ids)
    named = np.flatnonzero(ids.isin(table["id"]))
    if not len(named):
        raise InputError("the plan to keep names none of these devices")
    if len(gone := table["id"][~table["id"].isin(ids)].unique()):
        log.warning(
            f"The plan to keep names {listed(gone)}, which are gone and so are left out. The "
            "devices after them get other numbers in a new export."
        )
    if settings.target:
        raise InputError("a kept plan has its channels already; give a target or keep, not both")
    used = channel_count(table)
    if (settings.channels or used) < used:
        raise InputError(f"the plan to keep uses {used} channels, so channels cannot be fewer")
    tries, slots, roll_call = timetable_of(
        table, network.devices.ids, settings.stated().get("slots")
    )
    if roll_call is None and settings.ack == "own":
        log.warning(
            "The plan to keep has no roll call, so its devices deliver their own messages only by "
            "backing off. A new plan would be quicker."
        )
    settings = settings.replace(channels=settings.channels or used, slots=slots)
    return Kept(tries, roll_call, named), on_channels_of(table, network), settings


def require_same_ids(known: "pd.Series[str]", given: "pd.Series[str]", what: str) -> None:
    """Refuse a table that does not name exactly the `known` ids."""
    if len(strangers := given[~given.isin(known)].unique()):
        raise InputError(f"the {what} names {listed(strangers)}, which the layout lacks")
    if len(absent := known[~known.isin(given)]):
        raise InputError(f"the {what} has no row for {listed(absent)}")
