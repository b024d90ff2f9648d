"""The interface of every gateway. Its own behaviour is that of plain JSON on a broker.

A gateway has four jobs: it knows devices' identities, parses their messages, writes polls and
configures reporting. It holds no connection, so a log can be parsed as a broker's messages are.
"""

import base64
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from math import inf, isfinite, nan
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote, unquote

from motewise._runtime.errors import MAX_FUSED_SENSORS, InputError
from motewise.files.gateways.documents import (
    LARGEST_VALUE,
    Leaf,
    find_each,
    hexadecimal,
    leaves,
    number_and_unit,
)
from motewise.files.gateways.documents import UNREADABLE as UNREADABLE
from motewise.files.gateways.documents import Json as Json
from motewise.files.gateways.documents import find as find
from motewise.files.gateways.documents import parse_time as parse_time
from motewise.files.gateways.layout import MessageLayout
from motewise.readings.fields import read_field, without_probe
from motewise.readings.units import convert, measure_of

EMULATED = b'"emulated": true'
"""What marks the emulator's payloads."""

USUAL_FIELDS = (
    "value", "temperature", "humidity", "co2", "pressure", "pm25", "pm10", "voc", "tvoc",
    "voc_index", "illuminance", "soil_moisture",
)  # fmt: skip
"""What is served unless fields are named: quantities that vary smoothly over a site."""

_MOST_OTHER_FIELDS = 30
_USUAL_UNITS = {"temperature": "°C", "pressure": "hPa"}
_EPOCH = datetime.fromtimestamp(0, UTC)
_NEVER_IN_TOPICS = r"+#\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff"
_IN_A_LEVEL, _IN_A_PATH = f"[{_NEVER_IN_TOPICS}/%$]", rf"[{_NEVER_IN_TOPICS}]|^\$"


class UnusableError(ValueError):
    """A message holds no reading. The text is the name under which it is counted."""


class Message(NamedTuple):
    """One delivery. `packet` is its MQTT packet id, which is 0 if it needs no acknowledgement."""

    topic: str
    payload: bytes
    arrival: float = 0.0
    packet: int = 0
    redelivered: bool = False
    retained: bool = False
    backlog: bool = False
    """It may have waited at the broker, so its arrival says nothing about its age."""
    connection: int = 0

    @property
    def is_old(self) -> bool:
        return self.retained or self.backlog


class Payload(NamedTuple):
    """What a device's message says. `stamp` is in seconds since 1970."""

    values: tuple[float, ...]
    """One for each field; NaN where the message has none."""
    stamp: float | None = None
    message_id: str | None = None
    document: Any = None
    report: bytes = b""
    """The bytes of a predictor's report, if that is what the device sent."""


class Found(NamedTuple):
    """What a gateway has told of one device. It is kept in the store as JSON."""

    units: dict[str, str]
    """By field; empty text if unknown."""
    on_demand: bool | None = None
    """Whether it is awake to answer a poll."""
    reporting: Json = {}  # noqa: RUF012
    """By field: the deadband, and the heartbeat in seconds."""
    listed: bool = False
    """It is in the gateway's own list of devices."""
    identity: str | None = None
    """Its IEEE address or EUI, which outlasts its name."""
    name: str | None = None
    """What its owner calls it, where its topic holds something else."""


_STRANGER = Found({})


class Answer(NamedTuple):
    """What came of a request to configure a device."""

    transaction: str
    refusal: str = ""
    """Empty if the device took the rule."""
    is_final: bool = True
    """False if it may only have been asleep."""


class Gateway:
    """Plain JSON, and the base of the other gateways.

    >>> Gateway().parse({"co2": 640, "time": 60}, ["co2"])[:2]
    ((640.0,), 60.0)
    """

    defaults: ClassVar[Json] = {}
    """How its layout differs from plain JSON's."""
    marks: tuple[str, ...] = ()
    """Its events in a log have one of the keys in each of these lists."""
    paths: ClassVar[dict[str, str]] = {}
    """Where a message tells of its device and its frame. `|` divides the places to try."""
    usual_field = "value"
    """The field to take if none is named or found."""
    qos_advice = "Publish and subscribe at QoS 1"
    """How to make it publish so that a broker keeps its messages."""
    has_class_a = False
    """Unless a device is known to be awake, it gets a poll only after its next uplink."""
    names_its_fields = False
    """Its fields have their quantities' usual names, and it is worth searching for devices."""
    describes_senders = False
    """Its messages tell of their senders, so they are heard even if no device may join."""
    can_configure = False
    """It takes reporting rules."""
    addresses = ".+"
    """A pattern for the ids that it can send a command to."""
    listings: tuple[str, ...] = ()
    """Its own topics whose payloads may be far larger than a reading."""
    problem = ""
    """Why it says that it does not work."""

    def __init__(self, layout: MessageLayout | None = None) -> None:
        self.layout = layout or MessageLayout.model_construct(**self.defaults)
        self.found: dict[str, Found] = {}
        """The devices by name. It is replaced whenever it changes."""
        self.other_fields = set[str]()
        """Some that were seen and are not served, to help with a misspelt one."""

    # Identity. An id stays text: it never becomes a wildcard or a level of its own.

    def fold(self, name: str) -> str:
        """An id as the gateway spells it."""
        return name.lower() if self.layout.ids == "lowercase" else name

    def device(self, name: str) -> Found:
        """What is known of a sensor, which may be nothing."""
        return self.found.get(self.fold(name), _STRANGER)

    def topic(self, template: str, name: str = "{id}") -> str:
        """A template's topic for one sensor."""
        spelt = level(self.fold(name), _IN_A_PATH if self.layout.ids == "path" else _IN_A_LEVEL)
        return template.replace("{application}", self.layout.application).replace("{id}", spelt)

    def subscription(self, template: str = "") -> str:
        """The filter that matches a template for any id; by default that of readings."""
        rest, wildcard = (".*", "#") if self.layout.ids == "path" else ("[^/]*", "+")
        return re.sub(
            "[^/]*{id}" + rest, wildcard, self.topic(template or self.layout.reading_topic)
        )

    def senders(self, ids: Sequence[str]) -> dict[str, str]:
        """Each id by the topic of its readings, and empty text by the topics of polls."""
        owners: dict[str, str] = {}
        for template in (self.layout.reading_topic, self.layout.poll_topic):
            for name in ids:
                if (topic := self.topic(template, name)) in owners:
                    raise InputError(
                        f"the topic {topic!r} would have two meanings, for sensors "
                        f"{owners[topic]!r} and {name!r}; change an id or the topics"
                    )
                owners[topic] = name
        return owners | dict.fromkeys(list(owners)[len(ids) :], "")

    def sender_of(self, topic: str) -> str | None:
        """The id whose readings would come on `topic`, if there is one."""
        template = self.layout.reading_topic
        before, after = self.topic(template).split("{id}")
        name = topic.removeprefix(before).removesuffix(after)
        name = name if self.layout.ids == "path" else unquote(name)
        fits = name == name.strip() != "" and self.topic(template, name) == topic
        return name if fits and not self.ignores(topic) else None

    def ignores(self, topic: str) -> bool:
        return bool((pattern := self.layout.ignored_topics) and pattern.search(topic))

    def describe(self, document: Any, units: dict[str, str]) -> Found:
        """What a device's own message shows of it."""
        identity, name = (
            find_each([document], self.paths.get(key, ""))[0] for key in ("identity", "name")
        )
        identity = identity and hexadecimal(identity)
        # Half a letter raises here, before it can reach the store.
        return Found(units, identity=identity, name=name and str(name).encode().decode())

    def hear(self, messages: list[Message], adding: bool) -> None:
        """Learn of devices from their own messages. `adding` says that new ones may join."""
        are_all_news = adding or self.describes_senders
        for message in messages:
            with suppress(*UNREADABLE):
                for document in (
                    () if EMULATED in message.payload else self._documents(message.payload)
                ):
                    is_news = are_all_news or self._names_a_probe(document)
                    if is_news and (name := self.sender_of(message.topic)):
                        self._learn(name, document)

    def _learn(self, name: str, document: Any) -> None:
        before = self.found.get(name)
        units = dict.fromkeys(filter(self.wants, self.fields_in(document)), "")
        device = self.describe(document, units | (before.units if before else {}))
        device = device._replace(reporting=(before or device).reporting)
        has_room = before or len(self.found) < MAX_FUSED_SENSORS
        if units and device != before and has_room:
            self.found = self.found | {name: device}

    def _names_a_probe(self, document: Any) -> bool:
        return any(read_field(name).probe for name, _, _ in leaves(self.decoded(document)))

    def wants(self, field: str) -> bool:
        """Whether a field that has turned up is to be served."""
        named, quantity = self.layout.fields, without_probe(field)
        is_wanted = (
            (field in named or quantity in named) if named else quantity.lower() in USUAL_FIELDS
        )
        if not is_wanted and len(self.other_fields) < _MOST_OTHER_FIELDS:
            self.other_fields.add(field[:40])
        return is_wanted

    # Parsing.

    def decode(self, payload: bytes, fields: Sequence[str], sensor: str = "") -> list[Payload]:
        """Every reading in a payload, the oldest first. Raises `UnusableError` if it has none.

        A payload may be a list of messages, and a message may hold buffered readings.
        """
        if len(payload) > self.layout.largest_payload:
            raise UnusableError("oversized")
        found, trouble, device = [], "null", self.device(sensor)
        try:
            for document in self._documents(payload):
                found += self._buffered(document, fields, device) if b"[" in payload else []
                try:
                    found.append(self.parse(document, fields, device))
                except UnusableError as error:
                    trouble = str(error)
        except UNREADABLE:
            raise UnusableError("malformed") from None
        if not found:
            raise UnusableError(trouble)
        return sorted(found, key=lambda one: one.stamp or inf) if len(found) > 1 else found

    def _documents(self, payload: bytes) -> list[Any]:
        """The messages of a batch, or else the payload's one."""
        whole = json.loads(payload)
        is_batch = type(whole) is list and not self.layout.value_path[:1].isdigit()
        return whole if is_batch and dict in map(type, whole) else [whole]

    def _buffered(self, document: Any, fields: Sequence[str], device: Found) -> list[Payload]:
        """The readings in a message that have times of their own."""
        by_time: dict[float, Json] = {}
        for name, value, stamp in leaves(self.decoded(document)):
            with suppress(*UNREADABLE):
                by_time.setdefault(parse_time(stamp), {})[name] = value
        rows = {
            stamp: tuple(number_and_unit(_field(own, field, device))[0] for field in fields)
            for stamp, own in by_time.items()
        }
        return [Payload(row, stamp) for stamp, row in rows.items() if any(map(isfinite, row))]

    def parse(self, document: Any, fields: Sequence[str], device: Found = _STRANGER) -> Payload:
        """The reading in parsed JSON. One bad field does not spoil the others."""
        values, trouble = [nan] * len(fields), "null"
        is_bare = len(fields) == 1 and not isinstance(document, dict | list)
        for at, field in enumerate(fields):
            item = document if is_bare else self._value(document, field, device)
            try:
                if abs(value := float("" if isinstance(item, bool) else item)) < LARGEST_VALUE:
                    values[at] = value
                else:
                    trouble = "not_finite"
            except UNREADABLE:
                trouble = trouble if item is None else "malformed"
        if not any(map(isfinite, values)):
            raise UnusableError(trouble)
        return self._payload(document, tuple(values))

    def frame(self, payload: bytes) -> tuple[int, Payload]:
        """The port, and the device's own bytes as a `report`. Plain JSON's may come bare."""
        with suppress(*UNREADABLE):
            document = json.loads(payload)
            port, data = (
                find_each([document], self.paths.get(*key))[0]
                for key in (("port", "fPort"), ("payload", "data"))
            )
            report = base64.b64decode(data) if data else b""
            return port, self._payload(document, ())._replace(report=report)
        return self.layout.port, Payload((), report=payload * (not self.paths))

    def _payload(self, document: Any, values: tuple[float, ...]) -> Payload:
        """The values with their message's time and id."""
        layout = self.layout
        for path in layout.time_path.split("|"):
            if (stamp := find(document, path)) is not None:
                stamp = parse_time(stamp)
                break
        if isinstance(number := find(document, layout.id_path), dict | list):
            raise UnusableError("malformed")
        message_id = None if number in (None, "") else ascii(number)
        return Payload(values, stamp, message_id, document)

    def fields_in(self, document: Any) -> list[str]:
        """The fields for which parsed JSON holds a number.

        The first probe of a quantity takes its name, and the others one such as `temperature_2`.
        """
        if type(document) in (int, float):
            return [*self.layout.fields, self.usual_field][:1]
        own = {name: value for name, value, _ in leaves(self.decoded(document))}
        own |= {key: self._value(document, key) for key in self.decoded(document)}
        names = [
            name
            for name, value in own.items()
            if type(value) is not bool and isfinite(number_and_unit(value)[0])
        ]
        fields, firsts = [], dict[str, str]()
        for name in sorted(names, key=_first_probe_first):
            quantity, probe, _ = field = read_field(name)
            if firsts.setdefault(quantity, probe) != probe and probe:
                quantity = field.probe_name
            fields.append(name if name in self.layout.fields else quantity)
        return list(dict.fromkeys(fields))

    def decoded(self, document: Any) -> Json:
        """The part of a message that holds the device's own fields."""
        parent = self.layout.value_path.partition("{field}")[0].strip(".")
        branch = find(document, parent) if parent else document
        return branch if isinstance(branch, dict) else {}

    def readings_in(self, document: Any) -> list[Leaf]:
        """Every field of a message, with its nested and its buffered ones."""
        return leaves(self.decoded(document))

    def heard_at(self, document: Any) -> Any:
        """The time that one of the radios which heard a message gave it, or None."""
        heard = find_each([document], self.paths.get("receptions", ""))[0]
        return next(filter(None, find_each(heard if type(heard) is list else [], "time")), None)

    def is_replay(self, sensor: str, message: Message, payload: Payload) -> bool:
        """Whether the gateway sent a message from its memory, with no word from the device."""
        return False

    def without_repeats(
        self, payload: Payload, beats: dict[str, float], cache: Any, now: float, asked: float
    ) -> tuple[Payload, str | None]:
        """The payload with NaN for values that the gateway only repeats, and the cache after it.

        Args:
            beats: The device's heartbeat in seconds for each of the payload's fields, or NaN.
            cache: What this method last returned for the device, or None.
            asked: The time of a poll of a moment ago, or minus infinity.

        The new cache is None if the gateway repeats nothing.
        """
        return payload, None

    def encode(self, values: Mapping[str, float], time: float) -> str:
        """A reading as the gateway would send it, marked as emulated."""
        document: Json = {"emulated": True}
        path = self.layout.value_path.replace
        places: Json = {path("{field}", f): value for f, value in values.items() if isfinite(value)}
        places[self.layout.time_path.split("|")[-1]] = iso_time(time)
        for place, leaf in places.items():
            branch, (*keys, last) = document, place.split(".")
            for key in keys:
                branch = branch.setdefault(key, {})
            branch[last] = leaf
        return json.dumps(document)

    def _value(self, document: Any, field: str, device: Found = _STRANGER) -> Any:
        """What a message holds for a field, under that name or under its decoder's own."""
        if (value := find(document, self.layout.value_path.replace("{field}", field))) is None:
            fresh = {key: one for key, one, stamp in leaves(self.decoded(document)) if not stamp}
            return _field(fresh, field, device)
        return value

    # Polling.

    def poll(self, sensor: str, fields: Iterable[str], expires: float) -> tuple[str, str]:
        """The topic and the one text that ask `sensor` for all these fields."""
        layout = self.layout
        fills = {
            "id": self.fold(sensor),
            "field": ",".join(fields),
            "port": str(layout.port),
            "command": base64.b64encode(bytes.fromhex(layout.command)).decode(),
            "expires": iso_time(round(expires)),
        }

        def fill(match: re.Match[str]) -> str:
            if match[1]:  # as a key, `{field}` is repeated with its value for each field
                return ", ".join(json.dumps(key) + match[1] for key in fills["field"].split(","))
            return json.dumps(fills[match[2]])[1:-1]

        pattern = r'"{field}"(:\s*(?:"[^"{]*"|\w+))|{(id|field|port|command|expires)}'
        return self.topic(layout.poll_topic, sensor), re.sub(pattern, fill, layout.poll_payload)

    # Configuring.

    def command(self, sensor: str, port: int, command: str, expires: float) -> tuple[str, str]:
        """The topic and text that add bytes, given in hex, to a LoRaWAN device's queue."""
        topic = self.layout.poll_topic.replace("/down/replace", "/down/push")
        changes = {"port": port, "command": command, "poll_topic": topic}
        return Gateway(self.layout.model_copy(update=changes)).poll(sensor, (), expires)

    def request(self, rule: Json, transaction: str) -> tuple[str, str] | None:
        """The topic and text that give a device a reporting rule; None if it cannot be sent now."""
        return None

    def answer(self, message: Message) -> Answer | None:
        """What a message says of a `request`, if anything. Raises one of `UNREADABLE`."""
        return None


def _first_probe_first(name: str) -> tuple[bool, bool, str]:
    return name not in USUAL_FIELDS, bool(read_field(name).probe), name


def _field(values: Json, field: str, device: Found = _STRANGER) -> Any:
    """The value of a field, or of the first other spelling of it, in the quantity's usual unit.

    A device's further probe never stands in for its first, whose alert it would end.

    >>> _field({"TempF_SHT": "50"}, "temperature")
    10.0
    """
    if field in values:
        return values[field]
    for name in sorted(values, key=_first_probe_first):
        own = read_field(name)
        is_further = device.listed or own.probe_name in device.units
        is_meant = field == own.probe_name or (field == own.quantity and not is_further)
        if is_meant and values[name] is not None:
            number, written = number_and_unit(values[name])
            unit = written or own.unit
            return convert(number, unit, _USUAL_UNITS.get(measure_of(unit), unit))
    return None


def level(name: str, special: str = _IN_A_LEVEL) -> str:
    """A name as one level of a topic."""
    return re.sub(special, lambda match: quote(match[0], safe=""), name)


def iso_time(seconds: float) -> str:
    """A time as messages carry it, rounded as the store's exports are."""
    return (_EPOCH + timedelta(microseconds=round(seconds * 1e6))).isoformat()
