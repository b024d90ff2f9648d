"""Low batteries, from the figures that devices send of themselves."""

import re
from contextlib import suppress
from math import isfinite
from typing import Any

from motewise.files.gateways.documents import UNREADABLE, number_and_unit
from motewise.readings.findings import Finding
from motewise.readings.units import name_and_unit
from motewise.sensing.quality.battery import is_low
from motewise.service.context import Context, Part
from motewise.service.events import Event
from motewise.service.network import ServedNetwork
from motewise.service.store import Reading

_FIGURE = re.compile(r"(?i)(.*[._])?v?bat(t|tery)?[ _]?(m?v|volt(age|s)?|level|perc\w*)?")

_RECOVERED = 0.9
"""A battery stays low until even this share of its figure would not be, as figures waver."""


class Batteries(Part):
    """Keeps the events `low_battery`. A device is low if any of its figures is."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._highest: dict[str, float] = self.store.fact("batteries") or {}
        """By a sensor's key and a field's name."""

    def hear(self, readings: list[Reading], network: ServedNetwork) -> None:
        now, highest, begun, ended = self.clock.now(), self._highest.copy(), [], []
        # A glance at the bytes spares most messages the search.
        latest = {r.sensor: r.payload for r in readings if b"bat" in r.message.payload.lower()}
        for name, payload in latest.items():
            row, subject, low = network.rows[name], ("low_battery", name, ""), None
            was_low, figures = subject in self.journal.ongoing, self._figures(payload.document)
            for field, value, unit in figures:
                key = f"{self.store.keys.sensors[row]} {field}"
                usual = highest[key] = max(value, highest.get(key, 0))
                if is_low(value, unit, usual) or (
                    was_low and is_low(_RECOVERED * value, unit, usual)
                ):
                    low = Finding("low_battery", network.labels[row], "", unit, value)
            if low and not was_low:
                begun.append(
                    Event(*subject, now, None, low.size, low.what, zone=network.zones[row])
                )
            elif was_low and figures and not low:
                ended.append((*subject, now))
        if highest != self._highest:
            self.store.remember(batteries=highest)
            self._highest = highest
        self.journal.record(*begun, ended=ended)

    def _figures(self, document: Any) -> list[tuple[str, float, str]]:
        """The name, value and unit of each field that tells of the battery."""
        found, percent = [], "%" * (self.gateway.layout.preset == "zigbee2mqtt")
        with suppress(*UNREADABLE):
            for name, item, stamp in self.gateway.readings_in(document):
                (bare, unit), (value, written) = name_and_unit(name), number_and_unit(item)
                if _FIGURE.fullmatch(bare) and isfinite(value) and not stamp:
                    found.append((name, value, written or unit or percent))
        return found
