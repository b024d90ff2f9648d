"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from motewise._runtime.errors import InputError, unknown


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
            return cls.model_validate(nested(values))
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


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested dictionaries."""
    tree: dict[str, Any] = {}
    for key, value in values.items():
        head, dot, rest = key.partition(".")
        branch = {rest: value} if dot else value
        if isinstance(branch, Mapping):
            earlier = tree.get(head)
            branch = merged(earlier if isinstance(earlier, Mapping) else {}, branch)
        tree[head] = branch
    return tree


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, group by group."""
    tree = nested(base)
    for key, value in nested(changes).items():
        both_groups = isinstance(value, Mapping) and isinstance(tree.get(key), Mapping)
        tree[key] = merged(tree[key], value) if both_groups else value
    return tree
