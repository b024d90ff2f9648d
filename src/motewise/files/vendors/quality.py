"""Historians' marks on readings that are not to be trusted."""

from motewise._runtime.arrays import Bools
from motewise.files.parsing.roles import plain_name
from motewise.files.parsing.table import Table


def bad_quality(table: Table, name: str) -> Bools:
    """The rows that a column of quality marks as not to be trusted."""
    if plain_name(name) == "validity":
        return ~table.rows_like(name, r"1([.,]0*)?|true|good|valid|")
    bad = table.rows_like(name, r"(bad|error|invalid|fault|fail).*")
    # OPC's codes: 192 and up are good, and those below 64 are bad.
    if plain_name(name) != "status" and table.rows_like(name, "192").any():
        bad |= table.rows_like(name, r"[1-5]?\d|6[0-3]")
    return bad
