"""Messages that have come and are not yet in the store."""

from collections import deque

from motewise.service.broker.link import Message

MOST_HELD, _MOST_BYTES = 50_000, 2**26


class Held:
    """What does not fit is left at the broker, which can only keep messages at QoS 1."""

    def __init__(self) -> None:
        self.messages: deque[Message] = deque()
        self.some_left_at_broker = False
        self._bytes = 0

    def add(self, messages: list[Message]) -> list[Message]:
        """Returns those that are lost."""
        lost = []
        for message in messages:
            has_room = len(self.messages) < MOST_HELD and self._bytes < _MOST_BYTES
            if has_room and not (self.some_left_at_broker and message.packet):
                self.messages.append(message)
                self._bytes += len(message.payload)
            elif message.packet:
                self.some_left_at_broker = True
            else:
                lost.append(message)
        return lost

    def release(self, count: int) -> None:
        for _ in range(count):
            self._bytes -= len(self.messages.popleft().payload)
