"""What a field's name says: its quantity, its probe and its unit, however a decoder spells them."""

import re
from functools import lru_cache
from typing import NamedTuple

from motewise.readings.quantities import Kind, describe, words_of
from motewise.readings.units import FACTS, name_and_unit, symbol_of

KNOWN_FIELDS: dict[str, str] = FACTS["fields"]
"""A pattern for the words that name each usual quantity."""

_PROBE = re.compile(
    r"\d\d?|(ch|channel|probe|ds|sht|bm[ep]|dht|scd|hdc|tmp|ntc|pt)\d\w*"
    r"|ch|chn|channel|probe|ds|sht|bm[ep]|dht|ntc|(in|ex)t(ernal)?|ambient|air"
)
_FILLERS = {"sensor", "sensors", "value", "data", "decoded", "payload", "measurements", "deg"}
_JOINED = re.compile(r"(?<=temp)(?=[cf](?![a-z]))|(?<=[a-z]{3})(?=\d\d?\b)", re.IGNORECASE)


class Field(NamedTuple):
    """A field of an unknown quantity keeps its own name."""

    quantity: str
    probe: str = ""
    unit: str = ""

    @property
    def probe_name(self) -> str:
        """Its name as a further probe, such as `temperature_2`."""
        return "_".join([self.quantity, *self.probe.split()])


@lru_cache(maxsize=4096)
def read_field(title: str) -> Field:
    """The meaning of a field's name, or of the title of a long table's column.

    >>> read_field("TempC_SHT")
    Field(quantity='temperature', probe='sht', unit='°C')
    >>> [read_field(name).quantity for name in ("pm2_5", "temperature_3", "temp_change_1")]
    ['pm25', 'temperature', 'temp_change_1']
    """
    name, unit = name_and_unit(title)
    words = [word for word in words_of(_JOINED.sub(" ", name)) if word not in _FILLERS]
    if units := [word for word in words[1:] if symbol_of(word)]:
        unit = unit or symbol_of(units[0])
        words.remove(units[0])
    probe = [word for word in words if _PROBE.fullmatch(word)]
    for left_out in ([], probe):
        stem = " ".join(word for word in words if word not in left_out)
        for quantity, spellings in KNOWN_FIELDS.items():
            if re.fullmatch(spellings, stem):
                return Field(quantity, " ".join(left_out), unit)
    return Field(name, "", name_and_unit(title)[1])


def without_probe(name: str) -> str:
    """The quantity of a further probe, and any other name unchanged.

    >>> without_probe("temperature_2"), without_probe("internal_temperature")
    ('temperature', 'internal_temperature')
    """
    quantity, probe, _ = read_field(name)
    return quantity if probe and name.startswith(f"{quantity}_") else name


def is_known(title: str) -> bool:
    """Whether a field is one of the usual quantities, or a state, a total or a counter."""
    return read_field(title).quantity in KNOWN_FIELDS or describe(title).kind != Kind.LEVEL
