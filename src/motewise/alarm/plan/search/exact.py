"""Miss rates on the papers' channel: the paper's equation 8, corrected, and slotted ALOHA's.

As printed, that equation lacks the chance that the other devices sleep, and the mean over
epicentres. A cell is one channel in one slot. Cells fail independently if no device can use two of
them. Otherwise the joint state of all cells is carried while that is affordable. Beyond that,
alarms are drawn 64 at a time, one to each bit of a word.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Floats, Ints, Streams
from motewise._runtime.compiling import kernel
from motewise._runtime.intervals import share_interval
from motewise._runtime.threads import checkpoint
from motewise.alarm.plan.patterns import channel_bits
from motewise.alarm.plan.search.scenes import (
    Sample,
    Scenes,
    detection,
    epicentre_points,
    joined,
    scene_blocks,
    scoring_scenes,
    share_out,
    span,
    starts_of,
    stream_from,
)
from motewise.network.receiver import add_sender
from motewise.network.site import Site
from motewise.streams import generator, next_bits

_WORD = 64
_DRAWS = 2e7  # each of a word of alarms at one device; a site of over 150 devices gets more
_DRAWS_A_CALL = 1e8
_MOST_JOINT_CELLS = 10
_SELDOM = 0.002  # the processor can predict that such a device sleeps in a whole word of alarms
_NEGLIGIBLE = 1e-18
_NONE, _ONE = np.uint64(0), np.uint64(1)
_BITS_SET = np.tri(_WORD + 1, _WORD, -1, bool)[:, None].repeat(_WORD, 1)
_STENCILS = np.packbits(generator(0, "stencils").permuted(_BITS_SET, axis=2)).view(np.uint64)
"""64 words with no bit set, then 64 with one at a random place, and so on up to all bits."""


class OwnDelivery(NamedTuple):
    """How the woken devices' own messages fare, beside each alarm's first."""

    delivered: float
    """The share that arrive, by the plan or in the first tries after it."""
    median_slots: float
    """Slots from the alarm until one arrives, of those that do."""
    p99_slots: float
    first_delivered: float
    """The same three for each alarm's first message."""
    first_median_slots: float
    first_p99_slots: float


class MissRate(NamedTuple):
    """How a table of patterns fares.

    >>> MissRate(miss=0.5, low=0.5, high=0.5, undetected=0.5, sampled=False).lost
    0.75
    """

    miss: float
    """The share of detected alarms that are not delivered."""
    low: float
    """With `high`, the range over plausible buildings if links are not measured. Otherwise a 95%
    interval if alarms were sampled, and both equal `miss` if it is exact."""
    high: float
    undetected: float
    """The share of all alarms that wake no device."""
    sampled: bool
    own: OwnDelivery | None = None
    """Each woken device's own message, for a fixed plan."""

    @classmethod
    def observed(cls, misses: float, alarms: float, undetected: float = 0.0) -> "MissRate":
        """That of a sample of detected alarms."""
        alarms = max(alarms, 1)
        miss = float(min(1, misses / alarms))
        return cls(miss, *share_interval(miss, alarms), undetected, True)

    @property
    def lost(self) -> float:
        """The share of all alarms that are undetected or missed."""
        return self.undetected + (1 - self.undetected) * self.miss

    def widened(self, bounds: ArrayLike) -> "MissRate":
        """With a range that also spans these miss rates."""
        every = np.append(bounds, self[1:3]).clip(0, 1).tolist()
        return self._replace(low=min(every), high=max(every))

    def facts(self) -> dict[str, Any]:
        """As plain values."""
        facts: dict[str, Any] = self._asdict() | {"lost": self.lost}
        for name, value in own._asdict().items() if (own := facts.pop("own")) else ():
            facts[name if name.startswith("first") else f"own_{name}"] = value
        return facts


class Senders(NamedTuple):
    """A table of patterns as lists. Each device draws one of its options."""

    starts: Ints  # (devices + 1,), where each device's options begin
    chances: Floats  # (options,), of taking this option if no earlier one was taken
    cell_starts: Ints  # (options + 1,)
    cells: Ints  # (transmissions,), numbered from 0 among the cells in use
    cell_count: int


def list_senders(patterns: Ints, chances: Floats | None = None) -> Senders:
    """From a plan (devices, slots), or `patterns` (options, slots) and (devices, options)."""
    if chances is None:
        chances = np.ones((len(patterns), 1))
    else:
        patterns = patterns[chances.nonzero()[1]]
    used, remaining = chances > 0, chances[:, ::-1].cumsum(axis=1)[:, ::-1]
    sent = channel_bits(patterns)
    sent = sent[:, sent.any(axis=0)]
    cells = starts_of(sent.sum(axis=1)), sent.nonzero()[1].copy(), sent.shape[1]
    return Senders(starts_of(used.sum(axis=1)), chances[used] / remaining[used], *cells)


def site_miss(
    site: Site,
    senders: Senders,
    packet_loss: float = 0.0,
    seed: int = 0,
    effort: float = 1.0,
    alive: float = 1.0,
) -> MissRate:
    """The miss rate on a layout, each of whose devices works with probability `alive`."""
    work, rng = (
        effort * _DRAWS * np.clip(len(site.positions) / 150, 1, 20),
        generator(seed, "score"),
    )
    return scenes_miss(lambda: scoring_scenes(site, alive), senders, packet_loss, work, rng)


def scenes_miss(
    blocks: Callable[[], Iterable[Scenes]],
    senders: Senders,
    packet_loss: float,
    work: float,
    rng: np.random.Generator,
) -> MissRate:
    """The miss rate over scenes: exact if that costs a few times `work` at most, or else sampled.

    `blocks` yields all scenes anew on each call, as a large site's do not fit in memory together.
    """
    options, cells = len(senders.chances) / (len(senders.starts) - 1), senders.cell_count
    sums = [(one.detected, len(one.devices), one.weights @ (one.sizes + cells)) for one in blocks()]
    detected, entries, word_cost = map(float, map(sum, zip(*sums, strict=True)))
    undetected = max(0.0, 1 - detected)
    if options == 1 and np.diff(senders.cell_starts).max() <= 1:
        fail = _fail_apart
    elif cells <= _MOST_JOINT_CELLS and 3**cells * options * entries <= 4 * work:
        fail = _fail_jointly
    else:
        calls = math.ceil(work / _DRAWS_A_CALL)
        words = work / max(word_cost, _NEGLIGIBLE) / options / calls
        misses = sum(
            _sample(block, senders, packet_loss, words, rng)[0]
            for block in blocks()
            for _ in range(calls)
        )
        return MissRate.observed(misses, calls * words * _WORD * detected, undetected)
    miss = 0.0
    for block in blocks():
        failed = fail(block, senders, float(packet_loss))
        missed = failed - (1 - detection(block))
        miss += float(block.weights @ (missed * (missed > 1e-13 * failed + 2e-16)))  # or rounding
    miss = min(1.0, miss and miss / detected)
    return MissRate(miss, miss, miss, undetected, False)


@kernel
def _fail_apart(scenes: Scenes, senders: Senders, packet_loss: float) -> Floats:
    """The chance in each scene that nothing arrives, if each device has one fixed cell at most."""
    failed = np.ones(len(scenes.weights))
    for scene in range(len(failed)):
        none, one = np.ones(senders.cell_count), np.zeros(senders.cell_count)  # of its senders
        for entry in span(scenes.starts, scene):
            chance = scenes.chances[entry]
            for at in span(senders.cell_starts, scenes.devices[entry]):
                cell = senders.cells[at]
                one[cell] += chance * (none[cell] - one[cell])
                none[cell] *= 1 - chance
        for alone in one:
            failed[scene] *= 1 - (1 - packet_loss) * alone
    return failed


def _fail_jointly(scenes: Scenes, senders: Senders, packet_loss: float) -> Floats:
    """The same for any table. A state has a base 3 digit a cell: no sender, one, or more."""
    places = 3 ** np.arange(senders.cell_count)
    digits = np.arange(3**senders.cell_count)[:, None] // places % 3
    moves = np.arange(len(digits)) + ((digits < 2) * places).T
    return _carry_states(scenes, senders, moves, packet_loss ** (digits == 1).sum(axis=1))


@kernel
def _carry_states(scenes: Scenes, senders: Senders, moves: Ints, all_lost: Floats) -> Floats:
    """`moves` (cells, states) gives the state after one more sender joins a cell."""
    failed = np.zeros(len(scenes.weights))
    for scene in range(len(failed)):
        odds = np.zeros(len(all_lost))
        odds[0] = 1
        for entry in span(scenes.starts, scene):
            undecided = scenes.chances[entry]
            before, odds = odds, odds * (1 - undecided)
            for option in span(senders.starts, scenes.devices[entry]):
                chance = undecided * senders.chances[option]
                undecided -= chance
                for state, share in enumerate(before):
                    for at in span(senders.cell_starts, option):
                        state = moves[senders.cells[at], state]
                    odds[state] += chance * share
        failed[scene] = (odds * all_lost).sum()
    return failed


def missed_alarms(
    scenes: Scenes,
    plan: Ints,
    packet_loss: float,
    work: float,
    messages: float,
    rng: np.random.Generator,
) -> Sample:
    """Alarms that a plan misses, until they hold so many messages or `work` draws are spent."""
    senders, parts, words = list_senders(plan), [], 4.0
    while work > 0 and messages > 0:  # in growing rounds, as the miss rate may be anything
        room = int(messages) + 2 * int(words * _WORD * scenes.woken) + 1000
        parts.append(Sample.of_pairs(*_sample(scenes, senders, packet_loss, words, rng, room)[1]))
        work -= words * float(scenes.weights @ scenes.sizes + senders.cell_count)
        messages -= len(parts[-1].devices)
        words *= 1.3
    return joined(parts)


def _sample(
    scenes: Scenes,
    senders: Senders,
    packet_loss: float,
    words: float,
    rng: np.random.Generator,
    room: int = 0,
) -> tuple[int, Ints]:
    """The misses in some words of alarms, and up to `room` of their (alarm, device) pairs."""
    checkpoint()
    repeats, pairs = share_out(scenes.weights, words, rng), np.empty((2, room), np.int64)
    scratch = np.zeros((3, len(senders.starts) + senders.cell_count), np.uint64)
    misses, listed = _draw_misses(
        scenes, senders, float(packet_loss), repeats, stream_from(rng), pairs, *scratch
    )
    return misses, pairs[:, :listed]


@kernel(allocates=False)
def _draw_misses(
    scenes: Scenes,
    senders: Senders,
    packet_loss: float,
    repeats: Ints,
    streams: Streams,
    pairs: Ints,
    woken: Streams,  # by device
    used: Streams,  # by cell: at least one sender,
    crowded: Streams,  # and at least two
) -> tuple[int, int]:
    misses = listed = 0
    for scene, words in enumerate(repeats):
        for _ in range(words):
            missed = _NONE
            for entry in span(scenes.starts, scene):
                device, chance = scenes.devices[entry], scenes.chances[entry]
                undecided = woken[device] = _coin_flips(chance, streams)
                if chance < _SELDOM and not undecided:
                    continue
                missed |= undecided
                for option in span(senders.starts, device):
                    sending = undecided
                    if senders.chances[option] < 1:
                        sending &= _coin_flips(senders.chances[option], streams)
                        undecided &= ~sending
                    for at in span(senders.cell_starts, option):
                        cell = senders.cells[at]
                        used[cell], crowded[cell] = add_sender(used[cell], crowded[cell], sending)
            for cell in range(senders.cell_count):
                missed &= ~used[cell] | crowded[cell] | _coin_flips(packet_loss, streams)
                used[cell] = crowded[cell] = _NONE
            misses += count_bits(missed)
            while missed and listed + len(span(scenes.starts, scene)) < pairs.shape[1]:
                bit, alarm = missed & ~missed + _ONE, listed
                missed ^= bit
                for entry in span(scenes.starts, scene):
                    device = scenes.devices[entry]
                    pairs[0, listed], pairs[1, listed] = alarm, device
                    listed += woken[device] & bit != _NONE
    return misses, listed


@kernel(allocates=False, forceinline=True)
def _coin_flips(chance: float, streams: Streams) -> np.uint64:
    """64 bits, each set with exactly this chance, from a single random number.

    The number of bits is rounded at random, and a random turn makes every place alike.
    """
    bits = np.int64(next_bits(streams, 0) >> _ONE)
    count = int(chance * _WORD + (bits >> 23) * 2.0**-40)
    word, turn = _STENCILS[np.uint64(count * _WORD + (bits >> 6 & 63))], bits & 63
    return np.uint64(word << np.uint64(turn) | word >> np.uint64(-turn & 63))


@kernel(allocates=False, forceinline=True)
def count_bits(word: np.uint64) -> int:
    """The number of bits set. The compiler turns this loop into one instruction."""
    count = 0
    while word:
        word &= word - _ONE
        count += 1
    return count


# In each slot of ALOHA, a woken device sends with some chance on one random channel. Channels and
# slots depend on each other through the number of devices woken, so the formula conditions on it.


def crowd_sizes(site: Site, points: int, alive: float = 1.0) -> Floats:
    """The share of alarms that wake 0, 1, 2, ... devices, from up to `points` epicentres."""
    shares = np.zeros(len(site.positions) + 2)
    least = min(points, 64 + 200_000 // len(shares))  # a crowd makes each point costly
    for block in scene_blocks(site, *epicentre_points(site, 3.0, least, points)):
        _add_crowds(block.thinned(alive), shares.copy(), shares)
    return shares


@kernel(allocates=False)
def _add_crowds(scenes: Scenes, odds: Floats, shares: Floats) -> None:
    """Add each scene's Poisson binomial distribution, tracked only where it is not negligible."""
    for scene, weight in enumerate(scenes.weights):
        low = high = 0
        odds[0] = 1
        for entry in span(scenes.starts, scene):
            chance, below, odds[high + 1] = scenes.chances[entry], 0.0, 0.0
            for size in range(low, high + 2):
                odds[size], below = odds[size] + (below - odds[size]) * chance, odds[size]
            high += odds[high + 1] > _NEGLIGIBLE
            low += odds[low] < _NEGLIGIBLE
        for size in range(low, high + 1):
            shares[size] += weight * odds[size]


def aloha_miss(
    crowds: Floats, chance: float, channels: int, slots: int, packet_loss: float
) -> float:
    """The share of detected alarms missed, where `crowds[n]` weighs those that wake n devices."""
    sizes, each = np.flatnonzero(crowds[1:]) + 1, chance / channels
    # Inclusion and exclusion over the channels that deliver.
    failure = chosen = np.ones(len(sizes))
    for count in range(1, channels + 1):
        chosen = chosen * (count - 1 - sizes) * each * (1 - packet_loss)
        others_away = max(1 - count * each, 0) ** np.maximum(sizes - count, 0)
        failure = failure + math.comb(channels, count) * chosen * others_away
    return float(failure.clip(0, 1) ** slots @ (crowds[sizes] / crowds[sizes].sum()))
