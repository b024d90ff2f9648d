"""The plant simulation in tables narrow enough for a terminal, and what it comes to."""

import pandas as pd

from motewise._runtime.formatting import percent
from motewise.plant.compare import PlantComparison

ACCESS_NAMES = {
    "csma": "CSMA/CA as shipped",
    "csma-tuned": "Tuned CSMA/CA",
    "tsch": "TSCH as shipped",
    "tsch-tuned": "Tuned TSCH",
    "tdma": "TDMA as shipped",
    "tdma-tuned": "Tuned TDMA",
    "planned": "Motewise's plan",
}
_ALARMS = "policy", "delivered", "p50_ms", "p99_ms", "own_delivered", "own_p50_ms", "own_p99_ms"
_READINGS = "policy", "polls_per_round", "polls_unanswered", "rmse", "reserved_slots"
_BATTERIES = "battery_years_least", "battery_years_mean"
_PARTS = _ALARMS, (*_READINGS, *_BATTERIES), ("stock", "lost_with_all_awake", "settings")


def plant_tables(result: PlantComparison) -> list[pd.DataFrame]:
    """The alarms, the readings and batteries, and each access with its settings."""
    summary = result.summary
    return [summary[["scheme", *part]].drop_duplicates() for part in _PARTS]


def verdict(result: PlantComparison) -> str:
    """Which stock design did best, and what no design can deliver."""
    if result.positions_guessed:
        return (
            "The sensors have no positions, so these alarms are those of a random layout. Give "
            "positions before you choose an access by them."
        )
    best = result.best
    sentences = [
        f"No stock design does clearly better than {best['scheme']} ({best['settings']}). "
        f"It delivers {percent(best['own_delivered'])} of the woken devices' messages."
    ]
    if best["lost_with_all_awake"] > 0:
        share = percent(best["lost_with_all_awake"])
        sentences.append(f"If a whole floor wakes at once, it loses {share} of them.")
    if best["own_delivered"] == 0:
        sentences = ["No stock design delivers any message."]
    if best["undetected"]:
        share = percent(best["undetected"])
        sentences.append(f"These figures leave out the {share} of alarms that wake no device.")
    return "\n".join(sentences)
