"""From a log of JSON events to a record. The gateways' classes say where an event holds what."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, tzinfo
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.advice import option
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_DEVICES, MAX_ROWS, require_at_most
from motewise._runtime.progress import log
from motewise.files.formats.opening import frame_table
from motewise.files.gateways.documents import (
    UNREADABLE,
    Json,
    find_each,
    hexadecimal,
    is_time_key,
    number_and_unit,
    parse_time,
    time_in,
)
from motewise.files.gateways.gateway import Gateway, Message
from motewise.files.gateways.known import GATEWAYS, writer_of
from motewise.files.history import read_history
from motewise.files.live_store import utc_times
from motewise.files.options import ReadOptions, several
from motewise.files.parsing.columns import Logger
from motewise.files.parsing.table import NoSuchTableError
from motewise.files.parsing.times import named_zone
from motewise.files.uplinks import as_uplinks, receptions
from motewise.readings.fields import KNOWN_FIELDS, read_field
from motewise.readings.merging import by_quantity, merged
from motewise.readings.quantities import Kind, describe, describes_device
from motewise.readings.record import Measurements, Record, described

_BATCH = 10_000
_ABOUT_THE_DEVICE = ["identity", "name", "model", "application"]
_WRAPPERS = ("payload", "result", "data", "message", "body", "event")
_STATES = {
    "open": 1,
    "opened": 1,
    "on": 1,
    "true": 1,
    "close": 0,
    "closed": 0,
    "off": 0,
    "false": 0,
}
_FILE = "file name"
"""The key under which a document carries the sensor that its file is named after."""


def read_events(
    files: Iterable[tuple[str, Iterable[Any]]],
    source: str,
    known: Collection[str],
    read: ReadOptions,
) -> Record:
    """The record in the documents of `files`, each of which has a sensor's name to fall back on."""
    events = _Log(source, read)
    documents = chain.from_iterable(events.sort(name, documents) for name, documents in files)
    while batch := list(islice(documents, _BATCH)):
        events.add(batch)
    records = [events.record()] if events.events else []
    if events.plain:
        try:
            records.append(
                _plain_record(pd.concat(events.plain, ignore_index=True), source, known, read)
            )
        except NoSuchTableError:
            if not records:
                raise
            log.warning(
                f"{source}: left out {sum(map(len, events.plain)):,} entries of other kinds."
            )
    if not records:
        raise NoSuchTableError(f"{source} is empty: it has no events")
    return merged(records, source) if len(records) > 1 else records[0]


def _plain_record(
    rows: pd.DataFrame, source: str, known: Collection[str], read: ReadOptions
) -> Record:
    files = rows.pop(_FILE)
    last = rows.columns.str.replace(r"^(?!.*\.(id|name)$).*\.(?=\D)", "", regex=True)
    rows.columns = last.where(~last.duplicated(keep=False), rows.columns)
    table = frame_table(rows.set_axis(rows.index + 1), source, read, from_file=True)
    logger = Logger(files.set_axis(table.cells.index), 1)
    record = read_history(table, known, read, logger)
    return by_quantity(record, record.readings.values(), rename=True)


def _flat(rows: pd.DataFrame) -> pd.DataFrame:
    """With a column for each value of the nested objects, and without lists."""
    for name in rows.columns[rows.dtypes == "object"]:
        kinds = rows[name].map(type)
        if len(nested := rows[name][kinds == dict]):  # noqa: E721
            inner = _flat(pd.DataFrame(nested.tolist(), nested.index))
            rows = rows.join(inner.add_prefix(f"{name}."), rsuffix=" ")
        if (deep := kinds.isin([dict, list])).any():
            rows[name] = rows[name].mask(deep)
    return rows.dropna(axis="columns", how="all")


class _Log:
    """Events, gathered in batches so that their documents need not stay in memory."""

    def __init__(self, source: str, read: ReadOptions) -> None:
        self.source, self.read, self.count, self.has_zone = source, read, 0, False
        self.zone: tzinfo = named_zone(read) or UTC
        self.gateways = {name: kind() for name, kind in GATEWAYS.items()}
        self.bridge = self.gateways["zigbee2mqtt"]
        self.events: list[pd.DataFrame] = []
        self.values: list[pd.DataFrame] = []
        self.heard: list[pd.DataFrame] = []
        self.plain: list[pd.DataFrame] = []

    def sort(self, file: str, documents: Iterable[Any]) -> Iterator[tuple[Gateway | None, Json]]:
        """Each event with its gateway, out of whatever a broker, an API or an export put it in."""
        for document in documents:
            if type(document) is list:
                yield from self.sort(file, document)
            elif type(document) is dict:
                document.setdefault(_FILE, file)
                if writer := writer_of(*document):
                    yield self.gateways[writer], document
                elif "topic" in document and "payload" in document:
                    yield from self._message(document)
                elif inner := self._inner(document):
                    yield from self.sort(file, inner)
                else:
                    yield None, document

    def _inner(self, document: Json) -> list[Any]:
        """The event that a document wraps, or its lists' entries with what it says of them all."""
        lists = {}
        for key, one in document.items():
            if type(one) is list and one and type(one[0]) is dict:
                lists[key] = one
            elif type(one) is dict and key in _WRAPPERS and writer_of(*one):
                return [{"time": time_in(document)} | one]
        shared = lists and {
            key: one for key, one in document.items() if type(one) not in (list, dict)
        }
        return [
            shared | ({_FILE: key} if len(lists) > 1 else {}) | entry
            for key, entries in lists.items()
            for entry in entries
            if type(entry) is dict
        ]

    def _message(self, envelope: Json) -> Iterator[tuple[Gateway | None, Json]]:
        """A broker's message. Its topic names the device, unless its payload does."""
        topic, payload = str(envelope["topic"]), envelope["payload"]
        with suppress(*UNREADABLE):
            payload = json.loads(payload)
        if self.bridge.ignores(topic):
            if topic.endswith("/bridge/devices"):
                self.bridge.hear(
                    [Message(self.bridge.listings[0], json.dumps(payload).encode())], False
                )
            return
        payload = payload if type(payload) is dict else {"value": payload}
        if time_in(payload) is None:
            payload["time"] = time_in(envelope)
        if "zigbee" in topic.partition("/")[0] or "linkquality" in payload:
            yield self.bridge, payload | {_FILE: topic.partition("/")[2]}
        else:
            yield from self.sort(self.gateways["json"].sender_of(topic) or topic, [payload])

    def add(self, batch: list[tuple[Gateway | None, Json]]) -> None:
        """Take what is wanted of some events."""
        kinds = defaultdict(list)
        for gateway, document in batch:
            kinds[gateway].append(document)
        for gateway, documents in kinds.items():
            if gateway:
                self._parse(gateway, documents)
            else:
                self.plain.append(_flat(pd.DataFrame(documents)))
        require_at_most(
            self.count + sum(map(len, self.plain)), MAX_ROWS, f"events in {self.source}"
        )

    def _parse(self, gateway: Gateway, documents: list[Json]) -> None:
        paths = {key: gateway.paths.get(key, "") for key in (*_ABOUT_THE_DEVICE, "time")}
        places = [
            *several(self.read.columns.get("time", ())),
            gateway.layout.time_path,
            paths.pop("time"),
        ]
        files, stamps = find_each(documents, _FILE), find_each(documents, "|".join(places))
        events = pd.DataFrame(
            {key: find_each(documents, path) for key, path in paths.items()}, dtype=str
        )
        leaves, counts = [], []
        for at, document in enumerate(documents):
            del document[_FILE]
            stamps[at] = stamps[at] or time_in(document) or gateway.heard_at(document)
            try:
                own = gateway.readings_in(document)
            except UNREADABLE:
                own = []
            leaves += own
            counts.append(len(own))
        events["name"] = events["name"].fillna(events["identity"]).fillna(pd.Series(files))
        events["time"] = self._seconds(stamps)
        self.has_zone |= not (
            isinstance(stamps[0], str)
            and not pd.Series(stamps[:1]).str.contains(r"Z|:.*[+-]|^[\d.]+$").all()
        )
        event = np.arange(len(documents)).repeat(counts)
        rows = pd.DataFrame(leaves, columns=["field", "value", "time"], dtype=object)
        times = events["time"].to_numpy()[event]
        buffered = rows["time"].notna().to_numpy()
        times[buffered] = self._seconds(rows["time"][buffered])
        self.values.append(self._numbers(rows).assign(time=times, event=event + self.count))
        if "receptions" in gateway.paths:
            heard = receptions(gateway, documents)
            self.heard.append(heard.set_axis(heard.index + self.count))
        self.events.append(events)
        self.count += len(documents)

    def _seconds(self, stamps: Iterable[Any]) -> list[float]:
        seconds = []
        for stamp in stamps:
            try:
                seconds.append(parse_time(stamp, self.zone))
            except UNREADABLE:
                seconds.append(np.nan)
        return seconds

    def _numbers(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The `field`, `unit` and `value` of leaves. A word such as `on` has the unit `state`."""
        worded = rows["value"].map(type).isin([bool, list, dict])
        cells = rows["value"].mask(worded, rows["value"][worded].map(str))
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        meanings = pd.DataFrame(
            [
                (_STATES[word], "state")
                if (word := str(cell).lower()) in _STATES
                else number_and_unit(cell)
                for cell in distinct
            ],
            columns=["value", "unit"],
        ).astype({"value": float, "unit": str})
        for word in several(self.read.missing):
            meanings.loc[meanings["value"] == number_and_unit(word)[0], "value"] = np.nan
        return meanings.take(codes).assign(field=rows["field"].astype(str).array)

    def record(self) -> Record:
        """Every device's readings and uplinks."""
        events = pd.concat(self.events, ignore_index=True)
        if (undated := events["time"].isna()).all():
            raise InputError(
                f"{self.source}: the events have no time; log them with one, as "
                f"`mosquitto_sub -F %J` does, or name its key with {option('column', 'time=KEY')}"
            )
        if undated.any():
            log.warning(f"{self.source}: left out {undated.sum():,} events that have no time.")
        devices, sender = self._devices(events)
        rows = pd.concat(self.values, ignore_index=True).dropna(subset="time")
        rows["device"] = sender[rows.pop("event")]
        for found in self.bridge.found.values():
            own = rows["device"].isin(np.flatnonzero(devices["identity"] == found.identity))
            rows.loc[own, "unit"] = rows["field"][own].map(found.units).fillna(rows["unit"])
        uplinks = None
        if self.heard and len(heard := pd.concat(self.heard)):
            heard.insert(0, "id", devices.index[sender[heard.index]])
            heard.insert(0, "time", self._times(events["time"].to_numpy()[heard.index]))
            uplinks = as_uplinks(heard)
        parts = list(self._fields(rows))
        if not parts and uplinks is None:
            raise NoSuchTableError(f"{self.source}: its events hold no readings and no uplinks")
        return by_quantity(Record(devices, {}, self.source, uplinks=uplinks), parts, rename=True)

    def _times(self, seconds: Any) -> pd.DatetimeIndex:
        times = utc_times(seconds).tz_convert(self.zone)
        return times if self.has_zone or self.read.timezone else times.tz_localize(None)

    def _devices(self, events: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
        """The devices under their latest names, and each event's place among them."""
        listed_as = {name: found.identity for name, found in self.bridge.found.items()}
        identity = events["identity"].fillna(events["name"].map(listed_as).astype(str))
        identity = identity.map({one: hexadecimal(one) for one in identity.dropna().unique()})
        events = events.assign(identity=identity.astype(str))
        sender, keys = pd.factorize(
            events["identity"].fillna(events["application"].fillna("") + "/" + events["name"])
        )
        require_at_most(len(keys), MAX_DEVICES, f"devices in {self.source}")
        ordered = events.assign(sender=sender).sort_values(
            "time", kind="stable", na_position="first"
        )
        devices = ordered.groupby("sender")[_ABOUT_THE_DEVICE].last()
        names = ordered.drop_duplicates(["sender", "name"]).groupby("sender")["name"].agg(tuple)
        ids = devices["name"]
        for apart in ("application", "identity"):  # only devices that share a name need more
            longer = (devices["name"] + " (" + devices[apart] + ")").fillna(ids)
            ids = ids.mask(ids.duplicated(keep=False), longer)
        return devices.assign(names=names).set_axis(pd.Index(ids, name="id")), sender

    def _fields(self, rows: pd.DataFrame) -> Iterator[Measurements]:
        """The fields that hold readings. The others are listed once."""
        left_out, kept = dict.fromkeys(rows["field"].unique()), set()
        rows = rows.dropna().drop_duplicates(["field", "device", "time", "value"])
        for (field, unit), own in rows.sort_values("time", kind="stable").groupby(
            ["field", "unit"], sort=False
        ):
            name, values = str(field), own["value"].to_numpy()
            quantity = read_field(name).quantity
            is_state = describe(name).kind == Kind.STATE
            is_known = is_state or quantity in KNOWN_FIELDS or describes_device(name, values)
            if quantity == "humidity":  # a decoder for several models gives 0 for a missing part
                own = own[own["device"].isin(own["device"][values != 0])]
            if (unit == "state" and not is_state) or is_time_key(name) or not len(own):
                continue
            if is_known or np.ptp(values) or name == self.read.quantity:
                kept.add(name)
                part = Measurements(
                    describe(name),
                    self._times(own["time"]),
                    own[["device"]].to_numpy(),
                    own[["value"]].to_numpy(),
                )
                yield described(part, name, str(unit).removeprefix("state"))
        if unused := [name for name in left_out if name not in kept]:
            log.info(
                f"{self.source}: left out fields that hold no number or never change: "
                f"{listed(unused, 40)}."
            )
