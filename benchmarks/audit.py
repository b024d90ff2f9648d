"""What the audit finds and what it wrongly names, alone and beside SaQC.

    python benchmarks/audit.py DATA [--size 0.5]
    python benchmarks/audit.py DATA --saqc PYTHON
    python benchmarks/audit.py --scale SENSORS ROUNDS

In each trial of the first form, a tenth of the sensors drift in a straight line, from a start
within the first 75% of the rounds, to `--size` deviations of their own series at the end. In half
of the trials all drift the same way. A sensor is newly named if it has a finding of any kind, and
had none before. The findings of the real fleets are listed afterwards.

With `--saqc`, a fifth of the sensors get one of the `KINDS` of fault each. A tool finds a fault if
it marks any of its rounds in a way that it did not on the untouched network. A false finding is a
sensor with no fault put in that is marked for anything but missing readings, so the networks' real
faults count against both tools. SaQC's checks, in `saqc_checks.py`, are tuned on the other networks
in two ways: for the fewest errors of both sorts, and to miss least with the audit's false findings.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fill import NETWORKS, load, simulated, timed

import motewise

STARTS = (0, 0.3, 0.5, 0.6, 0.75)
KINDS = ("spike", "stuck", "step", "noise", "drift", "offset", "dropout", "error_code", "silence")
SAQC_ROUNDS = 1000
REAL = (
    "lorawan_fleet/uplinks.jsonl.gz", "lorawan_saint_eynard", "fridge_probes/readings.csv",
    "fridge_ruuvi/readings", "soil_yard/readings.csv", "keti_offices/readings.csv",
    "uci_house/readings.csv",
)  # fmt: skip


def series(data, rounds):
    for network, names in (NETWORKS | {"beijing_pm25": None}).items():
        for name, truth in load(data / network, names, rounds).items():
            yield f"{network} {name}", truth


def audit(readings):
    return motewise.audit_sensors(None, readings, ranking=False, threads=1).findings


def drifts(truth, size, count, random):
    """Shares of the drifts, of the other sensors, and of the untouched network's sensors."""
    before, rounds, rows = audit(truth).query("id != ''"), len(truth), []
    alive = truth.columns[truth.iloc[-rounds // 10 :].notna().any()]
    for trial in range(count):
        chosen = random.choice(alive, max(1, len(alive) // 10), replace=False)
        start, readings = STARTS[trial % len(STARTS)] * rounds, truth.copy()
        signs = random.choice([-1, 1], len(chosen) if trial % 2 else 1)
        ramp = np.clip((np.arange(rounds) - start) / (rounds - start), 0, 1)
        readings[chosen] += np.outer(ramp, size * signs * truth[chosen].std().to_numpy())
        after = audit(readings)
        found = after[after["id"].isin(chosen) & (after["kind"] == "drift")]
        fresh = set(after["id"]) - {"", *before["id"], *chosen}
        rows.append({
            "found": len(found) / len(chosen),
            "not minor": (~found["minor"]).sum() / len(chosen),
            "newly named": len(fresh) / (truth.shape[1] - len(chosen)),
        })  # fmt: skip
    untouched = {
        "untouched: named": before,
        "need attention": before.query("~minor"),
        "drift": before.query("kind == 'drift'"),
        "drift, not minor": before.query("kind == 'drift' and ~minor"),
    }
    shares = {name: own["id"].nunique() / truth.shape[1] for name, own in untouched.items()}
    return pd.DataFrame(rows).mean().to_dict() | shares


def spoil(values, kind, random):
    """One series with a fault of a random size and sign, and the rounds that the fault covers."""
    rounds, heard = np.arange(len(values)), np.flatnonzero(np.isfinite(values))
    start = random.choice(heard[len(heard) // 10 : 3 * len(heard) // 4])
    size = np.nanstd(values) * random.uniform(1, 2) * random.choice([-1, 1])
    lengths = {"spike": 1, "dropout": 1, "error_code": 3, "stuck": random.integers(24, 72)}
    during = (rounds >= start) & (rounds < start + lengths.get(kind, len(values)))
    during |= kind == "offset"
    spoilt = {
        "spike": values + 3 * size,
        "stuck": values * 0 + values[start],
        "step": values + size,
        "noise": values + size / 2 * random.normal(size=len(values)),
        "drift": values + size / 2 * (rounds - start) / (len(values) - start),
        "offset": values + 3 * size,
        "dropout": values * 0,
        "error_code": values * 0 - 127,
        "silence": values * np.nan,
    }
    return np.where(during, spoilt[kind], values), during


def trials_of(truth, count, random):
    """The untouched network and `count` spoilt ones, and where each fault was put."""
    trials, faults = np.tile(truth.to_numpy(), (count + 1, 1, 1)), []
    heard = np.flatnonzero(truth.notna().mean() > 0.7)
    first = random.integers(len(KINDS))
    for trial in range(1, count + 1):
        for sensor in random.choice(heard, round(len(heard) / 5), replace=False):
            kind = KINDS[(first + len(faults)) % len(KINDS)]
            trials[trial, :, sensor], during = spoil(trials[0, :, sensor], kind, random)
            faults.append((trial, sensor, kind, during))
    return trials, faults


def audit_flags(truth, trials, which):
    """For each kind of finding, its flags shaped as the trials; and the untouched one's seconds."""
    flags, seconds = {}, []
    for trial, values in enumerate(trials):
        start = time.process_time()
        findings = audit(pd.DataFrame(values, truth.index, truth.columns))
        seconds.append(time.process_time() - start)
        for row in findings.query(which).itertuples():
            own = flags.setdefault(row.kind, np.zeros(trials.shape, bool))
            during = (truth.index >= row.start) & (truth.index <= row.end)
            own[trial, :, truth.columns.get_loc(row.id)] = during
    return flags, seconds[0]


def outcome(name, flags, faults):
    """Whether some flags found each fault, and whether they name each sensor that has none."""
    found = [(flags[trial] > flags[0])[during, at].any() for trial, at, _, during in faults]
    healthy = np.ones(flags[:, 0].shape, bool)
    healthy[0] = False
    for trial, sensor, *_ in faults:
        healthy[trial, sensor] = False
    return np.array(found), flags.any(axis=1)[healthy] & (name not in ("silence", "missing"))


def errors(outcomes):
    """The faults that all of some checks missed, and the healthy sensors that any named."""
    found, named = (np.any(part, axis=0) for part in zip(*outcomes, strict=True))
    return ~found, named


def tuned(networks, cost):
    """Each check's best setting on some networks, or None, by descent on one check at a time."""

    def total(choice):
        used = [(name, at) for name, at in choice.items() if at is not None]
        counts = [[*map(np.sum, errors([one[n][at] for n, at in used]))] for one in networks]
        return cost(*np.sum(counts, axis=0))

    choice = dict.fromkeys(networks[0]) | {"missing": 0}
    for name in [name for name in choice if name != "missing"] * 4:
        options = [None, *range(len(networks[0][name]))]
        choice = min((choice | {name: at} for at in options), key=total)
    return {name: at for name, at in choice.items() if at is not None}


def beside_saqc(truths, made, saved):
    """Print each tool's errors and time. `saved` is what `saqc_checks.py` wrote."""
    audit(next(iter(truths.values())))  # the first call imports
    ours, theirs, rows = {}, {name: {} for name in truths}, {}
    for tool, which in ("Motewise, not minor", "id != '' and ~minor"), ("Motewise", "id != ''"):
        for name, (trials, faults) in made.items():
            flags, seconds = audit_flags(truths[name], trials, which)
            ours[name] = *errors([outcome(*one, faults) for one in flags.items()]), seconds
        rows[tool] = list(ours.values())
    for key in (key for key in saved if key.endswith("flags")):
        name, check, _ = key.split("|")
        theirs[name][check] = [outcome(check, flags, made[name][1]) for flags in saved[key]]
    for name in truths:
        others = [other for other in truths if other[:9] != name[:9]]
        allowed = sum(ours[other][1].sum() for other in others)
        costs = {
            "SaQC, fewest errors": lambda missed, false: missed + false,
            "SaQC, as many false": lambda missed, false, most=allowed: (
                missed + 9 * max(false - most, 0)
            ),
        }
        for tool, cost in costs.items():
            choice = tuned([theirs[other] for other in others], cost).items()
            seconds = sum(saved[f"{name}|{check}|seconds"][at] for check, at in choice)
            found = errors([theirs[name][check][at] for check, at in choice])
            rows.setdefault(tool, []).append((*found, seconds))
    kinds, table = [kind for _, faults in made.values() for *_, kind, _ in faults], {}
    for tool, own in rows.items():
        missed, false, seconds = (np.hstack(part) for part in zip(*own, strict=True))
        totals = {"missed": missed.sum(), "false": false.sum(), "CPU seconds": seconds.sum()}
        table[tool] = pd.Series(missed).groupby(kinds).sum().to_dict() | totals
    print(f"{len(kinds)} faults, and {len(false)} sensors without one")
    print(pd.DataFrame(table).round(2).to_string())


def compare(data, given):
    random = np.random.default_rng(given.seed)
    if given.saqc:
        truths = dict(series(data, given.rounds or SAQC_ROUNDS))
        made = {name: trials_of(truth, given.trials, random) for name, truth in truths.items()}
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("trials.npz", "flags.npz")]
            np.savez(files[0], **{name: trials for name, (trials, _) in made.items()})
            script = Path(__file__).with_name("saqc_checks.py")
            subprocess.run([given.saqc, script, *files], check=True)
            beside_saqc(truths, made, np.load(files[1]))
        return
    rows = {
        name: drifts(truth, given.size, given.trials, random)
        for name, truth in series(data, given.rounds)
    }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print((100 * table).round(1).to_string())
    for source in REAL:
        result = motewise.audit_sensors(None, data / source, ranking=False)
        print(f"\n{source}: {result.sentence}", *result.serious["what"], sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--scale", type=int, nargs=2)
    parser.add_argument("--saqc", metavar="PYTHON", help="a Python that has SaQC installed")
    parser.add_argument("--size", type=float, default=0.5, help="of a drift, in deviations")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--rounds", type=int, help="use only the first so many")
    parser.add_argument("--seed", type=int, default=12)
    given = parser.parse_args()
    if given.scale:
        history = simulated(*given.scale)
        print(timed(lambda: motewise.audit_sensors(None, history)).sentence)
    elif given.data is None:
        parser.error("give DATA or --scale")
    else:
        compare(given.data, given)
