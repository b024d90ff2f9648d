"""The fusion center without positions, its forecasts and its drift flag, with a fifth polled.

    python benchmarks/fusion_conditions.py DATA

The sets and their splits are those of fusion_accuracy.py. A forecast is made after every fifth
round, and is scored by the share of the later readings that lie in its 95% intervals. In each
of five trials, one sensor drifts over the first 400 later rounds, and is looked at in the last.
The drift is 1 or 3 standard deviations of its series.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from fusion_accuracy import is_long, load, score_center

from motewise import FusionCenter

HORIZONS = (1, 6, 24, 72)
DRIFTS, TRIALS, DRIFT_ROUNDS = (1, 3), 5, 400


def forecast_coverage(center, rounds, polls):
    inside = {steps: [] for steps in HORIZONS}
    for row, (time, readings) in enumerate(rounds.iterrows()):
        center.tell(time, readings[center.ask(time, polls, readings.dropna().index)])
        for steps in HORIZONS if row % 5 == 0 else ():
            if row + steps < len(rounds):
                truth, ahead = rounds.iloc[row + steps], center.estimate(rounds.index[row + steps])
                inside[steps].extend(truth.between(ahead["low"], ahead["high"])[truth.notna()])
    return [np.mean(hits) for hits in inside.values()]


def drifts_found(center, history, later, polls, size):
    """How many drifts end up flagged, and the share of the other sensors flagged as drifting."""
    rounds, found, others = later[:DRIFT_ROUNDS], 0, []
    deviations, names = pd.concat([history, later]).std(), rounds[-5:].dropna(axis=1).columns
    for trial, name in enumerate(np.random.default_rng(size).choice(names, TRIALS, replace=False)):
        ramp = np.linspace(0, (-1) ** trial * size * deviations[name], len(rounds))
        twin = center.copy()
        score_center(lambda c=twin: c, rounds.assign(**{name: rounds[name] + ramp}), polls)
        found += twin.flags().loc[name, ["drift", "wild"]].any()
        others.append(twin.flags()["drift"].drop(name).mean())
    return f"{found} of {TRIALS}; {np.mean(others):.1%}"


def table_row(folder):
    sensors, history, later, _, polls = load(folder)
    placed, unplaced = (FusionCenter(table, history) for table in (sensors, sensors[["id"]]))
    errors = [score_center(lambda c=c: c, later, polls)[0] for c in (placed.copy(), unplaced)]
    drifts = " | ".join(drifts_found(placed, history, later, polls, size) for size in DRIFTS)
    shares = " | ".join(f"{share:.0%}" for share in forecast_coverage(placed, later, polls))
    return f"| {folder.name} | {errors[1] / errors[0]:.3f} | {shares} | {drifts} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    files = sorted(parser.parse_args().data.glob("*/readings.csv"))
    ahead = " | ".join(f"{steps} ahead" for steps in HORIZONS)
    drifts = " | ".join(f"drift of {size}: found; others named" for size in DRIFTS)
    print(f"| set | RMSE without positions, over that with | {ahead} | {drifts} |\n{'|---' * 8}|")
    for file in files:
        if not is_long(file):
            print(table_row(file.parent), flush=True)


if __name__ == "__main__":
    main()
