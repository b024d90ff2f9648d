"""The paper's problem 9: a fixed pattern for each device that misses the fewest alarms.

Success is linear in each device's probabilities, so some fixed plan is as good as any random one.
A plan has three stages. The first slots get one message through. The later slots carry the others.
A roll call gives each device a cell to itself, so that all arrive even if every device wakes.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.progress import track
from motewise._runtime.threads import once
from motewise.alarm.plan.patterns import NOTHING_KEPT, Kept, SlotTable, Tries
from motewise.alarm.plan.search.backlog import Uplinks
from motewise.alarm.plan.search.cells import assign_cells
from motewise.alarm.plan.search.exact import MissRate, list_senders, missed_alarms, scenes_miss
from motewise.alarm.plan.search.scenes import (
    Sample,
    Scenes,
    draw_messages,
    joined,
    mean_woken,
    planning_scenes,
)
from motewise.alarm.plan.search.senders import Aim
from motewise.alarm.plan.search.trial import PlanTrial
from motewise.network.model import Network
from motewise.network.receiver import Capture
from motewise.network.settings import RadioSettings
from motewise.network.site import Site
from motewise.streams import generator

_OWN_RECEIVER_COSTS = (200, 3)  # the search shrinks so much for a user's: plain, and compiled
_NEAR_BEST = 0.8  # if no plan meets a target, more receivers must cut misses to this share

# The first slots. Sizes are for 60 devices with one link each.
_FIRST_MESSAGES, _REPEAT_DRAWS = 1e6, 4e6
# The rarer the misses, the more of the alarms that bear on a slot it takes to see some.
_REPEAT_MISSES, _REPEAT_MESSAGES = 1000, (1.5e5, 1e6)
_MOST_MESSAGES, _MOST_LINKS = 4e6, 4e7  # bound the memory
_VISITS, _FIRST_SHARE = 20, 0.05
_REPEAT_VISITS = 6  # and two more for each slot
_HOTTEST, _COLDEST = 0.07, 0.003
_REPEAT_HOTTEST = (0.01, 0.15)  # for repeats; and for several channels, which must leave that plan
_OWN_WEIGHT = 0.01  # of each further message beside an alarm's first; it breaks ties
_INERTIA = 0.5  # of an alarm; it keeps a device where it is when the sample has nothing to say
_CLEAR_WIN = 0.99  # more transmissions must miss less than this share, beyond doubt

# The later slots.
_LATER_MESSAGES, _SMALL_CROWD, _MOST_DRAWN = 1.6e5, 32, 1.5e7
_STALE = 1 / 3  # of a backlog is left when it is drawn anew, before the plan fits it too well
_CROWDING = 2.5  # a message weighs as its alarm's backlog, to this power
_FROZEN = np.zeros(3)
_SPARE_LOSS = 0.25  # real links are planned for this, so that weak ones get spare tries
_LEFT_TO_ROLL_CALL = 0.002  # of all messages
_BEATS_ROLL_CALL = 1.5  # a slot must clear this many times what one of the roll call would
_SPARE_SLOTS, _SLOTS_A_MESSAGE = 12, 5  # or else links at the edge of range would take them all
_MOST_LATER_SLOTS = 600


def plan_site(
    site: Site,
    channels: int,
    slots: int,
    *,
    network: Network | None = None,
    every_message: bool = False,
    multi_channel: bool = False,
    packet_loss: float = 0.0,
    seed: int = 0,
    effort: float = 1.0,
) -> Ints:
    """A plan for a layout, as `pattern_at` reads it. Time grows with `effort`.

    Its first `slots` columns are plain masks. Only `every_message` adds others.
    """
    network = network or Network.around(site, RadioSettings(model="collision"))
    trial = PlanTrial(network, channels, slots, float(packet_loss), seed, effort)
    planner = Planner(planning_scenes(site), trial, every_message, multi_channel)
    return planner.timetable.patterns(trial.devices)


@dataclass(frozen=True, eq=False)
class Planner:
    """The plan for some scenes in one air, from scratch or around a plan that is `kept`."""

    scenes: Scenes
    trial: PlanTrial
    every_message: bool = False
    multi_channel: bool = False
    kept: Kept = NOTHING_KEPT

    @property
    def first(self) -> Ints:
        """Channel masks (devices, slots) of the first slots."""
        return self._first_search()

    @cached_property
    def _first_search(self) -> Callable[[], Ints]:
        """In Python 3.11 a cached property has one lock for all planners, so none searches here."""
        only_collides = self.trial.network.only_collides and self._free.all()
        search = self._first_on_collisions if only_collides else self._first_on_links
        return once(partial(search, generator(self.trial.seed, "first slots")))

    @cached_property
    def timetable(self) -> SlotTable:
        """Those and, for `every_message`, the later slots and the roll call."""
        trial, (tries, start, _) = self.trial, self.kept
        tries = tries.plus(Tries.of_patterns(self.first * self._free[:, None]))
        if self.every_message and self._free.any():
            loss = max(trial.packet_loss, _SPARE_LOSS * trial.network.radio.phy.has_range)
            uplinks = Uplinks(trial.network, trial.channels, loss)
            tries = self._with_later_slots(tries, uplinks, start or trial.slots + _MOST_LATER_SLOTS)
            end = max(trial.slots, tries.length)
            tries, start = tries.plus(self._roll_call(tries, uplinks, end)), start or end
        return SlotTable(tries, trial.slots, start)

    def with_fewest_channels(
        self, target: float, judge: Callable[["Planner"], float]
    ) -> tuple["Planner", bool]:
        """On the fewest channels whose miss rate, as judged, meets the target; and if any does.

        If none does, the result is the best of the plans tried; of near equals, the smallest.
        """
        counts, misses = range(1, self.trial.network.most_channels + 1), {}

        def is_enough(channels: int) -> bool:
            tried = replace(self, trial=replace(self.trial, channels=channels))
            misses[tried] = judge(tried)
            advance(1)
            return misses[tried] <= 1 - target

        with track("Trying channels", len(counts).bit_length()) as advance:
            met = bisect_left(counts, True, key=is_enough) < len(counts)
        most = 1 - target if met else min(misses.values()) / _NEAR_BEST
        good = (tried for tried in misses if misses[tried] <= most)
        return min(good, key=lambda tried: tried.trial.channels), met

    def _first_on_links(self, rng: np.random.Generator) -> Ints:
        """Each slot is annealed in turn on the alarms of one sample that the others miss."""
        trial, uplinks = self.trial, self._uplinks
        masks = np.array([self.kept.tries.masks_in(at, trial.devices) for at in range(trial.slots)])
        # Each device alone is among the alarms, so that none is silenced for want of evidence.
        alone = Sample.of_pairs(*np.tile(np.arange(trial.devices), (2, 1)))
        sample = joined([draw_messages(self.scenes, self._messages, rng), alone])
        whole = uplinks.backlog(sample, rng)
        for slot, others, share, heats in _visits(masks, _VISITS, _HOTTEST):
            backlog = whole.only((rng.random(sample.size) < share).take(whole.alarms))
            for senders in others:
                backlog = backlog.missed(senders)
            allowed = self._free * uplinks.other_than(np.bitwise_or.reduce(others))
            backlog.play(slot, allowed, heats, _OWN_WEIGHT, Aim(1.0))
        return masks.T.copy()

    def _first_on_collisions(self, rng: np.random.Generator) -> Ints:
        """One transmission a device, then repeats, then several channels at once.

        A step is kept only if it wins beyond doubt, so fewer transmissions win ties. Each visit to
        a slot draws a fresh sample of the alarms that the other slots miss, so a miss rate of
        0.001 costs little more than one of 0.1.
        """
        trial, scenes, work = self.trial, self.scenes, _REPEAT_DRAWS * self._scale
        channels, slots, loss = trial.channels, trial.slots, trial.packet_loss
        visits = _REPEAT_VISITS + 2 * slots
        must_send = slots > 1 and not self.every_message  # as no later slot will carry it
        cells = assign_cells(
            scenes, trial.devices, channels * slots, must_send, loss, self._scale, rng
        )[:, None]
        best: Ints = (cells // channels == np.arange(slots)) << cells % channels

        def scored(plan: Ints) -> MissRate:
            return scenes_miss(lambda: [scenes], list_senders(plan), loss, work, rng)

        for multi_channel in [False] * (slots > 1) + [True] * self.multi_channel:
            masks, to_beat = best.T.copy(), _CLEAR_WIN * scored(best).low
            if not to_beat:
                break
            most = np.clip(_REPEAT_MISSES * channels**multi_channel / to_beat, *_REPEAT_MESSAGES)
            most = min(most * self._scale, _MOST_LINKS / channels)
            for slot, others, share, heats in _visits(
                masks, visits, _REPEAT_HOTTEST[multi_channel]
            ):
                missed = missed_alarms(scenes, others.T, loss, share * work, share * most, rng)
                needed = must_send & ~others.any(axis=0)
                backlog = self._uplinks.backlog(missed, rng)
                aim = Aim(1.0, _INERTIA, multi_channel)
                backlog.play(slot, 2**channels - 1, heats, 0.0, aim, needed)
            best = masks.T.copy() if scored(masks.T).high < to_beat else best
        return best

    def _with_later_slots(self, tries: Tries, uplinks: Uplinks, end: int) -> Tries:
        """Each slot gets the senders that clear most of a sample's backlog, while that pays.

        A message counts for more the more others wait with it, since crowded alarms make the
        longest waits.
        """
        trial, scenes, free = self.trial, self.scenes, self._free
        rng = generator(trial.seed, "later slots")
        # A message is priced in each slot that it waits, so a crowd gets a smaller sample.
        waits = float(scenes.weights @ mean_woken(scenes) ** 2) / scenes.woken / trial.channels
        cost = max(trial.playing_cost, uplinks.width * max(1, waits) / _SMALL_CROWD)
        size, fresh = min(self._scale * _LATER_MESSAGES / cost, _MOST_DRAWN), np.inf
        left = 0
        for slot in range(trial.slots, end)[: _SPARE_SLOTS + int(_SLOTS_A_MESSAGE * waits)]:
            if left < _STALE * fresh:
                backlog = uplinks.backlog(draw_messages(scenes, size, rng), rng).hopeful()
                for earlier in range(slot):
                    backlog = backlog.only(~backlog.play(tries.masks_in(earlier, len(free))))
                left = fresh = len(backlog.devices)
            if left < _LEFT_TO_ROLL_CALL * size or not free[backlog.devices].any():
                break
            masks = tries.masks_in(slot, len(free))
            allowed = free * uplinks.other_than(tries.last_masks(len(free)))
            heard = backlog.play(masks, allowed, _FROZEN, np.bincount(backlog.alarms) ** _CROWDING)
            if free.all() and heard.mean() < _BEATS_ROLL_CALL * trial.channels / len(free):
                break
            backlog, left = backlog.only(~heard), left - heard.sum()
            tries = tries.plus(Tries.of_patterns((masks * free)[:, None], slot))
        return tries

    def _roll_call(self, tries: Tries, uplinks: Uplinks, start: int) -> Tries:
        """From slot `start` on, a cell of its own for each free device in turn."""
        # Those with the fewest tries so far are the likeliest to be waiting still.
        called = np.bincount(tries.devices, minlength=self.trial.devices).argsort(kind="stable")
        called = called[self._free[called]]
        next_slots, cells = [start] * uplinks.channels, []
        for mask in uplinks.other_than(tries.last_masks(self.trial.devices))[called].tolist():
            cells.append(min((at, each) for each, at in enumerate(next_slots) if mask >> each & 1))
            next_slots[cells[-1][1]] += 1
        return Tries(called, *np.transpose(cells))

    @cached_property
    def _uplinks(self) -> Uplinks:
        return Uplinks(self.trial.network, self.trial.channels, self.trial.packet_loss)

    @cached_property
    def _free(self) -> Bools:
        return np.arange(self.trial.devices) >= self.kept.devices

    @property
    def _scale(self) -> float:
        """The work allowed, as a multiple of that for 60 devices."""
        receiver = self.trial.network.receiver
        cost = 1 if receiver is Capture else _OWN_RECEIVER_COSTS[issubclass(receiver, tuple)]
        return float(self.trial.effort / cost * min(max(self.trial.devices / 60, 0.25) ** 0.85, 25))

    @property
    def _messages(self) -> float:
        """In the full sample for the first slots."""
        most, width = min(self._scale * _FIRST_MESSAGES, _MOST_MESSAGES), self._uplinks.width
        return float(min(most / width**0.5, _MOST_LINKS / width))


def _visits(masks: Ints, visits: int, hottest: float) -> Iterator[tuple[Ints, Ints, float, Floats]]:
    """One slot's masks, the other slots', a share of the full sample, and two heats.

    The share grows, so the noise falls with the heat. Each slot's last visit ends frozen.
    """
    slots = len(masks)
    shares = np.pad(np.geomspace(_FIRST_SHARE, 1, visits - slots + 1), (0, slots - 1), "edge")
    heats = np.geomspace(hottest, _COLDEST, visits + 1)
    for visit, share in enumerate(shares):
        slot, cooling = visit % slots, heats[visit : visit + 2] * [1, share < 1]
        yield masks[slot], np.delete(masks, slot, axis=0), share, cooling
