"""Whom to poll in the open round, and the radio messages that polling saves.

A service that only listens rehearses its polls on a second center, to show what they would save.
"""

import json
from collections import deque
from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.readings.times import DAY
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import USUAL_BUDGET, polls_in
from motewise.service.context import Context, Part
from motewise.service.network import ServedNetwork
from motewise.service.rounds.clock import Round
from motewise.service.rounds.intake import Device, DeviceStates
from motewise.service.rounds.refits import moment, tell
from motewise.service.rounds.reports import Report
from motewise.service.store import Store

_TIMEOUT_ROUNDS, _MESSAGES_OF_A_POLL, _COUNTED_ROUNDS = 1.5, 2, 1000


class MessageTraffic(NamedTuple):
    """One round's messages. When only listening, they are those that polling would have taken."""

    time: float
    downlinks: int
    uplinks: int
    baseline: float
    """What reading every sensor takes; when listening, what was really sent."""
    squares: Sequence[float] = ()
    """When listening, by quantity: the sum of polling's squared errors."""
    readings: Sequence[int] = ()


class Polls(Part):
    """Sensors that report on change are polled only if a budget or an error is stated."""

    are_refused = False
    """The broker refuses polls, so no sensor is to blame for not answering."""

    def __init__(self, context: Context, network: ServedNetwork, devices: DeviceStates) -> None:
        super().__init__(context)
        self._network, self._devices, self._ids = network, devices, np.array(network.ids, object)
        share = self.settings.budget
        candidates = ~network.on_change | bool(share is not None or self.settings.error)
        if share is None:
            share = "100%" if self.settings.error else USUAL_BUDGET
        budget = polls_in(share, int(sum(candidates))) if any(candidates) else 0
        self.among: Bools = network.pollable & candidates & (budget > 0)
        self.sole: Bools = self.among & network.on_demand & ~network.on_change
        """The sensors that are read by polling."""
        self.budget = min(budget, int(sum(self.among)))

    def begin(self, current: Round) -> None:
        """Start the account of a round."""
        self._time, self.is_done = current.time, self.settings.listen_only
        self.asked: Bools = self._devices.column("polled") >= current.time
        self.answers, self.unasked = np.zeros((2, len(self._ids)), int)
        """Each sensor's messages in the round."""
        usual = np.maximum(_TIMEOUT_ROUNDS * current.length, DAY * ~self._network.on_demand)
        self.timeouts: Floats = np.full_like(usual, self.settings.poll_timeout or usual)
        """How long each sensor's poll stays outstanding."""

    def are_answered(self) -> bool:
        return not any(self._devices[name].waiting for name in self._ids[self.asked])

    def choose(self, center: FusionCenter, overdue: Bools) -> list[str]:
        """Further polls for the round, which are then outstanding.

        First come the sensors whose reports may have been lost in a gap. Then each watched sensor
        that is `overdue` is asked once, and the center chooses the rest.
        """
        network, column, now = self._network, self._devices.column, max(self.now(), self._time)
        free = network.pollable & (column("waiting") == 0) & ~self.asked
        if downlinks := self.layout.downlinks:
            is_spaced = now - column("polled") > DAY / downlinks
            free &= is_spaced & (self.store.downlinks(now) < downlinks)
        left, is_capped = max(0, self.budget - sum(self.asked)), self.settings.budget is not None
        is_behind = np.maximum(column("heard"), column("polled")) < self.clock.gap_end
        is_behind &= free & network.on_change & network.on_demand
        behind = self._ids[is_behind][: left if is_capped else polls_in(USUAL_BUDGET, len(free))]
        left -= len(behind) * is_capped
        due = self._ids[free & overdue & self.sole & (column("unanswered") == 0)][:left]
        names = [*behind, *due]
        names += self._ask(center, left - len(due), free & self.among & ~self._are(names))
        if downlinks:
            self.store.count_downlinks(names, now)
        self._devices.commit(
            {n: self._devices[n]._replace(polled=now, waiting=True) for n in names}
        )
        self.asked |= self._are(names)
        self.is_done = not (self.settings.error and names)
        return names

    def expired(self, time: float) -> dict[str, Device]:
        """The devices whose polls have run out by a time, as they are after that."""
        # Polls from before an outage, and those that the broker refused, are nobody's fault.
        blamed_from = inf if self.are_refused else self.clock.listening_since
        return {
            name: d._replace(waiting=False, unanswered=d.unanswered + (d.polled >= blamed_from))
            for (name, d), timeout in zip(self._devices.items(), self.timeouts, strict=True)
            if d.waiting and d.polled <= time - timeout
        }

    def traffic(self, silent: Bools) -> MessageTraffic:
        """Only sensors that sent nothing, and would have answered a poll, count as spared.

        So a poll of a device that reports anyway saves nothing, and neither does a dead network.
        """
        polls, answers = self.asked.sum(), self.answers.sum()
        needed, uplinks = self.sole & (self.unasked == 0), answers + self.unasked.sum()
        cost = max(_MESSAGES_OF_A_POLL, 1 + answers / polls) if polls and answers else 0
        baseline = uplinks + np.where(self.asked, 1, cost * ~silent) @ needed
        return MessageTraffic(self._time, polls, uplinks, baseline)

    def rehearse(self, center: FusionCenter, report: Report) -> tuple[Bools, MessageTraffic]:
        """Tell a center just the readings that it would have had. Returns whose, and their cost.

        They are those that it polls, and those of sensors that would go on reporting.
        """
        heard, polls, among = report.marks["fresh"].any(axis=0), 0, self.among
        seen = new = heard & ~among
        while True:
            tell(center, self._network.ids, self._time, np.where(new, report.sent, np.nan))
            if not (names := self._ask(center, self.budget - polls, heard & ~seen)):
                break
            new = self._are(names)
            seen, polls = seen | new, polls + len(names)
        means = [center.estimate(quantity=name)["mean"] for name in self._network.units]
        squares = (means - report.readings)[:, among] ** 2
        errors = np.nansum(squares, 1).tolist(), np.isfinite(squares).sum(1).tolist()
        uplinks = polls + sum(self.unasked[~among])
        return seen, MessageTraffic(self._time, polls, uplinks, sum(self.unasked), *errors)

    def _are(self, names: list[str]) -> Bools:
        return np.isin(range(len(self._ids)), [self._network.rows[name] for name in names])

    def _ask(self, center: FusionCenter, most: int, free: Bools) -> list[str]:
        time, error = moment(center, self._time), self.settings.error
        return center.ask(time, int(most), self._ids[free], error=error) if most else []


class Savings(deque[MessageTraffic]):
    """The latest rounds. Those under another `regime`, such as another budget, are forgotten."""

    def __init__(self, store: Store, regime: list[Any]) -> None:
        with store.db as self._db:
            if store.fact("regime") != regime:
                self._db.execute("DELETE FROM traffic")
                store.set_facts(regime=regime)
        rows = self._db.execute("SELECT counts FROM traffic ORDER BY round")
        super().__init__((MessageTraffic(*json.loads(row)) for (row,) in rows), _COUNTED_ROUNDS)

    def keep(self, traffic: MessageTraffic) -> None:
        """Write a round within the caller's transaction. Append it once that has ended."""
        self._db.execute(
            "REPLACE INTO traffic VALUES (?, ?)", (traffic.time, json.dumps(traffic, default=int))
        )
        if len(self) == _COUNTED_ROUNDS:
            self._db.execute("DELETE FROM traffic WHERE round <= ?", [self[0].time])

    def totals(self) -> dict[str, Any] | None:
        """The sums. `saved` is a share of the baseline, and negative if polls only add traffic."""
        if not self:
            return None
        times, *parts = zip(*self, strict=True)
        down, up, baseline, squares, readings = (np.sum(part, axis=0).tolist() for part in parts)
        return {
            "since": times[0],
            "rounds": len(times),
            "downlinks": down,
            "uplinks": up,
            "baseline": round(baseline),
            "saved": 1 - (down + up) / baseline if down and up and baseline else None,
            "rmse": [(s / n) ** 0.5 if n else None for s, n in zip(squares, readings, strict=True)],
        }
