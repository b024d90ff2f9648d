import numpy as np
import pandas as pd
import pytest

import motewise
from motewise import FusionCenter, InputError
from motewise.report.field_plots import plot_map, write_map
from motewise.sensing.fusion.spatial.rooms import find_rooms
from motewise.sensing.maps.field import interpolate

NOW = pd.Timestamp("2025-01-01")
WALL = pd.DataFrame({"x1": [20.0], "y1": 0.0, "x2": 20.0, "y2": 20.0})


def scattered(count, seed=0):
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, (40, 20), (count, 2)).T
    table = pd.DataFrame({"id": [f"s{i}" for i in range(count)], "x": x, "y": y})
    return table.assign(value=np.sin(x / 9) / 2 + random.normal(0, 0.1, count))


def told(table, **options):
    center = FusionCenter(table.drop(columns="value"), **options)
    center.tell(NOW, table.set_index("id")["value"].dropna())
    return center


def two_floors():
    table = scattered(40).assign(floor=["store", "offices"] * 20, z=[1.5, 5.5] * 20)
    return table.assign(value=table["value"] + [4, 22] * 20)


@pytest.mark.parametrize(("without", "floors"), [("z", "store offices"), ("floor", "0 1")])
def test_each_floor_has_its_own_map(without, floors, tmp_path):
    result = motewise.map_field(snapshot=two_floors().drop(columns=without), grid=12)
    for part, level in zip(result.parts(), (4, 22), strict=True):
        assert part.grid["mean"].between(level - 1, level + 1).all()
        assert (part.grid["high"] - part.grid["low"]).max() < 3
    assert write_map(result, tmp_path)[:2] == [f"map-floor-{name}.png" for name in floors.split()]


def test_a_point_is_on_the_floor_that_it_names_or_is_level_with():
    center, spot = told(two_floors()), pd.DataFrame({"x": [9.0, 9.0], "y": 9.0})
    for points in (spot.assign(floor=["store", "offices"]), spot.assign(z=[1, 6]).to_numpy()):
        assert center.predict(points)["mean"].tolist() == pytest.approx([4.4, 22.4], abs=0.4)
    assert (center.predict(spot, floor="offices")["mean"] > 21).all()
    unplaced = center.predict(spot).iloc[0]
    assert unplaced["low"] < 4.4 < unplaced["mean"] < 22.4 < unplaced["high"]
    with pytest.raises(InputError, match="each point's floor"):
        center.suggest_sites(1, spot)
    with pytest.raises(InputError, match="did you mean 'store'"):
        center.predict(spot, floor="stores")


def test_height_within_a_floor_is_a_trend():
    table = scattered(60).assign(z=np.linspace(0, 9, 60))
    center = told(table.assign(value=table["value"] + 0.5 * table["z"]))
    low, high = center.predict([[9, 9, 1], [9, 9, 8]])["mean"]
    assert (low, high) == pytest.approx((0.92, 4.42), abs=0.25)


@pytest.mark.parametrize("count", [12, 40, 400])
def test_a_map_does_not_blend_across_a_wall(count):
    table = scattered(count)
    table["value"] += np.where(table["x"] < 20, 4, 22)
    points = pd.DataFrame({"x": [19.9, 20.1] * 9, "y": np.repeat(np.arange(2.0, 20, 2), 2)})
    truth = np.where(points["x"] < 20, 4, 22) + np.sin(points["x"] / 9) / 2
    found = told(table, walls=WALL).predict(points)
    assert (found["mean"] - truth).abs().max() < 0.8
    assert (found["high"] - found["low"]).max() < 3
    assert (told(table).predict(points)["mean"] - truth).abs().max() > 4


@pytest.mark.parametrize("cold", [1, 2])
@pytest.mark.parametrize("by", ["floor", "wall"])
def test_a_small_cold_store_is_not_taken_for_a_fault(cold, by):
    table = scattered(60).query("x > 20").assign(value=lambda t: t["value"] + 22, floor="1")
    store = pd.DataFrame({"id": [*"abc"], "x": [5, 9, 12], "y": 9, "floor": "0"})
    table = pd.concat([store.assign(value=[4.0] * cold + [np.nan] * (3 - cold)), table])
    center = told(table) if by == "floor" else told(table.drop(columns="floor"), walls=WALL)
    assert center.estimate()["mean"]["c"] == pytest.approx(4, abs=1)
    assert center.predict([[15, 15]], floor="0")["mean"].item() == pytest.approx(4, abs=1)


def test_a_wall_stands_only_on_its_floor_and_is_saved(tmp_path):
    table = two_floors()
    table["value"] += 3 * (table["x"] > 20)
    told(table, walls=WALL.assign(floor="store")).save(tmp_path / "center.npz")
    center = FusionCenter.load(tmp_path / "center.npz")
    steps = [
        np.ptp(center.predict([[19.99, 10], [20.01, 10]], floor=floor)["mean"])
        for floor in center.floors
    ]
    assert steps == pytest.approx([3, 0], abs=0.5)


def test_a_doorway_joins_no_rooms():
    table = scattered(40)
    walls = np.array([[20, 0, 20, 9.5], [20, 10.5, 20, 20]])
    rooms = find_rooms(table[["x", "y"]].to_numpy(), walls)
    np.testing.assert_array_equal(rooms == rooms[0], (table["x"] > 20) == (table["x"][0] > 20))


def test_a_room_with_no_sensor_is_doubted_and_gets_the_first_site():
    corners = np.array([[41, 0], [50, 0], [50, 20], [41, 20], [41, 0]])
    box = pd.DataFrame(np.hstack([corners[:-1], corners[1:]]), columns=WALL.columns)
    table = scattered(30)
    center, points = told(table, walls=box), [[30, 10], [45, 10]]
    mapped = center.predict(points)
    assert mapped["low"][1] < table["value"].min() < table["value"].max() < mapped["high"][1]
    assert center.suggest_sites(1, points).index[0] == 1


def test_without_positions_sensors_are_estimated_and_maps_say_why_not(hall):
    sensors, readings = hall
    for table in (None, sensors[["id"]]):
        center = FusionCenter(table, readings[:90])
        center.tell(readings.index[90], readings.iloc[90][center.ask(readings.index[90])])
        assert (center.estimate()["mean"] - readings.iloc[90]).abs().mean() < 0.3
        assert not center.has_positions
        with pytest.raises(InputError, match="needs positions"):
            center.suggest_sites(1, [[0, 0]])
        with pytest.raises(InputError, match="a map needs the sensors' positions"):
            motewise.map_field(table, readings)


def test_a_sensor_without_a_position_is_estimated_but_not_drawn(hall):
    sensors = hall[0].copy()
    sensors.loc[3, ["x", "y"]] = np.nan
    result = motewise.map_field(sensors, hall[1], grid=8)
    assert result.sensors["mean"].notna().all()
    assert result.grid.notna().all(axis=None)
    assert sensors["id"][3] not in {text.get_text() for text in plot_map(result).axes[0].texts}


def test_a_room_that_truly_fails_is_mapped_there_and_nowhere_else(hall):
    sensors, readings = hall[0], hall[1].interpolate(limit_direction="both")
    before = motewise.map_field(sensors, readings, sites=0)
    readings.iloc[-12:, 7] += 12
    result = motewise.map_field(sensors, readings, sites=0)
    rise, places = result.grid["mean"] - before.grid["mean"], sensors[["x", "y"]].to_numpy()
    apart = np.linalg.norm(result.grid[["x", "y"]].to_numpy()[:, None] - places, axis=2)
    assert rise[apart[:, 7].argmin()] == pytest.approx(12, abs=1)
    assert rise[np.delete(apart.argmin(axis=0), 7)].abs().max() < 0.5
    assert rise.min() > -0.5
    assert result.sensors.query("unlike and not left_out").index.tolist() == [7]
    assert "unlike its neighbours" in plot_map(result).legends[0].get_title().get_text()


def test_ticks_in_degrees_stand_where_those_degrees_are():
    table = scattered(20).assign(lon=lambda t: t["x"] / 40 - 4, lat=lambda t: t["y"] / 40 + 48)
    result = motewise.map_field(snapshot=table.drop(columns=["x", "y"]), grid=41)
    axes, middle = plot_map(result).axes[1], result.grid[20 * 41 : 21 * 41]
    shown = [float(label.get_text().rstrip("°")) for label in axes.get_xticklabels()]
    assert len(shown) > 1
    assert np.interp(axes.get_xticks(), middle["x"], middle["lon"]) == pytest.approx(shown)


def test_one_floors_values_are_interpolated_within_its_own_walls():
    table = scattered(30).assign(floor="1")
    table["value"] += 18 * (table["x"] > 20)
    grids = [interpolate(table, "value", WALL.assign(floor=floor)) for floor in "12"]
    assert [grid["mean"].between(2, 16).any() for grid in grids] == [False, True]
