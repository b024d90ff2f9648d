"""Tables of readings, wide or long, of one quantity or several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed, unknown
from motewise._runtime.progress import log
from motewise.files.history import ROUNDED, read_history
from motewise.files.history import Quantities as Quantities
from motewise.files.options import ReadOptions, option
from motewise.files.parsing.roles import ROLES
from motewise.files.parsing.series import UNNAMED_QUANTITY
from motewise.files.parsing.text import as_text
from motewise.files.sensors import read_sensors
from motewise.files.source import Readings, Source

_FACTS = "quantities"


def read_readings(
    source: Readings, sensors: Source | None = None, read: ReadOptions | None = None
) -> pd.DataFrame:
    """A wide float frame with a sorted, unique DatetimeIndex; NaN is missing.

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
) -> Quantities:
    """A wide frame for each quantity, by name. All have the same times and ids.

    Each frame's `attrs` give its `quantity`, its `unit`, and whether it was logged `on_change`.
    `keep_codes` leaves error codes such as -999 among the readings.

    >>> import motewise, pandas as pd
    >>> rows = pd.DataFrame({"time": ["2024-01-31"], "id": "a", "air (°C)": 20.5, "co2": 600})
    >>> {name: frame.attrs["unit"] for name, frame in motewise.read_quantities(rows).items()}
    {'air': '°C', 'co2': ''}
    """
    read = read or ReadOptions()
    known = None if sensors is None else _ids_of(sensors, read)
    if isinstance(source, pd.DataFrame) and source.columns.nlevels == 2:
        source = _by_quantity(source, known or ())
    if not isinstance(source, Mapping):
        return _chosen(read_history(source, known, read, keep_codes), read.quantity)
    frames = {}
    for name, frame in _chosen(dict(source), read.quantity).items():
        part = read_history(frame, known, replace(read, quantity=None), keep_codes)
        frames[str(name)] = _only(part)
    return _aligned(frames)


def read_one_quantity(
    source: Readings, sensors: Source | None = None, read: ReadOptions | None = None
) -> pd.DataFrame:
    """The wide frame of a table's only quantity, or of the one that `read` picks."""
    return _only(read_quantities(source, sensors, read))


def read_network(
    sensors: Source | None,
    readings: Readings,
    read: ReadOptions | None = None,
    *,
    keep_codes: bool = False,
) -> tuple[pd.DataFrame, Quantities]:
    """The sensors table and the readings. Without `sensors`, the table holds the readings' ids."""
    table = None if sensors is None else read_sensors(sensors, read)
    quantities = read_quantities(readings, table, read, keep_codes=keep_codes)
    if table is None:
        ids = next(iter(quantities.values())).columns
        if not len(ids):
            raise InputError("the readings name no sensor")
        table = pd.DataFrame({"id": ids.array})
    return table, quantities


def joined(quantities: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The only quantity's frame, or all of them side by side under (quantity, id)."""
    if len(quantities) == 1:
        return next(iter(quantities.values()))
    frame = pd.concat(quantities, axis="columns", names=["quantity", "id"], sort=False)
    frame.attrs = {ROUNDED: True, _FACTS: {name: one.attrs for name, one in quantities.items()}}
    return frame


def held(frame: pd.DataFrame) -> pd.DataFrame:
    """Readings that were logged on change, each carried on to the next one or to an outage."""
    if not frame.attrs.get("on_change"):
        return frame
    marked = frame.copy()
    for name, time in frame.attrs.get("outages", ()):
        if name in frame and time in frame.index and pd.isna(frame.at[time, name]):
            marked.at[time, name] = np.inf
    return marked.ffill().replace(np.inf, np.nan)


def _ids_of(sensors: Source, read: ReadOptions) -> list[str]:
    if not (isinstance(sensors, pd.DataFrame) and "id" in sensors):
        sensors = read_sensors(sensors, read)
    return list(as_text(sensors["id"]).to_pylist())


def _by_quantity(frame: pd.DataFrame, known: Sequence[str]) -> dict[Any, Any]:
    ids_first = frame.columns.names[0] == "id" or str(frame.columns[0][0]) in known
    level = int(ids_first)
    parts = {name: frame.xs(name, axis=1, level=level) for name in frame.columns.unique(level)}
    for name, part in parts.items():
        part.attrs = frame.attrs.get(_FACTS, {}).get(name, frame.attrs)
    return parts


def _only(quantities: Quantities) -> pd.DataFrame:
    if len(quantities) > 1:
        raise InputError(
            f"the readings hold {listed(quantities, 8)}; "
            f"choose one with {option('quantity', 'NAME')}"
        )
    return next(iter(quantities.values()))


def _chosen(quantities: Quantities, wanted: str | None) -> Quantities:
    """The quantity asked for. Asking names the quantity of a file that does not."""
    if not quantities:
        raise InputError("the readings hold no quantity")
    if wanted is None:
        spare = [name for name in quantities if name in ROLES["bookkeeping"]]
        if 0 < len(spare) < len(quantities):
            log.info(f"Left out {listed(spare)}, which describes the devices.")
            return {name: frame for name, frame in quantities.items() if name not in spare}
        return quantities
    if list(quantities) == [UNNAMED_QUANTITY]:
        return _aligned({wanted: quantities[UNNAMED_QUANTITY]})
    for name, frame in quantities.items():
        if str(name).casefold() == wanted.casefold():
            return {name: frame}
    raise InputError(unknown("quantity", wanted, map(str, quantities)))


def _aligned(frames: Quantities) -> Quantities:
    """New frames with the same times and ids, each knowing its name."""
    first, *others = frames.values()
    index, columns = first.index, first.columns
    for frame in others:
        index, columns = index.union(frame.index), columns.union(frame.columns, sort=False)
    aligned = {name: frame.reindex(index=index, columns=columns) for name, frame in frames.items()}
    for name, frame in aligned.items():
        frame.attrs["quantity"] = name
    return aligned
