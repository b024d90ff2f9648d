"""The plots and files of `sense replay` and `sense schedule`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from motewise.report.field_plots import FIELD_COLOURS, Ground, dot_size, moment, value_range
from motewise.report.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    new_figure,
    write_files,
)
from motewise.report.formatting import number
from motewise.sensing.maps.placement import grid_points
from motewise.sensing.replay.history import (
    CENTER,
    LEARN_TO_SENSE,
    METHOD_NAMES,
    ROUND_ROBIN,
    Replay,
)
from motewise.sensing.reporting.schedule import Schedule

REPLAY_FILES = ("error.png", "field.png", "methods.csv", "curve.csv", "by_sensor.csv")
SCHEDULE_FILES = ("schedule.png", "schedule.csv", "by_sensor.csv")

_COLOURS = {CENTER: BLUE, ROUND_ROBIN: GREY, LEARN_TO_SENSE: ORANGE}


def plot_error_against_polls(result: Replay) -> Figure:
    """Each method's curve, or its one point at the budget if the curve was skipped."""
    figure, (axes,) = new_figure()
    points = result.curve if result.curve_rounds else result.table
    for method, colour in _COLOURS.items():
        own, name = points[points["method"] == method], METHOD_NAMES[method].removeprefix("the ")
        label = name[0].upper() + name[1:]
        axes.plot(own["polls_per_round"], own["rmse"], "o-", color=colour, label=label, ms=5)
    if result.settings.error is not None:
        axes.axhline(result.settings.error, color=INK, lw=0.8, ls=":", label="Stated error")
    elif result.curve_rounds:
        polls = points["polls_per_round"][points["budget"] == result.budget].iloc[0]
        axes.axvline(polls, color=INK, lw=0.8, ls=":", label="Budget")
    rounds = f"{result.scored_rounds:,} rounds"
    if 0 < result.curve_rounds < result.scored_rounds:
        rounds = f"first {result.curve_rounds:,} of {rounds}"
    axes.set_title(f"Error against polls, on the {rounds} after the history")
    axes.set(xlabel=f"Polls a round, of {len(result.sensors):,} sensors", ylabel="RMS error")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    return figure


def plot_rebuilt_field(result: Replay) -> Figure:
    """A typical round: the field from every reading, beside that rebuilt from the polls."""
    typical = result.typical
    grid, sensors, ground = typical.grid, typical.sensors, Ground(typical.grid)
    figure, panels = ground.panels()
    columns = ["truth", "estimate"]
    # A wild reading is not in the grid, and would use up the whole colour scale.
    values = sensors[columns].clip(grid[columns].min(), grid[columns].max(), axis=1)
    colours = {"cmap": FIELD_COLOURS, "norm": value_range(values)}
    size, up = dot_size(len(sensors)), sensors[sensors["truth"].notna()]
    rims: dict[str, Any] = {"s": size, "edgecolors": "white", "linewidths": size / 50}
    for axes, column, shown in zip(panels, columns, (up, sensors), strict=True):
        image = ground.paint(axes, grid, grid[column], **colours)
        ground.veil(axes, sensors)
        ground.mark(axes, shown, "_", c=shown[column], **rims, **colours)
    polled = sensors[sensors["polled"]]
    ring: dict[str, Any] = {"facecolors": "none", "edgecolors": RED, "linewidths": 0.5 + size / 25}
    ground.mark(panels[1], polled, "_", s=4 * size, **ring)
    error = np.sqrt(((up["estimate"] - up["truth"]) ** 2).mean())
    panels[0].set_title(f"True: all {len(up):,} readings")
    panels[1].set_title(f"Rebuilt from {len(polled):,} (ringed)")
    figure.colorbar(image, ax=panels)
    figure.suptitle(f"A typical round, {moment(typical.time)}: RMS error {number(error)}")
    return figure


def plot_schedule(result: Schedule) -> Figure:
    """Each sensor's interval on the floor plan, and its error beside that under even intervals."""
    sensors = result.sensors
    corners = grid_points(sensors[["x", "y"]].to_numpy(float), 2, 2)
    ground = Ground(pd.DataFrame(corners, columns=["x", "y"]))
    figure, (plan, errors) = new_figure(1, 2, (10.5, 4.6))
    ground.frame(plan)
    timed = sensors.dropna(subset="interval_rounds")
    rounds = timed["interval_rounds"]
    dots: dict[str, Any] = {"c": rounds, "s": 2 * dot_size(len(sensors)), "cmap": FIELD_COLOURS}
    dots["norm"] = Normalize(rounds.min() - 0.5, rounds.max() + 0.5)
    marks = ground.mark(plan, timed, "_", **dots)
    ticks = MaxNLocator(integer=True, min_n_ticks=1)
    figure.colorbar(marks, label="Interval (rounds)", ticks=ticks, shrink=0.8)
    plan.set_title("Reporting intervals")
    if len(timed) < len(sensors):
        ground.mark(plan, sensors.drop(timed.index), "polled", marker="+", color=GREY)
        figure.legend(loc="outside lower left", frameon=False)
    errors.axline((0, 0), slope=1, color=GREY, lw=0.8)
    errors.scatter(timed["even_rmse"], timed["rmse"], **dots)
    errors.set(xlabel="With even intervals", ylabel="With these intervals")
    errors.set(title="Each sensor's RMS error on later rounds", xlim=(0, None), ylim=(0, None))
    return figure


def write_replay(result: Replay, folder: Path) -> None:
    """Write `REPLAY_FILES`."""
    plots = plot_error_against_polls(result), plot_rebuilt_field(result)
    write_files(folder, REPLAY_FILES, *plots, result.table, result.curve, result.sensors)


def write_schedule(result: Schedule, folder: Path) -> None:
    """Write `SCHEDULE_FILES`."""
    write_files(folder, SCHEDULE_FILES, plot_schedule(result), result.intervals, result.sensors)
