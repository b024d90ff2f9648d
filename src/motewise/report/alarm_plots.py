"""Plots and files of a comparison of alarm schemes."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from motewise._runtime.intervals import paired_differences
from motewise.alarm.compare import AlarmComparison
from motewise.files.writing import PathLike
from motewise.report import figures
from motewise.report.paper import latex_table, plot_estimates, write_results

COMPARISON_FILES = (
    ("summary", "runs", "curves", "differences"),
    ("schemes", "learning", "differences"),
)
"""The stems of the tables and of the figures."""
PERCENT = FuncFormatter(lambda share, _: f"{100 * share:.3g}%")

_MISSED = "detected alarms missed"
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


def _plot_misses(table: pd.DataFrame, least: float, *labels: str) -> Figure | None:
    """The miss rates of a table of successes, on a log scale that ends at the rate `least`."""
    shown = table.copy()
    shown[[_MISSED, "high", "low"]] = (1 - table[["success", "low", "high"]]).clip(least)
    figure = plot_estimates(shown, labels, _MISSED)
    for axes in figure.axes if figure else ():
        is_curve = axes.get_ylabel() == _MISSED
        axes.semilogy() if is_curve else axes.semilogx()
        axis = axes.yaxis if is_curve else axes.xaxis
        axis.set(major_formatter=PERCENT, minor_formatter=NullFormatter())
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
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
    # No miss at all is drawn as half a miss, the least that the runs could have shown.
    least = 0.5 / (result.settings.alarms * result.settings.runs)
    names = shown["scheme"] + shown["airtime"].map(" (airtime {:g})".format)
    schemes = _plot_misses(shown.assign(scheme=names), least, "scheme")
    stretches = result.curves["alarm"].nunique()
    plots = schemes, _plot_misses(result.curves, least * stretches, "scheme", "alarm"), gaps
    write_results(folder, *COMPARISON_FILES, *tables, *plots, latex=latex_table(shown, differences))
