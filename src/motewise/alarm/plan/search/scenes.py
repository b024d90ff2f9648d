"""Alarms as weighted scenes, in each of which devices wake independently, and samples of them.

Both are sparse tables: a row is a scene or an alarm, and an entry is one device in one row.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise._runtime.errors import InputError
from motewise._runtime.threads import checkpoint
from motewise.network.site import Epicentres, Site
from motewise.streams import generator

HORIZON = 16.0
"""In reaches. Farther devices wake less than once in eight million alarms, and are left out."""

_SCORING_HORIZON, _PLANNING_HORIZON = 13.0, 6.5
_FAINT = 0.05  # if a smaller share of alarms is detected, a plan must heed far devices too
_BLOCK_PAIRS = 4_000_000
_TILE_FROM = 40_000
_SUREST = 0.9999
_FEWEST_WOKEN = 1e-5  # so that alarms can be numbered in the high bits of a key
_DEVICE_BITS = 20
_LEAST_DETECTED = 1e-5
_RECURS = 0.85  # the chance that a tag takes part when its incident comes again
_TEMPERING = 0.6  # below 1, since an incident that was frequent need not stay so
_TWO_AT_ONCE, _STRAY_TAG, _ALONE = 0.05, 0.08, 0.03  # weights beside that of the past, 1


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


Waking = Site | Sample
"""Who wakes together: by a layout, or as in a log's incidents."""


def require_detection(detected: float, site: Waking) -> None:
    """Refuse a site on which a miss rate would mean nothing."""
    if detected < _LEAST_DETECTED and isinstance(site, Site):
        raise InputError(
            f"with a reach of {site.reach:g} m, almost no alarm wakes a device; raise the reach, "
            "and check that positions and hazards are in metres"
        )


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


def planning_scenes(waking: Waking, tags: int = 0, seed: int = 0) -> Scenes:
    """Those for which a plan is made. A layout's are coarser than those above, and elsewhere."""
    if isinstance(waking, Sample):
        return _likely_incidents(waking, tags, seed)
    points = epicentre_points(waking, 1.6, 250, 100_000)
    scenes = joined(scene_blocks(waking, *points, _PLANNING_HORIZON))
    if scenes.detected < _FAINT:
        scenes = joined(scene_blocks(waking, *points))
    require_detection(scenes.detected, waking)
    return scenes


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
    """The site's rectangles, halved again and again, less the tiles that no device senses."""
    from scipy.spatial import KDTree

    tree, (centres, halves, weights, _) = KDTree(site.positions), site.epicentres
    while halves.max() > 6 * site.reach and len(centres) < 100_000:
        step = halves / 2 * np.eye(2)[halves.argmax(axis=1)]
        tiles = np.r_[centres - step, centres + step], np.tile(halves - step, (2, 1))
        near = tree.query(tiles[0])[0] < np.hypot(*tiles[1].T) + HORIZON * site.reach
        centres, halves, weights = (part[near] for part in (*tiles, np.tile(weights / 2, 2)))
    return Epicentres(centres, halves, weights, False)


def scene_blocks(
    site: Site, points: Floats, weights: Floats, horizon: float = HORIZON
) -> Iterator[Scenes]:
    """The scenes of these epicentres, in order, in blocks of bounded size."""
    positions, points = site.positions / site.reach, points / site.reach
    axis = np.ptp(positions, axis=0).argmax()
    order = np.argsort(positions[:, axis], kind="stable").astype(np.int32)
    # Only the devices in a strip across the site's longer side can be near a point.
    strips = np.searchsorted(positions[order, axis], points[:, [axis]] + [-horizon, horizon])
    for part in slices(np.ptp(strips, axis=1) + 1, _BLOCK_PAIRS):
        starts, ranks, distances = _find_near(positions[order], points[part], strips[part], horizon)
        yield Scenes(starts, order.take(ranks), np.exp(-distances), weights[part])


@kernel
def _find_near(
    positions: Floats, points: Floats, strips: Ints, horizon: float
) -> tuple[Array, ...]:
    """A sparse table of the positions near each point, and their distances."""
    room, entry = (strips[:, 1] - strips[:, 0]).sum(), 0
    starts, ranks, squares = (
        np.zeros(len(points) + 1, np.int64),
        np.empty(room, np.int64),
        np.empty(room),
    )
    for point, (x, y) in enumerate(points):
        for rank in range(strips[point, 0], strips[point, 1]):
            square = (positions[rank, 0] - x) ** 2 + (positions[rank, 1] - y) ** 2
            if square <= horizon**2:
                ranks[entry], squares[entry] = rank, square
                entry += 1
        starts[point + 1] = entry
    return starts, ranks[:entry], np.sqrt(squares[:entry])


# The scenes of an alarm log.


@kernel
def first_rows(times: Ints, groups: Ints, window: int) -> Ints:
    """The first row of each row's incident. The rows are sorted by group and time."""
    firsts, first = times.copy(), 0
    for row in range(len(times)):
        if groups[row] != groups[first] or times[row] - times[first] >= window:
            first = row
        firsts[row] = first
    return firsts


def _likely_incidents(incidents: Sample, tags: int, seed: int) -> Scenes:
    """What may happen next: past incidents with tags left out, and some that never happened.

    Those are two neighbouring incidents at once, an incident with a stray tag, and each tag alone.
    They spread rare and unseen tags over the channels that have room.
    """
    rng, rows = generator(seed, "likely incidents"), np.arange(max(1000, 4 * tags))
    keys = np.add.reduceat(rng.integers(2**62, size=tags)[incidents.devices], incidents.starts[:-1])
    _, kinds, repeats = np.unique(keys, return_index=True, return_counts=True)
    drawn = rng.integers(incidents.size, size=len(rows))
    one = incidents.take(drawn)
    following = incidents.take((drawn + rng.integers(1, 4, len(rows))) % incidents.size)

    def with_more(alarms: Ints, devices: Ints) -> Sample:
        return Sample.of_pairs(np.append(one.alarms, alarms), np.append(one.devices, devices))

    scenes = joined(
        [
            incidents.take(kinds).as_scenes(1.0, repeats**_TEMPERING),
            with_more(following.alarms, following.devices).as_scenes(_TWO_AT_ONCE),
            with_more(rows, rows % tags).as_scenes(_STRAY_TAG),
            Sample.of_pairs(rows[:tags], rows[:tags]).as_scenes(_ALONE),
        ]
    )
    return scenes.thinned(_RECURS)._replace(weights=scenes.weights / scenes.weights.sum())


# Samples, for what no formula covers: capture, and each device's own message.


def scoring_sample(
    waking: Waking, messages: float, rng: np.random.Generator, alive: float = 1.0
) -> tuple[Sample, float]:
    """About this many messages, and the share of alarms that wake nobody.

    A layout's alarms come in random order. A log's incidents stay in theirs, each played as often.
    """
    if isinstance(waking, Sample):
        whole = waking.take(np.arange(waking.size).repeat(1 + int(messages / len(waking.devices))))
        works = rng.random(len(whole.devices)) < alive
        sample = Sample.of_pairs(whole.alarms[works], whole.devices[works])
        return sample, 1 - sample.size / whole.size
    sums = [(block.woken, block.detected) for block in scoring_scenes(waking, alive)]
    woken, detected = np.sum(sums, axis=0).tolist()
    count = messages / max(woken, _FEWEST_WOKEN)
    sample = joined(draw_alarms(block, count, rng) for block in scoring_scenes(waking, alive))
    return sample.take(rng.permutation(sample.size)), max(0.0, 1 - detected)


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
