"""What the sensors have read so far: the context for error codes, and the bounds that it shows."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.error_codes import (
    Bounds,
    Usual,
    find_error_codes_long,
    is_listed,
    is_shared,
    judge,
)

_FEWEST_TIES, _TIED_SHARE = 10, 0.025  # the count and share of readings that show a bound
_APPROACH = 0.25  # deviations within which the readings must come to 0 or 100
_SIGNS = np.array([[1.0], [-1.0]])
_NATURAL_EDGES = (0.0, -100.0)  # nothing, and a full percentage, with those signs


class Ranges(NamedTuple):
    """A summary of all believed readings."""

    least: Floats
    """(2, n): each sensor's least reading, and minus its greatest. Infinite before its first."""
    ties: Ints
    """(2, n): how often it has read each."""
    moments: Floats
    """(3): the number of readings, their sum, and the sum of their squares."""

    @classmethod
    def none(cls, sensors: int) -> "Ranges":
        return cls(np.full((2, sensors), np.inf), np.zeros((2, sensors), np.int64), np.zeros(3))

    @property
    def edges(self) -> list[float]:
        """The network's least reading, and minus its greatest."""
        return list(np.minimum.reduce(self.least, axis=1).tolist())

    def after(self, rounds: Floats) -> "Ranges":
        """With more readings (rounds, n). Any that may be a code is left out, to prove nothing."""
        kept = np.where(is_listed(rounds), np.nan, rounds)
        signed, values = kept[:, None] * _SIGNS, kept[np.isfinite(kept)]
        least = np.fmin(self.least, np.fmin.reduce(signed, initial=np.inf))
        ties = self.ties * (least == self.least) + (signed == least).sum(axis=0)
        return Ranges(
            least, ties, self.moments + np.array([len(values), values.sum(), values @ values])
        )

    def error_codes(self, sensors: Ints, values: Floats, last: Floats, bounds: Bounds) -> Bools:
        """Which `values` of these `sensors` are errors. `last` is each sensor's last reading."""
        if not self.moments[0]:
            return find_error_codes_long(values, sensors, bounds)
        low, high = (edges := self.edges)[0], -edges[1]
        errors = (
            is_listed(values) | (values < max(low, bounds[0])) | (values > min(high, bounds[1]))
        )
        if np.count_nonzero(errors):
            values, sensors = values[errors], sensors[errors]
            latest = np.where(is_listed(last[sensors]), np.nan, last[sensors]) * _SIGNS
            own = np.fmin(self.least[:, sensors], latest)
            lows, highs = np.where(np.isinf(own), np.nan, own * _SIGNS)
            usual = Usual(lows, highs, (low, high), int(self.moments[0]))
            errors[errors] = judge(values, is_shared(values, sensors), usual, bounds)
        return errors

    def bounds(self, stated: Bounds) -> Bounds:
        """`stated`, narrowed to where the readings pile up, or stop short of 0 or 100."""
        count, total, squares = self.moments.tolist()
        edges, shown = self.edges, [stated[0], -stated[1]]
        if not count or edges[0] == -edges[1]:
            return stated
        deviation = max(squares / count - (total / count) ** 2, 1e-300) ** 0.5
        for side, (edge, natural) in enumerate(zip(edges, _NATURAL_EDGES, strict=True)):
            ties = self.ties[side][self.least[side] == edge].tolist()
            # One steady sensor makes no pile, unless it is alone.
            pile = sum(ties) - max(ties) * (self.ties.shape[1] > 1)
            fewest = 1 if edge == natural else _FEWEST_TIES
            if pile >= max(fewest, _TIED_SHARE * count):
                shown[side] = max(shown[side], edge)
            elif edges[0] >= 0 and 0 <= edge - natural < _APPROACH * deviation:
                # So many readings would have passed it, were they normal.
                missing = ndtr((natural - _SIGNS[side, 0] * total / count) / deviation)
                if missing >= max(_FEWEST_TIES / count, _TIED_SHARE):
                    shown[side] = max(shown[side], natural)
        if shown[1] == _NATURAL_EDGES[1] and edges[0] >= 0:  # a percentage has both bounds
            shown[0] = max(shown[0], 0.0)
        return shown[0], -shown[1]
