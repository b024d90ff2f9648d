"""Error codes, caches and steady rooms."""

import numpy as np
import pytest

from motewise import FusionCenter


@pytest.mark.parametrize("code", [-127, 85, 6553.5, -4242])
@pytest.mark.parametrize("senders", [2, 30])
def test_a_code_is_as_harmless_as_no_reading(plant, center, later, code, senders):
    spoilt = np.zeros((20, 30), bool)
    spoilt[5:8, :senders] = True
    summaries = []
    for value in (code, np.nan):
        twin = center.copy()
        for time, row in later[:20].mask(spoilt, value).iterrows():
            twin.tell(time, row[:12])
            summaries.append(twin.estimate().to_numpy())
    assert np.array_equal(summaries[:20], summaries[20:])


def test_a_code_is_flagged_and_polled_again_until_a_reading_comes(center, later):
    center.tell(later.index[0], {"003": 85.0, "004": later["004"].iloc[0]})
    assert center.ask(later.index[1], 1) == ["003"]
    flags = center.flags()
    assert list(flags.columns[flags.any()]) == ["wild", "error_code"]
    assert list(flags.index[flags["error_code"]]) == ["003"]
    center.tell(later.index[1], later.iloc[1][["003"]])
    assert not center.flags().to_numpy().any()


@pytest.mark.parametrize("code", [85, 0])
def test_codes_and_dropouts_in_the_history_leave_the_model_alone(plant, center, later, code):
    history = plant.readings[:200].mask(np.random.default_rng(2).random((200, 30)) < 0.04, code)
    spoilt = FusionCenter(plant.sensors, history)
    assert plant.rmse(spoilt, later) < 1.15 * plant.rmse(center, later)


def test_a_round_of_zeros_harms_no_later_round(plant, center, later):
    clean, _ = plant.play(center.copy(), later[:20])
    told = later[:20].copy()
    told.iloc[5] = 0.0
    spoilt, _ = plant.play(center, later[:20], told=told)
    errors = [(run[8:, :, 0] - later[8:20].to_numpy()).std() for run in (clean, spoilt)]
    assert errors[1] < 1.2 * errors[0]


def test_codes_in_the_very_first_rounds(plant):
    told = plant.readings[:12].copy()
    told.iloc[0], told.iloc[1, ::2] = -999.0, 85.0
    estimates, _ = plant.play(FusionCenter(plant.sensors), told, 10)
    assert np.isnan(estimates[0]).all()
    assert np.abs(estimates[1:, :, 0] - plant.readings[1:12].to_numpy()).max() < 5


def test_85_is_believed_as_a_humidity(plant):
    humidity = (plant.readings * 3 + 20).round()
    center = FusionCenter(plant.sensors, humidity[:200])
    for time, row in humidity[200:].iterrows():
        center.tell(time, row)
        assert not center.flags()["error_code"].any()
    assert (humidity[200:] == 85).to_numpy().sum() > 20


@pytest.mark.parametrize(("behind", "digits"), [(30, 2), (12, 2), (30, 1)])
def test_a_gateway_that_repeats_its_cache_is_noticed(plant, behind, digits):
    readings = plant.readings.round(digits)
    told, center = readings[200:230].copy(), FusionCenter(plant.sensors, readings[:200])
    told.iloc[5:, :behind] = told.iloc[5, :behind].to_numpy()
    estimates, polled = plant.play(center, told)
    stuck = center.flags()["stuck"]
    assert stuck[:behind].mean() > 0.8
    assert not stuck[behind:].any()
    truth, (_, low, high) = readings.iloc[229].to_numpy(), estimates[-1].T
    assert ((low <= truth) & (truth <= high))[~polled[-1]].mean() > 0.8


@pytest.mark.parametrize(("history", "flickers"), [(200, False), (200, True), (0, False)])
def test_a_steady_room_is_believed(plant, center, later, history, flickers):
    steady = 4 + 0.1 * flickers * (np.arange(260) % 70 == 9)
    readings = plant.readings.assign(**{"006": steady})
    own = FusionCenter(plant.sensors, readings[200 - history : 200])
    estimates, _ = plant.play(own, readings[200:])
    assert np.abs(estimates[25:, 6, 0] - 4).max() < 0.3
    assert not own.flags().to_numpy().any()
    errors = np.delete(estimates[25:, :, 0] - later[25:].to_numpy(), 6, axis=1)
    assert errors.std() < (1.2 if history else 2) * plant.rmse(center, later)


@pytest.mark.parametrize("value", [0.0, -61.5])
def test_an_unlisted_value_that_all_send_for_two_rounds_harms_no_later_one(
    plant, center, later, value
):
    told = later[:20].copy()
    told.iloc[5:7] = value
    estimates, _ = plant.play(center, told)
    assert np.abs(estimates[7:, :, 0] - later[7:20].to_numpy()).max() < 3


def test_dropouts_to_zero_in_the_history_are_not_learnt(plant, center, later):
    history = plant.readings[:200] - 10
    history = history.mask(np.random.default_rng(0).random(history.shape) < 0.04, 0)
    spoilt = plant.rmse(FusionCenter(plant.sensors, history), later - 10)
    assert spoilt < 1.2 * plant.rmse(center, later)
