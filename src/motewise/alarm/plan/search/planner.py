"""The paper's problem 9: a fixed pattern for each device that misses the fewest alarms.

Success is linear in each device's probabilities, so some fixed plan is as good as any random one.
On the papers' channel the planner starts with one transmission a device, then tries repeats, then
several channels at once. It keeps a step only if the step wins beyond doubt, so fewer transmissions
win ties. A real radio, and the later slots, are planned on samples of alarms.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Ints, Streams
from motewise.alarm.plan.patterns import Kept, Timetable, Tries
from motewise.alarm.plan.search.backlog import Uplinks
from motewise.alarm.plan.search.cells import assign_cells
from motewise.alarm.plan.search.exact import MissRate, scenes_miss
from motewise.alarm.plan.search.exact_scenes import detection
from motewise.alarm.plan.search.first import first_slots
from motewise.alarm.plan.search.later import later_slots, roll_call
from motewise.alarm.plan.search.sampling import WORD, list_senders
from motewise.alarm.plan.search.scenes import Scenes, epicentre_points, joined, scene_blocks
from motewise.alarm.plan.search.slots import Goal, refine_slot
from motewise.network.model import Network
from motewise.network.receiver import Capture
from motewise.network.settings import RadioSettings
from motewise.network.site import Site
from motewise.streams import generator, new_streams

_SELDOM = 1e-4  # below this miss rate, samples say too little to find repeats from scratch
_ROUND_SWEEPS, _MOST_LATER_SLOTS = 500, 600
_SPARE_LOSS = 0.25  # later slots on real links allow for this, so that weak ones get spare tries
_OWN_RECEIVER_COSTS = (200, 3)  # the search shrinks so much for a user's: plain, and compiled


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
    goal = Goal(channels, slots, multi_channel, float(packet_loss), every_message)
    planner = Planner(planning_scenes(site), network, seed, effort)
    return planner.finish(planner.begin(goal), goal).patterns(len(site.positions))


@dataclass(frozen=True)
class Planner:
    """Plans for some scenes on one network, from scratch or around a plan that is `kept`."""

    scenes: Scenes
    network: Network
    seed: int
    effort: float
    kept: Kept | None = None

    def begin(self, goal: Goal) -> Timetable:
        """The first slots."""
        free, scale = self._free, self._scale
        if self.kept is None and self.network.only_collides:
            search = _Search(self.scenes, len(free), goal, scale, new_streams(1, self.seed, "plan"))
            return Timetable(Tries.of_patterns(search.best_plan()), goal.slots, None)
        nothing = Timetable(Tries.of_patterns(np.zeros((0, 0), np.int64)), goal.slots, None)
        fixed, slots, start = self.kept.timetable if self.kept else nothing
        uplinks = Uplinks(self.network, goal.channels, goal.packet_loss)
        rng = generator(self.seed, "first slots")
        added = first_slots(self.scenes, uplinks, fixed, free, slots, scale, rng)
        return Timetable(Tries.joined([fixed, added]), slots, start)

    def finish(self, first: Timetable, goal: Goal) -> Timetable:
        """Those, the later slots and the roll call, if the goal is every message."""
        (tries, slots, start), free = first, self._free
        if not (goal.every_message and free.any()):
            return first
        loss = max(goal.packet_loss, _SPARE_LOSS * self.network.radio.is_physical)
        uplinks = Uplinks(self.network, goal.channels, loss)
        rng = generator(self.seed, "later slots")
        room = range(slots, slots + _MOST_LATER_SLOTS if start is None else start)
        tries = later_slots(self.scenes, uplinks, tries, free, room, self._scale, rng)
        end = max(slots, tries.length)
        tries = roll_call(tries, uplinks, free, end)
        return Timetable(tries, slots, end if start is None else start)

    @property
    def _free(self) -> Bools:
        return self.kept.free if self.kept else np.ones(len(self.network.devices.ids), bool)

    @property
    def _scale(self) -> float:
        """The work allowed, as a multiple of that for 60 devices."""
        receiver = self.network.receiver
        cost = 1 if receiver is Capture else _OWN_RECEIVER_COSTS[issubclass(receiver, tuple)]
        return self.effort / cost * min(float(max(len(self._free) / 60, 0.25) ** 0.85), 25.0)


def planning_scenes(site: Site) -> Scenes:
    """A layout's scenes on coarser points than, and none of, those that score a plan."""
    points, weights = epicentre_points(site, 1.6, 250, 100_000)
    scenes = joined(list(scene_blocks(site, points, weights, horizon=6.5)))
    if scenes.weights @ detection(scenes) < 0.05:  # then faint alarms are the ones that count
        scenes = joined(list(scene_blocks(site, points, weights)))
    return scenes


class _Scored(NamedTuple):
    plan: Ints
    score: MissRate


@dataclass(frozen=True)
class _Search:
    scenes: Scenes
    devices: int
    goal: Goal
    scale: float
    streams: Streams

    def best_plan(self) -> Ints:
        """Channel masks (devices, slots) for the papers' channel."""
        goal = self.goal
        plan = self.send_once(goal.slots, goal.must_send)
        if goal.slots == 1 and not goal.multi_channel:
            return plan
        best = self.scored(plan)
        if goal.slots > 1:
            if goal.packet_loss or 0 < best.score.miss < _SELDOM:
                best = self.better(best, self.send_in_each_slot())
            best = self.refined(best, multi_channel=False)
        if goal.multi_channel and goal.channels > 1:
            best = self.refined(best, multi_channel=True)
        return best.plan

    def send_once(self, slots: int, must_send: bool, share: float = 1.0) -> Ints:
        """A plan of this many slots with one transmission a device at most."""
        cells, loss = self.goal.channels * slots, self.goal.packet_loss
        sweep_cost = (len(self.scenes.devices) + 20 * self.devices) * (1 + cells / 12)
        sweeps = max(4, int(share * self.scale * min(3.3e7 / sweep_cost, 5000)))
        rounds = max(1, sweeps // min(20 + 8 * self.devices, _ROUND_SWEEPS))

        def anneal(hottest: float) -> tuple[float, Ints]:
            heats = np.concatenate([np.geomspace(hottest, 0.008, sweeps // rounds), [0, 0, 0]])
            return assign_cells(
                self.scenes, self.devices, cells, must_send, loss, heats, self.streams
            )

        # Small problems get several rounds, and the hotter ones leave the greedy start behind.
        tries = map(anneal, np.resize([0.18, 0.18, 0.6], rounds))
        _, chosen = min(tries, key=lambda tried: tried[0])
        plan = np.zeros((self.devices, slots), np.int64)
        sending = np.flatnonzero(chosen >= 0)
        slot, channel = np.divmod(chosen[sending], self.goal.channels)
        plan[sending, slot] = 1 << channel
        return plan

    def send_in_each_slot(self) -> Ints:
        """Slots planned apart, by short searches, so that the same devices seldom collide twice."""
        slots, must_send = self.goal.slots, self.goal.must_send
        musts = [must_send and slot == 0 for slot in range(slots)]
        return np.hstack([self.send_once(1, must, 0.2 / slots) for must in musts])

    def refined(self, start: _Scored, multi_channel: bool) -> _Scored:
        """The plan after annealing on samples, if these hold enough misses to learn from."""
        work = 4e6 * self.scale
        alarms = WORD * work / (1 + self.scenes.weights @ np.diff(self.scenes.starts))
        if start.score.miss * alarms < self.devices / 10:
            return start
        plan, goal = start.plan.copy(), self.goal._replace(multi_channel=multi_channel)
        visits = int(np.clip(5 * goal.slots, 10, 16))
        works, heats = np.geomspace([work / 4, 0.01], [work, 0.001], visits).T
        for visit in range(visits):
            slot = (visit + 1) % goal.slots
            refine_slot(self.scenes, plan, slot, goal, works[visit], heats[visit], self.streams)
        return self.better(start, plan)

    def scored(self, plan: Ints) -> _Scored:
        senders, loss, work = list_senders(plan), self.goal.packet_loss, 4e6 * self.scale
        return _Scored(plan, scenes_miss(lambda: [self.scenes], senders, loss, work, self.streams))

    def better(self, holder: _Scored, plan: Ints) -> _Scored:
        """`plan` if it beats the holder beyond doubt, or else the holder."""
        rival = self.scored(plan)
        return rival if rival.score.high < 0.99 * holder.score.low else holder
