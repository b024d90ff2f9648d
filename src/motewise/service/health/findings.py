"""What the service says about itself."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


class Problem(NamedTuple):
    """A reason why the service is not doing its job."""

    cause: str
    """A fixed word for programs."""
    text: str
    blinds: bool = True
    """While it lasts, the estimates are not kept up to date."""


class Health(NamedTuple):
    """Notices are worth knowing, but leave the service healthy."""

    problems: list[Problem]
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": not self.problems,
            "current": not any(problem.blinds for problem in self.problems),
            "problems": [problem.text for problem in self.problems],
            "causes": [problem.cause for problem in self.problems],
            "notices": self.notices,
        }


def when(seconds: float, in_utc: bool = False) -> str:
    """A time for people, in this computer's zone."""
    return datetime.fromtimestamp(seconds, UTC if in_utc else None).strftime("%Y-%m-%d %H:%M:%S")


def length(seconds: float) -> str:
    """A span for people, in the largest unit of which it has two."""
    size, unit = next(((s, u) for s, u in _UNITS if seconds >= 2 * s), _UNITS[-1])
    return f"{seconds / size:.{1 if seconds < 10 else 0}f} {unit}"
