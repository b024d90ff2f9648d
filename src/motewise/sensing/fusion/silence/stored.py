"""The state of `Silence` as a saved center holds it. The records' field names are its keys."""

from typing import Any, get_args, get_type_hints

from motewise.sensing.fusion.silence.state import Silence


def pack(value: Any) -> Any:
    """A `Silence`, or a part of one, as JSON values and arrays."""
    if not hasattr(value, "_fields"):
        return value
    return {key: pack(part) for key, part in value._asdict().items()}


def unpack(value: Any, kind: Any = Silence) -> Any:
    """The inverse of `pack`."""
    if not isinstance(value, dict):
        return tuple(value) if isinstance(value, list) else value
    record = (*get_args(kind), kind)[0]  # an optional record's type is a union
    return record(*(unpack(value[key], hint) for key, hint in get_type_hints(record).items()))
