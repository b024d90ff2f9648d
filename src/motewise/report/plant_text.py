"""The plant simulation in tables narrow enough for a terminal, and what it comes to."""

from typing import NamedTuple

import pandas as pd

from motewise._runtime.formatting import percent
from motewise.alarm.lorawan.rivals import break_even_ms, worth_deploying
from motewise.plant.compare import PlantComparison
from motewise.plant.lorawan import SCHEMES
from motewise.report.pages import paragraphs, render_page

ACCESS_NAMES = {
    "zigbee": "Zigbee as it ships",
    "thread": "Thread as it ships",
    "csma": "Bare CSMA/CA",
    "csma-tuned": "Tuned CSMA/CA",
    "tsch": "TSCH as it ships",
    "tsch-tuned": "Tuned TSCH",
    "tdma": "TDMA as it ships",
    "tdma-tuned": "Tuned TDMA",
    "lorawan": "LoRaWAN as it ships",
    "lorawan-tuned": "The best stock settings",
    "random-delay": "A random delay",
    "random-delay-csma": "A random delay with listening",
    "planned": "Motewise's plan",
}
_ALARMS = "policy", "delivered", "p50_ms", "p99_ms", "own_delivered", "own_p50_ms", "own_p99_ms"
_READINGS = "policy", "polls_per_round", "polls_unanswered", "rmse", "reserved_slots"
_BATTERIES = "battery_years_least", "battery_years_mean"
_PARTS = _ALARMS, (*_READINGS, *_BATTERIES), ("as_sold", "lost_with_all_awake", "settings")
_LORAWAN_PARTS = (
    ("delivered", "p99_ms", "own_in_time", "own_delivered", "own_p99_ms", "airtime_ms"),
    ("as_sold", "battery_years_mean", "settings"),
)
_NEGLIGIBLE = 0.01  # a share of the messages that is not worth a change


class Remedy(NamedTuple):
    """What a comparison comes to."""

    headline: str
    sentences: list[str]
    action: str


def plant_tables(result: PlantComparison) -> list[pd.DataFrame]:
    """The alarms, the readings and batteries, and each access with its settings."""
    summary, parts = result.summary, _PARTS if result.spread is None else _LORAWAN_PARTS
    tables = [summary[["scheme", *part]].drop_duplicates() for part in parts]
    if result.spread is None:
        return tables
    missed = result.spread.map(percent).add_suffix(" misses").reset_index()
    return [*(table.dropna(axis="columns", how="all") for table in tables), missed]


def verdict(result: PlantComparison) -> str:
    """What to do, and what no design can deliver."""
    if result.positions_guessed:
        return (
            "The sensors have no positions, so these alarms are those of a random layout. Give "
            "positions before you choose an access by them."
        )
    headline, sentences, action = advise(result)
    return "\n".join([headline, *sentences, action])


def advise(result: PlantComparison) -> Remedy:
    """What the owner of devices as sold should do. It names only what that owner can set."""
    rows, best = {run.summary["scheme"]: run.summary for run in reversed(result.runs)}, result.best
    stacks = [rows[name] for name in ("zigbee", "thread") if name in rows]
    behind = [
        row
        for row in stacks
        if max(
            best["delivered"] - row["delivered"],
            best["own_delivered"] - row["own_delivered"],
            row["lost_with_all_awake"] - best["lost_with_all_awake"],
        )
        >= _NEGLIGIBLE
    ]
    text = render_page(
        "plant_verdict.txt",
        result=result,
        rows=rows,
        best=best,
        stacks=stacks,
        behind=behind,
        missed=pd.Series({name: 1 - rows[name]["own_in_time"] for name in SCHEMES if name in rows}),
        names=ACCESS_NAMES,
        negligible=_NEGLIGIBLE,
        worth_deploying=worth_deploying,
        break_even_ms=break_even_ms,
    )
    headline, *sentences, action = paragraphs(text)
    return Remedy(headline, sentences, action)
