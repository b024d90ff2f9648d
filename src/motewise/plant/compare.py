"""Ways of access for alarms, beside the readings' traffic, on one network's air."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log, track
from motewise._runtime.settings import merged
from motewise._runtime.threads import one_thread
from motewise.alarm.catalogue import Entry, SchemeName, find_scheme, find_schemes
from motewise.alarm.compare import compare_on
from motewise.alarm.inputs import alarm_settings, load_network, take_inputs
from motewise.alarm.lorawan.air import DEADLINE_S
from motewise.alarm.lorawan.rivals import against_spread
from motewise.alarm.plan.lorawan import LorawanPlan
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.alarm.plan.table import channel_count, on_channels_of, timetable_of
from motewise.alarm.schemes.planned import Planned
from motewise.alarm.simulate.world import World
from motewise.alarm.survey import survey_if_log
from motewise.files.plan import read_plan
from motewise.files.readings import read_record, read_rounds
from motewise.files.sensors import read_sensors, require_positions
from motewise.files.source import Readings, Source
from motewise.network.site import PAPER_DENSITY, disc_site
from motewise.plant.access import csma, tdma, tsch
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import ALOHA, PLAN, CellRule, Cells
from motewise.plant.access.choosing import DESIGNS_TIE, STALLS, tail, tune, tuning_bursts, winner
from motewise.plant.access.contention import Contention
from motewise.plant.built_in import built_in_plant, simulate_readings
from motewise.plant.bursts import Bursts, draw_bursts
from motewise.plant.lorawan import PLANNED, SCHEMES, BurstTrial, scheme_name
from motewise.plant.reporting import EVERY_SENSOR, History, Policy, Reporting
from motewise.plant.run import PlantRun, run_design
from motewise.plant.settings import PlantSettings
from motewise.readings.record import Record
from motewise.sensing.replay.tables import CENTER
from motewise.streams import generator

SAFE_SLOTS = 2
TUNED = "-tuned"
_LEAST_CHANCE = 1e-6
_USUAL_SCHEMES = "planned,zigbee,thread,csma,tsch,tdma"
RIVALS: dict[str, Callable[[Hardware], Access]] = {
    "zigbee": partial(csma.Csma, backoff=csma.ZIGBEE, stack=True),
    "thread": partial(csma.Csma, backoff=csma.THREAD, stack=True),
    "csma": csma.bare,
    "csma-tuned": csma.tuned,
    "tsch": tsch.shipped,
    "tsch-tuned": tsch.tuned,
    "tdma": tdma.Tdma,
    "tdma-tuned": tdma.tuned,
}
"""What engineers already have, the simplest to deploy first. Each is made from the hardware."""


@dataclass(frozen=True)
class PlantComparison:
    """What `simulate_plant` measured. In slots, the last run is TDMA with every sensor reporting.

    >>> result = simulate_plant(schemes="tdma", policy="all", rounds=5, mac={"alarms": 50})
    >>> result.table("devices").groupby("scheme").size().to_dict()
    {'tdma': 60, 'tdma-tuned': 60}
    """

    runs: Sequence[PlantRun]
    settings: PlantSettings
    round_seconds: float = np.nan
    seconds: float = np.nan
    """The simulated time. On LoRaWAN there is none, as each alarm is played apart."""
    positions_guessed: bool = False
    """The sensors had no positions, so the figures for alarms are those of a random layout."""
    spread: pd.DataFrame | None = None
    """On LoRaWAN, the share of messages that each scheme misses at each `detection_ms`."""
    server: pd.DataFrame | None = None
    """On LoRaWAN, each device's settings in `lorawan-tuned`, if that was simulated."""

    @property
    def summary(self) -> pd.DataFrame:
        """A row a design. A latency percentile that falls among the lost messages is infinite."""
        rows = pd.DataFrame([run.summary for run in self.runs])
        return rows.assign(positions_guessed=True) if self.positions_guessed else rows

    @property
    def best(self) -> Mapping[str, Any]:
        """The row of the stock design that loses least, and then has its messages in soonest.

        Near ties go to the one that is simplest to deploy. One that stalls when a whole floor
        wakes is passed over, unless all do. On LoRaWAN, it is the design with the most in time.
        """
        if self.spread is not None:
            return max((run.summary for run in self.runs), key=lambda row: row["own_in_time"])
        order = [*RIVALS, *self.summary["scheme"]]
        stock = [run for run in self.runs if run.summary["stock"]]
        stock = [run for run in stock if not run.summary["lost_with_all_awake"] > STALLS] or stock
        stock.sort(key=lambda run: order.index(run.summary["scheme"]))
        # One alarm's messages share their fate, so losses are counted in whole alarms.
        losses = [
            len(run.alarms) * (2 - run.summary["delivered"] - run.summary["own_delivered"])
            for run in stock
        ]
        tails = [tail(run.own_ms) + tail(run.alarms["latency_ms"].to_numpy()) for run in stock]
        return stock[winner(losses, tails, DESIGNS_TIE)].summary

    def table(self, part: str) -> pd.DataFrame:
        """Every design's `devices`, `alarms` or `timeline`, after its scheme and policy."""
        parts = {
            (run.summary["scheme"], run.summary["policy"]): getattr(run, part) for run in self.runs
        }
        joined: pd.DataFrame = pd.concat(parts, names=["scheme", "policy"])
        return joined.reset_index(["scheme", "policy"]).reset_index(drop=True)


@one_thread()
def simulate_plant(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    schemes: SchemeName | Iterable[SchemeName] | None = None,
    policy: Policy = CENTER,
    now: Policy | None = None,
    plan: Source | AlarmPlan | LorawanPlan | None = None,
    threads: int | None = None,
    **settings: Any,
) -> PlantComparison:
    """Simulate each of `schemes` on the same alarms, hardware and air, beside the readings.

    Without `sensors` it is the built-in plant, and without `readings` the field is simulated.
    `schemes` are as in `compare_alarms`, and also "zigbee" and "thread" as they ship, and "csma",
    "tsch" and "tdma", each of which also runs tuned. `plan` stands in for the one that "planned"
    would design.

    `policy` is "fusion-center", "learn-to-sense", "round-robin", "all" or a `PollingPolicy`; or,
    for devices that never listen, "on-change", "predictor", "timed" or a frame (rounds, ids) of who
    reports. `now` is another such, whose battery life is set beside it. With several quantities,
    polls follow the first. The other keywords are:

    - The settings of `PlantSettings`, such as `channels`, `slots`, `reach`, `radio`, `packet_loss`,
      `budget`, `deadline` and `seed`.
    - The tables `gateways`, `links`, `walls` and `hazards`. `read` says how to read them.
    - Your own `receiver` and `traffic`, each a class or `file.py:Class`.

    With `radio="lorawan"`, the schemes are "lorawan", "lorawan-tuned", "random-delay",
    "random-delay-csma" and "planned". The readings then say how many routine uplinks there are.
    A network server's log also gives the links and each device's rate.

    >>> result = simulate_plant(schemes="csma", policy="all", rounds=5, mac={"alarms": 200})
    >>> result.summary["scheme"].tolist(), result.best["scheme"]
    (['csma', 'csma-tuned', 'tdma'], 'csma-tuned')
    """
    site = take_inputs(settings)
    parsed = PlantSettings.parse(merged({"alarm.slots": SAFE_SLOTS}, alarm_settings(settings)))
    read, alarm, slotted = site.get("read"), parsed.alarm, parsed.alarm.radio.phy.slotted
    if parsed.deadline or not (slotted or "deadline_ms" in parsed.mac.model_fields_set):
        parsed = parsed.replace(mac={"deadline_ms": 1000 * (parsed.deadline or DEADLINE_S)})
    names, entries = _designs(schemes, slotted)
    rows = None
    if plan is not None:
        if PLANNED not in names:
            raise InputError("a plan was given, so schemes must include planned")
        rows = plan.table if isinstance(plan, AlarmPlan | LorawanPlan) else read_plan(plan, read)
    if not slotted:
        if not (isinstance(policy, str) and policy == CENTER and now is None):
            raise InputError(
                "a policy does not apply to LoRaWAN; give readings, or set radio.uplinks_per_hour"
            )
        return _on_lorawan(sensors, readings, names, rows, site, parsed)
    if parsed.mac.deadline_ms < 2 * parsed.mac.slot_ms:
        raise InputError("mac.deadline_ms must be at least two slots, or no alarm can arrive")

    if readings is not None:
        known, readings = read_rounds(sensors, readings, read)
    elif sensors is None:
        known, readings = built_in_plant()
    else:
        known, readings = read_sensors(sensors, read), {}
        if not (isinstance(policy, pd.DataFrame) and isinstance(now, pd.DataFrame | None)):
            require_positions(known, "a simulated field")
            log.info("No readings were given, so a simulated field stands in for them.")
            readings = simulate_readings(known, seed=alarm.seed)
    world = load_network(alarm, _placed(known, alarm.seed), **site, default_radio="802.15.4")
    phy, patterns = world.settings.radio.phy, None  # as stated, before a plan names channels
    if parsed.mac.slot_ms < phy.least_slot_ms:
        raise InputError(
            f"mac.slot_ms is too short for a frame and its ACK: {phy.least_slot_ms:g} ms"
        )
    if rows is not None:
        needed = plan.channels if isinstance(plan, AlarmPlan) else 0
        patterns, world = _follow_plan(rows, world, needed, alarm.stated().get("channels"))
    parsed = parsed.model_copy(update={"alarm": world.settings})
    hardware = Hardware(replace(world, every_message=True), parsed, phy.may_hop)

    history = History(hardware, known, readings)
    reporting, today = Reporting(policy, history), None if now is None else Reporting(now, history)
    bursts = _scored_alarms(hardware, reporting)
    ours = _schemes_on_the_air(hardware, entries, patterns, threads)
    designs = [
        (name, reporting) for name in names if (name, reporting.name) != ("tdma", EVERY_SENSOR)
    ]
    designs.append(("tdma", Reporting(reporting.everyone, history)))
    runs = []
    with track("Simulating the plant", len(designs)) as advance:
        for name, readings_by in designs:
            access = ours.get(name) or RIVALS[name](hardware)
            runs.append(run_design(name, access, readings_by, today, bursts))
            advance(1)
    seconds = reporting.seconds
    return PlantComparison(runs, parsed, seconds, seconds * reporting.rounds, "x" not in known)


def _scored_alarms(hardware: Hardware, reporting: Reporting) -> Bursts:
    """The alarms that every design meets.

    They come at random, but a deadline apart. Those that the rounds cannot hold come after them.
    """
    world, mac = hardware.world, hardware.mac
    gap = mac.deadline_ms + mac.slot_ms
    busy = mac.alarms * gap
    free = max(reporting.rounds * reporting.slots * mac.slot_ms - busy, busy)
    times = np.sort(generator(hardware.seed, "alarm times").uniform(0, free, mac.alarms))
    return draw_bursts(world, world.settings.alarms, times + gap * np.arange(mac.alarms))


def _on_lorawan(
    sensors: Source | None,
    readings: Readings | None,
    names: list[str],
    plan: pd.DataFrame | None,
    site: dict[str, Any],
    parsed: PlantSettings,
) -> PlantComparison:
    """`simulate_plant` for devices that send without slots. `site` is for `load_network`."""
    read, links, alarm = site.get("read"), site.get("links"), parsed.alarm
    known = None if sensors is None else read_sensors(sensors, read)
    record = None if readings is None else read_record(readings, known, read)
    is_log = links is None and record is not None and record.uplinks is not None
    if survey := survey_if_log(record if is_log else links, read):
        site["gateways"], site["links"] = survey.tables(site.get("gateways"))
        found, implied = survey.devices[["id"]], survey.radio
    elif record is not None:
        found, implied = pd.DataFrame({"id": record.devices.index}), _routine_of(record)
    else:
        found, implied = built_in_plant().sensors, {}
    known = found if known is None else known
    alarm = alarm.replace(radio=implied | alarm.radio.stated())
    world = load_network(alarm, _placed(known, alarm.seed), **site)
    if world.settings.radio.uplinks_per_hour is None:
        log.info("No routine uplinks are simulated. Give readings, or set radio.uplinks_per_hour.")
    rates = survey.rates(world.ids) if survey else None
    trial = BurstTrial(world, parsed.mac.alarms, parsed.mac.deadline_ms, rates)
    with track("Simulating the plant", 1):
        designs = {name: trial.design(name, plan) for name in names}
    frames = {name: design.frames for name, design in designs.items()}
    return PlantComparison(
        [trial.run(name, design, parsed.energy) for name, design in designs.items()],
        parsed.model_copy(update={"alarm": world.settings}),
        positions_guessed="x" not in known,
        spread=against_spread(trial.air, frames, trial.alarms),
        server=designs["lorawan-tuned"].server if "lorawan-tuned" in designs else None,
    )


def _routine_of(record: Record) -> dict[str, Any]:
    """The mean rate of the devices' uplinks. One uplink carries all of a device's quantities."""
    sent = pd.concat(
        [record.of(name)[["id", "time"]] for name in record.readings]
    ).drop_duplicates()
    hours = (sent["time"].max() - sent["time"].min()) / pd.Timedelta("1h")
    return {"uplinks_per_hour": len(sent) / sent["id"].nunique() / hours} if hours else {}


def _designs(schemes: Any, slotted: bool) -> tuple[list[str], list[Entry]]:
    """The names of the rows in order, and those of them that contend in slots and are no rivals."""
    if schemes is None:
        schemes = _USUAL_SCHEMES if slotted else SCHEMES
    if isinstance(schemes, str | type):
        schemes = schemes.split(",") if isinstance(schemes, str) else [schemes]
    if not slotted:
        return list(map(scheme_name, schemes or SCHEMES)), []
    names, contending = [], []
    for scheme in schemes:
        if (name := str(scheme).strip().lower()) in RIVALS:
            names += [rival for rival in RIVALS if rival in (name, name + TUNED)]
        elif name:
            names.append(name := find_scheme(scheme, RIVALS).name)
            contending.append(scheme)
            if name in RIVALS:
                raise InputError(f"rename your class: {name!r} is a built-in scheme")
    return list(dict.fromkeys(names)), find_schemes(contending) if contending or not names else []


def _placed(sensors: pd.DataFrame, seed: int) -> pd.DataFrame:
    if "x" in sensors:
        return sensors
    log.warning(
        f"The sensors have no positions, so they are placed at random, {PAPER_DENSITY:g} to a "
        "square metre. The figures for alarms are not those of your site."
    )
    x, y = disc_site(len(sensors), generator(seed, "guessed positions")).positions.T
    return sensors.assign(x=x, y=y)


def _follow_plan(
    table: pd.DataFrame, world: World, needed: int, stated: int | None
) -> tuple[Ints, World]:
    """A given plan's patterns, and the world on the channels `stated`, or else `needed`."""
    timetable = timetable_of(table, world.ids)
    if unplanned := sorted({*world.ids} - {*table["id"]}):
        raise InputError(f"the plan has no row for sensor {listed(unplanned)}")
    needed = needed or channel_count(table)
    if (channels := stated or needed) < needed:
        raise InputError(f"the plan uses {needed} channels, but channels is {channels}")
    radio = on_channels_of(table, world.network).radio
    settings = world.settings.replace(
        channels=channels, slots=timetable.slots, radio=radio.stated()
    )
    return timetable.patterns(len(world.ids)), replace(world, settings=settings)


def _schemes_on_the_air(
    hardware: Hardware, entries: list[Entry], patterns: Ints | None, threads: int | None
) -> dict[str, Access]:
    """Each scheme that may learn trains first, on `alarm.alarms` alarms of its own."""
    world, found = hardware.world, dict[str, Access]()
    if learners := [entry for entry in entries if entry.name not in (PLANNED, "aloha")]:
        once = world.settings.replace(runs=1)
        training = compare_on(world, learners, once, threads, every_message=True)
        found = {name: Contention(hardware, one.state) for name, one in training.trained.items()}
    for entry in (entry for entry in entries if entry not in learners):
        is_plan = entry.name == PLANNED
        state: Any = Planned(patterns) if is_plan and patterns is not None else entry.create(world)
        if world.ack(entry.scheme) == "shared":
            found[entry.name] = Contention(hardware, state)
            continue
        if is_plan:
            rule, words = CellRule(PLAN, np.ascontiguousarray(state.patterns)), "a plan"
        else:  # the chance that is best for the first message falls after the opening slots
            chance = state.send_probability
            later = max(chance * hardware.mac.retry_chance, _LEAST_CHANCE)
            table = np.full((hardware.devices, 1), 2**hardware.channels - 1)
            rule = CellRule(ALOHA, table, period=world.settings.slots, chances=(chance, later))
            words = f"sending with chance {chance:.2g}, and then {later:.2g}"
        # Either may hop as the rivals do. Its channels are then offsets, as in TSCH.
        ways = sorted({hardware.medium.hopping, hardware.hops})
        tried = [Cells(hardware, rule._replace(hops=hops), words) for hops in ways]
        found[entry.name] = tune(tried, tuning_bursts(hardware, True), first_too=True)
    return found
