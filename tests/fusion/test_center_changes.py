"""Real changes at one sensor, and intervals that stay honest."""

import numpy as np
import pandas as pd
import pytest

from motewise import FusionCenter


def inside(estimates, truth):
    return (estimates[..., 1] <= truth) & (truth <= estimates[..., 2])


def test_a_surprising_reading_is_polled_again_once(center, later):
    for row, again in enumerate([True, False]):
        center.tell(later.index[row], (later.iloc[row] + 5 * (later.columns == "011"))[5:15])
        center.set_costs({"011": 1e9})
        assert (center.ask(later.index[row + 1], 1) == ["011"]) == again


@pytest.mark.parametrize("failure", ["step", "ramp", "pinned"])
def test_a_room_that_fails_is_believed_mapped_and_labelled(plant, center, later, failure):
    rounds, own = later[:40].copy(), later["011"][:40]
    ramp = own + 5 + np.arange(40) / 5
    rounds["011"] = {"step": own + 9, "ramp": ramp, "pinned": 41.5}[failure]
    estimates, _ = plant.play(center, rounds)
    errors = np.abs(estimates[20:, :, 0] - rounds[20:].to_numpy())
    assert errors[:, 11].mean() < 0.8
    assert np.delete(errors, 11, axis=1).mean() < 0.25
    assert center.predict(plant.sensors)["mean"][11] == pytest.approx(rounds["011"].iloc[-1], abs=2)
    assert list(center.flags().index[center.flags().any(axis=1)]) == ["011"]


@pytest.mark.parametrize("age", [3, 25, 70])
def test_a_change_at_the_end_of_the_history_is_labelled(plant, later, age):
    history = plant.readings[:200].copy()
    history.iloc[-age:, 11] += 10
    center = FusionCenter(plant.sensors, history)
    assert list(center.flags().query("wild").index) == ["011"]
    forecast = center.estimate(later.index[0]).loc["011", "mean"]
    assert forecast == pytest.approx(later["011"].iloc[0] + 10, abs=1.5)


@pytest.mark.parametrize("size", [0.6, -1.2])
def test_intervals_hold_after_a_step_too_small_to_be_wild(plant, center, later, size):
    hits = []
    for sensor in range(0, 30, 5):
        rounds = later + size * (np.arange(30) == sensor)
        estimates, polled = plant.play(center.copy(), rounds)
        scored = (polled[:, sensor].cumsum() >= 3) & ~polled[:, sensor]
        hits += list(inside(estimates, rounds.to_numpy())[scored, sensor])
    assert np.mean(hits) > 0.88


def test_a_drift_is_flagged_and_nobody_else(network):
    net = network(rounds=560)
    center, rounds = FusionCenter(net.sensors, net.readings[:400]), net.readings[400:].copy()
    rounds["008"] += np.linspace(0, 3, 160)
    estimates, _ = net.play(center, rounds)
    assert list(center.flags().query("drift").index) == ["008"]
    assert np.delete(estimates[..., 0] - rounds.to_numpy(), 8, axis=1).std() < 0.25


def test_a_sensor_that_is_erratic_from_the_start_is_flagged(plant):
    readings = plant.readings[:120].copy()
    readings["013"] += np.random.default_rng(0).normal(0, 4, 120)
    center = FusionCenter(plant.sensors)
    plant.play(center, readings)
    assert list(center.flags().query("wild").index) == ["013"]


def test_a_forecast_allows_for_the_end_of_a_calm_spell(network):
    net = network(count=10, rounds=700)
    rough = np.where(np.arange(700) % 100 < 50, 1, 0.1)[:, None]
    departures = net.readings.sub(2 * np.sin(np.arange(700) * np.pi / 12), axis=0)
    readings = (departures - departures.mean()) * rough
    center, hits = FusionCenter(net.sensors, readings[:400]), []
    for row in range(400, 670):
        center.tell(readings.index[row], readings.iloc[row])
        if row % 100 >= 80:
            ahead = center.estimate(readings.index[row + 24]).to_numpy()
            hits += list(inside(ahead, readings.iloc[row + 24].to_numpy()))
    assert 0.88 < np.mean(hits) < 0.999


def test_a_stated_error_is_met_when_a_calm_start_turns_rough(plant):
    readings = 20 + (plant.readings[:30] - 20) * np.where(np.arange(30) < 14, 0.1, 1)[:, None]
    center, errors = FusionCenter(plant.sensors), []
    for time, row in readings.iterrows():
        while asked := center.ask(time, error=0.3):
            center.tell(time, row[asked])
        errors.append(center.estimate()["mean"] - row)
    assert np.sqrt(np.mean(np.square(errors), axis=1)).max() < 0.45


def test_a_few_polls_serve_a_whole_large_network(network):
    net = network(count=320, rounds=130)
    weather = pd.Series(np.random.default_rng(0).normal(size=130).cumsum(), net.readings.index)
    readings = net.readings.add(weather, axis=0)
    estimates, polled = net.play(FusionCenter(net.sensors, readings[:100]), readings[100:], 2)
    truth = readings[100:].to_numpy()
    assert inside(estimates, truth)[~polled].mean() > 0.9
    assert (estimates[..., 0] - truth).std() < 1  # the weather alone moves this far in a round


def test_one_reading_claims_nothing_about_the_others(plant):
    center = FusionCenter(plant.sensors)
    center.tell("2024-01-01", {"000": 0.2})
    assert (center.estimate()["high"].drop("000") > 50).all()


@pytest.mark.parametrize(("history", "rounds"), [(0, 110), (30, 110), (250, 260)])
def test_a_drift_is_flagged_though_a_fit_has_taken_it_in(network, history, rounds):
    for seed in range(5):
        net = network(count=9, seed=seed)
        readings = net.readings[:rounds].copy()
        readings["004"] -= np.linspace(0, 10, rounds)
        center = FusionCenter(net.sensors, readings[:history])
        net.play(center, readings[history:], 3)
        assert list(center.flags().query("drift").index) == ["004"]


def test_a_forecast_follows_a_spell_far_rougher_than_the_history(network):
    net = network(count=20, rounds=400, keep=0.97)
    daily = 2 * np.sin(np.arange(400) * np.pi / 12)[:, None]
    readings, hits = net.readings + daily * np.clip(np.arange(400) - 200, 0, 5)[:, None], []
    center = FusionCenter(net.sensors, readings[:200])
    for row in range(200, 300):
        center.tell(readings.index[row], readings.iloc[row][center.ask(readings.index[row])])
        if row > 230:
            ahead = center.estimate(readings.index[row + 12]).to_numpy()
            hits += list(inside(ahead, readings.iloc[row + 12].to_numpy()))
    assert np.mean(hits) > 0.9


def test_a_stated_error_is_met_in_the_first_round(plant):
    errors = []
    for time, row in plant.readings[::10].iterrows():
        center = FusionCenter(plant.sensors)
        while asked := center.ask(time, error=0.7):
            center.tell(time, row[asked])
        errors.append((center.estimate()["mean"] - row).pow(2).mean() ** 0.5)
    assert 0.1 < min(errors) < max(errors) < 0.77  # without an error, all would have been polled


def test_a_few_polls_without_history_give_honest_intervals_in_a_large_network(network):
    net = network(count=400, rounds=30)
    estimates, polled = net.play(FusionCenter(net.sensors), net.readings, 3)
    assert inside(estimates, net.readings.to_numpy())[~polled].mean() > 0.88


def test_a_whole_room_that_warms_is_no_drift(plant):
    store, readings = ["003", "017"], plant.readings[:200].copy()
    readings[store] = readings[store].add(np.linspace(0, 10, 200), axis=0)
    sensors = plant.sensors.assign(floor=np.where(plant.sensors["id"].isin(store), -1, 0))
    assert FusionCenter(plant.sensors, readings).flags().loc[store, "drift"].all()
    assert not FusionCenter(sensors, readings).flags()["drift"].any()
