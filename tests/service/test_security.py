import socket
import subprocess
from contextlib import closing
from unittest.mock import Mock

import pytest

from motewise._runtime.errors import InputError
from motewise.service.broker.link import Link
from motewise.service.settings import PASSWORD, USERNAME, ServeSettings
from motewise.service.web.server import answers_to

SECRET = "hunter2-secret"


@pytest.fixture
def login(monkeypatch):
    monkeypatch.setenv(USERNAME, "plant")
    monkeypatch.setenv(PASSWORD, SECRET)


@pytest.fixture
def no_network(monkeypatch):
    """A guard that failed must not lead to a connection."""

    def refuse(*arguments, **options):
        pytest.fail("the network was used")

    for name in ("getaddrinfo", "create_connection", "create_server"):
        monkeypatch.setattr(socket, name, refuse)


@pytest.mark.parametrize("command", ["serve", "emulate"])
@pytest.mark.parametrize(
    "arguments",
    [
        ["--broker", f"mqtt://plant:{SECRET}@broker.invalid"],
        ["--broker", f"mqtts://broker.invalid?password={SECRET}"],
        ["--broker", f"mqtt://plant:{SECRET}"],
        ["--set", f"broker=['plant:{SECRET}@broker.invalid']"],
        ["--set", f"password={SECRET}"],
        ["--set", f"gateway.password={SECRET}"],
    ],
)
def test_a_secret_among_the_settings_is_refused_and_not_echoed(cli, no_network, command, arguments):
    outcome = cli(command, *arguments)
    assert outcome.status == 2
    assert SECRET not in outcome.out + outcome.err


@pytest.mark.parametrize("command", ["serve", "emulate"])
def test_a_password_never_leaves_the_machine_in_clear(cli, no_network, login, tmp_path, command):
    outcome = cli(command, "--broker", "mqtt://broker.invalid")
    assert (outcome.status, "unencrypted" in outcome.err) == (2, True)
    assert SECRET not in outcome.err
    assert not list(tmp_path.iterdir())


def test_where_a_password_may_go(login, no_network):
    """A link that is only made connects to nothing."""
    for settings in [
        {},
        {"broker": "mqtt://[::1]"},
        {"broker": "mqtts://broker.invalid"},
        {"broker": "mqtt://broker.invalid", "clear_password": True},
    ]:
        assert Link(ServeSettings.parse(settings))._login == ("plant", SECRET.encode())
    with pytest.raises(InputError):
        Link(ServeSettings.parse({"broker": "mqtt://127.0.0.1.invalid"}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ca-file", "ca.pem"], "mqtts://"),
        (["--ca-file", "ca.pem", "--broker", "mqtts://localhost"], "ca.pem: No such file"),
        (["--interval", "month"], "such as 30s"),
        (["--budget", "lots"], "budget"),
        (["--gateway", "chirpstack", "--application", "a", "--budget", "2"], "command"),
        (["--set", "gateway=chirpstack", "--application", "a", "--budget", "2"], "command"),
        (["--readings", "past.csv"], "past.csv"),
        (["--apply", "table.csv"], "zigbee2mqtt"),
        (["--set", "units.co2=ppm"], "unknown quantity"),
        (["--set", "sensors=1"], "unknown setting"),
    ],
)
def test_bad_options(cli, no_network, arguments, message):
    outcome = cli("serve", *arguments)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_host_names():
    usual = ServeSettings.parse({})
    assert usual.host == "127.0.0.1"
    assert all(answers_to(name, usual) for name in ("localhost:1", "127.0.0.1", "[::1]:80"))
    assert not any(answers_to(name, usual) for name in ("", "site.invalid", "192.0.2.1", "["))
    wide = ServeSettings.parse({"host": "0.0.0.0", "allowed_hosts": ["Plant.invalid"]})
    assert answers_to("192.0.2.1:8050", wide)
    assert answers_to("plant.invalid", wide)
    assert not answers_to("site.invalid", wide)


def test_a_connection_that_times_out_says_so(monkeypatch):
    monkeypatch.setattr(socket, "create_connection", Mock(side_effect=TimeoutError("timed out")))
    link = Link(ServeSettings.parse({}), "unused")
    link.receive(0)
    assert link.problem.endswith(": timed out")


def test_tls_and_login(bench, program, plant, login, cli, monkeypatch, caplog):
    folder = bench.folder

    def certificate(name, *options):
        command = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key"
        command = [program("openssl"), *command.split(), "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    certificate("ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certificate("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    command = [program("mosquitto_passwd"), "-c", "-b", folder / "passwords", "plant", SECRET]
    subprocess.run(command, check=True)
    broker = bench.start_broker(
        f"certfile {folder}/broker.pem",
        f"keyfile {folder}/broker.key",
        f"password_file {folder}/passwords",
        "allow_anonymous false",
    )
    url, trusted = f"mqtts://127.0.0.1:{broker.port}", ["--ca-file", folder / "ca.pem"]

    def refusal(*arguments):
        outcome = cli("serve", "--port", 0, "--broker", *arguments)
        assert (outcome.status, SECRET in outcome.err) == (2, False)
        return outcome.err

    with closing(Link(ServeSettings.parse({"broker": broker.url}), "unused")) as plain:
        bench.wait_for(lambda: plain.receive(0.05) or "mqtt:// or mqtts://" in plain.problem)
    assert "not trusted" in refusal(url)
    assert "not trusted" in refusal(url.replace("127.0.0.1", "localhost"), *trusted)
    assert broker.count("u'plant'") == 0
    caplog.set_level("DEBUG")
    with bench.service(plant[0], broker=url, ca_file=trusted[1]) as service:
        assert (service.problems, broker.count("u'plant'")) == ([], 1)
        for path in ("", "state.json", "healthz", "metrics"):
            assert SECRET not in bench.fetch(f"{service.url}/{path}")[1]
    assert SECRET not in caplog.text
    assert SECRET.encode() not in bench.store.read_bytes()
    monkeypatch.setenv(PASSWORD, f"wrong-{SECRET}")
    for protocol in ("5", "3.1.1"):
        assert "refused the login" in refusal(url, *trusted, f"--set=gateway.protocol={protocol}")
