"""Tables of readings, wide or long."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_DEVICES, MAX_READING_CELLS, require_at_most
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions, column_option, option
from motewise.files.parsing.matching import in_sensor_order
from motewise.files.parsing.rounds import (
    Step,
    describe_step,
    find_step,
    parse_step,
    round_times,
    ticks,
)
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNNAMED, as_text, cell_text
from motewise.files.parsing.times import TIME_ROLES, read_times, time_columns
from motewise.files.parsing.values import holds_numbers, read_values, value_column
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.files.vendors import wincc
from motewise.files.vendors.pairs import stack_pairs
from motewise.files.vendors.quality import bad_quality

_ROLES = (*TIME_ROLES, "id", "value", "quality")
_QUANTITY = ("variable", "parameter", "metric", "quantity", "measure", "field", "unit", "type")
_SAMPLED_SENSORS = 15
_SAMPLED_ROWS = MAX_DEVICES + 1
_ROUNDED = "motewise_rounded"


def read_readings(
    source: Source, sensors: Source | None = None, read: ReadOptions | None = None
) -> pd.DataFrame:
    """A wide float frame with a sorted, unique DatetimeIndex; NaN is missing.

    With `sensors`, the columns are exactly its ids, in its order.
    """
    known = None if sensors is None else _ids_of(sensors, read)
    step = parse_step(read.step) if read and read.step else None
    if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
        source = source.rename_axis(None) if "time" in (known or ()) else source
    table = with_index(open_table(source, "readings", _ROLES, read))
    if not len(table.cells):
        return pd.DataFrame(index=pd.DatetimeIndex([], name="time"), columns=known, dtype=float)
    table = stack_pairs(wincc.without_marks(table))
    found = _find_columns(table, known)
    when = time_columns(table, found)
    if "id" in found:
        frame = _read_long(table, when, found, step)
    else:
        rounded = isinstance(source, pd.DataFrame) and _ROUNDED in source.attrs
        frame = _read_wide(table, when, known, step, rounded)
    if known is not None:
        frame = in_sensor_order(table, frame, known)
    # Rounds with many gaps can look irregular, and must not be resampled a second time.
    frame.attrs[_ROUNDED] = True
    if table.from_file:
        _describe(table, frame)
    return frame


def _ids_of(sensors: Source, read: ReadOptions | None) -> list[str]:
    if not (isinstance(sensors, pd.DataFrame) and "id" in sensors):
        sensors = read_sensors(sensors, read)
    return list(as_text(sensors["id"]).to_pylist())


def _find_columns(table: Table, known: Sequence[str] | None) -> dict[str, str]:
    """The columns by role. Only a long table has an `id`."""
    # A sensor may be called "time" only where the times are a frame's index.
    placed = set(known or ()) - (set() if UNNAMED + "index" in table.names else {"time"})
    found = table.find(_ROLES, besides=placed)
    if not table.headed and not {"id", "value"} <= found.keys():
        raise InputError(
            f"{table.name} has no header; add one with the time and the sensors' ids, or number "
            f"the columns of a long table, as in {column_option(id='2', value='3')}"
        )
    if "id" in found and "id" not in table.read.columns and _counts_rows(table, found["id"], known):
        others = table.find(_ROLES, besides={found["id"], *placed})
        if "id" in others or "value" not in found:
            return others
    return found


def _counts_rows(table: Table, name: str, known: Sequence[str] | None) -> bool:
    """Whether an id column is only a database's row number."""
    beside_sensors = len(table.names) > 3 or not set(known or ()).isdisjoint(table.names)
    ids = table.cells[name].iloc[:_SAMPLED_ROWS]
    unplaced = cell_text(ids.iloc[0]) not in (known or ()) or len(ids) > len(known or ())
    return bool(beside_sensors and unplaced and holds_numbers(table, name) and ids.is_unique)


def _read_long(
    table: Table, when: list[str], found: dict[str, str], step: Step | None
) -> pd.DataFrame:
    value = value_column(table, found, [*when, *found.values()])
    if "quality" in found and (bad := bad_quality(table, found["quality"])).any():
        log.info(f"{table.name}: {bad.sum():,} readings are marked bad in {found['quality']!r}.")
        table = replace(table, cells=table.cells.assign(**{value: table.cells[value].mask(bad)}))
    sensor, ids = table.labels(found["id"])
    if "" in ids:
        raise table.error(np.argmax(sensor == ids.index("")), f"no id in column {found['id']!r}")
    require_at_most(len(ids), MAX_DEVICES, f"ids in {table.name}")
    _refuse_mixed_quantities(table, sensor)
    values = read_values(table, [value])[:, 0]
    moment, times = _distinct(read_times(table, when, sensor))
    sampled = range(0, len(ids), len(ids) // _SAMPLED_SENSORS + 1)
    per_time = len(values) / len(times)
    series = (ticks(times)[moment[sensor == at]] for at in sampled)
    rounds = _rounds(table, times, step or find_step(times, series, per_time, per_time / len(ids)))
    if rounds is not times:
        position, rounds = _distinct(rounds)
        moment = position[moment]
    require_at_most(len(rounds) * len(ids), MAX_READING_CELLS, f"times x sensors in {table.name}")
    present = ~np.isnan(values)
    cell, size = (moment * len(ids) + sensor)[present], len(rounds) * len(ids)
    counts = np.bincount(cell, minlength=size)
    with np.errstate(invalid="ignore"):
        means = np.bincount(cell, values[present], size) / counts
    if rounds is times:
        _note_repeats(table, times, np.unique(np.flatnonzero(counts > 1) // len(ids)))
    return _frame(means.reshape(len(rounds), len(ids)), rounds, ids)


def _refuse_mixed_quantities(table: Table, sensor: Array) -> None:
    for name in (table.plain[word] for word in _QUANTITY if word in table.plain):
        codes, quantities = table.labels(name)
        if pd.Series(codes).groupby(sensor).nunique().max() > 1:
            raise InputError(f"{table.name} mixes {listed(quantities)} in column {name!r}")


def _read_wide(
    table: Table, when: list[str], known: Sequence[str] | None, step: Step | None, rounded: bool
) -> pd.DataFrame:
    times = read_times(table, when, np.zeros(len(table.cells), np.int64))
    ids = _sensor_columns(table, when, known, times)
    values = read_values(table, ids)
    moment, distinct = _distinct(times)
    present = ~np.isnan(values)
    per_time = present.sum() / max(present.any(axis=1).sum(), 1)
    # Sparse rounds that come as a frame are a polling record, not staggered reports.
    fill = per_time / max(present.any(axis=0).sum(), 1) if table.from_file else 1
    sampled = range(0, len(ids), len(ids) // _SAMPLED_SENSORS + 1)
    series = (ticks(times)[present[:, at]] for at in sampled)
    if not (step or rounded):
        step = find_step(distinct, series, per_time, fill)
    rounds = _rounds(table, distinct, step)
    if rounds is distinct:
        _note_repeats(table, distinct, np.flatnonzero(np.bincount(moment) > 1))
    frame = _frame(values, times if distinct is rounds else rounds[moment], ids)
    if not frame.index.is_unique:
        return frame.groupby(level=0).mean()
    return frame if frame.index.is_monotonic_increasing else frame.sort_index()


def _sensor_columns(
    table: Table, when: list[str], known: Sequence[str] | None, times: pd.DatetimeIndex
) -> list[str]:
    """The columns of a wide table that hold readings."""
    placed = set(known or ())
    spare = {*when, *table.find((*TIME_ROLES, "id"), besides=placed).values()}
    names = [name for name in table.names if name not in spare]
    doubtful = [name for name in names if name not in placed]
    unnamed = [name for name in doubtful if name.startswith(UNNAMED)]
    if stray := [name for name in unnamed if name != table.names[0] and holds_numbers(table, name)]:
        raise InputError(
            f"{table.name}: column {table.names.index(stray[0]) + 1} has numbers but no id"
        )
    words = [name for name in doubtful if holds_numbers(table, name) is False]
    if words and times.nunique() < 0.7 * len(times):
        raise InputError(
            f"{table.name} seems to have a row for each reading; name its columns, as in "
            f"{column_option(id=words[0], value='NAME')}"
        )
    if words:
        log.warning(f"{table.name}: left out columns with no numbers: {listed(words)}.")
    spare |= {*unnamed, *words}
    ids = [name for name in names if name not in spare]
    table.refuse_repeated(ids)
    if not ids and table.from_file:
        raise InputError(f"{table.name} has no column of readings beside its times")
    require_at_most(len(times) * len(ids), MAX_READING_CELLS, f"times x sensors in {table.name}")
    return ids


def _distinct(times: pd.DatetimeIndex) -> tuple[Array, pd.DatetimeIndex]:
    """Each time's position among the sorted, distinct times, and those times."""
    order = slice(None) if times.is_monotonic_increasing else times.argsort()
    ordered = ticks(times)[order]
    first = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    position = np.empty(len(times), np.int32)
    position[order] = np.cumsum(first, dtype=np.int32) - 1
    return position, times[order][first]


def _rounds(table: Table, times: pd.DatetimeIndex, step: Step | None) -> pd.DatetimeIndex:
    """The round of each time; `times` itself if nothing moves."""
    if step is None or (rounds := round_times(times, step)).equals(times):
        return times
    cause = "" if table.read.step else "the times are irregular, so "
    log.warning(
        f"{table.name}: {cause}{len(times):,} times were resampled to {rounds.nunique():,} "
        f"rounds of {describe_step(step)}, each the mean of its readings; "
        f"choose the length with {option('step', 'LENGTH')}."
    )
    return rounds


def _note_repeats(table: Table, times: pd.DatetimeIndex, repeated: Array) -> None:
    if len(repeated):
        first = times[repeated[0]]
        advice = f" If clocks went back then, add {option('timezone', 'ZONE')}."
        advice = advice if not times.tz and first.hour < 4 else ""
        log.warning(
            f"{table.name}: {len(repeated):,} times are repeated, first {first}; "
            f"their readings were averaged.{advice}"
        )


def _frame(values: Floats, times: pd.DatetimeIndex, ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(values, times.rename("time"), pd.Index(ids, dtype=str), copy=False)


def _describe(table: Table, frame: pd.DataFrame) -> None:
    missing = np.isnan(frame.to_numpy()).mean()
    if missing == 1:
        raise InputError(f"{table.name} has no readings: every value is missing")
    log.info(
        f"Read {len(frame):,} times for {frame.shape[1]:,} sensors from {table.name}: "
        f"{frame.index[0]} to {frame.index[-1]}, {missing:.1%} missing."
    )
