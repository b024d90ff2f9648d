"""Columns of readings."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.advice import column_option
from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.formats.header import NUMBER
from motewise.files.options import several
from motewise.files.parsing.numbers import is_no_value, read_numbers, written_unit
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNNAMED, cell_text
from motewise.readings.error_codes import find_placeholders
from motewise.readings.units import symbol_of, unit_after


def holds_numbers(table: Table, name: str) -> bool | None:
    """Whether a column has a number in it; None if it has neither numbers nor other words."""
    if table.dtypes[name].kind in "fiub":
        return True
    column = table.cells[name]
    if any(NUMBER.fullmatch(cell_text(cell).strip()) for cell in column.iloc[:3]):
        return True
    words = [word for word in table.labels(name)[1] if not is_no_value(word)]
    # A number with a unit or a typing error is for `read_numbers` to report.
    numeric = column.dtype.kind != "M" and any(NUMBER.match(word) for word in words)
    return numeric if words else None


def value_column(table: Table, found: Mapping[str, str], used: Collection[str]) -> str:
    """The column of values: by its name, or as the only numbers that are left."""
    if "value" in found:
        return found["value"]
    left = [name for name in table.names if name not in used and not name.startswith(UNNAMED)]
    numeric = [name for name in left if holds_numbers(table, name)]
    if not numeric or "value" in table.read.columns:
        raise table.lacks("value")
    if len(numeric) > 1:
        raise InputError(
            f"{table.name} has numbers in {listed(numeric, 8)}; "
            f"choose with {column_option(value='NAME')}"
        )
    log.info(f"{table.name}: the values are in column {numeric[0]!r}.")
    return numeric[0]


def unit_of(table: Table, name: str) -> str:
    """The known unit of a column of readings that stands below its title or after its numbers."""
    return symbol_of(table.units.get(name, "")) or symbol_of(written_unit(table, name))


def with_unit_column(table: Table, name: str, title: str) -> Table:
    """The table with the units that follow the numbers in a column moved to one of their own."""
    codes, words = table.labels(name)
    units = [unit_after(word) for word in words]
    numbers = [word.removesuffix(unit) for word, unit in zip(words, units, strict=True)]
    usual = written_unit(table, name)
    parts = {name: numbers, title: [unit or usual for unit in units]}
    columns = {key: pd.array(part, dtype="str").take(codes) for key, part in parts.items()}
    return replace(table, cells=table.cells.assign(**columns))


def read_values(table: Table, names: Sequence[str]) -> tuple[Floats, Bools | None]:
    """Readings (rows, columns), and which of them are a logger's code for none, if any is.

    Infinity and the user's own numbers for no reading become NaN.
    """
    values = read_numbers(table, names)
    void = np.isinf(values)
    for word in several(table.read.missing):
        with suppress(ValueError):
            void |= values == float(word.replace(",", "."))
    marks, values[void] = values[void], np.nan
    if (codes := find_placeholders(values) if table.from_file else None) is not None:
        marks = np.append(marks, values[codes])
    if len(marks):
        said = listed(f"{mark:g}" for mark in np.unique(marks))
        log.warning(
            f"{table.name}: {len(marks):,} cells hold {said}, which is taken for no reading."
        )
    return values, codes
