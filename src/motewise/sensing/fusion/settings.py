"""The fusion center's settings."""

from pydantic import Field

from motewise._runtime.settings import Settings


class CenterSettings(Settings):
    """What a user may decide. The models' own parameters are learnt from the readings.

    >>> CenterSettings(patience=None).memory
    1000
    """

    patience: float | None = Field(3.0, ge=1)
    """With k polls a round among n, no sensor waits over patience x n / k rounds, unless None."""

    refit: bool = True
    """Refit the model at growing intervals, inside the call that opens a round."""

    memory: int = Field(1000, ge=16, le=100_000)
    """How many of the latest rounds are kept for refits, beside the history given at the start."""

    stuck_after: int = Field(6, ge=2)
    """The fewest equal readings in a row that can mark a sensor as stuck."""

    silent_after: int = Field(3, ge=1)
    """Unanswered polls in a row that mark a sensor as silent."""
