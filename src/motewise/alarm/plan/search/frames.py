"""The search for a LoRaWAN plan: frames that arrive by the deadline, then a roll call.

Each frame gets a rate, a channel and a delay, and the event is the only clock. A device has two
frames, of which one may stay unsent. A frame's cost is the number of messages that are expected to
be lost in one of its device's alarms: its own if the link is too weak, and its own or another's if
two frames overlap or no demodulator is free. Overlaps are priced pair by pair, so losses of one in
a million count as exactly as common ones.

The plan may spend a little more airtime by the deadline than devices do at the rates that ADR gives
them. Airtime has a price, which rises and falls until the plan spends just that. No device gives up
its link's margin, unless the deadline leaves it no choice.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, pdtrc

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import jitable
from motewise._runtime.errors import require_at_most
from motewise.alarm.lorawan.air import Air, Frames
from motewise.alarm.plan.search.annealing import anneal
from motewise.alarm.plan.search.scenes import Scenes, span, starts_of
from motewise.alarm.plan.settings import AIRTIME
from motewise.network.radios.lorawan import FASTEST, symbol_ms
from motewise.streams import generator

MAX_PLANNED = 20_000
_USUAL_STEPS, _MOST_STEPS = 100, 512  # of delay within the deadline
_LEAST_SWEEPS, _MOST_SWEEPS, _FRAMES_PRICED = 4, 1000, 16_000
_MOST_RISES = 20  # of the price, once the plan is frozen
_HEATS = 0.2, 0.005
_FIRST_PRICE = 1e-3  # in lost messages, of all the airtime that one may take
_CASES, _NEAREST = 24, 3  # of an unmeasured link; gateways that count for a device
_SITE_DB = 7.0  # how far a whole site may stray from the model of path loss
_AS_NEAR_DB, _AMPLE_DB = 3.0, 6.0  # below the best gateway; above the sensitivity
_LISTENING_SYMBOLS = 16  # the longest that TR013 waits on a free channel
_UNAVOIDED = 0.15  # of the overlaps between devices that hear each other and listen
_MOST_GUARD_MS = 1000
_WIDER_SPREAD, _WIDER_CHANCE = 4, 0.01  # in lengths of the shortest frame; its weight
MOST_LEAD_DB = 50
"""`Delays.buried` has a row for each whole dB from minus this to plus this."""
LOAD_STEP = 0.05
"""The grid of `Delays.full`."""
UNSENT = -1
"""The rate of a frame that is not sent."""
_MOST_PAIRS, _BLOCK_PAIRS = 8_000_000, 2_000_000
_OVERLAPS = np.geomspace(1e-3, 1, 31)  # shares of the shorter of two frames
_SAME_LUCK = 0.02  # what spoils one frame of a device, such as a crowd, may spoil both


def find_partners(scenes: Scenes, devices: int, rng: np.random.Generator) -> tuple[Any, ...]:
    """The likeliest partners, and a fair sample of the rest that stands for them all.

    It gives a sparse table of the others that wake with each device and of their chances of doing
    so, and then each device's share of all messages.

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
    return starts_of(sizes), others, chances, woken / woken.sum()


class Delays(NamedTuple):
    """A `Landscape` of frames, of which device d has numbers d and d + devices.

    A choice is (rate * channels + channel) * steps + the step of its delay. The last is silence.
    """

    starts: Ints  # with `others`, from `find_partners`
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
        rate, cell = divmod(choice, channels * steps)
        if rate < rates:
            self.crowded[frame] = self.own[rate, cell // steps, cell % steps]
        self.chosen[frame, 0] = rate if rate < rates else UNSENT
        self.chosen[frame, 1], self.chosen[frame, 2] = divmod(cell, steps)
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


def plan_frames(
    air: Air,
    scenes: Scenes,
    effort: float = 1.0,
    copies: int = 1,
    kept: Frames | None = None,
    airtime: float = AIRTIME,
) -> Frames:
    """Each device's frames for these `scenes`. Those of the devices that are `kept` stay.

    It knows what a planner can: measured links, or else only their model.
    """
    network, phy, radio = air.network, air.phy, air.network.radio
    devices, rng = len(network.devices.ids), generator(air.seed, "delays")
    require_at_most(devices, MAX_PLANNED, "devices in a LoRaWAN plan")
    airtimes = phy.airtimes_ms[phy.spreading_factors - FASTEST]
    # A device that listens needs the channel for that time too.
    lengths = airtimes + radio.listen * _LISTENING_SYMBOLS * symbol_ms(phy.spreading_factors)
    *partners, woken = find_partners(scenes, devices, rng)
    landscape, step_ms, usual = _landscape(air, lengths, *partners)
    channels, chosen = landscape.own.shape[1], landscape.chosen

    rows = np.c_[kept[:4]].astype(int) if kept else np.zeros((0, 4), int)
    for device, factor, channel, delay in rows[rows[:, 3] < air.deadline_ms]:
        frame = device + devices * (chosen[device, 0] != UNSENT)
        chosen[frame] = factor - FASTEST, channel % channels, delay // step_ms
    free = np.setdiff1d(np.arange(devices), rows[:, 0])
    order = np.append(free, free + devices) if landscape.pauses[0] < landscape.delays[0] else free

    today = usual if air.rates is None else air.spreading_factors[:, None] - FASTEST
    hurried = today.clip(max=np.flatnonzero(landscape.delays)[-1])
    landscape.fastest[:] = np.minimum(hurried, usual).min(axis=1)
    shares = airtimes / (airtime * woken @ airtimes[hurried].mean(axis=1))  # of the budget
    tolls, price = np.broadcast_to(1.0, (2 * devices, landscape.own.size + 1)), _FIRST_PRICE
    sweeps = np.clip(effort * _FRAMES_PRICED // (len(order) + 1), _LEAST_SWEEPS, _MOST_SWEEPS)
    for heat in np.pad(np.geomspace(*_HEATS, int(sweeps)), (0, _MOST_RISES)):
        landscape.fares[:] = price * shares
        anneal(landscape, rng.permutation(order), tolls, np.array([heat]), rng)
        spent = np.tile(woken, 2) @ np.append(shares, 0)[chosen[:, 0]]
        if not heat and spent < 1.01:
            break
        price *= np.clip(spent**4, 0.5, 3) if heat else 2

    sent = order[chosen[order, 0] != UNSENT]
    senders, (rate, channel, step) = sent % devices, chosen[sent].T
    # Where a step is longer than a frame needs, frames spread out within it.
    slack = np.maximum(step_ms - lengths[rate] - radio.detection_ms, 0)
    slack *= rng.random(len(sent)) * (step < landscape.delays[rate] - 1)
    hops = channels == 1  # then channel 0 stands for any, which is -1
    rows = np.r_[rows, np.c_[senders, rate + FASTEST, channel - hops, step * step_ms + slack]]

    # In the roll call no two frames meet, even if all are sent, and those at most risk go first.
    # Frames that must hop could meet on any channel, so they go one at a time.
    at_risk = np.zeros(devices)
    at_risk[senders] = landscape.crowded[sent] + landscape.weak[senders, rate].mean(axis=1)
    called = free[np.argsort(-at_risk[free], kind="stable")]
    safe, lanes = usual[called].max(1), np.arange(len(free)) % min(channels, radio.demodulators)
    turns = pd.Series(np.ceil(lengths[safe] + min(radio.detection_ms, _MOST_GUARD_MS)))
    turns = turns.groupby(lanes).cumsum() - turns
    for _ in range(copies):
        start = rows[:, 3].max(initial=air.deadline_ms) + lengths[-1] + phy.pause_ms
        rows = np.r_[rows, np.c_[called, safe + FASTEST, lanes - hops, start + turns]]
    return Frames(*rows.astype(int).T)._replace(listen=radio.listen)


def _landscape(
    air: Air, airtimes: Floats, starts: Ints, others: Ints, chances: Floats
) -> tuple[Delays, int, Ints]:
    """With no frame sent yet; the milliseconds of its step; and ADR's rates (devices, cases)."""
    network, phy, radio = air.network, air.phy, air.network.radio
    devices, rates = len(network.devices.ids), len(airtimes)
    latest = air.deadline_ms - airtimes
    latest[0] = max(latest[0], 0)  # even if listening leaves no time
    # A whole number of steps holds the shortest frame and the spread.
    turn = airtimes[0] + radio.detection_ms
    parts = np.clip(_USUAL_STEPS * turn // air.deadline_ms, 1, _USUAL_STEPS)
    step_ms = math.ceil(max(turn / parts, air.deadline_ms / _MOST_STEPS))
    steps = math.ceil(air.deadline_ms / step_ms)

    rssi = np.maximum(network.expected_uplinks.rssi[..., 0], -200).astype(float)
    nearest = np.argsort(-rssi)[:, :_NEAREST]
    own = np.take_along_axis(rssi, nearest, 1)
    # A link that is not measured is any of some equally likely cases.
    doubt_db = math.hypot(network.shadowing_db, _SITE_DB * network.is_uncertain)
    cases = _CASES if doubt_db else 1
    possible = own[:, None] + doubt_db * ndtri((np.arange(cases)[:, None] + 0.5) / cases)

    # A frame needs to survive at one gateway only, among those that hear it well.
    own[own < np.minimum(own[:, :1] - _AS_NEAR_DB, radio.sensitivity_dbm + _AMPLE_DB)] = -np.inf
    owners = np.arange(devices).repeat(np.diff(starts))
    leads = [
        (own[one] - rssi[two[:, None], nearest[one]]).max(axis=1)
        for one, two in ((owners, others), (others, owners))
    ]
    rivals = chances * (rssi[others, nearest[owners, 0]] > phy.sensitivity_dbm)
    channels = air.channels if phy.region.least_channels == 1 else 1
    exposed = np.tile(chances * channels / air.channels, (2, 1))
    if radio.listen and network.links is not None:
        exposed[1, air.peers[others, owners] > radio.sensitivity_dbm] *= _UNAVOIDED

    fading = max(phy.fading_db, 0.5)
    lacking = phy.sensitivities_dbm[:rates, None, None] - possible[:, None]
    arrives = np.take_along_axis(network.expected_uplinks.pdr[..., 0], nearest, 1)[:, None, None]
    weak = (1 - ndtr(-lacking / fading) * arrives * (1 - air.packet_loss)).prod(axis=3)
    scatter = math.sqrt(2) * math.hypot(fading, network.shadowing_db)
    # The spread is seldom known well, so the plan also heeds a wider one.
    spreads = np.maximum(radio.detection_ms, [1e-3, _WIDER_SPREAD * airtimes[0]])
    least_sir = phy.least_sir_db[:rates, :rates]
    stated, wider = (
        burial_chances(airtimes / step_ms, least_sir, steps, one / step_ms, scatter)
        for one in spreads
    )
    spans = airtimes + np.c_[[0, spreads[1], phy.pause_ms + max(step_ms - turn, 0)]]
    lengths, reaches, pauses = np.ceil(spans / step_ms).clip(max=steps).astype(int)
    landscape = Delays(
        starts,
        others,
        np.clip(np.round(leads), -MOST_LEAD_DB, MOST_LEAD_DB).astype(int) + MOST_LEAD_DB,
        exposed,
        rivals,
        np.pad(weak, [(0, 0), (0, 1), (0, 0)], constant_values=1),
        stated + _WIDER_CHANCE * (wider - stated),
        pdtrc(radio.demodulators - 1, np.arange(0, 4 * radio.demodulators, LOAD_STEP)),
        lengths,
        reaches,
        pauses,
        np.maximum(latest // step_ms + 1, 0).astype(int),
        np.zeros(devices, np.int64),
        np.zeros(rates),
        np.full((2 * devices, 3), UNSENT),
        np.zeros(2 * devices),
        np.ones(2 * devices),
        np.zeros((rates, channels, steps)),
        np.zeros((2, 2 * steps)),
    )
    return landscape, step_ms, phy.adr(possible[..., 0].ravel()).reshape(-1, cases) - FASTEST
