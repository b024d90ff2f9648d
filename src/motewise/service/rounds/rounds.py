"""The service's rounds, with no broker in sight.

Each change is stored before it is made in memory, so a call that raises `sqlite3.Error` can
simply be made again, and new `LiveRounds` on the same store go on where these were.
"""

from collections import deque
from itertools import compress
from math import inf, nan
from typing import Any

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.quality.fault import LEAST_RUN
from motewise.sensing.quality.silence import patience
from motewise.service.alarms import Alarms
from motewise.service.context import Context, Part
from motewise.service.health.conduct import Conduct
from motewise.service.network import ServedNetwork
from motewise.service.rounds.clock import Round
from motewise.service.rounds.intake import Device, DeviceStates, Intake
from motewise.service.rounds.polls import Polls, Savings
from motewise.service.rounds.refits import Refits, moment, tell
from motewise.service.rounds.reports import FLAGS, Report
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

    _reported: bool

    def __init__(self, context: Context, network: ServedNetwork) -> None:
        super().__init__(context)
        settings, store = self.settings, self.store
        self.network, self.devices = network, DeviceStates(self.db, network.ids)
        self.intake, self.polling = Intake(context, network), Polls(context, network, self.devices)
        self.refits = [Refits(context, network, as_polled=False)]
        """A service that only listens has a second center, which shows what polling would do."""
        if settings.listen_only and self.polling.budget:
            self.refits.append(Refits(context, network, as_polled=True))
        self.trend = deque(store.summaries(_TREND_ROUNDS).items(), _TREND_ROUNDS)
        regime = [settings.listen_only, self.polling.budget, settings.error, settings.interval]
        self.savings, self.began = Savings(store, [*regime, network.fields]), self.now()
        self._first: float = store.fact("first_round") or inf
        self.alarms, self._wild_for = Alarms(context, network), np.zeros(network.measures.shape)
        self._silent: Any = self.alarms.marked("silent").any(axis=0)
        self.conduct = Conduct(context, network, self.alarms.marked("rule"))
        self._reports = np.full(network.measures.shape, b"", object)
        """Each predictor's last report, if the center in use has it or is about to."""
        self._begin(Round(*store.fact("round") or ()), is_whole=False)

    @property
    def center(self) -> FusionCenter | None:
        return self.refits[0].center

    def open(self, new: Round) -> Report | None:
        """Start a later round. Returns the last word on the one that it closes."""
        report, polling, second = self.report(final=True), self.polling, self.refits[-1]
        shadow, seen, traffic = second.center, ~polling.among, None
        # A round that began before this start says nothing about what polling saves.
        if self._is_whole and polling.is_done and not self.settings.listen_only:
            traffic = polling.traffic(self._silent)
        elif (
            self._is_whole
            and second.as_polled
            and shadow
            and report
            and report.marks["fresh"].any()
        ):
            seen, traffic = polling.rehearse(shadow := shadow.copy(), report)
        first = min(self._first, new.time)
        with self.db:
            self.store.set_facts(round=new, first_round=first)
            if report:
                self.store.keep_estimates(report.time, report.summary)
            if second.as_polled and not polling.asked.any():
                sensors = np.array(self.store.keys.sensors, "<i4")[seen].tobytes()
                self.db.execute("REPLACE INTO shadow VALUES (?, ?)", (self.current.time, sensors))
            if traffic:
                self.savings.keep(traffic)
            self.devices.commit(polling.expired(new.time))
        for refits in self.refits:
            readings = np.where(seen | (not refits.as_polled), self._readings, nan)
            refits.round_closed(self.current.time, readings)
        if report:
            self._wild_for = (self._wild_for + report.marks["fresh"]) * report.marks["wild"]
            self.trend.append((report.time, report.summary.astype("f4")))
        if traffic:
            self.savings.append(traffic)
        second.center, self._first = shadow, first
        self._begin(new, is_whole=True)
        self._adopt(may_replace=True)
        return report

    def tend(self) -> None:
        """Keep the fits going. The first is used at once, later ones from a round's start."""
        if self.current and self.network.ids:
            time = self.current.time
            for refits in self.refits:
                # An emulator plays the rest of the very file that is the history.
                refits.start(time, self._first if self.clock.topic else time)
            self._adopt(may_replace=False)

    def take(self, arrivals: list[Reading]) -> list[Reading]:
        """Store readings, and give each its time and status. They are durable when it returns."""
        readings, changes = [], dict[str, Device]()
        with self.db:
            for reading in arrivals:
                device = changes.get(name := reading.sensor) or self.devices[name]
                reading, device = self.intake.judge(reading, device, self.current, self._first)
                # An undated retained value would come again, as good as new, with every start.
                is_stale = reading.status == "retained" and reading.payload.stamp is None
                if is_stale or reading.status in ("cached", "replayed") or self.store.add(reading):
                    changes[name] = device
                else:
                    reading = reading._replace(status="duplicate", round=None)
                readings.append(reading)
            self.store.end_batch(self.alarms.row)
            self.devices.commit(changes)
        for name, _, payload, _, time, status, in_round, is_answer in readings:
            if (is_now := in_round == self.current.time) or status in ("late", "cached"):
                self._silent[row := self.network.rows[name]] = False
                (self.polling.answers if is_answer else self.polling.unasked)[row] += 1
                for at, value in enumerate(payload.values * is_now):
                    if value == value and time >= self._times[at, row]:
                        self._readings[at, row] = self._untold[at, row] = value
                        self._times[at, row], self._reports[at, row] = time, payload.report
        return readings

    def watch(self) -> None:
        """Judge what has been stored against the limits, and find the sensors that are unknown."""
        self.alarms.judge()
        # An emulator's readings all come at the start of a round.
        slack = self.current.length if self.clock.topic else 0
        usual = self._usual_quiet(slack or min(self.current.length, _SHORTEST_GAP_SECONDS))
        beats = self.network.heartbeats + slack
        beats[self.alarms.marked("rule") & self.network.unproven] = nan
        may_wait = self.polling.sole & (self.devices.column("unanswered") == 0) & np.isnan(beats)
        is_idle = self.settings.listen_only or self.polling.are_refused or not self.center
        may_wait &= self.clock.listening_since < inf and not is_idle
        vouched = np.array([d.heard if d.cache else -inf for d in self.devices.values()])
        self.alarms.tend(patience(beats, usual), vouched, may_wait)

    def polls(self) -> list[str]:
        """The ids to poll now, which are then outstanding. Call it as often as you like."""
        is_waiting = self.polling.is_done or (
            self.settings.error and not self.polling.are_answered()
        )
        if is_waiting or not self.center:
            return []
        self._tell(self.center)
        return self.polling.choose(self.center, self.alarms.overdue.any(axis=0))

    def early_report(self) -> Report | None:
        """The estimates, once in a round: as soon as all its polls are answered."""
        polling = self.polling
        if self._reported or not (
            polling.is_done and polling.asked.any() and polling.are_answered()
        ):
            return None
        self._reported = True
        return self.report()

    def report(self, final: bool = False) -> Report | None:
        """The open round's estimates; None until there is a model."""
        if not (center := self.center):
            return None
        self.watch()
        self._tell(center, final)
        network, column, time = self.network, self.devices.column, self.current.time
        # One that was silent stays so until it is heard, whatever outages come between.
        since = max(self._first, self.clock.listening_since, self.began)
        self._silent |= np.where(
            self.polling.sole & (not self.settings.listen_only),
            column("unanswered") >= self.settings.center.silent_after,
            np.maximum(heard := column("heard"), since) < time - self.patience(),
        )
        estimates = np.array([center.estimate(quantity=name) for name in network.units], float)
        estimates[~network.measures] = nan
        flags = np.transpose([center.flags(quantity=name)[[*FLAGS]] for name in network.units])
        marks = {"fresh": np.isfinite(self._readings)}
        marks.update(
            zip(FLAGS, flags.mT & network.measures, strict=True),
            silent=self._silent & network.measures,
            warning=np.array([center.alerts(quantity=name)["estimated"] for name in network.units]),
        )
        self._outrank(estimates, marks)
        is_lasting = (self._wild_for >= LEAST_RUN) | self.alarms.marked("wild")
        waiting, heard = column("waiting") > 0, np.where(heard > -inf, heard, nan)
        results = estimates, marks, is_lasting, self._readings.copy(), waiting, heard
        return Report(time, final, network, center.copy(), tuple(self.trend), *results)

    def patience(self) -> Floats:
        """How long each sensor may say nothing before it is silent."""
        length = self.current.length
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

    def _outrank(self, estimates: Floats, marks: dict[str, Bools]) -> None:
        """Put what the readings say above the model's word.

        A sensor that was last read outside shows that reading. Being outside explains why it, and
        the others in its zone, are unlike their neighbours. An estimate warns only of a sensor
        whose last reading is overdue by its own habit, or answered a poll of an earlier round.
        """
        alarms, latest, zones = self.alarms, self.alarms.latest, np.array(self.network.zones)
        last = np.where(latest.state == "outside", latest.value, nan)
        mean, low, high = np.moveaxis(estimates, -1, 0)
        mean[:] = np.where(np.isnan(last), mean, last)
        low[:], high[:] = np.fmin(low, last), np.fmax(high, last)

        explained = alarms.restless().any(axis=0)
        explained |= np.isin(zones, zones[explained]) & (zones != "")
        marks["drift"] &= ~explained
        marks["wild"] &= ~explained | marks["error_code"]
        marks |= {kind: alarms.marked(kind) for kind in ("alert", "unknown", "low_battery", "rule")}
        marks["unknown"] |= latest.state == "unknown"
        pace = np.where(self.devices.answered(), 0, self.devices.column("gap"))
        is_old = latest.time < self.current.time - np.maximum(pace, self.clock.interval)
        is_outside = mean != mean.clip(*self.network.limits)
        marks["warning"] &= is_old & is_outside & (latest.state == "inside")

    def _begin(self, current: Round, is_whole: bool) -> None:
        """Start the account of the open round from the store. It is whole if it begins now."""
        self.current, self._is_whole = current, is_whole
        self._readings = self.store.keys.readings(self.db, current.time)
        self._untold = self._readings.copy()
        """The readings that the center has not seen."""
        self._times = np.full_like(self._readings, -inf)
        self._reported = self._told_down = False
        self.polling.begin(current)

    def _tell(self, center: FusionCenter, final: bool = False) -> None:
        """Readings wait until the center is needed, which spares it an update for each batch.

        A sensor that reports on change is down to the center if its last report may be lost. A
        poll's answer is no report: the device goes on measuring its deadband from the one before.
        """
        network, time, unread = self.network, self.current.time, np.isnan(self._readings)
        down, is_forecast = np.zeros_like(unread), self._reports.astype(bool)
        if final or not self._told_down:
            lost_until = inf if final and self.clock.listening_since == inf else self.clock.gap_end
            unsure = self._silent | (self.devices.column("heard") < lost_until)
            unsure = (unsure | self.devices.answered()) & unread.all(axis=0)
            unsure = unsure | self.conduct.doubted | (network.predicted & ~is_forecast)
            down = network.on_change & unsure & unread
            self._told_down |= bool(down.any())
        are_new = is_forecast & np.isfinite(self._untold)
        for name, reports, is_new in zip(network.units, self._reports, are_new, strict=True):
            if new := dict(compress(zip(network.ids, reports, strict=True), is_new)):
                center.tell_reports(moment(center, time), new, quantity=name)
        tell(center, network.ids, time, np.where(is_forecast, nan, self._untold), down)
        self._untold.fill(nan)

    def _adopt(self, may_replace: bool) -> None:
        is_new, *_ = [refits.tend(may_replace) for refits in self.refits]
        if is_new:
            self._untold = self._readings.copy()
            self._reports[np.isnan(self._readings)] = b""
