import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, compare_alarms, simulate_plant, sweep
from motewise.alarm.lorawan import rivals
from motewise.alarm.lorawan.air import Air, Frames
from motewise.alarm.simulate.traffic import Alarms
from motewise.cli.main import main
from motewise.network.radios.lorawan import airtime_ms
from motewise.network.settings import RadioSettings
from motewise.network.tables import network_from_tables
from motewise.report.plant_text import advise

SF7_MS, PAUSE_MS = 61.696, 2052
SITE = pd.DataFrame({"id": [f"d{n}" for n in range(40)], "x": np.arange(40) * 2.0, "y": 0.0})
LINKS = pd.DataFrame({"source": SITE["id"], "target": "gateway", "rssi": -80 - SITE["x"] / 4})


def air_of(rssi, channels=8, peers=None, **radio):
    """A device for each row of dBm, and a gateway for each column. Nothing fades."""
    table = pd.DataFrame(np.reshape(rssi, (len(rssi), -1))).rename(index=str).add_prefix("g")
    links = table.stack().rename_axis(["source", "target"]).reset_index(name="rssi")
    if peers is not None:
        pairs = pd.MultiIndex.from_product([table.index] * 2, names=["source", "target"])
        links = pd.concat([links, pairs.to_frame().assign(rssi=peers)], ignore_index=True)
    radio = RadioSettings(model="lorawan", **{"fading_db": 0, "detection_ms": 0} | radio)
    sensors, gateways = (pd.DataFrame({"id": ids}) for ids in table.axes)
    return Air(network_from_tables(sensors, radio, "lorawan", gateways, links), channels)


def play(air, frames, times=1):
    devices = len(air.rssi)
    alarms = Alarms(0, devices * np.arange(times + 1), np.tile(np.arange(devices), times))
    return air.play(frames, alarms)


def test_airtime_and_each_regions_rates_are_those_published():
    published = [61.7, 113.2, 205.8, 370.7, 823.3, 1482.8]
    assert airtime_ms(range(7, 13), 10).round(1).tolist() == published
    cases = {("EU868", 51): 12, ("EU868", 52): 9, ("US915", 11): 10, ("US915", 12): 9}
    for (region, size), slowest in cases.items():
        assert air_of([-140], region=region, payload_bytes=size).spreading_factors == [slowest]
    assert air_of([-114.5, -114.6, -124.5]).spreading_factors.tolist() == [7, 8, 11]


@pytest.mark.kernel
@pytest.mark.parametrize("table", ["goursaud", "croce"])
def test_gateways_hear_what_the_rules_say_frame_by_frame(table):
    rng = np.random.default_rng(1)
    for demodulators in (1, 3, 8):
        rssi = rng.uniform(-135, -95, (60, 2)).round(1)
        air = air_of(rssi, demodulators=demodulators, interference=table)
        rate, channel, start = rng.integers(4, size=60), rng.integers(3, size=60), rng.random(60)
        start = 1500 * start
        end, heard = start + airtime_ms(7 + rate, 10), np.zeros(60, bool)
        for dbm in rssi.T:
            held = []
            for me in start.argsort():
                held = [until for until in held if until > start[me]]
                if dbm[me] < -124.5 - 2.5 * rate[me] or len(held) == demodulators:
                    continue
                held.append(end[me])
                overlap = (np.minimum(end, end[me]) - np.maximum(start, start[me])).clip(0)
                energy = overlap * 10 ** (dbm / 10) * (channel == channel[me])
                own, energy[me] = energy[me], 0
                least = 10 ** (air.phy.least_sir_db[rate[me]] / 10)
                heard[me] |= (own >= least * np.bincount(rate, energy, 6)).all()
        outcome = play(air, Frames(range(60), 7 + rate, channel, start))
        assert outcome.own_ms == pytest.approx(np.where(heard, end, np.inf))
        assert 0 < heard.sum() < 60


def test_equal_devices_on_random_channels_arrive_only_when_alone():
    outcome = play(air_of([-90] * 5), Frames(range(5)), 4000)
    assert outcome.missed == pytest.approx(1 - (7 / 8) ** 4, abs=0.015)


@pytest.mark.kernel
def test_routine_uplinks_disturb_an_alarm_and_are_never_counted_as_its_messages():
    outcome = play(air_of([-90], channels=1, uplinks_per_hour=3600), Frames(0), 200)
    assert 0.03 < outcome.missed < 0.2
    assert outcome.total_airtime_ms == pytest.approx(SF7_MS)


def test_fading_and_routine_uplinks_lose_what_closed_forms_say():
    faded = play(air_of([-121.5], fading_db=3), Frames(0, 7), 20_000)
    assert faded.missed == pytest.approx(0.1587, abs=0.008)
    # A frame is lost to any that overlaps it, since all of those are 50 dB stronger.
    air = air_of([-110] + [-60] * 999, uplinks_per_hour=60)
    lone = air.play(Frames(0), Alarms(0, np.arange(8001), np.zeros(8000, int)))
    assert lone.missed == pytest.approx(1 - np.exp(-1000 / 60e3 * 2 * SF7_MS / 8), abs=0.015)


@pytest.mark.kernel
def test_a_copy_waits_for_the_receive_windows_and_a_silent_device_sends_nothing():
    outcome = play(air_of([-90] * 3), Frames([0, 1, 0, 1], 7, [0, 0, 1, 2]))
    assert outcome.own_ms == pytest.approx([2 * SF7_MS + PAUSE_MS] * 2 + [np.inf])
    assert outcome.airtime_ms == pytest.approx([SF7_MS, SF7_MS, 0])
    assert outcome.total_airtime_ms == pytest.approx([2 * SF7_MS, 2 * SF7_MS, 0])


@pytest.mark.kernel
def test_an_ack_stops_its_sender_and_deafens_only_the_gateway_that_sends_it():
    frames = Frames([0, 0, 1], 7, [0, 0, 1], [0, 0, 1000 + SF7_MS / 2], confirmed=True)
    outcome = play(air_of([-90, -90]), frames)
    assert outcome.own_ms == pytest.approx([SF7_MS, np.inf])
    assert outcome.total_airtime_ms[0] == pytest.approx(SF7_MS)
    assert not play(air_of([-90, -90]), frames._replace(confirmed=False)).missed
    assert not play(air_of([[-90, -99], [-90, -99]]), frames).missed


@pytest.mark.kernel
def test_a_device_that_listens_avoids_only_those_that_it_hears():
    frames = Frames([0, 1], 7, 0, [0, 20], listen=True)
    assert play(air_of([-90, -90], peers=-100), frames, 20).missed == 0
    assert play(air_of([-90, -90], peers=-126), frames, 20).missed == 1
    waits = play(air_of([-90], peers=-100), Frames(0, listen=True), 100).own_ms - SF7_MS
    assert np.unique((waits / 1.024).round(6)).tolist() == [6, 8, 10, 12, 14, 16]


def plant(schemes=None, **settings):
    given = {"links": LINKS, "reach": 25, "alarms": 400, "alarm.planned.effort": 0.1}
    return simulate_plant(SITE, schemes=schemes, **{"radio": "lorawan"} | given | settings)


def test_each_remedy_gains_on_the_last_and_a_plan_rests_on_sharp_detection():
    result = plant(deadline="1s")
    rows = result.summary.set_index("scheme")
    assert rows["own_in_time"].is_monotonic_increasing
    assert rows.loc["planned", "airtime_ms"] <= 1.2 * rows.loc["random-delay", "airtime_ms"]
    assert result.spread.loc[10].tolist() == pytest.approx((1 - rows["own_in_time"]).tolist())
    assert result.spread.loc[500, "planned"] > 5 * result.spread.loc[10, "planned"]
    assert "give it a plan" in advise(result).action
    assert advise(plant(reach=0.3, hazards=SITE[:1])).action == "Change nothing."


def test_rivals_are_tuned_on_other_alarms_and_acks_win_a_long_deadline(monkeypatch):
    seen, best = [], rivals._best
    monkeypatch.setattr(rivals, "_best", lambda *given: seen.append(given[1]) or best(*given))
    result = plant("lorawan-tuned", deadline="20s")
    assert [alarms.first for alarms in seen] == [400]
    assert result.server["confirmed"].all()
    assert result.summary["own_in_time"][0] > 0.95


def test_confirmed_uplinks_say_what_they_cost_in_downlinks():
    result = plant("lorawan-tuned", deadline="20s", radio={"uplinks_per_hour": 2})
    assert "a downlink for every uplink, or 48 a day" in advise(result).action
    # 40 devices that send once a minute would need 99 s of ACKs an hour, and EU868 allows 72.
    busy = plant("lorawan-tuned", deadline="20s", radio={"uplinks_per_hour": 60})
    assert not busy.server["confirmed"].any()


def test_a_rival_may_leave_a_logged_rate_that_its_link_cannot_bear():
    air = replace(air_of([-124.5], fading_db=3), rates=np.array([7]))
    alarms = Alarms(0, np.arange(1001), np.zeros(1000, int))
    missed = {
        name: air.play(make(air, alarms).frames, alarms).missed
        for name, make in rivals.RIVALS.items()
    }
    assert missed.pop("lorawan") == pytest.approx(0.5, abs=0.05)
    assert max(missed.values()) < 0.01


def test_messages_that_range_loses_call_for_a_gateway():
    links = LINKS.assign(rssi=np.where(SITE["x"] < 20, -150, -80))
    remedy = advise(plant("lorawan,random-delay", links=links, reach=0.3, hazards=SITE[::4]))
    assert "add a gateway" in remedy.action


def test_readings_give_the_routine_uplinks_and_slower_rates_cost_battery():
    readings = pd.DataFrame(1.0, pd.date_range("2025", periods=200, freq="2min"), SITE["id"])
    result = plant("lorawan,lorawan-tuned", readings=readings)
    assert result.settings.alarm.radio.uplinks_per_hour == pytest.approx(30, rel=0.01)
    shipped, tuned = result.summary["battery_years_mean"]
    assert tuned < shipped < 10
    assert (31 * airtime_ms(result.server["spreading_factor"], 10) <= 36_000).all()


def test_a_sweep_plays_the_same_schemes():
    settings = {"sensors": SITE, "links": LINKS, "radio": "lorawan", "reach": 25, "alarms": 1000}
    grid = {"scheme": ["lorawan", "random-delay"], "deadline": ["1s", "4s"]}
    found = sweep({"runs": 2, "settings": settings, "grid": grid}).summary["own_in_time"]
    assert found[0] == found[1] < found[2] < found[3]


def test_the_command_follows_a_plan(tmp_path, capsys):
    turns = np.arange(40)
    plan = SITE[["id"]].assign(spreading_factor=7, channel=1 + turns % 8, delay_ms=turns // 8 * 80)
    files = []
    for name, table in {"sensors": SITE, "links": LINKS, "plan": plan}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        files += [f"--{name}", str(tmp_path / f"{name}.csv")]
    options = f"--radio lorawan --deadline 500ms --schemes planned --json --out {tmp_path / 'out'}"
    with pytest.raises(SystemExit, match="0"):
        main(["plant", *files, *options.split()])
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["own_in_time"], row["airtime_ms"]) == pytest.approx((1, SF7_MS))
    assert (tmp_path / "out/spread.png").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schemes": "csma"}, "unknown LoRaWAN scheme"),
        ({"schemes": "random-delay", "radio": "802.15.4"}, "scheme of LoRaWAN"),
        ({"radio": {"region": "US915"}, "channels": 1}, "2 to 8 channels"),
        ({"radio.capture_db": 6}, "capture_db does not apply"),
        ({"radio": "802.15.4", "radio.demodulators": 16}, "demodulators does not apply"),
        ({"policy": "round-robin"}, "policy does not apply"),
        ({"deadline": "soon"}, "deadline"),
        ({"deadline": "10ms"}, "no frame can arrive"),
    ],
)
def test_what_does_not_fit_the_radio_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        plant(**settings)


def test_schemes_in_slots_are_refused():
    with pytest.raises(InputError, match="need slots"):
        compare_alarms(devices=5, schemes="aloha", radio="lorawan", alarms=10, runs=1)
