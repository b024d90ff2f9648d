"""Train Learn to Sense's meta-learner."""

from collections.abc import Callable
from functools import partial
from typing import Any

from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.readings import read_network
from motewise.files.source import Readings, Source
from motewise.files.writing import PathLike, refuse_overwrite
from motewise.sensing.learn_to_sense.compare import SamplerComparison, compare_samplers, gathered
from motewise.sensing.learn_to_sense.inputs import FieldMaker

_METHODS = ("uniform", "mixture", "meta")


def train_sampler(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    out: PathLike | None = None,
    field: FieldMaker | str | None = None,
    devices: int | None = None,
    fields: int | None = None,
    poll_cost: float | None = None,
    seed: int | None = None,
    quick: bool = False,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> SamplerComparison:
    """Train on synthetic fields or on the early part of a history, and save the policy to `out`.

    The result holds the `policy`, and a `table` of its scores on unseen fields beside those of
    uniform SGD and the best fixed rho. The other keywords are those of `compare_samplers`.

    >>> train_sampler(devices=30, quick=True, updates=10).table["method"].tolist()
    ['uniform', 'mixture', 'meta']
    """
    refuse_overwrite([out], [sensors, readings])
    settings |= {"devices": devices, "fields": fields, "poll_cost": poll_cost, "seed": seed}
    compare: Callable[..., SamplerComparison] = partial(
        compare_samplers, methods=_METHODS, field=field, quick=quick, threads=threads, **settings
    )
    if readings is None:
        result = compare(sensors, read=read)
    else:
        table, quantities = read_network(sensors, readings, read)
        first, *others = quantities
        parts = {first: compare(table, {first: quantities[first]})}
        if others:
            log.info(f"The policy is trained on {first}, and scored on every quantity.")
        for name in others:
            parts[name] = compare(table, {name: quantities[name]}, policy=parts[first].policy)
        result = gathered(parts, quantities)
    if out is not None:
        result.save(out)
    return result
