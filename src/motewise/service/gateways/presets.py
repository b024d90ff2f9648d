"""The topics and payloads of each kind of gateway."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from motewise._runtime.errors import unknown
from motewise._runtime.settings import Settings

PRESETS: dict[str, dict[str, Any]] = {
    "json": {},
    "zigbee2mqtt": {
        "application": "zigbee2mqtt",
        "field": "temperature",
        "reading_topic": "{application}/{id}",
        "poll_topic": "{application}/{id}/get",
        "poll_payload": '{"{field}": ""}',
        "ignored_topics": r"/bridge/|/(get|set)(/[^/]+)?$|/availability$",
        "time_path": "last_seen",
        "id_path": "",
        "ids": "path",
    },
    "chirpstack": {
        "application": "",
        "field": "temperature",
        "reading_topic": "application/{application}/device/{id}/event/up",
        "poll_topic": "application/{application}/device/{id}/command/down",
        "poll_payload": (
            '{"devEui": "{id}", "confirmed": false, "fPort": {port}, "data": "{command}"}'
        ),
        "value_path": "object.{field}",
        "id_path": "deduplicationId",
        "ids": "lowercase",
    },
    "things-stack": {
        "application": "",
        "field": "temperature",
        "reading_topic": "v3/{application}/devices/{id}/up",
        "poll_topic": "v3/{application}/devices/{id}/down/replace",
        "poll_payload": (
            '{"downlinks": [{"f_port": {port}, "frm_payload": "{command}", "priority": "NORMAL"}]}'
        ),
        "estimate_topic": "",
        "value_path": "uplink_message.decoded_payload.{field}",
        "time_path": "received_at",
        "id_path": "",
        "protocol": "3.1.1",
        "qos": 0,
    },
}


class GatewaySettings(Settings):
    """Topics and payloads. The defaults are plain JSON's, and a preset replaces some."""

    preset: str = "json"
    """`json`, `zigbee2mqtt`, `chirpstack` or `things-stack`."""
    application: str = "motewise"
    """Fills `{application}`: the base topic, or the LoRaWAN application's id."""
    field: str = Field("value", min_length=1)
    """Fills `{field}`: the name of the measured quantity in a payload."""
    reading_topic: str = "{application}/sensors/{id}/reading"
    """Where a device's readings arrive."""
    poll_topic: str = "{application}/sensors/{id}/poll"
    """Where a device is asked for a reading."""
    poll_payload: str = "{}"
    """A poll's text. `{id}`, `{field}`, `{port}` and `{command}` are filled in, escaped as JSON."""
    estimate_topic: str = "motewise/estimates"
    """Where estimates go: one message a sensor if it holds `{id}`, and none if it is empty."""
    ignored_topics: re.Pattern[str] | None = None
    """A regular expression for topics that match the subscription but are no device's."""
    value_path: str = "{field}"
    """Where a payload holds the value: keys or list positions, joined by dots."""
    time_path: str = "time"
    """Where it may hold the time: ISO 8601, or seconds or milliseconds since 1970."""
    id_path: str = "message_id"
    """Where it may hold an id that is unique to the message."""
    ids: Literal["escaped", "path", "lowercase"] = "escaped"
    """An id in a topic: one percent-encoded level, levels split by `/`, or one in lower case."""
    command: str = Field("", pattern=r"^([0-9a-fA-F]{2})*$")
    """The bytes that make a LoRaWAN device report, in hex. They are sent as Base64."""
    port: int = Field(1, ge=1, le=223)
    """The LoRaWAN port of that command."""
    protocol: Literal["5", "3.1.1"] = "5"
    """The MQTT version."""
    qos: int = Field(1, ge=0, le=1)
    """The quality of service of readings. At 0 the broker keeps none for an absent service."""
    largest_payload: int = Field(65_536, ge=16, le=2**20)
    """Messages of more bytes are skipped."""

    @property
    def needs_command(self) -> bool:
        """Whether a poll cannot be written for want of the vendor's bytes."""
        return "{command}" in self.poll_payload and not self.command

    @property
    def queues_polls(self) -> bool:
        """Whether a poll waits at the gateway until the device next wakes."""
        return self.preset in ("chirpstack", "things-stack")

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            values = {"preset": values}
        if (preset := str(values.get("preset", "json"))) not in PRESETS:
            raise ValueError(unknown("gateway", preset, PRESETS))
        version = {"protocol": str(values["protocol"])} if "protocol" in values else {}
        return PRESETS[preset] | dict(values) | version

    @model_validator(mode="after")
    def _usable_topics(self) -> Self:
        if not self.application and "{application}" in self.reading_topic:
            raise ValueError(f"{self.preset} needs the application's id; give --application")
        for name in ("application", "reading_topic", "poll_topic", "estimate_topic"):
            text = getattr(self, name)
            if re.search(r"[+#\x00-\x1f]|\{(?!id\}|application\})", text):
                raise ValueError(f"{name} may hold {{id}} and {{application}}, but no wildcard")
            if name in ("reading_topic", "poll_topic") and text.count("{id}") != 1:
                raise ValueError(f"{name} must hold {{id}} once")
        return self
