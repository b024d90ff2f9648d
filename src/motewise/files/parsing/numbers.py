"""Numbers as people and historians write them: decimal marks, units, and words for none."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import InputError, column_option, listed, option
from motewise._runtime.progress import log
from motewise.files.options import several
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import CLOCK, DATE, NUMBER, PADDING, as_text, matches
from motewise.readings.error_codes import find_placeholders
from motewise.readings.units import symbol_of, unit_after

Spelt = Callable[[str], float] | None

_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_COUNT_OR_DECIMAL = r"^(-?(0|[1-9]\d{0,14})([.,]\d+(e[+-]?\d+)?)?)?$"
_SPACED_GROUPS = r"^[+-]?\d{1,3}([ '\x{a0}\x{202f}\x{2019}]\d{3})+([.,]\d*)?$"
_FIRST_ROWS = 1000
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
    if table.numeric.issuperset(names) or not len(cells):
        # The numbers of a text file belong to nobody else, so they need no copy.
        numbers = cells[list(names)].to_numpy(float, copy=not table.separator)
        numbers.setflags(write=True)
        return numbers
    values = np.full((len(names), len(cells)), np.nan)
    texts: dict[int, pa.Array] = {}
    for at, name in enumerate(names):
        column = cells[name]
        if name in table.numeric:
            values[at] = column.to_numpy(float, na_value=np.nan)
            continue
        if column.dtype == object:  # a sheet's column may mix true numbers with text
            numeric = np.array([isinstance(cell, Real) for cell in column], bool)
            values[at, numeric], column = column[numeric], column.mask(numeric, "")
        unit = "" if spelt else written_unit(table, name)
        texts[at] = pc.replace_substring(as_text(column), unit, "") if unit else as_text(column)
    parsed = _parse(table, [names[at] for at in texts], [*texts.values()], spelt)
    values[[*texts]] = np.fmax(values[[*texts]], parsed)
    return values.T


def read_column(table: Table, name: str, low: float = -np.inf, high: float = np.inf) -> Floats:
    """One column as floats, which must lie from `low` to `high`."""
    numbers = read_numbers(table, [name])[:, 0]
    table.refuse((numbers < low) | (numbers > high), name, f"must be from {low} to {high}")
    return numbers


def _parse(table: Table, names: list[str], columns: list[pa.Array], spelt: Spelt) -> Floats:
    """The numbers (columns, rows). Cells repeat themselves, so each distinct word is read once."""
    distinct = pa.concat_arrays(columns).dictionary_encode()
    words = pc.utf8_trim(distinct.dictionary, PADDING)
    codes = np.reshape(distinct.indices, (len(names), -1))
    decimal = None if spelt else _find_decimal(table, names, words, codes)
    values = _cast(words, decimal)
    odd = np.isnan(values) & matches(words, "(?s).")
    for code in odd.nonzero()[0]:
        word = words[code].as_py()
        if (meaning := _read_word(word, decimal, spelt, several(table.read.missing))) is None:
            wrong = codes == code
            at = wrong.any(axis=1).argmax()
            numbers = np.isfinite(values[codes[at]]).sum()
            is_common = not numbers or (
                re.search(r"\d", word) and wrong[at].sum() > _RARE * numbers
            )
            advice = _advice(table, names[at], word, is_common)
            table.refuse(wrong.T, names, f"is not a number; leave only the number{advice}")
        values[code] = meaning
    if (void := odd & np.isnan(values)).any():
        said = listed(words.filter(void))
        log.info(f"{table.name}: {void[codes].sum():,} cells hold no value ({said}).")
    return values[codes]


def _advice(table: Table, name: str, word: str, is_common: Any) -> str:
    """What else to do about a word that stands among the numbers of a column."""
    # To call a limit, a time, an id or a state "missing" would throw it away.
    if table.roles:
        return ""
    if not (is_common or _LABEL.fullmatch(word)):
        return f", or if it means no value add {option('missing', word[:60])}"
    roles = {"value": "NAME"} if table.find(["id"]) else {"id": name}
    return f", or say what the columns hold, as in {column_option(**roles)}"


def written_unit(table: Table, name: str) -> str:
    """The unit after a column's first number, as dashboards write. Any other stays an error."""
    if name in table.numeric:
        return ""
    cells = table.head(name, _FIRST_ROWS)
    return unit_after(next((cell for cell in cells if cell and not is_no_value(cell)), ""))


def _cast(words: pa.Array, decimal: str | None) -> Floats:
    """The words that are numbers; NaN for the others."""
    if decimal:
        group = OTHER_MARK[decimal]
        grouped = matches(words, rf"^[+-]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d*)?$")
        words = pc.if_else(grouped, pc.replace_substring(words, group, ""), words)
    words = pc.replace_substring(words, ",", ".")
    if (spaced := matches(words, _SPACED_GROUPS)).any():
        words = pc.if_else(spaced, pc.replace_substring_regex(words, r"[^\d.+-]", ""), words)
    return np.array(pc.if_else(matches(words, _PLAIN), words, None).cast(pa.float64()))


def _read_word(word: str, decimal: str | None, spelt: Spelt, missing: list[str]) -> float | None:
    """What a cell that is not a plain number stands for, or None if nobody can tell."""
    if is_no_value(word) or word.casefold() in map(str.casefold, missing):
        return np.nan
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


def _find_decimal(table: Table, names: Sequence[str], words: pa.Array, codes: Array) -> str:
    """The decimal mark of the columns `names`, whose cells are `words[codes]`."""
    if table.read.decimal:
        return MARKS[table.read.decimal]
    usual = "," if table.separator == ";" else "."
    marks = [mark for mark in OTHER_MARK if matches(words, f"[{mark}]").any()]
    beside_hundreds = marks == [usual] and _beside_hundreds(words, codes, usual)
    is_usual = marks in ([], [usual]) and not beside_hundreds
    if not marks or (is_usual and table.separator in (",", ";", "")):
        return usual
    if not beside_hundreds:
        others = table.cells.head(_FIRST_ROWS).select_dtypes(["str", "category"])
        if len(shown := _shown(words) or _shown(as_text(pd.Index(np.ravel(others))))) == 1:
            return shown[0]
    if not is_usual:
        advice = f"name the decimal mark with {option('decimal', *MARKS)}"
        doubtful = matches(words, _EITHER_MARK)[codes.T]
        table.refuse(doubtful, names, f"may have decimals or group its thousands; {advice}")
    return usual


def _beside_hundreds(words: pa.Array, codes: Array, mark: str) -> bool:
    """Whether `1,013` stands among `998`, and among no other number with a mark."""
    plausible = matches(words, _GROUPED_OR_WHOLE)[codes].all(axis=1)
    for forms in _LOOK_ALIKE:
        has = np.array([matches(words, form)[codes[plausible]].any(axis=1) for form in forms])
        # Commas group so often that the next column's whole numbers count too.
        if has.all(axis=0).any() or (mark == "," and plausible.all() and has.any(axis=1).all()):
            return True
    return False


def _shown(words: pa.Array) -> list[str]:
    """The marks that must be decimal ones if some word is to be a number."""
    telling = words.filter(~matches(words, _EITHER_MARK))
    return [
        mark
        for mark, other in OTHER_MARK.items()
        if matches(
            telling,
            rf"^[+-]?([\d{other}' ]*[{mark}]\d+(e[+-]?\d+)?|\d{{1,3}}([{other}]\d{{3}}){{2,}})$",
        ).any()
    ]


def holds_numbers(table: Table, name: str) -> bool | None:
    """Whether a column has a number in it; None if it has neither numbers nor other words."""
    if name in table.numeric:
        return True
    if any(NUMBER.fullmatch(cell) and not _LABEL.fullmatch(cell) for cell in table.head(name, 3)):
        return True
    words = [word for word in table.labels(name)[1] if not is_no_value(word)]
    # A number with a unit or a typing error is for `read_numbers` to report.
    numeric = table.cells[name].dtype.kind != "M" and any(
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


def read_values(table: Table, names: Sequence[str]) -> tuple[Floats, Any]:
    """Readings (rows, columns), and which of them are a logger's code for none; False if none is.

    Infinity and the user's own numbers for no reading become NaN.
    """
    values = read_numbers(table, names)
    if not (find_placeholders(values).any() or table.read.missing):
        return values, np.False_
    void = np.isinf(values)
    for word in several(table.read.missing):
        with suppress(ValueError):
            void |= values == float(word.replace(",", "."))
    marks, values[void] = values[void], np.nan
    codes = find_placeholders(values) & table.from_file
    if len(marks := np.append(marks, values[codes])):
        said = listed(f"{mark:g}" for mark in np.unique(marks))
        log.warning(
            f"{table.name}: {len(marks):,} cells hold {said}, which is taken for no reading."
        )
    return values, codes
