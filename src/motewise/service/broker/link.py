"""The connection to the broker. One lock guards it, so no acknowledgement races a reconnect."""

import socket
import ssl
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt import client as mqtt

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.service.broker.dialing import PLAIN_WILL, Dialer, Session
from motewise.service.broker.outbox import NO_RETAIN, Outbox, Outgoing
from motewise.service.broker.sequence import Sequence
from motewise.service.settings import PASSWORD, USERNAME, LinkSettings

NOT_YET = "not yet connected to the broker"

_BATCH, _MOST_UNREAD, _LARGEST_LISTING = 1000, 50_000, 2**25
_RETRY_SECONDS, _LONGEST_BACKLOG_SECONDS = 0.5, 30
_PROBE_SECONDS, _ANSWER_SECONDS, _PAUSE_SECONDS = 1.0, 3.0, 2.0
_REFUSALS = {
    0x84: "this MQTT version; set gateway.protocol to 3.1.1",
    0x85: "the client id; set client_id",
    0x86: f"the login; check {USERNAME} and {PASSWORD}",
    0x87: f"the login or the client id; check {USERNAME}, {PASSWORD} and client_id",
}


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
    """Connects, subscribes, and does so again after any failure. Any thread may use it."""

    def __init__(self, settings: LinkSettings, session: Session) -> None:
        self.problem: str | None = NOT_YET
        self.session, self.outbox, self.sequence = session, Outbox(settings.max_packet), Sequence()
        self.connection, self.connected_at, self.new_sessions = 0, 0.0, 0
        """The number of connections that the broker has accepted, and how many began afresh."""
        self.queued_at_qos_0 = 0
        """The messages at QoS 0 that came ahead of this connection's subscription."""
        self._settings, self._dialer = settings, Dialer(settings)
        self._lock, self._inbox = threading.RLock(), list[Message]()
        self._client: mqtt.Client | None = None
        self._worked = self._accepted = self._subscribed = self._quiet = self._buffered = False
        self._refusal: str | None = None
        self._fatal: str | None = None
        self._farewell: Any = None
        self._packets = 0
        self._retry_at = self._backlog_until = self._probed_at = 0.0
        self._pumped_at = self._heard_at = time.monotonic()

    def receive(self, patience: float) -> list[Message]:
        """The messages that have come, waiting up to `patience` seconds for the first."""
        if self._client is None:
            time.sleep(patience)
        with self._lock:
            self.pump(0 if self._inbox else patience)
            if self._fatal:
                raise InputError(self._fatal)
            messages, self._inbox = self._inbox, []
        return messages

    def pump(self, patience: float = 0.0) -> None:
        """Keep the connection alive. What comes waits for `receive`."""
        with self._lock:
            if (client := self._client) is None:
                self._connect()
                return
            now = time.monotonic()
            if now > self._pumped_at + _PAUSE_SECONDS and self._subscribed:
                self._heard_at = now  # the process was frozen, and the socket has filled
                self.expect_backlog()
            self._pumped_at = now
            if len(self._inbox) > _MOST_UNREAD:
                return
            first = seen = self._packets
            status = client.loop(patience)
            while not status and seen < self._packets < first + _BATCH:
                seen, status = self._packets, client.loop_read()
            if self._refusal or status or client.socket() is None:
                self._hung_up()
            elif self._subscribed:
                self.outbox.flush(client)
                self._check_pulse(self._packets > first)

    def acknowledge(self, messages: Iterable[Message]) -> None:
        """Packet ids of an earlier connection may since have been given to other messages."""
        with self._lock:
            client = self._client if self._accepted else None
            for message in messages:
                if client and message.packet and message.connection == self.connection:
                    client.ack(message.packet, 1)

    def publish(self, messages: Iterable[Outgoing]) -> None:
        """With no connection, only the lasting ones are kept."""
        with self._lock:
            for message in messages:
                if self._subscribed or message.lasting:
                    self.outbox.put(message)
            if self._subscribed and self._client:
                self.outbox.flush(self._client)

    def expect_backlog(self) -> None:
        """Mark messages as old until `look_for_backlog_end` finds the broker's queue empty."""
        self._backlog_until = time.monotonic() + _LONGEST_BACKLOG_SECONDS
        self._quiet, self._buffered = False, True

    def look_for_backlog_end(self) -> None:
        """Once all is acknowledged, a round trip that meets no message proves the queue empty."""
        with self._lock:
            if self.in_backlog and not (self._probed_at or self._inbox) and self._subscribed:
                self._quiet = True
                self._probe()

    @property
    def in_backlog(self) -> bool:
        return time.monotonic() < self._backlog_until

    def start_again(self, reason: str, session: Session | None = None) -> None:
        """Only a new connection changes the will, or repeats what was not acknowledged."""
        with self._lock:
            old, self.session = self.session, session or self.session
            if self._client and (dropped := list(set(old.topics) - set(self.session.topics))):
                self._client.unsubscribe(dropped)
            self._fail(reason)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
            self._accepted = self._subscribed = False
            if client:
                client.disconnect()
            if client and (open_socket := client.socket()) is not None:
                open_socket.close()

    def _connect(self) -> None:
        if time.monotonic() < self._retry_at or self._fatal:
            return
        self._heard_at = time.monotonic()
        client = self._client = self._dialer.client(self.session, self.outbox.retain)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_unsubscribe = self._on_message, self._on_probe
        client.on_publish, client.on_disconnect = self._on_publish, self._on_disconnect
        try:
            self._dialer.connect(client, self.session)
        except ssl.SSLCertVerificationError as error:
            advice = "check the host name, or give its authority as ca_file"
            self._fail(f"the broker is not trusted ({error.verify_message}); {advice}", True)
        except (ssl.SSLError, ConnectionResetError):
            self._hung_up()
        except OSError as error:
            reason = error.strerror or "timed out"
            self._fail(f"cannot reach the broker at {self._settings.broker}: {reason}")

    def _check_pulse(self, heard: bool) -> None:
        now = time.monotonic()
        if heard:
            self._heard_at, self.problem = now, None
        elif not self._probed_at and now > self._heard_at + _PROBE_SECONDS:
            self._probe()
        elif self._probed_at and now > max(self._probed_at, self._heard_at) + _ANSWER_SECONDS:
            self._note(f"the broker at {self._settings.broker} does not answer")

    def _probe(self) -> None:
        if self._client:
            self._probed_at = time.monotonic()
            self._client.unsubscribe("motewise/never-subscribed")

    def _hung_up(self) -> None:
        broker, refusal, reason = self._settings.broker, self._refusal, self._farewell
        self._refusal = self._farewell = None
        is_hung = time.monotonic() > self._heard_at + _ANSWER_SECONDS
        if not (self._accepted or is_hung or (reason and reason.value == NO_RETAIN)):
            self._dialer.refused()
        self.outbox.lose_connection(0 if is_hung else reason and reason.value)
        if refusal:
            tried_all = self._accepted or not self.session.will or self._dialer.tried_all
            self._fail(f"the broker refused {refusal}", tried_all)
        elif reason:
            self._fail(f"the broker at {broker} closed the connection: {str(reason).lower()}")
        elif is_hung:
            self._fail(f"the broker at {broker} does not answer")
        elif self._worked:
            self._fail(f"lost the connection to the broker at {broker}")
        else:
            advice = "check the port, mqtt:// or mqtts://, client_id, and any client certificate"
            self._fail(f"{broker} did not accept an MQTT connection; {advice}")

    def _fail(self, problem: str, lasting: bool = False) -> None:
        """A lasting problem at the start is the user's to fix. All others are waited out."""
        if lasting and not self._worked:
            self._fatal = problem
        else:
            self._note(problem)
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        self.outbox.lose_connection(0)
        self.close()

    def _note(self, problem: str) -> None:
        if problem != self.problem:
            log.warning(f"{problem}; trying again")
        self.problem = problem

    def _on_connect(
        self, client: mqtt.Client, _: Any, flags: Any, reason: Any, limits: Any
    ) -> None:
        if reason.value == NO_RETAIN:
            self.outbox.forgo_retain()
        if reason.is_failure:
            self._refusal, self._farewell = _REFUSALS.get(reason.value), reason
            return
        self.new_sessions += not flags.session_present
        self._accepted = True
        if self.session.will and not self._dialer.accepted():
            client.disconnect()
            return
        if self.session.will and self._dialer.will == PLAIN_WILL:
            self.outbox.forgo_retain()
        with suppress(OSError):
            raw: Any = client.socket()
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.outbox.obey(limits)
        self.sequence.restart()
        self._backlog_until = self._probed_at = self.queued_at_qos_0 = 0
        self._buffered, self._heard_at = False, time.monotonic()
        if flags.session_present:
            self.expect_backlog()
        self.connection, self.connected_at = self.connection + 1, time.time()
        client.subscribe([(topic, self._settings.gateway.qos) for topic in self.session.topics])

    def _on_subscribe(self, _: Any, data: Any, packet: int, reasons: Any, *rest: Any) -> None:
        if reasons[0].is_failure:
            self._refusal = f"a subscription to {self.session.topics[0]}; check its ACL"
            return
        self.problem, self._worked, self._subscribed, self._buffered = None, True, True, False
        log.info(f"connected to {self._settings.broker}")

    def _on_disconnect(self, _: Any, data: Any, flags: Any, reason: Any, *rest: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._farewell = reason

    def _on_publish(self, _: Any, data: Any, packet: int, reason: Any, *rest: Any) -> None:
        self._packets += 1
        self.outbox.confirm(packet, reason)

    def _on_probe(self, *_: Any) -> None:
        self._packets, self._probed_at, self._buffered = self._packets + 1, 0.0, False
        if self._quiet:
            self._backlog_until = 0.0

    def _on_message(self, _: Any, data: Any, message: mqtt.MQTTMessage) -> None:
        kept, topic = message.qos > 0, message.topic
        self._packets += 1
        if kept:
            self._quiet = False
            self.sequence.note(message.mid, bool(message.dup))
        else:
            self.queued_at_qos_0 += not self._subscribed
        is_listing = topic in self.session.listings
        most = _LARGEST_LISTING if is_listing else self._settings.gateway.largest_payload
        self._inbox.append(
            Message(
                topic,
                bytes(message.payload[: most + 1]),
                time.time(),
                message.mid if kept else 0,
                bool(message.dup),
                bool(message.retain),
                (kept or self._buffered) and self.in_backlog,
                self.connection,
            )
        )
