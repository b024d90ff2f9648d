"""Rules are sent to devices, and devices are held to them."""

import base64
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from chirpstack_api import integration
from google.protobuf import json_format

from motewise.sensing.fusion.send_on_delta.predictor import REPORT
from motewise.sensing.reporting.schedule import schedule_reports
from motewise.service.history import export_history
from motewise.study.running import run_study

DAY, EUI = 86_400, "a84041000000000f"
CHIRPSTACK = {"preset": "chirpstack", "application": "app"}
NETVOX = {"id": ["Cold room"], "quantity": "temperature", "model": "netvox", "deadband": 0.5}
NETVOX |= {"heartbeat": 3600, "least_interval": 300, "messages_per_day": 30}
MILESIGHT = {"id": ["cold"], "quantity": "temperature", "model": "milesight", "heartbeat": 1200}
MILESIGHT |= {"least_interval": 60, "alert_low": 2, "alert_high": 8}


def uplink(live, **fields):
    event = integration.UplinkEvent(deduplication_id=f"{live.at}", f_port=2)
    event.device_info.dev_eui, event.device_info.device_name = EUI, "Cold room"
    event.object.update(fields)
    live.send(EUI, json_format.MessageToDict(event))
    live.health()


def sent(live):
    return [message for message in live.published if "/down" in message.topic]


def state(live):
    return live.loop.applier.table()["state"].item()


def test_chirpstack_gets_the_makers_bytes_once(feed):
    live = feed(gateway=CHIRPSTACK, apply=pd.DataFrame(NETVOX))
    live.health()
    assert (state(live), sent(live)) == ("waiting", [])  # its EUI is not known yet
    uplink(live, temperature=4)
    live.restart()
    live.health()
    ((topic, payload, *_),) = sent(live)
    command = json_format.Parse(payload, integration.DownlinkCommand())
    assert topic == f"application/app/device/{EUI}/command/down"
    assert (command.dev_eui, command.f_port, command.confirmed) == (EUI, 7, False)
    assert command.data.hex().upper().startswith("010B012C0E10010032")
    assert command.expires_at.seconds > live.at + DAY
    assert state(live) == "queued"


def test_a_limit_finds_its_device_by_its_name_on_chirpstack(feed):
    live = feed(
        None, pd.DataFrame({"id": ["Cold room", "Dock"], "alert_high": 8}), gateway=CHIRPSTACK
    )
    live.health()
    uplink(live, TempC_SHT=9, Hum_SHT="50")
    assert (
        live.events("alert")["text"].item().startswith("Cold room is above its temperature limit")
    )
    assert "Cold room" not in live.events("problem").query("id == 'limits'")["text"].item()


@pytest.mark.parametrize("limit", ["alert_high", "alert_high_temperature"])
@pytest.mark.parametrize(
    ("fields", "warm"),
    [
        ({"TempC_DS": 4, "TempC_SHT": "15"}, "temperature_sht"),
        ({"TempC_DS": 15, "TempC_SHT": "4"}, "temperature"),
        ({"temperature_1": 4, "temperature_2": 5, "temperature_3": 15}, "temperature_3"),
        ({"temperature": 4, "ext_temp": 15}, "temperature_ext"),
        ({"temp": 15, "ext_temp": 4}, "temperature"),
    ],
)
def test_every_probe_of_a_device_is_held_to_its_limit(feed, limit, fields, warm):
    live = feed(None, pd.DataFrame({"id": ["Cold room"], limit: 8}), gateway=CHIRPSTACK)
    uplink(live, humidity=50, **fields)
    assert live.events("alert")[["quantity", "worst"]].to_numpy().tolist() == [[warm, 15]]
    assert "limits" not in live.health()["causes"]


@pytest.mark.parametrize("gateway", [{"field": "temperature"}, CHIRPSTACK])
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("is_null", [False, True])
@pytest.mark.parametrize("first", ["temperature", "temperature_1"])
def test_another_probe_does_not_end_the_first_ones_alert(feed, gateway, is_open, is_null, first):
    limits = pd.DataFrame({"id": [EUI], "alert_high_temperature": 8})
    live = feed(*((None, limits) if is_open else (limits,)), gateway=gateway)

    def send(fields):
        if gateway == CHIRPSTACK:
            uplink(live, **fields)
        else:
            live.send(EUI, fields)
        live.wait(60)

    send({first: 15, "temperature_2": 4})
    live.restart()
    for _ in range(3):
        send({"temperature_2": 4} | ({first: None} if is_null else {}))
    assert live.events("alert")["ended"].isna().tolist() == [True]
    send({first: 4, "temperature_2": 4})
    assert live.events("alert")["ended"].isna().tolist() == [False]


@pytest.mark.parametrize("is_open", [False, True])
def test_a_batch_tells_of_its_device_and_its_probes(feed, is_open):
    limits = pd.DataFrame({"id": ["cold"], "alert_high": 8})
    live = feed(*((None, limits) if is_open else (limits,)), gateway={"field": "temperature"})
    for batch in [{"temperature_1": 15, "temperature_2": 4}], [{"temperature_2": 4}]:
        live.send("cold", batch)
        live.wait(60)
        assert live.events("alert")["ended"].isna().tolist() == [True]


@pytest.mark.parametrize("in_table", [False, True])
def test_a_stated_sensors_limit_holds_for_its_further_probes(feed, in_table):
    limits = pd.DataFrame({"id": [EUI, "a84041000000000e"], "alert_high": 8})
    live = feed(*((limits,) if in_table else (limits[["id"]], limits)), gateway=CHIRPSTACK)
    for warm, is_ongoing in (15, True), (16, True), (5, False):
        uplink(live, temperature_1=4, temperature_2=warm)
        live.wait(60)
        live.restart()
        alert = live.events("alert").squeeze()
        assert (alert["quantity"], np.isnan(alert["ended"])) == ("temperature_2", is_ongoing)
    assert live.loop.rounds.network.measures.tolist() == [[True, True], [True, False]]


def test_without_limits_a_stated_sensor_keeps_its_one_quantity(feed):
    live = feed(pd.DataFrame({"id": [EUI]}), gateway=CHIRPSTACK)
    uplink(live, temperature_1=4, temperature_2=15)
    assert live.loop.rounds.network.fields == ["temperature"]


def test_a_probe_that_is_not_watched_is_named(feed):
    gateway = CHIRPSTACK | {"field": "temperature"}
    live = feed(pd.DataFrame({"id": [EUI], "alert_high": 8}), gateway=gateway)
    uplink(live, temperature_1=4, temperature_2=15)
    assert any("'temperature_2' are not watched" in text for text in live.health()["notices"])


@pytest.mark.parametrize("field", ["temperature", "temperature_2"])
@pytest.mark.parametrize("name", ["Cold room", EUI])
def test_the_record_of_a_store_calls_a_device_by_its_name(feed, caplog, name, field):
    live = feed(None, pd.DataFrame({"id": ["Cold room"], "Max (°F)": 46}), gateway=CHIRPSTACK)
    for value in [4, 5, 13, 4, 5]:
        uplink(live, **{"temperature": 3} | {field: value})
        live.wait(600)
    assert live.events("alert")["text"].item().endswith("limit of 7.78, at 13")
    assert caplog.text.count(f"{field} has no unit") == 1
    sensors = pd.DataFrame({"id": [EUI]}) if name == EUI else None
    study = run_study(sensors=sensors, readings=live.path)
    ((who, worst),) = study.excursions[["id", "worst"]].to_numpy().tolist()
    assert (who.endswith(" 2"), worst) == (field != "temperature", 13)
    assert who.startswith(("Cold room", name))
    assert study.watched.sensors["id"][0] == name
    assert len(study.watched.sensors) == 1 + (field != "temperature")


def test_the_things_stack_gets_commands_within_the_daily_limit(feed):
    gateway = {"preset": "things-stack", "application": "app@ttn", "downlinks": 2}
    live = feed(pd.DataFrame({"id": ["cold"]}), gateway=gateway, apply=pd.DataFrame(MILESIGHT))
    for wait, count in [(0, 2), (DAY - 100, 2), (200, 3), (DAY, 3)]:
        live.wait(wait)
        live.restart()
        live.health()
        assert len(sent(live)) == count
    assert {message.topic for message in sent(live)} == {"v3/app@ttn/devices/cold/down/push"}
    frames = [json.loads(message.payload)["downlinks"][0] for message in sent(live)]
    assert [(f["f_port"], base64.b64decode(f["frm_payload"]).hex()) for f in frames] == [
        (85, "ff03b004"),
        (85, "ff023c00"),
        (85, "ff060c1400500000000000"),
    ]


def play(live, hours, deadband, heartbeat, seed=0, loss=0.1):
    """A device that samples a wandering temperature every five minutes, on a lossy link."""
    rng, last, then = np.random.default_rng(seed), np.inf, live.at
    for value in 20 + rng.normal(0, 0.12, 12 * hours).cumsum():
        live.at += 300
        if abs(value - last) >= deadband or live.at - then >= heartbeat:
            last, then = value, live.at
            if rng.random() > loss:
                uplink(live, temperature=round(value, 2))


@pytest.mark.parametrize(
    ("deadband", "heartbeat", "words"),
    [(0.5, 3600, ""), (np.inf, 600, "no cause"), (0.5, 4 * 3600, "longer than its heartbeat")],
)
def test_silence_is_trusted_only_while_a_device_keeps_its_rule(feed, deadband, heartbeat, words):
    live = feed(gateway=CHIRPSTACK, apply=pd.DataFrame(NETVOX))
    play(live, 1, np.inf, 1500, loss=0)
    assert state(live) == "took"
    assert live.loop.rounds.conduct.doubted.all()
    play(live, 20, deadband, heartbeat)
    assert [words in text for text in live.events("rule")["text"]] == [True] * bool(words)
    assert state(live) == ("ignored" if words else "took")
    assert live.loop.rounds.conduct.doubted.item() == bool(words)


def test_a_command_that_seems_ignored_is_sent_again_the_next_day(feed):
    live = feed(gateway=CHIRPSTACK, apply=pd.DataFrame(NETVOX))
    play(live, 26, np.inf, 1200)
    assert len(sent(live)) == 2


@pytest.mark.parametrize("promise", [12, 30])
def test_a_new_table_is_offered_when_the_budget_is_passed(feed, promise):
    live = feed(gateway=CHIRPSTACK, apply=pd.DataFrame(NETVOX | {"messages_per_day": promise}))
    play(live, 26, 0.5, 3600)
    offers = [text for text in live.health()["notices"] if "promised" in text]
    assert len(offers) == (promise == 12)
    for text in offers:
        assert pd.read_csv(text.split("apply ")[1].split(" to ")[0])["deadband"].item() > 1


@pytest.fixture(scope="module")
def predictors(plant, tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedule")
    schedule = schedule_reports(None, plant[1].iloc[:, :4], budget="30%", method="predictor")
    schedule.intervals.to_csv(folder / "schedule.csv", index=False)
    schedule.center.save(folder / "center.npz")
    return folder, schedule.center


@pytest.mark.parametrize("gateway", [{}, CHIRPSTACK])
def test_both_forms_of_a_predictors_report_are_readings(feed, predictors, gateway):
    folder, center = predictors
    live = feed(center.sensors[["id"]], gateway=gateway, apply=Path(folder), interval=900)
    network = live.loop.rounds.network
    unit = next(iter(network.predictors.values())).predictor.unit
    long = REPORT.pack(round(21 / unit), 40, 0, 0, 0, 0)
    short = REPORT.pack(round(22 / unit), 40, 0, 0, 0, 0)[:11]
    live.model()
    for name, report in zip(network.ids, (long, short, long[:13]), strict=False):
        live.send(name, {"data": base64.b64encode(report).decode()} if gateway else report)
    assert export_history(live.path)["value"].tolist() == pytest.approx([21, 22], abs=unit)
    live.model()
    live.wait(900)
    silent = live.model().frame().iloc[:2]
    assert (silent["high"] - silent["low"]).max() <= 2 * 40 * unit
    assert silent["mean"].tolist() == pytest.approx([21, 22], abs=40 * unit)
