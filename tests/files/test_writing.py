import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from motewise._runtime.errors import InputError
from motewise.files.plan import read_plan
from motewise.files.readings import read_readings
from motewise.files.writing import atomic_path, refuse_overwrite, write_table, write_text

IDS = st.text("a1=+-@'\",;|#*/ \t\né", min_size=1, max_size=6).filter(lambda id: id == id.strip())


@settings(max_examples=60, report_multiple_bugs=False)
@given(st.lists(IDS, min_size=1, max_size=5, unique=True), st.sampled_from(["csv", "parquet"]))
@example(["=1+1", "'=1+1", "-1", "null", "id", "Total"], "csv")
@example(["10-01-02", "10-01-03", "1\n1"], "csv")
def test_ids_come_back_and_never_run(tmp_path_factory, ids, suffix):
    path = tmp_path_factory.getbasetemp() / f"ids.{suffix}"
    plan = read_plan(pd.DataFrame({"id": ids, "slot": 1, "channel": 2}))
    write_table(plan, path)
    assert_frame_equal(read_plan(path), plan)
    wide = pd.DataFrame([["2024-01-01", *range(len(ids))]], columns=["time", *ids])
    write_table(wide, path)
    assert read_readings(path, plan).columns.tolist() == ids
    if suffix == "csv":
        with path.open(newline="", encoding="utf-8") as file:
            cells = next(csv.reader(file))
        assert all(cell[1:].isdigit() for cell in cells if cell[0] in "=+-@")


def test_other_programs_read_the_same_values(tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["001001", "m3-2", 'a "b", c'],
            "whole": [1.0, -2.0, 3.0],
            "fine": [0.1 + 0.2, np.nan, -1e-300],
            "count": [1, 2, 3],
            "flag": [True, False, True],
            "time": pd.to_datetime(["2024-01-31 10:00:00.0", None, "2024-01-31 10:00:00.5"]),
        }
    )
    write_table(frame, tmp_path / "a.csv")
    assert '\n"001001",1,' in (tmp_path / "a.csv").read_text()
    assert "2024-01-31T10:00:00" in (tmp_path / "a.csv").read_text()
    back = pd.read_csv(tmp_path / "a.csv", dtype={"id": str, "whole": float}, parse_dates=["time"])
    assert_frame_equal(back, frame)


def test_times_keep_their_offset(tmp_path):
    times = pd.date_range("2024-11-03", periods=4, freq="h", tz="America/St_Johns")
    write_table(pd.DataFrame({"time": times}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split()[1:] == [time.isoformat() for time in times]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    write_text("old", tmp_path / "a.txt")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.txt") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_targets_that_cannot_be_written(tmp_path, saved):
    for target in (tmp_path, saved("") / "a.csv", tmp_path / "a.xlsx"):
        with pytest.raises(InputError, match=f"cannot write .*{target.name}"):
            write_table(pd.DataFrame({"a": [1]}), target)


def test_an_input_is_never_an_output(tmp_path, saved):
    source = saved("")
    (tmp_path / "link.csv").symlink_to(source)
    refuse_overwrite([tmp_path / "new.csv", None], [source, None, pd.DataFrame()])
    with pytest.raises(InputError, match=r"link\.csv is an input"):
        refuse_overwrite([tmp_path / "link.csv"], [str(source)])


def test_a_last_row_may_hold_a_line_break(tmp_path):
    plan = pd.DataFrame({"id": ["1\n,"], "slot": 1, "channel": 1, "remark": "a\nb,c"})
    write_table(plan, tmp_path / "plan.csv")
    assert read_plan(tmp_path / "plan.csv").iloc[0].tolist() == plan.iloc[0].tolist()
