"""Access plans."""

import numpy as np
import pandas as pd

from motewise._runtime.limits import MAX_CHANNELS, MAX_DEVICES
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import other_columns, read_column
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
    table = with_index(open_table(source, "plan", _ROLES, read)).with_roles(_ROLES, _ROLES)
    plan = pd.DataFrame({"id": table.ids(table.roles["id"]).astype("str")})
    for role, most in _MOST.items():
        numbers = read_column(table, table.roles[role])
        wrong = ~np.isnan(numbers) & (numbers != numbers.round().clip(1, most))
        table.refuse(wrong, table.roles[role], f"must be a whole number from 1 to {most:,}")
        plan[role] = pd.Series(numbers).astype("Int64")
    silent = plan["slot"].isna()
    for rows, problem in (
        (silent != plan["channel"].isna(), "needs both a slot and a channel, or neither"),
        (plan.duplicated(), "has a duplicate row"),
        (silent & plan["id"].duplicated(keep=False), "is marked silent, but also transmits"),
    ):
        if rows.any():
            row = int(rows.argmax())
            raise table.error(row, f"id {plan['id'][row]!r} {problem}")
    return plan.assign(**other_columns(table, table.roles.values(), _ROLES))
