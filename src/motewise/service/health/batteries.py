"""Low batteries, from the figures that devices send of themselves."""

import json
import re
from contextlib import suppress
from math import isfinite

from motewise.files.gateways.documents import UNREADABLE, number_and_unit
from motewise.files.gateways.gateway import Message
from motewise.readings.units import name_and_unit
from motewise.sensing.quality.battery import is_low
from motewise.service.context import Part
from motewise.service.network import ServedNetwork

_FIGURE = re.compile(r"(?i)(.*[._])?v?bat(t|tery)?[ _]?(m?v|volt(age|s)?|level|perc\w*)?")

_RECOVERED = 0.9
"""A battery stays low until even this share of its figure would not be, as figures waver."""


class Batteries(Part):
    """Keeps the events `low_battery`. A device is low if any of its figures is."""

    def hear(self, messages: list[Message], network: ServedNetwork) -> None:
        """A message may tell of the battery alone, and hold no reading."""
        # A glance at the bytes spares most messages the search.
        latest = {
            network.senders.get(m.topic, ""): m for m in messages if b"bat" in m.payload.lower()
        }
        if not latest:
            return
        before = self.store.fact("batteries") or {}
        highest, events = before.copy(), []
        for name in filter(None, latest):
            old, low = self.journal.ongoing.get(("low_battery", name, "")), None
            for field, value, unit in (figures := self._figures(latest[name])):
                key = f"{self.store.keys.sensors[network.rows[name]]} {field}"
                usual = highest[key] = max(value, highest.get(key, 0))
                if is_low(value, unit, usual) or (old and is_low(_RECOVERED * value, unit, usual)):
                    low = network.event("low_battery", name, "", self.now(), size=value, unit=unit)
            if low and not old:
                events.append(low)
            elif old and figures and not low:
                events.append(old.over(self.now()))
        if highest != before:
            self.store.remember(batteries=highest)
        self.journal.record(*events)

    def _figures(self, message: Message) -> list[tuple[str, float, str]]:
        """The name, value and unit of each field that tells of the battery."""
        found, percent = [], "%" * (self.layout.preset == "zigbee2mqtt")
        with suppress(*UNREADABLE):
            for name, item, stamp in self.gateway.readings_in(json.loads(message.payload)):
                (bare, unit), (value, written) = name_and_unit(name), number_and_unit(item)
                if _FIGURE.fullmatch(bare) and isfinite(value) and not stamp:
                    found.append((name, value, written or unit or percent))
        return found
