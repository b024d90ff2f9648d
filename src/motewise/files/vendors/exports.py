"""From any known export of readings to a plain wide or long table."""

from collections.abc import Collection

from motewise.files.parsing.table import Table
from motewise.files.parsing.times import is_dated
from motewise.files.vendors import campbell, hobo, home_assistant, influx, thingspeak, wincc
from motewise.files.vendors.pairs import stack_pairs

_RULES = (wincc.without_marks, influx.plain, home_assistant.plain, hobo.plain, stack_pairs)
_LOGGERS = (campbell.is_export, hobo.is_export, thingspeak.is_export)


def as_plain_table(table: Table, known: Collection[str]) -> Table:
    """The table without its vendor's habits. `known` are the sensors' ids, if there are any."""
    from_logger = any(recognises(table) for recognises in _LOGGERS)
    for rule in _RULES:
        table = rule(table)
    if from_logger and any(name in known for name in table.names):
        # A logger adds channels of its own, such as the temperature of its panel.
        table = table.without(
            [name for name in table.names if name not in known and not is_dated(table, name)],
            "no sensor has such an id",
        )
    return table
