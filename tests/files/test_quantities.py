from math import inf

import numpy as np
import pandas as pd
import pytest

from motewise import InputError
from motewise.readings.quantities import column_for, describe
from motewise.readings.units import convert


@pytest.mark.parametrize(
    ("name", "unit", "ends"),
    [
        ("humidity", "", (0, 100)),
        ("Relative Humidity", "%", (0, 100)),
        ("RH_1", "", (0, 100)),
        ("humidity", "g/kg", (0, inf)),
        ("absolute_humidity", "", (0, inf)),
        ("PM2.5", "", (0, inf)),
        ("CO₂", "", (0, inf)),
        ("value", "µg/m³", (0, inf)),
        ("wind_speed", "m/s", (0, inf)),
        ("wind_u", "m/s", (-inf, inf)),
        ("co2_flux", "", (-inf, inf)),
        ("temperature", "°C", (-273.15, inf)),
        ("light_sensor_temperature", "", (-inf, inf)),
        ("pressure", "Pa", (-inf, inf)),
        ("phase", "", (-inf, inf)),
    ],
)
def test_ranges_known_from_a_name_or_unit(name, unit, ends):
    assert describe(name, unit).range == ends


def test_readings_overrule_a_name_but_codes_do_not():
    values, humidity = np.random.default_rng(0).uniform(30, 102, (100, 4)), describe("humidity")
    assert humidity.fitting(10 * values).range == (0, inf)
    assert humidity.fitting(10 * values).within((0, 100)).range == (0, 100)
    values[:30] = [-999, 65535, -127, 255]
    assert humidity.fitting(values).range == (0, 100)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("temperature", "level"),
        ("Energy", "counter"),
        ("rainfall", "total"),
        ("rain_rate", "level"),
        ("windDirection", "angle"),
        ("contact", "state"),
    ],
)
def test_kinds_known_from_a_name(name, kind):
    assert describe(name).kind == kind


def test_units_convert_values_and_differences():
    assert convert(0.1, "psi", "hPa", difference=True) == pytest.approx(6.894757)
    assert convert(46, "deg F", "celsius") == pytest.approx(70 / 9)
    assert convert(9, "°F", "K", difference=True) == pytest.approx(5)
    assert convert(3, "furlong", "furlong") == 3
    with pytest.raises(InputError, match="'ppm' cannot be converted to '°C'"):
        convert(1, "ppm", "°C")


@pytest.mark.parametrize("bounds", [(5, 1), "01", 3, (1, 2, 3), ("low", 2)])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(InputError, match="bounds"):
        describe("level", bounds=bounds)


def test_a_quantitys_own_column_wins():
    table = pd.DataFrame({"deadband": [1, 2, None], "deadband_CO2": [None, 30, None]})
    np.testing.assert_array_equal(column_for(table, "deadband", "co2"), [1, 30, np.nan])
    np.testing.assert_array_equal(column_for(table, "deadband", "light"), [1, 2, np.nan])
