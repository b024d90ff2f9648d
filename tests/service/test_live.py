"""The service and the emulator on a real Mosquitto."""

import json
import signal
import time

import numpy as np
import pandas as pd
import pytest
from paho.mqtt.client import Client

from motewise._runtime.errors import InputError
from motewise.files.gateways.known import GATEWAYS
from motewise.sensing.replay.history import replay_history
from motewise.service.emulator import emulate
from motewise.service.history import export_history

LONG = "365d"  # so that a test stays within one round


def reading(name, payload):
    return f"motewise/sensors/{name}/reading", payload


def play(bench, plant, **settings):
    return emulate(*plant, broker=bench.broker.url, speedup=1e9, **settings)


def stored(bench):
    return export_history(bench.store, everything=True)


def test_live_estimates_are_as_good_as_replays(bench, plant):
    bench.start_broker()
    peer = bench.peer("motewise/estimates")
    bench.service(*plant, emulated=True, ready=False, budget=3)
    done = play(bench, plant)
    assert (done.rounds, done.polls, done.readings) == (40, 120, 120)

    def finals():
        reports = [json.loads(message.payload) for message in peer.messages]
        return [report for report in reports if report["final"]]

    bench.wait_for(lambda: len(finals()) == 40)
    means = [[sensor["mean"] for sensor in report["sensors"]] for report in finals()]
    rmse = np.sqrt(np.mean((means - plant[1].to_numpy()[60:]) ** 2))
    assert rmse == pytest.approx(replay_history(*plant, budget=3, curve_rounds=0).rmse, rel=0.05)


@pytest.mark.parametrize("preset", list(GATEWAYS)[1:])
def test_each_gateway_is_polled(bench, plant, preset):
    bench.start_broker()
    gateway = {"preset": preset, "application": "app", "command": "01"}
    service = bench.service(*plant, emulated=True, ready=False, budget=2, gateway=gateway)
    assert play(bench, plant, rounds=3, gateway=gateway).readings == 6
    assert (service.counts["fresh"], service.counts["unknown_device"]) == (6, 0)


def test_on_the_real_clock_history_gives_estimates_at_once(bench, plant):
    _, peer = bench.start_broker(), bench.peer("motewise/sensors/+/poll")
    history = plant[1].shift(freq=pd.Timestamp.now().floor("15min") - plant[1].index[-9])
    history.iloc[-4:] = 1000  # in the future
    service = bench.service(plant[0], history, budget=2)
    assert service.estimate()["mean"].between(15, 35).all()
    bench.wait_for(lambda: len(peer.messages) >= 2)


def test_loss_and_delay(bench, plant):
    bench.start_broker()
    service = bench.service(*plant, emulated=True, ready=False, budget=6)
    done = play(bench, plant, loss=0.2, delay="15min")
    counts = service.counts
    assert counts["fresh"] + counts["late"] == done.readings == len(stored(bench))
    assert counts["late"] / done.readings == pytest.approx(np.exp(-1), abs=0.15)
    assert done.lost / 240 == pytest.approx(1 - 0.8**2, abs=0.12)


def test_listening_sends_no_polls(bench, plant):
    bench.start_broker()
    service = bench.service(*plant, emulated=True, ready=False, listen_only=True, budget=3)
    done = play(bench, plant, report_every=1, rounds=5)
    assert (done.polls, done.readings) == (0, 60)
    bench.wait_for(lambda: "saved_ratio 0.5" in bench.fetch(f"{service.url}/metrics")[1])


def test_the_wrong_emulator_is_pointed_out_and_leaves_no_trace(bench, plant, caplog):
    bench.start_broker()
    other = plant[1].add_prefix("other").shift(freq="-400D")
    with bench.service(*plant, emulated=True, ready=False):
        emulate(readings=other, broker=bench.broker.url, speedup=1e9, rounds=3)
    assert caplog.text.count("no poll has come") == 1
    service = bench.service(*plant, emulated=True, ready=False)
    play(bench, plant, rounds=3)
    assert caplog.text.count("no poll has come") == 1
    assert service._loop.rounds.refits[0]._fitted > 40  # so the history was used


def test_a_restarted_emulator_joins_the_service_where_it_is(bench, plant):
    bench.start_broker()
    for _ in range(2):
        with bench.service(*plant, emulated=True, ready=False):
            play(bench, plant, rounds=4, history_share=0.95, loop=True)
    assert stored(bench)["time"].nunique() == 8
    assert stored(bench)["time"].max() == plant[1].index[-1].tz_localize("UTC") + pd.Timedelta(
        "45min"
    )
    bench.service(*plant, emulated=True, ready=False)
    with pytest.raises(InputError, match="already reached"):
        play(bench, plant)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_bad_messages_are_acknowledged_counted_and_skipped(bench, plant, protocol, caplog):
    broker, peer = bench.start_broker(), bench.peer()
    peer.send([reading("T06", "99")], retain=True)
    service = bench.service(plant[0], interval=LONG, gateway={"protocol": protocol})
    bad = {
        "malformed": reading("T01", b"\xff{"),
        "oversized": reading("T01", "1" * 100_000),
        "null": reading("T01", {"value": None}),
        "not_finite": reading("T01", '{"value": NaN}'),
        "unknown_device": reading("stranger", "1"),
        "emulated": reading("T01", {"value": 1, "emulated": True}),
    }
    ahead = reading("T11", {"value": 99, "time": time.time() + 86_400})
    peer.send([*list(bad.values()) * 25, ahead, reading("T01", "20.5")])
    bench.wait_for(lambda: broker.count("Received PUBACK from motewise") >= 153)
    bench.wait_for(lambda: service.estimate()["fresh"].sum() == 2)  # the view may show one first
    counted = {outcome: count for outcome, count in service.counts.items() if count}
    assert counted == dict.fromkeys(bad, 25) | {"retained": 1, "fresh": 2}
    assert service.estimate().query("fresh")["mean"].to_dict() == {"T01": 20.5, "T11": 99}
    assert "T01/reading' is not JSON" in caplog.text
    assert caplog.text.count("has no value") == 1


def test_undated_readings_that_waited_are_exported_over_the_outage(bench, plant):
    _, peer = bench.start_broker(), bench.peer()
    settings = {"interval": 0.2, "listen_only": True, "gateway": {"protocol": "3.1.1"}}
    bench.service(plant[0], **settings).stop()
    stopped = pd.Timestamp.now("UTC")
    peer.send(reading("T01", str(value)) for value in range(200))
    time.sleep(0.3)  # longer than a round
    restarted = pd.Timestamp.now("UTC")
    service = bench.service(plant[0], **settings)
    bench.wait_for(lambda: service.counts["undated"] == 200)
    bench.wait_for(lambda: export_history(bench.store)["time"].iloc[0] < restarted)
    table = export_history(bench.store)
    assert table["value"].tolist() == list(range(200))
    assert table["time"].iloc[100] > stopped
    assert service.counts["fresh"] == 0
    bench.wait_for(lambda: peer.send([reading("T01", "20")]) or service.counts["fresh"])


def test_what_does_not_fit_in_memory_is_fetched_again(bench, plant, monkeypatch):
    _, peer = bench.start_broker(), bench.peer()
    bench.service(plant[0], interval=LONG).stop()
    peer.send(reading("T01", str(value)) for value in range(250))
    monkeypatch.setattr("motewise.service.broker.inbox.MOST_HELD", 100)
    service = bench.service(plant[0], interval=LONG)
    bench.wait_for(lambda: service.counts["fresh"] == 250)
    assert sorted(stored(bench)["value"]) == list(range(250))


def test_polling_goes_on_when_the_interval_is_made_longer(bench, plant):
    bench.start_broker()
    bench.service(plant[0], interval=1, listen_only=True).stop()
    peer = bench.peer("motewise/sensors/+/poll")
    bench.service(plant[0], interval=LONG, budget=2)
    bench.wait_for(lambda: len(peer.messages) == 2)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_bare_readings_whose_acknowledgements_were_lost_count_once(
    bench, plant, monkeypatch, protocol
):
    broker, peer = bench.start_broker(), bench.peer()
    settings = {"interval": LONG, "gateway": {"protocol": protocol}}
    with monkeypatch.context() as patch, bench.service(plant[0], **settings) as service:
        patch.setattr(Client, "ack", lambda *_: None)
        peer.send([reading("T01", "20")] * 10)
        bench.wait_for(lambda: service.counts["fresh"] == 10)
    broker.stop()
    broker.start()
    service = bench.service(plant[0], **settings)
    bench.peer().send([reading("T01", "20")] * 5)
    bench.wait_for(lambda: sum(service.counts.values()) == 15)
    assert (service.counts["duplicate"], len(stored(bench))) == (10, 15)


def test_every_reading_is_stored_once_through_kills_and_a_broker_restart(bench, plant):
    broker, peer = bench.start_broker(), bench.peer("motewise/sensors/+/poll")
    sent = 0

    def burst():
        """Dated, numbered and bare readings. The bare ones are all alike."""
        nonlocal sent
        for number in range(sent, sent := sent + 400):
            yield reading("T01", {"value": number, "time": time.time()})
            yield reading("T06", {"value": number, "message_id": number})
            yield reading("T11", "20")

    def acknowledged():
        return broker.count("Received PUBACK from motewise")

    def serve():
        # With no status topic, every acknowledgement is a reading's.
        return bench.serve(plant[0], "--interval", 0.2, "--set", "gateway.prefix=")

    service = serve()
    for _ in range(2):
        service.send_signal(signal.SIGSTOP)
        peer.send(burst())
        before = acknowledged()
        service.send_signal(signal.SIGCONT)
        # A short pause, so that the kill tends to fall between a commit and its last ack.
        bench.wait_for(lambda before=before: acknowledged() > before, pause=0.001)
        service.kill()
        service.wait()
        assert len(stored(bench)) >= acknowledged()
        service = serve()
    service.send_signal(signal.SIGSTOP)
    peer.send(burst())
    broker.stop()
    service.send_signal(signal.SIGCONT)
    bench.wait_for(lambda: "broker" in bench.health(service.url)["causes"])
    broker.start()
    bench.wait_for(lambda: peer.subscribed == 2)
    peer.messages.clear()
    peer.send([reading("T16", "1")])
    bench.wait_for(lambda: "T16" in set(stored(bench)["id"]) and peer.on("/poll"))
    values = stored(bench).groupby("id")["value"].apply(sorted)
    assert values["T01"] == values["T06"] == list(range(sent))
    assert values["T11"] == [20] * sent
    service.terminate()
    assert service.wait(60) == 0


def test_a_full_disk_stops_acknowledgements_until_there_is_room(bench, plant):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("a running process's file size limit cannot be changed here")
    broker, peer = bench.start_broker(), bench.peer()
    service = bench.serve(plant[0], "--interval", LONG, "--set", "gateway.prefix=", "--budget", 0)
    usual = resource.prlimit(service.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    peer.send(reading("T01", str(value)) for value in range(50))
    bench.wait_for(lambda: "store" in bench.health(service.url)["causes"])
    assert broker.count("Received PUBACK from motewise") == len(stored(bench)) == 0
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, usual)
    bench.wait_for(lambda: broker.count("Received PUBACK from motewise") == 50)
    assert sorted(stored(bench)["value"]) == list(range(50))
    bench.wait_for(lambda: bench.health(service.url)["ok"])
    service.send_signal(signal.SIGINT)
    assert service.wait(60) == 0


def test_estimates_can_go_to_a_topic_for_each_sensor(bench):
    _, peer = bench.start_broker(), bench.peer("out/+", "motewise/sensors/+/poll")
    sensors = pd.DataFrame({"id": ["a+", "#", "$b/c"], "x": [0, 1, 2], "y": [0, 1, 0]})
    spelt = ["a%2B", "%23", "%24b%2Fc"]
    bench.service(sensors, interval=LONG, budget=3, gateway={"estimate_topic": "out/{id}"})
    bench.wait_for(lambda: len(peer.messages) == 3)
    assert {message.topic.split("/")[2] for message in peer.messages} == set(spelt)
    peer.send(reading(name, str(value)) for value, name in enumerate(spelt))
    bench.wait_for(lambda: len(peer.messages) == 6)
    found = {message.topic: json.loads(message.payload) for message in peer.messages[3:]}
    for value, name in enumerate(spelt):
        row = found[f"out/{name}"]
        assert (row["id"], row["mean"], row["silent"]) == (sensors["id"][value], value, False)
