"""A network with its training, validation and test fields: synthetic, a user's, or a history."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import MAX_FUSED_SENSORS, InputError, require_at_most
from motewise._runtime.plugins import UserCode
from motewise._runtime.progress import log
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.readings import only_quantity, read_rounds
from motewise.files.sensors import read_sensors, require_positions
from motewise.files.source import Readings, Source
from motewise.sensing.learn_to_sense.basis import (
    WIDTH_IN_SPACINGS,
    Basis,
    spacing,
    spread_centres,
)
from motewise.sensing.learn_to_sense.episodes import MAX_EPISODE_WORK, Fields, MetaLearner, Method
from motewise.sensing.learn_to_sense.gateway import Rule
from motewise.sensing.learn_to_sense.samplers import Mixture
from motewise.sensing.learn_to_sense.settings import SamplerSettings, sized_settings
from motewise.streams import generator

FieldMaker = Callable[[Floats, np.random.Generator], ArrayLike]
"""Draws one noiseless field: from positions (n, d) and a generator to its values (n)."""

_SYNTHETIC_NETWORK = ("devices", "dimensions")
_INFERRED_DIMENSIONS, _INFERRING_ROUNDS = 3, 500
PURPOSES = ("training", "validation", "test")
_MOST_TRAINING_FIELDS = 1000
_MOST_FIELD_CELLS = 50_000_000
_WIDTH_FACTORS = (0.2, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0)
_STEP_SIZES = (0.1, 0.3, 0.03)
_SHARES_POLLED = (0.3, 0.15, 0.6, 0.9)
_MOST_TUNING_EPISODES = 64
_LEAST_POLL_COST = 2.5e-4


@dataclass(frozen=True)
class Task:
    """What samplers are trained and scored on. A user's value is `offset + scale * value`."""

    settings: SamplerSettings
    learner: MetaLearner
    training: Fields
    validation: Fields
    test: Fields
    offset: float = 0.0
    scale: float = 1.0

    @property
    def poll_cost(self) -> float:
        """The paper's mu."""
        # Real fields are rougher: at the synthetic price, it is cheapest to poll nearly everyone.
        price_of_all = 1.0 if self.learner.rule.centred else 0.25
        usual = max(price_of_all / len(self.learner.positions), _LEAST_POLL_COST)
        return usual if self.settings.poll_cost is None else self.settings.poll_cost

    def cost(self, method: Method, episodes: int = 0) -> float:
        """The mean of J on the validation fields, by default over `validation_episodes`."""
        scores = method.score(self.validation, episodes or self.settings.validation_episodes)
        return float(scores.cost(self.poll_cost).mean())

    def cheapest(self, grid: Sequence[Method]) -> Method:
        """The method of the least cost, among those along a fine grid of one setting.

        Every fourth is tried on a few episodes, then all near the best on all episodes.
        """
        few = max(4, self.settings.validation_episodes // 4)
        coarse = min(range(0, len(grid), 4), key=lambda at: self.cost(grid[at], few))
        return min(grid[max(0, coarse - 3) : coarse + 4], key=self.cost)


def cube_positions(settings: SamplerSettings) -> Floats:
    """The synthetic network, (n, d)."""
    return generator(settings.seed, "sensing layout").random(
        (settings.devices, settings.dimensions)
    )


def synthetic_task(
    settings: SamplerSettings,
    positions: Floats | None = None,
    budget: int | None = None,
    threads: int | None = None,
) -> Task:
    """Sparse fields in the learner's own basis, on `positions` (n, d) or in the unit cube."""
    if positions is None:
        positions = cube_positions(settings)
        basis = Basis.on_grid(settings.centres, settings.dimensions, settings.width)
    else:
        [basis] = _layout_bases(settings, positions, budget or len(positions), (1.0,))
    learner = _learner(settings, positions, basis, budget, centred=budget is not None)

    def fields(purpose: str, count: int) -> Fields:
        drawn = draw_fields(learner, settings, count, generator(settings.seed, "fields", purpose))
        return Fields(*drawn, settings.seed, purpose, threads)

    training, validation, test = starmap(fields, field_counts(settings, len(positions)).items())
    return Task(settings, learner, training, validation, test)


def field_counts(settings: SamplerSettings, sensors: int) -> dict[str, int]:
    """The fields to draw, by purpose. More than fit in memory are refused."""
    training = min(max(settings.updates, 1), _MOST_TRAINING_FIELDS)
    counts = training, settings.validation_episodes, settings.fields
    if max(counts) * sensors > _MOST_FIELD_CELLS:
        raise InputError(
            f"{max(counts):,} fields of {sensors:,} sensors is more than the limit of "
            f"{_MOST_FIELD_CELLS:,} readings; lower fields or validation_episodes"
        )
    return dict(zip(PURPOSES, counts, strict=True))


def draw_fields(
    learner: MetaLearner, settings: SamplerSettings, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Noisy readings, and the true fields of RMS 1 behind them, each (count, n)."""
    centres = len(learner.basis.centres)
    active = rng.permuted(np.tile(np.arange(centres), (count, 1)), axis=1) < settings.active_centres
    truth = (active * rng.standard_normal((count, centres))) @ learner.matrix.T
    truth /= np.maximum(np.sqrt(np.square(truth).mean(axis=1, keepdims=True)), 1e-30)
    return truth + settings.noise * rng.standard_normal(truth.shape), truth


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
        truth, rng = (values - offset) / scale, generator(settings.seed, "noise", purpose)
        readings = truth + noise * rng.standard_normal(truth.shape) if noise else truth
        return Fields(readings, truth, settings.seed, purpose, threads)

    # The width and step size, unless set, are those that suit random polls and replay.
    sensors = min(len(positions), 1000)
    counts = [budget] if budget else [max(2, round(share * sensors)) for share in _SHARES_POLLED]
    bases = _layout_bases(settings, positions, counts[0], _WIDTH_FACTORS)
    learners = [_learner(settings, positions, basis, budget, centred=True) for basis in bases]
    sizes = (settings.step_size,) if "step_size" in settings.model_fields_set else _STEP_SIZES
    training, validation, test = map(fields, PURPOSES, splits)
    task = Task(settings, learners[0], training, validation, test, offset, scale)

    @cache
    def cost(width: int, step_size: float, polls: int) -> float:
        method = Method(learners[width].with_rule(step_size=step_size, budget=polls), Mixture(1.0))
        return task.cost(method, min(settings.validation_episodes, _MOST_TUNING_EPISODES))

    size, polls = sizes[0], counts[0]
    for _ in range(2):  # one setting at a time
        _, width = min((cost(each, size, polls), each) for each in range(len(learners)))
        _, polls = min((cost(width, size, each), each) for each in counts)
        _, size = min((cost(width, each, polls), each) for each in sizes)
    return replace(task, learner=learners[width].with_rule(step_size=size))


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
) -> MetaLearner:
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
    learner = MetaLearner(positions, basis, basis.at(positions).astype(np.float32), rule)
    if budget is None and replace(learner, oracle=True).work > MAX_EPISODE_WORK:
        raise InputError(
            f"{rule.steps:,} steps with {sensors:,} sensors and {len(basis.centres):,} centres "
            f"is more than the limit of {MAX_EPISODE_WORK:,} operations a field; "
            "lower steps or centres"
        )
    return learner


@one_thread()
def build_task(
    sensors: Source | None,
    readings: Readings | None,
    given: Mapping[str, Any],
    field: FieldMaker | str | None,
    quick: bool = False,
    read: ReadOptions | None = None,
    threads: int | None = None,
) -> Task:
    """Built-in or a user's fields, in the unit cube or on a layout; or a history split in time."""
    given = {name: value for name, value in given.items() if value is not None}
    settings = sized_settings(given, quick)
    if field is not None and readings is not None:
        raise InputError("give either readings or a field of your own, not both")
    has_network = sensors is not None or readings is not None
    unused = [*_SYNTHETIC_NETWORK * has_network, *["noise"] * (readings is not None)]
    unused += ["active_centres"] * (readings is not None or field is not None)
    if replaced := [name for name in unused if name in given]:
        raise InputError(f"setting {replaced[0]} is for synthetic data, which yours replace")
    table = None
    if readings is not None:
        table, quantities = read_rounds(sensors, readings, read)
        history = only_quantity(quantities)
    elif sensors is not None:
        table = read_sensors(sensors, read)
        require_positions(table, "Learn to Sense without readings")
    count = settings.devices if table is None else len(table)
    require_at_most(count, MAX_FUSED_SENSORS, "sensors")
    if count < 2:
        raise InputError("Learn to Sense needs at least 2 sensors")
    settings, positions = sized_settings(given, quick, count), _positions(table)
    if field is not None:
        positions = cube_positions(settings) if positions is None else positions
        splits = _own_fields(field, positions, settings)
        return scaled_task(settings, positions, splits[0], splits, settings.noise, None, threads)
    if readings is None:
        return synthetic_task(settings, positions, None, threads)
    rounds = usable_rounds(history.held().to_numpy(float))
    if len(rounds) < 2:
        raise InputError(
            f"the readings have {len(rounds)} round(s) with two sensors or more; Learn to Sense "
            "needs at least one to train on and a later one to score on"
        )
    split = int(np.clip(settings.history_share * len(rounds), 1, len(rounds) - 1))
    later = len(rounds) - split
    log.info(
        f"Learn to Sense trains on the first {split:,} rounds and is scored on "
        f"{min(settings.fields, later):,} of the {later:,} later ones"
    )
    if positions is None:
        log.info("Positions are missing, so sensors that read alike are taken to be near.")
        positions = inferred_positions(rounds[:split])
    return history_task(settings, positions, rounds[:split], rounds[split:], None, threads)


def _positions(sensors: pd.DataFrame | None) -> Floats | None:
    """x and y if every sensor has them, and z where every sensor has one and they differ."""
    if sensors is None or "x" not in sensors or sensors["x"].isna().any():
        return None
    heights = sensors.get("z", pd.Series([np.nan]))
    flat = sensors[["x", "y"]].to_numpy(float)
    return flat if heights.isna().any() or heights.nunique() < 2 else np.c_[flat, heights]


def inferred_positions(history: Floats) -> Floats:
    """Places (n, 3) that lie as far apart as the sensors' readings, (rounds, n), do.

    They are the leading principal components of each reading less its round's mean.
    """
    rounds = pd.DataFrame(history[:: -(-len(history) // _INFERRING_ROUNDS)])
    offsets = rounds.sub(rounds.mean(axis=1), axis=0)
    filled = offsets.fillna(offsets.mean()).fillna(0.0).to_numpy()
    _, sizes, directions = np.linalg.svd(filled, full_matrices=False)
    places = (directions.T * sizes / (sizes[0] or 1.0))[:, :_INFERRED_DIMENSIONS]
    return np.ascontiguousarray(places)


def _own_fields(
    field: FieldMaker | str, positions: Floats, settings: SamplerSettings
) -> list[Floats]:
    """The training, validation and test fields, each drawn from a generator of its own."""
    make: Any = UserCode.read(field).load() if isinstance(field, str) else field
    name = getattr(make, "__name__", "field")

    def draw(purpose: str, number: int) -> Floats:
        rng = generator(settings.seed, "own field", purpose, number)
        with failures_of(f"{name}(positions, rng)"):
            values = np.array(make(positions.copy(), rng), float)
        if values.shape != (len(positions),) or not np.isfinite(values).all():
            raise InputError(f"{name} must return a finite number for each of the positions")
        return values

    counts = field_counts(settings, len(positions))
    return [np.array([draw(use, at) for at in range(count)]) for use, count in counts.items()]


@contextmanager
def failures_of(call: str, where: str = "") -> Iterator[None]:
    """A block that runs a user's code, and names the `call` if that raises."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{call} failed{where}: {type(error).__name__}: {error}") from error
