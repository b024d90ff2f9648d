"""Alerts and unknown sensors, from readings alone."""

import numpy as np
import pandas as pd
import pytest

from motewise.files.gateways.gateway import Message
from motewise.files.readings import read_rounds
from motewise.sensing.limits.excursions import watch_history
from motewise.service.acts import Act
from motewise.service.history import export_history

LOW, HIGH = 2, 8
FRIDGE = pd.DataFrame({"id": ["fridge"], "alert_low": LOW, "alert_high": HIGH})
ZIGBEE = {"gateway": {"preset": "zigbee2mqtt"}}


def reference(readings, delay):
    """The start, end and worst value of each run of readings on one side of the limits."""
    found, side = [], 0
    for time, value in sorted(set(readings)):
        side, before = int(value > HIGH) - int(value < LOW), side
        if before and side != before:
            found[-1][1] = time
        if side and side != before:
            found.append([time, None, value])
        if side:
            found[-1][2] = side * max(side * found[-1][2], side * value)
    return [run for run in found if run[1] is None or run[1] - run[0] > delay]


def record(rng, start, hovers):
    """One sensor's times and values. Unless it hovers, it swings well back after each crossing."""
    times = start + rng.integers(20, 100, 150).cumsum().astype(float)
    if hovers:
        values = np.repeat(rng.choice([5, 7.7, 7.9, 8.1], 10), 15) + rng.normal(0, 0.2, 150)
    else:
        levels = rng.choice([5, 5, 5, 5, 11, -1], 150).repeat(rng.geometric(0.15, 150))
        values = levels[:150] + rng.uniform(-0.9, 0.9, 150)
    values[-4:] = rng.choice([5, 12])  # so that no delay is still running at the end
    times[-1] += 300
    return list(zip(times.tolist(), values.round(2).tolist(), strict=True))


def spans(table, name):
    rows = table[table["id"] == name][["began", "ended", "worst"]].astype(object)
    return rows.where(rows.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("seed", range(6))
def test_any_delivery_gives_the_excursions_of_the_file(feed, tmp_path, seed):
    rng, delay = np.random.default_rng(seed), [0, 200][seed % 2]
    sensors = pd.DataFrame({"id": [*"abh"], "alert_low": LOW, "alert_high": HIGH})
    live = feed(sensors := sensors.assign(alert_delay=delay), interval=900)
    records, messages = {name: record(rng, live.at, name == "h") for name in "abh"}, []
    for name, readings in records.items():
        for batch in np.split(np.array(readings), np.flatnonzero(rng.random(149) < 0.6) + 1):
            listed = [{"time": time, "value": value} for time, value in rng.permutation(batch)]
            payload = [listed, {"history": listed}, listed[0]][rng.integers(2 + (len(batch) == 1))]
            for _ in range(1 + (rng.random() < 0.2)):
                late = rng.exponential(3000) * (rng.random() < 0.3)
                messages.append((batch[-1, 0] + late, name, payload))
    for live.at, name, payload in sorted(messages, key=lambda message: message[0]):
        # A crash may come between storing a reading and judging it.
        crashes = rng.random() < 0.03
        live.send(name, payload, judged=not crashes and rng.random() < 0.8)
        if crashes:
            live.restart()
    live.wait(0)

    rows = [(pd.Timestamp(t, unit="s"), name, v) for name in records for t, v in records[name]]
    pd.DataFrame(rows, columns=["time", "id", "value"]).to_csv(tmp_path / "r.csv", index=False)
    filed = watch_history(*read_rounds(sensors, tmp_path / "r.csv")).excursions.sort_values("start")
    began, ended = (filed[name].map(pd.Timestamp.timestamp) for name in ("start", "end"))
    filed = filed.assign(began=began, ended=ended.mask(filed["ongoing"]))
    served = live.events("alert")
    assert len(served) > 3
    assert len(export_history(live.path)) == 450
    for name in "abh":
        assert spans(served, name) == spans(filed, name)
    for name in "ab":
        assert spans(served, name) == reference(records[name], delay)


def state(live):
    return live.loop.alarms.latest.state.item()


def steady(live, count=6, name="fridge", value=4.0):
    for number in range(count):
        live.wait(60)
        live.send(name, {"value": value + 0.1 * (number % 3)})


def test_a_fridge_that_dies_while_too_warm_stays_outside(feed):
    live = feed(FRIDGE)
    assert state(live) == "unknown"
    steady(live)
    live.send("fridge", 11.9)
    for _ in range(8):
        live.wait(600)
        live.model()
    live.restart()
    assert live.model().frame().loc["fridge", ["mean", "alert", "unknown"]].tolist() == [11.9, 1, 1]
    assert state(live) == "outside"
    assert live.events("alert")["ended"].isna().tolist() == [True]
    assert (
        live.events("unknown")["text"].item()
        == "fridge's value is unknown, because it has gone silent"
    )
    steady(live, 1)
    assert (state(live), live.loop.journal.ongoing) == ("inside", {})


def test_error_codes_are_unknown_and_end_no_alert(feed):
    live = feed(FRIDGE)
    steady(live)
    for value, expected in [(-127, "unknown"), (4, "inside"), (9, "outside"), (85, "outside")]:
        live.wait(60)
        live.send("fridge", value)
        assert state(live) == expected
        live.restart()
        assert state(live) == expected
    assert live.events("alert")["worst"].tolist() == [9]
    assert live.events("unknown")["ended"].isna().tolist() == [False, True]


def test_late_readings_shorten_a_gap(feed):
    live = feed(FRIDGE)
    steady(live)
    live.wait(3600)
    live.send("fridge", [{"time": live.at - age, "value": 4} for age in range(1800, 3600, 60)])
    assert live.events("unknown")["began"].item() > live.at - 1800


def test_a_gap_ends_at_the_time_of_the_reading_that_ends_it(feed):
    live = feed(FRIDGE)
    steady(live)
    back = live.at + 1800
    live.wait(3600)
    live.send("fridge", [{"time": back + 60 * n, "value": 4} for n in range(31)])
    assert live.events("unknown")["ended"].tolist() == [back]


def test_a_stuck_sensor_is_unknown_until_it_moves(feed):
    live = feed(FRIDGE, budget=0)
    for value in [*np.random.default_rng(0).normal(4, 0.1, 25), *[4] * 25]:
        live.wait(60)
        live.send("fridge", round(value, 2))
        live.model()
    assert state(live) == "unknown"
    live.wait(60)
    live.send("fridge", 4.2)
    live.model()
    live.wait(5)
    assert (state(live), live.events("unknown")["ended"].item()) == ("inside", live.at - 5)


def test_an_estimate_only_warns_and_never_before_a_first_reading(feed):
    live, rng = (
        feed(pd.DataFrame({"id": [*"abcde"], "alert_high": 30}), budget="100%"),
        np.random.default_rng(0),
    )
    for number in range(46):
        live.wait(60)
        level = 25 + 3 * np.sin(number / 3) + 4 * max(0, number - 42)
        live.model()
        names = "abcd" if number < 43 else "abc"
        live.loop.rounds.polling.among[3] = live.loop.rounds.network.pollable[3] = "d" in names
        live.loop.rounds.polls()
        live.publish([(f"motewise/sensors/{n}/reading", level + rng.normal(0, 0.1)) for n in names])
    live.model()
    assert live.events("alert")["id"].tolist() == [*"abc"]
    assert live.events("warning")["id"].tolist() == ["d"]
    assert "estimated" in live.events("warning")["text"].item()


def test_a_sensor_that_never_sends_is_unknown(feed):
    live = feed(pd.DataFrame({"id": ["fridge", "mute"], "alert_high": HIGH}))
    steady(live, 62)
    live.restart()
    steady(live, 1)
    assert [*live.loop.journal.ongoing] == [("unknown", "mute", "value")]


def test_a_slow_sensor_alarms_nobody_at_the_first_start(feed):
    live = feed(FRIDGE)
    live.model()
    for minute in range(35):
        if minute % 10 == 0:
            live.send("fridge", 4 + minute / 100)
        live.loop._poll(live.read())
        live.wait(60)
        assert "silent" not in live.health()["causes"]
    assert live.events("unknown").empty


@pytest.mark.parametrize("step", [5, 20, 600])
def test_a_batch_that_answers_a_poll_is_no_wrong_clock(feed, step):
    live = feed(FRIDGE, budget=1)
    live.model()
    assert live.loop.rounds.polls() == ["fridge"]
    live.wait(2)
    times = live.at - step * np.arange(8)[::-1]
    for time, value in zip(times, [4, 4, 5, 7, 9, 11, 13, 15], strict=True):
        live.send("fridge", {"time": time, "value": value})
    assert export_history(live.path)["time"].map(pd.Timestamp.timestamp).tolist() == [*times]
    assert spans(live.events("alert"), "fridge") == [[times[4], None, 15]]


@pytest.mark.parametrize("last", [4, 15])
def test_a_batch_keeps_its_order_with_no_times_or_a_fast_clock(feed, last):
    live, values = feed(pd.DataFrame({"id": [*"ab"], "alert_high": HIGH})), [4, 12, 4, last]
    live.send("a", [{"value": value} for value in values])
    for ahead, value in zip((-30, 4, 30, 60), values, strict=True):
        live.send("b", {"time": live.at + ahead, "value": value})
    alerts = live.events("alert")
    assert alerts["worst"].tolist() == [12, 15][: 1 + (last > HIGH)] * 2
    assert alerts["ended"].isna().sum() == 2 * (last > HIGH)


def test_a_reading_from_the_future_is_judged_at_its_arrival(feed):
    live = feed(FRIDGE)
    live.send("fridge", {"time": live.at + 86_400, "value": 15})
    assert spans(live.events("alert"), "fridge") == [[live.at, None, 15]]


def test_a_delay_runs_out_in_silence_and_a_late_reading_can_disprove_it(feed):
    live = feed(FRIDGE.assign(alert_delay="10min"))
    live.send("fridge", {"time": (start := live.at), "value": 9})
    live.wait(590)
    assert (state(live), len(live.events("alert"))) == ("outside", 0)
    live.wait(20)
    assert spans(live.events("alert"), "fridge") == [[start, None, 9]]
    live.send("fridge", {"time": start + 60, "value": 5})
    assert (len(live.events("alert")), len(live.events("withdrawn"))) == (0, 1)


def test_a_new_limit_holds_from_now_on_and_an_alert_keeps_its_story(feed):
    live = feed(FRIDGE)

    def set_limit(high):
        act = Act.parse({"act": "limit", "id": "fridge", "by": "Ann", "alert_high": high})
        live.loop._acts.do(act, live.loop.rounds.network)
        live.restart()
        return spans(live.events("alert"), "fridge")

    for value in (7, 4, 9, 12, 10):
        live.wait(60)
        live.send("fridge", value)
    began, now = live.at - 120, live.at
    assert set_limit(6) == [[began, None, 12]]
    assert live.events("alert")["text"].item() == "fridge is above its value limit of 6, at 12"
    live.wait(5)
    assert set_limit(11) == [[began, now + 5, 12]]
    assert live.events("withdrawn").empty


def listing(**names):
    exposes = [{"type": "numeric", "property": name} for name in ("temperature", "humidity")]
    return "zigbee2mqtt/bridge/devices", [
        {"friendly_name": name, "ieee_address": address, "definition": {"exposes": exposes}}
        for name, address in names.items()
    ]


@pytest.mark.parametrize("is_open", [True, False])
def test_history_limits_and_alerts_follow_a_rename(feed, is_open):
    limits = pd.DataFrame({"id": ["fridge"], "alert_high": HIGH})
    live = feed(None, limits, **ZIGBEE) if is_open else feed(limits, **ZIGBEE)
    live.publish([listing(fridge="0xa", hall="0xb")])
    live.send("fridge", {"temperature": 9})
    live.wait(1)
    live.send("vaccines", {"temperature": 12})  # before the bridge's news of the name
    live.publish([listing(vaccines="0xa", hall="0xb")])
    live.restart()
    assert spans(live.events("alert"), "vaccines") == [[live.at - 1, None, 12]]
    assert export_history(live.path)["id"].tolist() == ["vaccines"] * 2
    assert "limits" not in live.health()["causes"]
    live.publish([listing(hall="0xb")])
    assert live.events("alert")["ended"].isna().all()
    assert "limits" in live.health()["causes"] or not is_open


def test_two_devices_can_swap_names(feed):
    live = feed(**ZIGBEE)
    live.publish([listing(a="0xa", b="0xb"), ("zigbee2mqtt/a", {"temperature": 1})])
    live.publish([listing(b="0xa", a="0xb"), ("zigbee2mqtt/a", {"temperature": 2})])
    assert export_history(live.path).set_index("id")["value"].to_dict() == {"b": 1, "a": 2}
    live.publish([listing(b="0xb")])
    assert export_history(live.path).set_index("id")["value"]["b"] == 2


def test_limits_that_fit_nothing_are_a_named_problem(feed):
    limits = pd.DataFrame({"id": ["fridge", "frigde", "office"], "alert_high": [8, 8, 1000]})
    live = feed(None, limits, **ZIGBEE)
    live.publish([listing(fridge="0xa", office="0xb")])
    live.send("fridge", {"temperature": 9, "humidity": 50})
    assert live.events("alert")["quantity"].tolist() == ["temperature"]
    health = live.health()
    text = health["problems"][health["causes"].index("limits")]
    assert [f"{name!r}" in text for name in limits["id"]] == [False, True, True]


def test_an_unknown_id_that_sends_is_shown(feed):
    live = feed(FRIDGE)
    live.send("freezer", -18)
    assert "'freezer'" in " ".join(live.health()["notices"])


def test_a_low_battery_is_one_fault_until_it_is_replaced(feed):
    live = feed(FRIDGE)
    for volts in (3.6, 3.5, 2.8, 2.9, 2.8, None, 2.8):
        live.send("fridge", {"value": 4, "BatV": volts}) if volts else live.restart()
    assert live.events("low_battery")["ended"].isna().tolist() == [True]
    live.send("fridge", {"value": 4, "BatV": 3.6})
    assert live.events("low_battery")["ended"].isna().tolist() == [False]


def test_a_message_may_tell_of_the_battery_alone(feed):
    live = feed(**ZIGBEE)
    live.publish([listing(fridge="0xa"), ("zigbee2mqtt/fridge", {"battery": 4})])
    assert live.events("low_battery")["text"].item() == "fridge's battery is low, at 4 %"


def test_retention_keeps_what_is_still_in_force(feed):
    live = feed(pd.DataFrame({"id": ["fridge", "dead"], "alert_high": HIGH}))
    live.send("dead", 12)
    for name, value in [("dead", 9), ("fridge", 9), ("fridge", 4), ("fridge", 9), ("fridge", 4)]:
        live.wait(60)
        live.send(name, value)
    before = spans(live.events("alert"), "dead")
    assert not live.store.forget(live.at - 90)
    live.restart()
    assert export_history(live.path)["value"].tolist() == [9, 9, 4]
    assert spans(live.events("alert"), "dead") == before
    assert spans(live.events("alert"), "fridge") == [[live.at - 60, live.at, 9]]


def test_a_room_that_fails_while_the_service_is_down_raises_its_alert(bench):
    _, peer = bench.start_broker(), bench.peer("motewise/events")
    with bench.service(FRIDGE, interval=0.2, budget=0) as service:
        peer.send([("motewise/sensors/fridge/reading", "4")])
        bench.wait_for(lambda: service.counts["fresh"])
    stopped = pd.Timestamp.now("UTC")
    peer.send([("motewise/sensors/fridge/reading", f"{value}") for value in (5, 9, 14, 10, 5)])
    bench.wait_for(lambda: pd.Timestamp.now("UTC") > stopped + pd.Timedelta("1s"))
    bench.service(FRIDGE, interval=0.2, budget=0)
    bench.wait_for(lambda: any(e["kind"] == "alert" for e in peer.read("motewise/events")))
    (alert,) = export_history(bench.store, what="events").query("kind == 'alert'").itertuples()
    times = export_history(bench.store)["time"]
    assert (alert.began, alert.ended, alert.worst) == (times[2], times[5], 14)


@pytest.mark.parametrize(("zone", "pace"), [("cold", 0.25), ("", 3)])
def test_a_room_that_warms_and_recovers_is_one_story(feed, zone, pace):
    names = [f"{place}{number}" for place in ("cold", "office") for number in range(4)]
    sensors = pd.DataFrame({"id": names, "zone": [zone] * 4 + ["offices"] * 4})
    live, rng = (
        feed(sensors.assign(alert_high=[8] * 4 + [None] * 4), budget=0),
        np.random.default_rng(0),
    )
    for number in range(130):
        live.wait(60)
        warmth = np.clip(pace * (25 - abs(number - 80)), 0, 6)
        values = np.repeat([4 + warmth, 21 + np.sin(number / 15)], 4) + rng.normal(0, 0.08, 8)
        topics = (f"motewise/sensors/{name}/reading" for name in names)
        live.publish(zip(topics, values.round(2).tolist(), strict=True))
        live.model()
    events = export_history(live.path, what="events")
    assert sorted(events[["kind", "id", "zone"]].to_numpy().tolist()) == [
        ["alert", name, zone] for name in names[:4]
    ]
    assert events["ended"].notna().all()


def test_a_service_that_is_behind_catches_up_before_it_models_or_calls_anyone_silent(feed):
    live = feed(FRIDGE)
    steady(live)
    live.model()
    for value in [4, 4.1] * 10 + [9]:
        live.at += 60
        live.loop.link.inbox.add(Message("motewise/sensors/fridge/reading", b"%g" % value, live.at))
    live.loop.rounds.watch()
    live.loop._step(0)
    assert (
        export_history(live.path, what="events").query("id == 'fridge'")["kind"].item() == "alert"
    )
    assert live.loop.closed_rounds == 1
