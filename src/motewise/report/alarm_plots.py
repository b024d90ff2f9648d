"""Plots and files of a comparison of alarm schemes."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, StrMethodFormatter

from motewise._runtime.formatting import percent
from motewise._runtime.paired import paired_differences
from motewise.alarm.compare import AlarmComparison
from motewise.files.writing import PathLike
from motewise.report import figures
from motewise.report.figures import PHONE_SIZE, literal, new_figure
from motewise.report.paper import latex_table, plot_estimates, write_results

COMPARISON_FILES = (
    ("summary", "runs", "curves", "differences"),
    ("schemes", "learning", "differences"),
)
"""The stems of the tables and of the figures."""
PERCENT = FuncFormatter(lambda share, _: f"{100 * share:.3g}%")

_COLOURS = {
    "random": figures.GREY,
    "aloha": figures.SKY,
    "mab": figures.ORANGE,
    "nnbb": figures.RED,
    "adaptive": figures.PINK,
    "planned": figures.BLUE,
    "arbitrated": figures.GREEN,
    "tdma": figures.INK,
}


def scheme_colours(names: list[str]) -> dict[str, str]:
    """A colour for each scheme; a built-in one has the same in every plot."""
    return figures.colours_of(names, _COLOURS)


def plot_schemes(result: AlarmComparison) -> Figure:
    """Each scheme's miss rate with its interval, beside the airtime that it takes."""
    table = result.summary
    figure, (misses, airtime) = new_figure(1, 2, (PHONE_SIZE[0], 1.0 + 0.32 * len(table)))
    names, rows = table["scheme"].tolist(), np.arange(len(table))
    colours = [scheme_colours(names)[name] for name in names]
    spread = [table["high"] - table["success"], table["success"] - table["low"]]
    bars = misses.barh(rows, table["miss"], color=colours, xerr=np.maximum(spread, 0))
    misses.bar_label(bars, [percent(share) for share in table["miss"]], padding=4)
    misses.set_yticks(rows, map(literal, names))
    misses.xaxis.set_major_formatter(PERCENT)
    misses.set_title("Detected alarms\nmissed", loc="left", size="medium")
    airtime.bar_label(airtime.barh(rows, table["airtime"], color=colours), fmt="%.3g", padding=4)
    airtime.set_yticks([])
    airtime.set_title("Slots an alarm,\npilots included", loc="left", size="medium")
    for axes in (misses, airtime):
        axes.invert_yaxis()
        axes.set_xlim(0, 1.25 * axes.get_xlim()[1])
    return figure


def plot_learning_curves(result: AlarmComparison) -> Figure:
    """Miss rate against alarms so far, on a log scale, with 95% intervals over runs."""
    figure, (axes,) = new_figure(size=(PHONE_SIZE[0], 4.0))
    curves, colours = result.curves, scheme_colours(result.summary["scheme"].tolist())
    # A stretch with no miss is drawn at half a miss, the least that it could have shown.
    least = 0.5 * curves["alarm"].nunique() / (result.settings.alarms * result.settings.runs)
    for name, curve in curves.groupby("scheme", sort=False):
        miss = (1 - curve[["success", "low", "high"]]).clip(least)
        line = curve[["alarm"]].join(miss)
        figures.plot_band(axes, line, "alarm", "success", colours[str(name)], label=literal(name))
    lowest = max(least, 1 - curves["success"].max())
    axes.set(xlabel="Alarms so far", ylabel="Detected alarms missed", yscale="log")
    axes.set_ylim(0.8 * min(lowest, 0.1), 1.05)
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set(major_formatter=PERCENT, minor_formatter=NullFormatter())
    axes.margins(x=0)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def write_comparison(
    result: AlarmComparison, folder: PathLike, baseline: str | None = None
) -> None:
    """Write a comparison's tables, figures, LaTeX table and paired differences to `folder`.

    Differences are from `baseline`, by default the first scheme.

    >>> import motewise, pathlib, tempfile
    >>> result = motewise.compare_alarms(schemes="random,aloha", alarms=100)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_comparison(result, folder)
    ...     pathlib.Path(folder, "schemes.pdf").exists()
    True
    """
    differences = paired_differences(result.runs, baseline)
    shown = result.summary[["scheme", "airtime", "success", "low", "high"]].round({"airtime": 2})
    tables = result.summary, result.runs, result.curves, differences
    gaps = plot_estimates(differences, ["scheme"], "success")
    plots = plot_schemes(result), plot_learning_curves(result), gaps
    write_results(folder, *COMPARISON_FILES, *tables, *plots, latex=latex_table(shown, differences))
