"""The units of readings: their spellings, what they measure, and conversion between them."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from motewise._runtime.errors import InputError

FACTS = tomllib.loads(Path(__file__).with_name("facts.toml").read_text("utf-8"))
"""The tables of quantities, fields, units and error codes."""


class Unit(NamedTuple):
    """A value v in this unit is `(v + offset) * scale` in the first unit of its `measure`."""

    measure: str
    spellings: str = ""
    scale: float = 1.0
    offset: float = 0.0


_UNITS: dict[str, Unit] = {symbol: Unit(**row) for symbol, row in FACTS["units"].items()}
_BRACKETED = re.compile(r"(.+?)\s*[(\[\uff08]([^()\[\]]*)[)\]\uff09]")
_TRAILING = re.compile(
    r"(.+?)(?: in)?[ ,_/]+([°º]\w|%\w*|deg_?[CF]|celsius|fahrenheit|pp[mb]|hPa|lux)", re.IGNORECASE
)
_LETTERED = re.compile(r"(.+?)(?: ?[(\[]|[ _])([CFK])[)\]]?")
_AFTER_NUMBER = re.compile(r"[+\-\u2212]?\d[\d.,]*(\s?([^\d\s.,].*))")


def _key(text: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", text).casefold())


_SYMBOLS = {
    _key(spelling): symbol
    for symbol, unit in _UNITS.items()
    for spelling in (symbol, *unit.spellings.split())
}


def symbol_of(text: str) -> str:
    """A known unit's usual symbol, however it is spelt; empty for any other text."""
    return text and _SYMBOLS.get(_key(text.strip("()[] ")), "")


@lru_cache
def measure_of(unit: str) -> str:
    """What a unit measures. An unknown unit stands for itself."""
    return _UNITS.get(symbol_of(unit), Unit(unit)).measure


def usual_unit(units: Iterable[str]) -> str:
    """The unit that most series state, or the first among equals."""
    counts = Counter(filter(None, units))
    return max(counts, key=counts.__getitem__, default="")


def name_and_unit(title: str) -> tuple[str, str]:
    """`Hall (deg C)` gives `Hall` and `°C`. Other brackets, as in `Hall (C)`, are the name's."""
    found = _BRACKETED.fullmatch(title) or _TRAILING.fullmatch(title)
    if found and symbol_of(found[2]) and not re.fullmatch("[A-Za-z]", found[2]):
        return found[1], symbol_of(found[2])
    return title, ""


def names_and_units(titles: Sequence[str]) -> list[tuple[str, str]]:
    """As `name_and_unit`. A lone C, F or K counts too, if all titles have units and they differ."""
    pairs = [name_and_unit(title) for title in titles]
    lettered = [
        (found[1], symbol_of(found[2]))
        if not unit and (found := _LETTERED.fullmatch(name))
        else (name, unit)
        for name, unit in pairs
    ]
    names, units = {name for name, _ in lettered}, {unit for _, unit in lettered}
    scales = {unit for unit in units if measure_of(unit) == "temperature"}
    return lettered if len(scales) > 1 and len(names) == len(titles) and "" not in units else pairs


def unit_after(cell: str) -> str:
    """The known unit that follows a number in a cell, as written, with any space before it."""
    found = _AFTER_NUMBER.fullmatch(cell)
    return found[1] if found and symbol_of(found[2]) else ""


def convert(values: Any, unit: str, wanted: str, difference: bool = False) -> Any:
    """Values in another unit of the same measure. A `difference`, as a deadband is, has no offset.

    >>> round(convert(0.1, "psi", "hPa"), 2), round(convert(1.8, "degF", "°C", difference=True), 2)
    (6.89, 1.0)
    """
    old, new = (_UNITS.get(symbol_of(one), Unit(one)) for one in (unit, wanted))
    if old.measure != new.measure:
        raise InputError(f"a value in {unit!r} cannot be converted to {wanted!r}")
    scale = old.scale / new.scale
    return values * scale if difference else (values + old.offset) * scale - new.offset
