"""The two papers' methods on the studied network, beside their rivals."""

from dataclasses import replace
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


def compare_papers(
    inputs: Inputs, settings: StudySettings, threads: int | None, on_air: bool = True
) -> dict[str, Any]:
    """Both comparisons, for sensors that have positions, as fields of a `Study`.

    Alarm schemes are compared only if the sensors are near enough to be `on_air` together.
    """
    found: dict[str, Any] = {"left_out": (left_out := [])}
    try:
        found["alarms"] = _in_equal_air(inputs, settings, threads) if on_air else None
    except InputError as error:
        if settings.schemes:
            raise
        left_out.append(f"The papers' alarm schemes were not compared: {error}.")
    if inputs.readings:
        try:
            found["samplers"], found["sampled"] = _learn_to_sense(inputs, settings, threads)
        except InputError as error:
            left_out.append(f"Learn to Sense was not tried: {error}.")
    return found


def _in_equal_air(inputs: Inputs, settings: StudySettings, threads: int | None) -> AlarmComparison:
    """Schemes without pilots get the pilots' air as further slots, which each table gives."""
    given = settings.alarm.model_dump(exclude_unset=True, exclude={"radio"})
    alarm, names = AlarmSettings.parse(given), list(settings.schemes or SCHEMES)
    groups: dict[int, list[str]] = {}
    for name, entry in dict(zip(names, find_schemes(names), strict=True)).items():
        extra = 0 if entry.name in WITH_PILOTS else round(alarm.pilot_airtime)
        groups.setdefault(alarm.slots + extra, []).append(name)
    given |= {"hazards": inputs.hazards, "threads": threads}
    parts = [
        compare_alarms(inputs.sensors, schemes=schemes, **merged(given, {"slots": slots}))
        for slots, schemes in groups.items()
    ]
    tables: dict[str, Any] = {
        name: pd.concat([getattr(part, name) for part in parts], keys=groups, names=["slots"])
        .reset_index("slots")
        .reset_index(drop=True)
        for name in ("summary", "runs", "curves")
    }
    trained = {name: one for part in parts for name, one in part.trained.items()}
    return replace(parts[0], trained=trained, **tables)


def _learn_to_sense(
    inputs: Inputs, settings: StudySettings, threads: int | None
) -> tuple[SamplerComparison, str]:
    """It maps one plane, so it gets the first quantity on the floor with the most sensors."""
    sensors, (name, readings) = with_floors(inputs.sensors), next(iter(inputs.readings.items()))
    sampled = "" if len(inputs.readings) == 1 else f" of {name}"
    if "floor" in sensors and sensors["floor"].nunique() > 1:
        floor = sensors["floor"].mode().iloc[-1]
        sensors, sampled = sensors[sensors["floor"] == floor], f"{sampled} on floor {floor}"
    given = merged({"history_share": settings.history_share}, settings.learn_to_sense.stated())
    own = readings.with_frame(readings.frame[sensors["id"]])
    result = compare_samplers(sensors[["id", "x", "y"]], own, quick=True, threads=threads, **given)
    return result, sampled
