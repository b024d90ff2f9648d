import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, plan_alarms, read_plan, save_plan, score_plan
from motewise.alarm.plan.search.frames import MOST_LEAD_DB, burial_chances, find_partners
from motewise.alarm.plan.search.scenes import Scenes
from motewise.network.radios.lorawan import airtime_ms
from motewise.report.lorawan_page import lorawan_findings

RNG = np.random.default_rng(0)
ODD = ["a'b $(x)", '"]]);//', "0011AABBCCDDEEFF"]
SENSORS = pd.DataFrame({"id": ODD + [f"d{n}" for n in range(57)]})
SENSORS[["x", "y"]] = RNG.uniform(0, 150, (60, 2))
LINKS = SENSORS[[]].assign(source=SENSORS["id"], target="gw", rssi=np.linspace(-80, -121, 60))
GATEWAY = pd.DataFrame({"id": ["gw"], "x": 75, "y": 75})
SITE = {"gateways": GATEWAY, "links": LINKS, "reach": 40, "effort": 0.1}


def planned(sensors=SENSORS, radio=None, **settings):
    return plan_alarms(sensors, radio={"model": "lorawan", **(radio or {})}, **SITE | settings)


def ends(table):
    return table["delay_ms"] + airtime_ms(table["spreading_factor"], 10)


@pytest.fixture(scope="module")
def plan():
    return planned()


@pytest.mark.kernel
def test_a_tiny_plan_keeps_two_devices_apart():
    tiny = planned(SENSORS[:2], channels=1, deadline=0.15, effort=0.01, copies=0)
    assert np.ptp(tiny.table["delay_ms"]) >= 61.7 + 10


def test_the_chance_of_burial_is_that_of_drawn_frames():
    lengths, least = np.array([4.0, 7.0]), np.array([[6.0, -16], [-24, 6]])
    table = burial_chances(lengths, least, 12, 3.0, 4.0)
    for mine, theirs, lead, later in (0, 0, 0, 3), (0, 0, 8, -1), (1, 1, -3, 7), (0, 1, -18, 5):
        start = later + 3 * (RNG.random(10**5) - RNG.random(10**5))
        overlap = np.minimum(start + lengths[mine], lengths[theirs]) - np.maximum(start, 0)
        ratio = 10 ** ((lead + 4 * RNG.standard_normal(10**5) - least[mine, theirs]) / 10)
        drawn = np.mean(ratio * lengths[mine] < overlap)
        assert table[mine, theirs, MOST_LEAD_DB + lead, 12 + later] == pytest.approx(
            drawn, abs=0.01
        )


def test_a_sample_of_partners_stands_for_a_whole_crowd(monkeypatch):
    monkeypatch.setattr("motewise.alarm.plan.search.frames._MOST_PAIRS", 400_000)
    crowd = Scenes(np.array([0, 2000]), np.arange(2000), np.full(2000, 0.5), np.ones(1))
    starts, _, chances, _ = find_partners(crowd, 2000, RNG)
    assert starts[-1] < 2000 * 1999
    assert chances.sum() / 2000 == pytest.approx(0.5 * 1999, rel=0.02)


def test_a_plan_misses_far_fewer_than_a_random_delay_in_as_much_airtime(plan):
    mine, rival = plan.schemes.loc["planned"], plan.schemes.loc["random-delay"]
    assert mine["missed"] < 0.04 * rival["missed"]
    assert mine["airtime_ms"] < 1.2 * rival["airtime_ms"]
    assert plan.advice == "planned"
    assert plan.spreads["planned"][100] < 0.2 * plan.spreads["random-delay"][100]


def test_a_plan_that_listens_beats_a_random_delay_that_does():
    missed = planned(radio={"listen": True, "detection_ms": 300}).schemes["missed"]
    assert missed["planned"] < 0.5 * missed["random-delay-csma"]


def test_a_plan_from_positions_beats_a_random_delay_on_links_that_it_never_saw(plan):
    blind = planned(links=None)
    assert "modelled from positions" in " ".join(lorawan_findings(blind))
    distances = np.hypot(SENSORS["x"] - 75, SENSORS["y"] - 75)
    links = LINKS.assign(rssi=-40 - 33 * np.log10(distances) + 7 * RNG.standard_normal(60))
    score = score_plan(SENSORS, blind.table, **SITE | {"links": links})
    assert score.missed < planned(links=links).schemes["missed"]["random-delay"]


@pytest.mark.parametrize("deadline", [0.5, 6, 100])
def test_frames_end_in_time_and_wait_for_the_receive_windows(deadline):
    table = planned(deadline=deadline, copies=2, packet_loss=0.05, airtime=2.5, effort=0.01).table
    early = table[table["stage"] == "in time"]
    assert set(early["id"]) == set(SENSORS["id"])
    assert (ends(early) <= 1000 * deadline).all()
    assert (table["delay_ms"] - ends(table).groupby(table["id"]).shift()).min() >= 2052
    assert (table[table["stage"] == "roll call"].groupby("id").size() == 2).all()
    assert early["id"].is_unique == (deadline < 2)


def test_no_device_gives_up_its_margin(plan):
    rssi = plan.table["id"].map(LINKS.set_index("source")["rssi"])
    assert (rssi + 124.5 + 2.5 * (plan.table["spreading_factor"] - 7)).min() >= 10


@pytest.mark.parametrize("region", ["EU868", "US915"])
def test_the_roll_call_delivers_every_message_even_if_all_wake(region):
    crowded = planned(radio={"region": region, "fading_db": 0}, reach=1e6, deadline=0.4)
    assert crowded.score.missed > 0.05
    assert crowded.score.own_delivered == 1
    assert crowded.table["channel"].isna().all() == (region == "US915")
    assert airtime_ms(crowded.table["spreading_factor"], 10).max() <= 400


def test_simpler_remedies_are_advised_where_they_are_as_good():
    slow = planned(radio={"detection_ms": 300_000}, deadline=60, effort=0.01)
    assert "Change nothing" in lorawan_findings(slow)[-1]
    strong = LINKS.assign(rssi=-90)
    vague = planned(radio={"detection_ms": 3000}, links=strong, deadline=0.1)
    assert not vague.recommended
    assert "At that spread, a random delay is about as good" in " ".join(lorawan_findings(vague))


def test_keep_adds_devices_and_moves_none():
    first = planned(SENSORS[:45])
    second = planned(keep=first.table)
    columns = ["id", "spreading_factor", "channel", "delay_ms"]
    assert second.table[columns][: len(first.table)].equals(first.table[columns])
    assert second.kept == 45
    assert second.score.missed < 0.1 * second.schemes["missed"]["random-delay"]


@pytest.mark.parametrize(("unit", "measured"), [("ms", True), ("s", False)])
def test_an_alarm_log_gives_a_plan_and_the_spread_if_its_clock_can(unit, measured):
    tags = RNG.integers(3, size=(100, 1)) * 12 + RNG.integers(12, size=(100, 10))
    offsets = np.arange(100)[:, None] * 600 + RNG.uniform(0, 0.08, tags.shape)
    times = pd.to_datetime(offsets.ravel(), unit="s").floor(unit)
    log = pd.DataFrame({"time": times, "tag": tags.ravel()})
    plan = plan_alarms(log=log, radio="lorawan", effort=0.1)
    assert plan.spread_measured == measured
    assert plan.air.network.radio.detection_ms == pytest.approx(80 if measured else 10, rel=0.15)
    assert plan.score.missed < 0.1 * plan.schemes["missed"]["random-delay"]
    assert "first 60 incidents, on the 40 later ones" in " ".join(lorawan_findings(plan))


def test_the_commands_plan_and_score_alike(cli):
    site = ["--reach", 40, "--deadline", "500ms", "--set", "effort=0.2", "--json"]
    for name, table in {"sensors": SENSORS, "gateways": GATEWAY, "links": LINKS}.items():
        table.to_csv(f"{name}.csv", index=False)
        site += [f"--{name}", f"{name}.csv"]
    facts = cli("alarm", "plan", "--radio", "lorawan", "--out", "p.csv", *site).json
    assert {"channels", "slots", "miss", "undetected"} < facts.keys()
    assert list(read_plan("p.csv"))[:4] == ["id", "spreading_factor", "channel", "delay_ms"]
    assert cli("alarm", "score", "p.csv", *site).json["own_in_time"] == facts["own_in_time"] < 1
    refused = cli("alarm", "score", "p.csv", "--radio", "802.15.4", *site[6:])
    assert "needs the lorawan radio" in refused.err


@pytest.mark.parametrize(
    ("row", "radio", "message"),
    [
        ({"spreading_factor": 11}, {"region": "US915"}, "slower than SF10"),
        ({"spreading_factor": 10}, {"payload_bytes": 60}, "slower than SF9"),
        ({"channel": 2}, {"region": "US915"}, "must hop"),
        ({"channel": 9}, {}, "there are 8 channels"),
        ({"spreading_factor": 12, "delay_ms": 5000 * np.arange(30)}, {}, "1% of an hour"),
        ({"spreading_factor": 6}, {}, "from 7 to 12"),
        ({"delay_ms": [None]}, {}, "must be a number"),
    ],
)
def test_a_plan_that_breaks_the_regions_rules_is_refused(row, radio, message):
    rows = {"id": "d0", "spreading_factor": 7, "channel": None, "delay_ms": np.arange(30)} | row
    with pytest.raises(InputError, match=message):
        score_plan(SENSORS[3:4], pd.DataFrame(rows), radio=radio, **SITE)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"deadline": "50ms"}, "the quickest takes 62 ms"),
        ({"target": 0.9}, "target does not apply"),
        ({"keep": pd.DataFrame({"id": ["d0"], "slot": 1, "channel": 1})}, "this has slots"),
    ],
)
def test_what_does_not_fit_lorawan_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        planned(**settings)


def test_node_runs_the_adr_plug_in(plan, program, tmp_path):
    save_plan(plan, tmp_path / "p.csv")
    (tmp_path / "p-chirpstack.js").rename(tmp_path / "adr.mjs")
    usual = {"devEui": "00", "adr": True, "dr": 4, "txPowerIndex": 1, "nbTrans": 2, "minDr": 0}
    usual |= {"maxDr": 5, "requiredSnrForDr": -10, "deviceVariables": {}}
    strong, faint = ([{"maxSnr": snr, "txPowerIndex": 0}] for snr in (9, -14))
    requests = [{"deviceVariables": {"motewise_id": one}} for one in plan.stock["id"]]
    requests += [{"devEui": ODD[2].lower()}, {"devEui": ODD[2].lower(), "uplinkHistory": faint}]
    requests += [{}, requests[0] | {"adr": False}]
    requests = [usual | {"uplinkHistory": strong} | one for one in requests]
    driver = f"""import * as adr from "./adr.mjs";
        const answers = {json.dumps(requests)}.map(adr.handle);
        console.log(JSON.stringify([adr.id(), adr.name(), ...answers]));"""
    (tmp_path / "run.mjs").write_text(driver)
    name, _, *answers = json.loads(subprocess.check_output([program("node"), tmp_path / "run.mjs"]))
    *known, by_eui, slowed, stranger, fixed = answers
    assert name == "motewise_alarm_bursts"
    wanted = plan.stock[["data_rate", "nb_trans"]].to_numpy().tolist()
    assert [[one["dr"], one["nbTrans"]] for one in known] == wanted
    assert plan.stock["data_rate"].nunique() > 1
    assert by_eui == known[2]
    assert slowed["dr"] == min(1, by_eui["dr"])
    assert stranger == fixed == {"dr": 4, "txPowerIndex": 1, "nbTrans": 2}


@pytest.mark.parametrize("mode", ["static.data", "dynamic.max-data"])
def test_the_things_stack_gets_each_id_as_it_is_and_a_fixed_rate_only_on_known_links(
    plan, mode, program, tmp_path
):
    plan = plan if "static" in mode else planned(links=None, effort=0.01)
    script = save_plan(plan, tmp_path / "p.csv")[-1]
    (tmp_path / "ttn-lw-cli").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "ttn-lw-cli").chmod(0o755)
    calls = subprocess.check_output(
        [program("sh"), script, "app"], env={"PATH": tmp_path}, text=True
    )
    found = re.findall(rf"-id app --device-id (.*?) --mac.*{mode}-rate-index (\d)", calls)
    rates = plan.stock["data_rate" if "static" in mode else "fastest_rate"].astype(str)
    assert found == list(zip(SENSORS["id"], rates, strict=True))
