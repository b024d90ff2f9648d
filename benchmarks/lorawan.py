"""LoRaWAN alarm plans beside a random delay, on four simulated scenes; and the time to plan.

    python benchmarks/lorawan.py DATA           # DATA holds lorawan_sites/near and far
    python benchmarks/lorawan.py DATA --time    # on an idle machine

Plans are made from the chances that devices wake together. They and the tuned rivals are scored on
the same freshly drawn alarms. The search's constants were chosen on these scenes.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from lorawan_receiver import draw_alarms

from motewise import plan_alarms
from motewise.alarm.lorawan.rivals import random_delay
from motewise.alarm.plan.table import frames_of

# The site, the reach in metres, the spread of detection in ms, and the deadline in seconds.
SCENES = ("near", 20, 10, 1), ("near", 45, 10, 2), ("near", 45, 300, 2), ("far", 120, 10, 4)
RECEIVERS = {
    "8 demodulators, Goursaud": {},
    "16 demodulators": {"demodulators": 16},
    "Croce's matrix": {"interference": "croce"},
}
SAMPLES, ALARMS = 8, 100_000
"""A sample ends at 262,144 messages, so each figure rests on about two million."""


def plan_for(data, scene, radio, measured=True):
    name, reach, spread, deadline = scene
    folder = data / "lorawan_sites" / name
    return plan_alarms(
        folder / "sensors.csv",
        gateways=folder / "gateways.csv",
        links=folder / "links.csv" if measured else None,
        radio={"model": "lorawan", "detection_ms": spread, **radio},
        reach=reach,
        deadline=deadline,
    )


def beside_random_delay(plan, air):
    """The plan's and the rival's missed shares, their ratio, and that of their airtimes."""
    tuning = draw_alarms(plan.site, 3000, 1, "tuning")
    both = frames_of(plan.table, air), random_delay(air, tuning, air.network.radio.listen).frames
    totals = np.zeros((2, 2))
    for run in range(1, SAMPLES + 1):
        alarms, fresh = draw_alarms(plan.site, ALARMS, run, "benchmark"), replace(air, run=run)
        outcomes = (fresh.play(frames, alarms) for frames in both)
        totals += [(one.missed, one.airtime_ms.mean()) for one in outcomes]
    (mine, rival), (ratio, airtime) = totals[:, 0] / SAMPLES, totals[0] / totals[1]
    return {"plan": mine, "random delay": rival, "ratio": ratio, "airtime": airtime}


def with_spread(air, ms):
    network = air.network
    return replace(air, network=replace(network, radio=network.radio.replace(detection_ms=ms)))


def show(title, rows):
    table = pd.DataFrame(rows, ["{}, {} m, {} ms, {} s".format(*scene) for scene in SCENES])
    print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}", flush=True)
    if "ratio" in table:
        print(f"geometric mean of the ratios: {np.exp(np.log(table['ratio']).mean()):.2g}")


def compare(data):
    for receiver, radio in RECEIVERS.items():
        for listen in (True, False):
            plans = [plan_for(data, scene, radio | {"listen": listen}) for scene in SCENES]
            rows = [beside_random_delay(plan, plan.air) for plan in plans]
            show(receiver + ", with TR013" * listen, rows)
        if not radio:
            known = plans
    show("Every scheme's missed share", [plan.schemes["missed"].to_dict() for plan in known])
    by_spread = [
        {
            f"{ms} ms": beside_random_delay(plan, with_spread(plan.air, ms))["ratio"]
            for ms in (100, 300, 1000, 3000)
        }
        for plan in known
    ]
    show("The ratio of the same plans if the spread is really", by_spread)

    blind = [plan_for(data, scene, {}, measured=False) for scene in SCENES]
    for loss_db in (0, 6):
        rows = []
        for guess, plan in zip(blind, known, strict=True):
            network = plan.air.network
            links = network.links.assign(rssi=network.links["rssi"] - loss_db)
            air = replace(plan.air, network=replace(network, links=links))
            rows.append(beside_random_delay(guess, air))
        show(f"From positions alone, on the site's links less {loss_db} dB", rows)


def large_site(devices=10_000, columns=5, rows=4, cell=500.0):
    """A gateway in each cell, with links by the near and far sites' law."""
    rng = np.random.default_rng(0)
    places = rng.random((devices, 2)) * [columns * cell, rows * cell]
    masts = (np.indices((columns, rows)).reshape(2, -1).T + 0.5) * cell
    sensors, gateways = (
        pd.DataFrame(points, columns=["x", "y"]).assign(
            id=[f"{kind}{n}" for n in range(len(points))]
        )
        for kind, points in (("d", places), ("g", masts))
    )
    metres = np.maximum(np.linalg.norm(places[:, None] - masts, axis=2), 1)
    rssi = 14 - 47 - 33 * np.log10(metres) + 7 * rng.standard_normal(metres.shape)
    links = pd.DataFrame(rssi, pd.Index(sensors["id"], name="source"), gateways["id"])
    links = links.rename_axis(columns="target").stack().rename("rssi").reset_index()
    return sensors, {"gateways": gateways, "links": links[links["rssi"] > -140]}


def timings(data):
    def timed(title, job):
        wall, cpu = time.perf_counter(), time.process_time()
        missed = job().schemes["missed"]
        print(
            f"{title}: {time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of "
            f"CPU); the plan misses {missed['planned']:.2g}, a random delay "
            f"{missed['random-delay']:.2g}",
            flush=True,
        )

    timed("first call, with any compiling", lambda: plan_for(data, SCENES[0], {}))
    for scene in SCENES:
        timed(f"200 devices, {scene}", lambda scene=scene: plan_for(data, scene, {}))
    sensors, tables = large_site()
    for deadline in (2, 10):
        timed(
            f"10,000 devices on 20 gateways, deadline {deadline} s",
            lambda deadline=deadline: plan_alarms(
                sensors, radio="lorawan", reach=45, deadline=deadline, **tables
            ),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--time", action="store_true", help="time planning, with its scoring")
    given = parser.parse_args()
    (timings if given.time else compare)(given.data)
