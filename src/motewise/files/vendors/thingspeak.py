"""ThingSpeak's exports of a channel."""

from motewise.files.parsing.table import Table


def is_export(table: Table) -> bool:
    """Whether ThingSpeak wrote the table."""
    return list(table.plain)[:2] == ["createdat", "entryid"]
