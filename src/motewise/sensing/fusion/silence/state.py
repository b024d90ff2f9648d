"""What the center holds about the sensors that report by themselves, from round to round."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.silence.correction import place_in_band
from motewise.sensing.fusion.silence.devices import Devices, Memory
from motewise.sensing.fusion.silence.features import Heard, Trail, follow
from motewise.sensing.fusion.silence.learning import Learnt, learn
from motewise.sensing.fusion.silence.logs import on_grid, unlogged

_EARLY, _GRACE = 0.9, 1.02
"""A heartbeat may come between these shares of its time, since clocks differ."""

_INSIDE, _NARROWEST = 0.999, 1e-12
"""The share of a band that no rounding can put outside it, and the least deadband."""

_NEEDLESS_SPAN, _LOSSY, _WIDENING = 300, 0.008, 0.5
"""At this share of needless reports, intervals move so far toward the edges of their bands."""

_WELL_LEARNT, _FIRST_RELEARNING, _GROWTH = 600, 48, 2
"""Until it has seen so many rounds, the model is learnt anew each time that they have grown so."""


class Silence(NamedTuple):
    """The state before the open round. Nothing in it is ever written to."""

    devices: Devices
    memory: Memory
    """The last reports, as far as the center has heard them."""
    forecasts: Floats
    """(n, 5): what predictors have sent in the open round beside their values; else NaN."""
    time: float
    """Of the last closed round; NaN before the first."""
    learnt: Learnt | None
    trail: Trail | None
    """Both are None if there are only heartbeats."""
    needless: float = np.nan
    """The recent share of reports that came from inside their bands, as after a lost one.

    It is NaN until the first round closes, since that one holds a history's readings.
    """

    def settle(self, time: float, readings: Floats, down: Bools, faulty: Bools) -> "Settled":
        """What a round's `readings` (n) and silences show.

        A sensor that is `down` has no band in this round. One that is `faulty` has sent something
        other than a reading, and has none until its next report.
        """
        memory, sent, own = self.memory, np.isfinite(readings), self.devices.predictor
        middle, half = self.devices.band(time, memory)
        # The wait for a first report starts with the first round.
        last = np.where(sent | faulty | np.isnan(memory.time), time, memory.time)
        overdue = time - last > _GRACE * self.devices.heartbeat
        middle = np.where((down | faulty | overdue) & ~sent, np.nan, middle)
        bounded = ~sent & np.isfinite(middle + half)
        value = np.where(sent | faulty, readings, memory.value)
        memory, forecasts = memory._replace(value=value, time=last), self.forecasts
        if own:
            held = np.outer(own.bands(self.devices.deadband), np.arange(5) == 0)
            news = np.where(np.isnan(forecasts), held, forecasts)
            memory = memory._replace(forecast=np.where(sent[:, None], news, memory.forecast))
            forecasts = forecasts * np.nan
        early = sent & (time - self.memory.time < _EARLY * self.devices.heartbeat)
        needless = self._needless((np.abs(readings - middle) / half)[early & np.isfinite(half)])
        after = Silence(self.devices, memory, forecasts, time, self.learnt, self.trail, needless)
        field = np.full((3, len(sent)), np.nan)
        if self.learnt:
            rows = np.flatnonzero(bounded)
            trail, offsets = self._estimate(time, Heard(readings, middle, half), rows, needless)
            after, field[:, rows] = after._replace(trail=trail), middle[rows] + offsets
        return Settled(after, bounded, overdue, field)

    def _estimate(
        self, time: float, heard: Heard, rows: Ints, needless: float
    ) -> tuple[Trail, Floats]:
        """The next trail, and these sensors' mean, low and high (3, rows) from their middles."""
        learnt, half = self.learnt, heard.half[rows]
        assert learnt and self.trail
        rounds, grouped = (time - self.time) / learnt.step, (one[learnt.groups] for one in heard)
        with np.errstate(invalid="ignore"):
            trail, features = follow(
                learnt.dynamics, self.trail, Heard(*grouped), learnt.waves(time),
                rounds if rounds > 0 else 1,
            )  # fmt: skip
        features = features[np.divmod(learnt.home[rows], learnt.groups.shape[1])]
        places = place_in_band(learnt.weights, features)
        places[1:] += _WIDENING * min(needless / _LOSSY, 1) * ([[-1], [1]] - places[1:])
        # A stock sensor that cannot show a change smaller than its band has not changed at all.
        can_move = bool(self.devices.predictor) | (half >= _INSIDE * learnt.resolution[rows])
        return trail, places * half * can_move

    def _needless(self, jumps: Floats) -> float:
        news = np.count_nonzero(jumps < _INSIDE) - len(jumps) * self.needless
        share = float(self.needless + news / (_NEEDLESS_SPAN + len(jumps)))
        return share if share > 0 else 0.0

    def expecting(self, sensors: Ints, forecasts: Floats) -> "Silence":
        """With the bands, slopes and gains that these predictors have sent in the open round."""
        changed = self.forecasts.copy()
        changed[sensors] = forecasts
        return self._replace(forecasts=changed)

    def retuned(self, devices: Devices) -> "Silence | None":
        """With these deadbands and heartbeats; None if they are too new for what was learnt."""
        is_same = np.array_equal(np.isinf(devices.deadband), np.isinf(self.devices.deadband))
        is_same &= devices.predictor is self.devices.predictor
        return self._replace(devices=_above_zero(devices)) if is_same else None

    def completed(self, rows: Floats) -> Floats:
        """Rows of a time and its reports, with plausible readings in place of the silences."""
        deadband, heartbeat, _ = self.devices
        times, reports, _ = on_grid(rows[:, 0], rows[:, 1:])
        readings = unlogged(times, reports, np.isfinite(deadband), deadband, heartbeat)
        return np.column_stack([times, readings])

    def is_outgrown(self, rounds: int) -> bool:
        """Whether so many rounds of history and reports call for `relearnt`."""
        known = self.learnt.rounds if self.learnt and not self.learnt.weights else _WELL_LEARNT
        return known < _WELL_LEARNT and rounds >= max(_FIRST_RELEARNING, _GROWTH * known)

    def relearnt(self, rows: Floats) -> "Silence":
        """Fitted anew to rows of a time and each sensor's reading."""
        learnt, trail = learn(self.devices, rows[:, 0], rows[:, 1:], is_true=False)
        return self._replace(learnt=learnt, trail=trail)


class Settled(NamedTuple):
    """The open round's result."""

    after: Silence
    """The state once the round closes."""
    bounded: Bools
    """The sensors that are silent, and known to be within their bands."""
    overdue: Bools
    """Those that have missed a heartbeat."""
    field: Floats
    """(3, n): the mean, low and high of the bounded; NaN for the others."""


def start_silence(
    devices: Devices, times: Floats, history: Floats, is_true: bool = True
) -> Silence | None:
    """The state before the last round of `history`, which is open; None if no device has a rule.

    Each sensor's last reading in the history counts as its last report.
    """
    if not np.isfinite(devices[:2]).any():
        return None
    devices = _above_zero(devices)
    learnt, trail = None, None
    if np.isfinite(devices.deadband).any():
        learnt, trail = learn(devices, times[:-1], history[:-1], is_true)
    memory, forecasts = devices.after(times[:-1], history[:-1]), devices.after(times, history)
    time = float(times[-2]) if len(times) > 1 else np.nan
    pending = forecasts.forecast * (1 if len(times) else np.nan)
    return Silence(devices, memory, pending, time, learnt, trail)


def _above_zero(devices: Devices) -> Devices:
    return devices._replace(deadband=np.maximum(devices.deadband, _NARROWEST))
