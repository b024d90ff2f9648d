"""Each stored reading against its limits, at its own time and with no model.

The rule is that of `sensing.limits.watch`, so a store's alerts are the excursions that a file of
its readings would show. A reading that comes in order moves its series on. One that comes late has
the series judged again, from the last time before it at which the sensor was calm.

A series is one quantity of one sensor. Its number is its place in a flattened array of the shape
(quantities, sensors).
"""

from itertools import product
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.error_codes import find_error_codes_long, is_listed
from motewise.readings.quantities import describe
from motewise.sensing.limits.excursions import LONE_GAP, MISSED_READINGS, usual_gap
from motewise.sensing.limits.table import DELAY, SIDES
from motewise.sensing.limits.watch import (
    CALM,
    CALM_READINGS,
    FRESH,
    HOVERS,
    RAISED,
    SIDE,
    START,
    WORST,
    State,
    alerting,
    follow,
    worst_at_each_time,
)
from motewise.sensing.quality.fault import LEAST_RUN
from motewise.sensing.quality.silence import HEARTBEAT_GRACE
from motewise.service.broker.link import NOT_YET
from motewise.service.context import Context, Part
from motewise.service.events import Event, read_events
from motewise.service.network import ServedNetwork
from motewise.service.rounds.reports import nullable

_ROWS = "SELECT rowid, quantity, sensor, time, value, code, status = 'undated' FROM readings"
_RULE = (*SIDES, DELAY)
_HUGE = 1e9
"""A value this large may be an error code, though it is on no list."""

_BACKLOG_SECONDS = 5.0
"""A backlog that pauses for so long has been cut off."""

_LONE_ROUNDS = 10

_RECENT = 50
"""The readings that show what is usual for a series."""


class Latest(NamedTuple):
    """What the readings alone say. Arrays are (quantities, sensors). Any thread may read it."""

    network: ServedNetwork
    value: Floats
    time: Floats
    """Of the last good reading; both are NaN if there is none."""
    state: Any
    """A `State`, or empty text where there is no limit."""
    silence: Floats
    """The seconds for which a reading stands."""


class Alarms(Part):
    """Keeps the events `alert` and `unknown`. A call that the store fails can be made again."""

    _began = -inf

    def __init__(self, context: Context, network: ServedNetwork) -> None:
        super().__init__(context)
        self._network, shape = network, network.measures.shape
        self._names = [(name, quantity) for quantity, name in product(network.units, network.ids)]
        self._keys, self._rules = list(product(*self.store.keys)), network.rules.reshape(3, -1)
        self._watched: Any = np.isfinite(network.limits).any(axis=0)
        ranges = [describe(*quantity).range for quantity in network.units.items()]
        self._ranges = np.repeat(ranges, len(network.ids), axis=0)
        self._standing = np.tile(FRESH, (len(self._keys), 1))
        self._value, self._pace = np.full((2, *shape), nan)
        self._time, self._coded, self._paced, self._since = np.full((4, *shape), -inf)
        self._lag = np.zeros(len(self._keys))
        """How old the last reading was when it came. A delay runs on the sensor's own time."""
        self.row = self.store.last_row() if (row := self.store.fact("judged")) is None else row
        """The last row of the store that has been judged."""
        self._recall()
        self.tend(np.full(shape, inf), -inf, False)

    def marked(self, kind: str) -> Bools:
        """Where an event of a kind is going on. One with no quantity is a whole device's."""
        network, marks = self._network, np.zeros(self._network.measures.shape, bool)
        for own, name, quantity in self.journal.ongoing:
            if own == kind and name in network.rows:
                marks[[quantity in (each, "") for each in network.units], network.rows[name]] = True
        return np.asarray(marks & network.measures)

    def restless(self) -> Bools:
        """Where a reading has lately been outside a limit."""
        lately = (self._standing[:, SIDE] != 0) | (self._standing[:, CALM] < CALM_READINGS)
        return np.reshape(lately, self._time.shape)

    def judge(self) -> None:
        """Judge the readings that have been stored since, and the delays that have run out."""
        last = self.store.last_row()
        rows = self._rows("rowid > ?", self.row)
        now, undated = self._now(), rows[rows[:, -1] > 0, 3].max(initial=-inf)
        if self.clock.listening_since == inf and now < undated + _BACKLOG_SECONDS:
            return  # undated readings get their times when the broker's backlog has ended
        series, times, values = self._in_order(*self._without_codes(rows))
        is_inside, read = values == values.clip(*self._rules[:2, series]), self._time.take(series)
        is_idle = is_inside & ~self.restless().take(series) & (times == read)
        is_late = (times <= read) & self._watched.take(series) & ~is_idle
        late = dict(zip(series[is_late][::-1].tolist(), times[is_late][::-1], strict=True))
        series, times, values = (each[times > read] for each in (series, times, values))

        standing, lag = self._standing.copy(), self._lag.copy()
        lag[series] = now - times
        follow(standing, self._rules, series, times, values)
        # Readings that wait at the broker may show that a delay did not run out.
        is_cut_off = self.link.problem not in ("", NOT_YET)
        own_time = now - lag if self.link.is_live or is_cut_off else -inf
        due = alerting(standing, self._rules[2], own_time)  # type: ignore[arg-type]
        moved = np.nan_to_num(standing[:, :HOVERS]) != np.nan_to_num(self._standing[:, :HOVERS])
        changed = {*np.flatnonzero(moved.any(axis=1) | (due > self.marked("alert").ravel())), *late}
        with self.db:
            for at in changed:
                if at in late:
                    standing[at] = self._replay(at, late[at])
                else:
                    own = slice(*series.searchsorted([at, at + 1]))
                    standing[at] = self._keep(
                        at, self._standing[[at]], times[own], values[own], due[at]
                    )
        if changed:
            self.journal.refresh()
        self._standing, self._lag, self.row = standing, lag, last
        self._time.flat[series], self._value.flat[series] = times, values

    def tend(self, patience: Floats, vouched: Floats | float, may_wait: Bools | bool) -> None:
        """Find the watched series that are unknown, and renew `latest`.

        Args:
            patience: How long each series may be quiet, whatever its own pace.
            vouched: When each sensor last spoke through a gateway that hides unchanged values.
            may_wait: The sensors that speak only when polled, and have yet to miss a poll.
        """
        network, now, read, watched = self._network, self._now(), self._time, self._watched
        if self._began == -inf:  # an emulator's clock starts late
            self._began = now
        heard = np.where(read > -inf, np.maximum(read, vouched), -inf)
        last = np.where(read > -inf, heard, self._began)
        # With no pace known in the whole network, the bound is generous.
        longest = MISSED_READINGS * min(LONE_GAP, _LONE_ROUNDS * self.clock.interval or inf)
        patience = np.where(patience < inf, patience, longest)
        for at in np.flatnonzero(watched & (now > last + patience) & (read > self._paced)).tolist():
            self._pace.flat[at] = usual_gap(self._recent(at)[0])
            self._paced.flat[at] = read.flat[at]
        missed = np.where(np.isfinite(network.deadbands), LEAST_RUN, MISSED_READINGS)
        own = missed * np.nan_to_num(self._pace, nan=self.clock.lone_gap)
        silence = np.maximum(own * np.isnan(network.heartbeats), patience)
        self.overdue: Any = watched & (now > (due := last + silence))

        is_coded, is_stuck = self._coded > read, self.marked("stuck")
        unknown, events = watched & (is_coded | is_stuck | (self.overdue > may_wait)), []
        for at in np.flatnonzero(unknown | (self.marked("unknown") & watched)).tolist():
            facts = "unknown", *self._names[at]
            if old := self.journal.ongoing.get(facts):
                if heard.flat[at] < old.began or is_coded.flat[at] or is_stuck.flat[at]:
                    events.append(old)
                elif self.overdue.flat[at]:  # late readings have filled the start of the gap
                    self.journal.record(old._replace(began=due.flat[at]))
                    events.append(old)
                else:
                    after = "AND time >= ? AND value IS NOT ? ORDER BY time LIMIT 1"
                    ended, *_ = self._past(at, after, old.began, old.value).fetchone() or [now]
                    self.journal.record(old.over(ended))
            elif is_coded.flat[at]:
                reason = "it sends an error code"
                events.append(network.event(*facts, self._coded.flat[at], reason=reason))
            elif is_stuck.flat[at]:
                value = self._value.flat[at]
                events.append(network.event(*facts, now, reason="it is stuck", size=value))
            # While the service cannot hear, its own problem is the story, and readings may wait.
            elif self.clock.listening_since < inf:
                events.append(network.event(*facts, due.flat[at], reason="it has gone silent"))
        self.journal.follow(["unknown"], events, now)

        is_outside = self._standing[:, SIDE].reshape(read.shape) != 0
        unknown |= self.marked("unknown") | (read == -inf)
        state = np.select(
            [~watched, is_outside, unknown], ["", State.OUTSIDE, State.UNKNOWN], State.INSIDE
        )
        time = np.where(read > -inf, read, nan)
        self.latest = Latest(network, self._value.copy(), time, state, silence)

    def _now(self) -> float:
        """The time up to which all messages have been stored. Nobody is silent while they wait."""
        waiting = self.link.inbox.messages
        return waiting[0].arrival if waiting and not self.clock.topic else self.now()

    def _recall(self) -> None:
        """Go on from the store. A changed limit holds from the last reading, not for the past."""
        network, query = self._network, f"sensor = ? ORDER BY time DESC LIMIT {_RECENT}"
        rows = [self._rows(query, key) for key in self.store.keys.sensors]
        rows.append(self._rows("rowid > ?", self.row))
        series, times, values = self._in_order(*self._without_codes(np.vstack(rows)))
        self._time.flat[series], self._value.flat[series] = times, values
        before = {tuple(each["keys"]): each for each in self.store.fact("limits") or ()}
        limits, silences = {}, nullable(HEARTBEAT_GRACE * network.heartbeats.ravel())
        with self.db:
            for at in np.flatnonzero(self._watched).tolist():
                for time, value in self._past(at, "ORDER BY time DESC LIMIT 1"):
                    self._time.flat[at], self._value.flat[at] = time, value
                rule = dict(zip(_RULE, nullable(self._rules[:, at]), strict=True))
                old, (name, quantity) = before.get(self._keys[at], {}), self._names[at]
                is_same = rule.items() <= old.items()
                self._since.flat[at] = since = old["since"] if is_same else self._time.flat[at]
                self._standing[at] = self._replay(at, self._time.flat[at])
                limits[name, quantity] = rule | {
                    "id": name,
                    "quantity": quantity,
                    "zone": network.zones[network.rows[name]],
                    "silence": silences[at],
                    "keys": self._keys[at],
                    "since": since,
                }
            self.store.set_facts(limits=[*limits.values()], judged=self.row)
            for event in self.journal.ongoing.values():
                # A device that has vanished from its gateway keeps its alert while a limit is left.
                is_dropped = event.id in network.rows or not network.unused
                if event.kind == "alert" and event[1:3] not in limits and is_dropped:
                    self._close(event)
        self.journal.refresh()

    def _rows(self, where: str, *values: float) -> Floats:
        query = f"{_ROWS} WHERE status != 'future' AND {where}"
        return np.fromiter(self.db.execute(query, values), "7f8").reshape(-1, 7)

    def _past(self, at: int, rest: str, *values: float | None) -> Any:
        """The times and values of a series' good readings."""
        return self.db.execute(
            "SELECT time, value FROM readings "
            f"WHERE quantity = ? AND sensor = ? AND NOT code AND status != 'future' {rest}",
            (*self._keys[at], *values),
        )

    def _recent(self, at: int) -> Floats:
        rows = self._past(at, "AND rowid <= ? ORDER BY time DESC LIMIT ?", self.row, _RECENT)
        return np.reshape(rows.fetchall()[::-1], (-1, 2)).T

    def _without_codes(self, rows: Floats) -> tuple[Ints, Floats, Floats]:
        """The series, times and values of good readings. Error codes are marked in the store."""
        series = self.store.keys.series(rows[:, 1], rows[:, 2])
        (numbers, _, _, times, values, codes, _), series = rows[series >= 0].T, series[series >= 0]
        low, high = self._ranges[series].T
        is_odd = is_listed(values) | (values < low) | (values > high) | (abs(values) > _HUGE)
        with self.db:
            for at in np.unique(series[is_odd & (codes == 0)]):
                own = np.flatnonzero(series == at)
                both = np.append(self._recent(at)[1], values[own])
                found = find_error_codes_long(
                    both, np.zeros(len(both), int), tuple(self._ranges[at])
                )
                codes[own] = np.maximum(codes[own], found[-len(own) :] & is_odd[own])
                marked = numbers[own][codes[own] > 0, None].tolist()
                self.db.executemany("UPDATE readings SET code = 1 WHERE rowid = ?", marked)
        np.maximum.at(self._coded.ravel(), series[codes > 0], times[codes > 0])
        return series[codes == 0], times[codes == 0], values[codes == 0]

    def _in_order(self, series: Ints, times: Floats, values: Floats) -> tuple[Ints, Floats, Floats]:
        """By series and time. Of several readings at one time, the worst counts."""
        order = worst_at_each_time(self._rules, series, times, values)
        return series[order], times[order], values[order]

    def _replay(self, at: int, time: float) -> Floats:
        """Judge a series again, from the last calm stretch before a time. Returns its standing."""
        (low, high, _), start, calm = self._rules[:, at], self._since.flat[at], 0
        earlier = "AND time >= ? AND time < ? ORDER BY time DESC"
        before = inf
        for then, value in self._past(at, earlier, start, time):
            calm, before = calm + (then < before) if low <= value <= high else -1, then
            if calm > CALM_READINGS:
                start = then
                break
        times, values = np.reshape(self._past(at, "AND time >= ?", start).fetchall(), (-1, 2)).T
        _, times, values = self._in_order(np.full(len(times), at), times, values)
        return self._keep(at, np.array([FRESH], float), times, values)

    def _keep(
        self, at: int, standing: Floats, times: Floats, values: Floats, is_due: bool = False
    ) -> Floats:
        """Move a standing on by readings, and make the stored alerts agree with what they show."""
        own, (low, high, _) = standing[0], self._rules[:, at]
        after = own[START] if own[SIDE] else times.min(initial=inf)
        closed = follow(standing, self._rules[:, [at]], np.zeros(len(times), int), times, values)
        stored = read_events(
            self.db,
            "WHERE kind = 'alert' AND id = ? AND quantity = ? AND (ended IS NULL OR ended > ?) "
            "ORDER BY ended IS NOT NULL, began DESC",
            *self._names[at],
            after,
        )
        found = [[own[SIDE], own[START], nan, own[WORST]]] if own[SIDE] else []
        events = []
        for side, began, ended, worst in found + closed[::-1, :RAISED].tolist():
            limit, is_open = high if side > 0 else low, ended != ended
            same = (
                event
                for event in stored
                if not (event.began >= ended or began >= (event.ended or inf))
                and event.limit != (low if side > 0 else high)
            )
            if old := next(same, None):
                stored.remove(old)
                if old.began < after or old.limit != limit:
                    # It began under another limit, or among readings that have been deleted.
                    began, worst = old.began, side * max(side * worst, side * (old.worst or worst))
                    if is_open:
                        own[[START, WORST, RAISED]] = began, worst, 1
            elif is_open and not (own[RAISED] or is_due):
                continue
            event = self._network.event("alert", *self._names[at], began, size=worst, limit=limit)
            if old:
                event = old._replace(began=began, text=event.text)
            first = next(iter(values[times == began]), event.value)
            end = None if is_open else ended
            events.append(event._replace(ended=end, value=first, worst=worst, limit=limit))
        for event in stored:
            if event.began >= after and event.limit in (low, high):
                self.journal.write(
                    event._replace(kind="withdrawn", ended=event.ended or event.began)
                )
            elif event.ended is None:
                self._close(event)
        self.journal.write(*events[::-1])
        return standing

    def _close(self, event: Event) -> None:
        """End an alert whose limit no longer holds."""
        text = f"{event.text}; that limit has been changed"
        self.journal.write(event.over(self.now())._replace(text=text))
