"""Spreadsheets: xlsx, xls and ods."""

import io
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from motewise._runtime.advice import option
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.formats.header import HEAD_ROWS, Header, count_names, find_header
from motewise.files.parsing.roles import ROLES
from motewise.files.parsing.text import PADDING, cell_text

# Columns that tell one kind of table from the others in a workbook.
_TELLING = {name for role in ("time", "date", "x", "lon", "slot") for name in ROLES[role]}


def read_workbook(
    data: bytes, name: str, wanted: Collection[str], timed: bool, chosen: Sequence[str]
) -> tuple[Header, pd.DataFrame]:
    """The header and the cells below it, indexed by row, of the one sheet that fits."""
    sheets = _load_sheets(data, name, chosen)
    headers = {
        title: find_header(
            [[cell_text(cell).strip(PADDING) for cell in row] for row in rows[:HEAD_ROWS]],
            wanted,
            timed,
        )
        for title, rows in sheets.items()
    }
    telling = _TELLING.intersection(wanted)
    fitting = [title for title in sheets if count_names(headers[title].names or (), telling)]
    titles = fitting or list(sheets)
    if not titles:
        raise InputError(f"{name} is empty")
    advice = option("sheet", "NAME")
    if len(titles) > 1:
        raise InputError(f"{name} has the sheets {listed(titles)}; choose one with {advice}")
    if len(sheets) > 1:
        log.info(f"{name}: read the sheet {titles[0]!r}; choose another with {advice}.")
    header, rows = headers[titles[0]], sheets[titles[0]]
    cells = pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object)
    return header, cells.iloc[header.start :]


def _load_sheets(data: bytes, name: str, chosen: Sequence[str]) -> dict[str, list[list[Any]]]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [title for title in book.sheet_names if title in chosen]
        if chosen and not titles and len(book.sheet_names) > 1:
            raise InputError(
                f"{name} has no sheet {listed(chosen)}, only {listed(book.sheet_names)}"
            )
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for title in titles or book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}") from None
    return {title: rows for title, rows in sheets.items() if rows}
