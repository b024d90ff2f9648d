"""Counters, angles and states in a center, whose engine knows only levels.

- A counter's level is its rate since the sensor's previous reading. Its estimate is its last
  reading plus what those rates add up to. One that goes down has sent an impossible rate, and
  counts on from its new reading.
- An angle is given whole turns until it lies beside the others. Its estimate is wrapped again, and
  its interval runs on past north, so that it holds the estimate.
- A state stays as it was last read. Until it is read again, its interval holds every state seen.
"""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise.readings.error_codes import find_error_codes
from motewise.readings.kinds import TURN, to_levels
from motewise.readings.quantities import Kind, Quantity

UNMAPPED = (Kind.COUNTER, Kind.STATE)
"""These have no value between the sensors."""


def past_levels(quantity: Quantity, times: Floats, values: Floats) -> Floats:
    """The levels of a history (rounds, n). Error codes stay as they are, or become negative."""
    if quantity.kind == Kind.ANGLE:
        return unwrapped(values)
    if quantity.kind != Kind.COUNTER or not len(times):
        return values
    good = np.where(codes := find_error_codes(values, quantity.range), np.nan, values)
    when = np.where(np.isnan(good), np.nan, times[:, None])
    gained, waited = (pd.DataFrame(part).ffill().diff().to_numpy() for part in (good, when))
    return np.where(codes, -1, gained / np.where(waited > 0, waited, np.nan))


def unwrapped(angles: Floats, near: float = np.nan) -> Floats:
    """Angles (rounds, n) beside each other, and as `near` to a level as whole turns bring them."""
    levels = to_levels(np.where(np.abs(angles) > TURN, np.nan, angles), Kind.ANGLE)
    if np.isfinite(levels + near).any():
        levels += TURN * np.round((near - np.nanmean(levels)) / TURN)
    return levels


def wrapped(summary: Floats) -> Floats:
    """A mean, low and high (3, n) of unwrapped angles."""
    return np.asarray(summary[0] % TURN + (summary - summary[0]).clip(-TURN / 2, TURN / 2))
