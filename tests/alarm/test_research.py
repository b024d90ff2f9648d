"""The real radio, own ACKs, and what researchers plug in."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, alarm_environment, compare_alarms, load_scheme
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate import air as radio
from motewise.alarm.simulate.world import World

EXAMPLES = Path(__file__).parents[2] / "examples"
CANCELLING = f"{EXAMPLES}/cancelling_receiver.py:Cancelling"
RECORDED = f"{EXAMPLES}/recorded_traffic.py:Recorded"
PAIR = pd.DataFrame({"id": ["near", "far"], "x": [1.0, 30.0], "y": 0.0})
HUB = pd.DataFrame({"id": ["hub"], "x": 0.0, "y": 0.0})
BOTH_WAKE = {"gateways": HUB, "reach": 1e9, "radio": {"shadowing_db": 0, "fading_db": 0}}


class Always:
    """Sends on the first channel until it has an ACK."""

    @classmethod
    def create(cls, setup):
        return cls()

    def pilot(self, device):
        return 0

    def act(self, device, slot, context):
        return 1

    def learn(self, device, slot, context, pattern, ack):
        pass


def score(sensors=None, schemes=Always, alarms=50, **settings):
    given = {"runs": 1, "scored_share": 1} | settings
    return compare_alarms(sensors, schemes=schemes, alarms=alarms, **given).summary.iloc[0]


def test_capture_lets_the_near_device_through_and_its_own_ack_then_frees_the_slot():
    assert score(PAIR, reach=1e9)["success"] == 0
    assert score(PAIR, **BOTH_WAKE)[["success", "own_success"]].tolist() == [1, 0.5]
    assert score(PAIR, slots=2, **BOTH_WAKE)["own_success"] == 1
    assert score(PAIR, slots=2, ack="shared", **BOTH_WAKE)["own_success"] == 0.5


def test_the_papers_schemes_keep_their_shared_ack_on_a_real_radio():
    from motewise.alarm.catalogue import BUILT_IN, find_scheme

    real = World(AlarmSettings.parse({"radio": "802.15.4"}))
    own = [name for name in BUILT_IN if real.ack(find_scheme(name).scheme) == "own"]
    assert own == ["aloha", "planned"]
    assert real.ack(type("Needy", (Always,), {"needs_shared_ack": True})) == "shared"
    assert World(AlarmSettings()).ack(Always) == "shared"


def test_delivery_follows_the_link(cli):
    arguments = ["alarm", "compare", "--devices", 1, "--schemes", "aloha", "--alarms", 50, "--json"]
    found = [cli(*arguments, "--radio", "802.15.4", "--snr-db", snr).json for snr in (-30, 90)]
    assert [rows[0]["success"] for rows in found] == [0, 1]


def test_interference_cancellation_decodes_both():
    gentle = PAIR.assign(x=[10.0, 20.0])
    assert score(gentle, receiver=CANCELLING, **BOTH_WAKE)["own_success"] == 1
    assert score(gentle, **BOTH_WAKE)["own_success"] == 0.5


def test_recorded_traffic_wakes_the_logged_sets(tmp_path):
    times = pd.Timestamp("2025-01-01") + pd.to_timedelta([0, 60, 60.2, 120, 180], unit="s")
    log = pd.DataFrame({"time": times, "tag": ["far", "far", "near", "near", "far"]})
    log.to_csv(path := tmp_path / "log.csv", index=False)
    found = score(PAIR, alarms=2000, traffic=RECORDED, custom={"log": str(path)})
    assert found["success"] == pytest.approx(3 / 4, abs=0.03)


@pytest.mark.parametrize(("woken", "message"), [([2], "from 0 to 1"), ([], "woke nobody")])
def test_faulty_traffic_is_refused(woken, message):
    source = type("Faulty", (Always,), {"wake": lambda self, alarm, rng: woken})
    with pytest.raises(InputError, match=message):
        score(PAIR, traffic=source)


def test_a_run_on_a_real_radio_resumes_exactly(tmp_path):
    sensors = pd.DataFrame({"id": list("abcdef"), "x": np.arange(6) * 9.0, "y": [0, 9.0] * 3})
    sensors["floor"] = list("001122")
    walls = pd.DataFrame({"x1": [20, 9], "y1": -9, "x2": 20, "y2": 20, "floor": ["1", None]})
    links = pd.DataFrame({"source": list("abcde"), "target": "hub", "rssi": np.arange(5) * -7 - 66})
    for tables in ({"walls": walls}, {"links": links, "gateways": HUB}):
        given = {"schemes": "adaptive", "runs": 1, "reach": 9, "channels": 2} | tables
        whole = compare_alarms(sensors, alarms=600, scored_share=0.5, **given)
        compare_alarms(sensors, alarms=300, **given).save_schemes(tmp_path)
        rest = compare_alarms(resume=tmp_path, alarms=300, scored_share=1)
        pd.testing.assert_frame_equal(whole.summary, rest.summary)


def test_a_file_names_no_plug_in_so_resuming_needs_it_again(tmp_path):
    deaf = type("Deaf", (Always,), {"decode": lambda self, powers, decoded: None})
    given = {"schemes": "random", "alarms": 10, "runs": 1, "receiver": deaf}
    compare_alarms(**given).save_schemes(tmp_path)
    with pytest.raises(InputError, match="your own receiver; give it again"):
        compare_alarms(resume=load_scheme(tmp_path / "random.npz"))
    assert compare_alarms(resume=tmp_path, **given).trained["random"].alarms_seen == 20


def contexts(numbers, **settings):
    """Of one device whose link is far above the noise."""
    air = World(AlarmSettings(**{"devices": 2, "channels": 1, "snr_db": 200} | settings)).air()
    found = []
    for number in numbers:
        radio.begin_alarm(air, number, 1)
        air.pilots[0] = 1
        radio.exchange_pilots(air, np.array([1]))
        found.append(air.contexts[0, 0] / air.amplitudes[1])
    return np.array(found)


@pytest.mark.kernel
def test_fading_lasts_for_its_alarms():
    found = contexts(range(9), fading_lasts=3).reshape(3, 3)
    assert found == pytest.approx(found[:, :1].repeat(3, axis=1), rel=1e-6)
    assert len(np.unique(np.abs(found[:, 0]).round())) == 3


def test_the_broadcast_keeps_to_its_limit():
    assert np.mean(np.abs(contexts(range(3000), broadcast_db=10)) ** 2) == pytest.approx(
        10, rel=0.07
    )


def test_schemes_are_not_told_the_errors_in_the_links():
    world = World(AlarmSettings.parse({"faults.link_error_db": 10}))
    errors = 10 * np.log10(world.link_snr / world.setup("any", None).link_snr)
    assert set(errors.round(9)) == {-10, 10}


class Splitting(NamedTuple):
    """Tree splitting by a device's number, which needs to tell a collision from silence."""

    levels: np.ndarray
    splits: np.ndarray

    @classmethod
    def create(cls, setup):
        return cls(*np.zeros((2, setup.devices), np.int64))

    def pilot(self, device):
        self.levels[device] = self.splits[device] = 0
        return 0

    def act(self, device, slot, context):
        return int(self.levels[device] == 0)

    def observe(self, device, slot, successes, collisions):
        if collisions and self.levels[device] == 0:
            self.levels[device] = device >> self.splits[device] & 1
            self.splits[device] += 1
        else:
            self.levels[device] += 1 if collisions else -min(1, self.levels[device])

    def learn(self, device, slot, context, pattern, ack):
        pass


@pytest.mark.kernel
def test_feedback_lets_a_tree_resolve_every_message_within_64_slots():
    given = {"devices": 32, "channels": 1, "reach": 1e9, "ack": "own", "alarms": 2}
    found = score(schemes=Splitting, slots=64, **given)
    assert (found["own_success"], found["transmissions"]) == (1, 32 * 6)
    assert score(schemes=Splitting, slots=62, **given)["own_success"] == 31 / 32
    with pytest.raises(InputError, match="planned designs at most 8"):
        score(schemes="planned", slots=9)


@pytest.mark.kernel
def test_devices_that_notice_in_different_slots_do_not_collide():
    given = {"reach": 1e9, "slots": 64, "ack": "own", "at_once": 2, "alarms": 300}
    # They start in the same slot with a chance of 1/10 - 1/300, and then collide for ever.
    found = score(PAIR, radio={"detection_ms": 100}, **given)
    assert found["own_success"] == pytest.approx(0.903, abs=0.05)


def test_two_alarms_at_once_are_delivered_only_if_both_are():
    given = {"hazards": PAIR, "at_once": 2, "alarms": 2000} | BOTH_WAKE | {"reach": 0.5}
    assert score(PAIR, **given)["success"] == pytest.approx(0.5, abs=0.04)
    assert score(PAIR, slots=2, **given)["success"] == 1


def test_a_design_for_one_world_is_scored_in_another():
    given = {"schemes": "aloha", "devices": 40, "alarms": 2000, "scored_share": 0.5}
    misled = compare_alarms(reach=9, design={"reach": 0.5}, runs=1, **given)
    assert misled.trained["aloha"].state.send_probability == 1
    assert misled.summary["success"][0] < score(reach=9, **given)["success"] - 0.3
    with pytest.raises(InputError, match="design cannot change 'channels'"):
        score(design={"channels": 2})


def test_a_design_may_lack_a_table():
    seen = []
    spy = type("Spy", (Always,), {"create": lambda setup: seen.append(setup) or Always()})
    links = pd.DataFrame({"source": ["far"], "target": "hub", "rssi": -50})
    found = score(PAIR, spy, links=links, design={"links": ""}, **BOTH_WAKE)
    assert all(setup.network.links is None for setup in seen)
    assert found["own_success"] == 0.5


class SharesPastEight(Always):
    """Sound on the small networks of `check_scheme`."""

    def __init__(self):
        self.failures = [0] * 8

    def act(self, device, slot, context):
        return self.failures[device % 8] % 2

    def learn(self, device, slot, context, pattern, ack):
        self.failures[device % 8] += not ack


def test_shared_state_is_found_at_the_size_that_runs():
    score(schemes=SharesPastEight, devices=8)
    with pytest.raises(InputError, match=r"with 9 devices.*share no state"):
        score(schemes=SharesPastEight, devices=9)
    score(schemes=type("Oracle", (SharesPastEight,), {"shares_state": True}), devices=9)


def test_a_baseline_gets_paired_differences(cli, tmp_path):
    arguments = ["alarm", "compare", "--schemes", "random,aloha", "--alarms", 300, "--json"]
    aloha = cli(*arguments, "--baseline", "random", "--out", "out").json[1]
    assert 0 < aloha["low_difference"] < aloha["difference"] < aloha["high_difference"]
    assert {".pdf", ".svg", ".tex"} <= {path.suffix for path in (tmp_path / "out").iterdir()}
    assert cli(*arguments, "--baseline", "mab").status == 2


@pytest.mark.kernel
def test_the_environment_has_the_real_radio_and_shows_feedback():
    env = alarm_environment(PAIR, slots=3, feedback=True, render_mode=None, **BOTH_WAKE)
    env.reset()
    seen, rewards, *_ = env.step({"near": 1, "far": 1})
    assert rewards == {"near": 1, "far": 0}
    assert seen["far"]["observation"][2:].tolist() == [1, 1, 1]
    assert env.step({"far": 0})[0]["far"]["observation"][2:].tolist() == [1, 2, 0]
    assert env.state_space.contains(env.state())
    assert env.state()[-3:].tolist() == [1, 2, 0]


def test_the_environments_pilots_are_fixed_or_chosen_and_its_observations_scaled():
    def first(**given):
        env = alarm_environment(devices=3, channels=2, reach=1e9, **given)
        return env, env.reset()[0]["1"]["observation"]

    assert 0 < np.abs(first()[1]).max() < 10 < 1e3 < np.abs(first(scaled=False)[1]).max()
    assert not first(pilots="none")[1][:4].any()
    env, seen = first(pilots="chosen")
    assert seen.tolist() == [0, 0, 0, 0, 1, -1]
    pilots = {"1": 1, "2": 0, "3": 2}
    np.testing.assert_array_equal(env.step(pilots)[0]["1"]["observation"], first(pilots=pilots)[1])
    for wrong in ({"pilots": "some"}, {"pilots": {"1": 4}}, {"render_mode": "human"}):
        with pytest.raises(InputError):
            first(**wrong)
