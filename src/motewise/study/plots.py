"""A watched sensor's readings against its limits."""

from typing import Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from motewise.report.figures import BLUE, GREY, PHONE_SIZE, RED, literal, new_figure
from motewise.sensing.limits.excursions import readings_of
from motewise.study.running import Study


def plot_watched(study: Study, sensor: Any) -> Figure:
    """Every good reading of a row of `study.watched.sensors`. No line crosses a gap."""
    rounds, own = study.inputs.readings[sensor.quantity], "id == @sensor.id"
    rows = readings_of(rounds).query(f"{own} and quality == 0")
    values = rows.set_index("time")["value"].tz_localize(None)
    gaps = study.watched.gaps.query(f"{own} and quantity == @sensor.quantity")
    starts, ends = (gaps[name].dt.tz_localize(None) for name in ("start", "end"))
    figure, (axes,) = new_figure(size=(PHONE_SIZE[0] + 1.4, 2.3))
    breaks = values.index.searchsorted(ends)
    times = np.insert(values.index.to_numpy(), breaks, ends)
    axes.plot(
        times,
        np.insert(values.to_numpy(), breaks, np.nan),
        ".-",
        c=BLUE,
        lw=1,
        ms=1.5,
        label="read",
    )
    limits = [limit for limit in (sensor.alert_low, sensor.alert_high) if np.isfinite(limit)]
    axes.hlines(
        limits, 0, 1, colors=RED, ls="--", label="limit", transform=axes.get_yaxis_transform(), lw=1
    )
    axes.update_datalim([(axes.dataLim.x0, limit) for limit in limits], updatex=False)
    if len(gaps):
        spans = list(zip(starts, ends - starts, strict=True))
        whole = axes.get_xaxis_transform()
        axes.broken_barh(spans, (0, 1), transform=whole, fc=GREY, alpha=0.3, label="unknown")
    axes.autoscale_view()
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.set_ylabel(literal(rounds.quantity.label))
    figure.legend(loc="outside upper left", ncols=3, frameon=False)
    return figure
