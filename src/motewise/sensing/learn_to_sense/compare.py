"""Compare the samplers of Learn to Sense on fields that none of them has seen."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError, unknown
from motewise._runtime.intervals import mean_interval
from motewise._runtime.plugins import is_reference, load_class
from motewise._runtime.progress import track
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.readings import read_network
from motewise.files.source import Readings, Source
from motewise.files.writing import PathLike
from motewise.sensing.learn_to_sense.episodes import play
from motewise.sensing.learn_to_sense.inputs import FieldMaker, build_task
from motewise.sensing.learn_to_sense.methods import METHODS, Method, score_method, tuned_methods
from motewise.sensing.learn_to_sense.own_samplers import prepare_sampler, sampler_name
from motewise.sensing.learn_to_sense.policy import SamplerPolicy
from motewise.sensing.learn_to_sense.samplers import MetaSampler, Mixture
from motewise.sensing.learn_to_sense.scoring import Scores, map_episodes
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import Task
from motewise.sensing.quantities import UNNAMED
from motewise.streams import generator

_CURVE_POINTS = 24
_RHO_EPISODES = 400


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
    devices: int | None = None,
    fields: int | None = None,
    poll_cost: float | None = None,
    seed: int | None = None,
    quick: bool = False,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> SamplerComparison:
    """Score each method on unseen synthetic fields, or on the later rounds of a history.

    `samplers` adds your own, each a class, an instance or `"file.py:Class"`; they may also stand
    among `methods`. `field(positions, rng)`, or `"file.py:function"`, draws fields of your own.
    The meta-learner is trained first, unless a `policy` is given. `quick` trains and scores on
    fewer fields. The other keywords are those of `SamplerSettings`.

    >>> def slope(positions, rng):
    ...     return positions @ rng.normal(size=2)
    >>> result = compare_samplers(methods="batch,ridge", field=slope, devices=50, quick=True)
    >>> result.table.set_index("method")["cost"].idxmin()
    'ridge'
    """
    main = {"devices": devices, "fields": fields, "poll_cost": poll_cost, "seed": seed}
    settings |= {name: value for name, value in main.items() if value is not None}
    named = methods.split(",") if isinstance(methods, str) else methods
    built_in, own = _sort_methods([*named, *samplers])
    loaded = SamplerPolicy.load(policy) if isinstance(policy, str | os.PathLike) else policy

    def compare(history: Readings | None) -> SamplerComparison:
        task = build_task(sensors, history, settings, quick, read, threads, field)
        added = {name: Method(task.learner, prepare_sampler(own[name], task)) for name in own}
        chosen = tuned_methods(task, built_in, loaded.sampler if loaded else None, threads) | added
        return _compare(task, chosen, loaded, threads)

    if readings is None:
        return compare(None)
    sensors, quantities = read_network(sensors, readings, read)
    read = None  # the tables are clean now
    return gathered(
        {name: compare({name: frame}) for name, frame in quantities.items()}, quantities
    )


def gathered(
    parts: Mapping[str, SamplerComparison], quantities: Mapping[str, pd.DataFrame]
) -> SamplerComparison:
    """The first quantity's comparison, with a table of all that names each and its unit."""
    name, first = next(iter(parts.items()))
    if list(parts) == [UNNAMED]:
        return first
    tables = [
        part.table.assign(quantity=name, unit=quantities[name].attrs["unit"])
        for name, part in parts.items()
    ]
    return replace(first, table=pd.concat(tables, ignore_index=True), quantity=name)


def run_samplers(run: int = 0, **arguments: Any) -> pd.DataFrame:
    """One run of a sweep: `compare_samplers(**arguments)` as method, polls, rmse and cost.

    Each `run` of a `seed` has its own network, fields and draws, and `run_seed` repeats it alone.
    """
    seed = SamplerSettings.parse({"seed": arguments.pop("seed", 0)}).seed
    run_seed = int(generator(seed, "sensing run", run).integers(2**31))
    table = compare_samplers(seed=run_seed, **arguments).table
    return table.filter(["method", "quantity", "unit", "polls", "rmse", "cost"]).assign(
        run_seed=run_seed
    )


def _sort_methods(methods: list[object]) -> tuple[tuple[str, ...], dict[str, object]]:
    """The built-in methods' names, and users' samplers by name."""
    built_in: dict[str, None] = {}
    own: dict[str, object] = {}
    for method in methods:
        if isinstance(method, str) and not is_reference(method):
            if method.strip() not in METHODS:
                raise InputError(unknown("method", method, [*METHODS, "FILE.py:CLASS"]))
            built_in[method.strip()] = None
            continue
        sampler = load_class(method.strip()) if isinstance(method, str) else method
        name = sampler_name(sampler)
        own[f"{name}-{len(own) + 1}" if name in own or name in METHODS else name] = sampler
    if not methods:
        raise InputError(f"name at least one method: {', '.join(METHODS)}")
    return tuple(built_in), own


def _compare(
    task: Task, methods: dict[str, Method], policy: SamplerPolicy | None, threads: int | None
) -> SamplerComparison:
    scores = {}
    with track("Scoring samplers", len(methods)) as advance:
        for name, method in methods.items():
            scores[name] = score_method(task, method, threads, _CURVE_POINTS)
            advance(1)
    curves = {name: _curve(task, name, scores[name]) for name in methods}
    rows = []
    for name, method in methods.items():
        cost, low, high = map(float, mean_interval(scores[name].cost(task.poll_cost)))
        end = curves[name].iloc[-1]
        rows.append((name, end["polls"], end["rmse"], cost, low, high, method.setting))
    columns = ["method", "polls", "rmse", "cost", "cost_low", "cost_high", "setting"]
    table = pd.DataFrame(rows, columns=columns)
    paths = pd.concat(curves.values(), ignore_index=True)
    rule, width = task.learner.rule, task.learner.basis.width
    resolved = {"steps": rule.steps, "step_size": rule.step_size, "width": width}
    settings = task.settings.model_copy(update=resolved | {"poll_cost": task.poll_cost})
    samplers = {name: method.sampler for name, method in methods.items()}
    mixture, meta = samplers.get("mixture"), samplers.get("meta")
    summary = table, paths, settings, mixture.rho if isinstance(mixture, Mixture) else None
    if not isinstance(meta, MetaSampler):
        return SamplerComparison(*summary)
    policy = policy or SamplerPolicy(meta, settings.model_dump())
    example = _example(task, meta, scores["meta"])
    return SamplerComparison(*summary, policy, _rho(task, meta, threads), example)


def _curve(task: Task, name: str, scores: Scores) -> pd.DataFrame:
    rmse, low, high = task.scale * np.sqrt(np.maximum(mean_interval(scores.error), 0))
    polls = scores.polls.mean(axis=0)
    return pd.DataFrame({"method": name, "polls": polls, "rmse": rmse, "low": low, "high": high})


def _rho(task: Task, meta: MetaSampler, threads: int | None) -> pd.DataFrame:
    episodes = min(_RHO_EPISODES, task.settings.scoring_episodes)
    blocks = map_episodes(
        lambda trace, _: trace.rho, task.learner, meta, task.test, episodes, threads
    )
    rho, low, high = mean_interval(np.concatenate(blocks))
    return pd.DataFrame({"step": np.arange(1, len(rho) + 1), "rho": rho, "low": low, "high": high})


def _example(task: Task, meta: MetaSampler, scores: Scores) -> RebuiltField:
    test, learner = task.test, task.learner
    row = int(np.argsort(scores.error[:, -1])[len(scores.error) // 2])
    trace = play(learner, meta, test.readings[[row]], test.seeds(row + 1)[[row]])
    return RebuiltField(
        positions=learner.positions,
        truth=task.offset + task.scale * test.truth[row],
        estimate=task.offset + task.scale * trace.estimates(learner)[0, -1],
        polled=trace.drawn_mask(len(learner.positions))[0],
    )
