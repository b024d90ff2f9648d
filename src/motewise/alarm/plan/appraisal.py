"""How a plan fares on a layout: by formula on the papers' channel, and else on samples."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.errors import InputError
from motewise._runtime.intervals import share_interval
from motewise.alarm.plan.patterns import Timetable
from motewise.alarm.plan.search.aloha import TUNING_MESSAGES, aloha_miss, crowd_sizes, tune_aloha
from motewise.alarm.plan.search.drawing import Sample, site_sample
from motewise.alarm.plan.search.exact import MissRate, site_miss
from motewise.alarm.plan.search.playing import playing_cost
from motewise.alarm.plan.search.sampling import list_senders
from motewise.alarm.plan.search.trial import Trial, summarise
from motewise.network.site import Site
from motewise.streams import generator

_LEAST_DETECTED = 1e-5
_ALOHA_POINTS = 20_000
_MESSAGES, _MOST_MESSAGES, _OWN_MESSAGES = 1.2e6, 2e7, 2e5


@dataclass(frozen=True)
class Appraisal:
    """One site in one air, where each device works with the chance `alive`."""

    site: Site
    trial: Trial
    effort: float
    alive: float = 1.0

    def miss(self, patterns: Ints) -> MissRate:
        """In the first slots. Where links are not measured, it is that of the usual building."""
        trial = self.trial
        if trial.has_formula:
            senders, loss = list_senders(patterns[:, : trial.slots]), trial.packet_loss
            return site_miss(
                self.site, senders, loss, alive=self.alive, seed=trial.seed, effort=self.effort
            )
        sample, undetected = self._drawn
        if not sample.size:
            return MissRate(0.0, 0.0, 0.0, undetected, False)
        miss = float(trial.missed(sample, patterns).mean())
        return MissRate(miss, *share_interval(miss, sample.size), undetected, True)

    def score(self, timetable: Timetable, shared_ack: bool = False) -> MissRate:
        """`miss` with its range over plausible buildings, and each device's own message."""
        patterns = timetable.patterns(len(self.site.positions))
        score = self.miss(patterns)
        require_detection(1 - score.undetected, self.site)
        if self.trial.network.is_uncertain:
            low, high = self.trial.miss_range(self._drawn[0], patterns)
            score = score._replace(low=min(low, score.low), high=max(high, score.high))
        sample = self._some(_OWN_MESSAGES * self.effort)
        arrived = self.trial.own_arrivals(sample, patterns, timetable.tries.length, shared_ack)
        return score._replace(own=summarise(sample, arrived))

    def best_send_chance(self) -> float:
        """ALOHA's."""
        if self.trial.has_formula:
            return tune_aloha(self._crowds, *self._radio)[0]
        return self.trial.best_send_chance(self._some(TUNING_MESSAGES * self.effort))

    def aloha_miss(self, chance: float) -> float:
        if self.trial.has_formula:
            return float(aloha_miss(self._crowds, np.array([chance]), *self._radio)[0])
        sample = self._drawn[0]
        return float(self.trial.aloha_missed(sample, chance).sum() / max(1, sample.size))

    def stretched(self, factor: float) -> "Appraisal":
        """With a longer or shorter reach."""
        return replace(self, site=replace(self.site, reach=self.site.reach * factor))

    @property
    def _radio(self) -> tuple[int, int, float]:
        return self.trial.channels, self.trial.slots, self.trial.packet_loss

    @cached_property
    def _crowds(self) -> Floats:
        return crowd_sizes(self.site, _ALOHA_POINTS, self.alive)

    @cached_property
    def _drawn(self) -> tuple[Sample, float]:
        wanted = _OWN_MESSAGES if self.trial.has_formula else _MESSAGES
        messages = min(self.effort * wanted / playing_cost(self.trial.network), _MOST_MESSAGES)
        return site_sample(self.site, messages, generator(self.trial.seed, "score"), self.alive)

    def _some(self, messages: float) -> Sample:
        sample = self._drawn[0]
        return sample.take(np.flatnonzero(sample.starts[:-1] < messages))


def require_detection(detected: float, site: Site) -> None:
    """Refuse a site on which a miss rate would mean nothing."""
    if detected < _LEAST_DETECTED:
        raise InputError(
            f"with a reach of {site.reach:g} m, almost no alarm wakes a device; raise the reach, "
            "and check that positions and hazards are in metres"
        )
