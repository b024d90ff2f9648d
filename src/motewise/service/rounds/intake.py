"""What a message is worth: its true time, its new values, and whether it belongs to this round."""

from math import inf, isnan, nan
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.files.gateways.gateway import Message
from motewise.sensing.fusion.send_on_delta.predictor import read_report
from motewise.service.context import Context, Part
from motewise.service.network import ServedNetwork
from motewise.service.rounds.clock import Round
from motewise.service.store import Reading

ANSWER_SECONDS = 10.0
"""A device that is awake answers a poll within this time."""

_JITTER_SECONDS = 1.0
"""Stamps are often whole seconds."""

_ORDINARY_SKEW = 60.0
"""An answer to a poll may be so many seconds old, as its clock may have yet to show itself."""

_SKEWED_READINGS = 3
"""The readings in a row that must be equally far off to show a wrong clock."""

_GAP_MEMORY, _BURST_SECONDS, _INSTANT = 0.9, 0.01, 1e-6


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
        if _BURST_SECONDS < time - heard < inf:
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
    def __init__(self, context: Context, network: ServedNetwork) -> None:
        super().__init__(context)
        self._network = network
        self._beats = [
            dict(zip(network.fields, b, strict=True)) for b in network.heartbeats.T.tolist()
        ]
        self._latest = dict.fromkeys(network.ids, -inf)
        self._suspected: dict[str, tuple[float, float, int]] = {}
        """By sensor: a skew that its last readings showed, since when, and how many they were."""

    def decode(self, sensor: str, message: Message) -> list[Reading]:
        """The readings in a message, the oldest first. Raises `UnusableError` if it has none.

        A predictor's report says more than what a decoder may have made of it. Several quantities
        report on a port each, from the gateway's `port` on.
        """
        network, gateway = self._network, self.gateway
        if network.predicted[network.rows[sensor]]:
            port, payload = gateway.frame(message.payload)
            for own_port, (name, own) in enumerate(network.predictors.items(), self.layout.port):
                is_meant = port == own_port or len(network.predictors) == 1
                if is_meant and own.predictor and (report := read_report(payload.report)):
                    value = report[0] * own.predictor.unit
                    values = tuple(value if each == name else nan for each in network.units)
                    return [Reading(sensor, message, payload._replace(values=values))]
        found = gateway.decode(message.payload, network.fields, sensor)
        return [Reading(sensor, message, one, one is not found[-1]) for one in found]

    def judge(
        self, reading: Reading, device: Device, current: Round, first: float
    ) -> tuple[Reading, Device]:
        """The reading with its time, status and round, and its device after it.

        `first` is the start of the store's first round.
        """
        name, message, payload, is_buffered, *_ = reading
        row, stamp, clock = self._network.rows[name], payload.stamp, self.clock
        waited = message.backlog or message.redelivered
        time = now = current.time if clock.topic and current else message.arrival
        tolerance = min(self.settings.clock_tolerance, current.length / 2)
        polled = device.polled if self._network.on_demand[row] else -inf
        just_polled, is_answer = now - polled <= ANSWER_SECONDS, device.waiting and polled > -inf

        def verdict(status: str, in_round: float | None = None) -> tuple[Reading, Device]:
            return Reading(name, message, payload, False, time, status, in_round, is_answer), device

        if self.gateway.is_replay(name, message, payload):
            return verdict("replayed")
        if stamp is not None:
            if not (waited or message.retained or clock.topic or is_buffered):
                skew = self._skew(name, device.skew, stamp - now, now, tolerance)
                device = device if skew == device.skew else device._replace(skew=skew)
            time = stamp - device.skew
        if message.retained:
            return verdict("future" if time > now + tolerance else "retained")
        # No reading is younger than its arrival, and those that are dated by it keep their order.
        if is_undated := stamp is None or time > now + tolerance:
            time = max(now, self._latest[name] + _INSTANT)
        self._latest[name] = max(time, self._latest[name])
        past_round = clock.round_of(time) if time >= first else None
        if is_buffered and not is_undated:
            return verdict("late", past_round)
        payload, cache = self.gateway.without_repeats(
            payload, self._beats[row], device.cache, now, polled if just_polled else -inf
        )
        if cache:
            device = device._replace(cache=cache)
            if all(map(isnan, payload.values)):
                device, is_answer = device.hearing(time, answers=False), False
                return verdict("cached")
            is_answer |= just_polled  # each quantity is answered by itself
        if not current:
            return verdict("undated" if is_undated else "late")
        is_prompt = is_answer and just_polled and time >= now - _ORDINARY_SKEW
        status = "fresh" if is_prompt or time >= current.time - tolerance else "late"
        if is_undated and waited and message.arrival > clock.listened_until + current.length:
            status = "undated"
        # A sensor's latest reading is taken into the open round, however old, if the sensor
        # reports on change and so stands by it.
        stands = status == "fresh" or (time >= device.heard and self._network.on_change[row])
        if status == "undated" and not stands:
            return verdict(status)
        ends_poll = status == "fresh" or time >= device.polled - tolerance
        device, is_answer = device.hearing(time, ends_poll), is_answer and ends_poll
        return verdict(status, current.time if stands else past_round)

    def _skew(self, sensor: str, skew: float, seen: float, now: float, tolerance: float) -> float:
        """A sensor's `skew` after a reading that came straight through, `seen` seconds ahead.

        One wild stamp shows nothing, and a batch of old readings differs in age. The readings of
        a wrong clock stay equally far off over a span of time.
        """
        earlier, since, count = self._suspected.pop(sensor, (inf, now, 0))
        if abs(seen) <= tolerance:
            return 0.0
        margin = max(tolerance, _JITTER_SECONDS)
        if abs(seen - earlier) > margin:
            earlier, since, count = seen, now, 0
        is_shown = count + 1 >= _SKEWED_READINGS and now - since > 2 * margin
        if is_shown or abs(seen - (skew or inf)) <= margin:
            return seen
        self._suspected[sensor] = earlier, since, count + 1
        return skew
