"""One finding of a study."""

from enum import IntEnum, auto
from typing import NamedTuple


class Urgency(IntEnum):
    """The order of a report. A gap that rests on a guess waits behind what the readings prove."""

    OUTSIDE_NOW = auto()
    FAULTS = auto()
    WAS_OUTSIDE = auto()
    KNOWN_GAP = auto()
    REPORTING = auto()
    GUESSED_GAP = auto()
    ACCESS = auto()
    ALL_WELL = auto()


class Finding(NamedTuple):
    """A headline, its evidence, and what to do."""

    urgency: Urgency
    title: str
    text: str
    action: str

    def __str__(self) -> str:
        return f"{self.title} {self.text} What to do: {self.action}"
