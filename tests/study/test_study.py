import html
import re

import numpy as np
import pandas as pd
import pytest

from motewise import read_plan, run_study, simulate_readings, write_study
from motewise.readings.rounds import Rounds
from motewise.sensing.limits.excursions import find_excursions
from motewise.study.advice import advise, guesses
from motewise.study.scenario import load_scenario
from motewise.study.site import simulated_site

IDS = ["<script>x</script>", "=1+1", "$a^$", "001", *(f"s{number}" for number in range(12))]
RNG = np.random.default_rng(0)
SENSORS = pd.DataFrame({"id": IDS, "x": RNG.random(16) * 30, "y": RNG.random(16) * 20})
READINGS = simulate_readings(SENSORS, rounds=80)
QUICK = {"schemes": ["aloha"], "alarm.alarms": 500, "mac.alarms": 300, "learn_to_sense.updates": 5}
SCENARIO = """
sensors = "sensors.csv"
readings = "readings.csv"
seed = 3
schemes = ["aloha", "nnbb"]
[alarm]
alarms = 1000
runs = 2
[mac]
alarms = 200
[learn_to_sense]
updates = 10
"""


@pytest.fixture
def files(tmp_path):
    SENSORS.to_csv(tmp_path / "sensors.csv", index=False)
    gaps = np.random.default_rng(1).random(READINGS.shape) < 0.1
    READINGS.mask(gaps).to_csv(tmp_path / "readings.csv")
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    return tmp_path


def quick_study(**inputs):
    return run_study(threads=1, **QUICK, **inputs)


def said(study):
    return " ".join(map(str, advise(study)))


def test_the_report_stands_alone_and_its_scenario_repeats_it(cli, files):
    first = cli("study", "scenario.toml", "--channels", 3, "--out", "one", "--json").json
    page = (files / "one/report.html").read_text()
    assert not re.search(r"<script|<link[^>]*http|src=\"http", page)
    opening = html.unescape(re.sub("</?code.*?>", "", page[: page.index("<h2")]))
    assert all(action in opening for action in first["recommendation"])
    assert all((files / "one" / name).exists() for name in re.findall(r'<a href="(.*?)"', page))
    plan = read_plan(files / "one/plan.csv")
    assert (set(plan["id"]), plan["channel"].max()) == (set(IDS), 3)
    slots = pd.read_csv(files / "one/schemes.csv").set_index("scheme")["slots"]
    assert slots.to_dict() == {"aloha": 3, "nnbb": 1}

    stored = (files / "one/as-run.toml").read_text() + "# mine\n"
    (files / "one/as-run.toml").write_text(stored)
    again = cli("study", "one/as-run.toml", "--out", "one", "--threads", 1, "--json").json
    assert again == first
    assert (files / "one/as-run.toml").read_text() == stored
    reseeded = load_scenario(files / "one/as-run-2.toml", {}, None, {"seed": 4})
    assert reseeded.settings.alarm.seed == 4


def test_the_simulated_site_shows_its_troubles_and_prints_whole(tmp_path, unprinted):
    study = run_study()
    limits, faults, *_ = advise(study)
    assert study.burst.advice == "planned" and "simulated" in study.premises[0]
    cold = study.inputs.sensors.query("zone == 'cold store'")["id"]
    assert limits.action == 'Go and check the zone "cold store" now.'
    assert all(name in limits.text and name not in faults.text for name in cold)
    assert all(name in faults.text for name in ("S010", "S107"))
    assert unprinted(write_study(study, tmp_path)) == []


def test_readings_alone_say_nothing_of_alarms(tmp_path):
    study = run_study(readings=READINGS)
    assert (study.plan, study.plant, study.alarms) == (None, None, None)
    assert study.replay.polls_per_round == 3
    page = write_study(study, tmp_path).read_text()
    assert 'with a position (<code class="flag">--sensors' in page and "CSMA" not in page
    assert len(pd.read_csv(tmp_path / "schedule.csv")) == len(IDS)


def test_a_history_too_short_to_replay_is_left_out(tmp_path):
    study = run_study(readings=READINGS[:2])
    assert study.schedule is None
    assert "No way of reporting was chosen" in write_study(study, tmp_path).read_text()


def test_battery_life_is_that_of_the_recommended_design():
    study = quick_study(
        sensors=SENSORS,
        readings=READINGS,
        budget="75%",
        mac={"poll_every": 10},
        energy={"battery_mah": 200},
    )
    best = study.plant.best
    assert best["polls_per_round"] == pytest.approx(study.schedule.sent.sum(axis=1).mean())
    assert best["battery_years_mean"] > best["battery_years_now_mean"]


def test_alarms_that_wake_nobody_are_not_called_delivered():
    study = quick_study(sensors=SENSORS, reach=1)
    undetected = study.plant.best["undetected"]
    assert undetected > 0.5
    assert f"{undetected:.0%} of alarms would wake no device" in advise(study)[0].title
    assert not any("reach" in guess for guess in guesses(study))


def test_stations_far_apart_are_called_out_of_range_only_of_a_given_gateway():
    stations = SENSORS.assign(x=SENSORS["x"] * 5e3, y=SENSORS["y"] * 5e3)
    study = quick_study(sensors=stations)
    assert (study.plant, study.alarms, advise(study), guesses(study)) == (None, None, [], [])
    assert "too far apart" in " ".join(study.left_out)
    gateways = pd.DataFrame({"id": ["hub"], "x": 0, "y": 0})
    assert "long-range radio" in said(quick_study(sensors=stations, gateways=gateways))


def test_faulty_sensors_do_not_lower_the_count_of_messages():
    readings = simulate_readings(SENSORS, rounds=200).set_axis(
        pd.date_range("2024", periods=200, freq="10min")
    )
    readings.iloc[100:, :4] = 17.25
    study = run_study(readings=readings)
    assert study.trusted["value"].iloc[-1].isna().sum() == 4
    assert "where it now sends 144." in said(study)


def test_one_sensor_is_told_how_to_report(tmp_path):
    study = run_study(readings=READINGS[["s1"]], sensors=SENSORS.query("id == 's1'"))
    assert "schedule.csv" in write_study(study, tmp_path).read_text()


def test_an_earlier_studys_tables_go_but_no_file_that_someone_else_wrote(tmp_path):
    limits = {"s1": (None, READINGS["s1"].median())}
    write_study(run_study(readings=READINGS, limits=limits), tmp_path)
    (tmp_path / "limits_crossed.csv").write_text("id,remark\ns1,checked")
    (tmp_path / "plan.csv").write_text("mine")
    page = write_study(run_study(readings=READINGS[:2]), tmp_path).read_text()
    tables = {path.name for path in tmp_path.glob("*.csv")}
    assert tables == {"faults.csv", "limits_crossed.csv", "plan.csv"}
    assert "paths of the readings, which came from Python" in page
    assert "limits_crossed.csv, plan.csv, which this study did not write" in page


def test_a_wide_site_is_studied_with_the_gateways_that_it_needs():
    study = quick_study(sensors=SENSORS.assign(x=SENSORS["x"] + np.arange(16) // 8 * 900), reach=9)
    assert (len(study.radio.coverage.out_of_range), len(study.radio.gateways)) == (16, 3)
    assert study.plant.best["own_delivered"] > 0.95


def test_excursions():
    sensors = pd.DataFrame({"id": ["a", "b", "c"], "alert_low": 0, "alert_high": 8})
    values = {"a": [9, 5, 10, np.nan, 9], "b": [1, -2, 1, 1, 1], "c": 8}
    readings = pd.DataFrame(values, pd.date_range("2024", periods=5), dtype=float)
    found = find_excursions(sensors, {"value": Rounds(readings)}).drop(columns=["quantity", "unit"])
    day = readings.index
    assert found.to_numpy().tolist() == [
        ["a", day[2], day[4], 10, 8, True],
        ["a", day[0], day[1], 9, 8, False],
        ["b", day[1], day[2], -2, 0, False],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "chanels=3"], "channels"),
        (["--channels", 0], "channels is 0"),
        (["--sensors", "ids.csv"], "needs readings"),
        (["--sensors", "few.csv", "--readings", "readings.csv"], "s11"),
        (["--sensors", "plan.csv", "--out", "."], "would be overwritten"),
        (["--out", "few.csv/study"], "not a folder"),
        (["--set", "schemes=['alhoa']"], "aloha"),
        (["absent.toml"], "absent.toml"),
        (["sensors.csv"], "not valid TOML"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, files, arguments, message):
    SENSORS[:-1].to_csv(files / "few.csv", index=False)
    SENSORS[["id"]].to_csv(files / "ids.csv", index=False)
    SENSORS.to_csv(files / "plan.csv", index=False)
    outcome = cli("study", *arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert not (files / "motewise-study").exists()


def test_a_servers_log_alone_picks_lorawan_and_a_printed_copy_holds_the_settings(tmp_path):
    log = simulated_site(0)["readings"]
    study = run_study(readings=log, end="2025-03-04", alarm={"planned": {"effort": 0.05}})
    assert "LoRaWAN in EU868" in study.premises[0]
    assert study.links.devices["delivery"].mean() == pytest.approx(0.98, abs=0.01)
    assert (study.plant, study.field, len(study.burst.stock)) == (None, None, 48)
    page = write_study(study, tmp_path).read_text()
    assert all(f"{delay:.0f} ms" in page for delay in study.burst.table["delay_ms"])
    assert (tmp_path / "chirpstack-adr.js").exists()


def test_a_sensor_without_a_position_is_named_and_the_others_are_studied():
    study = quick_study(sensors=SENSORS.assign(x=SENSORS["x"][:-1], y=SENSORS["y"][:-1]))
    assert list(study.plan.ids) == IDS[:-1]
    assert "leave out s11" in " ".join(study.left_out)
