"""How far each device's clock is from this computer's.

A reading that comes straight through was taken a moment ago, so its stamp less its arrival is the
clock's skew. But a reading that looks old may really be old, and one wild stamp may be a glitch.
"""

from math import inf

_JITTER_SECONDS = 1.0
"""Stamps are often whole seconds."""

_ORDINARY_SECONDS = 60.0
"""A larger skew is believed only when a second reading shows it."""


class Skews:
    def __init__(self) -> None:
        self._suspected: dict[str | None, tuple[float, float]] = {}
        """By sensor: a skew that one reading showed, and when."""
        self._latest = inf
        """Devices often share a gateway's clock."""

    def learn(
        self, sensor: str, skew: float, stamp: float, now: float, tolerance: float, answers: bool
    ) -> float:
        """A sensor's `skew` after a reading that did not wait at the broker.

        One that `answers` a poll of a moment ago cannot be old. Old readings that are sent in a
        burst differ in skew, while a slow clock's keep theirs over a span of time.
        """
        seen, margin = stamp - now, max(tolerance, _JITTER_SECONDS)
        if abs(seen) <= tolerance:
            return 0.0
        is_ahead = seen > 0
        key = None if is_ahead else sensor  # any second sensor can confirm a fast clock
        earlier, when = self._suspected.get(key, (inf, now))
        repeats = abs(seen - earlier) <= margin
        if (
            (skew and abs(seen - skew) <= margin)
            or abs(seen - self._latest) <= margin
            or (abs(seen) <= _ORDINARY_SECONDS and (is_ahead or answers))
            or (repeats and (is_ahead or now - when > 2 * margin))
        ):
            self._suspected.pop(key, None)
            self._latest = seen
            return seen
        if not repeats:
            self._suspected[key] = seen, now
        return skew
