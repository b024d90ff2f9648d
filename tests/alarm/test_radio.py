import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate import air as radio
from motewise.alarm.simulate.world import Layout, World
from motewise.network.site import layout_site
from motewise.streams import new_streams


def air_of(link_snr, channels, **rules):
    streams = new_streams(radio.AIR_STREAMS, 0, "test")
    return radio.new_air(np.array(link_snr, float), channels, streams, radio.Rules(**rules))


@given(st.lists(st.integers(0, 2**16 - 1), min_size=1, max_size=6), st.integers(0, 2**16 - 1))
def test_a_channel_gets_through_when_it_has_exactly_one_sender(patterns, busy):
    air = air_of([1] * 7, 16)
    air.patterns[: len(patterns) + 1] = [*patterns, busy]
    senders = [sum(pattern >> channel & 1 for pattern in patterns) for channel in range(16)]
    wanted = sum(1 << channel for channel in range(16) if senders[channel] == 1) & ~busy
    assert radio.resolve_slot(air, None, np.arange(len(patterns) + 1), len(patterns)) == wanted
    assert (air.acked[: len(patterns)] == (wanted != 0)).all()
    assert radio.count_channels(busy) == busy.bit_count()


def test_packets_and_acks_are_lost_independently():
    air, through, acks = air_of([1, 1], 2, packet_loss=0.3, ack_loss=0.2), [], []
    air.patterns[:] = 0b11, 0
    for number in range(20_000):
        radio.begin_alarm(air, number, 2)
        through.append(radio.resolve_slot(air, None, np.arange(2), 2) != 0)
        acks.append(air.acked.all())
    assert np.mean(through) == pytest.approx(1 - 0.3**2, abs=0.008)
    assert np.mean(acks) == pytest.approx((1 - 0.3**2) * 0.8**2, abs=0.012)


def test_contexts_have_the_power_that_equations_10_and_11_give():
    near, far = 5.0, 2.0
    air, contexts = air_of([near, 99, far], 2), []
    air.pilots[:2] = 0b01, 0b11
    for number in range(60_000):
        radio.begin_alarm(air, number, 2)
        radio.exchange_pilots(air, np.array([0, 2]))
        contexts.append(air.contexts[:2].copy())
    # A device's own pilot meets its fading twice, and the mean of |c|^4 is twice the square.
    wanted = [
        [near * (2 * near + far + 1) + 1, near * (far + 1) + 1],
        [far * (2 * far + near + 1) + 1, far * (2 * far + 1) + 1],
    ]
    assert np.mean(np.abs(contexts) ** 2, axis=0) == pytest.approx(np.array(wanted), rel=0.03)


def test_path_loss_is_clamped_near_the_base_station():
    site = layout_site(np.array([[6.0, 8.0], [0.0, 0.0], [-6.0, -8.0]]), 3)
    world = World(AlarmSettings(snr_db=0), Layout(site))
    assert 10 * np.log10(world.expected_snr) == pytest.approx([-38, 38, -38])
