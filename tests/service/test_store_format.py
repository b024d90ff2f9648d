"""A store that an earlier release wrote."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise.service.broker.link import Message
from motewise.service.gateways.messages import Gateway
from motewise.service.history import export_history, stored_rounds
from motewise.service.rounds.clock import WallClock
from motewise.service.rounds.rounds import Rounds
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Store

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


def test_a_service_goes_on_from_version_1(version_1):
    sensors = pd.DataFrame({"id": IDS, "x": [0, 10, 0], "y": [0, 0, 10]})
    settings = ServeSettings.parse({})
    gateway = Gateway(settings.gateway, IDS)

    def send(name, text, **delivery):
        message = Message(gateway.reading_topics[name], text.encode(), FIRST + 910, **delivery)
        (reading,) = rounds.take([(message, gateway.decode(message.topic, message.payload))], 1)
        return reading.status

    with closing(Store(version_1, sensors, {"clock": "real", "field": "value"})) as store:
        rounds = Rounds(sensors, pd.DataFrame(), store, WallClock(STEP), settings)
        assert store.client_id == "motewisedc3deff6155a98"
        assert (rounds.current.time, rounds.current.length) == (FIRST + STEP, STEP)
        assert (rounds.totals.rounds, rounds.totals.polls) == (1, 3)
        assert [name for name in IDS if rounds.devices[name].waiting] == ["b"]
        assert send("a", f'{{"value": 20, "time": {FIRST + 1}}}') == "duplicate"
        assert send("b", '{"value": 21, "message_id": "m1"}') == "duplicate"
        assert send("a", "20.5", packet=7, redelivered=True) == "duplicate"
        assert send("b", "21.5") == "fresh"
    history = stored_rounds(version_1, IDS, FIRST + 2 * STEP, 10)
    np.testing.assert_array_equal(history, [[20, 21, 22], [20.5, 21.5, np.nan]])
