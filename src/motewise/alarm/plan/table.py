"""A plan's table: written from a timetable, and read back into one."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_SLOTS
from motewise.alarm.plan.patterns import Tries
from motewise.alarm.plan.search.timetable import Timetable
from motewise.alarm.plan.settings import DEFAULT_SLOTS
from motewise.network.model import Network
from motewise.network.settings import BANDS, FIRST_CHANNEL

STAGES = _FIRST, _LATER, _ROLL_CALL = ("first", "later", "roll call")


def plan_table(timetable: Timetable, ids: Sequence[str], real: Sequence[int]) -> pd.DataFrame:
    """A row a transmission, or an empty one for a silent device."""
    quiet = np.setdiff1d(np.arange(len(ids)), timetable.tries.devices)
    tries = Tries.joined([timetable.tries, Tries(quiet, *np.full((2, len(quiet)), -1))])
    devices, slots, channels = np.array(tries)[:, np.lexsort(tries[::-1])]
    silent = slots < 0
    stages = (slots >= timetable.slots) * 1 + (slots >= (timetable.roll_call or np.inf))
    table = pd.DataFrame(
        {
            "id": pd.array(ids, dtype="str").take(devices),
            "slot": pd.arrays.IntegerArray(slots + 1, silent),
            "channel": pd.arrays.IntegerArray(channels + 1, silent),
            "radio_channel": pd.Series(real, dtype="Int64").reindex(channels).array,
            "stage": pd.Series(np.take(STAGES, stages), dtype="str").mask(silent),
        }
    )
    return table.assign(plan=identifier(table))


def identifier(table: pd.DataFrame) -> str:
    """A name such as `P1f0c9a3e`, which any change to who sends where alters."""
    sent = table.reindex(columns=["id", "slot", "channel", "radio_channel"])
    numbers = sent.iloc[:, 1:].astype(float).fillna(0).to_numpy(np.int64).tolist()
    rows = sorted(zip(sent["id"], numbers, strict=True))
    return "P" + hashlib.sha256(repr(rows).encode()).hexdigest()[:8]


def timetable_of(table: pd.DataFrame, ids: Sequence[str], slots: int | None = None) -> Timetable:
    """Of the rows from `read_plan` whose ids are among `ids`.

    Unless `slots` or the stages say otherwise, all slots of a short plan are its first ones.
    """
    length = int(table["slot"].fillna(1).max())
    stages = table.reindex(columns=["stage"])["stage"]
    later, called = (table["slot"][stages.isin(names)] for names in (STAGES[1:], STAGES[2:]))
    if slots is None:
        slots = int(later.min()) - 1 if len(later) else length
        slots = slots if 1 <= slots <= MAX_SLOTS else DEFAULT_SLOTS
    start = max(slots, int(called.min()) - 1) if len(called) else None
    return Timetable(Tries.of_table(table, ids), slots, start)


def channel_count(table: pd.DataFrame) -> int:
    """The channels up to the last one that a plan uses."""
    return int(table["channel"].fillna(1).max())


def real_channels(table: pd.DataFrame) -> dict[int, int]:
    """The real number of each channel, from 1, for which a plan states one."""
    if "radio_channel" not in table:
        return {}
    pairs = table[["channel", "radio_channel"]].dropna().drop_duplicates()
    real = pd.to_numeric(pairs["radio_channel"], errors="coerce")
    is_real = real.isin(range(FIRST_CHANNEL, FIRST_CHANNEL + BANDS)).all()
    if not (is_real and real.is_unique and pairs["channel"].is_unique):
        raise InputError("each channel of a plan needs one radio_channel of its own, from 11 to 26")
    return dict(zip(map(int, pairs["channel"]), map(int, real), strict=True))


def on_channels_of(table: pd.DataFrame, network: Network) -> Network:
    """The network on a plan's real channels, unless its own settings name others."""
    stated = real_channels(table)
    if network.radio.channel_numbers or "radio_channel" not in table:
        return network
    if not stated:  # a plan that hops leaves them empty
        return replace(network, radio=network.radio.replace(hopping=True))
    spare = (number for number in network.preferred_numbers if number not in stated.values())
    numbers = [stated.get(channel + 1) or next(spare) for channel in range(BANDS)]
    return replace(network, radio=network.radio.replace(channel_numbers=numbers))
