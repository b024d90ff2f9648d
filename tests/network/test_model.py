"""Path loss, walls, floors, measured links and coverage."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise import InputError, RadioSettings
from motewise.network.coverage import check_coverage
from motewise.network.places import with_floors
from motewise.network.tables import network_from_tables
from motewise.network.walls import wall_loss
from motewise.report.plan_text import coverage_finding

HUB = pd.DataFrame({"id": ["hub"], "x": 0.0, "y": 0.0})


def sensors(**columns):
    table = pd.DataFrame({"y": 0.0} | columns)
    return table.assign(id=[f"s{row}" for row in range(len(table))])


def network(table, gateways=HUB, links=None, walls=None, **radio):
    return network_from_tables(table, RadioSettings(**radio), "802.15.4", gateways, links, walls)


def test_path_loss_through_walls_and_floors():
    table = sensors(x=[-10.0, 10, 10, 0, 0.1], floor=["1", "1", "2", "3", "1"])
    walls = pd.DataFrame(
        {
            "x1": [5, 6],
            "y1": -1,
            "x2": [5, 6],
            "y2": 1,
            "floor": ["1", None],
            "loss_db": [6.9, None],
        }
    )
    rssi = network(table, HUB.assign(floor="1"), walls=walls).expected_uplinks.rssi[:, 0, 0]
    upstairs = 40 + 10 * np.log10(109) + 18.3 + 3.4 + 6.9 / 2
    two_up = 40 + 20 * np.log10(6) + 18.3 * 2 ** (4 / 3 - 0.46)
    assert -rssi == pytest.approx([60, 70.3, upstairs, two_up, 40], abs=1e-4)


def test_a_harsher_building_has_the_links_of_its_own_settings():
    walls = pd.DataFrame({"x1": [5], "y1": -1, "x2": 5, "y2": 1})
    harsh = network(sensors(x=[-100.0, 10]), walls=walls).in_building(1.0)
    assert -harsh.expected_uplinks.rssi[:, 0, 0] == pytest.approx([110, 83.4])
    stated = network(sensors(x=[1.0]), path_loss_exponent=4)
    assert stated.in_building(1.0) is stated


@given(st.integers(0, 10**6))
def test_walls_are_crossed_where_the_segments_meet(seed):
    rng = np.random.default_rng(seed)
    starts, ends, walls = rng.random((3, 2)), rng.random((4, 2)), rng.random((5, 4))

    def meets(start, end, wall):
        shares = np.linalg.solve(np.c_[end - start, wall[:2] - wall[2:]], wall[:2] - start)
        return ((shares > 0) & (shares < 1)).all()

    counts = [[sum(meets(a, b, wall) for wall in walls) for b in ends] for a in starts]
    assert wall_loss(starts, ends, walls, np.ones(5)).tolist() == counts


@pytest.mark.parametrize("second", [[0, 0, 0, 1], [0, 1, 0, 0], [0, 0, -0.5, 1], [0.5, 1, 0, 0]])
def test_a_path_through_a_joint_meets_one_wall(second):
    places, walls = np.array([[-1.0, 0], [1, 0]]), np.array([[0, -1, 0, 0], second], float)
    assert wall_loss(places, places, walls, np.ones(2)).tolist() == [[0, 1], [1, 0]]


def test_shadowing_has_the_stated_deviation_and_is_the_same_both_ways():
    net = network(sensors(x=np.arange(300.0)), shadowing_db=6)
    one, other = (net.uplinks(0, run).rssi - net.expected_uplinks.rssi for run in (0, 1))
    assert one.std() == pytest.approx(6, rel=0.1)
    assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.15
    everyone = np.arange(300)
    peers = net.between(everyone, everyone, 0)
    assert np.array_equal(peers, peers.T)
    assert (peers - net.modelled_rssi(net.devices, net.devices)).std() == pytest.approx(6, 0.03)


@pytest.mark.parametrize("first", [0, 1, 11])
def test_measured_links_by_channel(first):
    rows = [("s0", first, -60), ("s0", first + 1, -70), ("s1", first, -80), ("s2", None, -50)]
    links = pd.DataFrame(rows, columns=["source", "channel", "rssi"]).assign(target="hub")
    net = network(sensors(x=[1.0] * 4), links=links)
    assert net.channel_numbers(2).tolist() == [11, 12]
    expected = [[-60, -70, -65], [-80, -np.inf, -80], [-50] * 3, [-np.inf] * 3]
    assert net.expected_uplinks.rssi[:, 0, :3].tolist() == expected


def test_the_channel_that_reaches_the_most_devices_is_used():
    rows = [("s0", 15, 1), ("s1", 15, 0.2), ("s0", 17, 1), ("s1", 17, 1), ("s0", 12, 1)]
    links = pd.DataFrame(rows, columns=["source", "channel", "pdr"]).assign(target="hub", rssi=-80)
    assert network(sensors(x=[1.0] * 2), links=links).preferred_numbers[:3] == [17, 15, 12]


@pytest.mark.parametrize(
    ("heights", "floors"),
    [([0.5, 1, 3.5, 4, 7, 7], 3), ([0] * 30 + [2.7] * 2, 0), ([0, 0, 80, 80], 0), ([1, 2, 3], 0)],
)
def test_heights_make_floors_only_where_they_show_storeys(heights, floors):
    table = with_floors(sensors(x=0.0, z=heights))
    assert table.reindex(columns=["floor"])["floor"].nunique() == floors


def test_the_next_gateway_goes_where_it_gains_most():
    coverage = check_coverage(network(sensors(x=[10.0, -500, 300, 360, 420])))
    assert coverage.out_of_range == ["s1", "s2", "s3", "s4"]
    assert coverage.next_gateways[["beside", "gained"]].values.tolist() == [["s3", 3], ["s1", 1]]
    assert "beside 's3' would reach 3" in coverage_finding(coverage)


def test_measured_links_choose_the_gateways_without_positions():
    pairs = ["ab", "cb", "db", "fe", "ge"]
    links = pd.DataFrame(map(tuple, pairs), columns=["source", "target"]).assign(rssi=-70.0)
    coverage = check_coverage(network(pd.DataFrame({"id": [*"abcdefg"]}), None, links))
    assert coverage.out_of_range == ["e", "f", "g"]
    assert coverage.next_gateways.values.tolist() == [["e", 3]]


def test_one_far_device_does_not_draw_the_guessed_gateway_away():
    assert check_coverage(network(sensors(x=[0.0, 10, 20, 2000]), None)).out_of_range == ["s3"]


def test_stations_far_apart_need_another_radio():
    coverage = check_coverage(network(sensors(x=2e4 * np.arange(7)), None))
    assert "long-range radio" in coverage_finding(coverage)


def test_what_cannot_work_is_refused():
    table = sensors(x=[1.0, np.nan])
    with pytest.raises(InputError, match="'s1' ha"):
        network(table)
    with pytest.raises(InputError, match="no row from a sensor to a gateway"):
        network(table, links=pd.DataFrame({"source": ["s0"], "target": "s1", "rssi": -50}))
    with pytest.raises(InputError, match="need 4 receivers"):
        network(table[:1], receivers=1).medium(4)
