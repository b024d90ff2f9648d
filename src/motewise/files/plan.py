"""Access plans: in slots, or in delays on LoRaWAN."""

import numpy as np
import pandas as pd

from motewise._runtime.errors import MAX_CHANNELS, MAX_DEVICES
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import other_columns, read_column
from motewise.files.source import Source

MAX_PLAN_SLOTS = 2 * MAX_DEVICES
MAX_DELAY_MS = 7 * 86_400_000
_SLOTTED = {"slot": (1, MAX_PLAN_SLOTS), "channel": (1, MAX_CHANNELS)}
_LORAWAN = {
    "spreading_factor": (7, 12),
    "channel": (1, MAX_CHANNELS),
    "delay_ms": (0, MAX_DELAY_MS),
}


def is_lorawan(plan: pd.DataFrame) -> bool:
    """Whether a frame from `read_plan` gives delays rather than slots."""
    return "slot" not in plan


def read_plan(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """Columns `id`, `slot` and `channel` (Int64, from 1; both missing for a silent device).

    A LoRaWAN plan has `id`, `spreading_factor`, `channel` (missing for any) and `delay_ms`. Any
    other columns follow, such as `radio_channel` and `stage`.

    >>> import motewise, pandas as pd
    >>> motewise.read_plan(pd.DataFrame({"id": ["a"], "slot": 2, "channel": 1}))
      id  slot  channel
    0  a     2        1
    """
    roles = ("id", *_SLOTTED | _LORAWAN)
    table = with_index(open_table(source, "plan", roles, read))
    found = table.with_roles(roles, ()).roles
    in_delays = "slot" not in found and ("delay_ms" in found or "spreading_factor" in found)
    ranges = _LORAWAN if in_delays else _SLOTTED
    roles = ("id", *ranges)
    table = table.with_roles(roles, roles)
    plan = pd.DataFrame({"id": table.ids(table.roles["id"]).astype("str")})
    for role, (least, most) in ranges.items():
        numbers = read_column(table, table.roles[role])
        whole = role != "delay_ms"
        wrong = numbers != (numbers.round() if whole else numbers).clip(least, most)
        if role in _SLOTTED:  # these may be empty
            wrong &= ~np.isnan(numbers)
        kind = "whole number" if whole else "number"
        table.refuse(wrong, table.roles[role], f"must be a {kind} from {least} to {most:,}")
        plan[role] = pd.Series(numbers).astype("Int64" if whole else float)
    problems = {"has a duplicate row": plan.duplicated()}
    if not in_delays:
        silent = plan["slot"].isna()
        problems = {
            "needs both a slot and a channel, or neither": silent != plan["channel"].isna(),
            **problems,
            "is marked silent, but also transmits": silent & plan["id"].duplicated(keep=False),
        }
    for problem, rows in problems.items():
        if rows.any():
            row = int(rows.argmax())
            raise table.error(row, f"id {plan['id'][row]!r} {problem}")
    return plan.assign(**other_columns(table, table.roles.values(), roles))
