"""One design of a plant, an alarm scheme with a polling policy, through the recorded rounds."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError
from motewise._runtime.intervals import share_interval
from motewise._runtime.progress import Advance, log
from motewise.alarm.inputs import AlarmNetwork
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.trained import TrainedScheme
from motewise.alarm.simulate.world import World
from motewise.plant.contention import Contention
from motewise.plant.energy import battery_years, mean_currents
from motewise.plant.episode import Access
from motewise.plant.mac import Mac
from motewise.plant.polling import EVERY_SENSOR, Policies, PollingPolicy
from motewise.plant.settings import EnergySettings, MacSettings
from motewise.plant.tdma import Tdma
from motewise.sensing.replay.policies import play_rounds
from motewise.sensing.replay.recording import Recording, RecordingSettings
from motewise.sensing.replay.scores import Run
from motewise.streams import generator

TDMA = "tdma"
_PERCENTILES = (50, 95, 99)
_STAGED_ALARMS, _STAGED_SLOTS_OF_POLLS = 40, 4


class PlantSettings(RecordingSettings):
    """One network with both its jobs."""

    alarm: AlarmSettings = Field(default_factory=AlarmSettings)
    mac: MacSettings = Field(default_factory=MacSettings)
    energy: EnergySettings = Field(default_factory=EnergySettings)


@dataclass(frozen=True)
class PlantRun:
    """What one design did."""

    summary: Mapping[str, Any]
    devices: pd.DataFrame
    """id, x, y, polls, battery_years, and the mean current by cause in microamperes."""
    alarms: pd.DataFrame
    """seconds, woken, and latency_ms, which is NaN for an alarm lost at its deadline."""
    timeline: pd.DataFrame
    """slot, ms, id, activity: one alarm, staged just as a round of polls starts."""


class PlantModel:
    """A network and its recorded rounds, on which designs meet the same alarms."""

    def __init__(
        self, recording: Recording, network: AlarmNetwork, settings: PlantSettings
    ) -> None:
        self.recording, self.network, self.settings = recording, network, settings
        self.policies = Policies(recording, settings, settings.alarm.seed)
        mac = settings.mac
        step = recording.past.index.to_series().diff().median().total_seconds()
        self.round_seconds: float = mac.poll_every or step
        self._round_slots = max(1, round(1000 * self.round_seconds / mac.slot_ms))
        self._slots = self._round_slots * len(recording.later)
        self.seconds = self._slots * mac.slot_ms / 1000
        if mac.deadline_ms < 2 * mac.slot_ms:
            raise InputError("mac.deadline_ms must be at least two slots, or no alarm can arrive")
        self._times = self._alarm_times()

    def _alarm_times(self) -> Floats:
        """Random slots, at least a deadline apart: real alarms are far rarer than these."""
        mac = self.settings.mac
        gap = mac.deadline_ms / mac.slot_ms + 1
        free = max(self._slots - mac.alarms * gap, mac.alarms * gap)
        if free + mac.alarms * gap > 1.01 * self._slots:
            log.info("The rounds are too short to hold the alarms apart, so some come after them.")
        rng = generator(self.settings.alarm.seed, "alarm times")
        return np.sort(rng.uniform(0, free, mac.alarms)) + gap * np.arange(mac.alarms)

    def run(
        self, trained: TrainedScheme | None, policy: str | PollingPolicy, advance: Advance
    ) -> PlantRun:
        """Play a trained scheme, or TDMA for None, on alarms that come after its training."""
        poller = self.policies.make(policy) if isinstance(policy, str) else copy.deepcopy(policy)
        mac, access = self._mac(trained, self._times, 0)
        run = self._play_rounds(mac, poller, policy != EVERY_SENSOR, advance)
        mac.wait_until(self._slots + 10**15)

        settings = self.settings
        latencies = mac.latencies * settings.mac.slot_ms
        charge_an_alarm = mac.alarm_charge / len(latencies)
        currents = mean_currents(settings.energy, mac.poll_charge, self.seconds, charge_an_alarm)
        years = battery_years(settings.energy, np.sum(list(currents.values()), axis=0))
        years[~self._world(trained).alive] = np.nan
        delivered = float(np.isfinite(latencies).mean())
        low, high = share_interval(delivered, len(latencies))
        percentiles = np.percentile(latencies, _PERCENTILES, method="inverted_cdf")
        summary = {
            "scheme": trained.name if trained else TDMA,
            "policy": policy if isinstance(policy, str) else type(policy).__name__,
            "slots": trained.settings.slots if trained else 1,
            "delivered": delivered,
            "low": low,
            "high": high,
            **{
                f"p{rank}_ms": float(at) for rank, at in zip(_PERCENTILES, percentiles, strict=True)
            },
            "polls_per_round": float(mac.polls.sum() / len(run.truth)),
            "polls_deferred": mac.deferred,
            "polls_collided": mac.collided,
            "polls_unanswered": mac.unanswered,
            "reserved_slots": access.reserved_share,
            "rmse": run.rmse,
            "battery_years_least": float(np.nanmin(years)),
            "battery_years_mean": float(np.nanmean(years)),
        }
        devices = self.recording.sensors[["id", "x", "y"]].assign(
            polls=mac.polls,
            battery_years=years,
            **{f"{cause}_microamps": current for cause, current in currents.items()},
        )
        alarms = {
            "seconds": self._times * settings.mac.slot_ms / 1000,
            "woken": mac.woken,
            "latency_ms": np.where(np.isfinite(latencies), latencies, np.nan),
        }
        return PlantRun(summary, devices, pd.DataFrame(alarms), self._timeline(trained))

    def _world(self, trained: TrainedScheme | None) -> World:
        alarm = self.settings.alarm
        slots = trained.settings.slots if trained else 1
        return World(alarm.model_copy(update={"slots": slots}), self.network.layout)

    def _mac(
        self, trained: TrainedScheme | None, times: Floats, skipped: int, trace: bool = False
    ) -> tuple[Mac, Access]:
        world, mac, energy = self._world(trained), self.settings.mac, self.settings.energy
        access: Access = (
            Contention(copy.deepcopy(trained.state), world, mac, energy)
            if trained
            else Tdma(world, mac, energy)
        )
        first = self.settings.alarm.alarms + skipped
        return Mac(access, world, mac, energy, times, first, trace), access

    def _play_rounds(self, mac: Mac, policy: PollingPolicy, asked: bool, advance: Advance) -> Run:
        """Sensors that cannot be polled report in every round, and all do unless `asked`."""

        def radio(row: int, sensors: Ints, up: Bools, polled: bool) -> Bools:
            if not polled:
                mac.wait_until(row * self._round_slots)
            return mac.poll(sensors, up, (row + 1) * self._round_slots, polled)

        pollable = self.policies.pollable & asked
        rounds = pd.DataFrame(self.recording.truth, self.recording.later.index)
        return play_rounds(
            policy, rounds, advance, pollable=pollable, unasked=~pollable, radio=radio
        )

    def _timeline(self, trained: TrainedScheme | None) -> pd.DataFrame:
        """Alarms seldom meet polls, so this stages one that does, of the median size."""
        alarm = self.settings.alarm
        block = self._world(trained).alarms(alarm.alarms, _STAGED_ALARMS)
        typical = int(np.argsort(np.diff(block.starts), kind="stable")[block.size // 2])
        woken = block.woken_sets()[typical]
        mac, _ = self._mac(trained, np.array([0.5]), typical, trace=True)
        everyone = generator(alarm.seed, "staged polls").permutation(len(self.network.ids))
        others = everyone[~np.isin(everyone, woken)]
        polled = others[: _STAGED_SLOTS_OF_POLLS * alarm.channels]
        mac.poll(polled, np.ones(len(polled), bool), 10**9)
        mac.wait_until(10**9)
        events = pd.DataFrame(mac.events, columns=["slot", "device", "activity"])
        timeline = {
            "slot": events["slot"],
            "ms": events["slot"] * self.settings.mac.slot_ms,
            "id": np.array(self.network.ids, object)[events["device"]],
            "activity": events["activity"].map(str),
        }
        return pd.DataFrame(timeline).sort_values("slot", kind="stable", ignore_index=True)
