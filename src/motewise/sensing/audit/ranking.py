"""From faults to findings: one for each sensor, quantity and kind, the most harmful first.

Harm grows with how wrong the readings are, and with the share of the history that they spoil. What
goes on weighs more than what is over, and what is certain more than what a place may have done.
Outages come before all else, since they are every sensor's loss.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise._runtime.formatting import duration, joined
from motewise.readings.findings import ACTIONS, ALL, Finding
from motewise.readings.rounds import Rounds, usual_step
from motewise.readings.times import seconds
from motewise.sensing.quality.fault import NTH_WORST, Fault, deviation_of, quantile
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

_GROSS = 20
"""Deviations, of the sensor and of the typical one. A jump or a step so large is not minor,
unless it is a habit."""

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
    times, values = rounds.times, rounds.values.T
    sample = values[:, :: len(times) // _SAMPLED + 1]
    usual, deviations = quantile(sample), deviation_of(sample)
    typical = quantile(deviations) + TINY
    for (sensor, kind), group in groupby(sorted(faults), lambda fault: fault[:2]):
        alike = list(group)
        lengths = np.array([one.stop - one.start for one in alike])
        sizes = np.array(
            [_CERTAIN_SIZE if kind in _CERTAIN else abs(one.size) / typical for one in alike]
        )
        harm = lengths * sizes
        worst = np.argmax(harm >= max(harm) / 2) * (kind != "error_code")
        worst = sizes.argmax() if kind in ("spike", "daily") else worst
        _, _, start, stop, size, doubtful = alike[worst]
        first, last = np.flatnonzero(heard[sensor] | (kind in ("silence", "low_battery")))[[0, -1]]
        peak, gross = np.nan, False
        if kind in _PEAKED:
            read = np.concatenate([values[sensor, one.start : one.stop] for one in alike])
            level = quantile(usual) if kind == "noise" else usual[sensor]
            peak = read[np.nan_to_num(np.abs(read - level)).argmax()]
            gross = abs(size) > _GROSS * float(max(typical, deviations[sensor])) > _GROSS * TINY
        found = Finding(
            kind, rounds.frame.columns[sensor], *rounds.quantity[:2], size, times[start],
            times[stop - 1], stop > last, len(alike), int(lengths.sum()),
            throughout=start <= first and stop > last and kind != "step", peak=peak,
            reason=f"{times[start]:%H:%M} and {times[stop - 1]:%H:%M %Z}".rstrip(),
        )  # fmt: skip
        # A level that comes back within the day is more often a lamp or a machine than a fault.
        doubtful |= kind == "event" and (found.end - found.start).days < 1
        share = max(
            found.rounds / len(times),
            _ONGOING_SHARE * found.ongoing,
            _BRIEF_SHARE * (kind in _BRIEF),
        )
        weight = np.log1p(min(sizes[worst], 100)) * share**0.5 * _DOUBTFUL**doubtful
        weight *= _UNSURE ** (kind in ("offset", "spike")) * _ENDED ** (not found.ongoing)
        action = silence if kind == "silence" else kind
        if doubtful and kind in ("step", "drift", "stuck", "blocked"):
            action = "doubtful"
        if gross and found.episodes < NTH_WORST and kind != "event":
            weight, doubtful = max(weight, _MINOR), False
        if not heard[sensor].any():  # it may never have been installed
            action, weight = "unheard", _MINOR
        yield _row(found, weight, doubtful or weight < _MINOR, action)


def weighed_outages(outages: list[Outage], rounds: Rounds) -> Iterator[Row]:
    """A row for each outage, whose weight is the share of the readings that it lost."""
    times, ids = rounds.times, rounds.frame.columns
    for kind, first, last, sensors in outages:
        step = pd.Timedelta(seconds=usual_step(seconds(times))).as_unit(times.unit)
        # The rounds of an outage may be absent altogether.
        start = times[first] if kind != "silence" else min(times[first], times[first - 1] + step)
        end = times[-1] if last == len(times) else max(times[last - 1], times[last] - step)
        length, who = end - start + step, "The whole network"
        if len(sensors) < len(ids):
            who = f"{len(sensors):,} of the {len(ids):,} sensors ({joined([*ids[sensors]], 5)})"
        reason = f"{who} {SHARED[kind]}" + f" for {duration(length.total_seconds())}," * (
            end > start
        )
        found = Finding(
            "outage", "", ALL, "", np.nan, start, end, last == len(times), 1, round(length / step),
            reason=reason,
        )  # fmt: skip
        lost = length / (times[-1] - times[0] + step) * len(sensors) / len(ids)
        yield _row(
            found, lost, lost < _LEAST_LOST and kind != "reset" and not found.ongoing, "outage"
        )


def findings_table(rows: list[Row], rounds: Rounds) -> pd.DataFrame:
    """`Audit.findings`."""
    kinds: Row = dict.fromkeys(["start", "end"], rounds.times.dtype)
    kinds |= {"ongoing": bool, "minor": bool, "episodes": int, "rounds": int}
    kinds |= dict.fromkeys(["size", "worst", "weight"], float)
    table = pd.DataFrame(rows, columns=_COLUMNS.split()).astype(kinds)
    table = table.sort_values("weight", ascending=False, kind="stable").round({"weight": 3})
    silent, outage = table["kind"] == "silence", table["kind"] == "outage"
    lengths = table[silent].groupby("id")["rounds"].max()
    usual = np.median(np.pad(lengths, (0, rounds.frame.shape[1] - len(lengths))))
    lesser = silent & (table["rounds"] < _UNUSUAL * usual) | outage & (
        outage.cumsum() > _MOST_OUTAGES
    )
    table["minor"] |= lesser & ~table["ongoing"]
    # A series that is lost already gains little from a second diagnosis.
    table["minor"] |= table.duplicated(["id", "quantity", "start", "end"])
    return table.iloc[np.lexsort([~outage, table["minor"]])].reset_index(drop=True)


def _row(found: Finding, weight: float, minor: bool, action: str) -> Row:
    words = {"what": found.what, "action": ACTIONS[action], "worst": found.peak}
    return found._asdict() | words | {"weight": weight, "minor": minor}
