"""The two papers' methods on the studied network, beside their rivals."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError
from motewise.alarm.catalogue import find_schemes
from motewise.alarm.compare import AlarmComparison, compare_alarms
from motewise.alarm.settings import AlarmSettings
from motewise.network.places import with_floors
from motewise.sensing.learn_to_sense.compare import SamplerComparison, compare_samplers
from motewise.study.inputs import Inputs

SCHEMES = ("random", "mab", "nnbb", "aloha")
WITH_PILOTS = ("nnbb", "nnbb-thompson", "nnbb-ucb", "arbitrated")


def compare_papers(inputs: Inputs, on_air: bool = True) -> dict[str, Any]:
    """Both comparisons, if the sensors have positions, as fields of a `Study`.

    Alarm schemes are compared only if the sensors are near enough to be `on_air` together.
    """
    found: dict[str, Any] = {"left_out": (left_out := [])}
    if inputs.placed and on_air:
        try:
            found["alarms"] = _in_equal_air(inputs)
        except InputError as error:
            if inputs.settings.schemes:
                raise
            left_out.append(f"The papers' alarm schemes were not compared: {error}.")
    if inputs.placed and inputs.readings:
        try:
            found["samplers"], found["sampled"] = _learn_to_sense(inputs)
        except InputError as error:
            left_out.append(f"Learn to Sense was not tried: {error}.")
    return found


def _in_equal_air(inputs: Inputs) -> AlarmComparison:
    """Schemes without pilots get the pilots' air as further slots, which each table gives."""
    given: Any = inputs.settings.alarm.model_dump(exclude_unset=True, exclude={"radio"})
    alarm, groups = AlarmSettings.parse(given), defaultdict(list)
    for name in dict.fromkeys(inputs.settings.schemes or SCHEMES):
        has_pilots = find_schemes([name])[0].name in WITH_PILOTS
        groups[alarm.slots + round(alarm.pilot_airtime) * (not has_pilots)].append(name)
    given |= {"hazards": inputs.hazards, "threads": inputs.threads}
    parts = [
        compare_alarms(inputs.sensors, schemes=schemes, **given | {"slots": slots})
        for slots, schemes in groups.items()
    ]
    tables: Any = {
        name: pd.concat([getattr(part, name) for part in parts], keys=groups, names=["slots"])
        .reset_index("slots")
        .reset_index(drop=True)
        for name in ("summary", "runs", "curves")
    }
    trained = {name: one for part in parts for name, one in part.trained.items()}
    return replace(parts[0], trained=trained, **tables)


def _learn_to_sense(inputs: Inputs) -> tuple[SamplerComparison, str]:
    """It maps one plane, so it gets the first quantity on the floor with the most sensors."""
    sensors, ((name, readings), *others) = with_floors(inputs.sensors), inputs.readings.items()
    sampled = f" of {name}" if others else ""
    if "floor" in sensors and sensors["floor"].nunique() > 1:
        floor = sensors["floor"].mode().iloc[-1]
        sensors, sampled = sensors[sensors["floor"] == floor], f"{sampled} on floor {floor}"
    given: Any = {"history_share": inputs.settings.history_share, "threads": inputs.threads}
    given |= inputs.settings.learn_to_sense.stated()
    own = readings.with_frame(readings.frame[sensors["id"]])
    return compare_samplers(sensors[["id", "x", "y"]], own, quick=True, **given), sampled
