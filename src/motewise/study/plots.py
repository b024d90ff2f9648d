"""A watched sensor's readings against its limits."""

from typing import Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from motewise.report.figures import BLUE, GREY, RED, literal, new_figure
from motewise.sensing.limits.excursions import readings_of
from motewise.study.running import Study

_SIZE = 7.0, 2.3


def plot_watched(study: Study, sensor: Any) -> Figure:
    """Every good reading of a row of `study.watched.sensors`. No line crosses a gap."""
    rounds = study.inputs.readings[sensor.quantity]
    rows = readings_of(rounds).query("id == @sensor.id and quality == 0")
    gaps = study.watched.gaps.query("id == @sensor.id and quantity == @sensor.quantity")
    columns = rows["time"], gaps["start"], gaps["end"]
    times, starts, ends = (column.dt.tz_localize(None).to_numpy() for column in columns)
    figure, (axes,) = new_figure(size=_SIZE)
    breaks = times.searchsorted(ends)
    line = np.insert(times, breaks, ends), np.insert(rows["value"].to_numpy(), breaks, np.nan)
    axes.plot(*line, ".-", c=BLUE, lw=1, ms=1.5, label="read")
    for order, limit in enumerate(filter(np.isfinite, (sensor.alert_low, sensor.alert_high))):
        axes.axhline(limit, c=RED, ls="--", lw=1, label="" if order else "limit")
    if len(gaps):
        spans, whole = [*zip(starts, ends - starts, strict=True)], axes.get_xaxis_transform()
        axes.broken_barh(spans, (0, 1), transform=whole, fc=GREY, alpha=0.3, label="unknown")
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.set_ylabel(literal(rounds.quantity.label))
    figure.legend(loc="outside upper left", ncols=3, frameon=False)
    return figure
