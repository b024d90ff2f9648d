"""SaQC's side of `audit.py`, which runs this file with the Python that has SaQC.

    python benchmarks/saqc_checks.py TRIALS.npz FLAGS.npz

Each network comes as (trials, rounds, sensors), and its first trial is untouched. Every setting of
every check is run, and its flags and its CPU time on the untouched network are saved.

So that a threshold can carry over between networks, a series is given in deviations of its own
readings. Some checks get its changes, or its departure from the untouched network's median.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import saqc

MODIFIED = {"method": "modified", "window": 11}
SETTINGS = {
    "missing": [("own", "flagMissing", {})],
    "constant": [("own", "flagConstants", {"window": n, "min_periods": n}) for n in (12, 23, 40)],
    "outlier": [
        *(
            ("own", "flagZScore", MODIFIED | {"thresh": z, "min_residuals": r})
            for z, r in ((5, 2), (5, 3.5), (12, 1.5), (12, 3))
        ),
        *(
            ("own", "flagOffset", {"window": "4min", "thresh": size, "tolerance": size / 2})
            for size in (1.5, 2.5, 3.5)
        ),
        *(("own", "flagUniLOF", {"thresh": factor}) for factor in (2, 4)),
    ],
    "range": [("own", "flagRange", {"min": -size, "max": size}) for size in (8, 20)],
    "jump": [
        ("apart", "flagJumps", {"thresh": size, "window": f"{n}min", "min_periods": n // 2})
        for size, n in ((1.0, 100), (1.5, 100), (1.5, 24), (2.5, 24))
    ],
    "scatter": [
        ("changes", "flagByScatterLowpass", {"window": "100min", "thresh": size, "func": "std"})
        for size in (0.6, 1.0, 1.6)
    ],
    "slow": [("smooth", "flagRange", {"min": -size, "max": size}) for size in (0.3, 0.5, 0.8, 1.3)],
    "norm": [("network", "flagDriftFromNorm", {"spread": size}) for size in (0.4, 0.7, 1.2, 2.0)],
}  # fmt: skip


def deviation(frame):
    return (frame.quantile(0.84) - frame.quantile(0.16)) / 2 + 1e-9


def view(name, frame, typical):
    """The series as a check is given them."""
    if name == "network":
        return (frame / deviation(frame).median()).interpolate(limit_direction="both").fillna(0)
    if name in ("apart", "smooth"):
        apart = frame.sub(typical, axis=0)
        apart = (apart - apart.median()) / deviation(frame)
        return apart if name == "apart" else apart.rolling(len(frame) // 10, 10, True).mean()
    own = (frame - frame.median()) / deviation(frame)
    return own.diff() if name == "changes" else own


def flags_of(frame, typical, given, method, settings):
    if given == "network":
        settings = settings | {"window": f"{len(frame) // 4 + 1}min"}
    data = view(given, frame, typical).rename(columns=str)
    checked = getattr(saqc.SaQC(data), method)(list(data), **settings)
    return np.column_stack([checked.flags[name] > 0 for name in data])


def check(trials, setting):
    """The flags of every trial, and the CPU seconds that the untouched one took."""
    times = pd.date_range("2025", periods=trials.shape[1], freq="min")
    untouched, *others = (pd.DataFrame(values, times) for values in trials)
    start = time.process_time()
    typical = untouched.median(axis="columns")
    flags = np.tile(flags_of(untouched, typical, *setting), (len(trials), 1, 1))
    seconds = time.process_time() - start
    for own, frame in zip(flags[1:], others, strict=True):
        changed = [setting[0] == "network" or not frame[at].equals(untouched[at]) for at in frame]
        own[:, changed] = flags_of(frame.loc[:, changed], typical, *setting)
    return flags, seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {}
    for network, trials in np.load(sys.argv[1]).items():
        for name, settings in SETTINGS.items():
            flags, seconds = zip(*(check(trials, setting) for setting in settings), strict=True)
            results[f"{network}|{name}|flags"], results[f"{network}|{name}|seconds"] = (
                flags,
                seconds,
            )
    np.savez_compressed(sys.argv[2], **results)
