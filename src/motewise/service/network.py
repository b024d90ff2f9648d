"""The network that is served: what the user stated, completed by what the gateway tells."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError, listed, unknown
from motewise._runtime.limits import MAX_FUSED_SENSORS, require_at_most
from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.parsing.rounds import ticks
from motewise.sensing.alerts.limits import Limits, limits_of, require_clear_limits, with_limits
from motewise.sensing.quantities import UNNAMED, column_for
from motewise.service.gateways.discovery import USUAL_FIELDS, Found
from motewise.service.gateways.presets import GatewaySettings
from motewise.service.settings import ServeSettings

_RULES = ("deadband", "heartbeat")


class Stated(NamedTuple):
    """The user's tables, already read. The history is wide, by quantity, in UTC."""

    sensors: pd.DataFrame
    history: dict[str, pd.DataFrame]
    read: ReadOptions | None = None
    limits: Limits | None = None
    walls: pd.DataFrame | None = None
    is_open: bool = False
    """Devices that are found join it."""


@dataclass(frozen=True, eq=False)
class Network:
    """Arrays are (sensors) or (quantities, sensors). There may be no sensors yet."""

    stated: Stated
    sensors: pd.DataFrame
    ids: list[str]
    fields: tuple[str, ...]
    """The quantities' names in payloads and in the store."""
    units: dict[str, str]
    """By the quantities' names, in the order of `fields`."""
    measures: Bools
    pollable: Bools
    on_demand: Bools
    """False for LoRaWAN's class A, which gets a poll only after its next uplink."""
    listed: Bools
    """It is in Zigbee2MQTT's list."""
    limits: Floats
    """(2, quantities, sensors): low and high, infinite where there is none."""

    @property
    def quantities(self) -> list[str]:
        return list(self.units)

    @cached_property
    def heartbeats(self) -> Floats:
        """In seconds; NaN where there is none."""
        return np.where(self.measures, self.column("heartbeat"), np.nan)

    @cached_property
    def on_change(self) -> Bools:
        """The sensors that report some quantity by themselves when it moves."""
        return np.asarray((self.measures & np.isfinite(self.column("deadband"))).any(axis=0))

    def equals(self, other: "Network") -> bool:
        arrays = ("measures", "on_demand", "listed")
        same = all(np.array_equal(getattr(self, name), getattr(other, name)) for name in arrays)
        return same and self.units == other.units and self.sensors.equals(other.sensors)

    def column(self, name: str) -> Floats:
        """A column of the sensors table for each quantity, NaN where it is empty."""
        return np.array([column_for(self.sensors, name, quantity) for quantity in self.units])


def build_network(
    stated: Stated, found: dict[str, Found], settings: ServeSettings, applied: Collection[str] = ()
) -> Network:
    """The table's cells win over the gateway's word, except where a new rule was `applied`."""
    gateway, table = settings.gateway, stated.sensors
    folded = str.lower if gateway.ids == "lowercase" else str
    if stated.is_open:
        known = set(map(folded, table["id"]))
        new = [name for name in found if name not in known][: MAX_FUSED_SENSORS - len(table)]
        table = pd.concat([table, pd.DataFrame({"id": new}, dtype="str")], ignore_index=True)
    require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
    ids: list[str] = table["id"].tolist()
    devices = [found.get(folded(name), Found({})) for name in ids]
    fields, units = _quantities(stated, devices, settings)
    table = _with_rules(table, devices, dict(zip(fields, units, strict=True)), applied)
    if stated.limits is not None and ids:
        table = with_limits(table, stated.limits, stated.read, strict=not stated.is_open)
    require_clear_limits(table, units)
    pollable, on_demand = _reachable(table, devices, settings)
    in_list = np.array([device.listed for device in devices], bool)
    is_described = in_list | (np.arange(len(ids)) >= len(stated.sensors))
    has = np.array([[field in d.units for d in devices] for field in fields], bool)
    measures = has | ~(is_described & has.any(axis=0))
    table["pollable"] = pollable
    limits = np.array([limits_of(table, name) for name in units]).swapaxes(0, 1)
    limits = np.where(measures, limits, np.reshape([-np.inf, np.inf], (2, 1, 1)))
    return Network(
        stated, table, ids, fields, units, measures, pollable, on_demand, in_list, limits
    )


def in_utc(history: dict[str, pd.DataFrame], emulated: bool) -> dict[str, pd.DataFrame]:
    """A history with its times in UTC, and none in the future."""
    times = pd.DatetimeIndex(next(iter(history.values())).index)
    if times.tz is None:
        if not emulated:
            log.info("the history has no time zone, so it is taken as this computer's")
        zone = "UTC" if emulated else "tzlocal()"
        times = times.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    times, kept = times.tz_convert("UTC"), np.asarray(times.notna())
    if not emulated and (ahead := kept & (ticks(times) > time.time() * 1e6)).any():
        log.warning(f"left out {ahead.sum():,} rounds of history that are in the future")
        kept = kept & ~ahead
    return {name: frame.set_axis(times)[kept] for name, frame in history.items()}


def fields_for(names: list[str], settings: GatewaySettings) -> tuple[str, ...]:
    """The fields that carry a history's quantities. A lone one may go by any name."""
    named = settings.fields
    # Two names of the usual quantities cannot be one thing.
    is_lone = len(names) == 1 and len(named) < 2 and not {*names, *named} <= set(USUAL_FIELDS[1:])
    if named and names and not is_lone and not set(named) & set(names):
        raise InputError(f"the readings hold {listed(names)}, but the field is {listed(named)}")
    is_a_gateways = settings.preset != "json" and set(names) <= set(USUAL_FIELDS[1:])
    return named or (tuple(names) if len(names) > 1 or is_a_gateways else ())


def _with_rules(
    table: pd.DataFrame, devices: list[Found], names: dict[str, str], applied: Collection[str]
) -> pd.DataFrame:
    """The table with the deadbands and heartbeats that the gateway tells of."""
    if not any(device.reporting for device in devices):
        return table.copy()
    columns = {}
    for field, quantity in names.items():
        told = np.array([device.reporting.get(field, [np.nan] * 2) for device in devices], float)
        for column, values in zip(_RULES, told.T, strict=True):
            given = column_for(table, column, quantity)
            use = np.isfinite(values) & (np.isnan(given) | table["id"].isin(applied))
            values = np.where(values > 0, values, np.nan)
            columns[f"{column}_{quantity}".casefold()] = np.where(use, values, given)
    return table.drop(columns=list(_RULES), errors="ignore").assign(**columns)


def _quantities(
    stated: Stated, devices: list[Found], settings: ServeSettings
) -> tuple[tuple[str, ...], dict[str, str]]:
    past, seen = stated.history, dict[str, str]()
    for device in devices:
        seen |= {field: unit for field, unit in device.units.items() if not seen.get(field)}
    fields = fields_for(list(past), settings.gateway)
    if stated.is_open and not settings.gateway.fields and set(past) <= set(seen):
        fields = tuple(sorted(seen, key=lambda field: (USUAL_FIELDS.index(field.lower()), field)))
    fields = fields or (settings.gateway.usual_field,)
    names = list(fields)
    if len(past) == len(fields) == 1 and fields[0] == UNNAMED:
        names = list(past)
    units = {}
    for name, field in zip(names, fields, strict=True):
        frame = history_of(stated, name, len(fields))
        unit = "" if frame is None else frame.attrs.get("unit", "")
        units[name] = settings.units.get(name) or unit or seen.get(field, "")
    if not stated.is_open and (strangers := set(settings.units) - set(units)):
        raise InputError(unknown("quantity in units", min(strangers), units))
    return fields, units


def history_of(stated: Stated, quantity: str, quantities: int) -> pd.DataFrame | None:
    """The given history of one of so many quantities."""
    if quantities == len(stated.history) == 1:
        return next(iter(stated.history.values()))
    return stated.history.get(quantity)


def _reachable(
    table: pd.DataFrame, devices: list[Found], settings: ServeSettings
) -> tuple[Bools, Bools]:
    """Who may be polled, and who would answer at once."""

    def says(column: str) -> Bools:
        given = table[column] if column in table else pd.Series(False, table.index)
        return given.astype("boolean").fillna(False).to_numpy(bool)

    is_told = np.array([device.on_demand is not None for device in devices], bool)
    awake = np.array([bool(device.on_demand) for device in devices], bool)
    is_stated = np.arange(len(table)) < (table["pollable"].count() if "pollable" in table else 0)
    if is_class_a := settings.gateway.is_lorawan and not settings.emulated:
        awake = np.where(is_told, awake, says("pollable") & says("mains"))
    else:
        awake |= ~is_told
    pollable = np.where(is_stated, says("pollable"), awake)
    if settings.gateway.needs_command and not settings.listen_only:
        pollable[:] = False
    return pollable, awake | (not is_class_a)
