"""Compare the samplers of Learn to Sense on fields that none of them has seen."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError, unknown
from motewise._runtime.intervals import mean_interval
from motewise._runtime.plugins import is_reference, load_class
from motewise._runtime.progress import log, track
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.source import Readings, Source
from motewise.files.writing import PathLike, refuse_overwrite
from motewise.readings.quantities import UNNAMED
from motewise.sensing.learn_to_sense.conformance import prepare_sampler, sampler_name
from motewise.sensing.learn_to_sense.episodes import EpisodeScores, Method, map_episodes, play
from motewise.sensing.learn_to_sense.methods import METHODS, rising_counts, tuned_methods
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import FieldMaker, Task, build_task
from motewise.sensing.learn_to_sense.training import SamplerPolicy

_CURVE_POINTS = 24
_RHO_EPISODES = 400
_COLUMNS = ["method", "polls", "rmse", "cost", "cost_low", "cost_high", "setting"]


@dataclass(frozen=True)
class RebuiltField:
    """One field at the sensors (n): `truth` has NaN for gaps, and `positions` is (n, d)."""

    positions: Floats
    truth: Floats
    estimate: Floats
    polled: Bools


@dataclass(frozen=True)
class SamplerComparison:
    """The result of `compare_samplers`. `policy`, `rho` and `example` are None without `meta`.

    With several quantities, `table` holds all, and the other parts are those of the first.

    >>> compare_samplers(methods="ridge", devices=30, quick=True).table["method"].tolist()
    ['ridge']
    """

    table: pd.DataFrame
    """method, polls, rmse (in the readings' unit), cost (J), its 95% low and high, setting."""
    curves: pd.DataFrame
    """method, polls, rmse, low, high: each method's path as its steps go by."""
    settings: SamplerSettings
    """With `steps`, `step_size`, `poll_cost` and `width` as they were resolved."""
    fixed_rho: float | None = None
    """The rho of `mixture`, if it was run."""
    policy: SamplerPolicy | None = None
    rho: pd.DataFrame | None = None
    """step, rho, low, high: the meta-learner's mean rho and its 95% interval."""
    example: RebuiltField | None = None
    """The meta-learner's work on the test field where its error is the median."""
    quantity: str = ""
    """The quantity of the curves, if the readings name one."""

    def save(self, path: PathLike) -> None:
        """Write the meta-learner's policy, for `policy=` and `--policy`."""
        if self.policy is None:
            raise InputError("there is no policy to save, as the method meta was not run")
        self.policy.save(path)


@one_thread()
def compare_samplers(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    methods: str | Sequence[object] = METHODS,
    samplers: Sequence[object] = (),
    field: FieldMaker | str | None = None,
    policy: SamplerPolicy | PathLike | None = None,
    quick: bool = False,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> SamplerComparison:
    """Score each method on unseen synthetic fields, or on the later rounds of a history.

    `samplers` adds your own, each a class, an instance or `"file.py:Class"`; they may also stand
    among `methods`. `field(positions, rng)`, or `"file.py:function"`, draws fields of your own.
    The meta-learner is trained first, unless a `policy` is given. `quick` trains and scores on
    fewer fields. The other keywords are those of `SamplerSettings`, such as `devices`, `fields`,
    `poll_cost` and `seed`.

    >>> def slope(positions, rng):
    ...     return positions @ rng.normal(size=2)
    >>> result = compare_samplers(methods="batch,ridge", field=slope, devices=50, quick=True)
    >>> result.table.set_index("method")["cost"].idxmin()
    'ridge'
    """
    named = methods.split(",") if isinstance(methods, str) else methods
    built_in, own = sort_methods([*named, *samplers])
    loaded = SamplerPolicy.load(policy) if isinstance(policy, str | os.PathLike) else policy

    def compare(history: Readings | None) -> SamplerComparison:
        task = build_task(sensors, history, settings, field, quick, read, threads)
        added = {name: Method(task.learner, prepare_sampler(own[name], task)) for name in own}
        chosen = tuned_methods(task, built_in, loaded.sampler if loaded else None)
        return _compare(task, chosen | added, loaded)

    if readings is None:
        return compare(None)
    sensors, quantities = read_rounds(sensors, readings, read)
    read = None  # the tables are clean now
    parts = [compare({name: rounds}) for name, rounds in quantities.items()]
    if list(quantities) == [UNNAMED]:
        return parts[0]
    tables = (
        part.table.assign(quantity=name, unit=rounds.quantity.unit)
        for part, (name, rounds) in zip(parts, quantities.items(), strict=True)
    )
    return replace(
        parts[0], table=pd.concat(tables, ignore_index=True), quantity=next(iter(quantities))
    )


def train_sampler(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    out: PathLike | None = None,
    **options: Any,
) -> SamplerComparison:
    """Train on synthetic fields or on the early part of a history, and save the policy to `out`.

    The result holds the `policy`, and a `table` of its scores on unseen fields beside those of
    uniform SGD and the best fixed rho. The other keywords are those of `compare_samplers`.

    >>> train_sampler(devices=30, quick=True, updates=10).table["method"].tolist()
    ['uniform', 'mixture', 'meta']
    """
    refuse_overwrite([out], [sensors, readings])
    options["methods"], others = "uniform,mixture,meta", None
    if readings is not None:
        sensors, others = read_rounds(sensors, readings, options.pop("read", None))
        first = next(iter(others))
        readings = {first: others.pop(first)}
    result = compare_samplers(sensors, readings, **options)
    if others:
        log.info(f"The policy is trained on {first}, and scored on every quantity.")
        rest = compare_samplers(sensors, others, policy=result.policy, **options).table
        result = replace(result, table=pd.concat([result.table, rest], ignore_index=True))
    if out is not None:
        result.save(out)
    return result


def sort_methods(methods: list[object]) -> tuple[list[str], dict[str, object]]:
    """The built-in methods' names, and users' samplers by name."""
    if not methods:
        raise InputError(f"name at least one method: {', '.join(METHODS)}")
    built_in, own = [], dict[str, object]()
    for method in methods:
        if isinstance(method, str) and not is_reference(method):
            if method.strip() not in METHODS:
                raise InputError(unknown("method", method, [*METHODS, "FILE.py:CLASS"]))
            built_in.append(method.strip())
            continue
        sampler = load_class(method) if isinstance(method, str) else method
        name = sampler_name(sampler)
        own[f"{name}-{len(own) + 1}" if name in own or name in METHODS else name] = sampler
    return built_in, own


def _compare(
    task: Task, methods: dict[str, Method], policy: SamplerPolicy | None
) -> SamplerComparison:
    """Score the methods on the test fields."""
    test, learner, fields = task.test, task.learner, len(task.test.readings)
    episodes = fields * max(1, round(task.settings.scoring_episodes / fields))
    rows, curves, errors = [], [], {}
    with track("Scoring samplers", len(methods)) as advance:
        for name, method in methods.items():
            marks = rising_counts(method.learner.rule.steps, _CURVE_POINTS)
            by_episode = np.array(method.score(test, episodes, marks))
            scores = EpisodeScores(
                *by_episode.reshape(3, fields, -1, by_episode.shape[2]).mean(axis=2)
            )
            errors[name], polls = scores.error[:, -1], scores.polls.mean(axis=0)
            rmse, low, high = task.scale * np.sqrt(np.maximum(mean_interval(scores.error), 0))
            curves.append({"method": name, "polls": polls, "rmse": rmse, "low": low, "high": high})
            cost = mean_interval(scores.cost(task.poll_cost))
            rows.append((name, polls[-1], rmse[-1], *cost, method.setting))
            advance(1)
    resolved = {"steps": learner.rule.steps, "step_size": learner.rule.step_size}
    resolved |= {"width": learner.basis.width, "poll_cost": task.poll_cost}
    result = SamplerComparison(
        pd.DataFrame(rows, columns=_COLUMNS),
        pd.concat(map(pd.DataFrame, curves), ignore_index=True),
        task.settings.model_copy(update=resolved),
        methods["mixture"].sampler.rho if "mixture" in methods else None,
    )
    if "meta" not in methods:
        return result
    meta, episodes = methods["meta"].sampler, min(_RHO_EPISODES, task.settings.scoring_episodes)
    rho, low, high = mean_interval(
        map_episodes(lambda trace, _: trace.rho, learner, meta, test, episodes)
    )
    median = np.argsort(errors["meta"])[fields // 2]
    trace = play(learner, meta, test.readings[[median]], test.seeds(fields)[[median]])
    return replace(
        result,
        policy=policy or SamplerPolicy(meta, result.settings.model_dump()),
        rho=pd.DataFrame({"step": np.arange(len(rho)) + 1, "rho": rho, "low": low, "high": high}),
        example=RebuiltField(
            learner.positions,
            task.offset + task.scale * test.truth[median],
            task.offset + task.scale * trace.estimates(learner)[0, -1],
            trace.drawn_mask(len(learner.positions))[0],
        ),
    )
