"""The files of an audit: one page, and its tables."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from motewise.files.writing import PathLike, write_table, write_text
from motewise.report.figures import BLUE, GREY, ORANGE, PHONE_SIZE, RED, literal, new_figure
from motewise.report.pages import render_page
from motewise.sensing.audit.audit import Audit
from motewise.sensing.quantities import UNNAMED, Quantity
from motewise.sensing.times import moment

AUDIT_FILES = ("audit.html", "findings.csv", "removable.csv")
_MOST_PLOTS, _MOST_ROWS = 40, 300
_DATES = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%S.%f"]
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
    page, findings, removable = (Path(folder) / name for name in AUDIT_FILES)
    write_table(audit.findings, findings)
    write_table(audit.removable, removable)
    ordered = audit.findings.sort_values("minor", kind="stable")
    rows = ordered.head(_MOST_PLOTS).to_dict("records")
    times = next(iter(audit.readings.values())).index
    text = render_page(
        "audit.html",
        sentence=audit.sentence,
        span=f"{len(times):,} rounds from {moment(times[0])} to {moment(times[-1])}",
        findings=[(row, finding_figure(audit, row)) for row in rows],
        urgent=ordered[~ordered["minor"]].head(_MOST_ROWS).to_dict("records"),
        rest=ordered.iloc[_MOST_PLOTS:_MOST_ROWS].query("minor")["what"],
        count=len(ordered),
        outages=audit.outages.head(_MOST_ROWS).map(moment),
        removable=removable_table(audit).head(_MOST_ROWS),
        removal_figure=_removal_figure(audit.removable) if len(audit.removable) else None,
        files=AUDIT_FILES,
    )
    write_text(text, page)
    return [page, findings, removable]


def finding_figure(audit: Audit, finding: Any) -> Figure:
    """A row of `audit.findings`: the readings around it, beside what the other sensors imply."""
    name = finding["quantity"]
    name = name if name in audit.readings else next(iter(audit.readings))
    frame = audit.readings[name]
    first, last = (frame.index.searchsorted(finding[side]) for side in ("start", "end"))
    margin = max(_CONTEXT, (last - first) * (4 if finding["kind"] in ("drift", "step") else 1))
    rounds = slice(max(first - margin, 0), last + margin + 1)
    others, rival = audit.expected[name][finding["id"]], "implied by the other sensors"
    if finding["kind"] == "offset":
        others, rival = frame.median(axis="columns"), "the typical sensor"
    shown = pd.DataFrame({"read": frame[finding["id"]], "others": others}).iloc[rounds]
    shown.index = pd.DatetimeIndex(shown.index).tz_localize(None)
    figure, (axes,) = new_figure(size=(PHONE_SIZE[0], 2.3))
    label = "read"
    if finding["kind"] in ("drift", "step", "offset") and len(shown) > _MOST_POINTS:
        width = max(len(shown) // 200, 1)
        shown = shown.rolling(width, min_periods=1, center=True).mean()
        label = f"read, mean of {width} rounds"
    axes.plot(shown["others"], color=GREY, linewidth=1, label=rival)
    # A reading between two gaps would not show on a line.
    lone = shown["read"].notna() & shown["read"].shift().isna() & shown["read"].shift(-1).isna()
    axes.plot(shown["read"], ".-", color=BLUE, linewidth=1, markevery=list(lone), label=label)
    start, end = (finding[side].tz_localize(None) for side in ("start", "end"))
    axes.axvspan(start, end, color=ORANGE, alpha=0.15, linewidth=0)
    axes.axvline(start, color=RED, linewidth=1, linestyle=":")
    locator = AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    dates = ConciseDateFormatter(  # type: ignore[no-untyped-call]
        locator, formats=_DATES, zero_formats=["", "%Y", "%b %d", *_DATES[2:5]], show_offset=False
    )
    axes.xaxis.set_major_formatter(dates)
    axes.set_ylabel(literal(_label(name, audit.units[name])))
    figure.legend(loc="outside upper left", ncols=2, frameon=False)
    return figure


def removable_table(audit: Audit) -> pd.DataFrame:
    """A row for each sensor, with each quantity's error over the sensors removed up to it."""
    rows = audit.removable
    labels = [_label(*pair) for pair in rows[["quantity", "unit"]].to_numpy()]
    labels = [f"error in {label}" for label in labels]
    wide = rows.assign(label=labels).pivot(index=["rank", "id"], columns="label", values="rmse_all")
    return wide[list(dict.fromkeys(labels))].rename_axis(columns=None).reset_index()


def _removal_figure(removable: pd.DataFrame) -> Figure:
    parts = removable.groupby(["quantity", "unit"], sort=False)
    figure, panels = new_figure(len(parts), size=(PHONE_SIZE[0], 0.9 + 1.3 * len(parts)))
    for axes, ((name, unit), part) in zip(panels, parts, strict=True):
        axes.plot(part["rank"], part["rmse_all"], ".-")
        axes.set_ylim(bottom=0)
        axes.locator_params("x", integer=True)
        axes.set_title(literal(_label(str(name), str(unit))), loc="left", fontsize="medium")
        axes.set_ylabel("RMS error")
    panels[-1].set_xlabel("sensors removed")
    return figure


def _label(name: str, unit: str) -> str:
    return Quantity("reading" if name == UNNAMED else name, unit).label
