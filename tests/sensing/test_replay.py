from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import motewise
from motewise.report.replay_plots import REPLAY_FILES, plot_rebuilt_field
from motewise.sensing.replay import scores as engine
from motewise.sensing.replay.scores import (
    Run,
    hold_last,
    last_readings,
    round_robin,
    round_robin_needs,
)

NAN = np.nan
POLLERS = ["fusion-center", "round-robin", "learn-to-sense"]


@pytest.fixture(scope="module")
def result(hall):
    return motewise.replay_history(*hall, budget="20%", curve_rounds=15)


def test_scores_are_those_of_a_plain_loop_over_ask_and_tell(hall, result):
    sensors, readings = hall
    center = motewise.FusionCenter(sensors, readings.iloc[:60])
    errors, inside, polls = [], [], []
    for time, row in readings.iloc[60:].iterrows():
        row = row.dropna()
        asked = center.ask(time, 4, row.index)
        center.tell(time, row[asked])
        guess = center.estimate().loc[row.index]
        errors += list(guess["mean"] - row)
        inside += list(row.between(guess["low"], guess["high"]).drop(asked))
        polls += asked
    assert result.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert result.coverage == pytest.approx(np.mean(inside))
    assert result.polls_per_round == 4
    assert list(result.sensors["polls"]) == [polls.count(name) for name in sensors["id"]]
    assert result.saved == pytest.approx(1 - len(polls) / len(errors))


def test_sensors_errors_pool_to_the_headline(result):
    pooled = np.average(result.sensors["rmse"] ** 2, weights=result.sensors["readings"])
    assert np.sqrt(pooled) == pytest.approx(result.rmse)


def test_curve_scores_every_method_on_the_same_first_rounds(hall, result):
    brief = motewise.replay_history(*hall, budget=8, rounds=result.curve_rounds, curve_rounds=0)
    at_eight = result.curve.query("budget == 8").drop(columns="budget").reset_index(drop=True)
    pd.testing.assert_frame_equal(at_eight, brief.table)
    assert list(brief.table["method"]) == [*POLLERS, "plain-deadband"]
    assert list(brief.table["messages_per_round"]) == [16] * 4


def test_readings_that_were_not_polled_change_no_estimate(hall):
    sensors, readings = hall[0].assign(pollable=[False] + [True] * 19), hall[1].fillna(20)
    changed = readings.copy()
    changed.iloc[60:, 0] += 100
    for method in ("fusion-center", "learn-to-sense"):
        one, other = (
            motewise.replay_history(sensors, table, method=method, curve_rounds=0).sensors
            for table in (readings, changed)
        )
        assert one["polls"][0] == 0
        assert other["rmse"][0] > 90
        pd.testing.assert_frame_equal(one[1:], other[1:])


def test_a_network_that_cannot_be_polled_is_sent_to_schedule(hall):
    with pytest.raises(motewise.InputError, match="sense schedule"):
        motewise.replay_history(hall[0].assign(pollable=False), hall[1])


def test_typical_round_is_a_real_round(hall, result):
    typical = result.typical
    np.testing.assert_array_equal(typical.sensors["truth"], hall[1].loc[typical.time])
    polled = typical.sensors.set_index("id").loc[typical.polled]
    assert len(polled) == 4
    assert list(polled["estimate"]) == list(polled["truth"])
    assert typical.grid[["truth", "estimate"]].corr().iloc[0, 1] > 0.5


def test_a_tighter_error_takes_more_polls_up_to_the_budget(hall):
    loose, tight, capped = (
        motewise.replay_history(*hall, curve_rounds=0, **settings)
        for settings in ({"error": 0.6}, {"error": 0.1}, {"error": 0.01, "budget": 3})
    )
    assert loose.polls_per_round < tight.polls_per_round
    assert tight.rmse < loose.rmse
    assert capped.polls_per_round == 3


@pytest.mark.parametrize(
    ("needed", "words"),
    [(9, "round robin needs 9 "), (4, "needs no more"), (2, "does better here"), (NAN, "never")],
)
def test_sentence_says_who_wins(result, needed, words):
    assert words in replace(result, round_robin_polls=needed).sentence


def test_a_constant_field_with_dead_rounds_and_a_dead_sensor(hall):
    flat = hall[1] * 0 + 7.0
    flat.iloc[60:65], flat.iloc[:, 3] = NAN, NAN
    result = motewise.replay_history(hall[0], flat, curve_rounds=2)
    assert result.curve["rmse"].to_numpy() == pytest.approx(0, abs=1e-3)
    assert result.polls_per_round == 4 * 35 / 40


@pytest.mark.kernel
def test_hold_last_by_hand():
    held = last_readings(np.array([[1, 5, NAN], [NAN, 3, NAN]]))
    assert list(held) == [1, 3, 2]
    truth, everyone = np.array([[2, 4, 3], [9, NAN, 5], [6, 6, 6]]), np.ones((3, 3), bool)
    everyone &= np.isfinite(truth)
    plain, shifted = (hold_last(held, truth, everyone, 1, shift) for shift in (False, True))
    assert plain.estimate.tolist() == [[2, 3, 2], [2, 3, 5], [6, 3, 5]]
    assert shifted.estimate.tolist() == [[2, 4, 3], [4, 6, 5], [6, 8, 7]]
    assert round_robin(held, truth, everyone, 1).rmse == pytest.approx(np.sqrt(30 / 8))


@pytest.mark.parametrize("tried", [3, 100])
def test_round_robin_needs_the_least_budget_that_is_enough(monkeypatch, tried):
    monkeypatch.setattr(engine, "_BUDGETS_TRIED", tried)
    walks = np.random.default_rng(1).normal(size=(80, 12)).cumsum(axis=0)
    everyone, most = (
        partial(round_robin, np.zeros(12), walks, np.tile(np.arange(12) >= first, (80, 1)))
        for first in (0, 1)
    )
    errors = np.array([everyone(k).rmse for k in range(13)])
    for target in errors:
        assert round_robin_needs(everyone, 12, target) == np.argmax(errors <= target)
    assert np.isnan(round_robin_needs(most, 11, 0.0))


def test_one_lucky_stretch_is_no_clear_win():
    def run(errors):
        return Run(np.zeros((60, 1)), np.reshape(errors, (60, 1)), np.zeros((60, 1), bool))

    assert run(np.full(60, 0.9)).clearly_beats(run(np.ones(60)))
    assert not run(np.ones(60)).clearly_beats(run(np.r_[np.full(10, 9), np.ones(50)]))


def test_command_agrees_with_the_function_and_writes_its_files(cli, files, result, tmp_path):
    shown = cli("sense", "replay", *files, "--set", "curve_rounds=15", "--out", "o", "--json").json
    for name in ("rmse", "coverage", "polls_per_round"):
        assert shown[name] == pytest.approx(getattr(result, name))
    assert {path.name for path in (tmp_path / "o").iterdir()} == set(REPLAY_FILES[:5])


def test_command_can_headline_learn_to_sense(cli, files):
    options = ("--method", "learn-to-sense", "--history", "90%")
    shown = cli("sense", "replay", *files, *options).out
    assert "Learn to Sense saves" in shown
    assert "On the 10 rounds" in shown


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--budget", "0"], "budget"),
        (["--budget", "150%"], "budget"),
        (["--budget", "many"], "budget"),
        (["--error", "-1"], "error"),
        (["--error", "1", "--method", "learn-to-sense"], "stated error"),
        (["--method", "magic"], "method"),
        (["--history", "1%"], "history_share"),
        (["--history", "most%"], "history_share"),
        (["--set", "threads=2"], "unknown setting"),
        (["--out", "sensors.csv"], "folder"),
    ],
)
def test_bad_options_are_named(cli, files, options, named):
    outcome = cli("sense", "replay", *files, *options)
    assert outcome.status == 2
    assert named in outcome.err


@pytest.mark.parametrize(
    ("command", "name"),
    [("replay", "curve.csv"), ("map", "grid.csv"), ("schedule", "schedule.csv")],
)
def test_no_command_overwrites_an_input(cli, files, tmp_path, command, name):
    source = (tmp_path / "readings.csv").rename(tmp_path / name)
    before = source.read_bytes()
    outcome = cli("sense", command, *files[:3], name, "--out", ".")
    assert outcome.status == 2
    assert "is an input" in outcome.err
    assert source.read_bytes() == before


def test_a_failed_sensor_is_named_and_kept_out_of_the_colours(hall, caplog):
    sensors, readings = hall[0], hall[1].copy()
    motewise.replay_history(sensors, readings, curve_rounds=0)
    assert "alone causes" not in caplog.text
    readings.iloc[60:, 3] = 850
    result = motewise.replay_history(sensors, readings, curve_rounds=0)
    assert f"{readings.columns[3]!r} alone causes 100%" in caplog.text
    assert plot_rebuilt_field(result).axes[0].images[0].get_clim()[1] < 100


def test_learn_to_sense_polls_once_for_all_quantities_without_positions(hall):
    readings = {"air": hall[1], "wall": 2 * hall[1]}
    result = motewise.replay_history(None, readings, method="learn-to-sense", curve_rounds=0)
    assert result.polls_per_round <= 4
    assert result.quantities["rmse"]["wall"] == pytest.approx(2 * result.rmse, rel=0.3)


def test_a_direction_near_north_is_scored_as_one_near_south():
    random = np.random.default_rng(0)
    veer = 20 * np.sin(np.arange(200)[:, None] / 9) + random.normal(0, 2, (200, 6))
    times, errors = pd.date_range("2025", periods=200, freq="h"), []
    for middle in (0, 180):
        frame = pd.DataFrame((middle + veer) % 360, times, [*"abcdef"])
        result = motewise.replay_history(None, {"wind direction": frame}, budget=2, curve_rounds=0)
        errors.append(result.table.set_index("method")["rmse"][["fusion-center", "round-robin"]])
        assert result.coverage > 0.85
    assert errors[0].to_numpy() == pytest.approx(errors[1].to_numpy(), rel=0.3)
