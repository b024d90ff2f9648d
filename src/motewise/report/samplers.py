"""Plots of Learn to Sense: the rebuilt field, error against polls, and rho over time."""

from pathlib import Path

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise._runtime.formatting import number
from motewise.report.figures import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    PHONE_SIZE,
    RED,
    colours_of,
    literal,
    new_figure,
    plot_band,
)
from motewise.report.paper import write_results
from motewise.sensing.learn_to_sense.compare import RebuiltField, SamplerComparison

METHOD_LABELS = {
    "meta": "meta-learner",
    "mixture": "best fixed rho",
    "poll-replay": "random polls, then replay",
    "ridge": "fixed polls, one ridge solve",
    "importance": "importance (oracle)",
    "uniform-stopped": "uniform, stopped early",
    "uniform": "uniform SGD",
    "batch": "batch, every sensor",
}
"""In the order of the palette's colours."""
SAMPLER_FILES = (
    ("methods", "error_against_polls", "rho_over_time"),
    ("error_against_polls", "rho_over_time", "field"),
)
"""The stems of the tables and of the figures."""


def plot_error_against_polls(result: SamplerComparison) -> Figure:
    """Each method's error as its polls add up, with a dot where it ends."""
    figure, [axes] = new_figure(size=(PHONE_SIZE[0], 4.4))
    colours = colours_of(result.curves["method"], dict(zip(METHOD_LABELS, PALETTE, strict=True)))
    for method, curve in result.curves.groupby("method", sort=False):
        label, colour = METHOD_LABELS.get(str(method), literal(method)), colours[str(method)]
        if method != "uniform-stopped":  # its path is the start of uniform's
            plot_band(axes, curve, "polls", "rmse", colour)
        end = curve.iloc[-1]
        axes.plot(end["polls"], end["rmse"], "o", color=colour, label=label, zorder=3)
    errors = result.curves["rmse"]
    if errors.min() > 0 and errors.max() > 10 * errors.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(lambda value, _: number(value, 1))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(bottom=0)
    subject = f" of {literal(result.quantity)}" if result.quantity else ""
    axes.set(xlabel="sensors polled", ylabel=f"RMSE{subject} on unseen fields", xlim=(0, None))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_rho_over_time(result: SamplerComparison) -> Figure:
    """The meta-learner's mean chance of a uniform draw at each step, with its 95% interval."""
    if result.rho is None:
        raise InputError("rho over time needs the method meta in the comparison")
    figure, [axes] = new_figure()
    plot_band(axes, result.rho, "step", "rho", BLUE, label="meta-learner")
    if result.fixed_rho is not None:
        axes.axhline(result.fixed_rho, color=ORANGE, linestyle="--", label="best fixed rho")
    axes.set(xlabel="step", ylabel="rho, the chance of exploring", xlim=(0, None), ylim=(0, 1.02))
    axes.legend(frameon=False)
    return figure


def plot_rebuilt_field(field: RebuiltField) -> Figure:
    """The true and the rebuilt field at the sensors, the polled ones ringed. Seen from above."""
    centred = field.positions - field.positions.mean(axis=0)
    _, extents, directions = np.linalg.svd(centred, full_matrices=False)
    if len(extents) < 2 or extents[1] <= 0.01 * extents[0]:
        return _plot_along_line(
            field, centred @ directions[0] * np.copysign(1, directions[0].sum())
        )
    figure, panels = new_figure(1, 2, size=(PHONE_SIZE[0], 3.2))
    both = np.concatenate([field.truth, field.estimate])
    colours = Normalize(np.nanmin(both), np.nanmax(both))
    size = float(np.clip(12_000 / len(centred), 2, 60))
    x, y = field.positions[:, 0], field.positions[:, 1]
    titles = "True field", f"Rebuilt from {field.polled.sum():,} of {len(x):,}\nsensors (ringed)"
    for axes, values, title in zip(panels, (field.truth, field.estimate), titles, strict=True):
        dots = axes.scatter(x, y, size, values, norm=colours, linewidths=0)
        axes.set(title=title, aspect="equal")
        axes.locator_params(nbins=4)
    rings = x[field.polled], y[field.polled], size + 8
    panels[1].scatter(*rings, facecolors="none", edgecolors=RED, linewidths=1.1)
    figure.colorbar(dots, ax=panels, shrink=0.8)
    return figure


def _plot_along_line(field: RebuiltField, along: Floats) -> Figure:
    figure, [axes] = new_figure()
    along, order = along - along.min(), np.argsort(along)
    axes.plot(along[order], field.truth[order], ".-", color=GREY, label="true field")
    axes.plot(along[order], field.estimate[order], color=BLUE, label="rebuilt")
    polled = along[field.polled], field.truth[field.polled]
    axes.scatter(*polled, facecolors="none", edgecolors=RED, zorder=3, label="polled")
    axes.set(xlabel="distance along the line of sensors", ylabel="value")
    axes.legend(frameon=False)
    return figure


def write_samplers(result: SamplerComparison, folder: Path) -> None:
    """Write a comparison's tables as CSV and its plots as PNG, PDF and SVG."""
    field = result.example
    meta = (plot_rho_over_time(result), plot_rebuilt_field(field)) if field else (None, None)
    tables = result.table, result.curves, result.rho
    write_results(folder, *SAMPLER_FILES, *tables, plot_error_against_polls(result), *meta)
