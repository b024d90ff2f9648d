"""One point of a study's advice, and the order of the points."""

from enum import IntEnum, auto
from typing import NamedTuple

FEW = 3
"""How many sensors a sentence names."""


class Urgency(IntEnum):
    """The order of a report. A gap that rests on a guess waits behind what the readings prove."""

    OUTAGE = auto()
    OUTSIDE_NOW = auto()
    UNKNOWN_NOW = auto()
    WAS_OUTSIDE = auto()
    FAULTS = auto()
    INSIDE = auto()
    KNOWN_GAP = auto()
    REPORTING = auto()
    GUESSED_GAP = auto()
    ACCESS = auto()
    SPARE = auto()
    ALL_WELL = auto()


class Advice(NamedTuple):
    """A headline, its evidence, and what to do."""

    urgency: Urgency
    title: str
    text: str
    action: str

    def __str__(self) -> str:
        return f"{self.title}\n   {self.text}\n   What to do: {self.action}"
