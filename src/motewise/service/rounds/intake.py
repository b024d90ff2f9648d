"""What a message is worth: its true time, its new values, and whether it belongs to this round."""

from math import inf, isnan
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.service.context import Context, Part
from motewise.service.network import ServedNetwork
from motewise.service.rounds.clock import Round
from motewise.service.store import Reading

ANSWER_SECONDS = 10.0
"""A device that is awake answers a poll within this time."""

_JITTER_SECONDS = 1.0
"""Stamps are often whole seconds."""

_ORDINARY_SKEW = 60.0
"""A clock that is further ahead, in seconds, is believed only when a second reading shows it."""

_SLOW_READINGS = 3
"""The readings in a row that must be equally old to show a slow clock."""

_GAP_MEMORY = 0.9


class Device(NamedTuple):
    """What is known of a sensor's traffic. Times are seconds since 1970, or minus infinity."""

    polled: float
    waiting: bool
    unanswered: int
    heard: float
    gap: float
    """The longest of its recent silences."""
    skew: float
    """How far its clock is ahead."""
    cache: str | None
    """What its gateway would repeat for it."""

    def hearing(self, time: float, answers: bool) -> "Device":
        """The device after a message that it sent at `time`."""
        polled, waiting, unanswered, heard, gap, *rest = self
        if answers:
            waiting, unanswered = False, 0
        if time > heard > -inf:
            # An outage must not pass for the device's habit.
            gap = max(_GAP_MEMORY * gap, min(time - heard, 2 * gap or inf))
        return Device._make((polled, waiting, unanswered, max(heard, time), gap, *rest))


class DeviceStates(dict[str, Device]):
    """Each sensor's state, in the order of the sensors table. A change is stored first."""

    def __init__(self, db: Connection, ids: list[str]) -> None:
        rows = db.execute(
            "SELECT id, coalesce(polled, -9e999), waiting, unanswered, coalesce(heard, -9e999), "
            "gap, skew, cache FROM sensors"
        )
        self._db, known = db, {name: Device(*state) for name, *state in rows}
        self.update({name: known[name] for name in ids})

    def column(self, name: str) -> Floats:
        """One field of every device."""
        return np.array([getattr(device, name) for device in self.values()], float)

    def answered(self) -> Bools:
        """Whose last message answered a poll."""
        heard, polled = self.column("heard"), self.column("polled")
        return (polled > -inf) & (heard >= polled) & (heard <= polled + ANSWER_SECONDS)

    def commit(self, changes: dict[str, Device]) -> None:
        """Store changes, end the transaction that is open, and only then make them."""
        with self._db:
            self._db.executemany(
                "UPDATE sensors SET (polled, waiting, unanswered, heard, gap, skew, cache) = "
                "(?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
                [(*state, name) for name, state in changes.items()],
            )
        self.update(changes)


class Intake(Part):
    _shared_skew = inf
    """The skew of the fast clock that was last believed. Devices often share a gateway's clock."""

    def __init__(self, context: Context, network: ServedNetwork) -> None:
        super().__init__(context)
        self._network = network
        self._beats = [
            dict(zip(network.fields, b, strict=True)) for b in network.heartbeats.T.tolist()
        ]
        self._suspected: dict[str | None, tuple[float, float, int]] = {}
        """By sensor: a skew that its last readings showed, since when, and how many they were."""

    def judge(
        self, reading: Reading, device: Device, current: Round | None, first: float
    ) -> tuple[Reading, Device]:
        """The reading with its time, status and round, and its device after it.

        `first` is the start of the store's first round.
        """
        (name, message, payload), network, clock = reading[:3], self._network, self.clock
        row, stamp, waited = (
            network.rows[name],
            payload.stamp,
            message.backlog or message.redelivered,
        )
        now = current.time if current and clock.topic else message.arrival
        tolerance = min(self.settings.clock_tolerance, current.length / 2 if current else 0)
        polled = device.polled if network.on_demand[row] else -inf
        just_polled, is_answer = now - polled <= ANSWER_SECONDS, device.waiting and polled > -inf

        def verdict(status: str, in_round: float | None = None) -> tuple[Reading, Device]:
            return Reading(name, message, payload, False, time, status, in_round, is_answer), device

        time = now
        if self.gateway.is_replay(name, message, payload):
            return verdict("replayed")
        if stamp is not None:
            if not (waited or message.retained or clock.topic or reading.is_buffered):
                skew = self._skew(name, device.skew, stamp - now, now, tolerance)
                device = device if skew == device.skew else device._replace(skew=skew)
            time = stamp - device.skew
        if time > now + tolerance:
            if message.retained:
                return verdict("future")
            stamp, time = None, now  # no reading is younger than its arrival
        if message.retained:
            return verdict("retained")
        if reading.is_buffered:
            return verdict("late", clock.round_of(time) if time >= first else None)
        asked = polled if just_polled else -inf
        payload, cache = self.gateway.without_repeats(
            payload, self._beats[row], device.cache, now, asked
        )
        if cache:
            device = device._replace(cache=cache)
            if all(map(isnan, payload.values)):
                device, is_answer = device.hearing(time, answers=False), False
                return verdict("cached")
            is_answer |= just_polled  # each quantity is answered by itself
        if not current:
            return verdict("undated" if stamp is None else "late")
        # An answer that looks a little old may come from a slow clock that has yet to show itself.
        is_prompt = is_answer and just_polled and time >= now - _ORDINARY_SKEW
        status = "fresh" if is_prompt or time >= current.time - tolerance else "late"
        if stamp is None and waited and message.arrival > clock.listened_until + current.length:
            status = "undated"
        # A sensor's latest reading is taken into the open round, however old, if the sensor
        # reports on change and so stands by it.
        stands = status == "fresh" or (time >= device.heard and network.on_change[row])
        if status == "undated" and not stands:
            return verdict(status)
        ends_poll = status == "fresh" or time >= device.polled - tolerance
        device, is_answer = device.hearing(time, ends_poll), is_answer and ends_poll
        return verdict(
            status, current.time if stands else clock.round_of(time) if time >= first else None
        )

    def _skew(self, sensor: str, skew: float, seen: float, now: float, tolerance: float) -> float:
        """A sensor's `skew` after a reading that came straight through, `seen` seconds ahead.

        A stamp in the future shows a fast clock, unless it is one wild glitch. A stamp in the past
        is most likely true. A batch of old readings differs in age, while a slow clock's readings
        keep theirs over a span of time.
        """
        is_ahead, margin = seen > 0, max(tolerance, _JITTER_SECONDS)
        key = None if seen > tolerance else sensor  # any second sensor can confirm a fast clock
        earlier, since, count = self._suspected.pop(key, (inf, now, 0))
        if abs(seen) <= tolerance:
            return 0.0
        if abs(seen - earlier) > margin:
            earlier, since, count = seen, now, 0
        if is_ahead and (
            count or seen <= _ORDINARY_SKEW or abs(seen - self._shared_skew) <= margin
        ):
            self._shared_skew = seen
            return seen
        is_slow = count + 1 >= _SLOW_READINGS and now - since > 2 * margin
        if is_slow or abs(seen - (skew or inf)) <= margin:
            return seen
        self._suspected[key] = earlier, since, count + 1
        return skew
