"""Which sensor, quantity and unit each series of readings belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from motewise.readings.quantities import SUFFIXES, UNNAMED
from motewise.readings.units import measure_of

_GAP = r"[ _./:\-]+"
_WORD = "|".join(word.replace("_", _GAP) for word in SUFFIXES)
_WORD_LAST = re.compile(rf"(?P<sensor>.+?){_GAP}(?P<word>{_WORD})", re.IGNORECASE)
_WORD_FIRST = re.compile(rf"(?P<word>{_WORD}){_GAP}(?P<sensor>.+)", re.IGNORECASE)


class Series(NamedTuple):
    """One column of readings. An empty quantity or unit is one that the file does not state."""

    id: str
    quantity: str = ""
    unit: str = ""


def name_series(series: Sequence[Series], known: Collection[str]) -> list[Series]:
    """Give every series a quantity, by the words in the ids or else by the units."""
    if not any(one.quantity for one in series):
        series = _by_words(series, known)
    measures: defaultdict[str, set[str]] = defaultdict(set)
    for one in series:
        measures[one.quantity] |= {measure_of(one.unit)} - {""}
    named = []
    for one in series:
        found = measures[one.quantity]
        if len(found) > 1:
            quantity = f"{one.quantity} {measure_of(one.unit)}".strip()
        else:
            quantity = one.quantity or next(iter(found), "")
        named.append(one._replace(quantity=quantity or UNNAMED))
    return named


def usual_unit(units: Iterable[str]) -> str:
    """The unit that most series state, or the first among equals."""
    counts = Counter(filter(None, units))
    return max(counts, key=counts.__getitem__, default="")


def _by_words(series: Sequence[Series], known: Collection[str]) -> Sequence[Series]:
    """Split ids such as `hall_temperature` and `hall_co2`, where the words name quantities."""
    parts = [_split(one.id) for one in series]
    pairs = {(sensor, quantity) for sensor, quantity in parts if quantity}
    sensors, quantities = ({pair[side] for pair in pairs} for side in (0, 1))
    # One stray `light_well` among the rooms is a room, so a word alone proves nothing.
    several = len(pairs) > len(sensors)
    if not (several or all(quantity for _, quantity in parts)):
        return series
    splits = len(quantities) > 1 or not sensors.isdisjoint(known)
    return [
        Series(sensor if splits and one.id not in known else one.id, quantity, one.unit)
        for one, (sensor, quantity) in zip(series, parts, strict=True)
    ]


def _split(name: str) -> tuple[str, str]:
    found = _WORD_LAST.fullmatch(name) or _WORD_FIRST.fullmatch(name)
    if not found:
        return name, ""
    return found["sensor"], SUFFIXES[re.sub(_GAP, "_", found["word"].lower())]
