"""Both papers' figures, and their claims beside what is measured, in one folder."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import Field

from motewise._runtime.progress import log
from motewise._runtime.settings import Settings
from motewise.experiments.papers import nnbb, verdicts
from motewise.experiments.runner import Runner, digest, source_digest
from motewise.experiments.store import open_store
from motewise.files.writing import PathLike, refuse_overwrite, write_table, write_text
from motewise.report.figures import write_files
from motewise.report.pages import png_uri, render_page

_FORMATS = ("png", "pdf", "csv")
_PNG_WIDTH = slice(16, 20)
_PAPER_RUNS, _QUICK_RUNS = 100, 4


class ReproduceSettings(Settings):
    """What to reproduce, and with how much effort.

    >>> ReproduceSettings(quick=True).runs_each
    4
    """

    paper: Literal["both", "nnbb", "learn-to-sense"] = "both"
    """The paper to reproduce."""
    quick: bool = False
    """Fewer runs and points, and short runs for the large networks of figures 8 and 9."""
    runs: int | None = Field(None, ge=2, le=1000)
    """Runs of each NNBB point: the paper's 100 by default, and 4 if quick."""
    alarms: int = Field(nnbb.FULL_LENGTH, ge=100, le=10**8)
    """Alarms in each NNBB run. Shorter runs than the default give figures but no verdicts."""
    seed: int = Field(0, ge=0)
    """Seed of every random stream."""

    @property
    def runs_each(self) -> int:
        return self.runs or (_QUICK_RUNS if self.quick else _PAPER_RUNS)


@dataclass(frozen=True)
class Reproduction:
    """What `reproduce` found, and where it wrote.

    >>> claims = pd.DataFrame({"kind": [verdicts.CLAIM, verdicts.QUESTION], "verdict": "holds"})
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
        return dict(Counter(self.claims["verdict"][self.claims["kind"] == verdicts.CLAIM]))


def reproduce(
    out: PathLike = "motewise-reproduce",
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    **settings: Any,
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
    chosen, folder = ReproduceSettings.parse(settings), Path(out)
    refuse_overwrite([page := folder / "index.html"], [])
    design = nnbb.figure_axes(chosen.quick, chosen.alarms)
    captions: dict[str, dict[str, str]] = {}
    rows: list[tuple[str, ...]] = []
    with open_store(folder) as store:
        runner = Runner(store, threads, scheduler)
        if chosen.paper != "learn-to-sense":
            if chosen.quick:
                log.info(
                    f"Quick mode makes {chosen.runs_each} runs of fewer points, and stops those of "
                    f"figures 8 and 9 at {design['figure_8']['alarms'][0]:,} alarms, too soon for "
                    "a verdict."
                )
            measured = nnbb.measure(design, chosen.runs_each, chosen.seed, runner)
            captions["NNBB"] = _write(nnbb.draw_figures(design, measured), folder)
            rows += [("NNBB", *claim) for claim in nnbb.judge_claims(design, measured)]
        if chosen.paper != "nnbb":
            kept = _learn_to_sense(chosen, folder, runner)
            captions["Learn to Sense"] = kept["captions"]
            rows += [("Learn to Sense", *claim) for claim in kept["claims"]]
    claims = pd.DataFrame(rows, columns=["paper", *verdicts.Claim._fields])
    claims.insert(1, "kind", claims.pop("kind"))
    write_table(claims, folder / "claims.csv")
    figures = {stem: text for paper in captions.values() for stem, text in paper.items()}
    pictures = {stem: (folder / f"{stem}.png").read_bytes() for stem in figures}
    text = render_page(
        "reproduce.html",
        papers=list(claims.groupby("paper", sort=False)),
        captions=captions,
        pictures={
            stem: (png_uri(png), int.from_bytes(png[_PNG_WIDTH])) for stem, png in pictures.items()
        },
        settings=chosen,
        design=design,
        rules=verdicts,
    )
    write_text(text, page)
    return Reproduction(claims, figures, page)


def _write(drawings: Iterable[verdicts.Drawing], folder: Path) -> dict[str, str]:
    """Write each figure and its data, and return the captions by stem."""
    captions = {}
    for stem, caption, figure, data in drawings:
        write_files(folder, (f"{stem}.{ending}" for ending in _FORMATS), figure, figure, data)
        captions[stem] = caption
    return captions


def _learn_to_sense(chosen: ReproduceSettings, folder: Path, runner: Runner) -> dict[str, Any]:
    """This half is short, so it is kept whole: it is done if its files are as they were written."""

    def contents(stems: Iterable[str]) -> str:
        files = [folder / f"{stem}.{ending}" for stem in stems for ending in _FORMATS]
        return digest([file.is_file() and file.read_bytes() for file in files])

    source = source_digest("report/*.py", "experiments/papers/*.py")
    key = digest("learn to sense", chosen.quick, chosen.seed, source)
    kept: dict[str, Any] = runner.store.get(key)
    if kept and kept["contents"] == contents(kept["captions"]):
        log.info("Learn to Sense is done already.")
        return kept
    from motewise.experiments.papers.learn_to_sense import reproduce_learn_to_sense

    drawings, claims = reproduce_learn_to_sense(chosen.quick, chosen.seed, runner.threads)
    captions = _write(drawings, folder)
    kept = {"captions": captions, "contents": contents(captions), "claims": claims}
    runner.store.put(key, kept)
    return kept
