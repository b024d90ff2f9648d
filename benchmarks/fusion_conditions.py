"""The fusion center without positions, and its forecasts, with a fifth of the sensors polled.

    python benchmarks/fusion_conditions.py DATA

The sets and their splits are those of fusion_accuracy.py. A forecast is made after every fifth
round, and is scored by the share of the later readings that lie in its 95% intervals.
"""

import argparse
from pathlib import Path

import numpy as np
from fusion_accuracy import is_long, load, score_center

from motewise import FusionCenter

HORIZONS = (1, 6, 24, 72)


def forecast_coverage(center, rounds, polls):
    inside = {steps: [] for steps in HORIZONS}
    for row, (time, readings) in enumerate(rounds.iterrows()):
        center.tell(time, readings[center.ask(time, polls, readings.dropna().index)])
        for steps in HORIZONS if row % 5 == 0 else ():
            if row + steps < len(rounds):
                truth, ahead = rounds.iloc[row + steps], center.estimate(rounds.index[row + steps])
                inside[steps].extend(truth.between(ahead["low"], ahead["high"])[truth.notna()])
    return [np.mean(hits) for hits in inside.values()]


def table_row(folder):
    sensors, history, later, _, polls = load(folder)
    placed, unplaced = (FusionCenter(table, history) for table in (sensors, sensors[["id"]]))
    errors = [score_center(lambda c=c: c, later, polls)[0] for c in (placed.copy(), unplaced)]
    shares = " | ".join(f"{share:.0%}" for share in forecast_coverage(placed, later, polls))
    return f"| {folder.name} | {errors[1] / errors[0]:.3f} | {shares} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    files = sorted(parser.parse_args().data.glob("*/readings.csv"))
    ahead = " | ".join(f"{steps} ahead" for steps in HORIZONS)
    print(f"| set | RMSE without positions, over that with | {ahead} |\n{'|---' * 6}|")
    for file in files:
        if not is_long(file):
            print(table_row(file.parent), flush=True)


if __name__ == "__main__":
    main()
