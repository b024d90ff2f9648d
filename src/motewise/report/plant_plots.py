"""Plots and files of the plant simulation."""

from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from motewise.plant.compare import PlantComparison
from motewise.plant.episode import Activity
from motewise.plant.run import PlantRun
from motewise.report.alarm_plots import PERCENT, scheme_colours
from motewise.report.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PINK,
    RED,
    SKY,
    literal,
    new_figure,
    write_files,
)
from motewise.report.formatting import number

_TABLES = ("devices", "alarms", "timeline")
PLANT_FILES = (
    "latency.png",
    "battery.png",
    "timeline.png",
    "designs.csv",
    *(f"{part}.csv" for part in _TABLES),
)

_CAUSES = {"sleep": GREY, "listening": SKY, "polls": BLUE, "alarms": RED}
_ACTIVITIES = {
    Activity.SENSES: PINK,
    Activity.PILOT: ORANGE,
    Activity.CONTEXT: SKY,
    Activity.SENDS: RED,
    Activity.LISTENS: "#f3d9c4",
    Activity.ACKED: GREEN,
    Activity.QUIET: "#d5d9de",
    Activity.ANSWERS: BLUE,
    Activity.COLLIDES: INK,
}
_MOST_ROWS = 16


def plot_latency(result: PlantComparison) -> Figure:
    """The share of alarms not yet through, against the time since they were sensed."""
    figure, (axes,) = new_figure(size=(9.0, 3.8))
    runs = {run.summary["scheme"]: run for run in result.runs}
    colours, mac = scheme_colours(list(runs)), result.settings.mac
    times = np.linspace(0, mac.deadline_ms, 501)
    for name, run in runs.items():
        through = np.searchsorted(np.sort(run.alarms["latency_ms"]), times, "right")
        waiting = np.maximum(1 - through / mac.alarms, 0.1 / mac.alarms)
        axes.plot(times, waiting, color=colours[name], label=literal(name))
    axes.set(xlabel="Milliseconds since the alarm, up to the deadline", yscale="log")
    axes.set(
        ylabel="Alarms not yet through", xlim=(0, mac.deadline_ms), ylim=(0.5 / mac.alarms, 1.3)
    )
    axes.yaxis.set_major_formatter(PERCENT)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def plot_battery(result: PlantComparison) -> Figure:
    """Where a mean device's charge goes, in each design."""
    figure, (axes,) = new_figure(size=(9.0, 1.4 + 0.36 * len(result.runs)))
    rows, total = np.arange(len(result.runs)), np.zeros(len(result.runs))
    for cause, colour in _CAUSES.items():
        current = [run.devices[f"{cause}_microamps"].mean() for run in result.runs]
        bars = axes.barh(rows, current, left=total, color=colour, label=cause)
        total = total + current
    years = [f"{number(run.summary['battery_years_mean'])} years" for run in result.runs]
    axes.bar_label(bars, years, padding=5)
    names = [f"{run.summary['scheme']}, {run.summary['policy']}" for run in result.runs]
    axes.set_yticks(rows, map(literal, names))
    axes.invert_yaxis()
    axes.set(xlabel="Mean current (µA)", xlim=(0, 1.18 * total.max()))
    figure.legend(loc="outside upper center", ncols=len(_CAUSES), frameon=False)
    return figure


def plot_timeline(run: PlantRun, slot_ms: float) -> Figure:
    """One alarm through the phases: a row a device, the woken ones first."""
    events = run.timeline
    woken = events["id"][events["activity"] == Activity.SENSES].tolist()
    polled = [name for name in events["id"].unique() if name not in woken]
    shown = woken[:_MOST_ROWS] + polled[:_MOST_ROWS]
    events = events[events["id"].isin(shown)]
    figure, (axes,) = new_figure(size=(9.0, max(3.0, 1.0 + 0.2 * len(shown))))
    legend: list[Artist] = []
    for activity, colour in _ACTIVITIES.items():
        own = events[events["activity"] == activity]
        if len(own):
            late = 0.75 * (activity == Activity.ACKED)  # the ACK ends the slot of its packet
            rows, left = own["id"].map(shown.index), own["ms"] + late * slot_ms
            axes.barh(rows, (0.98 - late) * slot_ms, 0.8, left, color=colour)
            legend.append(Patch(color=colour, label=activity.value))
    ending = events["ms"][events["activity"].isin([Activity.SENDS, Activity.LISTENS])].max()
    legend.append(axes.axvline(ending + slot_ms, color=INK, ls="--", label="5: all back to Normal"))
    axes.axhline(min(len(woken), _MOST_ROWS) - 0.5, color=GREY, lw=0.8)
    axes.set_yticks(range(len(shown)), [literal(name[:24]) for name in shown], fontsize=8)
    axes.set(xlabel="Milliseconds", ylim=(len(shown) - 0.4, -0.6))
    axes.set_ylabel("Polled (below) and in Emergency (above)", fontsize=9)
    axes.set_title(f"One alarm under {literal(run.summary['scheme'])}", loc="left")
    figure.legend(handles=legend, loc="outside right center", frameon=False)
    return figure


def write_plant(result: PlantComparison, folder: Path) -> None:
    """Write `PLANT_FILES`."""
    timeline = plot_timeline(result.runs[0], result.settings.mac.slot_ms)
    plots = plot_latency(result), plot_battery(result), timeline
    write_files(folder, PLANT_FILES, *plots, result.summary, *map(result.table, _TABLES))
