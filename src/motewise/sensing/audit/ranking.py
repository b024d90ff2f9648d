"""From faults to findings: one for each sensor, quantity and kind, the most harmful first.

Harm grows with how wrong the readings are, and with the share of the history that they spoil. What
goes on weighs more than what is over, and what is certain more than what a place may have done.
Outages come before all else, since they are every sensor's loss.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise._runtime.formatting import duration, joined
from motewise.readings.findings import ACTIONS, ALL, Finding
from motewise.readings.rounds import Rounds, usual_step
from motewise.readings.times import seconds
from motewise.sensing.quality.fault import Fault, quantile
from motewise.sensing.quality.outage import SHARED, Outage
from motewise.sensing.series import TINY

_COLUMNS = (
    "id quantity kind start end ongoing episodes rounds size worst unit weight minor what action"
)

_BRIEF = ("error_code", "dropout", "reset", "daily")
_CERTAIN = ("error_code", "dropout", "reset", "stuck", "blocked", "silence", "low_battery")
_CERTAIN_SIZE = 4.0
"""The kinds whose size says nothing of their harm, and what they count as, in deviations."""

_ONGOING_SHARE, _BRIEF_SHARE = 0.1, 0.03
"""The least share of the history that a fault counts for if it goes on, and if it is `_BRIEF`."""

_MOST_OUTAGES, _LEAST_LOST = 3, 0.002
"""An outage that is over is minor unless it is among the worst, and lost this share of readings."""

_PEAKED = ("spike", "noise", "step", "event", "daily")

_UNSURE, _ENDED, _DOUBTFUL, _MINOR = 0.5, 0.6, 0.1, 0.15
"""Factors on the weight of an offset or a spike, of a fault that is over, and of a doubtful one;
and the weight below which a finding is minor."""

_SAMPLED = 2000
"""Rounds, which are enough to show the typical sensor's deviation."""

_UNUSUAL = 3
"""A device that was silent stands out at this many times the typical device's silence."""

Row = dict[str, Any]


def weighed(faults: Iterable[Fault], rounds: Rounds, heard: Bools, silence: str) -> Iterator[Row]:
    """A row for each sensor and kind. The first of its worst episodes stands for them all.

    `heard` is (sensors, rounds), and `silence` names the action for a silence.
    """
    episodes, times = defaultdict(list), rounds.times
    values = rounds.values.T[:, :: len(times) // _SAMPLED + 1]
    for fault in faults:
        episodes[fault.sensor, fault.kind].append(fault)
    deviation = quantile(quantile(values, 0.84) - quantile(values, 0.16)) / 2 + TINY
    usual, clock = quantile(values), seconds(times) - seconds(times)[0]
    shares = np.diff(clock, append=clock[-1] + (usual_step(clock) if len(clock) > 1 else 1))
    for (sensor, kind), alike in episodes.items():
        lengths = np.array([one.stop - one.start for one in alike])
        sizes = np.array([abs(one.size) / deviation for one in alike])
        harm = lengths * (_CERTAIN_SIZE if kind in _CERTAIN else sizes)
        worst = np.argmax(harm >= max(harm) / 2) * (kind != "error_code")
        worst = sizes.argmax() if kind in ("spike", "daily") else worst
        _, _, start, stop, size, doubtful = alike[worst]
        first, last = np.flatnonzero(heard[sensor] | (kind in ("silence", "low_battery")))[[0, -1]]
        peak = np.nan
        if kind in _PEAKED:
            read = np.concatenate([rounds.values[one.start : one.stop, sensor] for one in alike])
            level = quantile(usual) if kind == "noise" else usual[sensor]
            peak = read[np.nan_to_num(np.abs(read - level)).argmax()]
        found = Finding(
            kind, rounds.frame.columns[sensor], *rounds.quantity[:2], size, times[start],
            times[stop - 1], stop > last, len(alike), int(lengths.sum()),
            throughout=start <= first and stop > last and kind != "step", peak=peak,
            reason=_hours(alike, times) if kind == "daily" else "",
        )  # fmt: skip
        # A level that comes back within the day is more often a lamp or a machine than a fault.
        doubtful |= kind == "event" and (found.end - found.start).days < 1
        share = sum(shares[one.start : one.stop].sum() for one in alike) / shares.sum()
        share = max(share, _ONGOING_SHARE * found.ongoing, _BRIEF_SHARE * (kind in _BRIEF))
        weight = np.log1p(min(harm[worst] / lengths[worst], 100)) * share**0.5 * _DOUBTFUL**doubtful
        weight *= _UNSURE ** (kind in ("offset", "spike")) * _ENDED ** (not found.ongoing)
        action = silence if kind == "silence" else kind
        if not heard[sensor].any():  # it may never have been installed
            action, weight = "unheard", _MINOR
        if doubtful and kind in ("step", "drift", "stuck", "blocked"):
            action = "doubtful"
        yield _row(found, weight, doubtful or weight < _MINOR, action)


def weighed_outages(outages: list[Outage], rounds: Rounds) -> Iterator[Row]:
    """A row for each outage, whose weight is the share of the readings that it lost."""
    times, ids = rounds.times, rounds.frame.columns
    step = pd.Timedelta(seconds=np.nan_to_num(usual_step(seconds(times)))).as_unit(times.unit)
    found = []
    for kind, first, last, sensors in outages:
        # The rounds of an outage may be absent altogether.
        start = times[first] if kind != "silence" else min(times[first], times[first - 1] + step)
        end = times[-1] if last == len(times) else max(times[last - 1], times[last] - step)
        who = "The whole network was silent"
        if len(sensors) < len(ids):
            names = joined([*ids[sensors]], 5)
            who = f"{len(sensors):,} of the {len(ids):,} sensors ({names}) {SHARED[kind]}"
        elif kind != "silence":
            who = f"All {len(ids):,} sensors {SHARED[kind]}"
        reason = f"{who} for {duration((end - start + step).total_seconds())},"
        lost = (end - start + step) / (times[-1] - times[0] + step) * len(sensors) / len(ids)
        found.append((lost, start, end, last == len(times), reason))
    for rank, (lost, start, end, ongoing, reason) in enumerate(sorted(found, reverse=True)):
        count = round((end - start) / step) + 1
        outage = Finding(
            "outage", "", ALL, "", np.nan, start, end, ongoing, 1, count, reason=reason
        )
        minor = not ongoing and (rank >= _MOST_OUTAGES or lost < _LEAST_LOST)
        yield _row(outage, lost, minor, "outage")


def findings_table(rows: list[Row], rounds: Rounds) -> pd.DataFrame:
    """`Audit.findings`."""
    table = pd.DataFrame(rows, columns=_COLUMNS.split())
    kinds: Row = dict.fromkeys(["start", "end"], rounds.times.dtype)
    kinds |= {"ongoing": bool, "minor": bool, "episodes": int, "rounds": int}
    table = table.astype(kinds | dict.fromkeys(["size", "worst", "weight"], float))
    silent = table["kind"] == "silence"
    lengths = table[silent].groupby("id")["rounds"].max()
    usual = np.median(np.pad(lengths, (0, rounds.frame.shape[1] - len(lengths))))
    table["minor"] |= silent & ~table["ongoing"] & (table["rounds"] < _UNUSUAL * usual)
    table = table.sort_values("weight", ascending=False, kind="stable")
    # A series that is lost already gains little from a second diagnosis.
    table["minor"] |= table.duplicated(["id", "quantity", "start", "end"])
    order = np.lexsort([table["kind"] != "outage", table["minor"]])
    return table.iloc[order].reset_index(drop=True)


def _row(found: Finding, weight: float, minor: bool, action: str) -> Row:
    words = {"what": found.what, "action": ACTIONS[action], "worst": found.peak}
    return found._asdict() | words | {"weight": round(weight, 3), "minor": minor}


def _hours(episodes: list[Fault], times: pd.DatetimeIndex) -> str:
    """The hours of the day that daily episodes usually cover."""
    day, origin = pd.Timedelta(days=1), times[episodes[0].start]
    start, end = (
        origin + ((times[at] - origin + day / 2) % day - day / 2).to_series().median()
        for at in np.array([(one.start, one.stop - 1) for one in episodes]).T
    )
    return f"between about {start:%H:%M} and {end:%H:%M %Z}".rstrip()
