"""Frames without slots, as on LoRaWAN: each gets a rate, a channel and a delay.

The event is the only clock. A device has two frames, of which one may stay unsent. A frame's cost
is the number of messages that are expected to be lost in one of its device's alarms: its own if
the link is too weak, and its own or another's if two frames overlap or no demodulator is free.
Overlaps are priced pair by pair, so losses of one in a million count as exactly as common ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import jitable
from motewise.alarm.plan.search.scenes import Scenes, span, starts_of

MOST_LEAD_DB = 50
"""`Delays.buried` has a row for each whole dB from minus this to plus this."""
LOAD_STEP = 0.05
"""The grid of `Delays.full`."""
UNSENT = -1
"""The rate of a frame that is not sent."""
_MOST_PAIRS, _BLOCK_PAIRS = 8_000_000, 2_000_000
_OVERLAPS = np.geomspace(1e-3, 1, 31)  # shares of the shorter of two frames
_SAME_LUCK = 0.02  # what spoils one frame of a device, such as a crowd, may spoil both


class Partners(NamedTuple):
    """For each device, the others that wake with it."""

    starts: Ints  # (devices + 1,)
    others: Ints  # (entries,)
    chances: Floats  # (entries,), that the other wakes, given that the device does
    woken: Floats  # (devices,), each one's share of all messages


def find_partners(scenes: Scenes, devices: int, rng: np.random.Generator) -> Partners:
    """The likeliest partners, and a fair sample of the rest that stands for them all.

    This is priority sampling (Duffield, Lund and Thorup, 2007). Keeping only the likeliest would
    hide most of a crowd that wakes as one.
    """
    from scipy.sparse import csr_array

    wakes = csr_array((scenes.chances, scenes.devices, scenes.starts), (len(scenes.sizes), devices))
    weighted = csr_array(wakes.T * scenes.weights)
    woken, parts, most = weighted.sum(axis=1), [], _MOST_PAIRS // devices
    for rows in np.array_split(np.arange(devices), 1 + devices**2 // _BLOCK_PAIRS):
        both = (weighted[rows] @ wakes).toarray() / np.maximum(woken[rows, None], 1e-300)
        both[np.arange(len(rows)), rows] = 0
        priority, least = both / (1 - rng.random(both.shape)), np.zeros((len(rows), 1))
        if devices > most:
            least = np.partition(priority, -most)[:, [-most]]
        kept = priority > least
        parts.append((kept.sum(axis=1), kept.nonzero()[1], np.maximum(both, least)[kept]))
    sizes, others, chances = map(np.concatenate, zip(*parts, strict=True))
    return Partners(starts_of(sizes), others, chances, woken / woken.sum())


class Delays(NamedTuple):
    """A `Landscape` of frames, of which device d has numbers d and d + devices.

    A choice is (rate * channels + channel) * steps + the step of its delay. The last is silence.
    """

    starts: Ints  # with `others`, as in `Partners`
    others: Ints
    leads: Ints  # (2, entries), rows of `buried`: the device's lead in dB, and the other's
    exposed: Floats  # (2, entries), the chance of waking and not giving way: at two rates, at one
    rivals: Floats  # (entries,), the chance of waking and needing the same gateway's demodulators
    weak: Floats  # (devices, rates + 1, cases), the chance that a lone frame is lost, by its link
    buried: Floats  # see `burial_chances`
    full: Floats  # the chance that no demodulator is free, by the frames expected on the air
    lengths: Ints  # (rates,), the steps that a frame is on the air
    reaches: Ints  # (rates,), the same with the spread of detection
    pauses: Ints  # (rates,), the steps from a frame's start until its device may send again
    delays: Ints  # (rates,), how many delays let the frame end in time
    fastest: Ints  # (devices,), the fastest rate that each may use
    fares: Floats  # (rates,), the price of a frame's airtime
    chosen: Ints  # (frames, 3): rate, channel, step
    crowded: Floats  # (frames,), the chance that others spoil it, when it was last moved
    stakes: Floats  # (frames,), how much likelier its message is lost if they do
    own: Floats  # (rates, channels, steps), scratch: `crowded` under each choice
    load: Floats  # (2, 2 * steps), scratch: frames on the air at each step, and stakes that start

    def price(self, frame: int, costs: Floats) -> None:
        (rates, channels, steps), devices = self.own.shape, len(self.weak)
        device, twin = frame % devices, (frame + devices) % (2 * devices)
        on_air, starting = self.load[0], self.load[1]
        self.load.fill(0.0)
        self.own.fill(0.0)
        for entry in span(self.starts, device):
            for other in range(self.others[entry], 2 * devices, devices):
                theirs, channel = self.chosen[other, 0], self.chosen[other, 1]
                if theirs == UNSENT:
                    continue
                step, stake = self.chosen[other, 2], self.stakes[other]
                starting[step] += self.rivals[entry] * stake
                for at in range(step, step + self.lengths[theirs]):
                    on_air[at] += self.rivals[entry]
                for rate in range(self.fastest[device], rates):
                    chance = self.exposed[int(rate == theirs), entry]
                    mine = self.buried[rate, theirs, self.leads[0, entry]]
                    harm = self.buried[theirs, rate, self.leads[1, entry]]
                    first, last = (rate * channels + channel) * steps, step + self.reaches[theirs]
                    for at in range(
                        max(step - self.reaches[rate], 0), min(last, self.delays[rate])
                    ):
                        self.own[rate, channel, at] += chance * mine[steps + at - step]
                        costs[first + at] += chance * stake * harm[steps + step - at]

        # From here, `on_air` is the chance of finding no demodulator, and `starting` a running
        # total of what the others would lose if this frame took one.
        taken = 0.0
        for at in range(2 * steps):
            level = min(int(on_air[at] / LOAD_STEP), len(self.full) - 2)
            lost = starting[at] * (self.full[level + 1] - self.full[level]) / LOAD_STEP
            on_air[at], starting[at], taken = self.full[level], taken, taken + lost

        twins, twin_step = self.chosen[twin, 0], self.chosen[twin, 2]
        for rate in range(rates):
            alone, stake = _risks(self, twin, rate)
            for at in range(steps):
                shared = alone + self.fares[rate] + starting[at + self.lengths[rate]] - starting[at]
                too_close = (
                    twins != UNSENT and -self.pauses[rate] < at - twin_step < self.pauses[twins]
                )
                if too_close or at >= self.delays[rate] or rate < self.fastest[device]:
                    shared = np.inf
                for channel in range(channels):
                    own = self.own[rate, channel, at] = self.own[rate, channel, at] + on_air[at]
                    costs[(rate * channels + channel) * steps + at] += shared + stake * own
        costs[-1] = np.inf if twins == UNSENT else _risks(self, twin, UNSENT)[0]

    def move(self, frame: int, choice: int) -> None:
        (rates, channels, steps), devices = self.own.shape, len(self.weak)
        rate, channel, step = (
            choice // steps // channels,
            choice // steps % channels,
            choice % steps,
        )
        if rate < rates:
            self.crowded[frame] = self.own[rate, channel, step]
        self.chosen[frame, 0] = rate if rate < rates else UNSENT
        self.chosen[frame, 1], self.chosen[frame, 2] = channel, step
        for one in range(frame % devices, 2 * devices, devices):
            self.stakes[one] = _risks(self, (one + devices) % (2 * devices), self.chosen[one, 0])[1]

    def settle(self, last: bool) -> None:
        pass


@jitable
def _risks(state: Delays, twin: int, rate: int) -> tuple[float, float]:
    """Of a frame at this rate, beside its `twin`: the chance that the message is lost even if
    others leave the frame alone, and how much likelier that is if they spoil it.
    """
    weak, alone, stake = state.weak[twin % len(state.weak)], 0.0, 0.0
    spoilt = min(state.crowded[twin] + _SAME_LUCK * (rate != UNSENT), 1.0)
    for case in range(weak.shape[1]):
        needed = 1 - (1 - weak[state.chosen[twin, 0], case]) * (1 - spoilt)
        alone += needed * weak[rate, case]
        stake += needed * (1 - weak[rate, case])
    return alone / weak.shape[1], stake / weak.shape[1]


def burial_chances(
    lengths: Floats, least_sir_db: Floats, steps: int, spread: float, scatter_db: float
) -> Floats:
    """The chance that one frame spoils another on its channel. Times are in steps.

    The axes are the wanted frame's rate, the other's, the wanted one's mean lead in dB, and the
    steps by which it starts later, from -`steps`. It is lost if its energy, over the other's
    energy during the overlap, is under `least_sir_db`. The lead strays by `scatter_db`, and each
    device notices the event at a uniform time within the `spread`.
    """

    def earlier_than(gap: Floats) -> Floats:
        """The difference of two uniform times has a triangular distribution."""
        share = np.clip(gap / spread, -1, 1)
        return np.asarray(0.5 + share - share * abs(share) / 2)

    mine, theirs = lengths[:, None, None, None], lengths[:, None, None]
    overlaps, later = np.minimum(mine, theirs) * _OVERLAPS[:, None], np.arange(-steps, steps)
    under = overlaps * np.sqrt(_OVERLAPS[0] / _OVERLAPS[1])  # halfway to the next shorter one
    longer = earlier_than(theirs - under - later) - earlier_than(under - mine - later)
    needed = least_sir_db[..., None, None] + 10 * np.log10(overlaps / mine)
    lost = ndtr((needed - np.arange(-MOST_LEAD_DB, MOST_LEAD_DB + 1)) / scatter_db)
    return np.asarray(np.diff(lost, axis=2, prepend=0).swapaxes(2, 3) @ longer)
