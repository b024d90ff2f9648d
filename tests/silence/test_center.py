import numpy as np
import pandas as pd
import pytest
from scipy.stats import truncnorm

from motewise import FusionCenter
from motewise.sensing.fusion.send_on_delta.dynamics import find_groups
from motewise.sensing.fusion.send_on_delta.filter import Belief, observe
from motewise.sensing.fusion.send_on_delta.logs import obeys_deadband

BAND, CUT, STEP = 0.5, 350, pd.Timedelta("30min")


def table(rooms, **columns):
    return pd.DataFrame({"id": rooms.columns} | {"deadband": BAND} | columns)


def follow(center, reports):
    frames = []
    for time, row in reports.iterrows():
        center.tell(time, row.dropna())
        frames.append(center.estimate().to_numpy().T)
    return np.stack(frames, axis=1)


def rmse(estimate, truth):
    return float(np.sqrt(np.mean(np.square(np.asarray(estimate) - np.asarray(truth)))))


def coverage(summary, truth, reports):
    return ((summary[1] <= truth) & (truth <= summary[2])).to_numpy()[reports.isna()].mean()


@pytest.fixture(scope="module")
def later(rooms, on_change):
    return rooms[CUT:], *on_change(rooms[CUT:], rooms.iloc[CUT - 1], BAND)


@pytest.fixture(scope="module")
def center(rooms):
    return FusionCenter(table(rooms), rooms[:CUT])


@pytest.mark.kernel
def test_a_band_is_absorbed_as_a_truncated_normal():
    covariance = np.array([[2.0, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
    prior = Belief(np.array([[1.0, 0, 0]]), covariance[None].copy(), np.zeros((1, 1)))
    (mean, found, _), _ = observe(prior, np.array([[0.0]]), np.array([[1.5]]))
    level = truncnorm(-2.5 / 2**0.5, 0.5 / 2**0.5, 1, 2**0.5)
    assert mean[0, :2] == pytest.approx([level.mean(), 0.3 * (level.mean() - 1)])
    assert found[0].diagonal()[:2] == pytest.approx([level.var(), 0.82 + 0.09 * level.var()])


def test_silence_beats_holding_and_stays_in_the_band(center, later):
    truth, reports, held = later
    summary = follow(center.copy(), reports)
    assert rmse(summary[0], truth) < 0.7 * rmse(held, truth)
    assert (np.abs(summary - held.to_numpy())[:, reports.isna()] <= BAND + 1e-12).all()
    assert 0.92 < coverage(summary, truth, reports) < 0.99


def test_intervals_bear_lost_reports(center, later):
    truth, reports, _ = later
    heard = reports.mask(np.random.default_rng(0).random(reports.shape) < 0.05)
    assert coverage(follow(center.copy(), heard), truth, heard) > 0.9


def test_without_history_it_learns_from_the_reports(rooms, on_change):
    reports, held = on_change(rooms[:300], rooms.iloc[0] * np.nan, BAND)
    summary = follow(FusionCenter(table(rooms)), reports)
    assert (np.abs(summary - held.to_numpy())[:, reports.isna()] <= BAND + 1e-12).all()
    assert rmse(summary[0, :48], rooms[:48]) < rmse(held[:48], rooms[:48])
    assert rmse(summary[0, 200:], rooms[200:300]) < 0.9 * rmse(held[200:], rooms[200:300])
    assert coverage(summary, rooms[:300], reports) > 0.92


@pytest.mark.parametrize("form", [0, 1], ids=["gaps", "repeats"])
def test_a_history_that_was_logged_on_change(rooms, on_change, form):
    log = on_change(rooms, rooms.iloc[0] * np.nan, BAND)
    summary = follow(FusionCenter(table(rooms), log[form][:CUT]), log[0][CUT:])
    assert rmse(summary[0], rooms[CUT:]) < 0.7 * rmse(log[1][CUT:], rooms[CUT:])
    assert coverage(summary, rooms[CUT:], log[0][CUT:]) > 0.92


def test_random_gaps_and_true_steps_are_no_log(rooms):
    gappy = rooms.mask(np.random.default_rng(0).random(rooms.shape) < 0.6)
    lamp = np.arange(500) // 20 % 2 * 300.0
    readings, times = np.column_stack([gappy, lamp]), np.arange(500.0)
    assert not obeys_deadband(times, readings, np.full(11, BAND), np.full(11, np.inf)).any()


def test_a_missed_heartbeat_ends_the_bound_until_the_next_report(rooms):
    center = FusionCenter(table(rooms, heartbeat="2h"), rooms[:CUT])
    last, flagged = rooms.iloc[CUT - 1], []
    for number in range(1, 13):
        center.tell(last.name + number * STEP, last[1:] + BAND * number)
        flagged.append(center.flags()["silent"].tolist())
    assert [row[0] for row in flagged] == [False] * 4 + [True] * 8
    assert not np.array(flagged)[:, 1:].any()
    assert center.estimate().loc["r0", "mean"] > last["r0"] + BAND
    assert center.ask(center.time, 3) == ["r0"]
    center.tell(center.time, {"r0": 25.0})
    center.tell(center.time + STEP, {})
    assert not center.flags()["silent"].any()
    assert abs(center.estimate().loc["r0"] - 25).max() <= BAND


@pytest.mark.parametrize("told", [np.nan, -127.0], ids=["down", "error code"])
def test_no_band_holds_for_a_sensor_that_is_not_working(center, rooms, told):
    center, last = center.copy(), rooms.iloc[CUT - 1]
    for number in range(1, 9):
        news = {"r0": told} if np.isnan(told) or number == 1 else {}
        center.tell(last.name + number * STEP, dict(last[1:] + BAND * number) | news)
    assert center.estimate().loc["r0", "mean"] > last["r0"] + BAND


def test_a_forecast_is_not_bounded(center):
    ahead = center.estimate(center.time + 48 * STEP)
    assert (ahead["high"] - ahead["low"] > 2 * BAND).all()


def test_polled_sensors_gain_from_silent_neighbours(rooms, later):
    truth, reports, _ = later
    errors = []
    for deadband in (BAND, np.nan):
        center = FusionCenter(table(rooms, deadband=[np.nan] * 3 + [deadband] * 7), rooms[:CUT])
        estimates = []
        for number, (time, row) in enumerate(reports.iloc[:, 3:].iterrows()):
            center.tell(time, row.dropna())
            among = None if deadband == BAND else rooms.columns[:3]
            asked = [] if number % 4 else center.ask(time, 1, among)
            assert set(asked) <= {"r0", "r1", "r2"}
            center.tell(time, truth.loc[time, asked])
            estimates.append(center.estimate()["mean"][:3])
        errors.append(rmse(estimates, truth.iloc[:, :3]))
    assert errors[0] < errors[1]


def test_a_band_finer_than_the_sensor_means_no_change(rooms, on_change):
    coarse = rooms.round()
    reports, _ = on_change(coarse[CUT:], coarse.iloc[CUT - 1], BAND)
    summary = follow(FusionCenter(table(rooms), coarse[:CUT]), reports[:40])
    assert rmse(summary[0], coarse[CUT:][:40]) == 0


def test_a_saved_center_goes_on_alike(center, later, tmp_path):
    center, reports = center.copy(), later[1]
    follow(center, reports[:5])
    center.save(tmp_path / "c.npz")
    loaded = FusionCenter.load(tmp_path / "c.npz")
    np.testing.assert_array_equal(follow(loaded, reports[5:20]), follow(center, reports[5:20]))


def test_a_table_sets_the_same_rules_as_the_columns(center, rooms, later):
    other = FusionCenter(None, rooms[:CUT])
    other.set_reporting(table(rooms))
    reports = later[1][:10]
    np.testing.assert_allclose(follow(other, reports), follow(center.copy(), reports))
    other.set_reporting(pd.DataFrame({"id": ["r1"], "deadband": [0.01]}))
    other.tell(other.time + STEP, {})
    widths = other.estimate().eval("high - low")
    assert widths["r1"] < 0.0201 < widths["r2"]


def test_each_quantity_has_its_own_deadband(rooms, caplog):
    history = {"air": rooms[:60], "co2": 30 * rooms[:60]}
    FusionCenter(table(rooms), history)
    assert "deadband_air" in caplog.text
    center = FusionCenter(pd.DataFrame({"id": rooms.columns, "deadband_co2": 3.0}), history)
    center.tell(center.time + 9 * STEP, {})
    assert (
        (center.estimate(quantity="co2").sub(30 * rooms.iloc[59], axis=0).abs() < 3 + 1e-9)
        .all()
        .all()
    )
    assert center.estimate(quantity="air").eval("high - low").min() > 0.3


def test_a_large_network_is_grouped_by_how_it_moves():
    """The cuts are straight, so now and then one passes through two kinds that overlap on it."""
    pure = []
    for random in map(np.random.default_rng, range(20)):
        kinds = random.permutation(np.arange(128) % 4)
        moves = random.normal(size=(300, 4))[:, kinds] + 0.3 * random.normal(size=(300, 128))
        groups = find_groups(moves.cumsum(axis=0))
        assert sorted(groups.ravel()) == list(range(128))
        pure.append(all(len(set(kinds[group])) == 1 for group in groups))
    assert sum(pure) >= 18


def test_a_floor_is_learnt(on_change):
    """Lamps that are either off or bright, and dim for a round on their way off."""
    random = np.random.default_rng(0)
    lit = random.random((60, 24)).repeat(8, axis=0) < 0.4
    light = np.where(lit, random.uniform(200, 500, lit.shape), 0)
    light[1:] += (lit[:-1] & ~lit[1:]) * random.uniform(0, 90, lit[1:].shape)
    lamps = pd.DataFrame(
        light, pd.date_range("2024", periods=480, freq="h"), [*"abcdefghijklmnopqrstuvwx"]
    )
    reports, held = on_change(lamps[400:], lamps.iloc[399], 100)
    mean = follow(FusionCenter(table(lamps, deadband=100), lamps[:400]), reports)[0]
    dark = (lamps[400:] == 0).to_numpy()
    assert rmse(mean[dark], 0) < 0.25 * rmse(held.to_numpy()[dark], 0)


def test_intervals_hold_for_bands_far_from_those_learnt(center, rooms, on_change):
    center = center.copy()
    center.set_reporting(table(rooms, deadband=4 * BAND))
    reports, held = on_change(rooms[CUT:], rooms.iloc[CUT - 1], 4 * BAND)
    summary = follow(center, reports)
    assert coverage(summary, rooms[CUT:], reports) > 0.9
    assert rmse(summary[0], rooms[CUT:]) < 0.8 * rmse(held, rooms[CUT:])


def test_rounded_readings_on_the_edge_of_the_band_are_covered(rooms, on_change):
    """In floating point, 20.3 - 20.1 is less than 0.2, so such a device stays silent."""
    coarse = rooms.round(1)
    reports, held = on_change(coarse[CUT:], coarse.iloc[CUT - 1], 0.2)
    on_edge = (coarse[CUT:] - held).abs() > 0.199
    _, low, high = follow(FusionCenter(table(rooms, deadband=0.2), coarse[:CUT]), reports)
    assert on_edge.sum().sum() > 50
    assert ((low <= coarse[CUT:]) & (coarse[CUT:] <= high)).to_numpy()[on_edge].mean() > 0.7
