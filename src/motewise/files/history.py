"""From one table of readings to a frame of rounds for each of its quantities."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_READING_CELLS, require_at_most
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.columns import READING_ROLES
from motewise.files.parsing.gathering import (
    find_rounds,
    gather,
    logged_on_change,
    without_stray_times,
)
from motewise.files.parsing.matching import match_ids
from motewise.files.parsing.reports import Reports, read_reports
from motewise.files.parsing.rounds import parse_step, unbroken
from motewise.files.parsing.series import UNNAMED_QUANTITY, Series, name_series, usual_unit
from motewise.files.parsing.table import Table
from motewise.files.parsing.units import convert
from motewise.files.source import Source
from motewise.files.vendors.exports import as_plain_table

Quantities = dict[str, pd.DataFrame]

# Rounds with many gaps can look irregular, and must not be resampled a second time.
ROUNDED = "motewise_rounded"
_GUESSED = "motewise_guessed"


def read_history(
    source: Source, known: list[str] | None, read: ReadOptions, keep_codes: bool
) -> Quantities:
    """The table's quantities by name, each with a column for every sensor `known`."""
    step = parse_step(read.step) if read.step else None
    facts = source.attrs if isinstance(source, pd.DataFrame) else {}
    if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
        source = source.rename_axis(None) if "time" in (known or ()) else source
    table = with_index(open_table(source, "readings", READING_ROLES, read))
    rounded = ROUNDED in facts
    if not len(table.cells):
        empty = np.empty((0, len(known or ())))
        name = str(facts.get("quantity", UNNAMED_QUANTITY))
        return {name: _frame(empty, pd.DatetimeIndex([]), known or [], name, facts.get("unit", ""))}
    table = as_plain_table(table, set(known or ()))
    reports = without_stray_times(table, read_reports(table, set(known or ()), keep_codes))
    stated = facts.get("quantity", ""), facts.get("unit", "")
    series = reports.series
    if any(stated) and reports.groups == 1:
        series = [Series(one.id, *stated) for one in series]
    series = name_series(series, set(known or ()))
    # A frame inherits the attrs of the one that it was made from, but an earlier guess may not fit.
    guessed = facts.get(_GUESSED, "on_change" not in facts)
    on_change = facts.get("on_change", table.on_change)
    on_change = on_change or (guessed and logged_on_change(reports.samples()))
    moment, rounds = find_rounds(table, reports, step, rounded, on_change)
    if on_change:
        every = unbroken(rounds, MAX_READING_CELLS // len(series))
        moment, rounds = every.get_indexer(rounds)[moment], every
    reports = replace(reports, series=series)
    values = gather(table, reports, moment, len(rounds), on_change, keep_codes)
    respelt = match_ids(table, [one.id for one in series], known)
    series = [one._replace(id=respelt.get(one.id, one.id)) for one in series]
    ids = known or list(dict.fromkeys(one.id for one in series))
    quantities = _split(table, values, rounds, series, ids)
    outages = _outages(reports, series, rounds[moment]) if table.on_change else {}
    for name, frame in quantities.items():
        frame.attrs |= {"on_change": bool(on_change), _GUESSED: guessed and not on_change}
        if stops := outages.get(name) or facts.get("outages"):
            frame.attrs["outages"] = tuple(stops)
    if table.from_file:
        _describe(table, quantities)
    return quantities


def _split(
    table: Table, values: Floats, rounds: pd.DatetimeIndex, series: list[Series], ids: list[str]
) -> Quantities:
    """Each quantity's columns, in its usual unit and in the order of `ids`."""
    columns: defaultdict[str, list[int]] = defaultdict(list)
    for at, one in enumerate(series):
        columns[one.quantity].append(at)
    cells = len(rounds) * len(ids) * len(columns)
    require_at_most(cells, MAX_READING_CELLS, f"times x sensors in {table.name}")
    place, quantities = {name: at for at, name in enumerate(ids)}, {}
    for name, own in (columns or {UNNAMED_QUANTITY: []}).items():
        unit = usual_unit([series[at] for at in own])
        wide, units = _columns(values, own), np.array([series[at].unit for at in own])
        for other in sorted({*units.tolist()} - {unit, ""}):
            log.info(f"{table.name}: readings in {other} are converted to {unit}.")
            wide[:, units == other] = convert(wide[:, units == other], other, unit)
        places = [place[series[at].id] for at in own]
        quantities[name] = _frame(_placed(wide, places, len(ids)), rounds, ids, name, unit)
    return quantities


def _columns(values: Floats, own: list[int]) -> Floats:
    """(rounds, own) of the (rounds, groups, width) values, with no copy in the usual cases."""
    rounds, groups, width = values.shape
    if own and own == list(range(own[0] % width, groups * width, width)):
        return values[:, :, own[0]]
    flat = values.reshape(rounds, groups * width)
    return flat if len(own) == groups * width else flat[:, own]


def _placed(values: Floats, places: list[int], width: int) -> Floats:
    if places == list(range(width)):
        return values
    if len(set(places)) == len(places):
        placed = np.full((width, len(values)), np.nan)
        placed[places] = values.T
        return placed.T
    # A sensor that changed its unit has two series.
    merged = pd.DataFrame(values.T).groupby(np.array(places, int)).mean()
    return merged.reindex(range(width)).to_numpy().T.copy()


def _outages(
    reports: Reports, series: list[Series], rounds: pd.DatetimeIndex
) -> dict[str, list[tuple[str, pd.Timestamp]]]:
    """By quantity, the ids and rounds in which a log of changes says that there is no value."""
    outages = defaultdict(list)
    rows: Array = np.flatnonzero(np.isnan(reports.values).all(axis=1))
    for group, time in zip(reports.group[rows], rounds[rows], strict=True):
        outages[series[group].quantity].append((series[group].id, time))
    return outages


def _frame(
    values: Floats, times: pd.DatetimeIndex, ids: Sequence[str], quantity: str, unit: str
) -> pd.DataFrame:
    frame = pd.DataFrame(values, times.rename("time"), pd.Index(ids, dtype=str), copy=False)
    frame.attrs = {ROUNDED: True, "quantity": quantity, "unit": unit, "on_change": False}
    return frame


def _describe(table: Table, quantities: Quantities) -> None:
    missing = np.mean([np.isnan(frame.to_numpy()).mean() for frame in quantities.values()])
    if missing == 1:
        raise InputError(f"{table.name} has no readings: every value is missing")
    frame = next(iter(quantities.values()))
    what = "" if UNNAMED_QUANTITY in quantities else f" of {listed(quantities, 8)}"
    gaps = "logged on change" if frame.attrs["on_change"] else f"{missing:.1%} missing"
    log.info(
        f"Read {len(frame):,} times{what} for {frame.shape[1]:,} sensors from {table.name}: "
        f"{frame.index[0]} to {frame.index[-1]}, {gaps}."
    )
