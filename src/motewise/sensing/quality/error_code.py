"""Error codes: values that are no measurement.

A value is an error if it lies well outside its quantity's range, or if it is a known code and lies
far from its sensor's ordinary readings. That is decided as the readings enter, by the table of
quantities in `motewise.readings`, so that a code never reaches a mean. An unbroken run of rounds
with codes is one fault.
"""

from collections.abc import Iterator

from motewise.readings.rounds import Rounds
from motewise.sensing.quality.fault import Fault, runs


def find_codes(rounds: Rounds) -> Iterator[Fault]:
    sent = rounds.sent.to_numpy()
    for sensor, row in enumerate(rounds.codes.T):
        for start, stop in runs(row):
            yield Fault(sensor, "error_code", start, stop, sent[start, sensor])
