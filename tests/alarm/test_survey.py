import base64
import json

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, plan_alarms
from motewise.alarm.survey import survey_links
from motewise.report.lorawan_page import lorawan_findings, survey_findings

START = pd.Timestamp("2025-01-01", tz="UTC")


def uplink(name, seconds, counter, gateways, factor=7):
    """A ChirpStack 4 event. `gateways` gives each one's SNR, over a noise of -110 dBm."""
    return {
        "time": (START + pd.Timedelta(seconds=seconds)).isoformat(timespec="milliseconds"),
        "deviceInfo": {"deviceName": name, "devEui": name.encode().hex().zfill(16)},
        "fCnt": counter,
        "fPort": 1,
        "data": base64.b64encode(bytes(10)).decode(),
        "rxInfo": [
            {"gatewayId": one, "snr": snr, "rssi": -110 + 10 * np.log10(1 + 10 ** (snr / 10))}
            for one, snr in gateways.items()
        ],
        "txInfo": {
            "frequency": 868_100_000,
            "modulation": {"lora": {"bandwidth": 125_000, "spreadingFactor": factor}},
        },
    }


def written(events, folder):
    path = folder / "uplinks.jsonl"
    path.write_text("\n".join(map(json.dumps, sorted(events, key=lambda one: one["time"]))))
    return path


@pytest.fixture
def log(tmp_path):
    hourly = range(100)
    events = [uplink("both", 3600 * n, n % 40, {"roof": 4, "yard": -2}) for n in hourly]
    events += [uplink("lossy", 3600 * n + 60, n, {"yard": -5}) for n in hourly if n % 5 != 2]
    events += [uplink("busy", 30 * n + 7, n, {"yard": 0}, 12) for n in range(120)]
    return written(events, tmp_path)


def test_a_log_alone_gives_delivery_margins_airtime_and_the_gateway_needed(cli, log):
    found = cli("alarm", "links", "--readings", log, "--json").json
    devices = pd.DataFrame(found["devices"]).set_index("id")
    assert devices["delivery"].to_dict() == pytest.approx({"both": 1, "lossy": 0.8, "busy": 1})
    assert devices["margin_db"].to_dict() == pytest.approx({"both": 11.5, "lossy": 2.5, "busy": 20})
    assert devices["airtime_s_a_day"]["lossy"] == pytest.approx(24 * 0.0617, rel=0.01)
    assert devices["duty_cycle"]["busy"] == pytest.approx(1.4828 / 30, rel=0.01)
    assert devices["over_limit"].to_dict() == {"both": "", "lossy": "", "busy": "duty cycle"}
    assert [one["dependents"] for one in found["gateways"]] == [["busy", "lossy"], []]
    assert "detection_ms" not in found["radio"]
    words = cli("alarm", "links", "--readings", log).out
    assert "least afford to lose the gateway yard" in words
    assert "under 5 dB for lossy" in words


def test_a_log_that_missed_every_other_event_is_not_taken_for_a_bad_radio(tmp_path):
    events = [uplink("a", 600 * n, n, {"roof": 4}) for n in range(0, 200, 2)]
    words = survey_findings(survey_links(written(events, tmp_path)))[0]
    assert "the log itself has probably missed events" in words


def test_a_log_alone_gives_a_plan_with_the_spread_of_its_bursts(cli, tmp_path):
    rng, events = np.random.default_rng(0), []
    for device in range(20):
        times = np.sort(
            [*rng.uniform(0, 86_400, 24), *(9000 * np.arange(8) + rng.uniform(1, 1.2, 8))]
        )
        events += [uplink(f"d{device}", at, n, {"roof": 1}) for n, at in enumerate(times)]
    log = written(events, tmp_path)
    outcome = cli("alarm", "plan", "--links", log, "--set", "effort=0.05", "--json")
    assert "No gateways were given" not in outcome.err
    facts = outcome.json
    assert facts["detection_ms"] == pytest.approx(200, rel=0.15)
    assert facts["airtime_ms"] < 1.2 * facts["schemes"][2]["airtime_ms"]
    assert facts["missed"] < facts["schemes"][2]["missed"]
    assert b"d7".hex().zfill(16) in (tmp_path / "motewise-plan/plan-chirpstack.js").read_text()
    stated = plan_alarms(links=log, radio={"detection_ms": 5}, effort=0.01)
    assert (stated.air.network.radio.detection_ms, stated.spread_measured) == (5, False)


def test_another_regions_log_is_not_judged_by_europes_rules(tmp_path):
    events = [
        uplink("a", 10 * n, n, {"roof": 4}, 12) | {"regionConfigId": "au915_1"} for n in range(99)
    ]
    plan = plan_alarms(links=written(events, tmp_path), effort=0.01)
    assert plan.survey.devices["over_limit"].tolist() == [""]
    assert "Do not apply" in lorawan_findings(plan)[-1]


def test_readings_without_uplinks_are_refused():
    with pytest.raises(InputError, match="has no uplinks"):
        survey_links(pd.DataFrame({"a": [1.0, 2.0]}, pd.date_range("2025", periods=2)))


def test_a_log_alone_scores_the_plan_that_it_gave(cli, log):
    site = "--links", log, "--set", "effort=0.05", "--packet-loss", 0.1, "--json"
    planned = cli("alarm", "plan", "--out", "p.csv", *site).json
    assert cli("alarm", "score", "p.csv", *site).json["missed"] == planned["missed"] > 0
    assert "needs the lorawan radio" in cli("alarm", "plan", "--radio", "802.15.4", *site).err


@pytest.mark.parametrize(("other_hz", "limit"), [(868_300_000, "duty cycle"), (867_100_000, "")])
def test_each_sub_band_has_a_duty_cycle_of_its_own(tmp_path, other_hz, limit):
    events = [uplink("a", 100 * n, n, {"roof": 4}, 12) for n in range(36)]  # 1.5% of an hour
    for event in events[::2]:
        event["txInfo"]["frequency"] = other_hz
    assert survey_links(written(events, tmp_path)).devices["over_limit"].tolist() == [limit]


def test_a_log_without_counters_gives_margins_and_claims_no_delivery(cli, tmp_path):
    events = [uplink("a", 600 * n, n, {"roof": 4}) for n in range(9)]
    for event in events:
        del event["fCnt"]
    (device,) = cli("alarm", "links", "--readings", written(events, tmp_path), "--json").json[
        "devices"
    ]
    assert (device["frames"], device["delivery"]) == (9, None)
    assert (
        "no frame counters" in cli("alarm", "links", "--readings", tmp_path / "uplinks.jsonl").out
    )
    assert device["margin_db"] == pytest.approx(11.5)


def test_a_log_without_rates_gives_delivery_and_claims_no_margin(tmp_path):
    events = [uplink(name, 600 * n, n, {"roof": 4}) for name in "ba" for n in (0, 1, 3)]
    events[0]["rxInfo"][0]["snr"] = -20
    for event in events:
        del event["txInfo"]
    devices = survey_links(written(events, tmp_path)).devices
    assert devices["delivery"].tolist() == [0.75, 0.75]
    assert devices["margin_db"].isna().all()


def test_a_link_far_below_the_noise_can_be_planned_for(cli, tmp_path):
    events = [uplink("a", 600 * n, n, {"roof": 1}) for n in range(9)]
    events += [uplink("b", 60, 0, {"roof": -20})]
    events[-1]["rxInfo"][0]["rssi"] = -130
    given = "--set", "effort=0.05", "--set", "radio.detection_ms=0", "--json"
    assert cli("alarm", "plan", "--links", written(events, tmp_path), *given).json["out_of_range"]
