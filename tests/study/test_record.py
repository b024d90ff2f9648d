"""What a study says of limits: in files, and in a live store between two dates."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, run_study, write_study
from motewise.files.live_store import migrate
from motewise.study.advice import advise

TIMES = pd.date_range("2025-03-03", periods=120, freq="h", tz="UTC")
LIMITS = {"a": (2, 8), "b": (2, 8)}


def fridges():
    values = 5 + np.random.default_rng(2).normal(0, 0.3, (len(TIMES), 3))
    return pd.DataFrame(values.round(2), TIMES, list("abc"))


def test_a_sensor_that_died_is_not_said_to_be_outside_now_or_safe():
    readings = fridges()
    readings.iloc[40, 0], readings.iloc[41:, 0], readings.iloc[60:, 1] = 11.9, np.nan, np.nan
    study = run_study(readings=readings, limits=LIMITS)
    said = " ".join(map(str, advise(study)))
    assert "ended the record outside" not in said
    assert "No good reading came in the last 3.3 days" in said
    assert "b has sent nothing since" in said
    assert study.watched.sensors["state"].tolist() == ["outside", "unknown"]


def test_an_excursion_across_a_gap_is_not_said_to_have_been_seen_whole():
    readings = fridges()
    readings.iloc[40:43, 0] = 11.9, 12.2, 12
    assert "gap" not in advise(run_study(readings=readings, limits=LIMITS))[0].text
    readings.iloc[43:55, 0] = np.nan
    assert "with a gap" in advise(run_study(readings=readings, limits=LIMITS))[0].text


def test_a_warm_room_is_one_story_and_an_unused_limit_is_on_the_page(tmp_path):
    readings = fridges()
    readings.iloc[80:, 0] += 9
    study = run_study(readings=readings, limits=LIMITS | {"gone": (2, 8)})
    assert study.audit.serious.empty
    assert advise(study)[0].action == "Go and check a now."
    assert "The limit for &#39;gone&#39; is unused" in write_study(study, tmp_path).read_text()
    with pytest.raises(InputError, match="'gone', but no sensor"):
        run_study(readings=readings, limits={"gone": (2, 8)})


def test_a_store_and_dates_give_the_inspectors_record(cli, tmp_path):
    readings, at = fridges(), [time.timestamp() for time in TIMES]
    readings.iloc[[5, 30, 31, 50], 0] = 20, 10, 12, 9
    limits = [
        {"id": name, "quantity": "temperature", "alert_low": 2, "alert_high": 8, "silence": 7200}
        for name in ("a", "never heard")
    ]
    with closing(sqlite3.connect(tmp_path / "live.sqlite")) as db:
        migrate(db, 0)
        db.execute("INSERT INTO quantities VALUES (1, 'temperature', '°C')")
        db.execute("INSERT INTO facts VALUES ('limits', ?)", [json.dumps(limits)])
        db.executemany("INSERT INTO sensors (key, id) VALUES (?, ?)", enumerate(readings))
        db.executemany(
            "INSERT INTO readings (sensor, time, value, status, stamp) "
            "VALUES (?, ?, ?, 'fresh', 0)",
            [(key, at[row], value) for (row, key), value in np.ndenumerate(readings)],
        )
        db.executemany(
            'INSERT INTO events (kind, id, quantity, began, ended, worst, "limit", text, '
            "acknowledged_by) VALUES ('alert', ?, 'temperature', ?, ?, ?, ?, '', ?)",
            [("a", at[30], at[32], 12, 8, "Ada"), ("c", at[60], at[61], 5.9, 5.5, "Bo")],
        )
        db.commit()
    cli("study", "--readings", "live.sqlite", "--from", "2025-03-04", "--to", "2025-03-05")
    crossed, watched = (
        pd.read_csv(tmp_path / f"motewise-study/{name}.csv").fillna({"acknowledged_by": ""})
        for name in ("limits_crossed", "watched")
    )
    assert crossed[["id", "worst", "acknowledged_by"]].to_numpy().tolist() == [
        ["a", 12, "Ada"],
        ["a", 9, ""],
        ["c", 5.9, "Bo"],
    ]
    days = readings["a"]["2025-03-04":"2025-03-05"]
    own, unheard = watched.itertuples()
    expected = days.min(), 12, days.mean(), 3, 0
    found = own.least, own.greatest, own.mean, own.hours_outside, own.hours_unknown
    assert found == pytest.approx(expected, abs=1e-3)
    assert (unheard.state, round(unheard.hours_unknown)) == ("unknown", 48)
    assert 'end = "2025-03-05"' in (tmp_path / "motewise-study/as-run.toml").read_text()
    assert "it runs from" in cli("study", "--readings", "live.sqlite", "--from", "2026-01-01").err


@pytest.mark.parametrize("frozen", [["a"], list("abc")])
def test_a_frozen_sensor_or_network_is_unknown_and_an_outage_leads(frozen):
    readings = fridges()
    readings.loc[TIMES[70] :, frozen] = readings.loc[TIMES[70], frozen].to_numpy()
    study = run_study(readings=readings, limits=LIMITS)
    own = study.watched.sensors.iloc[0]
    assert (own["state"], own["hours_unknown"]) == ("unknown", pytest.approx(48, abs=2))
    assert ("network was out" in advise(study)[0].title) == (len(frozen) > 1)


def test_a_devices_limit_holds_for_each_of_its_probes():
    readings = fridges().set_axis(["temperature_1", "temperature_2", "humidity"], axis=1)
    readings.iloc[50, 1] = 12
    rows = readings.assign(id="fridge").reset_index(names="time")
    study = run_study(readings=rows, limits={"temperature": {"fridge": (2, 8)}})
    assert study.watched.sensors["state"].tolist() == ["inside", "inside"]
    assert study.excursions[["id", "worst"]].to_numpy().tolist() == [["fridge 2", 12]]
