"""What the center holds about the sensors that report by themselves, from round to round."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.rounds import regrid
from motewise.sensing.fusion.send_on_delta.correction import Heard, Recent, follow, place_in_band
from motewise.sensing.fusion.send_on_delta.devices import Devices, Memory
from motewise.sensing.fusion.send_on_delta.learning import ONE_VALUE, Learnt, between_steps, learn
from motewise.sensing.fusion.send_on_delta.logs import LONGEST_SKIP, unlogged
from motewise.sensing.quality.silence import patience

_EARLY = 0.9
"""A heartbeat may come at this share of its time, since clocks differ."""

_INSIDE, _NARROWEST = 0.999, 1e-12
"""The share of a band that no rounding can put outside it, and the least deadband."""

_NEEDLESS_SPAN, _LOSSY, _WIDENING = 300, 0.008, 0.5
"""At this share of needless reports, intervals move so far toward the edges of their bands.

They do so too between rounds, since the network was trained on whole ones.
"""

_PAST_EDGE = 1.5
"""With a loss, intervals are wider by this many times its share, in half-widths."""

_ROUNDING = 1e-6  # steps, by which an interval passes a value that is known exactly
_SIDES = np.array([[-1], [1]])

_WELL_LEARNT, _FIRST_RELEARNING, _GROWTH = 600, 48, 2
"""Until it has seen so many rounds, the model is learnt anew each time that they have grown so."""


class SendOnDelta(NamedTuple):
    """The state before the open round. Nothing in it is ever written to."""

    devices: Devices
    memory: Memory
    """The last reports, as far as the center has heard them."""
    forecasts: Floats
    """(n, 5): what predictors have sent in the open round beside their values; else NaN."""
    time: float
    """Of the last closed round; NaN before the first."""
    learnt: Learnt | None
    recent: Recent | None
    """Both are None if there are only heartbeats."""
    needless: float = np.nan
    """The recent share of reports that came from inside their bands, as after a lost one.

    It is NaN until the first round closes, since that one holds a history's readings.
    """

    @classmethod
    def start(cls, devices: Devices, rows: Floats, is_true: bool) -> "SendOnDelta":
        """The state before the last of `rows`, which hold a time and each sensor's reading.

        Each sensor's last reading in them counts as its last report.
        """
        devices, times, history = _above_zero(devices), rows[:, 0], rows[:, 1:]
        past, learnt, recent = (times[:-1], history[:-1]), None, None
        if np.isfinite(devices.deadband).any():
            learnt, recent = learn(devices, *past, is_true)
        pending = devices.after(times, history).forecast * (1 if len(times) else np.nan)
        time = float(times[-2]) if len(times) > 1 else np.nan
        return cls(devices, devices.after(*past), pending, time, learnt, recent)

    def settle(self, time: float, readings: Floats, down: Bools, faulty: Bools) -> "Silences":
        """What a round's `readings` (n) and silences show.

        A sensor that is `down` has no band in this round. One that is `faulty` has sent something
        other than a reading, and has none until its next report.
        """
        memory, sent, own = self.memory, np.isfinite(readings), self.devices.predictor
        middle, half = self.devices.band(time, memory)
        # The wait for a first report starts with the first round.
        last = np.where(sent | faulty | np.isnan(memory.time), time, memory.time)
        overdue = time - last > patience(self.devices.heartbeat)
        # Where reports get lost, one missed heartbeat is more likely that than a dead device.
        is_lossy = self.devices.loss > 0
        gone = time - last > (1 + is_lossy) * patience(self.devices.heartbeat)
        middle = np.where((down | faulty | gone) & ~sent, np.nan, middle)
        band = middle, half
        if self.learnt:
            middle, half = between_steps(*band, memory.value, self.learnt.resolution)
        bounded = ~sent & np.isfinite(middle + half)
        value = np.where(sent | faulty, readings, memory.value)
        memory, forecasts = memory._replace(value=value, time=last), self.forecasts
        if own:
            held = np.outer(own.bands(self.devices.deadband), np.arange(5) == 0)
            news = np.where(np.isnan(forecasts), held, forecasts)
            memory = memory._replace(forecast=np.where(sent[:, None], news, memory.forecast))
            forecasts = forecasts * np.nan
        early = sent & (time - self.memory.time < _EARLY * self.devices.heartbeat)
        jumps = (np.abs(readings - band[0]) / band[1])[early & np.isfinite(half)]
        surplus = np.count_nonzero(jumps < _INSIDE) - len(jumps) * self.needless
        needless = float(np.fmax(self.needless + surplus / (_NEEDLESS_SPAN + len(jumps)), 0))
        values, recent = np.tile(readings, (3, 1)), self.recent
        if (learnt := self.learnt) and recent:
            heard = Heard(*np.array([readings, middle, half])[:, learnt.groups])
            rounds, rows = (time - self.time) / learnt.step, np.flatnonzero(bounded)
            rounds, half = rounds if rounds > 0 else 1, half[rows]
            recent, features = follow(learnt.dynamics, recent, heard, learnt.waves(time), rounds)
            features = features[np.divmod(learnt.home[rows], learnt.groups.shape[1])]
            places = place_in_band(learnt.weights, features, is_lossy)
            doubt = _WIDENING * max(min(needless / _LOSSY, 1), 1 - rounds)
            margin = doubt * np.maximum(1 - _SIDES * places[1:], 0) + _PAST_EDGE * self.devices.loss
            places[1:] += _SIDES * margin
            step, (centre, edge) = learnt.resolution[rows], (one[rows] for one in band)
            found = middle[rows] + places * half * (is_lossy | (half > ONE_VALUE * step)) - centre
            found[1:] += _SIDES * _ROUNDING * step
            # An interval that reaches the last step inside the band goes on to its edge.
            outward = _SIDES * found[1:]
            is_out = (edge >= _INSIDE * step) & (outward + step >= _INSIDE * edge)
            found[1:] = _SIDES * np.where(is_out, np.maximum(outward, edge), outward)
            values[:, rows] = centre + (found if is_lossy else found.clip(-edge, edge))
        after = SendOnDelta(self.devices, memory, forecasts, time, learnt, recent, needless)
        return Silences(after, bounded, overdue, values)

    def expecting(self, sensors: Ints, forecasts: Floats) -> "SendOnDelta":
        """With the bands, slopes and gains that these predictors have sent in the open round."""
        changed = self.forecasts.copy()
        changed[sensors] = forecasts
        return self._replace(forecasts=changed)

    def retuned(self, devices: Devices) -> "SendOnDelta | None":
        """With these deadbands and heartbeats; None if they are too new for what was learnt."""
        is_same = np.array_equal(np.isinf(devices.deadband), np.isinf(self.devices.deadband))
        is_same &= devices.predictor is self.devices.predictor and bool(devices.loss) == bool(
            self.devices.loss
        )
        return self._replace(devices=_above_zero(devices)) if is_same else None

    def completed(self, rows: Floats) -> Floats:
        """Rows of a time and its reports, with plausible readings in place of the silences."""
        deadband, heartbeat, *_ = self.devices
        times, reports, *_ = regrid(rows[:, 0], rows[:, 1:], LONGEST_SKIP)
        readings = unlogged(times, reports, np.isfinite(deadband), deadband, heartbeat)
        return np.column_stack([times, readings])

    def is_outgrown(self, rounds: int) -> bool:
        """Whether so many rounds of history and reports call for `relearnt`."""
        known = self.learnt.rounds if self.learnt and not self.learnt.weights else _WELL_LEARNT
        return known < _WELL_LEARNT and rounds >= max(_FIRST_RELEARNING, _GROWTH * known)

    def relearnt(self, rows: Floats) -> "SendOnDelta":
        """Fitted anew to rows of a time and each sensor's reading."""
        learnt, recent = learn(self.devices, rows[:, 0], rows[:, 1:], is_true=False)
        return self._replace(learnt=learnt, recent=recent)


class Silences(NamedTuple):
    """The open round's result."""

    after: SendOnDelta | None
    """The state once the round closes."""
    bounded: Bools
    """The sensors that are silent, and known to be within their bands."""
    overdue: Bools
    """Those that have missed a heartbeat."""
    values: Floats
    """(3, n): the mean, low and high of the bounded, and the readings of the others."""


def _above_zero(devices: Devices) -> Devices:
    return devices._replace(deadband=np.maximum(devices.deadband, _NARROWEST))
