"""What a study advises. Each point is a headline, two or three sentences and one action.

This file decides which cases apply, and to which rows. `study_advice.txt` has their words.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from motewise.report import lorawan_page, plant_text
from motewise.report.pages import paragraphs, render_page
from motewise.report.plan_text import coverage_finding
from motewise.sensing.limits.excursions import overlapping
from motewise.study.running import Study

_ORDER = """
    outage outside lost_outside unused_limits unknown came_back faults inside weak_links airtime
    out_of_range undetected reporting out_of_assumed_range undetected_by_guess burst access
    one_gateway no_faults futile_reporting harmless_burst sound_links
""".split()  # noqa: SIM905
"""What rests on a guess waits behind what the readings prove, and what is well comes last."""

_WEAK_MARGIN_DB = 5
# Even a sound layout leaves a few alarms undetected at the reach that is guessed for it.
_FEW_UNDETECTED, _FEW_IF_GUESSED = 0.01, 0.1
_FLOORS_APART = 1e9

_Cases = Iterator[tuple[str, dict[str, Any]]]


class Advice(NamedTuple):
    """A headline, its evidence, and what to do."""

    title: str
    text: str
    action: str

    def __str__(self) -> str:
        return f"{self.title}\n   {self.text}\n   What to do: {self.action}"


def advise(study: Study) -> list[Advice]:
    """What the inputs support, the most urgent first."""
    cases = dict([*_of_readings(study), *_of_links(study), *_of_alarms(study)])
    worded = (
        paragraphs(render_page("study_advice.txt", study=study, case=case, **cases[case]))
        for case in _ORDER
        if case in cases
    )
    return [Advice(title, " ".join(text), action) for title, *text, action in worded]


def guesses(study: Study) -> list[str]:
    """A sentence for each input that was guessed."""
    return paragraphs(render_page("study_guesses.txt", study=study))


def _of_readings(study: Study) -> _Cases:
    if not study.audit:
        return
    keys, found = ["id", "quantity"], study.audit.serious
    # The farthest excursion comes first. One that is `lost` is open, and its sensor unknown.
    gaps = study.watched.gaps.query("ongoing")
    crossed = study.excursions.merge(study.inputs.sensors.reindex(columns=["id", "zone"]))
    crossed = crossed.merge(gaps[keys], "left", indicator=True)
    crossed = crossed.iloc[np.argsort(-abs(crossed["worst"] - crossed["limit"]).to_numpy(float))]
    crossed["has_gap"] = crossed.index.isin(overlapping(crossed, study.watched.gaps, -1)["index"])
    lost = crossed["ongoing"] & (crossed["_merge"] == "both")
    gaps = gaps.merge(crossed[lost][keys], "left_anti")
    cases: dict[str, Any] = {
        "outage": found.query("kind == 'outage'"),
        "faults": found.query("kind != 'outage'").drop_duplicates("id"),
        "outside": crossed[crossed["ongoing"] & ~lost],
        "lost_outside": crossed[lost],
        "came_back": crossed[~crossed["ongoing"]],
        "unknown": gaps,
        "unused_limits": study.inputs.unused,
        "inside": study.watched.sensors if crossed.empty and gaps.empty else [],
    }
    yield from ((case, {"rows": rows}) for case, rows in cases.items() if len(rows))
    if not len(cases["faults"]):
        yield "no_faults", {}
    if schedule := study.schedule:
        yield "reporting" if schedule.worthwhile else "futile_reporting", {"result": schedule}


def _of_links(study: Study) -> _Cases:
    """The devices out of range; or a log's weak links, long airtimes and gateway with no spare."""
    if study.radio and (text := coverage_finding(study.radio.coverage)):
        assumed = study.radio.network.gateways_guessed
        yield "out_of_assumed_range" if assumed else "out_of_range", {"text": text}
    if survey := study.links:
        facts = {"found": lorawan_page.survey_findings(survey)}
        weak = survey.devices[survey.devices["margin_db"] < _WEAK_MARGIN_DB]
        if len(weak):
            yield "weak_links", facts | {"rows": weak}
        if len(over := survey.devices.query("over_limit in ['duty cycle', 'dwell time']")):
            yield "airtime", facts | {"rows": over}
        if survey.gateways["dependent_devices"].any():
            yield "one_gateway", facts
        elif weak.empty:
            yield "sound_links", facts


def _of_alarms(study: Study) -> _Cases:
    share = 0.0
    if study.plant:
        share = study.plant.best["undetected"]
        yield "access", {"result": plant_text.advise(study.plant)}
    if plan := study.burst:
        share, pays = plan.undetected, plan.advice != "lorawan" or plan.coverage.is_poor
        yield "burst" if pays else "harmless_burst", {"found": lorawan_page.lorawan_findings(plan)}
    guessed = study.inputs.settings.alarm.reach is None
    if share >= (_FEW_IF_GUESSED if guessed else _FEW_UNDETECTED):
        facts = {"share": share, "widest": _widest_gap(study.inputs.on_site)}
        yield "undetected_by_guess" if guessed else "undetected", facts


def _widest_gap(sensors: pd.DataFrame) -> list[str]:
    """The sensor that is farthest from the next on its floor, and that next one."""
    floors = sensors.reindex(columns=["floor"])["floor"].factorize()[0]
    points = np.column_stack([sensors[["x", "y"]], _FLOORS_APART * floors])
    distances, pairs = map(np.asarray, KDTree(points).query(points, 2))
    widest = np.argmax(distances[:, 1] * (distances[:, 1] < _FLOORS_APART))
    return [*sensors["id"].iloc[pairs[widest]]]
