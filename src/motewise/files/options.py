"""What a user may say about a file that does not explain itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from motewise._runtime.errors import InputError, unknown
from motewise.files.parsing.roles import ROLES

Coordinates = Literal["metres", "degrees"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]
_CHOICES = {"coordinates": Coordinates, "date_order": DateOrder, "decimal": Decimal}


@dataclass(frozen=True)
class ReadOptions:
    """Options for every reader. Each settles something that is otherwise read from the file.

    One set serves all the files of a job: a column or sheet is used in the files that have it.

    >>> import motewise, pandas as pd
    >>> read = motewise.ReadOptions(date_order="dmy")
    >>> motewise.read_readings(pd.DataFrame({"time": ["01/02/2024"], "a": 1}), read=read).index[0]
    Timestamp('2024-02-01 00:00:00')
    """

    columns: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """A column's name by its role, such as `{"id": "Tag"}`; several names for several files."""
    sheet: str | Sequence[str] = ()
    """The sheet of a workbook; several names for several files."""
    encoding: str | None = None
    """The encoding of a text file that is not UTF-8, such as `cp1252`."""
    decimal: Decimal | None = None
    """The decimal mark, which settles `1,234` and `1.234`."""
    missing: str | Sequence[str] = ()
    """More words or numbers that mean "no reading"."""
    coordinates: Coordinates | None = None
    """Whether `x` and `y` are metres, or longitude and latitude."""
    date_order: DateOrder | None = None
    """The order of day, month and year, which settles `01/02/2024`."""
    timezone: str | None = None
    """The zone of times that have no offset, and of the result, such as `Europe/Berlin`."""
    step: str | None = None
    """Average readings into rounds of this length, such as `15min`, `1d` or `month`."""
    quantity: str | None = None
    """The one quantity to read, of a table that has several."""
    query: str | None = None
    """The SQL that selects the readings, when they are given as the URL of a database."""

    def __post_init__(self) -> None:
        for role in self.columns:
            if role not in ROLES:
                raise InputError(unknown("column role", role, ROLES))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise InputError(unknown(name, str(value), get_args(choices)))

    @classmethod
    def parse(cls, values: Any) -> Self:
        """The options in the `read` group of a settings file."""
        from pydantic import TypeAdapter, ValidationError

        if not isinstance(values, Mapping):
            raise InputError('read is a group of options, such as read.timezone = "UTC"')
        if strange := values.keys() - cls.__annotations__.keys():
            raise InputError(unknown("read option", min(strange), cls.__annotations__))
        listed = {name: several(values[name]) for name in ("missing", "sheet") if name in values}
        try:
            return TypeAdapter(cls).validate_python({**values, **listed})
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise problem["ctx"]["error"] from None
            reason = problem["msg"].replace("Input should", "should")
            raise InputError(f"read.{problem['loc'][0]} {reason}") from None


def several(names: object) -> list[str]:
    """The names in an option that takes one or many."""
    return [str(name) for name in (names if isinstance(names, list | tuple) else [names])]
