"""What separates the cells of a text file."""

import csv
import io
import re
from collections.abc import Sequence

from motewise.files.parsing.text import PADDING

_QUOTED = re.compile(r'"[^"]*"')
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 12, 250


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    cells = next(csv.reader(io.StringIO(line, newline=""), delimiter=separator), [])
    return [cell.strip(PADDING) for cell in cells]


def find_separator(head: Sequence[str]) -> str:
    """The separator of a file that starts with these lines."""
    from clevercsv import Detector

    sample = "".join(
        line[:_SAMPLE_CHARACTERS].rstrip("\r\n") + "\n" for line in head[-_SAMPLE_ROWS:]
    )
    dialect = Detector().detect(sample.replace("\0", ""), delimiters=list(",;\t| "))
    return (dialect and dialect.delimiter) or ","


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
