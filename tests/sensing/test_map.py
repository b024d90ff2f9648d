import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from pyproj import Geod
from scipy.spatial import ConvexHull

import motewise
from motewise.report.field_plots import MAP_FILES, plot_map
from motewise.sensing.maps.placement import sites_among


def snapshot(x, y, value):
    return pd.DataFrame({"id": [f"s{i}" for i in range(len(x))], "x": x, "y": y, "value": value})


def hill(x, y):
    return 20 + 5 * np.sin(x / 15) * np.cos(y / 20)


def test_a_known_field_is_recovered_and_drawn_the_right_way_up():
    x, y = np.random.default_rng(0).uniform(0, (60, 40), (80, 2)).T
    result = motewise.map_field(snapshot=snapshot(x, y, hill(x, y)), grid="50x30")
    grid = result.grid
    truth = hill(grid["x"], grid["y"])
    assert list(grid) == ["x", "y", "mean", "low", "high"]
    assert (grid["x"].nunique(), grid["y"].nunique()) == (50, 30)
    assert (grid["mean"] - truth).abs().median() < 0.1
    assert truth.between(grid["low"], grid["high"]).mean() > 0.88
    image = plot_map(result).axes[0].images[0]
    left, right, bottom, top = image.get_extent()
    assert image.origin == "lower"
    drawn = image.get_array()[int(30 * (5 - bottom) / (top - bottom))]
    assert drawn[int(50 * (24 - left) / (right - left))] == pytest.approx(hill(24, 5), abs=0.3)


def test_the_best_site_is_in_the_hole_and_not_in_a_corner():
    x, y = np.mgrid[0:61:5, 0:61:5].reshape(2, -1)
    kept = (np.hypot(x - 20, y - 20) > 13) & (x + y <= 85)
    table = snapshot(x[kept], y[kept], hill(x, y)[kept])
    best = motewise.map_field(snapshot=table, grid=5).sites.iloc[0]
    assert np.hypot(best["x"] - 20, best["y"] - 20) < 8
    offered = pd.DataFrame({"x": [55.0, 21.0], "y": [5.0, 19.0]})
    sites = motewise.map_field(snapshot=table, grid=5, candidates=offered).sites
    assert list(sites["x"]) == [21, 55]


@given(st.integers(0, 1000), st.integers(3, 30), st.floats(0.01, 1))
def test_candidate_sites_lie_inside_the_hull(seed, count, thinness):
    slant = np.array([[1, 1], [-thinness, thinness]])
    positions = np.random.default_rng(seed).random((count, 2)) @ slant
    sites = sites_among(positions)
    assert len(sites) > 100
    assert Path(positions[ConvexHull(positions).vertices]).contains_points(sites).all()


@pytest.mark.parametrize(
    ("x", "y", "sites"),
    [
        ([0, 10, 20, 50], [3, 3, 3, 3], 3),
        ([3, 3, 3, 3], [0, 10, 20, 50], 3),
        ([0, 10, 20, 50], [0, 10, 20, 50], 3),
        ([5, 5, 5], [7, 7, 7], 0),
        ([5], [7], 0),
    ],
)
def test_lines_and_single_spots(x, y, sites):
    result = motewise.map_field(snapshot=snapshot(x, y, np.arange(len(x)) + 1.0), grid=9)
    assert np.isfinite(result.grid["mean"]).all()
    assert 0.2 < np.ptp(result.grid["x"]) / np.ptp(result.grid["y"]) < 5
    assert len(result.sites) == sites
    off_line = (result.sites["x"] - x[0]) * np.ptp(y) - (result.sites["y"] - y[0]) * np.ptp(x)
    assert off_line.to_numpy() == pytest.approx(0, abs=1e-6)
    assert plot_map(result).axes[0].images[0].get_array().shape == (9, 9)


@pytest.mark.parametrize("late", ["0min", "5min"])
def test_a_moment_uses_nothing_after_it(hall, late):
    sensors, readings = hall
    time = readings.index[50] + pd.Timedelta(late)
    whole = motewise.map_field(sensors, readings, time=str(time), grid=8)
    cut = motewise.map_field(sensors, readings.iloc[:51], time=time, grid=8)
    pd.testing.assert_frame_equal(whole.grid, cut.grid)
    assert whole.time == time
    assert whole.sensors["reading"].any() == (late == "0min")


def test_the_default_moment_is_the_latest_reading(hall):
    readings = hall[1].copy()
    readings.iloc[-3:] = np.nan
    result = motewise.map_field(hall[0], readings, grid=4)
    assert result.time == readings.index[-4]
    np.testing.assert_array_equal(result.sensors["reading"], readings.iloc[-4])
    assert result.sensors["mean"].notna().all()


def test_a_time_with_an_offset_names_the_same_instant(hall):
    readings = hall[1].tz_localize("UTC")
    result = motewise.map_field(hall[0], readings, time="2025-03-03T12:00+02:00", grid=4)
    np.testing.assert_array_equal(result.sensors["reading"], readings.loc["2025-03-03 10:00"])


def test_degrees_come_back_as_degrees(cli, tmp_path):
    lon, lat = np.random.default_rng(2).uniform((-4, 48), (-3, 49), (30, 2)).T
    table = snapshot(lon, lat, 10 * lon).rename(columns={"x": "lon", "y": "lat"})
    table.to_csv(tmp_path / "in.csv", index=False)
    shown = cli("sense", "map", "--snapshot", "in.csv", "--grid", "12", "--json").json
    assert {path.name for path in (tmp_path / "motewise-map").iterdir()} == set(MAP_FILES)
    grid = pd.read_csv(tmp_path / "motewise-map/grid.csv")
    assert (grid["mean"] - 10 * grid["lon"]).abs().median() < 0.2
    metres = Geod(ellps="WGS84").inv(*grid.loc[0, ["lon", "lat"]], *grid.loc[11, ["lon", "lat"]])[2]
    assert metres == pytest.approx(np.ptp(grid["x"]), rel=1e-3)
    assert all(48 < site["lat"] < 49 for site in shown["sites"])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--grid", "5000"], "limit"),
        (["--grid", "1"], "at least 2"),
        (["--grid", "big"], "grid"),
        (["--time", "03/04/2025"], "year first"),
        (["--time", "2020-01-01"], "before the first reading"),
        (["--time", "2025-03-03T12:00Z"], "no time zone"),
        (["--snapshot", "sensors.csv"], "either"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(cli, files, tmp_path, options, named):
    outcome = cli("sense", "map", *files, *options)
    assert outcome.status == 2
    assert named in outcome.err
    assert not (tmp_path / "motewise-map").exists()


def test_a_wild_sensor_is_named_and_kept_out_of_the_colours(caplog):
    x, y = np.random.default_rng(0).uniform(0, 60, (2, 30))
    values = hill(x, y)
    result = motewise.map_field(snapshot=snapshot(x, y, [850, *values[1:]]), grid=9)
    assert list(result.sensors["id"][result.sensors["wild"]]) == ["s0"]
    assert "as wild: 's0'" in caplog.text
    drawn = plot_map(result).axes[0].images[0].get_clim()
    assert drawn == pytest.approx((values[1:].min(), values[1:].max()))


def test_a_large_offset_does_not_hide_the_range(cli):
    snapshot([0, 9, 0], [0, 0, 9], [1e6 + 1.5, 1e6 + 2, 1e6 + 3.25]).to_csv("a.csv", index=False)
    assert "from 1000001.5 to 1000003.25" in cli("sense", "map", "--snapshot", "a.csv").out


def test_doubt_falls_away_all_round_a_sensor_that_stands_alone():
    x, y = np.mgrid[0:51:10, 0:51:10].reshape(2, -1)
    table = snapshot(x, y, 20 + x / 50 + 6 * ((x == 20) & (y == 20)))
    center, noise = motewise.FusionCenter(table.drop(columns="value")), np.random.default_rng(0)
    for time in pd.date_range("2025", periods=4):
        center.tell(time, table.set_index("id")["value"] + noise.normal(0, 0.02, len(x)))
    metres = np.array([1.5, 4, 6, 8])[:, None]
    along, across = (center.predict(20 + metres * way) for way in ([1, 0], [0.5**0.5] * 2))
    along, across = (each["high"] - each["low"] for each in (along, across))
    assert (np.diff(along) < 0).all() and along.iloc[0] > 6
    assert np.allclose(along, across, rtol=0.1)


def test_directions_are_mapped_across_north_and_meters_are_not_mapped():
    table = snapshot([0, 10, 0, 10], [0, 0, 10, 10], 0).drop(columns="value")
    times = pd.date_range("2025", periods=1)
    wind = pd.DataFrame([[350.0, 10, 352, 8]], times, table["id"].array)
    readings = {"wind direction": wind, "energy": wind}
    result = motewise.map_field(table, readings, grid=8)
    assert list(result.quantities) == ["wind direction"]
    assert (np.abs((result.grid["mean"] + 180) % 360 - 180) < 15).all()
    with pytest.raises(motewise.InputError, match="no value between sensors: 'energy'"):
        motewise.map_field(table, {"energy": wind})
