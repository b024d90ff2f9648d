"""Sensors' ids to topics, and payloads to readings."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

from motewise._runtime.errors import InputError
from motewise.service.gateways.presets import GatewaySettings

_NEVER_IN_TOPICS = r"+#\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff"
_IN_A_LEVEL = re.compile(f"[{_NEVER_IN_TOPICS}/%$]")
_IN_A_PATH = re.compile(rf"[{_NEVER_IN_TOPICS}]|^\$")
_LARGEST_VALUE = 1e100
_EARLIEST, _LATEST = -9e9, 9e9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class UnusableError(ValueError):
    """A message holds no reading. The text is the name under which it is counted."""


class Payload(NamedTuple):
    """What a message says. `stamp` is in seconds since 1970."""

    sensor: str
    value: float
    stamp: float | None = None
    message_id: str | None = None
    emulated: bool = False


def iso_time(seconds: float) -> str:
    """A time as messages carry it."""
    return (_EPOCH + timedelta(seconds=seconds)).isoformat()


def parse_time(given: Any) -> float:
    """Seconds since 1970, from ISO 8601 (local time if it has no offset), or s or ms since 1970."""
    if isinstance(given, str):
        try:
            given = datetime.fromisoformat(given).timestamp()
        except ValueError:
            given = float(given)
    seconds = given / 1000 if given > 1e11 else float(given)
    if isinstance(given, bool) or not _EARLIEST < seconds < _LATEST:
        raise ValueError("not a time")
    return float(seconds)


class Gateway:
    """One network's topics and payloads."""

    def __init__(self, settings: GatewaySettings, ids: Sequence[str]) -> None:
        self.settings = settings
        self.reading_topics = self._topics(settings.reading_topic, ids)
        self.poll_topics = self._topics(settings.poll_topic, ids)
        self.estimate_topic = self._filled(settings.estimate_topic)
        self.estimate_topics = (
            self._topics(self.estimate_topic, ids) if "{id}" in self.estimate_topic else {}
        )
        _require_distinct(self.reading_topics, self.poll_topics, self.estimate_topics)
        self._senders = {topic: name for name, topic in self.reading_topics.items()}
        self._own = {*self.poll_topics.values(), *self.estimate_topics.values()}
        self._own.add(self.estimate_topic)
        self._value, self._time, self._id = (
            [key for key in path.split(".") if key]
            for path in (
                settings.value_path.replace("{field}", settings.field),
                settings.time_path,
                settings.id_path,
            )
        )

    def subscription(self, template: str) -> str:
        """The filter that matches a topic for any id."""
        levels = self._filled(template).split("/")
        at = next(index for index, level in enumerate(levels) if "{id}" in level)
        rest = ["#"] if self.settings.ids == "path" else ["+", *levels[at + 1 :]]
        return "/".join([*levels[:at], *rest])

    def decode(self, topic: str, payload: bytes) -> Payload:
        """The reading in a message. Raises `UnusableError`."""
        if (sensor := self._senders.get(topic)) is None:
            pattern = self.settings.ignored_topics
            ignored = topic in self._own or (pattern and pattern.search(topic))
            raise UnusableError("ignored" if ignored else "unknown_device")
        if len(payload) > self.settings.largest_payload:
            raise UnusableError("oversized")
        try:
            document = json.loads(payload)
            found = _find(document, self._value) if isinstance(document, dict | list) else document
            value = None if found is None else float(found)
            time, identity = _find(document, self._time), _find(document, self._id)
            stamp = None if time is None else parse_time(time)
        except (ValueError, TypeError, OverflowError, RecursionError, OSError):
            raise UnusableError("malformed") from None
        if isinstance(found, bool) or isinstance(identity, dict | list):
            raise UnusableError("malformed")
        if value is None:
            raise UnusableError("null")
        if not abs(value) < _LARGEST_VALUE:
            raise UnusableError("not_finite")
        message_id = None if identity in (None, "") else ascii(identity)
        return Payload(sensor, value, stamp, message_id, _find(document, ["emulated"]) is True)

    def encode(self, value: float, time: float) -> str:
        """A reading as the gateway would send it, marked as emulated."""
        document: dict[str, Any] = {"emulated": True}
        for path, leaf in ((self._value, value), (self._time, iso_time(time))):
            branch = document
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch.update(dict.fromkeys(path[-1:], leaf))
        return json.dumps(document)

    def poll_payload(self, sensor: str) -> str:
        """The text that asks `sensor` for a reading."""
        settings = self.settings
        fills = {
            "id": sensor.lower() if settings.ids == "lowercase" else sensor,
            "field": settings.field,
            "port": str(settings.port),
            "command": base64.b64encode(bytes.fromhex(settings.command)).decode(),
        }
        return re.sub(
            r"\{(id|field|port|command)\}",
            lambda match: json.dumps(fills[match[1]])[1:-1],
            settings.poll_payload,
        )

    def _filled(self, template: str) -> str:
        return template.replace("{application}", self.settings.application)

    def _topics(self, template: str, ids: Iterable[str]) -> dict[str, str]:
        style, filled = self.settings.ids, self._filled(template)
        special = _IN_A_PATH if style == "path" else _IN_A_LEVEL

        def spelt(name: str) -> str:
            name = name.lower() if style == "lowercase" else name
            return special.sub(lambda match: quote(match[0], safe=""), name)

        return {name: filled.replace("{id}", spelt(name)) for name in ids}


def _find(document: Any, path: list[str]) -> Any:
    with suppress(LookupError, TypeError, ValueError):
        for key in path:
            document = document[int(key) if isinstance(document, list) else key]
        return document if path else None
    return None


def _require_distinct(*groups: dict[str, str]) -> None:
    owners: dict[str, str] = {}
    for name, topic in (pair for group in groups for pair in group.items()):
        if topic in owners:
            raise InputError(
                f"the topic {topic!r} would have two meanings, for sensors {owners[topic]!r} and "
                f"{name!r}; change an id or the topics"
            )
        owners[topic] = name
