"""Numbers as people and historians write them: decimal marks, units, and words for none."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError, column_option, listed, option
from motewise._runtime.progress import log
from motewise.files.options import several
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import CLOCK, DATE, NUMBER, PADDING, as_text, cell_text, matches
from motewise.readings.error_codes import find_placeholders
from motewise.readings.units import symbol_of, unit_after

Spelt = Callable[[str], float] | None

_BLOCK = 1 << 20
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_COUNT_OR_DECIMAL = r"^(-?(0|[1-9]\d{0,14})([.,]\d+(e[+-]?\d+)?)?)?$"
_SPACED_GROUPS = r"^[+-]?\d{1,3}([ '\x{a0}\x{202f}\x{2019}]\d{3})+([.,]\d*)?$"
_UNIT_ROWS = 1000
_RARE = 0.1
_LABEL = re.compile(
    rf"{CLOCK.pattern}|{DATE.pattern}|\d+(\.\d\d?){{2,}}|(?=.*[a-df])([\da-f][:-]?){{6,}}",
    re.IGNORECASE,
)
"""A time, a date, a version or an address, each of which may start as a number does."""
# Blanks, spreadsheets' errors, and the states that PI, OPC servers and loggers record.
_NO_VALUE = re.compile(
    r"[\W_]*|#.*|\[-\d+\].*|-?1[.,]#.*|\W*(n\W?[ad]|[+-]?nan|nat|null|nil|none|mq|k\.?a|\\n)\W*"
    r"|\D*\b(bad\w*|no|not|missing|invalid|undefined|unknown|unavailable|empty|err|error|fault"
    r"|fail\w*|time ?out|timed out|off-?line|shut ?(down)?|scan off|pt created|configure|comm"
    r"|disconnected|out of|(over|under) ?(range|flow|ucl|lcl)|unit down|stale|uncertain|nodata"
    r"|calc|inactive|maintenance|calibrat\w*|fehler|ungültig|kein\w*)\b\D*",
    re.IGNORECASE,
)

MARKS = {"point": ".", "comma": ","}
OTHER_MARK = {".": ",", ",": "."}

_SAMPLE = 1000
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED_OR_WHOLE = r"^[^.,]*$|" + _EITHER_MARK
_LOOK_ALIKE = (
    (r"^[+-]?[1-9][.,]\d{3}$", r"^[+-]?[1-9]\d\d?$"),
    (r"^[+-]?[1-9]\d?[.,]\d{3}$", r"^[+-]?[1-9]\d\d$"),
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
    values = np.full((len(names), len(cells)), np.nan)
    texts: dict[int, pa.Array] = {}
    for at, name in enumerate(names):
        if (column := cells[name]).dtype.kind in "fiub":
            values[at] = column.to_numpy(float, na_value=np.nan)
            continue
        if column.dtype == object:  # a sheet's column may mix true numbers with text
            numeric = np.array([isinstance(cell, Real) for cell in column], bool)
            values[at, numeric], column = column[numeric], column.mask(numeric, "")
        unit = "" if spelt else written_unit(table, name)
        texts[at] = pc.replace_substring(as_text(column), unit, "") if unit else as_text(column)
    if texts and len(cells):
        parsed = _parse(table, [names[at] for at in texts], list(texts.values()), spelt)
        for at, numbers in zip(texts, parsed, strict=True):
            np.copyto(values[at], numbers, where=~np.isnan(numbers))
    return values.T


def read_column(table: Table, name: str, low: float = -np.inf, high: float = np.inf) -> Floats:
    """One column as floats, which must lie from `low` to `high`."""
    numbers = read_numbers(table, [name])[:, 0]
    table.refuse((numbers < low) | (numbers > high), name, f"must be from {low} to {high}")
    return numbers


def _parse(table: Table, names: list[str], columns: list[pa.Array], spelt: Spelt) -> Floats:
    cells = pa.chunked_array(columns)
    blocks = [
        pc.utf8_trim(cells.slice(start, _BLOCK).combine_chunks(), PADDING)
        for start in range(0, len(cells), _BLOCK)
    ]
    decimal = None if spelt else find_decimal(table, names, blocks)
    values = np.concatenate([_cast(block, decimal) for block in blocks])
    written = np.concatenate([np.asarray(pc.not_equal(block, "")) for block in blocks])
    # Cells that are no plain numbers repeat themselves, so each such word is read once.
    odd = (np.isnan(values) & written).reshape(len(names), -1)
    distinct = pa.chunked_array(blocks).filter(odd.ravel()).combine_chunks().dictionary_encode()
    codes, words = np.asarray(distinct.indices), distinct.dictionary.to_pylist()
    meanings, missing = np.empty(len(words)), several(table.read.missing)
    for code, word in enumerate(words):
        if (meaning := _read_word(word, decimal, spelt, missing)) is None:
            odd[odd] = codes == code
            column = odd.any(axis=1).argmax()
            numbers = np.isfinite(values.reshape(odd.shape)[column]).sum()
            advice = f"if it means no value add {option('missing', word[:60])}"
            # To call a time, an id or a state "missing" would throw readings away.
            is_common = re.search(r"\d", word) and odd[column].sum() > _RARE * numbers
            if not numbers or is_common or _LABEL.fullmatch(word):
                advice = f"name the column's role, as in {column_option(id=names[column])}"
            table.refuse(odd.T, names, f"is not a number; leave only the number, or {advice}")
        meanings[code] = meaning
    if (void := np.isnan(meanings)).any():
        said = listed(compress(words, void))
        log.info(f"{table.name}: {void[codes].sum():,} cells hold no value ({said}).")
    values[odd.ravel()] = meanings[codes]
    return values.reshape(odd.shape)


def written_unit(table: Table, name: str) -> str:
    """The unit after a column's first number, as dashboards write. Any other stays an error."""
    if table.dtypes[name].kind in "fiub":
        return ""
    cells = (cell_text(cell).strip() for cell in table.cells[name].iloc[:_UNIT_ROWS])
    return unit_after(next((cell for cell in cells if cell and not is_no_value(cell)), ""))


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


def other_columns(table: Table, used: Collection[str], reserved: Collection[str]) -> dict[str, Any]:
    """The columns with no role. A file's text becomes numbers where that loses nothing."""
    others = {}
    for name in (name for name in table.names if name not in used):
        column = table.cells[name]
        if not table.verbatim:
            text = table.text(name)
            column = pd.Series(text, dtype=str).replace("", np.nan)
            if matches(text, _COUNT_OR_DECIMAL).all():
                with suppress(InputError):
                    column = pd.Series(read_column(table, name))
        others[f"{name}_2" if name in reserved else name] = column.array.copy()
    return others


def holds(cells: pa.Array, mark: str) -> bool:
    """Whether a mark may be in the cells. Searching their bytes at once is quickest."""
    return mark.encode() in cells.buffers()[2].to_pybytes()


def find_decimal(table: Table, names: Sequence[str], blocks: Sequence[pa.Array]) -> str:
    """The decimal mark of the columns `names`, whose cells follow each other in `blocks`."""
    if table.read.decimal:
        return MARKS[table.read.decimal]
    marks = [mark for mark in OTHER_MARK if any(holds(block, mark) for block in blocks)]
    usual = "," if table.separator == ";" else "."
    beside_hundreds = marks == [usual] and _beside_hundreds(table, blocks, usual)
    if not marks or (
        marks == [usual] and table.separator in (",", ";", "") and not beside_hundreds
    ):
        return usual
    shown: list[str] = []
    for parts in () if beside_hundreds else _evidence(table, blocks, mixed=len(marks) > 1):
        if shown := [mark for mark in OTHER_MARK if any(_shows(part, mark) for part in parts)]:
            break
    if len(shown) == 1:
        return shown[0]
    if marks != [usual] or beside_hundreds:
        advice = f"name the decimal mark with {option('decimal', *MARKS)}"
        doubtful = _cells_like(table, blocks, _EITHER_MARK).T
        table.refuse(doubtful, names, f"may have decimals or group its thousands; {advice}")
    return usual


def _cells_like(table: Table, blocks: Sequence[pa.Array], form: str) -> Bools:
    """(columns, rows)"""
    return np.concatenate([matches(b, form) for b in blocks]).reshape(-1, len(table.cells))


def _beside_hundreds(table: Table, blocks: Sequence[pa.Array], mark: str) -> bool:
    """Whether `1,013` stands among `998`, and among no other number with a mark."""
    # A glance at each block spares the search through a large file of ordinary decimals.
    if len(blocks) > 1 and not any(matches(b[:_SAMPLE], _GROUPED_OR_WHOLE).all() for b in blocks):
        return False
    plausible = _cells_like(table, blocks, _GROUPED_OR_WHOLE).all(axis=1)
    for forms in _LOOK_ALIKE:
        has = np.array([_cells_like(table, blocks, form).any(axis=1) for form in forms]) & plausible
        # Commas group so often that the next column's whole numbers count too.
        if has.all(axis=0).any() or (mark == "," and plausible.all() and has.any(axis=1).all()):
            return True
    return False


def _evidence(
    table: Table, blocks: Sequence[pa.Array], mixed: bool
) -> Iterator[Sequence[pa.Array]]:
    """Cells to judge by: a few, unless both marks occur; then all; then the other columns'."""
    if not mixed:
        yield [blocks[0][:_SAMPLE]]
    yield blocks
    yield [
        as_text(column[:_SAMPLE])
        for _, column in table.cells.items()
        if column.dtype in ("str", "category")
    ]


def _shows(cells: pa.Array, mark: str) -> bool:
    """Whether some cell is a number only if `mark` is the decimal mark."""
    other = OTHER_MARK[mark]
    pattern = rf"^[+-]?([\d{other}' ]*[{mark}]\d+(e[+-]?\d+)?|\d{{1,3}}([{other}]\d{{3}}){{2,}})$"
    return bool((matches(cells, pattern) & ~matches(cells, _EITHER_MARK)).any())


def holds_numbers(table: Table, name: str) -> bool | None:
    """Whether a column has a number in it; None if it has neither numbers nor other words."""
    if table.dtypes[name].kind in "fiub":
        return True
    column = table.cells[name]
    first = [cell_text(cell).strip() for cell in column.iloc[:3]]
    if any(NUMBER.fullmatch(cell) and not _LABEL.fullmatch(cell) for cell in first):
        return True
    words = [word for word in table.labels(name)[1] if not is_no_value(word)]
    # A number with a unit or a typing error is for `read_numbers` to report.
    numeric = column.dtype.kind != "M" and any(
        NUMBER.match(word) and not _LABEL.fullmatch(word) for word in words
    )
    return numeric if words else None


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
    if find_placeholders(values) is None and not table.read.missing:
        return values, None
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
