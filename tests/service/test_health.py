"""Each way of not working shows in `/healthz` and on the status topic, with its cause."""

import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.files.gateways.gateway import Message
from motewise.service.broker.inbox import Inbox
from motewise.service.emulator import emulate
from motewise.service.history import export_history
from motewise.service.rounds.rounds import LiveRounds

LONG, STATUS = "365d", "motewise/status"
pytestmark = pytest.mark.usefixtures("impatient")


def readings(count, payload="20"):
    return [("motewise/sensors/T01/reading", payload)] * count


def gaps(bench):
    return export_history(bench.store, what="events").query("kind == 'gap'")


@pytest.mark.parametrize("listen_only", [False, True])
def test_all_devices_silent(bench, plant, listen_only):
    _, peer = bench.start_broker(), bench.peer()
    service = bench.service(plant[0], interval=0.2, listen_only=listen_only)
    bench.wait_for(lambda: peer.send(readings(1)) or service.counts["fresh"] > 12)
    assert "all devices have been silent" in bench.problem(service, "silent")

    def is_kept_as_over():
        events = export_history(bench.store, what="events").query("id == 'silent'")
        return not service.problems and (events["ended"] > events["began"]).any()

    bench.wait_for(lambda: peer.send(readings(1)) or is_kept_as_over())


def test_a_wrong_field_names_the_right_one(bench, plant):
    _, peer = bench.start_broker(), bench.peer()
    service = bench.service(plant[0], interval=LONG, gateway={"field": "temp"})
    peer.send(readings(3, {"temperature": 20}))
    assert "field 'temp', but has 'temperature'" in bench.problem(service, "rejected")


def test_one_wrong_field_of_several_is_a_notice(bench, plant):
    _, peer = bench.start_broker(), bench.peer()
    service = bench.service(plant[0], interval=0.1, budget=0, gateway={"field": "co2,temp"})
    message = readings(1, {"co2": 600, "temperature": 20})
    bench.wait_for(
        lambda: peer.send(message) or "no message has held 'temp' yet" in service.notices
    )


def test_an_emulator_that_stops_or_dies(bench, plant):
    bench.start_broker()
    service = bench.service(*plant, emulated=True, ready=False)
    emulate(*plant, broker=bench.broker.url, speedup=1e9, rounds=2)
    assert bench.problem(service, "emulator") == "the emulator has stopped"
    plant[1].to_csv(bench.folder / "readings.csv")
    emulator = bench.command("emulate", "--readings", "readings.csv", "--speedup", 1)
    bench.wait_for(lambda: not service.problems)
    emulator.kill()
    assert bench.problem(service, "emulator") == "the emulator has stopped"


def test_a_hung_broker(bench, plant):
    broker = bench.start_broker()
    service = bench.service(plant[0], interval=LONG, budget=0)
    with bench.frozen(broker.process):
        bench.wait_for(lambda: "does not answer" in " ".join(service.problems))
        assert not bench.health(service.url)["current"]
    bench.wait_for(lambda: not service.problems)


def test_a_stalled_loop_says_so_and_loses_nothing(bench, plant, monkeypatch):
    _, peer, release = bench.start_broker(), bench.peer(), threading.Event()
    service = bench.service(plant[0], interval=LONG, budget=0)
    monkeypatch.setattr(LiveRounds, "tend", lambda _: release.wait())
    try:
        assert "stalled" in bench.problem(service, "stalled")
        peer.send(readings(5), qos=0)
    finally:
        release.set()
    bench.wait_for(lambda: service.counts["fresh"] == 5 and not service.problems)


def test_the_status_outlives_the_service(bench, plant):
    _, peer = bench.start_broker(), bench.peer(STATUS)
    with bench.service(plant[0], interval=LONG):
        bench.wait_for(lambda: peer.last(STATUS).get("ok"))
    bench.wait_for(lambda: not peer.last(STATUS)["online"])
    later = bench.peer(STATUS)
    assert bench.wait_for(lambda: later.last(STATUS))["problems"] == ["the service was stopped"]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_lost_session(bench, plant, protocol):
    broker, peer = bench.start_broker("persistence false"), bench.peer()
    settings = {"interval": LONG, "budget": 0, "gateway": {"protocol": protocol}}
    with bench.service(plant[0], **settings) as service:
        peer.send(readings(3))
        bench.wait_for(lambda: service.counts["fresh"] == 3)
    with bench.service(plant[0], **settings) as service:
        bench.wait_for(lambda: peer.send(readings(1)) or service.counts["fresh"])
        assert (service.notices, len(gaps(bench))) == ([], 0)
    broker.stop()
    broker.start()
    service = bench.service(plant[0], **settings)
    assert "persistence true" in bench.problem(service, "session")
    assert gaps(bench)["id"].tolist() == ["session"]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_an_overflowed_queue_is_counted(bench, plant, protocol):
    _, peer = bench.start_broker("max_queued_messages 100"), bench.peer()
    settings = {"interval": LONG, "budget": 0, "gateway": {"protocol": protocol}}
    bench.service(plant[0], **settings).stop()
    peer.send(readings(500))
    service = bench.service(plant[0], **settings)
    assert "max_queued_messages" in bench.problem(service, "overflow")
    lost = 500 - len(export_history(bench.store))
    assert lost <= gaps(bench)["value"].sum() <= lost + 10  # its own statuses were dropped too


@given(st.integers(1, 65_535), st.integers(0, 60_000), st.booleans())
def test_packet_ids_count_a_loss_unless_the_broker_reuses_them(first, lost, reuses):
    inbox = Inbox()
    for number in [*range(50), *(range(20) if reuses else ()), *range(50 + lost, 60 + lost)]:
        inbox.add(Message("", b"", packet=(first + number - 1) % 65_535 + 1))
    assert inbox.overflowed == (0 if reuses else lost)


@pytest.mark.parametrize("queues", [False, True])
def test_a_restart_at_qos_0_is_a_measured_gap(bench, plant, queues):
    _, peer = bench.start_broker(f"queue_qos0_messages {str(queues).lower()}"), bench.peer()
    with bench.service(plant[0], interval=LONG, budget=0) as service:
        peer.send(readings(1), qos=0)
        bench.wait_for(lambda: service.counts["fresh"])
    peer.send(readings(2000), qos=0)
    peer.send([("unused", "")])
    service = bench.service(plant[0], interval=LONG, budget=0)
    if queues:
        bench.wait_for(lambda: service.counts["fresh"] == 2000)
        assert (service.notices, len(gaps(bench))) == ([], 0)
    else:
        assert "at QoS 0" in bench.wait_for(lambda: service.notices)[0]
        (gap,) = gaps(bench).itertuples()
        assert export_history(bench.store)["time"].item() <= gap.began < gap.ended
    bench.wait_for(lambda: not service.problems)


@pytest.mark.parametrize("same_file", [False, True])
def test_a_copied_store_steals_nothing(bench, plant, same_file):
    _, peer = bench.start_broker(), bench.peer("+/status")
    settings, copy = {"interval": LONG, "budget": 0}, bench.folder / "copy.sqlite"
    bench.service(plant[0], **settings).stop()
    shutil.copy(bench.store, copy)
    if same_file:  # as in a cloned disk
        with closing(sqlite3.connect(copy)) as db, db:
            db.execute("DELETE FROM facts WHERE name = 'file'")
    services = [
        bench.service(plant[0], **settings),
        bench.service(plant[0], store=copy, **settings),
    ]

    def both_are_settled():
        first, second = peer.last(STATUS), peer.last("motewise-2/status")
        return first.get("ok") and second.get("ok") and first["client_id"] != second["client_id"]

    bench.wait_for(both_are_settled)
    peer.send(readings(100))
    bench.wait_for(lambda: [service.counts["fresh"] for service in services] == [100, 100])
    assert "motewise-2/" in " ".join(services[1].notices)


@pytest.mark.parametrize("start", ["in turn", "together", "while the first is stalled"])
def test_two_services_keep_their_estimates_apart(bench, plant, monkeypatch, start):
    _, peer, release = bench.start_broker(), bench.peer("+/estimates"), threading.Event()

    def service(field, ready):
        settings = {"store": bench.folder / field, "gateway": {"field": field}}
        return bench.service(plant[0], interval=0.05, ready=ready, **settings)

    first = service("temperature", ready=start != "together")
    if "stalled" in start:
        monkeypatch.setattr(first._loop.rounds, "tend", release.wait)
        bench.wait_for(lambda: "stalled" in " ".join(first.problems))
    try:
        second = service("co2", ready=False)
        bench.wait_for(lambda: second.estimate() is not None)
    finally:
        release.set()
    topics = "motewise/estimates", "motewise-2/estimates"
    bench.wait_for(lambda: all(peer.read(topic) for topic in topics))
    quantities = [{report["quantity"] for report in peer.read(topic)} for topic in topics]
    if start == "together":
        quantities.sort(key=lambda found: "co2" in found)
    assert quantities == [{"temperature"}, {"co2"}]
    assert first.counts["unknown_device"] == second.counts["unknown_device"] == 0


def test_a_moved_store_keeps_its_session(tmp_path, plant, open_store):
    def client_id(name):
        with closing(open_store(tmp_path / name, plant[0])) as store:
            return store.fact("client_id")

    original = client_id("first")
    shutil.copy(tmp_path / "first", tmp_path / "second")
    (tmp_path / "first").unlink()
    assert client_id("second") == original
