"""Devices that run the exported predictor, and send its reports in place of readings."""

from math import inf, nan
from pathlib import Path

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise.files.gateways.gateway import Gateway, Payload, UnusableError
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.fusion.send_on_delta.predictor import read_report


class Predictors:
    """What the devices know, from the center that their schedule saved."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"a table for predictors needs its schedule's {path.name} beside it")
        center = FusionCenter.load(path)
        self._ids, self._devices = (
            center.sensors["id"],
            {n: s.devices for n, s in center._series.items()},
        )

    def of(self, ids: list[str], names: list[str], aliases: dict[str, str]) -> dict[str, Devices]:
        """The devices of a network's sensors, for each of its quantities that has a predictor."""
        rows = pd.Index(self._ids.replace(aliases)).get_indexer(pd.Index(ids))
        found = dict(zip(names, self._devices.values(), strict=False))
        found = found if len(names) == len(self._devices) == 1 else self._devices
        return {
            name: (own := found[name].only(rows))._replace(
                deadband=np.where(rows < 0, inf, own.deadband),
                heartbeat=np.where(rows < 0, inf, own.heartbeat),
            )
            for name in found
            if name in names
        }


def decode_report(
    message: bytes, gateway: Gateway, names: list[str], devices: dict[str, Devices]
) -> Payload:
    """A report as a reading. Several quantities take a port each, from the gateway's `port` on."""
    port, payload = gateway.frame(message)
    name = (
        dict(enumerate(devices, gateway.layout.port)).get(port)
        if len(devices) > 1
        else next(iter(devices))
    )
    if not (name and (numbers := read_report(payload.report)) and (own := devices[name].predictor)):
        raise UnusableError("malformed")
    return payload._replace(
        values=tuple(numbers[0] * own.unit if n == name else nan for n in names)
    )
