import numpy as np
import pytest

import motewise


@pytest.fixture(scope="session")
def hall():
    """20 sensors of the built-in plant for 100 rounds, with a tenth of the readings missing."""
    sensors, readings = motewise.built_in_plant()
    sensors = sensors.iloc[::3].reset_index(drop=True)
    readings = readings.iloc[:100][sensors["id"]]
    return sensors, readings.mask(np.random.default_rng(0).random(readings.shape) < 0.1)


@pytest.fixture
def files(hall, tmp_path):
    """The options that name the hall's files."""
    hall[0].to_csv(tmp_path / "sensors.csv", index=False)
    hall[1].to_csv(tmp_path / "readings.csv")
    return "--sensors", "sensors.csv", "--readings", "readings.csv"
