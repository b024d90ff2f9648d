"""From JSON documents to a record.

Each document is taken out of what a broker or an export put it in. A gateway's events then go to
`Events`, and all others are the rows of a plain table.
"""

import gc
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, compress
from typing import Any

import pandas as pd

from motewise._runtime.errors import MAX_READING_CELLS, require_at_most
from motewise._runtime.progress import log
from motewise.files.events.gathering import BRIDGE, Events
from motewise.files.formats.opening import frame_table
from motewise.files.gateways.documents import UNREADABLE, Json, find, time_in
from motewise.files.gateways.gateway import Gateway, Message
from motewise.files.gateways.known import writer_of
from motewise.files.history import Logger, read_history
from motewise.files.options import ReadOptions
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.table import NoSuchTableError, Table
from motewise.readings.fields import is_known
from motewise.readings.merging import merged
from motewise.readings.record import Record

PLAIN = "json"
_FIRST_ROWS = 1000
_SHARED = {name for role in ("id", "time", "quantity", "unit") for name in ROLES[role]}
"""What a document may say for all the entries of its lists."""

Sorted = tuple[str, str, list[Json]]
"""A gateway's name, the sensor of those events that name none, and some events."""

_OUTER_KEYS = r"^(?!.*\.(id|name)$).*\.(?=\D)"
"""Those of `data.co2`, but not of `sensor.id` or `temperature.1`, which need them."""


def read_events(
    blocks: Iterable[tuple[str, list[Any]]], source: str, known: Collection[str], read: ReadOptions
) -> Record:
    """The record in blocks of documents. With each comes the sensor of those that name none."""
    events, rows = Events(source, read), Rows(source)
    # Documents hold no cycles, and looking for some would take as long as parsing them.
    collects = gc.isenabled()
    gc.disable()
    try:
        for block in blocks:
            batches: defaultdict[str, tuple[list[Any], list[str]]] = defaultdict(lambda: ([], []))
            for writer, sensor, documents in _sorted(*block, events.bridge):
                held, sensors = batches[writer]
                held += documents
                sensors += [sensor] * len(documents)
            for writer, batch in batches.items():
                rows.add(*batch) if writer == PLAIN else events.add(writer, *batch)
    finally:
        if collects:
            gc.enable()
    records = [events.record()] if events.count else []
    try:
        records += [rows.record(known, read)] if rows.sensors else []
    except NoSuchTableError:
        if not records:
            raise
        log.warning(f"{source}: left out {len(rows.sensors):,} entries that are no device's event.")
    if not records:
        raise NoSuchTableError(f"{source} is empty: it has no events")
    return merged(records, source) if len(records) > 1 else records[0]


def _sorted(sensor: str, documents: list[Any], bridge: Gateway) -> Iterator[Sorted]:
    """The events among documents. The `bridge` hears Zigbee2MQTT's lists of devices."""
    if _are_flat(documents):
        yield PLAIN, sensor, documents
        return
    for document in documents:
        if type(document) is list:
            yield from _sorted(sensor, document, bridge)
        elif type(document) is not dict:
            continue
        elif writer := writer_of(*document):
            yield writer, sensor, [document]
        elif "topic" in document and "payload" in document:
            yield from _published(document, bridge)
        else:
            for name, inner in _unwrapped(sensor, document):
                yield from (_sorted(name, inner, bridge) if inner else [(PLAIN, name, [document])])


def events_in(table: Table) -> list[Any]:
    """The rows of a query with columns of JSON, or of a network server's table, as documents."""
    rows = table.cells
    first = rows.head(_FIRST_ROWS).bfill().iloc[0]
    has_json = any(str(cell).startswith(("{", "[{")) for cell in first)
    if not (has_json and (table.verbatim or writer_of(*rows))):
        return []
    cells = [[*map(_parsed, row)] for row in rows.itertuples(index=False)]
    return [dict(zip(rows, row, strict=True)) if row[1:] else row[0] for row in cells]


def _parsed(cell: Any) -> Any:
    """A cell or a payload as JSON would have it."""
    if isinstance(cell, str) and cell.startswith(("{", "[")):
        with suppress(*UNREADABLE):
            return json.loads(cell)
    if isinstance(cell, bytes):
        return cell.hex()
    return cell.isoformat() if isinstance(cell, datetime) else None if cell != cell else cell


def _are_flat(documents: list[Any]) -> bool:
    """Whether all are rows of a plain table, which is quicker to tell than to look into each."""
    if {*map(type, documents)} != {dict} or writer_of(*documents[0]):
        return False
    keys = {*chain.from_iterable(documents)}
    kinds = {*map(type, chain.from_iterable(map(dict.values, documents)))}
    return not (writer_of(*keys) or {"topic", "payload"} <= keys or kinds & {list, dict})


def _unwrapped(sensor: str, document: Json) -> Iterable[tuple[str, list[Any]]]:
    """The event inside a document, or the entries of its lists with what it says of them all.

    Of several lists, each is the quantity's or the sensor's that its key names. A plain row gives
    an empty list.
    """
    if type(stamp := time_in(document)) is list or find(stamp, "0"):  # a table, column by column
        with suppress(ValueError):
            return [(sensor, pd.DataFrame(document).to_dict("records"))]
    shared, lists = {}, {}
    for key, one in document.items():
        if type(one) is dict and writer_of(*one):
            return [(sensor, [{"time": stamp} | one if stamp else one])]
        if type(one) is list and (entries := [entry for entry in one if type(entry) is dict]):
            lists[key] = entries
        elif plain_name(key) in _SHARED:
            shared[key] = one
    found = [
        (sensor, [shared | {"quantity": key} | entry for entry in entries])
        if is_known(key)
        else (key if len(lists) > 1 else sensor, [shared | entry for entry in entries])
        for key, entries in lists.items()
    ]
    # A dated document is a reading itself, beside any that it has buffered.
    return found + [(sensor, [])] * (not found or stamp is not None)


def _published(envelope: Json, bridge: Gateway) -> Iterator[Sorted]:
    """A broker's message. Its topic names the sensor, unless its payload does."""
    topic, payload = str(envelope["topic"]), _parsed(envelope["payload"])
    if topic.endswith("/bridge/devices"):
        bridge.hear([Message(bridge.listings[0], json.dumps(payload).encode())], False)
    if bridge.ignores(topic):
        return
    payload = payload if type(payload) is dict else {"value": payload}
    if time_in(payload) is None:
        # Some releases of `mosquitto_sub` write a Z before the offset.
        payload["time"] = re.sub("Z(?=[+-])", "", str(time_in(envelope)))
    base, _, name = topic.partition("/")
    if "zigbee" in base or "linkquality" in payload:
        if found := bridge.found.get(name):
            payload["device"] = {"ieeeAddr": found.identity, "friendlyName": name}
        yield BRIDGE, name, [payload]
    else:
        yield from _sorted(topic, [payload], bridge)


class Rows:
    """Plain documents, gathered in batches."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.columns: dict[str, list[Any]] = {}
        self.sensors: list[str] = []

    def add(self, documents: list[Json], sensors: list[str]) -> None:
        """Take some documents, and the sensor of each in case none has an id."""
        self._extend(documents, "")
        self.sensors += sensors

    def _extend(self, documents: list[Json], path: str) -> None:
        """Each value has a column, however it is nested. A truth value is 0 or 1."""
        keys, before = dict.fromkeys(chain.from_iterable(documents)), len(self.sensors)
        cells = (before + len(documents)) * max(len(self.columns), len(keys))
        require_at_most(cells, MAX_READING_CELLS, f"entries x keys in {self.source}")
        keys.pop("$oid", None)  # MongoDB's number of a row
        for key in keys:
            values = [one.get(key) for one in documents]
            if {*map(type, values)} & {dict, list, bool}:
                self._extend([one if type(one) is dict else {} for one in values], f"{path}{key}.")
                values = [+one if type(one) is bool else one for one in values]
                values = [None if type(one) in (dict, list) else one for one in values]
            column = self.columns.setdefault(path + key, [])
            column[before:] = [None] * (before - len(column)) + values

    def record(self, known: Collection[str], read: ReadOptions) -> Record:
        """The readings in all the documents."""
        rows = pd.DataFrame({key: pd.Series(column) for key, column in self.columns.items()})
        rows = rows.reindex(range(len(self.sensors))).dropna(axis="columns", how="all")
        short = rows.columns.astype(str).str.replace(_OUTER_KEYS, "", regex=True)
        rows.columns = short.where(~short.duplicated(keep=False), rows.columns)
        table = frame_table(rows.set_axis(rows.index + 1), self.source, read)
        whole = table.cells[[*table.find(["time", "id"]).values()]].notna().all(axis="columns")
        table = table.keep(whole.to_numpy(), "they have no time or no id")
        logger = Logger([*compress(self.sensors, whole.tolist())], 1)
        return read_history(table, known, read, logger, rename=True)
