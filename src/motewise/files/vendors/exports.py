"""What historians' and alarm journals' exports hold besides readings and raised alarms."""

import re
from collections.abc import Collection

import numpy as np

from motewise._runtime.arrays import Array, Bools
from motewise._runtime.errors import InputError, listed
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.roles import plain_name
from motewise.files.parsing.table import Table

_QUANTITY = ("variable", "parameter", "metric", "quantity", "measure", "field", "unit", "type")
_RAISED = r"(active|activated|alarm|alm|raised?|came in|coming|incoming|on|set|gekommen)\b.*"
_OVER = (
    r"(clear(ed)?|inactive|rtn|return.*|normal|ok|went out|going|outgoing|off|reset|gegangen)\b.*"
)
_ACKNOWLEDGED = r"(ack|acked|acknowledged?|quittiert)"


def rows_like(table: Table, name: str, pattern: str) -> Bools:
    """The rows whose cell in a column of few distinct words matches a pattern, in any case."""
    codes, labels = table.labels(name)
    return np.array([bool(re.fullmatch(pattern, label, re.IGNORECASE)) for label in labels])[codes]


def without_markers(table: Table) -> Table:
    """Without the rows in which WinCC marks a stop or counts its records."""
    names = {plain_name(name): name for name in table.names[:20]}
    if not names.keys() & {"varname", "msgnumber"} or not len(table.cells):
        return table
    marks = rows_like(table, names.get("varname", table.names[0]), r"\$RT_.*")
    return table.keep(~marks, "WinCC's own marks, such as $RT_OFF$")


def bad_quality(table: Table, name: str) -> Bools:
    """The rows that a column of quality marks as not to be trusted."""
    if plain_name(name) == "validity":
        return ~rows_like(table, name, r"1([.,]0*)?|true|good|valid|")
    bad = rows_like(table, name, r"(bad|error|invalid|fault|fail).*")
    # OPC's codes: 192 and up are good, and those below 64 are bad.
    if plain_name(name) != "status" and rows_like(table, name, "192").any():
        bad |= rows_like(table, name, r"[1-5]?\d|6[0-3]")
    return bad


def refuse_mixed_quantities(table: Table, sensor: Array, used: Collection[str]) -> None:
    """Refuse to average a sensor's temperatures with, say, its humidities."""
    for name in table.names:
        if plain_name(name) in _QUANTITY and name not in used:
            codes, quantities = table.labels(name)
            named = np.array([bool(quantity) for quantity in quantities])[codes]
            codes, owner = codes[named], sensor[named]
            last = np.zeros(sensor.max() + 1, codes.dtype)
            last[owner] = codes
            if (last[owner] != codes).any():
                raise InputError(
                    f"{table.name} mixes {listed(quantities)} in column {name!r}; "
                    "keep the rows of one quantity"
                )


def raised_alarms(table: Table, state: str, tag: str) -> Table:
    """Without the rows that clear or acknowledge an alarm."""
    names = {plain_name(name): name for name in table.names}
    why = "they clear or acknowledge an alarm"
    if plain_name(state) == "stateafter":
        return table.keep(rows_like(table, state, "1"), why)
    ignition = plain_name(state) == "eventtype" and names.keys() & {"eventtime", "eventflags"}
    if ignition and rows_like(table, state, r"\d").all():
        table = table.keep(rows_like(table, state, "0"), why)
        if "eventflags" in names:
            flags = np.nan_to_num(read_numbers(table, [names["eventflags"]])[:, 0])
            table = table.keep(flags % 2 == 0, "they are the gateway's own events")
        return table
    raised, over = rows_like(table, state, _RAISED), rows_like(table, state, _OVER)
    # A list with one row an alarm shows most of them as cleared; a journal raises each one too.
    codes, tags = table.labels(tag)
    raises, ends = (np.bincount(codes[rows], minlength=len(tags)) for rows in (raised, over))
    if np.minimum(raises, ends).sum() < 0.75 * ends.sum() or not raised.any():
        return table
    return table.keep(~over & ~rows_like(table, state, _ACKNOWLEDGED), why)
