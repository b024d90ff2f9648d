"""Filling gaps, against hidden readings and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.fft import irfft, rfft

import motewise
from motewise._runtime.errors import InputError
from motewise.sensing.fill import spectra
from motewise.sensing.fill.corrector import Corrector, Losses
from motewise.sensing.fill.features import Table
from motewise.sensing.fill.fill import fill_gaps
from motewise.sensing.fill.gaps import Gaps
from motewise.sensing.fill.guesses import from_like_rounds, guess_gaps
from motewise.sensing.series import similar_groups

TRUTH = motewise.built_in_plant().readings.iloc[:300, :12]
SMALL = TRUTH.iloc[:60, :4]


def gaps(shape, seed=0):
    """Single cells, runs and whole rounds."""
    random = np.random.default_rng(seed)
    hidden = random.random(shape) < 0.06
    for column in range(shape[1]):
        start = random.integers(shape[0] - shape[0] // 15)
        hidden[start : start + shape[0] // 15, column] = True
    hidden[random.integers(shape[0], size=shape[0] // 40)] = True
    return hidden


def rmse(estimate, truth, where):
    return np.sqrt(np.mean((estimate - truth).to_numpy()[where] ** 2))


def coverage(filled, truth, where):
    return ((filled.low <= truth) & (truth <= filled.high)).to_numpy()[where].mean()


def test_gaps_are_filled_better_than_by_interpolation_with_honest_intervals():
    hidden = gaps(TRUTH.shape)
    readings = TRUTH.mask(hidden)
    filled = fill_gaps(None, readings)
    lines = readings.interpolate(limit_direction="both")
    assert rmse(filled.mean, TRUTH, hidden) < 0.6 * rmse(lines, TRUTH, hidden)
    assert 0.92 <= coverage(filled, TRUTH, hidden) <= 0.98
    assert (filled.filled.to_numpy() == hidden).all()
    for part in (filled.mean, filled.low, filled.high):
        assert (part.to_numpy() == TRUTH.to_numpy())[~hidden].all()
        assert part.index.equals(TRUTH.index) and list(part) == list(TRUTH)
    assert readings.isna().to_numpy().sum() == hidden.sum()


def test_the_smoother_gives_the_gaussian_conditional_mean(monkeypatch):
    monkeypatch.setattr(spectra, "_TOLERANCE", 1e-5)
    monkeypatch.setattr(spectra, "_STEPS", 40)
    part = TRUTH.iloc[:256, :3]
    ring = (part - part.mean()).to_numpy("f4").T.copy()
    model = spectra.Spectra(ring, spectra.View(0.5, 0.5))
    waves = rfft(model.rotation @ np.eye(ring.size).reshape(-1, *ring.shape)) * model.gains
    ((band, inverse),) = model.bands
    waves[..., band] = inverse @ waves[..., band]
    precision = model.rotation.T @ irfft(waves * model.gains)
    covariance = np.linalg.inv(precision.reshape(ring.size, -1))
    hidden = gaps(part.shape).T.ravel()
    weights = np.linalg.solve(covariance[~hidden][:, ~hidden], ring.ravel()[~hidden])
    solved = model.solve(ring * ~hidden.reshape(ring.shape), hidden.reshape(ring.shape))
    assert solved.ravel()[hidden] == pytest.approx(
        covariance[hidden][:, ~hidden] @ weights, abs=1e-3
    )


def test_one_sensors_spike_does_not_reach_the_others_gaps():
    truth, hidden = TRUTH.to_numpy("f4").T, np.zeros(TRUTH.shape[::-1], bool)
    hidden[1:4, 150] = True
    spiked = np.where(hidden, np.nan, truth)
    spiked[0, 150] += 5
    guesses = guess_gaps(spiked, np.random.default_rng(0))
    without_jumps, plain = guesses["without jumps"], guesses["on levels"]
    assert np.abs(without_jumps - truth)[1:].max() < 0.7 * np.abs(plain - truth)[1:].max()


def test_a_relation_that_is_not_linear_is_learnt_from_like_rounds():
    random = np.random.default_rng(0)
    level = np.sin(np.arange(500) / 7)
    truth = np.array([*(level + random.normal(0, 0.02, (39, 500))), np.abs(level)], "f4")
    hidden = np.zeros(truth.shape, bool)
    hidden[-1, 250:280] = True
    guess = np.where(hidden, truth[-1].mean(), truth)
    better = from_like_rounds(guess, hidden)
    assert np.abs(better - truth).mean() < 0.6 * np.abs(guess - truth).mean()
    assert (better == truth)[~hidden].all()


def test_a_jump_is_put_where_the_activity_was():
    wanted = np.array([[False, True, True, True, False]])
    values, activity = np.array([[[1.0, 0, 0, 0, 3]], [[0, 0, 0, 1, 0]]])
    assert Gaps.of(wanted, ~wanted).paced(values, activity) == pytest.approx([1, 1, 3])


def test_the_corrector_learns_a_weighted_difference_and_the_size_of_its_errors():
    random, count = np.random.default_rng(0), 12_000
    differences, context = random.normal(size=(2, count, 2)).astype("f4")
    noisy, rows = context[:, 0] > 0, np.arange(count)
    expected = np.where(context[:, 1] > 0, *differences.T)
    truth = (expected + random.normal(size=count) * np.where(noisy, 1, 0.3)).astype("f4")
    # Real features come as many near copies, and the weight decay is set for that.
    features = differences.repeat(30, 1), context.repeat(15, 1)
    table = Table(0 * rows, rows, 0 * truth, 1 + 0 * truth, *features)
    seen = rows < 10_000
    corrector = Corrector(table.part(seen), truth[seen], Losses(*np.zeros((2, 1))), 0 * rows, 0, 1)
    mean, low, high = corrector.estimate(table.part(~seen))
    assert np.std(mean - expected[~seen]) < 0.5  # a fixed blend leaves 0.71
    assert 0.93 < np.mean((low < truth[~seen]) & (truth[~seen] < high)) < 0.97
    assert (high - low)[noisy[~seen]].mean() > 1.5 * (high - low)[~noisy[~seen]].mean()


def test_another_quantity_of_the_same_sensor_helps():
    own = np.random.default_rng(1).normal(size=(200, 4))
    first = TRUTH.iloc[:200, :4] + own
    second = 50 - 2 * first + np.random.default_rng(2).normal(0, 0.2, own.shape)
    hidden = gaps(first.shape)
    filled = fill_gaps(None, {"temperature": first.mask(hidden), "humidity": second})
    assert rmse(filled.mean["temperature"], first, hidden) < 0.3  # alone, at least 1
    assert not filled.filled["humidity"].any(axis=None)
    assert len(filled.table()) == 2 * first.size


def test_a_seed_gives_one_result_on_any_thread_count_and_codes_are_gaps():
    hidden = gaps(SMALL.shape)
    plain = fill_gaps(None, SMALL.mask(hidden), threads=1)
    coded = fill_gaps(None, SMALL.mask(hidden, -127), threads=3)
    pd.testing.assert_frame_equal(plain.table(), coded.table(), check_exact=True)
    assert (coded.filled.to_numpy() == hidden).all()


def test_a_code_does_not_cost_its_round_the_good_readings():
    rows = pd.DataFrame({"time": TRUTH.index, "id": "a", "value": TRUTH["T01"].to_numpy()})
    rows.loc[41, "value"] = -127
    filled = fill_gaps(None, rows, read=motewise.ReadOptions(step="1h"))
    assert not filled.filled.any(axis=None) and filled.mean.min(axis=None) > 15


@pytest.mark.parametrize(("name", "bounds"), [("humidity", None), ("value", None), ("x", (0, 100))])
def test_estimates_stay_in_bounds(name, bounds):
    truth = (100 + 30 * (SMALL - SMALL.median())).clip(0, 100).round(1)
    filled = fill_gaps(None, {name: truth.mask(gaps(truth.shape))}, bounds=bounds)
    assert filled.high.max(axis=None) == 100
    assert filled.low.min(axis=None) >= 0


def test_readings_logged_on_change_stand_until_the_next():
    truth, rows = TRUTH.iloc[:, :5], []
    for name, series in truth.items():
        last = np.inf
        for time, value in series.items():
            if abs(value - last) >= 0.5:
                rows.append((time, name, last := value))
    log = pd.DataFrame(rows, columns=["time", "id", "value"])
    sensors = pd.DataFrame({"id": list(truth), "deadband": 0.5})
    filled = fill_gaps(sensors, log, read=motewise.ReadOptions(step="15min"))
    truth = truth.loc[filled.mean.index]
    assert (filled.mean - truth).abs().max(axis=None) < 0.5
    assert coverage(filled, truth, filled.filled.to_numpy()) == 1
    assert (~filled.filled).sum().sum() == len(log)


def test_the_result_has_the_callers_own_labels():
    readings = SMALL.set_axis([3, 1, 2, 0], axis=1)
    filled = fill_gaps(pd.DataFrame({"id": [*"0123"]}), readings)
    pd.testing.assert_frame_equal(filled.mean, readings)


def test_skipped_rounds_count_as_time():
    line = pd.DataFrame({"a": 20 + np.sin(np.arange(300) / 25)}, TRUTH.index)
    readings = line.drop(line.index[101:106])
    readings.iloc[100] = np.nan
    filled = fill_gaps(None, readings).mean
    assert filled.index.equals(readings.index)
    assert filled.iloc[100, 0] == pytest.approx(line.iloc[100, 0], abs=0.01)


def test_a_sensor_with_no_reading_follows_its_neighbours_with_a_wide_interval(caplog):
    sensors, truth = motewise.built_in_plant()
    dead = truth.columns[3::7]
    readings = truth.assign(**dict.fromkeys(dead, np.nan))
    hidden = readings.isna().to_numpy()
    placed, unplaced = fill_gaps(sensors, readings), fill_gaps(None, readings)
    assert dead[0] in caplog.text
    assert rmse(placed.mean, truth, hidden) < 0.8 * rmse(unplaced.mean, truth, hidden)
    assert min(coverage(placed, truth, hidden), coverage(unplaced, truth, hidden)) > 0.9


@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (5, 2), (17, 1), (17, 2), (40, 1), (30, 3)])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_small_and_constant_histories_are_filled(shape, constant):
    readings = TRUTH.iloc[: shape[0], : shape[1]] * (not constant) + 4
    readings.iloc[shape[0] // 2, 0] = np.nan
    filled = fill_gaps(None, readings)
    assert ((filled.low <= filled.mean) & (filled.mean <= filled.high)).all(axis=None)
    assert (filled.mean - readings.mean(axis=None)).abs().max(axis=None) < (1e-3 if constant else 8)


def test_a_large_network_is_cut_into_groups_of_alike_sensors():
    random = np.random.default_rng(0)
    kinds = random.permutation(np.arange(160) % 4)
    series = random.normal(size=(4, 300)).cumsum(axis=1)[kinds] + random.normal(0, 0.3, (160, 300))
    groups = similar_groups([series])
    assert sorted(np.concatenate([group.own for group in groups])) == list(range(160))
    assert all(len(set(kinds[group.own])) == 1 for group in groups)


@pytest.mark.parametrize(
    ("readings", "settings", "message"),
    [
        (SMALL * np.nan, {}, "no good reading"),
        (SMALL.iloc[:0], {}, "no sensor|empty"),
        (SMALL, {"seed": -1}, "seed"),
        (SMALL, {"bounds": (5, 1)}, "bounds"),
        (SMALL, {"bounds": {"co2": (0, 1)}}, "co2"),
    ],
)
def test_bad_input_is_refused(readings, settings, message):
    with pytest.raises(InputError, match=message):
        fill_gaps(None, readings, **settings)


def test_the_command_writes_a_history_that_reads_back(cli):
    hidden = gaps(SMALL.shape)
    SMALL.mask(hidden).rename(columns={"T01": "007"}).to_csv("in.csv")
    outcome = cli("sense", "fill", "--readings", "in.csv", "--out", "out.csv", "--json")
    assert json.loads(outcome.out)["filled"] == hidden.sum()
    assert (pd.read_csv("out.csv")["filled"] == hidden.ravel()).all()
    back = motewise.read_readings("out.csv")
    assert list(back) == ["007", "T02", "T03", "T04"]
    assert (back.to_numpy() == SMALL.to_numpy())[~hidden].all() and back.notna().all(axis=None)
    assert cli("sense", "fill", "--readings", "in.csv", "--wide", "wide.csv").status == 0
    pd.testing.assert_frame_equal(motewise.read_readings("wide.csv"), back)
    for wrong in (["--out", "in.csv"], ["--out", "x.xlsx"], ["--set", "sead=1"]):
        assert cli("sense", "fill", "--readings", "in.csv", *wrong).status == 2
