"""Where a gateway's messages go, and where their payloads hold what. It is all data."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from motewise._runtime.settings import Settings

_FILLS = {
    "application": (),
    "prefix": (),
    "reading_topic": ("{id}", "{application}"),
    "poll_topic": ("{id}", "{application}"),
    "estimate_topic": ("{id}", "{application}", "{prefix}", "{field}"),
}


class MessageLayout(Settings):
    """Topics and payloads. The defaults are plain JSON's, and each other gateway replaces some."""

    preset: str = "json"
    """`json`, `zigbee2mqtt`, `chirpstack` or `things-stack`."""
    application: str = "motewise"
    """Fills `{application}`: the base topic, or the LoRaWAN application's id."""
    prefix: str = "motewise"
    """Fills `{prefix}`, and starts the service's own topics. Empty for none."""
    field: str = ""
    """Fills `{field}`: the quantities' names in a payload, joined by commas."""
    reading_topic: str = "{application}/sensors/{id}/reading"
    """Where readings arrive."""
    poll_topic: str = "{application}/sensors/{id}/poll"
    """Where polls go."""
    poll_payload: str = "{}"
    """A poll's text, with any of `{id}`, `{field}`, `{port}`, `{command}` and `{expires}`."""
    estimate_topic: str = "{prefix}/estimates"
    """Where estimates go. It may hold `{id}` and `{field}`, or be empty."""
    ignored_topics: re.Pattern[str] | None = None
    """A regular expression for topics that are no device's."""
    value_path: str = "{field}"
    """Where a payload holds the value: keys or list positions, joined by dots."""
    time_path: str = "time"
    """Where it may hold the time."""
    id_path: str = "message_id"
    """Where it may hold the message's id."""
    ids: Literal["escaped", "path", "lowercase"] = "escaped"
    """An id in a topic: one percent-encoded level, several levels, or one in lower case."""
    command: str = Field("", pattern=r"^([0-9a-fA-F]{2})*$")
    """The bytes that make a LoRaWAN device report, in hex."""
    port: int = Field(1, ge=1, le=223)
    """The LoRaWAN port of that command."""
    downlinks: int | None = Field(None, ge=1)
    """The most polls of one device in a day; 10 for LoRaWAN."""
    protocol: Literal["5", "3.1.1"] = "5"
    """The MQTT version."""
    qos: int = Field(1, ge=0, le=1)
    """The quality of service to subscribe at."""
    largest_payload: int = Field(65_536, ge=16, le=2**20)
    """Messages of more bytes are skipped."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that were named; there may be none."""
        return tuple(dict.fromkeys(filter(None, map(str.strip, self.field.split(",")))))

    @property
    def needs_command(self) -> bool:
        """Whether a poll cannot be written for want of the vendor's bytes."""
        return "{command}" in self.poll_payload and not self.command

    @field_validator("field", "protocol", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> str:
        return ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)

    @model_validator(mode="after")
    def _usable_topics(self) -> Self:
        if not self.application and "{application}" in self.reading_topic:
            raise ValueError(f"{self.preset} needs the application's id as `application`")
        for name, fills in _FILLS.items():
            text = getattr(self, name)
            if re.search(r"[+#{\x00-\x1f]", re.sub("|".join(map(re.escape, fills)), "", text)):
                raise ValueError(f"{name} may hold {', '.join(fills) or 'text'}, but no wildcard")
            if name in ("reading_topic", "poll_topic") and text.count("{id}") != 1:
                raise ValueError(f"{name} must hold {{id}} once")
        if len(self.fields) > 1 and "{field}" not in self.value_path:
            raise ValueError("with several fields, value_path must hold {field}")
        return self
