"""Reporting on change, beside the plain deadband with as many messages.

    python benchmarks/on_change.py DATA [perfect] [loss] [finer] [rounded] [other] [ack]
    python benchmarks/on_change.py --readings FILE...
    python benchmarks/on_change.py --speed

The first 60% of each series is history, and at most 2,000 more rounds are scored, at a budget of
20%. A ratio is an RMSE over that of the plain deadband. By default the first four tables are made.

    perfect  the twelve series on a link that loses nothing, beside three simple rivals
    loss     the same with one report in ten lost, which the plain deadband loses too
    finer    devices that sample several times a round, under a table made from the rounds alone
    rounded  readings rounded to 0.1 degrees and 1%
    other    five rougher quantities on a perfect link
    ack      as loss, but every device learns of a lost report and sends again

`--readings` makes the first table for any files. `--speed` times a round of `tell` and `estimate`
with deadbands, beside one of polling.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import on_change_rivals as rivals
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import gmean

import motewise

ROUNDS, LOSS = 2000, 0.1
TABLES = ("perfect", "loss", "finer", "rounded", "other", "ack")
ALONE = ("beijing_pm25", "intel_lab", "intel_lab_30s", "irish_wind", "molene_temperature")
SERIES = dict.fromkeys(ALONE, ("value",)) | {
    "keti_offices": ("temperature", "humidity", "co2"),
    "uci_house": ("temperature", "humidity"),
    "beijing_multisite": ("no2", "o3"),
}
OTHER_SERIES = {"keti_offices": ("light",), "beijing_multisite": ("pm25", "pm10", "so2", "co")}
LEFT_OUT = ("r419", "r511")  # one is faulty, and the other short
RIVALS = {
    "deadband, regression": rivals.deadband_with_regression,
    "trend, regression": rivals.trend_with_regression,
    "swinging door": rivals.swinging_door,
}
SAMPLES_A_ROUND = {
    "intel_lab_30s": 10,
    "keti_offices temperature": 3,
    "keti_offices co2": 3,
    "uci_house temperature": 3,
    "uci_house humidity": 5,
}
# The rounds kept, the decimals, and the budget. Humidity changes by 1% too seldom to use up 20%.
HELD_OUT = {
    "intel_lab_30s": (10, 1, 0.2),
    "uci_house temperature": (1, 1, 0.2),
    "uci_house humidity": (1, 0, 0.1),
}
TUNED_ON = {"keti_offices temperature": (1, 1, 0.12), "keti_offices humidity": (1, 0, 0.05)}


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


def both_methods(sensors, readings, **settings):
    row, given = {}, {"rounds": ROUNDS, "curve_rounds": 0} | settings
    for name, method in (("stock", "on-change"), ("predictor", "predictor")):
        result = motewise.replay_history(sensors, readings, method=method, **given)
        row[name, "ratio"], row[name, "coverage"] = ratio(result), result.coverage
        row[name, "sent"] = result.messages_per_round / readings.shape[1]
    return row


def beside_rivals(sensors, readings):
    row, cut = both_methods(sensors, readings), int(0.6 * len(readings))
    readings = readings[: cut + ROUNDS]
    for name, rival in RIVALS.items():
        like = "stock" if name.startswith("deadband") else "predictor"
        error, sent = rival(readings, cut, row[like, "sent"] * readings[cut:].size)
        row[name, "ratio"] = error / rivals.plain_deadband(readings.to_numpy(), cut, sent)
    return row


def free_running(sensors, fine, samples):
    """Devices follow the exported table at every sample, and the center hears each at its time."""
    rounds = fine[::samples]
    schedule = motewise.schedule_reports(sensors, rounds, rounds=ROUNDS // samples)
    table, cut = schedule.intervals, (schedule.history_rounds - 1) * samples + 1
    center = motewise.FusionCenter(sensors, rounds[: schedule.history_rounds])
    center.set_reporting(table)
    band, beat, least = (table[c].to_numpy() for c in ("deadband", "heartbeat", "least_interval"))
    later, last = fine[cut : cut + samples * schedule.scored_rounds], fine[:cut][::samples].ffill()
    last, then = last.to_numpy()[-1].copy(), np.full(len(band), fine.index[cut - 1].timestamp())
    sent, guesses = np.zeros(later.shape, bool), []
    for due, (moment, row) in zip(sent, later.iterrows(), strict=True):
        waited, values = moment.timestamp() - then, row.to_numpy()
        moved = ~(np.abs(values - last) < band - 1e-9) & (waited >= least)
        due[:] = np.isfinite(values) & (moved | (waited >= beat))
        last[due], then[due] = values[due], moment.timestamp()
        center.tell(moment, row[due | np.isnan(values)])
        guesses.append(center.estimate().to_numpy())
    (mean, low, high), truth = np.transpose(guesses, (2, 0, 1)), later.to_numpy()
    rival = rivals.plain_deadband(fine[: cut + len(later)].to_numpy(), cut, sent.sum())
    return {
        "ratio": rivals.rmse(mean, truth, sent) / rival,
        "coverage": ((low <= truth) & (truth <= high))[~sent & np.isfinite(truth)].mean(),
        "sent over promised": sent.sum() * samples / len(later) / schedule.messages_per_round,
    }


def rounded(sensors, readings, stride, decimals, budget):
    return both_methods(sensors, readings[::stride].round(decimals), budget=budget)


def show(title, rows):
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = gmean(table, nan_policy="omit")
    print(f"{title}\n{table.to_string(float_format='{:.3f}'.format)}\n", flush=True)


def make_table(name, data):
    every = every_series(data, OTHER_SERIES if name == "other" else SERIES)
    series = {title: (sensors, readings) for title, sensors, readings in every}
    if name in ("perfect", "other"):
        show(name, {title: beside_rivals(*one) for title, one in series.items()})
    elif name in ("loss", "ack"):
        link = {"loss": LOSS, "ack": name == "ack"}
        show(name, {title: both_methods(*one, **link) for title, one in series.items()})
    elif name == "finer":
        show(name, {title: free_running(*series[title], k) for title, k in SAMPLES_A_ROUND.items()})
    else:
        for part, cases in (("held out", HELD_OUT), ("tuned on", TUNED_ON)):
            show(f"{name}, {part}", {t: rounded(*series[t], *how) for t, how in cases.items()})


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
    parser.add_argument("tables", nargs="*", default=TABLES[:4])
    parser.add_argument("--readings", type=Path, nargs="+", default=[])
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    if strange := {*args.tables} - {*TABLES}:
        parser.error(f"there is no table {strange.pop()}; choose from {', '.join(TABLES)}")
    for count in (50, 500, 5000) if args.speed else ():
        print(
            "{:,} sensors: {:.2f} ms on change, {:.2f} ms polled".format(count, *time_rounds(count))
        )
    if args.readings:
        show(
            "files", {p.stem: beside_rivals(None, motewise.read_readings(p)) for p in args.readings}
        )
    for name in args.tables if args.data else ():
        make_table(name, args.data)


if __name__ == "__main__":
    main()
