"""The plans that the search finds."""

import itertools

import numpy as np
import pytest

from motewise.alarm.plan.search.exact import list_senders, site_miss
from motewise.alarm.plan.search.planner import plan_site
from motewise.network.site import disc_site, hazard_points, layout_site


def disc(devices, seed=0):
    return disc_site(devices, np.random.default_rng(seed))


def miss(site, plan, loss=0.0):
    return site_miss(site, list_senders(plan), loss, effort=0.3).miss


@pytest.mark.parametrize("seed", range(6))
def test_a_small_network_gets_the_optimum(seed):
    site = disc(6, seed)
    plans = (np.array(masks)[:, None] for masks in itertools.product([0, 1, 2], repeat=6))
    best = min(miss(site, plan) for plan in plans if plan[0, 0] < 2)
    assert miss(site, plan_site(site, 2, 1)) <= 1.003 * best


def test_repeats_reach_the_optimum_under_packet_loss():
    site = disc(3)
    patterns = [(0, 1), (1, 0), (1, 1)]
    best = min(miss(site, np.array(plan), 0.4) for plan in itertools.product(patterns, repeat=3))
    assert miss(site, plan_site(site, 1, 2, packet_loss=0.4), 0.4) <= 1.02 * best


@pytest.mark.parametrize(
    ("devices", "channels", "slots", "most"),
    [(60, 4, 1, 0.090), (60, 5, 1, 0.050), (10, 4, 1, 0.057), (60, 4, 3, 0.001)],
)
def test_miss_rates_in_the_papers_disc(devices, channels, slots, most):
    sites = [disc(devices, seed) for seed in range(3)]
    assert np.mean([miss(site, plan_site(site, channels, slots)) for site in sites]) <= most


@pytest.mark.parametrize(("channels", "slots"), [(1, 2), (3, 2), (2, 5), (16, 8)])
def test_every_device_sends_on_one_channel_at_a_time(channels, slots):
    plan = plan_site(disc(40), channels, slots, packet_loss=0.05, effort=0.1)
    assert plan.shape == (40, slots)
    assert plan.any(axis=1).all()
    assert np.bitwise_count(plan).max() == 1
    assert plan.max() < 2**channels


def test_with_room_for_all_each_device_sends_once_in_the_first_slot():
    plan = plan_site(disc(10), 16, 2)
    assert not plan[:, 1].any()
    assert sorted(plan[:, 0]) == [1 << channel for channel in range(10)]


def test_a_lone_device_repeats_only_if_packets_are_lost():
    site = layout_site(np.zeros((1, 2)))
    assert plan_site(site, 2, 3).tolist() == [[1, 0, 0]]
    assert plan_site(site, 2, 3, packet_loss=0.3).all()
    assert plan_site(site, 2, 1, packet_loss=0.3, multi_channel=True).tolist() == [[3]]


@pytest.mark.parametrize(("channels", "gain"), [(3, 1.0), (8, 0.85)])
def test_multi_channel_patterns_are_never_worse(channels, gain):
    site = disc(20)
    single, multi = (plan_site(site, channels, 1, multi_channel=flag) for flag in (False, True))
    assert miss(site, multi) <= gain * miss(site, single)


@pytest.mark.parametrize("slots", [1, 2])
def test_devices_at_one_spot_never_miss(slots):
    site = layout_site(np.ones((400, 2)))
    assert miss(site, plan_site(site, 2, slots, effort=0.1)) == 0


def test_a_plan_follows_the_hazards():
    positions = disc(60).positions
    hazards = hazard_points(np.array([[6.0, 0], [-3, 4]]), np.array([3.0, 1]), np.array([1.0, 0]))
    site = layout_site(positions, 3, hazards)
    blind = plan_site(layout_site(positions, 3), 3, 1)
    assert miss(site, plan_site(site, 3, 1)) < 0.6 * miss(site, blind)
