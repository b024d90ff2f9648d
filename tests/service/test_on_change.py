"""Sensors that report by themselves when their value moves."""

import numpy as np
import pytest

from motewise.sensing.center.center import FusionCenter

DEADBAND, STEP = 0.5, 900


@pytest.fixture
def on_change(rig, plant):
    def make(**settings):
        return rig(sensors=plant[0].assign(deadband=DEADBAND, heartbeat=12 * STEP), **settings)

    return make


def play(live, rounds, without=()):
    """The estimates, the truth and each sensor's last report, round by round."""
    reports, truths, held = [], [], []
    last, waited = live.truth.iloc[live.row] + np.inf, np.zeros(len(live.ids))
    for _ in range(rounds):
        assert live.rounds.polls() == []
        truth = live.truth.iloc[live.row]
        is_due = ((truth - last).abs() >= DEADBAND) | (waited >= 11)
        last, waited = last.mask(is_due, truth), np.where(is_due, 0, waited + 1)
        live.answer(truth.index[is_due].difference(without))
        reports.append(live.next().estimates[0])
        truths.append(truth)
        held.append(last)
    return np.array(reports), np.array(truths), np.array(held)


@pytest.mark.parametrize("history", [0, 60])
def test_silence_tells_as_much_as_it_does_a_center_of_ones_own(on_change, history):
    live = on_change(history=history)
    center, own = FusionCenter(live.sensors, live.truth.iloc[:history]), []
    estimates, truth, held = play(live, 39)
    for time, reports in live.stored().reindex(live.truth.index[60:99]).iterrows():
        center.tell(time, reports.dropna())
        own.append(center.estimate()["mean"])
    assert np.abs(estimates - held[..., None]).max() <= DEADBAND + 1e-9
    errors = [np.mean((means - truth) ** 2) ** 0.5 for means in (estimates[..., 0], own, held)]
    assert errors[0] < min(1.1 * errors[1], errors[2])


def test_a_missed_heartbeat_is_silence(on_change):
    live = on_change()
    play(live, 12, without=["T06"])
    assert not live.frame()["silent"].any()
    play(live, 6, without=["T06"])
    assert live.frame().query("silent").index.tolist() == ["T06"]


def test_a_gap_ends_the_bound_until_the_next_report(on_change):
    live = on_change(budget=0)
    held = play(live, 3)[2][-1]
    live.gap_end = live.now()
    live.answer(["T01"], after=5)
    held[0] = live.truth["T01"].iloc[live.row]
    for _ in range(8):
        reach = np.abs(live.next().estimates[0] - held[:, None]).max(axis=1)
    assert reach[0] <= DEADBAND + 1e-9 < np.median(reach[1:])


@pytest.mark.parametrize("dated", [False, True])
def test_a_report_that_waited_at_the_broker_still_stands(on_change, dated):
    live = on_change()
    value = play(live, 3)[2][-1][0] + 2
    live.next()
    status = live.send("T01", value, live.now() - 600 if dated else None, backlog=True)
    assert status == ("late" if dated else "undated")
    live.next()
    assert live.frame().loc["T01", "mean"] == pytest.approx(value, abs=DEADBAND)
