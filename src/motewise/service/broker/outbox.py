"""What waits to go to the broker, and the limits that the broker sets on it."""

from collections import deque
from time import monotonic
from typing import Any, NamedTuple

from motewise._runtime.progress import log

TOO_LARGE, NO_RETAIN = 0x95, 0x9A
"""MQTT 5's reason codes."""

_HEADER_BYTES, _SMALLEST_LIMIT, _LARGEST_PACKET = 16, 1024, 2**28 - 1
_MOST_IN_FLIGHT, _MOST_WAITING, _RESEND_SECONDS = 100, 100_000, 5.0
_ABOUT_AS_LARGE = 1.1


class Outgoing(NamedTuple):
    """A message to publish. Only at QoS 1 does the broker say whether it took it."""

    topic: str
    payload: str
    qos: int = 1
    retain: bool = False
    lasting: bool = False
    """It is still worth sending after an outage."""
    group: str = ""
    """Names the many topics that stand or fall together, such as those of polls."""
    urgent: bool = False
    """It overtakes all that is not, such as a flood of faults."""

    @property
    def size(self) -> int:
        """An upper bound on its packet's bytes. Payloads are ASCII."""
        return len(self.topic.encode()) + len(self.payload) + _HEADER_BYTES


class Outbox:
    """Sends in order and within the broker's limits, and remembers its refusals.

    An MQTT 5 broker states its limits, which the client library does not enforce.
    """

    retain, _qos, _window, _retry_at, _suspect = True, 1, _MOST_IN_FLIGHT, 0.0, 0

    def __init__(self, largest_packet: int | None) -> None:
        self.largest_packet = self._learnt = largest_packet or _LARGEST_PACKET
        self.refusals: dict[str, str] = {}
        """The broker's reason, by topic or group. Replaced whole, so any thread may read it."""
        self._waiting, self._urgent = (deque[Outgoing](maxlen=_MOST_WAITING) for _ in range(2))
        self._in_flight: dict[int, Outgoing] = {}
        self._refused: dict[str, Outgoing] = {}

    def __len__(self) -> int:
        return len(self._urgent) + len(self._waiting) + len(self._in_flight)

    def room(self, topic: str) -> int:
        """The largest payload that the broker takes on a topic."""
        return self.largest_packet - Outgoing(topic, "").size

    def obey(self, limits: Any) -> None:
        """Take the limits in a CONNACK's properties."""
        self.largest_packet = min(self._learnt, getattr(limits, "MaximumPacketSize", self._learnt))
        self._qos = getattr(limits, "MaximumQoS", 1)
        self._window = min(_MOST_IN_FLIGHT, getattr(limits, "ReceiveMaximum", _MOST_IN_FLIGHT))
        if not getattr(limits, "RetainAvailable", True):
            self.forgo_retain()

    def forgo_retain(self) -> None:
        if self.retain:
            log.warning("the broker retains no messages, so readers must wait for the next one")
        self.retain = False

    def put(self, message: Outgoing) -> None:
        self._refused.pop(message.group or message.topic, None)  # a retry would now be stale
        (self._urgent if message.urgent else self._waiting).append(message)

    def flush(self, client: Any) -> None:
        """Send what the broker's window allows."""
        if self._refused and monotonic() > self._retry_at:
            for message in list(self._refused.values()):
                self.put(message)
            self._retry_at = monotonic() + _RESEND_SECONDS
        while (queue := self._urgent or self._waiting) and len(self._in_flight) < self._window:
            message = queue.popleft()
            if message.size > self.largest_packet:
                self._judge(message, f"over its limit of {self.largest_packet:,} bytes")
                continue
            qos, retain = min(message.qos, self._qos), message.retain and self.retain
            packet = client.publish(message.topic, message.payload, qos, retain).mid
            if qos:
                self._in_flight[packet] = message

    def confirm(self, packet: int, reason: Any) -> None:
        """Take a PUBACK."""
        if (message := self._in_flight.pop(packet, None)) is None:
            return
        if message.size >= self._suspect:
            self._suspect = 0
        if not (reason.value == TOO_LARGE and self._shrink(message.size)):
            self._judge(message, str(reason).lower() * reason.is_failure)

    def lose_connection(self, reason: int | None) -> None:
        """Keep only what lasts. MQTT 3.1.1 gives no reason: a size that fails twice is blamed."""
        size = max((message.size for message in self._in_flight.values()), default=0)
        again = reason is None and 0 < self._suspect <= _ABOUT_AS_LARGE * size
        if reason == TOO_LARGE or again:
            self._shrink(size)
        elif reason == NO_RETAIN:
            self.forgo_retain()
        elif size > 2 * _SMALLEST_LIMIT:
            self._suspect = size
        unsent, self._in_flight = [*self._in_flight.values(), *self._urgent, *self._waiting], {}
        self._urgent.clear()
        self._waiting.clear()
        for message in unsent:
            if message.lasting:
                self.put(message)

    def _shrink(self, refused: int) -> bool:
        if refused <= 2 * _SMALLEST_LIMIT:
            return False
        self.largest_packet = self._learnt = min(self._learnt, refused // 2)
        log.warning(f"the broker refused {refused:,} bytes, so messages are now half that size")
        return True

    def _judge(self, message: Outgoing, refusal: str) -> None:
        key = message.group or message.topic
        self._refused.pop(key, None)
        if refusal:
            self.refusals = self.refusals | {key: refusal}
            if message.lasting or message.retain:
                self._refused[key] = message
        elif key in self.refusals:
            self.refusals = {other: why for other, why in self.refusals.items() if other != key}
