"""Time and memory to load readings and to write a grid, beside pandas.

    python benchmarks/files.py [DATA_FOLDER] [--readings 10000000]

Each case runs in a fresh process, so its peak memory is its own. pandas is told each file's
separator, decimal mark and date format, and checks nothing; Motewise is told nothing.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from motewise.files.readings import read_readings
from motewise.files.writing import write_table

SENSORS = 200
GERMAN_TIME = "%d.%m.%Y %H:%M:%S"
FORMS = ("wide", "long", "long-irregular", "wincc")


def make_file(form: str, readings: int, path: Path) -> None:
    """A history of one-minute rounds."""
    random = np.random.default_rng(0)
    rounds = readings // SENSORS
    times = np.datetime64("2024-01-01", "s") + 60 * np.arange(rounds)
    ids = pa.array([f"TT-{number:04}" for number in range(SENSORS)])
    values = random.normal(20, 3, rounds * SENSORS).round(3)
    sensor = ids.take(np.tile(np.arange(SENSORS), rounds))
    if form == "wide":
        columns = {
            "time": times,
            **dict(zip(ids.to_pylist(), values.reshape(-1, SENSORS).T, strict=True)),
        }
    elif form == "wincc":
        columns = {
            "VarName": sensor,
            "TimeString": pc.strftime(times, GERMAN_TIME).take(np.arange(rounds).repeat(SENSORS)),
            "VarValue": pc.replace_substring(pa.array(values).cast("string"), ".", ","),
            "Validity": np.ones(len(values), np.int8),
            "Time_ms": ((times.astype(float) / 86400 + 25569) * 1e6).astype(int).repeat(SENSORS),
        }
    else:
        late = (
            random.integers(0, 60_000, len(values)).astype("m8[ms]") if "irregular" in form else 0
        )
        columns = {"time": times.repeat(SENSORS) + late, "id": sensor, "value": values}
    options = pyarrow.csv.WriteOptions(delimiter=";" if form == "wincc" else ",")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def read_with_pandas(form: str, path: Path) -> pd.DataFrame:
    """What a user would write by hand for each form."""
    if form == "wide":
        return pd.read_csv(path, index_col=0, parse_dates=True)
    if form == "wincc":
        rows = pd.read_csv(path, sep=";", decimal=",")
        rows["time"] = pd.to_datetime(rows["TimeString"], format=GERMAN_TIME)
        return rows[rows["Validity"] == 1].pivot(index="time", columns="VarName", values="VarValue")
    rows = pd.read_csv(path, dtype={"id": str}, parse_dates=["time"])
    if "irregular" in form:
        rows["time"] = rows["time"].dt.floor("min")
    return rows.pivot(index="time", columns="id", values="value")


def measure(reader: str, form: str, path: Path) -> dict[str, float]:
    """One case, in this process."""
    if form == "grid":
        grid = pd.DataFrame(np.random.default_rng(0).random((10**6, 5)), columns=list("xyabc"))
    start, cpu = time.perf_counter(), time.process_time()
    if form == "grid":
        write_table(grid, path) if reader == "motewise" else grid.to_csv(path, index=False)
    else:
        grid = read_readings(path) if reader == "motewise" else read_with_pandas(form, path)
    return {
        "seconds": time.perf_counter() - start,
        "cpu": time.process_time() - cpu,
        "bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024),
        "mean": float(np.nanmean(grid.to_numpy(float))),
    }


def in_child(*arguments: object) -> str:
    """Run this script again. A child inherits its parent's peak memory, so that stays small."""
    command = [sys.executable, __file__, "--child", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def print_row(label: str, form: str, path: Path) -> None:
    """Measure both readers, and check that they agree."""
    ours, theirs = (json.loads(in_child(reader, form, path)) for reader in ("motewise", "pandas"))
    assert np.isclose(ours["mean"], theirs["mean"]), label
    print(
        f"| {label} | {path.stat().st_size / 1e6:.1f} | {ours['seconds']:.3g} "
        f"| {ours['cpu']:.3g} | {ours['bytes'] / 1e9:.2f} "
        f"| {theirs['seconds']:.3g} | {theirs['bytes'] / 1e9:.2f} "
        f"| {theirs['seconds'] / ours['seconds']:.2g} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="a folder of NAME/readings.csv")
    parser.add_argument("--readings", type=int, default=10_000_000)
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        task, form, path = options.child
        if task.isdigit():
            make_file(form, int(task), Path(path))
        else:
            print(json.dumps(measure(task, form, Path(path))))
        return
    print("| case | MB | Motewise, s | CPU, s | peak, GB | pandas, s | peak, GB | times as fast |")
    print("|---|---|---|---|---|---|---|---|")
    for path in sorted(options.data.glob("*/readings.csv")) if options.data else []:
        print_row(path.parent.name, "wide", path)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for form in FORMS:
            in_child(options.readings, form, path)
            print_row(f"{options.readings:,} readings, {form}", form, path)
        print_row("write 1,000,000 rows of 5 numbers", "grid", path)


if __name__ == "__main__":
    main()
