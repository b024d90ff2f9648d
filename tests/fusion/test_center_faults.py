import numpy as np
import pytest

from motewise import FusionCenter


def others_rmse(estimates, rounds, faulty):
    errors = (rounds - estimates[..., 0]).drop(columns=faulty)
    return np.sqrt((errors**2).to_numpy().mean())


@pytest.fixture
def favourite(plant, center, later):
    """The sensor that is polled most, whose fault could do most harm."""
    return later.columns[plant.play(center.copy(), later)[1].sum(axis=0).argmax()]


FAULTS = {
    "stuck": ("stuck", lambda values: values * 0 + values.iloc[0]),
    "stuck at a code": ("error_code", lambda values: values * 0 - 9999),
    "offset": ("wild", lambda values: values + 8),
    "huge": ("wild", lambda values: values * 1e12),
    "noise": ("wild", lambda values: values + 60 * np.random.default_rng(0).normal(size=60)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_sensor_is_flagged_and_spares_the_others(plant, center, later, favourite, fault):
    flag, spoil = FAULTS[fault]
    clean, _ = plant.play(center.copy(), later)
    told = later.assign(**{favourite: spoil(later[favourite])})
    estimates, _ = plant.play(center, later, told=told)
    flags = center.flags()
    assert list(flags.index[flags.any(axis=1)]) == [favourite]
    assert flags.loc[favourite, flag]
    assert others_rmse(estimates, later, favourite) < 1.2 * others_rmse(clean, later, favourite)


@pytest.mark.parametrize("budget", [1, 2, 3])
def test_a_spike_among_very_few_polls(center, later, budget):
    time, row = later.index[0], later.iloc[0]
    asked = center.ask(time, budget)
    center.tell(time, {**row[asked], asked[0]: 700.5})
    estimate = center.estimate()
    assert estimate.loc[asked[0], "mean"] == 700.5
    assert (estimate["mean"] - row).drop(asked[0]).abs().max() < 2
    assert center.predict(center.sensors)["mean"].max() < 30


def test_a_flag_clears_when_the_sensor_recovers(center, later):
    center.tell(later.index[0], {**later.iloc[0], "004": 99.0})
    assert center.flags().loc["004", "wild"]
    center.tell(later.index[1], later.iloc[1])
    assert not center.flags().to_numpy().any()


def test_faults_in_the_history_do_not_reach_the_model(plant, center, later):
    history = plant.readings[:200].copy()
    history.iloc[::17, 3], history.iloc[50:150, 8], history.iloc[199, 11] = -9999, 0, 1e7
    assert plant.rmse(FusionCenter(plant.sensors, history), later) < 1.15 * plant.rmse(
        center, later
    )


def test_a_wild_reading_without_history(plant, later):
    center, row = FusionCenter(plant.sensors), later.iloc[0]
    center.tell(later.index[0], {**row[:8], "002": 500.0})
    assert center.flags().loc["002", "wild"]
    assert center.estimate()["mean"].drop("002").max() < 30
    assert center.estimate().loc["002", "mean"] == 500


@pytest.mark.parametrize("size", [4, 12, 100])
def test_a_local_event_is_kept_and_stays_local(plant, center, later, size):
    inside = ["007", *plant.nearest("007", 3)]
    rounds = later[:14].copy()
    rounds[inside] += size
    center.tell(rounds.index[0], rounds.iloc[0][[*inside[:2], *plant.nearest("007", 29)[8::4]]])
    estimates, _ = plant.play(center, rounds[1:])
    errors = (rounds[1:] - estimates[..., 0]).abs()
    assert errors[inside][5:].to_numpy().mean() < 0.25 * size
    assert errors[plant.nearest("007", 29)[12:]].to_numpy().mean() < 0.3 + 0.03 * size


def test_a_lasting_rise_at_one_sensor_stays_in_its_estimate(center, later):
    for row in range(2):
        center.tell(later.index[row], later.iloc[row] + 6 * (later.columns == "004"))
    center.tell(later.index[2], later.iloc[2].drop("004"))
    assert center.estimate().loc["004", "mean"] == pytest.approx(later["004"].iloc[2] + 6, abs=1)


def test_a_brief_rise_is_forgotten_if_nobody_confirms_it(center, later):
    for row in range(20):
        readings = later.iloc[row] + 6 * (later.columns == "004")
        center.tell(later.index[row], readings if row < 1 else readings.drop("004"))
    assert center.estimate().loc["004", "mean"] == pytest.approx(later["004"].iloc[19], abs=1.5)


def test_coarse_readings_and_dry_spells_are_not_stuck(plant):
    for readings in (plant.readings.round(), (plant.readings - 21).clip(lower=0)):
        center = FusionCenter(plant.sensors, readings[:200])
        plant.play(center, readings[200:])
        assert center.flags()["stuck"].sum() <= 1


def test_a_silent_sensor_is_flagged_and_asked_less(plant, center, later, favourite):
    _, polled = plant.play(center, later, told=later.assign(**{favourite: np.nan}))
    assert list(center.flags().query("silent").index) == [favourite]
    assert 4 <= polled[:, later.columns.get_loc(favourite)].sum() <= 10
    center.tell(center.time, later.iloc[-1][[favourite]])
    assert not center.flags()["silent"].any()


def test_empty_cells_of_sensors_not_asked_are_no_silence(center, later):
    for time, row in later[:6].iterrows():
        center.tell(time, row.where(row.index.isin(center.ask(time, 5))))
    assert not center.flags()["silent"].any()


def test_the_peak_of_an_event_is_not_wild_when_polled_after_its_neighbours(plant, center, later):
    around = plant.nearest("007", 2)
    rounds = later[:5].copy()
    rounds[around] += 25
    rounds["007"] += 60
    for time, row in rounds[:4].iterrows():
        center.tell(time, row.drop("007"))
    center.tell(rounds.index[4], rounds.iloc[4])
    assert not center.flags()["wild"].any()
    peak = center.predict(plant.sensors).loc[7, "mean"]
    assert peak == pytest.approx(rounds["007"].iloc[4], abs=0.1)


def test_a_cache_is_noticed_soon_after_a_start_without_history(plant):
    told, center = plant.readings[:45].copy(), FusionCenter(plant.sensors)
    told.iloc[15:] = told.iloc[15].to_numpy()
    plant.play(center, told)
    assert center.flags()["stuck"].mean() > 0.5
