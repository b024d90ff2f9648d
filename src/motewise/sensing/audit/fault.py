"""What every check returns."""

from typing import Literal, NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints

Kind = Literal["error_code", "spike", "stuck", "step", "drift", "noise", "offset", "silence"]


class Fault(NamedTuple):
    """One episode at one sensor, from round `start` up to round `stop`."""

    sensor: int
    kind: Kind
    start: int
    stop: int
    size: float
    """In the quantity's unit. For a code or a stuck run it is the value read."""
    doubtful: bool = False
    """The place itself may well have changed so."""


def runs(marked: Bools) -> tuple[Ints, Ints]:
    """The starts and stops of the marked stretches of one series."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return edges[::2], edges[1::2]


def quantile(values: Array, share: float = 0.5) -> Floats:
    """A quantile along the last axis without the gaps; NaN, with no warning, where all is gap."""
    ordered = np.sort(values, axis=-1)
    place = share * np.maximum(np.isfinite(values).sum(axis=-1, keepdims=True) - 1, 0)
    below, above = (
        np.take_along_axis(ordered, side(place).astype(np.int64), -1)
        for side in (np.floor, np.ceil)
    )
    return np.asarray(below + place % 1 * (above - below))[..., 0]


def in_blocks(series: Array, width: int) -> Floats:
    """(series, blocks, width), with gaps after the end."""
    padded = np.pad(series, ((0, 0), (0, -series.shape[1] % width)), constant_values=np.nan)
    return padded.reshape(len(series), -1, width)
