"""Schemes by name."""

import copy
import importlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from motewise._runtime.errors import MAX_SLOTS, MAX_STATE_BYTES, InputError, listed, unknown
from motewise._runtime.plugins import is_reference
from motewise.alarm.contract import Scheme, find_class
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.world import Layout, World

_DESIGNED = ("planned", "arbitrated")
BUILT_IN = ("random", "aloha", "mab", "nnbb", "nnbb-thompson", "nnbb-ucb", "adaptive", *_DESIGNED)
RIVALS = ("zigbee", "thread", "csma", "tsch", "tdma")
_OF_LORAWAN = ("lorawan", "random-delay")
SchemeName = str | type
"""A built-in name, `file.py:Class`, or a class."""


@dataclass(frozen=True)
class Entry:
    """A scheme's class, and the name that results give it."""

    name: str
    scheme: type[Scheme]

    def options(self, settings: AlarmSettings) -> Any:
        """The scheme's own settings. The variants of a scheme share its group."""
        if self.name not in BUILT_IN:
            return copy.deepcopy(settings.custom)  # a run may change its own
        return getattr(settings, self.name.partition("-")[0], None)

    @property
    def is_designed(self) -> bool:
        """Whether each slot is designed offline."""
        return self.name in _DESIGNED

    def is_shared(self, layout: Layout) -> bool:
        """Whether all runs have one state that never changes: a fixed network has one design."""
        return self.is_designed and layout.site is not None

    def create(self, world: World) -> Scheme:
        """The scheme's state before the first alarm of a run."""
        self.state_bytes(world.settings, len(world.site.positions))
        world = replace(world, run=0) if self.is_shared(world.layout) else world
        scheme = self.scheme.create(
            world.setup(self.name, self.options(world.settings), self.scheme)
        )
        if not hasattr(scheme, "act"):
            raise InputError(f"{self.name}.create must return the scheme, not {scheme!r:.40}")
        return scheme

    def state_bytes(self, settings: AlarmSettings, devices: int) -> int:
        """The memory of one run, if the scheme tells it. Too much is an error."""
        if self.is_designed and settings.slots > MAX_SLOTS:
            raise InputError(
                f"slots is {settings.slots}, but {self.name} designs at most {MAX_SLOTS}"
            )
        per_device = getattr(self.scheme, "device_bytes", lambda *sizes: 0)
        size = devices * int(per_device(settings.channels, settings.slots, self.options(settings)))
        if size > MAX_STATE_BYTES:
            raise InputError(
                f"{self.name} keeps a value for each of the 2^{settings.channels} patterns, so "
                f"{devices:,} devices would need {size / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_STATE_BYTES / 2**30:g} GiB. Use fewer channels, or adaptive or planned"
            )
        return size


def find_scheme(name: SchemeName, others: Iterable[str] = ()) -> Entry:
    """The scheme that a user names. `others` are further names to suggest for a misspelt one."""
    if isinstance(name, str) and not is_reference(name):
        name = name.strip().lower()
        if name.removesuffix("-tuned") in RIVALS:
            raise InputError(f"{name} is compared in time, not in slots: use the plant simulation")
        if name.startswith(_OF_LORAWAN):
            raise InputError(f"{name} is a scheme of LoRaWAN: use `motewise plant --radio lorawan`")
        if name not in BUILT_IN:
            known = (*BUILT_IN, *others)
            raise InputError(f"{unknown('scheme', name, known)} (your own: FILE.py:CLASS)")
        module = importlib.import_module(f"motewise.alarm.schemes.{name.partition('-')[0]}")
        return Entry(name, getattr(module, name.title().replace("-", "")))
    scheme = find_class(name, "scheme")
    if scheme.__name__ in BUILT_IN:
        raise InputError(f"rename your class: {scheme.__name__!r} is a built-in scheme")
    return Entry(scheme.__name__, scheme)


def find_schemes(names: SchemeName | Iterable[SchemeName]) -> list[Entry]:
    """Several schemes, from a list or from one text with commas."""
    if isinstance(names, str):
        names = [name for name in names.split(",") if name.strip()]
    entries = [find_scheme(name) for name in ([names] if isinstance(names, type) else names)]
    if not entries:
        raise InputError(f"name at least one scheme: {', '.join(BUILT_IN)}")
    labels = [entry.name for entry in entries]
    if repeated := {label for label in labels if labels.count(label) > 1}:
        raise InputError(f"scheme {listed(sorted(repeated))} is named twice")
    return entries
