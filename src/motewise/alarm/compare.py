"""Several schemes on the same alarms."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.intervals import mean_interval, share_interval
from motewise._runtime.limits import MAX_SLOTS
from motewise._runtime.progress import log, track
from motewise._runtime.settings import nested
from motewise._runtime.threads import map_threads, once, threads_within_memory
from motewise.alarm.catalogue import BUILT_IN, Entry, SchemeName, find_schemes
from motewise.alarm.conformance import require_isolated
from motewise.alarm.contract import Scheme
from motewise.alarm.inputs import AlarmNetwork, load_network, plug_ins
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.run import RunScore, simulate
from motewise.alarm.simulate.trained import TrainedScheme
from motewise.alarm.simulate.world import World
from motewise.alarm.stored import load_schemes, save_scheme
from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.files.writing import PathLike
from motewise.network.settings import Radio, with_keywords

DEFAULT_SCHEMES = ("random", "aloha", "mab", "nnbb", "adaptive", "planned", "arbitrated")
MEASURES = ("success", "own_success", "undetected", "airtime", "transmissions", "pilot_symbols")
_TUNED = ("aloha", "planned", "arbitrated")
_MAY_CHANGE_ON_RESUME = {"alarms", "scored_share", "faults", "packet_loss", "pilot_airtime"}
_SAME_IN_A_DESIGN = {"devices", "channels", "slots", "alarms", "scored_share", "runs"}


@dataclass(frozen=True)
class AlarmComparison:
    """What `compare_alarms` measured.

    >>> compare_alarms(schemes="random", alarms=100, runs=3).runs["run"].tolist()
    [0, 1, 2]
    """

    summary: pd.DataFrame
    """A row a scheme: `success` with its 95% `low` and `high`, `miss`, and the other measures."""
    runs: pd.DataFrame
    """A row for each scheme and run."""
    curves: pd.DataFrame
    """Learning curves: `scheme`, `alarm`, `success`, `low`, `high`."""
    trained: Mapping[str, TrainedScheme]
    """Each scheme as the first run left it."""
    settings: AlarmSettings

    def save_schemes(self, folder: PathLike) -> None:
        """Write each trained scheme to `folder/NAME.npz`."""
        for name, trained in self.trained.items():
            save_scheme(trained, Path(folder) / f"{name}.npz")


def compare_alarms(
    sensors: Source | None = None,
    *,
    schemes: SchemeName | Iterable[SchemeName] | None = None,
    devices: int | None = None,
    channels: int | None = None,
    slots: int | None = None,
    reach: float | None = None,
    radio: Radio | None = None,
    alarms: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    hazards: Source | None = None,
    new_hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | None = None,
    walls: Source | None = None,
    receiver: SchemeName | None = None,
    traffic: SchemeName | None = None,
    design: Mapping[str, Any] | None = None,
    resume: PathLike | TrainedScheme | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> AlarmComparison:
    """Simulate schemes on the same alarms, in the paper's disc or on the layout of `sensors`.

    `schemes` are built-in names, `file.py:Class` or classes, and `receiver` and `traffic` are the
    latter two. `hazards` say where alarms start, and `new_hazards` where they do after a change in
    mid-run. `design` holds the tables and settings that differ where the schemes are designed and
    trained. `resume` is a trained scheme, its file or a folder of them: its run goes on exactly,
    for `alarms` more. The other keywords are those of `AlarmSettings`.

    >>> result = compare_alarms(schemes="random,aloha", devices=40, alarms=1000, runs=2)
    >>> result.summary.set_index("scheme")["success"].idxmax()
    'aloha'
    """
    sizes = {"devices": devices, "channels": channels, "slots": slots, "reach": reach}
    given = with_keywords(settings, radio, alarms=alarms, runs=runs, seed=seed, **sizes)
    tables: dict[str, Any] = {"sensors": sensors, "hazards": hazards, "new_hazards": new_hazards}
    tables |= {"gateways": gateways, "links": links, "walls": walls}
    if resume is not None:
        if design or any(table is not None for table in tables.values()):
            raise InputError("a resumed scheme keeps its own layout; give no tables and no design")
        saved = (
            [resume] if isinstance(resume, TrainedScheme) else load_schemes(resume, schemes or ())
        )
        return _resume(saved, schemes, given, plug_ins(receiver, traffic), threads)
    parsed = AlarmSettings.parse(given)
    entries = find_schemes(DEFAULT_SCHEMES if schemes is None else schemes)
    if schemes is None and parsed.slots > MAX_SLOTS:
        entries = [entry for entry in entries if not entry.is_designed]
    tables |= {"receiver": receiver, "traffic": traffic}
    network = load_network(parsed, read=read, **tables)
    designed_on = None if design is None else _design_network(network, tables, design, read)
    return compare_on(network, entries, network.settings, threads, designed_on=designed_on)


def _design_network(
    scored: AlarmNetwork, tables: Mapping[str, Any], design: Any, read: ReadOptions | None
) -> AlarmNetwork:
    """The scored network with `design` laid over it. An empty name takes a table away."""
    if not isinstance(design, Mapping):
        raise InputError("design holds settings and tables, as in design.reach or design.hazards")
    own = {
        name: None if isinstance(table, str) and not table else table
        for name, table in design.items()
        if name in tables
    }
    changes = {name: value for name, value in design.items() if name not in tables}
    if fixed := sorted(_SAME_IN_A_DESIGN.intersection(changes)):
        raise InputError(f"design cannot change {listed(fixed)}")
    settings = scored.settings.replace(**with_keywords(changes, changes.pop("radio", None)))
    network = load_network(settings, read=read, **{**tables, **own})
    if network.ids != scored.ids:
        raise InputError("design.sensors must hold the same ids as sensors, in the same order")
    return network


def _resume(
    saved: Sequence[TrainedScheme],
    schemes: SchemeName | Iterable[SchemeName] | None,
    changes: Mapping[str, Any],
    own: Mapping[str, Any],
    threads: int | None,
) -> AlarmComparison:
    by_name = {trained.name: trained for trained in saved}
    names = list(by_name) if schemes is None else [entry.name for entry in find_schemes(schemes)]
    if lacking := [name for name in names if name not in by_name]:
        raise InputError(f"there is no saved state for {listed(lacking)}")
    chosen = {name: by_name[name] for name in names}
    first = chosen[names[0]]
    for other in chosen.values():
        ours, theirs = ((one.settings, one.ids, one.alarms_seen) for one in (first, other))
        if ours != theirs:
            raise InputError(f"{first.name} and {other.name} come from different runs")
    before = first.settings.replace(runs=1)
    if before.faults.new_reach or first.layout.new_hazards:
        before = before.replace(faults={"change_at": before.change_at})
    after = before.replace(**changes)
    if after.faults.new_reach and after.faults.change_at is None:
        after = after.replace(faults={"change_at": first.alarms_seen + after.change_at})
    fixed = set(nested(changes)) - _MAY_CHANGE_ON_RESUME
    if changed := [name for name in fixed if getattr(before, name) != getattr(after, name)]:
        raise InputError(f"a resumed run cannot change {listed(sorted(changed))}")
    entries = [Entry(name, type(trained.state)) for name, trained in chosen.items()]
    layout = replace(first.layout, **own)
    if lacking := [kind for kind in first.plug_ins if not getattr(layout, kind)]:
        raise InputError(f"{first.name} was trained with your own {lacking[0]}; give it again")
    return compare_on(AlarmNetwork(first.ids, layout, after), entries, after, threads, chosen)


def compare_on(
    network: AlarmNetwork,
    entries: Sequence[Entry],
    settings: AlarmSettings,
    threads: int | None = None,
    saved: Mapping[str, TrainedScheme] | None = None,
    *,
    designed_on: AlarmNetwork | None = None,
    every_message: bool = False,
) -> AlarmComparison:
    """`compare_alarms`, once its inputs are read."""
    if network.layout.traffic and (blind := [one.name for one in entries if one.name in _TUNED]):
        log.warning(f"{listed(blind)} is made for the layout's alarms, and not for your traffic.")
    if network.layout.receiver and any(one.name == "arbitrated" for one in entries):
        log.warning("arbitrated is designed for collisions, and only scored with your receiver.")
    scored = World(settings, network.layout, 0, every_message)
    home = World(designed_on.settings, designed_on.layout) if designed_on else scored
    largest = max(entry.state_bytes(settings, len(network.ids)) for entry in entries)
    for entry in entries:
        if entry.name not in BUILT_IN:
            require_isolated(entry, home)
    threads = threads_within_memory(threads, largest)
    tasks = [(entry, run) for run in range(settings.runs) for entry in entries]
    shared = [entry for entry in entries if entry.is_shared(network.layout)]
    designs = {e: once(partial(e.create, home)) for e in shared}
    # A shared design is slow, so it starts first, and the runs that need it come last.
    tasks.sort(key=lambda task: (task[0] in designs) * (1 if task[1] else -1))
    trained: dict[str, TrainedScheme] = {}

    def first_state(entry: Entry, world: World) -> Scheme:
        if saved:
            return copy.deepcopy(saved[entry.name].state)
        return designs[entry]() if entry in designs else entry.create(world)

    with track("Simulating alarms", len(tasks) * settings.alarms) as advance:

        def run_task(task: tuple[Entry, int]) -> RunScore:
            entry, run = task
            world = replace(scored, run=run)
            trained_in = replace(home, run=run) if designed_on else None
            first = saved[entry.name].alarms_seen if saved else 0
            state = first_state(entry, trained_in or world)
            score = simulate(state, world, first, advance, trained_in)
            if run == 0:
                where = network.ids, settings, network.layout, first + settings.alarms
                trained[entry.name] = TrainedScheme(entry.name, state, *where)
            return score

        scores = dict(zip(tasks, map_threads(run_task, tasks, threads), strict=True))

    by_scheme = {
        entry.name: [scores[entry, run] for run in range(settings.runs)] for entry in entries
    }
    runs = [
        {"scheme": name, "run": run} | {measure: getattr(score, measure) for measure in MEASURES}
        for name, scheme_scores in by_scheme.items()
        for run, score in enumerate(scheme_scores)
    ]
    return AlarmComparison(
        summary=pd.DataFrame([_summary_row(*item) for item in by_scheme.items()]),
        runs=pd.DataFrame(runs),
        curves=pd.concat([_curve(*item) for item in by_scheme.items()], ignore_index=True),
        trained={entry.name: trained[entry.name] for entry in entries},
        settings=settings,
    )


def _summary_row(name: str, scores: Sequence[RunScore]) -> dict[str, Any]:
    values = {key: np.array([getattr(score, key) for score in scores]) for key in MEASURES}
    success, low, high = map(float, mean_interval(values.pop("success")))
    # Runs that happen to agree, or a single one, still carry the chance of their own alarms.
    least_low, least_high = share_interval(success, sum(score.scored_alarms for score in scores))
    return {
        "scheme": name,
        "success": success,
        "low": max(0.0, float(np.fmin(low, least_low))),
        "high": min(1.0, float(np.fmax(high, least_high))),
        "miss": 1 - success,
    } | {measure: float(samples.mean()) for measure, samples in values.items()}


def _curve(name: str, scores: Sequence[RunScore]) -> pd.DataFrame:
    success, low, high = mean_interval(np.array([score.curve_success for score in scores]))
    return pd.DataFrame(
        {
            "scheme": name,
            "alarm": scores[0].curve_alarms,
            "success": success,
            "low": low.clip(0, 1),
            "high": high.clip(0, 1),
        }
    )
