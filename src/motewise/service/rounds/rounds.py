"""The service's rounds, with no broker in sight.

Each change is stored before it is made in memory, so a call that raises `sqlite3.Error` can
simply be made again, and new `LiveRounds` on the same store go on where these were.
"""

from collections import deque
from math import inf, nan

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.limits.estimates import CALM_BELOW, RAISE_ABOVE, probability_outside
from motewise.sensing.limits.watch import State
from motewise.sensing.quality.fault import LEAST_RUN
from motewise.sensing.quality.silence import patience
from motewise.service.alarms import Alarms
from motewise.service.context import Context, Part
from motewise.service.network import ServedNetwork
from motewise.service.rounds.clock import Round
from motewise.service.rounds.intake import Device, DeviceStates, Intake
from motewise.service.rounds.polls import Polls
from motewise.service.rounds.refits import Refits, moment, tell
from motewise.service.rounds.reports import FLAGS, Report
from motewise.service.rounds.savings import MESSAGES_OF_A_POLL, MessageTraffic, Savings
from motewise.service.store import Reading

_TREND_ROUNDS = 96

_LISTED_GAP_SECONDS = 3600.0
"""Zigbee sensors report on change, in bursts, and usually once an hour if nothing changes."""

_SHORTEST_GAP_SECONDS = 60.0
"""In longer rounds, a watched sensor's gaps count as at least this, as readings come in bursts."""


class LiveRounds(Part):
    """Opens rounds, takes readings, chooses polls and reports estimates.

    Arrays are (quantities, sensors), or else (sensors).
    """

    _done_asking: bool
    _reported: bool

    def __init__(self, context: Context, network: ServedNetwork) -> None:
        super().__init__(context)
        settings, store, ongoing = self.settings, self.store, self.journal.ongoing
        self.network, self._intake = network, Intake(context, network)
        self.polling, self.devices = Polls(network, settings), DeviceStates(store.db, network.ids)
        self.refits = [Refits(context, network, as_polled=False)]
        """A service that only listens has a second center, which shows what polling would do."""
        if settings.listen_only and self.polling.budget:
            self.refits.append(Refits(context, network, as_polled=True))
        self.trend = deque(store.summaries(_TREND_ROUNDS).items(), _TREND_ROUNDS)
        regime = [settings.listen_only, self.polling.budget, settings.error, settings.interval]
        self.savings, self.began = Savings(store, [*regime, list(network.fields)]), self.clock.now()
        self.current = Round(*stored) if (stored := store.fact("round")) else None
        self._first: float = store.fact("first_round") or inf
        self._silent = np.array([("silent", i, "") in ongoing for i in network.ids], bool)
        self.alarms, self._wild_for = Alarms(context, network), np.zeros(network.measures.shape)
        self.doubted = network.unproven & network.measures
        """Where a device is not known to keep its rule, so that its silence says nothing."""
        self._is_forecast = np.zeros(network.measures.shape, bool)
        """Where the center in use has a predictor's last report."""
        self._reset(is_whole=False)

    @property
    def center(self) -> FusionCenter | None:
        return self.refits[0].center

    def open(self, new: Round) -> Report | None:
        """Start a later round. Returns the last word on the one that it closes."""
        report, polling, store = self.report(final=True), self.polling, self.store
        shadow, seen, traffic = None, ~polling.among, None
        second = self.refits[1] if self.refits[1:] else None
        # A round that began before this start says nothing about what polling saves.
        if self._is_whole and self._done_asking and not self.settings.listen_only:
            traffic = self._traffic()
        elif self._is_whole and report and second and second.center and report.marks["fresh"].any():
            shadow = second.center.copy()
            seen = polling.rehearse(shadow, self._time, self._readings)
            traffic = self._rehearsed(shadow, seen, report)
        # Polls from before an outage, and those that the broker refused, are nobody's fault.
        blamed_from = inf if polling.are_refused else self.clock.listening_since
        expired = {
            name: d._replace(waiting=False, unanswered=d.unanswered + (d.polled >= blamed_from))
            for (name, d), timeout in zip(
                self.devices.items(), polling.timeouts(new.length).tolist(), strict=True
            )
            if d.waiting and d.polled <= new.time - timeout
        }
        first = min(self._first, new.time)
        with store.db as db:
            store.set_facts(round=new, first_round=first)
            if report:
                store.keep_estimates(report.time, report.summary)
            if self.current and second and not self._polled:
                sensors = np.array(store.keys.sensors, "<i4")[seen].tobytes()
                db.execute("REPLACE INTO shadow VALUES (?, ?)", (self._time, sensors))
            if traffic:
                self.savings.keep(traffic)
            self.devices.commit(expired)
        views = self._readings, np.where(seen, self._readings, nan)
        for refits, readings in zip(self.refits, views, strict=False):
            refits.round_closed(self._time, readings)
        if report:
            self._wild_for = (self._wild_for + report.marks["fresh"]) * report.marks["wild"]
            self.trend.append((report.time, report.summary.astype("f4")))
        if traffic:
            self.savings.append(traffic)
        if second and shadow:
            second.center = shadow
        self.current, self._first = new, first
        self._reset(is_whole=True)
        self._adopt(may_replace=True)
        return report

    def tend(self) -> None:
        """Keep the fits going. The first is used at once, later ones from a round's start."""
        if self.current and self.network.ids:
            for refits in self.refits:
                # An emulator plays the rest of the very file that is the history.
                refits.start(self._time, self._first if self.clock.topic else self._time)
            self._adopt(may_replace=False)

    def take(self, arrivals: list[Reading], deliveries: int) -> list[Reading]:
        """Store readings, and give each its time and status. They are durable when it returns."""
        readings, changes = [], dict[str, Device]()
        with self.store.db:
            number = self.store.count_deliveries(deliveries)
            for reading in arrivals:
                device = changes.get(name := reading.sensor) or self.devices[name]
                reading, device = self._intake.judge(reading, device, self.current, self._first)
                # An undated retained value would come again, as good as new, with every start.
                is_stale = reading.status == "retained" and reading.payload.stamp is None
                if (
                    is_stale
                    or reading.status in ("cached", "replayed")
                    or self.store.add(reading, number)
                ):
                    changes[name] = device
                else:
                    reading = reading._replace(status="duplicate", round=None)
                readings.append(reading)
            self.store.set_facts(judged=self.alarms.row)
            self.devices.commit(changes)
        for name, _, payload, _, time, status, in_round, is_answer in readings:
            if in_round == self._time or status in ("late", "cached"):
                self._silent[row := self.network.rows[name]] = False
                (self._answers if is_answer else self._unasked)[row] += 1
                for at, value in enumerate(payload.values if in_round == self._time else ()):
                    if value == value and time >= self._times[at, row]:
                        self._readings[at, row] = self._untold[at, row] = value
                        self._times[at, row] = time
                        if payload.report:
                            self._reports[at][name] = payload.report
        return readings

    def watch(self) -> None:
        """Judge what has been stored against the limits, and find the sensors that are unknown."""
        self.alarms.judge()
        polling, devices, is_emulated = self.polling, self.devices, bool(self.clock.topic)
        length = self.current.length if self.current else inf
        usual = self._usual_quiet(length if is_emulated else min(length, _SHORTEST_GAP_SECONDS))
        beats = self.network.heartbeats + (length if is_emulated else 0)
        beats[self.alarms.marked("rule") & self.network.unproven] = nan
        is_polling = self.center and self.clock.listening_since < inf and not polling.are_refused
        may_wait = polling.sole & (devices.column("unanswered") == 0) & np.isnan(beats)
        may_wait &= bool(is_polling) and not self.settings.listen_only
        vouched = np.array([device.heard if device.cache else -inf for device in devices.values()])
        self.alarms.tend(patience(beats, usual), vouched, may_wait)

    def polls(self) -> list[str]:
        """The ids to poll now, which are then outstanding. Call it as often as you like."""
        error, center = self.settings.error, self.center
        if not center or self._done_asking or (error and self._awaiting()):
            return []
        self._tell(center)
        now = max(self.clock.now(), self._time)
        due, spent = self.alarms.overdue.any(axis=0), self.store.downlinks(now)
        gap_end = self.clock.gap_end
        names = self.polling.choose(center, self._time, now, self.devices, gap_end, spent, due)
        if self.gateway.layout.downlinks:
            self.store.count_downlinks(names, now)
        self.devices.commit({n: self.devices[n]._replace(polled=now, waiting=True) for n in names})
        self._polled += names
        self._done_asking = not (error and names)
        return names

    def early_report(self) -> Report | None:
        """The estimates, once in a round: as soon as all its polls are answered."""
        if self._reported or not (self._polled and self._done_asking) or self._awaiting():
            return None
        self._reported = True
        return self.report()

    def report(self, final: bool = False) -> Report | None:
        """The open round's estimates; None until there is a model."""
        if not (center := self.center):
            return None
        self.watch()
        self._tell(center, final)
        network, column, names = self.network, self.devices.column, self.network.units
        # One that was silent stays so until it is heard, whatever outages come between.
        since = max(self._first, self.clock.listening_since, self.began)
        self._silent |= np.where(
            self.polling.sole & (not self.settings.listen_only),
            column("unanswered") >= self.settings.center.silent_after,
            np.maximum(heard := column("heard"), since) < self._time - self.patience(),
        )
        estimates = np.array([center.estimate(quantity=name) for name in names], float)
        estimates[~network.measures] = nan
        flags = [center.flags(quantity=name)[list(FLAGS)] for name in names]
        marks = {"fresh": np.isfinite(self._readings)}
        marks.update(
            zip(FLAGS, np.transpose(flags, (2, 0, 1)) & network.measures, strict=True),
            silent=self._silent & network.measures,
        )
        readings = np.where(marks["error_code"], nan, self._readings)
        self._outrank(estimates, readings, marks)
        waiting, heard = column("waiting") > 0, np.where(heard > -inf, heard, nan)
        is_lasting = (self._wild_for >= LEAST_RUN) | self.alarms.marked("wild")
        results = estimates, marks, is_lasting, self._readings.copy(), waiting, heard
        return Report(self._time, final, network, center.copy(), tuple(self.trend), *results)

    def patience(self) -> Floats:
        """How long each sensor may say nothing before it is silent."""
        length = self.current.length if self.current else inf
        return patience(np.fmin.reduce(self.network.heartbeats) + length, self._usual_quiet(length))

    def close(self) -> None:
        for refits in self.refits:
            refits.close()

    def _usual_quiet(self, shortest_gap: float) -> Floats:
        """How long each sensor may say nothing if it has no heartbeat."""
        gaps = self.devices.column("gap")
        usual = np.where(gaps > 0, gaps, np.median(gaps[gaps > 0]) if gaps.any() else inf)
        usual = np.where(self.network.listed, np.maximum(gaps, _LISTED_GAP_SECONDS), usual)
        return self.settings.center.silent_after * np.maximum(usual, shortest_gap)

    def _outrank(self, estimates: Floats, readings: Floats, marks: dict[str, Bools]) -> None:
        """Put what the readings say above the model's word.

        A sensor that was last read outside shows that reading. Being outside explains why it, and
        the others in its zone, are unlike their neighbours. An estimate warns only of a sensor
        whose last reading is overdue by its own habit, or answered a poll of an earlier round.
        """
        network, alarms, latest = self.network, self.alarms, self.alarms.latest
        last = np.where((latest.state == State.OUTSIDE) & np.isnan(readings), latest.value, nan)
        mean, low, high = np.moveaxis(estimates, -1, 0)
        mean[:] = np.where(np.isnan(last), mean, last)
        low[:], high[:] = np.fmin(low, last), np.fmax(high, last)
        summary, limits = estimates.reshape(-1, 3).T, network.limits.reshape(2, -1)
        probability = probability_outside(summary, readings.ravel(), *limits).reshape(mean.shape)

        explained, zones = alarms.restless().any(axis=0), np.array(network.zones)
        explained |= np.isin(zones, zones[explained]) & (zones != "")
        marks["drift"] &= ~explained
        marks["wild"] &= ~explained | marks["error_code"]
        marks.update(
            {kind: alarms.marked(kind) for kind in ("alert", "unknown", "low_battery", "rule")}
        )
        pace = np.where(self.devices.answered(), 0, self.devices.column("gap"))
        is_old = latest.time < self._time - np.maximum(pace, self.clock.interval)
        needed = np.where(alarms.marked("warning"), CALM_BELOW, RAISE_ABOVE)
        seems_outside = (mean != mean.clip(*network.limits)) & (probability > needed)
        marks["warning"] = seems_outside & is_old & (latest.state == State.INSIDE)

    def _reset(self, is_whole: bool) -> None:
        """Start the account of the open round from the store. It is whole if it begins now."""
        self._time, self._is_whole = self.current.time if self.current else inf, is_whole
        self._readings = self.store.keys.readings(self.store.db, self._time)
        self._reports: list[dict[str, bytes]] = [{} for _ in self.network.units]
        """What predictors have sent in the round."""
        self._untold = self._readings.copy()
        """The readings that the center has not seen."""
        self._times = np.full_like(self._readings, -inf)
        self._polled = [
            name for name, device in self.devices.items() if device.polled >= self._time
        ]
        self._answers, self._unasked = np.zeros((2, len(self.devices)), int)
        self._done_asking, self._reported, self._told_down = self.settings.listen_only, False, False

    def _awaiting(self) -> bool:
        return any(self.devices[name].waiting for name in self._polled)

    def _tell(self, center: FusionCenter, final: bool = False) -> None:
        """Readings wait until the center is needed, which spares it an update for each batch.

        A sensor that reports on change is down to the center if its last report may be lost. A
        poll's answer is no report: the device goes on measuring its deadband from the one before.
        """
        network, down = self.network, np.zeros(self._readings.shape, bool)
        if network.on_change.any() and (final or not self._told_down):
            lost_until = inf if final and self.clock.listening_since == inf else self.clock.gap_end
            unsure = self._silent | (self.devices.column("heard") < lost_until)
            unsure = (unsure | self.devices.answered()) & np.isnan(self._readings).all(axis=0)
            unsure = unsure | self.doubted | (network.predicted & ~self._is_forecast)
            down = network.on_change & unsure & np.isnan(self._readings)
            self._told_down |= bool(np.any(down))
        is_new = np.isfinite(self._untold)
        for at, (name, reports) in enumerate(zip(network.units, self._reports, strict=True)):
            self._is_forecast[at, is_new[at]] = False
            if new := {
                sensor: r for sensor, r in reports.items() if is_new[at, network.rows[sensor]]
            }:
                center.tell_reports(moment(center, self._time), new, quantity=name)
                rows = [network.rows[sensor] for sensor in new]
                self._untold[at, rows], self._is_forecast[at, rows] = nan, True
        tell(center, network.ids, self._time, self._untold, down)
        self._untold.fill(nan)

    def _adopt(self, may_replace: bool) -> None:
        is_new, *_ = [refits.tend(may_replace) for refits in self.refits]
        if is_new:
            self._untold = self._readings.copy()
            self._is_forecast.fill(False)

    def _traffic(self) -> MessageTraffic:
        """Only sensors that sent nothing, and would have answered a poll, count as spared.

        So a poll of a device that reports anyway saves nothing, and neither does a dead network.
        """
        polls, answers = len(self._polled), self._answers.sum()
        needed = self.polling.sole & (self._unasked == 0)
        polled = self.devices.column("polled") >= self._time
        cost = max(MESSAGES_OF_A_POLL, 1 + answers / polls) if polls and answers else 0
        uplinks = answers + self._unasked.sum()
        spared = np.sum(needed & ~polled & ~self._silent)
        return MessageTraffic(
            self._time, polls, uplinks, uplinks + np.sum(needed & polled) + spared * cost
        )

    def _rehearsed(self, shadow: FusionCenter, seen: Bools, report: Report) -> MessageTraffic:
        """What polling would have taken, and how far its estimates would be from the readings."""
        among = self.polling.among
        means = [shadow.estimate(quantity=name)["mean"] for name in self.network.units]
        squares, polls = (means - report.readings)[:, among] ** 2, int(np.sum(seen & among))
        errors = np.nansum(squares, 1).tolist(), np.isfinite(squares).sum(1).tolist()
        return MessageTraffic(
            self._time, polls, polls + sum(self._unasked[~among]), sum(self._unasked), *errors
        )
