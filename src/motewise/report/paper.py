"""What a paper takes from a comparison: its tables, and figures of means with their intervals."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from motewise._runtime.formatting import cell_text
from motewise.files.writing import PathLike, write_table, write_text
from motewise.report.figures import (
    BLUE,
    GREY,
    PALETTE,
    PHONE_SIZE,
    literal,
    new_figure,
    plot_band,
    save_figure,
)

_FORMATS, _LATEX = ("png", "pdf", "svg"), "table.tex"
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line's end, LaTeX would take these as its options.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        character: f"\\text{name}{{}}"
        for character, name in zip(
            "\\~^<>|`",
            ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar", "asciigrave"),
            strict=True,
        )
    }
)


def result_files(folder: PathLike, tables: Sequence[str], figures: Sequence[str]) -> list[Path]:
    """The files that `write_results` may write for tables and figures of these stems."""
    pictures = (f"{stem}.{ending}" for stem in figures for ending in _FORMATS)
    return [Path(folder, name) for name in (*(f"{s}.csv" for s in tables), *pictures, _LATEX)]


def write_results(
    folder: PathLike,
    tables: Sequence[str],
    figures: Sequence[str],
    *contents: pd.DataFrame | Figure | None,
    latex: str = "",
) -> None:
    """Write the tables and then the figures. No earlier figure outlives one that is None."""
    for stem, content in zip((*tables, *figures), contents, strict=True):
        if isinstance(content, pd.DataFrame):
            write_table(content, Path(folder, f"{stem}.csv"))
            continue
        for path in (Path(folder, f"{stem}.{ending}") for ending in _FORMATS):
            save_figure(content, path) if content else path.unlink(missing_ok=True)
    if latex:
        write_text(latex, Path(folder, _LATEX))


def latex_table(
    summary: pd.DataFrame, differences: pd.DataFrame | None = None, *, measure: str = "success"
) -> str:
    r"""A `tabular` of the columns before `measure`, and of `measure` with its `low` and `high`.

    `differences`, from `paired_differences`, adds a column. Text is escaped.

    >>> summary = pd.DataFrame({"scheme": ["a_b"], "success": 0.5, "low": 0.4, "high": 0.6})
    >>> latex_table(summary).splitlines()[5]
    'a\\_b & $0.50$ $[0.40, 0.60]$ \\\\'
    """
    labels = list(summary.columns[: list(summary).index(measure)])
    columns = {name: summary[name].map(_escaped).tolist() for name in labels}
    columns[measure] = _estimates(summary[[measure, "low", "high"]], "")
    if differences is not None and len(differences):
        keys = list(differences.columns[: list(differences).index("baseline")])
        beside = summary[keys].merge(differences, how="left")[["difference", "low", "high"]]
        columns[f"difference from {baseline_name(differences)}"] = _estimates(beside, "+")
    header, *rows = (
        " & ".join(cells) + " \\\\\n"
        for cells in (map(_escaped, columns), *zip(*columns.values(), strict=True))
    )
    return (
        "% Means with 95% intervals. It needs \\usepackage{booktabs}.\n"
        f"\\begin{{tabular}}{{{('l' * len(labels)).ljust(len(columns), 'r')}}}\n"
        f"\\toprule\n{header}\\midrule\n{''.join(rows)}\\bottomrule\n\\end{{tabular}}\n"
    )


def baseline_name(differences: pd.DataFrame) -> str:
    """A name stands alone, and a number follows its column's name, as in `devices 20`."""
    compared, value = differences.iloc[:, 0], differences["baseline"].iloc[0]
    return f"{compared.name} {value}" if compared.dtype.kind in "iuf" else str(value)


def label_text(value: object) -> str:
    """A setting's value as it was given, with no digits added or lost."""
    return f"{value:.12g}" if isinstance(value, float) and value == value else cell_text(value)


def _escaped(value: object) -> str:
    text = re.sub(r"[\x00-\x20\x7f]+", " ", label_text(value))
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))  # two hyphens would become a dash


def _estimates(table: pd.DataFrame, sign: str) -> list[str]:
    """Means and intervals, all to the place of the median interval's second digit."""
    widths = (table["high"] - table["low"]).loc[lambda width: width > 0]
    size = widths.median() if len(widths) else table.iloc[:, 0].abs().max() / 10
    places = max(0, 1 - math.floor(math.log10(size))) if size > 0 else 0

    def text(mean: float, low: float, high: float) -> str:
        if math.isnan(mean):
            return "--"
        interval = (
            "" if math.isnan(low) else f" $[{low:{sign}.{places}f}, {high:{sign}.{places}f}]$"
        )
        return f"${mean:{sign}.{places}f}${interval}"

    return [text(*row) for row in table.to_numpy(float)]


MOST_PANELS, MOST_LINES, MOST_ROWS = 12, 16, 60
_PANELS_ACROSS = 3
_LOGARITHMIC_SPAN = 30
_PLAIN_NAMES = ("scheme", "method", "quantity", "unit")
_MARKERS, _MOST_MARKERS = "os^DvPX", 15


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


def _names(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Each row's values in words. Names need no column name."""
    names = (
        ", ".join(
            f"{column} " * (column not in _PLAIN_NAMES) + label_text(value)
            for column, value in zip(columns, row, strict=True)
            if pd.notna(value) and value != ""
        )
        for row in table[list(columns)].astype(object).to_numpy()
    )
    return pd.Series(list(map(literal, names)), table.index)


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
    places = table[along]
    for axes, (title, panel) in zip(grid, groups, strict=False):
        for name, rows in panel.sort_values(along).groupby(names, sort=False):
            colour, marker = styles[name]
            every = 1 + len(rows) // _MOST_MARKERS
            handles[name] = plot_band(
                axes, rows, along, value, colour, marker=marker, ms=4.5, markevery=every
            )
        if "baseline" in table:
            axes.axhline(0, color=GREY, lw=1)
        # Values that span so much, and that crowd at the low end, get a log scale.
        if 0 < _LOGARITHMIC_SPAN * places.min() <= places.max() > 3 * places.median():
            axes.set_xscale("log")
        elif table[along].dtype.kind != "f":
            axes.locator_params(axis="x", integer=True)
        axes.set(title=title, xlabel=literal(along))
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
