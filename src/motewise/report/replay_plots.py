"""The plots and files of `sense replay` and `sense schedule`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from motewise._runtime.errors import InputError
from motewise._runtime.formatting import number
from motewise.files.writing import write_text
from motewise.network.walls import walls_on
from motewise.readings.quantities import UNNAMED
from motewise.readings.times import moment
from motewise.report.field_plots import FIELD_COLOURS, dot_size, value_range
from motewise.report.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PHONE_SIZE,
    RED,
    literal,
    new_figure,
    write_files,
)
from motewise.report.ground import Ground
from motewise.sensing.replay.history import Replay
from motewise.sensing.replay.tables import DEADBAND, LEARN_TO_SENSE, METHOD_NAMES, ROUND_ROBIN
from motewise.sensing.reporting.catalogue import downlinks
from motewise.sensing.reporting.schedule import Schedule
from motewise.sensing.reporting.zigbee import advised_requests

_TABLE, REQUESTS, _CENTER = "schedule.csv", "zigbee2mqtt.jsonl", "center.npz"
_DOWNLINKS, _DEVICES = "downlinks.csv", "devices.csv"
_SCORES = ("methods.csv", "by_sensor.csv", "alerts.csv", _TABLE, _DOWNLINKS, REQUESTS)
REPLAY_FILES = ("error.png", "field.png", "curve.csv", *_SCORES)
SCHEDULE_FILES = ("schedule.png", _CENTER, _DEVICES, *_SCORES)
"""All that may be written. Some need positions, limits, or devices that report by themselves."""

_COLOURS = {ROUND_ROBIN: GREY, LEARN_TO_SENSE: ORANGE, DEADBAND: GREEN}
_PANEL_INCHES = 2.5


def plot_error_against_polls(result: Replay) -> Figure:
    """Each method's error against its messages: a curve, or one point if that was skipped."""
    figure, panels = _panels(result)
    points = result.curve if result.curve_rounds else result.table
    stated = result.settings.error
    for axes, (quantity, rows) in zip(panels, points.groupby("quantity", sort=False), strict=True):
        for method, own in rows.groupby("method", sort=False):
            name = METHOD_NAMES[str(method)].removeprefix("the ").removeprefix("a ")
            style: dict[str, Any] = {"color": _COLOURS.get(str(method), BLUE), "ms": 5}
            label = name[0].upper() + name[1:]
            axes.plot(own["messages_per_round"], own["rmse"], "o-", label=label, **style)
        if error := stated.get(str(quantity)) if isinstance(stated, dict) else stated:
            axes.axhline(error, color=INK, lw=0.8, ls=":", label="Stated error")
        axes.set(ylabel=_named("RMS error", rows), xlim=(0, None), ylim=(0, None))
        axes.grid(axis="y", alpha=0.3)
    rounds = f"{result.scored_rounds:,} rounds"
    if 0 < result.curve_rounds < result.scored_rounds:
        rounds = f"first {result.curve_rounds:,} of {rounds}"
    panels[0].set_title(f"On the {rounds} after the history")
    panels[0].legend(frameon=False)
    count = len(result.recording.sensors)
    panels[-1].set_xlabel(f"Messages a round, both ways, for {count:,} sensors")
    return figure


def plot_rebuilt_field(result: Replay) -> Figure:
    """A typical round: the field from every reading, beside that rebuilt from those sent."""
    if (typical := result.typical) is None:
        raise InputError("a picture of the field needs the sensors' positions")
    grid, sensors, ground = typical.grid, typical.sensors, Ground(typical.grid)
    figure, panels = ground.panels()
    columns = ["truth", "estimate"]
    # A wild reading is not in the grid, and would use up the whole colour scale.
    values = sensors[columns].clip(grid[columns].min(), grid[columns].max(), axis=1)
    colours = {"cmap": FIELD_COLOURS, "norm": value_range(values)}
    size, up = dot_size(len(sensors)), sensors[sensors["truth"].notna()]
    rims: dict[str, Any] = {"s": size, "edgecolors": "white", "linewidths": size / 50}
    floor = sensors["floor"].iloc[0] if "floor" in sensors else None
    walls = walls_on(typical.walls, None if pd.isna(floor) else floor)[0]
    for axes, column, shown in zip(panels, columns, (up, sensors), strict=True):
        image = ground.paint(axes, grid, grid[column], **colours)
        ground.veil(axes, sensors, walls)
        ground.draw_walls(axes, walls)
        ground.mark(axes, shown, "_", c=shown[column], **rims, **colours)
    polled = sensors[sensors["polled"]]
    ring: dict[str, Any] = {"facecolors": "none", "edgecolors": RED, "linewidths": 0.5 + size / 25}
    ground.mark(panels[1], polled, "_", s=4 * size, **ring)
    error = np.sqrt(((up["estimate"] - up["truth"]) ** 2).mean())
    panels[0].set_title(f"True: all {len(up):,} readings")
    panels[1].set_title(f"Rebuilt from {len(polled):,} (ringed)")
    figure.colorbar(image, ax=panels, label=literal(typical.quantity.label.removeprefix(UNNAMED)))
    where = "" if pd.isna(floor) else f", floor {floor}"
    title = f"A typical round, {moment(typical.time)}{where}\nRMS error {number(error)}"
    figure.suptitle(literal(f"{title} {typical.quantity.unit}"))
    return figure


def plot_schedule(result: Schedule) -> Figure:
    """Each sensor's error beside that with a plain deadband, coloured by how often it sends."""
    figure, panels = _panels(result)
    groups = result.sensors.groupby("quantity", sort=False)
    for axes, (_, rows) in zip(panels, groups, strict=True):
        dots: dict[str, Any] = {"c": 100 * rows["messages_per_round"], "cmap": FIELD_COLOURS}
        marks = axes.scatter(rows["deadband_rmse"], rows["rmse"], dot_size(len(rows)), **dots)
        axes.axline((0, 0), slope=1, color=GREY, lw=0.8)
        top = 1.08 * rows[["rmse", "deadband_rmse"]].max().max() or 1
        axes.set(xlabel=_named("With a plain deadband", rows), ylabel="With this table")
        axes.set(xlim=(0, top), ylim=(0, top))
        figure.colorbar(marks, label="Rounds with a report (%)")
    panels[0].set_title("Each sensor's RMS error; below the line is better")
    return figure


def write_replay(result: Replay, folder: Path) -> list[str]:
    """Write those of `REPLAY_FILES` that the result has, and return their names."""
    field = plot_rebuilt_field(result) if result.typical else None
    own = {"error.png": plot_error_against_polls(result), "field.png": field}
    return _write(result, folder, own | {"curve.csv": result.curve})


def write_schedule(result: Schedule, folder: Path) -> list[str]:
    """Write those of `SCHEDULE_FILES` that the result has, and return their names."""
    names = _write(
        result, folder, {"schedule.png": plot_schedule(result), _DEVICES: result.devices}
    )
    if result.method == "predictor":
        result.center.save(folder / _CENTER)
        names.append(_CENTER)
    return names


def write_requests(requests: list[dict[str, Any]], folder: Path) -> None:
    """Write Zigbee2MQTT's requests to `REQUESTS`, one a line."""
    write_text("".join(f"{json.dumps(one)}\n" for one in requests), folder / REQUESTS)


def _write(result: Replay | Schedule, folder: Path, own: dict[str, Any]) -> list[str]:
    table = result.intervals
    commands, requests = (
        (None, []) if table is None else (downlinks(table), advised_requests(table))
    )
    tables = result.table, result.sensors, result.alerts, table, commands
    contents = own | {
        name: one for name, one in zip(_SCORES, tables, strict=False)
        # An earlier run's alerts and commands must not stay beside this table.
        if one is not None and (len(one) or (folder / name).exists())
    }  # fmt: skip
    write_files(folder, contents, *contents.values())
    if requests or (table is not None and (folder / REQUESTS).exists()):
        write_requests(requests, folder)
    return [name for name, one in contents.items() if one is not None] + [REQUESTS] * bool(requests)


def _panels(result: Replay | Schedule) -> tuple[Figure, list[Axes]]:
    count = len(result.quantities)
    return new_figure(count, 1, (PHONE_SIZE[0], PHONE_SIZE[1] + _PANEL_INCHES * (count - 1)))


def _named(words: str, rows: pd.DataFrame) -> str:
    quantity, unit = rows.iloc[0][["quantity", "unit"]]
    return literal(words + f", {quantity}" * (quantity != UNNAMED) + f" ({unit})" * bool(unit))
