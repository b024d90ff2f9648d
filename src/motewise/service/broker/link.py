"""The connection to the broker. One thread drives it, so no acknowledgement races a reconnect."""

import socket
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.service.broker.security import credentials, tls_context
from motewise.service.settings import PASSWORD, USERNAME, LinkSettings

_BATCH, _IN_FLIGHT = 1000, 30_000
_SESSION_SECONDS, _RETRY_SECONDS, _LONGEST_BACKLOG_SECONDS = 7 * 86400, 0.5, 30
_WRONG_VERSION, _WRONG_LOGIN = {132}, {134, 135}


class Message(NamedTuple):
    """One delivery. `packet` is its MQTT packet id, which is 0 if it needs no acknowledgement."""

    topic: str
    payload: bytes
    arrival: float
    packet: int = 0
    redelivered: bool = False
    retained: bool = False
    backlog: bool = False
    """It may have waited at the broker, so its arrival says nothing about its age."""
    connection: int = 0


class Link:
    """Connects, subscribes, and does so again after any failure.

    With a `client_id` the broker keeps the session, and what is not acknowledged comes again.
    """

    def __init__(self, settings: LinkSettings, topics: list[str], client_id: str = "") -> None:
        self.problem: str | None = "not yet connected to the broker"
        self.new_session = False
        self.unconfirmed: set[int] = set()
        self._settings, self._topics, self._lasting = settings, topics, bool(client_id)
        self._url = urlsplit(settings.broker)
        self._inbox: list[Message] = []
        self._connection, self._worked, self._retry_at = 0, False, 0.0
        self._refusal: str | None = None
        self._backlog_until, self._probing, self._quiet = 0.0, False, False
        self._five = settings.gateway.protocol == "5"
        client = self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self._five else not client_id,
            protocol=mqtt.MQTTv5 if self._five else mqtt.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=self._lasting,
        )
        username, password = credentials(settings, self._url.hostname or "")
        client.username_pw_set(username, password)  # type: ignore[arg-type]
        if self._url.scheme == "mqtts":
            client.tls_set_context(tls_context(settings))
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_unsubscribe = self._on_message, self._on_probe
        client.on_publish = lambda _client, _data, packet, *_: self.unconfirmed.discard(packet)

    def receive(self, patience: float) -> list[Message]:
        """The messages that have come, waiting up to `patience` seconds for the first."""
        client = self._client
        if client.socket() is None:
            time.sleep(patience)
            self._connect()
            return []
        count, status = 0, client.loop(patience)
        while not status and count < len(self._inbox) < _BATCH:
            count, status = len(self._inbox), client.loop_read()
        if self._refusal:
            refusal, self._refusal = self._refusal, None
            self._fail(refusal, lasting=True)
        elif status or client.socket() is None:
            self._hung_up()
        messages, self._inbox = self._inbox, []
        return messages

    def acknowledge(self, messages: Iterable[Message]) -> None:
        """Packet ids of an earlier connection may since have been given to other messages."""
        for message in messages:
            if message.packet and message.connection == self._connection:
                self._client.ack(message.packet, 1)

    def publish(self, topic: str, payload: str, qos: int = 0, retain: bool = False) -> None:
        """At QoS 0 it is sent now or never. At QoS 1 it is in `unconfirmed` until it is sent."""
        packet = self._client.publish(topic, payload, qos, retain).mid
        if qos:
            self.unconfirmed.add(packet)

    def expect_backlog(self) -> None:
        """Mark messages as old until `look_for_backlog_end` finds the broker's queue empty."""
        self._backlog_until, self._quiet = time.monotonic() + _LONGEST_BACKLOG_SECONDS, False

    def look_for_backlog_end(self) -> None:
        """Once all is acknowledged, a round trip that meets no message proves the queue empty."""
        if self.in_backlog and not self._probing and self._client.is_connected():
            self._probing = self._quiet = True
            self._client.unsubscribe("motewise/never-subscribed")

    @property
    def in_backlog(self) -> bool:
        return time.monotonic() < self._backlog_until

    def start_again(self) -> None:
        """Only a new connection makes the broker repeat what was not acknowledged."""
        self._fail("messages were left at the broker")

    def close(self) -> None:
        self._client.disconnect()
        if (open_socket := self._client.socket()) is not None:
            open_socket.close()

    def _connect(self) -> None:
        if time.monotonic() < self._retry_at:
            return
        options: dict[str, Any] = {}
        if self._five:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = _IN_FLIGHT
            properties.SessionExpiryInterval = _SESSION_SECONDS if self._lasting else 0
            options = {"clean_start": not self._lasting, "properties": properties}
        self._connection += 1
        try:
            self._client.connect(self._url.hostname or "", self._url.port or 0, **options)
        except ssl.SSLCertVerificationError as error:
            advice = "check the host name, or give its authority with --ca-file"
            self._fail(f"the broker is not trusted ({error.verify_message}); {advice}", True)
        except (ssl.SSLError, ConnectionResetError):
            self._hung_up()
        except OSError as error:
            reason = error.strerror or "timed out"
            self._fail(f"cannot reach the broker at {self._settings.broker}: {reason}")

    def _hung_up(self) -> None:
        broker = self._settings.broker
        if self._worked:
            self._fail(f"lost the connection to the broker at {broker}")
        else:
            advice = "check the port, mqtt:// or mqtts://, and any client certificate"
            self._fail(f"{broker} did not accept an MQTT connection; {advice}")

    def _fail(self, problem: str, lasting: bool = False) -> None:
        """A lasting problem at the start is the user's to fix. All others are waited out."""
        if lasting and not self._worked:
            raise InputError(problem)
        if problem != self.problem:
            log.warning(f"{problem}; trying again")
        self.problem, self._retry_at = problem, time.monotonic() + _RETRY_SECONDS
        if self._client.socket() is not None:
            self._client.disconnect()

    def _on_connect(self, client: mqtt.Client, _: Any, flags: Any, reason: Any, *rest: Any) -> None:
        if reason.value in _WRONG_LOGIN:
            self._refusal = f"the broker refused the login; check {USERNAME} and {PASSWORD}"
        elif reason.value in _WRONG_VERSION:
            self._refusal = "the broker refused this MQTT version; --set gateway.protocol=3.1.1"
        elif not reason.is_failure:
            with suppress(OSError):
                raw: Any = client.socket()
                raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._backlog_until, self._probing = 0.0, False
            if flags.session_present:
                self.expect_backlog()
            else:
                self.new_session = True
            client.subscribe([(topic, self._settings.gateway.qos) for topic in self._topics])

    def _on_subscribe(self, _: Any, data: Any, packet: int, reasons: Any, *rest: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refusal = f"the broker refused a subscription to {', '.join(self._topics)}"
        else:
            self.problem, self._worked = None, True
            log.info(f"connected to {self._settings.broker}")

    def _on_probe(self, *_: Any) -> None:
        self._probing = False
        if self._quiet:
            self._backlog_until = 0.0

    def _on_message(self, _: Any, data: Any, message: mqtt.MQTTMessage) -> None:
        kept = message.qos > 0
        self._quiet &= not kept
        self._inbox.append(
            Message(
                message.topic,
                bytes(message.payload[: self._settings.gateway.largest_payload + 1]),
                time.time(),
                message.mid if kept else 0,
                bool(message.dup),
                bool(message.retain),
                kept and self.in_backlog,
                self._connection,
            )
        )
