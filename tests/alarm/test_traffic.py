import numba
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from motewise._runtime.errors import InputError
from motewise.alarm.simulate.traffic import Traffic, _Bands, _screen
from motewise.network.site import disc_site, hazard_points, layout_site
from motewise.streams import new_streams, next_uniform


def draw(site, count, alive=None):
    traffic, blocks = Traffic(site, new_streams(1, 0, "test"), alive), []
    while (done := sum(block.size for block in blocks)) < count:
        blocks.append(traffic.alarms(done, count - done))
    return blocks


@pytest.mark.parametrize("corner", [0.0, 1e5])
def test_the_screen_passes_every_device_that_wakes_and_few_others(corner):
    spots = corner + np.random.default_rng(0).random((2, 200_000)) * 6
    bands = _Bands(np.empty(0, np.uint32), *spots.astype(np.float32), 1e-6 * (corner + 100))
    likely, counter = np.empty(200_000, np.uint32), np.uint64(5)
    screen = numba.njit(lambda *arguments: _screen(*arguments))
    passed = likely[: screen(bands, 0, 200_000, corner, corner, counter, likely)]
    streams = np.array([counter], np.uint64)
    draws = np.array([next_uniform(streams, 0) for _ in range(199_999)])
    wakes = 1 + np.flatnonzero(draws < np.exp(-np.hypot(*(spots[:, 1:] - corner))))
    assert np.isin(wakes, passed).all()
    assert len(passed) < 1.2 * len(wakes)


@pytest.mark.parametrize("devices", [5, 60, 3000])
@pytest.mark.parametrize("spot", [(0.0, 0.0), (1.02, -0.3)])
def test_devices_wake_with_the_papers_probability(devices, spot):
    disc = disc_site(devices, np.random.default_rng(1))
    epicentre = np.array([spot]) * disc.epicentres.half_sizes[0]
    site = layout_site(disc.positions, 3.0, hazard_points(epicentre, np.ones(1), np.zeros(1)))
    blocks = draw(site, 100_000)
    alarms = sum(block.size + block.undetected.sum() for block in blocks)
    counts = np.bincount(np.concatenate([block.woken for block in blocks]), minlength=devices)
    distances = cdist(epicentre, site.positions)[0]
    expected = alarms * np.exp(-distances / 3)
    # Rings, so that the far devices, which are skipped over, are checked too.
    rings = (distances // 3).astype(int)
    seen, wanted = np.bincount(rings, counts), np.bincount(rings, expected)
    assert (np.abs(seen - wanted) < 4 * np.sqrt(wanted) + 2).all()
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 3).all()


def test_no_device_wakes_twice_and_the_dead_never_do():
    site, alive = disc_site(2000, np.random.default_rng(2)), np.arange(2000) % 3 > 0
    (block,) = draw(site, 5000, alive)
    alarm = np.repeat(np.arange(block.size), np.diff(block.starts))
    assert len(set(zip(alarm, block.woken, strict=True))) == len(block.woken)
    assert alive[block.woken].all()


def test_an_alarm_does_not_depend_on_its_block():
    traffic = Traffic(disc_site(30, np.random.default_rng(3)), new_streams(1, 0, "test"))
    whole, tail = traffic.alarms(0, 100), traffic.alarms(37, 63)
    assert whole.woken[whole.starts[37] :].tolist() == tail.woken.tolist()


def test_epicentres_are_uniform_in_the_disc_and_follow_hazard_weights():
    disc = disc_site(60, np.random.default_rng(4), reach=1000)
    spots = np.concatenate([block.epicentres for block in draw(disc, 20_000)])
    areas = (spots**2).sum(axis=1) / disc.epicentres.half_sizes[0, 0] ** 2
    assert np.quantile(areas, [0.1, 0.5, 1]) == pytest.approx([0.1, 0.5, 1], abs=0.012)

    points = np.array([[0.0, 0], [1, 0], [2, 0], [3, 0]])
    hazards = hazard_points(points, np.array([1.0, 0, 6, 3]), np.zeros(4))
    (block,) = draw(layout_site(points, 1000, hazards), 20_000)
    shares = np.bincount(block.epicentres[:, 0].astype(int)) / 20_000
    assert shares == pytest.approx([0.1, 0, 0.6, 0.3], abs=0.012)


def test_a_reach_that_wakes_almost_nobody_is_refused():
    site = layout_site(np.array([[0.0, 0], [5e4, 5e4]]), 3.0)
    with pytest.raises(InputError, match="wakes almost nobody"):
        draw(site, 1000)


@pytest.mark.parametrize("shape", [(1e5, 4e4), (300, 0), (0.5, 0.5)])
def test_the_default_reach_wakes_as_many_as_in_the_paper(shape):
    rng = np.random.default_rng(5)

    def mean_woken(site):
        (block,) = draw(site, 10_000)
        return len(block.woken) / (block.size + block.undetected.sum())

    paper = np.mean([mean_woken(disc_site(60, rng)) for _ in range(12)])
    assert mean_woken(layout_site(rng.random((60, 2)) * shape)) == pytest.approx(paper, rel=0.05)


@pytest.mark.kernel
def test_a_long_reach_on_a_large_site_wakes_every_device_once():
    spots = np.random.default_rng(0).random((300, 2))
    site = layout_site(spots, 1e12)
    alarms = Traffic(site, new_streams(1, 0)).alarms(0, 2)
    for woken in np.split(alarms.woken, alarms.starts[1:-1]):
        assert sorted(woken) == list(range(300))
