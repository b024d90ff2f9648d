"""Each kind of quantity is filled as what it is."""

import numpy as np
import pandas as pd
import pytest

import motewise

TIMES = pd.date_range("2025-03-03", periods=500, freq="15min")
SHAPE = (len(TIMES), 5)


def fill(truth, title, hidden):
    """Mean, low and high, which keep the readings and are in order."""
    frame = pd.DataFrame(truth, TIMES, pd.Index([*"abcde"], name=title))
    filled = motewise.fill_gaps(None, frame.mask(hidden))
    mean, low, high = (part.to_numpy() for part in (filled.mean, filled.low, filled.high))
    assert (mean == truth)[~hidden].all() and ((low <= mean) & (mean <= high)).all()
    return mean, low, high


def scattered(random):
    return random.random(SHAPE) < 0.1


def test_a_wind_around_north_is_filled_with_north():
    random = np.random.default_rng(0)
    truth = (30 * np.sin(np.arange(500) / 20)[:, None] + random.normal(0, 4, SHAPE)) % 360
    mean, low, high = fill(truth, "wind direction (°)", hidden := scattered(random))
    misses = (truth - mean + 180) % 360 - 180
    assert np.abs(misses).max() < 20 and mean.min() >= 0 and mean.max() < 360
    assert ((low <= mean + misses) & (mean + misses <= high))[hidden].mean() > 0.88


def test_a_meter_never_runs_backwards_and_follows_the_others_use():
    random = np.random.default_rng(1)
    use = (1 + 3 * (TIMES.hour.to_numpy() // 6 == 2))[:, None] * random.uniform(0.8, 1.2, SHAPE)
    truth, hidden = 1000 * np.arange(5) + use.cumsum(axis=0), scattered(random)
    hidden[120:170, 0] = hidden[-40:, 1] = True
    mean, low, high = fill(truth, "energy (kWh)", hidden)
    lines = pd.DataFrame(truth).mask(hidden).interpolate(limit_direction="both").to_numpy()
    assert (np.diff(mean, axis=0) >= 0).all()
    assert np.abs(mean - truth).max() < 0.2 * np.abs(lines - truth)[120:170].max()
    assert ((low <= truth) & (truth <= high))[hidden].mean() > 0.88


def test_a_reset_within_a_gap_is_inside_the_interval():
    truth = np.tile(np.arange(500.0)[:, None], 5) + 100
    truth[300:, 0] -= 400
    hidden = np.zeros(SHAPE, bool)
    hidden[295:305, 0] = hidden[:, 4] = True
    _, low, high = fill(truth, "energy (kWh)", hidden)
    assert ((low <= truth + 1e-3) & (truth - 1e-3 <= high)).all()


def test_filled_rain_adds_up_to_about_what_fell():
    random = np.random.default_rng(2)
    showers = (random.random(50) < 0.3).repeat(10) * random.gamma(2, 1, 500)
    truth = (showers[:, None] * random.gamma(4, 0.25, SHAPE)).round(1)
    mean, _, _ = fill(truth, "rain (mm)", hidden := random.random(SHAPE) < 0.2)
    assert mean.min() >= 0
    assert mean[hidden].sum() == pytest.approx(truth[hidden].sum(), rel=0.12)


def test_a_door_is_never_half_open_nor_known_to_be_shut():
    random = np.random.default_rng(3)
    truth = (random.random((50, 5)) < 0.3).repeat(10, axis=0).astype(float)
    mean, low, high = fill(truth, "contact", hidden := scattered(random))
    assert set(mean.ravel()) == {0, 1} and (mean == truth)[hidden].mean() > 0.9
    assert (low[hidden] == 0).all() and (high[hidden] == 1).all()


def test_a_sensor_that_logs_on_change_and_dies_is_not_held_flat():
    random = np.random.default_rng(4)
    truth = 21 + 2 * np.sin(np.arange(500) / 15)[:, None] + random.normal(0, 0.03, SHAPE)
    logged = pd.DataFrame(truth.round(1), TIMES, [*"abcde"])
    logged = logged.where(logged.diff() != 0)
    logged.iloc[300:, 0] = np.nan
    filled = motewise.fill_gaps(None, motewise.Rounds(logged, on_change=True))
    mean, low, high = (part["a"][300:] for part in (filled.mean, filled.low, filled.high))
    assert np.abs(mean - truth[300:, 0]).max() < 0.4
    assert ((low <= truth[300:, 0]) & (truth[300:, 0] <= high)).mean() > 0.88
