"""Siemens WinCC's tag logs and alarm logs."""

from motewise.files.parsing.table import Table

MARK = r"\$RT_.*"
"""The first cell of a row that is one of WinCC's own marks, such as `$RT_OFF$`."""


def is_log(table: Table) -> bool:
    """Whether WinCC wrote the table."""
    return bool(table.plain.keys() & {"varname", "msgnumber"})


def without_marks(table: Table) -> Table:
    """Without the rows in which WinCC marks a stop or counts its records."""
    if not is_log(table):
        return table
    marks = table.rows_like(table.plain.get("varname", table.names[0]), MARK)
    return table.keep(~marks, "WinCC's own marks, such as $RT_OFF$")
