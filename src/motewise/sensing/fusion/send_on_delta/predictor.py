"""The forecast that a device and the center share, in whole numbers that C repeats exactly.

At a report the device sends its value v, its band b, three slopes s and a gain g. Until the next,

    forecast(age) = v + b * sum_k s_k * PATHS[age, k] + g * (cycle(now) - cycle(then))

and the device reports again when its reading is b * 40 / (40 + age) or further from that. The band
narrows because a small error that lasts costs more than the report that ends it. A report holds
all of these, so it mends any loss. The device picks the slopes and the gain with a small network,
from running means of its own readings. The center never needs those.

Where reports get lost and nothing says which, the center may still hold the report before the last.
So the device also sends when the center's expected squared error reaches the band's square. With
`odds` reports arriving for each that is lost, that is miss^2 + (miss of the earlier one)^2 / odds.

Every quotient is cut toward zero, as in C, and no product passes 2**31. The numbers are held in
floats, which are exact at that size and can be NaN.
"""

import struct
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.compiling import jitable, kernel

ONE, WEIGHT_ONE = 1024, 256
"""The number that stands for 1 among slopes and means, and among weights and paths."""

LARGEST_VALUE, LARGEST_BAND, LARGEST_KNOT = 2**29, 2**16 - 1, 2**20
LARGEST_WEIGHT, LARGEST_HIDDEN, LARGEST_SHORT = 2**11, 2**14, 2**15 - 1

_DAMPING = np.array([0.0, 0.6, 0.93])
_STEPS = _DAMPING ** np.arange(24)[:, None] * (1 - 0.8 * _DAMPING)
PATHS = np.rint(WEIGHT_ONE * np.vstack([np.zeros(3), _STEPS.cumsum(axis=0)]))
"""(ages, 3): how far a unit of each slope has led. The last age stands for all later ones."""

HALVING_AGE, NARROWEST_AGE = 40, 100
"""The rounds of silence after which a band has halved, and after which it narrows no more."""

LARGEST_MISS = 16
"""In bands. It keeps a square within 32 bits."""

KNOTS = 24
SPANS = np.array([1.0, 1, 1, 4, 12, 32, 2, 4, 1, 4, 24, 16])
"""The rounds that each running mean spans. The first `SIGNED` turn over with the readings."""

SIGNED, GAIN = 9, len(SPANS)
"""After the running means comes the share of the cycle that the readings have shown."""

MEANS = GAIN + 1
FIRST_GAIN, GAIN_SPAN = 700, 50
REPORT = struct.Struct("<iH4h")
"""A report on the air: the value, the band, the three slopes and the gain."""

SHORT_BYTES, SLOPE_STEP, FIELD_BITS = 11, 16, 10
"""The short report fits US915's slowest rate. After the value and the band, it has four signed
fields of so many bits, lowest first: the slopes in so many steps, and the gain."""

LARGEST_FIELD = 2 ** (FIELD_BITS - 1) - 1


def read_report(payload: object) -> tuple[int, ...] | None:
    """The six numbers of `REPORT` from either form of report; None if it is neither.

    >>> read_report(bytes.fromhex("0A000000 0500 FF0B000001"))
    (10, 5, -16, 32, 0, 4)
    """
    if not isinstance(payload, bytes | bytearray) or len(payload) not in (SHORT_BYTES, REPORT.size):
        return None
    value, band, *forecast = REPORT.unpack(payload.ljust(REPORT.size))
    if len(payload) == SHORT_BYTES:
        bits, sign = int.from_bytes(payload[6:], "little"), LARGEST_FIELD + 1
        fields = (((bits >> FIELD_BITS * k) + sign) % (2 * sign) - sign for k in range(4))
        forecast = [one * (SLOPE_STEP if k < 3 else 1) for k, one in enumerate(fields)]
    return (value, band, *forecast) if band else None


class Predictor(NamedTuple):
    """What the devices of one quantity run. Readings are counted in whole `unit`s."""

    unit: float
    step: float
    origin: float
    """Round r is at `origin + r * step` seconds after 1970."""
    period: int
    """Rounds in the cycle, which is a day or a year; 1 where there is none."""
    cycle: Floats
    """(n, 24): each sensor's usual departure at each knot of the cycle."""
    limits: Floats
    """(n, 2): a reading that crosses one is always reported."""
    hidden: Floats
    output: Floats
    """The network's two layers, as in `perceptron.Weights`."""

    def rounds(self, times: Floats) -> Floats:
        return np.asarray(np.rint((times - self.origin) / self.step))

    def counts(self, values: Floats) -> Floats:
        return np.asarray(np.clip(np.rint(values / self.unit), -LARGEST_VALUE, LARGEST_VALUE))

    def bands(self, deadbands: Floats) -> Floats:
        return np.asarray(np.clip(np.rint(deadbands / self.unit), 1, LARGEST_BAND))

    def beats(self, heartbeats: Floats) -> Floats:
        return np.asarray(np.ceil(np.round(heartbeats / self.step, 6)))

    def cycle_at(self, rounds: Floats) -> Floats:
        """The cycle, straight between its knots. `rounds` is (..., 1) or (..., n)."""
        place = (
            np.nan_to_num(rounds).astype(np.int64) % self.period * KNOTS * WEIGHT_ONE // self.period
        )
        (knot, part), rows = np.divmod(place, WEIGHT_ONE), np.arange(len(self.cycle))
        before, after = self.cycle[rows, knot], self.cycle[rows, (knot + 1) % KNOTS]
        return np.asarray(before + np.trunc((after - before) * part / WEIGHT_ONE))

    @property
    def cycle_steps(self) -> Floats:
        """(n): the cycle's RMS change in a round."""
        changes = self.cycle - np.roll(self.cycle, 1, axis=1)
        return np.asarray(np.rint(np.sqrt((changes**2).mean(axis=1)) * min(KNOTS / self.period, 4)))


@jitable
def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)


@jitable
def _in_bands(change: float, band: float, most: float) -> float:
    return float(np.trunc(_within(change, most * band) * ONE / band))


@jitable
def _band(report: Floats, now: float, cycle: float) -> tuple[float, float]:
    """The middle and half-width that a report gives the round `now`."""
    age, ahead = now - report[6], 0.0
    waited = int(min(age, NARROWEST_AGE)) if age > 0 else 0
    for k in range(3):
        ahead += report[2 + k] * PATHS[min(waited, len(PATHS) - 1), k]
    ahead = _within(np.trunc(ahead / WEIGHT_ONE), LARGEST_SHORT)
    turned = np.trunc((cycle - report[7]) * report[5] / WEIGHT_ONE)
    half = 1 + np.trunc((report[1] - 1) * HALVING_AGE / (HALVING_AGE + waited))
    return report[0] + np.trunc(ahead * report[1] / ONE) + turned, half


@kernel(allocates=False)
def run_predictors(
    readings: Floats, rounds: Floats, cycle: Floats, constants: Floats, hidden: Floats,
    output: Floats, reports: Floats, earlier: Floats, heard: Floats, means: Floats, work: Floats,
    lost: Bools, ack: bool, odds: float,
    sent: Bools, middle: Floats, half: Floats, shown: Floats, noted: Floats,
) -> None:  # fmt: skip
    """Run the devices on `readings` (rounds, n), as `firmware/templates/predictor.c` does.

    `cycle` (3, rounds, n) is that of the round before, this round and the next. A sensor's
    `constants` are its wanted band, heartbeat, cycle step and two limits. Its row of `reports` is
    the last report's six numbers, its round, the cycle then, and the latest reading. `earlier` is
    the report before that, and `heard` the last that was not `lost`, which `middle` and `half`
    follow. These and `means` are updated. `shown` and `noted` get the report and the means after
    each round.
    """
    units = hidden.shape[1]
    for i in range(readings.shape[1]):
        report, mean, wanted = reports[i], means[i], constants[i, 0]
        for t in range(len(readings)):
            reading, age = readings[t, i], rounds[t] - report[6]
            middle[t, i], half[t, i] = _band(heard[i], rounds[t], cycle[1, t, i])
            if not np.isnan(reading):
                change = 0.0 if np.isnan(report[8]) else _in_bands(reading - report[8], wanted, 7)
                mild, report[8] = _within(change, 2 * ONE), reading
                usual = _in_bands(cycle[1, t, i] - cycle[0, t, i], wanted, 3)
                coming = _in_bands(cycle[2, t, i] - cycle[1, t, i], wanted, 3)
                power = np.trunc(_in_bands(constants[i, 2], wanted, 3) ** 2 / ONE) + 10
                expected = np.trunc(mean[GAIN] * usual / ONE)
                work[0], work[1], work[2], work[3] = mild, mean[0], mean[1], 2 * mild
                work[4], work[5], work[6] = 3 * mild, 4 * change, np.trunc((change - mild) / 2)
                work[7], work[8] = 2 * expected, 2 * np.trunc(mean[GAIN] * coming / ONE)
                work[9] = work[10] = 2 * abs(mild)
                work[11] = ONE * np.sign(mild * mean[0])
                for k in range(GAIN):
                    mean[k] += np.trunc((work[k] - mean[k]) / SPANS[k])
                gain = mean[GAIN] + np.trunc((mild - expected) * usual / (GAIN_SPAN * power))
                mean[GAIN] = ONE + _within(gain - ONE, ONE)
                low, high = constants[i, 3], constants[i, 4]
                crossed = (reading < low) != (report[0] < low)
                crossed |= (reading > high) != (report[0] > high)
                forecast, band = _band(report, rounds[t], cycle[1, t, i])
                calm = abs(reading - forecast) < band and 0 <= age < constants[i, 1]
                if calm and odds:
                    stale = reading - _band(earlier[i], rounds[t], cycle[1, t, i])[0]
                    risk = np.trunc(_in_bands(stale, band, LARGEST_MISS) ** 2 / odds)
                    calm = _in_bands(reading - forecast, band, 1) ** 2 + risk < ONE * ONE
                    calm &= not np.isnan(stale)  # a first report is sent twice
                sent[t, i] = crossed or not calm
            if sent[t, i]:
                for k in range(len(report)):
                    earlier[i, k] = report[k]
                for j in range(units + MEANS):
                    work[j] = mean[j - units] if j >= units else hidden[MEANS, j] * ONE
                    if j < units:
                        for k in range(MEANS):
                            work[j] += hidden[k, j] * mean[k]
                        work[j] = min(max(np.trunc(work[j] / WEIGHT_ONE), 0), LARGEST_HIDDEN)
                for j in range(4):
                    total = output[units + MEANS, j] * ONE
                    for k in range(units + MEANS):
                        total += output[k, j] * work[k]
                    report[2 + j] = _within(np.trunc(total / WEIGHT_ONE), LARGEST_SHORT)
                gain = np.trunc(report[5] * mean[GAIN] / (ONE * ONE // WEIGHT_ONE))
                report[5] = _within(gain, LARGEST_FIELD)
                for j in range(2, 5):
                    steps = np.trunc(report[j] / SLOPE_STEP)
                    report[j] = SLOPE_STEP * _within(steps, LARGEST_FIELD)
                report[0], report[1], report[6] = reading, wanted, rounds[t]
                report[7] = cycle[1, t, i]
            for k in range(6):
                shown[t, i, k] = report[k]
            if sent[t, i] and not lost[t, i]:
                for k in range(len(report)):
                    heard[i, k] = report[k]
            elif sent[t, i] and ack:
                report[0] = report[8] = np.nan
            for k in range(noted.shape[2]):
                noted[t, i, k] = mean[k]
