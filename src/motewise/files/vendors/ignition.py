"""Ignition's alarm journals, and the quality codes of its tag history."""

from collections.abc import Collection

import numpy as np

from motewise._runtime.arrays import Bools
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.table import Table
from motewise.files.vendors.opc import CLASSIC_GOOD, is_bad_in_ua

_GOOD = (0, 2, 192, 200, 201, 202, 203)
_NOT_GOOD = range(256, 1024)


def uses_codes(table: Table, codes: Collection[int]) -> bool:
    """Whether quality codes are Ignition 8's. Version 7 used classic OPC's, in which 0 is bad."""
    own = any(code & 0xFFFF in _NOT_GOOD for code in codes)
    return own or ("dataintegrity" in table.plain and CLASSIC_GOOD not in codes)


def is_bad(code: int) -> bool:
    """Whether a quality code is bad or uncertain. In 32 bits, the code is in the low 16."""
    return code < 0 or code & 0xFFFF not in _GOOD or is_bad_in_ua(code)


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
