"""How right `FusionCenter.predict` is where there is no sensor, found by leaving sensors out.

Usage: python benchmarks/map_accuracy.py DATA_FOLDER
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import motewise

SERIES = ("intel_lab", "molene_temperature", "beijing_pm25", "irish_wind")
SNAPSHOTS = ("sic97_rainfall", "meuse_zinc")
FOLDS, HISTORY, ROUNDS, DRAWS = 5, 144, 96, 20


def folds(sensors, kind):
    """Scattered fifths of the sensors, or wedges around their middle, which lie farther out."""
    if kind == "scattered":
        order = np.random.default_rng(0).permutation(len(sensors))
    else:
        offsets = sensors[["x", "y"]] - sensors[["x", "y"]].mean()
        order = np.argsort(np.arctan2(offsets["y"], offsets["x"]).to_numpy())
    return np.array_split(order, FOLDS)


def series(folder, kind, budget):
    sensors = motewise.read_sensors(folder / "sensors.csv")
    readings = motewise.read_readings(folder / "readings.csv", sensors)
    for fold in folds(sensors, kind):
        hidden, kept = sensors.iloc[fold], sensors.drop(sensors.index[fold])
        center = motewise.FusionCenter(kept, readings[kept["id"]][:HISTORY])
        for index, (time, row) in enumerate(readings[HISTORY : HISTORY + ROUNDS].iterrows()):
            center.tell(time, row[center.ask(time, budget)])
            if index % 5 == 0:
                yield center.predict(hidden[["x", "y"]]).assign(truth=row[hidden["id"]].to_numpy())


def snapshot(folder, count):
    table = pd.read_csv(folder / "snapshot.csv")
    for seed in range(DRAWS):
        kept = table.sample(count, random_state=seed)
        center = motewise.FusionCenter(kept[["id", "x", "y"]])
        center.tell(pd.Timestamp(0), kept.set_index("id")["value"])
        hidden = table.drop(kept.index)
        yield center.predict(hidden[["x", "y"]]).assign(truth=hidden["value"])


def score(parts):
    table = pd.concat(parts).dropna()
    return {
        "rmse": np.sqrt(((table["mean"] - table["truth"]) ** 2).mean()),
        "coverage": table["truth"].between(table["low"], table["high"]).mean(),
        "width": (table["high"] - table["low"]).mean(),
    }


def main(data):
    rows = {}
    for name in SERIES:
        for kind, budget in (("scattered", "100%"), ("scattered", "20%"), ("wedge", "100%")):
            rows[name, f"{kind}, {budget} read"] = score(series(data / name, kind, budget))
    for name in SNAPSHOTS:
        for count in (6, 12, 30, 100):
            rows[name, f"{count} sensors"] = score(snapshot(data / name, count))
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(Path(sys.argv[1]))
