"""Campbell Scientific's TOA5 files."""

from motewise.files.parsing.table import Table


def is_export(table: Table) -> bool:
    """Whether a Campbell logger wrote the table."""
    return table.names[:2] == ["TIMESTAMP", "RECORD"]
