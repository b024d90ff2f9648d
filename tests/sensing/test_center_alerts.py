from itertools import product

import numpy as np
import pandas as pd
import pytest

import motewise
from motewise import FusionCenter

HISTORY = 300


@pytest.fixture(scope="module")
def plant():
    sensors, readings = motewise.built_in_plant()
    sensors = sensors[::2].assign(zone=["east", "west"] * 15)
    return sensors, readings[sensors["id"]][: HISTORY + 96]


@pytest.fixture(scope="module")
def fitted(plant):
    return FusionCenter(plant[0], plant[1][:HISTORY])


def active(center):
    return center.alerts().query("active").index.tolist()


def test_limits_come_from_columns_and_zones(plant):
    sensors = plant[0].assign(alert_high=[25.0] + [np.nan] * 29)
    center = FusionCenter(sensors, limits={"east": (5, 30)})
    assert center.limits()[:3].fillna(0).to_numpy().tolist() == [[5, 25], [0, 0], [5, 30]]
    center.set_limits({"east": (None, 40)})
    assert center.limits()[:3].fillna(0).to_numpy().tolist() == [[0, 40], [0, 0], [0, 40]]
    assert list(center.alerts()) == ["probability", "active", "state", "estimated"]
    assert not active(center)


@pytest.mark.parametrize(("value", "is_code"), [(38.4, False), (-127, True), (65535, True)])
def test_the_first_reading_outside_raises_an_alert_and_a_code_a_fault(
    plant, fitted, value, is_code
):
    center, later = fitted.copy(), plant[1][HISTORY:]
    center.set_limits({"east": (5, 35), "west": (5, 35)})
    name = later.columns[4]
    center.tell(later.index[0], {**later.iloc[0][::5], name: value})
    assert active(center) == ([] if is_code else [name])
    assert center.flags().loc[name, "error_code"] == is_code
    assert name in center.ask(later.index[1], 3)
    assert active(center) == ([] if is_code else [name])
    center.tell(later.index[1], later.iloc[1][[name]])
    assert not active(center)


def test_looking_at_the_alerts_changes_none(plant, fitted):
    centers = fitted.copy(), fitted.copy()
    limit = plant[1][HISTORY:].median(axis=None)
    for center in centers:
        center.set_limits({"east": (None, limit)})
    for time, row in plant[1][HISTORY : HISTORY + 30].iterrows():
        for center in centers:
            center.tell(time, row[center.ask(time)])
        centers[0].alerts()
    pd.testing.assert_frame_equal(centers[0].alerts(), centers[1].alerts())


def test_unmeasured_sensors_get_probabilities_that_hold(plant, fitted):
    center, later, rows = fitted.copy(), plant[1][HISTORY:], []
    limits = later.median()
    center.set_limits({name: (None, limit) for name, limit in limits.items()})
    for time, row in later.iterrows():
        center.tell(time, row[ids := center.ask(time)])
        rows.append(center.alerts().drop(columns="state").assign(outside=row > limits).drop(ids))
    table = pd.concat(rows)
    bins = table.groupby(pd.cut(table["probability"], [-1, 0.1, 0.9, 1])).mean()
    # The middle bin has some 50 cells, so three of its standard errors are 0.2.
    assert ((bins["outside"] - bins["probability"]).abs() < [0.02, 0.2, 0.1]).all()
    assert (table["active"] == table["outside"]).mean() > 0.9


def test_polls_favour_a_sensor_near_its_limit(plant, fitted):
    later, counts = plant[1][HISTORY : HISTORY + 30].copy(), [0, 0]
    for name, (case, offset) in product(later.columns[1::3], enumerate((0.05, 30))):
        center = fitted.copy()
        for time, row in later.iterrows():
            center.set_limits({name: (None, row[name] + offset)})
            center.tell(time, row[ids := center.ask(time, 3)])
            counts[case] += name in ids
    assert counts[0] > 3 * counts[1]
