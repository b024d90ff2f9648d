"""Campbell Scientific's TOA5 and TOACI1 files."""

from motewise.files.parsing.table import Table


def is_export(table: Table) -> bool:
    """Whether a Campbell logger wrote the table."""
    return table.names[:2] in (["TIMESTAMP", "RECORD"], ["TMSTAMP", "RECNBR"])
