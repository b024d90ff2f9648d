"""The way in for readings: from a file, a frame or an earlier reading, to a record or rounds."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed, option, unknown
from motewise._runtime.progress import log
from motewise.files.history import read_history
from motewise.files.options import ReadOptions
from motewise.files.parsing.series import match_ids
from motewise.files.parsing.text import as_text
from motewise.files.routing import read_source
from motewise.files.sensors import read_sensors
from motewise.files.source import Readings, Source
from motewise.readings.fields import is_known, read_field
from motewise.readings.quantities import UNNAMED, Bounds, describe, describes_device, title_of
from motewise.readings.record import Measurements, Record, named_devices, samples
from motewise.readings.rounds import Rounds, round_numbers, usual_step
from motewise.readings.steps import parse_step
from motewise.readings.times import seconds

_FEW_READINGS, _FEW_SHARE, _LEAST_COUNTED = 50, 0.1, 5

Held = TypeVar("Held")


def read_record(
    source: Readings,
    sensors: Source | None = None,
    read: ReadOptions | None = None,
    bounds: Bounds | None = None,
) -> Record:
    """Every reading at its own time, with its quantity, unit and quality. Nothing is averaged.

    Give a job this, and not a frame, to keep what a frame cannot say: the readings between
    rounds, a logger's error codes, and that values were logged on change. With `sensors`, the
    devices are its ids in its order, and then the probes of those that have several. `bounds`
    replace the quantities' known ranges.

    >>> import motewise, pandas as pd
    >>> rows = pd.DataFrame({"time": ["2024-01-31"], "id": "a", "air (°C)": 20.5, "co2": 600})
    >>> [rounds.quantity.label for rounds in read_record(rows).rounds().values()]
    ['air (°C)', 'co2']
    """
    read = read or ReadOptions()
    if read.step:
        parse_step(read.step)  # refused before a large file is read
    known = _ids_of(sensors, read)
    record = _placed(_as_record(source, known or [], read), known)
    if not record.readings and record.uplinks is not None and not read.quantity:
        return record
    offered = {**record.readings, **record.figures} if read.quantity else record.readings
    readings = _chosen(offered, read.quantity, bounds)
    step = read.step or record.step
    if (readings, step) == (record.readings, record.step):
        return record
    return replace(record, readings=readings, step=step)


def read_rounds(
    sensors: Source | None,
    readings: Readings,
    read: ReadOptions | None = None,
    bounds: Bounds | None = None,
) -> tuple[pd.DataFrame, dict[str, Rounds]]:
    """The sensors table, and each quantity's rounds with a column for each of its ids.

    Without `sensors`, the table holds the readings' ids. A probe that it does not list gets a copy
    of its device's row. `Rounds` are not resampled again.
    """
    table = None if sensors is None else read_sensors(sensors, read)
    quantities = _as_rounds(readings, table, read or ReadOptions(), bounds)
    first = next(iter(quantities.values()))
    if not len(ids := first.frame.columns):
        raise InputError("the readings name no sensor")
    if table is None:
        table = pd.DataFrame({"id": ids.array})
    elif len(ids) > len(table) and first.record:
        owners = first.record.devices["device"].mask(ids.isin(table["id"]), ids.to_series())
        table = table.set_index("id").reindex(owners).set_axis(ids.rename("id")).reset_index()
    return table, quantities


def read_readings(
    source: Readings, sensors: Source | None = None, read: ReadOptions | None = None
) -> pd.DataFrame:
    """A wide float frame of rounds with a sorted, unique DatetimeIndex; NaN is missing.

    With `sensors`, the columns are exactly its ids, in its order. With several quantities, the
    columns are (quantity, id), so that `readings["co2"]` is one quantity's frame.

    >>> import motewise, pandas as pd
    >>> rows = pd.DataFrame({"time": "2024-01-31", "id": ["a", "b"], "value": [20.5, 18.0]})
    >>> motewise.read_readings(rows).iloc[0].to_dict()
    {'a': 20.5, 'b': 18.0}
    """
    return joined(read_quantities(source, sensors, read))


def read_quantities(
    source: Readings,
    sensors: Source | None = None,
    read: ReadOptions | None = None,
    *,
    keep_codes: bool = False,
) -> dict[str, pd.DataFrame]:
    """A wide frame for each quantity, by name. All have the same times and ids.

    A frame's `columns.name` says what it holds, so a job that is given the frame knows that too.
    `keep_codes` leaves error codes such as -999 among the readings.

    >>> import motewise, pandas as pd
    >>> rows = pd.DataFrame({"time": ["2024-01-31"], "id": "a", "air (°C)": 20.5, "co2": 600})
    >>> {name: frame.columns.name for name, frame in motewise.read_quantities(rows).items()}
    {'air': 'air (°C)', 'co2': 'co2'}
    """
    quantities = _as_rounds(source, sensors, read or ReadOptions(), None)
    return {
        name: (r.sent if keep_codes else r.frame).rename_axis(columns=title_of(r.quantity))
        for name, r in quantities.items()
    }


def joined(quantities: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The only quantity's frame, or all of them side by side under (quantity, id)."""
    if len(quantities) == 1:
        return next(iter(quantities.values()))
    return pd.concat(quantities, axis="columns", names=["quantity", "id"], sort=False)


def only_quantity(quantities: Mapping[str, Held]) -> Held:
    """What a job that takes one quantity was given for it."""
    if len(quantities) > 1:
        raise InputError(
            f"the readings hold {listed(quantities, 8)}; "
            f"choose one with {option('quantity', 'NAME')}"
        )
    return next(iter(quantities.values()))


def _ids_of(sensors: Source | None, read: ReadOptions) -> list[str] | None:
    if sensors is None:
        return None
    if not (isinstance(sensors, pd.DataFrame) and "id" in sensors):
        sensors = read_sensors(sensors, read)
    return list(as_text(sensors["id"]).to_pylist())


def _placed(record: Record, known: list[str] | None) -> Record:
    """With the devices as a sensors table has them. It may use their EUIs or former names."""
    ids: list[str] = list(record.devices.index)
    spelt = {}
    if known is not None:
        free = {name.casefold(): name for name in {*known} - {*ids}}
        for alias, name in record.aliases.items():
            if alias.casefold() in free and name not in spelt and name not in known:
                spelt[name] = free.pop(alias.casefold())
        owners = {name: spelt.get(owner, owner) for name, owner in record.owners.items()}
        families = {*known, *map(owners.get, known)}
        kin = [spelt.get(name, name) for name in ids if owners[name] in families]
        known = list(dict.fromkeys([*known, *kin]))
    spelt |= match_ids(record.source, [spelt.get(name, name) for name in ids], known)
    return record if known is None else record.placed(known, spelt)


def _as_record(source: Any, known: list[str], read: ReadOptions) -> Record:
    """The record in any source, with its ids as they are spelt there."""
    if isinstance(source, Record):
        return source
    if isinstance(source, Rounds):
        title = title_of(source.quantity)
        record = source.record or read_history(
            source.sent.rename_axis(columns=title), {*known}, read
        )
        own = record.readings.get(source.quantity.name) or only_quantity(record.readings)
        own = replace(own, quantity=source.quantity, on_change=source.on_change)
        return replace(record, readings={source.quantity.name: own})
    if isinstance(source, pd.DataFrame) and source.columns.nlevels == 2:
        level = int(source.columns.names[0] == "id" or str(source.columns[0][0]) in known)
        source = {name: source.xs(name, 1, level) for name in source.columns.unique(level)}
    if not isinstance(source, Mapping):
        return _with_figures(read_source(source, {*known}, read))
    parts = {str(name): _as_record(part, known, read) for name, part in source.items()}
    ids = list(dict.fromkeys(name for part in parts.values() for name in part.devices.index))
    readings = {
        name: _named(only_quantity(part.placed(ids, {}).readings), name)
        for name, part in parts.items()
    }
    first = next(iter(parts.values()), Record(named_devices([]), {}))
    return replace(first.placed(ids, {}), readings=readings)


def _with_figures(record: Record) -> Record:
    """With what describes the devices set apart, unless nothing else was measured.

    So is a field of no known quantity that counts the messages, or that comes too seldom to be
    modelled beside the others.
    """
    if len(record.readings) == 1 and record.uplinks is None:
        return record
    counts = {
        name: np.count_nonzero(np.isfinite(own.values)) for name, own in record.readings.items()
    }
    few = min(_FEW_READINGS, _FEW_SHARE * max(counts.values(), default=0))
    figures = {
        name: own
        for name, own in record.readings.items()
        if describes_device(name, own.values)
        or (not is_known(name) and (counts[name] < few or _counts_messages(own)))
    }
    if not figures or (len(figures) == len(record.readings) and record.uplinks is None):
        return record
    log.info(
        f"{record.source}: set aside {listed(figures, 40)}, as describing the devices or seldom "
        f"sent; {option('quantity', 'NAME')} reads one."
    )
    readings = {name: own for name, own in record.readings.items() if name not in figures}
    return replace(record, readings=readings, figures=figures)


def _counts_messages(own: Measurements) -> bool:
    """Whether most readings are greater by exactly one than the one before."""
    moves = np.concatenate([[], *(np.diff(values) for _, values in samples([own]))])
    return bool(np.count_nonzero(moves == 1) > max(_LEAST_COUNTED, len(moves) / 2))


def _as_rounds(
    source: Readings, sensors: Source | None, read: ReadOptions, bounds: Bounds | None
) -> dict[str, Rounds]:
    given: Any = {source.quantity.name: source} if isinstance(source, Rounds) else source
    if not (isinstance(given, Mapping) and {*map(type, given.values())} == {Rounds}):
        if not (record := read_record(source, sensors, read, bounds)).readings:
            raise InputError(
                f"{record.source} has uplinks but no decoded readings; "
                "give the devices a payload decoder on the network server"
            )
        quantities = record.rounds()
        if isinstance(source, str | os.PathLike):
            _note(record.source, quantities)
        return quantities
    quantities = _chosen({n: _named(r, n) for n, r in given.items()}, read.quantity, bounds)
    frames = [rounds.frame for rounds in quantities.values()]
    times = reduce(pd.Index.union, (frame.index for frame in frames))
    in_order = times.dtype.kind == "M" and times.is_monotonic_increasing and times.is_unique
    if len(times) and not in_order:
        raise InputError("Rounds need a frame with distinct times in order; use read_readings")
    ids = list(dict.fromkeys(str(name) for frame in frames for name in frame))
    spelt = match_ids("the readings", ids, known := _ids_of(sensors, read))

    def aligned(frame: Any) -> Any:
        respelt = frame.rename(columns=str).rename(columns=spelt)
        return respelt.reindex(index=times, columns=known or ids)

    for name, rounds in quantities.items():
        if list(rounds.frame) != (known or ids) or not rounds.frame.index.equals(times):
            aside = None if rounds.set_aside is None else aligned(rounds.set_aside)
            quantities[name] = replace(rounds, frame=aligned(rounds.frame), set_aside=aside)
    return quantities


def _named(own: Any, name: str) -> Any:
    """`Measurements` or `Rounds` under a name, with the range that it implies."""
    if own.quantity.name == name:
        return own
    return replace(own, quantity=describe(name, own.quantity.unit).fitting(own.values))


def _chosen(
    quantities: Mapping[str, Any], wanted: str | None, bounds: Bounds | None
) -> dict[str, Any]:
    """The quantity asked for, within its `bounds`. Asking names one that has no name."""
    if not quantities:
        raise InputError("the readings hold no quantity")
    if wanted is not None:
        names = [name for name in quantities if name.casefold() == wanted.casefold()]
        meant = read_field(wanted).quantity
        if names := names or [name for name in quantities if read_field(name).quantity == meant]:
            quantities = {names[0]: quantities[names[0]]}
        elif [n for n, own in quantities.items() if not describes_device(n, own.values)] == [
            UNNAMED
        ]:
            quantities = {wanted: _named(quantities[UNNAMED], wanted)}
        else:
            raise InputError(unknown("quantity", wanted, quantities))
    if bounds is None:
        return dict(quantities)
    return {n: replace(own, quantity=own.quantity.within(bounds)) for n, own in quantities.items()}


def _note(path: object, quantities: dict[str, Rounds]) -> None:
    """Say what a file held."""
    counts = np.concatenate([rounds.frame.count() for rounds in quantities.values()])
    if not counts.any():
        raise InputError(f"{path} has no readings: every value is missing")
    first = next(iter(quantities.values()))
    # Skipped rounds are missing too, but a quantity that a device does not measure is not.
    times = seconds(first.times)
    due = round_numbers(times, usual_step(times))[-1] + 1
    missing = 1 - counts[(counts > 0) | (len(quantities) == 1)].mean() / due
    what = "" if UNNAMED in quantities else f" of {listed(quantities, 8)}"
    gaps = "logged on change" if first.on_change else f"{missing:.1%} missing"
    log.info(
        f"Read {len(first.frame):,} times{what} for {first.frame.shape[1]:,} sensors from {path}: "
        f"{first.times[0]} to {first.times[-1]}, {gaps}."
    )
