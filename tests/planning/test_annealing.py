"""The annealer, on a landscape that knows nothing of radios."""

from typing import NamedTuple

import numpy as np
import pytest

from motewise.alarm.plan.search.annealing import anneal


class Menu(NamedTuple):
    """Every device faces the same fixed costs."""

    starts: np.ndarray
    costs: np.ndarray
    chosen: np.ndarray

    def price(self, device, costs):
        for choice in range(len(costs)):
            costs[choice] += self.costs[choice]

    def move(self, device, choice):
        self.chosen[device] = choice

    def settle(self, last):
        pass


@pytest.mark.parametrize("heat", [0.0, 0.2])
def test_choices_follow_boltzmanns_rule_and_the_tolls(heat):
    devices, costs, tolls = 40_000, np.array([1.0, 10, 11, 11]), np.array([np.inf, 1, 1, 1.2])
    menu = Menu(np.arange(devices + 1), costs, np.full(devices, -1))
    order, each = np.arange(1, devices), np.tile(tolls, (devices, 1))
    anneal(menu, order, each, np.array([heat]), np.random.default_rng(0))
    odds = np.exp(-costs * tolls / (10 * heat)) if heat else np.array([0, 1, 0, 0])
    shares = np.bincount(menu.chosen[1:], minlength=4) / len(order)
    assert shares == pytest.approx(odds / odds.sum(), abs=0.01)
    assert (shares[0], menu.chosen[0]) == (0, -1)
