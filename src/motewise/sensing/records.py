"""A history made ready for filling or auditing."""

import pandas as pd

from motewise._runtime.errors import MAX_FUSED_SENSORS, InputError, require_at_most, unknown
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.source import Readings, Source
from motewise.readings.quantities import Bounds
from motewise.readings.rounds import Rounds

MAX_CELLS = 50_000_000


def read_past(
    sensors: Source | None, readings: Readings, read: ReadOptions | None, bounds: Bounds | None
) -> tuple[pd.DataFrame, dict[str, Rounds]]:
    """As `read_rounds`, for a job that needs some readings and holds them all at once."""
    table, quantities = read_rounds(sensors, readings, read, bounds)
    require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
    cells = sum(rounds.frame.size for rounds in quantities.values())
    require_at_most(cells, MAX_CELLS, "rounds x sensors x quantities")
    if not cells:
        raise InputError("the readings are empty")
    for name in bounds if isinstance(bounds, dict) else ():
        if name not in quantities:
            raise InputError(f"bounds: {unknown('quantity', name, quantities)}")
    return table, quantities
