import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from motewise._runtime.errors import InputError
from motewise.files.alarm_log import read_alarm_log
from motewise.files.options import ReadOptions
from motewise.files.plan import read_plan

TIMES = pd.to_datetime(["2024-01-31 10:00:00.250", "2024-01-31 10:00:05.000"])
JOURNALS = {
    "clean": "time,tag\n2024-01-31T10:00:05,NA\n2024-01-31T10:00:00.25,007\n",
    "split": "Date;Time;Alarm\n31/01/2024;10:00:00,250;007\n31/01/2024;10:00:05;NA\n",
    "ignition": "id,eventid,source,displaypath,priority,eventtype,eventflags,eventtime\n"
    "1,e0,evt:System Startup,,0,0,1,2024-01-31 09:00:00\n"
    "2,e1,007,,3,0,0,2024-01-31 10:00:00.250\n3,e1,007,,3,2,0,2024-01-31 10:00:01\n"
    "4,e1,007,,3,1,24,2024-01-31 10:00:02\n5,e2,NA,Hall,3,0,0,2024-01-31 10:00:05\n",
    "wincc": '"Time_ms";"MsgProc";"StateAfter";"MsgNumber";"TimeString";"MsgText"\n'
    '45322416669,56;2;1;007;"31.01.2024 10:00:00.250";"Hot; stop"\n'
    '45322416690;2;0;007;"31.01.2024 10:00:02";"Hot; stop"\n'
    '45322416724,54;2;1;NA;"31.01.2024 10:00:05";""\n"$RT_COUNT$";4\n',
    "words": "Timestamp,Tag,Event\n2024-01-31 10:00:00.25,007,ALM\n2024-01-31 10:00:01,007,ACK\n"
    "2024-01-31 10:00:02,007,RTN\n2024-01-31 10:00:05,NA,ALM\n",
    "one row an alarm": "time,tag,state\n2024-01-31 10:00:00.25,007,Cleared\n"
    "2024-01-31 10:00:05,NA,Active\n",
}


@pytest.mark.parametrize("text", JOURNALS.values(), ids=JOURNALS)
def test_journals_give_their_raised_alarms(saved, text):
    alarms = read_alarm_log(saved(text))
    assert_frame_equal(alarms.iloc[:, :2], pd.DataFrame({"time": TIMES, "tag": ["007", "NA"]}))
    assert_frame_equal(read_alarm_log(alarms), alarms)


def test_other_columns_and_repeats_stay(saved):
    alarms = read_alarm_log(saved("time (s),tag,run\n1.5,a,2\n0,b,1\n0,b,1\n"))
    assert alarms["run"].tolist() == [1, 1, 2]
    assert alarms["time"].diff().iloc[-1] == pd.Timedelta(seconds=1.5)


def test_the_hour_that_repeats_keeps_its_order(saved):
    path = saved("time,tag\n2024-10-27 02:40,a\n2024-10-27 02:40,b\n2024-10-27 02:10,c\n")
    alarms = read_alarm_log(path, ReadOptions(timezone="Europe/Berlin"))
    assert alarms["time"].diff().dt.total_seconds()[1:].tolist() == [0, 1800]


def test_row_numbers_are_not_tags(saved):
    path = saved("id,time,what\n1,2024-01-01,a\n2,2024-01-02,a\n")
    with pytest.raises(InputError, match="--column tag=NAME"):
        read_alarm_log(path)
    assert read_alarm_log(path, ReadOptions({"tag": "what"}))["tag"].tolist() == ["a", "a"]


def test_plan(saved):
    plan = read_plan(saved("ID;Slot;Channel\nquiet;;\n007;1;2\n007;1.0;16\n"))
    assert plan.to_dict("list") == {
        "id": ["quiet", "007", "007"],
        "slot": [None, 1, 1],
        "channel": [None, 2, 16],
    }
    assert_frame_equal(read_plan(plan), plan)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,0,1", "from 1 to 200,000"),
        ("a,1,17", "from 1 to 16"),
        ("a,1.5,1", "whole number"),
        ("a,1,", "both a slot and a channel"),
        ("a,1,1\na,1,1", "line 3: id 'a' has a duplicate row"),
        ("a,1,1\na,,", "silent, but also transmits"),
        (",1,1", "empty"),
    ],
)
def test_bad_plans(saved, rows, message):
    with pytest.raises(InputError, match=message):
        read_plan(saved(f"id,slot,channel\n{rows}\n"))
