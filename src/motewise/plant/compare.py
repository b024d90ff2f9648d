"""Ways of access for alarms, beside the readings' traffic, on one network's air."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.advice import option
from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log, track
from motewise._runtime.settings import merged
from motewise._runtime.threads import one_thread
from motewise.alarm.catalogue import Entry, SchemeName, find_scheme, find_schemes
from motewise.alarm.compare import compare_on
from motewise.alarm.inputs import alarm_settings, load_network
from motewise.alarm.lorawan.air import DEADLINE_S
from motewise.alarm.lorawan.rivals import against_spread
from motewise.alarm.plan.lorawan import LorawanPlan
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.alarm.plan.table import channel_count, on_channels_of, timetable_of
from motewise.alarm.schemes.planned import Planned
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.world import World
from motewise.alarm.survey import survey_if_log
from motewise.files.options import ReadOptions
from motewise.files.plan import is_lorawan, read_plan
from motewise.files.readings import read_record, read_rounds
from motewise.files.sensors import read_sensors, require_positions
from motewise.files.source import Readings, Source
from motewise.network.site import PAPER_DENSITY, disc_site
from motewise.plant.access import csma, tdma, tsch
from motewise.plant.access.aloha import aloha_rule
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import PLAN, CellRule, Cells
from motewise.plant.access.choosing import DESIGNS_TIE, STALLS, tail, tune, tuning_bursts, winner
from motewise.plant.access.contention import Contention
from motewise.plant.built_in import built_in_plant, simulate_readings
from motewise.plant.lorawan import PLANNED, BurstTrial, scheme_names
from motewise.plant.polling import EVERY_SENSOR, History
from motewise.plant.reporting import Policy, Reporting, check_policy, lone_chances
from motewise.plant.run import PlantRun, run_design, scored_alarms
from motewise.plant.settings import PlantSettings
from motewise.readings.record import Record
from motewise.sensing.replay.tables import CENTER
from motewise.streams import generator

Plan = Source | AlarmPlan | LorawanPlan
SAFE_SLOTS = 2
ALOHA, TDMA, TUNED = "aloha", "tdma", "-tuned"
_USUAL_SCHEMES = "planned,zigbee,thread,csma,tsch,tdma"
RIVALS: dict[str, Callable[[Hardware], Access]] = {
    "zigbee": partial(csma.stack, csma.ZIGBEE),
    "thread": partial(csma.stack, csma.THREAD),
    "csma": csma.bare,
    "csma-tuned": csma.tuned,
    "tsch": tsch.shipped,
    "tsch-tuned": tsch.tuned,
    "tdma": tdma.shipped,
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
        names = [(run.summary["scheme"], run.summary["policy"]) for run in self.runs]
        frames = [getattr(run, part) for run in self.runs]
        joined: pd.DataFrame = pd.concat(frames, keys=names, names=["scheme", "policy"])
        return joined.reset_index(["scheme", "policy"]).reset_index(drop=True)


@one_thread()
def simulate_plant(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    schemes: SchemeName | Iterable[SchemeName] | None = None,
    policy: Policy = CENTER,
    now: Policy | None = None,
    plan: Plan | None = None,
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
    `schemes` are as in `compare_alarms`, and also "zigbee" and "thread" as they ship, and "csma",
    "tsch" and "tdma", each of which also runs tuned. `plan` stands in for the one that "planned"
    would design.

    `policy` is "fusion-center", "learn-to-sense", "round-robin", "all" or a `PollingPolicy`; or,
    for devices that never listen, "on-change", "predictor", "timed" or a frame (rounds, ids) of who
    reports. `now` is another such, whose battery life is set beside it. With several quantities,
    polls follow the first. The other keywords are those of `PlantSettings`, such as `channels`,
    `slots`, `reach`, `radio`, `packet_loss`, `budget`, `deadline` and `seed`.

    With `radio="lorawan"`, the schemes are "lorawan", "lorawan-tuned", "random-delay",
    "random-delay-csma" and "planned". The readings then say how many routine uplinks there are.
    A network server's log also gives the links and each device's rate.

    >>> result = simulate_plant(schemes="csma", policy="all", rounds=5, mac={"alarms": 200})
    >>> result.summary["scheme"].tolist(), result.best["scheme"]
    (['csma', 'csma-tuned', 'tdma'], 'csma-tuned')
    """
    parsed = PlantSettings.parse(merged({"alarm.slots": SAFE_SLOTS}, alarm_settings(settings)))
    if parsed.deadline or not parsed.alarm.radio.phy.slotted:
        stated = "deadline_ms" in parsed.mac.model_fields_set
        usual = parsed.mac.deadline_ms if stated else 1000 * DEADLINE_S
        parsed = parsed.replace(mac={"deadline_ms": 1000 * (parsed.deadline or 0) or usual})
    site: dict[str, Any] = {
        "hazards": hazards,
        "gateways": gateways,
        "links": links,
        "walls": walls,
    }
    site |= {"receiver": receiver, "traffic": traffic, "read": read}
    if not parsed.alarm.radio.phy.slotted:
        if not (isinstance(policy, str) and policy == CENTER and now is None):
            raise InputError(
                "a policy does not apply to LoRaWAN; give readings, or set radio.uplinks_per_hour"
            )
        return _on_lorawan(sensors, readings, scheme_names(schemes), plan, site, parsed)
    policies = [one for one in (policy, now) if one is not None]
    for one in policies:
        check_policy(one)
    names, entries = _designs(_USUAL_SCHEMES if schemes is None else schemes)
    _require_planned(plan, names)
    if parsed.mac.deadline_ms < 2 * parsed.mac.slot_ms:
        raise InputError("mac.deadline_ms must be at least two slots, or no alarm can arrive")

    if readings is not None:
        known, readings = read_rounds(sensors, readings, read)
    elif sensors is None:
        known, readings = built_in_plant()
    else:
        known, readings = read_sensors(sensors, read), {}
        if not all(isinstance(one, pd.DataFrame) for one in policies):
            require_positions(known, "a simulated field")
            log.info("No readings were given, so a simulated field stands in for them.")
            readings = simulate_readings(known, seed=parsed.alarm.seed)
    table = known if "x" in known else _placed_at_random(known, parsed.alarm.seed)
    network = load_network(parsed.alarm, table, **site, default_radio="802.15.4")
    phy, patterns = network.settings.radio.phy, None  # as stated, before a plan names channels
    if parsed.mac.slot_ms < phy.least_slot_ms:
        raise InputError(
            f"mac.slot_ms is too short for a frame and its ACK: {phy.least_slot_ms:g} ms"
        )
    if plan is not None:
        patterns, network = _follow_plan(plan, network, parsed.alarm, read)
    parsed = parsed.model_copy(update={"alarm": network.settings})
    hardware = Hardware(replace(network, every_message=True), parsed, phy.may_hop)

    context = hardware, History(known, readings, parsed), lone_chances(hardware)
    reporting = Reporting(policy, *context)
    today = None if now is None else Reporting(now, *context)
    alarms = scored_alarms(hardware, reporting)
    ours = _schemes_on_the_air(hardware, entries, patterns, threads)
    designs = [
        (name, reporting) for name in names if (name, reporting.name) != (TDMA, EVERY_SENSOR)
    ]
    designs.append((TDMA, Reporting(reporting.everyone, *context)))
    runs = []
    with track("Simulating the plant", len(designs)) as advance:
        for name, readings_by in designs:
            access = ours.get(name) or RIVALS[name](hardware)
            runs.append(run_design(name, access, readings_by, today, table, *alarms))
            advance(1)
    seconds = reporting.seconds
    return PlantComparison(runs, parsed, seconds, seconds * reporting.rounds, "x" not in known)


def _on_lorawan(
    sensors: Source | None,
    readings: Readings | None,
    names: Sequence[str],
    plan: Plan | None,
    site: dict[str, Any],
    parsed: PlantSettings,
) -> PlantComparison:
    """`simulate_plant` for devices that send without slots. `site` is for `load_network`."""
    _require_planned(plan, names)
    read, alarm = site["read"], parsed.alarm
    known = None if sensors is None else read_sensors(sensors, read)
    record = None if readings is None else read_record(readings, known, read)
    is_log = site["links"] is None and record is not None and record.uplinks is not None
    if survey := survey_if_log(record if is_log else site["links"], read):
        site["gateways"], site["links"] = survey.tables(site["gateways"])
        known = survey.devices[["id"]] if known is None else known
        alarm = alarm.replace(radio=survey.radio | alarm.radio.stated())
    elif record is not None:
        known = pd.DataFrame({"id": record.devices.index}) if known is None else known
        alarm = alarm.replace(radio=_routine_of(record) | alarm.radio.stated())
    known = built_in_plant().sensors if known is None else known
    table = known if "x" in known else _placed_at_random(known, alarm.seed)
    world = load_network(alarm, table, **site)
    if world.settings.radio.uplinks_per_hour is None:
        log.info("No routine uplinks are simulated. Give readings, or set radio.uplinks_per_hour.")
    rows = None if plan is None else _plan_table(plan, read)
    rates = survey.rates(world.ids) if survey else None
    trial, designs = BurstTrial(world, parsed.mac.alarms, parsed.mac.deadline_ms, rates), {}
    with track("Simulating the plant", len(names)) as advance:
        for name in names:
            designs[name] = trial.design(name, rows)
            advance(1)
    frames = {name: design.frames for name, design in designs.items()}
    return PlantComparison(
        [trial.run(name, design, table, parsed.energy) for name, design in designs.items()],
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


def _designs(schemes: SchemeName | Iterable[SchemeName]) -> tuple[list[str], list[Entry]]:
    """The names of the rows in order, and those of them that are no rivals."""
    given = schemes.split(",") if isinstance(schemes, str) else schemes
    names, contending = [], []
    for scheme in [given] if isinstance(given, type) else given:
        if (name := str(scheme).strip().lower()) in RIVALS:
            names += [rival for rival in RIVALS if rival in (name, name + TUNED)]
        elif name:
            names.append(name := find_scheme(scheme, RIVALS).name)
            contending.append(scheme)
            if name in RIVALS:
                raise InputError(f"rename your class: {name!r} is a built-in scheme")
    return list(dict.fromkeys(names)), find_schemes(contending) if contending or not names else []


def _placed_at_random(sensors: pd.DataFrame, seed: int) -> pd.DataFrame:
    log.warning(
        f"The sensors have no positions, so they are placed at random, {PAPER_DENSITY:g} to a "
        "square metre. The figures for alarms are not those of your site."
    )
    x, y = disc_site(len(sensors), generator(seed, "guessed positions")).positions.T
    return sensors.assign(x=x, y=y)


def _require_planned(plan: Plan | None, names: Sequence[str]) -> None:
    if plan is not None and PLANNED not in names:
        raise InputError("a plan was given, so schemes must include planned")


def _plan_table(plan: Plan, read: ReadOptions | None) -> pd.DataFrame:
    return plan.table if isinstance(plan, AlarmPlan | LorawanPlan) else read_plan(plan, read)


def _follow_plan(
    plan: Plan, network: World, stated: AlarmSettings, read: ReadOptions | None
) -> tuple[Ints, World]:
    """A given plan's patterns, and the network on its channels. `stated` is what the user set."""
    table = _plan_table(plan, read)
    if is_lorawan(table):
        raise InputError(f"this plan is for LoRaWAN; give {option('radio', 'lorawan')}")
    if len(unplanned := pd.Index(network.ids).difference(pd.Index(table["id"]))):
        raise InputError(f"the plan has no row for sensor {listed(unplanned)}")
    needed = plan.channels if isinstance(plan, AlarmPlan) else channel_count(table)
    channels = stated.channels if "channels" in stated.model_fields_set else needed
    if channels < needed:
        raise InputError(f"the plan uses {needed} channels, but channels is {channels}")
    timetable = timetable_of(table, network.ids)
    radio = on_channels_of(table, network.network).radio.stated()
    settings = network.settings.replace(channels=channels, slots=timetable.slots, radio=radio)
    return timetable.patterns(len(network.ids)), replace(network, settings=settings)


def _schemes_on_the_air(
    hardware: Hardware,
    entries: Sequence[Entry],
    patterns: Ints | None,
    threads: int | None,
) -> dict[str, Access]:
    """Each scheme that may learn trains first, on `alarm.alarms` alarms of its own."""
    world, found = hardware.world, dict[str, Access]()
    if learners := [entry for entry in entries if entry.name not in (PLANNED, ALOHA)]:
        once = world.settings.replace(runs=1)
        training = compare_on(world, learners, once, threads, every_message=True)
        found = {name: Contention(hardware, one.state) for name, one in training.trained.items()}
    for entry in (entry for entry in entries if entry not in learners):
        state: Any = (
            entry.create(world) if patterns is None or entry.name == ALOHA else Planned(patterns)
        )
        if world.ack(entry.scheme) == "shared":
            found[entry.name] = Contention(hardware, state)
        else:
            rule = (
                aloha_rule(hardware, state.send_probability)
                if entry.name == ALOHA
                else (CellRule(PLAN, np.ascontiguousarray(state.patterns)), "a plan")
            )
            found[entry.name] = _hopping_if_better(hardware, *rule)
    return found


def _hopping_if_better(hardware: Hardware, rule: CellRule, settings: str) -> Access:
    """A plan or ALOHA may hop as the rivals do. Its channels are then offsets, as in TSCH."""
    fixed, hopping = (Cells(hardware, rule._replace(hops=hops), settings) for hops in (False, True))
    if hardware.medium.hopping:
        return hopping
    return (
        tune([fixed, hopping], tuning_bursts(hardware, True), first_too=True)
        if hardware.hops
        else fixed
    )
