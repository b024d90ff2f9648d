"""From a gateway's events to a record. The gateway's class says where an event holds what."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC
from functools import cache
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import (
    MAX_DEVICES,
    MAX_ROWS,
    InputError,
    column_option,
    listed,
    require_at_most,
)
from motewise._runtime.progress import log
from motewise.files.gateways.documents import (
    LARGEST_VALUE,
    UNREADABLE,
    Json,
    Leaf,
    find_each,
    hexadecimal,
    is_time_key,
    number_and_unit,
    parse_time,
    time_in,
)
from motewise.files.gateways.gateway import Gateway
from motewise.files.gateways.known import GATEWAYS, GatewaySettings
from motewise.files.history import stray_rows
from motewise.files.live_store import utc_times
from motewise.files.options import ReadOptions, several
from motewise.files.parsing.table import NoSuchTableError
from motewise.files.parsing.times import named_zone
from motewise.readings.fields import is_known, read_field
from motewise.readings.merging import by_quantity
from motewise.readings.quantities import Kind, Quantity, describe, describes_device
from motewise.readings.record import Measurements, Record, described

BRIDGE = "zigbee2mqtt"
_ABOUT_THE_DEVICE = ["identity", "name", "model", "application"]
_ON, _OFF = ("open", "opened", "on", "true", "leak"), ("close", "closed", "off", "false", "normal")
_WORD = "word"
"""Stands for the unit of a value that is one of those words."""
_LOCAL_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+")

_OF_THE_FRAME = ("frame_counter", "spreading_factor", "bandwidth", "frequency", "data_rate")
_OF_THE_RECEPTION = {
    "rssi": "rssi|channel_rssi",
    "gateway_lat": "location.latitude",
    "gateway_lon": "location.longitude",
}
_HEXADECIMAL = re.compile("[0-9a-f]*|[0-9A-F]*")
"""Payloads are in base 64, unless a logger has rewritten them."""
_BANDS = {"EU863": "EU868", "US902": "US915"}
"""The Things Stack names a band by where it starts."""
_EU868_HZ, _US915_HZ = (863e6, 870e6), (902e6, 915e6)
_US915_FACTORS = {0: 10, 1: 9, 2: 8, 3: 7, 4: 8}
_OTHER_FACTORS = {rate: 12 - rate for rate in range(6)}
_NARROW_HZ, _WIDE_HZ, _US915_WIDE_RATE = 125_000, 500_000, 4


class _Columns(list[dict[str, Any]]):
    """The batches of a table, each as its columns."""

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({key: np.concatenate([one[key] for one in self]) for key in self[0]})


class Events:
    """The events of gateways, gathered in batches."""

    def __init__(self, source: str, read: ReadOptions) -> None:
        self.source, self.read, self.count = source, read, 0
        self.zone, self.has_zone = named_zone(read) or UTC, bool(read.timezone)
        self.gateways = {name: kind() for name, kind in GATEWAYS.items()}
        self.bridge = GatewaySettings.parse({"preset": BRIDGE}).gateway()
        # Each distinct description of a device has a number, as has each field in each unit.
        self.senders: dict[tuple[Any, ...], int] = {}
        self.fields: dict[tuple[str, str], int] = {}
        self.events, self.values, self.heard = _Columns(), _Columns(), _Columns()

    def add(self, writer: str, documents: list[Json], sensors: list[str]) -> None:
        """Take some events of one gateway, and the sensor of each in case it names none."""
        self.count += len(documents)
        require_at_most(self.count, MAX_ROWS, f"events in {self.source}")
        gateway, named = self.gateways[writer], self.read.columns
        places = [*several(named.get("time", ())), gateway.layout.time_path]
        stamps = find_each(documents, "|".join([*places, gateway.paths.get("time", "")]))
        leaves, counts = [], []
        for at, document in enumerate(documents):
            stamps[at] = stamps[at] or time_in(document) or gateway.heard_at(document)
            try:
                own = gateway.readings_in(document)
            except UNREADABLE:
                own = []
            leaves += own
            counts.append(len(own))
        self.has_zone |= not _LOCAL_TIME.fullmatch(str(next(filter(None, stamps), "")))
        about = [_texts(documents, gateway.paths.get(key, "")) for key in _ABOUT_THE_DEVICE]
        senders = zip(*about, sensors, strict=True)
        sender = np.array([self.senders.setdefault(one, len(self.senders)) for one in senders])
        time = self._seconds(stamps)
        self.events.append({"time": time, "device": sender})
        self.values.append(self._values(leaves, time.repeat(counts), sender.repeat(counts)))
        if "receptions" in gateway.paths:
            event, heard = _receptions(gateway, documents)
            self.heard.append({"time": time[event], "id": sender[event]} | heard)

    def _seconds(self, stamps: Iterable[Any]) -> Floats:
        seconds = []
        for stamp in stamps:
            try:
                seconds.append(parse_time(stamp, self.zone))
            except UNREADABLE:
                seconds.append(np.nan)
        return np.array(seconds)

    def _values(self, leaves: list[Leaf], time: Floats, sender: Array) -> dict[str, Array]:
        """The `field` and `value` of each leaf, with its event's time unless it has its own."""
        fields, numbers = [], []
        for at, (name, value, stamp) in enumerate(leaves):
            if type(value) in (int, float) and abs(value) < LARGEST_VALUE:
                number, unit = value, ""
            elif (word := str(value).lower()) in _ON + _OFF:
                number, unit = word in _ON, _WORD
            else:
                number, unit = number_and_unit(value)
            fields.append(self.fields.setdefault((name, unit), len(self.fields)))
            numbers.append(number)
            if stamp is not None:
                time[at] = self._seconds([stamp])[0]
        values = np.array(numbers, float)
        return {"time": time, "device": sender, "field": np.array(fields, int), "value": values}

    def record(self) -> Record:
        """Every device's readings and uplinks."""
        events = self.events.frame()
        if (undated := events["time"].isna()).all():
            raise InputError(
                f"{self.source}: the events have no time; log them with one, as "
                f"`mosquitto_sub -F %J` does, or name its key with {column_option(time='KEY')}"
            )
        if undated.any():
            log.warning(f"{self.source}: left out {undated.sum():,} events that have no time.")
        devices, place = self._devices(events)
        uplinks = None
        if self.heard and len(heard := self._dated(self.heard)):
            uplinks = _as_uplinks(heard.assign(id=devices.index.take(place[heard["id"]])))
        rows = self._dated(self.values).dropna()
        parts = list(self._measurements(rows.assign(device=place[rows["device"]]), devices))
        if not parts and uplinks is None:
            raise NoSuchTableError(f"{self.source}: its events hold no readings and no uplinks")
        return by_quantity(Record(devices, {}, self.source, uplinks=uplinks), parts, rename=True)

    def _dated(self, batches: _Columns) -> pd.DataFrame:
        """The rows in order of time, without those of a clock that was not set."""
        rows = batches.frame().dropna(subset="time").sort_values("time", kind="stable")
        times = utc_times(rows["time"]).tz_convert(self.zone if self.has_zone else None)
        stray = stray_rows(self.source, times)
        return rows.assign(time=times)[~np.broadcast_to(stray, len(rows))]

    def _devices(self, events: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
        """The devices under their latest names, and each sender's place among them."""
        rows = pd.DataFrame(list(self.senders), columns=[*_ABOUT_THE_DEVICE, "sensor"], dtype=str)
        rows = rows.replace("", np.nan)
        name = rows["name"].fillna(rows["identity"]).fillna(rows["sensor"])
        addresses = {name: found.identity for name, found in self.bridge.found.items()}
        identity = rows["identity"].fillna(name.map(addresses).astype(str))
        identity = identity.map(hexadecimal, na_action="ignore").astype(str)
        place, keys = pd.factorize(identity.fillna(rows["application"].fillna("") + "/" + name))
        require_at_most(len(keys), MAX_DEVICES, f"devices in {self.source}")
        rows = rows.assign(name=name, identity=identity, place=place)
        latest = events.groupby("device")["time"].max().sort_values(na_position="first")
        by_device = rows.loc[latest.index].groupby("place")
        devices = (
            by_device[_ABOUT_THE_DEVICE].last().assign(names=by_device["name"].unique().map(tuple))
        )
        ids = devices["name"]
        for apart in ("application", "identity"):  # only devices that share a name need more
            longer = (devices["name"] + " (" + devices[apart] + ")").fillna(ids)
            ids = ids.mask(ids.duplicated(keep=False), longer)
        return devices.set_axis(pd.Index(ids, name="id")), place.astype(np.int32)

    def _measurements(self, rows: Any, devices: pd.DataFrame) -> Iterator[Measurements]:
        """The fields that hold readings, in each of their units. The others are listed once."""
        fields, kept = list(self.fields), set()
        missing = [number_and_unit(word)[0] for word in several(self.read.missing)]
        listed_units = {found.identity: found.units for found in self.bridge.found.values()}
        for field, whole in rows[~rows["value"].isin(missing)].groupby("field"):
            (name, written), values = fields[field], whole["value"].to_numpy()
            is_useful = is_known(name) or describes_device(name, values) or np.ptp(values)
            if written == _WORD:
                is_useful, written = describe(name).kind == Kind.STATE, ""
            if is_time_key(name) or not (is_useful or name == self.read.quantity):
                continue
            own = whole.drop_duplicates()
            if read_field(name).quantity == "humidity":
                # A decoder that serves several models gives 0 for those that lack the sensor.
                own = own[own["device"].isin(own["device"][own["value"] != 0])]
            units = [listed_units.get(one, {}).get(name, written) for one in devices["identity"]]
            for unit, part in own.groupby(np.array(units, object)[own["device"]]):
                yield described(Measurements.from_rows(Quantity(), part), name, unit)
                kept.add(name)
        if unused := dict.fromkeys(name for name, _ in fields if name not in kept):
            log.info(
                f"{self.source}: left out the fields that hold no number or never change: "
                f"{listed(unused, 40)}."
            )


def _receptions(gateway: Gateway, documents: list[Json]) -> tuple[Array, dict[str, Array]]:
    """For each reception, its uplink's position among `documents`, and the columns of all."""
    paths = gateway.paths
    frames = {key: _numbers(documents, paths.get(key, "")) for key in _OF_THE_FRAME}
    payloads = _texts(documents, paths["payload"])
    bits = 4 if _HEXADECIMAL.fullmatch("".join(payloads)) else 6
    frames["payload_bytes"] = np.array([len(one.rstrip("=")) for one in payloads]) * bits // 8
    frames["region"] = np.array(_texts(documents, paths["region"]), object)
    # Protocol Buffers leave out a counter of zero. A join or a status has no payload either.
    is_uplink = ~np.isnan(frames["frame_counter"]) | (frames["payload_bytes"] > 0)
    lists = [
        one if one and type(one) is list else [{}]
        for one in compress(find_each(documents, paths["receptions"]), is_uplink)
    ]
    event, heard = is_uplink.nonzero()[0].repeat([*map(len, lists)]), [*chain.from_iterable(lists)]
    columns = {key: column[event] for key, column in frames.items()}
    columns["gateway"] = np.array(_texts(heard, paths["gateway"]), object)
    places = {"snr": paths["snr"]} | _OF_THE_RECEPTION
    return event, columns | {key: _numbers(heard, path) for key, path in places.items()}


def _numbers(documents: list[Any], path: str) -> Floats:
    found = find_each(documents, path)
    try:
        return np.fromiter(found, float, len(found))
    except UNREADABLE:
        return np.array([number_and_unit(one)[0] for one in found])


def _texts(documents: list[Any], path: str) -> list[str]:
    """The text that each document holds at a path; empty if it has none."""
    return [str(one) if type(one) in (str, int) else "" for one in find_each(documents, path)]


def _as_uplinks(heard: pd.DataFrame) -> pd.DataFrame:
    """`Record.uplinks`, from `_receptions` in order of their `time`, each with its `id`."""
    rows = heard.drop_duplicates(["time", "id", "frame_counter", "gateway"], ignore_index=True)
    hertz, rate, width = rows["frequency"], rows.pop("data_rate"), rows["bandwidth"]
    region = rows["region"].map(cache(_region))
    for name, band in (("EU868", _EU868_HZ), ("US915", _US915_HZ)):
        region = region.mask((region == "") & hertz.between(*band), name)
    # ChirpStack 3 may give only the data rate, and gives the bandwidth in kHz.
    in_us = region == "US915"
    factor = rate.map(_US915_FACTORS).where(in_us, rate.map(_OTHER_FACTORS))
    usual = np.where(in_us & (rate == _US915_WIDE_RATE), _WIDE_HZ, _NARROW_HZ)
    return rows.assign(
        region=region,
        gateway=rows["gateway"].map(cache(hexadecimal)),
        # A counter that is left out is zero, unless the log has none at all.
        frame_counter=rows["frame_counter"].fillna(0 * rows["frame_counter"].max()),
        snr=rows["snr"].mask(rows["snr"].isna() & rows["rssi"].notna(), 0),
        spreading_factor=rows["spreading_factor"].fillna(factor),
        bandwidth=width.mask(width <= _WIDE_HZ / 1000, 1000 * width).mask(
            width.isna() & factor.notna(), usual
        ),
    )


def _region(band: str) -> str:
    """`US915` from ChirpStack's `us915_1`, or from The Things Stack's `US_902_928`."""
    name = "".join(re.findall("[A-Z]{2}|[0-9]{3}", band.upper())[:2])
    return _BANDS.get(name, name)
