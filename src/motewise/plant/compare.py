"""Ways of access for alarms, beside the readings' traffic, on one network's air."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError
from motewise._runtime.progress import track
from motewise._runtime.settings import merged
from motewise._runtime.threads import one_thread
from motewise.alarm.catalogue import RIVALS, Entry, SchemeName, find_scheme, find_schemes
from motewise.alarm.compare import compare_on
from motewise.alarm.inputs import AlarmNetwork, load_network
from motewise.alarm.plan.result import AlarmPlan
from motewise.alarm.schemes.planned import Planned
from motewise.alarm.simulate.world import World
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.network.settings import Radio, with_keywords
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import PLAN, Cells, Rule, aloha
from motewise.plant.access.contention import Contention
from motewise.plant.access.rivals import STALLS, TUNED, Rivals
from motewise.plant.inputs import as_reports, check_reporting, follow_plan, placed, plant_tables
from motewise.plant.polling import EVERY_SENSOR
from motewise.plant.run import PlantModel, PlantRun, PlantSettings, Policy
from motewise.sensing.replay.history import CENTER
from motewise.sensing.replay.recording import Recording

SAFE_SLOTS = 2
PLANNED, ALOHA, TDMA = "planned", "aloha", "tdma"
_SIMPLEST_FIRST = [name + ending for name in RIVALS for ending in ("", TUNED)]
_UNSEEN_LOSSES = 3  # a design that lost none may well lose so many in another run
_LEAST_LOSS, _SAME_TIME = 1e-4, 1.25


@dataclass(frozen=True)
class PlantComparison:
    """What `simulate_plant` measured. The last run is TDMA with every sensor reporting.

    >>> result = simulate_plant(schemes="tdma", policy="all", rounds=5, mac={"alarms": 50})
    >>> result.table("devices").groupby("scheme").size().to_dict()
    {'tdma': 60, 'tdma-tuned': 60}
    """

    runs: Sequence[PlantRun]
    settings: PlantSettings
    round_seconds: float
    seconds: float
    """The simulated time."""
    positions_guessed: bool = False
    """The sensors had no positions, so the figures for alarms are those of a random layout."""

    @property
    def summary(self) -> pd.DataFrame:
        """A row a design. A latency percentile that falls among the lost messages is infinite."""
        rows = pd.DataFrame([run.summary for run in self.runs])
        return rows.assign(positions_guessed=True) if self.positions_guessed else rows

    @property
    def best(self) -> Mapping[str, Any]:
        """The row of the stock design that loses least, and then has every message in soonest.

        Near ties go to the sooner first message, and then to the one that is simplest to deploy.
        One that stalls when a whole floor wakes is passed over, unless all do.
        """
        stock = [run for run in self.runs if run.summary["stock"]]
        stock = [run for run in stock if not run.summary["lost_with_all_awake"] > STALLS] or stock
        lost = np.array(
            [2 - run.summary["delivered"] - run.summary["own_delivered"] for run in stock]
        )
        alarms = self.settings.mac.alarms
        chance = max(2 * np.sqrt(lost.min() / alarms), _UNSEEN_LOSSES / alarms) + _LEAST_LOSS
        safe = [stock[at] for at in np.flatnonzero(lost <= lost.min() + chance)]
        arrived = [run.own_ms[np.isfinite(run.own_ms)] for run in safe]
        tails = np.array([np.percentile(own, 99) if len(own) else 0.0 for own in arrived])
        rows = [safe[at].summary for at in np.flatnonzero(tails <= _SAME_TIME * tails.min())]
        soonest = min(row["p99_ms"] for row in rows)
        rows = [row for row in rows if row["p99_ms"] <= _SAME_TIME * soonest]
        order = [*_SIMPLEST_FIRST, *(row["scheme"] for row in rows)]
        return min(rows, key=lambda row: order.index(row["scheme"]))

    def table(self, part: str) -> pd.DataFrame:
        """Every design's `devices`, `alarms` or `timeline`, after its scheme and policy."""
        names = [(run.summary["scheme"], run.summary["policy"]) for run in self.runs]
        frames = [getattr(run, part) for run in self.runs]
        joined: pd.DataFrame = pd.concat(frames, keys=names, names=["scheme", "policy"])
        return joined.reset_index(["scheme", "policy"]).reset_index(drop=True)


@one_thread()
def simulate_plant(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    schemes: SchemeName | Iterable[SchemeName] = (PLANNED, *RIVALS),
    policy: Policy = CENTER,
    now: Policy | None = None,
    plan: Source | AlarmPlan | None = None,
    channels: int | None = None,
    slots: int | None = None,
    reach: float | None = None,
    radio: Radio | None = None,
    packet_loss: float | None = None,
    budget: int | float | str | None = None,
    seed: int | None = None,
    hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | None = None,
    walls: Source | None = None,
    receiver: SchemeName | None = None,
    traffic: SchemeName | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> PlantComparison:
    """Simulate each of `schemes` on the same alarms, hardware and air, beside the readings.

    Without `sensors` it is the built-in plant, and without `readings` the field is simulated.
    `schemes` are as in `compare_alarms`, and also "csma", "tsch" and "tdma", each of which runs as
    shipped and tuned. `plan` stands in for the one that "planned" would design. `policy` is
    "fusion-center", "learn-to-sense", "round-robin", "all" or a `PollingPolicy`; or, for devices
    that never listen, "on-change", "predictor", "timed" or a frame (rounds, ids) of who reports.
    `now` is another such, whose battery life is set beside it. With several quantities, polls
    follow the first. The other keywords are those of `PlantSettings`.

    >>> result = simulate_plant(schemes="csma", policy="all", rounds=5, mac={"alarms": 200})
    >>> result.summary["scheme"].tolist(), result.best["scheme"]
    (['csma', 'csma-tuned', 'tdma'], 'csma-tuned')
    """
    named = {"channels": channels, "slots": slots, "reach": reach, "packet_loss": packet_loss}
    given = with_keywords(settings, radio, seed=seed, budget=budget, **named)
    parsed = PlantSettings.parse(merged({"alarm.slots": SAFE_SLOTS}, given))
    policies = [one for one in (policy, now) if one is not None]
    for one in policies:
        check_reporting(one)
    names, entries = _designs(schemes)
    if plan is not None and PLANNED not in names:
        raise InputError("a plan was given, so schemes must include planned")

    needs_field = not all(isinstance(one, pd.DataFrame) for one in policies)
    known, field = plant_tables(sensors, readings, read, parsed.alarm.seed, needs_field)
    table = placed(known, parsed.alarm.seed)
    tables = hazards, None, gateways, links, walls
    network = load_network(parsed.alarm, table, *tables, receiver, traffic, read, "802.15.4")
    # TSCH and WirelessHART hop over all 16 channels, unless they are held to some.
    stated = network.settings.radio
    hops = stated.hopping or (stated.is_physical and not stated.channel_numbers)
    patterns = None
    if plan is not None:
        patterns, network = follow_plan(plan, network, parsed.alarm, read)
    parsed = parsed.model_copy(update={"alarm": network.settings})
    world = World(network.settings, network.layout, every_message=True)
    hardware = Hardware(world, parsed.mac, parsed.energy, hops)
    recording = None
    if needs_field and field is not None:
        recording = Recording.read(known, field, None, parsed)
    policy = as_reports(policy, known, field, parsed)
    model = PlantModel(hardware, table, recording, policy, parsed)
    today = None if now is None else model.rounds_of(as_reports(now, known, field, parsed))
    everyone = model.rounds_of(_every_sensor(policy, network.ids))

    rivals = Rivals(hardware, parsed.csma, parsed.tsch, model.first_unscored)
    ours = _schemes_on_the_air(hardware, network, entries, patterns, threads)
    ours |= {
        name: rivals.hopping_if_better(one) for name, one in ours.items() if isinstance(one, Cells)
    }
    designs = [(name, model.rounds) for name in names]
    if model.rounds.name == EVERY_SENSOR and TDMA in names:
        designs.remove((TDMA, model.rounds))
    runs = []
    with track("Simulating the plant", len(designs) + 1) as advance:
        for name, rounds in [*designs, (TDMA, everyone)]:
            runs.append(model.run(name, ours.get(name) or rivals.make(name), rounds, today))
            advance(1)
    seconds = model.rounds.seconds
    return PlantComparison(runs, parsed, seconds, seconds * model.rounds.count, "x" not in known)


def _designs(schemes: SchemeName | Iterable[SchemeName]) -> tuple[list[str], list[Entry]]:
    """The names of the rows in order, and those of them that are no rivals."""
    given = schemes.split(",") if isinstance(schemes, str) else schemes
    names, contending = [], []
    for scheme in [given] if isinstance(given, type) else given:
        name = str(scheme).strip().lower()
        if name.removesuffix(TUNED) in RIVALS:
            names += [name, name.removesuffix(TUNED) + TUNED]
        elif name:
            names.append(find_scheme(scheme, RIVALS).name)
            contending.append(scheme)
    entries = find_schemes(contending) if contending or not names else []
    if taken := [entry.name for entry in entries if entry.name in _SIMPLEST_FIRST]:
        raise InputError(f"rename your class: {taken[0]!r} is a built-in scheme")
    return list(dict.fromkeys(names)), entries


def _every_sensor(policy: Policy, ids: Sequence[str]) -> Policy:
    """Every sensor reporting, in the same rounds."""
    if not isinstance(policy, pd.DataFrame):
        return EVERY_SENSOR
    table = pd.DataFrame(True, policy.index, list(ids))
    table.attrs = {"name": EVERY_SENSOR}
    return table


def _schemes_on_the_air(
    hardware: Hardware,
    network: AlarmNetwork,
    entries: Sequence[Entry],
    patterns: Ints | None,
    threads: int | None,
) -> dict[str, Access]:
    """Each scheme that may learn trains first, on `alarm.alarms` alarms of its own."""
    world, found = hardware.world, dict[str, Access]()
    if learners := [entry for entry in entries if entry.name not in (PLANNED, ALOHA)]:
        once = world.settings.replace(runs=1)
        training = compare_on(network, learners, once, threads, every_message=True)
        found = {name: Contention(hardware, one.state) for name, one in training.trained.items()}
    for entry in (entry for entry in entries if entry not in learners):
        given = None if patterns is None or entry.name != PLANNED else Planned(patterns)
        state: Any = given or entry.create(world)
        if world.ack(entry.scheme) == "shared":
            found[entry.name] = Contention(hardware, state)
        elif entry.name == ALOHA:
            found[entry.name] = aloha(hardware, state.send_probability)
        else:
            found[entry.name] = Cells(hardware, Rule(PLAN, state.patterns), "a plan")
    return found
