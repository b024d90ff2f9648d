from math import comb

import numpy as np
import pandas as pd
import pytest

from motewise import compare_alarms
from motewise.alarm.catalogue import find_scheme
from motewise.alarm.schemes.arbitration import (
    THRESHOLDS,
    Arbitration,
    _Search,
    count_misses,
    enter,
    improve,
    new_tables,
)
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.run import simulate
from motewise.alarm.simulate.world import World

NO_CONTEXT = np.zeros(3, complex)


def misses(schemes, sensors=None, **settings):
    result = compare_alarms(sensors, schemes=schemes, **{"runs": 1} | settings)
    return result.summary.set_index("scheme")["miss"]


def at_one_spot(count):
    return pd.DataFrame({"id": [f"d{number}" for number in range(count)], "x": 0.0, "y": 0.0})


def test_random_matches_its_closed_form():
    devices, channels, chance = 8, 3, np.exp(-1)
    crowds = [comb(devices, k) * chance**k * (1 - chance) ** (devices - k) for k in range(9)]
    missed = sum(crowds[k] * (1 - k / 2**k) ** channels for k in range(1, 9)) / (1 - crowds[0])
    row = compare_alarms(
        at_one_spot(devices),
        hazards=pd.DataFrame({"x": [2.0], "y": [0.0]}),
        schemes="random",
        reach=2,
        channels=channels,
        scored_share=1,
    ).summary.iloc[0]
    assert row["miss"] == pytest.approx(missed, abs=0.003)
    assert row["undetected"] == pytest.approx(crowds[0], abs=0.001)
    woken = devices * chance / (1 - crowds[0])
    assert row["transmissions"] == pytest.approx(woken * channels / 2, rel=0.005)


def test_retries_stop_at_the_ack_and_are_charged():
    row = compare_alarms(
        at_one_spot(1), schemes="aloha", slots=3, aloha={"send_probability": 0.5}, scored_share=1
    ).summary.iloc[0]
    assert row["success"] == pytest.approx(7 / 8, abs=0.003)
    assert row["airtime"] == pytest.approx(1 + 1 / 2 + 1 / 4, abs=0.005)
    assert row["transmissions"] == pytest.approx(7 / 8, abs=0.003)


@pytest.mark.parametrize(
    ("schedule", "tau"),
    [("geometric", lambda n: 0.985**n), ("harmonic", lambda n: 1 / (1 + 0.015 * n))],
)
@pytest.mark.kernel
def test_mab_follows_equation_15(schedule, tau):
    settings = AlarmSettings.parse({"devices": 1, "channels": 3, "mab.schedule": schedule})
    mab, values, rng = (
        find_scheme("mab").create(World(settings)),
        np.zeros(8),
        np.random.default_rng(0),
    )
    greedy = []
    for n in range(3000):
        pattern, ack = mab.act(0, 0, NO_CONTEXT), bool(rng.random() < 0.5)
        greedy.append(pattern == values.argmax())
        mab.learn(0, 0, NO_CONTEXT, pattern, ack)
        values[pattern] = (1 - tau(n)) * values[pattern] + tau(n) * ack
        assert mab.values[0, 0] == pytest.approx(values)
        assert mab.best[0, 0] == mab.values[0, 0].argmax()
    assert np.mean(greedy[200:]) == pytest.approx(0.9 + 0.1 / 8, abs=0.02)


def test_adaptive_learns_to_beat_tuned_aloha():
    miss = misses("aloha,adaptive", runs=4)
    assert miss["adaptive"] < 0.75 * miss["aloha"]


@pytest.mark.parametrize("new_reach", [1.2, 5.0])
def test_adaptive_recovers_after_a_change(new_reach):
    changed = {"faults": {"new_reach": new_reach, "change_at": 40_000}, "runs": 2}
    just_after = misses("adaptive", alarms=40_300, scored_share=300 / 40_300, **changed)
    later = misses("adaptive", alarms=120_000, scored_share=0.1, **changed)
    fresh = misses("adaptive", reach=new_reach, alarms=80_000, runs=2)
    assert later["adaptive"] < 0.7 * just_after["adaptive"]
    assert later["adaptive"] < fresh["adaptive"] + 0.02


@pytest.mark.parametrize("scheme", ["adaptive", "planned", "arbitrated"])
def test_with_two_slots_a_lone_device_always_gets_through(scheme):
    sensors = pd.DataFrame({"id": list("abcdefgh"), "x": np.arange(8) * 100.0, "y": 0.0})
    settings = {"hazards": sensors, "reach": 1, "slots": 2, "alarms": 3000, "scored_share": 1}
    assert misses(scheme, sensors, channels=2, snr_db=60, **settings)[scheme] == 0


def test_arbitration_pays_when_pilots_are_heard():
    miss = misses("planned,arbitrated", devices=30, scored_share=1)
    assert miss["arbitrated"] < 0.15 * miss["planned"]


def test_arbitration_needs_neither_a_strong_broadcast_nor_exact_links():
    world = World(AlarmSettings(scored_share=1))
    state = find_scheme("arbitrated").create(world)
    assert world.air(state).rules.broadcast_limit == 1
    for error in (0, 10):
        settings = world.settings.replace(broadcast_db=0, faults={"link_error_db": error})
        assert simulate(state, World(settings)).success > 0.985


def test_the_design_predicts_what_the_simulator_finds():
    world = World(AlarmSettings(devices=20, snr_db=45, scored_share=1))
    entry = find_scheme("arbitrated")
    state, setup = entry.create(world), world.setup("check", world.settings.arbitrated)
    sample = _Search(setup, state.broadcast_floor, state.broadcast_limit).sample(10_000)
    sample = sample._replace(snr=world.link_snr[sample.woken])
    levels = np.searchsorted(THRESHOLDS, state.thresholds)
    design, costs = Arbitration(state.groups, levels, state.patterns[:, 0].copy()), np.eye(16)[0]
    enter(design, sample)
    predicted = count_misses(sample, costs) / len(sample.uplink)
    assert state.groups.any()
    assert 1 - simulate(state, world).success == pytest.approx(predicted, rel=0.2)


@pytest.mark.parametrize("snr_db", [-30, 30])
def test_arbitration_does_no_harm_when_they_are_not(snr_db):
    miss = misses("planned,arbitrated", devices=20, snr_db=snr_db, scored_share=1)
    assert miss["arbitrated"] < miss["planned"] + 0.005


def test_every_arbitrated_device_sends_a_pilot():
    result = compare_alarms(schemes="arbitrated", devices=12, runs=1, alarms=10)
    state = result.trained["arbitrated"].state
    assert all(0 < state.pilot(device) < 16 for device in range(12))
    assert result.summary["airtime"][0] == 3


def test_dead_devices_and_new_hazards_change_the_alarms():
    sensors = pd.DataFrame({"id": list("abcd"), "x": [0.0, 0, 0, 500], "y": 0.0})
    shared = {"hazards": sensors[:1], "reach": 1, "channels": 1, "aloha": {"send_probability": 1}}
    assert misses("aloha", sensors, **shared)["aloha"] == 1
    assert misses("aloha", sensors, new_hazards=sensors[3:], **shared)["aloha"] == 0
    assert misses("aloha", sensors[:3], faults={"dead": 0.67}, **shared)["aloha"] == 0


@pytest.mark.kernel
@pytest.mark.parametrize("name", ["random", "aloha", "adaptive", "nnbb-thompson", "nnbb-ucb"])
def test_a_device_whose_sending_pays_mostly_sends(name):
    settings = AlarmSettings(devices=2, channels=2, slots=2)
    scheme, patterns = find_scheme(name).create(World(settings)), []
    for slot in [0, 1] * 30:
        patterns.append(scheme.act(1, slot, NO_CONTEXT[:2]))
        scheme.learn(1, slot, NO_CONTEXT[:2], patterns[-1], patterns[-1] != 0)
    assert set(patterns) <= {0, 1, 2, 3}
    assert np.count_nonzero(patterns) > 35


@pytest.mark.kernel
def test_each_step_of_the_design_is_the_devices_best_choice():
    world = World(AlarmSettings(devices=4, channels=2, snr_db=25))
    sample = _Search(world.setup("check", world.settings.arbitrated), 7.0, 1.0).sample(40)
    design = Arbitration(*np.array([[0, 1, 1, 0], [2, 2, 2, 2], [1, 1, 2, 3]]))
    costs, tables = np.array([1, 0.1, 0.1, 0.01]), new_tables(4, 2, 4, 4)

    def misses_with(*choice):
        changed = Arbitration(*np.array(design))
        changed.groups[3], changed.levels[3], changed.patterns[3] = choice
        enter(changed, sample)
        return count_misses(sample, costs)

    enter(design, sample)
    improve(design, sample, np.array([0, 3]), np.arange(4), costs, tables)
    found = count_misses(sample, costs)
    least = min(misses_with(*choice) for choice in np.ndindex(2, len(THRESHOLDS), 4))
    assert found == pytest.approx(least)
