"""Learning from the ACK alone, in integers of 32 bits that a microcontroller repeats exactly."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from motewise._runtime.arrays import Bools, Complexes, Ints, Streams
from motewise._runtime.compiling import jitable
from motewise._runtime.settings import Settings
from motewise.alarm.contract import Setup
from motewise.streams import next_below

# Fixed-point units: a penalty of HALVING halves an option's weight, a chance of 1 is CERTAIN,
# a miss rate of 1 is ALWAYS, and a full age or a gain of 1 is WHOLE.
HALVING, CERTAIN, ALWAYS, WHOLE = 1 << 11, 1 << 12, 1 << 24, 1 << 8
RECENT_ALARMS, USUAL_ALARMS, FIRST_MISSES = 256, 2048, ALWAYS // 5
AGE_A_MISS = 4
_NAT = HALVING / math.log(2)


class AdaptiveSettings(Settings):
    """The learner that hears only its ACKs."""

    first_step: float = Field(0.46, ge=0, le=4)
    """The learning rate at a device's first alarm."""
    last_step: float = Field(0.22, ge=0, le=4)
    """The learning rate once it has settled."""
    settling_age: int = Field(6300, ge=1, le=60_000)
    """The age at which a device has settled. An ACK adds 1, and a miss, which tells more, 4."""
    sharpening: float = Field(3.7, ge=1, le=16)
    """The factor by which the softmax's temperature falls as it settles."""
    damping: float = Field(0.72, ge=0.1, le=8)
    """A step is divided by this plus the chosen option's chance, so rare options learn faster."""
    channel_liking: float = Field(1.8, ge=0, le=10)
    """The head start of a device's own channel, as a logit."""
    silence_liking: float = Field(1.0, ge=0, le=10)
    """The head start of silence, as a logit."""
    silence_drift: float = Field(0.00093, ge=0, le=0.01)
    """What silence gains at each alarm of a young device, which leaves room for others to learn."""
    silence_step: float = Field(0.7, ge=0, le=2)
    """The learning rate of silence, as a share of the channels'."""
    forgetting: float = Field(0.00022, ge=0, le=0.005)
    """The share of its logits that a young device forgets at each alarm, to leave poor optima."""
    rarest_logit: float = Field(9.5, gt=0, le=11)
    """No option falls further behind the best, so each is still tried now and then."""


class Tuning(NamedTuple):
    """The settings in fixed point."""

    first_step: int
    last_step: int
    settling_age: int
    extra_gain: int
    damping: int
    channel_liking: int
    silence_liking: int
    silence_drift: int
    silence_step: int
    forgetting: int
    largest_penalty: int


class Adaptive(NamedTuple):
    """REINFORCE on a softmax over the single channels and silence, from the shared ACK alone.

    With P = softmax(gain logits) and b the recent share of ACKs, each option's logit moves by

        step (ack - b) (chosen - P[option]) / (P[chosen] + damping).

    A device starts with a liking for silence and for one channel, given by its own number. The
    gain grows as it ages, and a sudden rise in misses makes it young again. Each slot learns apart.

    Parameters: the `adaptive` settings (`AdaptiveSettings`).

    Reference: R. J. Williams, "Simple statistical gradient-following algorithms for connectionist
    reinforcement learning", 1992.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="adaptive", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.85)
    True
    """

    streams: Streams
    penalties: NDArray[np.uint16]  # (devices, slots, channels + 1): the best is 0; silence is last
    ages: NDArray[np.uint16]  # (devices, slots)
    recent_misses: NDArray[np.uint32]  # (devices, slots): the baseline
    usual_misses: NDArray[np.uint32]  # (devices, slots)
    has_sent: Bools  # (devices,): in this alarm
    weights: Ints  # (channels + 1,): scratch
    tuning: Tuning

    @classmethod
    def create(cls, setup: Setup) -> "Adaptive":
        options: AdaptiveSettings = setup.options
        tuning = Tuning(
            round(options.first_step * _NAT),
            round(options.last_step * _NAT),
            options.settling_age,
            round((options.sharpening - 1) * WHOLE),
            round(options.damping * CERTAIN),
            round(options.channel_liking * _NAT),
            round(options.silence_liking * _NAT),
            round(options.silence_drift * _NAT * WHOLE),
            round(options.silence_step * WHOLE),
            round(options.forgetting * ALWAYS / WHOLE),
            round(options.rarest_logit * _NAT),
        )
        return cls.untrained(setup.streams, setup.channels, setup.slots, tuning)

    @classmethod
    def untrained(cls, streams: Streams, channels: int, slots: int, tuning: Tuning) -> "Adaptive":
        shape, numbers = (len(streams), slots), np.arange(len(streams))
        likings = np.zeros((*shape, channels + 1), np.uint16)
        likings[..., -1] = tuning.silence_liking
        for slot in range(slots):  # those who share a channel part in the next slot
            own = (numbers + slot * (numbers // channels)) % channels
            likings[numbers, slot, own] = tuning.channel_liking
        return cls(
            streams,
            likings.max() - likings,
            np.zeros(shape, np.uint16),
            np.full(shape, FIRST_MISSES, np.uint32),
            np.full(shape, FIRST_MISSES, np.uint32),
            np.zeros(len(streams), np.bool_),
            np.zeros(channels + 1, np.int64),
            tuning,
        )

    def pilot(self, device: int) -> int:
        return 0

    def act(self, device: int, slot: int, context: Complexes) -> int:
        if slot == 0:
            self.has_sent[device] = False
        draw = next_below(self.streams, device, _weigh(self, device, slot))
        channel, channels = 0, len(self.weights) - 1
        for option in range(channels):
            draw -= self.weights[option]
            channel += int(draw >= 0)
        return 1 << channel & (1 << channels) - 1

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        _reinforce(self, device, slot, pattern, ack)
        _track_misses(self, device, slot, ack)
        self.has_sent[device] |= pattern != 0


@jitable
def _whole(number: np.integer) -> int:
    """Widens a stored number, in compiled code as in plain Python."""
    return int(np.int64(number))


@jitable
def _maturity(self: Adaptive, device: int, slot: int) -> int:
    return _whole(self.ages[device, slot]) * WHOLE // self.tuning.settling_age


@jitable
def _gain(self: Adaptive, maturity: int) -> int:
    """The inverse temperature, which grows with the fourth power of the age."""
    square = maturity * maturity // WHOLE
    return WHOLE + self.tuning.extra_gain * (square * square // WHOLE) // WHOLE


@jitable
def _weigh(self: Adaptive, device: int, slot: int) -> int:
    """Fill `weights` with powers of 2, joined by straight lines; return their sum."""
    gain, total, silence = _gain(self, _maturity(self, device, slot)), 0, len(self.weights) - 1
    for option in range(silence + 1):
        penalty = _whole(self.penalties[device, slot, option]) * gain // WHOLE
        penalty = min(penalty, self.tuning.largest_penalty)
        self.weights[option] = (32 * HALVING - 16 * (penalty % HALVING)) >> penalty // HALVING
        total += self.weights[option]
    # Given several slots, every device sends at least once, so a lone one always gets through.
    if 0 < slot == self.ages.shape[1] - 1 and not self.has_sent[device]:
        total -= self.weights[silence]
        self.weights[silence] = 0
    return total


@jitable
def _reinforce(self: Adaptive, device: int, slot: int, pattern: int, ack: bool) -> None:
    tuning, weights, silence = self.tuning, self.weights, len(self.weights) - 1
    total, maturity = _weigh(self, device, slot), _maturity(self, device, slot)
    chosen = silence
    for channel in range(silence):
        chosen = channel if pattern == 1 << channel else chosen
    baseline = _whole(self.recent_misses[device, slot]) // (ALWAYS // CERTAIN)
    surprise = baseline if ack else CERTAIN - baseline
    step = (tuning.first_step * (WHOLE - maturity) + tuning.last_step * maturity) // WHOLE
    step = step * surprise // (weights[chosen] * CERTAIN // total + tuning.damping)

    for option in range(silence + 1):  # from here on, `weights` holds the new penalties
        chance = weights[option] * CERTAIN // total
        share = CERTAIN - chance if option == chosen else chance
        share = share * tuning.silence_step // WHOLE if option == silence else share
        change = (step * share + CERTAIN // 2) // CERTAIN
        penalty = _whole(self.penalties[device, slot, option])
        penalty -= (penalty * (WHOLE - maturity) * tuning.forgetting + ALWAYS // 2) // ALWAYS
        weights[option] = penalty - change if (option == chosen) == ack else penalty + change
    weights[silence] -= (tuning.silence_drift * (WHOLE - maturity) // WHOLE + WHOLE // 2) // WHOLE
    least, largest = weights[0], tuning.largest_penalty * WHOLE // _gain(self, maturity)
    for option in range(1, silence + 1):
        least = min(least, weights[option])
    for option in range(silence + 1):
        self.penalties[device, slot, option] = min(weights[option] - least, largest)


@jitable
def _track_misses(self: Adaptive, device: int, slot: int, ack: bool) -> None:
    age, missed = _whole(self.ages[device, slot]), 0 if ack else ALWAYS
    recent = _whole(self.recent_misses[device, slot])
    usual = _whole(self.usual_misses[device, slot])
    recent_span, usual_span = min(age + 8, RECENT_ALARMS), min(age + 8, USUAL_ALARMS)
    recent += missed // recent_span - recent // recent_span
    usual += missed // usual_span - usual // usual_span
    self.recent_misses[device, slot], self.usual_misses[device, slot] = recent, usual

    # The world has changed if the recent misses are four standard deviations above the usual.
    rise, level = max(recent - usual, 0) // CERTAIN, usual // CERTAIN
    variance = (level * (CERTAIN - level) + ALWAYS // 50) // (2 * RECENT_ALARMS)
    changed = rise * rise > 16 * variance
    self.ages[device, slot] = (
        0 if changed else min(age + (1 if ack else AGE_A_MISS), self.tuning.settling_age)
    )
