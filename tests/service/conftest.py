import getpass
import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress

import pytest
from paho.mqtt import client as mqtt

from motewise.plant.built_in import built_in_plant
from motewise.service.serving import Service
from motewise.service.settings import PASSWORD, USERNAME

PATIENCE = 180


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


class Broker:
    """A real Mosquitto on loopback, which keeps its sessions across a restart."""

    def __init__(self, program, folder, lines):
        self.port, self.log = free_port(), folder / "mosquitto.log"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        settings = [
            f"user {getpass.getuser()}",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 100000",
            "set_tcp_nodelay true",
            "log_type all",
            f"listener {self.port} 127.0.0.1",
            *(lines or ["allow_anonymous true"]),
        ]
        (folder / "mosquitto.conf").write_text("\n".join(settings) + "\n")
        self._command = [program, "-c", folder / "mosquitto.conf"]

    def start(self):
        with self.log.open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_for(self._listens)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def count(self, text):
        """How often the broker has logged something."""
        return self.log.read_text(errors="replace").count(text)

    def _listens(self):
        assert self._process.poll() is None, self.log.read_text()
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

    def send(self, messages, **options):
        """Publish (topic, payload) pairs, and wait until the broker has them."""
        for topic, payload in messages:
            text = json.dumps(payload) if isinstance(payload, dict) else payload
            receipt = self.client.publish(topic, text, 1, **options)
        receipt.wait_for_publish(PATIENCE)

    def on(self, ending):
        return [message for message in self.messages if message.topic.endswith(ending)]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Bench:
    """Starts things for a test, and stops them afterwards."""

    wait_for, fetch, free_port = map(staticmethod, (wait_for, fetch, free_port))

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
            wait_for(lambda: not service.problems or "stopped" in service.problems[0])
        return service

    def command(self, *arguments):
        """A real `motewise` process."""
        command = [sys.executable, "-m", "motewise", *arguments, "--broker", self.broker.url]
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=self.folder,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@pytest.fixture(autouse=True)
def no_login(monkeypatch):
    for name in (USERNAME, PASSWORD):
        monkeypatch.delenv(name, raising=False)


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
