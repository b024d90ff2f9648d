"""The service's rounds, with no broker in sight.

Each change is stored before it is made in memory, so a call that raises `sqlite3.Error` can
simply be made again, and a new `Rounds` on the same store goes on where this one was.
"""

from collections import deque
from collections.abc import Sequence
from math import inf

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.alerts.rule import AlertState
from motewise.sensing.center.center import FusionCenter
from motewise.service.network import Network
from motewise.service.rounds.clock import Clock, Round
from motewise.service.rounds.devices import Devices
from motewise.service.rounds.intake import Arrival, Intake, Verdict
from motewise.service.rounds.open_round import Hearing, OpenRound
from motewise.service.rounds.polls import Polls
from motewise.service.rounds.refits import TREND_ROUNDS, Refits, Task, tell
from motewise.service.rounds.reports import FLAGS, Report, read_center
from motewise.service.rounds.savings import Savings, Traffic
from motewise.service.rounds.shadow import Shadowed, shadow_round
from motewise.service.settings import ServeSettings
from motewise.service.store.rounds import (
    Keys,
    keep_estimates,
    keep_shadow,
    latest_estimates,
    readings_of,
)
from motewise.service.store.store import Device, Reading, Store


class Rounds:
    """Opens rounds, takes readings, chooses polls and reports estimates."""

    def __init__(
        self, network: Network, store: Store, clock: Clock, settings: ServeSettings, ear: Hearing
    ) -> None:
        self.network, self.polling = network, Polls(network, settings)
        self.intake, self.began = Intake(network, clock, settings), clock.now()
        self._store, self._clock, self._settings, self._ear = store, clock, settings, ear
        self._keys = keys = Keys(store.quantity_keys, store.rows_of(network.ids))
        self.rows = {name: row for row, name in enumerate(network.ids)}
        task = Task(network, store.path, keys, settings.center)
        self.refits = [Refits(task)]
        if settings.listen_only and self.polling.budget:
            self.refits.append(Refits(task._replace(as_polled=True)))
        self.center: FusionCenter | None = None
        self._shadow: FusionCenter | None = None
        self.trend = deque(latest_estimates(store.db, keys, TREND_ROUNDS).items(), TREND_ROUNDS)
        """The closed rounds' times, and their estimates as `latest_estimates` gives them."""
        known = store.devices()
        self.devices = Devices((name, known[name]) for name in network.ids)
        regime = [settings.listen_only, self.polling.budget, settings.error, settings.interval]
        self.savings = Savings(store, [*regime, list(network.fields)])
        self.current = Round(*stored) if (stored := store.fact("round")) else None
        self._first: float = store.fact("first_round") or inf
        self._silent: Bools = np.asarray(self._ongoing("silent").any(axis=0))
        self._alerts = AlertState(
            self._ongoing("alert").ravel(), np.zeros(network.measures.size, int)
        )
        self._reset(is_whole=False)

    @property
    def is_urgent(self) -> bool:
        """Whether a reading that the center has not seen may raise an alert."""
        (low, high), untold = self.network.limits, self._open.untold
        return bool((((untold < low) | (untold > high)).ravel() & ~self._alerts.active).any())

    def open(self, new: Round) -> Report | None:
        """Start a later round. Returns the last word on the one that it closes."""
        report = self.report(final=True)
        shadowed = self._shadowed(report) if report else None
        traffic = shadowed.traffic if shadowed else self._traffic()
        blamed_from = inf if self._ear.polls_refused else self._ear.since
        expired = self.devices.timing_out(new.time - self.polling.timeouts(new.length), blamed_from)
        first, db = min(self._first, new.time), self._store.db
        seen = shadowed.seen if shadowed else ~self.polling.among
        with self._store.transaction():
            self._store.set_devices(expired)
            self._store.set_facts(round=new, first_round=first)
            if report:
                keep_estimates(db, self._keys, report.time, report.estimates, report.sound)
            if self.current and len(self.refits) > 1 and not self._open.polled:
                keep_shadow(db, self.current.time, np.array(self._keys.sensors)[seen].tolist())
            if traffic:
                self.savings.keep(traffic)
        self.devices.update(expired)
        if self.current:
            views = (self._open.readings, np.where(seen, self._open.readings, np.nan))
            for refits, readings in zip(self.refits, views, strict=False):
                refits.round_closed(self.current.time, readings)
        if report:
            summary = np.dstack([report.estimates, report.sound]).astype("f4")
            self.trend.append((report.time, summary))
            self._alerts = self._alerts_after(report.probability, report.sound)
        if traffic:
            self.savings.add(traffic)
        self.current, self._first = new, first
        self._shadow = shadowed.center if shadowed else self._shadow
        self._reset(is_whole=True)
        self._adopt()
        return report

    def tend(self) -> None:
        """Keep the fits going. The first is used at once, later ones from a round's start."""
        if self.current and self.network.ids:
            # An emulator plays the rest of the very file that is the history.
            end = self._first if self._settings.emulated else self.current.time
            for refits in self.refits:
                refits.tend(self.current.time, end)
            self._adopt(only_first=True)

    def take(self, arrivals: Sequence[Arrival], deliveries: int) -> list[Reading]:
        """Store readings, and say what became of each. They are durable when it returns."""
        verdicts, changes = list[Verdict](), dict[str, Device]()
        with self._store.transaction():
            number = self._store.count_deliveries(deliveries)
            for arrival in arrivals:
                name = arrival.payload.sensor
                device = changes.get(name) or self.devices[name]
                verdict = self.intake.judge(arrival, device, self.current, self._first)
                reading = verdict.reading
                # An undated retained value would come again, as good as new, with every start.
                is_stale = reading.status == "retained" and reading.payload.stamp is None
                if is_stale or reading.status == "cached" or self._store.add(reading, number):
                    changes[name] = verdict.device
                else:
                    verdict = Verdict(reading._replace(status="duplicate"), device)
                verdicts.append(verdict)
            self._store.set_devices(changes)
        self.devices.update(changes)
        for verdict, arrival in zip(verdicts, arrivals, strict=True):
            reading = verdict.reading
            is_current = reading.round == self._open.time and reading.status != "duplicate"
            if is_current or (reading.status in ("late", "cached") and not arrival.is_replay):
                self._silent[row := self.rows[reading.payload.sensor]] = False
                self._open.hear(row, verdict)
        return [verdict.reading for verdict in verdicts]

    def polls(self) -> list[str]:
        """The ids to poll now, which are then outstanding. Call it as often as you like."""
        round_, error = self._open, self._settings.error
        if not (self.center and self.current) or round_.done_asking or (error and self._awaiting()):
            return []
        self._tell(self.center, self.current)
        time, now = self.current.time, max(self._clock.now(), self.current.time)
        names = self.polling.choose(self.center, time, now, self.devices, self._ear.gap_end)
        changes = self.devices.polling(names, now)
        with self._store.transaction():
            self._store.set_devices(changes)
        self.devices.update(changes)
        round_.polled += names
        round_.done_asking = not (error and names)
        return names

    def early_report(self) -> Report | None:
        """The estimates, once in a round: as soon as all its polls are answered."""
        round_ = self._open
        if round_.reported or not (round_.polled and round_.done_asking) or self._awaiting():
            return None
        round_.reported = True
        return self.report()

    def report(self, final: bool = False) -> Report | None:
        """The open round's estimates; None until there is a model."""
        if not ((center := self.center) and self.current):
            return None
        network, readings = self.network, self._open.readings.copy()
        self._tell(center, self.current, final)
        self._silent = self._find_silent(self.current)
        estimates, flags, probability = read_center(center, network, self._silent)
        sound = np.isfinite(readings) & ~flags[..., FLAGS.index("error_code")]
        # The alerts' state is kept here, since it must outlast refits and restarts.
        self._alerts = self._alerts._replace(active=self._alerts_after(probability, sound).active)
        alerts = self._alerts.active.reshape(sound.shape)
        waiting, heard = self.devices.column("waiting") > 0, self.devices.column("heard")
        results = (estimates, flags, readings, probability, alerts, waiting, heard)
        return Report(self.current.time, final, network, *results)

    def patience(self) -> Floats:
        """How long each sensor may say nothing before it is silent."""
        length = self.current.length if self.current else inf
        return self.devices.patience(self.network, length, self._settings.center.silent_after)

    def close(self) -> None:
        for refits in self.refits:
            refits.close()

    def _ongoing(self, kind: str) -> Bools:
        query = "SELECT id, quantity FROM events WHERE ended IS NULL AND kind = ?"
        found = set(self._store.db.execute(query, (kind,)))
        network = self.network
        rows = [[(i, q) in found or (i, "") in found for i in network.ids] for q in network.units]
        return np.array(rows, bool)

    def _reset(self, is_whole: bool) -> None:
        time = self.current.time if self.current else inf
        readings = readings_of(self._store.db, self._keys, time)
        polled = np.array(self.network.ids, object)[self.devices.column("polled") >= time].tolist()
        self._open = OpenRound(time, readings, polled, is_whole)
        self._open.done_asking = self._settings.listen_only

    def _awaiting(self) -> bool:
        return any(self.devices[name].waiting for name in self._open.polled)

    def _tell(self, center: FusionCenter, current: Round, final: bool = False) -> None:
        """Readings wait until the center is needed, which spares it an update for each batch."""
        round_, down = self._open, None
        if self.network.on_change.any():
            lost_until = inf if final and self._ear.since == inf else self._ear.gap_end
            unsure = self._silent | ~self.devices.reported_since(lost_until)
            down = self.network.on_change & unsure & np.isnan(round_.readings).all(axis=0)
            down = down if down.any() and (final or not round_.told_down) else None
            round_.told_down |= down is not None
        tell(center, self.network, current.time, round_.untold, down)
        round_.untold.fill(np.nan)

    def _find_silent(self, current: Round) -> Bools:
        """One that was silent stays so until it is heard, whatever outages come between."""
        polled = self.polling.sole & (not self._settings.listen_only)
        overdue = current.time - self.patience()
        since = max(self._first, self._ear.since, self.began)
        after = self._settings.center.silent_after
        return self._silent | self.devices.silent(polled, after, overdue, since)

    def _alerts_after(self, probability: Floats, sound: Bools) -> AlertState:
        readings = np.where(sound, self._open.readings, np.nan).ravel()
        return self._alerts.after(
            probability.ravel(), readings, *self.network.limits.reshape(2, -1)
        )

    def _adopt(self, only_first: bool = False) -> None:
        if not (only_first and self.center) and (fitted := self.refits[0].take()):
            if self.center is None:
                past = {t: np.dstack([r, r, r, np.isfinite(r)]) for t, r in fitted.latest.items()}
                self.trend = deque(sorted((past | dict(self.trend)).items()), TREND_ROUNDS)
            self.center, self._open.untold = fitted.center, self._open.readings.copy()
        for refits in self.refits[1:]:
            if not (only_first and self._shadow) and (fitted := refits.take()):
                self._shadow = fitted.center

    def _traffic(self) -> Traffic | None:
        round_ = self._open
        if self._settings.listen_only or not (round_.is_whole and round_.done_asking):
            return None
        polled = self.devices.column("polled") >= round_.time
        return round_.traffic(self.polling.sole, polled, self._silent)

    def _shadowed(self, report: Report) -> Shadowed | None:
        round_, polling = self._open, self.polling
        # A round that an earlier start polled in says nothing about what polling would save.
        if round_.polled or not (self._shadow and round_.is_whole and report.fresh.any()):
            return None
        return shadow_round(
            self._shadow, self.network, report.time, report.readings, report.sound,
            round_.unasked, polling.among, polling.budget, self._settings.error,
        )  # fmt: skip
