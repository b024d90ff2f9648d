"""Matching the ids in a table of readings to the sensors."""

import re

import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_READING_CELLS, require_at_most
from motewise._runtime.progress import log
from motewise.files.parsing.roles import split_unit
from motewise.files.parsing.table import Table


def in_sensor_order(table: Table, frame: pd.DataFrame, known: list[str]) -> pd.DataFrame:
    """A column for each sensor, and for nothing else."""
    names = frame.columns.tolist()
    if names == known:
        return frame
    respelt = _match_loosely(set(names) - set(known), set(known) - set(names))
    if respelt:
        name = min(respelt)
        log.warning(
            f"{table.name}: {len(respelt):,} ids are spelt differently, "
            f"so {name!r} is taken for {respelt[name]!r}."
        )
        frame = frame.rename(columns=respelt)
    if unplaced := frame.columns.difference(known, sort=False).tolist():
        raise InputError(
            f"{table.name}: no position for {listed(unplaced)}; add each id to the sensors "
            f"({listed(known, 3)}) or remove its readings"
        )
    if absent := pd.Index(known).difference(frame.columns, sort=False).tolist():
        log.info(f"{table.name} has no readings for {listed(absent)}.")
    require_at_most(len(frame) * len(known), MAX_READING_CELLS, f"times x sensors in {table.name}")
    return frame.reindex(columns=pd.Index(known, dtype=str))


def _match_loosely(names: set[str], ids: set[str]) -> dict[str, str]:
    """One-to-one pairs that differ in case, by a unit, or by the zeros a spreadsheet strips."""

    def by_key(spellings: set[str]) -> dict[str, str]:
        keys = pd.Series(
            {s: re.sub(r"^0+(?=\d+$)", "", split_unit(s.strip())[0]).casefold() for s in spellings}
        )
        return {key: str(spelling) for spelling, key in keys.drop_duplicates(keep=False).items()}

    wanted = by_key(ids)
    return {name: wanted[key] for key, name in by_key(names).items() if key in wanted}
