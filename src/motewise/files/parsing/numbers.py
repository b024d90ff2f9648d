"""Numbers as people and historians write them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from motewise._runtime.advice import option
from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.options import several
from motewise.files.parsing.decimals import OTHER_MARK, find_decimal, holds
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import PADDING, as_text, cell_text, matches
from motewise.readings.units import unit_after

Spelt = Callable[[str], float] | None

_BLOCK = 1 << 20
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_COUNT_OR_DECIMAL = r"^(-?(0|[1-9]\d{0,14})([.,]\d+(e[+-]?\d+)?)?)?$"
_SPACED_GROUPS = r"^[+-]?\d{1,3}([ '\x{a0}\x{202f}\x{2019}]\d{3})+([.,]\d*)?$"
_UNIT_ROWS = 1000
# Blanks, spreadsheets' errors, and the states that PI, OPC servers and loggers record.
_NO_VALUE = re.compile(
    r"[\W_]*|#.*|\[-\d+\].*|-?1[.,]#.*|\W*(n\W?[ad]|[+-]?nan|nat|null|nil|none|mq|k\.?a|\\n)\W*"
    r"|\D*\b(bad\w*|no|not|missing|invalid|undefined|unknown|unavailable|empty|err|error|fault"
    r"|fail\w*|time ?out|timed out|off-?line|shut ?(down)?|scan off|pt created|configure|comm"
    r"|disconnected|out of|(over|under) ?(range|flow|ucl|lcl)|unit down|stale|uncertain|nodata"
    r"|calc|inactive|maintenance|calibrat\w*|fehler|ungültig|kein\w*)\b\D*",
    re.IGNORECASE,
)


def is_no_value(word: str) -> bool:
    """Whether a cell is a usual way to say that there is no number."""
    return bool(_NO_VALUE.fullmatch(word.replace("_", " ")))


def read_numbers(table: Table, names: Sequence[str], spelt: Spelt = None) -> Floats:
    """Columns as floats, shaped (rows, columns), with NaN for "no value".

    `spelt` reads cells in some other notation, whose numbers never group their thousands.
    """
    cells = table.cells
    if all(table.dtypes[name].kind in "fiub" for name in names):
        # The numbers of a text file belong to nobody else, so they need no copy.
        own = bool(table.separator)
        numbers = cells[list(names)].to_numpy(float, copy=not own)
        numbers.setflags(write=True)
        return numbers
    values = np.empty((len(names), len(cells)))
    texts: dict[int, pa.Array] = {}
    for at, name in enumerate(names):
        values[at], text = _split_text(cells[name])
        if text is not None:
            unit = "" if spelt else written_unit(table, name)
            texts[at] = pc.replace_substring(text, unit, "") if unit else text
    if texts and len(cells):
        parsed = _parse(table, [names[at] for at in texts], list(texts.values()), spelt)
        for at, column in zip(texts, parsed, strict=True):
            np.copyto(values[at], column, where=~np.isnan(column))
    return values.T


def _split_text(column: pd.Series) -> tuple[Array | float, pa.Array | None]:
    """A column's true numbers, and its text, which a sheet or an object column may mix."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan), None
    if column.dtype != object:
        return np.nan, as_text(column)
    cells = column.to_numpy()
    numeric = np.array([isinstance(cell, float | int | np.number) for cell in cells], bool)
    text = pa.array([cell_text(cell) for cell in np.where(numeric, "", cells)], pa.large_string())
    return np.where(numeric, cells, np.nan).astype(float), text


def _parse(table: Table, names: list[str], columns: list[pa.Array], spelt: Spelt) -> Floats:
    cells = pa.chunked_array(columns)
    blocks = [
        pc.utf8_trim(cells.slice(start, _BLOCK).combine_chunks(), PADDING)
        for start in range(0, len(cells), _BLOCK)
    ]
    decimal = None if spelt else find_decimal(table, names, blocks)
    values = np.concatenate([_cast(block, decimal) for block in blocks])
    written = np.concatenate([np.asarray(pc.not_equal(block, "")) for block in blocks])
    odd = np.isnan(values) & written
    if odd.any():
        words = pa.chunked_array(blocks).filter(odd).combine_chunks()
        values[odd] = _read_words(table, names, words, np.flatnonzero(odd), decimal, spelt)
    return values.reshape(len(names), len(table.cells))


def written_unit(table: Table, name: str) -> str:
    """The unit after a column's first number, as dashboards write. Any other stays an error."""
    if table.dtypes[name].kind in "fiub":
        return ""
    cells = (cell_text(cell).strip() for cell in table.cells[name].iloc[:_UNIT_ROWS])
    return unit_after(next((cell for cell in cells if cell and not is_no_value(cell)), ""))


def _read_words(
    table: Table,
    names: list[str],
    cells: pa.Array,
    places: Array,
    decimal: str | None,
    spelt: Spelt,
) -> Floats:
    """The cells that are not plain numbers. `places` counts down each column in turn."""
    distinct = cells.dictionary_encode()
    codes, words = np.asarray(distinct.indices), distinct.dictionary.to_pylist()
    meanings = np.empty(len(words))
    for code, word in enumerate(words):
        if (meaning := _read_word(word, decimal, spelt, several(table.read.missing))) is None:
            column, row = divmod(places[np.argmax(codes == code)], len(table.cells))
            advice = "leave only the number, or if it means no value add "
            advice += option("missing", word[:60])
            raise table.error(row, f"{table.quote(row, names[column])} is not a number; {advice}")
        meanings[code] = meaning
    if (void := np.isnan(meanings)).any():
        said = listed(compress(words, void))
        log.info(f"{table.name}: {void[codes].sum():,} cells hold no value ({said}).")
    return meanings.take(codes)


def _cast(cells: pa.Array, decimal: str | None) -> Floats:
    """The cells that are numbers; NaN for the others."""
    if decimal and holds(cells, group := OTHER_MARK[decimal]):
        grouped = matches(cells, rf"^[+-]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d*)?$")
        cells = pc.if_else(grouped, pc.replace_substring(cells, group, ""), cells)
    if holds(cells, ","):
        cells = pc.replace_substring(cells, ",", ".")
    try:
        numbers = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
    except pa.ArrowInvalid:
        if (spaced := matches(cells, _SPACED_GROUPS)).any():
            cells = pc.if_else(spaced, pc.replace_substring_regex(cells, r"[^\d.+-]", ""), cells)
        numbers = pc.if_else(matches(cells, _PLAIN), cells, None).cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def _read_word(word: str, decimal: str | None, spelt: Spelt, missing: list[str]) -> float | None:
    """What a cell that is not a plain number stands for, or None if nobody can tell."""
    if is_no_value(word) or word.casefold() in map(str.casefold, missing):
        return np.nan
    if word.lstrip("+-").lower() in ("inf", "infinity"):
        return float(word)
    usual = unicodedata.normalize("NFKC", word).replace("\u2212", "-").removeprefix("'")
    value = spelt(word) if spelt else np.nan
    value = _cast(pa.array([usual]), decimal)[0] if np.isnan(value) else value
    return None if np.isnan(value) else value


def other_columns(
    table: Table, used: Collection[str], reserved: Collection[str]
) -> dict[str, ExtensionArray]:
    """The columns with no role. A file's text becomes numbers where that loses nothing."""
    others = {}
    for name in (name for name in table.names if name not in used):
        column = table.cells[name]
        if not table.verbatim:
            text = table.text(name)
            column = pd.Series(text, dtype=str).replace("", np.nan)
            if matches(text, _COUNT_OR_DECIMAL).all():
                with suppress(InputError):
                    column = pd.Series(read_numbers(table, [name])[:, 0])
        others[f"{name}_2" if name in reserved else name] = column.array.copy()
    return others
