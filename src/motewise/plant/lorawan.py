"""A plant on LoRaWAN: alarm bursts amid the routine uplinks, for a plan and each of its rivals."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError, unknown
from motewise.alarm.lorawan.air import Air, Outcome
from motewise.alarm.lorawan.rivals import RIVALS, Design
from motewise.alarm.plan.search.frames import plan_frames
from motewise.alarm.plan.search.scenes import planning_scenes
from motewise.alarm.plan.table import frames_of
from motewise.alarm.simulate.traffic import Alarms
from motewise.alarm.simulate.world import World
from motewise.network.batteries import lorawan_costs
from motewise.network.settings import EnergySettings
from motewise.plant.bursts import draw_bursts
from motewise.plant.run import PlantRun, battery_figures, deliveries, mean_by_device

PLANNED = "planned"
SCHEMES = (*RIVALS, PLANNED)
_TUNING_ALARMS, _TUNING_WAKINGS = 4000, 30_000
_HOURS_A_DAY = 24


def scheme_names(schemes: Any) -> list[str]:
    """The names in a list, or in text with commas. None stands for all."""
    given = schemes.split(",") if isinstance(schemes, str) else schemes or SCHEMES
    names = [
        str(name).strip().lower() for name in (given if isinstance(given, Iterable) else [given])
    ]
    for name in names:
        if name not in SCHEMES:
            raise InputError(unknown("LoRaWAN scheme", name, SCHEMES))
    return list(dict.fromkeys(names))


class BurstTrial:
    """One run's air and `count` alarms, which every design meets. It is tuned on later alarms."""

    def __init__(
        self, world: World, count: int, deadline_ms: float, rates: Ints | None = None
    ) -> None:
        settings, self._world = world.settings, world
        if settings.faults.ack_loss or world.layout.receiver or settings.at_once > 1:
            raise InputError("faults.ack_loss, at_once and a receiver do not apply to LoRaWAN")
        self.air = Air(
            world.network,
            settings.channels,
            deadline_ms,
            settings.seed,
            world.run,
            settings.packet_loss,
            rates,
        )
        self.bursts, self.undetected = draw_bursts(world, 0, np.zeros(count))
        self.alarms = Alarms(0, self.bursts.starts, self.bursts.woken)
        tuning, _ = draw_bursts(world, count, np.zeros(_TUNING_ALARMS), _TUNING_WAKINGS)
        self._tuning = Alarms(count, tuning.starts, tuning.woken)

    def design(self, name: str, plan: pd.DataFrame | None = None) -> Design:
        """A rival at its best, or the given plan, or a new one."""
        if name != PLANNED:
            return RIVALS[name](self.air, self._tuning)
        if plan is None:
            effort = self._world.settings.planned.effort
            frames = plan_frames(self.air, planning_scenes(self._world.site), effort)
        else:
            frames = frames_of(plan, self.air)
        return Design(frames, "a plan" + frames.listen * ", with TR013's listening")

    def measure(self, design: Design) -> tuple[dict[str, Any], pd.DataFrame, Outcome]:
        """A design's figures, its row for each alarm, and each message's outcome."""
        outcome = self.air.play(design.frames, self.alarms)
        figures, alarms = deliveries(self.bursts, outcome.own_ms, outcome.deadline_ms)
        figures["airtime_ms"] = float(outcome.airtime_ms.mean())
        figures["total_airtime_ms"] = float(outcome.total_airtime_ms.mean())
        return figures, alarms.drop(columns="seconds"), outcome

    def run(
        self, name: str, design: Design, sensors: pd.DataFrame, energy: EnergySettings
    ) -> PlantRun:
        """`measure`, with each device's share and its battery."""
        (figures, alarms, outcome), count = self.measure(design), len(sensors)
        devices = sensors[["id", "x", "y"]].assign(
            own_delivered=mean_by_device(self.bursts, np.isfinite(outcome.own_ms), count),
            own_in_time=mean_by_device(self.bursts, ~outcome.late, count),
            airtime_ms=mean_by_device(self.bursts, outcome.airtime_ms, count),
            **self._routine(design, sensors, energy),
        )
        summary = {
            "scheme": name,
            "policy": "routine",
            "stock": True,
            "as_sold": design.server is not None,
            **figures,
            "undetected": self.undetected,
            **battery_figures(devices),
            "settings": design.settings,
        }
        return PlantRun(summary, devices, alarms, pd.DataFrame(), outcome.own_ms)

    def _routine(
        self, design: Design, sensors: pd.DataFrame, energy: EnergySettings
    ) -> pd.DataFrame:
        """How routine uplinks are sent, and the battery life that they leave, if any are known.

        A server's settings hold for every uplink, so a remedy for alarms can cost years. A
        confirmed uplink counts once, as on a quiet channel.
        """
        radio, server = self.air.network.radio, design.server
        factors, copies = self.air.spreading_factors, np.ones(len(sensors), np.int64)
        if server is not None:
            factors, copies = server[["spreading_factor", "nb_trans"]].to_numpy().T
        hourly = (radio.uplinks_per_hour or np.nan) * (1 if design.frames.confirmed else copies)
        costs = lorawan_costs(
            sensors, _HOURS_A_DAY * hourly, factors, radio.payload_bytes, radio.region, energy
        )
        return costs[["battery_years"]].assign(spreading_factor=factors, nb_trans=copies)
