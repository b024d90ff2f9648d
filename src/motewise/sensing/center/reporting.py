"""From a caller's tables and payloads to the devices that report by themselves."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.readings.quantities import UNNAMED, column_for
from motewise.readings.rounds import Rounds
from motewise.sensing.center.inputs import places_of, usable
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.fusion.send_on_delta.logs import obeys_deadband, unlogged
from motewise.sensing.fusion.send_on_delta.predictor import REPORT, SHORT_BYTES, read_report

RULES = ("deadband", "heartbeat")


def devices_of(sensors: pd.DataFrame, quantity: str, quantities: Collection[str]) -> Devices:
    """The deadbands and heartbeats that a sensors table gives for a quantity."""
    is_shared = np.isfinite(column_for(sensors, "deadband", "")).any() and len(quantities) > 1
    if is_shared and quantity == next(iter(quantities)):
        log.warning(
            f"The column deadband holds for each of {listed(quantities)}. "
            f"If it is meant for one, name it as in deadband_{quantity}."
        )
    deadband, heartbeat = (column_for(sensors, rule, quantity) for rule in RULES)
    return Devices(_or_never(deadband), _or_never(heartbeat))


def history_of(rounds: Rounds, times: Floats, devices: Devices) -> tuple[Floats, Bools]:
    """A quantity's past with its silences filled in, and the sensors that it logged on change."""
    readings = usable(rounds.held().to_numpy(float))
    logged = obeys_deadband(times, readings, *devices[:2]) | rounds.on_change
    return unlogged(times, readings, logged, *devices[:2]), logged


def changed_devices(
    before: Mapping[str, Devices], reporting: pd.DataFrame, places: Mapping[str, int]
) -> dict[str, Devices]:
    """The devices of each quantity that a table from `read_reporting` names."""
    changed = {}
    for named, rows in reporting.groupby("quantity", sort=False):
        name = str(named)
        if len(before) == 1 and UNNAMED in (name, *before) and reporting["quantity"].nunique() == 1:
            (name,) = before
        if name in before:
            own = before[name]
            if own.predictor is None and (rows["reports"] == "predictor").any():
                raise InputError("a predictor is more than a table; use its schedule's center")
            rules = np.array(own[:2])
            rules[:, places_of(rows["id"], places)] = _or_never(rows[[*RULES]].to_numpy(float).T)
            loss = float(rows["loss"].fillna(own.loss).mean())
            changed[name] = own._replace(deadband=rules[0], heartbeat=rules[1], loss=loss)
    if len(reporting) and not changed:
        found = listed(reporting["quantity"].unique())
        raise InputError(f"the reporting table is for {found}, and the center has {listed(before)}")
    return changed


def decode_reports(
    payloads: Mapping[Any, bytes], places: Mapping[str, int], devices: Devices
) -> tuple[Ints, Floats, Floats]:
    """The rows, readings and forecasts (reports, 5) in what exported predictors have sent."""
    if devices.predictor is None:
        raise InputError("this center knows no predictor; use the center of a predictor's schedule")
    reports = {name: read_report(payload) for name, payload in payloads.items()}
    if wrong := [name for name, report in reports.items() if report is None]:
        sizes = f"{SHORT_BYTES} or {REPORT.size} bytes"
        raise InputError(f"the report of {wrong[0]!r} is not the {sizes} of a predictor")
    numbers = np.array([*reports.values()], float).reshape(-1, 6)
    return places_of(payloads, places), numbers[:, 0] * devices.predictor.unit, numbers[:, 1:]


def _or_never(rule: Floats) -> Floats:
    return np.where(np.isnan(rule), np.inf, rule)
