"""Opening a connection: the login, the session and the last will."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from motewise.service.broker.outbox import Outgoing
from motewise.service.broker.security import credentials, tls_context
from motewise.service.settings import LinkSettings

_IN_FLIGHT, _SESSION_SECONDS, _KEEPALIVE_SECONDS, _CONNECT_SECONDS = 30_000, 7 * 86400, 5, 3.0
RETAINED_WILL, PLAIN_WILL, NO_WILL = _WILLS = range(3)


class Session(NamedTuple):
    """Who connects. With a `client_id`, the broker keeps what is not acknowledged."""

    topics: tuple[str, ...]
    """The first is the one that nothing works without."""
    client_id: str = ""
    will: Outgoing | None = None
    """What the broker publishes if the connection breaks."""
    listings: tuple[str, ...] = ()
    """Topics whose payloads may be far larger than a reading."""


class Dialer:
    """A broker that takes no retained will, or none, may only hang up. So each form is tried."""

    def __init__(self, settings: LinkSettings) -> None:
        self._url, self._five = urlsplit(settings.broker), settings.gateway.protocol == "5"
        self._login = credentials(settings, self._url.hostname or "")
        self._tls = tls_context(settings) if self._url.scheme == "mqtts" else None
        self._refusals, self._successes = 0, 0

    @property
    def will(self) -> int:
        """The form of the will that is being tried."""
        return self._refusals % len(_WILLS)

    @property
    def tried_all(self) -> bool:
        return self._refusals >= len(_WILLS)

    def refused(self) -> None:
        self._refusals += self._successes < 2

    def accepted(self) -> bool:
        """False if the first form deserves another try: the broker may have been starting."""
        doubtful = self.will != RETAINED_WILL and not self._successes
        self._refusals, self._successes = (0, 1) if doubtful else (self._refusals, 2)
        return not doubtful

    def client(self, session: Session, retain: bool) -> mqtt.Client:
        """A new one for each connection, so that no stale poll is sent again."""
        client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            session.client_id,
            clean_session=None if self._five else not session.client_id,
            protocol=mqtt.MQTTv5 if self._five else mqtt.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=bool(session.client_id),
        )
        client.username_pw_set(*self._login)  # type: ignore[arg-type]
        client.max_inflight_messages, client.connect_timeout = 0, _CONNECT_SECONDS
        if self._tls:
            client.tls_set_context(self._tls)
        if (will := session.will) and self.will != NO_WILL:
            client.will_set(will.topic, will.payload, retain=retain and self.will == RETAINED_WILL)
        return client

    def connect(self, client: mqtt.Client, session: Session) -> None:
        options: dict[str, Any] = {"keepalive": _KEEPALIVE_SECONDS}
        if self._five:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = _IN_FLIGHT
            properties.SessionExpiryInterval = _SESSION_SECONDS if session.client_id else 0
            options |= {"clean_start": not session.client_id, "properties": properties}
        client.connect(self._url.hostname or "", self._url.port or 0, **options)
