"""One quantity of a center, with its engine, limits and alerts.

The engine knows only levels, so other kinds of quantity are told to it as levels.

- A counter's level is its rate since the sensor's previous reading. Its estimate is its last
  reading plus what those rates add up to. One that goes down has sent an impossible rate, and
  counts on from its new reading.
- An angle is given whole turns until it lies beside the others. Its estimate is wrapped again, and
  its interval runs on past north, so that it holds the estimate.
- A state stays as it was last read. Until it is read again, its interval holds every state seen.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.error_codes import find_error_codes, is_listed
from motewise.readings.kinds import TURN, to_levels
from motewise.readings.quantities import Kind, Quantity
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.polls.asking import ask
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.limits.estimates import Warnings, probability_outside
from motewise.sensing.limits.excursions import LONE_GAP, MISSED_READINGS, usual_gap
from motewise.sensing.limits.watch import END, FRESH, HOVERS, SIDE, State, alerting, follow
from motewise.sensing.quality.silence import patience

UNMAPPED = (Kind.COUNTER, Kind.STATE)
"""These have no value between the sensors."""

_MISSED_ALERT = 20.0
"""A missed alert weighs as much as this many sensors' usual squared errors."""

_LATE_ENDING = 0.05
"""An alert that ends late weighs this share of a missed one."""

_URGENT = 0.3
"""A sensor this likely to be outside its limits, with no alert, is polled before others."""

_QUIETEST = 0.01
"""The least variance that a sensor is weighed by, as a share of the usual one."""

_PACE_READINGS = 200
_PACE_GROWTH, _PACE_DECAY = 2.0, 0.98
"""One reading changes a sensor's usual gap by at most these factors, so an outage or a burst of
readings hardly does."""

_LIKELY_GAIN = 0.1
"""A counter passes through the values of error codes. Within this share of its last, it has."""

_NOTHING = partial(np.zeros, 0)


@dataclass
class Series:
    """Its arrays are replaced, never written to, like an engine's."""

    quantity: Quantity
    engine: Engine
    limits: Floats
    """(2, n): each sensor's low and high limit; infinite where it has none."""
    earlier: Warnings
    """The warnings from estimates, as they stood before the open round."""
    is_true: bool
    """False if most of the history was logged on change, and has been filled in."""
    delays: Floats = field(default_factory=_NOTHING)
    """Each sensor's `alert_delay`. This and the rest are empty until `recall` is called."""
    standing: Floats = field(default_factory=_NOTHING)
    """What each sensor's readings have shown against its limits."""
    heard: Floats = field(default_factory=_NOTHING)
    """The time of its latest good reading; NaN before the first."""
    latest: Floats = field(default_factory=_NOTHING)
    """That reading."""
    pace: Floats = field(default_factory=_NOTHING)
    """Its usual gap between readings; NaN before the second."""
    counted: Floats = field(default_factory=_NOTHING)
    """(4, n): a counter's mean, low and high before the open round, and their time."""

    @property
    def now(self) -> float:
        """The open round's time in seconds."""
        return self.engine.time or 0.0

    @property
    def rules(self) -> Floats:
        return np.vstack([self.limits, self.delays])

    def recall(self, delays: Floats, sensors: Ints, times: Floats, values: Floats) -> None:
        """Start watching from past good readings, which are in order of time."""
        self.delays, self.standing = delays, np.tile(FRESH, (len(delays), 1))
        self.heard, self.latest, self.pace = np.full((3, len(delays)), np.nan)
        self.heard[sensors], self.latest[sensors] = times, values
        rows_of: Any = pd.Series(sensors).groupby(sensors).indices
        for sensor, rows in rows_of.items():
            self.pace[sensor] = usual_gap(times[rows[-_PACE_READINGS:]])
        self._follow(sensors, times, values)
        self.counted = np.array([self.latest] * 3 + [self.heard])

    def tell(self, rows: Ints, values: Floats, forecasts: Floats | None = None) -> None:
        """Take readings for the open round, and judge each good one at once."""
        if self.quantity.kind == Kind.COUNTER:
            good = self._tell_counter(rows, values)
        else:
            levels = values
            if self.quantity.kind == Kind.ANGLE:
                levels = _unwrapped(values[None], self.engine.summary()[0].mean())[0]
            self.engine.tell(rows, levels, forecasts)
            good = np.isfinite(levels + self.engine.readings[rows])
        rows, values = rows[good], values[good]
        self.heard, self.latest, self.pace = map(np.copy, (self.heard, self.latest, self.pace))
        pace, gap = self.pace[rows], self.now - self.heard[rows]
        changed = np.fmax(np.fmin(gap, _PACE_GROWTH * pace), _PACE_DECAY * pace)
        self.pace[rows] = np.where(gap > 0, changed, pace)
        self.heard[rows] = np.fmax(self.heard[rows], self.now)
        self.latest[rows] = values
        self._follow(rows, self.heard[rows], self.latest[rows])

    def _tell_counter(self, rows: Ints, values: Floats) -> Bools:
        """Give the engine the rates, and say which of the `values` are readings."""
        latest, waited = self.latest[rows], self.now - self.heard[rows]
        codes = is_listed(values) & ~(np.abs(values - latest) < _LIKELY_GAIN * latest)
        rates = np.where(codes, -1, (values - latest) / np.where(waited > 0, waited, np.nan))
        told = np.isfinite(rates) | np.isnan(values)
        self.engine.tell(rows[told], rates[told])
        good, self.counted = np.isfinite(values) & ~codes, self.counted.copy()
        self.counted[:3, rows[good]], self.counted[3, rows[good]] = values[good], self.now
        return np.asarray(good)

    def set_devices(self, devices: Devices) -> None:
        """A counter's deadband says nothing of its rate, so its silence is not relied on."""
        if self.quantity.kind == Kind.COUNTER:
            devices = Devices(np.full(len(devices.deadband), np.inf), devices.heartbeat)
        self.engine.set_devices(devices, self.is_true)

    def summary(self, time: float | None = None) -> Floats:
        """Each sensor's mean, low and high (3, n) as the quantity itself, now or at `time`."""
        engine, kind = self.engine_at(time), self.quantity.kind
        levels = engine.summary()
        if kind == Kind.COUNTER:
            waited = (engine.time or 0.0) - self.counted[3]
            return np.asarray(self.counted[:3] + np.where(waited > 0, levels * waited, 0))
        if kind == Kind.STATE:
            (least, most), sure = engine.ranges.edges, engine.accounted_for()
            ends = np.fmin(least, self.latest), np.fmax(-most, self.latest)
            return np.array([self.latest, *np.where(sure, self.latest, ends)])
        return wrapped(levels) if kind == Kind.ANGLE else levels

    def set_rules(self, rules: Floats) -> None:
        """Take new limits and delays, and judge the latest readings by them."""
        rows = np.flatnonzero((rules != self.rules).any(axis=0) & np.isfinite(self.heard))
        self.limits, self.delays, self.standing = rules[:2], rules[2], self.standing.copy()
        self.standing[rows, HOVERS] = 0
        follow(self.standing, rules, rows, self.heard[rows], self.latest[rows])

    def _follow(self, rows: Ints, times: Floats, values: Floats) -> None:
        if self.has_limits:
            self.standing = self.standing.copy()
            follow(self.standing, self.rules, rows, times, values)

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    @property
    def devices(self) -> Devices:
        never = np.full(len(self.engine.received), np.inf)
        return rule.devices if (rule := self.engine.send_on_delta) else Devices(never, never)

    def advance(self, time: float) -> None:
        if self.has_limits and time > self.now:
            self.earlier = self.warnings()[1]
        if self.quantity.kind == Kind.COUNTER:
            ends = np.insert(self.summary(), 3, self.now, axis=0)
            self.counted = np.where(np.isnan(ends[0]), self.counted, ends)
        self.engine.advance(time)

    def warnings(self) -> tuple[Floats, Warnings]:
        """The model's probability that each sensor is outside, and the warnings that follow.

        An estimate speaks only of a sensor that has been read twice, since before that it is only
        wide. It keeps quiet within the sensor's `alert_delay`.
        """
        readings = np.where(np.isnan(self.engine.readings), np.nan, self.latest)
        probability = probability_outside(self.summary(), readings, *self.limits)
        unread = (self.now - self.heard > self.delays) & (self.pace > 0)
        watched = np.isfinite(self.limits).any(axis=0) & (self.standing[:, SIDE] == 0)
        return probability, self.earlier.after(probability, unread & watched)

    def alerts(self) -> dict[str, Any]:
        """The columns of `FusionCenter.alerts`."""
        probability, (estimated, _) = self.warnings()
        outside = self.standing[:, SIDE] != 0
        state = np.where(self._is_known() & ~estimated, State.INSIDE, State.UNKNOWN)
        return {
            "probability": np.where(outside & np.isnan(self.standing[:, END]), 1, probability),
            "active": alerting(self.standing, self.delays, self.now) | estimated,
            "state": np.where(outside, State.OUTSIDE, state),
            "estimated": estimated,
        }

    def _is_known(self) -> Bools:
        """Who has sent a good reading lately, or is trusted to be silent within its deadband."""
        engine, (deadband, heartbeat, *_) = self.engine, self.devices
        age = (engine.time or 0.0) - self.heard
        fresh = age <= patience(heartbeat, MISSED_READINGS * np.nan_to_num(self.pace, nan=LONE_GAP))
        fresh &= np.isinf(deadband) & (engine.ledger.misses < engine.settings.silent_after)
        coded = (engine.ledger.coded | np.isfinite(engine.received)) & np.isnan(engine.readings)
        lately = fresh | (age <= 0) | engine.silences.bounded & np.isfinite(age)
        return np.asarray(lately & ~coded & ~engine.outcome.stuck)

    def engine_at(self, time: float | None) -> Engine:
        """The engine, or a copy that forecasts a later `time`."""
        if time is None:
            return self.engine
        engine = self.engine.copy()
        engine.advance(time, is_real=False)
        return engine


def past_levels(quantity: Quantity, times: Floats, values: Floats) -> Floats:
    """The levels of a history (rounds, n). Error codes stay as they are, or become negative."""
    if quantity.kind == Kind.ANGLE:
        return _unwrapped(values)
    if quantity.kind != Kind.COUNTER or not len(times):
        return values
    good = np.where(codes := find_error_codes(values, quantity.range), np.nan, values)
    when = np.where(np.isnan(good), np.nan, times[:, None])
    gained, waited = (pd.DataFrame(part).ffill().diff().to_numpy() for part in (good, when))
    return np.where(codes, -1, gained / np.where(waited > 0, waited, np.nan))


def _unwrapped(angles: Floats, near: float = np.nan) -> Floats:
    """Angles (rounds, n) beside each other, and as `near` to a level as whole turns bring them."""
    levels = to_levels(np.where(np.abs(angles) > TURN, np.nan, angles), Kind.ANGLE)
    if np.isfinite(levels + near).any():
        levels += TURN * np.round((near - np.nanmean(levels)) / TURN)
    return levels


def wrapped(summary: Floats) -> Floats:
    """A mean, low and high (3, n) of unwrapped angles."""
    return np.asarray(summary[0] % TURN + (summary - summary[0]).clip(-TURN / 2, TURN / 2))


def measuring(series: Collection[Series]) -> Bools:
    """(quantities, n): who measures what. Until it is heard, a sensor may measure anything."""
    heard = np.array([one.engine.ever_heard() for one in series])
    if len(heard) == 1:
        return heard | True
    return np.asarray(heard | ~heard.any(axis=0) | ~heard.any(axis=1, keepdims=True))


def choose_polls(
    series: Sequence[Series], count: int, available: Bools, costs: Floats,
    errors: Mapping[int, float],
) -> Ints:  # fmt: skip
    """Up to `count` polls, of which at most half are urgent."""
    measures, engines = measuring(series), [one.engine for one in series]
    importance, pressing, urgent = measures.astype(float), [], []
    for q, one in enumerate(series):
        if one.has_limits:
            (risk, variance), ledger = _risk(one), one.engine.ledger
            importance[q] *= 1 + _MISSED_ALERT * risk / np.maximum(variance, _QUIETEST)
            pressing.append(risk * (measures[q] & available & ~ledger.sent) * 0.5**ledger.misses)
    if pressing:
        risks = np.fmax.reduce(pressing)
        rows = np.flatnonzero(risks > _URGENT)
        most = (count + engines[0].rounds % 2) // 2  # an odd poll goes to each purpose in turn
        urgent = sorted(rows[np.argsort(-(risks / costs)[rows], kind="stable")[:most]].tolist())
    return ask(engines, count, available, costs, importance, urgent, errors)


def _risk(series: Series) -> tuple[Floats, Floats]:
    """The expected cost of each standing alert being wrong, and variances over their mean."""
    probability, (_, low, high) = series.warnings()[0], series.engine.summary()
    active = series.earlier.active | alerting(series.standing, series.delays, -np.inf)
    risk = np.where(active, _LATE_ENDING * (1 - probability), probability)
    variance = np.nan_to_num(high - low) ** 2
    return risk * np.isnan(series.engine.readings), variance / (variance.mean() or 1.0)
