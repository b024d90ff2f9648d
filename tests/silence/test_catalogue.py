"""The expected bytes are those of the makers' own examples."""

import numpy as np
import pandas as pd
import pytest

from motewise import InputError
from motewise.sensing.reporting.catalogue import device_model, downlinks


def sent(model, *rows):
    usual = {"id": "a", "model": model, "quantity": "temperature", "unit": "°C"}
    table = downlinks(pd.DataFrame([usual | row for row in rows]))
    assert not table["tried"].any()
    return table["port"].iloc[0], table["hex"].tolist()


def test_devices_that_report_on_change():
    times = {"least_interval": 300, "heartbeat": 3600}
    damp = times | {"quantity": "humidity", "unit": "%", "deadband": 5, "heartbeat": 7200}
    warm = times | {"deadband": 0.5}
    assert sent("Netvox R718A", warm, damp) == (7, ["010B012C0E1001003201F4"])
    port, commands = sent("watteco", warm | {"unit": "°F", "deadband": 0.9})
    assert (port, commands[0]) == (125, "11060402000000298005803C0032")


def test_devices_that_take_an_interval_and_limits():
    fridge = {"heartbeat": 1200, "least_interval": 60, "alert_low": 2, "alert_high": 8}
    assert sent("EM300-TH", fridge) == (85, ["FF03B004", "FF023C00", "FF060C1400500000000000"])
    assert sent("tektelic", fridge | {"heartbeat": 900}) == (100, ["A000000384", "BB0802BC01"])
    assert sent("dragino", fridge | {"deadband": 1})[1] == ["010004B0"]


def test_a_limit_is_rounded_inward_and_a_missing_one_is_never_reached():
    freezer = {"heartbeat": 900, "alert_low": -np.inf, "alert_high": 0, "unit": "°F"}
    assert sent("tektelic", freezer)[1][1] == "BBEE80BC01"  # -18 °C for -17.8, and -128


def test_what_a_device_can_hold():
    watteco = device_model("watteco")
    assert watteco.held("heartbeat", np.array([10, 119, 3600])).tolist() == [60, 60, 3600]
    assert watteco.held("deadband", 0.1, "temperature", "°F") == pytest.approx(0.06 * 1.8)
    assert np.isnan(watteco.held("deadband", 20.0, "co2"))


def test_a_model_of_ones_own(tmp_path):
    file = tmp_path / "mine.toml"
    text = 'port = 9\ncommands = ["AA {heartbeat}"]\n'
    file.write_text(text + "settings.heartbeat = { step = 60, least = 60, most = 900, bytes = 1 }")
    assert sent(str(file), {"heartbeat": 5000}) == (9, ["AA0F"])
    file.write_text(text + "settings.interval = { least = 60, most = 900 }")
    with pytest.raises(InputError, match="unknown setting 'heartbeat'"):
        device_model(str(file))
    with pytest.raises(InputError, match="unknown device model 'elsys'"):
        device_model("elsys")
