import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from motewise import FusionCenter, InputError

HOUR = pd.Timedelta(hours=1)


def test_estimate_has_the_promised_shape_and_shows_readings(center, later):
    center.tell(later.index[0], {"003": 17.5})
    estimate = center.estimate()
    assert list(estimate.columns) == ["mean", "low", "high"]
    assert list(estimate.index) == list(later.columns)
    assert estimate.loc["003", "mean"] == 17.5
    assert (estimate["low"] < estimate["high"]).drop("003").all()


def test_changing_a_result_leaves_the_center_alone(center):
    before = center.estimate().copy()
    frame = center.estimate()
    frame.iloc[:] = 0
    frame.index.name = "other"
    pd.testing.assert_frame_equal(center.estimate(), before)


@pytest.mark.parametrize(
    ("budget", "count"),
    [(0, 0), (4, 4), (np.int64(4), 4), ("20%", 6), (0.1, 3), (99, 30), (None, 6)],
)
def test_budget(center, later, budget, count):
    assert len(set(center.ask(later.index[0], budget))) == count


@pytest.mark.parametrize("kind", [list, set, iter, np.array, pd.Index, pd.Series])
def test_available_is_any_iterable(center, later, kind):
    assert sorted(center.ask(later.index[0], 5, kind(["001", "007"]))) == ["001", "007"]


def test_asking_again_repeats_until_told_and_then_moves_on(center, later):
    time = later.index[0]
    first = center.ask(time, 3)
    assert center.ask(time, 3) == first
    center.tell(time, {first[0]: later.iloc[0][first[0]], first[1]: None})
    assert len(set(center.ask(time, 99)) | set(first)) == 30 == 3 + len(center.ask(time, 99))


def test_telling_in_parts_equals_telling_at_once(center, later):
    time, row, twin = later.index[0], later.iloc[0], center.copy()
    center.tell(time, row[:8])
    twin.tell(time, {"002": 5.0})
    for name in row.index[7::-1]:
        twin.tell(time, {name: row[name]})
        twin.estimate()
    pd.testing.assert_frame_equal(center.estimate(), twin.estimate(), check_exact=True)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c, t: c.tell(t, {"000": 1.0, "nobody": 2.0}), "nobody"),
        (lambda c, t: c.tell(t, {"000": "warm"}), "'000' is 'warm'"),
        (lambda c, t: c.tell(t, [1.0]), "by sensor id"),
        (lambda c, t: c.tell(t - 5 * HOUR, {"000": 1.0}), "in the past"),
        (lambda c, t: c.ask(t, 3, ["nobody"]), "nobody"),
        (lambda c, t: c.ask(t, -1), "budget"),
        (lambda c, t: c.ask(t, "120%"), "budget"),
        (lambda c, t: c.ask(t, error=-1), "error"),
        (lambda c, t: c.ask(7, 3), "not a time"),
        (lambda c, t: c.ask(pd.NaT, 3), "not a time"),
        (lambda c, t: c.ask(t.tz_localize("UTC"), 3), "time zone"),
        (lambda c, t: c.set_costs({"000": 2, "001": 0}), "'001'"),
        (lambda c, t: c.predict([[1, 2, 3]]), "pairs"),
        (lambda c, t: c.suggest_sites(-1, [[1, 2]]), "count"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(center, later, call, words):
    before = pickle.dumps(center.copy())
    with pytest.raises(InputError, match=words):
        call(center, later.index[0])
    assert pickle.dumps(center.copy()) == before


def test_a_forecast_widens_and_leaves_the_round_open(center, later):
    soon, far = (center.estimate(later.index[ahead]) for ahead in (0, 24))
    assert (far["high"] - far["low"] > soon["high"] - soon["low"]).all()
    assert center.time < later.index[0]


def test_an_error_target_is_met_with_fewer_polls_when_looser(plant, center, later):
    polls = {}
    for target in (0.12, 0.25):
        twin, errors, polls[target] = center.copy(), [], 0
        for time, row in later.iterrows():
            while asked := twin.ask(time, error=target):
                twin.tell(time, row[asked])
                polls[target] += len(asked)
            errors.append(twin.estimate()["mean"] - row)
        assert 0.7 * target < np.sqrt(np.mean(np.square(errors))) < 1.15 * target
    assert polls[0.25] < polls[0.12] / 2


def test_an_error_target_works_without_history(network):
    errors = []
    for seed in range(12):
        net = network(count=60, rounds=1, seed=seed)
        center, time, row = FusionCenter(net.sensors), net.readings.index[0], net.readings.iloc[0]
        while asked := center.ask(time, error=0.9):
            center.tell(time, row[asked])
        errors.append(center.estimate()["mean"] - row)
    assert np.sqrt(np.mean(np.square(errors))) > 0.45
    assert np.sqrt(np.mean(np.square(errors), axis=1)).max() < 1.05


@pytest.mark.parametrize("budget", [1, 3, 6])
def test_nobody_waits_long_however_costly(plant, center, network, budget):
    rounds = network(rounds=330).readings[200:]
    center.set_costs(dict.fromkeys(rounds.columns[:20], 1e6))
    _, polled = plant.play(center, rounds, budget)
    waits = [np.diff(np.flatnonzero([True, *column, True])).max() for column in polled.T]
    assert max(waits) <= 3 * 30 / budget + 1


def test_costs_and_bars_come_from_the_table_and_can_change(plant, later):
    table = plant.sensors.assign(cost=[100] * 10 + [1] * 20, pollable=["yes"] * 29 + ["no"])
    center = FusionCenter(table, plant.readings[:200])
    _, polled = plant.play(center, later[:30])
    assert polled[:, :10].sum(axis=0).max() <= 3
    assert not polled[:, 29].any()
    center.set_pollable(["029"], True)
    center.set_pollable(["000"], False)
    assert set(center.ask(later.index[30], 30)) == set(later.columns[1:])


@pytest.mark.parametrize("history", [0, 3, 200])
@pytest.mark.parametrize("cut", [0, 1, 20])
def test_every_kind_of_copy_goes_on_exactly(plant, later, tmp_path, history, cut):
    center = FusionCenter(plant.sensors, plant.readings[200 - history : 200])
    told = later.copy()
    told.iloc[10:, 4] += 300
    plant.play(center, told[:cut])
    center.tell(told.index[cut], told.iloc[cut][center.ask(told.index[cut], 5)])
    center.ask(told.index[cut], 2)
    center.save(tmp_path / "center.npz")
    twins = [FusionCenter.load(tmp_path / "center.npz"), pickle.loads(pickle.dumps(center))]
    twins += [center.copy(), copy.deepcopy(center)]
    expected, _ = plant.play(center, told[cut:40])
    with ThreadPoolExecutor(2) as pool:
        for estimates, _ in pool.map(lambda twin: plant.play(twin, told[cut:40]), twins):
            assert np.array_equal(estimates, expected)


def test_a_saved_center_keeps_its_degrees_and_time_zone(plant, tmp_path):
    places = plant.sensors
    table = pd.DataFrame(
        {"id": places["id"], "lon": 8 + places["x"] / 1e3, "lat": 50 + places["y"] / 1e3}
    )
    center = FusionCenter(table, plant.readings[:50].tz_localize("Europe/Berlin"))
    center.save(tmp_path / "center.npz")
    loaded = FusionCenter.load(tmp_path / "center.npz")
    assert (loaded.time, str(loaded.time.tz)) == (center.time, "Europe/Berlin")
    mapped = loaded.predict(table[["lon", "lat"]])["mean"].to_numpy()
    assert mapped == pytest.approx(center.estimate()["mean"].to_numpy(), abs=1e-3)


def test_a_file_that_is_no_center_is_refused(tmp_path):
    (tmp_path / "notes.npz").write_text("notes")
    with pytest.raises(InputError, match="not a saved fusion center"):
        FusionCenter.load(tmp_path / "notes.npz")


def test_memory_is_bounded(network):
    net = network(count=8, rounds=300)
    center, sizes = FusionCenter(net.sensors, memory=40, refit=False), []
    for start in (0, 100, 200):
        net.play(center, net.readings[start : start + 100], 2)
        sizes.append(len(pickle.dumps(center.copy())))
    assert max(sizes) < 1.05 * sizes[0]


def test_a_loose_error_target_never_stops_the_polls(plant, later):
    center, errors = FusionCenter(plant.sensors), []
    for time, row in (later + np.arange(60)[:, None] / 2).iterrows():
        while asked := center.ask(time, error=3):
            center.tell(time, row[asked])
        errors.append(center.estimate()["mean"] - row)
    assert np.sqrt(np.mean(np.square(errors))) < 3
