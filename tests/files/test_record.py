"""The record keeps every reading, and rounds are a view of it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from motewise import InputError, ReadOptions, read_quantities, read_readings
from motewise.files.readings import read_record, read_rounds
from motewise.readings.quantities import describe
from motewise.readings.record import Quality, Record
from motewise.readings.rounds import MEAN_MONTH, Rounds, regrid
from motewise.readings.times import seconds

START = pd.Timestamp("2024-03-01")
REPORTS = st.lists(
    st.tuples(
        st.integers(0, 600), st.sampled_from("abc"), st.sampled_from("pq"), st.integers(10, 30)
    ),
    min_size=1,
    max_size=40,
)


def listing(rows):
    return sorted(zip(rows["time"], rows["id"], rows["value"], strict=True))


@given(REPORTS)
def test_every_reading_is_kept_and_rounds_are_their_means(reports):
    rows = pd.DataFrame(reports, columns=["time", "id", "quantity", "value"])
    rows["time"] = START + pd.to_timedelta(rows["time"], "min")
    arrays = Record.from_arrays(rows["time"], rows["id"], rows["value"], rows["quantity"])
    for record in (arrays, read_record(rows, pd.DataFrame({"id": list("cdba")}))):
        for name, own in rows.groupby("quantity"):
            kept = record.of(name)
            assert listing(kept) == listing(own) and kept["time"].is_monotonic_increasing
            means = record.rounds("month")[name].frame.iloc[0].dropna()
            assert means.to_dict() == pytest.approx(own.groupby("id")["value"].mean().to_dict())


def test_an_excursion_that_a_round_hides_stays_in_the_record(saved):
    frame = pd.DataFrame({"a": 4.0, "b": 5.0}, pd.date_range(START, periods=120, freq="min"))
    frame.iloc[70:75, 0] = 13
    rounds = read_rounds(None, saved(frame.to_csv()), ReadOptions(step="1h"))[1]["value"]
    assert rounds.frame["a"].tolist() == [4, 4.75]
    for record in (rounds.record, read_record(rounds)):
        warm = record.of("value").query("value > 8")
        assert list(warm["time"]) == list(frame.index[70:75]) and set(warm["id"]) == {"a"}
    assert rounds.record.rounds()["value"] is rounds


def test_each_reading_has_its_quality(saved):
    cells = ["20,Good", "-999,Good", "21,Good", "0,Bad", "85,Good", "22,Good"]
    lines = [f"2024-01-01 0{hour}:00,a,{cell}" for hour, cell in enumerate(cells)]
    record = read_record(saved("\n".join(["time,id,value,quality", *lines])))
    good, code, bad = Quality
    assert record.of("value")["quality"].tolist() == [good, code, good, bad, code, good]
    rounds, nan = record.rounds()["value"], np.nan
    np.testing.assert_array_equal(rounds.frame["a"], [20, nan, 21, nan, 85, 22])
    np.testing.assert_array_equal(rounds.sent["a"], [20, -999, 21, nan, 85, 22])
    np.testing.assert_array_equal(rounds.values[:, 0], [20, nan, 21, nan, nan, 22])
    assert np.flatnonzero(rounds.codes).tolist() == [1, 4]
    assert read_rounds(pd.DataFrame({"id": ["A"]}), rounds)[1]["value"].codes.sum() == 2
    assert np.flatnonzero(rounds.with_frame(rounds.frame[1:3]).codes).tolist() == [0]


def test_a_code_in_another_unit_is_still_a_code():
    times = pd.date_range(START, periods=4, freq="h")
    frame = pd.DataFrame({"a (°C)": 20.0, "b (°F)": [68, -127, 68, 68]}, times)
    rounds = read_record(frame).rounds()["temperature"]
    assert rounds.frame["b"].tolist() == pytest.approx([20, -127, 20, 20])
    assert rounds.codes.sum() == 1


def test_a_code_ends_a_value_that_was_logged_on_change():
    log = pd.DataFrame({"a": [20, None, -127, None, 21]}, pd.date_range(START, periods=5))
    values = Rounds(log.astype(float), on_change=True).values
    np.testing.assert_array_equal(values[:, 0], [20, 20, np.nan, np.nan, 21])


def test_rounds_pass_through_in_the_order_of_the_sensors():
    times = START + pd.to_timedelta([0, 7, 31, 200, 431], "s")
    given = Rounds(pd.DataFrame({"a": 1.0, "b": 2.0}, times), describe("co2", "ppm"), True)
    assert read_rounds(None, given)[1]["co2"] is given
    sensors = pd.DataFrame({"id": ["B", "c", "a"]})
    rounds = read_rounds(sensors, {"co2": given}, bounds=(0, 9))[1]["co2"]
    assert_frame_equal(rounds.frame, pd.DataFrame({"B": 2.0, "c": np.nan, "a": 1.0}, times))
    assert rounds.on_change and rounds.quantity[:4] == ("co2", "ppm", 0, 9)
    with pytest.raises(InputError, match="no sensor is called 'a'"):
        read_rounds(sensors[:2], given)
    with pytest.raises(InputError, match="distinct times in order"):
        read_rounds(sensors, given.with_frame(given.frame[::-1]))


@pytest.mark.parametrize("title", ["co2 (ppm)", "humidity", "zinc", "value (°F)"])
def test_a_part_of_a_frame_still_says_what_it_holds(title):
    rows = pd.DataFrame({"time": pd.date_range(START, periods=4), "id": "a", title: 50.0})
    (expected,) = read_rounds(None, rows)[1].values()
    for part in (read_readings(rows)[:2], read_readings(rows)[:0], read_quantities(rows)):
        (rounds,) = read_rounds(pd.DataFrame({"id": ["a"]}), part)[1].values()
        assert rounds.quantity == expected.quantity
    rooms = pd.DataFrame(50.0, rows["time"], pd.Index(["a"], name="room"))
    assert list(read_quantities(rooms)) == ["value"]


def test_frames_with_their_own_times_and_ids_are_aligned():
    times = pd.date_range(START, periods=3, freq="h", tz="UTC")
    frames = {
        "p": pd.DataFrame({"a": [1.0, 2]}, times[:2]),
        "q": pd.DataFrame({"b": [3.0, 4]}, times[1:].tz_convert("Asia/Tokyo")),
    }
    readings = read_readings(frames).fillna(0)
    assert list(readings.index) == list(times)
    assert readings.to_numpy().tolist() == [[1, 0, 0, 0], [2, 0, 0, 3], [0, 0, 0, 4]]
    with pytest.raises(InputError, match="have a zone"):
        read_readings(frames | {"q": frames["q"].tz_localize(None)})


def test_an_empty_cell_does_not_replace_a_reading_at_its_time(notes):
    frame = pd.DataFrame({"a": [1.0, np.nan]}, [START, START])
    assert read_readings(frame)["a"].tolist() == [1] and "averaged" not in notes.text


def test_regrid_restores_skipped_rounds_and_cuts_long_breaks():
    grid = regrid(60.0 * np.array([0, 1, 2, 4, 5, 50]), np.arange(6.0)[:, None], longest_skip=3)
    assert (grid.step, grid.rows.tolist()) == (60, [0, 1, 2, 4, 5, 8])
    assert np.nan_to_num(grid.values[:, 0], nan=-1).tolist() == [0, 1, 2, -1, 3, 4, -1, -1, 5]
    months = regrid(
        seconds(pd.date_range("2023", periods=14, freq="MS").delete(5)), np.ones((13, 1))
    )
    assert (months.step, len(months.values)) == (MEAN_MONTH, 14)
