"""What each model of device can be told, and the downlinks that tell it.

The models are data, in `catalogue.toml`, which also describes the form of a user's own.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from motewise._runtime.errors import InputError, listed, unknown
from motewise._runtime.progress import log
from motewise._runtime.settings import Settings
from motewise.files.toml import read_toml
from motewise.readings.quantities import SUFFIXES, words_of
from motewise.readings.units import convert

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_TIMES, _BY_QUANTITY = ("heartbeat", "least_interval"), ("deadband", "alert_low", "alert_high")


class DeviceSetting(Settings):
    """One number that a device takes."""

    least: float
    most: float
    step: float = Field(1.0, gt=0)
    unit: str = ""
    bytes: int = Field(2, ge=1, le=8)
    add: int = 0


class DeviceModel(Settings):
    """A model of device: its settings by name, and the commands that carry them."""

    title: str = ""
    radio: Literal["lorawan", "zigbee"] = "lorawan"
    port: int = Field(1, ge=1, le=223)
    byte_order: Literal["big", "little"] = "big"
    frame_for_each_quantity: bool = False
    """Otherwise every message carries all the device's quantities."""
    tried: bool = False
    """Whether these bytes were ever tried on a real device."""
    commands: list[str] = Field(default_factory=list)
    settings: dict[str, DeviceSetting]

    @model_validator(mode="after")
    def _commands_are_bytes(self) -> Self:
        for command in self.commands:
            bytes.fromhex(_PLACEHOLDER.sub("", command))
            if strange := set(_PLACEHOLDER.findall(command)) - set(self.settings):
                raise ValueError(unknown("setting", min(strange), self.settings))
        return self

    def takes(self, setting: str, quantity: str) -> bool:
        """Whether it takes, say, a "deadband" or an "alert_high" for this quantity."""
        return _key(setting, quantity) in self.settings

    def held(self, setting: str, value: Any, quantity: str = "", unit: str = "") -> Any:
        """The nearest `value` that the device can hold, in `unit`; NaN if it takes no such setting.

        Times and limits are rounded to the safe side: a shorter wait, and an earlier alarm.
        """
        if not (own := self.settings.get(_key(setting, quantity))):
            return value * np.nan
        unit, is_band = own.unit and (unit or own.unit), setting == "deadband"
        rounding = np.rint if is_band else np.ceil if setting == "alert_low" else np.floor
        steps = rounding(np.round(convert(value, unit, own.unit, is_band) / own.step, 6))
        kept = np.clip(steps * own.step, own.least, own.most)
        return np.round(convert(kept, own.unit, unit, is_band), 9)

    def encode(self, values: dict[str, float]) -> list[bytes]:
        """The commands that carry any of these settings, each in its own unit.

        A command for several quantities gets a band or a limit that is never reached for the rest.
        One for a quantity that has no setting is left out.
        """

        def digits(found: re.Match[str]) -> str:
            own = self.settings[name := found[1]]
            harmless = own.least if name.startswith(("least", "alert_low")) else own.most
            count = round(values.get(name, harmless) / own.step) + own.add
            return count.to_bytes(own.bytes, self.byte_order, signed=count < 0).hex()

        def is_wanted(command: str) -> bool:
            names = set(_PLACEHOLDER.findall(command))
            return bool(values.keys() & (names - {*_TIMES} or names))

        # An interval alone must reach a device whose every command is about a quantity.
        chosen = [*filter(is_wanted, self.commands)] or self.commands * bool(values)
        return [bytes.fromhex(_PLACEHOLDER.sub(digits, command)) for command in chosen]


def known_as(quantity: str) -> str:
    """The catalogue's name for a quantity.

    >>> known_as("Temp C"), known_as("RH"), known_as("Soil moisture")
    ('temperature', 'humidity', 'soil_moisture')
    """
    name = "_".join(words_of(quantity)).removesuffix("_c").removesuffix("_f")
    return SUFFIXES.get(name, name)


def _key(setting: str, quantity: str) -> str:
    return setting if setting in _TIMES else f"{setting}_{known_as(quantity)}"


@cache
def _built_in() -> dict[str, Any]:
    return read_toml(Path(__file__).with_suffix(".toml"))


def device_model(name: str) -> DeviceModel:
    """A model of the catalogue however its name is spelt, or the one in a user's `.toml` file.

    >>> device_model("Milesight EM300-TH").takes("deadband", "temperature")
    False
    """
    if name.endswith(".toml"):
        return DeviceModel.parse(read_toml(name))
    # A part of the name will do, such as the maker or the model alone.
    letters = re.sub(r"[\W_]", "", name.casefold())
    found = [key for key in _built_in() if letters in key.replace("-", "")]
    if len(found) != 1:
        raise InputError(unknown("device model", name, [*_built_in(), "FILE.toml"]))
    return DeviceModel.parse(_built_in()[found[0]])


def downlinks(table: pd.DataFrame) -> pd.DataFrame:
    """The commands that set a reporting table on LoRaWAN devices: id, model, port, hex and tried.

    `table` has `id`, `model`, `quantity` and `heartbeat`, and perhaps `unit`, `least_interval`,
    `deadband`, `alert_low` and `alert_high`. A device takes the strictest of its rows' settings.

    >>> table = {"id": ["yard"], "model": "dragino", "quantity": "moisture", "heartbeat": 1200}
    >>> downlinks(pd.DataFrame(table))["hex"].tolist()
    ['010004B0']
    """
    rows = []
    # A predictor is firmware, and probes are set through the device that they belong to.
    rules = table.reindex(columns=["id", "device", "model", "reports"]).astype(object).fillna("")
    rules["id"] = rules["device"].where(rules["device"] > "", rules["id"])
    rules = rules[(rules["model"] > "") & (rules["reports"] != "predictor")]
    for (device, name), own in table.groupby([rules["id"], rules["model"]], sort=False):
        model = device_model(str(name))
        values: dict[str, float] = {}
        for row in own.to_dict("records"):
            for setting in (*_TIMES, *_BY_QUANTITY):
                key, value = _key(setting, row["quantity"]), row.get(setting, np.nan)
                if key in model.settings and np.isfinite(value):
                    wanted = model.settings[key].unit
                    unit = wanted and (row.get("unit") or wanted)
                    value = convert(value, unit, wanted, setting == "deadband")
                    held = model.held(setting, value, row["quantity"])
                    safer = max if setting == "alert_low" else min
                    values[key] = safer(held, values.get(key, held))
        banded = own["quantity"][own.get("deadband", own["heartbeat"] * 0) > 0]
        if model.commands and (unset := [q for q in banded if not model.takes("deadband", q)]):
            log.warning(f"{device!r} takes no deadband for {listed(unset)}, so none is sent.")
        for command in model.encode(values):
            rows.append((device, name, model.port, command.hex().upper(), model.tried))
    return pd.DataFrame(rows, columns=["id", "model", "port", "hex", "tried"])
