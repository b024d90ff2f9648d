"""Stores that earlier releases wrote."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise.files.live_store import read_store
from motewise.readings.record import Quality
from motewise.service.history import export_history

FIRST, STEP = 1_741_003_200, 900
IDS = ["a", "b", "küche/2"]


def restored(folder, version):
    path, dump = folder / "store.sqlite", Path(__file__).with_name(f"store_v{version}.sql")
    with closing(sqlite3.connect(path)) as db:
        db.executescript(dump.read_text(encoding="utf-8"))
    return path


@pytest.fixture
def version_1(tmp_path):
    return restored(tmp_path, 1)


@pytest.fixture
def version_2(tmp_path):
    return restored(tmp_path, 2)


def test_version_1_is_exported(version_1):
    table = export_history(version_1, everything=True)
    table["time"] = table["time"].map(pd.Timestamp.timestamp) - FIRST
    assert table.to_numpy().tolist() == [
        [-3600, "a", 18, "retained"],
        [1, "a", 20, "fresh"],
        [3, "b", 21, "fresh"],
        [5, "küche/2", 22, "late"],
        [902, "a", 20.5, "fresh"],
        [904, "b", 98, "undated"],
        [86_400, "b", 99, "future"],
    ]


def test_a_service_goes_on_from_version_1_with_another_quantity(version_1, rig):
    before = export_history(version_1, everything=True)
    sensors = pd.DataFrame({"id": IDS, "x": [0, 10, 0], "y": [0, 0, 10]})
    times = pd.to_datetime([FIRST, FIRST + STEP], unit="s")
    readings = pd.DataFrame(0.0, times, IDS)
    live = rig(sensors=sensors, readings=readings, history=0, row=1, gateway={"field": "co2,value"})
    pd.testing.assert_frame_equal(export_history(version_1, everything=True), before)
    assert live.store.fact("client_id") == "motewisedc3deff6155a98"
    assert live.rounds.current == (FIRST + STEP, STEP)
    assert [name for name in IDS if live.rounds.devices[name].waiting] == ["b"]
    assert live.frame().loc[("value", "a"), "mean"] == 20.5
    assert live.send("a", (np.nan, 20), FIRST + 1) == "duplicate"
    assert live.send("b", (np.nan, 21), None, "'m1'") == "duplicate"
    assert live.send("a", (np.nan, 20.5), packet=7, redelivered=True) == "duplicate"
    assert live.send("b", (600, 21.5)) == "fresh"
    table = export_history(version_1).groupby("quantity")["value"].apply(list)
    assert table.to_dict() == {"co2": [600], "value": [18, 20, 21, 22, 20.5, 98, 21.5]}
    assert live.store.db.execute("PRAGMA user_version").fetchone() == (3,)


def test_version_1_keeps_its_rounds(version_1, rig):
    sensors, times = pd.DataFrame({"id": IDS}), pd.to_datetime([FIRST], unit="s")
    live = rig(sensors=sensors, readings=pd.DataFrame(0.0, times, IDS), history=0, row=1)
    np.testing.assert_array_equal(live.stored(), [[20, 21, 22], [20.5, np.nan, np.nan]])


def test_an_export_does_not_migrate(version_1):
    before = version_1.read_bytes()
    export_history(version_1)
    assert export_history(version_1, what="events").empty
    assert export_history(version_1, what="estimates").empty
    assert version_1.read_bytes() == before


def test_version_2_is_exported_as_its_release_exported_it(version_2):
    expected = json.loads(Path(__file__).with_name("store_v2.json").read_text(encoding="utf-8"))
    for what, lines in expected.items():
        table = export_history(version_2, what=what, everything=True)
        assert table[lines[0].split(",")].to_csv(index=False).splitlines() == lines


def test_a_service_goes_on_from_version_2(version_2, rig):
    before = export_history(version_2, everything=True)
    sensors = pd.DataFrame({"id": IDS, "x": [0, 10, 0], "y": [0, 0, 10], "alert_high_co2": 1000})
    readings = pd.DataFrame(0.0, pd.to_datetime([FIRST], unit="s"), IDS)
    settings = {"gateway": {"field": "temperature,co2"}, "budget": "100%"}
    live = rig(sensors=sensors, readings=readings, history=0, row=2, **settings)
    pd.testing.assert_frame_equal(export_history(version_2, everything=True), before)
    assert [name for name in IDS if live.rounds.devices[name].waiting] == ["a", "b"]
    assert (len(live.rounds.trend), live.rounds.savings.totals()["rounds"]) == (2, 2)
    assert [*live.journal.ongoing] == [("alert", "a", "co2")]
    assert live.frame().query("alert").index.tolist() == [("co2", "a")]
    assert live.send("a", (20.0, 600.0), FIRST + 10) == "duplicate"
    assert live.send("a", (20.5, 1100.0), packet=7, redelivered=True) == "duplicate"
    assert live.send("a", (20.5, 500.0)) == "fresh"
    live.next()
    assert export_history(version_2, what="events")["ended"].notna().tolist() == [True, True]


def test_a_store_gives_the_record(version_2):
    record = read_store(version_2)
    assert {name: own.quantity.unit for name, own in record.readings.items()} == {
        "temperature": "°C",
        "co2": "ppm",
    }
    of_b = record.of("temperature").query("id == 'b'")
    assert [time.timestamp() - FIRST for time in of_b["time"]] == [10, 910, 86_400]
    assert of_b["value"].tolist() == [21, 21.5, 99]
    assert of_b["quality"].tolist() == [Quality.GOOD, Quality.GOOD, Quality.BAD]
    assert record.rounds("15min")["co2"].frame["a"].dropna().tolist() == [600, 1100]
