"""Both papers' figures, and their claims beside what is measured, in one folder."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from motewise._runtime.progress import log
from motewise._runtime.settings import Settings
from motewise.experiments.digests import digest, source_digest
from motewise.experiments.nnbb_cases import (
    FULL_LENGTH,
    GENTLE_RATE,
    Design,
    measure,
    success_table,
)
from motewise.experiments.nnbb_claims import judge_claims
from motewise.experiments.store import RunStore
from motewise.experiments.verdicts import CLAIM, CORRECTION, QUESTION, RULES, SAMPLER_RULES
from motewise.files.writing import PathLike, refuse_overwrite, write_table, write_text
from motewise.report.figures import write_files
from motewise.report.nnbb_plots import plot_success, plot_variants
from motewise.report.pages import png_uri, render_page

Paper = Literal["both", "nnbb", "learn-to-sense"]
_FORMATS = ("png", "pdf", "csv")
_PNG_WIDTH = slice(16, 20)
_PAPER_RUNS, _QUICK_RUNS = 100, 4
_SENSING_SOURCES = (
    "sensing/**/*.py",
    "report/*.py",
    "experiments/learn_to_sense*.py",
    "experiments/verdicts.py",
)
# By figure: the x axis, what the panels differ in, and the caption.
_NNBB_FIGURES = {
    "figure_5": ("devices", "channels", "Figure 5: success against the number of devices"),
    "figure_6": ("channels", "devices", "Figure 6: success against the number of channels"),
    "figure_7": ("reach", "devices", "Figure 7: success against reach, on 5 channels"),
    "figure_8": ("channels", "devices", "Figure 8: hidden layers and their size"),
    "figure_9": ("alarm", "channels", "Figure 9: training, with 40 devices"),
}
_OUR_FIGURES = {
    "future_work": "Ours: other ways to explore and to learn, with 60 devices on 4 channels",
    "context": "Ours: what the context is worth, with 10 devices on 2 channels",
}
_SENSING_CAPTIONS = {
    "error_against_polls": "Each method's error as its polls add up; a dot marks where it ends",
    "rho_over_time": "The meta-learner's chance of polling at random, step by step",
    "poll_cost": "Polls, error and cost at each price of a poll",
    "lemma_1": "Lemma 1 as printed and as corrected, beside measurement",
    "lemma_2": "Lemma 2 as printed and as corrected, beside simulation",
}


class ReproduceSettings(Settings):
    """What to reproduce, and with how much effort.

    >>> ReproduceSettings(quick=True).runs_each
    4
    """

    paper: Paper = "both"
    """The paper to reproduce."""
    quick: bool = False
    """Fewer runs and points, and short runs for the large networks of figures 8 and 9."""
    runs: int | None = Field(None, ge=2, le=1000)
    """Runs of each NNBB point: the paper's 100 by default, and 4 if quick."""
    alarms: int = Field(FULL_LENGTH, ge=100, le=10**8)
    """Alarms in each NNBB run. Shorter runs than the default give figures but no verdicts."""
    seed: int = Field(0, ge=0)
    """Seed of every random stream."""

    @property
    def runs_each(self) -> int:
        return self.runs or (_QUICK_RUNS if self.quick else _PAPER_RUNS)


@dataclass(frozen=True)
class Reproduction:
    """What `reproduce` found, and where it wrote.

    >>> claims = pd.DataFrame({"kind": [CLAIM, QUESTION], "verdict": "holds"})
    >>> Reproduction(claims, {}, Path("index.html")).tally
    {'holds': 1}
    """

    claims: pd.DataFrame
    """paper, kind (whose statement it is), claim, measured, verdict, note."""
    figures: Mapping[str, str]
    """Captions by stem. Each stem is a `.png`, a `.pdf` and a `.csv` beside `page`."""
    page: Path

    @property
    def tally(self) -> dict[str, int]:
        """How many of the papers' own claims got each verdict."""
        verdicts = self.claims["verdict"][self.claims["kind"] == CLAIM]
        return dict(Counter(verdicts))


def reproduce(
    out: PathLike = "motewise-reproduce",
    *,
    paper: Paper = "both",
    quick: bool = False,
    runs: int | None = None,
    alarms: int = FULL_LENGTH,
    seed: int = 0,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Reproduction:
    """Write the figures, their data, `claims.csv` and `index.html` to `out`.

    Finished runs are kept there too, so a repeated call does only what is missing. A Dask
    `scheduler` takes the NNBB runs. The other keywords are those of `ReproduceSettings`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as out:
    ...     result = reproduce(out, paper="nnbb", quick=True, runs=2, alarms=100)
    >>> set(result.claims["verdict"])  # such short runs settle nothing
    {'not tested'}
    """
    settings = {"paper": paper, "quick": quick, "runs": runs, "alarms": alarms, "seed": seed}
    chosen, folder = ReproduceSettings.parse(settings), Path(out)
    refuse_overwrite([folder / "index.html"], [])
    design = Design.of(chosen.quick, chosen.alarms)
    halves = []
    with RunStore(folder) as store:
        if chosen.paper != "learn-to-sense":
            halves.append(_nnbb(chosen, design, folder, store, threads, scheduler))
        if chosen.paper != "nnbb":
            halves.append(_learn_to_sense(chosen, folder, store, threads))
    figures = {stem: caption for captions, _ in halves for stem, caption in captions.items()}
    claims = pd.concat([table for _, table in halves], ignore_index=True)
    write_table(claims, folder / "claims.csv")
    page = render_page(
        "reproduce.html",
        papers=[(table["paper"][0], captions, table) for captions, table in halves],
        settings=chosen,
        design=design,
        pictures={stem: _picture(folder / f"{stem}.png") for stem in figures},
        kinds=(CLAIM, QUESTION, CORRECTION),
        rules={"NNBB": RULES, "Learn to Sense": SAMPLER_RULES},
        command=" ".join(_command(chosen)),
    )
    write_text(page, folder / "index.html")
    return Reproduction(claims, figures, folder / "index.html")


def _picture(file: Path) -> tuple[str, int]:
    """A PNG as a page can hold it inline, and its width in pixels."""
    content = file.read_bytes()
    return png_uri(content), int.from_bytes(content[_PNG_WIDTH])


def _command(chosen: ReproduceSettings) -> Iterator[str]:
    yield "motewise reproduce"
    for name, value in chosen.model_dump(exclude_defaults=True).items():
        yield f"--{name}" if value is True else f"--{name} {value}"


def _write_figure(figure: Figure, data: pd.DataFrame, folder: Path, stem: str) -> None:
    write_files(folder, (f"{stem}.{ending}" for ending in _FORMATS), figure, figure, data)


def _nnbb(
    chosen: ReproduceSettings,
    design: Design,
    folder: Path,
    store: RunStore,
    threads: int | None,
    scheduler: str | None,
) -> tuple[dict[str, str], pd.DataFrame]:
    figures = design.figures()
    if chosen.quick:
        log.info(
            f"Quick mode makes {chosen.runs_each} runs of fewer points, and stops those of figures "
            f"8 and 9 at {design.shape_alarms:,} alarms, too soon for a verdict."
        )
    every = (case for cases in figures.values() for case in cases)
    measured = measure(every, chosen.runs_each, chosen.seed, store, threads, scheduler)
    captions = {}
    for name, cases in figures.items():
        data = success_table(cases, measured, curves=name == "figure_9")
        if name in _NNBB_FIGURES:
            along, panels, caption = _NNBB_FIGURES[name]
            figure = plot_success(data, along, panels)
        else:
            figure = plot_variants(data)
            caption = f"{_OUR_FIGURES[name]}. The low learning rate is {GENTLE_RATE:g}"
        short = ", stopped before convergence" if cases[0].alarms < FULL_LENGTH else ""
        effort = f"{chosen.runs_each} runs of {cases[0].alarms:,} alarms{short}; 95% intervals"
        figure.suptitle(effort, x=0.995, ha="right", size="small")
        _write_figure(figure, data, folder, f"nnbb_{name}")
        captions[f"nnbb_{name}"] = caption
    return captions, judge_claims(design, measured)


def _learn_to_sense(
    chosen: ReproduceSettings, folder: Path, store: RunStore, threads: int | None
) -> tuple[dict[str, str], pd.DataFrame]:
    """This half is short, so it is kept whole: it is done if its files are as they were written."""

    def contents(stems: list[str]) -> str:
        files = [folder / f"{stem}.{ending}" for stem in stems for ending in _FORMATS]
        return digest([file.is_file() and file.read_bytes() for file in files])

    key = digest("learn to sense", chosen.quick, chosen.seed, source_digest(*_SENSING_SOURCES))
    kept = store.get(key)
    if kept and kept["contents"] == contents(kept["stems"]):
        log.info("Learn to Sense is done already.")
    else:
        from motewise.experiments.learn_to_sense import reproduce_learn_to_sense

        figures, claims = reproduce_learn_to_sense(chosen.quick, chosen.seed, threads)
        for stem, (figure, data) in figures.items():
            _write_figure(figure, data, folder, stem)
        stems = list(figures)
        kept = {"stems": stems, "contents": contents(stems), "claims": claims.to_dict("records")}
        store.put(key, kept)
    captions = {
        stem: _SENSING_CAPTIONS.get(stem.removeprefix("learn_to_sense_"), stem)
        for stem in kept["stems"]
    }
    return captions, pd.DataFrame(kept["claims"]).assign(note="")
