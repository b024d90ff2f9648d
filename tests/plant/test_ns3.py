"""Our CSMA/CA against Debian's ns-3, on the same bursts."""

import runpy
from pathlib import Path

import pytest

peer = runpy.run_path(str(Path(__file__).parent / "ns3/peer.py"))
PERCENTILES = (50, 90, 99)


@pytest.fixture(scope="module")
def ns3(program, tmp_path_factory):
    program("g++")
    if not Path("/usr/include/ns3/lr-wpan-module.h").exists():
        pytest.skip("libns3-dev is not installed")
    return peer["build"](tmp_path_factory.mktemp("ns3"))


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize(("devices", "bursts"), [(2, 5000), (5, 3000), (10, 1500), (20, 1000)])
def test_csma_agrees_with_ns3(ns3, devices, bursts, hidden):
    scene = peer["Scene"](devices, hidden)
    # First messages come in waves, and a percentile near a gap needs a large sample to settle.
    theirs, ours = scene.theirs(ns3, bursts), scene.ours(10 * bursts)
    assert ours.delivered == pytest.approx(theirs.delivered, abs=0.05)
    assert ours.first_ms(PERCENTILES) == pytest.approx(theirs.first_ms(PERCENTILES), rel=0.2)


def test_the_settings_that_tuning_picks_do_in_ns3_what_they_do_here(ns3):
    scene = peer["Scene"](20, True, min_be=7, max_be=8, backoffs=5, retries=7)
    theirs, ours = scene.theirs(ns3, 300), scene.ours(300)
    assert min(ours.delivered, theirs.delivered) > 0.999
    assert ours.arrivals[ours.arrivals < 1e9].mean() == pytest.approx(
        theirs.arrivals[theirs.arrivals < 1e9].mean(), rel=0.1
    )
