"""The connection to the MQTT broker, which fills an inbox and empties an outbox.

One lock guards it, so no acknowledgement races a reconnect.
"""

import ipaddress
import os
import socket
import ssl
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from time import monotonic, sleep, time
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.gateways.gateway import Message
from motewise.service.broker.inbox import Inbox
from motewise.service.broker.outbox import NO_RETAIN, Outbox, Outgoing
from motewise.service.settings import PASSWORD, USERNAME, LinkSettings

NOT_YET = "not yet connected to the broker"

_BATCH, _IN_FLIGHT, _LARGEST_LISTING = 1000, 30_000, 2**25
_SESSION_SECONDS, _KEEPALIVE_SECONDS, _RETRY_SECONDS, _LONGEST_BACKLOG_SECONDS = 604_800, 5, 0.5, 30
_PROBE_SECONDS, _ANSWER_SECONDS, _PAUSE_SECONDS = 1.0, 3.0, 2.0
_RETAINED_WILL, _PLAIN_WILL, _NO_WILL, _WILLS = range(4)
"""A broker that takes no retained will, or none, may only hang up. So each form is tried."""


_REFUSALS = {
    0x84: "this MQTT version; set gateway.protocol to 3.1.1",
    0x85: "the client id; set client_id",
    0x86: f"the login; check {USERNAME} and {PASSWORD}",
    0x87: f"the login or the client id; check {USERNAME}, {PASSWORD} and client_id",
}


class Session(NamedTuple):
    """Who connects. With a `client_id`, the broker keeps what is not acknowledged."""

    topics: Sequence[str]
    """The first is the one that nothing works without."""
    listings: Sequence[str] = ()
    """Topics whose payloads may be far larger than a reading."""
    client_id: str = ""
    will: tuple[str, str] | None = None
    """The topic and text that the broker publishes if the connection breaks."""


def is_loopback(host: str) -> bool:
    """Whether a name surely means this computer. Nothing is looked up."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Link:
    """Connects, subscribes, and does so again after any failure. Any thread may use it.

    Making one connects to nothing, but refuses an unsafe login and unusable certificates.
    """

    _client: mqtt.Client | None = None
    _farewell: Any = None
    """The reason that the broker gave for refusing or ending the connection."""
    _refusal = _fatal = ""
    _worked = _accepted = _subscribed = _quiet = _buffered = False
    _packets = _wills_refused = _successes = 0
    _retry_at = _backlog_until = _probed_at = _pumped_at = _heard_at = 0.0

    problem = NOT_YET
    """Why there is no working connection; empty while there is one."""
    connection = new_sessions = 0
    """The number of connections that the broker has accepted, and how many began afresh."""
    connected_at = 0.0
    queued_at_qos_0 = 0
    """The messages at QoS 0 that came ahead of this connection's subscription."""

    def __init__(self, settings: LinkSettings, *topics: str) -> None:
        self.session, self.inbox, self.outbox = (
            Session(topics),
            Inbox(),
            Outbox(settings.max_packet),
        )
        self._layout, self._url, self._lock = settings.gateway, settings.broker, threading.RLock()
        self._address = urlsplit(self._url)
        self._host = self._address.hostname or ""
        self._tls = _tls_context(settings) if self._address.scheme == "mqtts" else None
        username, password = os.environ.get(USERNAME), os.environ.get(PASSWORD)
        if password and not username:
            raise InputError(f"{PASSWORD} is set, so {USERNAME} must be too")
        if password and not (self._tls or is_loopback(self._host) or settings.clear_password):
            raise InputError(
                f"the password would go to {self._host} unencrypted; use mqtts://, or on a network "
                "that you trust, set clear_password to true"
            )
        self._login: Any = username or None, (password and os.fsencode(password)) or None

    def receive(self, patience: float) -> None:
        """Fill the inbox, waiting up to `patience` seconds for the first message."""
        if self._client is None:
            sleep(patience)
        self.pump(patience)
        if self._fatal:
            raise InputError(self._fatal)

    def pump(self, patience: float = 0.0) -> None:
        """Keep the connection alive, and take what has come."""
        with self._lock:
            now, first = monotonic(), self._packets
            if (client := self._client) is None:
                if now >= self._retry_at and not self._fatal:
                    self._connect()
                return
            if now > self._pumped_at + _PAUSE_SECONDS and self._subscribed:
                self._heard_at = now  # the process was frozen, and the socket has filled
                self.expect_backlog()
            self._pumped_at, seen, status = now, first, client.loop(patience)
            while not status and seen < self._packets < first + _BATCH:
                seen, status = self._packets, client.loop_read()
            if self._refusal or status or client.socket() is None:
                self._hung_up()
            elif self._subscribed:
                self.outbox.flush(client)
                if self._packets > first:
                    self._heard_at, self.problem = monotonic(), ""
                elif not self._probed_at and now > self._heard_at + _PROBE_SECONDS:
                    self._probe()
                elif (
                    self._probed_at and now > max(self._probed_at, self._heard_at) + _ANSWER_SECONDS
                ):
                    self._note(f"the broker at {self._url} does not answer")

    def acknowledge(self, messages: list[Message]) -> None:
        """Let go of the inbox's first messages, which have been dealt with."""
        with self._lock:
            for message in messages:
                # Packet ids of an earlier connection may since have been given to other messages.
                is_ours = message.connection == self.connection and self._accepted
                if self._client and message.packet and is_ours:
                    self._client.ack(message.packet, 1)
            self.inbox.release(messages)

    def publish(self, messages: Iterable[Outgoing]) -> None:
        """With no connection, only the lasting ones are kept."""
        with self._lock:
            for message in messages:
                if self._subscribed or message.lasting:
                    self.outbox.put(message)
            if self._subscribed and self._client:
                self.outbox.flush(self._client)

    def expect_backlog(self) -> None:
        """Mark messages as old until `caught_up` finds the broker's queue empty."""
        self._backlog_until = monotonic() + _LONGEST_BACKLOG_SECONDS
        self._quiet, self._buffered = False, True

    def caught_up(self) -> None:
        """Call it when all is acknowledged. It fetches what did not fit, and ends a backlog."""
        with self._lock:
            if self.inbox.some_left_at_broker:
                self.inbox.some_left_at_broker = False
                self.start_again("messages were left at the broker", self.session)
            is_idle = self._subscribed and not (self._probed_at or self.inbox.messages)
            if is_idle and monotonic() < self._backlog_until:
                self._quiet = True  # a round trip that meets no message proves the queue empty
                self._probe()

    @property
    def is_live(self) -> bool:
        """Whether it is connected, and what comes now has not waited at the broker."""
        return not self.problem and monotonic() >= self._backlog_until

    def start_again(self, reason: str, session: Session) -> None:
        """Only a new connection changes the will, or repeats what was not acknowledged."""
        with self._lock:
            dropped, self.session = {*self.session.topics} - {*session.topics}, session
            if self._client and dropped:
                self._client.unsubscribe(list(dropped))
            self._fail(reason)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
            self._accepted = self._subscribed = False
            if client:
                client.disconnect()
                if open_socket := client.socket():
                    open_socket.close()

    def _connect(self) -> None:
        """Each connection has a new client, so that no stale poll is sent again."""
        client_id, will, form = *self.session[2:], self._wills_refused % _WILLS
        is_five, self._heard_at = self._layout.protocol == "5", monotonic()
        client = self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if is_five else not client_id,
            protocol=mqtt.MQTTv5 if is_five else mqtt.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.username_pw_set(*self._login)
        client.max_inflight_messages, client.connect_timeout = 0, _ANSWER_SECONDS
        for event in ("connect", "subscribe", "unsubscribe", "message", "publish", "disconnect"):
            setattr(client, f"on_{event}", getattr(self, f"_on_{event}"))
        if self._tls:
            client.tls_set_context(self._tls)
        if will and form != _NO_WILL:
            client.will_set(*will, retain=self.outbox.retain and form == _RETAINED_WILL)
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.ReceiveMaximum = _IN_FLIGHT
        properties.SessionExpiryInterval = _SESSION_SECONDS if client_id else 0
        options: Any = {"clean_start": not client_id, "properties": properties} if is_five else {}
        try:
            client.connect(self._host, self._address.port or 0, _KEEPALIVE_SECONDS, **options)
        except ssl.SSLCertVerificationError as error:
            advice = "check the host name, or give its authority as ca_file"
            self._fail(f"the broker is not trusted ({error.verify_message}); {advice}", True)
        except (ssl.SSLError, ConnectionResetError):
            self._hung_up()
        except OSError as error:
            self._fail(f"cannot reach the broker at {self._url}: {error.strerror or 'timed out'}")

    def _probe(self) -> None:
        """Ask for a reply that costs the broker nothing."""
        if self._client:
            self._probed_at = monotonic()
            self._client.unsubscribe("motewise/never-subscribed")

    def _hung_up(self) -> None:
        url, refusal, reason = self._url, self._refusal, self._farewell
        self._refusal, self._farewell = "", None
        code, is_hung = reason and reason.value, monotonic() > self._heard_at + _ANSWER_SECONDS
        if not (self._accepted or is_hung or code == NO_RETAIN or self._successes > 1):
            self._wills_refused += 1
        self.outbox.lose_connection(0 if is_hung else code)
        if refusal:
            tried_all = self._accepted or not self.session.will or self._wills_refused >= _WILLS
            self._fail(f"the broker refused {refusal}", tried_all)
        elif reason:
            self._fail(f"the broker at {url} closed the connection: {str(reason).lower()}")
        elif is_hung:
            self._fail(f"the broker at {url} does not answer")
        elif self._worked:
            self._fail(f"lost the connection to the broker at {url}")
        else:
            advice = "check the port, mqtt:// or mqtts://, client_id, and any client certificate"
            self._fail(f"{url} did not accept an MQTT connection; {advice}")

    def _fail(self, problem: str, lasting: bool = False) -> None:
        """A lasting problem at the start is the user's to fix. All others are waited out."""
        if lasting and not self._worked:
            self._fatal = problem
        else:
            self._note(problem)
        self._retry_at = monotonic() + _RETRY_SECONDS
        self.outbox.lose_connection(0)
        self.close()

    def _note(self, problem: str) -> None:
        if problem != self.problem:
            log.warning(f"{problem}; trying again")
        self.problem = problem

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: Any, limits: Any) -> None:
        if reason.is_failure:
            self._refusal, self._farewell = _REFUSALS.get(reason.value, ""), reason
            return
        self.new_sessions += not flags.session_present
        self._accepted, form = True, self.session.will and self._wills_refused % _WILLS
        if form and not self._successes:
            # The retained will deserves another try, as the broker may only have been starting.
            self._wills_refused, self._successes = 0, 1
            client.disconnect()
            return
        if form == _PLAIN_WILL:
            self.outbox.forgo_retain()
        with suppress(OSError):
            client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.outbox.obey(limits)
        self.inbox.restart()
        self._backlog_until = self._probed_at = self.queued_at_qos_0 = 0
        self._successes, self._buffered, self._heard_at = 2, False, monotonic()
        if flags.session_present:
            self.expect_backlog()
        self.connection, self.connected_at = self.connection + 1, time()
        client.subscribe([(topic, self._layout.qos) for topic in self.session.topics])

    def _on_subscribe(self, *call: Any) -> None:
        _, _, _, reasons, _ = call
        if reasons[0].is_failure:
            self._refusal = f"a subscription to {self.session.topics[0]}; check its ACL"
        else:
            self.problem, self._worked, self._subscribed, self._buffered = "", True, True, False
            log.info(f"connected to {self._url}")

    def _on_disconnect(self, *call: Any) -> None:
        _, _, flags, reason, _ = call
        if flags.is_disconnect_packet_from_server:
            self._farewell = reason

    def _on_publish(self, *call: Any) -> None:
        _, _, packet, reason, _ = call
        self._packets += 1
        self.outbox.confirm(packet, reason)

    def _on_unsubscribe(self, *_: Any) -> None:
        self._packets, self._probed_at, self._buffered = self._packets + 1, 0.0, False
        if self._quiet:
            self._backlog_until = 0.0

    def _on_message(self, _: Any, __: Any, message: Any) -> None:
        packet, topic = message.qos and message.mid, message.topic
        self._packets += 1
        if packet:
            self._quiet = False
        else:
            self.queued_at_qos_0 += not self._subscribed
        most = _LARGEST_LISTING if topic in self.session.listings else self._layout.largest_payload
        backlog = bool(packet or self._buffered) and monotonic() < self._backlog_until
        how = (packet, bool(message.dup), bool(message.retain), backlog, self.connection)
        self.inbox.add(Message(topic, bytes(message.payload[: most + 1]), time(), *how))


def _tls_context(settings: LinkSettings) -> ssl.SSLContext:
    """Verifies the broker's certificate and host name."""
    try:
        context = ssl.create_default_context(cafile=(file := settings.ca_file))
        if file := settings.certificate_file:
            context.load_cert_chain(file, password="")
    except OSError as error:
        reason = "it is no usable PEM file" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{file}: {reason}") from None
    return context
