"""What becomes of the messages, and whether readings still come."""

import json
from contextlib import suppress
from math import exp, inf

from motewise._runtime.errors import listed
from motewise._runtime.progress import log
from motewise.files.gateways.gateway import UNREADABLE, Message
from motewise.sensing.quality.silence import HEARTBEAT_GRACE
from motewise.service.context import Context, Part
from motewise.service.events import Problem, when
from motewise.service.rounds.rounds import LiveRounds

OUTCOMES = {
    **dict.fromkeys(("fresh", "cached", "duplicate", "ignored", "retained", "undated")),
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

    def polled(self, polls: int) -> None:
        if polls:
            self._polls += polls
            self._first_poll = min(self._first_poll, self.clock.now())

    def problem(self, rounds: LiveRounds) -> Problem | None:
        clock, now = self.clock, self.clock.now()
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
            text += " " + listed(gateway.layout.fields or [gateway.usual_field])
            with suppress(*UNREADABLE):
                if found := gateway.fields_in(json.loads(message.payload)):
                    text += f", but has {listed(field[:40] for field in found)}"
        return text
