import numpy as np
import pytest

from motewise.readings.error_codes import find_error_codes, find_error_codes_long


def wandering(level, size, digits=2):
    steps = np.random.default_rng(0).normal(size=(300, 8)).cumsum(axis=0)
    return (level + size * steps / np.abs(steps).max()).round(digits)


@pytest.mark.parametrize("share", [0.002, 0.05, 0.7])
@pytest.mark.parametrize(
    "code", [85, -127, -999, 65535, 6553.5, float(np.float32(655.35)), -555, 4.2e9, 3.4e38]
)
def test_a_code_is_found_however_often_it_is_sent(code, share):
    spoilt = np.random.default_rng(1).random((300, 8)) < share
    spoilt[7, :2] = True
    assert np.array_equal(find_error_codes(np.where(spoilt, code, wandering(18, 12))), spoilt)


@pytest.mark.parametrize(
    ("level", "size", "value"), [(75, 20, 85), (1010, 15, 999), (900, 500, 1023), (-80, 10, -99)]
)
def test_the_same_numbers_are_ordinary_elsewhere(level, size, value):
    readings = wandering(level, size, 0)
    readings[::40] = value
    assert not find_error_codes(readings).any()


def test_each_sensor_is_judged_by_its_own_readings():
    readings = np.column_stack([wandering(21, 2), wandering(82, 6)])
    readings[100, [0, 8]] = 85
    assert np.argwhere(find_error_codes(readings)).tolist() == [[100, 0]]


def test_a_rise_through_a_code_and_a_fall_to_zero_are_real():
    readings = wandering(21, 2)
    readings[-3:, 0], readings[-3:, 1:] = [70, 85, 97], 0
    assert not find_error_codes(readings).any()


def test_bounds_allow_for_calibration_but_not_for_nonsense():
    values = np.array([40, 45, 85, 101.5, 140, -1, np.nan])
    found = find_error_codes_long(values, np.zeros(7, int), (0, 100))
    assert values[found].tolist() == [140, -1]


def test_without_context_only_plain_codes_count():
    assert find_error_codes(np.array([[85.0, -127, 65535]])).tolist() == [[False, True, True]]
    assert find_error_codes(np.empty((0, 3))).shape == (0, 3)
