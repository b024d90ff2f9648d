"""Plans and ALOHA tried on sampled alarms, in the same air."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.intervals import share_interval
from motewise.alarm.plan.search.drawing import Sample
from motewise.alarm.plan.search.playing import NEVER, arrival_slots, first_arrivals
from motewise.network.model import Network
from motewise.network.receiver import Medium
from motewise.network.settings import SLOT_MS
from motewise.streams import generator

_BACKOFF_SLOTS = 248  # five windows after the plan's end
_MOST_BUILDINGS, _FEWEST_BUILDINGS, _LINKS_DRAWN = 48, 2, 3e7
_RANGE_BUILDINGS = 3  # times as many
_ALOHA_ROWS = 2**15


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


@dataclass(frozen=True)
class Trial:
    """One air. Where links are not measured, a sample's alarms are dealt to many buildings."""

    network: Network
    channels: int
    slots: int
    packet_loss: float
    seed: int

    @property
    def has_formula(self) -> bool:
        """Whether this is the papers' channel, for which the miss rate has closed forms."""
        radio = self.network.radio
        return self.network.only_collides and not (radio.jammed or radio.detection_ms)

    def jammed(self) -> "Trial":
        """The same air with its first channel jammed."""
        radio, first = self.network.radio, int(self.network.channel_numbers(self.channels)[0])
        jammed = radio.model_copy(update={"jammed": (*radio.jammed, first)})
        return replace(self, network=replace(self.network, radio=jammed))

    def arrivals(
        self, sample: Sample, patterns: Ints, slots: int, rows: Ints | None = None
    ) -> Ints:
        """The slot in which each entry's own message arrives, or NEVER."""
        media = (medium.unshared() for medium in self._media)
        parts, rng = sample.parts(self._buildings), generator(self.seed, "trial")
        cuts = np.cumsum([len(part.devices) for part in parts])[:-1]
        spread = self.network.radio.detection_ms / SLOT_MS
        own_rows = np.split(sample.devices if rows is None else rows, cuts)
        return np.concatenate(
            [
                arrival_slots(medium, part, patterns, slots, rng, rows=own, spread=spread)
                for medium, part, own in zip(media, parts, own_rows, strict=True)
            ]
        )

    def missed(self, sample: Sample, patterns: Ints) -> Floats:
        """1 for each alarm of which no message arrives in the first slots, or else 0."""
        return _missed(sample, self.arrivals(sample, patterns, self.slots))

    def miss_range(self, sample: Sample, patterns: Ints) -> tuple[float, float]:
        """The miss rates in the best and worst of some buildings, from mild ones to harsh."""
        rng, bounds = generator(self.seed, "range"), []
        spread = self.network.radio.detection_ms / SLOT_MS
        count = min(_RANGE_BUILDINGS * self._buildings, sample.size)
        for run, part in enumerate(sample.parts(count)):
            # The extreme buildings set the range, so they are drawn most often.
            ends = np.sin(np.pi / 2 * np.array([run / max(1, count - 1), rng.random()])) ** 2
            building = self.network.in_building(*ends.tolist())
            medium = self._medium(building, self._buildings + run)
            arrived = arrival_slots(medium, part, patterns, self.slots, rng, spread=spread)
            bounds.append(share_interval(float(_missed(part, arrived).mean()), part.size))
        return float(np.min(bounds)), float(np.max(bounds))

    def own_arrivals(self, sample: Sample, patterns: Ints, length: int, shared_ack: bool) -> Ints:
        """`arrivals` for a plan of `length` slots. A shared ACK stops all at the first one."""
        if not shared_ack:
            return self.arrivals(sample, patterns, length + _BACKOFF_SLOTS)
        arrived = self.arrivals(sample, patterns, self.slots)
        return np.where(arrived == first_arrivals(sample, arrived)[sample.alarms], arrived, NEVER)

    def aloha_missed(self, sample: Sample, chance: float, slots: int | None = None) -> Floats:
        """`missed` for ALOHA: in each slot, with this `chance`, on a random channel."""
        rng, shape = generator(self.seed, "aloha"), (_ALOHA_ROWS, slots or self.slots)
        patterns = (rng.random(shape) < chance) << rng.integers(self.channels, size=shape)
        rows = rng.integers(_ALOHA_ROWS, size=len(sample.devices))
        return _missed(sample, self.arrivals(sample, patterns, shape[1], rows))

    def best_send_chance(self, sample: Sample) -> float:
        """ALOHA's best chance. Misses in one slot, by the size of the crowd, tell it soonest."""
        sizes = np.diff(sample.starts)
        crowds = (3 * np.log2(sizes)).astype(np.int64)
        counts = np.bincount(crowds)

        def miss(chance: float) -> float:
            each = np.bincount(crowds, self.aloha_missed(sample, chance, 1)) / counts.clip(1)
            return float(counts @ each**self.slots)

        low, high = min(1.0, self.channels / sizes.max(initial=1)), 1.0
        for count in (6, 4):
            tried = np.geomspace(high, low, count)
            best = int(np.argmin([miss(chance) for chance in tried]))
            low, high = tried[min(best + 1, count - 1)], tried[max(best - 1, 0)]
        return float(tried[best])

    @cached_property
    def _media(self) -> list[Medium]:
        return [self._medium(self.network, run) for run in range(self._buildings)]

    @property
    def _buildings(self) -> int:
        if not self.network.is_uncertain:
            return 1
        affordable = _LINKS_DRAWN / self.network.expected_uplinks.rssi.size
        return int(np.clip(affordable, _FEWEST_BUILDINGS, _MOST_BUILDINGS))

    def _medium(self, network: Network, run: int) -> Medium:
        return network.medium(self.channels, self.seed, run, self.packet_loss)


def _missed(sample: Sample, arrived: Ints) -> Floats:
    return np.asarray(first_arrivals(sample, arrived) == NEVER, float)


def summarise(sample: Sample, arrived: Ints) -> OwnDelivery:
    """Of the slots in which a sample's messages arrive."""

    def figures(slots: Ints) -> list[float]:
        waits = slots[slots != NEVER] + 1.0
        if not len(waits):
            return [0.0, math.nan, math.nan]
        median, p99 = np.quantile(waits, (0.5, 0.99), method="inverted_cdf")
        return [len(waits) / len(slots), float(median), float(p99)]

    return OwnDelivery(*figures(arrived), *figures(first_arrivals(sample, arrived)))
