"""How a plan and ALOHA fare: by formula on the papers' channel, and else on sampled alarms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Ints, Streams
from motewise._runtime.compiling import specialised
from motewise._runtime.intervals import mean_interval
from motewise.alarm.plan.patterns import SlotTable, next_try
from motewise.alarm.plan.search.exact import (
    MissRate,
    OwnDelivery,
    aloha_miss,
    crowd_sizes,
    list_senders,
    site_miss,
)
from motewise.alarm.plan.search.scenes import (
    Sample,
    require_detection,
    scoring_sample,
    slices,
    span,
    stream_from,
)
from motewise.network.model import Network
from motewise.network.receiver import Medium, receive
from motewise.network.settings import SLOT_MS
from motewise.network.site import Site
from motewise.streams import generator

NEVER = 2**40
"""The slot of a message that does not arrive."""

_MESSAGES, _MOST_MESSAGES, _OWN_MESSAGES, _TUNING_MESSAGES = 1.2e6, 2e7, 2e5, 1e5
_STRETCHES = 10
_ALOHA_POINTS = 20_000
_FEW_GATEWAYS = 12
_PLAIN_PYTHON = 20  # such a receiver is slower still, but smaller samples would say too little
_BACKOFF_SLOTS = 248  # five windows after the plan's end
_MOST_BUILDINGS, _FEWEST_BUILDINGS, _LINKS_DRAWN = 48, 2, 3e7
_RANGE_BUILDINGS = 3  # times as many
_ALOHA_ROWS = 2**15


@dataclass(frozen=True)
class PlanTrial:
    """One air. Where links are not measured, a sample's alarms are dealt to many buildings.

    ALOHA is judged on the alarms of a `Sample` or, if the air `has_formula`, on `crowd_sizes`.
    """

    network: Network
    channels: int
    slots: int
    packet_loss: float = 0.0
    seed: int = 0
    effort: float = 1.0

    @property
    def devices(self) -> int:
        return len(self.network.devices.ids)

    @property
    def has_formula(self) -> bool:
        """Whether this is the papers' channel, for which the miss rate has closed forms."""
        radio = self.network.radio
        return self.network.only_collides and not (radio.jammed or radio.detection_ms)

    @property
    def playing_cost(self) -> float:
        """That of a message, over what it is with a few gateways. Samples shrink by this."""
        slowness = 1 if issubclass(self.network.receiver, tuple) else _PLAIN_PYTHON
        return slowness * max(1, len(self.network.gateways.ids) / _FEW_GATEWAYS)

    def jammed(self, number: int) -> "PlanTrial":
        """The same air with one more real channel jammed."""
        radio = self.network.radio
        radio = radio.replace(jammed=(*radio.jammed, number))
        return replace(self, network=replace(self.network, radio=radio))

    def arrivals(self, sample: Sample, patterns: Ints, slots: int, at_random: bool = False) -> Ints:
        """`arrival_slots` over all buildings."""
        rng, parts = generator(self.seed, "trial"), sample.parts(len(self._media))
        return np.concatenate(
            [
                arrival_slots(
                    medium.unshared(), part, patterns, slots, rng, self._spread, at_random
                )
                for medium, part in zip(self._media, parts, strict=True)
            ]
        )

    def missed(self, sample: Sample, patterns: Ints) -> Bools:
        """The alarms of which no message arrives in the first slots."""
        return _missed(sample, self.arrivals(sample, patterns, self.slots))

    def in_buildings(self, sample: Sample, patterns: Ints) -> Iterator[tuple[float, ...]]:
        """The miss rate's interval in each of some buildings, from mild ones to harsh."""
        rng = generator(self.seed, "range")
        count = min(_RANGE_BUILDINGS * len(self._media), sample.size)
        for run, part in enumerate(sample.parts(count)):
            # The extreme buildings set the range, so they are drawn most often.
            ends = np.sin(np.pi / 2 * np.array([run / max(1, count - 1), rng.random()])) ** 2
            medium = self._medium(self.network.in_building(*ends.tolist()), len(self._media) + run)
            arrived = arrival_slots(medium, part, patterns, self.slots, rng, self._spread)
            yield MissRate.observed(_missed(part, arrived).sum(), part.size)[1:3]

    def own_arrivals(self, sample: Sample, timetable: SlotTable, own_ack: bool = True) -> Ints:
        """`arrivals` for a whole plan. A shared ACK stops all at the first one."""
        slots = timetable.tries.length + _BACKOFF_SLOTS if own_ack else self.slots
        arrived = self.arrivals(sample, timetable.patterns(self.devices), slots)
        return np.where(
            own_ack | (arrived == _first(sample, arrived)[sample.alarms]), arrived, NEVER
        )

    def aloha_miss(self, alarms: Sample | Array, chance: float) -> float:
        """ALOHA's miss rate. In each slot it sends with this `chance`, on a random channel."""
        if not isinstance(alarms, Sample):
            return aloha_miss(alarms, chance, self.channels, self.slots, self.packet_loss)
        return float(self._aloha_missed(alarms, chance, self.slots).sum() / max(1, alarms.size))

    def best_send_chance(self, alarms: Sample | Array) -> float:
        """ALOHA's best chance. One sender a slot is never too many, so the search starts there."""
        if not isinstance(alarms, Sample):
            largest = np.flatnonzero(alarms).max(initial=1)
            return _lowest(lambda chance: self.aloha_miss(alarms, chance), 1 / largest, 21, 21, 21)
        # Misses in one slot, by the size of the crowd, tell it soonest.
        crowds = (3 * np.log2(alarms.sizes)).astype(int)
        counts = np.bincount(crowds)

        def miss(chance: float) -> float:
            each = np.bincount(crowds, self._aloha_missed(alarms, chance, 1)) / counts.clip(1)
            return float(counts @ each**self.slots)

        return _lowest(miss, min(1, self.channels / alarms.sizes.max(initial=1)), 6, 4)

    def _aloha_missed(self, sample: Sample, chance: float, slots: int) -> Bools:
        rng, shape = generator(self.seed, "aloha"), (_ALOHA_ROWS, slots)
        patterns = (rng.random(shape) < chance) << rng.integers(self.channels, size=shape)
        return _missed(sample, self.arrivals(sample, patterns, slots, at_random=True))

    @property
    def _spread(self) -> float:
        return self.network.radio.detection_ms / SLOT_MS

    @cached_property
    def _media(self) -> list[Medium]:
        affordable = _LINKS_DRAWN // self.network.expected_uplinks.rssi.size
        count = int(np.clip(affordable, _FEWEST_BUILDINGS, _MOST_BUILDINGS))
        runs = range(count if self.network.is_uncertain else 1)
        return [self._medium(self.network, run) for run in runs]

    def _medium(self, network: Network, run: int) -> Medium:
        return network.medium(self.channels, self.seed, run, self.packet_loss)


@dataclass(frozen=True)
class Appraisal:
    """A layout's alarms in one air, where each device works with the chance `alive`."""

    waking: Any
    trial: PlanTrial
    alive: float = 1.0

    def miss(self, patterns: Ints) -> MissRate:
        """In the first slots. Where links are not measured, it is that of the usual building."""
        trial = self.trial
        if trial.has_formula:
            senders, loss = list_senders(patterns[:, : trial.slots]), trial.packet_loss
            return site_miss(self.waking, senders, loss, trial.seed, trial.effort, self.alive)
        sample, undetected = self._drawn
        return MissRate.observed(trial.missed(sample, patterns).sum(), sample.size, undetected)

    def score(self, timetable: SlotTable, own_ack: bool = True) -> MissRate:
        """`miss` with its range over plausible buildings, and each device's own message."""
        trial = self.trial
        score = self.miss(patterns := timetable.patterns(trial.devices))
        require_detection(1 - score.undetected, self.waking)
        if trial.network.is_uncertain:
            score = score.widened([*trial.in_buildings(self._drawn[0], patterns)])
        sample, figures = self._some(_OWN_MESSAGES), []
        arrived = trial.own_arrivals(sample, timetable, own_ack)
        for slots in arrived, _first(sample, arrived):
            waits = slots[slots != NEVER] + 1.0
            figures.append(len(waits) / max(1, len(slots)))
            known = waits if len(waits) else [np.nan]
            figures += np.quantile(known, (0.5, 0.99), method="inverted_cdf").tolist()
        return score._replace(own=OwnDelivery(*figures))

    def best_send_chance(self) -> float:
        """ALOHA's. On a log it is tuned on the incidents that score it, which favours it."""
        alarms = self._crowds if self.trial.has_formula else self._some(_TUNING_MESSAGES)
        return self.trial.best_send_chance(alarms)

    def aloha_miss(self, chance: float) -> float:
        alarms = self._crowds if self.trial.has_formula else self._drawn[0]
        return self.trial.aloha_miss(alarms, chance)

    @cached_property
    def _crowds(self) -> Array:
        return crowd_sizes(self.waking, _ALOHA_POINTS, self.alive)

    @property
    def _messages(self) -> float:
        trial = self.trial
        wanted = _OWN_MESSAGES if trial.has_formula else _MESSAGES
        return min(trial.effort * wanted / trial.playing_cost, _MOST_MESSAGES)

    @cached_property
    def _drawn(self) -> tuple[Sample, float]:
        rng = generator(self.trial.seed, "score")
        return scoring_sample(self.waking, self._messages, rng, self.alive)

    def _some(self, messages: float) -> Sample:
        sample = self._drawn[0]
        return sample.take(np.flatnonzero(sample.starts[:-1] < messages * self.trial.effort))


class Replay(Appraisal):
    """The same for a log's incidents, played many times over if chance has a part in them."""

    def miss(self, patterns: Ints) -> MissRate:
        """Misses come in bursts, so the interval also spans that between stretches of the log."""
        (sample, undetected), count = self._drawn, self.waking.size
        missed = self.trial.missed(sample, patterns)
        score = MissRate.observed(missed.sum() * count / sample.size, count, undetected)
        if count < 3 * _STRETCHES:
            return score
        means = [stretch.mean() for stretch in np.array_split(missed, _STRETCHES)]
        return score.widened(mean_interval(np.array(means)))

    def by_tag(self, timetable: SlotTable, own_ack: bool) -> pd.DataFrame:
        """Each tag's incidents, the share in which its message arrives, and its longest wait."""
        sample, tags = self._drawn[0], pd.Index(self.trial.network.devices.ids, name="tag")
        arrived, stopped = (
            self.trial.own_arrivals(sample, timetable, own) for own in (own_ack, False)
        )
        messages = pd.DataFrame(
            {"delivered": arrived != NEVER, "delivered_before_ack": stopped != NEVER}
        )
        table = messages.groupby(sample.devices).mean().reindex(range(len(tags)))
        waits = pd.Series(arrived + 1, dtype="Int64").where(messages["delivered"])
        table["most_slots"] = waits.groupby(sample.devices).max()
        table.insert(0, "incidents", np.bincount(self.waking.devices, minlength=len(tags)))
        return table.set_axis(tags)

    @cached_property
    def _crowds(self) -> Array:
        return np.bincount(self._drawn[0].sizes)

    @property
    def _messages(self) -> float:
        is_sure = self.trial.has_formula and self.alive - self.trial.packet_loss == 1
        return 0 if is_sure else _OWN_MESSAGES

    def _some(self, messages: float) -> Sample:
        return self._drawn[0]


def best_send_probability(
    site: Site, channels: int, slots: int, packet_loss: float, network: Network
) -> float:
    """The chance with which ALOHA misses the fewest of this site's alarms."""
    trial = PlanTrial(network, channels, slots, packet_loss)
    if network.only_collides:
        return trial.best_send_chance(crowd_sizes(site, 400))
    return trial.best_send_chance(scoring_sample(site, _TUNING_MESSAGES, generator(0, "aloha"))[0])


def _lowest(miss: Callable[[float], float], low: float, *counts: int) -> float:
    """The best chance from `low` to 1, on ever finer grids, as there may be several dips."""
    high = 1.0
    for count in counts:
        tried = np.geomspace(high, low, count).tolist()
        best = tried.index(min(tried, key=miss))
        low, high = tried[min(best + 1, count - 1)], tried[max(best - 1, 0)]
    return float(tried[best])


def _first(sample: Sample, slots: Ints) -> Ints:
    """The earliest of each alarm's entries."""
    return np.minimum.reduceat(slots, sample.starts[:-1])


def _missed(sample: Sample, arrived: Ints) -> Bools:
    return np.equal(_first(sample, arrived), NEVER)


def arrival_slots(
    medium: Medium,
    sample: Sample,
    patterns: Ints,
    slots: int,
    rng: np.random.Generator,
    spread: float = 0.0,
    at_random: bool = False,
) -> Ints:
    """The slot, from 0, in which each entry's own message arrives; NEVER if not within `slots`.

    An entry follows its device's row of `patterns`, or one drawn `at_random`, until it is heard.
    Devices notice an alarm within `spread` slots, and each counts from the next slot to begin.
    """
    entries, sizes = len(sample.devices), sample.sizes
    late, arrived = np.zeros(entries, int), np.full(entries, NEVER)
    if spread:
        late = (rng.random(sample.size).repeat(sizes) + spread * rng.random(entries)).astype(int)
        late -= _first(sample, late).repeat(sizes)
    rows = rng.integers(len(patterns), size=entries) if at_random else sample.devices
    play = specialised(_play, type(medium.receiver), allocates=False)
    scratch = tuple(np.empty((7, sizes.max(initial=0)), int))
    for part in slices(sizes * np.minimum(sizes, slots), 5e6):
        starts, streams = sample.starts[part.start : part.stop + 1], stream_from(rng)
        play(medium, starts, sample.devices, rows, late, patterns, slots, streams, scratch, arrived)
    return arrived


def _play(
    medium: Medium,
    starts: Ints,
    devices: Ints,
    rows: Ints,
    late: Ints,
    patterns: Ints,
    slots: int,
    streams: Streams,
    scratch: tuple[Array, ...],
    arrived: Ints,
) -> None:
    # The first three are of the messages that wait, and the others of those that are on the air.
    entries, due, masks, ranks, senders, sent, heard = scratch
    for alarm in range(len(starts) - 1):
        waiting = count = len(span(starts, alarm))
        for rank in range(waiting):  # as if all had failed just before the first slot
            entries[rank], ranks[rank], heard[rank] = starts[alarm] + rank, rank, 0
        slot = -1
        while slot < slots:
            for at in range(count):
                rank = ranks[at]
                entry, due[rank] = entries[rank], NEVER
                if heard[at]:
                    arrived[entry] = slot
                elif slot + 1 < slots:
                    age, masks[rank] = next_try(patterns, rows[entry], slot + 1 - late[entry])
                    due[rank] = age + late[entry] if masks[rank] else NEVER
            # These two loops pick without branching, which the processor could not predict.
            slot, kept, count = NEVER, 0, 0
            for rank in range(waiting):
                slot = min(slot, due[rank])
                entries[kept], due[kept], masks[kept] = entries[rank], due[rank], masks[rank]
                kept += due[rank] < slots
            waiting = kept
            for rank in range(waiting):
                ranks[count], sent[count] = rank, masks[rank]
                senders[count] = devices[entries[rank]]
                count += due[rank] == slot
            receive(medium, senders[:count], sent[:count], streams, 0, heard)
