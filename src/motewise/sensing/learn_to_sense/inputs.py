"""From a user's tables and settings to the task that Learn to Sense is trained and scored on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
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
from motewise.files.readings import only_quantity, read_rounds
from motewise.files.sensors import read_sensors, require_positions
from motewise.files.source import Readings, Source
from motewise.sensing.learn_to_sense import tasks
from motewise.sensing.learn_to_sense.settings import SamplerSettings, sized_settings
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
    field: FieldMaker | str | None,
    quick: bool = False,
    read: ReadOptions | None = None,
    threads: int | None = None,
) -> tasks.Task:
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
        table, quantities = read_rounds(sensors, readings, read)
        history = only_quantity(quantities)
    elif sensors is not None:
        table = read_sensors(sensors, read)
        require_positions(table, "Learn to Sense without readings")
    count = settings.devices if table is None else len(table)
    require_at_most(count, MAX_FUSED_SENSORS, "sensors")
    if count < 2:
        raise InputError("Learn to Sense needs at least 2 sensors")
    settings, positions = sized_settings(given, quick, count), _positions(table)
    if field is not None:
        positions = tasks.cube_positions(settings) if positions is None else positions
        splits = _own_fields(field, positions, settings)
        return tasks.scaled_task(
            settings, positions, splits[0], splits, settings.noise, None, threads
        )
    if readings is None:
        return tasks.synthetic_task(settings, positions, None, threads)
    rounds = tasks.usable_rounds(history.held().to_numpy(float))
    if len(rounds) < 2:
        raise InputError(
            f"the readings have {len(rounds)} round(s) with two sensors or more; Learn to Sense "
            "needs at least one to train on and a later one to score on"
        )
    split = int(np.clip(settings.history_share * len(rounds), 1, len(rounds) - 1))
    later = len(rounds) - split
    log.info(
        f"Learn to Sense trains on the first {split:,} rounds and is scored on "
        f"{min(settings.fields, later):,} of the {later:,} later ones"
    )
    if positions is None:
        log.info("Positions are missing, so sensors that read alike are taken to be near.")
        positions = inferred_positions(rounds[:split])
    return tasks.history_task(settings, positions, rounds[:split], rounds[split:], None, threads)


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
        rng = generator(settings.seed, "own field", purpose, number)
        with failures_of(f"{name}(positions, rng)"):
            values = np.array(make(positions.copy(), rng), float)
        if values.shape != (len(positions),) or not np.isfinite(values).all():
            raise InputError(f"{name} must return a finite number for each of the positions")
        return values

    counts = tasks.field_counts(settings, len(positions))
    return [np.array([draw(use, at) for at in range(count)]) for use, count in counts.items()]


@contextmanager
def failures_of(call: str, where: str = "") -> Iterator[None]:
    """A block that runs a user's code, and names the `call` if that raises."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{call} failed{where}: {type(error).__name__}: {error}") from error
