"""The one rule of who is heard, against closed forms, and the shortcuts against it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from motewise import RadioSettings
from motewise.alarm.plan.search.scenes import Sample
from motewise.alarm.plan.search.trial import arrival_slots
from motewise.network.receiver import lone_channels, receive
from motewise.network.settings import EnergySettings
from motewise.network.tables import network_from_tables
from motewise.streams import new_streams


def measured(rssi, **radio):
    """Devices 0, 1, ... with a row of dBm for each gateway; NaN is no link."""
    table = pd.DataFrame(np.atleast_2d(rssi)).rename(index="g{}".format, columns=str)
    links = table.stack().dropna().rename_axis(["target", "source"]).reset_index(name="rssi")
    sensors, gateways = pd.DataFrame({"id": table.columns}), pd.DataFrame({"id": table.index})
    settings = RadioSettings(**{"fading_db": 0} | radio)
    return network_from_tables(sensors, settings, "802.15.4", gateways, links)


def heard(medium, patterns):
    patterns = np.array(patterns)
    out = np.zeros_like(patterns)
    receive(medium, np.arange(len(patterns)), patterns, new_streams(1, 0), 0, out)
    return out.tolist()


def arrival_shares(medium, senders, alarms=20_000):
    devices = np.tile(np.arange(senders), alarms)
    sample = Sample(np.arange(alarms + 1) * senders, devices, np.zeros(alarms, int))
    slots = arrival_slots(medium, sample, np.ones((senders, 1), int), 1, np.random.default_rng(0))
    return (slots.reshape(alarms, senders) == 0).mean(axis=0)


@pytest.mark.kernel
@given(st.lists(st.integers(0, 15), min_size=1, max_size=6))
def test_the_papers_channel_carries_lone_frames_and_the_shortcut_agrees(patterns):
    sensors = pd.DataFrame({"id": [*map(str, range(6))], "x": 1e6 * np.arange(6), "y": 0.0})
    medium = network_from_tables(sensors, RadioSettings(), "collision").medium(4)
    lone = sum(bit for bit in (1, 2, 4, 8) if sum(bool(mask & bit) for mask in patterns) == 1)
    assert heard(medium, patterns) == [mask & lone for mask in patterns]
    assert lone_channels(np.array(patterns), len(patterns)) == lone


@pytest.mark.parametrize(
    ("rssi", "radio", "expected"),
    [
        ([-60, -63.1], {}, [1, 0]),
        ([-60, -62.9], {}, [0, 0]),
        ([-65, -60, -65], {}, [0, 0, 0]),  # the others add up
        ([-66.2, -60, -66.2], {}, [0, 1, 0]),
        ([-60, -70], {"capture_db": 12}, [0, 0]),
        ([-94.9], {}, [1]),
        ([-95.1], {}, [0]),
        ([-60], {"jammed": 15}, [0]),
        ([-60], {"jammed": 16}, [1]),
        ([np.nan, -90], {}, [0, 1]),
        ([[-60, np.nan], [np.nan, -60]], {}, [1, 1]),
    ],
)
def test_capture_sensitivity_jamming_and_several_gateways(rssi, radio, expected):
    assert heard(measured(rssi, **radio).medium(1), [1] * len(expected)) == expected


def test_gateways_with_one_receiver_share_the_channels_out():
    medium = measured([[-60, np.nan], [-60, -60]], receivers=1).medium(2)
    assert heard(medium, [1, 2]) == [1, 2]
    assert heard(medium, [2, 1]) == [2, 0]


def test_fading_has_the_stated_deviation():
    shares = arrival_shares(measured([-40, -44], fading_db=2).medium(1), 2)
    assert shares == pytest.approx(norm.cdf(np.array([1, -7]) / 8**0.5), abs=0.01)


def test_hopping_meets_a_jammed_channel_one_time_in_sixteen():
    medium = measured([-60], jammed=15, hopping=True).medium(1, packet_loss=0.2)
    assert arrival_shares(medium, 1) == pytest.approx(0.8 * 15 / 16, abs=0.01)


def test_a_users_receiver_stands_in_for_ours():
    class HearsAll(NamedTuple):
        unused: int

        @classmethod
        def create(cls, radio):
            return cls(0)

        def decode(self, powers, decoded):
            decoded[:] = True

    assert heard(replace(measured([-60, -60]), receiver=HearsAll).medium(1), [1, 1]) == [1, 1]


def test_each_radio_states_its_airtime_charge_and_range():
    real, papers = (
        RadioSettings(model=name, frame_bytes=50).phy for name in ("802.15.4", "collision")
    )
    assert real.frame_ns(20) == papers.frame_ns(53) == (6 + 50) * 8 / 250e3 * 1e9
    assert real.least_slot_ms == pytest.approx(1.792 + 0.192 + 0.352)
    assert real.charge(EnergySettings()) == 54.5
    slowest = 89 * 1482.752 + 4.6 * 2 * 8 * 32.768 + 5000  # sending, two windows, and waking
    assert RadioSettings(model="lorawan").phy.charge(EnergySettings()) == pytest.approx(slowest)
    far = np.array([80.0])
    assert real.rssi(far) == -120 < real.sensitivity_dbm
    assert papers.rssi(far) > papers.busy_dbm > papers.sensitivity_dbm
