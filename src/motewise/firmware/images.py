"""What each scheme becomes on a device: the values that its C templates take.

They include test vectors, which are Python's decisions for the self-test to repeat. These are
sorted by device and then by time. A row holds the device, slot, pilot, pattern and ACK, and then a
learner's CRC or a plan's next try.
"""

import copy
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Complexes
from motewise._runtime.errors import MAX_EXPORTED_WEIGHTS, InputError, require_at_most
from motewise.alarm.plan import patterns
from motewise.alarm.plan.table import (
    channel_count,
    identifier,
    plan_table,
    real_channels,
    real_numbers,
)
from motewise.alarm.schemes import adaptive
from motewise.alarm.schemes.adaptive import Adaptive
from motewise.alarm.schemes.neural.network import (
    LARGEST_INPUT,
    NeuralNetwork,
    best_pattern,
    evaluate,
)
from motewise.alarm.schemes.planned import Planned
from motewise.alarm.simulate.loop import OUTCOMES, run_alarms
from motewise.alarm.simulate.world import World
from motewise.alarm.stored import TrainedScheme
from motewise.streams import branch

Image = dict[str, Any]

_ALARMS_A_BLOCK, _BACKOFF_TESTED = 16, 61
STATE_VERSION = 1
UNTRAINED_EVERY = 3
_FIXED_POINT = (
    *("HALVING", "CERTAIN", "ALWAYS", "WHOLE"),
    *("RECENT_ALARMS", "USUAL_ALARMS", "FIRST_MISSES", "AGE_A_MISS"),
)


class FrozenNetwork(NamedTuple):
    """NNBB once it has stopped learning and exploring."""

    network: NeuralNetwork

    def pilot(self, device: int) -> int:
        return int(self.network.sizes[-1] - 1)

    def act(self, device: int, slot: int, context: Complexes) -> int:
        evaluate(self.network, device, context)
        return best_pattern(self.network.values)

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """Nothing is learnt."""


def plan_image(plan: pd.DataFrame, count: int, channels: int = 0, least_slots: int = 1) -> Image:
    """A plan as the gaps between each device's cells, in as few bytes as they need.

    Its `count` vectors are evenly spread over the plan, and the backoff after it.
    """
    ids, real = plan["id"].unique().tolist(), real_channels(plan)
    tries, channels = patterns.Tries.of_table(plan, ids), channels or channel_count(plan)
    owners, cells = np.unique([tries.devices, tries.slots * channels + tries.channels], axis=1)
    gaps = cells - np.where(np.diff(owners, prepend=-1), 0, np.roll(cells, 1))
    rests = gaps[:, None] >> 7 * np.arange(4)
    written = (rests > 0) | (np.arange(4) == 0)

    slots, vectors = max(least_slots, tries.length), []
    rows, span = tries.patterns(len(ids), length=slots), slots + _BACKOFF_TESTED
    for entry in range(count):
        device, slot = divmod(entry * len(ids) * span // count, span)
        due, mask = patterns.next_try(rows, device, slot)
        vectors.append([device, slot, 0, mask * (due == slot < slots), 0, due, mask])
    return {
        "kind": "planned",
        "ids": ids,
        "channels": channels,
        "slots": slots,
        "listens": False,
        "vectors": np.array(vectors),
        # C has no empty arrays, hence the last byte.
        "gaps": np.append((rests & 127 | (rests > 127) << 7)[written], 0),
        "starts": np.searchsorted(owners.repeat(written.sum(axis=1)), np.arange(len(ids) + 1)),
        "backoff": patterns,
        "identifier": identifier(plan),
        "channel_numbers": real and [real.get(at + 1, 0) for at in range(channels)],
    }


def frames_image(plan: pd.DataFrame, count: int) -> Image:
    """A LoRaWAN plan as each device's frames in order of time, with delays in whole milliseconds.

    Its `count` vectors are evenly spread over those frames.
    """
    owners, ids = pd.factorize(plan["id"])
    frames = plan[["delay_ms", "spreading_factor", "channel"]].fillna(0).round().astype(int)
    frames = frames.set_axis(owners).sort_values("delay_ms").sort_index(kind="stable")
    vectors = np.c_[frames.index, frames.groupby(level=0).cumcount(), frames]
    return {
        "kind": "lorawan",
        "ids": ids.tolist(),
        "channels": channel_count(plan),
        "slots": 0,
        "frames": frames.to_numpy(),
        "starts": np.searchsorted(frames.index, np.arange(len(ids) + 1)),
        "vectors": vectors[np.arange(count) * len(vectors) // count],
        "identifier": identifier(plan),
    }


def scheme_image(scheme: TrainedScheme, count: int) -> Image:
    """A trained scheme, which is left as it is. Its vectors are on the alarms that come next."""
    state: Any = scheme.state
    kind, world = scheme.name.partition("-")[0], World(scheme.settings, scheme.layout)
    channels, slots = scheme.settings.channels, scheme.settings.slots
    image: Image = {"ids": scheme.ids, "channels": channels, "slots": slots, "listens": True}
    if isinstance(state, Planned):
        timetable = patterns.SlotTable(patterns.Tries.of_patterns(state.patterns), slots, None)
        table = plan_table(timetable, scheme.ids, real_numbers(world.network, channels))
        return plan_image(table, count, channels, slots)
    if isinstance(state, Adaptive):
        kind, state = "adaptive", copy.deepcopy(state)
        image |= _adaptive_values(state)
    elif kind == "nnbb":
        state = FrozenNetwork(state.learner.network)
        require_at_most(state.network.weights.size, MAX_EXPORTED_WEIGHTS, "weights")
        image["constants"] = {"LARGEST_INPUT": LARGEST_INPUT}
    elif scheme.name != "arbitrated":
        raise InputError(
            f"{scheme.name} has no C runtime; export a plan, arbitrated, adaptive or nnbb"
        )
    recorder: Any = _Recorder(state)
    air, first_alarm = world.air(state), scheme.alarms_seen
    while len(recorder.rows) < count:
        alarms = world.alarms(first_alarm, _ALARMS_A_BLOCK)
        run_alarms(recorder, air, alarms, slots, np.empty((len(OUTCOMES), alarms.size), int))
        first_alarm += alarms.size
    rows, contexts = np.array(recorder.rows[:count]), np.array(recorder.contexts)
    order = rows[:, 0].argsort(kind="stable")
    return image | {
        "kind": kind,
        "state": state,
        "vectors": rows[order],
        "contexts": contexts[order],
    }


class _Recorder:
    """A scheme that hears its context in single precision, as the C does, and keeps notes."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self.pilot = state.pilot
        self.rows: list[list[int]] = []
        self.contexts: list[Array] = []

    def act(self, device: int, slot: int, context: Complexes) -> int:
        return int(self._state.act(device, slot, _single(context).astype(float).view(complex)))

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        self._state.learn(device, slot, context, pattern, ack)
        row = [device, slot, self.pilot(device), pattern, ack]
        if isinstance(self._state, Adaptive):
            row.append(int.from_bytes(saved_state(self._state, device)[-4:], "little"))
        self.rows.append(row)
        self.contexts.append(_single(context))


def _single(context: Complexes) -> Array:
    largest = np.finfo(np.float32).max
    return context.view(float).clip(-largest, largest).astype(np.float32)


def saved_state(state: Adaptive, device: int) -> bytes:
    """The bytes that the C saves for one device."""
    body = struct.pack("<IIQ", _state_tag(state), device, state.streams[device])
    for slot, penalties in enumerate(state.penalties[device]):
        misses = state.recent_misses[device, slot], state.usual_misses[device, slot]
        body += struct.pack("<IIH", *misses, state.ages[device, slot])
        body += penalties.astype("<u2").tobytes()
    return body + struct.pack("<I", zlib.crc32(body))


def _state_tag(state: Adaptive) -> int:
    """The format's version in the first byte, then a hash of what gives the numbers meaning."""
    meaning = repr([*state.penalties.shape[1:], *map(int, state.tuning)]).encode()
    return zlib.crc32(meaning) & 0xFFFFFF00 | STATE_VERSION


def _adaptive_values(state: Adaptive) -> Image:
    """Some of the devices are then made untrained, so that the self-test covers those too."""
    devices, slots, options = state.penalties.shape
    trained = np.array([list(saved_state(state, device)) for device in range(devices)])
    seeds = np.array([0, state.streams[0]], np.uint64)
    fresh = Adaptive.untrained(state.streams, options - 1, slots, state.tuning)
    for device in range(1, devices, UNTRAINED_EVERY):
        branch(seeds, 0, 1, device)
        state.streams[device] = seeds[0]
        for part in ("penalties", "ages", "recent_misses", "usual_misses"):
            getattr(state, part)[device] = getattr(fresh, part)[device]
    tuning = {name.upper(): value for name, value in state.tuning._asdict().items()}
    return {
        "listens": False,
        "constants": {name: getattr(adaptive, name) for name in _FIXED_POINT}
        | tuning
        | {"STATE_TAG": _state_tag(state)},
        "seed": int(seeds[1]),
        "trained": trained,
        "untrained_every": UNTRAINED_EVERY,
    }
