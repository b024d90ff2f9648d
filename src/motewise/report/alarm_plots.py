"""Plots and files of a comparison of alarm schemes."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, StrMethodFormatter

from motewise._runtime.formatting import percent
from motewise._runtime.paired import paired_differences
from motewise.alarm.compare import AlarmComparison
from motewise.files.writing import PathLike
from motewise.report import figures
from motewise.report.estimate_plots import plot_estimates
from motewise.report.figures import PHONE_SIZE, literal, new_figure, write_files
from motewise.report.paper import paper_files, write_for_paper

_TABLES = ("summary.csv", "runs.csv", "curves.csv")
COMPARISON_FILES = (*_TABLES, *paper_files("schemes", "learning", "differences"))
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
_OTHER_COLOURS = ("#7a4fa3", "#8c564b", "#9a9a00", "#00707a")


def scheme_colours(names: list[str]) -> dict[str, str]:
    """A colour for each scheme; a built-in one has the same in every plot."""
    others = [name for name in names if name not in _COLOURS]
    return _COLOURS | {
        name: _OTHER_COLOURS[at % len(_OTHER_COLOURS)] for at, name in enumerate(others)
    }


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
        miss, high, low = (np.maximum(1 - curve[key], least) for key in ("success", "low", "high"))
        axes.plot(curve["alarm"], miss, color=colours[str(name)], lw=1.4, label=literal(name))
        axes.fill_between(curve["alarm"], low, high, color=colours[str(name)], alpha=0.13, lw=0)
    lowest = max(least, 1 - curves["success"].max())
    axes.set(xlabel="Alarms so far", ylabel="Detected alarms missed", yscale="log")
    axes.set_ylim(0.8 * min(lowest, 0.1), 1.05)
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set(major_formatter=PERCENT, minor_formatter=NullFormatter())
    axes.grid(axis="y", alpha=0.3)
    axes.margins(x=0)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def write_comparison(
    result: AlarmComparison, folder: PathLike, baseline: str | None = None
) -> None:
    """Write a comparison's tables, figures, LaTeX table and paired differences to `folder`.

    Differences are from `baseline`, by default the first scheme.

    >>> import motewise, tempfile
    >>> result = motewise.compare_alarms(schemes="random,aloha", alarms=100)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_comparison(result, folder)
    ...     Path(folder, "schemes.pdf").exists()
    True
    """
    differences = paired_differences(result.runs, baseline)
    write_files(Path(folder), _TABLES, result.summary, result.runs, result.curves)
    write_for_paper(
        Path(folder),
        result.summary[["scheme", "airtime", "success", "low", "high"]].round({"airtime": 2}),
        differences,
        "success",
        schemes=plot_schemes(result),
        learning=plot_learning_curves(result),
        differences=plot_estimates(differences, ["scheme"], "success"),
    )
