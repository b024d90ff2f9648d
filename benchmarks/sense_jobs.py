"""Polling and timed reports on the sets with one quantity: python benchmarks/sense_jobs.py DATA"""

import sys
import time
from pathlib import Path

from on_change import ALONE

import motewise


def row(folder: Path) -> list[str]:
    tables = folder / "sensors.csv", folder / "readings.csv"
    start = time.perf_counter()
    replay = motewise.replay_history(*tables)
    took = time.perf_counter() - start
    schedules = [
        motewise.schedule_reports(*tables, budget=share, method="timed") for share in ("20%", "40%")
    ]
    return [
        folder.name,
        f"{replay.polls_per_round:.3g} of {replay.full_polls:.3g}",
        *(f"{rmse:.3g}" for rmse in replay.table["rmse"]),
        f"{replay.coverage:.1%}",
        f"{replay.round_robin_polls:.3g}",
        *("even" if plan.even else f"{plan.rmse / plan.even_rmse:.2f}" for plan in schedules),
        f"{took:.1f}",
    ]


def main() -> None:
    header = ["set", "polls", "center", "round robin", "Learn to Sense", "plain deadband"]
    header += ["coverage"]
    header += ["round robin needs", "schedule / even, 20%", "schedule / even, 40%", "replay (s)"]
    sensors, readings = motewise.built_in_plant()
    motewise.replay_history(sensors, readings[:20])  # compiles, so that no timing holds that
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name in ALONE:
        print("|", " | ".join(row(Path(sys.argv[1], name))), "|", flush=True)


if __name__ == "__main__":
    main()
