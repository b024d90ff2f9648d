"""Limits in files and in the center: every reading counts, and no limit is dropped."""

import numpy as np
import pandas as pd
import pytest

from motewise import FusionCenter, InputError, Quantity, Record, Rounds, read_sensors
from motewise.sensing.limits.excursions import watch_history
from motewise.sensing.limits.table import limits_of, unused_limits, with_limits

CELSIUS = Quantity("temperature", "°C")
TIMES = pd.date_range("2025-01-06", periods=140, freq="10min")


def fridges(level=5.0, noise=0.2):
    values = level + np.random.default_rng(4).normal(0, noise, (len(TIMES), 3))
    return pd.DataFrame(values.round(2), TIMES, list("abc"))


def alerts_of_a(readings, history=80, **columns):
    sensors = pd.DataFrame({"id": list("abc"), "alert_high": 8} | columns)
    center, rows = FusionCenter(sensors, readings[:history]), []
    for time, row in readings[history:].iterrows():
        center.tell(time, row.dropna())
        rows.append(center.alerts().loc["a"])
    return pd.DataFrame(rows, readings.index[history:])


def test_only_a_reading_inside_ends_an_alert():
    readings = fridges()
    readings.iloc[90, 0], readings.iloc[91:130, 0], readings.iloc[110, 0] = 12, np.nan, -127
    alerts = alerts_of_a(readings)
    assert alerts.index[alerts["active"]].equals(TIMES[90:130])
    assert {*alerts["state"][TIMES[90] : TIMES[129]]} == {"outside"}


@pytest.mark.parametrize("failure", [np.nan, -127, 5.31])
def test_a_silent_coded_or_stuck_sensor_is_unknown(failure):
    readings = fridges()
    readings.iloc[90:, 0] = failure
    assert alerts_of_a(readings)["state"].iloc[[5, -1]].tolist() == ["inside", "unknown"]


def test_a_sensor_that_never_moved_while_the_others_did_is_unknown():
    readings = fridges().add(np.sin(np.arange(len(TIMES)) / 4), axis=0).assign(a=5.31)
    assert alerts_of_a(readings, 135)["state"].iloc[-1] == "unknown"


def test_hovering_gives_few_alerts_and_a_delay_waits_out_doors():
    def count(alerts):
        return (np.diff(alerts["active"].to_numpy(int), prepend=0) > 0).sum()

    assert 1 <= count(alerts_of_a(fridges(7.95))) <= 3
    doors = fridges()
    doors.iloc[[85, 86, 100, 101, *range(120, 130)], 0] = 11 + np.arange(14) / 10
    assert count(alerts_of_a(doors)) == 3
    waited = alerts_of_a(doors, alert_delay="30min")
    assert waited.index[waited["active"]].equals(TIMES[123:130])


@pytest.mark.parametrize(("limit", "noise"), [(8, 0.6), (0.5, 0.1), (-18, 1.5), (0, 0.8)])
def test_hovering_gives_few_excursions_at_any_limit_and_noise(limit, noise):
    sensors = pd.DataFrame({"id": list("abc"), "alert_high": limit})
    readings = fridges(limit, noise)
    crossed = watch_history(sensors, {"value": Rounds(readings)}).excursions
    crossings = ((readings > limit) & (readings.shift() <= limit)).sum(axis=None)
    assert 3 <= len(crossed) <= crossings / 5


def test_daily_peaks_stay_apart_however_many():
    readings = pd.DataFrame({"a": np.tile([6.5] * 10 + [9.0] * 4, 10)}, TIMES)
    sensors = pd.DataFrame({"id": ["a"], "alert_high": 8})
    assert len(watch_history(sensors, {"value": Rounds(readings)}).excursions) == 10


def test_no_estimate_warns_merely_because_little_is_known_yet():
    center = FusionCenter(pd.DataFrame({"id": list("abc"), "alert_low": 2, "alert_high": 8}))
    for time, row in fridges()[:12].iterrows():
        center.tell(time, row[center.ask(time, 1)])
        assert not center.alerts()["active"].any()


def test_a_network_that_freezes_as_one_is_unknown():
    readings = fridges()
    readings.iloc[90:] = readings.iloc[90]
    assert alerts_of_a(readings)["state"].iloc[[5, -1]].tolist() == ["inside", "unknown"]


def test_no_estimate_warns_of_a_sensor_that_was_never_read():
    readings = fridges(20).assign(a=np.nan)
    alerts = alerts_of_a(readings[:90])
    assert (alerts["active"].any(), {*alerts["state"]}) == (False, {"unknown"})


@pytest.mark.parametrize("apart", ["0s", "1ns", "1ms", "2s"])
def test_readings_may_be_told_however_close(apart):
    center, time = FusionCenter(None, fridges(), limits={"a": (2, 8)}), TIMES[-1]
    states = []
    for value in (5.1, 13, 5.2):
        center.tell(time := time + pd.Timedelta(apart), {"a": value})
        states += [center.alerts().loc["a", "state"]]
    assert states == ["inside", "outside", "inside"]
    assert center.alerts().loc["b", "state"] == "inside"
    assert np.isfinite(center.estimate()).all(axis=None)


def test_a_file_is_judged_between_its_rounds_and_each_excursion_keeps_its_worst():
    minutes = pd.date_range("2025", periods=600, freq="min")
    values = np.full(600, 4.0)
    values[100:112], values[400:405], values[500:560] = 14, 9, np.nan
    heard = np.isfinite(values)
    record = Record.from_arrays(
        minutes[heard], "a", values[heard], CELSIUS.name, 0, dict([CELSIUS[:2]])
    )
    watched = watch_history(pd.DataFrame({"id": ["a"], "alert_high": 8}), record.rounds("1h"))
    assert watched.excursions[["start", "end", "worst"]].to_numpy().tolist() == [
        [minutes[100], minutes[112], 14],
        [minutes[400], minutes[405], 9],
    ]
    (row,) = watched.sensors.itertuples()
    assert (60 * row.hours_outside, 60 * row.hours_unknown) == pytest.approx((17, 58))
    kelvin = values[heard] + 273.15
    assert row.mean_kinetic == pytest.approx(
        -1e4 / np.log(np.exp(-1e4 / kelvin).mean()) - 273.15, abs=0.01
    )


@pytest.mark.parametrize(
    "text",
    [
        "id,alert_high (°F)\na,50",
        "id,alert_high\na,50 °F",
        "id;Max Temp [F]\na;50",
        "id,temperature_alert_high\na,10",
        "id,high_limit\na,10",
        "id,AlarmHigh\na,283.15 K",
        "id,max\na,10",
    ],
)
def test_a_limit_is_used_however_it_is_written(tmp_path, text):
    (path := tmp_path / "limits.csv").write_text(text + "\n")
    for table in (read_sensors(path), with_limits(pd.DataFrame({"id": ["a"]}), path)):
        assert limits_of(table, CELSIUS)[1] == pytest.approx([10])


def test_a_limit_that_cannot_be_used_is_named():
    sensors = pd.DataFrame({"id": ["a"], "threshold": 8.0, "alert_high_co2": 900.0})
    rows = pd.DataFrame({"id": ["gone"], "alert_high": 8, "alert_lwo": 2})
    said = " ".join(unused_limits(sensors, rows, ["temperature"]))
    assert all(
        name in said for name in ("'gone'", "'alert_lwo'", "'threshold'", "'alert_high_co2'")
    )
    with pytest.raises(InputError, match="spreadsheet's error"):
        read_sensors(pd.DataFrame({"id": ["a", "b"], "alert_high": ["8", "#REF!"]}))
    with pytest.raises(InputError, match="is in hPa, but temperature is in °C"):
        limits_of(read_sensors(pd.DataFrame({"id": ["a"], "alert_high": "8 hPa"})), CELSIUS)


def test_a_limit_follows_a_sensors_other_names_and_its_own_name_wins():
    sensors, aliases = pd.DataFrame({"id": ["new", "b"]}), {"old": "new", "0x01": "b"}
    limits = pd.DataFrame({"id": ["b", "old", "0x01"], "alert_high": [5, 8, 9]})
    _, high = limits_of(with_limits(sensors, limits, aliases=aliases), CELSIUS)
    assert high.tolist() == [8, 5]
    assert unused_limits(sensors, limits, ["temperature"], aliases=aliases) == []


@pytest.mark.parametrize(
    ("title", "cell", "named"),
    [
        *((title, "8", True) for title in ["Tmax", "UCL", "HiHi", "maxAllowed", "upper_bound"]),
        ("range", "2-8", True),
        ("alarm", "> 8", True),
        *((title, "8", False) for title in ["min_interval", "period (min)", "lot", "terminal"]),
        ("alarm_contact", "Ada", False),
    ],
)
def test_a_column_that_only_looks_like_a_limit_is_named(title, cell, named):
    sensors = read_sensors(pd.DataFrame({"id": ["a"], title: cell}))
    assert (repr(title) in " ".join(unused_limits(sensors, None, ["temperature"]))) == named


def test_a_limit_in_fahrenheit_is_not_out_of_reach_of_readings_with_no_unit():
    sensors = read_sensors(pd.DataFrame({"id": ["a"], "alert_high": "50 °F"}))
    assert limits_of(sensors, Quantity())[1] == pytest.approx([10])


def test_two_rows_may_not_disagree_about_a_limit():
    rows = pd.DataFrame({"id": list("aaa"), "alert_high": [8, 8, 20]})
    assert with_limits(pd.DataFrame({"id": ["a"]}), rows[:2])["alert_high"].tolist() == [8]
    with pytest.raises(InputError, match="'a' has another alert_high"):
        with_limits(pd.DataFrame({"id": ["a"]}), rows)
