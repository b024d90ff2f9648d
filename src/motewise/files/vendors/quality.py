"""Historians' marks on readings that are not to be trusted: flags, words and OPC's codes."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from motewise._runtime.arrays import Bools
from motewise._runtime.progress import log
from motewise.files.parsing.numbers import is_no_value
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.table import Table, rows_where

_GOOD_FLAGS = ("validity", "good", "isgood", "valid", "isvalid")
_BAD_FLAGS = ("questionable", "bad", "isbad", "invalid")
_VAGUE = ("status", "flag")
_TRUE = r"1([.,]0*)?|-1|true|wahr|yes|y|t"
_GOOD_WORD = re.compile(r"(good|ok|valid|gut|bon).*|g|normal|true", re.IGNORECASE)
_BAD_WORD = re.compile(
    r"(bad|error|invalid|fault|fail|uncertain|questionable|suspect|false|stale).*", re.IGNORECASE
)
_CLASSIC_GOOD, _SUBSTATUS, _UA_SEVERITY = 192, 0b111111, 0b11 << 30
"""Classic OPC's quality is a byte. In OPC UA's 32 bits, the top two say bad or uncertain."""
_IGNITION_GOOD, _IGNITION_OWN = (0, 2, 192, 200, 201, 202, 203), range(256, 1024)
"""Ignition 8's codes, in the low 16 bits. Version 7 used classic OPC's."""
_IN_ALARM = 8 | 32 | 128
"""The bits of Niagara's status that say a value is in alarm or overridden, and so is real."""
_OF_COLUMN = re.compile(r"(.+?)[ _.:]+\(?(quality|status|qc|flag)\)?", re.IGNORECASE)


def quality_columns(table: Table, besides: Collection[str]) -> dict[str, str | None]:
    """Each column of marks, and the one column that it is about, or None if it is about all."""
    marks: dict[str, str | None] = dict.fromkeys(table.find(["quality"], besides).values())
    for before, name in zip(["", *table.names], table.names, strict=False):
        if name in besides:
            continue
        if plain_name(name) in ROLES["quality"]:
            marks[name] = None
        elif (found := _OF_COLUMN.fullmatch(name)) and re.match(
            rf"{re.escape(found[1])}( *[(\[]|[ _.:]+value|$)", before, re.IGNORECASE
        ):
            marks[name] = before
    return marks


def without_bad(
    table: Table, marks: Mapping[str, str | None], names: Sequence[str]
) -> tuple[Table, Any]:
    """With the cells of the columns `names` emptied where the `marks` say so, and those cells."""
    cells, marked = table.cells, np.zeros((len(table.cells), len(names)), bool, order="F")
    for mark, about in marks.items():
        if not (bad := _bad_rows(table, mark, bool(about))).any():
            continue
        log.info(f"{table.name}: {bad.sum():,} rows are marked bad in column {mark!r}.")
        for at, name in enumerate(names):
            if about in (None, name):
                cells = cells.assign(**{name: cells[name].mask(bad)})
                marked[:, at] |= bad
    return replace(table, cells=cells), np.False_ if cells is table.cells else marked


def _bad_rows(table: Table, name: str, of_one_column: bool) -> Bools:
    if (plain := plain_name(name)) in _GOOD_FLAGS:
        return ~table.rows_like(name, f"{_TRUE}|good|valid|")
    if plain in _BAD_FLAGS:
        return table.rows_like(name, _TRUE)
    rows, words = table.labels(name)
    codes = [*map(_code, words)]
    numbers, usual = {code for code in codes if code is not None}, codes[np.bincount(rows).argmax()]
    # A row's status of 1 or of "Alarm" may mean anything, but a quality that is not good is bad.
    vague = plain.endswith(_VAGUE) and not plain.startswith("quality")
    if unknown := vague and _CLASSIC_GOOD not in numbers:
        numbers = set()
    ignition = any(code & 0xFFFF in _IGNITION_OWN for code in numbers) or (
        "dataintegrity" in table.plain and _CLASSIC_GOOD not in numbers
    )
    # 0 is good in UA, and bad in classic OPC.
    classic = any(code & ~_SUBSTATUS == _CLASSIC_GOOD for code in numbers)
    strict = not vague and any(map(_GOOD_WORD.fullmatch, words))

    def is_bad(word: str, code: int | None) -> bool:
        if code is None:
            return _is_bad_word(word, strict)
        if unknown and of_one_column and usual == 0:
            return bool(code & ~_IN_ALARM)
        if numbers in ({0, 1}, {0, 100}):  # makers disagree on which is good, so it is the commoner
            return code != usual
        if abs(code) > 0xFFFF and code & _UA_SEVERITY:
            return True
        if ignition:
            return code < 0 or code & 0xFFFF not in _IGNITION_GOOD
        return classic and code & _CLASSIC_GOOD != _CLASSIC_GOOD

    return rows_where(rows, [*map(is_bad, words, codes)])


def _is_bad_word(word: str, unless_good: bool) -> bool:
    if _GOOD_WORD.fullmatch(word) or not re.search(r"\w", word):
        return False
    fault = is_no_value(word) and not re.fullmatch(r"no\b.*|none|null|nan|n/?a", word, re.I)
    return unless_good or fault or bool(_BAD_WORD.fullmatch(word))


def _code(word: str) -> int | None:
    try:
        return int(re.sub(r"[.,]0+$", "", word), 0)
    except ValueError:
        return None
