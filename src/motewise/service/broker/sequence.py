"""Counting the messages that a broker dropped from a full queue.

MQTT has no word for that. But Mosquitto numbers a message before it decides to drop it, so a
jump in packet ids counts the loss. Brokers that use ids again at once are recognised and skipped.
"""

_IDS, _ENOUGH_IN_ORDER = 65_535, 8


class Sequence:
    def __init__(self) -> None:
        self.lost = 0
        self._last, self._seen, self._in_order, self._reuses_ids = 0, 0, 0, False

    def restart(self) -> None:
        """A new connection begins with whatever was not acknowledged."""
        self._last = self._seen = 0

    def note(self, packet: int, redelivered: bool) -> None:
        skipped = (packet - self._last - 1) % _IDS
        if self._last and not redelivered:
            if not skipped:
                self._in_order += 1
            elif self._in_order < _ENOUGH_IN_ORDER or _IDS - skipped <= min(self._seen, _IDS // 2):
                self._reuses_ids = True
            elif not self._reuses_ids:
                self.lost += skipped
        self._last, self._seen = packet, self._seen + 1
