"""What is remembered of the wild sensors, whose readings are kept from the filter."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.faults


class Outliers(NamedTuple):
    """One entry a sensor of a patch; 0 for those that are not wild."""

    offset: Floats
    """Its last reading less the field, in scaled units."""
    trust: Floats
    """The share of that which it is expected to show again: 1 once a reading confirms it."""
    streak: Floats
    """How many readings in a row have shown about that offset."""
    recheck: Floats
    """The variance that one more poll, of it or of a neighbour, would settle."""
    changes: Floats
    """The variance of its offset's recent changes, for one round."""
    age: Floats
    """Rounds since its last reading."""
    reading: Floats
    """That reading."""

    @classmethod
    def none(cls, count: int) -> "Outliers":
        return cls(*np.zeros((len(cls._fields), count)))

    def margin(self) -> Floats:
        """Half the 95% interval of each offset."""
        return TUNING.adaptation.first_width * np.sqrt(self.changes * self.age)

    def worth_a_poll(self) -> Floats:
        """The variance that a poll would settle. No offset counts as over the whole range."""
        square = np.minimum(self.offset**2, 1)
        relapse = _RULES.relapse * square / np.maximum(self.streak, 1) ** 2
        # One poll would show whether all the twins have recovered.
        twins = (self.reading[:, None] == self.reading).sum(axis=1)
        relapse *= np.where(self.streak <= _RULES.brief_streak, np.maximum(twins, 1), 1)
        drift = (np.minimum(self.changes, square) * (self.streak > 2) + relapse) * (self.age + 1)
        return np.asarray(self.recheck + self.trust * ((1 - self.trust) * square / 4 + drift))

    def after(
        self, readings: Floats, offsets: Floats, believed: Bools, neighbours: Ints
    ) -> "Outliers | None":
        """After a round's `readings`, which lie `offsets` from the field; None if all is well."""
        was_wild, wild = self.offset != 0, np.isfinite(readings) & ~believed
        # Sensors that have just failed with one and the same value also recover together.
        twins = np.isin(self.reading, self.reading[was_wild & believed])
        kept = ~(believed | twins & ~wild & (self.streak <= _RULES.brief_streak))
        offset = np.where(wild, offsets, self.offset * kept)
        # A change that goes on growing confirms itself too.
        grows = (offset * self.offset > self.offset**2) & (self.streak > 1)
        agrees = alike(offset, self.offset) | grows
        streak = np.where(wild, 1 + agrees * self.streak, self.streak * kept)
        # An offset that nothing confirms is soon forgotten, and a huge one is not believed at all.
        trust = np.where(streak > 1, 1, np.where(wild, np.abs(offset) < 1, self.trust) / 2) * kept
        recheck = self.recheck * np.isnan(readings)
        for sensor in np.flatnonzero(wild & ~was_wild):
            near = [sensor, *neighbours[sensor, :1]]
            recheck[near] = _RULES.recheck_share * min(offset[sensor] ** 2, 1)
        if not (offset.any() or recheck.any()):
            return None
        change = (offset - self.offset) ** 2 * was_wild / (self.age + 1)
        fading = _RULES.change_memory * self.changes
        changes = np.where(wild, np.maximum(fading, change), self.changes * kept)
        reading = np.where(wild, readings, self.reading * kept)
        return Outliers(offset, trust, streak, recheck, changes, (self.age + 1) * ~wild, reading)


def alike(moved: Floats, size: Floats | float) -> Bools:
    """Whether each has `moved` the same way as `size`, and about as far."""
    least, most = _RULES.alike
    return (moved * size > least * size**2) & (np.abs(moved) < most * np.abs(size))
