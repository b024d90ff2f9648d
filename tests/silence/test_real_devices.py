"""Tables for devices that sample between rounds, lose reports, and take only some settings."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from motewise import FusionCenter, InputError, ReadOptions, Record, replay_history, schedule_reports
from motewise.sensing.reporting.budget import retuned
from motewise.sensing.reporting.zigbee import read_reporting, zigbee_requests

CUT = 120


@pytest.fixture(scope="module")
def air(rooms):
    return rooms.iloc[:200, :4].round(1)


def test_free_running_devices_keep_the_promise_and_are_covered(rooms, on_change):
    fine = rooms.iloc[:, :5] + np.random.default_rng(0).normal(0, 0.03, (500, 5))
    rounds = fine[::3]
    schedule = schedule_reports(None, rounds, budget="40%")
    table, cut = schedule.intervals.set_index("id"), schedule.history_rounds
    assert (table["least_interval"] == 10).all()
    assert table["offset"].isna().all()
    truth = fine[3 * cut - 2 :]
    beats = table["heartbeat"] / 1800
    reports, _ = on_change(truth, rounds.iloc[cut - 1], table["deadband"], beats)
    sent = 3 * reports.count().sum() / len(truth)
    assert schedule.sent.sum(axis=1).mean() < sent < 1.1 * schedule.messages_per_round
    center, inside = FusionCenter(None, rounds[:cut]), []
    center.set_reporting(schedule.intervals)
    for time, row in reports.iterrows():
        center.tell(time, row.dropna())
        guess = center.estimate()
        inside += [*truth.loc[time].between(guess["low"], guess["high"])[row.isna()]]
    assert np.mean(inside) > 0.92


def test_a_record_finer_than_the_rounds_is_played_at_its_own_times(air, on_change):
    schedule = schedule_reports(None, air, budget="60%", read=ReadOptions(step="2h"))
    table = schedule.intervals.set_index("id")
    bands, beats = table["deadband"] - 1e-9, table["heartbeat"] / 1800
    reports, _ = on_change(air[CUT:], air.iloc[CUT - 1], bands, beats)
    assert (schedule.scored_rounds, schedule.messages_now) == (20, 16)
    assert schedule.messages_per_round == pytest.approx(reports.count().sum() / 20)


def test_a_limit_caps_the_heartbeat_unless_the_user_sets_one(air):
    limits = {"r1": (None, float(air["r1"][CUT:].median()))}
    schedule = schedule_reports(None, air, limits=limits, budget="40%")
    assert schedule.intervals.set_index("id")["heartbeat"].le(3600).tolist() == [0, 1, 0, 0]
    assert "the worst delay is" in schedule.sentence
    assert "one heartbeat, which is 60 minutes" in schedule.sentence
    stated = schedule_reports(None, air, limits=limits, heartbeat="5h")
    assert set(stated.intervals["heartbeat"]) == {18_000}


def test_a_heartbeat_that_exceeds_the_budget_is_named_and_the_bands_stay_sane(air):
    schedule = schedule_reports(None, air, heartbeat="1h", budget="10%")
    assert re.search(
        "heartbeat alone takes (2|1.9.) messages a round, which exceeds", schedule.sentence
    )
    assert schedule.intervals["deadband"].between(0.2, 3 * air.std().max()).all()


def test_a_tiny_budget_gives_bounded_bands_and_heartbeats(air):
    table = schedule_reports(None, {"temperature": 8 * air}, budget="1%").intervals
    assert table["deadband"].max() <= 3
    assert table["heartbeat"].max() <= 65_534


def test_zigbee_sends_a_frame_for_each_cluster_and_a_netvox_one_for_both(air, on_change):
    both = {"temperature": air, "humidity": (2.5 * air[::-1].set_axis(air.index)).round()}
    zigbee, netvox = (
        schedule_reports(None, both, device=name, budget="50%", least_interval="30min")
        for name in ("zigbee", "netvox")
    )
    frames = 0
    for name, rows in zigbee.intervals.set_index("id").groupby("quantity"):
        rules = rows["deadband"] - 1e-9, rows["heartbeat"] / 1800
        frames += on_change(both[name][CUT:], both[name].iloc[CUT - 1], *rules)[0].count().sum()
    assert zigbee.messages_per_round == pytest.approx(frames / 80)
    assert (zigbee.messages_now, netvox.messages_now) == (8, 4)
    assert zigbee.sentence.startswith("On Zigbee, saving")
    assert not zigbee.worthwhile

    table = netvox.intervals.set_index(["id", "quantity"]).loc["r0"]
    values = np.column_stack([frame["r0"] for frame in both.values()])
    last, age, due = values[CUT - 1], 0, []
    for row in values[CUT:]:
        moved = (np.abs(row - last) > table["deadband"] - 1e-9).any()
        due.append(moved or 1800 * (age + 1) >= table["heartbeat"].iloc[0])
        last, age = (row, 0) if due[-1] else (last, age + 1)
    assert netvox.sent["r0"].tolist() == due
    beat, (warmth, damp) = int(table["heartbeat"].iloc[0]), (100 * table["deadband"]).round()
    assert netvox.downlinks["hex"][0] == f"010B0708{beat:04X}01{int(warmth):04X}{int(damp):04X}"
    assert netvox.requests == []


def test_a_model_column_gives_each_device_what_it_can_take(cli, air, tmp_path):
    air.to_csv(tmp_path / "r.csv")
    limit = round(air["r0"][CUT:].quantile(0.7), 1)
    models = ["EM300-TH", "Dragino SN50v3", "watteco", "home-made"]
    sensors = pd.DataFrame({"id": air.columns, "model": models, "alert_high": [limit, *[None] * 3]})
    sensors.to_csv(tmp_path / "s.csv", index=False)
    given = "--readings r.csv --sensors s.csv --quantity temperature --budget 40% --out o --json"
    shown = cli("sense", "schedule", *given.split()).json
    table = read_reporting(tmp_path / "o/schedule.csv")
    assert table["reports"].tolist() == ["timed", "timed", "on-change", "on-change"]
    assert shown["alerts"][0]["missed"] == shown["alerts"][0]["worst_delay_rounds"] == 0
    downlinks = pd.read_csv(tmp_path / "o/downlinks.csv", dtype=str).set_index("id")["hex"]
    assert downlinks["r1"] == f"01{int(table['heartbeat'][1]):06X}"
    assert "r3" not in downlinks
    assert "never tried on hardware" in shown["sentence"]
    assert not (tmp_path / "o/zigbee2mqtt.jsonl").exists()
    with pytest.raises(InputError, match="say what these readings are"):
        schedule_reports(None, air, device="netvox")
    with pytest.raises(InputError, match="device model"):
        schedule_reports(None, air, device="netvix")


def lorawan_log(air, heard, spreading_factor):
    rows = air.rename_axis(columns="id").stack().rename("value").reset_index()
    rows = rows.assign(frame_counter=rows.index // 4)[heard]
    record = Record.from_arrays(rows["time"], rows["id"], rows["value"], "temperature")
    radio = {"spreading_factor": spreading_factor, "payload_bytes": 10, "region": "EU868"}
    return Record(record.devices, record.readings, uplinks=rows.assign(**radio))


def test_frame_counters_give_the_loss_and_the_log_gives_the_battery(air):
    air = air.set_axis(pd.date_range("2024", periods=200, freq="10min", name="time"))
    heard = (np.arange(800) % 4 > 0) | (np.arange(800) // 4 % 5 != 2)
    slow, fast = (schedule_reports(None, lorawan_log(air, heard, factor)) for factor in (12, 7))
    assert slow.intervals["loss"].tolist() == [0.2, 0, 0, 0]
    devices = slow.devices
    np.testing.assert_allclose(devices["now_per_day"], 144)
    np.testing.assert_allclose(devices["airtime_s_now"], 144 * 1.4828, rtol=1e-3)
    assert slow.years_gained > 1
    assert "years of battery" in slow.headline
    assert fast.headline.endswith("the cells reach their shelf life of 10 years as it is.")
    assert fast.action == "Change nothing."


def test_messages_now_are_counted_and_not_taken_from_the_rounds(air):
    random = np.random.default_rng(0)
    rows = air.rename_axis(columns="id").stack().rename("value").reset_index()
    rows = pd.concat(
        [rows, rows[rows["id"] == "r0"].assign(time=lambda r: r["time"] + pd.Timedelta("1min"))]
    )
    rows = rows[(rows["id"] != "r1") | (random.random(len(rows)) < 0.6)]
    daily = schedule_reports(None, rows, read=ReadOptions(step="30min")).devices["now_per_day"]
    later = rows[rows["time"] >= air.index[CUT]].groupby("id").size()
    np.testing.assert_allclose(daily, later * 48 / 80, rtol=0.04)


def test_a_day_of_error_codes_is_a_day_of_messages(air):
    rows = air.assign(r0=air["r0"].mask(np.arange(200) >= 150, -127))
    rows = rows.rename_axis(columns="id").stack().rename("temperature").reset_index()
    rows = pd.concat([rows, rows[rows["id"] == "r1"].assign(time=air.index + pd.Timedelta("1min"))])
    daily = schedule_reports(None, rows, read=ReadOptions(step="30min")).devices["now_per_day"]
    assert daily.tolist() == [48, 96, 48, 48]


def test_only_levels_of_the_field_get_a_deadband(air):
    rain, shut = (air - 20).clip(lower=0), (air > 20) * 1.0
    others = {"rain": rain, "energy": rain.cumsum(), "contact": shut, "wind_dir": 40 * air % 360}
    table = schedule_reports(None, {"temperature": air, "battery": 4 * air, **others}).intervals
    assert set(table["quantity"]) == {"temperature"}
    with pytest.raises(InputError, match="battery describes the device"):
        schedule_reports(None, {"battery": 4 * air})


def test_the_plain_deadband_loses_the_same_reports(rooms):
    air = rooms.iloc[:, :6]
    clean, lossy, acked = (
        replay_history(None, air, method="on-change", curve_rounds=0, **link)
        for link in ({}, {"loss": "20%"}, {"loss": 0.2, "ack": True})
    )
    rival = lossy.rival["value"]
    assert 0.15 < 1 - rival.polled.sum() / rival.sent.sum() < 0.25
    truth = air[300:]
    held = pd.concat([air[299:300], truth.where(rival.polled)]).ffill()[1:]
    assert rival.rmse == pytest.approx(np.sqrt(np.mean((held - truth) ** 2, None)))
    assert clean.rmse < acked.rmse < lossy.rmse < lossy.quantities["deadband_rmse"].iloc[0]
    assert lossy.coverage > 0.9


def test_lost_polls_are_paid_for_and_bring_nothing(air):
    clean, lossy = (replay_history(None, air, budget=2, curve_rounds=0, loss=p) for p in (0, 0.5))
    assert lossy.table["messages_per_round"].tolist() == [4, 4, 4]
    assert (lossy.table["rmse"] > clean.table["rmse"]).all()


def test_a_predictor_repeats_a_jump_that_may_have_been_lost(air):
    schedule = schedule_reports(None, air, method="predictor", loss=0.1)
    devices = schedule.design.fleet(schedule.recording)["value"].only([0])
    still = devices.predictor._replace(cycle=np.zeros((1, 24)), output=0 * devices.predictor.output)
    jump = np.repeat([20, 20 + 4 * devices.deadband[0]], 5)[:, None]
    for loss, expected in ((0, [0, 5]), (0.1, [0, 1, 5, 6])):
        played = devices._replace(predictor=still, loss=loss).play(1800 * np.arange(10.0), jump)
        assert played.sent.nonzero()[0].tolist() == expected


def test_quantities_that_zigbee_lacks_are_named(caplog):
    table = pd.DataFrame({"id": "a", "quantity": ["Temp C", "light"], "deadband": 0.5})
    assert json.dumps(zigbee_requests(table)).count("msTemperatureMeasurement") == 1
    assert "sets 'light'" in caplog.text


def test_a_retuned_table_keeps_what_guards_a_limit():
    rules = {"id": [*"abc"], "deadband": [0.2, 0.2, None], "heartbeat": 3600, "resolution": 0.1}
    table = retuned(read_reporting(pd.DataFrame(rules).assign(alert_high=[8, None, None])), 2)
    assert table["deadband"].tolist()[:2] == [0.2, 0.4]
    assert table["heartbeat"].tolist() == [3600, 3600, 7200]
