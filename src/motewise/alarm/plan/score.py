"""The miss rate of a user's own plan, or table of pattern probabilities, on a layout."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_CHANNELS, MAX_SLOTS
from motewise.alarm.plan.patterns import plan_patterns
from motewise.alarm.plan.result import ScoreSettings
from motewise.alarm.plan.search.exact import MissRate, site_miss
from motewise.alarm.plan.search.sampling import Senders, list_senders
from motewise.alarm.sites import load_site
from motewise.files.options import ReadOptions
from motewise.files.plan import read_plan
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.network.site import Site

_LEAST_DETECTED = 1e-5


def score_plan(
    sensors: Source,
    plan: Source,
    *,
    hazards: Source | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> MissRate:
    """The miss rate of a plan (`id,slot,channel`) that names every sensor.

    `settings` are those of `ScoreSettings`.
    """
    parsed = ScoreSettings.parse(settings)
    layout, rows = read_sensors(sensors, read), read_plan(plan, read)
    _require_same_ids(layout["id"], rows["id"], "plan")
    patterns = plan_patterns(rows, layout["id"].tolist())
    return _score(load_site(layout, parsed.reach, hazards, read), list_senders(patterns), parsed)


def score_patterns(
    sensors: Source,
    probabilities: pd.DataFrame | ArrayLike,
    patterns: ArrayLike | None = None,
    *,
    hazards: Source | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> MissRate:
    """The miss rate if each woken device draws its pattern at random: the paper's equation 8.

    `probabilities` (Psi) has a row a sensor, in order or as a frame indexed by id, and a column a
    pattern. `patterns` has a row a pattern and a channel mask for each slot; bit m is channel
    m + 1. By default there is one slot, and column j is mask j. `settings` are those of
    `ScoreSettings`.
    """
    parsed = ScoreSettings.parse(settings)
    layout = read_sensors(sensors, read)
    if isinstance(probabilities, pd.DataFrame):
        by_id = probabilities.rename(index=str)
        _require_same_ids(layout["id"], by_id.index.to_series(), "table of probabilities")
        probabilities = by_id.loc[layout["id"]]
    chances = np.asarray(probabilities, dtype=float)
    if chances.ndim != 2 or len(chances) != len(layout):
        raise InputError(f"probabilities needs a row for each of the {len(layout):,} sensors")
    wrong = ~np.isclose(chances.sum(axis=1), 1, rtol=0, atol=1e-4) | (chances < 0).any(axis=1)
    if wrong.any():
        raise InputError(
            f"the probabilities of {listed(layout['id'][wrong])} must be at least 0 and sum to 1"
        )
    masks = np.arange(chances.shape[1]) if patterns is None else np.asarray(patterns)
    masks = masks[:, None] if masks.ndim == 1 else masks
    if masks.ndim != 2 or len(masks) != chances.shape[1] or not 1 <= masks.shape[1] <= MAX_SLOTS:
        raise InputError(
            f"patterns needs a row for each of the {chances.shape[1]:,} columns of probabilities, "
            f"and 1 to {MAX_SLOTS} slots"
        )
    if masks.dtype.kind not in "iu" or masks.min() < 0 or masks.max() >= 2**MAX_CHANNELS:
        raise InputError(f"a pattern's mask must be a whole number from 0 to {2**MAX_CHANNELS - 1}")
    senders = list_senders(masks.astype(np.int64), chances)
    return _score(load_site(layout, parsed.reach, hazards, read), senders, parsed)


def _require_same_ids(known: "pd.Series[str]", given: "pd.Series[str]", what: str) -> None:
    if len(strangers := given[~given.isin(known)].unique()):
        raise InputError(f"the {what} names {listed(strangers)}, which the layout lacks")
    if len(absent := known[~known.isin(given)]):
        raise InputError(f"the {what} has no row for {listed(absent)}")


def _score(site: Site, senders: Senders, settings: ScoreSettings) -> MissRate:
    loss = settings.packet_loss
    score = site_miss(site, senders, loss, seed=settings.seed, effort=settings.effort)
    require_detection(1 - score.undetected, site)
    return score


def require_detection(detected: float, site: Site) -> None:
    """Refuse a site on which a miss rate would mean nothing."""
    if detected < _LEAST_DETECTED:
        raise InputError(
            f"with a reach of {site.reach:g} m, almost no alarm wakes a device; raise the reach, "
            "and check that positions and hazards are in metres"
        )
