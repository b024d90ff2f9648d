"""Every command and public function, on small and large inputs that were never tuned to.

    python benchmarks/everything.py [commands] [functions] [interrupts]

Commands run in fresh processes with a warm compile cache. Large inputs have ten times the sensors.
`serve` and `emulate` need a broker, and are timed by service.py.
"""

import contextlib
import json
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import motewise
from motewise.files import live_store

SIZES = {"small": 40, "large": 400}
ROUNDS = 200
HISTORY = "--sensors sensors.csv --readings readings.csv"
LORAWAN = "--sensors sensors.csv --radio lorawan --deadline 2s"
DATABASE = "sqlite:///readings.db --query 'select * from readings'"
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "farthest_sampler.py"
COMMANDS = [
    "--help",
    "alarm compare --sensors sensors.csv --schemes mab,nnbb,adaptive --alarms 2000 --save .",
    "alarm compare --sensors sensors.csv --schemes planned,arbitrated --alarms 2000 --runs 1",
    "alarm plan --sensors sensors.csv --channels 4 --out plan.csv",
    "alarm plan --sensors sensors.csv --channels 4 --keep plan.csv --out kept.csv",
    "alarm plan --sensors sensors.csv --links links.csv --out linked.csv",
    "alarm plan --log log.csv --channels 4 --out from-log.csv",
    "alarm score plan.csv --sensors sensors.csv",
    "alarm export plan.csv",
    "alarm export adaptive.npz",
    "alarm check adaptive",
    f"sense check {shlex.quote(str(EXAMPLE))}:Farthest",
    f"sense replay {HISTORY}",
    f"sense replay {HISTORY} --method on-change",
    f"sense replay {HISTORY} --method predictor",
    f"sense map {HISTORY}",
    f"sense schedule {HISTORY}",
    f"sense audit {HISTORY}",
    f"sense fill {HISTORY} --out filled.csv",
    f"sense compare {HISTORY} --quick",
    f"sense train {HISTORY} --quick",
    f"plant {HISTORY} --set mac.alarms=200",
    "sweep grid.toml --out sweep-{fresh}",
    f"study {HISTORY}",
    f"alarm plan {LORAWAN} --out delays.csv",
    f"alarm plan {LORAWAN} --keep delays.csv --out kept.csv",
    f"alarm score delays.csv {LORAWAN}",
    "alarm export delays.csv",
    "alarm links --readings events.jsonl",
    f"plant {LORAWAN}",
    f"plant {HISTORY} --schemes zigbee,thread --set mac.alarms=200",
    f"sense replay {HISTORY} --method on-change --loss 0.1",
    "sense schedule --readings events.jsonl --device netvox-r718a",
    "sense audit --readings events.jsonl",
    "sense audit --readings folder",
    f"sense audit --readings {DATABASE}",
    "study --readings events.jsonl",
    "study --readings live.sqlite --limits limits.csv",
    "history live.sqlite --out history.csv",
]
LONG_COMMANDS = [
    "alarm compare --schemes nnbb --channels 6 --set nnbb.hidden=[15,15] --save out",
    "alarm compare --schemes arbitrated --devices 5000 --runs 40",
    "alarm plan --sensors sensors.csv --channels 16 --slots 8 --set effort=50 --out out/plan.csv",
    f"sense replay {HISTORY} --budget 60% --out out",
    f"sense map {HISTORY} --grid 3000 --out out",
    "sense compare --fields 20000 --out out",
    f"plant {HISTORY} --set mac.alarms=500000",
    "reproduce --out out",
    f"study {HISTORY} --out out",
]


def write_inputs(count):
    rng = np.random.default_rng(2025)
    x, y = rng.random((2, count)) * [[9], [4]] * count**0.5
    sensors = pd.DataFrame({"id": [f"n{number}" for number in range(count)], "x": x, "y": y})
    readings = motewise.simulate_readings(sensors, ROUNDS, "30min", seed=2025)
    incident = np.repeat(np.arange(10 * count), 3)
    tags = (
        rng.integers(count, size=10 * count)[incident] + rng.integers(6, size=len(incident))
    ) % count
    log = pd.DataFrame(
        {
            "time": pd.to_datetime(600 * incident + 1.7e9, unit="s"),
            "tag": sensors["id"].to_numpy()[tags],
        }
    )
    sensors.to_csv("sensors.csv", index=False)
    sensors.assign(value=readings.iloc[-1].to_numpy()).to_csv("snapshot.csv", index=False)
    readings.mask(rng.random(readings.shape) < 0.03).to_csv("readings.csv")
    log.to_csv("log.csv", index=False)
    loss = 40 + 25 * np.log10(1 + np.hypot(x - x.mean(), y - y.mean())) + rng.normal(0, 5, count)
    links = pd.DataFrame({"source": sensors["id"], "target": "hub", "rssi": -loss.round()})
    links.to_csv("links.csv", index=False)
    write_sources(readings, -40 - loss)
    Path("walls.csv").write_text(f"x1,y1,x2,y2\n{x.mean()},0,{x.mean()},{y.max()}\n")
    Path("grid.toml").write_text(
        'job = "alarm compare"\nruns = 2\n[settings]\nsensors = "sensors.csv"\nalarms = 2000\n'
        '[grid]\nscheme = ["aloha", "mab"]\nchannels = [2, 4]\n'
    )


def write_sources(readings, rssi):
    """The same readings as a folder, a database, a live store and ChirpStack's events."""
    Path("folder").mkdir()
    for name, series in readings.items():
        series.rename("temperature").to_csv(f"folder/{name}.csv")
    rows = readings.rename_axis(index="time", columns="id").stack().rename("temperature")
    with contextlib.closing(sqlite3.connect("readings.db")) as database:
        rows.to_sql("readings", database)
    with contextlib.closing(sqlite3.connect("live.sqlite")) as store, store:
        live_store.migrate(store, 0)
        store.execute("INSERT INTO quantities VALUES (1, 'temperature', '°C')")
        store.executemany("INSERT INTO sensors (key, id) VALUES (?, ?)", enumerate(readings))
        store.executemany(
            "INSERT INTO readings (sensor, time, value, status, stamp) VALUES (?,?,?,'fresh',0)",
            [(at % len(rssi), key[0].timestamp(), v) for at, (key, v) in enumerate(rows.items())],
        )
    readings.quantile(0.99).rename("alert_high").rename_axis("id").to_csv("limits.csv")
    with Path("events.jsonl").open("w") as events:
        for row, ((moment, name), value) in enumerate(rows.items()):
            counter, device = divmod(row, len(rssi))
            event = {
                "time": (moment + pd.Timedelta(seconds=device)).isoformat() + "Z",
                "deviceInfo": {"devEui": f"{device:016x}", "deviceName": name},
                "fCnt": counter,
                "data": "AAAAAAAAAAAAAA==",
                "object": {"temperature": round(value, 1)},
                "rxInfo": [{"gatewayId": "hub", "rssi": round(rssi[device]), "snr": 2.0}],
                "txInfo": {
                    "frequency": 868_100_000,
                    "modulation": {"lora": {"bandwidth": 125_000, "spreadingFactor": 9}},
                },
            }
            print(json.dumps(event), file=events)


@contextlib.contextmanager
def inputs(count):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(count)
        yield


def start(command):
    words = shlex.split(command.format(fresh=time.time_ns()))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-m", "motewise", *words], **quiet)


def time_command(command, repeats):
    times = []
    for _ in range(repeats):
        started, process = time.perf_counter(), start(command)
        if process.wait():
            raise SystemExit(f"failed: motewise {command}")
        times.append(time.perf_counter() - started)
    return min(times)


def label(command):
    short = command.replace(HISTORY, "...").replace("--sensors sensors.csv", "...")
    return f"`{short.split(' --out')[0]}`"


def show(title, columns):
    print(f"\n| {title} | " + " | ".join(columns) + " |\n|---|" + "---|" * len(columns))
    for name in next(iter(columns.values())):
        print(
            f"| {name} | "
            + " | ".join(f"{column[name]:.3g}" for column in columns.values())
            + " |",
            flush=True,
        )


def commands():
    columns = {}
    for size, count in SIZES.items():
        with inputs(count):
            repeats = 2 if size == "small" else 1  # the first small run warms the cache
            columns[f"{count} sensors, s"] = {
                label(one): time_command(one, repeats) for one in COMMANDS
            }
    show("command", columns)


def function_calls():
    m, files = motewise, ("sensors.csv", "readings.csv")
    sensors, readings = m.read_sensors(files[0]), m.read_readings(files[1])
    audit, schedule = m.audit_sensors(sensors, readings), m.schedule_reports(sensors, readings)
    predictor = m.schedule_reports(sensors, readings, method="predictor")
    center, plan = (
        m.FusionCenter(sensors.assign(alert_high=25), readings[:-1]),
        m.plan_alarms(sensors),
    )
    compared = m.compare_alarms(sensors, schemes="adaptive,aloha", runs=2)
    trained, study = compared.trained["adaptive"], m.run_study(sensors=sensors, readings=readings)
    grid = np.random.default_rng(0).random((10_000, 2)) * sensors[["x", "y"]].max().to_numpy()
    located = m.read_sensors(
        pd.DataFrame({"id": sensors["id"], "lon": sensors["x"] / 1e5, "lat": sensors["y"] / 1e5})
    )
    values = readings.to_numpy()
    alarm_env, polling_env = m.alarm_environment(sensors), m.PollingEnv(sensors)
    alarm_env.reset(seed=0)
    polling_env.reset(seed=0)

    def a_round():
        twin, now = center.copy(), readings.index[-1]
        twin.tell(now, readings.iloc[-1][twin.ask(now)])
        twin.estimate()

    return {
        "read_sensors": lambda: m.read_sensors(files[0]),
        "read_snapshot": lambda: m.read_snapshot("snapshot.csv"),
        "read_points, read_hazards": lambda: (
            m.read_points(files[0], sensors),
            m.read_hazards(files[0], sensors),
        ),
        "read_readings": lambda: m.read_readings(files[1], sensors),
        "read_quantities": lambda: m.read_quantities(files[1], sensors),
        "read_gateways, read_links, read_walls": lambda: (
            m.read_gateways(files[0]),
            m.read_links("links.csv"),
            m.read_walls("walls.csv"),
        ),
        "read_record, events": lambda: m.read_record("events.jsonl"),
        "read_record, a folder": lambda: m.read_record("folder"),
        "read_record, a database": lambda: m.read_record(
            "sqlite:///readings.db", read=m.ReadOptions(query="select * from readings")
        ),
        "read_record, a live store": lambda: m.read_record("live.sqlite"),
        "survey_links": lambda: m.survey_links("events.jsonl"),
        "plan_alarms, LoRaWAN": lambda: m.plan_alarms(sensors, radio="lorawan"),
        "read_alarm_log": lambda: m.read_alarm_log("log.csv"),
        "write_table, read_plan": lambda: (
            m.write_table(plan.table, "p.csv"),
            m.read_plan("p.csv"),
        ),
        "to_degrees": lambda: m.to_degrees(sensors, located),
        "built_in_plant": m.built_in_plant,
        "built_in_building": m.built_in_building,
        "simulate_readings": lambda: m.simulate_readings(sensors),
        "compare_alarms": lambda: m.compare_alarms(sensors, schemes="aloha,mab,adaptive", runs=2),
        "save_scheme, load_scheme": lambda: (
            m.save_scheme(trained, "s.npz"),
            m.load_scheme("s.npz"),
        ),
        "plan_alarms": lambda: m.plan_alarms(sensors),
        "save_plan": lambda: m.save_plan(plan, "plan.csv"),
        "score_plan": lambda: m.score_plan(sensors, plan.table),
        "score_patterns": lambda: m.score_patterns(sensors, np.full((len(sensors), 8), 1 / 8)),
        "export_firmware": lambda: m.export_firmware(trained, "firmware"),
        "FusionCenter": lambda: m.FusionCenter(sensors, readings),
        "ask, tell, estimate": a_round,
        "alerts": center.alerts,
        "predict, 10,000 points": lambda: center.predict(grid),
        "suggest_sites": lambda: center.suggest_sites(3, grid[:1000]),
        "save, load": lambda: (center.save("c.npz"), m.FusionCenter.load("c.npz")),
        "replay_history": lambda: m.replay_history(sensors, readings),
        "map_field": lambda: m.map_field(sensors, readings),
        "schedule_reports": lambda: m.schedule_reports(sensors, readings),
        "zigbee_requests": lambda: m.zigbee_requests(m.read_reporting(schedule.intervals)),
        "export_predictor": lambda: m.export_predictor(predictor, "predictor"),
        "fill_gaps": lambda: m.fill_gaps(sensors, readings),
        "audit_sensors": lambda: m.audit_sensors(sensors, readings),
        "write_audit": lambda: m.write_audit(audit, "audit"),
        "compare_samplers": lambda: m.compare_samplers(sensors, readings, quick=True),
        "train_sampler": lambda: m.train_sampler(sensors, readings, quick=True),
        "simulate_plant": lambda: m.simulate_plant(sensors, readings),
        "run_study": lambda: m.run_study(sensors=sensors, readings=readings),
        "write_study": lambda: m.write_study(study, "study"),
        "paired_differences, latex_table": lambda: m.latex_table(
            compared.summary, m.paired_differences(compared.runs)
        ),
        "write_comparison": lambda: m.write_comparison(compared, "comparison"),
        "score_alerts": lambda: m.score_alerts(values, values > 24, values[0] - 5, values[0] + 5),
        "check_scheme": lambda: m.check_scheme("aloha"),
        "alarm_environment, a step": lambda: alarm_env.step(dict.fromkeys(alarm_env.agents, 1)),
        "PollingEnv, a step": lambda: polling_env.step(0),
    }


def time_call(call):
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def functions():
    columns = {}
    for size, count in SIZES.items():
        with inputs(count):
            repeats = range(2 if size == "small" else 1)
            calls = function_calls().items()
            columns[f"{count} sensors, ms"] = {
                name: min(time_call(call) for _ in repeats) for name, call in calls
            }
    show("function", columns)


def interrupt(command, after):
    process = start(command)
    time.sleep(after)
    if process.poll() is not None:
        raise SystemExit(f"ended before the interrupt: motewise {command}")
    started = time.perf_counter()
    os.kill(process.pid, signal.SIGINT)
    process.wait()
    waited = time.perf_counter() - started
    if scraps := list(Path().rglob(".*")):
        raise SystemExit(f"motewise {command} left {scraps}")
    return waited


def interrupts():
    with inputs(3000):
        columns = {
            f"after {after} s": {label(one): interrupt(one, after) for one in LONG_COMMANDS}
            for after in (2, 5)
        }
    show("seconds to stop at Ctrl-C", columns)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, functions, interrupts)}
    for name in sys.argv[1:] or parts:
        parts[name]()
