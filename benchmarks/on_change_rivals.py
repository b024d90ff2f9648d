"""The simple rivals of `on_change.py`, written apart from the package.

Each takes readings (rounds, sensors), the number of rounds that are history, and the messages
allowed in the later ones. It gives its RMSE there, and how many messages it sent. Its one width is
chosen with hindsight, and everything else on the history.
"""

from itertools import product

import numpy as np
import pandas as pd
from numba import njit

SMOOTHINGS, DAMPINGS, CYCLE_GAINS = (0.1, 0.3, 0.7), (0.5, 0.8, 0.95), (0.0, 1.0)
NEIGHBOURS = (1, 3, 8, 1000)
TUNING_ROUNDS = 1500


@njit
def damped_trend(readings, cycle, width, smoothing, damping):
    """Who sends, and the forecast that both sides hold. Without damping it is a plain deadband."""
    sent, forecast = np.zeros(readings.shape, np.bool_), np.full(readings.shape, np.nan)
    for i in range(readings.shape[1]):
        level, slope, trend, before = np.nan, 0.0, 0.0, np.nan
        for t in range(len(readings)):
            reading = readings[t, i] - cycle[t, i]
            slope *= damping
            level += slope
            forecast[t, i] = level + cycle[t, i]
            if not np.isnan(reading - before):
                trend += smoothing * (reading - before - trend)
            before = reading
            if not (np.isnan(reading) or abs(reading - level) < width):
                sent[t, i], level, slope = True, reading, trend
    return sent, forecast


@njit
def door_points(readings, width):
    """The readings that a swinging door keeps, so that straight lines stay near the others."""
    kept = np.zeros(readings.shape, np.bool_)
    for i in range(readings.shape[1]):
        rows = np.flatnonzero(~np.isnan(readings[:, i]))
        if not len(rows):
            continue
        start, low, high = rows[0], -np.inf, np.inf
        kept[start, i] = kept[rows[-1], i] = True
        for k in range(1, len(rows)):
            t = rows[k]
            if not low <= (readings[t, i] - readings[start, i]) / (t - start) <= high:
                start, low, high = rows[k - 1], -np.inf, np.inf
                kept[start, i] = True
            rise = readings[t, i] - readings[start, i]
            low = max(low, (rise - width) / (t - start))
            high = min(high, (rise + width) / (t - start))
    return kept


def widths_around(count, allowed, readings):
    """Two close widths, of which the first sends more than is `allowed` and the second no more."""
    low, high = np.nanstd(readings) * np.array([1e-5, 30])
    for _ in range(15):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if count(middle) <= allowed else (middle, high)
    return low, high


def rmse(estimate, truth, sent):
    return np.sqrt(np.nanmean(np.where(sent, 0, estimate - truth) ** 2))


def plain_deadband(readings, cut, allowed):
    """Only the RMSE, interpolated between the two nearest widths."""
    readings = np.vstack([pd.DataFrame(readings[:cut]).ffill().to_numpy()[-1], readings[cut:]])

    def play(width):
        sent, held = damped_trend(readings, 0 * np.nan_to_num(readings), width, 0.0, 0.0)
        return sent[1:].sum(), rmse(held[1:], readings[1:], sent[1:])

    widths = widths_around(lambda width: play(width)[0], allowed, readings)
    counts, errors = np.transpose([play(width) for width in widths[::-1]])
    return np.exp(np.interp(np.log(allowed), np.log(counts), np.log(errors)))


def daily_cycle(frame, cut):
    """Each sensor's mean departure from its daily mean, as four harmonics fitted to the history."""
    days = (frame.index - frame.index[0]) / pd.Timedelta("1D")
    if (days[1] - days[0]) > 0.1 or days[cut] < 2:
        return np.zeros(frame.shape)
    angles = 2 * np.pi * np.outer(days, np.arange(1, 5))
    waves = np.hstack([np.sin(angles), np.cos(angles)])
    steps = frame[:cut].diff().fillna(0).to_numpy()[1:]
    return waves @ np.linalg.lstsq(np.diff(waves[:cut], axis=0), steps)[0]


def corrected(readings, cut, cycle, sent, forecast, width):
    """The forecast, moved within its band by one linear regression for all sensors.

    Its 18 inputs are the last two jumps by their age, the neighbours' moves, and the daily cycle.
    """
    rows = np.arange(len(sent))[:, None]
    last = np.maximum.accumulate(sent * rows)
    age = np.maximum(rows - last, 1)

    def at_report(values, when=last):
        return np.take_along_axis(values, when, axis=0)

    jumps = np.nan_to_num((readings - forecast) * sent / width).clip(-3, 3)
    jump, earlier = at_report(jumps), at_report(jumps, at_report(last, np.maximum(last - 1, 0)))
    known = np.where(sent, readings, forecast)
    steps = np.nan_to_num(np.diff(known, axis=0, prepend=np.nan) / width).clip(-3, 3)
    alike = pd.DataFrame(readings[:cut]).diff().corr().fillna(0).to_numpy() - 9 * np.eye(
        len(sent.T)
    )
    ranks = (-alike).argsort(axis=0).argsort(axis=0)
    inputs = [np.sign(jump), np.sign(jump) / age, jump, jump / age, earlier, earlier / age]
    own = steps.cumsum(axis=0)
    for count in NEIGHBOURS:
        weights = ranks < min(count, len(alike) - 1)
        theirs = own @ (weights / weights.sum(axis=0))
        inputs += [np.tanh(theirs - at_report(theirs)), np.diff(theirs, axis=0, prepend=0)]
    inputs += [np.tanh(own - at_report(own)), np.tanh((cycle - at_report(cycle)) / width)]
    inputs += [np.diff(cycle, axis=0, prepend=0) / width, np.ones(sent.shape)]
    inputs, target = np.stack(inputs, axis=-1), (readings - forecast) / width
    fitted = ~sent & np.isfinite(target) & (rows < cut)
    weights = np.linalg.lstsq(inputs[fitted], target[fitted])[0]
    return forecast + width * (inputs @ weights).clip(-1, 1)


def _with_neighbours(frame, cut, allowed, gain, smoothing, damping):
    readings, cycle = frame.to_numpy(), daily_cycle(frame, cut)

    def play(width):
        return damped_trend(readings, gain * cycle, width, smoothing, damping)

    width = widths_around(lambda width: play(width)[0][cut:].sum(), allowed, readings)[1]
    sent, forecast = play(width)
    estimate = corrected(readings, cut, cycle, sent, forecast, width)
    return rmse(estimate[cut:], readings[cut:], sent[cut:]), sent[cut:].sum()


def deadband_with_regression(frame, cut, allowed):
    return _with_neighbours(frame, cut, allowed, 0.0, 0.0, 0.0)


def trend_with_regression(frame, cut, allowed):
    rows = slice(max(cut - TUNING_ROUNDS, 0), cut)
    past, cycle = frame.to_numpy()[rows], daily_cycle(frame, cut)[rows]
    share = allowed / frame[cut:].count().sum()

    def error(choice):
        def play(width):
            return damped_trend(past, choice[0] * cycle, width, *choice[1:])

        counts = lambda width: play(width)[0].sum()  # noqa: E731
        sent, forecast = play(widths_around(counts, share * np.isfinite(past).sum(), past)[1])
        return rmse(forecast, past, sent)

    best = min([(0.0, 0.0, 0.0), *product(CYCLE_GAINS, SMOOTHINGS, DAMPINGS)], key=error)
    return _with_neighbours(frame, cut, allowed, *best)


def swinging_door(frame, cut, allowed):
    """It draws each line only when the line has ended, so it serves a history and no live use."""
    readings = frame.to_numpy()[cut:]
    width = widths_around(lambda width: door_points(readings, width).sum(), allowed, readings)[1]
    kept = door_points(readings, width)
    lines = pd.DataFrame(np.where(kept, readings, np.nan)).interpolate().to_numpy()
    return rmse(lines, readings, kept), kept.sum()
