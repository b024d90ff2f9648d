"""Miss rates against brute force, closed forms and the simulator."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise import InputError, RadioSettings, compare_alarms, plan_alarms
from motewise.alarm.plan.design import score_patterns, score_plan
from motewise.alarm.plan.search.exact import (
    aloha_miss,
    crowd_sizes,
    list_senders,
    missed_alarms,
    scenes_miss,
    site_miss,
)
from motewise.alarm.plan.search.scenes import Scenes, scene_blocks
from motewise.alarm.plan.search.trial import best_send_probability
from motewise.network.model import Network
from motewise.network.site import disc_site, hazard_points, layout_site


def brute_force(wake, patterns, chances, loss):
    """The miss rate by listing who wakes and what each sends; -1 is sleep."""
    missed = 0.0
    choices = [[-1, *np.flatnonzero(row)] for row in chances]
    for picks in itertools.product(*choices):
        if max(picks) < 0:
            continue
        chance = math.prod(
            1 - p if pick < 0 else p * row[pick]
            for p, pick, row in zip(wake, picks, chances, strict=True)
        )
        sent = patterns[[pick for pick in picks if pick >= 0]]
        solos = sum(((sent >> bit & 1).sum(axis=0) == 1).sum() for bit in range(4))
        missed += chance * loss**solos
    return missed / (1 - np.prod(1 - wake))


def one_scene_miss(wake, senders, loss, work=1e9, seed=0):
    scene = Scenes(np.array([0, len(wake)]), np.arange(len(wake), dtype=np.int32), wake, np.ones(1))
    return scenes_miss(lambda: [scene], senders, loss, work, np.random.default_rng(seed))


def frame(positions):
    return pd.DataFrame(positions, columns=["x", "y"]).rename_axis("id").reset_index()


@pytest.mark.kernel
@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.2]), st.booleans())
def test_a_fixed_plan_matches_brute_force(seed, loss, once):
    rng = np.random.default_rng(seed)
    wake = rng.random(6)
    wake[0] = 1.0
    plan = rng.integers(8, size=(6, 2))
    if once:
        plan = (1 << rng.integers(4, size=(6, 1))) * (rng.integers(3, size=(6, 1)) == [0, 1])
    score = one_scene_miss(wake, list_senders(plan), loss)
    assert not score.sampled
    assert score.miss == pytest.approx(brute_force(wake, plan, np.eye(6), loss), abs=1e-12)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.2]))
def test_a_random_table_matches_brute_force(seed, loss):
    rng = np.random.default_rng(seed)
    wake, patterns, chances = rng.random(4), rng.integers(4, size=(3, 2)), rng.dirichlet([1] * 3, 4)
    score = one_scene_miss(wake, list_senders(patterns, chances), loss)
    assert not score.sampled
    assert score.miss == pytest.approx(brute_force(wake, patterns, chances, loss), abs=1e-12)


@pytest.mark.parametrize("fixed", [True, False])
def test_sampling_is_unbiased_and_its_interval_covers(fixed):
    rng = np.random.default_rng(3)
    wake, patterns = np.array([0.9, 0.6, 0.3, 0.1, 0.001]), rng.integers(16, size=(5, 3))
    chances = np.eye(5) if fixed else rng.dirichlet([1] * 5, 5)
    truth = brute_force(wake, patterns, chances, 0.5)
    senders = list_senders(patterns, None if fixed else chances)
    scores = [one_scene_miss(wake, senders, 0.5, 5e4, seed) for seed in range(200)]
    assert all(score.sampled for score in scores)
    assert np.mean([score.miss for score in scores]) == pytest.approx(truth, rel=0.005)
    assert np.mean([score.low <= truth <= score.high for score in scores]) >= 0.92


@pytest.mark.kernel
def test_aloha_matches_brute_force():
    positions = np.random.default_rng(0).random((4, 2)) * 4
    site = layout_site(positions, 3.0, hazard_points(np.ones((1, 2)), np.ones(1), np.zeros(1)))
    wake = np.exp(-np.hypot(*(positions - 1).T) / 3)
    patterns = np.array(list(itertools.product([0, 1, 2], repeat=2)))
    chances = np.tile(np.outer([0.3, 0.35, 0.35], [0.3, 0.35, 0.35]).ravel(), (4, 1))
    miss = aloha_miss(crowd_sizes(site, 100), 0.7, 2, 2, 0.1)
    assert miss == pytest.approx(brute_force(wake, patterns, chances, 0.1))


def test_aloha_in_a_crowd_sends_one_packet_a_channel():
    def best(devices):
        site = layout_site(np.zeros((devices, 2)))
        network = Network.around(site, RadioSettings(model="collision"))
        return best_send_probability(site, 4, 1, 0.0, network)

    assert best(200) == pytest.approx(4 / 200, rel=0.02)
    assert best(1) == 1


def test_the_listed_misses_are_those_that_happen_and_as_often():
    wake = np.array([0.6, 0.3, 0.1])
    scene = Scenes(np.array([0, 3]), np.arange(3, dtype=np.int32), wake, np.ones(1))
    missed = missed_alarms(
        scene, np.array([[1], [1], [0]]), 0.0, 1e9, 2e5, np.random.default_rng(0)
    )
    sets = np.bincount(np.add.reduceat(1 << missed.devices, missed.starts[:-1])) / missed.size
    chances = np.where(np.arange(8)[:, None] >> np.arange(3) & 1, wake, 1 - wake).prod(axis=1)
    chances[[0, 1, 2, 5, 6]] = 0  # nobody wakes, or just one of the two that send
    assert sets == pytest.approx(chances / chances.sum(), abs=0.006)


def test_two_devices_on_a_line_match_the_closed_form():
    length, reach = 10.0, 3.0
    both = math.exp(-length / reach)
    detected = 2 * reach / length * (1 - both) - both
    site = layout_site(np.array([[0, 0], [length, 0]]), reach)
    score = site_miss(site, list_senders(np.ones((2, 1), int)))
    assert score.miss == pytest.approx(both / detected, rel=1e-5)
    assert score.undetected == pytest.approx(1 - detected, rel=1e-5)


@pytest.mark.parametrize(
    ("sides", "reach"), [((30, 20), 3), ((400, 2), 2), ((3, 900), 3), ((300, 300), 1.5)]
)
def test_quadrature_and_horizon_lose_under_a_percent(sides, reach):
    rng = np.random.default_rng(1)
    site = layout_site(rng.random((40, 2)) * sides, reach)
    masks = 1 << np.arange(40) % 2
    low, span = site.positions.min(axis=0), np.ptp(site.positions, axis=0)
    counts = np.ceil(span * np.sqrt(250_000 / span.prod()))
    xs, ys = (low[i] + span[i] * (np.arange(counts[i]) + 0.5) / counts[i] for i in range(2))
    grid = (xs[:, None] + 1j * ys).reshape(-1, 1)
    wake = np.exp(-abs(grid - site.positions @ [1, 1j]) / reach)
    failed = np.prod(
        [
            1 - (1 - p).prod(axis=1) * (p / (1 - p)).sum(axis=1)
            for p in (wake[:, ::2], wake[:, 1::2])
        ],
        axis=0,
    )
    undetected = (1 - wake).prod(axis=1).mean()
    score = site_miss(site, list_senders(masks[:, None]))
    assert 1 - score.undetected == pytest.approx(1 - undetected, rel=0.01)
    assert score.miss == pytest.approx((failed.mean() - undetected) / (1 - undetected), rel=0.01)


def test_blocks_hold_every_device_within_the_horizon():
    site = disc_site(3000, np.random.default_rng(0))
    points, weights = site.epicentres.quadrature(3000)
    blocks = list(scene_blocks(site, points, weights))
    woken = np.concatenate([np.add.reduceat(b.chances, b.starts[:-1]) for b in blocks])
    everyone = np.exp(-abs(points @ [[1], [1j]] - site.positions @ [1, 1j]) / 3).sum(axis=1)
    assert len(blocks) > 1
    assert woken == pytest.approx(everyone, abs=5e-5)


@pytest.mark.parametrize(("slots", "loss"), [(1, 0.0), (2, 0.3)])
def test_the_simulator_agrees(slots, loss):
    sensors = frame(disc_site(16, np.random.default_rng(2)).positions)
    shared = {"reach": 3, "channels": 2, "slots": slots}
    runs = compare_alarms(
        sensors,
        schemes="random,aloha,planned",
        alarms=400_000,
        scored_share=1,
        runs=1,
        faults={"packet_loss": loss},
        **shared,
    )
    patterns = list(itertools.product(range(4), repeat=slots))
    uniform = np.full((16, len(patterns)), 1 / len(patterns))
    random = score_patterns(sensors, uniform, patterns, reach=3, packet_loss=loss)
    followed = runs.trained["planned"].state.patterns
    planned = score_patterns(sensors, np.eye(16), followed, reach=3, packet_loss=loss)
    aloha = plan_alarms(
        sensors, packet_loss=loss, effort=0.01, radio="collision", **shared
    ).aloha_miss
    assert runs.summary["miss"].tolist() == pytest.approx(
        [random.miss, aloha, planned.miss], abs=0.003
    )
    assert runs.summary["undetected"].tolist() == pytest.approx([random.undetected] * 3, abs=0.003)


def test_probabilities_in_a_frame_are_matched_by_id():
    sensors = pd.DataFrame({"id": ["a", "b", "c"], "x": [0, 1, 9], "y": [0, 1, 5]})
    table = pd.DataFrame([[1, 0, 0], [0, 0, 1], [0, 1, 0]], index=["c", "b", "a"])
    plan = pd.DataFrame({"id": ["b", "a", "c"], "slot": [1, 1, None], "channel": [2, 1, None]})
    fixed = score_plan(sensors, plan, reach=3, radio="collision")
    assert score_patterns(sensors, table, reach=3) == fixed._replace(own=None)


@pytest.mark.parametrize(
    ("table", "patterns", "message"),
    [
        ([[0.5, 0.4], [1, 0]], None, "sum to 1"),
        ([[1.5, -0.5], [1, 0]], None, "at least 0"),
        ([[1, 0]], None, "each of the 2 sensors"),
        ([[1, 0], [1, 0]], [1], "each of the 2 columns"),
        ([[1, 0], [1, 0]], [1, -1], "whole number"),
        (pd.DataFrame([[1], [1]], index=[0, 7]), None, "'7', which the layout lacks"),
        (pd.DataFrame([[1]] * 3, index=[0, 1, 1]), None, "each of the 2 sensors"),
    ],
)
def test_a_bad_table_is_refused(table, patterns, message):
    with pytest.raises(InputError, match=message):
        score_patterns(frame([[0, 0], [1, 1]]), table, patterns)
