"""What an access scheme or a source of traffic is given, and what it must do."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np

from motewise._runtime.arrays import Complexes, Floats, Streams
from motewise._runtime.compiling import expose_methods, optional_method
from motewise._runtime.errors import InputError, listed
from motewise._runtime.plugins import load_class
from motewise.network.model import Network
from motewise.network.site import Site

Ack = Literal["own", "shared"]
"""An ACK goes to its packet's sender alone, or to every woken device, as in the papers."""
_METHODS = {"scheme": ("pilot", "act", "learn"), "receiver": ("decode",), "traffic": ("wake",)}
_STOCK_BUILT_IN = ("aloha", "planned")


@dataclass(frozen=True)
class Setup:
    """What is known when a network is commissioned, before its first alarm.

    >>> from motewise.alarm.settings import AlarmSettings
    >>> from motewise.alarm.simulate.world import World
    >>> setup = World(AlarmSettings(devices=5)).setup("mine", options={})
    >>> setup.devices, setup.ack
    (5, 'shared')
    """

    devices: int
    channels: int
    slots: int
    streams: Streams
    """(devices,): each device's own generator, for `next_uniform` and `next_below`."""
    seed: int
    """For work done offline, such as drawing first weights or planning."""
    site: Site
    """The floor plan. A scheme that learns from the ACK alone must leave it unread."""
    link_snr: Floats
    """(devices,): mean signal-to-noise ratio of each link to the base station, as a factor."""
    packet_loss: float
    options: Any
    """The scheme's own settings; for a user's scheme, the `custom` settings as a dictionary."""
    network: Network
    """The gateways and links, as far as they are known. Its `devices.ids` name the devices."""
    ack: Ack
    broadcast_limit: float
    """The most power of the broadcast on a channel, in units of a device's; it may be infinite."""


class Scheme(Protocol):
    """The state of all devices, and the rule that each follows on its own part of it.

    A `NamedTuple` of arrays and numbers is compiled; any other object runs as plain Python.
    Pilots and patterns are bit masks: bit m stands for channel m + 1, and 0 is silence.

    These parts are optional:

    - `observe(device, slot, successes, collisions)` is called before `learn`, with the masks of
      the channels that delivered a packet and of those that were used in vain. The rest were idle.
    - `broadcast_gain` and `broadcast_limit` scale the broadcast's amplitude and clip its power.
      `broadcast_floor` silences it on a channel where the gateway hears less energy than that.
    - `needs_shared_ack = True` asks for the papers' ACK on every radio.
    - `shares_state = True` admits that devices are not isolated, as in a central oracle.

    >>> import motewise
    >>> class ByNumber:
    ...     create = classmethod(lambda cls, setup: cls())
    ...     def pilot(self, device): return 0
    ...     def act(self, device, slot, context): return 1 << device
    ...     def learn(self, device, slot, context, pattern, ack): pass
    >>> result = motewise.compare_alarms(schemes=ByNumber, devices=4, alarms=50, runs=1)
    >>> result.summary["own_success"].tolist()
    [1.0]
    """

    @classmethod
    def create(cls, setup: Setup) -> Self:
        """The state before the first alarm."""

    def pilot(self, device: int) -> int:
        """The channels on which a woken device sends a unit pilot symbol; 0 for no pilot."""

    def act(self, device: int, slot: int, context: Complexes) -> int:
        """The pattern for `slot`, from 0. `context` is (channels,), and zero without pilots."""

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """Take in whether the device heard an ACK after it used `pattern`."""


expose_methods(Scheme)


@optional_method
def observe(scheme: Scheme, device: int, slot: int, successes: int, collisions: int) -> None:
    """A scheme that has no such method hears only its ACK."""


class TrafficSource(Protocol):
    """Who wakes at each alarm, in place of the model of epicentres and reach.

    >>> import motewise
    >>> class OneAtATime:
    ...     create = classmethod(lambda cls, setup: cls())
    ...     def wake(self, alarm, rng): return [alarm % 4]
    >>> result = motewise.compare_alarms(
    ...     schemes="aloha", traffic=OneAtATime, devices=4, alarms=50, aloha={"send_probability": 1}
    ... )
    >>> result.summary["success"].tolist()
    [1.0]
    """

    @classmethod
    def create(cls, setup: Setup) -> Self:
        """The source for one run."""

    def wake(self, alarm: int, rng: np.random.Generator) -> Iterable[int]:
        """The devices that alarm number `alarm` wakes. Draw from `rng` alone, and keep no state."""


def find_class(name: str | type, kind: str) -> Any:
    """A user's scheme, receiver or traffic: the class itself, or the one `file.py:Class` names."""
    found: Any = load_class(name.strip()) if isinstance(name, str) else name
    if not isinstance(found, type):
        raise InputError(f"a {kind} is a name or a class, not a {type(found).__name__} object")
    if lacking := [method for method in ("create", *_METHODS[kind]) if not hasattr(found, method)]:
        raise InputError(f"{kind} {found.__name__} lacks the methods {listed(lacking)}")
    return found


def needs_shared_ack(scheme: type) -> bool:
    """Whether a scheme is made for the papers' ACK, which no stock radio gives."""
    package, _, module = scheme.__module__.rpartition(".")
    built_in = package == "motewise.alarm.schemes" and module not in _STOCK_BUILT_IN
    return bool(getattr(scheme, "needs_shared_ack", built_in))
