"""Which sensor, quantity and unit each series of readings belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.parsing.roles import split_unit
from motewise.readings.quantities import SUFFIXES, UNNAMED
from motewise.readings.units import measure_of

_GAP = r"[ _./:\-]+"
_WORD = "|".join(word.replace("_", _GAP) for word in SUFFIXES)
_WORD_LAST = re.compile(rf"(?P<sensor>.+?){_GAP}(?P<word>{_WORD})", re.IGNORECASE)
_WORD_FIRST = re.compile(rf"(?P<word>{_WORD}){_GAP}(?P<sensor>.+)", re.IGNORECASE)

# The zeros that a spreadsheet strips, Home Assistant's domain, and how a logger sampled.
_NEEDLESS = re.compile(r"^0+(?=\d+$)|^sensor\.|_(Avg|Smp)$")


class SeriesKey(NamedTuple):
    """One column of readings. An empty quantity or unit is one that the file does not state."""

    id: str
    quantity: str = ""
    unit: str = ""


def name_series(series: Sequence[SeriesKey], known: Collection[str]) -> list[SeriesKey]:
    """Give every series a quantity, by the words in the ids or else by the units."""
    if not any(one.quantity for one in series):
        series = _by_words(series, known)
    measures: defaultdict[str, set[str]] = defaultdict(set)
    for one in series:
        measures[one.quantity] |= {measure_of(one.unit)} - {""}

    def name(one: SeriesKey) -> str:
        if len(found := measures[one.quantity]) > 1:
            return f"{one.quantity} {measure_of(one.unit)}".strip()
        return one.quantity or min(found, default="")

    return [one._replace(quantity=name(one) or UNNAMED) for one in series]


def _by_words(series: Sequence[SeriesKey], known: Collection[str]) -> Sequence[SeriesKey]:
    """Split ids such as `hall_temperature` and `hall_co2`, where the words name quantities."""
    parts = [_split(one.id) for one in series]
    pairs = {(sensor, quantity) for sensor, quantity in parts if quantity}
    sensors, quantities = {sensor for sensor, _ in pairs}, {quantity for _, quantity in pairs}
    # One stray `light_well` among the rooms is a room, so a word alone proves nothing.
    beside = not sensors.isdisjoint(one.id for one in series)  # `hall` and `hall_battery`
    several = beside or len(pairs) > len(sensors)
    if not (several or all(quantity for _, quantity in parts)):
        return series
    splits = beside or len(quantities) > 1 or not sensors.isdisjoint(known)
    return [
        SeriesKey(sensor if splits and one.id not in known else one.id, quantity, one.unit)
        for one, (sensor, quantity) in zip(series, parts, strict=True)
    ]


def _split(name: str) -> tuple[str, str]:
    found = _WORD_LAST.fullmatch(name) or _WORD_FIRST.fullmatch(name)
    if not found:
        return name, ""
    return found["sensor"], SUFFIXES[re.sub(_GAP, "_", found["word"].lower())]


def matching(names: Collection[str], known: Collection[str]) -> set[str]:
    """The names that stand for a known id, however they spell it."""
    return {*names} & {*known} | {*_match_loosely(names, known)}


def match_ids(source: str, names: list[str], known: list[str] | None) -> dict[str, str]:
    """The sensor's own id for each name that spells it differently. Unknown names are refused."""
    if known is None:
        spellings = pd.Index(dict.fromkeys(names), dtype=str)
        if len(alike := spellings[spellings.str.casefold().duplicated(keep=False)]):
            log.warning(f"{source}: {listed(alike)} differ only in case, but are kept apart.")
    if known is None or names in (known, []):
        return {}
    if respelt := _match_loosely(names, known):
        name = min(respelt)
        log.warning(
            f"{source}: {len(respelt):,} ids are spelt differently, "
            f"so {name!r} is taken for {respelt[name]!r}."
        )
    found = {respelt.get(name, name) for name in names}
    if unlisted := sorted(found - {*known}):
        raise InputError(
            f"{source}: no sensor is called {listed(unlisted)}; add each id to the sensors "
            f"({listed(known, 3)}), with or without a position, or remove its readings"
        )
    if absent := sorted({*known} - found):
        log.info(f"{source} has no readings for {listed(absent)}.")
    return respelt


def _match_loosely(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """One-to-one pairs that differ in case, by a unit, or by a needless start."""

    def by_key(spellings: set[str]) -> dict[str, str]:
        keys = {one: _NEEDLESS.sub("", split_unit(one.strip())[0]).casefold() for one in spellings}
        counts = Counter(keys.values())
        return {key: one for one, key in keys.items() if counts[key] == 1}

    wanted = by_key({*known} - {*names})
    return {name: wanted[key] for key, name in by_key({*names} - {*known}).items() if key in wanted}
