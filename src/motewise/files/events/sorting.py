"""Whose event a JSON document is, once it is out of what a broker or an export put it in."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import Any

import pandas as pd

from motewise.files.gateways.documents import UNREADABLE, Json, find, time_in
from motewise.files.gateways.gateway import Gateway, Message
from motewise.files.gateways.known import writer_of
from motewise.files.parsing.roles import ROLES, plain_name

PLAIN, BRIDGE = "json", "zigbee2mqtt"
_FIRST_ROWS = 1000
_SHARED = {name for role in ("id", "time", "quantity", "unit") for name in ROLES[role]}
"""What a document may say for all the entries of its lists."""

Sorted = tuple[str, str, list[Json]]
"""A gateway's name, the sensor of those events that name none, and some events."""


def sort_events(sensor: str, documents: list[Any], bridge: Gateway) -> Iterator[Sorted]:
    """The events among documents. The `bridge` hears Zigbee2MQTT's lists of devices."""
    if _are_flat(documents):
        yield PLAIN, sensor, documents
        return
    for document in documents:
        if type(document) is list:
            yield from sort_events(sensor, document, bridge)
        elif type(document) is not dict:
            continue
        elif writer := writer_of(*document):
            yield writer, sensor, [document]
        elif "topic" in document and "payload" in document:
            yield from _published(document, bridge)
        else:
            for name, inner in _unwrapped(sensor, document):
                yield from (
                    sort_events(name, inner, bridge) if inner else [(PLAIN, name, [document])]
                )


def events_in(rows: pd.DataFrame) -> list[Any]:
    """The rows of a table that has columns of JSON, as documents. Any other table gives none."""
    first = rows.head(_FIRST_ROWS).bfill().iloc[0]
    if not any(str(cell).startswith(("{", "[{")) for cell in first):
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

    Of several lists, each is the sensor's that its key names. A plain row gives an empty list.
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
        (key if len(lists) > 1 else sensor, [shared | entry for entry in entries])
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
        yield from sort_events(topic, [payload], bridge)
