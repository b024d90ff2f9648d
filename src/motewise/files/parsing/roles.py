"""The usual names of the columns that Motewise looks for."""

import re
import tomllib
import unicodedata
from functools import lru_cache
from pathlib import Path

from motewise._runtime.errors import MAX_DEVICES

_WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_IDS = " ".join(thing + end for end in _WORDS["endings"] for thing in _WORDS["things"].split())
ROLES: dict[str, list[str]] = {
    role: names.format(ids=_IDS).split() for role, names in _WORDS["roles"].items()
}
"""The names for each role, likeliest first, in lower case and without punctuation."""

METRES: dict[str, float] = _WORDS["metres"]
SECONDS: dict[str, float] = _WORDS["seconds"]
ZONE_HOURS: dict[str, float] = _WORDS["zones"]
"""The abbreviations of zones that have one meaning."""
_SPELLINGS: dict[str, str] = {
    word: symbol for symbol, words in _WORDS["spellings"].items() for word in words.split()
}
UNITS = {*METRES, *SECONDS, "deg", "utc"}
_BRACKETED = re.compile(r"(.+?)\s*[(\[\uff08](.*)[)\]\uff09]")
_SUFFIXED = re.compile(r"(.+?)(?:[ _/]+(?:in )?)([^ _/]+)")


def unit_symbol(text: str) -> str:
    """A unit's symbol, however it is spelt."""
    word = text.strip("()[] ").lower()
    return _SPELLINGS.get(word, word)


def split_unit(name: str) -> tuple[str, str]:
    """A column's name without its unit, and the unit: `x (ft)` and `x_ft` give `x`, `ft`."""
    if found := _BRACKETED.fullmatch(name):
        return found[1], unit_symbol(found[2])
    if (found := _SUFFIXED.fullmatch(name)) and unit_symbol(found[2]) in UNITS:
        return found[1], unit_symbol(found[2])
    return name, ""


@lru_cache(maxsize=2 * MAX_DEVICES)
def plain_name(name: str) -> str:
    """A column's name as `ROLES` spells it."""
    letters = unicodedata.normalize("NFKD", split_unit(name.strip())[0])
    return "".join(filter(str.isalnum, letters)).casefold()
