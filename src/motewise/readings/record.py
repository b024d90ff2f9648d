"""The record: every reading as it came, at its own time, with nothing averaged."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats
from motewise._runtime.errors import MAX_READING_CELLS, InputError, listed, option
from motewise._runtime.progress import log
from motewise.readings import steps
from motewise.readings.error_codes import find_error_codes_long
from motewise.readings.kinds import combine, kind_shown
from motewise.readings.quantities import UNNAMED, Kind, Quantity, describe
from motewise.readings.rounds import Rounds
from motewise.readings.times import ascends, distinct, ticks

_SAMPLED_SERIES, _SAMPLED_ROWS, _SAMPLED_ROUNDS = 15, 1_000_000, 20_000
_CELLS = ("device", "value", "quality")
ALL = slice(None)
_NIGHT_HOURS = 4
"""Clocks go back before this hour."""
_SMALL_CELLS, _CELLS_A_READING = 20_000_000, 100
"""Rounds of more cells than the first number may have at most the second for each reading."""
_SELDOM = 0.15
"""A quantity with this share of the commonest one's readings does not set the rounds' length."""
_MOST_ADDED = 20
"""Rounds in which nobody reported are added only up to this multiple of the others."""


class Quality(IntEnum):
    """What is known of a reading. Only good ones are averaged.

    >>> record = Record.from_arrays(pd.date_range("2024", periods=3), "probe", [4.0, -999, 4.1])
    >>> [Quality(mark).name for mark in record.of("value")["quality"]]
    ['GOOD', 'CODE', 'GOOD']
    """

    GOOD = 0
    CODE = 1
    """An error code, or a value that the quantity cannot have."""
    BAD = 2
    """Its source marked it bad, or said that there is no value. The value may be NaN."""


ALL_GOOD = np.int8(Quality.GOOD)


@dataclass(frozen=True, eq=False)
class Measurements:
    """One quantity's readings, in the order and the shape in which they came.

    Row r of `values` was read at `times[r]`. `device` gives each value's place among the record's
    devices by broadcasting: it is (width,) for a wide table, and (rows, 1) for a long one. So a
    wide table is never melted, unless `Record.of` is asked to.
    """

    quantity: Quantity
    times: pd.DatetimeIndex
    device: Array
    values: Floats
    """(rows, width). NaN is no reading, unless it is `stated` to be bad."""
    stated: Any = ALL_GOOD
    """Each value's `Quality` as far as its source tells it: an array, or one for all."""
    on_change: bool = False
    """Whether a value was logged only when it had moved."""
    polled: bool = False
    """Whether the rows are rounds even if few sensors are read in each, as in a wide frame."""

    @classmethod
    def from_rows(cls, quantity: Quantity, rows: pd.DataFrame) -> Self:
        """From a long table such as `rows` gives. Without a `quality`, all are good."""
        cells: Any = (rows[[name]].to_numpy() for name in _CELLS if name in rows)
        return cls(quantity, pd.DatetimeIndex(rows["time"]), *cells)

    def rows(self, quality: Array) -> pd.DataFrame:
        """A row for each reading: its `time`, `device`, `value` and this `quality`."""
        present = ~np.isnan(self.values) | (quality > 0)
        cells = (spread(each, present) for each in (self.device, self.values, quality))
        columns = dict(zip(_CELLS, cells, strict=True))
        return pd.DataFrame({"time": self.times[present.nonzero()[0]]} | columns)

    def part(self, rows: Bools | slice, columns: Any = ALL) -> Self:
        """Some rows, and some columns of a long table. What is taken whole is not copied."""
        return replace(
            self,
            times=self.times if rows is ALL else self.times[rows],
            device=self.device[rows] if self.device.ndim > 1 else self.device,
            values=self.values[rows][:, columns],
            stated=self.stated[rows][:, columns] if self.stated.ndim else self.stated,
        )

    @cached_property
    def trusted(self) -> Floats:
        """`values`, without those that their source does not call good."""
        return np.where(self.stated, np.nan, self.values) if self.stated.any() else self.values

    @cached_property
    def quality(self) -> Any:
        """Each value's `Quality`, with the error codes that only their context reveals."""
        quality, present = np.zeros(self.values.shape, np.int8), ~np.isnan(self.trusted)
        devices = spread(self.device, present)
        quality[present] = find_error_codes_long(self.values[present], devices, self.quantity.range)
        return np.maximum(quality, self.stated, out=quality)


def spread(cells: Array, chosen: Bools) -> Any:
    """Something that broadcasts to a table of values, at those that are `chosen`."""
    return np.broadcast_to(cells, chosen.shape)[chosen]


def samples(quantities: Collection[Measurements]) -> Iterator[tuple[Array, Floats]]:
    """The `ticks` and values of the first readings of a few series, each in order of time."""
    for readings in quantities:
        long = readings.device.ndim > 1
        most = _SAMPLED_ROWS if long else _SAMPLED_ROUNDS + 100 * len(readings.device)
        device = readings.device[:most] if long else readings.device
        moments, values = ticks(readings.times[:most]), readings.trusted[:most]
        senders = np.flatnonzero(np.bincount(device.ravel()))
        for one in senders[:: len(senders) * len(quantities) // _SAMPLED_SERIES + 1]:
            rows = np.flatnonzero(device[:, 0] == one) if long else slice(None)
            own = values[rows, 0 if long else np.argmax(device == one)]
            when, own = moments[rows][~np.isnan(own)], own[~np.isnan(own)]
            order = np.argsort(when, kind="stable")
            yield when[order], own[order]


def described(own: Measurements, name: str, unit: str) -> Measurements:
    """With the quantity that a name and a unit imply, as far as the values bear it out."""
    quantity = describe(name, unit).fitting(own.values)
    kind = kind_shown(quantity.kind, (values for _, values in samples([own])))
    return replace(own, quantity=quantity._replace(kind=kind))


@dataclass(frozen=True, eq=False)
class Record:
    """Readings as they came: each with its device, its quantity, its own time and its quality.

    Every job takes a `Record` where it takes readings.

    >>> times = pd.to_datetime(["2024-01-31 10:00", "2024-01-31 10:20"])
    >>> record = Record.from_arrays(times, ["fridge", "fridge"], [4.0, 12.0], "temperature")
    >>> record.of("temperature")["value"].tolist()
    [4.0, 12.0]
    >>> record.rounds("1h")["temperature"].frame["fridge"].tolist()
    [8.0]
    """

    devices: pd.DataFrame
    """A row for each sensor under its id, with its `name`.

    Where the source tells them, it also has the `identity` (an EUI or IEEE address), the `model`,
    the `application`, all the `names` that it has had, and for each of several probes the `device`
    that it belongs to.
    """
    readings: Mapping[str, Measurements]
    """By the quantity's name."""
    source: str = "the readings"
    """What messages call it."""
    step: str | None = None
    """The length of a round, if the user chose one."""
    figures: Mapping[str, Measurements] = field(default_factory=dict)
    """What describes the devices and not the field: batteries, signals and counts of messages."""
    uplinks: pd.DataFrame | None = None
    """From a LoRaWAN server's log, a row for each time that a gateway heard a frame.

    The columns are `time`, `id`, `frame_counter`, `spreading_factor`, `bandwidth` and `frequency`
    (Hz), `payload_bytes`, `region`, `gateway`, `rssi`, `snr`, `gateway_lat` and `gateway_lon`. The
    rows are in order of time, and the receptions of one frame share its time. What the log does
    not tell is NaN or empty text.
    """
    _rounds: dict[str | None, dict[str, Rounds]] = field(default_factory=dict, init=False)

    @classmethod
    def from_arrays(
        cls,
        times: Any,
        ids: Any,
        values: Any,
        quantities: Any = UNNAMED,
        quality: Any = Quality.GOOD,
        units: Mapping[str, str] | None = None,
    ) -> Self:
        """A record of arrays with an entry for each reading; the last two may be one for all."""
        rows: Any = pd.DataFrame({"time": times, "id": ids, "value": np.asarray(values, float)})
        rows["device"], names = pd.factorize(rows["id"])
        readings = {
            name: Measurements.from_rows(describe(name, (units or {}).get(name, "")), own)
            for name, own in rows.assign(of=quantities, quality=np.int8(quality)).groupby(
                "of", sort=False
            )
        }
        return cls(named_devices(names), readings)

    def of(self, quantity: str) -> pd.DataFrame:
        """A quantity's or a figure's readings in order: `time`, `id`, `value` and `quality`.

        `id` is categorical, and its codes are places among the `devices`.
        """
        own = {**self.figures, **self.readings}[quantity]
        rows: Any = own.rows(own.quality)
        rows.insert(1, "id", pd.Categorical.from_codes(rows.pop("device"), self.devices.index))
        return pd.DataFrame(rows).sort_values("time", kind="stable", ignore_index=True)

    @property
    def owners(self) -> dict[str, str]:
        """The device that each sensor belongs to, which is itself unless it is a probe."""
        probes: Any = self.devices.get("device", pd.Series()).dropna()
        return {name: name for name in self.devices.index} | dict(probes)

    @property
    def aliases(self) -> dict[str, str]:
        """Each device's id by its EUI or address, and by every name that it has had."""
        facts: Any = self.devices.reindex(columns=["identity", "names", "device"])
        others = facts[facts.pop("device").isna()].stack().explode().dropna()
        return {alias: name for (name, _), alias in others.items()}

    def placed(self, ids: list[str], spelt: Mapping[str, str]) -> Self:
        """With exactly the devices `ids`, of which some are `spelt` differently here."""
        if list(self.devices.index) == ids:
            return self
        devices = self.devices.rename(index=spelt).replace({"device": spelt})
        place = pd.Index(ids).get_indexer(devices.index).astype(np.int32)
        return replace(
            self.changed(lambda own: replace(own, device=place[own.device])),
            devices=devices.reindex(ids).fillna(named_devices(ids)),
            uplinks=None if self.uplinks is None else self.uplinks.replace({"id": spelt}),
        )

    def changed(self, change: Callable[[Measurements], Measurements]) -> Self:
        """With a change made to each quantity and each figure."""
        readings, figures = (
            {name: change(own) for name, own in part.items()}
            for part in (self.readings, self.figures)
        )
        return replace(self, readings=readings, figures=figures)

    def rounds(self, step: str | None = None) -> dict[str, Rounds]:
        """Each quantity's `Rounds`, all with the same times and ids. They are made only once.

        Without a `step` such as `15min`, regular times are kept, and irregular ones are grouped
        into rounds about as long as a sensor's usual interval. An outage of the whole network is
        a run of empty rounds, except in a wide frame, which keeps its own rows.
        """
        if (step := step or self.step) not in self._rounds:
            self._rounds[step] = self._in_rounds(step)
        return dict(self._rounds[step])

    def _in_rounds(self, chosen: str | None) -> dict[str, Rounds]:
        # Quantities that were columns of one table share its times.
        clocks = {id(own.times): own.times for own in self.readings.values()}
        times = joined_times(list(clocks.values()))
        quantities = self.readings.values()
        readings = sum(own.values.size for own in quantities)
        step = steps.parse_step(chosen) if chosen else self._usual_step(times) if readings else None
        moved = steps.round_times(times, step) if step and len(times) else times
        moment, rounds = distinct(moved)
        if resampled := not moved.equals(times):
            log.warning(
                f"{self.source}: {'' if chosen else 'the times are irregular, so '}the readings "
                f"were resampled to {len(rounds):,} rounds of {steps.describe_step(step or '')}; "
                f"choose the length with {option('step', 'LENGTH')}."
            )
        # Rounds that are nearly empty would only fill the memory.
        cells = min(MAX_READING_CELLS, max(_SMALL_CELLS, _CELLS_A_READING * readings))
        most = cells // max(len(self.devices) * len(quantities), 1)
        if len(rounds) > most:
            raise InputError(
                f"{self.source}: {readings:,} readings would need {len(rounds):,} rounds for each "
                f"of {len(self.devices):,} sensors, past the limit; choose longer rounds with "
                f"{option('step', 'LENGTH')}"
            )
        held = any(own.on_change for own in quantities)
        if held or (not any(own.polled for own in quantities) and steps.has_outage(rounds)):
            every = steps.unbroken(rounds, most if held else min(most, _MOST_ADDED * len(rounds)))
            moment, rounds = every.get_indexer(rounds)[moment], every
        ends = np.cumsum([*map(len, clocks.values())])
        moments = dict(zip(clocks, np.split(moment, ends), strict=False))
        return {
            name: self._gather(own, moments[id(own.times)], rounds.rename("time"), resampled)
            for name, own in self.readings.items()
        }

    def _usual_step(self, times: pd.DatetimeIndex) -> steps.Step | None:
        """The length of a round, or None if the times are rounds already."""
        quantities = self.readings.values()
        # The commonest quantity shows how many sensors report at a time, and how many ever do.
        own = max(quantities, key=lambda own: own.values.size)
        usual = [one for one in quantities if one.values.size > _SELDOM * own.values.size]
        moments, series = steps.sorted_once(times), (when for when, _ in samples(usual))
        if all(own.on_change for own in quantities):
            return steps.step_of_changes(moments, series)
        reports, rows = own.values.size, len(moments)
        if own.device.ndim == 1:
            heard = ~np.isnan(own.values[:: reports // _SAMPLED_ROWS + 1])
            reports, rows = heard.sum(), max(heard.any(axis=1).sum(), 1)
        share = 1 if own.polled else reports / rows / len(pd.unique(own.device.ravel()))
        return steps.find_step(moments, series, reports / rows, share)

    def _gather(
        self, own: Measurements, moment: Array, rounds: pd.DatetimeIndex, resampled: bool
    ) -> Rounds:
        """The rounds of one quantity, given the round in which each row falls."""
        ids, cells, quality = self.devices.index.rename(None), own.trusted, own.stated
        shape, aside = (len(rounds), len(ids)), None
        # Each value's place among the cells. A complete table in order is its own rounds.
        whole = cells.shape == shape and np.array_equal(own.device, np.arange(len(ids)))
        if not (whole and not quality.any() and ascends(moment, strictly=True)):
            place = moment[:, None] * len(ids) + own.device
            if not (place.size == math.prod(shape) and ascends(place.ravel(), strictly=True)):
                cells = np.full(math.prod(shape), np.nan)
                present = ~np.isnan(own.trusted)
                cells[taken := place[present]] = own.values[present]
                if len(taken) > np.count_nonzero(~np.isnan(cells)):
                    quality = self._merge(own, present, taken, cells)
                    if not resampled:
                        self._note_repeats(rounds, taken)
            if (odd := quality > 0).any():
                marks = np.full(shape, np.nan)
                marks.put(place[odd], np.where(quality == Quality.CODE, own.values, np.inf)[odd])
                aside = pd.DataFrame(marks, rounds, ids, copy=False)
        frame = pd.DataFrame(cells.reshape(shape), rounds, ids, copy=False)
        return Rounds(frame, own.quantity, own.on_change, aside, self)

    def _merge(self, own: Measurements, present: Bools, place: Array, cells: Floats) -> Any:
        """Fill `cells` where the readings share a `place`, and give the quality that was used."""
        kind, values = own.quantity.kind, own.values[present]
        when = spread(ticks(own.times)[:, None], present)
        if own.on_change or kind in (Kind.COUNTER, Kind.STATE):
            order = np.argsort(when, kind="stable")
            cells[place[order]] = values[order]
            return own.stated
        if (codes := own.quality[present] > 0).any():
            marks = listed(f"{code:g}" for code in np.unique(values[codes]))
            log.warning(f"{self.source}: {codes.sum():,} error codes ({marks}) were not averaged.")
        if kind == Kind.TOTAL:  # a row that was exported twice fell only once
            codes |= pd.MultiIndex.from_arrays([place, when]).duplicated()
        combined = combine(kind, values[~codes], place[~codes], cells.size)
        np.copyto(cells, combined, where=~np.isnan(combined))
        return own.quality

    def _note_repeats(self, rounds: pd.DatetimeIndex, place: Array) -> None:
        times = rounds[np.unique(np.flatnonzero(np.bincount(place) > 1) // len(self.devices))]
        night = not times.tz and times[0].hour < _NIGHT_HOURS
        advice = f" If clocks went back then, add {option('timezone', 'ZONE')}." if night else ""
        log.warning(
            f"{self.source}: {len(times):,} times are repeated, first {times[0]}; "
            f"their readings were averaged.{advice}"
        )


def named_devices(ids: Any) -> pd.DataFrame:
    """The `Record.devices` of a source that knows no name but the id."""
    index = pd.Index(ids, dtype=str, name="id")
    return pd.DataFrame({"name": index}, index)


def joined_times(clocks: list[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    """Times end to end, in UTC if their zones differ."""
    first, *others = [times for times in clocks if len(times)] or clocks or [pd.DatetimeIndex([])]
    if len(zones := {times.tz for times in (first, *others)}) > 1:
        if None in zones:
            advice = option("timezone", "ZONE")
            raise InputError(f"some times have a zone, and others have none; add {advice}")
        first, *others = (times.tz_convert("UTC") for times in (first, *others))
    return pd.DatetimeIndex(first.append([*others])) if others else first
