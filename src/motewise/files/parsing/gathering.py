"""Reports, gathered into a row for each round."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats
from motewise._runtime.error_codes import find_error_codes_long
from motewise._runtime.errors import listed
from motewise._runtime.limits import MAX_READING_CELLS, require_at_most
from motewise._runtime.progress import log
from motewise.files.options import option
from motewise.files.parsing.reports import Reports
from motewise.files.parsing.rounds import (
    Step,
    describe_step,
    find_step,
    round_times,
    step_of_changes,
    ticks,
)
from motewise.files.parsing.series import Series
from motewise.files.parsing.table import Table

_DAY = 86_400_000_000
_STRAY_GAP, _REMOTE_GAP, _REMOTE_SHARE = 300 * _DAY, 15 * 365 * _DAY, 0.4
_STRAY_STEPS, _STRAY_SHARE, _LEAST_TIMES = 50, 0.02, 4
_NIGHT_HOURS = 4
_LEAST_CHANGES = 30
_SAMPLED_CELLS = 1_000_000


def without_stray_times(table: Table, reports: Reports) -> Reports:
    """Without the few rows whose year is corrupt, or whose clock had been reset."""
    times = reports.times
    if (
        np.ptp(clock := ticks(times)) < _STRAY_GAP
        or np.abs(np.diff(clock)).max() < _STRAY_GAP
        or (not table.from_file and _ascends(clock))
    ):
        return reports
    position, moments = distinct(times)
    gaps = np.diff(ticks(moments))
    breaks = (gaps >= _STRAY_GAP) & (gaps > _STRAY_STEPS * np.median(gaps))
    stretch = np.concatenate([[0], np.cumsum(breaks)])
    sizes = np.bincount(stretch)
    main = ticks(moments)[stretch == sizes.argmax()]
    remote = np.abs(ticks(moments) - ticks(moments).clip(main[0], main[-1])) > _REMOTE_GAP
    few = sizes <= max(_STRAY_SHARE * len(moments), 1)
    stray = few[stretch] | remote & (sizes <= _REMOTE_SHARE * len(moments))[stretch]
    if len(moments) < _LEAST_TIMES or not 0 < stray.sum() < len(moments) / 2:
        return reports
    rows = stray[position]
    log.warning(
        f"{table.name}: left out {rows.sum():,} rows whose times lie far from all the others, "
        f"first {times[int(rows.argmax())]}."
    )
    return reports.only(~rows)


def logged_on_change(samples: Iterable[tuple[Array, Floats]]) -> bool:
    """Whether series, as times and values, have a report only when the value has moved enough.

    Then no step is much smaller than the usual one, except at a heartbeat, and the steps after the
    longest silences are no larger. Readings taken by the clock, or lost at random, show neither.
    """
    prompt, late = [np.empty(0)], [np.empty(0)]
    for moments, values in samples:
        gaps, steps = np.diff(moments), np.abs(np.diff(values))
        if len(gaps) and (short := gaps < 0.9 * np.quantile(gaps, 0.9)).any():
            usual = max(np.median(steps[short]), np.finfo(np.float32).tiny)
            prompt.append(steps[short] / usual)
            late.append(steps[~short] / usual)
    steps = np.concatenate(prompt)
    return bool(
        len(steps) >= _LEAST_CHANGES
        and np.quantile(steps, 0.05) > 0.35
        and np.median(np.concatenate(late)) < 1.3
    )


def find_rounds(
    table: Table, reports: Reports, step: Step | None, rounded: bool, on_change: bool
) -> tuple[Array, pd.DatetimeIndex]:
    """Each row's round, and the rounds' times. `rounded` rows are known to be rounds already."""
    series = (moments for moments, _ in reports.samples())
    if not (step or rounded):
        times = _sorted_once(reports.times)
        if on_change:
            step = step_of_changes(times, series)
        else:
            step = find_step(times, series, *_density(table, reports, len(times)))
    if step is None or (moved := round_times(reports.times, step)).equals(reports.times):
        moment, rounds = distinct(reports.times)
        _note_repeats(table, rounds, reports, moment)
        return moment, rounds
    moment, rounds = distinct(moved)
    cause = "" if table.read.step else "the times are irregular, so "
    log.warning(
        f"{table.name}: {cause}{len(moment):,} rows were resampled to {len(rounds):,} "
        f"rounds of {describe_step(step)}; choose the length with {option('step', 'LENGTH')}."
    )
    return moment, rounds


def _sorted_once(times: pd.DatetimeIndex) -> Array:
    """The distinct `ticks`, in order."""
    moments = ticks(times) if _ascends(ticks(times)) else np.sort(ticks(times))
    once: Array = moments[np.append(True, moments[1:] != moments[:-1])]
    return once


def _density(table: Table, reports: Reports, times: int) -> tuple[float, float]:
    """How many sensors report at each time on average, and what share of them that is."""
    if reports.groups > 1:
        per_time = len(reports.group) / times
        return per_time, per_time / reports.groups
    present = ~np.isnan(reports.values[:: reports.values.size // _SAMPLED_CELLS + 1])
    per_time = present.sum() / max(present.any(axis=1).sum(), 1)
    # Sparse rounds that come as a wide frame are a polling record, not staggered reports.
    return per_time, per_time / max(present.any(axis=0).sum(), 1) if table.from_file else 1


def gather(
    table: Table, reports: Reports, moment: Array, rounds: int, latest: bool, keep_codes: bool
) -> Floats:
    """(rounds, groups, width): the mean of the readings in each round, or the `latest` of them.

    An error code is never averaged. It stands if its round has nothing else, or if `keep_codes`.
    """
    values, width = reports.values, reports.values.shape[1]
    size = rounds * len(reports.series)
    require_at_most(size, MAX_READING_CELLS, f"times x sensors in {table.name}")
    cell, shape = _cells(moment, reports), (rounds, reports.groups, width)
    if len(cell) * width == size and _ascends(cell, strictly=True):
        return values.reshape(shape)
    if _all_differ(cell):
        placed = np.full((width, rounds * reports.groups), np.nan)
        placed[:, cell] = values.T
        return placed.T.reshape(shape)
    if latest:
        order = np.argsort(ticks(reports.times), kind="stable")
        values, cell = values[order], cell[order]
    present = ~np.isnan(values)
    cell, values = (cell[:, None] * width + np.arange(width))[present], values[present]
    gathered = np.full(size, np.nan)
    gathered[cell] = values
    if not latest and np.count_nonzero(~np.isnan(gathered)) < len(cell):
        codes = _error_codes(reports.series, cell % len(reports.series), values)
        if codes.any():
            marks = listed(f"{code:g}" for code in np.unique(values[codes]))
            log.warning(f"{table.name}: {codes.sum():,} error codes ({marks}) were not averaged.")
        counts = np.bincount(cell, ~codes, size)
        sums = np.bincount(cell, np.where(codes, 0, values), size)
        np.divide(sums, counts, out=gathered, where=counts > 0)
        if keep_codes:
            gathered[cell[codes]] = values[codes]
    return gathered.reshape(shape)


def _cells(moment: Array, reports: Reports) -> Array:
    """Each row's place among all rounds and groups."""
    cell: Array = np.multiply(moment, reports.groups, dtype=np.int32)
    cell += reports.group
    return cell


def _ascends(numbers: Array, strictly: bool = False) -> bool:
    return bool((np.greater if strictly else np.greater_equal)(numbers[1:], numbers[:-1]).all())


def _all_differ(cell: Array) -> bool:
    if _ascends(cell, strictly=True):
        return True
    seen = np.zeros(cell.max() + 1, bool)
    seen[cell] = True
    return int(np.count_nonzero(seen)) == len(cell)


def _error_codes(series: list[Series], column: Array, values: Floats) -> Bools:
    """Which values are error codes, each judged among those of its own quantity and unit."""
    kinds = pd.factorize(pd.Index([f"{one.quantity}\n{one.unit}" for one in series]))[0]
    codes = np.zeros(len(values), bool)
    for kind in range(kinds.max() + 1):
        own = (kinds == kind)[column]
        codes[own] = find_error_codes_long(values[own], column[own])
    return codes


def distinct(times: pd.DatetimeIndex) -> tuple[Array, pd.DatetimeIndex]:
    """Each time's position among the sorted, distinct times, and those times."""
    if not _ascends(moments := ticks(times)):
        position, ordered = pd.factorize(times, sort=True)
        return position, pd.DatetimeIndex(ordered)
    first = np.flatnonzero(np.append(True, moments[1:] != moments[:-1]))
    lengths = np.diff(first, append=len(times))
    return np.arange(len(first), dtype=np.int32).repeat(lengths), times[first]


def _note_repeats(table: Table, times: pd.DatetimeIndex, reports: Reports, moment: Array) -> None:
    groups = reports.groups
    require_at_most(len(times) * groups, MAX_READING_CELLS, f"times x sensors in {table.name}")
    if not _all_differ(cell := _cells(moment, reports)):
        repeated = np.unique(np.flatnonzero(np.bincount(cell) > 1) // groups)
        first = times[repeated[0]]
        advice = f" If clocks went back then, add {option('timezone', 'ZONE')}."
        log.warning(
            f"{table.name}: {len(repeated):,} times are repeated, first {first}; their readings "
            f"were averaged.{advice if not times.tz and first.hour < _NIGHT_HOURS else ''}"
        )
