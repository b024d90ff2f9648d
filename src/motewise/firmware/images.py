"""What each scheme becomes on a device, as Python that the C must agree with."""

import copy
import struct
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Complexes
from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_EXPORTED_WEIGHTS, require_at_most
from motewise.alarm.contract import Scheme
from motewise.alarm.plan.patterns import FIRST_WINDOW, LAST_WINDOW, MIXER, Tries
from motewise.alarm.schemes import adaptive
from motewise.alarm.schemes.adaptive import Adaptive
from motewise.alarm.schemes.neural.network import LARGEST_INPUT, Network, best_pattern, evaluate
from motewise.streams import branch

STATE_VERSION = 1
UNTRAINED_EVERY = 3
_UNITS = ("HALVING", "CERTAIN", "ALWAYS", "WHOLE")
_FIXED_POINT = (*_UNITS, "RECENT_ALARMS", "USUAL_ALARMS", "FIRST_MISSES", "AGE_A_MISS")


class FrozenNetwork(NamedTuple):
    """NNBB once it has stopped learning and exploring."""

    network: Network

    def pilot(self, device: int) -> int:
        return int(self.network.sizes[-1] - 1)

    def act(self, device: int, slot: int, context: Complexes) -> int:
        evaluate(self.network, device, context)
        return best_pattern(self.network.values)

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """Nothing is learnt."""


@dataclass(frozen=True)
class Image:
    """A scheme ready for export."""

    kind: str
    """The name of its C template."""
    state: Any
    """What the self-test starts from, as a `Scheme`."""
    listens: bool = False
    """Whether it needs pilots and the context."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Further values for the templates."""


def image_of(name: str, state: Scheme) -> Image:
    """The export of a trained scheme, which is left as it is."""
    if name == "arbitrated":
        return Image(name, state, listens=True)
    if isinstance(state, Adaptive):
        return _adaptive_image(copy.deepcopy(state))
    if name.partition("-")[0] == "nnbb":
        network: Network = state.learner.network  # type: ignore[attr-defined]
        require_at_most(network.weights.size, MAX_EXPORTED_WEIGHTS, "weights")
        constants = {"LARGEST_INPUT": LARGEST_INPUT}
        return Image("nnbb", FrozenNetwork(network), True, {"constants": constants})
    raise InputError(f"{name} has no C runtime; export a plan, arbitrated, adaptive or nnbb")


def plan_image(tries: Tries, devices: int, channels: int) -> Image:
    """A plan as the gaps between each device's cells, in as few bytes as they need."""
    owners, slots, offsets = np.array(tries)[:, np.lexsort(tries[::-1])]
    cells = slots * channels + offsets
    gaps = cells - np.where(np.diff(owners, prepend=-1), 0, np.roll(cells, 1))
    rests = gaps[:, None] >> 7 * np.arange(4)
    written = (rests > 0) | (np.arange(4) == 0)
    starts = np.searchsorted(np.repeat(owners, written.sum(axis=1)), np.arange(devices + 1))
    extras = {
        # C has no empty arrays, hence the last byte.
        "gaps": np.append((rests & 127 | (rests > 127) << 7)[written], 0),
        "starts": starts,
        "start_type": "uint16_t" if starts[-1] < 2**16 else "uint32_t",
        "mixer": MIXER,
        "first_window": FIRST_WINDOW,
        "last_window": LAST_WINDOW,
    }
    return Image("planned", None, extras=extras)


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


def _adaptive_image(state: Adaptive) -> Image:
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
    extras = {
        "constants": {name: getattr(adaptive, name) for name in _FIXED_POINT}
        | tuning
        | {"STATE_TAG": _state_tag(state)},
        "seed": int(seeds[1]),
        "trained": trained,
        "state_bytes": trained.shape[1],
        "untrained_every": UNTRAINED_EVERY,
    }
    return Image("adaptive", state, extras=extras)
