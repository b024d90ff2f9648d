from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import motewise
from motewise.readings.rounds import round_numbers, usual_step
from motewise.sensing.reporting.timetable import design_timetable, unit_changes

timed = partial(motewise.schedule_reports, method="timed")


def network(values, step="1h"):
    ids = [f"s{i}" for i in range(values.shape[1])]
    x, y = np.random.default_rng(0).uniform(0, 50, (2, len(ids)))
    times = pd.date_range("2001-01-01", periods=len(values), freq=step)
    return pd.DataFrame({"id": ids, "x": x, "y": y}), pd.DataFrame(values, times, ids)


@pytest.fixture(scope="module")
def restless():
    """The first two of twelve sensors wander twenty times as fast as the rest."""
    steps = np.random.default_rng(3).normal(size=(240, 12)) * ([1, 1] + [0.05] * 10)
    return network(steps.cumsum(axis=0))


@pytest.fixture(scope="module")
def result(restless):
    return timed(*restless, budget=3)


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=40), st.floats(0, 1), st.floats(1, 5))
def test_every_round_has_exactly_the_budget(weights, share, patience):
    count = len(weights)
    budget = max(1, round(share * count))
    changes = unit_changes(np.random.default_rng(0).normal(size=(9, count)))
    timetable = design_timetable(np.array(weights), changes, budget, patience)
    assert (timetable.due(np.arange(200)).sum(axis=1) == budget).all()
    assert timetable.intervals.max() <= patience * count / budget + 1
    assert (timetable.offsets < timetable.intervals).all()


def test_twins_report_in_different_rounds():
    history = np.tile(np.random.default_rng(0).normal(size=(200, 4)), 2)
    offsets = design_timetable(np.ones(8), unit_changes(history), 2, 1.0).offsets
    assert (offsets[:4] != offsets[4:]).all()


def test_skipped_rounds_and_months_are_counted():
    times = 86400.0 * np.array([0, 31, 59, 90, 151, 181])
    numbers = round_numbers(times, step := usual_step(times))
    assert list(numbers) == [0, 1, 2, 3, 5, 6]
    assert step == pytest.approx(30.44 * 86400, rel=1e-3)


def test_restless_sensors_report_most_and_that_pays(result):
    intervals = result.intervals["heartbeat"]
    assert intervals[:2].max() < intervals[2:].min()
    assert result.rmse < 0.7 * result.even_rmse


def test_devices_that_follow_the_table_get_the_quoted_error(restless, result):
    sensors, readings = restless
    readings, plan = readings.iloc[144:], result.intervals.set_index("id")
    center, errors = motewise.FusionCenter(sensors, restless[1].iloc[:144]), []
    for time, row in readings.iterrows():
        clock = (time - result.start).total_seconds()
        center.tell(time, row[clock % plan["heartbeat"] == plan["offset"]])
        errors += list(center.estimate()["mean"] - row)
    assert result.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_later_rounds_do_not_shape_the_timetable_and_a_loss_is_admitted(restless, result):
    sensors, readings = restless[0], restless[1].copy()
    moves = (readings.iloc[144:] - readings.iloc[143]).to_numpy()
    readings.iloc[144:] = readings.iloc[143].to_numpy() + moves[:, ::-1]
    turned = timed(sensors, readings, budget=3)
    pd.testing.assert_frame_equal(turned.intervals, result.intervals)
    assert "Even intervals did better" in turned.sentence


def test_like_sensors_mostly_keep_even_intervals():
    walks = np.random.default_rng(0).normal(size=(4, 120, 8)).cumsum(axis=1)
    results = [timed(*network(w, "MS"), budget=2, rounds=5) for w in walks]
    kept = [result for result in results if result.even]
    assert len(kept) >= 3
    assert set(kept[0].intervals["every"]) == {"4 months"}
    assert kept[0].rmse == kept[0].even_rmse


def test_only_sensors_that_cannot_be_polled_are_scheduled(restless):
    sensors = restless[0].assign(pollable=[True] * 4 + [False] * 8)
    result = timed(sensors, restless[1].iloc[:60], budget=3)
    assert list(result.intervals["reports"]) == ["polled"] * 4 + ["timed"] * 8
    assert (result.reports_per_round, result.polls_per_round) == (2, 1)
    assert list(result.table["messages_per_round"]) == [4, 4, 4]
    with pytest.raises(motewise.InputError, match="every sensor is marked pollable"):
        timed(sensors.assign(pollable=True), restless[1])


def test_command_writes_a_table_to_act_on(cli, files, tmp_path):
    shown = cli("sense", "schedule", *files, "--budget", "1", "--method", "timed", "--json").json
    table = pd.read_csv(tmp_path / "motewise-schedule/schedule.csv")
    assert list(table["offset"]) == [row["offset"] for row in shown["intervals"]]
    assert set(table["every"]) == {"5 h"}
    assert sorted(table["offset"]) == list(range(0, 20 * 900, 900))
