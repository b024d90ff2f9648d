"""Small files of one form are read as one table, which must change nothing but the time taken."""

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, ReadOptions, read_quantities, read_readings, read_record
from motewise.files import folder

ROOMS, ROWS_A_DAY = ["hall", "lab", "loft"], 8


def field(days, start="2025-03-10", seed=0):
    times = pd.date_range(start, periods=days * ROWS_A_DAY, freq="3h", name="time")
    values = np.random.default_rng(seed).normal(20, 2, (len(times), len(ROOMS))).round(2)
    return pd.DataFrame(values, times, ROOMS)


def by_day(table, name="site"):
    return {f"{name}_{day:%Y-%m-%d}.csv": rows for day, rows in table.groupby(table.index.date)}


def own(wide, name, title="temperature"):
    return wide[[name]].set_axis([title], axis=1)


LAYOUTS = {
    "wide days": by_day,
    "long days": lambda wide: by_day(wide.melt(var_name="id", ignore_index=False).sort_index()),
    "sensors": lambda wide: {f"{name}.csv": own(wide, name) for name in wide},
    "sensors with unknown titles": lambda wide: {f"{n}.csv": own(wide, n, "kanal") for n in wide},
    "sensors' days": lambda wide: {
        path: rows for name in wide for path, rows in by_day(own(wide, name), name).items()
    },
}
HABITS = {
    "none": lambda rows, at: rows,
    "a count of rows": lambda rows, at: rows.assign(**{"Sweep of day": range(1, len(rows) + 1)}),
    "a count called id": lambda rows, at: rows.assign(ID=range(1, len(rows) + 1)),
    "a room": lambda rows, at: rows.assign(room=f"room {at % 2}"),
    "a second quantity": lambda rows, at: rows.assign(humidity=40.5 + at),
    "newest first": lambda rows, at: rows[::-1],
    "a row twice": lambda rows, at: rows.iloc[[0, *range(len(rows))]],
    "one is years older": lambda rows, at: rows.shift(freq="-7000D") if at == 1 else rows,
    "a reset clock": lambda rows, at: rows.rename({rows.index[-1]: pd.Timestamp("2000")}),
    "a code": lambda rows, at: rows.replace(rows.iloc[2, -1], -999.0),
}
SPELLINGS = [
    {},
    {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M", "lineterminator": "\r\n"},
    {"sep": "\t", "date_format": "%Y-%m-%dT%H:%M:%S+02:00"},
    {"quoting": 1},
]
ENDS = ["", "", "", "", "\n\n", "Total\n", "2025-04-01 00:00"]


def outcome(path):
    try:
        record = read_record(path)
    except InputError as error:
        return str(error)
    return {
        name: (
            own.quantity,
            sorted(record.of(name).dropna().astype(str).itertuples(index=False)),
            list(record.devices.index),
        )
        for name, own in record.readings.items()
    }


@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_joined_files_give_what_they_give_one_by_one(tmp_path, monkeypatch, layout, habit):
    mixtures = [[one] for one in SPELLINGS] + [SPELLINGS[:2], [{}, SPELLINGS[-1], {}]]
    for seed, mixture in enumerate(mixtures):
        (place := tmp_path / str(seed)).mkdir()
        random = np.random.default_rng(seed)
        for at, (name, rows) in enumerate(layout(field(4, seed=seed)).items()):
            text = habit(rows, at).to_csv(**mixture[at % len(mixture)])
            text += random.choice(ENDS) * (seed in (2, 3))
            (place / name).write_text(text, newline="")
        joined = outcome(place)
        with monkeypatch.context() as patch:
            patch.setattr(folder, "_plain_form", lambda *_: ())
            assert joined == outcome(place)


@pytest.mark.parametrize("layout", ["wide days", "long days", "sensors", "sensors' days"])
def test_plain_files_are_read_as_one_table(tmp_path, monkeypatch, layout):
    wide, tables, read_history = field(20), [], folder.read_history
    for name, rows in LAYOUTS[layout](wide).items():
        rows.to_csv(tmp_path / name)
    monkeypatch.setattr(folder, "read_history", lambda *a: tables.append(a) or read_history(*a))
    np.testing.assert_array_equal(read_readings(tmp_path)[ROOMS], wide)
    assert len(tables) == 2  # the whole, and one file to check it by


@pytest.mark.parametrize("spelt", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_later_days_tell_day_from_month(tmp_path, spelt):
    wide = field(14, "2025-03-01")
    for name, rows in by_day(wide).items():
        rows.to_csv(tmp_path / name, date_format=spelt)
    assert list(read_readings(tmp_path).index) == list(wide.index)


def test_one_loggers_dates_say_nothing_of_anothers(tmp_path):
    wide = field(3, "2025-03-12")
    own(wide, "hall").to_csv(tmp_path / "hall.csv", date_format="%d/%m/%Y %H:%M")
    own(wide, "lab")[:ROWS_A_DAY].to_csv(tmp_path / "lab.csv", date_format="%m/%d/%Y %H:%M")
    with pytest.raises(InputError, match=r"lab\.csv, line 2: .* does not tell day from month"):
        read_record(tmp_path)


def test_each_logger_keeps_its_decimal_mark(tmp_path):
    for name, cells in {"hall": ("1,013", "1,014"), "lab": ("1.5", "1.25")}.items():
        rows = (f"2025-03-03 0{hour}:00;{cell}\n" for hour, cell in enumerate(cells))
        (tmp_path / f"{name}.csv").write_text("time;value\n" + "".join(rows))
    assert read_readings(tmp_path).to_dict("list") == {"hall": [1.013, 1.014], "lab": [1.5, 1.25]}


def test_an_error_names_its_own_file_and_line(tmp_path):
    for at, (name, rows) in enumerate(by_day(field(5)).items()):
        text = rows.to_csv()
        (tmp_path / name).write_text(text.replace("06:00:00,", "06:00:00,x") if at == 3 else text)
    with pytest.raises(InputError, match=r"site_2025-03-13\.csv, line 4: 'x"):
        read_record(tmp_path)


def test_exports_that_overlap_when_clocks_go_back_keep_their_hours(tmp_path):
    times = pd.date_range("2025-10-26", periods=24, freq="15min", tz="Europe/Berlin", name="time")
    wide = pd.DataFrame({"hall": np.arange(24) ** 2 / 10, "lab": 4.5}, times)
    for name, rows in {"a": wide[:10], "b": wide[8:]}.items():
        rows.tz_localize(None).to_csv(tmp_path / f"{name}.csv")
    found = read_readings(tmp_path, read=ReadOptions(timezone="Europe/Berlin"))
    np.testing.assert_array_equal(found, wide)


@pytest.mark.parametrize("title", ["VAL", "value", "Wert"])
def test_a_sensor_may_be_called_like_a_column_of_values(tmp_path, title):
    wide = field(3).rename(columns={"hall": title})
    for name, rows in by_day(wide).items():
        rows.to_csv(tmp_path / name)
    assert read_readings(tmp_path).to_dict("list") == wide.to_dict("list")


@pytest.mark.parametrize(
    ("titles", "kept"),
    [
        (["value", "temperature"], ["value", "temperature"]),
        (["value", "humidity", "co2"], ["value", "humidity", "co2"]),
        (["value", "kanal"], ["value", "kanal"]),
        (["value", "min", "max"], ["value"]),
    ],
)
def test_a_column_of_values_displaces_no_other_reading(tmp_path, titles, kept):
    rows = field(1).iloc[:, : len(titles)].set_axis(titles, axis=1)
    rows.to_csv(tmp_path / "hall.csv")
    found = {name: list(frame["hall"]) for name, frame in read_quantities(tmp_path).items()}
    assert found == rows[kept].to_dict("list")
