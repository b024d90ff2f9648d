"""Reporting on change, beside the plain deadband with as many messages.

    python benchmarks/on_change.py DATA [--other] [--loss] [--no-positions] [--peer]
    python benchmarks/on_change.py --readings FILE...
    python benchmarks/on_change.py --speed

The first 60% of each series is history, and at most 2,000 more rounds are scored, at a budget of
20%. A ratio is an RMSE over that of the plain deadband. `--other` scores five more quantities, and
`--readings` any files. `--loss` loses one report in twenty. `--peer` adds a table that is never
retuned, and statsmodels' dynamic factor model on its reports.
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
from motewise.sensing.fusion.send_on_delta.predictor import REPORT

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


def coverage_with_loss(result):
    """The share of the readings that did not arrive and lie in their intervals; fixed table."""
    recording, random = result.recording, np.random.default_rng(0)
    ((name, devices),) = result.design.fleet(recording).items()
    (past, later), truth, ids = recording.times, recording.truth, recording.later.columns
    played = devices.play(later, truth, devices.after(past, recording.history))
    center, inside = recording.fit(result.settings.center), []
    center.set_reporting({name: devices})
    arrived = played.sent & (random.random(truth.shape) >= LOSS)
    for number, (moment, row) in enumerate(recording.later.iterrows()):
        heard = arrived[number]
        center.tell(moment, row[heard | row.isna()])
        if devices.predictor:
            reports = [REPORT.pack(*one) for one in played.reports[number, heard].astype(int)]
            center.tell_reports(moment, dict(zip(ids[heard], reports, strict=True)))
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


def score(sensors, readings, args):
    def replay(sensors, method):
        given = {"method": method, "rounds": ROUNDS, "curve_rounds": 0}
        return motewise.replay_history(sensors, readings, **given)

    row, count = {}, readings.shape[1]
    for name, method in (("stock", "on-change"), ("predictor", "predictor")):
        result = replay(sensors, method)
        row[name, "ratio"], row[name, "coverage"] = ratio(result), result.coverage
        row[name, "sent"] = result.messages_per_round / count
        if args.loss and not result.design.clocks:
            row[name, "with loss"] = coverage_with_loss(result)
    if args.peer:
        fixed = motewise.schedule_reports(sensors, readings, rounds=ROUNDS)
        row["fixed table", "ratio"] = ratio(fixed)
        row["fixed table", "sent"] = fixed.messages_per_round / count
        row["dynamic factor", "ratio"] = peer_ratio(fixed)
    if args.no_positions:
        row["no positions", "ratio"] = ratio(replay(None, "on-change"))
    return row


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
    parser.add_argument("--readings", type=Path, nargs="+", default=[])
    for flag in ("--other", "--loss", "--no-positions", "--peer", "--speed"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    for count in (50, 500, 5000) if args.speed else ():
        print(
            "{:,} sensors: {:.2f} ms on change, {:.2f} ms polled".format(count, *time_rounds(count))
        )
    chosen = [(path.stem, None, motewise.read_readings(path)) for path in args.readings]
    if args.data:
        chosen += every_series(args.data, OTHER_SERIES if args.other else SERIES)
    if rows := {name: score(sensors, readings, args) for name, sensors, readings in chosen}:
        table = pd.DataFrame(rows).T
        table.loc["geometric mean"] = gmean(table, nan_policy="omit")
        print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
