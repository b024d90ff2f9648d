"""Siemens WinCC's tag logs and alarm logs."""

from motewise._runtime.arrays import Array, Bools
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.serials import from_spreadsheet_days
from motewise.files.parsing.table import Table, rows_where


def is_log(table: Table) -> bool:
    """Whether WinCC wrote the table."""
    return bool(table.plain.keys() & {"varname", "msgnumber"})


def is_mark(cell: str) -> bool:
    """Whether a row's first cell is one of WinCC's own marks, such as `$RT_OFF$`."""
    return cell.startswith("$RT_")


def without_marks(table: Table) -> Table:
    """Without the rows in which WinCC marks a stop or counts its records."""
    if not is_log(table):
        return table
    codes, names = table.labels(table.plain.get("varname", table.names[0]))
    marks = rows_where(codes, [is_mark(name) for name in names])
    return table.keep(~marks, "WinCC's own marks, such as $RT_OFF$")


def exact_times(table: Table) -> Array | None:
    """The times in `Time_ms`, which counts millionths of a spreadsheet's days."""
    if "Time_ms" not in table.names or not is_log(table):
        return None
    return from_spreadsheet_days(read_numbers(table, ["Time_ms"])[:, 0] / 1e6)


def raised(table: Table) -> Bools | None:
    """The rows of an alarm log that raise an alarm; None for other tables."""
    state = table.plain.get("stateafter")
    return table.rows_like(state, "1") if state else None
