"""Access plans."""

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_CHANNELS, MAX_DEVICES, require_at_most
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import other_columns, read_numbers
from motewise.files.source import Source

MAX_PLAN_SLOTS = 2 * MAX_DEVICES
_ROLES = ("id", "slot", "channel")
_MOST = {"slot": MAX_PLAN_SLOTS, "channel": MAX_CHANNELS}


def read_plan(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """Columns `id`, `slot` and `channel` (Int64, from 1; both missing for a silent device).

    Any others follow, such as `radio_channel` and `stage`.

    >>> import motewise, pandas as pd
    >>> motewise.read_plan(pd.DataFrame({"id": ["a"], "slot": 2, "channel": 1}))
      id  slot  channel
    0  a     2        1
    """
    table = with_index(open_table(source, "plan", _ROLES, read))
    found = table.find(_ROLES)
    if absent := [role for role in _ROLES if role not in found]:
        raise table.lacks(absent[0])
    if not len(table.cells):
        raise InputError(f"{table.name} has no rows")
    device, ids = table.labels(found["id"])
    require_at_most(len(ids), MAX_DEVICES, f"devices in {table.name}")
    plan = pd.DataFrame({"id": pd.array(ids, dtype="str").take(device)})
    for role, most in _MOST.items():
        numbers = read_numbers(table, [found[role]])[:, 0]
        if (wrong := ~np.isnan(numbers) & (numbers != numbers.round().clip(1, most))).any():
            row = int(wrong.argmax())
            raise table.error(
                row, f"{table.quote(row, found[role])} must be a whole number from 1 to {most:,}"
            )
        plan[role] = pd.Series(numbers).astype("Int64")
    silent = plan["slot"].isna()
    for rows, problem in (
        (plan["id"] == "", "is empty"),
        (silent != plan["channel"].isna(), "needs both a slot and a channel, or neither"),
        (plan.duplicated(), "has a duplicate row"),
        (silent & plan["id"].duplicated(keep=False), "is marked silent, but also transmits"),
    ):
        if rows.any():
            row = int(rows.argmax())
            raise table.error(row, f"id {ids[device[row]]!r} {problem}")
    return plan.assign(**other_columns(table, found.values(), _ROLES))
