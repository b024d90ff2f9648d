"""Samples of alarms, for what no formula covers: capture, and each device's own message."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.alarm.plan.search.exact_scenes import detection
from motewise.alarm.plan.search.sampling import share_out
from motewise.alarm.plan.search.scenes import (
    SCORING_POINTS,
    Scenes,
    entry_rows,
    epicentre_points,
    scene_blocks,
    starts_of,
    thinned,
)
from motewise.network.site import Site

_SUREST = 0.9999
_HORIZON = 13.0  # reaches; a sample would hardly hold a farther device
_FEWEST_WOKEN = 1e-5  # so that alarms can be numbered in the high bits of a key
_DEVICE_BITS = 20


class Sample(NamedTuple):
    """Detected alarms. An entry is one woken device in one alarm."""

    starts: Ints  # (alarms + 1,), where each alarm's entries begin
    devices: Ints  # (entries,)
    scenes: Ints  # (alarms,), the scene that each came from

    @classmethod
    def joined(cls, parts: list["Sample"]) -> "Sample":
        sizes = np.concatenate([np.diff(part.starts) for part in parts])
        devices = np.concatenate([part.devices for part in parts])
        return cls(starts_of(sizes), devices, np.concatenate([part.scenes for part in parts]))

    @property
    def size(self) -> int:
        return len(self.scenes)

    @property
    def alarms(self) -> Ints:
        """The alarm of each entry."""
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    def parts(self, count: int) -> list["Sample"]:
        """The alarms in order, cut into `count` samples."""
        cuts = np.linspace(0, self.size, count + 1).astype(np.int64)
        return [
            Sample(
                self.starts[first : last + 1] - self.starts[first],
                self.devices[self.starts[first] : self.starts[last]],
                self.scenes[first:last],
            )
            for first, last in pairwise(cuts)
        ]

    def take(self, alarms: Ints) -> "Sample":
        """Some of the alarms, in this order."""
        sizes = np.diff(self.starts)[alarms]
        starts = starts_of(sizes)
        entries = np.repeat(self.starts[alarms] - starts[:-1], sizes) + np.arange(starts[-1])
        return Sample(starts, self.devices[entries], self.scenes[alarms])

    def only(self, kept: Bools) -> "Sample":
        """Some of the entries, in the alarms that have any."""
        sizes = np.bincount(self.alarms[kept], minlength=self.size)
        return Sample(starts_of(sizes[sizes > 0]), self.devices[kept], self.scenes[sizes > 0])


def mean_woken(scenes: Scenes) -> Floats:
    """The devices that wake in each scene, on average."""
    return np.bincount(entry_rows(scenes), scenes.chances, len(scenes.weights)).astype(float)


def site_sample(
    site: Site, messages: float, rng: np.random.Generator, alive: float = 1.0
) -> tuple[Sample, float]:
    """About this many messages in alarms of random order, and the share that wake nobody."""
    points, weights = epicentre_points(site, *SCORING_POINTS)

    def blocks() -> Iterator[Scenes]:
        return (thinned(block, alive) for block in scene_blocks(site, points, weights, _HORIZON))

    sums = [(one.weights @ mean_woken(one), one.weights @ detection(one)) for one in blocks()]
    woken, detected = np.sum(sums, axis=0)
    parts = [draw_alarms(block, messages / max(woken, _FEWEST_WOKEN), rng) for block in blocks()]
    sample = Sample.joined(parts)
    return sample.take(rng.permutation(sample.size)), max(0.0, 1 - float(detected))


def draw_messages(scenes: Scenes, messages: float, rng: np.random.Generator) -> Sample:
    """As many alarms as wake about this many devices."""
    return draw_alarms(scenes, messages / float(scenes.weights @ mean_woken(scenes)), rng)


def draw_alarms(scenes: Scenes, count: float, rng: np.random.Generator) -> Sample:
    """Those that wake someone, among `count` alarms shared out by the scenes' weights.

    A device is dealt to a scene's alarms as a Poisson process, which hits each with its chance of
    waking. So the cost follows the devices that wake, not those that might.
    """
    repeats = share_out(scenes.weights, count, rng.random())
    firsts, rows = starts_of(repeats), entry_rows(scenes)
    rates = -np.log1p(-np.minimum(scenes.chances, _SUREST))
    hits = rng.poisson(rates * repeats[rows])
    rows, devices = np.repeat(rows, hits), np.repeat(scenes.devices, hits)
    alarms = firsts[rows] + (rng.random(len(rows)) * repeats[rows]).astype(np.int64)
    keys = np.sort(alarms << _DEVICE_BITS | devices)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    starts = np.flatnonzero(np.diff(keys >> _DEVICE_BITS, prepend=-1))
    origins = np.searchsorted(firsts, keys[starts] >> _DEVICE_BITS, side="right") - 1
    return Sample(np.append(starts, len(keys)), keys & 2**_DEVICE_BITS - 1, origins)
