"""A LoRaWAN plan for a layout or an alarm log, scored beside its rivals on alarms it never saw."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import track
from motewise._runtime.threads import one_thread
from motewise.alarm.lorawan.air import Air, Frames, Outcome, draw_alarms
from motewise.alarm.lorawan.rivals import RIVALS
from motewise.alarm.plan.from_log import split_incidents
from motewise.alarm.plan.lorawan.result import BurstScore, LorawanPlan
from motewise.alarm.plan.lorawan.search import plan_frames
from motewise.alarm.plan.lorawan.table import frames_of, frames_table
from motewise.alarm.plan.search.incidents import likely_incidents
from motewise.alarm.plan.search.scenes import Sample, Scenes, planning_scenes
from motewise.alarm.plan.search.trial import require_detection
from motewise.alarm.plan.settings import PlanSettings, ScoreSettings
from motewise.alarm.simulate.traffic import Alarms
from motewise.alarm.survey import LinkSurvey
from motewise.network.model import Network
from motewise.network.receiver import Capture
from motewise.network.site import Site

_SCORED_MESSAGES, _TUNING_MESSAGES = 250_000, 15_000
_MODELLED_RUNS = 4  # draws of the links, where they are not measured
_MOST_LISTENERS = 2_000  # beyond which listening is played only if the plan listens
_SPREADS = np.array([0.005, 0.015, 0.05, 0.15, 0.5, 1.5])  # shares of the deadline
_WIDEST_SPREAD_MS = 600_000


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


def site_scenes(site: Site) -> Scenes:
    scenes = planning_scenes(site)
    require_detection(scenes.detected, site)
    return scenes


def score_frames(airs: list[Air], table: pd.DataFrame, site: Site, effort: float) -> BurstScore:
    """How the rows from `read_plan` fare on a layout."""
    frames, messages = frames_of(table, airs[0]), effort * _SCORED_MESSAGES
    alarms = _alarms(site, site_scenes(site), messages, airs[0].seed, "scored")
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
    ids, listen = air.network.devices.ids, air.network.radio.listen
    kept = None if earlier is None else frames_of(earlier, air, whole=False)
    everyone = Sample.of_pairs(np.zeros(len(ids), int), np.arange(len(ids)))
    known = unseen = source or everyone
    if isinstance(source, Sample):
        known, unseen = split_incidents(source, settings.held_out)
        scenes = likely_incidents(known, len(ids), seed)
        evidence["incidents"] = known.size, unseen.size
    elif source:
        scenes = site_scenes(source)
        evidence |= {"site": source, "undetected": max(0.0, 1 - scenes.detected)}
    else:
        scenes = everyone.as_scenes()
    with track("Planning", 1):
        final = frames = plan_frames(air, scenes, effort, settings.copies, kept, settings.airtime)
        if isinstance(source, Sample) and settings.refit:
            whole = likely_incidents(source, len(ids), seed)
            final = plan_frames(air, whole, effort, settings.copies, kept, settings.airtime)

    tuning = _alarms(known, scenes, _TUNING_MESSAGES, seed, "tuning")
    scored = _alarms(unseen, scenes, effort * _SCORED_MESSAGES, seed, "scored")
    names = [*RIVALS][: 3 + (listen or len(ids) <= _MOST_LISTENERS)]
    rival, spreads = names[2 + listen], np.minimum(_SPREADS * air.deadline_ms, _WIDEST_SPREAD_MS)
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    with track("Testing the plan", len(airs)) as advance:
        for air in airs:
            designs = {name: RIVALS[name](air, tuning) for name in names}
            played: dict[str, Frames] = {name: one.frames for name, one in designs.items()}
            for name, one in (played | {"planned": frames}).items():
                outcomes[name].append(air.play(one, scored))
            advance(1)
        fewer = _alarms(unseen, scenes, effort * _SCORED_MESSAGES / 5, seed, "scored")
        missed = [
            [
                air.with_radio(detection_ms=ms).play(one, fewer).missed
                for one in (frames, played[rival])
            ]
            for ms in spreads
        ]

    schemes = pd.DataFrame(map(_score, outcomes.values()), pd.Index(outcomes, name="scheme"))
    late = {"as_shipped": outcomes["lorawan"], "planned": outcomes["planned"]}
    messages = pd.DataFrame(
        {name: np.mean([one.late for one in runs], 0) for name, runs in late.items()}
    )
    by_device = messages.groupby(pd.Index(ids, name="id")[scored.woken])
    devices = by_device.mean().assign(messages=by_device.size()).reindex(pd.Index(ids, name="id"))
    stock = designs["lorawan-tuned"].server
    assert stock is not None
    return LorawanPlan(
        air,
        frames_table(final, air),
        schemes.assign(settings=[*(one.settings for one in designs.values()), "this plan"]),
        pd.DataFrame(missed, pd.Index(spreads, name="detection_ms"), ["planned", rival]),
        devices.sort_values(["planned", "as_shipped"], ascending=False)
        .fillna({"messages": 0})
        .reset_index(),
        stock,
        settings,
        len(np.unique(kept.device)) if kept else 0,
        **evidence,
    )


def _alarms(
    source: Site | Sample, scenes: Scenes, messages: float, seed: int, purpose: str
) -> Alarms:
    """About so many messages, in a layout's fresh alarms, or in incidents played many times."""
    if isinstance(source, Site):
        return draw_alarms(
            source, 1 + int(messages * scenes.detected / scenes.woken), seed, purpose
        )
    sample = source.take(np.tile(np.arange(source.size), 1 + int(messages / len(source.devices))))
    # Tuning and scoring meet different luck even in the same incidents.
    return Alarms(int(purpose == "tuning"), sample.starts, sample.devices)


def _score(runs: list[Outcome]) -> BurstScore:
    rows = [
        (one.missed, one.unheard, np.isfinite(one.own_ms).mean(), one.airtime_ms.mean())
        for one in runs
    ]
    return BurstScore(*np.mean(rows, axis=0).tolist())
