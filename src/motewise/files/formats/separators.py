"""What separates the cells of a text file."""

import csv
import io
import re
from collections.abc import Sequence

from motewise.files.parsing.text import PADDING

_QUOTED = re.compile(r'"[^"]*"')
_NO_DECIMAL_MARK = re.compile(r"(?<!\d),|,(?!\d)|,[\d.]+,")
_SAMPLE_ROWS = 12


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    cells = next(csv.reader(io.StringIO(line, newline=""), delimiter=separator), [])
    return [cell.strip(PADDING) for cell in cells]


def find_separator(head: Sequence[str]) -> str:
    """The separator of a file that starts with these lines."""
    rows = [line.rstrip("\r\n").replace("\0", "") for line in head if line.strip()]
    # Whole rows, since cut ones look ragged under the true separator.
    sample = rows[-_SAMPLE_ROWS:]
    bare = [_QUOTED.sub("", row) for row in sample]
    # Dates, decimals and names hold commas and spaces, so any other mark in most rows comes first.
    for marks in (";\t|", "," if any(map(_NO_DECIMAL_MARK.search, rows)) else ", ", " "):
        if usual := [mark for mark in marks if 2 * sum(mark in row for row in bare) > len(bare)]:
            break
    if len(usual) < 2:
        return next(iter(usual), ",")
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(sample), delimiters=usual)
    return (dialect and dialect.delimiter) or usual[0]


def is_aligned(head: Sequence[str]) -> bool:
    """Whether runs of spaces line columns up, and do not stand for empty cells."""
    rows = [split_line(line, " ") for line in head if line.strip()]
    even = len(set(map(len, rows))) == 1
    return not (even and all(rows[0][1:]) and all(row[0] for row in rows[1:]))


def is_spaced(head: Sequence[str], separator: str) -> bool:
    """Whether a space comes between each separator and the quotes of the next cell."""
    lines = [line.rstrip(PADDING + separator) for line in head if f'{separator} "' in line]
    bare = (_QUOTED.sub("_", line) for line in lines)
    return any(0 < line.count(separator) == line.count(f"{separator} ") for line in bare)
