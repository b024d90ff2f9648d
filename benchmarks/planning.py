"""Miss rates and times of alarm planning, beside tuned ALOHA.

python benchmarks/planning.py DATA [--part accuracy|links|gateways|speed|large]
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

from motewise import RadioSettings, plan_alarms, read_sensors, score_plan
from motewise.alarm.plan.problem import Problem
from motewise.alarm.plan.search.planner import Planner
from motewise.alarm.plan.search.scenes import planning_scenes, scoring_sample
from motewise.alarm.plan.search.trial import Appraisal, PlanTrial
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.plan.slotted import plan_in_slots
from motewise.alarm.sites import load_radios, load_site
from motewise.network.model import Network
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
MEASURED = {"links_strasbourg": 2.5, "links_grenoble": 2}
PAPERS = {"radio": "collision", "ack": "shared"}
TIMED = [(60, "802.15.4", 1), (60, "802.15.4", 4), (60, "collision", 1), (60, "collision", 4)]
LARGE = [(10_000, "802.15.4", 1), (10_000, "collision", 4)]


def row(*cells):
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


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
        settings = PlanSettings(channels=channels, slots=slots, **PAPERS)
        plans = []
        for site in (disc(devices, run) for run in range(runs)):
            network = Network.around(site, settings.radio)
            problem = Problem(settings=settings, network=network, channels=channels, site=site)
            plans.append(plan_in_slots(problem))
        report(f"disc of {devices}, mean of {runs} layouts", plans)
    for name, reach in LAYOUTS.items():
        for channels in (4, 8):
            sensors = data / name / "sensors.csv"
            plan = plan_alarms(sensors, reach=reach, channels=channels, slots=1, **PAPERS)
            report(f"{name}, reach {reach} m", [plan])
    for name, settings in LOGS:
        log = data / name / "alarms.csv"
        plans = [plan_alarms(log=log, slots=1, refit=False, seed=s, **settings) for s in range(5)]
        misses = [plan.miss for plan in plans]
        report(f"{name}, later 40%, 5 seeds ({min(misses):.2g} to {max(misses):.2g})", plans)


def read_survey(folder):
    """The nodes, and each link's mean over channels."""
    nodes, links = (pd.read_csv(folder / f"{name}.csv") for name in ("sensors", "links"))
    return nodes, links.groupby(["source", "target"], as_index=False)["rssi"].mean()


def around(nodes, links, gateway):
    """The nodes that one of them hears, that one, and their links to it."""
    links = links[links["target"] == nodes["id"][gateway]]
    return nodes[nodes["id"].isin(links["source"])], nodes.loc[[gateway]], links


def links(data):
    heading(
        *("network", "channels", "slots", "ALOHA misses", "plan from links", "ratio"),
        *("plan from positions", "ratio", "its quoted range"),
    )
    for name, reach in MEASURED.items():
        nodes, survey = read_survey(data / name)
        places = nodes[["x", "y"]]
        middle = ((places - (places.min() + places.max()) / 2) ** 2).sum(axis=1).idxmin()
        sensors, gateway, measured = around(nodes, survey, middle)
        for channels, slots in [(1, 1), (2, 1), (4, 1), (1, 2), (2, 2)]:
            site = {"gateways": gateway, "reach": reach, "slots": slots}
            known = plan_alarms(sensors, links=measured, channels=channels, **site)
            blind = plan_alarms(sensors, channels=channels, **site)
            truth, aloha = (
                score_plan(sensors, blind.table, links=measured, **site),
                known.aloha_miss,
            )
            quoted = f"{blind.score.low:.2g} to {blind.score.high:.2g}"
            figures = aloha, known.miss, known.miss / aloha, truth.miss, truth.miss / aloha
            row(f"{name}, {len(sensors)} devices", channels, slots, *figures, quoted)


def first_slot(sensors, gateway, measured, reach, channels):
    """Misses over ALOHA's, of plans from links and from positions; and if the range held."""
    sensors = read_sensors(sensors)
    site = load_site(sensors, reach, None, None)
    known, blind = (
        load_radios(sensors, RadioSettings(), "802.15.4", gateway, links, None, None)
        for links in (measured, None)
    )
    truth, scenes = (
        Appraisal(site, PlanTrial(known, channels, 1, effort=0.3)),
        planning_scenes(site),
    )
    plans = [Planner(scenes, PlanTrial(one, channels, 1)).first for one in (known, blind)]
    misses = np.array([truth.miss(plan).miss for plan in plans])
    sample, _ = scoring_sample(site, 1.2e6, generator(0, "score"))
    bounds = [*PlanTrial(blind, channels, 1).in_buildings(sample, plans[1])]
    low, high = np.min(bounds), np.max(bounds)
    return *misses / truth.aloha_miss(truth.best_send_chance()), low <= misses[1] <= high


def gateways(data):
    """Every node as the gateway with one channel, and every fifth with more."""
    heading(
        *("network", "channels", "gateways", "from links: mean ratio", "worst", "over 0.55"),
        *("from positions: mean ratio", "worst", "over 1", "over 1.05", "outside its range"),
    )
    for name, reach in MEASURED.items():
        nodes, survey = read_survey(data / name)
        for channels, step in [(1, 1), (2, 5), (4, 5)]:
            cases = [
                first_slot(*around(nodes, survey, g), reach, channels) for g in nodes.index[::step]
            ]
            known, blind, held = np.array(cases).T
            figures = [np.exp(np.log(known).mean()), known.max(), (known > 0.55).sum()]
            figures += [np.exp(np.log(blind).mean()), blind.max(), (blind > 1).sum()]
            row(name, channels, len(cases), *figures, (blind > 1.05).sum(), (held == 0).sum())


def timed_command(folder, devices, radio, channels):
    """Seconds, peak megabytes and the result of one whole command."""
    sensors = folder / "sensors.csv"
    positions = np.sqrt(devices / 0.2) * generator(0, "square").random((devices, 2))
    pd.DataFrame(positions, columns=["x", "y"]).to_csv(sensors, index_label="id")
    command = f"-m motewise alarm plan --reach 3 --channels {channels} --radio {radio} --json"
    command = [sys.executable, *command.split(), "--sensors", sensors, "--out", folder / "plan.csv"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    facts = json.load(process.stdout)
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1024, facts


def speed(cases):
    heading("devices", "radio", "channels", "whole command, s", "peak MB", "miss", "ALOHA misses")
    with tempfile.TemporaryDirectory() as folder:
        for radio in ("802.15.4", "collision"):  # fills the compile cache
            timed_command(Path(folder), 20, radio, 2)
        for case in cases:
            seconds, megabytes, facts = timed_command(Path(folder), *case)
            row(*case, seconds, round(megabytes), facts["miss"], facts["aloha_miss"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of layouts, links and alarm logs")
    parts = {"speed": lambda _: speed(TIMED), "large": lambda _: speed(LARGE)}
    parts |= {"links": links, "gateways": gateways, "accuracy": accuracy}
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.part] if arguments.part else parts:
        parts[part](arguments.data)
