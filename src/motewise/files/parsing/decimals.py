"""Whether a point or a comma marks the decimals."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from motewise._runtime.advice import option
from motewise._runtime.arrays import Bools
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import as_text, matches

OTHER_MARK = {".": ",", ",": "."}

_SAMPLE = 1000
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED_OR_WHOLE = r"^[^.,]*$|" + _EITHER_MARK
_LOOK_ALIKE = (
    (r"^[+-]?[1-9][.,]\d{3}$", r"^[+-]?[1-9]\d\d?$"),
    (r"^[+-]?[1-9]\d?[.,]\d{3}$", r"^[+-]?[1-9]\d\d$"),
)


def holds(cells: pa.Array, mark: str) -> bool:
    """Whether a mark may be in the cells. Searching their bytes at once is quickest."""
    return mark.encode() in cells.buffers()[2].to_pybytes()


def find_decimal(table: Table, names: Sequence[str], blocks: Sequence[pa.Array]) -> str:
    """The decimal mark of the columns `names`, whose cells follow each other in `blocks`."""
    if table.read.decimal:
        return "." if table.read.decimal == "point" else ","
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
    doubtful = np.concatenate([matches(block, _EITHER_MARK) for block in blocks])
    if (marks == [usual] and not beside_hundreds) or not doubtful.any():
        return usual
    column, row = divmod(int(doubtful.argmax()), len(table.cells))
    raise table.error(
        row,
        f"{table.quote(row, names[column])} may have decimals or group its thousands; "
        f"name the decimal mark with {option('decimal', 'point', 'comma')}",
    )


def _beside_hundreds(table: Table, blocks: Sequence[pa.Array], mark: str) -> bool:
    """Whether `1,013` stands among `998`, and among no other number with a mark."""
    # A glance at each block spares the search through a large file of ordinary decimals.
    if len(blocks) > 1 and not any(matches(b[:_SAMPLE], _GROUPED_OR_WHOLE).all() for b in blocks):
        return False

    def cells_like(form: str) -> Bools:
        return np.concatenate([matches(b, form) for b in blocks]).reshape(-1, len(table.cells))

    plausible = cells_like(_GROUPED_OR_WHOLE).all(axis=1)
    for thousands, whole in _LOOK_ALIKE:
        has = [cells_like(form).any(axis=1) & plausible for form in (thousands, whole)]
        # Commas group so often that the next column's whole numbers count too.
        if (has[0] & has[1]).any() or (
            mark == "," and plausible.all() and np.any(has, axis=1).all()
        ):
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
