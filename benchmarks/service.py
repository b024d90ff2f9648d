"""The live service on a real Mosquitto: its accuracy, throughput, alerts and memory.

    python benchmarks/service.py DATA [accuracy] [listening] [throughput] [memory]

DATA holds `intel_lab/`. Each part starts its own broker on loopback, with Mosquitto's stock
limits, and its own `motewise serve`. The stores go in the system's temporary folder, which must
be on a real disk for the commits to cost what they do in use; TMPDIR moves it.
"""

import argparse
import json
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
from paho.mqtt import client as mqtt

from motewise.files.readings import read_readings
from motewise.sensing.replay.history import replay_history
from motewise.service.emulator import emulate
from motewise.service.history import export_history


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return True
        time.sleep(0.05)
    return False


def metric(run, name):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{run.page}/metrics") as response:
        lines = response.read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"motewise_{name}"))


@contextmanager
def running(folder, *arguments):
    """A broker, a service, and a client that is connected to the broker."""
    port, page = free_port(), free_port()
    config = folder / "mosquitto.conf"
    config.write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n"
    )
    run = SimpleNamespace(broker=f"mqtt://127.0.0.1:{port}", page=f"http://127.0.0.1:{page}")
    run.store = folder / "store.sqlite"
    serve = [sys.executable, "-m", "motewise", "serve", "--broker", run.broker, "--port", page]
    with ExitStack() as stack:
        for command in (
            [shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", config],
            [*serve, "--store", run.store, *arguments],
        ):
            process = stack.enter_context(subprocess.Popen(list(map(str, command))))
            stack.callback(process.terminate)
        run.service = psutil.Process(process.pid)
        assert wait_for(lambda: metric(run, "connected"))
        run.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        run.client.max_inflight_messages_set(0)
        run.client.connect("127.0.0.1", port)
        stack.callback(run.client.disconnect)
        yield run


@contextmanager
def webhook():
    """An Apprise URL on loopback, and the time at which it first heard of each sensor's alert."""
    notified = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            now, size = time.time(), int(self.headers["Content-Length"])
            for name in re.findall(
                r"\b(s\d+) is above", json.loads(self.rfile.read(size))["message"]
            ):
                notified.setdefault(name, now)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}", notified
        server.shutdown()


def accuracy(folder, options):
    """The estimates that the service publishes, against `sense replay` on the same rounds."""
    data = options.data / options.set
    sensors, readings = data / "sensors.csv", data / "readings.csv"
    replay, reports, subscribed = replay_history(sensors, readings, curve_rounds=0), [], []
    with running(folder, "--sensors", sensors, "--readings", readings, "--emulated") as run:
        run.client.on_message = lambda _, __, message: reports.append(json.loads(message.payload))
        run.client.on_subscribe = lambda *_: subscribed.append(True)
        run.client.subscribe("motewise/estimates")
        run.client.loop_start()
        assert wait_for(lambda: subscribed)
        done = emulate(sensors, readings, broker=run.broker, speedup=options.speedup)
        assert done.rounds == replay.scored_rounds, "interrupted"
        assert wait_for(lambda: sum(report["final"] for report in reports) == done.rounds)
    finals = [report["sensors"] for report in reports if report["final"]]
    means = pd.DataFrame([{row["id"]: row["mean"] for row in rows} for rows in finals])
    truth = read_readings(readings)[means.columns].to_numpy()[-done.rounds :]
    rmse = np.sqrt(np.nanmean((means.to_numpy(float) - truth) ** 2))
    yield f"{options.set}: rounds, polls a round", f"{done.rounds}, {done.polls / done.rounds:g}"
    yield "RMSE live, RMSE of replay", f"{rmse:.4f}, {replay.rmse:.4f}"
    yield "live over replay", f"{rmse / replay.rmse:.3f}"


def listening(folder, options):
    """The error that `--listen-only` promises, against that of really polling the same rounds."""
    data = options.data / options.set
    sensors, readings = data / "sensors.csv", data / "readings.csv"
    truth, errors = read_readings(readings).tz_localize("UTC"), []
    for mode in ([], ["--listen-only"]):
        (place := folder / str(len(mode))).mkdir()
        with running(place, "--sensors", sensors, "--emulated", *mode) as run:
            settings = {"speedup": 1e9, "history_share": 0, "report_every": len(mode)}
            emulate(sensors, readings, broker=run.broker, **settings)
            errors.append(metric(run, "shadow_rmse"))
        if not mode:
            means = export_history(run.store, what="estimates").set_index(["time", "id"])["mean"]
            errors[0] = np.sqrt(((means - truth.stack()) ** 2).mean())
    yield f"{options.set}, no history: RMSE polled, promised", "{:.3f}, {:.3f}".format(*errors)


def throughput(folder, options):
    """Every sensor reports three quantities unasked at QoS 1, in rounds of a second, as the
    service polls. Twice a second another sensor starts to read past its limit, and a webhook
    is notified."""
    count, total = 1000, options.rate * options.seconds
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 300, (count, 2))
    ids = [f"s{number}" for number in range(count)]
    table = {"id": ids, "x": places[:, 0], "y": places[:, 1], "alert_high_co2": 1000}
    pd.DataFrame(table).to_csv(folder / "sensors.csv", index=False)
    arguments = ["--sensors", folder / "sensors.csv", "--field", "temperature,humidity,co2"]
    with (
        webhook() as (url, notified),
        running(folder, *arguments, "--interval", 1, "--notify", url) as run,
    ):
        confirmed, outside, alerted = [], {}, {}

        def on_event(_, __, message):
            if (event := json.loads(message.payload))["kind"] == "alert":
                alerted.setdefault(event["id"], time.time())

        run.client.on_publish, run.client.on_message = lambda *_: confirmed.append(None), on_event
        run.client.subscribe("motewise/events")
        assert wait_for(lambda: metric(run, "fits_total"))
        cpu, began, sent = sum(run.service.cpu_times()[:2]), time.monotonic(), 0
        while len(confirmed) < total:
            due = min(total, int((time.monotonic() - began) * options.rate), len(confirmed) + 900)
            for number in range(sent, due):
                sensor, now = number % count, time.time()
                wave = np.sin(places[sensor, 0] / 50 + now / 30) + 0.05 * rng.normal(size=3)
                celsius, percent, ppm = (wave * [1, 5, 80] + [20, 45, 600]).tolist()
                if sensor * 13 % count < 2 * (number / options.rate - 2):
                    ppm += 700
                    outside.setdefault(ids[sensor], now)
                payload = (
                    f'{{"temperature": {celsius:.3f}, "humidity": {percent:.2f}, '
                    f'"co2": {ppm:.1f}, "time": {now:.6f}}}'
                )
                run.client.publish(f"motewise/sensors/{ids[sensor]}/reading", payload, 1)
            sent = max(sent, due)
            run.client.loop(0.005)
            if len(confirmed) == sent:
                time.sleep(0.005)
        sending = time.monotonic() - began
        run.client.loop_start()
        with closing(sqlite3.connect(run.store)) as db:
            rows = "SELECT max(rowid) FROM readings"
            wait_for(lambda: db.execute(rows).fetchone() == (3 * total,), 30)
        storing = time.monotonic() - began
        wait_for(lambda: outside.keys() <= alerted.keys() & notified.keys(), 10)
        cpu = sum(run.service.cpu_times()[:2]) - cpu
        fits, memory = metric(run, "fits_total"), run.service.memory_info().rss
    kept = export_history(run.store, everything=True)
    yield f"messages sent by {count:,} sensors", f"{total:,} at {total / sending:,.0f} a second"
    yield "values stored, lost", f"{len(kept):,}, {3 * total - len(kept):,}"
    yield "taken as fresh", f"{(kept['status'] == 'fresh').mean():.1%}"
    yield "all stored, after the last was sent", f"{storing - sending:.2f} s"
    yield "alerts due, false", f"{len(outside)}, {len(alerted.keys() - outside.keys())}"
    for what, told in (("alert", alerted), ("notification", notified)):
        delays = [told.get(name, np.inf) - since for name, since in outside.items()]
        yield f"reading to {what}: median, most", f"{np.median(delays):.2f} s, {max(delays):.2f} s"
    yield "the service's CPU time a message, rounds included", f"{1e6 * cpu / total:.0f} µs"
    yield "models fitted meanwhile; resident memory", f"{fits - 1:g}; {memory / 1e6:.0f} MB"
    yield "store size a value", f"{run.store.stat().st_size / len(kept):.0f} bytes"


def memory(folder, options):
    """The built-in plant, as fast as the service follows."""
    with running(folder) as run:
        for part in range(1, 6):
            done = emulate(broker=run.broker, speedup=1e12, rounds=options.rounds // 5)
            assert done.rounds == options.rounds // 5, "interrupted"
            size = run.service.memory_info().rss / 1e6
            yield f"resident memory after {part * options.rounds // 5:,} rounds", f"{size:.1f} MB"
        yield "models fitted", f"{metric(run, 'fits_total'):g}"


def main():
    parts = {part.__name__: part for part in (accuracy, listening, throughput, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--set", default="intel_lab", help="the data set for accuracy")
    parser.add_argument("--speedup", type=float, default=1e9, help="for accuracy")
    parser.add_argument("--rate", type=int, default=5000, help="messages a second")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=10_000)
    options = parser.parse_args()
    print("| measure | result |\n|---|---|")
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            for row in parts[name](Path(folder), options):
                print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
