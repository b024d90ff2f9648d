"""What a center needs of an engine that the engine does not yet offer."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.engine import Engine

FLAGS = ("stuck", "wild", "silent")


def placed(positions: Floats, rooms: Ints) -> Floats:
    """Stand-ins for unknown positions, and rooms laid apart."""
    guesses = np.random.default_rng(0).random((len(positions), 2)) - 0.5
    return np.where(np.isnan(positions[:, :2]), guesses, positions[:, :2]) + rooms[:, None]


def ask(
    engines: list[Engine],
    count: int,
    available: Bools,
    errors: list[float | None] | None,
    importance: Floats,
    urgent: Bools,
) -> Ints:
    """The first quantity's polls."""
    return engines[0].ask(count, available, errors[0] if errors else None)
