"""Time and memory to load readings and to write a grid, beside pandas.

    python benchmarks/files.py [DATA_FOLDER] [--readings 10000000] [--forms wide,long]

Each case runs in a fresh process, so its peak memory is its own. pandas is told each file's
separator, decimal mark and date format, and checks nothing; Motewise is told nothing.

The forms `chirpstack`, `things-stack` and `flat-json` are logs of `--events` JSON lines. There
Motewise gives rounds and uplinks, and the peer only calls `json.loads` and `pandas.json_normalize`.

The forms `days` and `loggers` are folders of 2,000 small files: one for each day, or each sensor.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from motewise.files.readings import read_readings
from motewise.files.writing import write_table

GERMAN_TIME = "%d.%m.%Y %H:%M:%S"
QUANTITIES = ("temperature", "humidity", "co2", "light")
WIDE = {"wide": 200, "narrow": 10, "very-wide": 10_000, "semicolon": 200, "gaps": 200}
FORMS = (*WIDE, "long", "irregular", "quantities", "wincc")
LOGS = ("chirpstack", "things-stack", "flat-json")
FOLDERS = ("days", "loggers")
FILES, ROWS_A_FILE, SENSORS_A_DAY = 2000, 96, 20
SENSORS, GAP, GAP_SHARE = 200, "No Data", 0.02


def event(form: str, number: int, stamp: str, values: dict[str, float]) -> dict[str, object]:
    """An uplink with the fields that a network server writes, heard by one gateway or two."""
    device, counter = number % SENSORS, number // SENSORS
    name, eui, gateways = f"room-{device}", f"{device:016x}", range(1 + number % 2)
    if form == "flat-json":
        return {"time": stamp, "id": name} | values
    if form == "things-stack":
        heard = [
            {"gateway_ids": {"gateway_id": f"gw-{at}"}, "time": stamp, "rssi": -90, "snr": 7.5}
            for at in gateways
        ]
        rate = {"lora": {"bandwidth": 125000, "spreading_factor": 7, "coding_rate": "4/5"}}
        uplink = {"f_port": 2, "f_cnt": counter, "frm_payload": "HBkAHDA=", "received_at": stamp}
        uplink |= {"decoded_payload": values, "rx_metadata": heard}
        uplink["settings"] = {"data_rate": rate, "frequency": "868100000"}
        ids = {"device_id": name, "application_ids": {"application_id": "site"}, "dev_eui": eui}
        return {"end_device_ids": ids, "received_at": stamp, "uplink_message": uplink}
    about = {"tenantId": "0" * 36, "tenantName": "ChirpStack", "applicationId": "1" * 36}
    about |= {"applicationName": "site", "deviceProfileId": "2" * 36, "deviceProfileName": "TH"}
    about |= {"deviceName": name, "devEui": eui, "deviceClassEnabled": "CLASS_A", "tags": {}}
    heard = [
        {"gatewayId": f"{at:016x}", "uplinkId": number, "nsTime": stamp, "rssi": -90, "snr": 7.5}
        for at in gateways
    ]
    lora = {"bandwidth": 125000, "spreadingFactor": 7, "codeRate": "CR_4_5"}
    return {
        "deduplicationId": f"{number:036}", "time": stamp, "deviceInfo": about,
        "devAddr": eui[8:], "adr": True, "dr": 5, "fCnt": counter, "fPort": 2, "confirmed": False,
        "data": "HBkAHDA=", "object": values, "rxInfo": heard, "regionConfigId": "eu868",
        "txInfo": {"frequency": 868100000, "modulation": {"lora": lora}},
    }  # fmt: skip


def make_log(form: str, events: int, path: Path) -> None:
    """Each device sends every ten minutes."""
    random = np.random.default_rng(0)
    times = np.datetime64("2024-01-01", "ms") + 600_000 // SENSORS * np.arange(events)
    rows = random.normal([20, 50, 3], [3, 5, 0.1], (events, 3)).round(2).tolist()
    with path.open("w") as file:
        for number, (stamp, row) in enumerate(zip(times.astype(str), rows, strict=True)):
            values = dict(zip(("temperature", "humidity", "battery"), row, strict=True))
            print(json.dumps(event(form, number, f"{stamp}Z", values)), file=file)


def make_file(form: str, readings: int, path: Path) -> None:
    """A history of one-minute rounds."""
    random, sensors = np.random.default_rng(0), WIDE.get(form, SENSORS)
    rounds = readings // sensors // (len(QUANTITIES) if form == "quantities" else 1)
    times = np.datetime64("2024-01-01", "s") + 60 * np.arange(rounds)
    ids = pa.array([f"TT-{number:04}" for number in range(sensors)])
    german = form in ("semicolon", "wincc")
    stamps = pc.strftime(times, GERMAN_TIME) if german else pa.array(times)

    def values(count: int) -> pa.Array:
        cells = pa.array(random.normal(20, 3, count).round(3)).cast("string")
        if form == "gaps":
            return pc.if_else(random.random(count) < GAP_SHARE, GAP, cells)
        return pc.replace_substring(cells, ".", ",") if german else cells

    rows = rounds * sensors
    when, who = np.arange(rows) // sensors, ids.take(np.arange(rows) % sensors)
    if form in WIDE:
        columns = {"time": stamps} | {name: values(rounds) for name in ids.to_pylist()}
    elif form == "wincc":
        columns = {"VarName": who, "TimeString": stamps.take(when), "VarValue": values(rows)}
        days = times.astype(float) / 86400 + 25569
        columns |= {"Validity": np.ones(rows, np.int8), "Time_ms": (days * 1e6).astype(int)[when]}
    else:
        late = random.integers(0, 60_000, rows).astype("m8[ms]") if form == "irregular" else 0
        names = QUANTITIES if form == "quantities" else ["value"]
        columns = {"time": times[when] + late, "id": who} | {name: values(rows) for name in names}
    options = pyarrow.csv.WriteOptions(delimiter=";" if german else ",", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)
    if form == "wincc":
        with path.open("a") as file:
            file.write(f'"$RT_COUNT$";{rows}\n')


def make_folder(form: str, files: int, path: Path) -> None:
    """Each file holds a day of quarter hours."""
    random, is_daily = np.random.default_rng(0), form == "days"
    titles = [f"TT-{number:04}" for number in range(SENSORS_A_DAY)] if is_daily else ["temperature"]
    path.mkdir()
    for number in range(files):
        day = pd.Timestamp("2020-01-01") + pd.Timedelta(days=number * is_daily)
        times = pd.date_range(day, periods=ROWS_A_FILE, freq="15min", name="time")
        rows = pd.DataFrame(random.normal(20, 3, (len(times), len(titles))).round(3), times, titles)
        rows.to_csv(path / (f"{day:%Y-%m-%d}.csv" if is_daily else f"TT-{number:04}.csv"))


def read_with_pandas(form: str, path: Path, threads: bool) -> pd.DataFrame:
    """What a user would write. pandas uses its `threads` only if it need not parse dates."""
    if form in LOGS:
        with path.open() as file:
            rows = pd.json_normalize([json.loads(line) for line in file])
        return rows.filter(regex="temperature|humidity")
    if form in FOLDERS:
        parts = {file.stem: pd.read_csv(file) for file in sorted(path.iterdir())}
        rows = pd.concat(parts, names=["id", None]).reset_index("id")
        rows["time"] = pd.to_datetime(rows["time"], format="ISO8601")
        if form == "days":
            return rows.drop(columns="id").set_index("time")
        return rows.pivot(index="time", columns="id")
    german = form in ("semicolon", "wincc")
    told = {"sep": ";", "decimal": ","} if german else {"na_values": GAP} if form == "gaps" else {}
    when, spelt = "TimeString" if form == "wincc" else "time", GERMAN_TIME if german else "ISO8601"
    if threads or form == "wincc":
        rows = pd.read_csv(path, **told)
        rows = rows[rows["Validity"] == 1] if form == "wincc" else rows
        rows[when] = pd.to_datetime(rows[when], format=spelt)
    else:
        rows = pd.read_csv(path, parse_dates=[when], date_format=spelt, **told)
    if form in WIDE:
        return rows.set_index(when)
    if form == "wincc":
        return rows.pivot(index=when, columns="VarName", values="VarValue")
    if form == "irregular":
        rows[when] = rows[when].dt.floor("min")
    return rows.pivot(index=when, columns="id")


def measure(reader: str, form: str, path: Path) -> dict[str, float]:
    """One case, in this process."""
    if form == "grid":
        grid = pd.DataFrame(np.random.default_rng(0).random((10**6, 5)), columns=list("xyabc"))
    start, cpu = time.perf_counter(), time.process_time()
    if form == "grid":
        write_table(grid, path) if reader == "motewise" else grid.to_csv(path, index=False)
    elif reader == "motewise":
        grid = read_readings(path)
    else:
        grid = read_with_pandas(form, path, threads=reader == "threads")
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


def print_row(label: str, form: str, path: Path, runs: int) -> None:
    """Measure each reader's best of some runs, and check that they agree."""
    has_one_peer = form in LOGS + FOLDERS
    readers = ("motewise", "pandas") if has_one_peer else ("motewise", "pandas", "threads")
    ours, *theirs = (
        min(
            (json.loads(in_child(reader, form, path)) for _ in range(runs)),
            key=itemgetter("seconds"),
        )
        for reader in readers
    )
    assert all(np.isclose(ours["mean"], one["mean"]) for one in theirs), label
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    cells = [label, f"{size / 1e6:.1f}"]
    cells += [
        f"{r['seconds']:.2f}; {r['cpu']:.2f}; {r['bytes'] / 1e9:.2f}" for r in (ours, *theirs)
    ]
    cells += [""] * has_one_peer
    cells.append("; ".join(f"{one['seconds'] / ours['seconds']:.2g}" for one in theirs))
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="a folder of NAME/readings.csv")
    parser.add_argument("--readings", type=int, default=10_000_000)
    parser.add_argument("--forms", default=",".join([*FORMS, *LOGS, *FOLDERS, "grid"]))
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        task, form, path = options.child
        if task.isdigit():
            (make_log if form in LOGS else make_file)(form, int(task), Path(path))
        else:
            print(json.dumps(measure(task, form, Path(path))))
        return
    print("Each reader's cell holds its seconds, its CPU seconds and its peak memory in GB.\n")
    print("| case | MB | Motewise | pandas, one call | pandas on threads | times as fast |")
    print("|---|---|---|---|---|---|")
    for path in sorted(options.data.glob("*/readings.csv")) if options.data else []:
        if path.parent.name.startswith(("fridge_", "soil_")):  # pandas would need a recipe for each
            continue
        long = "id" in pd.read_csv(path, nrows=0)
        print_row(path.parent.name, "long" if long else "wide", path, options.runs)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for form in options.forms.split(","):
            if form == "grid":
                print_row("write 1,000,000 rows of 5 numbers", form, path, options.runs)
            elif form in FOLDERS:
                make_folder(form, FILES, place := Path(folder, form))
                print_row(f"{FILES:,} files, {form}", form, place, options.runs)
            elif form in LOGS:
                in_child(options.events, form, path)
                print_row(f"{options.events:,} events, {form}", form, path, options.runs)
            else:
                in_child(options.readings, form, path)
                print_row(f"{options.readings:,} readings, {form}", form, path, options.runs)


if __name__ == "__main__":
    main()
