"""The files of an audit: one page, and its tables."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from motewise.files.writing import PathLike, write_table, write_text
from motewise.readings.quantities import UNNAMED, Quantity
from motewise.report.figures import BLUE, GREY, ORANGE, PHONE_SIZE, RED, literal, new_figure
from motewise.report.pages import render_page
from motewise.sensing.audit.audit import Audit

AUDIT_FILES = ("audit.html", "findings.csv", "removable.csv")
_COMPARED = ("stuck", "daily", "noise")
"""The kinds of fault that are drawn beside the typical sensor if there are no peers."""

_CONTEXT, _MOST_POINTS = 48, 1200
"""The least rounds to show on each side of a fault, and the most points to draw."""


def write_audit(audit: Audit, folder: PathLike) -> list[Path]:
    """Write the page, the findings and the ranking of removable sensors.

    >>> import motewise, tempfile
    >>> audit = motewise.audit_sensors(*motewise.built_in_plant(), ranking=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in motewise.write_audit(audit, folder)]
    ['audit.html', 'findings.csv', 'removable.csv']
    """
    page, findings, removable = paths = [Path(folder) / name for name in AUDIT_FILES]
    write_table(audit.findings, findings)
    write_table(audit.removable, removable)
    text = render_page(
        "audit.html", audit=audit, removable=removable_table(audit), finding_figure=finding_figure,
        removal_figure=_removal_figure,
    )  # fmt: skip
    write_text(text, page)
    return paths


def finding_figure(audit: Audit, finding: Any) -> Figure:
    """A row of `audit.findings`: the readings around it, beside what other sensors imply.

    An outage shows the sensor that was heard most, and a device's fault its commonest quantity.
    """
    name, sensor, kind, start, end = map(finding.get, ("quantity", "id", "kind", "start", "end"))
    if name not in audit.readings:
        counts = {name: frame.count() for name, frame in audit.readings.items()}
        name = max(counts, key=lambda name: counts[name].get(sensor, counts[name].sum()))
    frame, rival = audit.readings[name], "implied by the sensors that it follows"
    sensor = sensor or frame.count().idxmax()
    others = audit.expected[name][sensor]
    if kind in ("offset", "blocked", "outage") or (others.isna().all() and kind in _COMPARED):
        others, rival = frame.median(axis="columns"), "the typical sensor"
    first, last = map(int, frame.index.searchsorted([start, end]))
    margin = max(_CONTEXT, (last - first) * (4 if kind in ("drift", "step") else 1))
    shown = pd.DataFrame({rival: others, "read": frame[sensor]}).tz_localize(None)
    shown, label = shown.iloc[max(first - margin, 0) : last + margin + 1], literal(sensor)
    if kind in ("drift", "step", "offset") and len(shown) > _MOST_POINTS:
        label += f", mean of {(width := len(shown) // 200)} rounds"
        shown = shown.rolling(width, min_periods=1, center=True).mean()
    figure, (axes,) = new_figure(size=(PHONE_SIZE[0], 2.5))
    if others.notna().any():
        axes.plot(shown[rival], color=GREY, linewidth=1, label=rival)
    # A reading between two gaps would not show on a bare line.
    axes.plot(shown["read"], ".-", color=BLUE, linewidth=1, markersize=2.5, label=label)
    start, end = start.tz_localize(None), end.tz_localize(None)
    axes.axvspan(start, end, color=ORANGE, alpha=0.15, linewidth=0)
    axes.axvline(start, color=RED, linewidth=1, linestyle=":")
    dates = ConciseDateFormatter(axes.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(dates)
    axes.set_ylabel(literal(_label(name, audit.units[name])))
    figure.legend(loc="outside upper left", frameon=False)
    return figure


def removable_table(audit: Audit) -> pd.DataFrame:
    """A row for each sensor, with each quantity's error over the sensors removed up to it."""
    rows = audit.removable
    labels = [f"error in {_label(name, audit.units[name])}" for name in rows["quantity"]]
    wide = rows.assign(label=labels).pivot(index=["rank", "id"], columns="label", values="rmse_all")
    return wide[list(dict.fromkeys(labels))].rename_axis(columns=None).reset_index()


def _removal_figure(audit: Audit) -> Figure:
    parts: Any = audit.removable.groupby("quantity", sort=False)
    figure, panels = new_figure(len(parts), size=(PHONE_SIZE[0], 0.9 + 1.3 * len(parts)))
    for axes, (name, part) in zip(panels, parts, strict=True):
        axes.plot(part["rank"], part["rmse_all"], ".-")
        axes.set(ylim=(0, None), ylabel="RMS error")
        axes.locator_params("x", integer=True)
        axes.set_title(literal(_label(name, audit.units[name])), loc="left", fontsize="medium")
    panels[-1].set_xlabel("sensors removed")
    return figure


def _label(name: str, unit: str) -> str:
    return Quantity("reading" if name == UNNAMED else name, unit).label
