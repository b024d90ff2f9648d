"""The network that is served: what the user stated, completed by what the gateway tells."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import MAX_FUSED_SENSORS, InputError, listed, require_at_most, unknown
from motewise.files.gateways.gateway import USUAL_FIELDS, Found, Gateway
from motewise.files.limits import UNIT_OF
from motewise.files.options import ReadOptions
from motewise.readings.fields import without_probe
from motewise.readings.findings import Finding
from motewise.readings.quantities import UNNAMED, Quantity, column_for
from motewise.readings.rounds import Rounds
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.limits.table import (
    DELAY,
    NO_RULES,
    SIDES,
    Limits,
    laid_over,
    require_clear_limits,
    unused_limits,
    with_limits,
)
from motewise.service.events import Event
from motewise.service.settings import ServeSettings

_RULES = ["deadband", "heartbeat"]
_HOTTEST = 60
"""A limit that names no quantity is taken for a temperature only if it is no larger."""


class Stated(NamedTuple):
    """The user's tables, already read. The history is by quantity, in UTC."""

    sensors: pd.DataFrame
    history: dict[str, Rounds]
    read: ReadOptions | None = None
    limits: Limits | None = None
    walls: pd.DataFrame | None = None
    is_open: bool = False
    """Devices that are found join it."""
    set_limits: tuple[Limits, ...] = ()
    """The limits that an operator has set since, oldest first. They win over all others."""
    schedule: FusionCenter | None = None
    """The center that a schedule for predictors saved, which knows what its devices know."""

    @property
    def has_limits(self) -> bool:
        in_table = any(str(column).startswith(SIDES) for column in self.sensors)
        return in_table or self.limits is not None or bool(self.set_limits)


class ServedNetwork:
    """Arrays are (sensors) or (quantities, sensors). There may be no sensors yet.

    The table's cells win over the gateway's word, except where a new rule was `applied`. `aliases`
    gives the gateway's present name for each other name of a device.
    """

    def __init__(
        self,
        stated: Stated,
        gateway: Gateway,
        settings: ServeSettings,
        applied: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.stated, table, aliases = stated, stated.sensors.copy(), aliases or {}
        known = {*table["id"]}
        self._renamed = {
            old: new
            for old, new in aliases.items()
            if old in known and gateway.fold(old) not in gateway.found and new not in known
        }
        table["id"] = table["id"].replace(self._renamed)
        if stated.is_open:
            known = set(map(gateway.fold, table["id"]))
            new = [name for name in gateway.found if name not in known][
                : MAX_FUSED_SENSORS - len(table)
            ]
            table = pd.concat([table, pd.DataFrame({"id": new}, dtype="str")], ignore_index=True)
        require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
        self.ids: list[str] = table["id"].tolist()
        self.rows = {name: row for row, name in enumerate(self.ids)}
        spelt = {gateway.fold(name): name for name in self.ids}
        self.aliases = {old: spelt[new] for old, new in aliases.items() if new in spelt}
        # What a device sent under its former name may still be on the way.
        self.senders = {
            gateway.topic(gateway.layout.reading_topic, old): new
            for old, new in self.aliases.items()
            if old not in gateway.found
        } | gateway.senders(self.ids)
        devices = [*map(gateway.device, self.ids)]
        self.identities: Any = [device.identity for device in devices]
        self.labels = [d.name or name for d, name in zip(devices, self.ids, strict=True)]
        """What people call each sensor."""
        self.zones: list[str] = [*table.get("zone", table["id"].str[:0]).fillna("")]
        self._name_quantities(devices, gateway, settings.units)

        given = np.array([[column_for(table, rule, q) for q in self.units] for rule in _RULES])
        pairs = [d.reporting.get(field, [np.nan] * 2) for d in devices for field in self.fields]
        told = np.reshape(pairs, given.T.shape).T
        is_told = np.isfinite(told) & (np.isnan(given) | np.isin(self.ids, applied))
        rules = np.where(is_told, np.where(told > 0, told, np.nan), given)
        if np.isfinite(told).any():
            table = table.drop(columns=_RULES, errors="ignore").assign(
                **self._columns(_RULES, rules)
            )

        marked, mains = (column_for(table, name, "") for name in ("pollable", "mains"))
        is_class_a = gateway.has_class_a and not settings.emulated
        awake = np.array([device.on_demand for device in devices], float)
        awake = np.where(np.isnan(awake), marked * mains if is_class_a else 1, awake) == 1
        self.pollable: Bools = np.where(np.isnan(marked), awake, marked) == 1
        self.pollable &= settings.listen_only or not gateway.layout.needs_command
        self.on_demand = awake | (not is_class_a)
        """False for LoRaWAN's class A, which gets a poll only after its next uplink."""
        table = table.assign(pollable=self.pollable)

        self.listed = np.array([device.listed for device in devices], bool)
        """It is in the gateway's own list."""
        is_described = self.listed | (np.arange(len(table)) >= len(stated.sensors))
        has = np.array([[field in d.units for d in devices] for field in self.fields], bool)
        self.measures = has | ~(is_described & has.any(axis=0))
        self.measures[self._chosen :] = has[self._chosen :]
        self.sensors = self._set_limits(
            table, strict=not (stated.is_open or gateway.names_its_fields)
        )
        self.deadbands, self.heartbeats = np.where(self.measures, rules, np.nan)
        self.predictors: dict[str, Devices] = {}
        self.predicted = np.zeros(len(table), bool)
        """The sensors that run a predictor."""
        if stated.schedule:
            self._take_predictors(stated.schedule)
        self.unproven = np.array([bool(device.reporting) for device in devices], bool)
        """Its rule is only its gateway's word, or has just been sent."""
        self.on_change: Any = np.isfinite(self.deadbands).any(axis=0)
        """The sensors that report some quantity by themselves when it moves."""
        axes = ["lon", "lat"] if {"lon", "lat"} <= {*table} else ["x", "y"]
        self.places = (
            table.set_index("id").reindex(columns=axes).set_axis(["x", "y"], axis=1).astype(float)
        )

    def event(
        self, kind: str, name: str, quantity: str, began: float, wording: str = "", **facts: Any
    ) -> Event:
        """An event that begins, in the words of a `Finding` of its kind or of another `wording`."""
        row, facts = self.rows[name], {"unit": self.units.get(quantity, "")} | facts
        text = Finding(wording or kind, self.labels[row], quantity, **facts).what
        return Event(
            kind, name, quantity, began, None, facts.get("size"), text, zone=self.zones[row]
        )

    def equals(self, other: "ServedNetwork") -> bool:
        names = ("measures", "on_demand", "listed", "units", "senders", "labels", "unused")
        same = all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)
        return same and self.sensors.equals(other.sensors)

    def _take_predictors(self, schedule: FusionCenter) -> None:
        ids = pd.Index(schedule.sensors["id"].replace(self.aliases))
        rows, known = ids.get_indexer(pd.Index(self.ids)), schedule._series
        if len(known) == self._chosen == 1:
            known = dict(zip(self.units, known.values(), strict=False))
        for at, name in enumerate(self.units):
            if name in known:
                own = known[name].devices.only(rows)
                own.deadband[rows < 0] = own.heartbeat[rows < 0] = np.inf
                self.deadbands[at], self.heartbeats[at] = np.nan_to_num(own[:2], posinf=np.nan)
                self.predictors[name] = own
                self.predicted |= np.isfinite(own.deadband)

    def _set_limits(self, table: pd.DataFrame, strict: bool) -> pd.DataFrame:
        """Find `rules` and `unused`. Returns the table with plain limits in the readings' units."""
        stated, aliases, names = self.stated, self.aliases, list(self.units)
        self.unused = unused_limits(table, stated.limits, names, stated.read, aliases)
        """A sentence for each limit that nothing is judged by."""
        table = with_limits(table, stated.limits, stated.read, strict=strict, aliases=aliases)
        for limits in stated.set_limits:
            table = with_limits(table, limits, strict=False)
        if not stated.is_open:
            require_clear_limits(table, names[: self._chosen])

        # A limit that names no quantity is for a device's only one, or else for its temperature.
        size = np.fmax(*(abs(column_for(table, side, "")) for side in SIDES))
        is_temperature = np.array([[without_probe(n.casefold()) == "temperature"] for n in names])
        is_only = self.measures[: self._chosen].sum(axis=0) == 1
        takes = self.measures & (is_only | is_temperature & (size <= _HOTTEST))
        self.guessed = [*compress(self.labels, takes.any(axis=0) & ~is_only)]
        """The sensors whose limit was taken for a temperature."""
        self.unused += [
            f"The limit for {name!r} is unused, as it does not say which quantity it is for."
            for name in table["id"][np.isfinite(size) & ~takes.any(axis=0)]
        ]
        plain = table.filter([*SIDES, *(UNIT_OF + side for side in SIDES)])
        given = np.stack(
            [
                laid_over(NO_RULES, table.assign(**plain[own]), Quantity(*quantity))
                for own, quantity in zip(takes, self.units.items(), strict=True)
            ],
            axis=1,
        )
        self.rules: Floats = np.where(self.measures, given, NO_RULES[..., None])
        """(3, quantities, sensors): the low and high limit, infinite if none, and the delay."""
        self.limits, zones = self.rules[:2], np.array(self.zones)
        is_watched: Any = np.isfinite(self.limits).any(axis=0)
        self.unused += [
            f"The limit for {self.ids[row]!r} is unused, as it sends no {names[at]}."
            for at, row in np.argwhere(np.isfinite(given[:2]).any(axis=0) & ~is_watched)
            if not (zones[row] and is_watched[at, zones == zones[row]].any())
        ]
        columns = self._columns((*SIDES, DELAY), self.rules)
        return table.drop(columns=table.filter(regex=f"^(alert_|{UNIT_OF})")).assign(**columns)

    def _columns(self, roles: Sequence[str], grids: Floats) -> dict[str, Floats]:
        """A sensors table's column for each role and quantity."""
        return {
            f"{role}_{name}".casefold(): np.where(np.isfinite(values), values, np.nan)
            for role, grid in zip(roles, grids, strict=True)
            for name, values in zip(self.units, grid, strict=True)
        }

    def _name_quantities(
        self, devices: list[Found], gateway: Gateway, units: dict[str, str]
    ) -> None:
        past, is_open, seen = self.stated.history, self.stated.is_open, dict[str, str]()
        for device in devices:
            seen |= {field: unit for field, unit in device.units.items() if not seen.get(field)}
        fields = fields_for(past, gateway)
        if is_open and not gateway.layout.fields and past.keys() <= seen.keys():
            fields = sorted(seen, key=lambda f: (USUAL_FIELDS.index(without_probe(f).lower()), f))
        self.fields = names = fields or [gateway.usual_field]
        """The quantities' names in payloads and in the store."""
        if len(past) == len(names) == 1:
            names = list(past) if names == [UNNAMED] else names
            past = dict(zip(names, past.values(), strict=True))
        self._chosen = len(names)
        """The quantities after so many are their further probes, which only a limit asks for."""
        if self.stated.has_limits and not gateway.layout.fields:
            probes = sorted(f for f in seen.keys() - self.fields if without_probe(f) in self.fields)
            self.fields, names = [*self.fields, *probes], [*names, *probes]
        self.history = {n: past[n].frame.rename(columns=self._renamed) for n in names if n in past}
        self.units = {
            name: units.get(name)
            or units.get(without_probe(name))
            or (past[name].quantity.unit if name in past else "")
            or seen.get(field, "")
            for name, field in zip(names, self.fields, strict=True)
        }
        """By the quantities' names, in the order of `fields`."""
        if not is_open and (strangers := units.keys() - names):
            raise InputError(unknown("quantity in units", min(strangers), names))


def fields_for(names: Collection[str], gateway: Gateway) -> list[str]:
    """The fields that carry a history's quantities. A lone one may go by any name."""
    named, usual = gateway.layout.fields, {*USUAL_FIELDS} - {UNNAMED}
    # Two names of the usual quantities cannot be one thing.
    is_lone = len(names) == 1 and len(named) < 2 and not {*names, *named} <= usual
    if named and names and not (is_lone or {*named} & {*names}):
        raise InputError(f"the readings hold {listed(names)}, but the field is {listed(named)}")
    are_fields = len(names) > 1 or (gateway.names_its_fields and {*names} <= usual)
    return list(named or (names if are_fields else ()))
