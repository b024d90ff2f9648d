"""Making an access plan from a floor plan or a log, and scoring any plan."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motewise._runtime.errors import MAX_CHANNELS, MAX_SLOTS, InputError, listed, unknown
from motewise._runtime.progress import log as notes
from motewise._runtime.threads import one_thread
from motewise.alarm.plan.lorawan import BurstScore, LorawanPlan, plan_lorawan, score_lorawan
from motewise.alarm.plan.problem import read_problem
from motewise.alarm.plan.search.exact import MissRate, list_senders, site_miss
from motewise.alarm.plan.search.scenes import require_detection
from motewise.alarm.plan.settings import ScoreSettings
from motewise.alarm.plan.slotted import AlarmPlan, plan_in_slots, score_in_slots
from motewise.alarm.plan.table import require_same_ids
from motewise.alarm.sites import load_site
from motewise.files.options import ReadOptions
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.network.settings import RadioChoice, with_keywords
from motewise.readings.record import Record


@one_thread()
def plan_alarms(
    sensors: Source | None = None,
    *,
    log: Source | None = None,
    hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | Record | None = None,
    walls: Source | None = None,
    receiver: str | type | None = None,
    keep: Source | None = None,
    reach: float | None = None,
    channels: int | None = None,
    target: float | None = None,
    slots: int | None = None,
    radio: RadioChoice | None = None,
    packet_loss: float | None = None,
    seed: int | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> AlarmPlan | LorawanPlan:
    """Give each device the slots and channels in which it sends an alarm.

    On LoRaWAN it gets a delay, a channel and a spreading factor. There `links` may be a network
    server's log, which is enough by itself: the plan is then for an event that all devices notice.

    Plan from the layout of `sensors`, with `hazards` if alarms start at known places, or from an
    alarm `log` alone. The devices of a plan to `keep` stay where they are. `receiver` is a class
    of your own, or `file.py:Class`. Further `settings` are those of `PlanSettings`.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b", "far"], "x": [0, 4, 400], "y": [0, 3, 0]})
    >>> gateways = pd.DataFrame({"id": ["hub"], "x": 2, "y": 2})
    >>> plan = motewise.plan_alarms(sensors, gateways=gateways, reach=9, effort=0.05)
    >>> plan.channels, plan.slots, plan.coverage.out_of_range
    (1, 2, ['far'])
    """
    named = {"channels": channels, "target": target, "slots": slots, "reach": reach, "seed": seed}
    stated = with_keywords(settings, radio, packet_loss=packet_loss, **named)
    problem = read_problem(
        stated, keep, sensors, log, hazards, gateways, links, walls, receiver, read
    )
    if problem.given is not None:
        if not problem.kept:
            raise InputError("the plan to keep names none of these devices")
        if gone := sorted({*problem.given["id"]} - {*problem.ids}):
            notes.warning(
                f"The plan to keep names {listed(gone)}, which are gone and so are left out. The "
                "devices after them get other numbers in a new export."
            )
    return (
        plan_in_slots(problem, threads)
        if problem.network.radio.phy.slotted
        else plan_lorawan(problem)
    )


@one_thread()
def score_plan(
    sensors: Source | None,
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

    `links` and `receiver` are as in `plan_alarms`, so a server's log needs no `sensors`.
    Further `settings` are those of `ScoreSettings`.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b"], "x": 0, "y": 0})
    >>> plan = pd.DataFrame({"id": ["a", "b"], "slot": [1, 3], "channel": 1})
    >>> score = motewise.score_plan(sensors, plan, radio="collision", effort=0.01)
    >>> score.miss, score.own.p99_slots
    (0.0, 3.0)
    """
    stated = with_keywords(
        settings, radio, reach=reach, slots=slots, packet_loss=packet_loss, seed=seed
    )
    for name in stated.keys() - ScoreSettings.model_fields:
        raise InputError(unknown("setting", name, ScoreSettings.names()))
    problem = read_problem(
        stated, plan, sensors, None, hazards, gateways, links, walls, receiver, read
    )
    assert problem.given is not None
    require_same_ids(problem.ids, problem.given["id"], "plan")
    return (score_in_slots if problem.network.radio.phy.slotted else score_lorawan)(
        problem, problem.given
    )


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
    if parsed.slots or parsed.radio.model_dump(exclude_defaults=True) not in (
        {},
        {"model": "collision"},
    ):
        raise InputError(
            "a table of probabilities is scored in all its slots, on the collision radio"
        )
    layout = read_sensors(sensors, read)
    if isinstance(probabilities, pd.DataFrame):
        by_id = probabilities.rename(index=str)
        require_same_ids(layout["id"], by_id.index, "table of probabilities")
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
