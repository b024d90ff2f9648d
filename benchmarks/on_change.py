"""Reporting on change, beside the plain deadband with as many messages.

    python benchmarks/on_change.py DATA [--other] [--peer]
    python benchmarks/on_change.py --speed

The first 60% of each series is history, and at most 2,000 more rounds are scored, at a budget of
20%. A ratio is an RMSE over that of the plain deadband. `--other` scores five more quantities,
which the estimator was not developed on, and `--peer` adds statsmodels' dynamic factor model.
`--speed` times a round of `tell` and `estimate` with deadbands, beside one of polling.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import gmean

import motewise

ROUNDS, LOSS = 2000, 0.05
ALONE = ("beijing_pm25", "intel_lab", "intel_lab_30s", "irish_wind", "molene_temperature")
SERIES = dict.fromkeys(ALONE, ("value",)) | {
    "keti_offices": ("temperature", "humidity", "co2"),
    "uci_house": ("temperature", "humidity"),
    "beijing_multisite": ("no2", "o3"),
}
OTHER_SERIES = {"keti_offices": ("light",), "beijing_multisite": ("pm25", "pm10", "so2", "co")}
LEFT_OUT = ("r419", "r511")  # one is faulty, and the other short


def every_series(data, chosen):
    for folder, names in chosen.items():
        sensors = motewise.read_sensors(data / folder / "sensors.csv")
        quantities = motewise.read_quantities(data / folder / "readings.csv", sensors)
        sensors = sensors[~sensors["id"].isin(LEFT_OUT)]
        for name in names:
            yield (
                f"{folder} {name}".removesuffix(" value"),
                sensors,
                quantities[name][sensors["id"]],
            )


def ratio(result):
    return result.rmse / result.quantities["deadband_rmse"].iloc[0]


def coverage_with_loss(sensors, schedule):
    """The share of the readings that did not arrive and lie in their intervals."""
    history, later = schedule.recording.past, schedule.recording.later
    rules = schedule.intervals[["id", "deadband", "heartbeat"]]
    center, inside = motewise.FusionCenter(sensors.merge(rules), history), []
    arrived = schedule.sent & (np.random.default_rng(0).random(later.shape) >= LOSS)
    for (moment, row), heard in zip(later.iterrows(), arrived.to_numpy(), strict=True):
        center.tell(moment, row[heard | row.isna()])
        guess = center.estimate()
        inside.extend(row.between(guess["low"], guess["high"])[row.notna() & ~heard])
    return np.mean(inside)


def peer_ratio(schedule):
    """The peer gets the same reports, and its estimates are kept within the bands."""
    from fusion_peers import dynamic_factor_filter, rmse

    history, later = schedule.recording.past, schedule.recording.later
    reports, band = later.where(schedule.sent), schedule.intervals["deadband"].to_numpy()
    held = pd.concat([history, reports]).ffill().to_numpy()[len(history) :]
    with warnings.catch_warnings(action="ignore"):
        found = dynamic_factor_filter(history.to_numpy(), reports.to_numpy())
    error = rmse(found.clip(held - band, held + band), later.to_numpy())
    return error / schedule.quantities["deadband_rmse"].iloc[0]


def score(sensors, readings, with_peer):
    def replay(sensors, method, retune=False):
        given = {"method": method, "rounds": ROUNDS, "curve_rounds": 0, "retune": retune}
        return motewise.replay_history(sensors, readings, **given)

    predictor, retuned = replay(sensors, "predictor"), replay(sensors, "on-change", retune=True)
    stock = motewise.schedule_reports(sensors, readings, rounds=ROUNDS)
    row = {
        "sent": stock.messages_per_round / len(sensors),
        "stock": ratio(stock),
        "no positions": ratio(replay(None, "on-change") if "x" in sensors else stock),
        "retuned": ratio(retuned),
        "its sent": retuned.messages_per_round / len(sensors),
        "predictor": ratio(predictor),
        "coverage": stock.coverage,
        "predictor's": predictor.coverage,
        "with loss": coverage_with_loss(sensors, stock),
    }
    return row | ({"dynamic factor": peer_ratio(stock)} if with_peer else {})


def time_rounds(count, history=200, rounds=40):
    """Milliseconds a round with deadbands, and with polls."""
    random, ids = np.random.default_rng(0), [f"s{i}" for i in range(count)]
    places = random.uniform(0, 10 * count**0.5, (count, 2))
    patterns = np.cos(random.normal(0, 0.03, (20, 2)) @ places.T + random.uniform(0, 7, (20, 1)))
    steps = random.normal(size=(history + rounds, 20)) @ patterns / 3
    values = 20 + lfilter([0.1], [1, -0.98], steps + random.normal(size=steps.shape), axis=0)
    readings = pd.DataFrame(values, pd.date_range("2025", periods=len(values), freq="10min"), ids)
    sensors, took = pd.DataFrame({"id": ids, "x": places[:, 0], "y": places[:, 1]}), []
    for table in (sensors.assign(deadband=0.25), sensors):
        center, last = motewise.FusionCenter(table, readings[:history]), values[history - 1].copy()
        names, spans = np.array(ids, object), []
        for moment, row in zip(readings.index[history:], values[history:], strict=True):
            due, start = np.abs(row - last) >= 0.25, time.process_time()
            if table is sensors:
                due = readings.columns.get_indexer(center.ask(moment, "20%"))
            center.tell(moment, dict(zip(names[due], row[due].tolist(), strict=True)))
            center.estimate()
            spans.append(time.process_time() - start)
            last[due] = row[due]
        took.append(1000 * np.mean(spans[1:]))
    return took


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?")
    for flag in ("--other", "--peer", "--speed"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    for count in (50, 500, 5000) if args.speed else ():
        print(
            "{:,} sensors: {:.2f} ms on change, {:.2f} ms polled".format(count, *time_rounds(count))
        )
    if args.data:
        chosen = every_series(args.data, OTHER_SERIES if args.other else SERIES)
        rows = {name: score(sensors, readings, args.peer) for name, sensors, readings in chosen}
        table = pd.DataFrame(rows).T
        table.loc["geometric mean"] = gmean(table)
        print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
