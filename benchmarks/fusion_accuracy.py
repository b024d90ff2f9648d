"""The fusion center's error beside its peers', with a fifth of the sensors polled in each round.

    python benchmarks/fusion_accuracy.py DATA [--peer-scores FILE]

Each folder in DATA with sensors.csv and readings.csv, or with snapshot.csv, is scored. The first
60% of the rounds are history, and at most 2,000 more are scored. The cold start gives 60 of those
rounds, or 20 draws of 80% of a snapshot's sites, each to a fresh center. Every method knows which
sensors are up, and a polled sensor counts at its reading. The peers take most of the time, so
their scores can be kept in a file.
"""

import argparse
import json
import warnings
from pathlib import Path

import fusion_peers as peers
import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import gmean

from motewise import FusionCenter

SHARE = 0.2


def is_long(file):
    """Whether a file is a long table, or a log that comes with no sensors table."""
    is_log = file.name == "readings.csv" and not file.with_name("sensors.csv").exists()
    return is_log or list(pd.read_csv(file, nrows=0))[:2] == ["time", "id"]


def load(folder):
    """The sensors, history, later rounds, cold rounds and polls a round of a data set."""
    if (folder / "snapshot.csv").exists():
        sensors = pd.read_csv(folder / "snapshot.csv", dtype={"id": str})
        rows, up = np.tile(sensors["value"].to_numpy(float), (20, 1)), round(0.8 * len(sensors))
        random = np.random.default_rng(0)
        for row in rows:
            row[random.permutation(len(row))[up:]] = np.nan
        cold = pd.DataFrame(rows, pd.date_range("2000", periods=20), sensors["id"])
        return sensors, cold[:0], cold[:0], cold, round(SHARE * up)
    sensors = pd.read_csv(folder / "sensors.csv", dtype={"id": str})
    readings = pd.read_csv(folder / "readings.csv", index_col=0, parse_dates=True)[sensors["id"]]
    cut = int(0.6 * len(readings))
    known = (readings[: 3 * cut // 4].count() >= 10).to_numpy()  # the peers need some history
    history, later = readings.loc[:, known][:cut], readings.loc[:, known][cut : cut + 2000]
    full = later[later.notna().mean(axis=1) >= 0.5]
    cold = full.iloc[np.linspace(0, len(full) - 1, min(60, len(full))).astype(int)]
    return sensors[known], history, later, cold, max(1, round(SHARE * known.sum()))


def score_center(center_for_round, rounds, polls):
    """The RMSE, and the share of unpolled readings that lie in their 95% intervals."""
    means, covered = [], []
    for time, row in rounds.iterrows():
        center, up = center_for_round(), row.notna().to_numpy()
        asked = center.ask(time, polls, row.index[up])
        center.tell(time, row[asked])
        mean, low, high = center.estimate().to_numpy().T
        means.append(mean)
        covered.extend(row.between(low, high)[up & ~row.index.isin(asked)])
    return peers.rmse(np.array(means), rounds.to_numpy()), np.mean(covered)


def score_peers(sensors, history, later, cold, polls):
    positions = sensors[["x", "y"]].to_numpy(float)
    positions = (positions - positions.mean(axis=0)) / pdist(positions).max()
    history, later, cold = (frame.to_numpy(float) for frame in (history, later, cold))
    scores = {"history": {}, "cold": {}}
    for peer in peers.WITH_HISTORY if len(history) else ():
        scores["history"][peer.__name__] = peers.rmse(peer(positions, history, later, polls), later)
    for peer in peers.COLD:
        random, estimates = np.random.default_rng(0), np.empty_like(cold)
        for estimate, row in zip(estimates, cold, strict=True):
            estimate[:], _, polled = peer(positions, row, polls, random)
            estimate[polled] = row[polled]
        scores["cold"][peer.__name__] = peers.rmse(estimates, cold)
    return scores


def print_table(title, rows):
    print(f"\n{title}\n\n| set | polls | RMSE | best peer | its RMSE | ratio | coverage |")
    print("|---" * 7 + "|")
    ratios = []
    for name, polls, rmse, coverage, rivals in rows:
        best = min(rivals, key=rivals.get)
        ratios.append(rmse / rivals[best])
        print(
            f"| {name} | {polls} | {rmse:.4g} | {best} | {rivals[best]:.4g} "
            f"| {ratios[-1]:.3f} | {coverage:.1%} |"
        )
    print(f"| geometric mean | | | | | {gmean(ratios):.3f} | |")


def score_folder(folder, rivals):
    """Table rows with history (none for a snapshot) and without. Adds to `rivals` what it lacks."""
    sensors, history, later, cold, polls = data = load(folder)
    if folder.name not in rivals:
        with warnings.catch_warnings(action="ignore"):  # fits to a few readings seldom converge
            rivals[folder.name] = score_peers(*data)
    rows = {}
    if len(history):
        center = FusionCenter(sensors, history)
        halved = center.copy()
        rows["history"] = score_center(lambda: center, later, polls)
        rows["half"] = score_center(lambda: halved, later, max(1, polls // 2))
    rows["cold"] = score_center(FusionCenter(sensors).copy, cold, polls)
    theirs = rivals[folder.name] | {"half": rivals[folder.name]["history"]}
    return {key: (folder.name, polls, *row, theirs[key]) for key, row in rows.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-scores", type=Path, help="a JSON file to keep the peers' scores in")
    args = parser.parse_args()
    kept = args.peer_scores
    rivals = json.loads(kept.read_text()) if kept and kept.exists() else {}
    files = [*args.data.glob("*/readings.csv"), *args.data.glob("*/snapshot.csv")]
    # The sets with several quantities are in on_change.py.
    folders = {file.parent for file in files if not is_long(file)}
    results = [score_folder(folder, rivals) for folder in sorted(folders)]
    if kept:
        kept.write_text(json.dumps(rivals, indent=1))
    for key, title in (
        ("history", "With history"),
        ("half", "With history, and half the peers' polls, rounded down"),
        ("cold", "Without history"),
    ):
        if rows := [result[key] for result in results if key in result]:
            print_table(title, rows)


if __name__ == "__main__":
    main()
