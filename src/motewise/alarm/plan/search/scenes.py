"""Alarms as weighted scenes, in each of which devices wake independently, and samples of them.

Both are sparse tables: a row is a scene or an alarm, and an entry is one device in one row.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise._runtime.threads import checkpoint
from motewise.network.site import Epicentres, Site

HORIZON = 16.0
"""In reaches. Farther devices wake less than once in eight million alarms, and are left out."""

_SCORING_HORIZON, _PLANNING_HORIZON = 13.0, 6.5
_FAINT = 0.05  # if a smaller share of alarms is detected, a plan must heed far devices too
_BLOCK_PAIRS = 4_000_000
_TILE_FROM = 40_000
_SUREST = 0.9999
_FEWEST_WOKEN = 1e-5  # so that alarms can be numbered in the high bits of a key
_DEVICE_BITS = 20


class Scenes(NamedTuple):
    """Who may wake. For a layout, a scene is one epicentre."""

    starts: Ints  # (scenes + 1,), where each scene's entries begin
    devices: Array  # (entries,)
    chances: Floats  # (entries,), of waking
    weights: Floats  # (scenes,), shares of all alarms

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def detected(self) -> float:
        """The share of all alarms that wake someone."""
        return float(self.weights @ detection(self))

    @property
    def woken(self) -> float:
        """The devices that an alarm wakes, on average."""
        return float(self.weights @ mean_woken(self))

    def thinned(self, alive: Array | float) -> "Scenes":
        """The same scenes if the device of each entry works only with this chance."""
        return self._replace(chances=self.chances * alive)

    def reduced(self, how: np.ufunc, values: Floats) -> Floats:
        """The sum or the product of each scene's `values`."""
        found = how.reduceat(np.append(values, how.identity), self.starts[:-1])
        return np.where(self.sizes, found, how.identity)


class Sample(NamedTuple):
    """Detected alarms, and the devices that each woke."""

    starts: Ints  # (alarms + 1,), where each alarm's entries begin
    devices: Ints  # (entries,)
    scenes: Ints  # (alarms,), the scene that each came from

    @classmethod
    def of_pairs(cls, alarms: Ints, devices: Array) -> "Sample":
        """From (alarm, device) pairs in any order, each counted once. An alarm is its own scene."""
        keys = np.sort(alarms << _DEVICE_BITS | devices)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        alarms = keys >> _DEVICE_BITS
        starts = np.flatnonzero(np.diff(alarms, prepend=-1, append=-2))
        return cls(starts, keys & 2**_DEVICE_BITS - 1, alarms[starts[:-1]])

    @property
    def size(self) -> int:
        return len(self.scenes)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def alarms(self) -> Ints:
        """The alarm of each entry."""
        return np.arange(self.size).repeat(self.sizes)

    def take(self, alarms: Ints) -> "Sample":
        """Some of the alarms, in this order."""
        sizes = self.starts[alarms + 1] - self.starts[alarms]
        starts = starts_of(sizes)
        entries = np.repeat(self.starts[alarms] - starts[:-1], sizes) + np.arange(starts[-1])
        return Sample(starts, self.devices[entries], self.scenes[alarms])

    def parts(self, count: int) -> Iterator["Sample"]:
        """The alarms in order, cut into `count` samples."""
        return map(self.take, np.array_split(np.arange(self.size), count))

    def as_scenes(self, share: float = 1.0, weights: Array | float = 1.0) -> Scenes:
        """Scenes whose devices are sure to wake, and which divide a `share` by their `weights`."""
        weights = np.full(self.size, weights)
        sure = np.ones(len(self.devices))
        return Scenes(self.starts, self.devices.astype("i4"), sure, share * weights / weights.sum())


def detection(scenes: Scenes) -> Floats:
    """The chance that someone wakes, in each scene."""
    return 1 - scenes.reduced(np.multiply, 1 - scenes.chances)


def mean_woken(scenes: Scenes) -> Floats:
    """The devices that wake in each scene, on average."""
    return scenes.reduced(np.add, scenes.chances)


# The scenes of a layout.


def scoring_scenes(site: Site, alive: float = 1.0) -> Iterator[Scenes]:
    """Those on which a plan is scored, if each device works with the chance `alive`."""
    for block in scene_blocks(site, *epicentre_points(site, 3.1, 3001), _SCORING_HORIZON):
        yield block.thinned(alive)


def planning_scenes(site: Site) -> Scenes:
    """Those for which a plan is made. They are coarser, and share no epicentre with the above."""
    points = epicentre_points(site, 1.6, 250, 100_000)
    near = joined(scene_blocks(site, *points, _PLANNING_HORIZON))
    return near if near.detected >= _FAINT else joined(scene_blocks(site, *points))


def epicentre_points(
    site: Site, per_reach: float, least: int, most: int = 400_000
) -> tuple[Floats, Floats]:
    """Points (n, 2) about reach / `per_reach` apart, and their shares of all alarms (n,).

    The shares sum to less than 1 if ground beyond every device's horizon was left out.
    """
    patches = site.epicentres

    def needed() -> Any:
        # A thin patch still gets a few points across, which keeps a corridor as exact as a hall.
        return np.maximum(2 * patches.half_sizes * per_reach / site.reach, 3.0).prod(axis=1)

    if not patches.round and needed().sum() > _TILE_FROM:
        patches = _tiles_near_devices(site)
    counts = np.maximum(needed(), least * patches.weights)
    counts = np.ceil(counts * min(1.0, most / max(counts.sum(), 1.0)))
    counts = np.where(patches.half_sizes.any(axis=1), counts, 1)
    points, _ = patches._replace(weights=counts).quadrature(1)
    return points, np.repeat(patches.weights / counts, counts.astype(int))


def _tiles_near_devices(site: Site) -> Epicentres:
    """The site's rectangle, halved again and again, less the tiles that no device senses."""
    from scipy.spatial import KDTree

    tree = KDTree(site.positions)
    centres, (half,), (weight,), _ = site.epicentres
    while half.max() > 6 * site.reach and len(centres) < 100_000:
        step = np.where(np.arange(2) == half.argmax(), half / 2, 0.0)
        half, weight = half - step, weight / 2
        centres = np.concatenate([centres - step, centres + step])
        centres = centres[tree.query(centres)[0] < np.hypot(*half) + HORIZON * site.reach]
    return Epicentres(
        centres, np.tile(half, (len(centres), 1)), np.full(len(centres), weight), False
    )


def scene_blocks(
    site: Site, points: Floats, weights: Floats, horizon: float = HORIZON
) -> Iterator[Scenes]:
    """The scenes of these epicentres, in order, in blocks of bounded size."""
    positions, points = site.positions / site.reach, points / site.reach
    axis = np.ptp(positions, axis=0).argmax()
    order = np.argsort(positions[:, axis], kind="stable").astype(np.int32)
    # Only the devices in a strip across the site's longer side can be near a point.
    strips = np.searchsorted(positions[order, axis], points[:, [axis]] + [-horizon, horizon])
    widths = np.ptp(strips, axis=1)
    for part in slices(widths + 1, _BLOCK_PAIRS):
        room = widths[part].sum()
        devices, distances = np.empty(room, np.int32), np.empty(room)
        starts = _find_near(
            positions[order], order, points[part], strips[part], horizon, devices, distances
        )
        used = starts[-1]
        yield Scenes(starts, devices[:used].copy(), np.exp(-distances[:used]), weights[part])


@kernel
def _find_near(
    positions: Floats,
    order: Array,
    points: Floats,
    strips: Ints,
    horizon: float,
    devices: Array,
    distances: Floats,
) -> Ints:
    starts, entry = np.zeros(len(points) + 1, np.int64), 0
    for point in range(len(points)):
        x, y = points[point]
        for rank in range(strips[point, 0], strips[point, 1]):
            square = (positions[rank, 0] - x) ** 2 + (positions[rank, 1] - y) ** 2
            if square <= horizon**2:
                devices[entry], distances[entry] = order[rank], np.sqrt(square)
                entry += 1
        starts[point + 1] = entry
    return starts


# Samples, for what no formula covers: capture, and each device's own message.


def site_sample(
    site: Site, messages: float, rng: np.random.Generator, alive: float = 1.0
) -> tuple[Sample, float]:
    """About this many messages in alarms of random order, and the share that wake nobody."""
    sums = [(block.woken, block.detected) for block in scoring_scenes(site, alive)]
    woken, detected = np.sum(sums, axis=0)
    count = messages / max(woken, _FEWEST_WOKEN)
    sample = joined(draw_alarms(block, count, rng) for block in scoring_scenes(site, alive))
    return sample.take(rng.permutation(sample.size)), max(0.0, 1 - float(detected))


def draw_messages(scenes: Scenes, messages: float, rng: np.random.Generator) -> Sample:
    """As many alarms as wake about this many devices."""
    return draw_alarms(scenes, messages / scenes.woken, rng)


def draw_alarms(scenes: Scenes, count: float, rng: np.random.Generator) -> Sample:
    """Those that wake someone, among `count` alarms shared out by the scenes' weights.

    A device is dealt to a scene's alarms as a Poisson process, which hits each with its chance of
    waking. So the cost follows the devices that wake, not those that might.
    """
    repeats = share_out(scenes.weights, count, rng)
    firsts, rows = starts_of(repeats), np.arange(len(repeats)).repeat(scenes.sizes)
    hits = rng.poisson(-np.log1p(-np.minimum(scenes.chances, _SUREST)) * repeats[rows])
    rows = rows.repeat(hits)
    alarms = firsts[rows] + (rng.random(len(rows)) * repeats[rows]).astype(int)
    sample = Sample.of_pairs(alarms, scenes.devices.repeat(hits))
    return sample._replace(scenes=np.searchsorted(firsts, sample.scenes, side="right") - 1)


def share_out(weights: Floats, count: float, rng: np.random.Generator) -> Ints:
    """Whole numbers for each scene, which on average are `count` times its weight."""
    ends: Ints = (weights.cumsum() * count + rng.random()).astype(int)
    return np.diff(ends, prepend=0)


def stream_from(rng: np.random.Generator) -> Streams:
    """One random stream for a kernel."""
    return rng.integers(2**63, size=1, dtype=np.uint64)


# Sparse tables.


Table = TypeVar("Table", Scenes, Sample)


def joined(tables: Iterable[Table]) -> Table:
    """Several as one, without the rows that are empty."""
    parts: list[Any] = list(tables)
    own: list[Any] = [(np.diff(starts), *rest) for starts, *rest in parts]
    sizes, *entries, rows = map(np.concatenate, zip(*own, strict=True))
    whole: Table = parts[0]._make([starts_of(sizes[sizes > 0]), *entries, rows[sizes > 0]])
    return whole


def starts_of(sizes: Array) -> Ints:
    """Where each of several consecutive lists begins, and where the last one ends."""
    return np.append(0, sizes.cumsum())


@jitable
def span(starts: Ints, row: int) -> range:
    """A row's entries."""
    return range(starts[row], starts[row + 1])


def by_device(starts: Ints, devices: Array, count: int) -> tuple[Ints, Array, Array]:
    """A sparse table turned around: each device's start, then its rows and its entries."""
    from scipy.sparse import csr_array

    entries = np.arange(len(devices), dtype=np.int32)
    table = csr_array((entries, devices, starts), (len(starts) - 1, count)).tocsc()
    return table.indptr.astype(np.int64), table.indices.astype(np.int32), table.data


def slices(costs: Array, budget: float) -> Iterator[slice]:
    """At least one slice, each of which costs about `budget`. Ctrl-C is heard between them."""
    first = 0
    for last in *np.flatnonzero(np.diff(costs.cumsum() // budget)), len(costs) - 1:
        checkpoint()
        yield slice(first, first := last + 1)
