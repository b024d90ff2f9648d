"""The two papers' methods on the studied network, beside their rivals."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.settings import merged
from motewise.alarm.catalogue import find_schemes
from motewise.alarm.compare import AlarmComparison, compare_alarms
from motewise.alarm.settings import AlarmSettings
from motewise.network.places import with_floors
from motewise.sensing.learn_to_sense.compare import SamplerComparison, compare_samplers
from motewise.study.inputs import Inputs
from motewise.study.scenario import StudySettings

SCHEMES = ("random", "mab", "nnbb", "aloha")
WITH_PILOTS = ("nnbb", "nnbb-thompson", "nnbb-ucb", "arbitrated")


@dataclass(frozen=True)
class Papers:
    """What could be compared, and why the rest could not."""

    alarms: AlarmComparison | None
    """Its summary has `slots`, the slots of data. Schemes without pilots get the pilots' air."""
    samplers: SamplerComparison | None
    sampled: str
    """Which readings Learn to Sense was given."""
    left_out: list[str]


def compare_papers(inputs: Inputs, settings: StudySettings, threads: int | None) -> Papers:
    """Both comparisons, for sensors that have positions."""
    alarms, samplers, sampled, left_out = None, None, "", []
    try:
        alarms = _in_equal_air(inputs, settings, threads)
    except InputError as error:
        if settings.schemes:
            raise
        left_out.append(f"The papers' alarm schemes were not compared: {error}.")
    if inputs.readings:
        try:
            samplers, sampled = _learn_to_sense(inputs, settings, threads)
        except InputError as error:
            left_out.append(f"Learn to Sense was not tried: {error}.")
    return Papers(alarms, samplers, sampled, left_out)


def _in_equal_air(inputs: Inputs, settings: StudySettings, threads: int | None) -> AlarmComparison:
    given = settings.alarm.model_dump(exclude_unset=True, exclude={"radio"})
    alarm = AlarmSettings.parse(given)
    names = list(settings.schemes or SCHEMES)
    entries = dict(zip(names, find_schemes(names), strict=True))
    groups: dict[int, list[str]] = {}
    for name, entry in entries.items():
        extra = 0 if entry.name in WITH_PILOTS else round(alarm.pilot_airtime)
        groups.setdefault(alarm.slots + extra, []).append(name)
    parts = {
        slots: compare_alarms(
            inputs.sensors,
            schemes=schemes,
            hazards=inputs.hazards,
            threads=threads,
            **merged(given, {"slots": slots}),
        )
        for slots, schemes in groups.items()
    }

    def stacked(table: str) -> pd.DataFrame:
        frames: list[pd.DataFrame] = [getattr(part, table) for part in parts.values()]
        return (
            pd.concat(frames, keys=parts, names=["slots"])
            .reset_index("slots")
            .reset_index(drop=True)
        )

    return replace(
        next(iter(parts.values())),
        summary=stacked("summary"),
        runs=stacked("runs"),
        curves=stacked("curves"),
        trained={name: one for part in parts.values() for name, one in part.trained.items()},
    )


def _learn_to_sense(
    inputs: Inputs, settings: StudySettings, threads: int | None
) -> tuple[SamplerComparison, str]:
    """It maps one plane, so it gets the first quantity on the floor with the most sensors."""
    sensors, (name, readings) = with_floors(inputs.sensors), next(iter(inputs.readings.items()))
    sampled = "" if len(inputs.readings) == 1 else f" of {name}"
    if "floor" in sensors and sensors["floor"].nunique() > 1:
        floor = sensors["floor"].mode().iloc[-1]
        sensors, sampled = sensors[sensors["floor"] == floor], f"{sampled} on floor {floor}"
    given = settings.learn_to_sense.stated()
    sampling: dict[str, Any] = {"history_share": settings.history_share} | given
    result = compare_samplers(
        sensors[["id", "x", "y"]], readings[sensors["id"]], quick=True, threads=threads, **sampling
    )
    return result, f"the readings{sampled}"
