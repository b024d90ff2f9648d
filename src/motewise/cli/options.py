"""Options that several commands share, so that they agree."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from motewise._runtime.errors import InputError

Sensors = Annotated[Path | None, Option(metavar="FILE", help="Sensors: id, and x,y or lon,lat.")]
Readings = Annotated[Path | None, Option(metavar="FILE", help="History, wide or long.")]
Hazards = Annotated[
    Path | None, Option(metavar="FILE", help="Where alarms start: x,y and optional weight,radius.")
]
Walls = Annotated[
    Path | None, Option(metavar="FILE", help="Walls: x1,y1,x2,y2 and optional floor,loss_db.")
]
Limits = Annotated[
    Path | None, Option(metavar="FILE", help="Alert limits: zone or id, alert_low, alert_high.")
]
Channels = Annotated[
    int | None, Option(metavar="M", help="Channels, each with a receiver; 1 to 16.")
]
Slots = Annotated[int | None, Option(metavar="K", help="Slots for an alarm's first message.")]
Reach = Annotated[
    float | None, Option(metavar="METRES", help="A device wakes with chance exp(-distance/reach).")
]
Budget = Annotated[
    str | None, Option(metavar="N", help="Messages a round: a count, or a share such as 20%.")
]
Runs = Annotated[int | None, Option(metavar="R", help="Independent runs.")]
PacketLoss = Annotated[
    float | None, Option(metavar="P", help="The chance that a lone packet is lost.")
]
Seed = Annotated[int | None, Option(metavar="S", help="Seed of every random stream.")]
Threads = Annotated[int | None, Option(metavar="K", min=1, help="Threads; one a core by default.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON value.")]
SettingsFile = Annotated[
    Path | None, Option("--settings", metavar="FILE", help="A TOML file of settings.")
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting; may be repeated.")
]


# The jobs take these beside their settings, so no setting can have their names.
JOB_ARGUMENTS = {
    *("sensors", "readings", "hazards", "new_hazards", "log", "snapshot", "candidates", "read"),
    *("scheme", "schemes", "methods", "samplers", "policy", "resume", "quick"),
    *("gateways", "links", "walls", "limits", "keep", "receiver", "traffic", "plan", "now"),
    *("apply", "baseline", "out", "threads", "scheduler", "stop"),
}


def gather_settings(
    file: Path | None, assignments: list[str] | None, allowed: Collection[str] = (), **options: Any
) -> dict[str, Any]:
    """Settings from a file, then from `--set`, then from the options that were given."""
    from motewise._runtime.settings import merged
    from motewise.files.toml import read_toml

    assigned = dict(map(_parse_assignment, assignments or []))
    given = {name: value for name, value in options.items() if value is not None}
    stated = merged(read_toml(file) if file else {}, assigned)
    if misplaced := sorted(JOB_ARGUMENTS.intersection(stated).difference(allowed)):
        raise InputError(f"unknown setting {misplaced[0]!r}; see this command's options in --help")
    return merged(stated, given)


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {assignment!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # a bare word needs no quotes
    return name.strip().replace("-", "_"), value
