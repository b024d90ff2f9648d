"""One record from many fields and files: each quantity has one name and one unit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import listed
from motewise._runtime.progress import log
from motewise.readings.error_codes import find_error_codes_long
from motewise.readings.fields import Field, read_field
from motewise.readings.quantities import describes_device
from motewise.readings.record import Measurements, Record, described, joined_times, spread
from motewise.readings.units import convert, measure_of, usual_unit

_AIR_HPA = (780, 1090)
"""The air's pressure wherever sensors are likely to stand."""
_AIR_UNITS = ("hPa", "kPa", "Pa", "inHg")

Member = tuple[Field, Measurements]


def merged(records: Sequence[Record], source: str) -> Record:
    """The records of several files as one. Sensors with the same id are the same sensor."""
    devices = pd.concat([record.devices for record in records]).groupby("id", sort=False).last()
    parts = [
        replace(own, device=devices.index.get_indexer(record.devices.index)[own.device])
        for record in records
        for own in record.readings.values()
    ]
    frames = [record.uplinks for record in records if record.uplinks is not None]
    uplinks = pd.concat(frames, ignore_index=True) if frames else None
    return by_quantity(Record(devices, {}, source, uplinks=uplinks), parts)


def by_quantity(record: Record, parts: Iterable[Measurements], rename: bool = False) -> Record:
    """The record with `parts` as its readings, those of one quantity being joined.

    A quantity takes its usual name if it is spelt in several ways, or if `rename` asks for it.
    Where a device has several probes of a quantity, each becomes a sensor, as in `fridge 2`.
    """
    groups: defaultdict[tuple[str, str], list[Member]] = defaultdict(list)
    measures: dict[str, str] = {}
    for own in parts:
        name, unit = own.quantity[:2]
        field = Field(name) if describes_device(name, own.values) else read_field(name)
        key, measure = field.quantity.casefold(), measure_of(unit := unit or field.unit)
        # A name that stands for two measures, as a level in % and in cm does, is two quantities.
        clashes = measure and measures.setdefault(key, measure) != measure
        groups[key, measure if clashes else ""].append((field._replace(unit=unit), own))
    devices, readings = record.devices, {}
    for (key, measure), members in groups.items():
        field, own = members[0]
        unit = field.unit
        alike = not rename and len({own.quantity.name for _, own in members}) == 1
        name = f"{own.quantity.name if alike else field.quantity} {measure}".strip()
        if len(members) > 1:
            # `temperature` beside `TempF` is in Celsius, as every decoder's is unless it says so.
            unstated = "°C" if key == "temperature" and key in measures and not alike else ""
            members = [(field._replace(unit=field.unit or unstated), own) for field, own in members]
            unit = usual_unit(field.unit for field, _ in members)
            devices, own = _joined(record.source, devices, members, unit)
        if key == "pressure":
            own, unit = _in_one_scale(record.source, own, unit)
        is_described = len(members) == 1 and (name, unit) == own.quantity[:2]
        readings[name] = own if is_described else described(own, name, unit)
    whole = replace(record, devices=devices, readings=readings)
    if len(devices) == len(record.devices) or record.uplinks is not None:
        return whole
    # A device whose probes are all that it has is no sensor itself.
    heard = np.unique(np.concatenate([own.device.ravel() for own in readings.values()]))
    return whole.placed(list(devices.index[heard]), {})


def converted(own: Measurements, cells: Any, unit: str, wanted: str) -> Measurements:
    """With some cells in another unit. Their error codes stay as they are, to be recognised."""
    cells, values = cells & ~np.isnan(own.trusted), own.values.copy()
    codes = find_error_codes_long(values[cells], spread(own.device, cells))
    values[cells] = np.where(codes, values[cells], convert(values[cells], unit, wanted))
    return replace(own, values=values)


def _joined(
    source: str, devices: pd.DataFrame, members: list[Member], unit: str
) -> tuple[pd.DataFrame, Measurements]:
    """The devices with their probes, and the readings of all `members` in one `unit`."""
    tables = []
    for field, own in members:
        if other := field.unit not in ("", unit):
            own = converted(own, True, field.unit, unit)
        tables.append(own.rows(own.stated).assign(probe=field.probe, converted=other))
    if others := {field.unit for field, _ in members} - {"", unit}:
        log.info(f"{source}: readings in {listed(sorted(others))} are converted to {unit}.")
    times = joined_times([pd.DatetimeIndex(table.pop("time")) for table in tables])
    rows = pd.concat(tables, ignore_index=True).assign(time=times)
    pairs: Any = rows.groupby(["device", "probe"]).indices
    probes = np.bincount([device for device, _ in pairs], minlength=1)
    sensor = rows["device"].to_numpy(np.int32, copy=True)
    for (device, probe), places in pairs.items():
        if probe and probes[device] > 1:
            name = f"{(owner := devices.index[device])} {probe}"
            if name not in devices.index:
                row = devices.iloc[[device]].assign(name=name, device=owner)
                devices = pd.concat([devices, row.rename(index={owner: name})])
            sensor[places] = devices.index.get_loc(name)
    rows["device"] = sensor
    # Exports overlap, and some decoders give each reading in two units.
    rows = rows.sort_values(["time", "converted"])
    twice = rows["converted"] & rows.duplicated(["device", "time"])
    rows = rows[~(twice | rows.duplicated(["device", "time", "value"]))]
    joined = Measurements.from_rows(own.quantity, rows)
    return devices, replace(joined, on_change=all(own.on_change for _, own in members))


def _in_one_scale(source: str, own: Measurements, unit: str) -> tuple[Measurements, str]:
    """Pressures in hPa, if their sizes show that the sensors give the air's in different units."""
    present = ~np.isnan(own.trusted)
    usual = pd.Series(own.values[present]).groupby(spread(own.device, present)).median()
    senders = {
        one: usual.index[convert(usual, one, "hPa").between(*_AIR_HPA)] for one in _AIR_UNITS
    }
    senders = {one: devices for one, devices in senders.items() if len(devices)}
    # Other pressures among them show that these are pipes' or vessels', which may really differ.
    if len(senders) < 2 or 2 * sum(map(len, senders.values())) <= len(usual):
        return own, unit
    for one, devices in senders.items():
        own = converted(own, np.isin(own.device, devices), one, "hPa")
    log.info(f"{source}: the pressures are in {listed(senders)}, and are all converted to hPa.")
    return own, "hPa"
