"""Loggers', historians' and dashboards' exports, and tables of several quantities."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from motewise import InputError, ReadOptions, read_quantities, read_readings
from motewise.files.readings import read_record, read_rounds
from motewise.readings.rounds import Rounds

SENSORS = pd.DataFrame({"id": ["hall", "lab"]})
TIMES = pd.date_range("2023-11-20 09:00", periods=4, freq="15min")
VALUES = np.array([[4.5, 21.0], [5.0, 21.5], [5.5, 22.0], [6.0, 22.5]])


def wide(header, row):
    rows = (
        row.format(n=n, t=t, a=a, b=b)
        for n, (t, (a, b)) in enumerate(zip(TIMES, VALUES, strict=True))
    )
    return "\n".join([header, *rows])


def rounds_of(source):
    (rounds,) = read_rounds(None, source)[1].values()
    return rounds


def long(header, row, ids=("hall", "lab")):
    lines = [header]
    for name, values in zip(ids, VALUES.T, strict=True):
        for t, v in zip(TIMES, values, strict=True):
            lines.append(row.format(id=name, t=t, v=v, ns=t.value))
    return "\n".join(lines)


FLUX = "#datatype,string,long,dateTime,double,string,string,string\n#default,_result,,,,,,\n"
EXPORTS = {
    "campbell": wide(
        '"TOA5","Station","CR6","9","OS","CPU:x.CR6","77"\n"TIMESTAMP","RECORD","BattV","PTemp_C",'
        '"hall","lab"\n"TS","RN","Volts","Deg C","Deg C","Deg C"\n"","","Min","Smp","Avg","Avg"',
        '"{t}",{n},12.6,19.1,{a},{b}',
    ),
    "hobo": wide(
        '"Plot Title: x"\n"#","Date Time, GMT+00:00","Temp, °C (LGR S/N: 1, SEN S/N: 1, LBL: hall)"'
        ',"Temp, °C (LGR S/N: 1, SEN S/N: 2, LBL: lab)","Stopped (LGR S/N: 1)"',
        "{n},{t:%m/%d/%y %I:%M:%S %p},{a},{b},",
    ),
    "thingspeak": wide("created_at,entry_id,hall,lab,latitude,status", "{t} UTC,{n},{a},{b},,"),
    "counter": wide("No.,time,hall,lab,Battery", "{n},{t},{a},{b},3.1"),
    "flux": long(
        FLUX + ",result,table,_time,_value,_field,_measurement,room",
        ",,0,{t:%Y-%m-%dT%H:%M:%SZ},{v},temp,air,{id}",
    ),
    "influxql": long("name,tags,time,mean", 'air,"plant=7,room={id}",{ns},{v}'),
    "influxql, tags that vary together": long(
        "name,tags,time,mean", 'air,"a={id}2,b={id}",{ns},{v}'
    ),
    "influxql, a constant site": long("name,tags,time,mean", 'air,"site=x,room={id}",{ns},{v}'),
    "influxql, a tag as a column": long("name,time,room,value", "air,{ns},{id},{v}"),
    "influxql, reordered": long("Time,Tags,Mean,Name", "{ns},room={id},{v},air"),
    "unbreakable spaces": wide("time,hall,lab", "{t:%F\u00a0%I:%M\u202f%p},{a},{b}"),
    "influxql, wide": wide("name,time,hall,lab", "air,{t.value},{a},{b}"),
    "influxql, no tags": long("name,tags,time,value", "{id},,{ns},{v}"),
    "campbell, averages": wide(
        '"TOACI1","Site","T"\n"TMSTAMP","RECNBR","hall_Avg","lab_Avg"', '"{t}",{n},{a},{b}'
    ),
    "hobo, dates apart": wide(
        '"#","Date","Time, GMT+00:00","hall","lab","Button"', "{n},{t:%m/%d/%y},{t:%X},{a},{b},"
    ),
    "grafana, metrics": long("Time,Metric,Value", "{t},{id},{v}"),
    "grafana": long("sep=;\nSeries;Time;Value", '"{id}";"{t}";{v}'),
    "home assistant": long("entity_id,state,last_changed", "sensor.{id},{v},{t}")
    + "\nlight.hall,on,2023-11-20 09:00:00",
}


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_exports_give_the_clean_result(saved, text):
    readings = read_readings(saved(text), SENSORS)
    assert list(readings.index.tz_localize(None)) == list(TIMES)
    np.testing.assert_array_equal(readings, VALUES)


@pytest.mark.parametrize(
    ("title", "good", "bad"),
    [
        ("Good", "True", "False"),
        ("IsValid", "1", "0"),
        ("Quality", "Good", "Bad_NoCommunication"),
        ("Quality", "192", "0"),
        ("Quality", "216", "24"),
        ("dataintegrity", "192", "-2147483132"),
        ("dataintegrity", "200", "257"),
        ("quality", "0", "516"),
        ("StatusCode", "0", "2150694912"),
        ("Status", "0x00000000", "0x80310000"),
        ("Status", "OK", "I/O Timeout"),
        ("Qualität", "Gut", "Schlecht"),
        ("Quality", "100", "0"),
        ("Quality", "192.0", "8.0"),
        ("Quality,OPCQuality", "0,192", "1,24"),
        ("Good,Questionable", "True,False", "True,True"),
    ],
)
def test_rows_of_bad_quality_are_no_readings(saved, title, good, bad):
    text = long(f"tag,time,value,{title}", f"{{id}},{{t}},{{v}},{good}")
    readings = read_readings(saved(text.replace(f"5.0,{good}", f"0,{bad}")))
    np.testing.assert_array_equal(readings, np.where(VALUES == 5, np.nan, VALUES))


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("time,a (°C),b [deg F]\n2024-01-01,20,68", "°C", [20, 20]),
        ("time,a (°C),b (K)\n2024-01-01,20,293.15", "°C", [20, 20]),
        ("time,a\uff08℃\uff09,b\uff08℉\uff09\n2024-01-01,20,68", "°C", [20, 20]),
        ("time,a_C,b_F\n2024-01-01,20,68", "°C", [20, 20]),
        ("time,a in ºC,b in ºF\n2024-01-01,20,68", "°C", [20, 20]),
        ("time,id,value\n2024-01-01,a,20 °C\n2024-01-01,b,68 °F", "°C", [20, 20]),
        ("time,a,b\n,K,Deg C\n2024-01-01,300,26.85", "K", [300, 300]),
        ("time,a,b\n2024-01-01,900 Pa,1.2kPa", "Pa", [900, 1200]),
        ("time,id,value,unit\n2024-01-01,a,9,mbar\n2024-01-01,b,1,bar", "mbar", [9, 1000]),
        ("time,id,value,unit\n2024-01-01,a,10,°C\n2024-01-02,a,212,°F", "°C", [10, 100]),
    ],
)
def test_two_units_become_one(saved, text, unit, expected):
    rounds = rounds_of(saved(text))
    assert rounds.quantity.unit == unit
    assert rounds.frame.to_numpy().ravel() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cell", "zone", "utc"),
    [
        ("2024-05-13 08:00 CST", "Asia/Shanghai", "00:00"),
        ("2024-05-13 08:00 CDT", "America/Chicago", "13:00"),
        ("2024-05-13 08:00 IST", "Asia/Kolkata", "02:30"),
        ("2024-05-13 08:00 IST", "Europe/Dublin", "07:00"),
    ],
)
def test_the_named_zone_says_what_an_abbreviation_means(saved, cell, zone, utc):
    readings = read_readings(saved(f"time,a\n{cell},1"), read=ReadOptions(timezone=zone))
    assert readings.index[0] == pd.Timestamp(f"2024-05-13 {utc}Z")


@pytest.mark.parametrize(
    "row", ["2063-11-20 09:15:00,5,21.5", "1970-01-01 00:00:00,5,21.5", "{},21.5"]
)
def test_a_broken_row_is_left_out_with_a_note(saved, notes, row):
    lines = wide("time,hall,lab", "{t},{a},{b}").splitlines()
    lines[2] = row.format(TIMES[1])
    np.testing.assert_array_equal(read_readings(saved("\n".join(lines))), VALUES[[0, 2, 3]])
    assert "left out" in notes.text


def test_a_writer_that_trims_empty_ends_is_believed(saved):
    text = "time,a,b\n2024-01-01,1,2\n2024-01-02,,3\n2024-01-03,4\n"
    assert len(read_readings(saved(text))) == 2  # one short row shows no habit
    readings = read_readings(saved(text + "2024-01-04,5\n"))
    np.testing.assert_array_equal(readings, [[1, 2], [np.nan, 3], [4, np.nan], [5, np.nan]])


@pytest.mark.parametrize("header", ["time,a,b", "time,a,b,"])
def test_a_short_row_among_rows_that_end_in_a_separator(saved, header):
    rows = "2024-01-01,1,2,\n2024-01-02,3,\n2024-01-03,4,5\n2024-01-04,6,7,\n2024-01-05,8,9,"
    readings = read_readings(saved(f"{header}\n{rows}"))
    np.testing.assert_array_equal(readings, [[1, 2], [4, 5], [6, 7], [8, 9]])


def test_only_a_counter_is_taken_for_one(saved):
    text = wide("Anz.,time,Scan,hall,lab", "{n},{t},{n},{n},{b}")
    assert read_readings(saved(text)).columns.tolist() == ["hall", "lab"]


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(
    "cells", ["87;1\n2024-01-02;1,013;2", "998;1\n2024-01-02;10,130;2", "1,013;998"]
)
def test_thousands_are_not_taken_for_decimals(saved, cells):
    with pytest.raises(InputError, match="--decimal"):
        read_readings(saved(f"time;a;b\n2024-01-01;{cells}"))


def test_a_reset_clock_among_unix_times(saved):
    text = wide("time,hall,lab", "{t.value},{a},{b}").replace(str(TIMES[1].value), "0")
    np.testing.assert_array_equal(read_readings(saved(text)), VALUES[[0, 2, 3]])


def test_measurements_beside_a_tag_are_quantities(saved):
    rows = ["co2,room=a,2024-01-01,600", "noise,room=a,2024-01-01,40"]
    readings = read_readings(saved("\n".join(["name,tags,time,value", *rows])))
    assert readings.iloc[0].to_dict() == {("co2", "a"): 600, ("noise", "a"): 40}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,hall,hall_quality,lab,lab.Status", "{t},{a},Good,{b},OK"),
        ("time,hall (°C),hall Quality,lab (°C)", "{t},{a},192,{b}"),
    ],
)
def test_a_wide_table_may_mark_each_sensor(saved, header, row):
    text = wide(header, row).replace("5.0,Good", "0,Bad").replace("5.0,192", "0,24")
    np.testing.assert_array_equal(read_readings(saved(text)), np.where(VALUES == 5, np.nan, VALUES))


SEVERAL = {
    "a column each": "time,id,temperature,co2,rssi\n2024-01-01,hall,1,2,-70\n2024-01-01,lab,3,4,-9",
    "a row each": "time,id,quantity,value\n2024-01-01,hall,temperature,1\n2024-01-01,hall,co2,2\n"
    "2024-01-01,lab,co2,4\n2024-01-01,lab,temperature,3",
    "wide": "time,hall Temp (°C),hall.CO2,lab_temperature,lab_co2\n2024-01-01,1,2,3,4",
}


@pytest.mark.parametrize("text", SEVERAL.values(), ids=SEVERAL)
@pytest.mark.parametrize("sensors", [None, SENSORS])
def test_several_quantities(saved, text, sensors):
    path = saved(text)
    readings = read_readings(path, sensors)
    assert readings.iloc[0].to_dict() == {
        ("temperature", "hall"): 1,
        ("temperature", "lab"): 3,
        ("co2", "hall"): 2,
        ("co2", "lab"): 4,
    }
    record = read_record(path, sensors)
    for again in (readings, read_quantities(path, sensors), record, record.rounds()):
        assert_frame_equal(read_readings(again, sensors), readings)
    for again in (record, record.rounds()):
        for name, rounds in read_rounds(sensors, again)[1].items():
            assert rounds.quantity == record.readings[name].quantity
    alone = read_readings(path, sensors, ReadOptions(quantity="CO2"))
    assert_frame_equal(alone, readings["co2"], check_names=False)
    with pytest.raises(InputError, match="did you mean 'co2'"):
        read_readings(path, sensors, ReadOptions(quantity="co"))


def test_units_of_different_things_are_never_merged_and_rooms_keep_their_names(saved):
    mixed = read_quantities(saved("time,a (°C),b (ppm)\n2024-01-01,20,400"))
    assert [frame.iloc[0].dropna().to_dict() for frame in mixed.values()] == [{"a": 20}, {"b": 400}]
    rooms = read_readings(saved("time,light_well,power_room,Hall (C)\n2024-01-01,1,2,3"))
    assert rooms.columns.tolist() == ["light_well", "power_room", "Hall (C)"]


def walk(seed):
    steps = np.random.default_rng(seed).normal(0, 0.1, (600, 5))
    return pd.DataFrame(steps.cumsum(axis=0), pd.date_range("2024", periods=600, freq="10min"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("heartbeat", [12, 10**6])
def test_a_log_of_changes_is_told_from_gaps_at_random(seed, heartbeat):
    truth = walk(seed)
    log, last, age = truth * np.nan, np.full(5, np.inf), np.zeros(5)
    for at, row in enumerate(truth.to_numpy()):
        sends = (abs(row - last) >= 0.25) | (age >= heartbeat)
        last, age = np.where(sends, row, last), np.where(sends, 1, age + 1)
        log.iloc[at] = np.where(sends, row, np.nan)
    rows = log.stack().dropna().rename_axis(["time", "id"]).rename("value").reset_index()
    rounds = rounds_of(rows)
    assert rounds.on_change and rounds.times.freq == "10min"
    assert np.nanmax(abs(rounds.held().to_numpy() - truth.to_numpy()[: len(rounds.frame)])) < 0.25
    assert rounds_of(read_readings(rows)).on_change
    assert rounds_of(read_readings(truth).where(log.notna().to_numpy())).on_change
    assert not rounds_of(rounds_of(Rounds(log))).on_change
    lost = truth.where(np.random.default_rng(seed).random(truth.shape) < 0.2)
    for frame in (lost, lost.round(1), truth):
        assert not rounds_of(frame).on_change


def test_a_value_is_not_held_through_an_outage(saved):
    states = {0: "20", 1: "21", 3: "unavailable", 5: "22"}
    rows = [f"sensor.a,{state},2024-01-01T0{hour}:00:00Z" for hour, state in states.items()]
    rounds = rounds_of(saved("\n".join(["entity_id,state,last_changed", *rows])))
    np.testing.assert_array_equal(rounds.held()["sensor.a"], [20, 21, 21, np.nan, np.nan, 22])


@pytest.mark.parametrize("code", [85, -127, 65535])
def test_an_error_code_is_never_averaged(code):
    clean = (20 + walk(0)).round(2)
    sent = clean.copy()
    sent.iloc[7, 0] = sent.iloc[12:18, 1] = code
    hourly, expected = ReadOptions(step="1h"), clean.mask(sent == code).resample("h").mean()
    np.testing.assert_allclose(read_readings(sent, read=hourly), expected.fillna(code))
    assert read_quantities(sent, read=hourly, keep_codes=True)["value"].iloc[1, 0] == code
