"""The fusion center for one quantity, on plain arrays: its state, and the open round's result.

The readings pass through these steps, each in its own module:

    ranges          error codes are dropped
    faults.stuck    so are the readings of stuck sensors
    tracking        each patch screens the rest, updates its Kalman filter and adapts its noise
    outcome         the patches' estimates are joined, and wild sensors get their own

Until there is a model, `spatial` kriges the round alone. `rounds` makes and renews the models.
"""

from copy import copy
from dataclasses import dataclass, field

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.error_codes import Bounds
from motewise.sensing.fusion.coupling import coupled
from motewise.sensing.fusion.faults.drift import drifting, erratic
from motewise.sensing.fusion.faults.extremes import beyond_belief
from motewise.sensing.fusion.faults.stuck import Repeats
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.kalman import summed
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.outcome import Outcome, filtered, kriged
from motewise.sensing.fusion.polls.ledger import Ledger
from motewise.sensing.fusion.polls.planning import Offers, Prospect, prospect
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.silence.devices import Devices
from motewise.sensing.fusion.silence.state import Settled, Silence, start_silence
from motewise.sensing.fusion.spatial.kriging import Kernels
from motewise.sensing.fusion.spatial.snapshot import planning_kernels, prior_covariance
from motewise.sensing.fusion.tracking import Track, blurred, forecast
from motewise.sensing.fusion.tuning import TUNING

FLAGS = ("stuck", "wild", "silent", "error_code", "drift")
_POLLS = TUNING.polls

_SILENT_TURNS = 2
"""A silent sensor's estimate enters the filter once in so many rounds, since its error lasts."""


@dataclass
class Engine:
    """The whole state. Its arrays are replaced and never written to, so copies share them."""

    settings: CenterSettings
    layout: Layout
    stated_bounds: Bounds
    patches: tuple[Patch, ...]
    ledger: Ledger
    repeats: Repeats
    ranges: Ranges
    """These three are as they stood before the open round."""
    received: Floats
    """The open round's values, error codes included; NaN where there is none."""
    history: Floats
    """Rows of a time, in seconds, and each sensor's reading."""
    recent: tuple[Floats, ...] = ()
    time: float | None = None
    rounds: int = 0
    next_fit: int = 1
    stale: int = 0
    """How many patches still await the refit that is under way."""
    tracks: tuple[Track, ...] = ()
    """Empty until earlier rounds have shown some variation."""
    correlation: Floats = field(default_factory=lambda: np.eye(1))
    """Between the levels of the patches."""
    kernels: Kernels | None = None
    """What the open round's polls are planned on while there are no tracks."""
    kernel_readings: int = 0
    silence: Silence | None = None
    """None unless some sensor has a deadband or a heartbeat."""
    offers: Offers = field(default_factory=dict, init=False)
    _priors: dict[int, Prospect] = field(default_factory=dict, init=False)
    _readings: Floats | None = field(default=None, init=False)
    _heard: Settled | None = field(default=None, init=False)
    _outcome: tuple[Repeats, Ranges, Outcome] | None = field(default=None, init=False)

    def copy(self) -> "Engine":
        twin = copy(self)
        twin.offers, twin._priors = {}, {}
        return twin

    @property
    def readings(self) -> Floats:
        """The open round's readings: what was received, without the error codes."""
        if self._readings is None:
            told = np.isfinite(self.received).nonzero()[0]
            self._readings = self.received
            if len(told):
                last, bounds = self.repeats.last, self.stated_bounds
                errors = self.ranges.error_codes(told, self.received[told], last, bounds)
                if np.count_nonzero(errors):
                    self._readings = self.received.copy()
                    self._readings[told[errors]] = np.nan
        return self._readings

    def open(self, time: float, is_real: bool) -> None:
        """Close the open round, if any, and open the one at a later `time`."""
        if self.time is None:
            self.time, self._heard, self._outcome = time, None, None
            return
        elapsed = time - self.time
        told, heard = np.isfinite(self.readings), self._silences()
        self.repeats, self.ranges, outcome = self._settled()
        self.tracks = tuple([forecast(done, time, elapsed) for done in outcome.updates])
        known = told | heard.bounded if heard else told
        self.ledger = self.ledger.closed(known, self._coded(), outcome.surprising & told)
        # Nobody has been silent yet at the time of a forecast.
        self.set_silence(heard.after if heard and is_real else None)
        if np.count_nonzero(told):
            row = np.concatenate([[self.time], self.readings])
            self.recent = (*self.recent[1 - self.settings.memory :], row)
            self.rounds += 1
        self.time, self.kernels, self.kernel_readings = time, None, 0
        self.offers, self._priors = {}, {}
        self.received = self._readings = np.full(len(told), np.nan)

    def tell(self, sensors: Ints, values: Floats) -> None:
        """Take readings for the open round; NaN is no answer."""
        answered, blank = np.isfinite(values), self.ledger.blank
        if np.count_nonzero(answered) < len(values):
            blank = blank.copy()
            blank[sensors[~answered]], sensors, values = True, sensors[answered], values[answered]
        self.received = self.received.copy()
        self.received[sensors] = values
        self.ledger = self.ledger._replace(sent=self.ledger.sent | self.ledger.offered, blank=blank)
        self._readings = self._outcome = self._heard = None

    def set_devices(self, devices: Devices, is_true: bool) -> None:
        """Learn what these devices' silence means. `is_true` if the past was not filled in."""
        rows = self.rows()
        if self.time is not None:
            rows = np.vstack([rows, np.append(self.time, self.readings)])
        self.set_silence(start_silence(devices, rows[:, 0], rows[:, 1:], is_true))

    def set_silence(self, silence: Silence | None) -> None:
        self.silence, self._heard, self._outcome = silence, None, None

    def accounted_for(self) -> Bools:
        """The sensors that have sent a value in the open round, or are silent in their bands."""
        sent, heard = np.isfinite(self.received), self._silences()
        return sent | heard.bounded if heard else sent

    def outcome(self) -> Outcome:
        """The open round's result. Asking for it changes nothing that follows."""
        return self._settled()[2]

    def summary(self) -> Floats:
        """Each sensor's mean, low and high (3, n). One that has reported shows its reading."""
        (low, high), outcome = self.bounds(), self.outcome()
        summary = np.minimum(np.maximum(outcome.summary, low), high)
        if np.count_nonzero(wild := outcome.wild):  # the others' range does not hide a wild one
            last = np.clip(self._settled()[0].last[wild], *self.stated_bounds)
            sides = np.fmin(low, last), np.fmax(high, last)
            summary[:, wild] = np.clip(outcome.summary[:, wild], *sides)
        return summary

    def bounds(self) -> Bounds:
        """The least and greatest that the quantity can be: as stated, or as the readings show."""
        return self._settled()[1].bounds(self.stated_bounds)

    def flags(self) -> Bools:
        """(n, 5): the `FLAGS`. A sensor that sends an error code is wild too."""
        outcome, coded = self.outcome(), self._coded()
        quiet = (self.ledger.misses >= self.settings.silent_after) & np.isnan(self.readings)
        if heard := self._silences():
            quiet = quiet & ~heard.bounded | heard.overdue
        noisy, drift = np.zeros((2, len(coded)), bool)
        for patch, done in zip(self.patches, outcome.updates, strict=False):
            noisy[patch.own] = erratic(done.model)[: patch.core]
            leaving = drifting(done.model, done.trend.level, summed(done.state.mean))
            drift[patch.own] = leaving[: patch.core]
        stuck = outcome.stuck & ~coded
        wild = (outcome.wild | noisy | coded) & ~stuck
        return np.column_stack(
            [stuck, wild, quiet & ~coded, coded, drift & ~(stuck | quiet | coded)]
        )

    def informed(self) -> Bools:
        """The sensors whose estimates show how rough the field is."""
        repeats, _, outcome = self._settled()
        return np.isfinite(self._snapshot(repeats)) & ~outcome.wild | bool(self.tracks)

    def uninformative(self) -> Bools:
        """The sensors whose readings tell nothing of the others: stuck, steady or sending codes."""
        stuck, steady = self.repeats.frozen(self.settings.stuck_after)
        return stuck | steady | (np.isfinite(self.received) ^ np.isfinite(self.readings))

    def prepare_polls(self) -> None:
        """Refit the kernels that polls are planned on, whenever the readings have grown enough."""
        count = 0 if self.tracks else int(np.count_nonzero(np.isfinite(self.readings)))
        if count >= max(_POLLS.first, _POLLS.refit_growth * self.kernel_readings):
            wild = beyond_belief(self.layout, self.readings[None])[0]
            self.kernels = planning_kernels(self.layout, np.where(wild, np.nan, self.readings))
            self.kernel_readings, self._outcome, self._priors = count, None, {}

    def prospect(self, index: int) -> Prospect:
        """What polls in a patch would tell, with or without a model."""
        if self.tracks:
            return prospect(self.tracks[index])
        if index not in self._priors:
            layout = self.layout.take(self.patches[index].sensors)
            covariance = prior_covariance(self.kernels, self.kernel_readings, layout)
            self._priors[index] = Prospect(covariance, np.ones(len(covariance)), None)
        return self._priors[index]

    def rows(self) -> Floats:
        """The rounds that are kept, each as its time and every sensor's reading."""
        if self.silence and self.recent:
            return np.vstack([self.history, self.silence.completed(np.array(self.recent))])
        return np.vstack([self.history, *self.recent])

    def _silences(self) -> Settled | None:
        if self.silence and self.time is not None and self._heard is None:
            coded = np.isfinite(self.received) & np.isnan(self.readings)
            self._heard = self.silence.settle(self.time, self.readings, self.ledger.blank, coded)
        return self._heard

    def _known(self, turns: int = 1) -> Floats:
        """The open round's readings, and the estimates of one bounded sensor in `turns`."""
        if not (heard := self._silences()):
            return self.readings
        is_turn = np.arange(len(heard.bounded)) % turns == self.rounds % turns
        return np.where(heard.bounded & is_turn, heard.field[0], self.readings)

    def _coded(self) -> Bools:
        """The sensors whose latest value was an error code."""
        return (self.ledger.coded | np.isfinite(self.received)) & np.isnan(self.readings)

    def _settled(self) -> tuple[Repeats, Ranges, Outcome]:
        if self._outcome is None:
            readings, shortest = self.readings, self.settings.stuck_after
            repeats, _ = self.repeats.after(readings[None], shortest)
            if self.tracks:
                stuck, steady = repeats.frozen(shortest)
                known, tracks = self._known(_SILENT_TURNS), self.tracks
                if (silent := self._silences()) and silent.bounded.any():
                    margins = np.where(silent.bounded, silent.field[2] - silent.field[1], 0) / 2
                    pairs = zip(tracks, self.patches, strict=True)
                    tracks = tuple(blurred(one, margins[patch.sensors]) for one, patch in pairs)
                if len(tracks) > 1:
                    sound = np.where(stuck | steady, np.nan, known)
                    tracks = coupled(self.patches, tracks, self.correlation, sound)
                outcome = filtered(self.patches, tracks, known, repeats.last, stuck, steady)
            else:
                heard, fitted = np.count_nonzero(repeats.length), self.kernel_readings
                is_fresh = fitted >= _POLLS.reused_readings and heard < _POLLS.refit_growth * fitted
                kernels = self.kernels if is_fresh else None
                outcome = kriged(self.layout, self.patches, self._snapshot(repeats), kernels)
            if silent := self._silences():
                for table in (outcome.field, outcome.summary):
                    np.copyto(table, silent.field, where=silent.bounded)
            believed = np.where(outcome.wild & ~outcome.confirmed, np.nan, readings)
            self._outcome = repeats, self.ranges.after(believed[None]), outcome
        return self._outcome

    def _snapshot(self, repeats: Repeats) -> Floats:
        """The readings to krige from. Earlier rounds' count only while nothing has varied."""
        known = self._known()
        return known if repeats.varied() and np.isfinite(known).any() else repeats.last
