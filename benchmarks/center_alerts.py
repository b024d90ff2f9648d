"""Alerts from 20% of the readings, with polls that favour the limits and polls that do not.

Each sensor's high limit is the 90th percentile of its scored rounds, so that all have excursions.
Usage: python benchmarks/center_alerts.py DATA_FOLDER
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import motewise
from motewise.sensing.limits.scoring import score_alerts

SERIES = {
    "intel_lab": None,
    "molene_temperature": None,
    "beijing_pm25": None,
    "keti_offices": "co2",
    "uci_house": "humidity",
}
MOST_HISTORY, MOST_ROUNDS = 1500, 500


def alerts(fitted, later, high, favoured):
    """Without favour, a twin that knows no limits chooses the polls."""
    center = fitted.copy()
    center.set_limits({name: (None, limit) for name, limit in high.dropna().items()})
    chooser, active, means = center if favoured else fitted.copy(), [], []
    for time, row in later.iterrows():
        polled = row[chooser.ask(time)]
        for one in {center, chooser}:
            one.tell(time, polled)
        active.append(center.alerts()["active"])
        means.append(center.estimate()["mean"])
    truth, limits = later.to_numpy(), high.fillna(np.inf).to_numpy()
    score = score_alerts(truth, np.array(active), np.full(len(high), -np.inf), limits)
    return score._asdict() | {"rmse": np.sqrt(np.nanmean((np.array(means) - truth) ** 2))}


def cases(data):
    for name, quantity in SERIES.items():
        sensors = motewise.read_sensors(data / name / "sensors.csv")
        read = motewise.ReadOptions(quantity=quantity)
        readings = motewise.read_readings(data / name / "readings.csv", sensors, read)
        split = min(int(0.6 * len(readings)), MOST_HISTORY)
        later = readings[split : split + MOST_ROUNDS]
        yield name, motewise.FusionCenter(sensors, readings[:split]), later, later.quantile(0.9)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    rows = {
        (name, polls): alerts(*case, polls == "favour the limits")
        for name, *case in cases(Path(sys.argv[1]))
        for polls in ("ignore the limits", "favour the limits")
    }
    print(pd.DataFrame(rows).T.round(2).to_string())
