"""How many drifts the audit finds, and how many other sensors it then names.

    python benchmarks/audit.py DATA
    python benchmarks/audit.py --scale SENSORS ROUNDS

In each trial a tenth of the sensors drift in a straight line, from a start within the first 75% of
the rounds, to one standard deviation of their own series at the end. In half of the trials all
drift the same way. A sensor is newly named if it has a finding of any kind, and had none before.
Other trials give one sensor a spike of six deviations, a stuck run of 48 rounds, a step of two
deviations, or noise of one. The real faults of keti_offices and uci_house are listed afterwards.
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


def other_faults(truth, count, random):
    """The share found of each other kind, within five rounds or 2% of the history of its start."""
    rounds, found = np.arange(len(truth)), {}
    names = truth.columns[truth.notna().mean() > 0.8]
    for _ in range(count):
        name, readings = random.choice(names), truth.copy()
        series, size = truth[name], truth[name].std()
        start = random.choice(np.flatnonzero(series.notna()[: len(truth) * 3 // 4])[60:])
        since, noise = rounds - start, random.normal(size=len(truth))
        spoilt = {
            "spike": series + 6 * size * (since == 0),
            "stuck": series.mask((since > 0) & (since < 48), series.iloc[start]),
            "step": series + 2 * size * (since >= 0),
            "noise": series + size * noise * (since >= 0),
        }
        for kind, readings[name] in spoilt.items():
            rows = motewise.audit_sensors(None, readings, ranking=False).findings
            starts = truth.index.get_indexer(rows.query("id == @name and kind == @kind")["start"])
            hit = (np.abs(starts - start) <= max(5, len(truth) // 50)).any()
            found[kind] = found.get(kind, 0) + hit / count
    return found


def compare(data, count, seed, rounds):
    random, rows = np.random.default_rng(seed), {}
    for network, names in (NETWORKS | {"beijing_pm25": None}).items():
        for name, truth in load(data / network, names, rounds).items():
            shares = zip(
                ("drift", "newly named", "drift before"), trials(truth, count, random), strict=True
            )
            rows[network, name] = dict(shares) | other_faults(truth, count // 2, random)
    table = pd.DataFrame(rows).T
    print(table.round(2).to_string(), table.mean().round(3).to_string(), sep="\n\n")
    for network in ("keti_offices", "uci_house"):
        findings = motewise.audit_sensors(None, data / network / "readings.csv").findings
        print(f"\n{network}", *findings.loc[~findings["minor"], "what"], sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--scale", type=int, nargs=2)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--rounds", type=int, help="use only the first so many")
    parser.add_argument("--seed", type=int, default=7)
    given = parser.parse_args()
    if given.scale:
        history = simulated(*given.scale)
        print(timed(lambda: motewise.audit_sensors(None, history)).sentence)
    elif given.data is None:
        parser.error("give DATA or --scale")
    else:
        compare(given.data, given.trials, given.seed, given.rounds)
