"""A store that an earlier release wrote."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise._runtime.errors import InputError
from motewise.service.history import export_history

FIRST, STEP = 1_741_003_200, 900
IDS = ["a", "b", "küche/2"]


@pytest.fixture
def version_1(tmp_path):
    path = tmp_path / "store.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(Path(__file__).with_name("store_v1.sql").read_text(encoding="utf-8"))
    return path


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
    assert live.store.db.execute("PRAGMA user_version").fetchone() == (2,)


def test_version_1_keeps_its_rounds(version_1, rig):
    sensors, times = pd.DataFrame({"id": IDS}), pd.to_datetime([FIRST], unit="s")
    live = rig(sensors=sensors, readings=pd.DataFrame(0.0, times, IDS), history=0, row=1)
    np.testing.assert_array_equal(live.stored(), [[20, 21, 22], [20.5, np.nan, np.nan]])


def test_an_export_does_not_migrate(version_1):
    before = version_1.read_bytes()
    export_history(version_1)
    with pytest.raises(InputError, match="kept no events"):
        export_history(version_1, what="events")
    assert version_1.read_bytes() == before
