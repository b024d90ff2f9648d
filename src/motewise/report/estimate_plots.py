"""Means with their intervals against the settings that vary, for sweeps and differences."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from motewise.report.figures import BLUE, GREY, PALETTE, PHONE_SIZE, literal, new_figure
from motewise.report.paper import baseline_name, label_text

MOST_PANELS, MOST_LINES, MOST_ROWS = 12, 16, 60
_PANELS_ACROSS = 3
_LOGARITHMIC_SPAN = 30
_PLAIN_NAMES = ("scheme", "method", "quantity", "unit")
_MARKERS = "os^DvPX"


def plot_estimates(
    table: pd.DataFrame, labels: Sequence[str], measure: str, like: pd.DataFrame | None = None
) -> Figure | None:
    """`measure`, or its paired `difference`, with `low` and `high`; None for too many points.

    The first of `labels` names the lines, the first numeric one of the rest is the x axis, and
    the others make panels. Without such an axis, each point has a row. Lines have the colours that
    they would have in a figure of `like`.
    """
    if table.empty:
        return None
    if "baseline" in table:
        measure = f"{measure} less that of {baseline_name(table)}"
        table = table.rename(columns={"difference": measure})
    varying = [name for name in labels[1:] if table[name].nunique(dropna=False) > 1]
    numeric = [name for name in (*varying, labels[0]) if _is_axis(table[name])]
    if numeric:
        lines = [name for name in labels[:1] if name != numeric[0]]
        panels = [name for name in varying if name != numeric[0]]
        known = _names(table if like is None else like, lines).unique().tolist()
        if figure := _plot_lines(table, numeric[0], lines, panels, measure, known):
            return figure
    return _plot_rows(table, [labels[0], *varying], measure) if len(table) <= MOST_ROWS else None


def _is_axis(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and bool(column.notna().all()) and column.nunique() > 1


def _is_stated(value: Any) -> bool:
    return bool(pd.notna(value) and value != "")


def _names(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Each row's values in words. Names need no column name."""

    def part(column: str, value: object) -> str:
        return label_text(value) if column in _PLAIN_NAMES else f"{column} {label_text(value)}"

    rows = table[list(columns)].astype(object).to_numpy()
    names = (
        ", ".join(part(*cell) for cell in zip(columns, row, strict=True) if _is_stated(cell[1]))
        for row in rows
    )
    return pd.Series([literal(name) for name in names], table.index)


def _plot_lines(
    table: pd.DataFrame,
    along: str,
    lines: Sequence[str],
    panels: Sequence[str],
    value: str,
    known: Sequence[str],
) -> Figure | None:
    names, groups = _names(table, lines), table.groupby(_names(table, panels), sort=False)
    if len(groups) > MOST_PANELS or names.nunique() > MOST_LINES:
        return None
    across = min(len(groups), _PANELS_ACROSS)
    down = -(-len(groups) // across)
    figure, grid = new_figure(down, across, (max(PHONE_SIZE[0], 3.2 * across), 0.8 + 2.7 * down))
    looks = zip(itertools.cycle(PALETTE), itertools.cycle(_MARKERS))
    styles, handles = dict(zip(known, looks, strict=False)), {}
    places = table[along].to_numpy(float)
    for axes, (title, panel) in zip(grid, groups, strict=False):
        for name, rows in panel.sort_values(along).groupby(names, sort=False):
            x, mean, low, high = rows[[along, value, "low", "high"]].to_numpy(float).T
            colour, marker = styles[name]
            (handles[name],) = axes.plot(x, mean, color=colour, marker=marker, ms=4.5)
            axes.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
        if "baseline" in table:
            axes.axhline(0, color=GREY, lw=1)
        if 0 < _LOGARITHMIC_SPAN * places.min() <= places.max():
            axes.set_xscale("log")
        elif table[along].dtype.kind != "f":
            axes.locator_params(axis="x", integer=True)
        axes.set(title=title, xlabel=literal(along))
        axes.grid(axis="y", alpha=0.3)
        if "quantity" not in panels:
            axes.sharey(grid[0])
    grid[0].autoscale(axis="y")
    for axes in grid[::across]:
        axes.set_ylabel(literal(value))
    for axes in grid[len(groups) :]:
        axes.remove()
    if lines:
        shown = [name for name in styles if name in handles]
        keys = [handles[name] for name in shown], shown
        figure.legend(*keys, loc="outside lower center", ncols=across + 1, frameon=False)
    return figure


def _plot_rows(table: pd.DataFrame, labels: Sequence[str], value: str) -> Figure:
    names, rows = _names(table, labels), np.arange(len(table))
    width = max(PHONE_SIZE[0], 3 + 0.08 * names.str.len().max())
    figure, (axes,) = new_figure(size=(width, 1.0 + 0.3 * len(table)))
    mean, low, high = table[[value, "low", "high"]].to_numpy(float).T
    axes.hlines(rows, low, high, color=BLUE, lw=2)
    axes.plot(mean, rows, "o", color=BLUE, ms=4.5)
    if "baseline" in table:
        axes.axvline(0, color=GREY, lw=1)
    axes.set_yticks(rows, names)
    axes.set(xlabel=literal(value), ylim=(len(table) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    return figure
