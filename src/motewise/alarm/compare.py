"""Several schemes on the same alarms."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import MAX_SLOTS, InputError, listed
from motewise._runtime.intervals import mean_interval, share_interval
from motewise._runtime.progress import log, track
from motewise._runtime.settings import merged
from motewise._runtime.threads import map_threads, once, threads_within_memory
from motewise.alarm.catalogue import BUILT_IN, Entry, SchemeName, find_schemes
from motewise.alarm.conformance import require_isolated
from motewise.alarm.inputs import (
    PLUG_INS,
    TABLES,
    alarm_settings,
    load_network,
    plug_ins,
    take_inputs,
)
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.run import MEASURES, RunScore, simulate
from motewise.alarm.simulate.world import World
from motewise.alarm.stored import TrainedScheme, load_schemes, save_scheme
from motewise.files.source import Source
from motewise.files.writing import PathLike
from motewise.network.settings import with_keywords

DEFAULT_SCHEMES = ("random", "aloha", "mab", "nnbb", "adaptive", "planned", "arbitrated")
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
    design: Mapping[str, Any] | None = None,
    resume: PathLike | TrainedScheme | None = None,
    threads: int | None = None,
    **options: Any,
) -> AlarmComparison:
    """Simulate schemes on the same alarms, in the paper's disc or on the layout of `sensors`.

    `schemes` are built-in names, `file.py:Class` or classes. `design` holds the tables and settings
    that differ where the schemes are designed and trained. `resume` is a trained scheme, its file
    or a folder of them: its run goes on exactly, for `alarms` more. The other keywords are:

    - The settings of `AlarmSettings`, such as `slots`, `reach`, `radio`, `alarms` and `runs`.
    - The tables `gateways`, `links`, `walls` and `hazards`, which say where alarms start, and
      `new_hazards`, where they do after a change in mid-run. `read` says how to read them.
    - Your own `receiver` and `traffic`, each a class or `file.py:Class`.

    >>> result = compare_alarms(schemes="random,aloha", devices=40, alarms=1000, runs=2)
    >>> result.summary.set_index("scheme")["success"].idxmax()
    'aloha'
    """
    inputs: dict[str, Any] = take_inputs(options) | {"sensors": sensors}
    given = alarm_settings(options | {"devices": devices, "channels": channels})
    if resume is not None:
        if design or any(inputs.get(name) is not None for name in TABLES):
            raise InputError("a resumed scheme keeps its own layout; give no tables and no design")
        own = plug_ins(**{kind: inputs.get(kind) for kind in PLUG_INS})
        return _resume(resume, schemes, given, own, threads)
    parsed = AlarmSettings.parse(given)
    entries = find_schemes(DEFAULT_SCHEMES if schemes is None else schemes)
    if schemes is None and parsed.slots > MAX_SLOTS:
        entries = [entry for entry in entries if not entry.is_designed]
    network = load_network(parsed, **inputs)
    designed_on = None if design is None else _design_network(network, inputs, design)
    return compare_on(network, entries, network.settings, threads, designed_on=designed_on)


def _design_network(scored: World, inputs: dict[str, Any], design: Any) -> World:
    """The scored network with `design` laid over it. An empty name takes a table away."""
    if not isinstance(design, Mapping):
        raise InputError("design holds settings and tables, as in design.reach or design.hazards")
    changes = dict(design)
    for name, table in take_inputs(changes).items():
        inputs[name] = None if isinstance(table, str) and not table else table
    if fixed := sorted(_SAME_IN_A_DESIGN.intersection(changes)):
        raise InputError(f"design cannot change {listed(fixed)}")
    network = load_network(
        scored.settings.replace(**with_keywords(changes, changes.pop("radio", None))), **inputs
    )
    if network.ids != scored.ids:
        raise InputError("design.sensors must hold the same ids as sensors, in the same order")
    return network


def _resume(
    resume: PathLike | TrainedScheme,
    schemes: SchemeName | Iterable[SchemeName] | None,
    changes: Mapping[str, Any],
    own: Mapping[str, Any],
    threads: int | None,
) -> AlarmComparison:
    saved = [resume] if isinstance(resume, TrainedScheme) else load_schemes(resume, schemes or ())
    by_name = {trained.name: trained for trained in saved}
    names = list(by_name) if schemes is None else [entry.name for entry in find_schemes(schemes)]
    if lacking := [name for name in names if name not in by_name]:
        raise InputError(f"there is no saved state for {listed(lacking)}")
    chosen, first = {name: by_name[name] for name in names}, by_name[names[0]]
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
    fixed = set(merged(changes)) - _MAY_CHANGE_ON_RESUME
    if changed := [name for name in fixed if getattr(before, name) != getattr(after, name)]:
        raise InputError(f"a resumed run cannot change {listed(sorted(changed))}")
    entries = [Entry(name, type(trained.state)) for name, trained in chosen.items()]
    layout = replace(first.layout, **own)
    if lacking := [kind for kind in first.plug_ins if not getattr(layout, kind)]:
        raise InputError(f"{first.name} was trained with your own {lacking[0]}; give it again")
    return compare_on(World(after, layout, ids=first.ids), entries, after, threads, chosen)


def compare_on(
    network: World,
    entries: Sequence[Entry],
    settings: AlarmSettings,
    threads: int | None = None,
    saved: Mapping[str, TrainedScheme] | None = None,
    *,
    designed_on: World | None = None,
    every_message: bool = False,
) -> AlarmComparison:
    """`compare_alarms`, once its inputs are read."""
    if network.layout.traffic and (blind := [one.name for one in entries if one.name in _TUNED]):
        log.warning(f"{listed(blind)} is made for the layout's alarms, and not for your traffic.")
    if network.layout.receiver and any(one.name == "arbitrated" for one in entries):
        log.warning("arbitrated is designed for collisions, and only scored with your receiver.")
    scored = World(settings, network.layout, 0, every_message)
    home = designed_on or scored
    largest = max(entry.state_bytes(settings, len(network.ids)) for entry in entries)
    for entry in entries:
        if entry.name not in BUILT_IN:
            require_isolated(entry, home)
    threads = threads_within_memory(threads, largest)
    tasks = [(entry, run) for run in range(settings.runs) for entry in entries]
    designs = {
        one: once(partial(one.create, home)) for one in entries if one.is_shared(home.layout)
    }
    # A shared design is slow, so it starts first, and the runs that need it come last.
    tasks.sort(key=lambda task: (task[0] in designs) * (1 if task[1] else -1))
    trained: dict[str, TrainedScheme] = {}
    with track("Simulating alarms", len(tasks) * settings.alarms) as advance:

        def run_task(task: tuple[Entry, int]) -> RunScore:
            entry, run = task
            world, first = replace(scored, run=run), 0
            trained_in = replace(home, run=run) if designed_on else None
            if saved:
                state, first = copy.deepcopy(saved[entry.name].state), saved[entry.name].alarms_seen
            else:
                state = designs[entry]() if entry in designs else entry.create(trained_in or world)
            if run == 0:  # its state learns in place
                where = network.ids, settings, network.layout, first + settings.alarms
                trained[entry.name] = TrainedScheme(entry.name, state, *where)
            return simulate(state, world, first, advance, trained_in)

        scores = dict(zip(tasks, map_threads(run_task, tasks, threads), strict=True))

    summary, runs, curves = [], [], []
    for entry in entries:
        own = pd.DataFrame([scores[entry, run] for run in range(settings.runs)])
        named = {"scheme": entry.name}
        runs.append(pd.DataFrame(named | {"run": own.index} | {key: own[key] for key in MEASURES}))
        success, low, high = mean_interval(own["success"].to_numpy())
        # Runs that happen to agree, or a single one, still carry the chance of their own alarms.
        least = share_interval(float(success), own["scored_alarms"].sum())
        shares = success, np.fmin(low, least[0]), np.fmax(high, least[1])
        others = {"miss": 1 - success, **own[list(MEASURES[1:])].mean()}
        summary.append(named | _shares(shares) | others)
        curve = _shares(mean_interval(np.array(own["curve"].tolist())))
        curves.append(pd.DataFrame(named | {"alarm": own["alarm"][0]} | curve))
    return AlarmComparison(
        pd.DataFrame(summary),
        pd.concat(runs, ignore_index=True),
        pd.concat(curves, ignore_index=True),
        {entry.name: trained[entry.name] for entry in entries},
        settings,
    )


def _shares(interval: Any) -> dict[str, Any]:
    return dict(zip(("success", "low", "high"), np.clip(interval, 0, 1), strict=True))
