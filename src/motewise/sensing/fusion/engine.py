"""The fusion center on plain arrays: rounds open, take readings and close."""

from dataclasses import dataclass, field, replace

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.progress import Tracker, silent, track
from motewise.sensing.fusion.faults.stuck import Repeats, beyond_belief
from motewise.sensing.fusion.fitting.learning import clean_record, learn, relearn
from motewise.sensing.fusion.geometry import Patch, cut_patches
from motewise.sensing.fusion.kriging import Kernels, fit_kernels, prior_covariance
from motewise.sensing.fusion.outcome import Outcome, filtered, kriged
from motewise.sensing.fusion.polls.ledger import Ledger
from motewise.sensing.fusion.polls.planning import Offers, plan_polls, poll_problem
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.signs import Signs
from motewise.sensing.fusion.tracking import Track, forecast
from motewise.sensing.fusion.tuning import TUNING

_SKETCHED, _FIRST_POLLS = TUNING.fit.sketched_rounds, TUNING.polls.first


@dataclass
class Engine:
    """The whole state. Its arrays are replaced and never written to, so copies share them."""

    settings: CenterSettings
    positions: Floats
    """(n, 2), centred and of unit extent."""
    patches: tuple[Patch, ...]
    costs: Floats
    pollable: Bools
    ledger: Ledger
    repeats: Repeats
    """As they stood before the open round."""
    signs: Signs
    """Of the readings before the open round."""
    readings: Floats
    """The open round's; NaN where there is none."""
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
    kernels: Kernels | None = None
    """Until then, what the open round's polls are planned on."""
    kernel_readings: int = 0
    _outcome: tuple[Repeats, Outcome] | None = field(default=None, init=False)
    _offers: Offers = field(default_factory=dict, init=False)

    def copy(self) -> "Engine":
        return replace(self)

    def advance(self, time: float, refit: bool = True) -> None:
        """Close the open round, unless it is the one at `time`."""
        if self.time is not None and time > self.time:
            told, elapsed = np.isfinite(self.readings), time - self.time
            self.repeats, outcome = self._settled()
            self.tracks = tuple(forecast(done, time, elapsed) for done in outcome.updates)
            self.ledger, self.signs = self.ledger.closed(told), self.signs.after(self.readings)
            if told.any():
                row = np.concatenate([[self.time], self.readings])
                self.recent = (*self.recent[1 - self.settings.memory :], row)
                self.rounds += 1
            self.time, self.readings = time, np.full(len(told), np.nan)
            self.kernels, self.kernel_readings, self._outcome, self._offers = None, 0, None, {}
            self._keep_learning(time, refit and self.settings.refit)
        self.time = time

    def tell(self, sensors: Ints, values: Floats) -> None:
        """Take readings for the open round; NaN is no answer."""
        answered, ledger = np.isfinite(values), self.ledger
        self.readings, blank = self.readings.copy(), ledger.blank.copy()
        self.readings[sensors[answered]], blank[sensors[~answered]] = values[answered], True
        self.ledger = ledger._replace(sent=ledger.sent | ledger.offered, blank=blank)
        self._outcome = None

    def ask(self, count: int, available: Bools, error: float | None) -> Ints:
        """Up to `count` polls, or fewer if they should bring the RMS error down to `error`."""
        given, ledger, total = np.isfinite(self.readings), self.ledger, len(self.readings)
        free = available & self.pollable & ~(given | ledger.sent)
        pace = max(ledger.pace, count if error is None else 0, 1)
        limit = (self.settings.patience or np.inf) * total / pace
        due = self._due(free, limit, pace, count)
        if not self.tracks:
            self._fit_kernels(given)
        given[due], free[due] = True, False
        stuck = self.repeats.stuck(self.settings.stuck_after)
        appeal = free * ledger.appeal(limit) / self.costs
        appeal[stuck] *= 1e-9
        polls, gains, variance = plan_polls(
            self.patches, self._problem, appeal, given & ~stuck, count - len(due),
            error is not None, self._offers,
        )  # fmt: skip
        if error is not None:
            if self.tracks or self.kernels:
                needed = variance - np.cumsum(gains) + gains > error**2 * total
                # A model that hears nothing never finds out that it is too sure.
                needed[:1] |= not given.any()
                polls = polls[needed]
            if not self.tracks:
                # The error is then judged from this round's readings, so they come in steps.
                known = int(np.count_nonzero(given))
                polls = polls[: max(known // 2, _FIRST_POLLS - known)]
        polls = np.concatenate([due, polls])
        self.ledger = ledger._replace(offered=np.bincount(polls, minlength=total) > 0)
        return polls

    def outcome(self) -> Outcome:
        """The open round's result. Asking for it changes nothing that follows."""
        return self._settled()[1]

    def summary(self) -> Floats:
        """Each sensor's mean, low and high (3, n). One that has reported shows its reading."""
        return np.maximum(self.outcome().summary(self.readings), self.floor())

    def floor(self) -> float:
        """The least that an estimate may be."""
        return self.signs.after(self.readings).floor

    def flags(self) -> Bools:
        """(n, 3): stuck, wild and silent."""
        outcome, told = self.outcome(), np.isfinite(self.readings)
        quiet = (self.ledger.misses >= self.settings.silent_after) & ~told
        return np.column_stack([outcome.stuck, outcome.wild & ~outcome.stuck, quiet])

    def informed(self) -> Bools:
        """The sensors whose estimates show how rough the field is."""
        repeats, outcome = self._settled()
        return np.isfinite(self._snapshot(repeats)) & ~outcome.wild | bool(self.tracks)

    def learn_all(self, now: float, thorough: bool, tracker: Tracker = silent) -> None:
        """Make every patch's model anew from the rounds that are kept."""
        record = clean_record(self.positions, self._rows(), now, self.settings.stuck_after)
        if record is not None:
            tracks = []
            with tracker("Fitting the history", len(self.patches)) as advance:
                for patch in self.patches:
                    tracks.append(learn(self.positions, patch, record, now, thorough))
                    advance(1)
            self.tracks = tuple(tracks)
        self._schedule_fit(thorough)

    def _keep_learning(self, now: float, refit: bool) -> None:
        """Start the models, or renew a few patches' in each round so that no round takes long."""
        is_due, thorough = self.rounds >= self.next_fit, self.rounds >= _SKETCHED
        if not self.tracks:
            if is_due or self.repeats.varied():
                self.learn_all(now, thorough=False)
            return
        if is_due and not self.stale:
            self.stale = len(self.patches)
            self._schedule_fit(thorough)
        if self.stale and (refit or not thorough):
            rows, tracks, shortest = self._rows(), list(self.tracks), self.settings.stuck_after
            for _ in range(1 if thorough else min(self.stale, len(tracks) // 9 + 1)):
                self.stale = index = self.stale - 1
                fresh = relearn(self.positions, self.patches[index], rows, now, shortest, thorough)
                tracks[index] = fresh or tracks[index]
            self.tracks = tuple(tracks)

    def _schedule_fit(self, thorough: bool) -> None:
        """A sketch is soon redone. A fit lasts until much is new, or `memory` turns over."""
        if thorough:
            # A full round of history outweighs several rounds of polls.
            full_rounds = int(np.isfinite(self.history[:, 1:]).sum()) // len(self.positions)
            wait = 2 * self.rounds + 3 * full_rounds
            wait = min(wait, max(self.settings.memory, len(self.history)))
            self.next_fit = max(self.rounds + wait, _SKETCHED)
        else:
            self.next_fit = self.rounds + min(3 * self.rounds + 1, _SKETCHED // 2)

    def _rows(self) -> Floats:
        return np.vstack([self.history, *self.recent])

    def _due(self, free: Bools, limit: float, pace: int, count: int) -> Ints:
        """Polls that do not wait on merit: the overdue, then sensors that may be stuck."""
        due = self.ledger.overdue(free, limit, pace)
        suspect = self.repeats.suspect(self.settings.stuck_after) & free
        suspect[due] = False
        return np.concatenate([due, suspect.nonzero()[0][: count // 2]])[:count]

    def _settled(self) -> tuple[Repeats, Outcome]:
        if self._outcome is None:
            shortest = self.settings.stuck_after
            repeats, _ = self.repeats.after(self.readings[None], shortest)
            if self.tracks:
                stuck = repeats.stuck(shortest)
                outcome = filtered(self.patches, self.tracks, self.readings, stuck)
            else:
                heard, fitted = np.count_nonzero(repeats.length), self.kernel_readings
                kernels = self.kernels if fitted >= 32 and heard < 1.25 * fitted else None
                outcome = kriged(self.positions, self.patches, self._snapshot(repeats), kernels)
            self._outcome = repeats, outcome
        return self._outcome

    def _snapshot(self, repeats: Repeats) -> Floats:
        """The readings to krige from. Earlier rounds' count only while nothing has varied."""
        is_news = repeats.varied() and np.isfinite(self.readings).any()
        return self.readings if is_news else repeats.last

    def _fit_kernels(self, told: Bools) -> None:
        """Refit the kernels that polls are planned on once the readings have grown by a quarter."""
        count = int(np.count_nonzero(told))
        if count >= max(_FIRST_POLLS, 1.25 * self.kernel_readings):
            told = told & ~beyond_belief(self.positions, self.readings[None])[0]
            self.kernels = fit_kernels(self.positions[told], self.readings[told], 4)
            self.kernel_readings, self._offers, self._outcome = count, {}, None

    def _problem(self, index: int) -> tuple[Floats, Floats]:
        patch = self.patches[index]
        if self.tracks:
            return poll_problem(self.tracks[index], patch.core)
        places = self.positions[patch.sensors]
        covariance = prior_covariance(self.kernels, self.kernel_readings, places)
        return covariance, covariance[:, : patch.core]


def start_engine(
    settings: CenterSettings, positions: Floats, times: Floats, history: Floats
) -> Engine:
    """An engine fitted to `history` (rounds, n), whose last round stays open."""
    count = len(positions)
    kept = min(TUNING.fit.most_rounds, max(TUNING.fit.most_cells // count, TUNING.fit.least_kept))
    busy = np.flatnonzero(np.isfinite(history[:-1]).any(axis=1))[-kept:]
    rows = np.ascontiguousarray(np.column_stack([times[busy], history[busy]]))
    repeats, _ = Repeats.none(count).after(rows[:, 1:], settings.stuck_after)
    engine = Engine(
        settings, positions, cut_patches(positions), np.ones(count), np.ones(count, bool),
        Ledger.new(count), repeats, Signs().after(rows[:, 1:]), np.full(count, np.nan), rows,
        rounds=len(rows),
    )  # fmt: skip
    if len(times):
        engine.time, engine.readings = float(times[-1]), history[-1].copy()
        if len(rows):
            engine.learn_all(engine.time, len(rows) >= TUNING.fit.fewest_rounds, track)
    return engine
