"""What separates the cells of a text file."""

import csv
import io
import re
from collections.abc import Collection, Sequence

from motewise.files.formats.header import count_names
from motewise.files.parsing.text import PADDING

_QUOTED = re.compile(r'"[^"]*"')
# Among spaces, a comma may only be a decimal mark.
_NOT_ONLY_SPACES = re.compile(r"[;|]|(?<!\S)(?!-?\d+,\d+(?!\S))\S*,")


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    cells = next(csv.reader(io.StringIO(line, newline=""), delimiter=separator), [])
    return [cell.strip(PADDING) for cell in cells]


def find_separator(head: Sequence[str], wanted: Collection[str]) -> str:
    """Of the separators that split most rows, the one that best reveals a header.

    A comma comes last, since `1,5;2,5` holds two numbers.
    """
    masked = (
        _QUOTED.sub(lambda cell: re.sub("[,;| \t]", "_", cell[0]), line[:2000]) for line in head
    )
    lines = [line.strip("\r\n ") for line in masked if line.strip(",;|`" + PADDING)]
    body = lines[len(lines) // 2 :]

    def splits_rows(separator: str) -> bool:
        split = [line for line in body if separator in line]
        if separator == " ":
            split = [line for line in split if not _NOT_ONLY_SPACES.search(line)]
        return 2 * len(split) >= len(body)

    def names_revealed(separator: str) -> int:
        return max((count_names(line.split(separator), wanted) for line in lines), default=0)

    usable = [separator for separator in "\t;| ," if splits_rows(separator)]
    if "\t" in usable and " " in usable:
        tabs, words = (
            {len(line.split(gap)) for line in lines[-len(body) - 1 :]} for gap in ("\t", None)
        )
        usable.remove("\t" if len(tabs) > 1 and len(words) == 1 else " ")
    return usable[0] if len(usable) == 1 else max(usable or ",;\t", key=names_revealed)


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
