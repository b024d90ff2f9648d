"""The map of an access plan."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from motewise._runtime.errors import InputError
from motewise.alarm.plan.search.floor import FloorMap
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.network.degrees import to_degrees
from motewise.network.model import Network
from motewise.network.places import Places
from motewise.network.walls import walls_on
from motewise.report.figures import GREEN, INK, PINK, RED, drawable, literal
from motewise.report.ground import Ground
from motewise.report.labels import label_points, short_labels

_FAINTEST_SCALE = 1e-5
_MOST_IN_BOLD = 12


def plot_plan_map(plan: AlarmPlan, floor: FloorMap | None = None) -> Figure:
    """Where alarms are missed, and where they go undetected, on one of `plan.floors`.

    By default it is the floor that loses most. The devices are labelled on the first panel.
    """
    floor, network = floor or plan.floor, plan.network
    if floor is None:
        raise InputError("a plan from an alarm log has no floor plan to draw")
    name = network.floors.get(floor.level)
    devices = _on_floor(network.devices, floor).assign(label=pd.Series(short_labels(plan.ids)))
    lost = devices["id"].isin(plan.coverage.out_of_range)
    silent = devices["id"].isin(plan.silenced) & ~lost
    gateways = _on_floor(network.gateways, floor).dropna()
    gateways = gateways if network.radio.phy.has_range else gateways[:0]
    suggested = plan.coverage.next_gateways
    suggested = suggested[suggested["floor"] == name] if name else suggested

    ground = _ground(network, floor, gateways)
    figure, panels = ground.panels(spare=0.5)
    layers = (
        ("Detected but missed", floor.missed, "Oranges"),
        ("Undetected", floor.undetected, "Blues"),
    )
    size = float(np.clip(1200 / len(devices), 0.3, 16))
    for axes, (title, shares, colours) in zip(panels, layers, strict=True):
        top = max(float(shares.max()), _FAINTEST_SCALE)
        left, right, bottom, upper = floor.corners.T.flat
        # The darkest quarter of the colours is left out, so that labels stay legible.
        image = axes.imshow(
            shares, colours, vmin=0, vmax=top / 0.75, origin="lower",
            extent=(left, right, bottom, upper), interpolation="bilinear",
        )  # fmt: skip
        figure.colorbar(image, ticks=MaxNLocator(4), format=PercentFormatter(1)).ax.set_ylim(0, top)
        where = f", floor {literal(name)}" if len(plan.floors) > 1 and drawable(name or "") else ""
        axes.set_title(title + where)
        ground.draw_walls(axes, walls_on(network.walls, name)[0])
        _draw_sources(axes, floor)
        ground.mark(axes, devices[~lost & ~silent], "device", s=size, color=INK, linewidths=0)
        ground.mark(axes, devices[silent], "silenced", s=size, color="white", edgecolors=INK)
        ground.mark(axes, devices[lost], "out of range", s=1.5 * size, color=RED, marker="x")
        stands = "assumed gateway" if network.gateways_guessed else "gateway"
        ground.mark(axes, gateways, stands, s=70, color=GREEN, marker="^", edgecolors="white")
        if "x" in suggested:
            ground.mark(
                axes, suggested, "add a gateway", s=120, fc="none", marker="^", ec=PINK, lw=2
            )
    entries = panels[0].get_legend_handles_labels()
    key = "#N is the device in row N" if devices["label"].str.startswith("#").any() else None
    figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False, title=key)
    places = devices[["x", "y"]].to_numpy()
    bold = lost.to_numpy() & (lost.sum() <= _MOST_IN_BOLD)  # more would hide the map
    label_points(panels[0], places, devices["label"].tolist(), bold)
    return figure


def _on_floor(places: Places, floor: FloorMap) -> pd.DataFrame:
    table = pd.DataFrame(places.points[:, :2], columns=["x", "y"]).assign(id=places.ids)
    return table.iloc[np.flatnonzero(places.levels == floor.level)]


def _ground(network: Network, floor: FloorMap, gateways: pd.DataFrame) -> Ground:
    """The floor, widened to hold the gateways that are not far outside it."""
    (low, high), spots = floor.corners, gateways[["x", "y"]].to_numpy()
    span = float(np.max(high - low))
    near = spots[((spots > low - span) & (spots < high + span)).all(axis=1)]
    points = pd.DataFrame(
        np.vstack([low, high, near - span / 40, near + span / 40]), columns=["x", "y"]
    )
    return Ground(to_degrees(points, network.sensors))


def _draw_sources(axes: Axes, floor: FloorMap) -> None:
    centres, half_sizes, _, are_round = floor.sources
    least = float(np.ptp(floor.corners, axis=0).max()) / 70
    patches = [
        Circle(centre, max(half[0], least)) if are_round else Rectangle(centre - half, *2 * half)
        for centre, half in zip(centres, half_sizes, strict=True)
    ]
    outlines = PatchCollection(patches, facecolors="none", edgecolors=GREEN, linewidths=0.8)
    axes.add_collection(outlines, autolim=False)
    axes.plot([], [], color=GREEN, linewidth=0.8, label="alarms start within")
