"""Gap filling beside interpolation and scikit-learn's imputers.

    python benchmarks/fill.py DATA [--aqi] [--only NAME ...]
    python benchmarks/fill.py --scale SENSORS ROUNDS

Each network loses a tenth of its readings: as single cells, as runs, as whole rounds, and as all
three. The best peer is chosen for each case afterwards, first among linear interpolation and the
imputers, and then with monotone cubic interpolation too. At most 1,500 rounds are used. Where there
are several quantities, all lose the same cells, as they would with a lost packet.
`--aqi` scores the public AQI-36 benchmark instead, and `--scale` times a simulated network.
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

import motewise

SHARE, ROUNDS, KINDS = 0.1, 1500, ("cells", "runs", "rounds")
NETWORKS = {
    "intel_lab": None,
    "intel_lab_30s": None,
    "molene_temperature": None,
    "irish_wind": None,
    "keti_offices": ["temperature", "humidity", "co2"],
    "uci_house": None,
    "beijing_multisite": ["no2", "o3"],
}


def load(folder, names, rounds=ROUNDS):
    quantities = motewise.read_quantities(folder / "readings.csv")
    faulty = ["r419"]  # its noise would outweigh every other room
    return {
        name: quantities[name].iloc[:rounds].drop(columns=faulty, errors="ignore")
        for name in names or quantities
    }


def hide(shape, kind, random, share=SHARE):
    if kind == "mixed":
        return np.any([hide(shape, each, random, share / 3) for each in KINDS], axis=0)
    hidden, (rounds, sensors) = random.random(shape) < share * (kind == "cells"), shape
    while hidden.mean() < share and kind != "cells":
        length = random.integers(*((6, min(48, rounds // 8)) if kind == "runs" else (1, 5)))
        start = random.integers(rounds - length)
        hidden[start : start + length, random.integers(sensors) if kind == "runs" else ...] = True
    return hidden


def peers(readings, kind):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

    yield "linear", readings.interpolate(limit_direction="both").to_numpy()
    yield "pchip", readings.interpolate("pchip", limit_area="inside").ffill().bfill().to_numpy()
    yield "mean", SimpleImputer().fit_transform(readings)
    if kind != "rounds":  # in an empty round, these two give the mean as well
        yield "knn", KNNImputer().fit_transform(readings)
        with warnings.catch_warnings(action="ignore"):
            yield "iterative", IterativeImputer(random_state=0).fit_transform(readings)


def score(filled, truth, hidden):
    """The errors, and the share of the hidden readings that lie in their intervals."""
    mean, low, high = (np.asarray(part)[hidden] for part in filled)
    values = truth.to_numpy()[hidden]
    return mean - values, np.mean((low <= values) & (values <= high))


def cases(truths, kind, seed, threads):
    """By quantity: the RMSE over the best peer's, without and with pchip, and the coverage."""
    lost = hide(next(iter(truths.values())).shape, kind, np.random.default_rng(seed))
    left = {name: truth.mask(lost) for name, truth in truths.items()}
    filled = motewise.fill_gaps(None, left, threads=threads)
    for name, truth in truths.items():
        hidden = lost & truth.notna().to_numpy()
        parts = (p[name] if len(left) > 1 else p for p in (filled.mean, filled.low, filled.high))
        errors, coverage = score(parts, truth, hidden)
        ratios = {
            peer: np.linalg.norm(errors) / np.linalg.norm((guess - truth.to_numpy())[hidden])
            for peer, guess in peers(left[name], kind)
        }
        cubic = ratios.pop("pchip")
        yield name, max(ratios.values()), max(cubic, *ratios.values()), coverage


def compare(data, only, seed, threads):
    rows, columns = [], ["network", "gaps", "quantity", "ratio", "with pchip", "coverage"]
    print(*columns, sep="\t")
    for network in only or NETWORKS:
        truths = load(data / network, NETWORKS[network])
        for kind in (*KINDS, "mixed"):
            for name, *figures in cases(truths, kind, seed, threads):
                rows.append((network, kind, name, *figures))
                print(network, kind, name, *np.round(figures, 3), sep="\t", flush=True)
    table = pd.DataFrame(rows, columns=columns)
    apart = table[table["gaps"] != "mixed"].assign(gaps="the three apart")
    summary = pd.concat([table, apart]).groupby("gaps", sort=False)[columns[3:]]
    print(summary.agg([gmean, "min", "max"]).round(3).to_string())


def aqi(data, threads):
    truth = motewise.read_readings(data / "beijing_pm25/readings.csv")
    cells = pd.read_csv(data / "beijing_pm25/benchmark_hidden.csv", parse_dates=["time"])
    hidden = np.zeros(truth.shape, bool)
    hidden[truth.index.get_indexer(cells["time"]), truth.columns.get_indexer(cells["id"])] = True
    filled = timed(lambda: motewise.fill_gaps(None, truth.mask(hidden), threads=threads))
    errors, coverage = score((filled.mean, filled.low, filled.high), truth, hidden)
    lines = (truth.mask(hidden).interpolate(limit_direction="both") - truth).to_numpy()[hidden]
    print(f"AQI-36: MAE {np.abs(errors).mean():.2f}, coverage {coverage:.3f}")
    print(f"linear interpolation: MAE {np.abs(lines).mean():.2f}")


def simulated(sensors, rounds):
    """Hourly readings with a tenth missing, half as single cells and half in runs."""
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 100, (2, sensors))
    table = pd.DataFrame({"id": [f"s{number}" for number in range(sensors)], "x": x, "y": y})
    readings = motewise.simulate_readings(table, rounds, "1h")
    days = random.random((rounds // 24 + 1, sensors)).repeat(24, axis=0)[:rounds]
    return readings.mask((random.random(readings.shape) < SHARE / 2) | (days < SHARE / 2))


def timed(job):
    wall, processor = time.perf_counter(), time.process_time()
    result = job()
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{wall:.1f} s, {processor:.1f} s of processor time, {peak:.2f} GB at most")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--aqi", action="store_true")
    parser.add_argument("--only", nargs="+", choices=NETWORKS)
    parser.add_argument("--scale", type=int, nargs=2)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    if given.scale:
        history = simulated(*given.scale)
        timed(lambda: motewise.fill_gaps(None, history, threads=given.threads))
    elif given.data is None:
        parser.error("give DATA or --scale")
    elif given.aqi:
        aqi(given.data, given.threads)
    else:
        compare(given.data, given.only, given.seed, given.threads)
