"""What becomes of the messages, and whether readings still come."""

from math import exp, inf

import numpy as np

from motewise._runtime.errors import listed
from motewise._runtime.progress import log
from motewise.service.broker.link import Message
from motewise.service.gateways.messages import fields_in
from motewise.service.gateways.topics import subscription
from motewise.service.health.findings import Problem, when
from motewise.service.rounds.rounds import Rounds
from motewise.service.settings import ServeSettings

OUTCOMES = {
    "fresh": None,
    "cached": None,
    "duplicate": None,
    "ignored": None,
    "retained": None,
    "undated": None,
    "late": "is from a past round, so it is only history",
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


class Reception:
    """Times are the rounds' clock's."""

    def __init__(self, settings: ServeSettings, has_readings: bool) -> None:
        self.counts = dict.fromkeys(OUTCOMES, 0)
        self._settings, self._has_readings = settings, has_readings
        self._heard, self._longest_quiet = -inf, 0.0
        self._polls, self._first_poll = 0, inf
        """Since the last reading."""
        self._rejected = 0
        self._example: tuple[str, Message] | None = None
        """The latest message since then that was of no use, and its outcome."""

    def count(self, outcome: str, message: Message, now: float) -> None:
        self.counts[outcome] += 1
        if outcome == "fresh" or (outcome == "cached" and self._heard > -inf):
            if (quiet := now - self._heard) < inf:
                fading = self._longest_quiet * exp(-max(quiet, 0) / _MEMORY_SECONDS)
                self._longest_quiet = max(fading, min(quiet, 2 * _ENOUGH * fading or inf))
            self._heard, self._polls, self._first_poll = now, 0, inf
            self._rejected, self._example, self._has_readings = 0, None, True
        elif OUTCOMES[outcome]:
            if outcome != "unknown_device" or not self._rejected:
                self._example = outcome, message
            self._rejected += outcome not in ("unknown_device", "late", "future")
            if self.counts[outcome] == 1:
                log.warning(
                    f"{self._explain(outcome, message)}. More of the kind are only counted."
                )

    def polled(self, polls: int, now: float) -> None:
        if polls:
            self._polls, self._first_poll = self._polls + polls, min(self._first_poll, now)

    def problem(self, rounds: Rounds, now: float, listening_since: float) -> Problem | None:
        if not rounds.current or listening_since == inf:
            return None
        example = self._example and self._explain(*self._example)
        if self._rejected >= _ENOUGH and not self._has_readings:
            return Problem("rejected", f"every message is rejected: {example}")
        few_rounds = max(_ENOUGH * rounds.current.length, _SHORTEST_SECONDS)
        unanswered = now - max(self._first_poll, listening_since)
        is_unanswered = self._polls >= _ENOUGH and unanswered > min(few_rounds, self._answer_time)
        since = max(self._heard, listening_since, rounds.began)
        if not (is_unanswered or now - since > max(few_rounds, self._usual_quiet(rounds))):
            return None
        start = when(since, self._settings.emulated)
        if example and (self._rejected or not self._has_readings):
            return Problem("rejected", f"no usable reading has come since {start}: {example}")
        topic = subscription(self._settings.gateway, self._settings.gateway.reading_topic)
        causes = f"the gateway may be down, or the broker's ACL may deny reading {topic}"
        return Problem("silent", f"all devices have been silent since {start}: {example or causes}")

    @property
    def _answer_time(self) -> float:
        return inf if self._settings.emulated else _ANSWER_SECONDS

    def _usual_quiet(self, rounds: Rounds) -> float:
        """The network's own rhythm, once it has shown one; else its most talkative sensor's."""
        patience = rounds.patience()
        quiet = float(patience.min()) if np.isfinite(patience).any() else 0.0
        has_rhythm = self.counts["fresh"] >= _PATTERN_MESSAGES and any(rounds.devices.column("gap"))
        if (rounds.network.listed | rounds.network.on_change).all():
            has_rhythm = has_rhythm and self._heard - rounds.began > quiet  # a burst is none
        return min(quiet, _ENOUGH * self._longest_quiet) if has_rhythm else quiet

    def _explain(self, outcome: str, message: Message) -> str:
        text = f"a message on {message.topic[:200]!r} {OUTCOMES[outcome]}"
        if outcome != "null":
            return text
        gateway = self._settings.gateway
        found = [field[:40] for field in fields_in(gateway, message.payload)]
        wanted = listed(gateway.fields or [gateway.usual_field])
        return f"{text} {wanted}" + (f", but has {listed(found)}" if found else "")
