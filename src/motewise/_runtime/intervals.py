"""Means and differences over runs, with their 95% intervals."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError, unknown


def mean_interval(samples: Floats) -> tuple[Floats, Floats, Floats]:
    """Mean, low and high along the first axis, by Student's t. One sample gives no interval."""
    count = len(samples)
    mean = samples.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan, mean * np.nan
    half_width = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
    return mean, mean - half_width, mean + half_width


def share_interval(share: float, trials: float) -> tuple[float, float]:
    """Wilson's interval for a share of independent trials."""
    weight = 1.96**2 / trials
    centre = (share + weight / 2) / (1 + weight)
    half_width = (weight * share * (1 - share) + weight**2 / 4) ** 0.5 / (1 + weight)
    return max(0.0, min(share, centre - half_width)), min(1.0, max(share, centre + half_width))


def choose_baseline(baseline: object, names: Iterable[object]) -> str:
    """`baseline` as one of `names`, or else the first of them."""
    choices = list(dict.fromkeys(map(str, names)))
    if baseline is not None and str(baseline) not in choices:
        raise InputError(unknown("baseline", str(baseline), choices))
    return choices[0] if baseline is None else str(baseline)


def paired_differences(
    runs: pd.DataFrame,
    baseline: object = None,
    *,
    measure: str = "success",
    compared: str = "scheme",
    within: Sequence[str] = (),
) -> pd.DataFrame:
    """Each scheme's `measure` less the baseline's in the same `run`, with its 95% interval.

    Differences are taken run by run, so that the luck of a run cancels.

    `runs` is that table of a comparison or a sweep. `baseline` is a value of the column `compared`,
    by default its first. Rows are paired if they agree in the columns `within`, except in those
    that the baseline leaves empty, such as another scheme's own setting.

    >>> runs = pd.DataFrame({"scheme": list("aabb"), "run": [0, 1] * 2, "success": [1, 5, 3, 7]})
    >>> paired_differences(runs, "a")
      scheme baseline  runs  difference  low  high
    0      b        a     2         2.0  2.0   2.0
    """
    labels = [compared, *within]
    if lacking := [name for name in (*labels, "run", measure) if name not in runs]:
        raise InputError(unknown("column", lacking[0], map(str, runs.columns)))
    name = choose_baseline(baseline, runs[compared])
    runs = runs.drop_duplicates([*labels, "run"]).reset_index(drop=True)
    is_baseline = runs[compared].map(str) == name
    theirs = pd.Series(np.nan, runs.index)
    stated = runs.loc[is_baseline, [*within, "run"]].notna()
    for _, alike in stated.groupby(list(stated)):
        keys = list(alike.columns[alike.iloc[0]])
        matched = runs[keys].merge(runs.loc[alike.index, [*keys, measure]], how="left")
        theirs = theirs.fillna(matched[measure])
    paired = runs[labels].assign(difference=runs[measure] - theirs)[~is_baseline & theirs.notna()]
    rows = [
        (*label, name, len(gaps), *map(float, mean_interval(gaps.to_numpy(float))))
        for label, gaps in paired.groupby(labels, sort=False, dropna=False)["difference"]
    ]
    table = pd.DataFrame(rows, columns=[*labels, "baseline", "runs", "difference", "low", "high"])
    return table.astype(runs[labels].dtypes)
