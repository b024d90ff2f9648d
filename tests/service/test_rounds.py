"""The rounds and the store, with no broker."""

import sqlite3
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from motewise._runtime.errors import InputError
from motewise.files.options import ReadOptions
from motewise.files.readings import read_readings
from motewise.sensing.replay.history import replay_history
from motewise.service.broker.link import Message
from motewise.service.gateways.messages import Payload
from motewise.service.history import export_history, stored_rounds
from motewise.service.rounds import refits
from motewise.service.rounds.clock import Round, WallClock
from motewise.service.rounds.rounds import Rounds
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Store

STEP, PAST = 900, 60


class Rig(WallClock):
    """A service's rounds on a clock that the test moves."""

    def __init__(self, path, plant, history=PAST, **settings):
        super().__init__(STEP)
        self.path, self.sensors, self.settings = path, plant[0], ServeSettings.parse(settings)
        self.truth = plant[1].tz_localize("UTC")
        self.history, self.row = self.truth.iloc[:history], PAST
        self.start()

    def now(self):
        return self.truth.index[0].timestamp() + self.row * STEP

    def start(self):
        self.store = Store(self.path, self.sensors, {})
        self.rounds = Rounds(self.sensors, self.history, self.store, self, self.settings)
        if not self.rounds.current:
            self.rounds.open(self.read())
        self.until(lambda: self.rounds.center)

    def until(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            self.rounds.tend()
            time.sleep(0.002)

    def restart(self):
        self.store.close()
        self.start()

    def next(self):
        self.row += 1
        report = self.rounds.open(Round(self.now(), STEP))
        self.rounds.tend()
        return report

    def send(self, name, value, stamp=None, message_id=None, deliveries=1, **delivery):
        message = Message("", b"", self.now() + 10, **delivery)
        arrival = (message, Payload(name, value, stamp, message_id))
        (reading,) = self.rounds.take([arrival], deliveries)
        return reading.status

    def answer(self, names):
        row, message = self.truth.iloc[self.row], Message("", b"", self.now())
        self.rounds.take([(message, Payload(n, row[n], self.now())) for n in names], len(names))

    def frame(self):
        return self.rounds.report().frame()


@pytest.fixture
def rig(tmp_path, plant):
    made = []

    def make(**settings):
        made.append(Rig(tmp_path / "store.sqlite", plant, **settings))
        return made[-1]

    yield make
    for each in made:
        each.store.close()


def test_only_a_reading_of_this_round_is_fresh(rig):
    live = rig()
    now = live.now()
    assert live.send("T01", 90, now - 60) == "late"
    assert live.send("T01", 91, now + 60) == "future"
    assert live.send("T01", 92, now, retained=True) == "retained"
    assert live.send("T01", 93, retained=True) == "retained"
    assert live.send("T01", 94, backlog=True) == "undated"
    assert live.send("T01", 95, packet=1, redelivered=True) == "undated"
    assert not live.frame()["fresh"].any()
    assert live.frame()["mean"].max() < 40
    assert live.rounds.current.time == now
    assert live.send("T01", 20.5, now - 2) == "fresh"  # its clock is a little behind
    assert live.frame().loc["T01", "mean"] == 20.5
    assert export_history(live.path)["value"].tolist() == [90, 20.5, 92]
    assert len(export_history(live.path, everything=True)) == 6


def test_the_later_reading_wins_whatever_the_order(rig):
    live = rig()
    live.send("T01", 21, live.now() + 8)
    live.send("T01", 20, live.now() + 4)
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


def test_a_packet_id_that_comes_round_again_is_no_duplicate(rig):
    live = rig()
    live.send("T01", 20, packet=7)
    live.send("T06", 20, live.now(), deliveries=65_534)
    assert live.send("T01", 20, packet=7, redelivered=True) == "undated"


def test_one_poll_is_outstanding_until_it_times_out_even_across_restarts(rig):
    live = rig(budget="100%", poll_timeout=3 * STEP)
    everyone = set(live.sensors["id"])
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
    live.next()
    assert (live.rounds.totals.polls, live.rounds.totals.saved) == (3, 0.75)


def test_a_late_answer_ends_the_poll_and_joins_the_history(rig):
    live = rig(budget=1, poll_timeout="1d")
    (name,), then = live.rounds.polls(), live.now()
    live.next()
    assert live.rounds.devices[name].waiting
    assert live.send(name, 20, then + 1) == "late"
    assert not live.rounds.devices[name].waiting
    history = stored_rounds(live.path, [name], live.now(), 10)
    assert history[name].to_dict() == {pd.Timestamp(then, unit="s", tz="UTC"): 20}


def test_estimates_go_out_once_when_all_polls_are_answered(rig):
    live = rig(budget=2)
    first, second = live.rounds.polls()
    live.answer([first])
    assert live.rounds.early_report() is None
    live.answer([second])
    assert live.rounds.early_report().fresh.sum() == 2
    assert live.rounds.early_report() is None


@pytest.mark.parametrize("listen_only", [False, True])
def test_a_dead_sensor_is_silent_until_it_reports(rig, listen_only):
    live = rig(budget="100%", listen_only=listen_only)
    for _ in range(8):
        live.answer(set(live.rounds.polls() or live.sensors["id"]) - {"T06"})
        live.next()
    live.restart()
    assert live.frame().query("silent").index.tolist() == ["T06"]
    live.answer(["T06"])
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


def test_listening_reports_what_replay_finds(rig, plant):
    live = rig(listen_only=True, budget=3, center={"refit": False})
    for _ in range(40):
        assert live.rounds.polls() == []
        live.answer(live.sensors["id"])
        live.next()
    replay = replay_history(*plant, budget=3, curve_rounds=0, center={"refit": False})
    assert live.rounds.totals.saved == replay.saved == 0.75
    assert live.rounds.totals.rmse == pytest.approx(replay.rmse, rel=1e-3)


def test_a_round_that_was_polled_is_not_counted_as_listening(rig):
    live = rig(budget=3)
    live.answer(live.rounds.polls())
    live.store.close()
    live = rig(budget=3, listen_only=True)
    for _ in range(2):
        live.next()
        live.answer(live.sensors["id"])
    assert (live.rounds.totals.rounds, live.rounds.totals.saved) == (1, 0.75)


def test_listening_claims_no_saving_on_sensors_that_cannot_be_polled(tmp_path, plant):
    sensors = plant[0].assign(pollable=plant[0].index < 4)
    live = Rig(tmp_path / "store.sqlite", (sensors, plant[1]), listen_only=True, budget=4)
    with closing(live.store):
        live.answer(sensors["id"])
        live.next()
    assert (live.rounds.totals.saved, live.rounds.totals.rmse) == (0, 0)


def test_stuck_and_wild_sensors_are_flagged_even_after_a_restart(rig):
    live = rig(budget="100%")
    for _ in range(15):
        live.next()
        live.answer(set(live.sensors["id"]) - {"T06"})
        live.send("T06", 20.0, live.now())
    live.send("T11", 85.0, live.now() + 1)
    for _ in range(2):
        assert live.frame().query("stuck").index.tolist() == ["T06"]
        assert live.frame().query("wild").index.tolist() == ["T11"]
        live.restart()


@pytest.mark.parametrize("in_a_process", [False, True])
def test_a_refit_learns_from_the_store_while_rounds_go_on(rig, monkeypatch, in_a_process):
    if in_a_process:
        monkeypatch.setattr(refits, "_LARGEST_FIT_ON_A_THREAD", -1)
    live = rig(history=0, budget="100%")
    assert live.frame()["mean"].isna().all()
    first = live.rounds.center
    for row in range(7):
        if row == 6:
            live.until(lambda: not live.rounds.refits.busy)
        live.answer(live.rounds.polls())
        live.next()
    assert live.rounds.center is not first
    assert (live.frame()["mean"] - live.truth.iloc[live.row]).abs().max() < 2


def test_a_failed_write_changes_nothing_and_can_be_repeated(rig):
    live = rig()
    db = live.store.transaction()
    arrivals = [(Message("", b"", live.now()), Payload("T01", value)) for value in range(2000)]
    db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        live.rounds.take(arrivals, 2000)
    assert not live.frame()["fresh"].any()
    db.execute("PRAGMA max_page_count = 100000")
    assert [reading.status for reading in live.rounds.take(arrivals, 2000)] == ["fresh"] * 2000
    assert len(export_history(live.path)) == 2000


def test_the_export_is_a_readings_file(rig, cli):
    live = rig(budget=3)
    expected = live.truth.iloc[PAST : PAST + 20] * np.nan
    for row in expected.index:
        live.answer(asked := live.rounds.polls())
        expected.loc[row, asked] = live.truth.loc[row, asked]
        live.next()
    assert cli("history", live.path, "--out", "out.csv").status == 0
    found = read_readings("out.csv", live.sensors)
    assert list(found.index) == list(expected.index)
    np.testing.assert_array_equal(found, expected)
    assert "would be overwritten" in cli("history", live.path, "--out", live.path).err
    assert "no such store" in cli("history", "absent.sqlite").err


def test_the_export_names_the_step_that_restores_its_rounds(rig, cli):
    live, rng = rig(budget=2), np.random.default_rng(0)
    with live.store.transaction():
        live.store.set_facts(clock="real")
    for _ in range(30):
        for name in live.rounds.polls():
            live.send(name, live.truth[name].iloc[live.row], live.now() + rng.uniform(0, 9))
        live.next()
    assert "--step 15min" in cli("history", live.path, "--out", "out.csv").err
    found = read_readings("out.csv", live.sensors, ReadOptions(step="15min"))
    expected = stored_rounds(live.path, list(found), live.now(), 100)
    assert list(found.index) == list(expected.index)
    np.testing.assert_array_equal(found, expected)


def test_a_store_has_one_writer_and_one_network(rig):
    live = rig()
    live.answer(["T01"])
    sensors = live.sensors
    with pytest.raises(InputError, match="another service"):
        Store(live.path, sensors, {})
    live.store.close()
    Store(live.path, sensors, {"clock": "real"}).close()
    for table, kind in [
        (sensors.assign(id="x" + sensors["id"]), {}),
        (sensors.assign(x=sensors["x"] + 30), {}),
        (sensors, {"clock": "emulated"}),
    ]:
        with pytest.raises(InputError, match="another network"):
            Store(live.path, table, kind)
    Store(live.path, sensors.replace({"id": {"T01": "new"}}), {}).close()
    assert export_history(live.path)["id"].tolist() == ["T01"]


def test_other_files_are_left_alone(tmp_path, plant):
    text, other, newer = (tmp_path / name for name in ("a.csv", "b.sqlite", "c.sqlite"))
    text.write_text("id,x,y\n" * 50)
    Store(newer, plant[0], {}).close()
    for path, change in ((other, "CREATE TABLE mine (a)"), (newer, "PRAGMA user_version = 99")):
        with closing(sqlite3.connect(path)) as db:
            db.execute(change)
    for path, message in ((text, "not a database"), (other, "not a Motewise"), (newer, "upgrade")):
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            Store(path, plant[0], {})
        assert path.read_bytes() == before
