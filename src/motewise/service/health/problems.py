"""What the service says about itself."""

from datetime import UTC, datetime
from typing import Any, NamedTuple


class Problem(NamedTuple):
    """A reason why the service is not doing its job.

    One with no cause is a notice: it is worth knowing, but leaves the service healthy.
    """

    text: str
    cause: str = ""
    """A fixed word for programs."""
    blinds: bool = True
    """While it lasts, the estimates are not kept up to date."""


def health_of(found: list[Problem]) -> dict[str, Any]:
    """Problems and notices as `/healthz` and the status topic give them."""
    problems = [each for each in found if each.cause]
    return {
        "ok": not problems,
        "current": not any(problem.blinds for problem in problems),
        "problems": [problem.text for problem in problems],
        "causes": [problem.cause for problem in problems],
        "notices": [each.text for each in found if not each.cause],
    }


def when(seconds: float, in_utc: bool = False) -> str:
    """A time for people, in this computer's zone."""
    return f"{datetime.fromtimestamp(seconds, UTC if in_utc else None):%Y-%m-%d %H:%M:%S}"
