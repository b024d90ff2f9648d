"""Historians' marks on readings that are not to be trusted: flags, words and OPC's codes."""

from motewise._runtime.arrays import Bools
from motewise.files.parsing.roles import plain_name
from motewise.files.parsing.table import Table, rows_where
from motewise.files.vendors import ignition, opc

_FLAGS = ("validity", "good", "isgood", "valid", "isvalid")
_TRUE = r"1([.,]0*)?|-1|true|wahr|yes|y|t|good|valid|"
_BAD_WORD = r"(bad|error|invalid|fault|fail|uncertain|false|stale).*"


def bad_quality(table: Table, name: str) -> Bools:
    """The rows that a column of quality marks as not to be trusted."""
    if plain_name(name) in _FLAGS:
        return ~table.rows_like(name, _TRUE)
    bad = table.rows_like(name, _BAD_WORD)
    rows, words = table.labels(name)
    codes = [_code(word) for word in words]
    numbers = {code for code in codes if code is not None}
    # A `status` of 0 or 1 may mean anything; only OPC UA's long codes speak for themselves.
    numbers = set() if plain_name(name) == "status" else numbers
    rule = ignition.is_bad if ignition.uses_codes(table, numbers) else opc.rule_for(numbers)
    bad |= rows_where(rows, [code is not None and rule(code) for code in codes])
    return bad


def _code(word: str) -> int | None:
    try:
        return int(word, 0)
    except ValueError:
        return None
