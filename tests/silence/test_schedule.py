import json

import numpy as np
import pandas as pd
import pytest

from motewise import FusionCenter, InputError, ReadOptions, replay_history, schedule_reports
from motewise.readings.rounds import Rounds
from motewise.sensing.reporting.zigbee import read_reporting, zigbee_requests

CUT = 300


@pytest.fixture(scope="module")
def schedule(rooms):
    """For devices that measure once a round."""
    return schedule_reports(None, rooms, least_interval="30min")


def test_devices_that_follow_the_table_get_the_quoted_scores(rooms, schedule, on_change):
    table, truth = schedule.intervals.set_index("id"), rooms[CUT:]
    beats = table["heartbeat"] / (rooms.index[1] - rooms.index[0]).total_seconds()
    reports, _ = on_change(truth, rooms.iloc[CUT - 1], table["deadband"], beats)
    center, means = (
        FusionCenter(schedule.intervals[["id", "deadband", "heartbeat"]], rooms[:CUT]),
        [],
    )
    for time, row in reports.iterrows():
        center.tell(time, row.dropna())
        means.append(center.estimate()["mean"])
    assert schedule.rmse == pytest.approx(np.sqrt(np.mean((np.array(means) - truth) ** 2, None)))
    assert (schedule.sent == reports.notna()).all().all()
    assert 1.4 < schedule.messages_per_round <= 2
    assert schedule.saved == pytest.approx(1 - schedule.messages_per_round / 10)


def test_the_rival_is_the_deadband_with_as_many_messages(rooms, schedule, on_change):
    rates, errors = [], []
    for width in np.geomspace(0.6, 0.2, 8):
        reports, held = on_change(rooms[CUT:], rooms.iloc[CUT - 1], width)
        rates.append(reports.count().sum() / len(reports))
        errors.append(np.sqrt(np.mean((held - rooms[CUT:]) ** 2, None)))
    rival = schedule.quantities["deadband_rmse"].iloc[0]
    assert rival == pytest.approx(np.interp(schedule.messages_per_round, rates, errors), rel=0.04)
    assert schedule.rmse < 0.7 * rival


def test_later_rounds_do_not_shape_the_table_and_downlinks_keep_the_budget(rooms, schedule):
    busy = rooms.copy()
    busy[CUT:] += 2.5 * (rooms[CUT:] - rooms.iloc[CUT - 1])
    fixed, kept = (
        schedule_reports(None, busy, least_interval="30min"),
        replay_history(None, busy, method="on-change", curve_rounds=0),
    )
    pd.testing.assert_frame_equal(fixed.intervals.iloc[:, :-1], schedule.intervals.iloc[:, :-1])
    assert fixed.messages_per_round > 3.5
    assert "budget of 2 was passed" in fixed.sentence
    assert kept.messages_per_round < 0.7 * fixed.messages_per_round
    assert kept.retunes_per_round >= 10 / 200
    assert kept.messages_per_round == pytest.approx(
        kept.readings_per_round + kept.retunes_per_round
    )
    assert kept.coverage > 0.9
    wider = schedule.retuned(2)["deadband"] / schedule.intervals["deadband"]
    np.testing.assert_allclose(wider, 2, rtol=0.02)


@pytest.mark.parametrize("error", [0.05, 0.3])
def test_a_stated_error_is_met(rooms, error):
    assert 0.7 * error < schedule_reports(None, rooms, error=error).rmse < 1.05 * error


def test_a_limit_narrows_the_band_and_its_alerts_are_scored(rooms, schedule):
    limit = float(rooms["r3"].quantile(0.7))
    watched = schedule_reports(None, rooms, limits={"r3": (None, limit)}, least_interval="30min")
    ratio = watched.intervals["deadband"] / schedule.intervals["deadband"]
    assert ratio[3] < 0.5 < 1 < ratio.drop(3).min()
    alerts = watched.alerts.set_index("method")
    starts = np.diff((rooms["r3"][CUT:] > limit).astype(int), prepend=0) == 1
    assert set(alerts["excursions"]) == {starts.sum()}
    assert alerts.loc["every-reading", ["missed", "delay_rounds"]].tolist() == [0, 0]
    assert alerts.loc["on-change", "delay_rounds"] < alerts.loc["plain-deadband", "delay_rounds"]


def test_clocks_are_used_where_they_do_better():
    random = np.random.default_rng(0)
    values = 20 + 3 * random.normal(size=(200, 1)) + 0.1 * random.normal(size=(200, 10))
    readings = pd.DataFrame(values, pd.date_range("2024", periods=200, freq="h"), [*"abcdefghij"])
    result = schedule_reports(None, readings)
    assert result.reports == "timed"
    assert result.intervals["deadband"].isna().all()
    assert "timed readings beat reports on change" in result.sentence
    assert result.rmse < 0.2


def test_a_calm_end_of_the_history_does_not_hand_the_choice_to_clocks():
    random, times = np.random.default_rng(0), pd.date_range("2024", periods=576, freq="5min")
    is_calm = (np.arange(576) // 115 == 2)[:, None]
    steps = random.normal(size=(576, 1)) + 0.1 * random.standard_t(2, (576, 20))
    values = 20 + (np.where(is_calm, 0.01, 0.1) * steps).cumsum(axis=0)
    readings = pd.DataFrame(values, times).rename(columns=str)
    result = schedule_reports(None, readings)
    assert result.reports == "on-change"
    assert result.rmse < result.quantities["deadband_rmse"].iloc[0]


def test_bands_are_whole_steps_even_where_rounds_are_means(rooms):
    mixed = rooms.round(1).assign(r0=rooms["r0"].round(), r1=20.0)
    table = schedule_reports(None, mixed, method="on-change", read=ReadOptions(step="8h")).intervals
    assert table["resolution"].tolist() == [1, 1] + [0.1] * 8
    steps = table["deadband"] / table["resolution"]
    np.testing.assert_allclose(steps, steps.round().clip(lower=1))


@pytest.mark.parametrize("method", ["on-change", "fusion-center"])
def test_several_quantities_without_sensors(cli, rooms, tmp_path, method):
    frames = {
        "temperature (°C)": rooms[:150],
        "co2 (ppm)": 600 + 30 * rooms[150:300].to_numpy() + 0 * rooms[:150],
    }
    long = pd.DataFrame({name: frame.stack() for name, frame in frames.items()})
    long.rename_axis(["time", "id"]).to_csv(tmp_path / "r.csv")
    options = "--method", method, "--set", "curve_rounds=10", "--out", "o", "--json"
    shown = cli("sense", "replay", "--readings", "r.csv", *options).json
    assert {name: one["unit"] for name, one in shown["quantities"].items()} == {
        "temperature": "°C",
        "co2": "ppm",
    }
    assert shown["quantities"]["co2"]["rmse"] > 10 * shown["rmse"]
    assert " ppm for co2" in shown["sentence"]
    if method == "fusion-center":
        assert (shown["polls_per_round"], shown["messages_per_round"]) == (2, 4)
        return
    assert shown["messages_per_round"] < 2.3
    requests = (tmp_path / "o/zigbee2mqtt.jsonl").read_text().splitlines()
    assert list(map(json.loads, requests)) == zigbee_requests(tmp_path / "o/schedule.csv")
    assert len(requests) == 20


def test_a_log_on_change_is_what_they_do_now(rooms, on_change):
    log, _ = on_change(rooms[:250], rooms.iloc[0] * np.nan, 0.2)
    result = schedule_reports(None, Rounds(log, on_change=True), budget="90%")
    assert result.messages_now == log[150:].count().sum() / 100
    assert result.intervals["deadband"].min() >= 0.2


def test_requests_are_in_zigbees_own_units():
    table = pd.DataFrame(
        [
            ["a", "temperature", "°F", 0.45, 90_000],
            ["a", "co2", "ppm", 25, 600],
            ["b", "humidity", "%", None, 900],
            ["c", "humidity", "%", None, None],
            ["c", "light", "lx", 5, 600],
        ],
        columns=["id", "quantity", "unit", "deadband", "heartbeat"],
    )
    keys = "minimum_report_interval", "maximum_report_interval", "reportable_change"
    found = [[request[key] for key in keys] for request in zigbee_requests(table)]
    assert found == [[0, 65_534, 25], [0, 600, 2.5e-5], [900, 900, 0]]
    with pytest.raises(InputError, match="deadband must be above 0"):
        read_reporting(table.assign(deadband=-1))


def test_a_short_history_of_random_walks_teaches_no_false_pattern():
    walks = np.random.default_rng(0).normal(size=(300, 6)).cumsum(axis=0)
    readings = pd.DataFrame(walks, pd.date_range("2024", periods=300, freq="h"), [*"abcdef"])
    scores = schedule_reports(None, readings, history_share=0.17).quantities.iloc[0]
    assert scores["rmse"] < 1.07 * scores["deadband_rmse"]
    assert scores["coverage"] > 0.92


def test_a_quantity_that_never_changed_does_not_report_every_flicker(rooms):
    full = 100 + 0 * rooms[:100]
    full[60:] -= 0.01 * np.random.default_rng(0).random((40, 10))
    result = schedule_reports(None, {"air": rooms[:100], "humidity": full})
    assert set(result.intervals.query("quantity == 'humidity'")["deadband"]) == {1}
    assert result.messages_per_round < 2.5


@pytest.mark.parametrize(
    ("quantity", "unit", "band", "change"),
    [("pressure", "psi", 0.1, 7), ("pressure", "kPa", 0.2, 2), ("temperature", "°F", 0.9, 50)],
)
def test_a_band_reaches_zigbee_in_the_attributes_own_unit(quantity, unit, band, change):
    table = pd.DataFrame({"id": ["a"], "quantity": quantity, "unit": unit, "deadband": band})
    assert zigbee_requests(table)[0]["reportable_change"] == change


@pytest.mark.parametrize("moving", [0, 1, 4])
def test_sensors_that_never_moved_get_a_deadband_that_a_device_can_take(moving):
    values = np.tile([20.37, 21.11, 22.53, 4.29, 19.87], (100, 1))
    values[:, :moving] += np.random.default_rng(0).normal(0, 0.2, (100, moving)).cumsum(axis=0)
    readings = pd.DataFrame(values, pd.date_range("2025", periods=100, freq="h"), [*"abcde"])
    assert (schedule_reports(None, readings).intervals["deadband"] > 0.001).all()
