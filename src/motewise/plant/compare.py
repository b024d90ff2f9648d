"""Alarm schemes and a polling policy on one network's air, beside TDMA."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log, track
from motewise._runtime.settings import merged
from motewise.alarm.catalogue import SchemeName, find_schemes
from motewise.alarm.compare import compare_on
from motewise.alarm.inputs import load_network
from motewise.alarm.simulate.trained import TrainedScheme
from motewise.files.options import ReadOptions
from motewise.files.readings import read_readings
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.plant.built_in import built_in_plant, simulate_readings
from motewise.plant.polling import EVERY_SENSOR, PollingPolicy, check_policy
from motewise.plant.run import TDMA, PlantModel, PlantRun, PlantSettings
from motewise.sensing.replay.history import CENTER
from motewise.sensing.replay.recording import Recording

SAFE_SLOTS = 2
Design = tuple[TrainedScheme | None, str | PollingPolicy]
"""A trained scheme, or None for TDMA, with a polling policy."""


@dataclass(frozen=True)
class PlantComparison:
    """What `simulate_plant` measured. The last run is TDMA with every sensor reporting."""

    runs: Sequence[PlantRun]
    settings: PlantSettings
    round_seconds: float
    seconds: float
    """The simulated time."""

    @property
    def summary(self) -> pd.DataFrame:
        """A row a design. A latency percentile that falls among the lost alarms is infinite."""
        return pd.DataFrame([run.summary for run in self.runs])

    def table(self, part: str) -> pd.DataFrame:
        """Every design's `devices`, `alarms` or `timeline`, after its scheme and policy."""
        names = [(run.summary["scheme"], run.summary["policy"]) for run in self.runs]
        frames = [getattr(run, part) for run in self.runs]
        joined: pd.DataFrame = pd.concat(frames, keys=names, names=["scheme", "policy"])
        return joined.reset_index(["scheme", "policy"]).reset_index(drop=True)


def simulate_plant(
    sensors: Source | None = None,
    readings: Source | None = None,
    *,
    schemes: SchemeName | Iterable[SchemeName] = "planned",
    policy: str | PollingPolicy = CENTER,
    hazards: Source | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> PlantComparison:
    """Simulate the MAC slot by slot, for each of `schemes` with `policy`, and for plain TDMA.

    Without `sensors` it is the built-in plant, and without `readings` the field is simulated.
    `schemes` are as in `compare_alarms`, and also "tdma"; each trains first, on `alarm.alarms`
    other alarms, and has two slots unless `alarm.slots` says otherwise. `policy` is
    "fusion-center", "learn-to-sense", "round-robin", "all" or a `PollingPolicy`. `settings` are
    those of `PlantSettings`, such as `mac={"deadline_ms": 100}`.
    """
    parsed = PlantSettings.parse(merged({"alarm.slots": SAFE_SLOTS}, settings))
    check_policy(policy)
    names = schemes.split(",") if isinstance(schemes, str) else schemes
    names = [names] if isinstance(names, type) else list(names)
    contending = [name for name in names if str(name).strip().lower() != TDMA]
    entries = find_schemes(contending) if contending or not names else []
    model = load_model(
        *plant_tables(sensors, readings, read, parsed.alarm.seed), parsed, hazards, read
    )
    designs: list[Design] = []
    if entries:
        training = compare_on(model.network, entries, parsed.alarm.replace(runs=1), threads)
        designs += [(trained, policy) for trained in training.trained.values()]
    if len(contending) < len(names):
        designs.append((None, policy))
    return compare_designs(model, designs)


def plant_tables(
    sensors: Source | None, readings: Source | None, read: ReadOptions | None, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A user's sensors and readings, with the built-in plant standing in for what is missing."""
    if sensors is None:
        if readings is not None:
            raise InputError("readings need their sensors' positions; give sensors too")
        return built_in_plant()
    table = read_sensors(sensors, read)
    if readings is not None:
        return table, read_readings(readings, table, read)
    log.info("No readings were given, so a simulated field stands in for them.")
    return table, simulate_readings(table, seed=seed)


def load_model(
    sensors: pd.DataFrame,
    readings: pd.DataFrame,
    settings: PlantSettings,
    hazards: Source | None,
    read: ReadOptions | None,
) -> PlantModel:
    """The model of the tables that `plant_tables` returned."""
    recording = Recording.read(sensors, readings, None, settings)
    network = load_network(settings.alarm, sensors, hazards, None, read)
    return PlantModel(recording, network, settings)


def compare_designs(model: PlantModel, designs: Iterable[Design]) -> PlantComparison:
    """Run each design, and then TDMA with every sensor reporting."""
    baseline: Design = (None, EVERY_SENSOR)
    chosen = [design for design in designs if design[0] or design[1] != EVERY_SENSOR]
    with track("Simulating the plant", (len(chosen) + 1) * len(model.recording.later)) as advance:
        runs = [model.run(*design, advance) for design in [*chosen, baseline]]
    return PlantComparison(runs, model.settings, model.round_seconds, model.seconds)
