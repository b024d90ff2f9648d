"""Faults as findings: one for each sensor, quantity and kind, in plain words, by importance."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.formatting import counted
from motewise.sensing.audit.fault import Fault, Kind, quantile
from motewise.sensing.audit.inspection import Inspection
from motewise.sensing.quantities import UNNAMED, Quantity
from motewise.sensing.series import TINY
from motewise.sensing.times import moment

ALL = "all"
"""The quantity of a finding that is about a whole device with several."""

COLUMNS = [
    *("id", "quantity", "kind", "start", "end", "ongoing", "episodes", "rounds", "size", "unit"),
    *("weight", "minor", "what", "action"),
]

_ACTIONS: dict[Kind, str] = {
    "error_code": "Check the probe, its wiring and its battery.",
    "spike": "If nothing happened there, check the wiring and look for electrical interference.",
    "stuck": "Restart the sensor and check that the gateway gets fresh values, or replace it.",
    "step": "See whether the place changed or the sensor was moved. If not, recalibrate it.",
    "drift": "Compare it with a reference instrument, and recalibrate or replace it.",
    "noise": "Check its power supply and its contacts, or replace it.",
    "offset": "If its place does not really differ so much, recalibrate it.",
    "silence": "Check its battery and its radio link.",
}
_PROBE = "The device kept sending its other quantities, so check this probe."
_DOUBT = "The place itself may have changed so. If it has not, check the sensor's calibration."

_CERTAIN_SIZE = 4.0
"""What a code, a stuck run or a silence counts as, in standard deviations."""

_UNUSUAL = 3
"""A device that was silent stands out at this many times the typical device's silence."""

_SURENESS: dict[Kind, float] = {"offset": 0.5, "spike": 0.5}
_ENDED, _DOUBTFUL, _MINOR = 0.6, 0.1, 0.15
"""Factors on the weight of a fault that is over or doubtful, and the weight of a minor one."""


def findings_table(inspections: list[Inspection], silences: list[Fault]) -> pd.DataFrame:
    """The findings, most important first. `silences` are those of whole devices."""
    record = inspections[0].record
    rows = [row for each in inspections for row in _rows(each, each.faults, each.record.quantity)]
    whole = Quantity(ALL) if len(inspections) > 1 else record.quantity
    silent = list(_rows(inspections[0], silences, whole))
    rounds = [row["rounds"] for row in silent] + [0] * (len(record.ids) - len(silent))
    usual = np.median(rounds)
    for row in silent:
        row["minor"] |= not row["ongoing"] and row["rounds"] < _UNUSUAL * usual
    rows += silent
    table = pd.DataFrame(rows, columns=COLUMNS).sort_values(
        "weight", ascending=False, kind="stable"
    )
    # A series that is lost already gains little from a second diagnosis.
    table["minor"] |= table.duplicated(["id", "quantity", "start", "end"])
    kinds: dict[str, Any] = dict.fromkeys(["start", "end"], record.times.dtype)
    kinds |= {"ongoing": bool, "minor": bool, "episodes": int, "rounds": int}
    return table.astype(kinds | {"size": float, "weight": float}).reset_index(drop=True)


def _rows(
    inspection: Inspection, faults: list[Fault], quantity: Quantity
) -> Iterator[dict[str, Any]]:
    episodes = defaultdict(list)
    for fault in faults:
        episodes[fault.sensor, fault.kind].append(fault)
    values = inspection.record.values
    usual = float(quantile(quantile(values, 0.84) - quantile(values, 0.16))) / 2
    return (_row(inspection, alike, quantity, usual) for alike in episodes.values())


def _row(
    inspection: Inspection, faults: list[Fault], quantity: Quantity, deviation: float
) -> dict[str, Any]:
    """One sensor's episodes of one kind. The first of the worst stands for them."""
    record, kind = inspection.record, faults[0].kind
    times, certain = record.times, kind in ("error_code", "stuck", "silence")
    harm = np.array([(f.stop - f.start) * (1 if certain else abs(f.size)) for f in faults])
    fault = faults[0 if kind == "error_code" else int(np.argmax(harm >= harm.max() / 2))]
    rounds = int(sum(each.stop - each.start for each in faults))
    heard = np.flatnonzero(record.heard[fault.sensor] | (kind == "silence"))
    ongoing = fault.stop > heard[-1]
    size = _CERTAIN_SIZE if certain else abs(fault.size) / (deviation + TINY)
    weight = np.log1p(min(size, 100)) * _SURENESS.get(kind, 1.0)
    weight *= max(rounds / len(times), 0.1 * ongoing, 0.03 * (kind == "error_code")) ** 0.5
    # A level that comes back within the day is more often a lamp or a machine than a fault.
    passed = not ongoing and times[fault.stop - 1] - times[fault.start] < pd.Timedelta(days=1)
    doubtful = fault.doubtful or (kind == "step" and passed)
    weight *= (1 if ongoing else _ENDED) * (_DOUBTFUL if doubtful else 1)
    row = {
        "id": record.ids[fault.sensor],
        "quantity": quantity.name,
        "kind": kind,
        "start": times[fault.start],
        "end": times[fault.stop - 1],
        "ongoing": ongoing,
        "episodes": len(faults),
        "rounds": rounds,
        "size": fault.size,
        "unit": quantity.unit,
        "weight": round(float(weight), 3),
        "minor": doubtful or weight < _MINOR,
    }
    whole = ongoing and fault.start <= heard[0] and kind != "step"
    action = _DOUBT if doubtful else _ACTIONS[kind]
    if kind == "silence" and fault in inspection.faults and not record.held.any():
        action = _PROBE
    return row | {"what": _sentence(row, whole), "action": action}


def _sentence(row: dict[str, Any], whole: bool) -> str:
    name, size, episodes = row["id"], row["size"], row["episodes"]
    named = name if row["quantity"] in (UNNAMED, ALL) else f"{name}'s {row['quantity']}"
    unit = f" {row['unit']}".rstrip()
    amount, side = f"{float(f'{abs(size):.2g}'):,g}{unit}", "above" if size > 0 else "below"
    start, end = moment(row["start"]), moment(row["end"])
    span = f"from {start} on" if row["ongoing"] else f"from {start} to {end}"
    span = "throughout" if whole else span
    sentences = {
        "error_code": f"{named} gave an error code or an impossible value ({size:g}) in "
        f"{counted(row['rounds'], 'round')}, first on {start}.",
        "spike": f"{named} jumped {amount} {side} the readings around it on {start}.",
        "stuck": f"{named} read exactly {size:g}{unit} {span}, although it usually moves.",
        "step": f"{named} stepped {amount} {side} its usual place among the other sensors, {span}.",
        "drift": f"{named} has drifted {amount} {side} what the other sensors imply, "
        f"starting about {start}.",
        "noise": f"{named} jittered by about ±{amount} {span}, which is far too much.",
        "offset": f"{named} reads {amount} {side} the typical sensor throughout.",
        "silence": f"{named} was silent {span}.",
    }
    again = f" This happened {'twice' if episodes == 2 else counted(episodes, 'time')}."
    return sentences[row["kind"]] + (again if episodes > 1 and row["kind"] != "error_code" else "")
