"""Siemens WinCC's tag logs and alarm logs."""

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
