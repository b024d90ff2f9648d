"""The settings of Learn to Sense."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from motewise._runtime.errors import MAX_FUSED_SENSORS
from motewise._runtime.settings import Settings


class SamplerSettings(Settings):
    """The field, the base learner, the meta-learner and how they are scored.

    >>> SamplerSettings.parse({"noise": 0.2}).noise
    0.2
    """

    seed: int = Field(0, ge=0)
    """Seed of every random stream."""
    fields: int = Field(400, ge=1, le=20_000)
    """Unseen fields to score on; with a history, the most later rounds to score on."""
    history_share: float = Field(0.6, gt=0, lt=1)
    """The early share of a history that is used to train and tune."""
    devices: int = Field(500, ge=2, le=MAX_FUSED_SENSORS)
    """Sensors of the synthetic network (n), when no layout is given."""
    dimensions: int = Field(2, ge=1, le=3)
    """Dimensions of the synthetic network's unit cube (d)."""
    active_centres: int = Field(8, ge=1)
    """Non-zero weights of a synthetic field."""
    noise: float = Field(0.1, ge=0, le=100)
    """Standard deviation of a synthetic reading's noise; the field's RMS is 1."""
    centres: int = Field(64, ge=1, le=1024)
    """Basis functions (K): the nearest full grid, or on a layout at most one a sensor."""
    width: float | None = Field(None, ge=1e-6)
    """A basis function's width (beta), in the positions' unit; fitted to the network if unset."""
    sparsity: float = Field(1e-3, ge=0, le=100)
    """Weight of the L1 penalty (gamma)."""
    step_size: float = Field(0.3, gt=0, le=100)
    """The base learner's first step size (eta); tuned on a history unless set."""
    step_decay: float = Field(1000.0, ge=1e-3)
    """Steps after which the step size has halved."""
    steps: int | None = Field(None, ge=1, le=100_000)
    """Steps of the base learner on each field (T); if unset, two a sensor, from 200 to 2,000."""
    unbiased: bool = False
    """Divide each gradient by n times the chance of its draw."""
    poll_cost: float | None = Field(None, ge=0, le=1e6)
    """Price of a poll (mu), in the field's variance; if unset, 0.25 / n, or 1 / n on a history."""
    features: Literal["paper", "rich"] = "paper"
    """The meta-learner's inputs: the paper's four, or also time, share polled and log loss."""
    hidden_units: int = Field(8, ge=1, le=256)
    """Size of the meta-learner's hidden layer."""
    min_rho: float = Field(0.002, gt=0, le=0.5)
    """The meta-learner's least chance of drawing uniformly."""
    discount: float = Field(1.0, gt=0, le=1)
    """Discount of later rewards (lambda)."""
    learning_rate: float = Field(0.12, gt=0, le=10)
    """Adam's first step size, which falls linearly during training."""
    updates: int = Field(300, ge=0, le=100_000)
    """REINFORCE updates in a training, each on one field."""
    episodes: int = Field(6, ge=2, le=256)
    """Episodes behind each update; they are each other's baseline."""
    restarts: int = Field(4, ge=1, le=64)
    """Independent trainings, of which the best on the validation fields is kept."""
    validation_episodes: int = Field(256, ge=4, le=20_000)
    """Episodes on validation fields behind each choice of a policy or a baseline's setting."""
    scoring_episodes: int = Field(400, ge=1, le=20_000)
    """The fewest episodes behind a score; fields are repeated with new draws to reach it."""


QUICK = {
    "fields": 100,
    "scoring_episodes": 100,
    "validation_episodes": 48,
    "updates": 130,
    "restarts": 2,
}
"""Settings that trade some precision for a run several times shorter."""

_FULL_EFFORT_SENSORS = 600


def sized_settings(given: Mapping[str, Any], quick: bool, sensors: int = 0) -> SamplerSettings:
    """Validate a user's settings. Counts of fields that are left unset fall on large networks."""
    preset = SamplerSettings.parse(QUICK if quick else {})
    effort = _FULL_EFFORT_SENSORS / max(sensors, _FULL_EFFORT_SENSORS)
    counts = {
        name: max(12, round(effort * getattr(preset, name)))
        for name in ("fields", "scoring_episodes", "validation_episodes", "updates")
    }
    return SamplerSettings.parse({"restarts": preset.restarts, **counts, **given})
