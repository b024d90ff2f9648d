import gzip

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from motewise._runtime.errors import InputError
from motewise.files.network import read_gateways, read_links, read_walls
from motewise.files.options import ReadOptions
from motewise.files.sensors import (
    read_hazards,
    read_points,
    read_sensors,
    read_snapshot,
    require_positions,
)
from motewise.network.degrees import to_degrees

CLEAN = pd.DataFrame({"id": ["001", "NA", "1e5"], "x": [1.5, 1200.25, -3], "y": [2.5, 4, 6]})
SPELLINGS = {
    "clean": "id,x,y\n001,1.5,2.5\nNA,1200.25,4\n1e5,-3,6\n",
    "german": "ID;X;Y\r\n001;1,5;2,5\r\nNA;1.200,25;4\r\n1e5;-3;6",
    "no header, semicolons": "001;1,5;2,5\nNA;1200,25;4\n1e5;-3;6\n",
    "no header, spaces": "  001     1.5  2.5\n   NA 1200.25  4\n  1e5   -3\t6\n",
    "spaces and commas": "id x y\n001 1,5 2,5\nNA 1200,25 4\n1e5 -3 6\n",
    "tabs": "Sensor ID\tX (m)\tY (m)\r001\t1.5\t2.5\rNA\t1 200.25\t4\r1e5\t\u22123\t6\r",
    "grouped": 'id,x,y\n001,1.5,2.5\nNA,"1,200.25",4\n1e5,-3,6\n',
    "spaced quotes": '"id", "x", "y"\n"001", "1.5", "2.5"\n"NA", "1200.25", "4"\n"1e5", "-3", "6"',
    "margins": "Plant 7, hall 2\nDate:,2024-01-31\n\ny,x,node,\n2.5,1.5,001,\n,,,\n# moved\n"
    "4,1200.25,NA\n  \n6,-3,1e5,,\nEnd of report\n",
    "total": "sep=;\nid;x;y\n001;1.5;2.5\nNA;1200.25;4\nid;x;y\n1e5;-3;6\nTotal;1198.75;12.5\n",
    "units": "id|x|y\n|cm|[m]\n001|150|2.5\nNA|120025|4\n1e5|-300|6\n",
    "numpy": "# id x y\n001 1.5 2.5\nNA 1200.25 4\n1e5 -3 6\n",
    "pandas index": ",x,y\n001,1.5,2.5\nNA,1200.25,4\n1e5,-3,6\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_give_the_clean_result(saved, text):
    assert_frame_equal(read_sensors(saved(text)), CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["Küche", "Salle à manger", "T °C", "Größe"])
def test_usual_encodings(saved, encoding, name):
    sensors = read_sensors(saved(f"id;x;y\n{name};1;2\nb;3;4\n", encoding=encoding))
    assert sensors["id"].tolist() == [name, "b"]


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "Датчик"), ("gbk", "温度传感器")])
def test_other_code_pages_are_named_by_the_user(saved, encoding, name):
    path = saved(f"id,x,y\n{name},1,2\n", encoding=encoding)
    with pytest.raises(InputError, match="unknown encoding"):
        read_sensors(path, ReadOptions(encoding="morse"))
    assert read_sensors(path, ReadOptions(encoding=encoding))["id"].tolist() == [name]


def test_other_formats(saved, tmp_path):
    CLEAN.to_parquet(tmp_path / "a.parquet")
    CLEAN.set_index("id").to_parquet(tmp_path / "b.parquet")
    CLEAN.to_excel(tmp_path / "c.xlsx", index=False, startrow=2, startcol=1)
    saved(gzip.compress(SPELLINGS["german"].encode()), "d.csv.gz")
    for path in tmp_path.iterdir():
        assert_frame_equal(read_sensors(path), CLEAN)


def test_the_sheet_that_fits_is_read_and_two_need_a_choice(tmp_path):
    path = tmp_path / "plant.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Positions"]}).to_excel(book, sheet_name="About", index=False)
        pd.DataFrame({"id": [7], "x": [1.234], "y": ["2,5"]}).to_excel(book, index=False)
    assert read_sensors(path).to_numpy().tolist() == [["7", 1.234, 2.5]]
    with pd.ExcelWriter(path, mode="a") as book:
        CLEAN.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(InputError, match="--sheet"):
        read_sensors(path)
    assert_frame_equal(read_sensors(path, ReadOptions(sheet="New")), CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,x,y\na,1,2\n\nb,3,4\na,5,6\n", "line 5: duplicate id 'a'"),
        ("id,x,y\na,1,\nb,3,4\n", "line 2: id 'a' has no position"),
        ("id,deadband\na,-1\n", "line 2: '-1'.*0 or more"),
        ("id,heartbeat\na,often\n", "line 2: 'often'"),
        ("id,alert_low,alert_high\na,8,2\n", "below the sensor's alert_high"),
        ("id,keep\na,perhaps\n", "true or false"),
        ("id,x,y\na,7.21,51.45\nb,13.41,52.52\nc,11.58,48.14\n", "--coordinates"),
        ("id,x,y\na,1,2\nb,inf,4\n", "id 'b' has no position"),
        ("id,x,y\na,abc,def\nb,1,2\n", "line 2: 'abc' in column 'x' is not a number"),
        ("id,x,y\na,1,2\n,3,4\n", "line 3: a sensor has no id"),
        ("id,x,y\na,1,5,2,5\nb,3,5,4,5\n", "more cells than the header"),
        ("id,x,y\na,1,2\nb,3,4\nc,3,5,4\n", "line 4: 4 cells"),
        ('id,x,y,note\na,1,2,"up\nb,3,4,\nc,5,6,\n', "never closed"),
        ('id,x,y\nz,1,2\n"a,1,2\nb,3,4\nc,5,6\n', "never closed"),
        ("id,x,x,y\na,1,2,3\n", "duplicate column 'x'"),
        ("id,across,y\na,1,2\n", "--column x=NAME"),
        ("id;x;y\na;1.234;987\nb;2.345;12\n", "--decimal"),
        ("id\tx\ty\na\t1,234\t5\n", "--decimal"),
        ("id,lon,lat\na,40.1,116.2\n", "not a latitude"),
        ("id,x,y\na,116.173553,40.090679\nb,116.20531,40.00395\n", "--coordinates degrees"),
        ("a,1\nb,2,3\nc,4,5\n", "id 'a' has no position"),
        ("5.5 1 2\n3 4 5\n", "ids or coordinates"),
        ("id,x,y\n", "no rows"),
        ("", "empty"),
        (b"PK\x03\x04 broken", "not a workbook"),
        (b"PAR1 broken", "cannot be read"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_bad_files_are_refused_by_name(saved, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_sensors(saved(content))


def test_layouts_of_bare_numbers(saved):
    assert read_sensors(saved("1 2 3\n2 5 6\n")).to_numpy().tolist() == [["1", 2, 3], ["2", 5, 6]]
    assert read_sensors(saved("1 2\n5 6\n")).to_numpy().tolist() == [["1", 1, 2], ["2", 5, 6]]
    shuffled = read_sensors(saved("30 1.5 2\n10 4 5.5\n7 1 1\n25 3 3\n"))
    assert shuffled["id"].tolist() == ["30", "10", "7", "25"]


def test_paths_that_are_not_files(tmp_path):
    for source, message in [(tmp_path, "directory"), (tmp_path / "no", "No such"), ([1], "path")]:
        with pytest.raises(InputError, match=message):
            read_sensors(source)


def test_options_settle_what_the_file_cannot(saved):
    path = saved("Kennung;Ost;Nord\na;1.234;987\n")
    columns = {"id": ["Tag", "kennung"], "x": "Ost", "y": "Nord"}
    assert read_sensors(path, ReadOptions(columns, decimal="comma"))["x"][0] == 1234
    assert read_sensors(path, ReadOptions(columns, decimal="point"))["x"][0] == 1.234
    with pytest.raises(InputError, match="did you mean 'lat'"):
        ReadOptions({"latt": "a"})


@pytest.mark.parametrize("size", [(1, 1), (40, 30), (100, 80)])
def test_ordinary_layouts_are_metres(saved, size):
    random = np.random.default_rng(0)
    for count in (2, 3, 4, 10, 60):
        layout = pd.DataFrame(random.random((count, 2)) * size, columns=["x", "y"])
        sensors = read_sensors(saved(layout.to_csv(index_label="id")))
        assert_frame_equal(sensors[["x", "y"]], layout)


@pytest.mark.parametrize("lon", [10.0, 179.995])
def test_degrees_become_metres_and_return(saved, lon):
    east = (lon + 0.01 + 180) % 360 - 180
    sensors = read_sensors(saved(f"Name,Latitude,Longitude\na,0,{lon}\nb,0,{east}\nc,0.01,{lon}"))
    steps = sensors[["x", "y"]].to_numpy()[1:] - sensors[["x", "y"]].to_numpy()[0]
    # A hundredth of a degree along WGS 84's equator and meridian.
    assert steps == pytest.approx(np.array([[1113.195, 0], [0, 1105.743]]), abs=0.01)
    for network in (sensors, sensors[1:]):
        points = read_points(sensors[["lon", "lat"]], network)
        assert_frame_equal(points, sensors.drop(columns="id"), atol=0.01)
        assert_frame_equal(to_degrees(sensors[["x", "y"]], network), points, atol=0.01, rtol=0)
    assert_frame_equal(read_sensors(sensors, ReadOptions(coordinates="degrees")), sensors)


def test_other_ways_to_give_degrees(saved):
    expected = read_sensors(saved("id,lon,lat\na,-3.5,48.855\nb,-3.25,48.5\n"))
    for text, options in [
        ("id,lat,lon\na,48°51'18N,3°30'00W\nb,48.5 N,W 3° 15'\n", None),
        ("id,Lat (°N),Lon (°W)\na,48.855,3.5\nb,48.5,3.25\n", None),
        ("id;lat;lon\na;48,855;-3,500\nb;48,500;-3,250\n", None),
        ("id,X,Y,lon,lat\na,-3.5,48.855,-3.5,48.855\nb,-3.25,48.5,-3.25,48.5\n", None),
        ("a -3.5 48.855\nb -3.25 48.5\n", ReadOptions(coordinates="degrees")),
        ("a 48.855 -3.5\nb 48.5 -3.25\n", ReadOptions({"lat": "2", "lon": "3"})),
    ]:
        assert_frame_equal(read_sensors(saved(text), options), expected)


def test_other_columns_follow_and_keep_their_meaning(saved):
    sensors = read_sensors(saved("room;id;x;y;z;cost\n007;a;1;2;0,5;1,5\n010;b;3;4;1;\n"))
    assert sensors.columns.tolist() == ["id", "x", "y", "z", "cost", "room"]
    assert sensors.iloc[0].tolist() == ["a", 1, 2, 0.5, 1.5, "007"]


def test_frames_are_normalised_in_silence_and_left_alone(notes):
    frame = pd.DataFrame({"id": [7, 8], "x": [1, 2], "y": [3, 4], "cost": [1, 2]}, index=[5, 3])
    before = frame.copy()
    for given in (frame, frame.set_index("id"), frame.astype(object), frame.astype({"id": float})):
        sensors = read_sensors(given)
        assert sensors.to_numpy().tolist() == [["7", 1, 3, 1], ["8", 2, 4, 2]]
        assert_frame_equal(read_sensors(sensors), sensors)
    sensors = read_sensors(frame)
    sensors.iloc[0, 1:] = 9
    assert_frame_equal(frame, before)
    assert not notes.text


def test_snapshot(saved):
    snapshot = read_snapshot(saved("id,x,y,zinc\na,1,2,5.5\nb,3,4,No Data\n"))
    assert snapshot["value"].tolist() == pytest.approx([5.5, np.nan], nan_ok=True)
    assert_frame_equal(read_snapshot(snapshot), snapshot)
    assert read_snapshot(saved("a 1 2 7\n"))["value"].tolist() == [7]
    with pytest.raises(InputError, match="--column value=NAME"):
        read_snapshot(saved("id,x,y,zinc,lead\na,1,2,5,6\n"))


def test_hazards(saved):
    hazards = read_hazards(saved("name,x,y,radius (ft)\nboiler,1,2,10\ntank,3,4,\n"), None)
    assert hazards.to_numpy().tolist() == [[1, 2, 1, 3.048, "boiler"], [3, 4, 1, 0, "tank"]]
    assert_frame_equal(read_hazards(hazards, None), hazards)
    mapped = read_sensors(pd.DataFrame({"id": ["a", "b"], "lon": [8, 8.01], "lat": [50, 50.01]}))
    for text, sensors, message in [
        ("x,y,weight\n1,2,-1\n", None, "0 or more"),
        ("x,y,weight\n1,2,0\n", None, "above 0"),
        ("lon,lat\n8,50\n", CLEAN, "sensors have no lon and lat"),
        ("x,y\n8.005,50.005\n", mapped, "--coordinates"),
    ]:
        with pytest.raises(InputError, match=message):
            read_hazards(saved(text), sensors)


@pytest.mark.parametrize("columns", ["x,y", "lon,lat"])
@pytest.mark.parametrize("blank", [",,", ",n/a,n/a", ",-,-", ""])
def test_a_sensor_may_lack_a_position_until_one_is_needed(saved, columns, blank):
    sensors = read_sensors(saved(f"id,{columns}\nb,3,4\na{blank}\nc,3,5\n"))
    assert sensors["x"].isna().tolist() == [False, True, False]
    assert_frame_equal(read_sensors(sensors), sensors)
    with pytest.raises(InputError, match="id 'a' has no position, which a map needs"):
        require_positions(sensors, "a map")


@pytest.mark.parametrize("text", ["id\n01\n02\n", "Sensor;x;y\n01;;\n02;;\n"])
def test_ids_alone(saved, text):
    sensors = read_sensors(saved(text))
    assert sensors.to_dict("list") == {"id": ["01", "02"]}
    with pytest.raises(InputError, match="a plan needs the sensors' positions"):
        require_positions(sensors, "a plan")


def test_traits_get_their_clean_names_and_units(saved):
    text = (
        "ID;Storey;Zone;Heartbeat (min);Deadband co2;Alert High;KEEP;pollable\n"
        "a;1;007;15;2,5;8;yes;\nb;B;;1d;;;;no\n"
    )
    sensors = read_sensors(saved(text))
    assert sensors.iloc[0].to_dict() == {
        "id": "a",
        "floor": "1",
        "zone": "007",
        "heartbeat": 900,
        "deadband_co2": 2.5,
        "alert_high": 8,
        "keep": True,
        "pollable": True,
    }
    assert sensors.iloc[1].dropna().tolist() == ["b", "B", 86400, False, False]
    assert_frame_equal(read_sensors(sensors), sensors)
    timed = pd.DataFrame({"id": ["a", "b"], "heartbeat": pd.to_timedelta(["1h", None])})
    assert read_sensors(timed)["heartbeat"].fillna(0).tolist() == [3600, 0]


def test_gateways_links_and_walls(saved):
    gateways = read_gateways(saved("Name;X (cm);Y;Floor\n01;150;2,5;1\n"))
    assert gateways.to_numpy().tolist() == [["01", 1.5, 2.5, "1"]]
    links = read_links(saved("Survey\n\nFrom,To,RSSI (dBm),PDR\n01,2,-70,50\n2,01,,0\n"))
    assert links.to_numpy().tolist() == [["01", "2", -70, 0.5]]
    walls = read_walls(saved("x1,y1,x2,y2 (ft),Loss (dB),floor\n0,0,0,10,6.9,2\n"))
    assert walls.to_numpy().tolist() == [[0, 0, 0, 3.048, 6.9, "2"]]
    for read, table in ((read_gateways, gateways), (read_links, links), (read_walls, walls)):
        assert_frame_equal(read(table), table)
    with pytest.raises(InputError, match="line 2: '70' in column 'rssi'"):
        read_links(saved("source,target,rssi\na,b,70\n"))
    with pytest.raises(InputError, match="no sensor is on the floor '2'"):
        read_walls(walls, gateways)
