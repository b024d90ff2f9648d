"""One design of a plant: a way of access for the alarms, beside a way of reporting readings."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise._runtime.intervals import share_interval
from motewise._runtime.progress import track
from motewise._runtime.settings import merged
from motewise.alarm.settings import AlarmSettings
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.csma_burst import ACK, BYTE, PHY_HEADER_BYTES, TURNAROUND
from motewise.plant.access.rivals import lost_with_all_awake
from motewise.plant.bursts import Fate, draw_bursts
from motewise.plant.energy import battery_years, mean_currents
from motewise.plant.polling import EVERY_SENSOR, Policies, PollingPolicy
from motewise.plant.reporting import Reporting, Uplink, lone_chances, report_counts
from motewise.plant.settings import CsmaSettings, EnergySettings, MacSettings, TschSettings
from motewise.plant.timeline import stage_alarm
from motewise.sensing.replay.recording import Recording, RecordingSettings
from motewise.streams import generator

Policy = str | PollingPolicy | pd.DataFrame
"""A polling policy or its name, or a table (rounds, ids) of who reports unasked."""

_FAR_FROM_THE_SCORED = 2**40


class PlantSettings(RecordingSettings):
    """One network with both its jobs.

    A setting of `alarm` may also go by the name that it has in `alarm compare`.

    >>> PlantSettings.parse({"radio.capture_db": 6}).alarm.radio.capture_db
    6.0
    """

    alarm: AlarmSettings = Field(default_factory=AlarmSettings)
    mac: MacSettings = Field(default_factory=MacSettings)
    csma: CsmaSettings = Field(default_factory=CsmaSettings)
    tsch: TschSettings = Field(default_factory=TschSettings)
    energy: EnergySettings = Field(default_factory=EnergySettings)

    @model_validator(mode="before")
    @classmethod
    def _alarm_settings_by_their_own_names(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        bare = [name for name in AlarmSettings.model_fields if name not in cls.model_fields]
        moved = {
            f"{'mac' if name == 'alarms' else 'alarm'}.{name}": values[name]
            for name in bare
            if name in values
        }
        return merged({name: values[name] for name in values if name not in bare}, moved)


@dataclass(frozen=True)
class PlantRun:
    """What one design did."""

    summary: Mapping[str, Any]
    devices: pd.DataFrame
    """id, x, y, own_delivered, polls, battery_years, and the mean microamperes by cause."""
    alarms: pd.DataFrame
    """seconds, woken, arrived, and the first message's latency_ms, NaN if past the deadline."""
    timeline: pd.DataFrame
    """slot, ms, duration_ms, id, activity: one alarm, staged just as a round of polls starts."""
    own_ms: Floats
    """The latency of every woken device's own message; infinite if it never arrived."""


class Rounds:
    """One way of reporting, on a network's clock."""

    def __init__(
        self,
        policy: Policy,
        hardware: Hardware,
        chances: Floats,
        recording: Recording | None,
        settings: PlantSettings,
    ) -> None:
        self._policy, self._hardware, self._chances = policy, hardware, chances
        self._recording, self._settings = recording, settings
        self._played: dict[float, Reporting] = {}
        if isinstance(policy, pd.DataFrame):
            self.name = str(policy.attrs.get("name", "reports"))
            self._counts = report_counts(policy, tuple(hardware.world.network.devices.ids))
            times, self.count = policy.index, len(policy)
        else:
            assert recording is not None
            self.name = policy if isinstance(policy, str) else type(policy).__name__
            times, self.count = recording.past.index, len(recording.later)
        step = times.sort_values().to_series().diff().median().total_seconds()
        mac = hardware.mac
        if 1000 * (mac.poll_every or step) < mac.slot_ms:
            raise InputError(f"a round of {mac.poll_every or step:g} s is shorter than a slot")
        self.seconds: float = mac.poll_every or step
        self.slots = round(1000 * self.seconds / mac.slot_ms)

    def under(self, access: Access) -> Reporting:
        """What is sent. Only rounds too short for it make that depend on the access."""
        free, capacity = self._play(np.inf), access.readings_in(self.slots)
        return free if free.busiest <= capacity else self._play(capacity)

    @cached_property
    def _policies(self) -> Policies:
        assert self._recording is not None
        return Policies(self._recording, self._settings, self._settings.alarm.seed)

    def _play(self, capacity: float) -> Reporting:
        if capacity not in self._played:
            self._played[capacity] = self._send(Uplink(self._hardware, self._chances, capacity))
        return self._played[capacity]

    def _send(self, uplink: Uplink) -> Reporting:
        policy, recording = self._policy, self._recording
        if isinstance(policy, pd.DataFrame):
            return uplink.of_table(self._counts, policy.attrs.get("rmse", np.nan))
        assert recording is not None
        poller = self._policies.make(policy) if isinstance(policy, str) else copy.deepcopy(policy)
        rounds = pd.DataFrame(recording.truth, recording.later.index)
        pollable = self._policies.pollable & (policy != EVERY_SENSOR)
        with track("Playing the rounds", len(rounds)) as advance:
            return uplink.of_policy(poller, rounds, pollable, advance)


class PlantModel:
    """A network on which every design meets the same alarms."""

    def __init__(
        self,
        hardware: Hardware,
        sensors: pd.DataFrame,
        recording: Recording | None,
        policy: Policy,
        settings: PlantSettings,
    ) -> None:
        mac, radio = settings.mac, settings.alarm.radio
        if mac.deadline_ms < 2 * mac.slot_ms:
            raise InputError("mac.deadline_ms must be at least two slots, or no alarm can arrive")
        needed = ((PHY_HEADER_BYTES + radio.frame_bytes) * BYTE + TURNAROUND + ACK) / 1e6
        if radio.is_physical and mac.slot_ms < needed:
            raise InputError(f"mac.slot_ms is too short for a frame and its ACK: {needed:g} ms")
        self.hardware, self.sensors, self.settings = hardware, sensors, settings
        self._recording, self._chances = recording, lone_chances(hardware)
        self.rounds = self.rounds_of(policy)
        self.bursts, self.undetected = draw_bursts(
            hardware.world, settings.alarm.alarms, self._alarm_times()
        )
        self.first_unscored = settings.alarm.alarms + mac.alarms + _FAR_FROM_THE_SCORED

    def rounds_of(self, policy: Policy) -> Rounds:
        return Rounds(policy, self.hardware, self._chances, self._recording, self.settings)

    def _alarm_times(self) -> Floats:
        """At random, but a deadline apart. Those that the rounds cannot hold come after them."""
        mac = self.settings.mac
        gap = mac.deadline_ms + mac.slot_ms
        span = self.rounds.count * self.rounds.slots * mac.slot_ms
        free = max(span - mac.alarms * gap, mac.alarms * gap)
        rng = generator(self.settings.alarm.seed, "alarm times")
        return np.sort(rng.uniform(0, free, mac.alarms)) + gap * np.arange(mac.alarms)

    def run(self, name: str, access: Access, rounds: Rounds, now: Rounds | None) -> PlantRun:
        """`now` is a second way of reporting, whose battery life stands beside that of `rounds`."""
        bursts, reporting = self.bursts, rounds.under(access)
        turns = reporting.turns(access, rounds.slots)
        outcome = access.play(bursts, turns)
        own, first = outcome.arrivals, bursts.first_arrivals(outcome.arrivals)
        first[first > self.settings.mac.deadline_ms] = np.inf
        arrived = np.isfinite(own)

        def by_device(values: Any) -> Floats:
            return np.bincount(bursts.woken, values, len(self.sensors)).astype(float)

        charge = by_device(outcome.charges) / len(first)
        currents, years = self._battery(access, rounds, charge)
        wakings = by_device(None)
        devices = self.sensors[["id", "x", "y"]].assign(
            own_delivered=by_device(arrived) / np.where(wakings, wakings, np.nan),
            polls=reporting.count(np.ones_like(reporting.messages.up)).astype(np.int64),
            battery_years=years,
            **{f"{cause}_microamps": current for cause, current in currents.items()},
        )
        summary = {
            "scheme": name,
            "policy": rounds.name,
            "stock": access.stock,
            "slots": access.opening_slots,
            **_delivery(first, len(first), "", (50, 95, 99)),
            **_delivery(own, len(first), "own_", (50, 99)),
            "undetected": self.undetected,
            "lost_with_all_awake": lost_with_all_awake(access, bursts.first),
            "polls_per_round": len(reporting.messages.up) / reporting.rounds,
            "polls_deferred": int((turns.fates == Fate.DEFERRED).sum()),
            "polls_collided": int((turns.fates == Fate.COLLIDED).sum()),
            "polls_unanswered": int((~reporting.messages.arrived).sum()),
            "reserved_slots": access.reserved_share,
            "rmse": reporting.rmse,
            **_lives("battery_years", years),
        }
        if now:
            devices["battery_years_now"] = years_now = self._battery(access, now, charge)[1]
            summary |= _lives("battery_years_now", years_now)
        alarms = {
            "seconds": bursts.times / 1000,
            "woken": np.diff(bursts.starts),
            "arrived": np.bincount(bursts.alarms, arrived).astype(np.int64),
            "latency_ms": np.where(np.isfinite(first), first, np.nan),
        }
        summary["settings"] = access.settings
        return PlantRun(summary, devices, pd.DataFrame(alarms), stage_alarm(access, bursts), own)

    def _battery(
        self, access: Access, rounds: Rounds, charge_an_alarm: Floats
    ) -> tuple[dict[str, Floats], Floats]:
        reporting = rounds.under(access)
        currents = mean_currents(access, reporting, self.sensors, rounds.seconds, charge_an_alarm)
        years = battery_years(self.settings.energy, self.sensors, currents)
        return currents, np.where(self.hardware.world.alive, years, np.nan)


def _delivery(times: Floats, alarms: int, prefix: str, ranks: tuple[int, ...]) -> dict[str, float]:
    """One alarm's messages share their fate, so the interval counts alarms, not messages."""
    delivered = float(np.isfinite(times).mean())
    low, high = share_interval(delivered, alarms)
    percentiles = np.percentile(times, ranks, method="inverted_cdf")
    shares = {"delivered": delivered, "low": low, "high": high}
    named = shares | {f"p{rank}_ms": float(at) for rank, at in zip(ranks, percentiles, strict=True)}
    return {prefix + name: value for name, value in named.items()}


def _lives(name: str, years: Floats) -> dict[str, float]:
    known = pd.Series(years)
    return {f"{name}_least": float(known.min()), f"{name}_mean": float(known.mean())}
