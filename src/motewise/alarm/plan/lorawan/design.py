"""A LoRaWAN plan for a layout or an alarm log, scored beside its rivals on alarms it never saw."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import track
from motewise._runtime.threads import one_thread
from motewise.alarm.lorawan.air import Air, Outcome
from motewise.alarm.lorawan.rivals import RIVALS, Design, against_spread
from motewise.alarm.plan.from_log import split_incidents
from motewise.alarm.plan.lorawan.result import BurstScore, LorawanPlan
from motewise.alarm.plan.lorawan.search import plan_frames
from motewise.alarm.plan.lorawan.table import frames_of, frames_table
from motewise.alarm.plan.search.incidents import likely_incidents
from motewise.alarm.plan.search.scenes import Sample, draw_messages, planning_scenes, site_sample
from motewise.alarm.plan.search.trial import require_detection
from motewise.alarm.plan.settings import PlanSettings, ScoreSettings
from motewise.alarm.simulate.traffic import Alarms
from motewise.alarm.survey import LinkSurvey
from motewise.network.model import Network
from motewise.network.receiver import Capture
from motewise.network.site import Site
from motewise.streams import generator

_SCORED_MESSAGES, _TUNING_MESSAGES = 250_000, 15_000
_MODELLED_RUNS = 4  # draws of the links, where they are not measured
_MOST_LISTENERS = 2_000  # beyond which listening is played only if the plan listens
_SPREAD_SHARE = 5  # each spread is tried on one alarm in so many


def airs_of(
    network: Network,
    settings: ScoreSettings,
    survey: LinkSurvey | None,
    channels: int | None = None,
) -> list[Air]:
    """The network in each run that scores a plan."""
    if network.radio.phy.slotted or network.receiver is not Capture:
        raise InputError("LoRaWAN plans and logs need the lorawan radio, with its own receiver")
    air = Air(
        network,
        channels or network.radio.phy.usual_channels,
        1000 * settings.deadline,
        settings.seed,
        packet_loss=settings.packet_loss,
        rates=survey.rates(network.devices.ids) if survey else None,
    )
    return [replace(air, run=run) for run in range(_MODELLED_RUNS if network.shadowing_db else 1)]


def score_frames(airs: list[Air], table: pd.DataFrame, site: Site, effort: float) -> BurstScore:
    """How the rows from `read_plan` fare on a layout."""
    frames, alarms = frames_of(table, airs[0]), _scored(site, effort, airs[0].seed)
    return _score([air.play(frames, alarms) for air in airs])


@one_thread()
def plan_lorawan(
    source: Site | Sample | None,
    airs: list[Air],
    settings: PlanSettings,
    earlier: pd.DataFrame | None,
    **evidence: Any,
) -> LorawanPlan:
    """`plan_alarms`, once all is read.

    The `source` is a layout or a log's incidents. Without one, every device notices every alarm.
    """
    air, effort, seed = airs[0], settings.effort, settings.seed
    ids, listen = pd.Index(air.network.devices.ids, name="id"), air.network.radio.listen
    kept = None if earlier is None else frames_of(earlier, air, whole=False)
    unseen = source or Sample.of_pairs(np.zeros(len(ids), int), np.arange(len(ids)))
    if isinstance(unseen, Site):
        scenes = planning_scenes(unseen)
        evidence |= {"site": source, "undetected": max(0.0, 1 - scenes.detected)}
    elif source:
        known, unseen = split_incidents(unseen, settings.held_out)
        scenes = likely_incidents(known, len(ids), seed)
        evidence["incidents"] = known.size, unseen.size
    else:
        scenes = unseen.as_scenes()
    scored, tuning = (
        _scored(unseen, effort, seed),
        draw_messages(scenes, _TUNING_MESSAGES, generator(seed, "tuning")),
    )
    search = partial(
        plan_frames, air, effort=effort, copies=settings.copies, kept=kept, airtime=settings.airtime
    )
    with track("Planning", 1):
        final = frames = search(scenes)
        if isinstance(source, Sample) and settings.refit:
            final = search(likely_incidents(source, len(ids), seed))

    names = [*RIVALS][: 3 + (listen or len(ids) <= _MOST_LISTENERS)]
    outcomes = defaultdict(list)
    with track("Testing the plan", 1):
        for air in airs:
            designs = {name: RIVALS[name](air, Alarms(1, *tuning[:2])) for name in names}
            designs["planned"] = Design(frames, "this plan")
            for name, design in designs.items():
                outcomes[name].append(air.play(design.frames, scored))
        starts = scored.starts[: 2 + scored.size // _SPREAD_SHARE]
        compared = {name: designs[name].frames for name in ("planned", names[2 + listen])}
        spreads = against_spread(air, compared, Alarms(0, starts, scored.woken[: starts[-1]]))

    schemes = pd.DataFrame(map(_score, outcomes.values()), pd.Index(outcomes, name="scheme"))
    late = pd.DataFrame(
        {name: np.mean([one.late for one in outcomes[name]], 0) for name in ("planned", "lorawan")}
    )
    devices = (
        late.groupby(ids[scored.woken]).mean().reindex(ids).sort_values([*late], ascending=False)
    )
    return LorawanPlan(
        air,
        frames_table(final, air),
        schemes.assign(settings=[design.settings for design in designs.values()]),
        spreads,
        devices.add_prefix("missed_").reset_index(),
        pd.DataFrame(designs["lorawan-tuned"].server),
        len(scored.woken),
        settings,
        len(np.unique(kept.device)) if kept else 0,
        **evidence,
    )


def _scored(source: Site | Sample, effort: float, seed: int) -> Alarms:
    """A layout's alarms at places that the search never saw, or incidents played many times."""
    messages, rng = effort * _SCORED_MESSAGES, generator(seed, "score")
    if isinstance(source, Site):
        sample, undetected = site_sample(source, messages, rng)
        require_detection(1 - undetected, source)
    else:
        sample = source.take(
            np.tile(np.arange(source.size), 1 + int(messages / len(source.devices)))
        )
    return Alarms(0, *sample[:2])


def _score(runs: list[Outcome]) -> BurstScore:
    rows = [
        (one.missed, one.unheard, np.isfinite(one.own_ms).mean(), one.airtime_ms.mean())
        for one in runs
    ]
    return BurstScore(*np.mean(rows, axis=0).tolist())
