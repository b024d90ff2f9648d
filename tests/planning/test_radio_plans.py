"""Plans on real links, and for every message, scored by a simulator of the tests' own."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, RadioSettings, plan_alarms, read_plan, save_plan, score_plan
from motewise._runtime.plugins import load_class
from motewise.alarm.plan.search.backlog import Uplinks
from motewise.alarm.plan.search.scenes import Scenes, draw_alarms
from motewise.alarm.plan.search.trial import NEVER, arrival_slots
from motewise.network.tables import network_from_tables
from motewise.report.plan_text import plan_findings

CANCELLING = load_class(f"{Path(__file__).parents[2]}/examples/cancelling_receiver.py:Cancelling")
RNG = np.random.default_rng(0)
ROOM = pd.DataFrame(RNG.random((30, 2)) * [12, 9], columns=["x", "y"])
ROOM["id"] = [f"s{row}" for row in range(30)]
HUB = pd.DataFrame({"id": ["hub"], "x": 6, "y": 4})
RSSI = -42 - 24 * np.log10(1 + np.hypot(ROOM["x"] - 6, ROOM["y"] - 4)) + RNG.normal(0, 5, 30)
LINKS = pd.DataFrame({"source": ROOM["id"], "target": "hub", "rssi": RSSI})
SITE = {"gateways": HUB, "reach": 2.5, "effort": 0.3}


def woken_in_room(alarms=40_000):
    rng, places = np.random.default_rng(1), ROOM[["x", "y"]].to_numpy()
    starts = rng.uniform(places.min(axis=0), places.max(axis=0), (alarms, 1, 2))
    woken = rng.random((alarms, 30)) < np.exp(-np.linalg.norm(starts - places, axis=2) / 2.5)
    return woken[woken.any(axis=1)]


def waits(table, woken, capture, slots=None):
    """The slot of each own message, (alarms, devices): inf if it never comes, NaN if asleep."""
    rng, arrived = np.random.default_rng(2), np.where(woken, np.inf, np.nan)
    for (slot, _), cell in table[table["slot"] <= (slots or 10**6)].groupby(["slot", "channel"]):
        senders = pd.Index(ROOM["id"]).get_indexer(cell["id"])
        sending = arrived[:, senders] == np.inf
        mw = sending * 10 ** ((RSSI.values[senders] + rng.normal(0, 2, sending.shape)) / 10)
        others = mw.sum(axis=1, keepdims=True) - mw
        through = sending & (mw > 10**0.3 * others if capture else others == 0)
        arrived[:, senders] = np.where(through, slot, arrived[:, senders])
    return arrived


def miss(table, slots):
    return 1 - np.isfinite(waits(table, woken_in_room(), True, slots)).any(axis=1).mean()


@pytest.mark.parametrize(("channels", "slots"), [(2, 1), (1, 2)])
def test_known_links_halve_alohas_misses_and_unknown_ones_still_beat_it(channels, slots):
    known = plan_alarms(ROOM, links=LINKS, channels=channels, slots=slots, **SITE)
    blind = plan_alarms(ROOM, channels=channels, slots=slots, **SITE)
    assert miss(known.table, slots) == pytest.approx(known.miss, rel=0.07)
    assert known.miss < 0.55 * known.aloha_miss
    assert blind.score.low < miss(blind.table, slots) < min(blind.score.high, known.aloha_miss)


def test_guessed_links_are_mended_only_well_within_range():
    sensors = pd.DataFrame({"id": ["near", "far"], "x": [26.0, 66], "y": 4.0})
    network = network_from_tables(sensors, RadioSettings(), "802.15.4", HUB)
    scene = Scenes(np.array([0, 2]), np.arange(2), np.ones(2), np.ones(1))
    rng = np.random.default_rng(0)
    backlog = Uplinks(network, 1, 0.0).backlog(draw_alarms(scene, 500, rng), rng)
    near, far = (10 * np.log10(backlog.powers[backlog.devices == row].min()) for row in (0, 1))
    assert far < -120 < near == pytest.approx(-90)


def test_sampled_aloha_is_tuned_as_well_as_by_the_formula():
    aims = {"reach": 4, "channels": 2, "effort": 0.3, "ack": "shared"}
    exact = plan_alarms(ROOM, radio="collision", **aims)
    sampled = plan_alarms(ROOM, radio={"capture_db": 200, "power_dbm": 100}, **aims)
    assert sampled.aloha_miss == pytest.approx(exact.aloha_miss, rel=0.04)
    again = score_plan(ROOM, sampled.table, radio="collision", reach=4, effort=0.3)
    assert sampled.miss == pytest.approx(again.miss, rel=0.05)


@pytest.mark.parametrize("channels", [1, 3])
def test_every_message_arrives_and_sooner_than_by_turns(channels):
    plan = plan_alarms(ROOM, radio="collision", channels=channels, reach=2.5, effort=0.3)
    assert np.isfinite(waits(plan.table, np.ones((1, 30), bool), False)).all()
    woken = woken_in_room()
    p99 = np.quantile(waits(plan.table, woken, False)[woken], 0.99)
    assert p99 == pytest.approx(plan.score.own.p99_slots, abs=1)
    assert p99 <= 0.9 * 30 / channels
    assert plan.miss < plan.aloha_miss


def test_devices_that_all_wake_go_straight_to_the_roll_call():
    plan = plan_alarms(ROOM.assign(x=0, y=0), radio="collision", channels=1, effort=0.05)
    assert plan.score.own.p99_slots <= plan.timetable.tries.length == 2 + 30


def test_a_device_changes_channel_at_each_try():
    table = plan_alarms(ROOM, channels=3, **SITE).table
    assert (table.groupby("id")["channel"].diff() != 0).all()
    assert set(zip(table["channel"], table["radio_channel"], strict=True)) == {
        (1, 15),
        (2, 20),
        (3, 25),
    }


def test_a_plan_that_hops_outlives_a_jammed_channel(tmp_path):
    fixed, hopping = (plan_alarms(ROOM, radio={"hopping": hops}, **SITE) for hops in (False, True))
    save_plan(hopping, tmp_path / "hopping.csv")
    stuck, free = (
        score_plan(ROOM, plan, radio={"jammed": 15}, **SITE).own
        for plan in (fixed.table, tmp_path / "hopping.csv")
    )
    assert (stuck.delivered, free.delivered) == pytest.approx((0, 1), abs=0.001)


@pytest.mark.parametrize("settings", [{}, {"packet_loss": 0.3}, {"radio.detection_ms": 40}])
def test_backing_off_drains_even_a_plan_in_which_all_collide(settings):
    heap = ROOM.assign(x=0, y=0)
    plan = pd.DataFrame({"id": ROOM["id"], "slot": 1, "channel": 1})
    score = score_plan(heap, plan, radio="collision", effort=0.05, **settings)
    assert score.miss > 0.8
    assert score.own.delivered > 0.75


def test_a_plan_is_made_for_and_scored_with_a_users_receiver():
    site = SITE | {"links": LINKS, "reach": 5, "effort": 0.1}
    usual, own = (plan_alarms(ROOM, receiver=one, **site) for one in (None, CANCELLING))
    borrowed = score_plan(ROOM, usual.table, receiver=CANCELLING, **site).own
    waited = [
        one.median_slots + one.p99_slots for one in (own.score.own, borrowed, usual.score.own)
    ]
    assert waited[0] < waited[1] < waited[2]


def test_a_receiver_in_plain_python_is_planned_for_even_on_the_papers_channel():
    class NeedsPairs:
        create = classmethod(lambda cls, radio: cls())

        def decode(self, powers, decoded):
            decoded[:] = len(powers) == 2

    aims = {"radio": "collision", "channels": 1, "slots": 1, "ack": "shared", "effort": 0.01}
    heap = ROOM[:3].assign(x=0, y=0)
    plan = plan_alarms(heap, receiver=NeedsPairs, **aims)
    assert (plan.miss, len(plan.silenced)) == (0, 1)
    assert plan.aloha_miss == pytest.approx(5 / 9, abs=0.1)


@pytest.mark.parametrize("own", [False, True])
def test_the_search_hears_what_the_receiver_does(own):
    rng = np.random.default_rng(3)
    gateways = pd.DataFrame({"id": ["a", "b"], "x": [0, 80], "y": 0})
    radio = RadioSettings(fading_db=0, shadowing_db=0, path_loss_exponent=3)
    network = network_from_tables(ROOM.assign(x=8 * ROOM["x"]), radio, "802.15.4", gateways)
    network = replace(network, receiver=CANCELLING) if own else network
    scene = Scenes(np.array([0, 30]), np.arange(30), np.full(30, 0.2), np.ones(1))
    sample, chosen = draw_alarms(scene, 300, rng), rng.integers(-1, 2, 30)
    backlog = Uplinks(network, 2, 0.0).backlog(sample, rng)
    patterns = np.where(chosen < 0, 0, 1 << chosen.clip(0))[:, None]
    arrived = arrival_slots(network.medium(2), sample, patterns, 1, rng) != NEVER
    assert 0.1 < arrived.mean() < 0.9
    assert np.array_equal(
        backlog.play(patterns[:, 0]), arrived[np.argsort(sample.devices, kind="stable")]
    )


@pytest.mark.kernel
def test_sampled_alarms_wake_devices_independently():
    chances = np.array([0.9, 0.3, 0.02])
    scene = Scenes(np.array([0, 3]), np.arange(3), chances, np.ones(1))
    sample = draw_alarms(scene, 200_000, np.random.default_rng(0))
    sets = np.bincount(np.add.reduceat(1 << sample.devices, sample.starts[:-1])) / 200_000
    bits = np.arange(8)[:, None] >> np.arange(3) & 1
    assert sets[1:] == pytest.approx(
        np.where(bits, chances, 1 - chances).prod(axis=1)[1:], abs=0.003
    )


def test_events_stay_on_their_floor():
    floors = pd.concat([ROOM.assign(floor=level, id=ROOM["id"] + level) for level in "abc"])
    aims = {"radio": "collision", "reach": 1, "effort": 0.1}
    one, three = plan_alarms(ROOM, **aims), plan_alarms(floors, **aims)
    assert three.score.undetected == pytest.approx(one.score.undetected, rel=0.02)
    assert len(three.floors) == 3
    at = pd.DataFrame({"x": ROOM["x"][:1], "y": ROOM["y"][:1], "floor": "b"})
    apart = floors[(floors["floor"] != "b") | (floors["id"] == "s1b")]
    gap = np.hypot(*(ROOM[["x", "y"]].iloc[1] - ROOM[["x", "y"]].iloc[0]))
    plan = plan_alarms(apart, hazards=at, **aims | {"reach": 9})
    assert plan.score.undetected == pytest.approx(1 - np.exp(-gap / 9))


def test_keep_adds_devices_and_moves_none(cli):
    ROOM[5:].to_csv("old.csv", index=False)
    ROOM.to_csv("new.csv", index=False)
    shared = ("alarm", "plan", "--reach", 2.5, "--set", "effort=0.2", "--json")
    numbers = ("--set", "radio.channel_numbers=[26, 12]", "--slots", 3)
    old = cli(*shared, "--sensors", "old.csv", "--channels", 2, *numbers, "--out", "a.csv").json
    new = cli(*shared, "--sensors", "new.csv", "--keep", "a.csv", "--out", "b.csv").json
    before, after = (read_plan(name).drop(columns="plan") for name in ("a.csv", "b.csv"))
    assert after[: len(before)].equals(before)
    assert (new["channel_numbers"], new["slots"]) == ([26, 12], 3)
    assert new["plan"] != old["plan"]
    assert new["miss"] < new["aloha_miss"]
    assert np.isfinite(waits(after, np.ones((1, 30), bool), False)).all()
    again = cli(*shared, "--sensors", "new.csv", "--keep", "b.csv", "--out", "c.csv").json
    assert again["plan"] == new["plan"]
    with pytest.raises(InputError, match="uses 2 channels"):
        plan_alarms(ROOM, keep="a.csv", channels=1)


def test_a_plan_that_aloha_beats_is_not_recommended():
    plan = plan_alarms(ROOM, radio="collision", channels=1, reach=6, ack="shared", effort=0.1)
    assert plan.aloha_miss < plan.miss
    assert not plan.summary()["recommended"]
    assert any("not recommended" in finding for finding in plan_findings(plan))


def test_a_target_is_not_called_met_while_alarms_go_undetected():
    plan = plan_alarms(ROOM, radio="collision", target=0.999, reach=0.7, effort=0.1)
    assert plan.miss < 0.001 < 0.2 < plan.score.lost
    assert "is missed once" in plan_findings(plan)[1]
    assert "is met" not in " ".join(plan_findings(plan))


def test_the_page_prints_whole_in_degrees_with_every_id(tmp_path, unprinted, program):
    if not subprocess.check_output([program("fc-list"), ":lang=ja"]):
        pytest.skip("no Japanese font is installed")
    ids = [f"Werk-Nord/Halle-3/Linie-{row}/温度/Kühlwasser-Rücklauf-Fühler" for row in range(70)]
    spots = np.random.default_rng(0).random((70, 2)) * 0.002 + [8.5, 47.4]
    sensors = pd.DataFrame(spots, columns=["lon", "lat"]).assign(id=ids, floor=["G", "1"] * 35)
    plan = plan_alarms(sensors, channels=4, effort=0.05)
    page = save_plan(plan, tmp_path / "plan.csv")[1]
    text = Path(page).read_text()
    assert all(name in text for name in ids)
    assert "longitude (°)" in text
    assert "x (m)" not in text
    assert len(re.findall("data:image/png", text)) == 2
    assert unprinted(page) == []


@pytest.mark.kernel
@pytest.mark.parametrize("radio", ["collision", "802.15.4"])
def test_a_tiny_plan_reaches_every_kernel(radio):
    hazards = pd.DataFrame({"x": [0.0], "y": 0.0})
    sensors = ROOM[:3].assign(x=[1.0, 2, 3], y=0.0)
    site = {"hazards": hazards, "reach": 2, "radio": radio, "packet_loss": 0.1, "effort": 0.01}
    plan = plan_alarms(sensors, channels=1, threads=1, **site)
    assert plan.score.undetected == pytest.approx(np.prod(1 - np.exp(-sensors["x"] / 2)))
    assert 0 < plan.miss < plan.aloha_miss


def test_a_wide_site_of_several_floors_detects_what_its_lone_devices_do():
    corners = pd.DataFrame({"x": [0, 300, 100], "y": [0, 300, 200]})
    floors = pd.concat([corners.assign(floor=level) for level in "ab"]).assign(id=range(6))
    plan = plan_alarms(floors, radio="collision", reach=3, effort=0.01)
    # A device senses 2 pi reach^2 of ground, and one in a corner a quarter of that.
    assert 1 - plan.score.undetected == pytest.approx(1.5 * 2 * np.pi * 9 / 300**2, rel=0.02)
