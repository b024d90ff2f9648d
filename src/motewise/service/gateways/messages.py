"""Payloads to readings, and polls to payloads."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from math import isfinite, nan
from typing import Any, NamedTuple

from motewise._runtime.errors import InputError
from motewise.service.gateways.presets import GatewaySettings
from motewise.service.gateways.topics import topic_for

UNREADABLE = (ValueError, TypeError, LookupError, OverflowError, RecursionError, OSError)
"""What reading a stranger's JSON can raise."""

EMULATED = b'"emulated": true'
"""What marks the emulator's payloads."""

_LARGEST_VALUE = 1e100
_EARLIEST, _LATEST = -9e9, 9e9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ABOUT_THE_MESSAGE = {"linkquality", "last_seen", "elapsed", "device", "update", "emulated"}
"""What Zigbee2MQTT adds to a device's own values."""


class UnusableError(ValueError):
    """A message holds no reading. The text is the name under which it is counted."""


class Payload(NamedTuple):
    """What a message says. `stamp` is in seconds since 1970."""

    sensor: str
    values: tuple[float, ...]
    """One for each field; NaN where the message has none."""
    stamp: float | None = None
    message_id: str | None = None
    emulated: bool = False
    others: str = ""
    """Zigbee2MQTT's other values, such as the battery's."""
    over_the_air: bool = True
    """False if Zigbee2MQTT gives no link quality, as when it sends its cache on starting."""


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

    def __init__(
        self, settings: GatewaySettings, ids: Sequence[str], fields: Sequence[str]
    ) -> None:
        self.settings, self.fields = settings, fields
        self.reading_topics, self.poll_topics = (
            {name: topic_for(settings, template, name) for name in ids}
            for template in (settings.reading_topic, settings.poll_topic)
        )
        require_distinct(self.reading_topics, self.poll_topics)
        self._senders = {topic: name for name, topic in self.reading_topics.items()}
        self._own = set(self.poll_topics.values())
        self._values = [_value_path(settings, field) for field in fields]
        self._times = [_keys(path) for path in settings.time_path.split("|")]
        self._id = _keys(settings.id_path)
        self._own_keys = _ABOUT_THE_MESSAGE.union(fields) if settings.is_zigbee else None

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
            for path in self._times:
                if (time := _find(document, path)) is not None:
                    break
            stamp = None if time is None else parse_time(time)
        except UNREADABLE:
            raise UnusableError("malformed") from None
        is_bare = not isinstance(document, dict | list) and len(self._values) == 1
        found = [document] if is_bare else [_find(document, path) for path in self._values]
        identity, values = _find(document, self._id), _numbers(found)
        if isinstance(identity, dict | list):
            raise UnusableError("malformed")
        message_id = None if identity in (None, "") else ascii(identity)
        if not isinstance(document, dict):
            return Payload(sensor, values, stamp, message_id)
        emulated = document.get("emulated") is True
        if self._own_keys is None:
            return Payload(sensor, values, stamp, message_id, emulated)
        others = sorted(pair for pair in document.items() if pair[0] not in self._own_keys)
        rest = repr(others) if others else ""
        return Payload(sensor, values, stamp, message_id, emulated, rest, "linkquality" in document)

    def encode(self, values: Iterable[float], time: float) -> str:
        """A reading as the gateway would send it, marked as emulated."""
        document: dict[str, Any] = {"emulated": True}
        leaves = [pair for pair in zip(self._values, values, strict=True) if isfinite(pair[1])]
        for path, leaf in (*leaves, (self._times[-1], iso_time(time))):
            branch = document
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch.update(dict.fromkeys(path[-1:], leaf))
        return json.dumps(document)

    def poll_payload(self, sensor: str, fields: Sequence[str], expires: float) -> str:
        """The one text that asks `sensor` for all these fields."""
        settings = self.settings
        fills = {
            "id": sensor.lower() if settings.ids == "lowercase" else sensor,
            "port": str(settings.port),
            "command": base64.b64encode(bytes.fromhex(settings.command)).decode(),
            "expires": iso_time(round(expires)),
        }

        def asking_for(field: str) -> str:
            return re.sub(
                r"\{(id|field|port|command|expires)\}",
                lambda match: json.dumps(fills.get(match[1], field))[1:-1],
                settings.poll_payload,
            )

        if len(fields) > 1 and '"{field}":' in settings.poll_payload:
            with suppress(ValueError, AttributeError):
                parts = [json.loads(asking_for(field)) for field in fields]
                return json.dumps({key: value for part in parts for key, value in part.items()})
        return asking_for(",".join(fields))


def fields_in(settings: GatewaySettings, payload: bytes) -> list[str]:
    """The fields for which a payload holds a number."""
    parent, _, rest = settings.value_path.partition("{field}")
    with suppress(*UNREADABLE):
        document = json.loads(payload)
        if type(document) in (int, float):
            return list(settings.fields[:1] or [settings.usual_field])
        branch = _find(document, _keys(parent)) if parent else document
        return [
            key for key in dict(branch) if type(_find(branch, [key, *_keys(rest)])) in (int, float)
        ]
    return []


def require_distinct(*groups: dict[str, str]) -> None:
    """Refuse ids whose topics would be the same."""
    owners: dict[str, str] = {}
    for name, topic in (pair for group in groups for pair in group.items()):
        if topic in owners:
            raise InputError(
                f"the topic {topic!r} would have two meanings, for sensors {owners[topic]!r} and "
                f"{name!r}; change an id or the topics"
            )
        owners[topic] = name


def _numbers(found: list[Any]) -> tuple[float, ...]:
    """One bad field does not spoil a message's others."""
    values, usable, trouble = [], False, "null"
    for item in found:
        value = nan
        if item is not None:
            try:
                value = float(None if isinstance(item, bool) else item)  # type: ignore[arg-type]
            except (ValueError, TypeError, OverflowError):
                trouble = "malformed"
            else:
                if abs(value) < _LARGEST_VALUE:
                    usable = True
                else:
                    value, trouble = nan, "not_finite"
        values.append(value)
    if not usable:
        raise UnusableError(trouble)
    return tuple(values)


def _keys(path: str) -> list[str]:
    return [key for key in path.split(".") if key]


def _value_path(settings: GatewaySettings, field: str) -> list[str]:
    return _keys(settings.value_path.replace("{field}", field))


def _find(document: Any, path: list[str]) -> Any:
    try:
        for key in path:
            document = document[int(key) if isinstance(document, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return document if path else None
