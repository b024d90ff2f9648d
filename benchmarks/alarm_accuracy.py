"""The schemes in the paper's disc: `python benchmarks/alarm_accuracy.py [PART ...]`."""

import sys

from motewise import compare_alarms

NETWORKS = [(60, 4), (60, 5), (10, 4)]
PAPER_NETWORKS = [
    (10, 4, 3),
    (60, 4, 3),
    (20, 2, 3),
    (60, 2, 3),
    (20, 5, 3),
    (60, 5, 3),
    (60, 6, 3),
    (40, 5, 1),
    (40, 5, 4),
]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def score(scheme, column="miss", digits=4, **settings):
    result = compare_alarms(schemes=scheme, **settings).summary.iloc[0]
    return f"{result[column]:.{digits}f} ± {(result['high'] - result['low']) / 2:.{digits}f}"


def paper():
    header("N", "M", "reach", "random", "mab", "mab, slow tau", "nnbb")
    for devices, channels, reach in PAPER_NETWORKS:
        network = {"devices": devices, "channels": channels, "reach": reach, "runs": 32}
        variants = [("random", {}), ("mab", {}), ("mab", {"schedule": "harmonic"}), ("nnbb", {})]
        scores = (score(name, "success", 3, mab=mab, **network) for name, mab in variants)
        row(devices, channels, reach, *scores)


def beyond():
    header("scheme", *(f"N={devices}, M={channels}" for devices, channels in NETWORKS))
    for label, scheme, settings in [
        ("`nnbb`", "nnbb", {"runs": 32}),
        ("`aloha`", "aloha", {"runs": 200}),
        (
            "`adaptive`, first 1,500 alarms",
            "adaptive",
            {"runs": 200, "alarms": 1500, "scored_share": 1},
        ),
        ("`adaptive`", "adaptive", {"runs": 400, "seed": 1}),
        ("`planned`", "planned", {"runs": 64, "scored_share": 1}),
        ("`arbitrated`", "arbitrated", {"runs": 16, "scored_share": 1}),
    ]:
        row(label, *(score(scheme, devices=n, channels=m, **settings) for n, m in NETWORKS))


def snr():
    shared = {"runs": 4, "alarms": 200_000, "scored_share": 1}
    header("SNR at 1 m, dB", "`arbitrated`", "less `planned`")
    planned = compare_alarms(schemes="planned", **shared).summary["miss"][0]
    for snr_db in (-30, 0, 20, 30, 40, 50, 60, 80):
        miss = compare_alarms(schemes="arbitrated", snr_db=snr_db, **shared).summary["miss"][0]
        row(snr_db, f"{miss:.4f}", f"{miss - planned:+.4f}")


def links():
    """`arbitrated` is designed for the links as expected, and scored on others."""
    shared = {"runs": 8, "scored_share": 1, "alarms": 100_000}
    header("true links, N=60, M=4", "`arbitrated`")
    for label, settings in [
        ("As expected", {}),
        ("Each 10 dB stronger or weaker", {"faults": {"link_error_db": 10}}),
        ("All 10 dB weaker", {"snr_db": 50, "design": {"snr_db": 60}}),
    ]:
        row(label, score("arbitrated", **shared, **settings))


def change():
    header("reach", "next 500 alarms", "32,000 to 40,000 later", "a fresh start, as late")
    for new_reach in (1.5, 4, 5):
        changed = {"faults": {"new_reach": new_reach, "change_at": 40_000}, "runs": 32}
        row(
            f"3 to {new_reach}",
            score("adaptive", digits=3, alarms=40_500, scored_share=500 / 40_500, **changed),
            score("adaptive", digits=3, alarms=80_000, scored_share=0.1, **changed),
            score("adaptive", digits=3, reach=new_reach, runs=32),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, beyond, snr, links, change)}
    for name in sys.argv[1:] or parts:
        parts[name]()
