"""The base of every group of settings."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from motewise._runtime.errors import InputError, unknown


def as_share(value: Any) -> Any:
    """Text such as "20%" as 0.2. Anything else stays as it is."""
    is_percent = isinstance(value, str) and value.strip().endswith("%")
    return float(value.strip()[:-1]) / 100 if is_percent else value


def _as_seconds(length: Any) -> float:
    import pandas as pd

    with suppress(ValueError, TypeError):
        return float(length)
    with suppress(ValueError, OverflowError):
        return pd.Timedelta(re.sub("d$", "D", str(length))).total_seconds()
    raise ValueError(f"give seconds, or a length such as 30s, 15min, 1h or 7d, not {length!r}")


Share = Annotated[float, BeforeValidator(as_share)]
Seconds = Annotated[float, BeforeValidator(_as_seconds)]


class Settings(BaseModel):
    """Immutable, validated settings. A docstring under a field is its description."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate a user's values. Keys may be dotted, as in `faults.packet_loss`."""
        try:
            return cls.model_validate(merged(values))
        except ValidationError as error:
            problems = dict.fromkeys(cls._explain(problem) for problem in error.errors())
            raise InputError("; ".join(problems)) from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some values changed."""
        return self.parse(merged(self.stated(), changes))

    def stated(self, group: "type[Settings] | None" = None) -> dict[str, Any]:
        """The values that the user gave, or only those that `group` takes too."""
        names = {*(group or type(self)).model_fields}
        return self.model_dump(include=names, exclude_unset=True)

    @classmethod
    def names(cls) -> list[str]:
        """Every setting's dotted name."""
        names: list[str] = []
        for name, field in cls.model_fields.items():
            group = field.annotation
            if isinstance(group, type) and issubclass(group, Settings):
                names += [f"{name}.{inner}" for inner in group.names()]
            else:
                names.append(name)
        return names

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        name = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            return unknown("setting", name, cls.names())
        if problem["type"] == "value_error":
            return f"{name}: {problem['ctx']['error']}" if name else str(problem["ctx"]["error"])
        reason = problem["msg"].replace("Input should", "it should")
        if problem["type"] == "missing":
            return f"setting {name} is required"
        return f"setting {name} is {problem['input']!r}, but {reason}"


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Each layer laid over those before it, group by group. Dotted keys become groups."""
    tree: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            head, dot, rest = key.partition(".")
            branch, earlier = {rest: value} if dot else value, tree.get(head)
            if isinstance(branch, Mapping):
                branch = merged(earlier if isinstance(earlier, Mapping) else {}, branch)
            tree[head] = branch
    return tree
