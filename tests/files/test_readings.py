import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from motewise._runtime.errors import InputError
from motewise.files.formats import delimited
from motewise.files.options import ReadOptions
from motewise.files.readings import read_readings, read_record


def history(times, ids=("001", "b")):
    values = np.arange(len(times) * len(ids)).reshape(-1, len(ids)) + 0.5
    return pd.DataFrame(values, pd.DatetimeIndex(times, name="time"), list(ids))


def assert_same(found, expected):
    found, expected = (frame.set_axis(frame.index.as_unit("us")) for frame in (found, expected))
    assert_frame_equal(found, expected, check_freq=False)


def long_form(frame):
    return frame.reset_index().melt("time", var_name="id").sort_values("time", kind="stable")


def placed(*ids):
    return pd.DataFrame({"id": ids, "x": 0.0, "y": 0.0})


CLEAN = history(["2024-01-31 23:30", "2024-02-01 00:00"])
CLEAN.iloc[1, 0] = np.nan
SPELLINGS = {
    "clean": "time,001,b\n2024-01-31T23:30:00,0.5,1.5\n2024-02-01T00:00:00,,3.5\n",
    "long": "Value,Tag,Timestamp\n0.5,001,2024-01-31 23:30\n3.5,b,2024-02-01\n"
    "1.5,b,2024-01-31 23:30",
    "named values": "time,sensor,temp\n2024/01/31 23:30,001,.5\n2024/1/31 23:30,b,1.5\n"
    "2024/2/1 0:00,b,3.5",
    "german": "Bericht\n\nDatum;Uhrzeit;001;b\n;;°C;°C\n31.01.24;23:30;0,5;1,5\n"
    "31.01.24;24:00;-;3,5",
    "american": "When\t001\tb\n2/1/2024 12:00:00 AM\t#N/A\t3.5\n1/31/2024 11:30:00 PM\t0.5\t1.5\n",
    "pi": "Start:,31-Jan-24\n,001,b\n31-Jan-24 23:30:00,0.5,1.5\n"
    "01-Feb-24 00:00:00,I/O Timeout,3.5",
    "pairs": "001 Time;001 ValueY;b Time;b ValueY\n31.01.2024 23:30;0,5;31.01.2024 23:30;1,5\n"
    ";;01.02.2024 00:00;3,5\n",
    "spaces": "time  001  b\n2024-01-31 23:30  0.5  1.5\n2024-02-01 00:00   mq  3.5\n",
    "one space": 'time 001 b\n"2024-01-31 23:30" 0.5 1.5\n"2024-02-01 00:00"  3.5\n',
    "serial": "time,001,b\n45322.979167,0.5,1.5\n45323,-9999,3.5\n",
    "digits": "date,001,b\n202401312330,0.5,1.5\n202402010000,inf,3.5\n",
    "parts": "year,month,day,hour,minute,001,b\n2024,1,31,23,30,0.5,1.5\n2024,2,1,0,0,NA,3.5\n",
    "hours": "date,hour,001,b\n2024-01-31,23.5,0.5,1.5\n2024-02-01,0,,3.5\n",
    "row numbers": "id,time,001,b,note\n1,2024-01-31 23:30,0.5,1.5,hi\n2,2024-02-01 00:00,,3.5,\n",
    "words": 'time,001,b\n"Wednesday, January 31, 2024 11:30 PM",0.5,1.5\n1 Feb 2024,,3.5\n',
    "database": "id,time,sensor_id,value\n1,2024-01-31 23:30,001,0.5\n2,2024-01-31 23:30,b,1.5\n"
    "3,2024-02-01 00:00,b,3.5\n",
    "wrapped": '"Time\n(local)",001,b\n2024-01-31 23:30,0.5,1.5\n2024-02-01 00:00,,3.5\n',
    "quality": "time,id,value,quality\n2024-01-31 23:30,001,0.5,192\n2024-01-31 23:30,b,1.5,192\n"
    "2024-02-01 00:00,001,0,24\n2024-02-01 00:00,b,3.5,192\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_give_the_clean_result(saved, text, request):
    title = {"named values": "temp", "german": "temperature (°C)"}.get(request.node.callspec.id)
    assert_same(read_readings(saved(text)), CLEAN.rename_axis(columns=title))
    assert_same(read_readings(saved(text), placed("001", "b")), CLEAN.rename_axis(columns=title))


@pytest.mark.parametrize("frame", [CLEAN.reset_index(), long_form(CLEAN)], ids=["wide", "long"])
def test_workbooks_and_parquet(tmp_path, frame):
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert_same(read_readings(path), CLEAN)


def test_wincc_tag_log(saved):
    text = (
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\r\n'
        '"Kühler";"02/01/2024 10:00:00";1,234;1;45323416666,6667\r\n'
        '"b";"02/01/2024 10:00:00";999;0;45323416666,6667\r\n'
        '"$RT_OFF$";"02/01/2024 10:00:05";0;2;45323416724,537\r\n'
        '"$RT_COUNT$";4\r\n'
    )
    readings = read_readings(saved(text, encoding="cp1252"))
    expected = history(["2024-02-01 10:00"], ["Kühler", "b"]) * 0 + [1.234, np.nan]
    assert_same(readings, expected)


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M"])
def test_a_long_file_of_several_blocks(saved, spelling):
    frame = history(pd.date_range("2024", periods=900, freq="h"), [f"{n:03}" for n in range(100)])
    lines = long_form(frame % 7).to_csv(index=False, sep=";", date_format=spelling).splitlines()
    lines[50_000:50_000] = ["", "# restart", lines[0], lines[1].removesuffix(";0.5")]
    assert_same(read_readings(saved("\n".join([*lines, "Total;;7"]))), frame % 7)
    lines[80_000] += "x"
    with pytest.raises(InputError, match="line 80001"):
        read_readings(saved("\n".join(lines)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,a\n2024-01-01,1\n2024-01-02,abc\n", "line 3: 'abc' in column 'a'.*--missing"),
        ("time,a\n2024-01-01,1\n2024-01-02,<0.5\n", "'<0.5'"),
        ("time,a\n2024-01-01,ON\n2024-01-02,OFF\n", "'ON'"),
        ("time,a\n2024-01-01,1\n2024-02-30,2\n", "line 3: '2024-02-30'.*not a time"),
        ("time,a\n2024-01-01,1\n,2\n", "line 3"),
        ("time,a\n13/01/2024,1\n01/13/2024,2\n", "not a time"),
        ("time,a\n01/02/2024,1\n01/03/2024,2\n01/04/2024,3\n", "--date-order dmy or mdy"),
        ("time,a\n01/02/2024 10:00,1\n01/02/2024 11:00,2\n", "--date-order"),
        ("time,a\n10:00,1\n11:00,2\n", "no date"),
        ("time,a\n1,1\n2,2\n", r"time \(s\)"),
        ("time,a\n2024-01-01T10:00Z,1\n2024-01-01T11:00,2\n", "line 3.*no offset"),
        ("time,a,ghost\n2024-01-01,1,2\n", "no sensor is called 'ghost'"),
        ("time,id,value\n2024-01-01,ghost,2\n", "no sensor is called 'ghost'"),
        ("time,id,value\n2024-01-01,,2\n", "line 2: no id"),
        ("time,a,a\n2024-01-01,1,2\n", "duplicate column 'a'"),
        ("time,a,\n2024-01-01,1,2\n", "column 3 has numbers but no id"),
        ("time,unit,t\n2024-01-01,a,1\n2024-01-01,b,2\n", "--column id=unit"),
        ("2024-01-01,1\n2024-01-02,2\n", "no header"),
        ("time,a\n2024-01-01,\n", "every value is missing"),
        ("time,a\n2024-01-01,20 °C\n2024-01-02,68 °F\n", "line 3: '68 °F'"),
        ("time;a\n2024-01-01;998\n2024-01-02;1,013\n", "line 3: '1,013'.*--decimal"),
        ("time,a\n2024-01-01,998\n2024-01-02,1.013\n", "line 3: '1.013'.*--decimal"),
        ("time,a\n2024-01-01 08:00 CST,1\n", "several meanings.*--timezone"),
        ("time,a\n2024-01-01 08:00 IST,1\n", "several meanings"),
        ("a,b\n1,2\n", "--column time=NAME"),
    ],
)
def test_bad_files_are_refused_by_name(saved, text, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_readings(saved(text), placed("a", "b"))


@pytest.mark.parametrize("gap", ["", "No Data"])
def test_a_large_wide_file(saved, gap):
    frame = history(pd.date_range("2024", periods=3000, freq="h"), [f"{n:03}" for n in range(50)])
    frame.iloc[-9:, -1] = np.nan
    lines = frame.to_csv(na_rep=gap).splitlines()
    lines[-3:-2] = ["", lines[-3].rpartition(",")[0]]
    assert_same(read_readings(saved("\n".join(lines))), frame.drop(frame.index[-3]))


def large_long_file():
    frame = history(pd.date_range("2024", periods=700, freq="h"), [f"{n:03}" for n in range(60)])
    return frame, long_form(frame)


def test_line_breaks_in_the_cells_of_a_large_file(saved):
    frame, rows = large_long_file()
    rows.insert(0, "remark", "checked\nand found well")
    assert_same(read_readings(saved(rows.to_csv(index=False))), frame)


def test_a_large_file_names_the_line_of_a_bad_cell(saved):
    lines = large_long_file()[1].to_csv(index=False).splitlines()
    lines[300], lines[40_000] = "# a comment", lines[40_000] + "x"
    with pytest.raises(InputError, match="line 40001"):
        read_readings(saved("\n".join([*lines, "End of report"])))


def test_a_large_file_obeys_the_decimal_mark_that_is_given(saved):
    frame, rows = large_long_file()
    path = saved(rows.assign(value="1.013").to_csv(index=False))
    readings = read_readings(path, read=ReadOptions(decimal="comma"))
    assert_same(readings, frame * 0 + 1013)


@pytest.mark.usefixtures("any_size")
def test_the_result_may_be_changed_and_its_source_is_not(saved):
    frame = history(pd.date_range("2024", periods=3, freq="h"), ["a"])
    for source in (frame, saved(frame.to_csv())):
        readings = read_readings(source)
        readings.iloc[0, 0] = 7
    assert frame.iloc[0, 0] == 0.5


def test_too_many_rows(saved, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROWS", 1)
    with pytest.raises(InputError, match="more rows than the limit"):
        read_readings(saved(SPELLINGS["clean"]))


def test_columns_follow_the_sensors(saved, notes):
    readings = read_readings(
        saved("time,B (°C),1001\n2024-01-01,1,2\n"), placed("001001", "c", "b")
    )
    assert readings.iloc[0].to_dict() == pytest.approx(
        {"001001": 2, "c": np.nan, "b": 1}, nan_ok=True
    )
    assert "no readings for 'c'" in notes.text


def test_the_users_words_for_no_reading(saved):
    path = saved("time,a,b,c\n2024-01-01,kaputt,85,-999.5\n")
    assert read_readings(path, read=ReadOptions(missing=["Kaputt", "85"])).count().sum() == 1


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%m-%d-%y %I:%M %p"])
@pytest.mark.parametrize(("step", "rounds"), [("h", 50), ("D", 20), ("MS", 30)])
def test_spacing_tells_day_from_month(saved, spelling, step, rounds):
    frame = history(pd.date_range("2024-03-01", periods=rounds, freq=step))
    assert_same(read_readings(saved(frame.to_csv(date_format=spelling))), frame)


def test_date_order_option(saved):
    path = saved("time,a\n01/02/03,1\n")
    for order, date in [("dmy", "2003-02-01"), ("mdy", "2003-01-02"), ("ymd", "2001-02-03")]:
        assert read_readings(path, read=ReadOptions(date_order=order)).index[0] == pd.Timestamp(
            date
        )


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31T13:00:00+01:00", "31.01.2024 13:00 CET", "1706702400", "1706702400000"],
)
def test_offsets_give_an_instant(saved, cell):
    assert read_readings(saved(f"time,a\n{cell},1\n")).index[0] == pd.Timestamp("2024-01-31 12:00Z")


@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize(("step", "rounds"), [("30min", 100), ("D", 5)])
def test_daylight_saving(saved, start, step, rounds):
    frame = history(pd.date_range(start, periods=rounds, freq=step, tz="Europe/Berlin"))
    assert_same(read_readings(frame), frame)
    assert_same(read_readings(saved(frame.to_csv())), frame.tz_convert("UTC"))
    local, berlin = frame.tz_localize(None), ReadOptions(timezone="Europe/Berlin")
    by_sensor = local.reset_index().melt("time", var_name="id")
    for table in (local.reset_index(), local[::-1].reset_index(), by_sensor):
        assert_same(read_readings(saved(table.to_csv(index=False)), read=berlin), frame)


def test_a_skipped_hour_and_an_unknown_zone(saved):
    path = saved("time,a\n2024-03-31 02:30,1\n")
    for zone, message in [("Europe/Berlin", "clocks skipped"), ("Berlin", "unknown timezone")]:
        with pytest.raises(InputError, match=message):
            read_readings(path, read=ReadOptions(timezone=zone))


@pytest.mark.parametrize("step", ["250ms", "7min", "h", "D", "B", "W", "MS", "ME", "QS", "YS"])
def test_regular_rounds_survive_gaps_and_shuffling(saved, notes, step):
    frame = history(pd.date_range("1990", periods=60, freq=step)).sample(frac=0.5, random_state=0)
    for source in (frame, long_form(frame), saved(frame.to_csv())):
        assert_same(read_readings(source), frame.sort_index())
    assert "resampled" not in notes.text


def test_a_polling_record_survives():
    frame = history(pd.date_range("2024", periods=80, freq="min"), [f"s{n}" for n in range(20)])
    frame = frame.where((np.arange(80)[:, None] + np.arange(20)) % 5 == 0)
    assert_same(read_readings(long_form(frame).dropna(), placed(*frame)), frame)


def test_repeated_times_are_averaged(saved, notes):
    for text in (
        "time,a\n2024-01-01,1\n2024-01-01,\n2024-01-01,2\n",
        "time,id,value\n2024-01-01,a,1\n2024-01-01,a,\n2024-01-01,a,2\n",
    ):
        notes.clear()
        assert read_readings(saved(text))["a"].tolist() == [1.5]
        assert "repeated" in notes.text


@pytest.mark.parametrize("lateness", [(-20, 20), (0, 200), (250, 350)])
def test_jitter_is_resampled_without_inventing_values(notes, lateness):
    frame = history(pd.date_range("2024", periods=60, freq="10min"), list("abcd"))
    frame.iloc[20:30, 1] = np.nan
    rows = long_form(frame).dropna()
    rows["time"] += pd.to_timedelta(np.random.default_rng(0).integers(*lateness, len(rows)), "s")
    assert_same(read_readings(rows), frame)
    assert "rounds of 10min" in notes.text


def test_staggered_reports_share_a_round():
    frame = history(pd.date_range("2024", periods=30, freq="10min"), list("abcde"))
    rows = long_form(frame)
    rows["time"] += pd.to_timedelta(np.tile([0, 2, 4, 6, 8], 30), "min")
    assert_same(read_readings(rows), frame)


@pytest.mark.parametrize(("step", "rule"), [("1h", "h"), ("1d", "D"), ("month", "MS")])
@pytest.mark.parametrize("zone", [None, "Asia/Kolkata", "Europe/Berlin"])
def test_a_chosen_step_agrees_with_pandas(step, rule, zone):
    frame = history(pd.date_range("2024-03-25", periods=2000, freq="10min", tz=zone))
    assert_same(read_readings(frame, read=ReadOptions(step=step)), frame.resample(rule).mean())


@pytest.mark.parametrize("step", ["15", "soon", "-1h", "0s"])
def test_a_bad_step(step):
    with pytest.raises(InputError, match="step takes"):
        read_readings(CLEAN, read=ReadOptions(step=step))


def test_frames_are_normalised_in_silence_and_left_alone(notes):
    frame = history(pd.date_range("2024", periods=4, freq="QS"), ["7", "8"])
    before, rows = frame.copy(), long_form(frame)
    for source in (
        frame.set_axis([7, 8], axis="columns").rename_axis(None),
        frame.to_period("Q").rename_axis(None),
        frame.set_axis(frame.index.astype(str)).astype(object),
        frame.reset_index().convert_dtypes(),
        rows.astype({"id": int}).set_index("time"),
        rows.astype({"id": "category"}).set_index(["id", "time"]),
        rows.pivot(index="time", columns="id"),
    ):
        assert_same(read_readings(source, placed("7", "8")), frame)
    readings = read_readings(frame)
    readings.iloc[0] = 99
    assert_frame_equal(frame, before)
    assert not notes.text


@given(
    st.lists(st.tuples(st.integers(0, 10**5), st.sampled_from("abc")), min_size=1, max_size=40),
    st.sampled_from([None, "1s", "7min"]),
)
def test_reading_twice_changes_nothing(reports, step):
    rows = pd.DataFrame(reports, columns=["time", "id"]).assign(value=3.0)
    rows["time"] = pd.to_datetime(rows["time"], unit="s")
    once = read_readings(rows, read=ReadOptions(step=step))
    assert once.index.is_unique and once.index.is_monotonic_increasing
    assert set(once.stack().dropna()) == {3.0}
    record = read_record(rows, read=ReadOptions(step=step))
    for again in (record, record.rounds()):
        assert_frame_equal(read_readings(again), once)
    gaps = np.diff(once.index.asi8)
    # A plain frame can say that it is in rounds only by being regular.
    if len(once) < 3 or np.median(gaps) <= 3 * np.gcd.reduce(gaps):
        assert_frame_equal(read_readings(once), once)


@pytest.mark.parametrize(
    "text",
    [
        "Time,a,b\n2024-01-01,,21 °C\n2024-01-02,-0.5 °C,No Data\n",
        "Time;a;b\n2024-01-01;;21%\n2024-01-02;-0,5%;\n",
        "entity_id,state,last_changed\nb,21,2024-01-01\na,-0.5,2024-01-02\n"
        "b,unavailable,2024-01-02\n",
    ],
)
def test_dashboard_exports(saved, text):
    readings = read_readings(saved(text), placed("a", "b"))
    np.testing.assert_array_equal(readings, [[np.nan, 21], [-0.5, np.nan]])


def test_a_frame_may_have_a_sensor_called_time():
    sensors = pd.DataFrame({"id": ["time", "b"], "x": [0, 1], "y": [0, 1]})
    times = pd.date_range("2024-01-01", periods=3, name="time")
    frame = pd.DataFrame({"time": [1.0, 2.0, 3.0], "b": [4.0, 5.0, 6.0]}, times)
    read = read_readings(frame, sensors)
    assert (list(read.index), read.to_dict("list")) == (list(times), frame.to_dict("list"))


@pytest.mark.parametrize("sensors", [12, 400])
@pytest.mark.parametrize("gaps", [0.03, 0.8])
@pytest.mark.parametrize(("separator", "mark"), [",.", ";,", ";.", "\t.", "\t,", "|."])
def test_wide_files_with_gaps_in_every_dialect(saved, sensors, gaps, separator, mark):
    rng = np.random.default_rng(sensors)
    frame = history(pd.date_range("2024", periods=30, freq="h"), [f"n{n}" for n in range(sensors)])
    frame[:] = rng.normal(20, 9, frame.shape).round(2)
    frame = frame.mask(rng.random(frame.shape) < gaps)
    for dates in (None, "%b %d, %Y %I:%M %p"):
        text = frame.to_csv(sep=separator, decimal=mark, date_format=dates)
        assert_same(read_readings(saved(text)), frame)
