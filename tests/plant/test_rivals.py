from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, plan_alarms, simulate_plant
from motewise.plant import reporting
from motewise.plant.access import choosing, csma
from motewise.report.plant_text import advise

NO_READINGS = pd.DataFrame(index=pd.date_range("2025-01-01", periods=2))
ONE_RECEIVER = {"radio": "collision", "channels": 1}
STEADY = {"shadowing_db": 0, "fading_db": 0}
CANCELLING = f"{Path(__file__).parents[2]}/examples/cancelling_receiver.py:Cancelling"


def grid(columns, rows, spacing=2.0):
    x, y = spacing * np.mgrid[:columns, :rows].reshape(2, -1)
    return pd.DataFrame({"id": [f"d{n}" for n in range(len(x))], "x": x, "y": y})


def runs(sensors, schemes, alarms=1000, **settings):
    quick = {"mac.alarms": alarms, "alarm.planned.effort": 0.1}
    result = simulate_plant(sensors, schemes=schemes, policy=NO_READINGS, **quick | settings)
    return {run.summary["scheme"]: run for run in result.runs}


@pytest.mark.kernel
def test_every_design_carries_a_small_burst_beside_readings_to_two_gateways(monkeypatch):
    monkeypatch.setattr(choosing, "_ALARMS", 2)
    monkeypatch.setattr(choosing, "_WAKINGS_ALL_AWAKE", 1)
    monkeypatch.setattr(reporting, "_LONE_FRAMES", 1)
    sensors = grid(3, 2)
    plan = pd.DataFrame({"id": sensors["id"], "slot": [1, 1, 1, 2, 2, 2], "channel": [1, 2] * 3})
    result = simulate_plant(
        sensors,
        schemes="planned,aloha,zigbee,thread,csma,tsch,tdma",
        policy=pd.DataFrame(True, pd.date_range("2025", periods=60, freq="50ms"), sensors["id"]),
        plan=plan,
        gateways=sensors[:2].assign(id=["g", "h"]),
        alarms=5,
        reach=1e9,
        faults={"ack_loss": 0.1},
        aloha={"send_probability": 0.5},
        tsch={"slotframe": 2},
        csma={"retries": 7, "backoffs": 5, "max_be": 8},
    )
    assert (result.summary["own_delivered"] == 1).all()
    assert (result.summary["polls_deferred"] > 0).all()


def test_a_lone_csma_frame_takes_its_backoff_assessment_turnaround_and_length():
    own = runs(grid(1, 1), "csma", radio={"frame_bytes": 50})["csma"].own_ms
    wanted = 0.32 * np.arange(8) + 0.128 + 0.192 + 0.032 * 56
    assert np.unique(own.round(6)) == pytest.approx(wanted)


def test_two_csma_devices_collide_when_they_draw_the_same_backoff():
    found = runs(grid(2, 1), "csma", 8000, reach=1e9, csma={"retries": 0}, **ONE_RECEIVER)
    assert found["csma"].summary["delivered"] == pytest.approx(7 / 8, abs=0.012)


def test_devices_hidden_from_each_other_lose_more():
    def lost(*pairs):
        links = pd.DataFrame([("d0", "hub"), ("d1", "hub"), *pairs], columns=["source", "target"])
        tables = {"links": links.assign(rssi=-60), "gateways": pd.DataFrame({"id": ["hub"]})}
        found = runs(grid(2, 1), "csma", reach=1e9, radio={"fading_db": 0}, **tables)
        return 1 - found["csma"].summary["own_delivered"]

    assert lost(("d0", "d1"), ("d1", "d0")) < 0.003 < 0.05 < lost()


def test_tuned_csma_loses_nothing_where_the_shipped_one_loses_much():
    found = runs(grid(6, 5), "csma", 300, reach=20, radio=STEADY)
    assert found["csma"].summary["own_delivered"] < 0.8
    assert found["csma-tuned"].summary["own_delivered"] == 1
    assert "macMaxFrameRetries=7" in found["csma-tuned"].summary["settings"]


def test_a_lone_zigbee_report_has_a_real_size_and_zigbees_own_backoff():
    own = runs(grid(1, 1), "zigbee")["zigbee"].own_ms
    wanted = 0.32 * np.arange(32) + 0.128 + 0.192 + 0.032 * (6 + 53)
    assert np.unique(own.round(6)) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("scheme", "sends"), [("csma", 4), ("zigbee", 16), ("thread", 16), ("tsch", 8)]
)
def test_each_stack_tries_as_often_as_it_ships_and_the_application_goes_on(scheme, sends):
    def delivered(resends):
        given = {"packet_loss": 0.9, "mac.application_retries": resends, "radio": STEADY}
        return runs(grid(1, 1), scheme, 1000, **given)[scheme].summary["own_delivered"]

    alone, helped = delivered(False), delivered(True)
    assert alone == pytest.approx(1 - 0.9**sends, abs=0.04)
    assert helped == alone if scheme == "csma" else helped > alone + 0.15


def test_a_burst_that_the_bare_standard_loses_needs_no_change_on_a_real_stack():
    given = {"policy": NO_READINGS, "reach": 20, "radio": STEADY, "alarms": 200}
    result = simulate_plant(grid(6, 5), schemes="zigbee,thread,csma", **given)
    delivered = result.summary.set_index("scheme")["own_delivered"]
    assert delivered["csma"] < 0.8 < delivered["zigbee"] == delivered["thread"] == 1
    assert advise(result).action == "Change nothing."


def test_a_stack_that_loses_alarms_is_not_told_to_set_what_a_buyer_cannot():
    given = {"policy": NO_READINGS, "reach": 1e9, "radio": STEADY, "alarms": 20}
    given["mac.application_retries"] = False
    remedy = advise(simulate_plant(grid(10, 8), schemes="thread", **given))
    assert remedy.headline.startswith("Thread as it ships loses alarms")
    assert remedy.action.startswith("No setting of a bought device")


def test_a_large_site_gives_the_same_from_many_small_tables(monkeypatch):
    whole = runs(grid(10, 6), "csma", 200, channels=2)
    monkeypatch.setattr(csma, "_ONE_TABLE_UP_TO", 16)
    for name, run in runs(grid(10, 6), "csma", 200, channels=2).items():
        np.testing.assert_array_equal(run.own_ms, whole[name].own_ms)


def test_tsch_backs_off_as_the_standard_says():
    every_slot = {"tsch.slotframe": 1} | ONE_RECEIVER
    slots = runs(grid(2, 1), "tsch", 8000, reach=1e9, **every_slot)["tsch"].own_ms // 10
    # Both send at once, and then each picks one of four slots. After a second collision, of eight.
    assert slots.min() == 2
    assert np.mean(slots == 2) == pytest.approx(1 / 4 * 3 / 4, abs=0.01)
    assert np.mean(slots == 3) == pytest.approx(3 / 16 + 1 / 16 * 1 / 8 * 7 / 8, abs=0.01)


def test_rivals_are_tuned_on_alarms_that_are_not_scored(monkeypatch):
    drawn, draw = [], choosing.draw_bursts
    monkeypatch.setattr(choosing, "draw_bursts", lambda *given: drawn.append(given) or draw(*given))
    found = runs(grid(8, 6), "tsch", reach=3, **ONE_RECEIVER)
    assert [first > 40_000 + 1000 for _, first, *_ in drawn] == [True]
    assert found["tsch-tuned"].summary["own_p99_ms"] < 0.7 * found["tsch"].summary["own_p99_ms"]


def test_tdmas_timetable_keeps_neighbours_apart():
    """k woken devices at random places among n slots wait n / (k + 1). In file order, far more."""
    found = runs(grid(12, 8), "tdma", 3000, reach=3, mac={"deadline_ms": 1000}, **ONE_RECEIVER)
    woken = found["tdma"].alarms["woken"]
    at_random = np.mean(96 / (woken + 1))
    waits = {name: run.alarms["latency_ms"].mean() / 10 - 1 for name, run in found.items()}
    assert max(waits.values()) < 0.9 * at_random
    assert found["tdma"].own_ms.max() <= 970


def test_tdma_gives_every_device_a_cell_of_its_own_in_the_shortest_frame():
    found = runs(grid(5, 5), "tdma", 50, reach=1e9, radio="collision", channels=4)
    for run in found.values():
        assert run.own_ms.max() <= 80
        assert (run.timeline["activity"] == "3b: sends the alarm").sum() == 25


def test_when_every_device_wakes_every_message_still_arrives():
    found = runs(grid(8, 5), "planned,tsch,tdma", 30, reach=1e9, packet_loss=0.1, **ONE_RECEIVER)
    for name in ("planned", "tsch", "tsch-tuned", "tdma"):
        assert found[name].summary["own_delivered"] == 1
        assert found[name].summary["lost_with_all_awake"] == 0


def test_a_plan_gets_each_message_through_sooner_than_tsch():
    found = runs(grid(9, 6), "planned,tsch", 2000, reach=2, **ONE_RECEIVER)
    p99 = {name: run.summary["own_p99_ms"] for name, run in found.items()}
    assert p99["planned"] < p99["tsch-tuned"] < p99["tsch"]


def test_a_given_plan_is_followed_on_its_own_channels():
    plan = pd.DataFrame({"id": ["d0", "d1"], "slot": [1, 2], "channel": [1, 2]})
    plan["radio_channel"] = [11, 12]
    given = {"plan": plan, "reach": 1e9}
    own = runs(grid(2, 1), "planned", 20, **given)["planned"].own_ms
    assert sorted((own // 10).tolist()) == [1] * 20 + [2] * 20
    held = {"jammed": 12, "channel_numbers": [11, 12]}
    jammed = runs(grid(2, 1), "planned", 20, radio=held, **given)["planned"]
    assert jammed.devices["own_delivered"].tolist() == [1, 0]
    free = runs(grid(2, 1), "planned", 20, radio={"jammed": 12}, **given)["planned"].summary
    assert (free["own_delivered"], free["settings"]) == (1, "a plan, hopping")
    with pytest.raises(InputError, match="no row for sensor 'd2'"):
        runs(grid(3, 1), "planned", **given)


def test_the_plant_agrees_with_the_planners_own_score():
    plan = plan_alarms(grid(6, 5), reach=2, effort=0.1, **ONE_RECEIVER)
    found = runs(grid(6, 5), "planned", 6000, plan=plan, reach=2, radio="collision")["planned"]
    assert np.mean(~(found.alarms["latency_ms"] <= 30)) == pytest.approx(plan.miss, abs=0.015)


def test_nothing_arrives_over_a_dead_link_and_hopping_escapes_a_jammed_channel():
    everything = "planned,aloha,csma,tsch,tdma"
    dead = runs(grid(2, 2), everything, 10, alarm={"snr_db": -30, "alarms": 10})
    assert {run.summary["own_delivered"] for run in dead.values()} == {0}
    jammed = runs(grid(2, 2), "csma,tsch", 50, radio={"jammed": 15})
    assert [jammed[name].summary["own_delivered"] for name in ("csma", "csma-tuned", "tsch")] == [
        0,
        1,
        1,
    ]


@pytest.mark.parametrize("scheme", ["csma", "tsch", "tdma"])
def test_a_second_gateway_reaches_the_far_devices_on_a_channel_of_its_own(scheme):
    sensors = pd.concat([grid(2, 2), grid(2, 2).assign(id=list("abcd"), x=500.0)])
    gateways = pd.DataFrame({"id": ["near", "far"], "x": [0, 500], "y": 0})
    given = {"alarms": 50, "reach": 1e9, "hazards": gateways}
    one = runs(sensors, scheme, gateways=gateways[:1], radio=STEADY, **given)
    two = runs(sensors, scheme, gateways=gateways, channels=2, radio={"receivers": 1}, **given)
    for name in (scheme, f"{scheme}-tuned"):
        assert one[name].devices["own_delivered"].round().tolist() == [1] * 4 + [0] * 4
        assert two[name].summary["own_delivered"] > 0.98


def test_lost_acks_cost_charge_but_no_message():
    for scheme in ("csma", "tsch"):
        sure, lossy = (
            runs(grid(1, 1), scheme, alarm={"faults.ack_loss": loss})[scheme] for loss in (0, 0.25)
        )
        np.testing.assert_array_equal(sure.own_ms, lossy.own_ms)
        ratio = lossy.devices["alarms_microamps"][0] / sure.devices["alarms_microamps"][0]
        assert ratio == pytest.approx(4 / 3, rel=0.05)


def test_a_spread_in_detection_time_delays_each_device_by_its_own_share():
    found = runs(grid(1, 1), "csma,tsch,aloha", radio={"detection_ms": 100}, alarm={"alarms": 10})
    for name, wait in (("csma", 2.27), ("tsch", 10 + 70 / 2), ("aloha", 15)):
        assert found[name].own_ms.mean() == pytest.approx(50 + wait, abs=3)


def test_an_alarm_of_two_events_is_through_when_both_are():
    sensors = grid(2, 1, spacing=1000)
    found = runs(sensors, "tdma", hazards=sensors, reach=1, alarm={"at_once": 2}, **ONE_RECEIVER)
    alarms = found["tdma"].alarms
    assert alarms.query("woken == 2")["latency_ms"].between(20, 30).all()
    assert alarms["woken"].mean() == pytest.approx(1.5, abs=0.05)


def test_a_users_receiver_serves_the_slotted_designs():
    plain, cancelling = (
        runs(grid(4, 4), "tsch", 200, reach=9, receiver=own)["tsch"] for own in (None, CANCELLING)
    )
    assert cancelling.own_ms.mean() < 0.8 * plain.own_ms.mean()


@pytest.mark.parametrize("hears", ["weakest", "strongest"])
def test_a_users_receiver_judges_csmas_overlapping_frames(hears):
    class Picky:
        create = classmethod(lambda cls, radio: cls())

        def decode(self, powers, decoded):
            decoded[powers.argmin() if hears == "weakest" else powers.argmax()] = True

    heap = grid(2, 1, spacing=0)
    links = pd.DataFrame({"source": heap["id"], "target": "hub", "rssi": [-50, -70]})
    once = {"csma": {"min_be": 0, "retries": 0}, "links": links, "receiver": Picky}
    devices = runs(heap, "csma", 5, **once)["csma"].devices
    assert devices["own_delivered"].tolist() == [hears == "strongest", hears == "weakest"]


def test_the_best_design_is_a_stock_one_that_loses_least_and_then_the_simplest():
    def best(sensors, **settings):
        given = {"policy": NO_READINGS, "radio": STEADY, "mac.alarms": 200}
        return simulate_plant(sensors, schemes="tsch,csma", **given, **settings).best["scheme"]

    assert [best(grid(1, 1), csma={"min_be": 2}), best(grid(6, 5), reach=9)] == [
        "csma",
        "csma-tuned",
    ]


@pytest.mark.parametrize(
    ("losses", "tails", "among_settings", "among_designs"),
    [
        ([0, 0, 0], [100, 96, 97], 0, 0),  # too near to leave the simplest
        ([0, 0, 0], [200, 110, 100], 2, 1),  # only designs have an order beyond the first
        ([2, 0, 0], [100, 300, 200], 2, 0),  # two losses may be chance in a single comparison
        ([125, 105, 100], [100, 100, 500], 0, 0),
        ([140, 105, 100], [10, 100, 500], 1, 1),  # no speed makes up for clearly more losses
    ],
)
def test_a_simpler_access_wins_unless_it_is_clearly_worse(
    losses, tails, among_settings, among_designs
):
    assert choosing.winner(losses, tails, choosing.SETTINGS_TIE) == among_settings
    assert choosing.winner(losses, tails, choosing.DESIGNS_TIE) == among_designs


def test_a_table_in_which_everyone_always_reports_is_called_all():
    sensors = grid(2, 1)
    always = pd.DataFrame(True, NO_READINGS.index, sensors["id"])
    summary = simulate_plant(sensors, schemes="tsch", policy=always, alarms=5).summary
    assert set(summary["policy"]) == {"all"}
