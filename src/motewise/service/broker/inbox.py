"""What has come from the broker, held until it is acknowledged."""

from collections import deque

from motewise.files.gateways.gateway import Message

MOST_HELD, _MOST_BYTES, _PACKET_IDS, _ENOUGH_IN_ORDER = 50_000, 2**26, 65_535, 8


class Inbox:
    """Messages that are not yet acknowledged, and a record of those that were lost.

    What does not fit is left at the broker, which can only keep messages at QoS 1.
    """

    some_left_at_broker = _reuses_ids = False
    overflowed = 0
    """Messages that the broker dropped from a full queue.

    MQTT has no word for that. But Mosquitto numbers a message before it decides to drop it, so a
    jump in packet ids counts the loss. Brokers that use ids again at once are recognised.
    """
    _bytes = _last = _seen = _in_order = 0

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.dropped = deque[Message](maxlen=MOST_HELD)
        """Those at QoS 0 that did not fit, without their payloads."""

    def restart(self) -> None:
        """A new connection begins with whatever was not acknowledged."""
        self._last = self._seen = 0

    def add(self, message: Message) -> None:
        if packet := message.packet:
            skipped = (packet - self._last - 1) % _PACKET_IDS
            if self._last and not message.redelivered:
                goes_back = _PACKET_IDS - skipped <= min(self._seen, _PACKET_IDS // 2)
                if not skipped:
                    self._in_order += 1
                elif self._in_order < _ENOUGH_IN_ORDER or goes_back:
                    self._reuses_ids = True
                elif not self._reuses_ids:
                    self.overflowed += skipped
            self._last, self._seen = packet, self._seen + 1
        has_room = len(self.messages) < MOST_HELD and self._bytes < _MOST_BYTES
        if has_room and not (self.some_left_at_broker and packet):
            self.messages.append(message)
            self._bytes += len(message.payload)
        elif packet:
            self.some_left_at_broker = True
        else:
            self.dropped.append(message._replace(payload=b""))

    def release(self, first: list[Message]) -> None:
        del self.messages[: len(first)]
        self._bytes -= sum(len(message.payload) for message in first)
