"""Findings as data, and the one place that puts them into words.

The audit, the study and the live service all make a `Finding`, and show its `what` and `action`.
"""

from math import isfinite, nan
from typing import Any, NamedTuple

from motewise._runtime.formatting import counted, with_unit
from motewise.readings.quantities import UNNAMED
from motewise.readings.times import moment

ALL = "all"
"""The quantity of a finding that is about a whole device with several."""

_NOW = {
    "alert": "{id} is {side} its {quantity} limit of {limit}, at {value}",
    "estimated_alert": "{id} is {side} its {quantity} limit of {limit}, at an estimated {worst}",
    "silent": "{id} has gone silent",
    "stuck": "{id} repeats the same {quantity} while the others move",
    "wild": "{id} is unlike its neighbours in {quantity}",
    "error_code": "{id} sends an error code for {quantity}",
    "drift": "{id} drifts away from its neighbours in {quantity}",
    "unknown": "{id}'s {quantity} is unknown, because {reason}",
    "low_battery": "{id}'s battery is low, at {value}",
    "rule": "{id} ignores its reporting rule for {quantity}: it {reason}",
    "outage": "The network {reason}",
}
"""For a finding that has no `start`, because it is beginning as it is told."""

_SEEN = {
    "alert": "{who} has been {side} {limit} since {start}, and reached {worst}.",
    "past_alert": "{who} was last {side} {limit} on {end}, and reached {worst}.",
    "error_code": "{who} gave an error code or an impossible value ({size:g}) in {count}, "
    "first on {start}.",
    "spike": "{who} jumped {amount} {side} the readings around it on {start}.{again}{peak}",
    "stuck": "{who} read exactly {value} {span}, when it should have moved.{again}",
    "step": "{who} stepped {amount} {side} its usual level {span}.{again}{peak}",
    "event": "{who} was {amount} {side} its usual level {span}, and came back.{again}{peak}",
    "daily": "{who} read up to {amount} {side} the sensors that it follows on {days}, "
    "between about {reason}.",
    "dropout": "{who} read a false {value} {span}.{again}",
    "reset": "{who} counted back by {amount} on {start}, and went on from there.{again}",
    "blocked": "{who} counted nothing {span}, while the typical sensor counted {amount}.",
    "drift": "{who} has drifted {amount} {side} the sensors that it follows, "
    "starting about {start}.",
    "noise": "{who} gave erratic readings {span}, off by about {amount} at a time.{peak}",
    "offset": "{who} reads {amount} {side} the sensors that it follows throughout.",
    "silence": "{who} was silent {span}.{again}",
    "unheard": "{who} sent no reading at all.",
    "low_battery": "{who} has had a low battery since {start}, and last reported {value}.",
    "outage": "{reason} {span}.",
}

ACTIONS = {
    "error_code": "Check the probe, its wiring and its battery.",
    "spike": "If nothing happened there, check the wiring and look for electrical interference.",
    "stuck": "Restart the sensor and check that the gateway gets fresh values, or replace it.",
    "step": "See whether the place changed or the sensor was moved. If not, recalibrate it.",
    "drift": "Compare it with a reference instrument, and recalibrate or replace it.",
    "noise": "Check its power supply and its contacts, or replace it.",
    "offset": "If its place does not really differ so much, recalibrate it.",
    "silence": "Check its battery and its radio link.",
    "unheard": "Check that it is installed, that it can join, and that its messages are decoded.",
    "event": "This is more likely a real event than a fault. Find out what happened there.",
    "daily": "Look for sunlight or a heater at those hours, and shade or move the sensor.",
    "dropout": "These readings are false, so leave them out. Check the probe's cable and supply.",
    "reset": "Unless the meter was replaced, check its supply. Add up increments, not its ends.",
    "blocked": "Check that nothing blocks it and that it is connected.",
    "low_battery": "Replace the battery.",
    "outage": "Check the gateway, the server and the logger. The sensors need nothing.",
    "silent_probe": "The device kept sending its other quantities, so check this probe.",
    "doubtful": "The place itself may explain this. Look at it before you touch the sensor.",
}
"""What to do about each kind of fault, and about three special cases."""


class Finding(NamedTuple):
    """Something about one sensor that a person should know.

    >>> Finding("alert", "fridge", "temperature", "°C", 9.5, limit=8).what
    'fridge is above its temperature limit of 8 °C, at 9.5 °C'
    """

    kind: str
    id: str
    quantity: str = UNNAMED
    unit: str = ""
    size: float = nan
    """For an alert the worst value, for a code or a stuck run the value read, else the change."""
    start: Any = None
    end: Any = None
    """Both are timestamps, or None in a live finding."""
    ongoing: bool = True
    episodes: int = 1
    rounds: int = 0
    """Of all the episodes together."""
    limit: float = 0.0
    throughout: bool = False
    """Whether it lasted from the sensor's first reading to its last."""
    zone: str = ""
    side: str = ""
    """Either "above" or "below". By default, the side of `limit` on which `size` lies."""
    reason: str = ""
    """The words that only the finder knows: a cause, the hours of the day, or who was affected."""
    peak: float = nan
    """The most extreme reading during a fault."""

    @property
    def what(self) -> str:
        """The finding as a sentence."""
        limit = round(self.limit, 2) if abs(self.limit) > 1 else self.limit  # it may be converted
        words = self._asdict() | {
            "side": self.side or ("above" if self.size > self.limit else "below"),
            "limit": f"{limit:g} {self.unit}".rstrip(),
            "value": f"{self.size:g} {self.unit}".rstrip(),
            "worst": f"{float(f'{self.size:.4g}'):g} {self.unit}".rstrip(),
        }
        if self.start is None:
            return _NOW[self.kind].format_map(words)
        start, end = moment(self.start), moment(self.end)
        span = f"from {start} on" if self.ongoing else f"from {start} to {end}"
        if start == end and not self.ongoing:
            span = f"on {start}"
        times = "twice" if self.episodes == 2 else counted(self.episodes, "time")
        who = "Sensor " * self.id.isdecimal() + self.id
        if self.quantity not in (UNNAMED, ALL) and not who.endswith(self.quantity):
            who += f"'s {self.quantity}"
        words |= {
            "who": f"{who} ({self.zone})" if self.zone else who,
            "amount": with_unit(float(f"{abs(self.size):.2g}"), self.unit),
            "start": start,
            "end": end,
            "span": "throughout" if self.throughout else span,
            "count": counted(self.rounds, "round"),
            "days": counted(self.episodes, "day"),
            "peak": f" At worst it read {with_unit(self.peak, self.unit)}." * isfinite(self.peak),
            "again": f" This happened {times}." * (self.episodes > 1),
        }
        return _SEEN[
            "unheard" if self.kind == "silence" and self.throughout else self.kind
        ].format_map(words)
