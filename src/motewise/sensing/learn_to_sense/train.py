"""Train Learn to Sense's meta-learner."""

from typing import Any

from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.files.writing import PathLike, refuse_overwrite
from motewise.sensing.learn_to_sense.compare import SamplerComparison, compare_samplers


def train_sampler(
    sensors: Source | None = None,
    readings: Source | None = None,
    *,
    out: PathLike | None = None,
    quick: bool = False,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> SamplerComparison:
    """Train on synthetic fields or on the early part of a history, and save the policy to `out`.

    The result holds the `policy`, and a `table` of its scores on unseen fields beside those of
    uniform SGD and the best fixed rho. `settings` are those of `SamplerSettings`.
    """
    refuse_overwrite([out], [sensors, readings])
    methods = ("uniform", "mixture", "meta")
    result = compare_samplers(
        sensors, readings, methods=methods, quick=quick, read=read, threads=threads, **settings
    )
    if out is not None:
        result.save(out)
    return result
