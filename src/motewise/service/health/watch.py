"""What becomes of the messages, and all that is wrong with the service."""

import json
from collections.abc import Iterator
from contextlib import suppress
from math import exp, inf
from time import monotonic, time

import numpy as np

from motewise._runtime.errors import listed
from motewise._runtime.formatting import duration
from motewise._runtime.progress import log
from motewise.files.gateways.gateway import UNREADABLE, Json, Message, iso_time
from motewise.readings.fields import read_field
from motewise.sensing.quality.silence import HEARTBEAT_GRACE
from motewise.service.broker.link import NOT_YET
from motewise.service.context import Context, Part
from motewise.service.events import Problem, health_of, when
from motewise.service.health.presence import Presence
from motewise.service.rounds.reports import Report
from motewise.service.rounds.rounds import LiveRounds

STALLED_SECONDS, _LISTING_SECONDS, _MISSING_ROUNDS, _MOST_SENTENCES = 5.0, 2.0, 3, 10

OUTCOMES = {
    **dict.fromkeys(("fresh", "late", "cached", "duplicate", "ignored", "retained", "undated")),
    "future": "is dated in the future; check that device's clock",
    "malformed": "is not JSON with a number and a readable time",
    "oversized": "is larger than gateway.largest_payload",
    "null": "has no value for the field",
    "not_finite": "has a value that is NaN or infinite",
    "unknown_device": "is from no sensor in the table",
    "emulated": "is an emulator's, which only an `emulated` service takes",
    "dropped": "was lost, as too many came while the store could not be written",
}
"""What can become of a message, with the warning that the first such message gets."""

_ENOUGH, _PATTERN_MESSAGES = 3, 10
"""Messages, polls or rounds that show something to be no accident; and a network's rhythm."""

_SHORTEST_SECONDS, _ANSWER_SECONDS, _MEMORY_SECONDS = 3.0, 30.0, 86_400.0


class MessageCounts(Part):
    """Times are the rounds' clock's."""

    _heard, _longest_quiet = -inf, 0.0
    _polls, _first_poll, _rejected = 0, inf, 0
    """Since the last reading."""
    _example: tuple[str, Message] | None = None
    """The latest message since then that was of no use, and its outcome."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._has_readings = self.store.last_row() > 0
        self.counts = dict.fromkeys(OUTCOMES, 0)
        self.strays: list[Message] = []
        """The latest readings of no known sensor. A new name may come before the news of it."""

    def count(self, outcome: str, message: Message) -> None:
        self.counts[outcome] += 1
        if outcome in ("fresh", "late") or (outcome == "cached" and self._heard > -inf):
            if (quiet := (now := self.now()) - self._heard) < inf:
                fading = self._longest_quiet * exp(-max(quiet, 0) / _MEMORY_SECONDS)
                self._longest_quiet = max(fading, min(quiet, 2 * _ENOUGH * fading or inf))
            self._heard, self._polls, self._first_poll = now, 0, inf
            self._rejected, self._example, self._has_readings = 0, None, True
        elif OUTCOMES[outcome]:
            if outcome != "unknown_device" or not self._rejected:
                self._example = outcome, message
            self._rejected += outcome not in ("unknown_device", "future")
            if self.counts[outcome] == 1:
                log.warning(
                    f"{self._explain(outcome, message)}. More of the kind are only counted."
                )

    def polled(self, polls: int) -> None:
        if polls:
            self._polls += polls
            self._first_poll = min(self._first_poll, self.now())

    def problem(self, rounds: LiveRounds) -> Problem | None:
        clock, now = self.clock, self.now()
        if not rounds.current or clock.listening_since == inf:
            return None
        example = self._example and self._explain(*self._example)
        if self._rejected >= _ENOUGH and not self._has_readings:
            return Problem(f"every message is rejected: {example}", "rejected")
        few_rounds = max(_ENOUGH * rounds.current.length, _SHORTEST_SECONDS)
        wait = few_rounds if clock.topic else min(few_rounds, _ANSWER_SECONDS)
        is_unanswered = (
            self._polls >= _ENOUGH and now > max(self._first_poll, clock.listening_since) + wait
        )
        # Devices that report by themselves may ignore polls, so each gets its usual time.
        gaps = rounds.devices.column("gap")
        pace = min(gaps[gaps > 0], default=clock.lone_gap * self._has_readings)
        if now < self._heard + HEARTBEAT_GRACE * pace:
            return None
        since = max(self._heard, clock.listening_since, rounds.began)
        if not (is_unanswered or now - since > max(few_rounds, self._usual_quiet(rounds))):
            return None
        start = when(since, bool(clock.topic))
        if example and (self._rejected or not self._has_readings):
            return Problem(f"no usable reading has come since {start}: {example}", "rejected")
        topic = self.gateway.subscription()
        causes = f"the gateway may be down, or the broker's ACL may deny reading {topic}"
        return Problem(f"all devices have been silent since {start}: {example or causes}", "silent")

    def _usual_quiet(self, rounds: LiveRounds) -> float:
        """The network's own rhythm, once it has shown one; else its most talkative sensor's."""
        quiet = 0.0 if (least := float(rounds.patience().min())) == inf else least
        has_rhythm = self.counts["fresh"] >= _PATTERN_MESSAGES and any(rounds.devices.column("gap"))
        if all(rounds.network.listed | rounds.network.on_change):
            has_rhythm &= self._heard - rounds.began > quiet  # a burst is none
        return min(quiet, _ENOUGH * self._longest_quiet) if has_rhythm else quiet

    def _explain(self, outcome: str, message: Message) -> str:
        text, gateway = f"a message on {message.topic[:200]!r} {OUTCOMES[outcome]}", self.gateway
        if outcome == "null":
            text += " " + listed(self.layout.fields or [gateway.usual_field])
            with suppress(*UNREADABLE):
                if found := gateway.fields_in(json.loads(message.payload)):
                    text += f", but has {listed(field[:40] for field in found)}"
        return text


class Watch(Part):
    """The working thread tells it what it finds, and any thread may ask for the health."""

    store_problem = ""

    def __init__(self, presence: Presence) -> None:
        super().__init__(presence.context)
        self._presence, self.reception = presence, MessageCounts(self.context)
        self._began = monotonic()
        self.stepped_at, self.found = self._began, [Problem("starting", "starting")]

    def problems(self) -> list[Problem]:
        """What the working thread last found, and what must be seen even while it hangs."""
        return [*self._urgent(), *self.found]

    def health(self) -> Json:
        return health_of(self.problems())

    def examine(self, rounds: LiveRounds, report: Report | None) -> Iterator[Problem]:
        """What the rounds show. Only the working thread may call it."""
        network, among = rounds.network, rounds.polling.among
        if first := self.clock.problem(not self.link.problem) or self._first(rounds, report):
            yield first
        yield from self._presence.problems()
        # The devices that a limit names may be just about to be found.
        if network.unused and monotonic() > self._began + _LISTING_SECONDS:
            more = len(network.unused) - _MOST_SENTENCES
            text = " ".join(network.unused[:_MOST_SENTENCES]) + f" So are {more:,} more." * (
                more > 0
            )
            yield Problem(text, "limits", blinds=False)
        if network.guessed:
            yield Problem(f"the limits of {listed(network.guessed)} are taken for temperatures")
        sent = self.gateway.other_fields.union(*(one.units for one in self.gateway.found.values()))
        probes = [name for name in sorted(sent - {*network.fields}) if read_field(name).probe]
        if probes := [name for name in probes if read_field(name).quantity in network.fields]:
            yield Problem(f"the probes {listed(probes)} are not watched: name each as a field")
        topics = {message.topic for message in self.reception.strays}
        if others := sorted(filter(None, map(self.gateway.sender_of, topics))):
            yield Problem(
                f"readings from {listed(others, 20)} are not watched: no sensor has that id"
            )
        if any(skews := abs(rounds.devices.column("skew"))):
            count, most = sum(skews > 0), duration(round(max(skews)))
            yield Problem(
                f"readings' times are corrected for {count:,} clocks that are up to {most} off"
            )
        if not (self.settings.listen_only or network.on_demand.all()):
            if any(among & ~network.on_demand):
                yield Problem(
                    "polls of class A devices only add traffic: they arrive after an uplink"
                )
            elif not any(among):
                yield Problem(
                    "no device is polled, as class A hears a poll only after its own uplink"
                )
        if report and report.network is network and len(rounds.trend) >= _MISSING_ROUNDS:
            unheard = np.array(network.fields)[np.isnan(report.estimates).all(axis=(1, 2))]
            if 0 < len(unheard) < len(network.fields):
                yield Problem(f"no message has held {listed(unheard)} yet")
        if not self.link.outbox.retain:
            yield Problem("the broker retains no messages, so readers wait for the next status")

    def _urgent(self) -> Iterator[Problem]:
        presence, refusals = self._presence, self.link.outbox.refusals
        if self.store_problem:
            yield Problem(self.store_problem, "store")
        if problem := self.link.problem:
            yield Problem(problem, "starting" if problem == NOT_YET else "broker")
        elif monotonic() > self.stepped_at + STALLED_SECONDS:
            yield Problem("the service has stalled, and takes no readings", "stalled")
        elif not (presence.may_publish or monotonic() < presence.rival_until):
            text = f"making sure that no other service publishes under {presence.prefix}/"
            yield Problem(text, "starting", blinds=False)
        for reason in sorted({*refusals.values()}):
            topics = listed(topic for topic in refusals if refusals[topic] == reason)
            advice = "; check its ACL" * ("authorized" in reason)
            yield Problem(f"the broker refuses {topics}: {reason}{advice}", "denied", blinds=False)

    def _first(self, rounds: LiveRounds, report: Report | None) -> Problem | None:
        """Each of these explains those after it."""
        now, current, gateway = self.now(), rounds.current, self.gateway
        if current and now < current.time - current.length:
            return Problem(
                f"the clock is behind the store, which is at {iso_time(current.time)}", "clock"
            )
        if gateway.problem:
            return Problem(gateway.problem, "gateway")
        if not rounds.network.ids:
            if time() < (self.link.connected_at or inf) + _LISTING_SECONDS:
                return Problem("looking for devices", "starting")
            text = f"no device has been found on {gateway.subscription()}"
            if others := sorted(gateway.other_fields):
                wanted = listed(self.layout.fields) or "a usual field"
                text += f" that sends {wanted}; some send {listed(others, 8)}"
            return Problem(text, "no_devices")
        if not report or (not rounds.center and now > rounds.began + STALLED_SECONDS):
            return Problem("fitting the first model of these sensors", "starting")
        return self.reception.problem(rounds)
