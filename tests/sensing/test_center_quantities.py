import pickle

import numpy as np
import pandas as pd
import pytest

import motewise
from motewise import FusionCenter, InputError

IDS = [f"s{i}" for i in range(12)]
UNITS = {"air": "°C", "co2": "ppm"}
TIMES = pd.date_range("2025-01-01", periods=160, freq="15min")


@pytest.fixture(scope="module")
def truth():
    """Temperature is restless at the first three sensors, and CO2 at the last three."""
    random, frames = np.random.default_rng(0), {}
    for name, level, size, order in (("air", 20, 0.1, 1), ("co2", 900, 9, -1)):
        steps = random.normal(size=(160, 12)) * np.array([1] * 3 + [0.05] * 9)[::order]
        frames[name] = pd.DataFrame(level + size * steps.cumsum(axis=0), TIMES, IDS)
    return frames


@pytest.fixture(scope="module")
def fitted(truth):
    sensors = pd.DataFrame({"id": IDS, "x": np.arange(12) % 4, "y": np.arange(12) // 4})
    return FusionCenter(
        sensors, {name: frame[:120] for name, frame in truth.items()}, quantities=UNITS
    )


def play(center, truth, budget=2):
    polls = []
    for time in TIMES[120:]:
        polls += (ids := center.ask(time, budget))
        center.tell(time, pd.DataFrame({name: truth[name].loc[time, ids] for name in truth}))
    return pd.Series(polls).value_counts().reindex(IDS, fill_value=0)


def test_every_result_names_its_quantity_and_unit(fitted):
    estimate = fitted.estimate()
    assert estimate.index.names == ["quantity", "id"]
    assert estimate["unit"].groupby("quantity").first().to_dict() == {"air": "°C", "co2": "ppm"}
    one = fitted.estimate(quantity="co2")
    assert (fitted.quantities["co2"].unit, one.attrs) == ("ppm", {})
    pd.testing.assert_frame_equal(one, estimate.loc["co2"].drop(columns="unit"))
    for frame in (fitted.flags(), fitted.alerts(), fitted.limits(), fitted.predict([[1, 1]])):
        assert frame.index.unique("quantity").tolist() == ["air", "co2"]


@pytest.mark.parametrize(
    "readings",
    [
        {"s1": {"air": 20.5, "co2": 910}, "s2": None},
        {"air": {"s1": 20.5}, "co2": pd.Series({"s1": 910})},
        pd.Series({("air", "s1"): 20.5, ("co2", "s1"): 910}),
        pd.DataFrame({"air": [20.5], "co2": 910}, ["s1"]),
        pd.DataFrame({"id": ["s1"], "air": 20.5, "co2": 910}),
    ],
)
def test_the_forms_of_several_readings_agree(fitted, readings):
    center, twin = fitted.copy(), fitted.copy()
    center.tell(TIMES[120], readings)
    twin.tell(TIMES[120], {"s1": 20.5}, quantity="air")
    twin.tell(TIMES[120], {"s1": 910}, quantity="co2")
    pd.testing.assert_frame_equal(center.estimate(), twin.estimate())
    assert center.estimate()["mean"].xs("s1", level="id").tolist() == [20.5, 910]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c: c.tell(TIMES[120], {"s1": 20.5}), "which of 'air', 'co2'"),
        (lambda c: c.tell(TIMES[120], {"s1": {"air": 20, "co3": 1}}), "did you mean 'co2'"),
        (lambda c: c.tell(TIMES[120], {"s1": {"air": 20, "co2": "high"}}), "no number"),
        (lambda c: c.ask(TIMES[120], error=0.1), "which of"),
        (lambda c: c.estimate(quantity="light"), "unknown quantity"),
        (lambda c: c.set_limits({"s1": (0, 1)}), "alert_low_air"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(fitted, call, words):
    center = fitted.copy()
    before = pickle.dumps(center.copy())
    with pytest.raises(InputError, match=words):
        call(center)
    assert pickle.dumps(center.copy()) == before


def test_polls_are_chosen_for_all_quantities_whatever_their_units(fitted, truth):
    polls = play(fitted.copy(), truth)
    assert min(polls[:3].mean(), polls[9:].mean()) > 2 * polls[3:9].mean()


def test_a_sensor_is_not_silent_for_a_quantity_that_it_lacks(truth):
    truth = truth | {"co2": truth["co2"].assign(s0=np.nan)}
    center = FusionCenter(None, {name: frame[:120] for name, frame in truth.items()})
    assert play(center, truth)["s0"] > 5
    assert not center.flags()["silent"].any()


def test_a_saved_center_goes_on_exactly(fitted, truth, tmp_path):
    center = fitted.copy()
    center.set_limits({"co2": {"s0": (None, 800)}})
    center.ask(TIMES[120])
    center.save(tmp_path / "center.npz")
    loaded = FusionCenter.load(tmp_path / "center.npz")
    assert loaded.quantities == center.quantities
    pd.testing.assert_series_equal(play(loaded, truth), play(center, truth))
    for result in (FusionCenter.estimate, FusionCenter.alerts, FusionCenter.limits):
        pd.testing.assert_frame_equal(result(loaded), result(center), check_exact=True)


@pytest.mark.parametrize(
    "options", [{"quantities": ["humidity"]}, {"quantities": {"damp": "%RH"}}, {"bounds": (0, 100)}]
)
@pytest.mark.parametrize("history", [0, 60])
def test_nothing_leaves_the_physical_range(hall, options, history):
    sensors, readings = hall
    damp = 99.9 - 9 * (readings - readings.min(axis=None)) ** 2 / np.ptp(readings.stack().dropna())
    center = FusionCenter(sensors, damp[:history], **options)
    for time, row in damp[60:70].iterrows():
        center.tell(time, row[center.ask(time)])
    results = (
        center.estimate(),
        center.estimate(time + pd.Timedelta("2D")),
        center.predict([[900, 0]]),
    )
    assert pd.concat(results).max(axis=None) == 100
    assert pd.concat(results).min(axis=None) >= 0


def test_the_map_command_draws_each_quantity(cli, fitted, truth, tmp_path):
    fitted.sensors.to_csv("sensors.csv", index=False)
    long = pd.DataFrame({f"{q} ({UNITS[q]})": f[:20].stack() for q, f in truth.items()})
    long.rename_axis(["time", "id"]).to_csv("readings.csv")
    files = "--sensors", "sensors.csv", "--readings", "readings.csv"
    shown = cli("sense", "map", *files, "--grid", "5", "--out", "out", "--json").json
    assert [(one["quantity"], one["unit"]) for one in shown["maps"]] == [
        ("air", "°C"),
        ("co2", "ppm"),
    ]
    assert {path.name for path in tmp_path.glob("out/*.png")} == {"map-air.png", "map-co2.png"}
    assert pd.read_csv("out/grid.csv")["unit"].value_counts().tolist() == [25, 25]
    picked = motewise.map_field(*files[1::2], grid=5, read=motewise.ReadOptions(quantity="co2"))
    assert picked.span == pytest.approx((shown["maps"][1]["lowest"], shown["maps"][1]["highest"]))


def told_in_turns(name, truth, history=200):
    """The estimates of a center that hears each sensor in every third round, with the truth."""
    times = pd.date_range("2025", periods=len(truth), freq="h")
    truth = pd.DataFrame(truth, times, list("abcdef"))
    center, rows = FusionCenter(None, truth[:history], quantities=[name]), []
    for turn, (time, row) in enumerate(truth[history:].iterrows()):
        center.tell(time, row[turn % 3 :: 3])
        rows.append(center.estimate().assign(truth=row))
    return center, pd.concat(rows)


def test_a_wind_that_swings_about_north_is_never_estimated_in_the_south():
    random = np.random.default_rng(0)
    swing = 40 * np.sin(np.arange(260) / 5)[:, None] + random.normal(0, 4, (260, 6))
    _, rows = told_in_turns("wind_direction", swing % 360)
    errors = (rows["mean"] - rows["truth"] + 180) % 360 - 180
    assert errors.abs().max() < 25
    assert rows["mean"].between(0, 360).all()
    assert (rows["mean"] + errors.abs() <= rows["high"] + 1e-9).mean() > 0.9


def test_a_counter_is_estimated_by_its_increments_and_goes_on_from_a_reset(tmp_path):
    random = np.random.default_rng(0)
    load = 5 + 3 * np.sin(np.arange(260) * np.pi / 12)[:, None] + random.normal(0, 0.2, (260, 6))
    truth = load.cumsum(axis=0) + 1e4 * np.arange(6)
    truth[231:, 1] -= truth[230, 1]
    center, rows = told_in_turns("energy", truth)
    assert (rows["mean"] - rows["truth"]).abs().drop("b").max() < 4
    assert rows["truth"].between(rows["low"], rows["high"]).mean() > 0.9
    center.save(tmp_path / "center.npz")
    estimate = FusionCenter.load(tmp_path / "center.npz").estimate()
    assert estimate["mean"].to_numpy() == pytest.approx(truth[-1], abs=4)


def test_a_state_is_held_and_never_interpolated():
    doors = (np.random.default_rng(0).random((26, 6)) < 0.5).repeat(10, axis=0)
    _, rows = told_in_turns("contact", doors.astype(float))
    assert {*rows["mean"]} == {0, 1}
    assert rows["truth"].between(rows["low"], rows["high"]).all()
