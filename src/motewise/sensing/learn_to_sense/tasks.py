"""A network with its training, validation and test fields: synthetic, or cut from a history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise.sensing.learn_to_sense.basis import (
    WIDTH_IN_SPACINGS,
    Basis,
    spacing,
    spread_centres,
)
from motewise.sensing.learn_to_sense.episodes import MAX_EPISODE_WORK, Learner
from motewise.sensing.learn_to_sense.gateway import Rule
from motewise.sensing.learn_to_sense.samplers import Mixture, Sampler
from motewise.sensing.learn_to_sense.scoring import Fields, score
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.streams import generator

_MOST_TRAINING_FIELDS = 1000
_MOST_FIELD_CELLS = 50_000_000
_WIDTH_FACTORS = (0.2, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0)
_STEP_SIZES = (0.1, 0.3, 0.03)
_SHARES_POLLED = (0.3, 0.15, 0.6, 0.9)
_MOST_TUNING_EPISODES = 64


@dataclass(frozen=True)
class Task:
    """What samplers are trained and scored on. A user's value is `offset + scale * value`."""

    settings: SamplerSettings
    learner: Learner
    training: Fields
    validation: Fields
    test: Fields
    offset: float = 0.0
    scale: float = 1.0

    @property
    def poll_cost(self) -> float:
        """mu."""
        return _poll_cost(self.settings, self.learner)

    def validation_cost(
        self, learner: Learner, sampler: Sampler, episodes: int, threads: int | None
    ) -> float:
        """The mean of J on the validation fields."""
        scores = score(learner, sampler, self.validation, episodes, threads)
        return float(scores.cost(self.poll_cost).mean())


def cube_positions(settings: SamplerSettings) -> Floats:
    """The synthetic network, (n, d)."""
    return generator(settings.seed, "sensing layout").random(
        (settings.devices, settings.dimensions)
    )


def synthetic_task(
    settings: SamplerSettings, positions: Floats | None = None, budget: int | None = None
) -> Task:
    """Sparse fields in the learner's own basis, on `positions` (n, d) or in the unit cube."""
    if positions is None:
        positions = cube_positions(settings)
        basis = Basis.on_grid(settings.centres, settings.dimensions, settings.width)
    else:
        [basis] = _layout_bases(settings, positions, budget or len(positions), (1.0,))
    learner = _learner(settings, positions, basis, budget, centred=budget is not None)

    def fields(purpose: str, count: int) -> Fields:
        rng = generator(settings.seed, "fields", purpose)
        truth, readings = draw_fields(learner, settings, count, rng)
        return Fields(readings, truth, settings.seed, purpose)

    training, validation, test = (fields(*split) for split in field_counts(settings).items())
    return Task(settings, learner, training, validation, test)


def field_counts(settings: SamplerSettings) -> dict[str, int]:
    """The fields to draw, by purpose."""
    training = min(max(settings.updates, 1), _MOST_TRAINING_FIELDS)
    return {
        "training": training,
        "validation": settings.validation_episodes,
        "test": settings.fields,
    }


def require_room(count: int, sensors: int) -> None:
    """Refuse more fields than fit in memory."""
    if count * sensors > _MOST_FIELD_CELLS:
        raise InputError(
            f"{count:,} fields of {sensors:,} sensors is more than the limit of "
            f"{_MOST_FIELD_CELLS:,} readings; lower fields or validation_episodes"
        )


def draw_fields(
    learner: Learner, settings: SamplerSettings, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """True fields of RMS 1 and their noisy readings, each (count, n)."""
    sensors, centres = learner.matrix.shape
    require_room(count, sensors)
    active = rng.permuted(np.tile(np.arange(centres), (count, 1)), axis=1) < settings.active_centres
    truth = (active * rng.standard_normal((count, centres))) @ learner.matrix.T
    truth /= np.maximum(np.sqrt(np.square(truth).mean(axis=1, keepdims=True)), 1e-30)
    return truth, truth + settings.noise * rng.standard_normal(truth.shape)


def usable_rounds(rounds: Floats) -> Floats:
    """The rows with two readings or more: one reading says nothing of a field's shape."""
    return np.asarray(rounds[np.isfinite(rounds).sum(axis=1) >= 2])


def history_task(
    settings: SamplerSettings,
    positions: Floats,
    history: Floats,
    later: Floats,
    budget: int | None = None,
    threads: int | None = None,
) -> Task:
    """Train and tune on `history`, and test on `later`. Both are usable rounds, (rounds, n)."""
    history = _thinned(history, _MOST_TRAINING_FIELDS)
    held_out = np.arange(len(history)) % 3 == 1
    training, validation = history[~held_out], history[held_out]
    splits = training, validation if len(validation) else training, _thinned(later, settings.fields)
    return scaled_task(settings, positions, history, splits, 0.0, budget, threads)


def scaled_task(
    settings: SamplerSettings,
    positions: Floats,
    typical: Floats,
    splits: Sequence[Floats],
    noise: float,
    budget: int | None,
    threads: int | None,
) -> Task:
    """A task on a user's training, validation and test fields, in the spread of `typical` ones."""
    offset = float(np.nanmean(typical))
    scale = float(np.sqrt(np.nanvar(typical, axis=1).mean()))
    if scale <= 1e-13 * abs(offset):  # a flat field, to within rounding
        scale = abs(offset) or 1.0

    def fields(purpose: str, values: Floats) -> Fields:
        readings = truth = (values - offset) / scale
        if noise:
            rng = generator(settings.seed, "noise", purpose)
            readings = truth + noise * rng.standard_normal(truth.shape)
        return Fields(readings, truth, settings.seed, purpose)

    training, validation, test = map(fields, field_counts(settings), splits)
    learner = _tuned_learner(settings, positions, validation, budget, threads)
    return Task(settings, learner, training, validation, test, offset, scale)


def _tuned_learner(
    settings: SamplerSettings,
    positions: Floats,
    fields: Fields,
    budget: int | None,
    threads: int | None,
) -> Learner:
    """The width and step size, unless set, that suit random polls and replay on these fields."""
    sensors = min(len(positions), 1000)
    counts = [budget] if budget else [max(2, round(share * sensors)) for share in _SHARES_POLLED]
    bases = _layout_bases(settings, positions, counts[0], _WIDTH_FACTORS)
    learners = [_learner(settings, positions, basis, budget, centred=True) for basis in bases]
    given = "step_size" in settings.model_fields_set
    sizes = [settings.step_size] if given else list(_STEP_SIZES)
    episodes = min(settings.validation_episodes, _MOST_TUNING_EPISODES)

    @cache
    def cost(width: int, step_size: float, polls: int) -> float:
        learner = learners[width].with_rule(step_size=step_size, budget=polls)
        scores = score(learner, Mixture(1.0), fields, episodes, threads)
        return float(scores.cost(_poll_cost(settings, learner)).mean())

    size, polls = sizes[0], counts[0]
    for _ in range(2):  # one setting at a time
        _, width = min((cost(each, size, polls), each) for each in range(len(learners)))
        _, polls = min((cost(width, size, each), each) for each in counts)
        _, size = min((cost(width, each, polls), each) for each in sizes)
    return learners[width].with_rule(step_size=size)


def _poll_cost(settings: SamplerSettings, learner: Learner) -> float:
    if settings.poll_cost is not None:
        return settings.poll_cost
    # Real fields are rougher: at the synthetic price, it is cheapest to poll nearly everyone.
    price_of_all = 1.0 if learner.rule.centred else 0.25
    return max(price_of_all / len(learner.positions), 2.5e-4)


def _thinned(rounds: Floats, most: int) -> Floats:
    count = min(len(rounds), most)
    return rounds.take(np.linspace(0, len(rounds) - 1, count).round().astype(int), axis=0)


def _layout_bases(
    settings: SamplerSettings, positions: Floats, polls: int, factors: tuple[float, ...]
) -> list[Basis]:
    """Bases about as wide as the gaps between `polls` well spread sensors, times each factor."""
    centres = spread_centres(positions, settings.centres)
    usual = WIDTH_IN_SPACINGS * spacing(centres[: max(polls, 2)])
    widths = [settings.width] if settings.width else [usual * factor for factor in factors]
    return [Basis.on_layout(positions, centres, width) for width in widths]


def _learner(
    settings: SamplerSettings, positions: Floats, basis: Basis, budget: int | None, centred: bool
) -> Learner:
    sensors = len(positions)
    rule = Rule(
        steps=settings.steps or max(200, min(2 * sensors, 2000), min(10 * (budget or 0), 20_000)),
        budget=sensors if budget is None else budget,
        step_size=settings.step_size,
        step_decay=settings.step_decay,
        sparsity=settings.sparsity,
        unbiased=settings.unbiased,
        centred=centred,
    )
    learner = Learner(positions, basis, rule)
    if budget is None and replace(learner, oracle=True).work > MAX_EPISODE_WORK:
        raise InputError(
            f"{rule.steps:,} steps with {sensors:,} sensors and {len(basis.centres):,} centres "
            f"is more than the limit of {MAX_EPISODE_WORK:,} operations a field; "
            "lower steps or centres"
        )
    return learner
