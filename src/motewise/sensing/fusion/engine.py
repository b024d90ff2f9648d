"""The fusion center for one quantity, on plain arrays: its state, and the open round's result.

A round passes through these steps, each in its own module:

    ranges          error codes are dropped
    quality.stuck   so are the readings of stuck sensors
    send_on_delta   a sensor that is silent within its deadband gets a value and a margin
    tracking        each patch gates all those values, updates its filter and adapts its noise
    outcome         the patches' estimates are joined, and wild sensors get their own

So one source answers for each sensor in a round: its reading, or else its silence, or else the
field. Until there is a model, `spatial` kriges the round alone.
"""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.progress import Tracker, silent, track
from motewise.readings.error_codes import Bounds, find_error_codes
from motewise.sensing.fusion.coupling import coupled, patch_correlation
from motewise.sensing.fusion.fitting.fit import (
    FEWEST_ROUNDS,
    SKETCH_READINGS,
    learn,
    training_rounds,
)
from motewise.sensing.fusion.fitting.locating import find_patches
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.outcome import Outcome, filtered, kriged
from motewise.sensing.fusion.polls.ledger import Ledger
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.fusion.send_on_delta.state import SendOnDelta, Silences
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.spatial.kriging import Kernels, planning_kernels, prior_covariance
from motewise.sensing.fusion.tracking import Prospect, Track, forecast, prospect, with_margins
from motewise.sensing.quality.review import Review, review_age, unless_whole_room
from motewise.sensing.quality.spike import outliers
from motewise.sensing.quality.stuck import Repeats
from motewise.sensing.series import Group

FLAGS = ("stuck", "wild", "silent", "error_code", "drift")

_MOST_ROUNDS, _MOST_CELLS, _LEAST_KEPT = 20_000, 2_000_000, 1000  # of history that are kept
_SKETCHED_ROUNDS = 32  # without history, the rounds until the first full fit
_REFIT_ROUNDS, _REFIT_FULL_ROUNDS = 2, 3  # the wait until a refit: a round so far, and a full one
_RENEWAL_ROUNDS = 9  # that a renewal of all the patches' sketches is spread over
FIRST_READINGS = 6  # the fewest that say how much a field varies
_KERNEL_GROWTH = 1.25  # of a first round's readings, at which its kernels are refitted
_SILENT_TURNS = 2  # a silent sensor's value enters the field once in so many rounds, as errors last


@dataclass
class Engine:
    """The whole state. Its arrays are replaced and never written to, so copies share them."""

    settings: CenterSettings
    layout: SensorLayout
    stated_bounds: Bounds
    patches: tuple[Group, ...]
    ledger: Ledger
    repeats: Repeats
    ranges: Ranges
    """These three are as they stood before the open round."""
    received: Floats
    """The open round's values, error codes included; NaN where there is none."""
    history: Floats
    """Rows of a time, in seconds, and each sensor's reading."""
    rounds: int
    recent: tuple[Floats, ...] = ()
    time: float | None = None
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
    send_on_delta: SendOnDelta | None = None
    """None unless some sensor has a deadband or a heartbeat."""
    # The rest only saves work.
    offers: dict[int, Any] = field(default_factory=dict)
    """Each patch's last offer of polls in the open round, with what it was made for."""
    _reviews: dict[int, tuple[int, Review]] = field(default_factory=dict)
    _readings: Floats | None = None
    _silences: Silences | None = None
    _outcome: tuple[Repeats, Ranges, Outcome] | None = None

    @classmethod
    def start(
        cls, settings: CenterSettings, layout: SensorLayout, bounds: Bounds, times: Floats,
        history: Floats, patches: tuple[Group, ...] | None,
    ) -> Self:  # fmt: skip
        """An engine fitted to `history` (rounds, n), whose last round stays open."""
        count = history.shape[1]
        kept = min(_MOST_ROUNDS, max(_MOST_CELLS // count, _LEAST_KEPT))
        busy = np.flatnonzero(np.isfinite(history[:-1]).any(axis=1))[-kept:]
        rows = np.ascontiguousarray(np.column_stack([times[busy], history[busy]]))
        past, ledger = rows[:, 1:], Ledger.new(count)
        believed = past
        if len(rows):
            latest = len(past) - 1 - np.isfinite(past[::-1]).argmax(axis=0)
            past[errors := find_error_codes(past, bounds)] = np.nan
            ledger = ledger._replace(coded=errors[latest, np.arange(count)])
            believed = np.where(outliers(layout, past), np.nan, past)
        patches, ranges = (
            patches or find_patches(layout, believed),
            Ranges.none(count).after(believed),
        )
        repeats, _ = Repeats.none(count).after(past, settings.stuck_after)
        received = history[-1].copy() if len(times) else np.full(count, np.nan)
        engine = cls(
            settings, layout, bounds, patches, ledger, repeats, ranges, received, rows, len(rows),
            time=float(times[-1]) if len(times) else None,
        )  # fmt: skip
        if len(rows):
            engine._learn_all(times[-1], len(rows) >= FEWEST_ROUNDS, track)
        return engine

    def copy(self) -> Self:
        twin = copy(self)
        twin.offers = {}
        return twin

    # What moves the state on.

    def advance(self, time: float, is_real: bool = True) -> None:
        """Open the round at `time`, unless it is open. One that is only forecast gets no fit."""
        if self.time is not None:
            if time <= self.time:
                return
            self._close(self.time, time)
        # Nobody has been silent yet at the time of a forecast.
        refit, rule = is_real and self.settings.refit, self.send_on_delta if is_real else None
        if refit and rule and rule.is_outgrown(self.rounds):
            rule = rule.relearnt(self.rows())
        self.time, is_due = time, self.rounds >= self.next_fit
        self._set_rule(rule)
        if not self.tracks:
            if is_due or self.repeats.varied():
                self._learn_all(time)
        elif is_due and not self.stale and self._is_sparse():
            self._learn_all(time)
        elif is_due or self.stale:
            self._renew(time, refit)

    def tell(self, sensors: Ints, values: Floats, forecasts: Floats | None = None) -> None:
        """Take readings for the open round, and what predictors sent too. NaN is no answer."""
        answered, blank = np.isfinite(values), self.ledger.blank.copy()
        self.received = self.received.copy()
        self.received[sensors[answered]], blank[sensors[~answered]] = values[answered], True
        self.ledger = self.ledger._replace(sent=self.ledger.sent | self.ledger.offered, blank=blank)
        if self.send_on_delta and forecasts is not None:
            self.send_on_delta = self.send_on_delta.expecting(sensors, forecasts)
        self._readings = self._outcome = self._silences = None

    def offer(self, polls: Ints) -> None:
        """Note the latest list of polls."""
        self.ledger = self.ledger._replace(offered=np.bincount(polls, None, len(self.received)) > 0)

    def set_devices(self, devices: Devices, is_true: bool) -> None:
        """Have the sensors report in this way. `is_true` if the history was not filled in."""
        before = self.send_on_delta
        rule = before and before.retuned(devices)
        if not rule and np.isfinite(devices[:2]).any():
            rows = self.rows()
            if self.time is not None:
                rows = np.vstack([rows, np.append(self.time, self.readings)])
            rule = SendOnDelta.start(devices, rows, is_true and not (before and self.recent))
        self._set_rule(rule)

    def prepare_polls(self) -> None:
        """Refit the kernels that polls are planned on, whenever the readings have grown enough."""
        count = 0 if self.tracks else int(np.count_nonzero(np.isfinite(self.readings)))
        if count >= max(FIRST_READINGS, _KERNEL_GROWTH * self.kernel_readings):
            wild = outliers(self.layout, self.readings[None])[0]
            self.kernels = planning_kernels(self.layout, np.where(wild, np.nan, self.readings))
            self.kernel_readings = count

    # What the open round shows. Asking for it changes nothing that follows.

    @property
    def readings(self) -> Floats:
        """The open round's readings: what was received, without the error codes."""
        if self._readings is None:
            self._readings = self.received.copy()
            if len(told := np.isfinite(self.received).nonzero()[0]):
                last, bounds = self.repeats.last, self.stated_bounds
                errors = self.ranges.error_codes(told, self.received[told], last, bounds)
                self._readings[told[errors]] = np.nan
        return self._readings

    @property
    def silences(self) -> Silences:
        """What the silence of sensors that report by themselves shows."""
        if self._silences is None:
            coded, rule = np.isfinite(self.received) & np.isnan(self.readings), self.send_on_delta
            self._silences = Silences(rule, nobody := coded & False, nobody, self.readings[None])
            if rule and self.time is not None:
                self._silences = rule.settle(self.time, self.readings, self.ledger.blank, coded)
        return self._silences

    @property
    def outcome(self) -> Outcome:
        return self._settled()[2]

    def ever_heard(self) -> Bools:
        return (self.repeats.length > 0) | self.ledger.coded | np.isfinite(self.received)

    def accounted_for(self) -> Bools:
        """The sensors that have sent a value in the open round, or are silent in their bands."""
        return np.isfinite(self.received) | self.silences.bounded

    def summary(self) -> Floats:
        """Each sensor's mean, low and high (3, n). One that has reported shows its reading."""
        (low, high), (repeats, _, outcome) = self.bounds(), self._settled()
        if np.count_nonzero(outcome.wild):  # the others' range does not hide a wild reading
            last = np.where(outcome.wild, repeats.last.clip(*self.stated_bounds), np.nan)
            return outcome.summary.clip(np.fmin(low, last), np.fmax(high, last))
        return np.minimum(np.maximum(outcome.summary, low), high)

    def bounds(self) -> Bounds:
        """The least and greatest that the quantity can be: as stated, or as the readings show."""
        return self._settled()[1].bounds(self.stated_bounds)

    def flags(self) -> Bools:
        """(n, 5): the `FLAGS`. A sensor that sends an error code is wild too."""
        outcome, coded, (_, bounded, overdue, _) = self.outcome, self._coded(), self.silences
        unanswered = (self.ledger.misses >= self.settings.silent_after) & np.isnan(self.readings)
        quiet, (noisy, drift) = unanswered & ~bounded | overdue, np.zeros((2, len(coded)), bool)
        stuck = outcome.stuck & ~coded
        for index, (patch, done) in enumerate(zip(self.patches, outcome.updates, strict=False)):
            past, rooms = self._review(index), done.model.layout.floors
            noisy[patch.own] = past.noisy[: patch.core]
            drift[patch.own] = unless_whole_room(past.drifted, rooms)[: patch.core]
        wild = (outcome.wild | noisy | coded) & ~stuck
        return np.column_stack([stuck, wild, quiet & ~coded, coded, drift])

    def informed(self) -> Bools:
        """The sensors whose estimates show how rough the field is."""
        repeats, _, outcome = self._settled()
        return np.isfinite(self._snapshot(repeats)) & ~outcome.wild | bool(self.tracks)

    def uninformative(self) -> Bools:
        """The sensors whose readings tell nothing of the others: stuck, steady or sending codes."""
        stuck, steady = self.repeats.frozen(self.settings.stuck_after)
        return stuck | steady | (np.isfinite(self.received) ^ np.isfinite(self.readings))

    def prospect(self, index: int) -> Prospect:
        """What polls in a patch would tell, with or without a model."""
        if self.tracks:
            return prospect(self.tracks[index])
        layout = self.layout.take(self.patches[index].sensors)
        covariance = prior_covariance(self.kernels, self.kernel_readings, layout)
        return Prospect(covariance, np.ones(len(covariance)))

    def rows(self) -> Floats:
        """The rounds that are kept, each as its time and every sensor's reading."""
        if self.send_on_delta and self.recent:
            return np.vstack([self.history, self.send_on_delta.completed(np.array(self.recent))])
        return np.vstack([self.history, *self.recent])

    def _coded(self) -> Bools:
        """The sensors whose latest value was an error code."""
        return (self.ledger.coded | np.isfinite(self.received)) & np.isnan(self.readings)

    def _review(self, index: int) -> Review:
        """The audit of a patch's past. It is slow, so it is kept, and the patches take turns."""
        age = min(review_age(self.rounds, index), len(self.recent))
        if index not in self._reviews or self._reviews[index][0] != self.rounds - age:
            columns = np.append(0, 1 + self.patches[index].sensors)
            review = Review.of(self.rows()[: -age or None, columns])
            self._reviews = self._reviews | {index: (self.rounds - age, review)}
        return self._reviews[index][1]

    def _settled(self) -> tuple[Repeats, Ranges, Outcome]:
        if self._outcome is None:
            readings, shortest = self.readings, self.settings.stuck_after
            repeats, _ = self.repeats.after(readings[None], shortest)
            _, bounded, _, values = self.silences
            if self.tracks:
                known, tracks = readings, self.tracks
                if np.count_nonzero(bounded):
                    waits = (np.arange(len(bounded)) - self.rounds) % _SILENT_TURNS
                    known = np.where(bounded & (waits > 0), np.nan, values[0])
                    margins = np.where(bounded, values[2] - values[1], 0) / 2
                    pairs = zip(tracks, self.patches, strict=True)
                    tracks = tuple(with_margins(one, margins[at.sensors]) for one, at in pairs)
                stuck, steady = repeats.frozen(shortest, self.ranges.least)
                if len(tracks) > 1:
                    sound = np.where(stuck | steady, np.nan, known)
                    tracks = coupled(self.patches, tracks, self.correlation, sound)
                outcome = filtered(self.patches, tracks, known, repeats.last, stuck, steady)
            else:
                outcome = kriged(self.layout, self.patches, self._snapshot(repeats))
            for table in outcome[:2]:
                np.copyto(table, values, where=bounded)
            believed = np.where(outcome.wild & ~outcome.confirmed, np.nan, readings)
            self._outcome = repeats, self.ranges.after(believed[None]), outcome
        return self._outcome

    def _snapshot(self, repeats: Repeats) -> Floats:
        """The values to krige from. Earlier rounds' count only while nothing has varied."""
        known: Floats = self.silences.values[0]
        return known if repeats.varied() and np.isfinite(known).any() else repeats.last

    # From one round to the next.

    def _close(self, time: float, next_time: float) -> None:
        told, (self.send_on_delta, bounded, *_) = np.isfinite(self.readings), self.silences
        self.repeats, self.ranges, outcome = self._settled()
        self.tracks = tuple(forecast(done, next_time, next_time - time) for done in outcome.updates)
        self.ledger = self.ledger.closed(told | bounded, self._coded(), outcome.surprising & told)
        if np.count_nonzero(told):
            self.recent = (*self.recent[1 - self.settings.memory :], np.append(time, self.readings))
            self.rounds += 1
        self.kernels, self.kernel_readings, self.offers = None, 0, {}
        self.received = self._readings = np.full(len(told), np.nan)

    def _set_rule(self, rule: SendOnDelta | None) -> None:
        self.send_on_delta, self._silences, self._outcome = rule, None, None

    def _learn_all(self, now: float, thorough: bool = False, tracker: Tracker = silent) -> None:
        """Make every patch's model anew. Unless `thorough`, they are only sketched."""
        if data := training_rounds(self.layout, self.rows(), now, self.settings.stuck_after):
            tracks = []
            with tracker("Fitting the history", len(self.patches)) as count:
                for patch in self.patches:
                    tracks.append(learn(data, patch.sensors, now, thorough))
                    count(1)
            self.tracks = tuple(tracks)
            self.correlation = patch_correlation(self.patches, data.typical)
        self._plan_fit(thorough)

    def _is_sparse(self) -> bool:
        """Whether the patches have too few readings to be learnt one by one."""
        counts = self.repeats.repeats + self.repeats.changes + (self.repeats.length > 0)
        return bool(counts.sum() < 2 * SKETCH_READINGS * (len(self.patches) - 1))

    def _renew(self, now: float, refit: bool) -> None:
        """Renew a few patches' models in each round, so that no round takes long."""
        thorough, tracks = self.rounds >= _SKETCHED_ROUNDS, list(self.tracks)
        if not self.stale:
            self.stale = len(tracks)
            self.correlation = patch_correlation(self.patches, self.rows()[:, 1:])
            self._plan_fit(thorough)
        if thorough and not refit:
            return
        rows = self.rows()
        for _ in range(1 if thorough else min(self.stale, len(tracks) // _RENEWAL_ROUNDS + 1)):
            self.stale -= 1
            sensors = self.patches[self.stale].sensors
            layout, own = self.layout.take(sensors), rows[:, np.append(0, 1 + sensors)]
            if data := training_rounds(layout, own, now, self.settings.stuck_after):
                tracks[self.stale] = learn(data, np.arange(len(sensors)), now, thorough)
        self.tracks = tuple(tracks)

    def _plan_fit(self, thorough: bool) -> None:
        """A sketch is soon redone. A fit lasts until much is new, or the `memory` turns over."""
        rounds, history = self.rounds, self.history[:, 1:]
        self.next_fit = rounds + min(3 * rounds + 1, _SKETCHED_ROUNDS // 2)
        if thorough:  # a full round of history outweighs several rounds of polls
            full_rounds = int(np.isfinite(history).sum()) // history.shape[1]
            wait = _REFIT_ROUNDS * rounds + _REFIT_FULL_ROUNDS * full_rounds
            wait = min(wait, max(self.settings.memory, len(history)))
            self.next_fit = max(rounds + wait, _SKETCHED_ROUNDS)
