"""A history against its limits: each excursion, each gap, and each watched sensor's record."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.files.live_store import utc_times
from motewise.readings.quantities import SUFFIXES, Quantity, column_for
from motewise.readings.record import Quality
from motewise.readings.rounds import Rounds
from motewise.readings.times import seconds
from motewise.readings.units import convert, measure_of
from motewise.sensing.limits.table import NO_RULES, laid_over
from motewise.sensing.limits.watch import STUCK, judge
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

_EXCURSION = ["id", "quantity", "unit", "start", "end", "worst", "limit", "ongoing"]
_GAP = ["id", "quantity", "start", "end", "cause", "ongoing"]
_SENSOR = "id quantity unit alert_low alert_high alert_delay state last_read least greatest mean"
_SENSOR += " mean_kinetic hours_outside hours_unknown"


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
    rows, places = np.nonzero(rounds.sent.notna().to_numpy())
    ids = pd.Categorical.from_codes(places, rounds.frame.columns)
    values, quality = (
        rounds.sent.to_numpy()[rows, places],
        rounds.codes[rows, places] * Quality.CODE,
    )
    return pd.DataFrame(
        {"time": rounds.times[rows], "id": ids, "value": values, "quality": quality}
    )


def usual_gap(times: Floats) -> float:
    """Between one sensor's readings, in seconds; NaN if it has not been read twice."""
    gaps = np.diff(np.unique(times))
    return float(np.quantile(gaps, USUAL_GAP, method="lower")) if len(gaps) else np.nan


def find_excursions(sensors: pd.DataFrame, quantities: Mapping[str, Rounds]) -> pd.DataFrame:
    """A row for each time that a sensor's readings were outside a limit."""
    return watch_history(sensors, quantities).excursions


def watch_history(
    sensors: pd.DataFrame, quantities: Mapping[str, Rounds],
    stuck: Mapping[str, Bools] | None = None, span: tuple[Any, Any] = (None, None),
) -> Watched:  # fmt: skip
    """Judge every reading of the sensors that have limits, at its own time.

    `stuck` marks, by quantity, the cells (rounds, sensors) in which a repeat is not trusted. `span`
    is the first and last time to account for; by default those of the readings.
    """
    rows: tuple[list[Any], list[Any], list[Any]] = [], [], []
    zone = None
    for name, rounds in quantities.items():
        zone = rounds.times.tz
        for excursions, gaps, sensor in _watch(sensors, rounds, stuck, span):
            rows[0].extend((sensor[0], name, rounds.quantity.unit, *one) for one in excursions)
            rows[1].extend((sensor[0], name, *one) for one in gaps)
            rows[2].append(sensor)
    tables = []
    for own, columns in zip(rows, (_EXCURSION, _GAP, _SENSOR.split()), strict=True):
        table = pd.DataFrame(own, columns=columns)
        if "ongoing" in table:
            order = np.lexsort((table["start"] - table["end"], ~table["ongoing"].astype(bool)))
            table = table.astype({"ongoing": bool}).take(order).reset_index(drop=True)
        for column in table.columns.intersection(["start", "end", "last_read"]):
            table[column] = utc_times(table[column]).tz_convert(zone)
        tables.append(table)
    return Watched(*tables)


def _watch(
    sensors: pd.DataFrame, rounds: Rounds, stuck: Mapping[str, Bools] | None, span: tuple[Any, Any],
) -> Iterator[tuple[Any, Any, tuple[Any, ...]]]:  # fmt: skip
    """Each watched sensor's excursions, gaps and row of statistics, for one quantity."""
    quantity = rounds.quantity
    rules = laid_over(NO_RULES, sensors, quantity)
    if not len(watched := np.flatnonzero(np.isfinite(rules[:2]).any(axis=0))):
        return
    readings = readings_of(rounds)
    times, values = seconds(readings["time"].array), readings["value"].to_numpy()
    marks, own_rows = readings["quality"].to_numpy(np.int8), readings.groupby("id").indices
    first, last = np.append(times, seconds(rounds.times))[[0, len(times) - 1]]
    first, last = (t.timestamp() if t else end for t, end in zip(span, (first, last), strict=True))
    heartbeats = column_for(sensors, "heartbeat", quantity.name)
    stated = column_for(sensors, UNKNOWN_AFTER, quantity.name)
    owners = {*sensors.query("device != id")["device"]} if "device" in sensors else ()
    resting = np.isfinite(column_for(sensors, "deadband", quantity.name)) | rounds.on_change
    for at in watched.tolist():
        rows = own_rows.get(name := sensors["id"].iloc[at], [])
        if not len(rows) and name in owners:  # its probes are watched in its place
            continue
        when, read, quality = times[rows], values[rows], marks[rows]
        if stuck is not None:
            inside = (np.searchsorted(seconds(rounds.times), when, "right") - 1).clip(0)
            repeats = (np.diff(read, prepend=np.nan) == 0) & (quality == 0)
            quality[repeats & stuck[quantity.name][inside, at]] = STUCK
        missed = LEAST_RUN if resting[at] else MISSED_READINGS
        usual = np.nan_to_num(usual_gap(when), nan=LONE_GAP)
        silence = float(stated[at] if stated[at] > 0 else patience(heartbeats[at], missed * usual))
        low, high, delay = rules[:, at].tolist()
        since = first if len(rows) else first - silence
        found = judge(when, read, quality, low, high, delay, silence, last, since)
        outside = (quality <= 0) & ((read < low) | (read > high))
        good = (quality == 0) | outside
        lasts = np.minimum(np.diff(when, append=last), silence)
        unknown = sum(gap.end - gap.start for gap in found.gaps)
        facts = name, quantity.name, quantity.unit, low, high, delay, str(found.state)
        figures = _statistics(when[good], read[good], lasts[good], quantity)
        hours = lasts[outside].sum() / 3600, unknown / 3600
        yield found.excursions, found.gaps, (*facts, *figures, *hours)


def _statistics(when: Floats, read: Floats, lasts: Floats, quantity: Quantity) -> tuple[float, ...]:
    """The last time, the least, the greatest, the mean, and the mean kinetic temperature.

    For that last, a temperature with no unit is taken to be in °C.
    """
    if not len(read):
        return (np.nan,) * 5
    weights, kinetic = lasts if lasts.any() else lasts + 1, np.nan
    unit = quantity.unit or "°C" * (SUFFIXES.get(quantity.name.casefold()) == "temperature")
    if measure_of(unit) == "temperature":
        rates = -_ACTIVATION / convert(read, unit, "K")
        mean_rate = np.log(np.average(np.exp(rates), weights=weights))
        kinetic = convert(-_ACTIVATION / mean_rate, "K", unit)
    return when[-1], read.min(), read.max(), float(np.average(read, weights=weights)), kinetic
