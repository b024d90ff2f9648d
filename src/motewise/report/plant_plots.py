"""Plots and files of the plant simulation."""

from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from motewise._runtime.formatting import number
from motewise.plant.bursts import ACTIVITIES, SENSES
from motewise.plant.compare import TUNED, PlantComparison
from motewise.plant.run import PlantRun
from motewise.report.alarm_plots import PERCENT
from motewise.report.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    PINK,
    RED,
    SKY,
    literal,
    new_figure,
    write_files,
)
from motewise.report.lorawan_page import plot_against_spread
from motewise.report.plant_text import ACCESS_NAMES

PLANT_FILES = (
    "latency.png",
    "battery.png",
    "timeline.png",
    "spread.png",
    "spread.csv",
    "server_settings.csv",
    "designs.csv",
    "devices.csv",
    "alarms.csv",
    "timeline.csv",
)

_CAUSES = {
    "sleep": "sleep",
    "sensor": "sensor",
    "self_discharge": "self-discharge",
    "listening": "awaiting messages",
    "keep_alive": "keeping time",
    "polls": "readings",
    "alarms": "alarms",
}
_ACTIVITY_COLOURS = BLUE, "#d5d9de", INK, PINK, ORANGE, SKY, RED, "#f3d9c4", GREEN
_MOST_ROWS = 16
_EARLIEST_MS, _EARLIEST_LORAWAN_MS = 0.5, 30.0


def plot_latency(result: PlantComparison) -> Figure:
    """The share of first messages, and of all messages, not yet through as time passes."""
    figure, (firsts, owns) = new_figure(2, 1, (5.6, 5.8))
    runs = {run.summary["scheme"]: run for run in result.runs}
    mac, slotted = result.settings.mac, result.spread is None
    # In slots, a tuned rival is dashed, in the colour that it has as shipped.
    kinds = [name.removesuffix(TUNED * slotted) for name in runs]
    colours = dict(zip(dict.fromkeys(kinds), cycle(PALETTE)))
    earliest = _EARLIEST_MS if slotted else _EARLIEST_LORAWAN_MS
    latest = max(
        run.own_ms.max(where=np.isfinite(run.own_ms), initial=mac.deadline_ms)
        for run in runs.values()
    )
    for axes, title, end in (
        (firsts, "A detected alarm's first message, up to the deadline", mac.deadline_ms),
        (owns, "Each woken device's own message", latest),
    ):
        times = np.geomspace(earliest, end, 400)
        for kind, (name, run) in zip(kinds, runs.items(), strict=True):
            latencies = np.sort(run.own_ms if axes is owns else run.alarms["latency_ms"])
            waiting = 1 - latencies.searchsorted(times, "right") / len(latencies)
            line, label = "-" if kind == name else "--", _name(run) * (axes is owns)
            axes.loglog(times, waiting, line, c=colours[kind], label=label)
        axes.set(ylabel="Not yet through", xlim=(earliest, latest), ylim=(0.5 / mac.alarms, 1.3))
        axes.set_title(title, loc="left")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_major_formatter(PERCENT)
        axes.grid(alpha=0.3)
    owns.set_xlabel("Milliseconds since the alarm")
    return _with_legend(figure)


def plot_battery(result: PlantComparison) -> Figure:
    """Where the charge of a mean device on a battery goes, in each design."""
    figure, (axes,) = new_figure(size=(5.6, 1.8 + 0.36 * len(result.runs)))
    rows, total = np.arange(len(result.runs)), np.zeros(len(result.runs))
    on_battery = [run.devices.dropna(subset="battery_years") for run in result.runs]
    for cause, label in _CAUSES.items():
        current = [devices[f"{cause}_microamps"].mean() for devices in on_battery]
        bars = axes.barh(rows, current, left=total, label=label)
        total = total + current
    years = [f"{number(run.summary['battery_years_mean'])} years" for run in result.runs]
    axes.bar_label(bars, years, padding=5, fontsize=9)
    usual = result.runs[0].summary["policy"]
    names = [
        _name(run) + (run.summary["policy"] != usual) * ",\nall readings sent unasked"
        for run in result.runs
    ]
    axes.set_yticks(rows, names, fontsize=9)
    axes.invert_yaxis()
    axes.set_xlabel("Mean current (µA)\nNo life is quoted beyond a cell's shelf life.", fontsize=9)
    axes.margins(x=0.35)
    return _with_legend(figure, 4)


def plot_timeline(run: PlantRun) -> Figure:
    """One alarm through the phases: a row a device, the woken ones first."""
    events = run.timeline
    woken = events["id"][events["activity"] == ACTIVITIES[SENSES]].tolist()
    polled = [name for name in events["id"].unique() if name not in woken]
    shown = woken[:_MOST_ROWS] + polled[:_MOST_ROWS]
    events = events[events["id"].isin(shown)]
    figure, (axes,) = new_figure(size=(5.6, 2.2 + 0.2 * len(shown)))
    thinnest = (events["ms"] + events["duration_ms"]).max() / 150
    for activity, colour in zip(ACTIVITIES, _ACTIVITY_COLOURS, strict=True):
        own = events[events["activity"] == activity]
        if len(own):
            rows, lengths = own["id"].map(shown.index), own["duration_ms"].clip(lower=thinnest)
            # The paper's phases mean nothing for a stock radio.
            label = activity.partition(": ")[2] if run.summary["stock"] else activity
            axes.barh(rows, lengths, 0.8, own["ms"], color=colour, label=label)
    axes.axhline(min(len(woken), _MOST_ROWS) - 0.5, color=GREY, lw=0.8)
    axes.set_yticks(range(len(shown)), [literal(name[:24]) for name in shown], fontsize=8)
    axes.set(xlabel="Milliseconds", ylim=(len(shown) - 0.4, -0.6))
    axes.set_ylabel("Polled (below) and woken (above)", fontsize=9)
    axes.set_title(f"{_name(run)}: an alarm staged amid polls", loc="left")
    return _with_legend(figure)


def _with_legend(figure: Figure, columns: int = 2) -> Figure:
    figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    return figure


def _name(run: PlantRun) -> str:
    return literal(ACCESS_NAMES.get(run.summary["scheme"], run.summary["scheme"]))


def write_plant(result: PlantComparison, folder: Path) -> None:
    """Write those of `PLANT_FILES` that the radio has."""
    spread, detection_ms = result.spread, result.settings.alarm.radio.detection_ms
    own = (
        (plot_battery(result), plot_timeline(result.runs[0]), None, None)
        if spread is None
        else (None, None, plot_against_spread(spread, detection_ms), spread.reset_index())
    )
    tables = (
        table if len(table := result.table(part)) else None
        for part in ("devices", "alarms", "timeline")
    )
    write_files(
        folder, PLANT_FILES, plot_latency(result), *own, result.server, result.summary, *tables
    )
