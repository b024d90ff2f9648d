"""Matching the ids in a table of readings to the sensors."""

import re
from collections.abc import Collection

import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.parsing.roles import split_unit

# The zeros that a spreadsheet strips, Home Assistant's domain, and how a logger sampled.
_NEEDLESS = re.compile(r"^0+(?=\d+$)|^sensor\.|_(Avg|Smp)$")


def matching(names: Collection[str], known: Collection[str]) -> set[str]:
    """The names that stand for a known id, however they spell it."""
    given, ids = set(names), set(known)
    return given & ids | _match_loosely(given - ids, ids - given).keys()


def match_ids(source: str, names: list[str], known: list[str] | None) -> dict[str, str]:
    """The sensor's own id for each name that spells it differently. Unknown names are refused."""
    if known is None:
        spellings = pd.Index(dict.fromkeys(names), dtype=str)
        if len(alike := spellings[spellings.str.casefold().duplicated(keep=False)]):
            log.warning(f"{source}: {listed(alike)} differ only in case, but are kept apart.")
    if known is None or names in (known, []):
        return {}
    respelt = _match_loosely(set(names) - set(known), set(known) - set(names))
    if respelt:
        name = min(respelt)
        log.warning(
            f"{source}: {len(respelt):,} ids are spelt differently, "
            f"so {name!r} is taken for {respelt[name]!r}."
        )
    found = pd.Index([respelt.get(name, name) for name in names], dtype=str)
    if len(unlisted := found.difference(known, sort=False)):
        raise InputError(
            f"{source}: no sensor is called {listed(unlisted)}; add each id to the sensors "
            f"({listed(known, 3)}), with or without a position, or remove its readings"
        )
    if len(absent := pd.Index(known, dtype=str).difference(found, sort=False)):
        log.info(f"{source} has no readings for {listed(absent)}.")
    return respelt


def _match_loosely(names: set[str], ids: set[str]) -> dict[str, str]:
    """One-to-one pairs that differ in case, by a unit, or by a needless start."""

    def by_key(spellings: set[str]) -> dict[str, str]:
        keys = pd.Series(
            {s: _NEEDLESS.sub("", split_unit(s.strip())[0]).casefold() for s in spellings}
        )
        return {key: str(spelling) for spelling, key in keys.drop_duplicates(keep=False).items()}

    wanted = by_key(ids)
    return {name: wanted[key] for key, name in by_key(names).items() if key in wanted}
