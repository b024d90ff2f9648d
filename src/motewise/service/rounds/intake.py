"""What a message is worth: its true time, its new values, and whether it belongs to this round."""

from math import inf, isnan
from typing import NamedTuple

from motewise.service.broker.link import Message
from motewise.service.gateways.messages import Payload
from motewise.service.network import Network
from motewise.service.rounds.cached import without_cached
from motewise.service.rounds.clock import Clock, Round
from motewise.service.rounds.devices import ANSWER_SECONDS, hearing
from motewise.service.rounds.skews import Skews
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Device, Reading


class Arrival(NamedTuple):
    message: Message
    payload: Payload
    may_repeat: bool = False
    """The gateway adds cached values to its messages."""
    is_replay: bool = False
    """It holds nothing else."""


class Verdict(NamedTuple):
    """A reading, its device after it, and whether a poll caused it."""

    reading: Reading
    device: Device
    is_answer: bool = False


class Intake:
    def __init__(self, network: Network, clock: Clock, settings: ServeSettings) -> None:
        self.listened_until = -inf
        """Nothing that waited at the broker is older."""
        self._clock, self._settings, self._fields = clock, settings, network.fields
        self._on_demand = dict(zip(network.ids, network.on_demand.tolist(), strict=True))
        self._heartbeats = dict(zip(network.ids, network.heartbeats.T.tolist(), strict=True))
        self._network, self._rows = network, {name: row for row, name in enumerate(network.ids)}
        self._outside_in: dict[str, Round] = {}
        self._skews = Skews()

    def judge(
        self, arrival: Arrival, device: Device, current: Round | None, first: float
    ) -> Verdict:
        """`first` is the start of the store's first round."""
        message, payload, settings = arrival.message, arrival.payload, self._settings
        name, stamp = payload.sensor, payload.stamp
        now = current.time if current and settings.emulated else message.arrival
        tolerance = min(settings.clock_tolerance, current.length / 2 if current else 0)
        waited = message.backlog or message.redelivered
        polled = device.polled if self._on_demand[name] else None
        just_polled = polled if polled is not None and now - polled <= ANSWER_SECONDS else None

        def verdict(status: str, time: float, in_round: float | None = None) -> Verdict:
            reading = Reading(payload, time, status, in_round, message.packet, message.redelivered)
            return Verdict(reading, device)

        if arrival.is_replay:
            return verdict("cached", now)
        if stamp is not None and not (waited or message.retained or settings.emulated):
            answers = device.waiting and just_polled is not None
            skew = self._skews.learn(name, device.skew, stamp, now, tolerance, answers)
            device = device if skew == device.skew else device._replace(skew=skew)
        time = now if stamp is None else stamp - device.skew
        if time > now + tolerance:
            if not waited or message.retained:
                return verdict("future", time)
            stamp, time = None, now
        if message.retained:
            return verdict("retained", time)
        is_answer = device.waiting and polled is not None
        if arrival.may_repeat:
            beats = self._heartbeats[name]
            values, cache = without_cached(
                payload, self._fields, device.cache, now, just_polled, beats
            )
            payload, device = payload._replace(values=values), device._replace(cache=cache)
            if all(map(isnan, values)):
                device = hearing(device, time, answers=False)
                return verdict("cached", time)
            is_answer |= just_polled is not None  # each quantity is answered by itself
        is_undated = stamp is None and waited
        if current is None:
            return verdict("undated" if stamp is None else "late", time)
        if is_undated and message.arrival - self.listened_until > current.length:
            status = "undated"
        else:
            status = "fresh" if time >= current.time - tolerance else "late"
        is_latest = time >= (device.heard or -inf)
        stands = status != "fresh" and is_latest and self._stands(payload, current, time >= first)
        if status == "undated" and not stands:
            return verdict(status, time)
        ends_poll = status == "fresh" or device.polled is None or time >= device.polled - tolerance
        device = hearing(device, time, ends_poll)
        in_round = self._clock.round_of(time) if time >= first else None
        in_round = current.time if status == "fresh" or stands else in_round
        return verdict(status, time, in_round)._replace(is_answer=is_answer and ends_poll)

    def _stands(self, payload: Payload, current: Round, is_recent: bool) -> bool:
        """Whether a sensor's latest reading is taken into the open round, though it is old.

        One that reports on change stands by it. A value past a limit must raise its alert, and
        the old readings that follow it must then be able to end that.
        """
        row = self._rows[payload.sensor]
        low, high = self._network.limits[:, :, row]
        if is_recent and ((payload.values < low) | (payload.values > high)).any():
            self._outside_in[payload.sensor] = current
        return self._network.on_change[row] or self._outside_in.get(payload.sensor) == current
