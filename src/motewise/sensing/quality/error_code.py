"""Error codes: values that are no measurement.

A value is an error if it lies well outside its quantity's range, or if it is a known code and lies
far from its sensor's ordinary readings. That is decided as the readings enter, by the table of
quantities in `motewise.readings`, so that a code never reaches a mean. An unbroken run of rounds
with codes is one fault.
"""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.quality.fault import Fault, runs


def find_codes(codes: Floats) -> Iterator[Fault]:
    """`codes` holds the code that was sent in each round, and NaN where there was none."""
    for sensor, row in enumerate(codes):
        for start, stop in runs(~np.isnan(row)):
            yield Fault(sensor, "error_code", start, stop, row[start])
