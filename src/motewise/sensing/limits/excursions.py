"""A history against its limits: each excursion, each gap, and each watched sensor's record."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats
from motewise.files.live_store import utc_times
from motewise.readings.quantities import SUFFIXES, Quantity, column_for
from motewise.readings.rounds import Rounds
from motewise.readings.times import seconds
from motewise.readings.units import convert, measure_of
from motewise.sensing.limits.table import NO_RULES, laid_over
from motewise.sensing.limits.watch import (
    END,
    FRESH,
    RAISED,
    SIDE,
    State,
    alerting,
    follow,
    worst_at_each_time,
)
from motewise.sensing.quality.fault import LEAST_RUN
from motewise.sensing.quality.silence import USUAL_GAP, patience

MISSED_READINGS = 3
"""A sensor with no heartbeat is unknown after this many of its usual gaps."""

UNKNOWN_AFTER = "unknown_after"
"""The column of a sensors table that states how many seconds a reading stands for."""

LONE_GAP = 1200.0
"""The usual gap, in seconds, of a sensor that has not been read twice."""

_ACTIVATION = 10_000.0
"""Kelvin: the customary 83.144 kJ/mol of the mean kinetic temperature, over the gas constant."""

_COLUMNS = (
    "id quantity unit start end worst limit ongoing",
    "id quantity start end cause ongoing",
    "id quantity unit alert_low alert_high alert_delay state last_read least greatest mean "
    "mean_kinetic hours_outside hours_unknown",
)
"""Those of the three tables in `Watched`."""


class Watched(NamedTuple):
    """What the readings of the sensors with limits show."""

    excursions: pd.DataFrame
    """A row for each, with the ongoing ones first, and then the longest."""
    gaps: pd.DataFrame
    """A row for each time in which a sensor's value was unknown, with its cause."""
    sensors: pd.DataFrame
    """A row for each sensor and quantity, with its state at the end and its statistics.

    Each reading stands for the time until the next, or until the sensor is overdue. Means are
    weighted by that time, and the hours outside include those within the `alert_delay`.
    """


def readings_of(rounds: Rounds) -> pd.DataFrame:
    """The readings behind rounds, as `Record.of` gives them; their cells if there is no record."""
    if rounds.record and rounds.quantity.name in rounds.record.readings:
        return rounds.record.of(rounds.quantity.name)
    cells = rounds.sent.to_numpy()
    rows, places = np.nonzero(sent := ~np.isnan(cells))
    ids = pd.Categorical.from_codes(places, rounds.frame.columns)
    return pd.DataFrame(
        {"time": rounds.times[rows], "id": ids, "value": cells[sent], "quality": rounds.codes[sent]}
    )


def usual_gap(times: Floats) -> float:
    """Between one sensor's readings, in seconds; NaN if it has not been read twice."""
    gaps = np.diff(np.unique(times))
    return float(np.quantile(gaps, USUAL_GAP, method="lower")) if len(gaps) else np.nan


def find_excursions(sensors: pd.DataFrame, quantities: Mapping[str, Rounds]) -> pd.DataFrame:
    """A row for each time that a sensor's readings were outside a limit."""
    return watch_history(sensors, quantities).excursions


def overlapping(spans: pd.DataFrame, others: pd.DataFrame, slack: float = 0.0) -> pd.DataFrame:
    """The pairs of rows for one sensor and quantity whose times meet, within `slack` seconds.

    With a negative `slack` they must share so much time. Their places in the two tables are
    `index` and `index_other`.
    """
    pairs = spans.reset_index().merge(
        others.reset_index(), on=["id", "quantity"], suffixes=("", "_other")
    )
    apart = np.maximum(pairs["start"] - pairs["end_other"], pairs["start_other"] - pairs["end"])
    return pairs[apart <= pd.Timedelta(seconds=slack)]


def watch_history(
    sensors: pd.DataFrame, quantities: Mapping[str, Rounds],
    stuck: Mapping[str, Bools] | None = None, span: Any = None,
) -> Watched:  # fmt: skip
    """Judge every reading of the sensors that have limits, at its own time.

    `stuck` marks, by quantity, the cells (rounds, sensors) in which a repeat is not trusted, unless
    it is outside. `span` is the first and last time to account for; by default the rounds'.
    """
    excursions, gaps, records = rows = [], [], []  # type: ignore[var-annotated]
    zone, owners = None, {*sensors.query("device != id")["device"]} if "device" in sensors else ()
    for name, rounds in quantities.items():
        zone, quantity = rounds.times.tz, rounds.quantity
        rules = laid_over(NO_RULES, sensors, quantity)
        if not (watched := np.flatnonzero(np.isfinite(rules[:2]).any(axis=0)).tolist()):
            continue
        readings = readings_of(rounds)
        times, values = seconds(readings["time"].array), readings["value"].to_numpy()
        coded, own_rows = readings["quality"].to_numpy(bool), readings.groupby("id").indices
        first, last = seconds(rounds.times if span is None else span)[[0, -1]]
        last = times.max(initial=last)
        heartbeat, deadband, stated = (
            column_for(sensors, column, name) for column in ("heartbeat", "deadband", UNKNOWN_AFTER)
        )
        for at in watched:
            own = own_rows.get(sensor := sensors["id"].iloc[at], [])
            if not len(own) and sensor in owners:  # its probes are watched in its place
                continue
            when, read, (low, high, delay) = times[own], values[own], rules[:, at]
            outside = ~coded[own] & ((read < low) | (read > high))
            cause = np.where(coded[own], "error_code", "")
            if stuck:
                doubted = stuck[name][seconds(rounds.times[1:]).searchsorted(when, "right"), at]
                cause[doubted & (np.diff(read, prepend=np.nan) == 0) & ~coded[own] & ~outside] = (
                    "stuck"
                )
            good = cause == ""

            missed = LEAST_RUN if rounds.on_change or deadband[at] < np.inf else MISSED_READINGS
            usual = missed * np.nan_to_num(usual_gap(when), nan=LONE_GAP)
            silence: Any = stated[at] if stated[at] > 0 else patience(heartbeat[at], usual)
            unseen = _gaps(when, cause, first - silence * (not len(own)), last, silence)
            side, crossed = _excursions(rules[:, [at]], when[good], read[good], last)
            known = good.any() and not (unseen and unseen[-1][-1])
            state = State.OUTSIDE if side else State.INSIDE if known else State.UNKNOWN

            lasts, facts = np.diff(when, append=last).clip(max=silence), (sensor, name)
            figures = _statistics(when[good], read[good], lasts[good], quantity)
            spent = lasts[outside].sum(), sum(end - start for start, end, *_ in unseen)
            hours = np.divide(spent, 3600)
            excursions += [(*facts, quantity.unit, *one) for one in crossed]
            gaps += [(*facts, *one) for one in unseen]
            records += [(*facts, quantity.unit, low, high, delay, state.value, *figures, *hours)]
    return Watched(*(_table(*parts, zone) for parts in zip(rows, _COLUMNS, strict=True)))


def _table(rows: list[Any], columns: str, zone: Any) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=columns.split())
    if "ongoing" in table:
        table = table.astype({"ongoing": bool})
        order = np.lexsort((table["start"] - table["end"], ~table["ongoing"]))
        table = table.take(order).reset_index(drop=True)
    for column in table.columns.intersection(["start", "end", "last_read"]):
        table[column] = utc_times(table[column]).tz_convert(zone)
    return table


def _excursions(rules: Floats, when: Floats, read: Floats, now: float) -> tuple[float, list[Any]]:
    """The side that one sensor's good readings end on, and each excursion's columns from `start`.

    One that is ongoing ends at the latest of them.
    """
    standing, sensor = np.array([FRESH]), np.zeros(len(when), np.int64)
    kept = worst_at_each_time(rules, sensor, when, read)
    found = closed = follow(standing, rules, sensor[kept], when[kept], read[kept])
    if alerting(standing, rules[2], now)[0]:
        standing[0, END] = when[-1]
        found = np.vstack([closed, standing])
    return standing[0, SIDE], [
        (*facts, rules[int(side > 0), 0], at == len(closed))
        for at, (side, *facts) in enumerate(found[:, :RAISED])
    ]


def _gaps(when: Floats, cause: Array, since: float, now: float, silence: float) -> list[Any]:
    """The start, end and cause of each time in which a value was unknown, and whether it goes on.

    A gap begins with a reading that has a `cause` for doubt, or once a good one has stood for
    `silence`. It ends at the next good one.
    """
    good = np.flatnonzero(cause == "")
    ends, after = np.append(when[good], now), np.append(0, good + 1)
    causes = np.append(cause, "")[after]
    doubted = np.where(causes == "", np.inf, np.append(when, now)[after])
    starts = np.minimum(doubted, np.append(since, when[good]) + silence)
    causes = np.where(starts < doubted, "silent", causes)
    ongoing = np.arange(len(ends)) == len(good)
    found = (starts < ends) | ongoing & (doubted == now)
    return [*zip(starts[found], ends[found], causes[found].tolist(), ongoing[found], strict=True)]


def _statistics(when: Floats, read: Floats, lasts: Floats, quantity: Quantity) -> tuple[float, ...]:
    """The last time, the least, the greatest, the mean, and the mean kinetic temperature."""
    if not len(read):
        return (np.nan,) * 5
    weights, kinetic = lasts if lasts.any() else lasts + 1, np.nan
    unit = quantity.unit or "°C" * (SUFFIXES.get(quantity.name.casefold()) == "temperature")
    if measure_of(unit) == "temperature":
        rates = -_ACTIVATION / convert(read, unit, "K")
        mean_rate = np.log(np.average(np.exp(rates), weights=weights))
        kinetic = convert(-_ACTIVATION / mean_rate, "K", unit)
    return when[-1], read.min(), read.max(), np.average(read, weights=weights), kinetic
