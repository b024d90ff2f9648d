from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from motewise import InputError, Quantity
from motewise.sensing.limits.estimates import alerts_from_readings, probability_outside
from motewise.sensing.limits.scoring import score_alerts
from motewise.sensing.limits.table import limits_of, with_limits

SENSORS = pd.DataFrame(
    {"id": list("abcd"), "zone": ["cold", "cold", "hall", None], "alert_high": [6, *[np.nan] * 3]}
)


def runs(column):
    return [list(run) for on, run in groupby(range(len(column)), column.__getitem__) if on]


@pytest.mark.parametrize("seed", range(5))
def test_the_score_agrees_with_counting(seed):
    random = np.random.default_rng(seed)
    truth, active = random.normal(size=(60, 4)), random.random((60, 4)) < 0.4
    outside, waits, false = np.abs(truth) > 0.6, [], 0
    for out, on in zip(outside.T, active.T, strict=True):
        waits += [on[run].argmax() if on[run].any() else np.nan for run in runs(out)]
        false += sum(not out[run].any() for run in runs(on))
    score = score_alerts(truth, active, np.full(4, -0.6), np.full(4, 0.6))
    missed = np.isnan(waits).sum()
    assert score == pytest.approx((len(waits), missed, false, np.nanmean(waits), np.nanmax(waits)))


def test_the_probability_is_that_of_a_normal_distribution():
    summary = np.array([[5.0] * 3, [5 - 3.92] * 3, [5 + 3.92] * 3])
    low, high = np.array([4, -np.inf, 4]), np.array([8, np.inf, 8])
    found = probability_outside(summary, np.array([np.nan, np.nan, 8.1]), low, high)
    assert found == pytest.approx([norm.cdf(4, 5, 2) + norm.sf(8, 5, 2), 0, 1])


@pytest.mark.parametrize(
    ("values", "active"),
    [
        ([8.1, 7.95, 8.05, 7.9, 8.1, 5, 7.9], [1, 0, 1, 1, 1, 0, 0]),
        ([9, 7.95, 7.95, 7.95, 7.95], [1, 0, 0, 0, 0]),
        ([1, *[np.nan] * 5, 4], [1, 1, 1, 1, 1, 1, 0]),
    ],
)
def test_an_alert_does_not_chatter_and_does_end(values, active):
    found = alerts_from_readings(np.array(values)[:, None], np.array([2.0]), np.array([8.0]))
    assert found[:, 0].tolist() == active


def test_a_sensors_own_limit_wins_over_its_zones(tmp_path):
    path = tmp_path / "limits.csv"
    path.write_text("zone;id;alert_low;alert_high\ncold;;2,5;8\n;d;;30\n")
    for limits in (path, {"cold": (2.5, 8), "d": (None, 30)}):
        low, high = limits_of(with_limits(SENSORS, limits), Quantity())
        assert low.tolist() == [2.5, 2.5, -np.inf, -np.inf]
        assert high.tolist() == [6, 8, np.inf, 30]


def test_limits_for_one_quantity():
    rows = pd.DataFrame({"zone": ["hall"], "quantity": ["CO2"], "alert_high": [900]})
    for limits in (rows, {"CO2": {"hall": (None, 900)}}):
        table = with_limits(SENSORS[["id", "zone"]], limits)
        assert [limits_of(table, Quantity(name))[1][2] for name in ("CO2", "light")] == [
            900,
            np.inf,
        ]


@pytest.mark.parametrize(
    ("limits", "named"),
    [
        ({"colt": (2, 8)}, "did you mean 'cold'"),
        ({"cold": (8, 2)}, "give \\(low, high\\)"),
        ({"cold": (7, 9)}, "below alert_high; see sensor 'a'"),
        (pd.DataFrame({"zone": ["roof"], "alert_low": [1]}), "'roof', but no sensor"),
        (pd.DataFrame({"zone": ["cold"], "limit": [1]}), "alert_low or alert_high"),
    ],
)
def test_bad_limits_are_named(limits, named):
    with pytest.raises(InputError, match=named):
        limits_of(with_limits(SENSORS, limits), Quantity())
