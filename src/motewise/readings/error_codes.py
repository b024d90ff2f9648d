"""Error codes and impossible values among readings, judged in context: 85 is also a humidity.

A value is an error if it lies well outside the quantity's physical bounds, or if it looks like a
code and lies far from its sensor's ordinary readings. Zero is never a code: machines do stop.
"""

from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.units import FACTS

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)

_LISTED = np.concatenate([*FACTS["error_codes"].values()])
_CODES = np.union1d(_LISTED, _LISTED.astype(np.float32)).tolist()

_PLAIN_CODE = 3000  # a listed code this large, or negative, needs no context to be one
_SHARED_CODE = 100  # an unlisted code is a whole number this large, that several sensors send
_FAR_BELOW = -500
_HUGE, _ABSURD = 1e6, 1e30
OVERSHOOT = 0.1  # of the bounds' width or the readings' size, which calibration may explain
_SAMPLE = 20_000


class Usual(NamedTuple):
    """The range of the ordinary readings of each value's own sensor, and of the whole network."""

    low: Floats
    high: Floats
    """Both are NaN for a sensor that has had none."""
    network: Bounds
    readings: int


def is_listed(values: Floats) -> Bools:
    """Whether each value is a well-known code, whatever its context."""
    least, most = _extremes(values)
    listed = np.zeros(values.shape, bool)
    for code in _CODES[bisect_left(_CODES, least) : bisect_right(_CODES, most)]:
        listed |= values == code
    return listed


def find_placeholders(values: Floats) -> Any:
    """The numbers that a logger writes for no reading, which need no context; False if none is.

    These are the greatest 32-bit floats, and codes such as -999 that stand alone, far below every
    true reading.
    """
    least, most = _extremes(values)
    if least >= _FAR_BELOW and most < _ABSURD:
        return np.False_
    huge = np.abs(values) > _ABSURD
    low = (values < _FAR_BELOW) & ~huge
    return huge | low if is_listed(values[low]).all() and not low.all() else huge


def judge(values: Floats, shared: Bools, usual: Usual, bounds: Bounds) -> Bools:
    """Which values are errors. `shared` marks those that several sensors sent exactly."""
    listed, (least, most) = is_listed(values), usual.network if usual.readings else (0.0, 0.0)
    size, width = max(abs(least), abs(most)), bounds[1] - bounds[0]
    outside = np.maximum(bounds[0] - values, values - bounds[1])
    slack = OVERSHOOT * (width if np.isfinite(width) else size or np.inf)
    errors = (outside > np.where(listed | (values == -1), 0, slack)) | (np.abs(values) > _ABSURD)
    if not usual.readings:
        return errors | listed & ((values < 0) | (values > _PLAIN_CODE))
    errors |= np.abs(values) > max(_HUGE - 1, 1000 * size)
    errors |= shared & _is_round(values) & _is_far(values, least, most)
    if bounds == (0, 100):  # no maker takes a percentage for a code
        return errors
    low, high = np.nan_to_num(usual.low, nan=least), np.nan_to_num(usual.high, nan=most)
    edge = np.clip(values, low, high)
    margin = (np.abs(edge) / 2 + (high - low) / 4) * (1 + 3 / usual.readings)
    margin *= np.where((least <= values) & (values <= most), 3, 1)  # others do read this
    strange = np.abs(values - edge) > margin
    # A positive quantity has little room below, however widely it ranges above.
    strange |= (values < low / 2.5) & (least >= 0)
    return np.asarray(errors | listed & strange)


def is_shared(values: Floats, sensors: Ints) -> Bools:
    """Whether two or more sensors sent each value."""
    senders = np.unique(np.column_stack([values, sensors]), axis=0)[:, 0]
    return np.isin(values, senders[1:][senders[1:] == senders[:-1]])


def find_error_codes(readings: Floats, bounds: Bounds = UNBOUNDED) -> Bools:
    """The errors among one quantity's readings (rounds, sensors), where NaN is no reading."""
    if not _suspects(readings, bounds).any():
        return np.zeros(readings.shape, bool)
    sensors = np.arange(readings.shape[1]).repeat(len(readings))
    return find_error_codes_long(readings.T.ravel(), sensors, bounds).reshape(-1, len(readings)).T


def find_error_codes_long(values: Floats, sensors: Ints, bounds: Bounds = UNBOUNDED) -> Bools:
    """The same for a list of readings in time order, with the number of each one's sensor."""
    errors = _suspects(values, bounds)
    if not len(suspects := errors.nonzero()[0]):
        return errors
    ordinary = np.flatnonzero(np.isfinite(values) & ~errors)
    ordinary = ordinary[np.argsort(sensors[ordinary], kind="stable")]
    owners, (low, high) = sensors[ordinary], np.full((2, len(suspects)), np.nan)
    suspects = suspects[np.argsort(sensors[suspects], kind="stable")]
    senders, starts = np.unique(sensors[suspects], return_index=True)
    for sensor, start, stop in zip(senders, starts, [*starts[1:], None], strict=True):
        rows = ordinary[owners.searchsorted(sensor) : owners.searchsorted(sensor, "right")]
        if len(rows):
            # A rare value is ordinary too if the readings just before or after it lead there.
            after = rows.searchsorted(suspects[start:stop])
            beside = values[rows.take([after - 1, after], mode="clip")]
            least, most = _range(values[rows])
            low[start:stop] = beside.min(axis=0, initial=least)
            high[start:stop] = beside.max(axis=0, initial=most)
    usual = Usual(low, high, _range(values[ordinary]) if len(ordinary) else (0, 0), len(ordinary))
    shared = is_shared(values[suspects], sensors[suspects])
    errors[suspects] = judge(values[suspects], shared, usual, bounds)
    return errors


def _suspects(values: Floats, bounds: Bounds) -> Bools:
    """Every value that may be an error, so that the rest can give the context."""
    suspects = is_listed(values) | (values < bounds[0]) | (values > bounds[1])
    least, most = _extremes(values)
    if max(-least, most) < _SHARED_CODE:
        return suspects
    sample = values.flat[:: values.size // _SAMPLE + 1]
    # Among distinct values a code counts once, however often it was sent.
    distinct = np.unique(sample[np.isfinite(sample) & ~is_listed(sample)])
    if len(distinct):
        quarter = (len(distinct) + 1) // 4
        far = _is_far(values, distinct[quarter], distinct[-1 - quarter])
        suspects[far] |= _is_round(values[far]) | (np.abs(values[far]) >= _HUGE)
    return np.asarray(suspects | (values > _ABSURD) | (values < -_ABSURD))


def _extremes(values: Floats) -> Bounds:
    least = float(np.fmin.reduce(values, axis=None, initial=np.inf))
    return least, float(np.fmax.reduce(values, axis=None, initial=-np.inf))


def _range(values: Floats) -> Bounds:
    least, most = np.quantile(values[:: len(values) // _SAMPLE + 1], [0.005, 0.995])
    return float(least), float(most)


def _is_round(values: Floats) -> Bools:
    return np.asarray((np.abs(values) >= _SHARED_CODE) & (values == np.round(values)))


def _is_far(values: Floats, least: float, most: float) -> Bools:
    margin = 5 * (most - least) + 2 * max(abs(least), abs(most)) or np.inf
    return (values < least - margin) | (values > most + margin)
