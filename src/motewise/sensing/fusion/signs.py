"""Whether the quantity stops at zero, as rain and counts do."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats

_FEWEST_ZEROS, _LEAST_SHARE = 10, 0.05


class Signs(NamedTuple):
    """How many readings so far were below, at and above zero."""

    negative: int = 0
    zero: int = 0
    positive: int = 0

    def after(self, readings: Floats) -> "Signs":
        """With more readings, of any shape; NaN is none."""
        return Signs(
            self.negative + int(np.count_nonzero(readings < 0)),
            self.zero + int(np.count_nonzero(readings == 0)),
            self.positive + int(np.count_nonzero(readings > 0)),
        )

    @property
    def floor(self) -> float:
        """Zero if readings pile up there and none was lower. A mild autumn is no such sign."""
        piled = self.zero >= max(_FEWEST_ZEROS, _LEAST_SHARE * self.positive)
        return 0.0 if piled and not self.negative else -np.inf
