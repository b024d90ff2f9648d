"""Dates and clock times written as text."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from motewise._runtime.arrays import Array, Bools, Floats
from motewise.files.parsing.text import join

_BEFORE_MINUTES = r"^(?:(?P<date>.*?)[\pZT_,]+(?P<hour>\d\d?):|(?P<day>[^:]*))$"
_FROM_MINUTES = (
    r"^(?P<minute>\d\d)(?::(?P<second>\d\d))?(?:[.,:](?P<fraction>\d+))?(?P<suffix>.*)\n$"
)
_SUFFIX = re.compile(
    r"(?:([ap])\.? ?m\.?)? *([a-z]+)? *(?:([+-])(\d\d?):?(\d\d)?)?(?: *(?:[a-z]+|\[.*\]))?"
)
_SELF_EVIDENT = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%Y%m%d"),
)
_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_WEEKDAY = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b"
_GERMAN_MONTHS = {"mär": "mar", "mrz": "mar", "mai": "may", "okt": "oct", "dez": "dec"}


class Stamps(NamedTuple):
    """Written times, taken apart."""

    times: dict[str, Array]
    """What the clock read, under each order of day, month and year; NaT if it is no time."""
    offsets: Floats
    """Seconds east of UTC; NaN if the cell does not say."""
    dotted: bool
    """Whether dates are written as 31.01.2024, which only puts the day first."""
    unplaced: Bools
    """Which cells name a zone whose offset is not known."""


def split_stamps(cells: pa.Array, zones: Mapping[str, float]) -> Stamps:
    """Take times apart at their first colon. Few halves are distinct, so each is read once.

    `zones` gives the hours east of UTC of abbreviations, in lower case.
    """
    marked = pc.replace_substring(cells, ":", ":\n", max_replacements=1)
    halves = pc.split_pattern(join(marked, pa.scalar("\n", marked.type)), "\n", max_splits=1)
    early, (date, hour, day) = _parts(pc.list_element(halves, 0), _BEFORE_MINUTES)
    late, (minute, second, fraction, suffix) = _parts(pc.list_element(halves, 1), _FROM_MINUTES)
    hours, minutes, seconds, micros = (
        np.asarray(("0" + digits).astype("float64[pyarrow]"), float)
        for digits in (hour, minute, second, fraction.str.pad(6, "right", "0").str[:6])
    )
    suffix_codes, suffixes = pd.factorize(suffix)
    meanings = np.array([_read_suffix(text, zones) for text in suffixes])
    noon, offsets, valid, unplaced = meanings.T[:, suffix_codes]
    past = np.where((minutes < 60) & (seconds <= 60) & (valid > 0), minutes * 60 + seconds, np.nan)
    hours, noon = hours[early], noon[late]
    clock = np.where(np.isnan(noon) | (hours > 12), hours * 3600, hours % 12 * 3600 + noon)
    clock += past[late]
    broken = (hour == "")[early] != (minute == "")[late]
    clock[broken | (clock > 86400)] = np.nan
    elapsed = (clock * 1e6 + micros[late]).astype("m8[us]")
    date_codes, dates = pd.factorize(date + day)
    times = {order: days[date_codes][early] + elapsed for order, days in _read_dates(dates).items()}
    dotted = all(re.search(r"\d\. ?\d+\.", date) for date in dates)
    return Stamps(times, offsets[late], dotted, unplaced[late] > 0)


def _parts(cells: pa.Array, pattern: str) -> tuple[Array, list[Any]]:
    """Each cell's code, and the pattern's groups in each distinct cell; empty if it has none."""
    distinct = cells.dictionary_encode()
    groups = pc.extract_regex(distinct.dictionary, pattern).flatten()
    return np.asarray(distinct.indices), [pd.Index(group, dtype=str).fillna("") for group in groups]


def _read_suffix(text: str, zones: Mapping[str, float]) -> tuple[float, float, bool, bool]:
    """The seconds that AM or PM adds, the offset, whether it is valid, and `Stamps.unplaced`."""
    if not (found := _SUFFIX.fullmatch(text.strip().lower())):
        return np.nan, np.nan, False, False
    half, zone, sign, hours, minutes = found.groups()
    offset = 3600.0 * zones.get(zone, np.nan)
    if sign:
        offset = int(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes or 0))
    unplaced = bool(zone and np.isnan(offset))
    return {"a": 0, "p": 43200}.get(half, np.nan), offset, not abs(offset) > 14 * 3600, unplaced


def _read_dates(dates: "pd.Index[str]") -> dict[str, Array]:
    """The dates under each order; under one only, if their spelling leaves no doubt."""
    words = dates.map(_plain_date)
    evident = _fill(np.full(len(words), np.datetime64("NaT", "us")), words, _SELF_EVIDENT)
    if not np.isnat(evident).any():
        return {"any": evident}
    return {order: _fill(evident, words, forms) for order, forms in _BY_ORDER.items()}


def _plain_date(date: str) -> str:
    words = re.findall(r"\d+|[a-zä]+", re.sub(_WEEKDAY, "", date.lower()))
    return " ".join(
        word if word.isdigit() else _GERMAN_MONTHS.get(word[:3], word[:3]) for word in words
    )


def _fill(days: Array, words: "pd.Index[str]", forms: tuple[str, ...]) -> Array:
    """The days, with those that are still unread in the first form that fits each."""
    days = days.copy()
    for form in forms:
        if (unread := np.isnat(days)).any():
            parsed = pd.to_datetime(words[unread], format=form, errors="coerce")
            days[unread] = parsed.where(parsed.year >= 1000).to_numpy("M8[us]")
    return days


def likely_orders(stamps: Stamps) -> list[str]:
    """The orders that fit every cell and that the spacing of the times does not rule out."""
    fitting = {order: times for order, times in stamps.times.items() if not np.isnat(times).any()}
    if stamps.dotted and "dmy" in fitting:
        return ["dmy"]
    # Two-digit years come first so seldom that only a shorter record speaks for it.
    spans = [np.ptp(times) for order, times in fitting.items() if order != "ymd"]
    if "ymd" in fitting and spans and np.ptp(fitting["ymd"]) >= min(spans):
        del fitting["ymd"]
    orders = list(fitting)
    if all(np.array_equal(fitting[order], fitting[orders[0]]) for order in orders[1:]):
        return orders[:1]
    gaps = {order: np.diff(np.unique(fitting[order])) / np.timedelta64(1, "D") for order in orders}
    if not all(map(len, gaps.values())):
        return orders
    uneven = {order: gap.max() / gap.min() for order, gap in gaps.items()}
    best, second, *_ = sorted(orders, key=uneven.__getitem__)
    # An hour of readings on each of two dates says nothing about how far apart they are.
    unbroken = gaps[best].max() < 0.75 or gaps[best].min() > 0.9
    return [best] if unbroken and uneven[second] > 5 * uneven[best] else orders
