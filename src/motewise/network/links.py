"""How strongly one radio hears another: as measured, or by path loss with shadowing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats, Ints
from motewise.network.places import STOREY_METRES, Places
from motewise.network.settings import BANDS, FIRST_CHANNEL
from motewise.network.walls import wall_loss, walls_on

FIRST_METRE_DB = 40.0
"""Free space at 2.4 GHz. Radios that are nearer lose as much."""
FIRST_FLOOR_DB = 18.3
_FLOOR_FALLOFF = 0.46


class Links(NamedTuple):
    """Links from n radios to m others, on each band: (n, m, BANDS), float32."""

    rssi: Array  # mean dBm; -inf where nothing is heard
    pdr: Array  # the share of lone frames that arrive, if they are strong enough


def distance_db(starts: Places, ends: Places) -> Floats:
    """The loss (n, m) beyond the first metre, for an exponent of 1.

    Floors are at least a storey apart, whatever the heights say.
    """
    east, north, up = (starts.points[:, None, axis] - ends.points[:, axis] for axis in range(3))
    up = np.fmax(abs(up), STOREY_METRES * abs(starts.levels[:, None] - ends.levels))
    return 5 * np.log10(np.maximum(east**2 + north**2 + up**2, 1.0))


def obstacles_db(
    starts: Places, ends: Places, floors: dict[int, str], walls: pd.DataFrame | None
) -> Floats:
    """The loss (n, m) in floors and walls, by the COST 231 multi-wall model.

    Through n floors it is 18.3 * n ^ ((n + 2) / (n + 1) - 0.46) dB. Between floors, the walls
    are the mean of those on either floor.
    """
    apart = abs(starts.levels[:, None] - ends.levels)
    loss: Floats = FIRST_FLOOR_DB * apart ** ((apart + 2) / (apart + 1) - _FLOOR_FALLOFF)
    for near, far, total in () if walls is None else ((starts, ends, loss), (ends, starts, loss.T)):
        for level in np.unique(near.levels):
            here, standing = near.levels == level, walls_on(walls, floors.get(level))
            total[here] += wall_loss(near.points[here, :2], far.points[:, :2], *standing) / 2
    return loss


def measured_links(links: pd.DataFrame, sources: Sequence[str], targets: Sequence[str]) -> Links:
    """The rows of `read_links` between these ids.

    A row with no channel holds on all. On a channel that the table never names, a link has its
    mean over those that it does name. Repeated rows are averaged.
    """
    source = pd.Index(sources).get_indexer(pd.Index(links["source"]))
    target = pd.Index(targets).get_indexer(pd.Index(links["target"]))
    rows = links.reindex(columns=["rssi", "pdr", "channel"]).astype(float).fillna({"pdr": 1.0})
    # Each row is indexed by where its pair's bands start in the flattened tables.
    rows = rows.set_index((source * len(targets) + target) * BANDS)[(source >= 0) & (target >= 0)]
    bands = rows.pop("channel").to_numpy() - FIRST_CHANNEL
    means, own = rows.groupby(level=0).mean(), rows.groupby(rows.index + bands).mean()
    on_all = means.index.isin(rows.index[np.isnan(bands)])
    pair, band = np.nonzero(on_all[:, None] | ~np.isin(np.arange(BANDS), surveyed_bands(links)))
    shape = len(sources), len(targets), BANDS
    tables = Links(np.full(shape, -np.inf, np.float32), np.zeros(shape, np.float32))
    for table, column in zip(tables, Links._fields, strict=True):
        table.put(means.index[pair] + band, means[column].iloc[pair])
        table.put(own.index.astype(int), own[column])
    return tables


def surveyed_bands(links: pd.DataFrame | None) -> Ints:
    """The bands that a table of links names, in rising order."""
    if links is None or "channel" not in links:
        return np.zeros(0, int)
    return np.array(sorted({*links["channel"].dropna()}), np.int64) - FIRST_CHANNEL
