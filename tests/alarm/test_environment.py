import copy

import numpy as np
import pandas as pd
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from motewise._runtime.errors import InputError
from motewise.alarm.compare import compare_alarms
from motewise.alarm.environment import alarm_environment

CHANNELS = 3


def rule(device, slot, real_parts):
    """Depends on all that a device is shown, so that any difference in it changes the score."""
    return 1 << (device + slot + int(np.argmax(real_parts))) % CHANNELS


class Rule:
    @classmethod
    def create(cls, setup):
        return cls()

    def pilot(self, device):
        return 2**CHANNELS - 1

    def act(self, device, slot, context):
        return rule(device, slot, context.real)

    def learn(self, device, slot, context, pattern, ack):
        pass


def play(env, seed=None):
    """Each alarm's fate and the transmissions. Sleeping devices try to jam every channel."""
    observations, _ = env.reset(seed)
    delivered, transmissions = [], 0
    while env.agents:
        actions = dict.fromkeys(env.agents, 2**CHANNELS - 1)
        for device, agent in enumerate(env.agents):
            *context, awake, slot = observations[agent]["observation"]
            if awake:
                actions[agent] = rule(device, int(slot), context[:CHANNELS])
                transmissions += 1
        observations, _, _, _, infos = env.step(actions)
        if (info := infos[agent])["ended"]:
            delivered.append(info["delivered"])
    return delivered, transmissions


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("settings", [{}, {"slots": 3, "faults.ack_loss": 0.2, "faults.dead": 0.3}])
def test_passes_pettingzoos_own_tests(settings):
    def make():
        return alarm_environment(devices=8, channels=2, alarms=40, **settings)

    parallel_api_test(make(), num_cycles=200)
    parallel_seed_test(make)


@pytest.mark.parametrize(
    "settings",
    [{}, {"slots": 3, "faults": {"packet_loss": 0.2, "ack_loss": 0.2, "new_reach": 6.0}}],
)
def test_a_policy_scores_exactly_what_the_simulator_gives(settings):
    settings = {"devices": 15, "channels": CHANNELS, "alarms": 1100, "seed": 4} | settings
    simulated = compare_alarms(schemes=Rule, runs=1, scored_share=1, **settings).summary.iloc[0]
    delivered, transmissions = play(alarm_environment(**settings))
    assert len(delivered) == 1100
    assert 0.2 < simulated["success"] < 0.99
    assert np.mean(delivered) == pytest.approx(simulated["success"], abs=1e-12)
    assert transmissions / 1100 == pytest.approx(simulated["transmissions"], abs=1e-12)


def test_a_seed_names_an_episode_and_reset_goes_to_the_next():
    env = alarm_environment(devices=12, channels=CHANNELS, alarms=60)
    first, second = play(env), play(env)
    assert first != second
    assert (play(env, seed=1), play(env, seed=0)) == (second, first)
    assert len(play(env, seed=2**64 - 1)[0]) == 60


def test_only_waking_devices_may_send_and_are_rewarded():
    sensors = pd.DataFrame({"id": ["007", "b", "far"], "x": [0, 0, 900], "y": [0, 0, 0]})
    hazards = pd.DataFrame({"x": [0], "y": [0]})
    env = alarm_environment(sensors, hazards=hazards, reach=1, channels=2)
    observations, _ = env.reset()
    assert all(env.observation_space(name).contains(observations[name]) for name in env.agents)
    masks = {name: seen["action_mask"].tolist() for name, seen in observations.items()}
    assert masks == {"007": [1, 1, 1, 1], "b": [1, 1, 1, 1], "far": [1, 0, 0, 0]}
    assert env.step({"007": 1, "b": 0})[1] == {"007": 1, "b": 1, "far": 0}
    assert env.step({"007": 1, "b": 1})[1] == {"007": 0, "b": 0, "far": 0}
    for actions in ({"007": 1}, {"007": 1, "b": 4}, {"007": 1, "b": 1.5}):
        with pytest.raises(InputError, match="'b' is awake and needs an action below 4"):
            env.step(actions)


def test_stepping_needs_an_episode():
    with pytest.raises(InputError, match="reset"):
        alarm_environment(devices=2).step({})


def test_a_copy_made_in_mid_episode_goes_on_alike():
    def rewards(env):
        return [env.step(dict.fromkeys(env.agents, 1))[1] for _ in range(20)]

    env = alarm_environment(devices=5, alarms=100)
    env.reset(seed=3)
    rewards(env)
    twin = copy.deepcopy(env)
    assert rewards(twin) == rewards(env)
