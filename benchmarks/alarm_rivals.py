"""A plan beside TSCH and TDMA: slots until a device's own message, at the 99th percentile.

    python benchmarks/alarm_rivals.py DATA_FOLDER

One receiver, collisions only, and every slot a shared cell, which is far more than TSCH ships
with. `best_window` gets an unfair edge:
it is the best of a fine sweep on the scored alarms themselves.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import motewise
from motewise.alarm.inputs import load_network
from motewise.alarm.simulate.world import World
from motewise.plant.access.base import Hardware
from motewise.plant.access.tsch import fixed_window
from motewise.plant.bursts import NO_TURNS, draw_bursts
from motewise.plant.compare import PlantComparison

CASES = (
    ("layout_intel_lab", 5),
    ("layout_iotlab_lille", 1.5),
    ("layout_iotlab_grenoble", 2),
    ("layout_iotlab_grenoble", 6),
)
ALARMS = 5000


def slots_p99(own_ms: np.ndarray, slot_ms: float) -> float:
    """Whole slots, without the wait for the first to begin."""
    return float(np.percentile(np.floor(own_ms / slot_ms), 99, method="inverted_cdf"))


def best_window(sensors: pd.DataFrame, result: PlantComparison, tuned: float) -> float:
    settings, alarms = result.settings, result.runs[0].alarms
    network = load_network(settings.alarm, sensors)
    world = World(network.settings, network.layout, every_message=True)
    hardware = Hardware(world, settings)
    bursts = draw_bursts(world, settings.alarm.alarms, 1000 * alarms["seconds"].to_numpy())
    windows = np.unique(np.geomspace(0.15 * tuned, 0.6 * tuned, 12).astype(int))
    rules = [
        fixed_window(hardware, int(window), at_once, False)
        for window in windows
        for at_once in (True, False)
    ]
    slot_ms = settings.mac.slot_ms
    return min(slots_p99(rule.play(bursts, NO_TURNS).arrivals, slot_ms) for rule in rules)


def main(folder: str) -> None:
    logging.getLogger("motewise").setLevel(logging.ERROR)
    silence = pd.DataFrame(index=pd.date_range("2025-01-01", periods=2))
    rows = []
    for name, reach in CASES:
        sensors = motewise.read_sensors(Path(folder) / name / "sensors.csv")
        result = motewise.simulate_plant(
            sensors,
            schemes="planned,tsch,tdma",
            policy=silence,
            radio="collision",
            channels=1,
            tsch={"slotframe": 1, "max_be": 7, "retries": None},
            reach=reach,
            mac={"alarms": ALARMS},
        )
        slot_ms = result.settings.mac.slot_ms
        row = {run.summary["scheme"]: slots_p99(run.own_ms, slot_ms) for run in result.runs}
        row["best_window"] = best_window(sensors, result, row["tsch-tuned"])
        woken = result.runs[0].alarms["woken"].mean()
        rows.append({"layout": name, "reach": reach, "woken": round(woken, 1)} | row)
    table = pd.DataFrame(rows)
    print(table.to_string(index=False))
    for rival in ("tsch", "tsch-tuned", "best_window"):
        ratio = np.exp(np.log(table["planned"] / table[rival]).mean())
        print(f"The plan takes {ratio:.2f} of {rival}'s time, as a geometric mean.")


if __name__ == "__main__":
    main(*sys.argv[1:])
