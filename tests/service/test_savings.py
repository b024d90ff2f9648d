"""Savings are counted in real messages, and a listening service promises what polling gives."""

import numpy as np
import pytest

LORAWAN = {"preset": "chirpstack", "application": "app", "command": "01"}


def play(live, rounds, reporting=(), answering=True):
    """The RMS error over the rounds, and each round's polls."""
    squares, polls = [], []
    for _ in range(rounds):
        polls.append(live.rounds.polls())
        live.answer(polls[-1] if answering else [])
        live.answer(reporting, after=20)
        truth = live.truth.iloc[live.row]
        squares.append((live.next().frame()["mean"] - truth) ** 2)
    return np.sqrt(np.mean(squares)), polls


def counts(live):
    totals = live.rounds.savings.totals()
    return tuple(totals[name] for name in ("rounds", "downlinks", "uplinks", "baseline", "saved"))


def test_polls_and_answers_both_count(rig):
    live = rig(budget=3)
    play(live, 4)
    assert counts(live) == (4, 12, 12, 96, 0.75)


def test_another_budget_starts_the_count_again(rig):
    live = rig(budget=3)
    play(live, 4)
    live.restart()
    assert live.rounds.savings.totals()["rounds"] == 4
    live.store.close()
    live = rig(budget="100%", row=live.row)
    assert live.rounds.savings.totals() is None
    play(live, 3)
    assert (live.rounds.savings.totals()["rounds"], live.rounds.savings.totals()["saved"]) == (2, 0)


def test_polling_devices_that_report_anyway_saves_nothing(rig):
    live = rig(budget=3)
    play(live, 4, reporting=live.ids)
    assert live.rounds.savings.totals()["saved"] < 0


def test_a_dead_network_saves_nothing(rig):
    live = rig(budget=3)
    play(live, 4, answering=False)
    assert live.rounds.savings.totals()["saved"] is None


def test_class_a_is_not_polled_unless_the_table_says_so(rig, plant):
    live = rig(gateway=LORAWAN, budget=3)
    assert play(live, 3, reporting=live.ids)[1] == [[]] * 3
    live.store.close()
    live = rig(gateway=LORAWAN, budget=3, sensors=plant[0].assign(pollable=True), row=live.row + 1)
    live.next()
    play(live, 4, reporting=live.ids, answering=False)
    assert counts(live)[1:] == (12, 48, 48, -0.25)


def test_no_device_gets_more_than_its_downlinks_in_any_day(rig, plant):
    readings = (
        plant[1]
        .asfreq("15min")
        .reindex(plant[1].index[0] + np.arange(200) * plant[1].index.diff()[1])
    )
    sensors = plant[0].assign(pollable=True, mains=True)
    live = rig(
        gateway=LORAWAN,
        budget="100%",
        sensors=sensors,
        readings=readings.ffill(),
        center={"refit": False},
    )
    polls = play(live, 55)[1]
    live.restart()
    polled = np.array([[name in asked for name in live.ids] for asked in polls + play(live, 55)[1]])
    in_a_day = np.lib.stride_tricks.sliding_window_view(polled, 97, axis=0).sum(axis=2)
    assert (in_a_day.min(), in_a_day.max()) == (9, 10)


@pytest.mark.parametrize("history", [0, 60])
def test_listening_promises_the_error_that_polling_gives(rig, tmp_path, history):
    polling = rig(budget=2, history=history, path=tmp_path / "polling.sqlite")
    live = rig(budget=2, history=history, listen_only=True)
    error = play(polling, 39)[0]
    assert play(live, 39, reporting=live.ids)[1] == [[]] * 39
    assert live.rounds.savings.totals()["saved"] == pytest.approx(1 - 2 * 2 / 12)
    assert live.rounds.savings.totals()["rmse"][0] == pytest.approx(error, rel=0.02)
    assert history or live.rounds.refits[1].count > 2


def test_an_error_code_does_not_spoil_the_promise(rig):
    live = rig(budget=3, listen_only=True)
    play(live, 10, reporting=live.ids)
    before = live.rounds.savings.totals()["rmse"][0]
    live.send("T06", -127, live.now() + 30, after=30)
    play(live, 1, reporting=live.ids)
    assert live.rounds.savings.totals()["rmse"][0] == pytest.approx(before, rel=0.3)


def test_a_round_that_was_polled_is_not_counted_as_listening(rig):
    live = rig(budget=3)
    live.answer(live.rounds.polls())
    live.store.close()
    live = rig(budget=3, listen_only=True)
    play(live, 2, reporting=live.ids)
    assert (live.rounds.savings.totals()["rounds"], live.rounds.savings.totals()["saved"]) == (
        1,
        0.5,
    )


def test_listening_claims_no_saving_on_sensors_that_cannot_be_polled(rig, plant):
    live = rig(sensors=plant[0].assign(pollable=plant[0].index < 4), listen_only=True, budget=2)
    play(live, 1, reporting=live.ids)
    assert counts(live)[1:] == (2, 10, 12, 0)
