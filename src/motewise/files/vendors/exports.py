"""From any known export of readings to a plain wide or long table."""

from collections.abc import Collection

from motewise.files.parsing.matching import matching
from motewise.files.parsing.table import Table
from motewise.files.parsing.times import is_dated
from motewise.files.vendors import campbell, hobo, home_assistant, influx, thingspeak, wincc
from motewise.files.vendors.pairs import stack_pairs

_RULES = (wincc.without_marks, home_assistant.plain, hobo.plain, stack_pairs)
_LOGGERS = (campbell.is_export, hobo.is_export, thingspeak.is_export)


def as_plain_table(table: Table, known: Collection[str]) -> Table:
    """The table without its vendor's habits. `known` are the sensors' ids, if there are any."""
    from_logger = any(recognises(table) for recognises in _LOGGERS)
    table = influx.plain(table, known)
    for rule in _RULES:
        table = rule(table)
    if from_logger and (own := matching(table.names, known)):
        # A logger adds channels of its own, such as the temperature of its panel.
        spare = [name for name in table.names if name not in own and not is_dated(table, name)]
        table = table.without([n for n in spare if n != "time"], "no sensor has such an id")
    return table
