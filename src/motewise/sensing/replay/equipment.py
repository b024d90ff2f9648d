"""What is known of the devices behind a history: their models, their radio and its losses."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.readings.quantities import Quantity
from motewise.readings.record import Record
from motewise.readings.uplinks import frame_counts
from motewise.sensing.reporting.catalogue import DeviceModel, device_model

ZIGBEE, LORAWAN = "zigbee", "lorawan"
MOST_LOSS = 0.9


@dataclass(frozen=True)
class Equipment:
    """Each array has an entry for each sensor."""

    owners: Ints
    """The first sensor of the same device, since a device may have several probes."""
    loss: Floats
    """The share of its messages that do not arrive."""
    names: Array
    """Its model's name, which is empty if the catalogue does not have it."""
    models: dict[str, DeviceModel] = field(default_factory=dict)
    """By name. Under the empty name is the model that the others are assumed to be."""
    radio: str = ""
    """`ZIGBEE` or `LORAWAN` if there is evidence for one."""
    ack: bool = False
    heartbeat: float | None = None
    least_interval: float = 0.0
    """These two are the user's, in seconds."""
    is_advice: bool = False
    """Whether real devices are to follow the result, as with a schedule."""

    @classmethod
    def plain(cls, count: int) -> "Equipment":
        """Sensors of which nothing is known, on a link that loses nothing."""
        return cls(np.arange(count), np.zeros(count), np.full(count, "", object))

    @property
    def devices(self) -> int:
        return len(np.unique(self.owners))

    @property
    def is_joint(self) -> bool:
        """Whether a device is known to send all of its readings whenever one is due."""
        return self.radio == LORAWAN or self.devices < len(self.owners)

    def which(self, is_so: Any) -> Bools:
        """The sensors for whose model the function `is_so` holds."""
        return np.isin(self.names, [name for name, model in self.models.items() if is_so(model)])

    def held(self, setting: str, values: Any, quantity: Quantity, otherwise: Any) -> Floats:
        """What each device can hold of `values`, or `otherwise` if it takes no such setting."""
        found = np.full(len(self.names), np.nan)
        for name, model in self.models.items():
            own = model.held(setting, values, quantity.name, quantity.unit)
            found = np.where((self.names == name) & np.isfinite(values), own, found)
        return np.where(np.isnan(found), otherwise, found)


def equipment_of(
    sensors: pd.DataFrame, record: Record | None, device: str | None, loss: float | None
) -> Equipment:
    """From what the user states, or else from the sensors table, or else from the record."""
    ids, uplinks = sensors["id"].to_numpy(object), record.uplinks if record else None
    facts = record.devices if record else pd.DataFrame()
    facts = facts.reindex(index=ids, columns=["model", "device"]).astype(object)
    owner = facts["device"].fillna(pd.Series(ids, ids))
    _, first, label = np.unique(owner.to_numpy(str), return_index=True, return_inverse=True)
    stated = sensors.set_index("id").reindex(columns=["model"])["model"].astype(object)
    # A log's text never names a file to open.
    logged = facts["model"].where(~facts["model"].astype(str).str.endswith(".toml"))
    names = stated.where(stated.fillna("") > "", device or logged).fillna("")
    models = _models({*names} - {""})
    if device:
        models[device] = device_model(device)
    if strange := {*stated.dropna()} - {"", *models}:
        log.warning(f"The catalogue has no model {listed(sorted(strange))}; it may take any rule.")
    radios = {model.radio for name, model in models.items() if name in names.to_numpy()}
    radio = LORAWAN if uplinks is not None or LORAWAN in radios else ZIGBEE * bool(radios)
    shares = np.full(len(ids), loss or 0.0)
    if loss is None and uplinks is not None:
        shares = _measured_loss(uplinks, owner)
    known = names.where(names.isin(models), "").to_numpy(object)
    return Equipment(first[label], shares, known, models, radio)


def _models(names: Collection[str]) -> dict[str, DeviceModel]:
    """Those that the catalogue has, and those in the user's own files."""
    models = {name: device_model(name) for name in names if name.endswith(".toml")}
    for name in sorted({*names} - {*models}):
        with suppress(InputError):
            models[name] = device_model(name)
    return models


def _measured_loss(uplinks: pd.DataFrame, devices: "pd.Series[Any]") -> Floats:
    """From frame counters, unless most frames show that the log itself has missed events."""
    counts = frame_counts(uplinks)
    if 2 * counts["heard"][counts["thinned"]].sum() > counts["heard"].sum():
        log.warning("The log has missed events, so its frame counters do not measure the loss.")
        return np.zeros(len(devices))
    return counts["loss"].reindex(devices).fillna(0).clip(upper=MOST_LOSS).to_numpy(float)
