"""A plant on LoRaWAN: alarm bursts amid the routine uplinks, for a plan and each of its rivals."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError, unknown
from motewise.alarm.lorawan.air import Air
from motewise.alarm.lorawan.rivals import RIVALS, Design
from motewise.alarm.plan.search.frames import plan_frames
from motewise.alarm.plan.search.scenes import planning_scenes
from motewise.alarm.plan.table import frames_of
from motewise.alarm.simulate.traffic import Alarms
from motewise.alarm.simulate.world import World
from motewise.network.batteries import lorawan_costs
from motewise.network.settings import EnergySettings
from motewise.plant.bursts import draw_bursts
from motewise.plant.run import PlantRun, score_design

PLANNED = "planned"
SCHEMES = *RIVALS, PLANNED
_TUNING_ALARMS, _TUNING_WAKINGS = 4000, 30_000
_HOURS_A_DAY = 24


def scheme_name(scheme: object) -> str:
    """The one of `SCHEMES` that a user names."""
    if (name := str(scheme).strip().lower()) not in SCHEMES:
        raise InputError(unknown("LoRaWAN scheme", name, SCHEMES))
    return name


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
        self._bursts = draw_bursts(world, 0, np.zeros(count))
        self.alarms = Alarms(*self._bursts[:3])
        self._tuning = Alarms(
            *draw_bursts(world, count, np.zeros(_TUNING_ALARMS), _TUNING_WAKINGS)[:3]
        )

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

    def run(self, name: str, design: Design, energy: EnergySettings) -> PlantRun:
        """What a design delivers, and the battery life that it leaves if routine uplinks are known.

        A server's settings hold for every uplink, so a remedy for alarms can cost years. A
        confirmed uplink counts once, as on a quiet channel.
        """
        network, outcome = self.air.network, self.air.play(design.frames, self.alarms)
        radio, factors, copies = network.radio, self.air.spreading_factors, 1
        if design.server is not None:
            factors, copies = design.server[["spreading_factor", "nb_trans"]].to_numpy().T
        daily = (
            _HOURS_A_DAY * (radio.uplinks_per_hour or np.nan) * (design.frames.confirmed or copies)
        )
        costs = lorawan_costs(
            network.sensors, daily, factors, radio.payload_bytes, radio.region, energy
        )
        costs = costs[["battery_years"]].assign(
            spreading_factor=factors,
            nb_trans=copies,
            airtime_ms=pd.Series(outcome.airtime_ms).groupby(self.alarms.woken).mean(),
        )
        run = score_design(
            network,
            self._bursts,
            outcome.own_ms,
            outcome.deadline_ms,
            costs,
            pd.DataFrame(),
            scheme=name,
            policy="routine",
            settings=design.settings,
            stock=True,
            airtime_ms=float(outcome.airtime_ms.mean()),
            total_airtime_ms=float(outcome.total_airtime_ms.mean()),
        )
        del run.alarms["seconds"]  # each alarm is played apart
        return run
