"""Each kind of quantity on the scale that the estimators work on, and back again.

The estimators know nothing of a quantity but the series that its scale gives them.
"""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import listed
from motewise._runtime.progress import log
from motewise.readings.kinds import TURN, from_levels, to_levels
from motewise.readings.quantities import Kind, column_for, title_of
from motewise.readings.rounds import Rounds
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.quality.fault import moves_of, resolution_of
from motewise.sensing.quality.silence import find_silences

_BLOCK = 1_000_000
"""Cells that are looked through at once."""


class Level:
    """A level has unit variance, on square roots if it is skewed like dust."""

    def __init__(self, rounds: Rounds) -> None:
        self.rounds, self.known, kind = rounds, rounds.values.copy(), rounds.quantity.kind
        # A value that was logged on change is not held through a silence that is a fault.
        if rounds.on_change and kind != Kind.STATE:
            for silence in find_silences(rounds.frame.notna().to_numpy().T):
                self.known[silence.start : silence.stop, silence.sensor] = np.nan
        levels = to_levels(self.known, kind)
        # A counter with no two readings in a row has shown no increment.
        levels = np.zeros_like(levels) if np.isnan(levels).all() else levels
        skewed = np.nanmin(levels) >= 0 and np.nanstd(levels) > np.nanmean(levels) / 2
        # Roots would bias a sum.
        summed = kind in (Kind.TOTAL, Kind.COUNTER)
        self.roots = skewed and not summed
        self.warped = np.sqrt(levels) if self.roots else levels
        self.mean, self.deviation = np.nanmean(self.warped), np.nanstd(self.warped) or 1.0
        self.loss = self.deviation / self.mean if self.roots else 0.0, summed
        """This quantity's entries in `Losses`."""

    def inward(self) -> Floats:
        """The good readings (sensors, rounds) on this scale."""
        return np.asarray((self.warped.T - self.mean) / self.deviation)

    def outward(self, working: Array) -> Floats:
        """Mean, low and high (3, rounds, sensors) in the quantity's own unit."""
        warped = working.astype(float) * self.deviation + self.mean
        return np.asarray(warped.clip(0) ** 2 if self.roots else warped)

    def bounds(self) -> tuple[float, float]:
        """The quantity's range, narrowed to what the readings show."""
        ranges = Ranges.none(self.known.shape[1])
        for block in np.array_split(self.known, self.known.size // _BLOCK + 1):
            ranges = ranges.after(block)
        return ranges.bounds(self.rounds.quantity.range)

    def completed(self, working: Array, sensors: pd.DataFrame) -> list[pd.DataFrame]:
        """`Filled`'s mean, low, high and filled, from the `working` estimates."""
        rounds, gaps, bounds = self.rounds, np.isnan(self.known), self.bounds()
        name, unheard = rounds.quantity.name, np.flatnonzero(gaps.all(axis=0))
        cells = np.where(gaps, self.outward(working).clip(*bounds), self.known)
        if codes := (rounds.codes & gaps).sum():
            log.warning(f"Error codes in {name}, taken for gaps: {codes:,}.")
        if rounds.record and rounds.record.devices.shape[1] > 1:
            # The source describes a fleet, whose devices do not all measure the same things.
            cells[..., unheard] = np.nan
        elif len(unheard):
            log.warning(
                f"No good reading of {name} from {listed(rounds.frame.columns[unheard])}: filled "
                "from the other sensors alone, with wide intervals."
            )
        held = rounds.frame.isna().to_numpy() & ~gaps
        if held.any() and rounds.quantity.kind != Kind.STATE:
            band = column_for(sensors, "deadband", name)
            band = np.where(np.isnan(band), resolution_of(moves_of(self.known.T)), band)
            cells[1:, held] = np.clip([cells[0] - band, cells[0] + band], *bounds)[:, held]
        parts = *cells, (gaps | held) & np.isfinite(cells[0])
        return [rounds.like(part).rename_axis(columns=title_of(rounds.quantity)) for part in parts]


class _Angle(Level):
    """An angle is unwrapped. Its interval runs on past north, so that it holds the estimate."""

    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def outward(self, working: Array) -> Floats:
        ends = super().outward(working)
        return np.asarray(ends[0] % TURN + (ends - ends[0]).clip(-TURN / 2, TURN / 2))


class _Counter(Level):
    """A counter's increments are estimated, and share out what it gained across the gap.

    Their errors are taken to add up from the reading on either side, unless a reset lies between.
    """

    def outward(self, working: Array) -> Floats:
        mean, low, high = super().outward(working)
        estimated = np.isnan(self.warped)
        mean = from_levels(np.where(estimated, mean, self.warped), self.known, Kind.COUNTER)
        mean = np.where(np.isnan(mean), np.nanmean(self.known), mean)  # a meter never read
        doubt = np.cumsum(estimated * (high - low) / 2, axis=0)
        before, after = _sides(self.known)
        start, end = _sides(np.where(np.isnan(self.known), np.nan, doubt))
        reset = after < before
        with np.errstate(divide="ignore"):
            precision = np.nansum(np.array([doubt - start, end - doubt]) ** -2.0, axis=0)
            width = np.nan_to_num(precision**-0.5, posinf=np.nanmax(self.known))
        low = np.where(reset, 0, np.fmax(mean - width, before))
        high = np.where(reset, mean + doubt - start, np.fmin(mean + width, after))
        return np.array([mean, low, high])


class _State(Level):
    """A state stays as it was last seen. Its interval holds every state that any sensor had."""

    def outward(self, working: Array) -> Floats:
        states = pd.Series(self.known.ravel())
        held = pd.DataFrame(self.known).ffill().bfill().fillna(states.mode()[0])
        return np.array(np.broadcast_arrays(held, states.min(), states.max()))


def scale_of(rounds: Rounds) -> Level:
    """The scale that suits a quantity's kind."""
    scales = {Kind.ANGLE: _Angle, Kind.COUNTER: _Counter, Kind.STATE: _State}
    return scales.get(rounds.quantity.kind, Level)(rounds)


def _sides(values: Floats) -> tuple[Floats, Floats]:
    """The last value up to each round, and the next from it on."""
    frame = pd.DataFrame(values)
    return frame.ffill().to_numpy(), frame.bfill().to_numpy()
