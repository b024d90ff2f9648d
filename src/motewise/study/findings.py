"""A study's recommendation and findings, in plain sentences computed from its results."""

import math

import pandas as pd

from motewise.plant.energy import battery_years
from motewise.plant.run import PlantRun
from motewise.report.formatting import counted, duration, number, percent
from motewise.report.plan_text import plan_findings
from motewise.study.running import Study

_WORTHWHILE_GAIN = 0.05
_FAST_ROUND = 10.0


def recommendation(study: Study) -> list[str]:
    """What to build with stock radios, against TDMA with every sensor reporting."""
    planned, *_, tdma, baseline = study.plant.runs
    use_plan = _beats(planned, baseline, study.plant.settings.mac.slot_ms)
    chosen = planned if use_plan else tdma
    plan, replay = study.plan, study.replay
    access = (
        f"Send alarms by the access plan ({counted(plan.channels, 'channel')}, "
        f"{counted(plan.slots, 'slot')})"
        if use_plan
        else "Keep TDMA for alarms"
    )
    gain = chosen.summary["battery_years_mean"] / baseline.summary["battery_years_mean"] - 1
    polls = f"{replay.budget} of the {len(plan.ids)} sensors a round"
    polling = (
        f"let the fusion center poll {polls}"
        if gain >= _WORTHWHILE_GAIN
        else f"poll {polls} only if airtime is short, since it hardly saves battery here"
    )
    reserved = percent(planned.summary["reserved_slots"])
    deadline = f"{study.plant.settings.mac.deadline_ms:g} ms"
    return [
        f"{access}, and {polling}.",
        f"Within the {deadline} deadline the plan {_delivery(planned)}; TDMA with every sensor "
        f"polled {_delivery(baseline)}. The plan keeps {reserved} of the slots free of polls.",
        _battery(study, chosen, baseline),
    ]


def findings(study: Study) -> list[str]:
    """One or two sentences for each part of the study."""
    plan, replay = plan_findings(study.plan), study.replay
    sentences = [f"Before any retry: w{plan[0][1:]}", _schemes(study), replay.sentence]
    if not math.isnan(replay.coverage):
        sentences[-1] += f" Its 95% intervals held {percent(replay.coverage)} of unpolled readings."
    return [*sentences, _samplers(study.samplers.table.set_index("method"))]


def _beats(ours: PlantRun, theirs: PlantRun, slot_ms: float) -> bool:
    """Surer delivery wins. Speed counts only if no more alarms were lost for it."""
    if ours.summary["low"] > theirs.summary["high"]:
        return True
    as_sure = ours.summary["delivered"] >= theirs.summary["delivered"]
    return bool(as_sure and ours.summary["p99_ms"] < theirs.summary["p99_ms"] - slot_ms)


def _delivery(run: PlantRun) -> str:
    alarms, lost = len(run.alarms), int(run.alarms["latency_ms"].isna().sum())
    share = f"{percent(run.summary['delivered'])} of" if lost else "all"
    slow = run.summary["p99_ms"]
    speed = f", 99% of them in {slow:.0f} ms" if math.isfinite(slow) else ""
    return f"delivered {share} {alarms:,} detected alarms{speed}"


def _battery(study: Study, chosen: PlantRun, baseline: PlantRun) -> str:
    seconds, energy = study.plant.round_seconds, study.plant.settings.energy
    ours, theirs = (run.devices.filter(like="_microamps").mean() for run in (chosen, baseline))
    sentence = (
        f"With a round every {duration(seconds)}, batteries last {_lives(chosen)} against "
        f"TDMA's {_lives(baseline)}, at an RMS field error of "
        f"{number(chosen.summary['rmse'])}. Polls are "
        f"{percent(theirs['polls_microamps'] / theirs.sum())} of TDMA's drain"
    )
    if seconds <= _FAST_ROUND:
        return f"{sentence}."
    faster = seconds / _FAST_ROUND - 1
    currents = pd.Series([one.sum() + faster * one["polls_microamps"] for one in (ours, theirs)])
    years = battery_years(energy, currents.to_numpy())
    return (
        f"{sentence}; with a round every {duration(_FAST_ROUND)} the mean lives would be "
        f"{number(years[0])} and {number(years[1])} years."
    )


def _lives(run: PlantRun) -> str:
    mean, least = (number(run.summary[f"battery_years_{kind}"]) for kind in ("mean", "least"))
    return f"{mean} years" + (f" (the shortest {least})" if least != mean else "")


def _schemes(study: Study) -> str:
    ranked = study.alarms.summary.sort_values("miss", kind="stable")
    misses = zip(ranked["scheme"], ranked["miss"], strict=True)
    return (
        f"Given {counted(study.alarms.settings.slots, 'slot')}, the schemes miss these shares of "
        f"detected alarms: {', '.join(f'{name} {percent(miss)}' for name, miss in misses)}."
    )


def _samplers(table: pd.DataFrame) -> str:
    meta, uniform = (table.loc[name].to_dict() for name in ("meta", "uniform"))
    return (
        f"Learn to Sense, which starts each round from nothing, chooses {number(meta['polls'])} "
        f"polls for an RMS error of {number(meta['rmse'])}; uniform sampling takes "
        f"{number(uniform['polls'])} for {number(uniform['rmse'])}."
    )
