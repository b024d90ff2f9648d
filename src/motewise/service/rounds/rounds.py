"""The service's rounds, with no broker in sight.

Each change is stored before it is made in memory, so a call that raises `sqlite3.Error` can
simply be made again, and a new `Rounds` on the same store goes on where this one was.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import USUAL_BUDGET, pollable_column, polls_in
from motewise.service.broker.link import Message
from motewise.service.gateways.messages import Payload
from motewise.service.rounds.clock import Clock, Round
from motewise.service.rounds.devices import Devices
from motewise.service.rounds.refits import TREND_ROUNDS, Refits, moment
from motewise.service.rounds.reports import Report, Totals
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Reading, Store

_QUEUED_POLL_TIMEOUT = 86_400.0


class Rounds:
    """Opens rounds, takes readings, chooses polls and reports estimates."""

    def __init__(
        self,
        sensors: pd.DataFrame,
        history: pd.DataFrame,
        store: Store,
        clock: Clock,
        settings: ServeSettings,
    ) -> None:
        self.ids: list[str] = sensors["id"].tolist()
        self.center: FusionCenter | None = None
        self.refits = Refits(sensors, history, store.path, settings.center)
        self.trend: deque[tuple[Floats, Bools]] = deque(maxlen=TREND_ROUNDS)
        """The closed rounds' means, and which were readings."""
        self._store, self._clock, self._settings = store, clock, settings
        known = store.devices()
        self.devices = Devices((name, known[name]) for name in self.ids)
        self._totals_name = "listening" if settings.listen_only else "polling"
        self.totals = Totals(*store.fact(self._totals_name) or ())
        self.current = Round(*stored) if (stored := store.fact("round")) else None
        self._first: float | None = store.fact("first_round")
        whole = "100%" if settings.error else USUAL_BUDGET
        self._budget = polls_in(whole if settings.budget is None else settings.budget, len(sensors))
        allowed = pollable_column(sensors)
        self._unpollable = set(sensors["id"][~allowed])
        self._pollable = allowed & (not settings.listen_only) & (self._budget > 0)
        self._shadow: FusionCenter | None = None
        self._done_asking = self._reported = False
        self._reset(store.readings_of(self.current.time) if self.current else {})

    def open(self, new: Round) -> Report | None:
        """Start a later round. Returns the last word on the one that it closes."""
        report, (totals, shadow) = self.report(final=True), self._tally()
        expired = self.devices.timing_out(new.time - self._timeout(new))
        first = new.time if self._first is None else self._first
        with self._store.transaction():
            self._store.set_devices(expired)
            self._store.set_facts(round=new, first_round=first, **{self._totals_name: totals})
        self.devices.update(expired)
        if self.current:
            self.refits.round_closed(self.current.time, self._heard)
        if report:
            self.trend.append((report.estimates[:, 0], report.fresh))
        self.current, self._first, self.totals, self._shadow = new, first, totals, shadow
        self._reset({})
        self._adopt()
        return report

    def tend(self) -> None:
        """Keep the fits going. The first is used at once, later ones from a round's start."""
        if self.current and self._first is not None:
            # An emulator plays the rest of the very file that is the history.
            end = self._first if self._settings.emulated else self.current.time
            self.refits.tend(self.current.time, end)
            if self.center is None:
                self._adopt()

    def take(self, arrivals: Sequence[tuple[Message, Payload]], deliveries: int) -> list[Reading]:
        """Store readings, and say what became of each. They are durable when it returns."""
        kept: list[Reading] = []
        passed_over: list[Reading] = []
        for message, payload in arrivals:
            # An undated retained value would come again, as good as new, with every subscription.
            group = passed_over if message.retained and payload.stamp is None else kept
            group.append(self._judge(message, payload))
        with self._store.transaction():
            kept = self._store.add(kept, deliveries)
            changes = self.devices.hearing(kept, self._tolerance)
            self._store.set_devices(changes)
        self.devices.update(changes)
        for reading in kept:
            name = reading.payload.sensor
            if reading.status != "fresh":
                continue
            if name not in self._heard or reading.time == self.devices[name].heard:
                self._heard[name] = self._untold[name] = reading.payload.value
        return kept + passed_over

    def polls(self) -> list[str]:
        """The ids to poll now, which are then outstanding. Call it as often as you like."""
        if not (self.center and self.current) or self._done_asking:
            return []
        if self._settings.error and self._awaiting():
            return []
        time = self._tell(self.center, self.current)
        busy = set(self._polled)
        free = [name for name, d in self.devices.items() if not d.waiting and name not in busy]
        left = max(0, self._budget - len(self._polled))
        names = self.center.ask(time, left, free, error=self._settings.error)
        changes = self.devices.polling(names, max(self._clock.now(), self.current.time))
        with self._store.transaction():
            self._store.set_devices(changes)
        self.devices.update(changes)
        self._polled += names
        self._done_asking = not (self._settings.error and names)
        return names

    def early_report(self) -> Report | None:
        """The estimates, once in a round: as soon as all its polls are answered."""
        if self._reported or not (self._polled and self._done_asking) or self._awaiting():
            return None
        self._reported = True
        return self.report()

    def report(self, final: bool = False) -> Report | None:
        """The open round's estimates; None until there is a model."""
        if not (self.center and self.current) or self._first is None:
            return None
        self._tell(self.center, self.current)
        after = self._settings.center.silent_after
        silent = self.devices.silent(self._pollable, self.current, self._first, after)
        flags = self.center.flags()
        return Report(
            self.current.time,
            final,
            self.ids,
            self.center.estimate().to_numpy(),
            np.column_stack([silent, flags["stuck"], flags["wild"]]),
            np.array([name in self._heard for name in self.ids]),
            np.array([device.waiting for device in self.devices.values()], bool),
            np.array([device.heard for device in self.devices.values()], float),
        )

    @property
    def _tolerance(self) -> float:
        return min(self._settings.clock_tolerance, self.current.length / 2 if self.current else 0)

    def _timeout(self, current: Round) -> float:
        floor = _QUEUED_POLL_TIMEOUT if self._settings.gateway.queues_polls else 0
        return self._settings.poll_timeout or max(floor, 1.5 * current.length)

    def _reset(self, heard: dict[str, float]) -> None:
        self._heard = {name: value for name, value in heard.items() if name in self.devices}
        self._untold = dict(self._heard)
        self._polled = self.devices.polled_since(self.current.time) if self.current else []
        self._done_asking, self._reported = self._settings.listen_only, False

    def _awaiting(self) -> bool:
        return any(self.devices[name].waiting for name in self._polled)

    def _tell(self, center: FusionCenter, current: Round) -> pd.Timestamp:
        """Readings wait until the center is needed, which spares it an update for each batch."""
        time = moment(center, current.time)
        if self._untold or center.time != time:
            center.tell(time, self._untold)
            self._untold = {}
        return time

    def _adopt(self) -> None:
        if fitted := self.refits.take():
            if self.center is None:
                self.trend.extend((row, np.isfinite(row)) for row in fitted.latest.to_numpy(float))
            self.center, self._untold = fitted.center, dict(self._heard)
            self._shadow = fitted.center.copy() if self._settings.listen_only else None

    def _judge(self, message: Message, payload: Payload) -> Reading:
        current, stamp, round_time = self.current, payload.stamp, None
        now = current.time if current and self._settings.emulated else message.arrival
        time = now if stamp is None else stamp
        if time > now + self._tolerance:
            status = "future"
        elif message.retained:
            status = "retained"
        elif stamp is None and (message.backlog or message.redelivered or current is None):
            status = "undated"
        elif current and time >= current.time - self._tolerance:
            status, round_time = "fresh", current.time
        else:
            status = "late"
            if self._first is not None and time >= self._first:
                round_time = self._clock.round_of(time)
        return Reading(payload, time, status, round_time, message.packet, message.redelivered)

    def _tally(self) -> tuple[Totals, FusionCenter | None]:
        """The totals with the open round, and the shadow center after it.

        When only listening, the shadow is shown just the readings that it would have polled, and
        those of sensors that cannot be polled, which would still come.
        """
        rounds, polls, full_polls, squared_error = self.totals
        if not self._settings.listen_only and (self._polled or self._done_asking):
            everyone = int(self._pollable.sum())
            return Totals(rounds + 1, polls + len(self._polled), full_polls + everyone), None
        # A round that an earlier start polled in says nothing about what polling would save.
        if self._polled or not (self._shadow and self.current and self._heard):
            return self.totals, self._shadow
        shadow, heard, error = self._shadow.copy(), self._heard, self._settings.error
        time, left = moment(shadow, self.current.time), self._budget
        unasked = {name: value for name, value in heard.items() if name in self._unpollable}
        if unasked:
            shadow.tell(time, unasked)
        while left and (asked := shadow.ask(time, left, list(heard), error=error)):
            shadow.tell(time, {name: heard[name] for name in asked})
            left -= len(asked)
        errors = shadow.estimate(time)["mean"] - pd.Series(heard)
        squared_error += float((errors**2).sum())
        polls += self._budget - left
        full_polls += len(heard) - len(unasked)
        return Totals(rounds + 1, polls, full_polls, squared_error), shadow
