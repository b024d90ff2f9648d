"""From a user's tables and settings to the task that Learn to Sense is trained and scored on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_FUSED_SENSORS, require_at_most
from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.readings import read_readings
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.sensing.learn_to_sense.settings import sized_settings
from motewise.sensing.learn_to_sense.tasks import Task, history_task, synthetic_task, usable_rounds

_SYNTHETIC_NETWORK = ("devices", "dimensions")
_SYNTHETIC_FIELD = ("noise", "active_centres")


def build_task(
    sensors: Source | None,
    readings: Source | None,
    given: Mapping[str, Any],
    quick: bool,
    read: ReadOptions | None,
    threads: int | None,
) -> Task:
    """Synthetic fields in the unit cube or on a layout, or a history split in time."""
    settings = sized_settings(given, quick)
    if sensors is None:
        if readings is not None:
            raise InputError("readings need the sensors' positions; add --sensors FILE")
        return synthetic_task(sized_settings(given, quick, settings.devices))
    unused = _SYNTHETIC_NETWORK + (_SYNTHETIC_FIELD if readings is not None else ())
    if replaced := [name for name in unused if name in given]:
        raise InputError(f"setting {replaced[0]} is for synthetic data, which your files replace")
    table = read_sensors(sensors, read)
    require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
    if len(table) < 2:
        raise InputError("Learn to Sense needs at least 2 sensors")
    settings = sized_settings(given, quick, len(table))
    if readings is None:
        return synthetic_task(settings, _positions(table))
    rounds = usable_rounds(read_readings(readings, table, read).to_numpy(float))
    if len(rounds) < 2:
        raise InputError(
            f"the readings have {len(rounds)} round(s) with two sensors or more; Learn to Sense "
            "needs at least one to train on and a later one to score on"
        )
    split = int(np.clip(settings.history_share * len(rounds), 1, len(rounds) - 1))
    log.info(
        "Learn to Sense trains on the first %s rounds and is scored on %s of the %s later ones",
        f"{split:,}",
        f"{min(settings.fields, len(rounds) - split):,}",
        f"{len(rounds) - split:,}",
    )
    return history_task(settings, _positions(table), rounds[:split], rounds[split:], None, threads)


def _positions(sensors: pd.DataFrame) -> Floats:
    """x and y, and z where every sensor has one and they differ."""
    heights = pd.to_numeric(sensors.get("z", pd.Series([np.nan])), errors="coerce")
    flat = sensors[["x", "y"]].to_numpy(float)
    return flat if heights.isna().any() or heights.nunique() < 2 else np.c_[flat, heights]
