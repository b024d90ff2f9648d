import numpy as np
import pytest

from motewise import InputError
from motewise.sensing.reporting.budget import BudgetKeeper


def keep(activity, elasticity=1.0):
    """The messages over a budget of 10, downlinks included, and each round's factor."""
    keeper, random = BudgetKeeper(10, 50, 3600), np.random.default_rng(0)
    total, factors = 0, []
    for busy in activity:
        sent = random.poisson(10 * busy / keeper.factor**elasticity)
        total += sent + 50 * keeper.count(sent)
        factors.append(keeper.factor)
    return total / 10 / len(activity), np.array(factors)


@pytest.mark.parametrize("elasticity", [0.5, 1, 1.6])
@pytest.mark.parametrize("busy", [0.35, 1.3, 4])
def test_the_budget_is_kept_after_a_change_of_season(busy, elasticity):
    used, factors = keep(np.full(2000, busy), elasticity)
    assert 0.5 < used < 1.12
    assert 1 < len(set(factors)) < 12


def test_busy_days_and_calm_nights_cost_no_downlink():
    assert set(keep(np.resize(np.repeat([1.6, 0.1], 12), 1000))[1]) == {1}


def test_a_long_standstill_does_not_wind_the_bands_down_without_end():
    used, factors = keep(np.repeat([0, 1], 1500))
    assert factors.min() >= 0.35
    assert used < 1.12


def test_an_empty_budget_is_refused():
    with pytest.raises(InputError, match="above 0"):
        BudgetKeeper(0, 5, 60)
