import pandas as pd
import pytest

from motewise.network.batteries import SHELF_YEARS, lorawan_costs
from motewise.network.settings import EnergySettings

EM300 = pd.DataFrame({"battery_mah": [4000.0]})


def costs(spreading_factor, region="EU868", messages=144, sensors=EM300):
    return lorawan_costs(sensors, messages, spreading_factor, 10, region, EnergySettings())


@pytest.mark.parametrize(("region", "years"), [("EU868", 5.8), ("US915", 4.2)])
def test_a_milesight_em300_lasts_about_as_long_as_its_data_sheet_says(region, years):
    assert costs(10, region)["battery_years"][0] == pytest.approx(years, rel=0.25)


def test_no_life_is_quoted_beyond_the_shelf_life_nor_on_the_mains():
    years = costs(7, sensors=pd.DataFrame({"mains": [False, True]}))["battery_years"]
    assert years[0] == SHELF_YEARS and pd.isna(years[1])


def test_sending_half_as_often_saves_half_the_airtime_and_gains_under_twice_the_years():
    now, later = costs(12).iloc[0], costs(12, messages=72).iloc[0]
    assert now["airtime_s"] == pytest.approx(144 * 1.4828, rel=1e-3) == 2 * later["airtime_s"]
    assert 1.8 < later["battery_years"] / now["battery_years"] < 2
