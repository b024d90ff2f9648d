"""How many drifts the audit finds, and how many other sensors it then names.

    python benchmarks/audit.py DATA
    python benchmarks/audit.py --scale SENSORS ROUNDS

In each trial a tenth of the sensors drift in a straight line, from a start within the first 75% of
the rounds, to one standard deviation of their own series at the end. In half of the trials all
drift the same way. A sensor is newly named if it has a finding of any kind, and had none before.
The real faults of keti_offices and uci_house are listed afterwards.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from fill import NETWORKS, load, simulated, timed

import motewise

STARTS = (0, 0.3, 0.5, 0.6, 0.75)


def trials(truth, count, random):
    """The shares of drifts found, of the others newly named, and of sensors that drifted before."""
    before = motewise.audit_sensors(None, truth, ranking=False).findings
    rounds, found, named = len(truth), [], []
    alive = truth.columns[truth.iloc[-rounds // 10 :].notna().any()]
    for trial in range(count):
        chosen = random.choice(alive, max(1, len(alive) // 10), replace=False)
        start, readings = STARTS[trial % len(STARTS)] * rounds, truth.copy()
        signs = random.choice([-1, 1], len(chosen) if trial % 2 else 1)
        ramp = np.clip((np.arange(rounds) - start) / (rounds - start), 0, 1)
        readings[chosen] += np.outer(ramp, signs * truth[chosen].std().to_numpy())
        after = motewise.audit_sensors(None, readings, ranking=False).findings
        found.append(np.isin(chosen, after.loc[after["kind"] == "drift", "id"]).mean())
        fresh = set(after["id"]) - set(before["id"]) - set(chosen)
        named.append(len(fresh) / (truth.shape[1] - len(chosen)))
    return np.mean(found), np.mean(named), (before["kind"] == "drift").sum() / truth.shape[1]


def compare(data, count, seed):
    random, rows = np.random.default_rng(seed), {}
    for network, names in (NETWORKS | {"beijing_pm25": None}).items():
        for name, truth in load(data / network, names).items():
            rows[network, name] = trials(truth, count, random)
    table = pd.DataFrame(rows, ["found", "newly named", "drift before"]).T
    print(table.round(3), table.mean().round(3).to_string(), sep="\n\n")
    for network in ("keti_offices", "uci_house"):
        findings = motewise.audit_sensors(None, data / network / "readings.csv").findings
        print(f"\n{network}", *findings.loc[~findings["minor"], "what"], sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--scale", type=int, nargs=2)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--seed", type=int, default=7)
    given = parser.parse_args()
    if given.scale:
        history = simulated(*given.scale)
        print(timed(lambda: motewise.audit_sensors(None, history)).sentence)
    elif given.data is None:
        parser.error("give DATA or --scale")
    else:
        compare(given.data, given.trials, given.seed)
