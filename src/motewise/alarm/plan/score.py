"""The miss rate of a user's own plan, or table of pattern probabilities, on a layout."""

from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_CHANNELS, MAX_SLOTS
from motewise._runtime.progress import log
from motewise._runtime.settings import merged
from motewise._runtime.threads import one_thread
from motewise.alarm.plan.lorawan.design import airs_of, score_frames
from motewise.alarm.plan.lorawan.result import BurstScore
from motewise.alarm.plan.search.exact import MissRate, list_senders, site_miss
from motewise.alarm.plan.search.trial import Appraisal, PlanTrial, require_detection
from motewise.alarm.plan.settings import ScoreSettings
from motewise.alarm.plan.table import channel_count, on_channels_of, require_same_ids, timetable_of
from motewise.alarm.sites import load_radios, load_site
from motewise.alarm.survey import survey_if_log
from motewise.files.options import ReadOptions
from motewise.files.plan import is_lorawan, read_plan
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.network.coverage import check_coverage
from motewise.network.settings import RadioChoice, RadioModel, with_keywords
from motewise.readings.record import Record

_COLLISION = {"model": "collision"}


@one_thread()
def score_plan(
    sensors: Source,
    plan: Source,
    *,
    hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | Record | None = None,
    walls: Source | None = None,
    receiver: str | type | None = None,
    reach: float | None = None,
    slots: int | None = None,
    radio: RadioChoice | None = None,
    packet_loss: float | None = None,
    seed: int | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> MissRate | BurstScore:
    """How a plan that names every sensor fares. A LoRaWAN plan gets a `BurstScore`.

    `receiver` is as in `plan_alarms`. Further `settings` are those of `ScoreSettings`.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b"], "x": 0, "y": 0})
    >>> plan = pd.DataFrame({"id": ["a", "b"], "slot": [1, 3], "channel": 1})
    >>> score = motewise.score_plan(sensors, plan, radio="collision", effort=0.01)
    >>> score.miss, score.own.p99_slots
    (0.0, 3.0)
    """
    named = {"reach": reach, "slots": slots, "packet_loss": packet_loss, "seed": seed}
    layout, rows = read_sensors(sensors, read), read_plan(plan, read)
    survey = survey_if_log(links, read)
    implied = survey.radio if survey else {"model": "lorawan"} if is_lorawan(rows) else {}
    parsed = ScoreSettings.parse(
        merged({"radio": implied}, with_keywords(settings, radio, **named))
    )
    require_same_ids(layout["id"], rows["id"], "plan")
    site = load_site(layout, parsed.reach, hazards, read)
    multi_channel = "slot" in rows and rows.duplicated(["id", "slot"]).any()
    default: RadioModel = "collision" if multi_channel else "802.15.4"
    gateways, table = survey.tables(gateways) if survey else (gateways, cast(Source, links))
    network = load_radios(layout, parsed.radio, default, gateways, table, walls, read, receiver)
    if not network.radio.phy.slotted:
        return score_frames(airs_of(network, parsed, survey), rows, site, parsed.effort)
    if multi_channel and not network.radio.phy.multi_channel:
        raise InputError("the plan sends on several channels at once, which 802.15.4 radios cannot")
    network, channels = on_channels_of(rows, network), channel_count(rows)
    if lost := check_coverage(network, channels).out_of_range:
        log.warning(f"No gateway hears {listed(lost)}.")
    timetable = timetable_of(rows, network.devices.ids, parsed.slots)
    trial = PlanTrial(
        network, channels, timetable.slots, parsed.packet_loss, parsed.seed, parsed.effort
    )
    return Appraisal(site, trial).score(timetable)


@one_thread()
def score_patterns(
    sensors: Source,
    probabilities: pd.DataFrame | ArrayLike,
    patterns: ArrayLike | None = None,
    *,
    hazards: Source | None = None,
    reach: float | None = None,
    packet_loss: float | None = None,
    seed: int | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> MissRate:
    """The miss rate if each woken device draws its pattern at random: the paper's equation 8.

    `probabilities` (Psi) has a row a sensor, in order or as a frame indexed by id, and a column a
    pattern. `patterns` has a row a pattern and a channel mask for each slot; bit m is channel
    m + 1. By default there is one slot, and column j is mask j. The radio is `collision`.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b"], "x": 0, "y": 0})
    >>> motewise.score_patterns(sensors, [[0.5, 0.5], [0.5, 0.5]]).miss
    0.5
    """
    given = with_keywords(settings, None, reach=reach, packet_loss=packet_loss, seed=seed)
    parsed = ScoreSettings.parse(given)
    if parsed.slots or parsed.radio.model_dump(exclude_defaults=True) not in ({}, _COLLISION):
        raise InputError(
            "a table of probabilities is scored in all its slots, on the collision radio"
        )
    layout = read_sensors(sensors, read)
    if isinstance(probabilities, pd.DataFrame):
        by_id = probabilities.rename(index=str)
        require_same_ids(layout["id"], by_id.index.to_series(), "table of probabilities")
        probabilities = by_id.loc[layout["id"]]
    chances = np.asarray(probabilities, dtype=float)
    if chances.ndim != 2 or len(chances) != len(layout):
        raise InputError(f"probabilities needs a row for each of the {len(layout):,} sensors")
    wrong = ~np.isclose(chances.sum(axis=1), 1, rtol=0, atol=1e-4) | (chances < 0).any(axis=1)
    if wrong.any():
        raise InputError(
            f"the probabilities of {listed(layout['id'][wrong])} must be at least 0 and sum to 1"
        )
    masks = np.atleast_2d(np.transpose(range(chances.shape[1]) if patterns is None else patterns)).T
    if masks.ndim != 2 or len(masks) != chances.shape[1] or not 1 <= masks.shape[1] <= MAX_SLOTS:
        raise InputError(
            f"patterns needs a row for each of the {chances.shape[1]:,} columns of probabilities, "
            f"and 1 to {MAX_SLOTS} slots"
        )
    if masks.dtype.kind not in "iu" or masks.min() < 0 or masks.max() >= 2**MAX_CHANNELS:
        raise InputError(f"a pattern's mask must be a whole number from 0 to {2**MAX_CHANNELS - 1}")
    senders = list_senders(masks.astype(np.int64), chances)
    site = load_site(layout, parsed.reach, hazards, read)
    score = site_miss(site, senders, parsed.packet_loss, parsed.seed, parsed.effort)
    require_detection(1 - score.undetected, site)
    return score
