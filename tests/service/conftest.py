import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pandas as pd
import pytest
from paho.mqtt import client as mqtt

from motewise.files.gateways.gateway import Message, Payload
from motewise.files.live_store import utc_times
from motewise.files.sensors import read_sensors
from motewise.plant.built_in import built_in_plant
from motewise.readings.rounds import Rounds
from motewise.service.applying import Applier
from motewise.service.broker.link import Link
from motewise.service.context import Context
from motewise.service.history import export_history
from motewise.service.loop import Loop
from motewise.service.network import ServedNetwork, Stated
from motewise.service.rounds.clock import Clock, Round
from motewise.service.rounds.reports import MODELLED
from motewise.service.rounds.rounds import LiveRounds
from motewise.service.serving import Service
from motewise.service.settings import PASSWORD, USERNAME, ServeSettings
from motewise.service.store import Reading, Store

PATIENCE = int(os.environ.get("MOTEWISE_PATIENCE", 180))
STEP = 900
TOOLS = Path(__file__).parents[2] / "build" / "tools"


def wait_for(condition, pause=0.05):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(url, **headers):
    """The status, text and headers; a status of None if nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, headers=headers), timeout=PATIENCE)
    except urllib.error.HTTPError as error:
        response = error
    except OSError:
        return None, "", {}
    with response:
        return response.status, response.read().decode(), response.headers


@contextmanager
def frozen(process):
    """A process that the test started hangs, with its sockets open."""
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


class Broker:
    """A real Mosquitto on loopback, which keeps its sessions across a restart."""

    def __init__(self, program, folder, lines):
        self.port, self.log = free_port(), folder / "mosquitto.log"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        usual = ["persistence true", "max_queued_messages 100000", "allow_anonymous true"]
        stated = {line.split()[0] for line in lines}
        settings = [
            f"user {getpass.getuser()}",
            f"persistence_location {folder}/",
            "set_tcp_nodelay true",
            "log_type all",
            f"listener {self.port} 127.0.0.1",
            *(line for line in usual if line.split()[0] not in stated),
            *lines,
        ]
        (folder / "mosquitto.conf").write_text("\n".join(settings) + "\n")
        self._command = [program, "-c", folder / "mosquitto.conf"]

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_for(self._listens)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def count(self, text):
        """How often the broker has logged something."""
        return self.log.read_text(errors="replace").count(text)

    def _listens(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Peer:
    """Another client of the broker: a gateway, or a reader of estimates."""

    def __init__(self, broker, topics):
        self.messages, self.subscribed = [], 0
        self.client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe([(topic, 0) for topic in topics])
        client.on_subscribe = lambda *_: setattr(self, "subscribed", self.subscribed + 1)
        client.on_message = lambda _, __, message: self.messages.append(message)
        client.reconnect_delay_set(0.1, 0.1)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        wait_for(lambda: self.subscribed)

    def send(self, messages, qos=1, **options):
        """Publish (topic, payload) pairs, and wait until the broker has them."""
        for topic, payload in messages:
            text = json.dumps(payload) if isinstance(payload, dict) else payload
            receipt = self.client.publish(topic, text, qos, **options)
        receipt.wait_for_publish(PATIENCE)

    def on(self, ending):
        return [message for message in self.messages if message.topic.endswith(ending)]

    def read(self, topic):
        """The JSON that has come on a topic, oldest first."""
        return [json.loads(m.payload) for m in self.messages if m.topic == topic and m.payload]

    def last(self, topic):
        return (self.read(topic) or [{}])[-1]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Bench:
    """Starts things for a test, and stops them afterwards."""

    wait_for, fetch, free_port, frozen = map(staticmethod, (wait_for, fetch, free_port, frozen))

    def __init__(self, program, folder, stack):
        self._program, self.folder, self._stack = program, folder, stack
        self.store = folder / "store.sqlite"

    def start_broker(self, *lines):
        self.broker = Broker(self._program("mosquitto"), self.folder, lines)
        self.broker.start()
        self._stack.callback(self.broker.stop)
        return self.broker

    def peer(self, *topics):
        peer = Peer(self.broker, topics or ["unused"])
        self._stack.callback(peer.close)
        return peer

    def service(self, *tables, ready=True, **settings):
        usual = {"broker": self.broker.url, "store": self.store, "port": 0}
        service = self._stack.enter_context(Service(*tables, **usual | settings))
        if ready:
            wait_for(lambda: "starting" not in self.health(service.url).get("causes", ()))
        return service

    def health(self, url):
        """What `/healthz` says; empty if nothing listens."""
        status, text, _ = fetch(f"{url}/healthz")
        health = json.loads(text or "{}")
        assert status == (None if not health else 200 if health["ok"] else 503)
        return health

    def state(self, url, **choices):
        return json.loads(fetch(f"{url}/state.json?{urllib.parse.urlencode(choices)}")[1])

    def problem(self, service, cause):
        """Waits until `/healthz` and the retained status both give a cause; returns its text."""
        peer = self.peer("motewise/status")
        wait_for(lambda: cause in peer.last("motewise/status").get("causes", ()))
        health = wait_for(lambda: cause in (found := self.health(service.url))["causes"] and found)
        return health["problems"][health["causes"].index(cause)]

    def serve(self, sensors, *arguments):
        """A healthy `motewise serve` process, with its page's `url`."""
        sensors.to_csv(self.folder / "sensors.csv", index=False)
        self.port = getattr(self, "port", None) or free_port()
        process = self.command(
            "serve",
            "--sensors",
            "sensors.csv",
            "--store",
            self.store,
            "--port",
            self.port,
            *arguments,
        )
        process.url = f"http://127.0.0.1:{self.port}"
        wait_for(lambda: self.health(process.url).get("current"))
        return process

    def tool(self, path):
        """Something that `outside/install.sh` has installed."""
        if not (TOOLS / path).exists():
            pytest.skip(f"run tests/service/outside/install.sh for {path}")
        return TOOLS / path

    def start(self, command, **options):
        process = subprocess.Popen(list(map(str, command)), cwd=self.folder, text=True, **options)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def command(self, *arguments):
        """A real `motewise` process."""
        command = [sys.executable, "-m", "motewise", *arguments, "--broker", self.broker.url]
        with (self.folder / "motewise.log").open("a") as log:
            return self.start(command, stdout=log, stderr=log)


@pytest.fixture(autouse=True)
def no_login(monkeypatch):
    for name in (USERNAME, PASSWORD):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def impatient(monkeypatch):
    """The service finds its problems sooner, so that tests wait less."""
    for name in (
        "health.watch.STALLED_SECONDS",
        "rounds.clock._EMULATOR_SECONDS",
        "health.presence.ECHO_SECONDS",
        "health.watch._SHORTEST_SECONDS",
    ):
        monkeypatch.setattr(f"motewise.service.{name}", 1.0)


@pytest.fixture
def bench(program, tmp_path):
    with ExitStack() as stack:
        yield Bench(program, tmp_path, stack)


@pytest.fixture(scope="session")
def plant():
    """Twelve sensors of the built-in plant, for 100 rounds."""
    sensors, readings = built_in_plant()
    sensors = sensors.iloc[::5].reset_index(drop=True)
    return sensors, readings[sensors["id"]].iloc[:100]


def network_of(sensors, history, settings):
    return ServedNetwork(
        Stated(read_sensors(sensors), history), settings.gateway.gateway(), settings
    )


@pytest.fixture
def open_store():
    def opened(path, sensors, **settings):
        chosen = ServeSettings.parse(settings)
        clock = "emulated" if chosen.emulated else "real"
        return Store(path, network_of(sensors, {}, chosen), clock)

    return opened


class Rig(Clock):
    """A service's rounds with no broker, on a clock that the test moves. Refits take no time."""

    def __init__(self, path, sensors, readings, history=60, row=60, **settings):
        super().__init__(STEP)
        self.path, self.sensors, self.settings = path, sensors, ServeSettings.parse(settings)
        self.truth, self.row = readings.tz_localize("UTC"), row
        past = {"value": Rounds(self.truth.iloc[:history])} if history else {}
        self.network = network_of(sensors, past, self.settings)
        self.ids = self.network.ids
        self.start()

    def now(self):
        return self.truth.index[0].timestamp() + self.row * STEP

    def start(self):
        self.store = Store(self.path, self.network, "real")
        self.store.enrol(self.network)
        self.journal, gateway = self.store.journal, self.settings.gateway.gateway()
        context = Context(self.settings, gateway, self, self.store, Link(self.settings))
        self.rounds = LiveRounds(context, self.network)
        if not self.rounds.current:
            self.rounds.open(self.read())
        self.settle()

    def settle(self):
        rounds = self.rounds
        wait_for(lambda: rounds.tend() or not any(fit.busy for fit in rounds.refits), 0.002)
        rounds.tend()

    def restart(self):
        self.store.close()
        self.start()

    def next(self):
        self.rounds.watch()
        self.row += 1
        if report := self.rounds.open(Round(self.now(), STEP)):
            self.journal.follow(MODELLED, report.events(report.time), report.time)
        self.settle()
        return report

    def arrival(self, name, values, stamp=None, message_id=None, after=10, **delivery):
        payload = Payload(values if isinstance(values, tuple) else (values,), stamp, message_id)
        return Reading(name, Message("", b"", self.now() + after, **delivery), payload)

    def send(self, *reading, deliveries=1, **how):
        self.store.deliveries += deliveries
        return self.rounds.take([self.arrival(*reading, **how)])[0].status

    def answer(self, names, after=0):
        row, now = self.truth.iloc[self.row], self.now() + after
        self.rounds.take([self.arrival(n, row[n], now, after=after) for n in names])

    def frame(self):
        self.rounds.watch()
        return self.rounds.report().frame()

    def stored(self):
        found = self.store.keys.rounds(self.store.db, self.now() + STEP, as_polled=False)
        times, values = zip(*found, strict=True)
        return pd.DataFrame([each[0] for each in values], utc_times(times), self.ids)[::-1]


class Feed(Clock):
    """A service's loop with no broker. Messages arrive at the time `at`, which the test moves."""

    at = 1_741_003_200.0

    def __init__(self, path, sensors=None, limits=None, interval=60, apply=None, **settings):
        super().__init__(interval)
        self.path, self.settings, self.apply = path, ServeSettings.parse(settings), apply
        table = pd.DataFrame({"id": []}, dtype="str") if sensors is None else read_sensors(sensors)
        self.stated, self.published = Stated(table, {}, limits=limits, is_open=sensors is None), []
        self.start()

    def now(self):
        return self.at

    def start(self):
        gateway, link = self.settings.gateway.gateway(), Link(self.settings)
        self.store = Store(self.path, ServedNetwork(self.stated, gateway, self.settings), "real")
        link.problem, link.publish = "", self.published.extend
        applier = None if self.apply is None else Applier(self.apply, None, gateway)
        context = Context(self.settings, gateway, self, self.store, link)
        self.loop, self.listening_since = Loop(context, self.stated, applier), self.at
        self.wait(0)

    def restart(self):
        self.store.close()
        self.start()

    def wait(self, seconds):
        self.at += seconds
        self.loop._advance(self.read())
        self.loop.rounds.watch()

    def model(self):
        """The report, once a model has been fitted."""
        rounds = self.loop.rounds
        wait_for(lambda: rounds.tend() or not any(fit.busy for fit in rounds.refits), 0.002)
        rounds.tend()
        self.loop._follow(report := rounds.report())
        return report

    def publish(self, messages, judged=True, **how):
        self.loop._advance(self.read())
        texts = [(t, p if isinstance(p, bytes) else json.dumps(p).encode()) for t, p in messages]
        self.loop._take([Message(*text, self.at, **how) for text in texts])
        if judged:
            self.loop.rounds.watch()

    def send(self, name, payload, **how):
        gateway = self.loop.gateway
        self.publish([(gateway.topic(gateway.layout.reading_topic, name), payload)], **how)

    def events(self, kind):
        """With times in seconds."""
        table = export_history(self.path, what="events").query("kind == @kind")
        epoch = pd.Timestamp(0, tz="UTC")
        times = {name: (table[name] - epoch).dt.total_seconds() for name in ("began", "ended")}
        return table.assign(**times).sort_values(["id", "began"])

    def health(self):
        self.loop.watch._began = -1e9
        self.loop._examine()
        return self.loop.watch.health()


@pytest.fixture
def feed(tmp_path):
    made = []

    def make(*tables, **settings):
        made.append(Feed(tmp_path / "store.sqlite", *tables, **settings))
        return made[-1]

    yield make
    for each in made:
        each.store.close()


@pytest.fixture
def rig(tmp_path, plant):
    made = []

    def make(**settings):
        usual = {"path": tmp_path / "store.sqlite", "sensors": plant[0], "readings": plant[1]}
        made.append(Rig(**usual | settings))
        return made[-1]

    yield make
    for each in made:
        each.store.close()
