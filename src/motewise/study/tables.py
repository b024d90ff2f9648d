"""A study's results as tables for people: plain headings, and a unit on every number."""

import numpy as np
import pandas as pd

from motewise._runtime.formatting import number, percent, with_unit
from motewise.alarm.compare import AlarmComparison
from motewise.plant.compare import PlantComparison
from motewise.report.plant_text import ACCESS_NAMES
from motewise.sensing.audit.audit import Audit
from motewise.sensing.learn_to_sense.compare import SamplerComparison
from motewise.sensing.quantities import UNNAMED
from motewise.sensing.reporting.schedule import Schedule
from motewise.sensing.times import moment
from motewise.study.papers import WITH_PILOTS

MOST_ROWS = 30
_SAMPLERS = {
    "batch": "Polls every sensor",
    "uniform": "Polls at random",
    "uniform-stopped": "Polls at random, and stops at the best step",
    "importance": "Peeks at every reading, and polls the most telling",
    "mixture": "Mixes new polls and known readings in a fixed share",
    "poll-replay": "Polls a few at random, then reuses them",
    "ridge": "Polls the same sensors each time, and solves once",
    "meta": "The paper's method, which learns when to poll",
}


def limits_table(excursions: pd.DataFrame) -> pd.DataFrame:
    rows = excursions.head(MOST_ROWS)
    table = pd.DataFrame(
        {
            "sensor": rows["id"],
            "quantity": rows["quantity"],
            "limit": _with_units(rows, "limit", 4),
            "worst reading": _with_units(rows, "worst", 4),
            "rounds outside": rows["rounds"],
            "latest from": rows["start"].map(moment),
            "to": rows["end"].map(moment).mask(rows["ongoing"], "the end"),
        }
    )
    return _without_unnamed(table)


def faults_table(audit: Audit) -> pd.DataFrame:
    rows = audit.findings.query("~minor").head(MOST_ROWS)
    return rows[["what", "action"]].set_axis(["finding", "what to do"], axis=1)


def reporting_table(schedule: Schedule) -> pd.DataFrame:
    rows = schedule.quantities.reset_index()
    table = pd.DataFrame(
        {
            "quantity": rows["quantity"],
            "error": _with_units(rows, "rmse", 2),
            "error of a plain deadband": _with_units(rows, "deadband_rmse", 2),
            "readings inside the 95% interval": rows["coverage"].map(percent),
        }
    )
    return _without_unnamed(table)


def access_table(plant: PlantComparison, scheduled: bool) -> pd.DataFrame:
    """If the reports were `scheduled`, the last design, which sends every reading, is left out."""
    rows = plant.summary[:-1] if scheduled else plant.summary
    return pd.DataFrame(
        {
            "access": rows["scheme"].map(ACCESS_NAMES),
            "alarms with a message in time": rows["delivered"].map(percent),
            "99% of them within": [_milliseconds(ms, "late") for ms in rows["p99_ms"]],
            "messages delivered": rows["own_delivered"].map(percent),
            "99% of messages within": [_milliseconds(ms, "lost") for ms in rows["own_p99_ms"]],
            "lost if a whole floor wakes": rows["lost_with_all_awake"].map(_share),
            "a battery's charge lasts": rows["battery_years_mean"].map(_years),
        }
    )


def schemes_table(alarms: AlarmComparison) -> pd.DataFrame:
    rows = alarms.summary
    low, high = ((1 - rows[bound]).map(percent) for bound in ("high", "low"))
    return pd.DataFrame(
        {
            "scheme": rows["scheme"],
            "alarms missed": rows["miss"].map(percent),
            "95% interval": low + " to " + high,
            "slots of data": rows["slots"],
            "slots of pilots": rows["scheme"].isin(WITH_PILOTS)
            * round(alarms.settings.pilot_airtime),
        }
    )


def samplers_table(samplers: SamplerComparison, unit: str) -> pd.DataFrame:
    rows = samplers.table.assign(unit=unit)
    return pd.DataFrame(
        {
            "method": rows["method"],
            "sensors polled": rows["polls"].map(number),
            "error": _with_units(rows, "rmse"),
            "the paper's cost": rows["cost"].map(number),
            "what it does": rows["method"].map(_SAMPLERS).fillna("Your own"),
        }
    )


def _with_units(rows: pd.DataFrame, column: str, digits: int = 3) -> list[str]:
    pairs = zip(rows[column], rows["unit"], strict=True)
    return [with_unit(value, unit, digits) for value, unit in pairs]


def _without_unnamed(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="quantity") if (table["quantity"] == UNNAMED).all() else table


def _milliseconds(latency: float, fate: str) -> str:
    return f"{latency:,.0f} ms" if np.isfinite(latency) else f"over 1% {fate}"


def _years(life: float) -> str:
    return f"{number(life)} years" if np.isfinite(life) else "on mains"


def _share(share: float) -> str:
    return percent(share) if np.isfinite(share) else "not tried"
