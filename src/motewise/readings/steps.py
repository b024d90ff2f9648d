"""How long a round is, and in which round a time falls."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import InputError
from motewise.readings.times import DAY, ascends, ticks

MONTH = "month"
Step = pd.Timedelta | str

_DAY = pd.Timedelta(days=1)
_SECOND = 10**6
_SHORT_SILENCE = 0.1
_LEAST_CHANGES = 30
_OUTAGE_STEPS = 6
_BURST = 10
_SAMPLED_GAPS = 100_000
_USUAL_SECONDS = np.concatenate(
    [
        np.outer([0.001, 0.01, 0.1], [1, 2, 5]).ravel(),
        np.outer([1, 60], [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30]).ravel(),
        3600 * np.array([1, 2, 3, 4, 6, 8, 12, 24, 48, 72, 168, 336]),
    ]
)


def parse_step(text: str) -> Step:
    """The length of a round, from text such as `15min`."""
    if str(text).removeprefix("1").strip() in (MONTH, "mo", "MS", "ME", "M"):
        return MONTH
    spelt = re.sub("d$", "D", str(text))
    try:
        step = pd.Timedelta(spelt if spelt[:1].isdigit() else f"1{spelt}")
    except (ValueError, OverflowError):
        step = pd.Timedelta(0)
    if not step >= pd.Timedelta(milliseconds=1):
        raise InputError(f"step takes a length such as 30s, 15min, 1h, 1d or month, not {text!r}")
    return step


def describe_step(step: Step) -> str:
    """A step as `parse_step` takes it."""
    if isinstance(step, str):
        return step
    units = (("d", 86400_000), ("h", 3600_000), ("min", 60_000), ("s", 1000), ("ms", 1))
    length = round(step.total_seconds() * 1000)
    return next(f"{length // size}{unit}" for unit, size in units if length % size == 0)


def sorted_once(times: pd.DatetimeIndex) -> Array:
    """The distinct `ticks`, in order."""
    moments = ticks(times) if ascends(ticks(times)) else np.sort(ticks(times))
    return np.asarray(moments[np.append(True, moments[1:] != moments[:-1])])


def find_step(times: Array, series: Iterable[Array], per_time: float, fill: float) -> Step | None:
    """The step that sorted, distinct `ticks` need, or None if they are rounds already.

    `series` gives the `ticks` of some sensors' readings. At each time `per_time` sensors report
    on average, which is the share `fill` of them.
    """
    stride = len(times) // _SAMPLED_GAPS + 1
    gaps = times[1::stride] - times[:-1:stride]
    if len(gaps) < 2 or gaps.min() >= 27 * DAY * _SECOND:
        return None
    unit = int(np.gcd.reduce(gaps))
    # Whole hours allow for the long and the short day of daylight saving.
    regular = (
        unit % (3600 * _SECOND) == 0 or np.mean(gaps == unit) >= 0.2 or np.median(gaps) <= 3 * unit
    )
    staggered = (per_time < 1.5 and fill < 0.6) or (fill < 0.05 and unit <= 60 * _SECOND)
    if regular and not staggered:
        return None
    own = [_interval(gap) for times in series if len(gap := np.diff(np.unique(times)))]
    return _usual_step(float(np.median(own or gaps)), unit if regular else 0)


def _interval(gaps: Array) -> float:
    """A sensor's median gap, or the usual gap between its bursts if it sends in bursts."""
    weights = gaps.clip(None, np.quantile(gaps, 0.9))  # an outage counts as one long gap
    by_time = np.quantile(gaps, 0.5, weights=weights, method="inverted_cdf")
    return float(by_time if by_time > _BURST * np.median(gaps) else np.median(gaps))


def step_of_changes(times: Array, series: Iterable[Array]) -> Step | None:
    """As `find_step`, for a log of changes, whose rounds are as short as its shorter silences."""
    gaps = np.concatenate([np.diff(np.unique(moments)) for moments in series])
    unit = int(np.gcd.reduce(np.diff(times), initial=0))
    return _usual_step(np.quantile(gaps, _SHORT_SILENCE), 5 * unit) if len(gaps) else None


def _usual_step(typical: float, grid: float) -> Step | None:
    """The round figure nearest to an interval, unless the times' own `grid` is about as long."""
    if typical > 21 * DAY * _SECOND:
        return MONTH
    nearest = _USUAL_SECONDS[np.abs(np.log(_USUAL_SECONDS * _SECOND / typical)).argmin()]
    step = round(nearest * _SECOND)
    return None if step < 2 * grid else pd.Timedelta(microseconds=step)


def round_times(times: pd.DatetimeIndex, step: Step) -> pd.DatetimeIndex:
    """The round of each time. Readings that cluster, a little early or late, stay together."""
    zone, local = times.tz, times.tz_localize(None) if times.tz else times
    by_calendar = isinstance(step, str) or step >= _DAY
    if isinstance(step, str):
        marks = ticks(local.to_numpy().astype("M8[M]"))
    else:
        length, clock = step // pd.Timedelta(microseconds=1), ticks(local if by_calendar else times)
        # Count from the first midnight, so that weeks start on the record's own weekday.
        first = ticks(times).argmin()
        origin = clock[first] - ticks(local)[first] % (DAY * _SECOND)
        marks = clock - origin
        # In place, since a large file has tens of millions of times.
        marks += _earliest(np.unique(marks[:: len(marks) // _SAMPLED_GAPS + 1]), length)
        marks //= length
        marks *= length
        marks += origin
    rounds = pd.DatetimeIndex(marks.view("M8[us]"), copy=False)
    if zone and by_calendar:
        return rounds.tz_localize(zone, np.ones(len(rounds), bool), "shift_forward")
    return rounds.tz_localize("UTC").tz_convert(zone) if zone else rounds


def _earliest(moments: Array, length: int) -> int:
    """How long before its mark a round begins: half a step before the readings' usual phase."""
    centre = np.exp(2j * np.pi * (moments % length) / length).mean()
    if abs(centre) < 0.5:
        return 0
    phase = (float(np.angle(centre)) / (2 * np.pi) + 0.25) % 1 - 0.25
    return round((0.5 - phase) * length)


def has_outage(rounds: pd.DatetimeIndex) -> bool:
    """Whether rounds mostly follow each other at one step, and somewhere skip several."""
    gaps = np.diff(ticks(rounds))
    return bool(
        len(gaps) and gaps.max() > _OUTAGE_STEPS * np.median(gaps) == _OUTAGE_STEPS * gaps.min()
    )


def unbroken(rounds: pd.DatetimeIndex, most: int) -> pd.DatetimeIndex:
    """The rounds with those in which nobody reported, if that makes no more than `most`."""
    gaps = np.diff(ticks(rounds))
    if not len(gaps) or (gaps % (step := gaps.min())).any() or gaps.sum() / step >= most:
        return rounds
    return pd.date_range(rounds[0], rounds[-1], freq=f"{step}us", unit=rounds.unit)


def logged_on_change(samples: Iterable[tuple[Array, Floats]]) -> bool:
    """Whether series, as times and values, have a report only when the value has moved enough.

    Then no step is much smaller than the usual one, except at a heartbeat, and the steps after the
    longest silences are no larger. Readings taken by the clock, or lost at random, show neither.
    """
    prompt, late = [np.empty(0)], []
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
