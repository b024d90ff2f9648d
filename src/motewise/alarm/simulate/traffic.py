"""Who wakes at each alarm. Alarm number t is the same whatever else is simulated.

Each device near the epicentre is tried. The others are skipped over in geometric jumps and then
thinned, which is exact, and costs little however large the site is.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise._runtime.errors import InputError
from motewise.alarm.contract import TrafficSource
from motewise.network.site import Epicentres, Site
from motewise.streams import STRIDE, branch, next_bits, next_uniform, scramble, uniform_of

_FEW_DEVICES = 256
_NEAR_CELLS, _FAR_TRIES = 4, 2
_MOST_CELLS_ACROSS = 1024
_MOST_TRIES, _MOST_OWN_TRIES = 20_000, 2_000
_LEAST_DETECTED = 0.005
_BLOCK_CAPACITY = 2**18
_CURRENT, _ROOT = 0, 1


class Alarms(NamedTuple):
    """Consecutive detected alarms. The a-th woke `woken[starts[a]:starts[a + 1]]`."""

    first: int  # the number of the first one in its run
    starts: Ints  # (alarms + 1,)
    woken: Ints
    undetected: Ints = np.zeros(0, np.int64)  # (alarms,): those that woke nobody just before each
    epicentres: Floats = np.zeros((0, 2))  # (alarms, 2), metres; NaN where there is no single one
    events: Ints = np.zeros(0, np.int64)  # beside `woken`, if several start at once: those sensed

    @property
    def size(self) -> int:
        return len(self.starts) - 1


class _Bands(NamedTuple):
    """For each row of cells, all the devices within `near` rows of it, sorted by column."""

    members: NDArray[np.uint32]  # indices into the grid's arrays
    x: NDArray[np.float32]
    y: NDArray[np.float32]
    slack: float  # more than single precision can add to a distance


class _Grid(NamedTuple):
    """The living devices on square cells. Places are in reaches from the site's corner."""

    devices: Ints
    x: Floats
    y: Floats
    bands: _Bands
    starts: NDArray[np.int32]  # (rows * columns + 1,): where each cell's column starts in its band
    rows: int
    columns: int
    near: int  # cells
    cell: float  # reaches
    far_chance: float  # at least that of any device beyond the near cells
    left: float  # the corner, metres
    bottom: float
    reach: float  # metres


class Traffic:
    """The alarms of one site."""

    def __init__(self, site: Site, stream: Streams, alive: Bools | None = None) -> None:
        devices = np.arange(len(site.positions)) if alive is None else np.flatnonzero(alive)
        self._grid = _sort_into_cells(site, devices)
        self._epicentres = site.epicentres._replace(weights=np.cumsum(site.epicentres.weights))
        self._root = stream[0]

    def alarms(self, first: int, most: int) -> Alarms:
        """Detected alarms from number `first` on: `most` of them, or as many as fit a block."""
        block = Alarms(
            first,
            np.zeros(most + 1, np.int64),
            np.empty(_BLOCK_CAPACITY + len(self._grid.devices), np.int64),
            np.zeros(most, np.int64),
            np.empty((most, 2)),
        )
        streams = np.array([0, self._root], np.uint64)
        likely = np.empty(len(self._grid.devices), np.uint32)
        made = _fill(block, self._grid, self._epicentres, streams, likely)
        if made < 0:
            raise InputError(
                f"a reach of {self._grid.reach:g} m wakes almost nobody: fewer than 1 alarm in "
                f"{1 / _LEAST_DETECTED:.0f} is detected. Give a longer reach, in metres, or "
                "hazard points nearer the devices"
            )
        starts, woken = block.starts[: made + 1], block.woken[: block.starts[made]]
        return Alarms(first, starts, woken, block.undetected[:made], block.epicentres[:made])


def _sort_into_cells(site: Site, devices: Ints) -> _Grid:
    left, bottom = site.positions.min(axis=0)
    spots = (site.positions[devices] - (left, bottom)) / site.reach
    extent = float(spots.max(initial=0.0))
    few = len(devices) <= _FEW_DEVICES
    near = 0 if few else _NEAR_CELLS
    cell = extent + 1
    if not few:
        cell = max(math.log(len(devices) / _FAR_TRIES) / near, extent / _MOST_CELLS_ACROSS)
    column, row = np.floor(spots / cell).astype(np.int64).T
    rows, columns = int(row.max(initial=0)) + 1, int(column.max(initial=0)) + 1
    band = row + np.arange(-near, near + 1)[:, None]
    inside = (band >= 0) & (band < rows)
    cells, members = (band * columns + column)[inside], np.nonzero(inside)[1]
    order = np.argsort(cells, kind="stable")
    starts = np.searchsorted(cells[order], np.arange(rows * columns + 1)).astype(np.int32)
    x, y = spots.T.copy()
    band_x, band_y = spots[members[order]].T.astype(np.float32, order="C")
    bands = _Bands(members[order].astype(np.uint32), band_x, band_y, 1e-6 * (extent + 100))
    far_chance = 0.0 if few else max(1e-30, math.exp(-near * cell))
    corner = float(left), float(bottom)
    return _Grid(
        devices, x, y, bands, starts, rows, columns, near, cell, far_chance, *corner, site.reach
    )


@kernel(allocates=False)
def _fill(
    block: Alarms, grid: _Grid, epicentres: Epicentres, streams: Streams, likely: Array
) -> int:
    """Draw alarms into `block`; return how many, or -1 if almost all go undetected."""
    count = wasted = 0
    for alarm in range(len(block.undetected)):
        if count > _BLOCK_CAPACITY:
            return alarm
        branch(streams, _CURRENT, _ROOT, block.first + alarm)
        while True:
            x, y = _draw_epicentre(epicentres, streams)
            across, up = (x - grid.left) / grid.reach, (y - grid.bottom) / grid.reach
            count = _wake(grid, across, up, streams, likely, block.woken, count)
            if count > block.starts[alarm]:
                break
            block.undetected[alarm] += 1
            wasted += 1
            if wasted > _MOST_TRIES + alarm / _LEAST_DETECTED:
                return -1
        block.starts[alarm + 1] = count
        block.epicentres[alarm, 0], block.epicentres[alarm, 1] = x, y
    return len(block.undetected)


@jitable
def _draw_epicentre(epicentres: Epicentres, streams: Streams) -> tuple[float, float]:
    """`epicentres.weights` are cumulative here."""
    patch = np.searchsorted(epicentres.weights[:-1], next_uniform(streams, _CURRENT), "right")
    while True:
        across = 2 * next_uniform(streams, _CURRENT) - 1
        up = 2 * next_uniform(streams, _CURRENT) - 1
        if not epicentres.round or across * across + up * up <= 1:
            return (
                epicentres.centres[patch, 0] + across * epicentres.half_sizes[patch, 0],
                epicentres.centres[patch, 1] + up * epicentres.half_sizes[patch, 1],
            )


@jitable
def _wake(
    grid: _Grid, x: float, y: float, streams: Streams, likely: Array, woken: Ints, count: int
) -> int:
    """Append the devices that an alarm at (x, y) wakes; return the new count."""
    # Moving an outside epicentre to the edge's cell only shortens the distances that are assumed.
    column = int(min(max(x / grid.cell, 0.0), grid.columns - 1.0))
    row = int(min(max(y / grid.cell, 0.0), grid.rows - 1.0))
    start = grid.starts[row * grid.columns + max(0, column - grid.near)]
    stop = grid.starts[row * grid.columns + min(grid.columns, column + grid.near + 1)]
    counter = next_bits(streams, _CURRENT)
    for place in likely[: _screen(grid.bands, start, stop, x, y, counter, likely)]:
        index = grid.bands.members[start + place]
        woken[count] = grid.devices[index]
        count += uniform_of(_bits_for(counter, place)) < _chance(grid, index, x, y)
    if grid.far_chance == 0:
        return count

    mean_gap = -1 / math.log1p(-grid.far_chance)
    far = _draw_gap(streams, mean_gap)
    while far < len(grid.devices):
        columns_away = abs(int(grid.x[far] / grid.cell) - column)
        rows_away = abs(int(grid.y[far] / grid.cell) - row)
        if max(columns_away, rows_away) > grid.near:
            woken[count] = grid.devices[far]
            count += next_uniform(streams, _CURRENT) * grid.far_chance < _chance(grid, far, x, y)
        far += 1 + _draw_gap(streams, mean_gap)
    return count


@jitable
def _screen(
    bands: _Bands, start: int, stop: int, x: float, y: float, counter: np.uint64, likely: Array
) -> int:
    """List in `likely` the places in a range whose device may wake; return how many.

    A device with the draw u wakes within a distance of -ln(u). A float's bits, read as an integer,
    bound its logarithm within 0.06, and that test runs on vector units, where `exp` does not.
    """
    across, up = bands.x[start:stop], bands.y[start:stop]
    farthest = np.float32((127 + 53) * math.log(2) + bands.slack)
    for place in range(len(across)):
        draw = np.int64(_bits_for(counter, place) >> np.uint64(11))
        within = farthest - np.float32(np.float32(draw).view(np.int32)) * np.float32(
            math.log(2) / 2**23
        )
        wide, high = across[place] - np.float32(x), up[place] - np.float32(y)
        likely[place] = wide * wide + high * high < within * within
    found = np.uint64(0)  # unsigned, to spare the test for a negative index
    for place in range(len(across)):
        passed = np.uint64(likely[place])
        likely[found] = place
        found += passed
    return int(np.int64(found))


@jitable
def _bits_for(counter: np.uint64, place: int) -> np.uint64:
    return scramble(counter + np.uint64(place) * STRIDE)


@jitable
def _chance(grid: _Grid, index: int, x: float, y: float) -> float:
    """Equation 14."""
    return math.exp(-math.sqrt((grid.x[index] - x) ** 2 + (grid.y[index] - y) ** 2))


@jitable
def _draw_gap(streams: Streams, mean: float) -> int:
    """A geometric number of failures: the whole part of an exponential with this mean."""
    return int(min(1e15, -math.log(1 - next_uniform(streams, _CURRENT)) * mean))


class OwnTraffic:
    """The alarms of a user's source. One that wakes no living device is drawn again."""

    def __init__(self, source: TrafficSource, seed: int, alive: Bools) -> None:
        self._source, self._seed, self._alive = source, seed, alive

    def alarms(self, first: int, most: int) -> Alarms:
        sets, undetected = zip(*map(self._wake, range(first, first + most)), strict=True)
        starts = np.cumsum([0, *map(len, sets)])
        nowhere = np.full((most, 2), np.nan)
        return Alarms(first, starts, np.concatenate(sets), np.array(undetected), nowhere)

    def _wake(self, number: int) -> tuple[Ints, int]:
        rng, name = np.random.default_rng([self._seed, number]), type(self._source).__name__
        for undetected in range(_MOST_OWN_TRIES):
            woken = np.unique(list(self._source.wake(number, rng)))
            if not len(woken):
                continue
            if woken.dtype.kind not in "iu" or woken[0] < 0 or woken[-1] >= len(self._alive):
                raise InputError(
                    f"{name}.wake must give device numbers from 0 to {len(self._alive) - 1}"
                )
            if self._alive[woken].any():
                return woken[self._alive[woken]].astype(np.int64), undetected
        raise InputError(f"{name}.wake woke nobody in {_MOST_OWN_TRIES:,} tries at alarm {number}")


def several_at_once(traffic: Traffic | OwnTraffic, count: int, first: int, most: int) -> Alarms:
    """Up to `most` alarms, each of `count` detected events. A device reports all in one message."""
    blocks = [traffic.alarms(first * count, most * count)]
    while (made := sum(block.size for block in blocks)) < count:
        blocks.append(traffic.alarms(first * count + made, count - made))
    size = made // count
    sizes = np.concatenate([np.diff(block.starts) for block in blocks])[: size * count]
    woken = np.concatenate([block.woken for block in blocks])[: sizes.sum()]
    alarm, event = np.divmod(np.repeat(np.arange(size * count), sizes), count)
    span = woken.max() + 1
    keys, place = np.unique(alarm * span + woken, return_inverse=True)
    undetected = np.concatenate([block.undetected for block in blocks])[: size * count]
    return Alarms(
        first,
        np.searchsorted(keys // span, np.arange(size + 1)),
        keys % span,
        undetected.reshape(size, count).sum(axis=1),
        np.full((size, 2), np.nan),
        np.bincount(place, 1 << event).astype(np.int64),
    )
