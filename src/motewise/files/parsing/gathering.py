"""Reports, gathered into a row for each round."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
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
from motewise.files.parsing.table import Table

_STRAY_GAP = np.timedelta64(300, "D")
_STRAY_STEPS, _STRAY_SHARE, _LEAST_TIMES = 50, 0.02, 4
_NIGHT_HOURS = 4
_LEAST_CHANGES = 30


def without_stray_times(table: Table, reports: Reports) -> Reports:
    """Without the few rows whose year is corrupt, or whose clock had been reset."""
    times = reports.times
    if times.max() - times.min() < _STRAY_GAP or (
        not table.from_file and times.is_monotonic_increasing
    ):
        return reports
    position, moments = distinct(times)
    gaps = np.diff(ticks(moments)).astype("m8[us]")
    breaks = (gaps >= _STRAY_GAP) & (gaps > _STRAY_STEPS * np.median(gaps))
    stretch = np.concatenate([[0], np.cumsum(breaks)])
    stray = (np.bincount(stretch) <= max(_STRAY_SHARE * len(moments), 1))[stretch]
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
    moment, times = distinct(reports.times)
    series = (moments for moments, _ in reports.samples())
    if on_change and not (step or rounded):
        step = step_of_changes(times, series)
    elif not (step or rounded):
        if reports.groups > 1:
            per_time = len(moment) / len(times)
            fill = per_time / reports.groups
        else:
            present = ~np.isnan(reports.values)
            per_time = present.sum() / max(present.any(axis=1).sum(), 1)
            # Sparse rounds that come as a wide frame are a polling record, not staggered reports.
            fill = per_time / max(present.any(axis=0).sum(), 1) if table.from_file else 1
        step = find_step(times, series, per_time, fill)
    if step is None or (rounds := round_times(times, step)).equals(times):
        _note_repeats(
            table, times, moment * np.int64(reports.groups) + reports.group, reports.groups
        )
        return moment, times
    cause = "" if table.read.step else "the times are irregular, so "
    log.warning(
        f"{table.name}: {cause}{len(times):,} times were resampled to {rounds.nunique():,} "
        f"rounds of {describe_step(step)}; choose the length with {option('step', 'LENGTH')}."
    )
    position, rounds = distinct(rounds)
    return position[moment], rounds


def gather(table: Table, reports: Reports, moment: Array, rounds: int, latest: bool) -> Floats:
    """(rounds, series): the mean of the readings in each round, or the `latest` of them."""
    values, width = reports.values, reports.values.shape[1]
    size = rounds * len(reports.series)
    require_at_most(size, MAX_READING_CELLS, f"times x sensors in {table.name}")
    cell = moment * np.int64(reports.groups) + reports.group
    if len(cell) * width == size and (cell[1:] > cell[:-1]).all():
        return values.reshape(rounds, len(reports.series))
    if latest:
        order = np.argsort(ticks(reports.times), kind="stable")
        values, cell = values[order], cell[order]
    present = ~np.isnan(values)
    cell, values = (cell[:, None] * width + np.arange(width))[present], values[present]
    counts = np.bincount(cell, minlength=size)
    if latest or counts.max(initial=0) <= 1:
        gathered = np.full(size, np.nan)
        gathered[cell] = values
    else:
        with np.errstate(invalid="ignore"):
            gathered = np.bincount(cell, values, size) / counts
    return gathered.reshape(rounds, len(reports.series))


def distinct(times: pd.DatetimeIndex) -> tuple[Array, pd.DatetimeIndex]:
    """Each time's position among the sorted, distinct times, and those times."""
    if not times.is_monotonic_increasing:
        position, ordered = pd.factorize(times, sort=True)
        return position, pd.DatetimeIndex(ordered)
    moments = ticks(times)
    first = np.concatenate([[True], moments[1:] != moments[:-1]])
    return np.cumsum(first, dtype=np.int32) - 1, times[first]


def _note_repeats(table: Table, times: pd.DatetimeIndex, cell: Array, groups: int) -> None:
    if (cell[1:] > cell[:-1]).all():
        return
    require_at_most(len(times) * groups, MAX_READING_CELLS, f"times x sensors in {table.name}")
    if len(repeated := np.unique(np.flatnonzero(np.bincount(cell) > 1) // groups)):
        first = times[repeated[0]]
        advice = f" If clocks went back then, add {option('timezone', 'ZONE')}."
        log.warning(
            f"{table.name}: {len(repeated):,} times are repeated, first {first}; their readings "
            f"were averaged.{advice if not times.tz and first.hour < _NIGHT_HOURS else ''}"
        )
