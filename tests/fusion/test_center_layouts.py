"""Missing positions, floors and bounds."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from motewise import FusionCenter
from motewise.sensing.fusion.fitting.locating import locate
from motewise.sensing.fusion.layout import SensorLayout


def without_positions(sensors, share):
    unknown = np.arange(len(sensors)) < share * len(sensors)
    return sensors.assign(x=sensors["x"].mask(unknown), y=sensors["y"].mask(unknown))


@pytest.mark.parametrize("share", [0.3, 1])
def test_a_history_stands_in_for_positions(plant, center, later, share):
    unplaced = FusionCenter(without_positions(plant.sensors, share), plant.readings[:200])
    assert plant.rmse(unplaced, later) < 1.08 * plant.rmse(center, later)


def test_inferred_distances_follow_the_true_ones(network):
    net = network(count=300, rounds=200)
    unknown = SensorLayout(np.full((300, 2), np.nan), np.zeros(300, int))
    found = locate(unknown, net.readings.to_numpy()).positions
    assert np.corrcoef(pdist(found), pdist(net.sensors[["x", "y"]]))[0, 1] > 0.8


@pytest.mark.parametrize(("count", "share"), [(2, 1), (30, 0.5), (30, 1), (270, 1)])
def test_a_cold_start_needs_no_positions(network, count, share):
    net = network(count=count, rounds=45 if count < 100 else 8)
    center = FusionCenter(without_positions(net.sensors, share))
    estimates, polled = net.play(center, net.readings)
    truth = net.readings.to_numpy()
    assert ((estimates[..., 1] <= truth) & (truth <= estimates[..., 2]))[~polled].mean() > 0.85
    assert np.abs(estimates[-3:, :, 0] - truth[-3:]).mean() < 0.9


@pytest.mark.parametrize("history", [0, 3, 200])
@pytest.mark.parametrize("stores", [3, 15])
def test_a_cold_store_does_not_blend_with_the_offices_above(plant, later, history, stores):
    below = np.arange(30) < stores
    readings = plant.readings.mask(np.tile(below, (260, 1)), 4 + (plant.readings - 20) / 5)
    table = plant.sensors.assign(floor=np.where(below, "store", "offices"))
    past = readings[200 - history : 200].drop(columns="001")  # one was never heard
    center = FusionCenter(table, past)
    estimates, _ = plant.play(center, readings[200:215])
    assert np.abs(estimates[..., 0] - readings[200:215].to_numpy()).max() < 4.5
    assert not center.flags().to_numpy().any()


@pytest.mark.parametrize("kind", ["saturated", "skewed"])
def test_estimates_keep_to_the_bounds_that_readings_show(plant, kind):
    readings = {
        "saturated": (plant.readings * 4).clip(upper=88.8).round(1),
        "skewed": np.exp(plant.readings - 20),
    }[kind]
    estimates, _ = plant.play(FusionCenter(plant.sensors, readings[:200]), readings[200:])
    assert estimates.min() >= 0
    assert kind == "skewed" or estimates.max() == 88.8


def test_a_mild_spell_shows_no_bound_at_zero(plant):
    readings = plant.readings - plant.readings[:200].min().min() + 0.01
    center = FusionCenter(plant.sensors, readings[:200])
    estimates, _ = plant.play(center, readings[200:] - np.arange(60)[:, None] / 5)
    assert (estimates[-1, :, 0] < 0).mean() > 0.9
