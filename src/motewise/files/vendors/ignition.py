"""Ignition's alarm journals."""

import numpy as np

from motewise._runtime.arrays import Bools
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.table import Table


def raised(table: Table) -> Bools | None:
    """The rows that raise an alarm and are not the gateway's own events; None for other tables."""
    names = table.plain
    if "eventtype" not in names or not names.keys() & {"eventtime", "eventflags"}:
        return None
    if not table.rows_like(names["eventtype"], r"\d").all():
        return None
    rows = table.rows_like(names["eventtype"], "0")
    if "eventflags" in names:
        rows &= np.nan_to_num(read_numbers(table, [names["eventflags"]])[:, 0]) % 2 == 0
    return rows
