"""Alarm journals, which also record when alarms are cleared and acknowledged."""

import numpy as np

from motewise._runtime.arrays import Bools
from motewise.files.parsing.table import Table
from motewise.files.vendors import ignition, wincc

_RAISED = r"(active|activated|alarm|alm|raised?|came in|coming|incoming|on|set|gekommen)\b.*"
_OVER = (
    r"(clear(ed)?|inactive|rtn|return.*|normal|ok|went out|going|outgoing|off|reset|gegangen)\b.*"
)
_ACKNOWLEDGED = r"(ack|acked|acknowledged?|quittiert)"
_PAIRED_SHARE = 0.75


def raised_alarms(table: Table, state: str, tag: str) -> Table:
    """Without the rows that clear or acknowledge an alarm."""
    for rows in (wincc.raised(table), ignition.raised(table), _by_words(table, state, tag)):
        if rows is not None:
            return table.keep(rows, "they do not raise an alarm")
    return table


def _by_words(table: Table, state: str, tag: str) -> Bools | None:
    raised, over = table.rows_like(state, _RAISED), table.rows_like(state, _OVER)
    # A list with one row an alarm shows most of them as cleared; a journal raises each one too.
    codes, tags = table.labels(tag)
    raises, ends = (np.bincount(codes[rows], minlength=len(tags)) for rows in (raised, over))
    if np.minimum(raises, ends).sum() < _PAIRED_SHARE * ends.sum() or not raised.any():
        return None
    return ~over & ~table.rows_like(state, _ACKNOWLEDGED)
