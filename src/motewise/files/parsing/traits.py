"""What a sensors table says of each sensor besides its place."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.roles import SECONDS, plain_name, split_unit
from motewise.files.parsing.table import Table

_YES, _NO = r"true|yes|y|x|1|1\.0|ja|wahr|oui", r"false|no|n|0|0\.0|nein|falsch|non"
_FLAG_DEFAULTS = {"pollable": True, "keep": False, "mains": False}
_AMOUNTS = {plain_name(name): name for name in ("cost", "battery_mah", "sensor_microamps")}
_FOR_QUANTITY = re.compile(
    r"(deadband|heartbeat|alert[ _]?low|alert[ _]?high)(?:[ _]+(.+))?", re.IGNORECASE
)


def read_traits(table: Table, used: Collection[str]) -> dict[str, tuple[str, Any]]:
    """By its clean name, each such column's name in the table and its values."""
    traits: dict[str, tuple[str, Any]] = {}
    for role, name in table.find(("floor", "zone"), besides=used).items():
        traits[role] = name, _read_labels(table, name)
    for name in (name for name in table.names if name not in used):
        if (plain := plain_name(name)) in _FLAG_DEFAULTS:
            traits[plain] = name, _read_flags(table, name, _FLAG_DEFAULTS[plain])
        elif plain in _AMOUNTS:
            traits[_AMOUNTS[plain]] = name, read_numbers(table, [name])[:, 0]
        elif found := _FOR_QUANTITY.fullmatch(split_unit(name)[0].strip()):
            role = re.sub("alert[ _]?", "alert_", found[1].lower())
            clean = "_".join(filter(None, (role, found[2])))
            traits[clean] = name, _NUMBERS.get(role, _read_limits)(table, name)
    for clean in (clean for clean in traits if clean.startswith("alert_low")):
        name, low = traits[clean]
        high = traits.get(clean.replace("low", "high", 1), ("", np.inf))[1]
        _refuse(table, name, low >= high, "must be below the sensor's alert_high")
    return traits


def _read_labels(table: Table, name: str) -> Any:
    """Names of floors or zones. `1.0` is floor 1, and `Hall` is the `hall` of an earlier row."""
    codes, labels = table.labels(name)
    first: dict[str, str] = {}
    whole = (re.sub(r"^(-?\d+)[.,]0+$", r"\1", label) for label in labels)
    alike = [first.setdefault(label.casefold(), label) or None for label in whole]
    return pd.array(alike, dtype="str").take(codes)


def _read_flags(table: Table, name: str, default: bool) -> Bools:
    yes, no, empty = (table.rows_like(name, words) for words in (_YES, _NO, ""))
    _refuse(table, name, ~(yes | no | empty), "must be true or false")
    return yes | (empty & default)


def _read_limits(table: Table, name: str) -> Floats:
    return read_numbers(table, [name])[:, 0]


def _read_deadbands(table: Table, name: str) -> Floats:
    widths = read_numbers(table, [name])[:, 0]
    _refuse(table, name, (widths < 0) | np.isinf(widths), "must be 0 or more, and finite")
    return widths


def _read_heartbeats(table: Table, name: str) -> Floats:
    """Seconds, from lengths such as `15min` or from numbers in the title's unit."""
    column = table.cells[name]
    if column.dtype.kind == "m":
        seconds: Floats = column.dt.total_seconds().to_numpy()
    else:
        unit = SECONDS.get(table.unit(name), 1.0)
        cells = table.text(name).to_pylist()
        lengths = np.array([_seconds(cell) for cell in cells])
        plain = replace(table, cells=table.cells[[name]].astype(object).mask(lengths[:, None] > 0))
        seconds = np.where(lengths > 0, lengths, unit * read_numbers(plain, [name])[:, 0])
    _refuse(table, name, seconds <= 0, "must be above 0")
    return np.where(np.isinf(seconds), np.nan, seconds)


def _seconds(text: str) -> float:
    """The length of a time written with its unit or as on a clock; NaN for a bare number."""
    if not re.search("[a-z:]", text, re.IGNORECASE):
        return np.nan
    length = pd.to_timedelta(re.sub(r"(?<=[\d ])d$", "D", text), errors="coerce")
    return np.nan if pd.isna(length) else length.total_seconds()


def _refuse(table: Table, name: str, wrong: Bools, problem: str) -> None:
    if wrong.any():
        raise table.error(wrong.argmax(), f"{table.quote(wrong.argmax(), name)} {problem}")


_NUMBERS: dict[str, Callable[[Table, str], Floats]] = {
    "deadband": _read_deadbands,
    "heartbeat": _read_heartbeats,
}
