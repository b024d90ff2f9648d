"""Comparing, training and budgeted polling, as users call them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise._runtime.errors import InputError
from motewise.experiments.papers.learn_to_sense import (
    curvature_claims,
    limit_claims,
    measure_curvature,
    measure_limit,
)
from motewise.experiments.sweep import sweep
from motewise.report.pages import data_uri
from motewise.report.samplers import plot_rebuilt_field
from motewise.sensing.learn_to_sense.budgeted import rebuild_rounds, train_poller
from motewise.sensing.learn_to_sense.compare import compare_samplers, train_sampler
from motewise.sensing.learn_to_sense.training import SamplerPolicy

BRIEF = {"fields": 16, "scoring_episodes": 16, "validation_episodes": 16, "updates": 6}
SMALL = BRIEF | {"devices": 60, "centres": 16, "restarts": 2}
SMALL_OPTIONS = [part for name in SMALL for part in ("--set", f"{name}={SMALL[name]}")]
SCATTER = np.random.default_rng(0).random((30, 2))
LAYOUTS = {
    "kilometres": 5e6 + 2e5 * SCATTER,
    "line": SCATTER[:, :1] * [3.0, 4.0],
    "one spot": np.ones((30, 2)),
    "two sensors": SCATTER[:2],
}


def history(positions, rounds=60):
    rng = np.random.default_rng(1)
    across = positions[:, 0] - positions[:, 0].min()
    slope = rng.normal(3, 1, (rounds, 1)) * across / (across.max() or 1)
    values = 20 + rng.normal(0, 3, (rounds, 1)) + slope + rng.normal(0, 0.05, slope.shape)
    return np.where(rng.random(values.shape) < 0.1, np.nan, values)


def tables(positions, values):
    ids = [f"m{index}" for index in range(len(positions))]
    times = pd.date_range("2024-01-01", periods=len(values), freq="h", name="time")
    sensors = pd.DataFrame({"id": ids, "x": positions[:, 0], "y": positions[:, 1]})
    return sensors, pd.DataFrame(values, times, ids)


def test_the_meta_learner_meets_its_cost_targets():
    table = compare_samplers(methods="uniform,mixture,ridge,meta", seed=11).table.set_index(
        "method"
    )
    assert table.cost["ridge"] < 0.7 * table.cost["meta"]
    assert table.cost["meta"] <= 0.45 * table.cost["uniform"]
    assert table.cost["meta"] < table.cost["mixture"]
    assert table.polls["uniform"] == pytest.approx(500 * (1 - 0.998**1000), rel=0.005)


def test_compare_prints_every_method_and_writes_plots(cli, tmp_path):
    rows = cli("sense", "compare", "--json", "--out", "plots", *SMALL_OPTIONS).json
    assert {"batch", "uniform", "importance", "mixture", "meta"} < {row["method"] for row in rows}
    assert all(0 < row["polls"] <= 60 and row["rmse"] > 0 and row["cost"] > 0 for row in rows)
    assert len(list((tmp_path / "plots").glob("*.png"))) == 3


def test_a_saved_policy_scores_as_it_did_in_training(cli):
    trained = cli("sense", "train", "--json", "--out", "p.npz", *SMALL_OPTIONS).json
    options = ["--policy", "p.npz", "--methods", "meta", *SMALL_OPTIONS, "--set", "updates=0"]
    assert cli("sense", "compare", "--json", *options).json == trained[-1:]


def test_a_damaged_policy_is_refused(tmp_path):
    policy = train_sampler(features="rich", discount=0.9, **SMALL).policy
    short = policy.sampler._replace(output=policy.sampler.output[:2])
    SamplerPolicy(short, {}).save(tmp_path / "p.npz")
    with pytest.raises(InputError, match="damaged"):
        SamplerPolicy.load(tmp_path / "p.npz")


def test_results_do_not_depend_on_threads():
    one, three = (compare_samplers(threads=n, **SMALL | {"fields": 40}).table for n in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)


def test_each_run_of_a_sweep_differs_and_can_be_repeated():
    runs = sweep(
        {"job": "sense compare", "runs": 2, "settings": SMALL | {"method": "mixture"}}
    ).runs
    again = compare_samplers(methods="mixture", seed=int(runs.run_seed[1]), **SMALL).table
    assert runs.cost[0] != runs.cost[1] == again.cost[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--set", "stepz=3"], "did you mean 'steps'"),
        (["--set", "threads=3"], "unknown setting"),
        (["--set", "dimensions=4"], "dimensions"),
        (["--set", "devices=20000", "--set", "steps=100000"], "limit"),
        (["--methods", "metta"], "did you mean 'meta'"),
        (["--policy", "absent.npz"], "absent.npz"),
        (["--readings", "r.csv"], "r.csv"),
        (["--field", "absent.py:plume"], "absent.py"),
    ],
)
def test_bad_input_is_named(cli, arguments, cause):
    outcome = cli("sense", "compare", *arguments)
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.parametrize("layout", LAYOUTS)
def test_awkward_layouts_beat_the_historys_mean(layout):
    values = history(LAYOUTS[layout])
    result = compare_samplers(*tables(LAYOUTS[layout], values), **BRIEF)
    assert (result.table.rmse < 0.8 * np.nanstd(values)).all()
    assert data_uri(plot_rebuilt_field(result.example)).startswith("data:image/png")


def test_errors_follow_the_unit_and_ignore_the_offset():
    values, options = history(SCATTER), BRIEF | {"methods": "batch,uniform"}
    plain = compare_samplers(*tables(SCATTER, values), **options).table
    scaled = compare_samplers(*tables(1e4 * SCATTER, 1e3 + 1e-6 * values), **options).table
    assert scaled.rmse.to_numpy() == pytest.approx(1e-6 * plain.rmse, rel=1e-3)
    assert scaled.cost.to_numpy() == pytest.approx(plain.cost, rel=1e-3)


def test_readings_alone_and_several_quantities_are_enough():
    sensors, warm = tables(SCATTER, history(SCATTER))
    options = BRIEF | {"methods": "uniform,ridge"}
    placed = compare_samplers(sensors, warm, **options).table
    both = compare_samplers(None, {"warm": warm, "tenfold": 10 * warm}, **options).table
    assert both["quantity"].tolist() == ["warm"] * 2 + ["tenfold"] * 2
    assert both.rmse[2:].to_numpy() == pytest.approx(10 * both.rmse[:2], rel=1e-3)
    assert (both.cost[:2] < 1.1 * placed.cost).all()
    trained = train_sampler(sensors, {"warm": warm, "tenfold": 10 * warm}, **BRIEF).table
    assert trained.cost[2] == pytest.approx(trained.cost[5], rel=0.01)


def test_a_users_field_is_scored_in_its_own_unit_against_its_noiseless_values(cli):
    def plume(positions, rng):
        return 400 + 50 * np.exp(-np.square(positions - rng.random(2)).sum(axis=1) / 0.2)

    result = compare_samplers(field=plume, noise=1.0, **SMALL)
    assert 400 < result.example.truth.min() < result.example.truth.max() < 450
    batch = result.table.iloc[0]
    assert 1 < batch["rmse"] < 0.7 * result.example.truth.std()
    example = Path(__file__).parents[2] / "examples" / "plume_field.py"
    assert len(cli("sense", "train", "--field", f"{example}:plume", "--json", *SMALL_OPTIONS).json)


@pytest.mark.parametrize(
    ("field", "words"),
    [
        (lambda positions, rng: 1 / 0, "ZeroDivisionError"),
        (lambda positions, rng: positions, "a finite number for each"),
        (lambda positions, rng: positions[:, 0] * np.nan, "a finite number for each"),
    ],
)
def test_a_bad_field_is_named(field, words):
    with pytest.raises(InputError, match=words):
        compare_samplers(field=field, **SMALL)


def test_a_constant_history_is_rebuilt_exactly():
    result = compare_samplers(*tables(SCATTER, np.full((10, 30), 0.1)), **BRIEF)
    assert result.table.rmse.max() < 1e-12


def test_later_rounds_do_not_reach_training():
    values = history(SCATTER)
    changed = np.concatenate([values[:36], 5 * values[36:]])
    first, second = (train_sampler(*tables(SCATTER, each), **BRIEF) for each in (values, changed))
    assert np.array_equal(first.policy.sampler.hidden, second.policy.sampler.hidden)
    assert first.settings == second.settings
    assert second.table.rmse[0] > 2 * first.table.rmse[0]


@pytest.mark.parametrize("known", [0, 1, 30])
def test_rounds_are_rebuilt_within_the_budget(known):
    values = history(SCATTER)
    later = values[30:]
    later[3], later[4, 2:] = np.nan, np.nan
    fields, polled = rebuild_rounds(SCATTER, values[:known], later, 8)
    assert np.array_equal(polled.sum(axis=1), np.minimum(8, np.isfinite(later).sum(axis=1)))
    assert np.isfinite(later[polled]).all()
    assert np.flatnonzero(np.isnan(fields).any(axis=1)).tolist() == [3]
    assert np.nanmean((fields - later) ** 2) < 0.4 * np.nanvar(later[5:], axis=1).mean()


def test_the_poller_spends_its_budget_on_unanswered_polls_too():
    poller = train_poller(SCATTER, np.empty((0, 30)), 6)
    for answers in ([None] * 6, [None, 7.5, np.nan, 7.5, 7.5, None]):
        poller.start(np.arange(30) < 10)
        asked = []
        while (sensor := poller.ask()) is not None:
            poller.tell(sensor, answers[len(asked)])
            asked.append(sensor)
        assert len(set(asked)) == 6
        assert max(asked) < 10
        assert poller.polled.sum() == answers.count(7.5)
        np.testing.assert_allclose(poller.estimate(), 7.5 if 7.5 in answers else np.nan)
    with pytest.raises(ValueError, match="not asked"):
        poller.tell(0, 1.0)


def test_only_the_corrected_lemmas_hold():
    claims = [*curvature_claims(measure_curvature(3)), *limit_claims(measure_limit(600, 3, None))]
    assert len(claims) == 8
    for claim, _, verdict, *_ in claims:
        assert (verdict == "holds") == ("corrected" in claim), claim
