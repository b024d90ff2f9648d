"""The rounds and the store, with no broker."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from motewise._runtime.errors import InputError
from motewise.files.options import ReadOptions
from motewise.files.readings import read_readings
from motewise.service.history import export_history
from motewise.service.rounds import refits

STEP, PAST = 900, 60


def test_only_a_reading_of_this_round_is_fresh(rig):
    live = rig()
    now = live.now()
    assert live.send("T01", 90, now - 100) == "late"
    assert live.send("T01", 91, now + 1000, retained=True) == "future"
    assert live.send("T01", 92, now, retained=True) == "retained"
    assert live.send("T01", 93, retained=True) == "retained"
    assert live.send("T01", 94, backlog=True) == "undated"
    assert live.send("T01", 95, packet=1, redelivered=True) == "undated"
    assert not live.frame()["fresh"].any()
    assert live.frame()["mean"].max() < 40
    assert live.rounds.current.time == now
    assert live.send("T01", 20.5, now - 2) == "fresh"  # its clock is a little behind
    assert live.frame().loc["T01", "mean"] == 20.5
    assert export_history(live.path)["value"].tolist() == [90, 20.5, 92, 94, 95]
    assert len(export_history(live.path, everything=True)) == 6


def test_an_undated_reading_that_waited_less_than_a_round_is_used(rig):
    live = rig()
    live.listened_until = live.now() - 60
    assert live.send("T01", 21, backlog=True) == "fresh"


@pytest.mark.parametrize("skew", [8, -8, 30, -30, 3600, -3600, -1.7e9])
def test_a_clock_that_is_off_is_corrected(rig, skew):
    live, statuses = rig(budget="100%"), []
    for _ in range(4):
        live.next()
        live.rounds.polls()
        statuses.append([live.send(name, 21, live.now() + 1 + skew, after=1) for name in live.ids])
    lost = np.count_nonzero(np.array(statuses) != "fresh")
    assert lost == (2 * len(live.ids) if skew < -60 else 0)
    live.restart()
    live.next()
    assert live.send("T01", 22, live.now() + 1 + skew, backlog=True) == "fresh"
    latest = export_history(live.path).query("value == 22")["time"].item()
    assert latest.timestamp() == pytest.approx(live.now() + 1)


def test_a_burst_of_old_readings_is_no_slow_clock(rig):
    live = rig()
    old = [(name, live.now() - back * STEP) for back in (4, 3, 2, 1) for name in live.ids]
    assert {live.send(name, 20, stamp) for name, stamp in old} == {"late"}


def test_one_wild_stamp_costs_no_later_reading(rig):
    live = rig()
    stamps = [live.now() + 10, live.now() + 50, live.now() + 11, live.now() + 9e4, live.now() + 12]
    assert [live.send("T01", 20, stamp) for stamp in stamps].count("fresh") == 5
    assert live.rounds.devices["T01"].skew == 0


def test_the_later_reading_wins_whatever_the_order(rig):
    live = rig()
    live.send("T01", 21, live.now() + 8)
    live.send("T01", 20, live.now() + 6)
    assert live.frame().loc["T01", "mean"] == 21
    live.restart()
    assert live.frame().loc["T01", "mean"] == 21


def test_duplicates_count_once_and_repeats_count(rig):
    live = rig()
    firsts = [{"stamp": live.now()}, {"message_id": "m"}, {"packet": 7}]
    assert [live.send("T01", 20, **how) for how in firsts] == ["fresh"] * 3
    live.restart()
    assert {live.send("T01", 20, redelivered=True, **how) for how in firsts} == {"duplicate"}
    assert live.send("T01", 20, live.now()) == "duplicate"
    repeats = [{"stamp": live.now() + 1}, {"message_id": "n"}, {"packet": 7}, {}, {}]
    assert {live.send("T01", 20, **how) for how in repeats} == {"fresh"}
    assert len(export_history(live.path)) == 8


def test_messages_of_one_second_differ_by_any_quantity(rig):
    live, nan = rig(history=0, gateway={"field": "a,b"}), np.nan
    sent = [(20, 40), (20, 41), (20, nan), (nan, 20)]
    assert {live.send("T01", values, live.now()) for values in sent} == {"fresh"}
    assert {live.send("T01", values, live.now()) for values in sent} == {"duplicate"}
    assert export_history(live.path)["quantity"].tolist() == list("ababab")


def test_a_packet_id_that_comes_round_again_is_no_duplicate(rig):
    live = rig()
    live.send("T01", 20, packet=7)
    live.send("T06", 20, live.now(), deliveries=65_534)
    assert live.send("T01", 20, packet=7, redelivered=True) == "undated"


def test_one_poll_is_outstanding_until_it_times_out_even_across_restarts(rig):
    live = rig(budget="100%", poll_timeout=3 * STEP)
    everyone = set(live.ids)
    assert set(live.rounds.polls()) == everyone
    live.answer(["T01"])
    for expected in (set(), {"T01"}, set(), everyone - {"T01"}):
        live.restart()
        assert set(live.rounds.polls()) == expected
        assert live.rounds.polls() == []
        live.next()


def test_a_restart_does_not_spend_the_budget_twice(rig):
    live = rig(budget=3)
    live.answer(asked := live.rounds.polls())
    live.restart()
    assert live.rounds.polls() == []
    assert set(live.frame().query("fresh").index) == set(asked)


def test_a_late_answer_ends_the_poll_and_joins_the_history(rig):
    live = rig(budget=1, poll_timeout="1d")
    (name,), then = live.rounds.polls(), live.now()
    live.next()
    assert live.rounds.devices[name].waiting
    assert live.send(name, 20, then + 1) == "late"
    assert not live.rounds.devices[name].waiting
    assert live.stored()[name].to_dict() == {pd.Timestamp(then, unit="s", tz="UTC"): 20}


def test_estimates_go_out_once_when_all_polls_are_answered(rig):
    live = rig(budget=2)
    first, second = live.rounds.polls()
    live.answer([first])
    assert live.rounds.early_report() is None
    live.answer([second])
    assert live.rounds.early_report().marks["fresh"].sum() == 2
    assert live.rounds.early_report() is None


@pytest.mark.parametrize("listen_only", [False, True])
def test_a_dead_sensor_is_silent_until_it_reports(rig, listen_only):
    live = rig(budget="100%", listen_only=listen_only)
    for _ in range(8):
        live.answer(set(live.rounds.polls() or live.ids) - {"T06"})
        live.next()
    live.listening_since = live.now()
    live.restart()
    assert live.frame().query("silent").index.tolist() == ["T06"]
    live.answer(["T06"])
    assert not live.frame()["silent"].any()


@pytest.mark.parametrize("listen_only", [False, True])
def test_no_sensor_is_blamed_for_the_services_outage(rig, listen_only):
    live = rig(budget="100%", listen_only=listen_only)
    for row in range(12):
        live.rounds.polls()
        live.answer(live.ids if row < 2 else [])
        live.listening_since = np.inf if row >= 2 else live.listening_since
        live.next()
    live.listening_since = live.now()
    assert not live.frame()["silent"].any()


def test_a_smaller_stated_error_takes_more_polls(rig):
    counts = []
    for error in (5.0, 0.01):
        live = rig(error=error)
        while asked := live.rounds.polls():
            live.answer(asked)
        counts.append(live.frame()["fresh"].sum())
        live.store.close()
    assert counts[0] < 3 < 9 < counts[1]


def test_faults_are_flagged_and_kept_even_through_a_restart(rig):
    live = rig(budget="100%")
    for _ in range(15):
        live.next()
        live.answer(set(live.ids) - {"T06"})
        live.send("T06", 20.0, live.now())
    live.send("T11", -127.0, live.now() + 1)
    for _ in range(2):
        assert live.frame().query("stuck").index.tolist() == ["T06"]
        assert live.frame().query("wild").index.tolist() == ["T11"]
        live.restart()


def test_an_alert_is_one_event_through_refits_and_a_restart(rig, plant):
    live = rig(sensors=plant[0].assign(alert_high=40.0), budget=0)
    for value in [20, 45, 46, 40.1, None, 40.1, 41, 30, 30]:
        live.next()
        live.answer(set(live.ids) - {"T01"})
        live.restart() if value is None else live.send("T01", value, live.now(), after=0)
    (event,) = export_history(live.path, what="events").query("kind == 'alert'").itertuples()
    assert (event.id, event.value) == ("T01", 45)
    assert (event.began, event.ended) == tuple(live.truth.index[[PAST + 2, PAST + 8]])


def test_a_late_reading_past_a_limit_raises_its_alert(rig, plant):
    live = rig(sensors=plant[0].assign(alert_high=40.0), budget=0)
    live.next()
    for name, value, age in [
        ("T01", 45, 300),
        ("T06", 45, 300),
        ("T06", 22, 200),
        ("T11", 22, 300),
    ]:
        assert live.send(name, value, live.now() - age, backlog=True) == "late"
    assert live.frame().query("alert").index.tolist() == ["T01"]
    assert not live.frame().loc["T11", "fresh"]


@pytest.mark.parametrize("in_a_process", [False, True])
def test_a_refit_learns_from_the_store_while_rounds_go_on(rig, monkeypatch, in_a_process):
    if in_a_process:
        monkeypatch.setattr(refits, "_LARGEST_FIT_ON_A_THREAD", -1)
    live = rig(history=0, budget="100%")
    assert live.frame()["mean"].isna().all()
    first = live.rounds.center
    for _ in range(7):
        live.answer(live.rounds.polls())
        live.next()
    assert live.rounds.center is not first
    assert (live.frame()["mean"] - live.truth.iloc[live.row]).abs().max() < 2


def test_a_failed_write_changes_nothing_and_can_be_repeated(rig):
    live = rig()
    arrivals = [live.arrival("T01", value) for value in range(2000)]
    live.store.db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        live.rounds.take(arrivals)
    assert not live.frame()["fresh"].any()
    live.store.db.execute("PRAGMA max_page_count = 100000")
    assert [each.status for each in live.rounds.take(arrivals)] == ["fresh"] * 2000
    assert len(export_history(live.path)) == 2000


def test_the_exports_are_what_was_read_and_estimated(rig, cli):
    live, reports = rig(budget=3), []
    expected = live.truth.iloc[PAST : PAST + 20] * np.nan
    for row in expected.index:
        live.answer(asked := live.rounds.polls())
        expected.loc[row, asked] = live.truth.loc[row, asked]
        reports.append(live.next().frame())
    assert cli("history", live.path, "--out", "out.csv").status == 0
    found = read_readings("out.csv", live.sensors)
    assert list(found.index) == list(expected.index)
    np.testing.assert_array_equal(found, expected)
    assert cli("history", live.path, "--what", "estimates", "--out", "past.csv").status == 0
    columns = ["mean", "low", "high", "fresh"]
    past = pd.read_csv("past.csv")[columns].astype(float)
    np.testing.assert_allclose(past, pd.concat(reports)[columns].astype(float), rtol=1e-6)
    assert "would be overwritten" in cli("history", live.path, "--out", live.path).err
    assert "no such store" in cli("history", "absent.sqlite").err


def test_the_export_names_the_step_that_restores_its_rounds(rig, cli):
    live, rng = rig(budget=2), np.random.default_rng(0)
    for _ in range(30):
        for name in live.rounds.polls():
            delay = rng.uniform(0, 9)
            live.send(name, live.truth[name].iloc[live.row], live.now() + delay, after=delay)
        live.next()
    assert "step of 15min" in cli("history", live.path, "--out", "out.csv").err
    found = read_readings("out.csv", live.sensors, ReadOptions(step="15min"))
    assert list(found.index) == list(live.stored().index)
    np.testing.assert_array_equal(found, live.stored())


def test_a_store_has_one_writer_and_one_network(rig, open_store):
    live = rig()
    live.answer(["T01"])
    sensors = live.sensors
    with pytest.raises(InputError, match="another service"):
        open_store(live.path, sensors)
    live.store.close()
    for table, settings in [
        (sensors.assign(id="x" + sensors["id"]), {}),
        (sensors.assign(x=sensors["x"] + 30), {}),
        (sensors, {"emulated": True}),
        (sensors, {"gateway": {"field": "co2"}}),
    ]:
        with pytest.raises(InputError, match="another network"):
            open_store(live.path, table, **settings)
    open_store(live.path, sensors.replace({"id": {"T01": "new"}})).close()
    open_store(live.path, sensors[["id"]], gateway={"field": "co2,value"}).close()
    assert export_history(live.path)["id"].tolist() == ["T01"]


def test_other_files_are_left_alone(tmp_path, plant, open_store):
    text, other, newer = (tmp_path / name for name in ("a.csv", "b.sqlite", "c.sqlite"))
    text.write_text("id,x,y\n" * 50)
    open_store(newer, plant[0]).close()
    for path, change in ((other, "CREATE TABLE mine (a)"), (newer, "PRAGMA user_version = 99")):
        with closing(sqlite3.connect(path)) as db:
            db.execute(change)
    for path, message in ((text, "not a database"), (other, "not a Motewise"), (newer, "upgrade")):
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            open_store(path, plant[0])
        assert path.read_bytes() == before
