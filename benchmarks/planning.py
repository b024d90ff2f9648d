"""Miss rates and times of alarm planning, beside tuned ALOHA.

python benchmarks/planning.py DATA [--part accuracy|speed]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from motewise import plan_alarms
from motewise.alarm.plan.design import plan_from_site
from motewise.alarm.plan.settings import PlanSettings
from motewise.network.site import disc_site
from motewise.streams import generator

DISCS = [
    (10, 4, 1, 16),
    (60, 4, 1, 16),
    (60, 5, 1, 16),
    (60, 16, 1, 8),
    (60, 4, 2, 8),
    (60, 4, 3, 8),
]
LAYOUTS = {"layout_intel_lab": 5, "layout_iotlab_grenoble": 2, "layout_iotlab_lille": 1.5}
LOGS = [
    ("alarms_wind_turbines", {"channels": 2}),
    ("alarms_wind_turbines", {"channels": 4}),
    ("alarms_tep_simulated", {"channels": 2, "window": 300, "group": "run"}),
    ("alarms_tep_simulated", {"channels": 4, "window": 300, "group": "run"}),
]
TIMED = [(60, 4, 1), (60, 4, 2), (60, 4, 3), (10_000, 16, 1), (10_000, 16, 2)]


def row(*cells):
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells), "|")


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def disc(devices, run):
    return disc_site(devices, generator(0, "benchmark", run))


def accuracy(data):
    heading("network", "channels", "slots", "plan misses", "ALOHA misses", "ratio")

    def report(name, plans):
        miss, aloha = np.mean([(plan.miss, plan.aloha_miss) for plan in plans], axis=0)
        row(name, plans[0].channels, plans[0].slots, miss, aloha, miss / aloha)

    for devices, channels, slots, runs in DISCS:
        settings = PlanSettings(channels=channels, slots=slots)
        ids = [str(device) for device in range(devices)]
        plans = [plan_from_site(disc(devices, run), ids, settings) for run in range(runs)]
        report(f"disc of {devices}, mean of {runs} layouts", plans)
    for name, reach in LAYOUTS.items():
        for channels in (4, 8):
            plan = plan_alarms(data / name / "sensors.csv", reach=reach, channels=channels, slots=1)
            report(f"{name}, reach {reach} m", [plan])
    for name, settings in LOGS:
        log = data / name / "alarms.csv"
        plans = [plan_alarms(log=log, slots=1, refit=False, seed=s, **settings) for s in range(5)]
        misses = [plan.miss for plan in plans]
        report(f"{name}, later 40%, 5 seeds ({min(misses):.2g} to {max(misses):.2g})", plans)


def timed_command(folder, devices, channels, slots):
    """Seconds, peak megabytes and the result of one whole command."""
    sensors = folder / "sensors.csv"
    positions = np.sqrt(devices / 0.2) * generator(0, "square").random((devices, 2))
    pd.DataFrame(positions, columns=["x", "y"]).to_csv(sensors, index_label="id")
    command = f"-m motewise alarm plan --reach 3 --channels {channels} --slots {slots} --json"
    command = [sys.executable, *command.split(), "--sensors", sensors, "--out", folder / "plan.csv"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    facts = json.load(process.stdout)
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1024, facts


def speed():
    heading("devices", "channels", "slots", "whole command, s", "peak MB", "miss", "ALOHA misses")
    with tempfile.TemporaryDirectory() as folder:
        timed_command(Path(folder), 10, 2, 2)  # fills the compile cache
        timed_command(Path(folder), 60, 4, 3)
        for case in TIMED:
            seconds, megabytes, facts = timed_command(Path(folder), *case)
            row(*case, seconds, round(megabytes), facts["miss"], facts["aloha_miss"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of layouts and alarm logs")
    parser.add_argument("--part", choices=["accuracy", "speed"])
    arguments = parser.parse_args()
    if arguments.part != "accuracy":
        speed()
    if arguments.part != "speed":
        accuracy(arguments.data)
