"""From a user's tables and settings to the task that Learn to Sense is trained and scored on."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_FUSED_SENSORS, require_at_most
from motewise._runtime.plugins import UserCode
from motewise._runtime.progress import log
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.readings import held, read_network, read_one_quantity
from motewise.files.sensors import read_sensors, require_positions
from motewise.files.source import Readings, Source
from motewise.sensing.learn_to_sense.settings import SamplerSettings, sized_settings
from motewise.sensing.learn_to_sense.tasks import (
    Task,
    cube_positions,
    field_counts,
    history_task,
    require_room,
    scaled_task,
    synthetic_task,
    usable_rounds,
)
from motewise.streams import generator

FieldMaker = Callable[[Floats, np.random.Generator], ArrayLike]
"""Draws one noiseless field: from positions (n, d) and a generator to its values (n)."""

_SYNTHETIC_NETWORK = ("devices", "dimensions")
_INFERRED_DIMENSIONS, _INFERRING_ROUNDS = 3, 500


@one_thread()
def build_task(
    sensors: Source | None,
    readings: Readings | None,
    given: Mapping[str, Any],
    quick: bool,
    read: ReadOptions | None,
    threads: int | None,
    field: FieldMaker | str | None = None,
) -> Task:
    """Built-in or a user's fields, in the unit cube or on a layout; or a history split in time."""
    settings = sized_settings(given, quick)
    if field is not None and readings is not None:
        raise InputError("give either readings or a field of your own, not both")
    has_network = sensors is not None or readings is not None
    unused = [*_SYNTHETIC_NETWORK * has_network, *["noise"] * (readings is not None)]
    unused += ["active_centres"] * (readings is not None or field is not None)
    if replaced := [name for name in unused if name in given]:
        raise InputError(f"setting {replaced[0]} is for synthetic data, which yours replace")
    table = None
    if readings is not None:
        table, readings = read_network(sensors, readings, read)
    elif sensors is not None:
        table = read_sensors(sensors, read)
        require_positions(table, "Learn to Sense without readings")
    count = settings.devices if table is None else len(table)
    require_at_most(count, MAX_FUSED_SENSORS, "sensors")
    if count < 2:
        raise InputError("Learn to Sense needs at least 2 sensors")
    settings, positions = sized_settings(given, quick, count), _positions(table)
    if readings is not None:
        rounds = held(read_one_quantity(readings)).to_numpy(float)
        return _history_task(settings, positions, usable_rounds(rounds), threads)
    if field is None:
        return synthetic_task(settings, positions)
    positions = cube_positions(settings) if positions is None else positions
    splits = _own_fields(field, positions, settings)
    return scaled_task(settings, positions, splits[0], splits, settings.noise, None, threads)


def _history_task(
    settings: SamplerSettings, positions: Floats | None, rounds: Floats, threads: int | None
) -> Task:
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
    if positions is None:
        log.info("Positions are missing, so sensors that read alike are taken to be near.")
        positions = inferred_positions(rounds[:split])
    return history_task(settings, positions, rounds[:split], rounds[split:], None, threads)


def _positions(sensors: pd.DataFrame | None) -> Floats | None:
    """x and y if every sensor has them, and z where every sensor has one and they differ."""
    if sensors is None or "x" not in sensors or sensors["x"].isna().any():
        return None
    heights = sensors.get("z", pd.Series([np.nan]))
    flat = sensors[["x", "y"]].to_numpy(float)
    return flat if heights.isna().any() or heights.nunique() < 2 else np.c_[flat, heights]


def inferred_positions(history: Floats) -> Floats:
    """Places (n, 3) that lie as far apart as the sensors' readings, (rounds, n), do.

    They are the leading principal components of each reading less its round's mean.
    """
    rounds = pd.DataFrame(history[:: -(-len(history) // _INFERRING_ROUNDS)])
    offsets = rounds.sub(rounds.mean(axis=1), axis=0)
    filled = offsets.fillna(offsets.mean()).fillna(0.0).to_numpy()
    _, sizes, directions = np.linalg.svd(filled, full_matrices=False)
    places = (directions.T * sizes / (sizes[0] or 1.0))[:, :_INFERRED_DIMENSIONS]
    return np.ascontiguousarray(places)


def _own_fields(
    field: FieldMaker | str, positions: Floats, settings: SamplerSettings
) -> list[Floats]:
    """The training, validation and test fields, each drawn from a generator of its own."""
    make: Any = UserCode.read(field).load() if isinstance(field, str) else field
    name = getattr(make, "__name__", "field")

    def draw(purpose: str, number: int) -> Floats:
        try:
            rng = generator(settings.seed, "own field", purpose, number)
            values = np.array(make(positions.copy(), rng), float)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"{name}(positions, rng) failed: {cause}") from error
        if values.shape != (len(positions),) or not np.isfinite(values).all():
            raise InputError(f"{name} must return a finite number for each of the positions")
        return values

    counts = field_counts(settings)
    require_room(max(counts.values()), len(positions))
    return [np.array([draw(use, at) for at in range(count)]) for use, count in counts.items()]
