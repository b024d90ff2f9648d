"""The search for a LoRaWAN plan: frames that arrive by the deadline, then a roll call.

The plan may spend a little more airtime by the deadline than devices do at the rates that ADR gives
them. Airtime has a price, which rises and falls until the plan spends just that. No device gives up
its link's margin, unless the deadline leaves it no choice.
"""

import math

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, pdtrc

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.limits import require_at_most
from motewise.alarm.lorawan.air import Air, Frames
from motewise.alarm.plan.search.annealing import anneal
from motewise.alarm.plan.search.delays import (
    LOAD_STEP,
    MOST_LEAD_DB,
    UNSENT,
    Delays,
    burial_chances,
    find_partners,
)
from motewise.alarm.plan.search.scenes import Scenes
from motewise.network.radios.lorawan import FASTEST, symbol_ms
from motewise.streams import generator

MAX_PLANNED = 20_000
AIRTIME = 1.15
_USUAL_STEPS, _MOST_STEPS = 100, 512  # of delay within the deadline
_LEAST_SWEEPS, _MOST_SWEEPS, _FRAMES_PRICED = 4, 1000, 16_000
_MOST_RISES = 20  # of the price, once the plan is frozen
_HEATS = 0.2, 0.005
_FIRST_PRICE = 1e-3  # in lost messages, of all the airtime that one may take
_CASES, _NEAREST = 24, 3  # of an unmeasured link; gateways that count for a device
_SITE_DB = 7.0  # how far a whole site may stray from the model of path loss
_AS_NEAR_DB, _AMPLE_DB = 3.0, 6.0  # below the best gateway; above the sensitivity
_LISTENING_SYMBOLS = 16  # the longest that TR013 waits on a free channel
_UNAVOIDED = 0.15  # of the overlaps between devices that hear each other and listen
_MOST_GUARD_MS = 1000
_WIDER_SPREAD, _WIDER_CHANCE = 4, 0.01  # in lengths of the shortest frame; its weight


def plan_frames(
    air: Air,
    scenes: Scenes,
    effort: float = 1.0,
    copies: int = 1,
    kept: Frames | None = None,
    airtime: float = AIRTIME,
) -> Frames:
    """Each device's frames for these `scenes`. Those of the devices that are `kept` stay.

    It knows what a planner can: measured links, or else only their model.
    """
    devices, phy, radio = len(air.network.devices.ids), air.phy, air.network.radio
    require_at_most(devices, MAX_PLANNED, "devices in a LoRaWAN plan")
    rng, airtimes = generator(air.seed, "delays"), phy.airtimes_ms[phy.spreading_factors - FASTEST]
    # A device that listens needs the channel for that time too.
    lengths = airtimes + radio.listen * _LISTENING_SYMBOLS * symbol_ms(phy.spreading_factors)
    landscape, step_ms, woken = _landscape(air, scenes, lengths, rng)
    channels, chosen = landscape.own.shape[1], landscape.chosen
    free, parts = np.arange(devices), []
    if kept:
        free, parts = (
            np.setdiff1d(free, kept.device),
            [pd.DataFrame(kept._asdict()).iloc[:, :4].to_numpy()],
        )
        for device, factor, channel, delay in parts[0][parts[0][:, 3] < air.deadline_ms].astype(
            int
        ):
            frame = device + devices * (chosen[device, 0] != UNSENT)
            chosen[frame] = factor - FASTEST, channel % channels, delay // step_ms
    order = np.append(free, free + devices) if landscape.pauses[0] < landscape.delays[0] else free

    rssi = _possible_links(air).max(axis=2)
    usual = phy.adr(rssi.ravel()).reshape(rssi.shape) - FASTEST
    today = usual if air.rates is None else air.spreading_factors[:, None] - FASTEST
    hurried = np.minimum(today, np.flatnonzero(landscape.delays)[-1])
    landscape.fastest[:] = np.minimum(hurried, usual).min(axis=1)
    budget = airtime * woken @ airtimes[hurried].mean(axis=1)
    _anneal_within_budget(landscape, order, airtimes / budget, woken, effort, rng)

    sent = order[chosen[order, 0] != UNSENT]
    senders, (rate, channel, step) = sent % devices, chosen[sent].T
    # Where a step is longer than a frame needs, frames spread out within it.
    slack = np.maximum(step_ms - lengths[rate] - radio.detection_ms, 0)
    slack *= rng.random(len(sent)) * (step < landscape.delays[rate] - 1)
    parts.append(np.c_[senders, rate + FASTEST, channel - (channels == 1), step * step_ms + slack])

    # In the roll call no two frames meet, even if all are sent, and those at most risk go first.
    # Frames that must hop could meet on any channel, so they go one at a time.
    at_risk = np.zeros(devices)
    at_risk[senders] = landscape.crowded[sent] + landscape.weak[senders, rate].mean(axis=1)
    called = free[np.argsort(-at_risk[free], kind="stable")]
    safe, lanes = (
        usual.max(axis=1)[called],
        np.arange(len(free)) % min(channels, radio.demodulators),
    )
    turns = pd.Series(np.ceil(lengths[safe] + min(radio.detection_ms, _MOST_GUARD_MS)))
    turns = turns.groupby(lanes).cumsum() - turns
    for _ in range(copies):
        start = np.vstack(parts)[:, 3].max(initial=air.deadline_ms) + lengths[-1] + phy.pause_ms
        parts.append(np.c_[called, safe + FASTEST, lanes - (channels == 1), start + turns])
    return Frames(*np.vstack(parts).astype(int).T)._replace(listen=radio.listen)


def _anneal_within_budget(
    landscape: Delays,
    order: Ints,
    airtimes: Floats,
    woken: Floats,
    effort: float,
    rng: np.random.Generator,
) -> None:
    """The `airtimes` are shares of what a message may take, and `woken` weighs the devices."""
    tolls, price = np.broadcast_to(1.0, (2 * len(woken), landscape.own.size + 1)), _FIRST_PRICE

    def spent_after(heat: float) -> float:
        landscape.fares[:] = price * airtimes
        anneal(landscape, rng.permutation(order), tolls, np.array([heat]), rng)
        return float(np.tile(woken, 2) @ np.append(airtimes, 0)[landscape.chosen[:, 0]])

    sweeps = np.clip(effort * _FRAMES_PRICED // (len(order) + 1), _LEAST_SWEEPS, _MOST_SWEEPS)
    for heat in np.geomspace(*_HEATS, int(sweeps)):
        price *= np.clip(spent_after(heat) ** 4, 0.5, 3)
    for _ in range(_MOST_RISES):
        if spent_after(0) < 1.01:
            break
        price *= 2


def _doubt_db(air: Air) -> float:
    """The standard deviation of a link around what the planner expects."""
    return math.hypot(air.network.shadowing_db, _SITE_DB * air.network.is_uncertain)


def _possible_links(air: Air) -> Floats:
    """Mean dBm (devices, equally likely cases, the few best gateways)."""
    best = -np.sort(-air.network.expected_uplinks.rssi[..., 0].astype(float))[:, None, :_NEAREST]
    cases = _CASES if _doubt_db(air) else 1
    return np.asarray(best + _doubt_db(air) * ndtri((np.arange(cases)[:, None] + 0.5) / cases))


def _landscape(
    air: Air, scenes: Scenes, airtimes: Floats, rng: np.random.Generator
) -> tuple[Delays, int, Floats]:
    """With no frame sent yet; the milliseconds of its step; and each device's share of messages."""
    network, phy, radio = air.network, air.phy, air.network.radio
    devices, rates = len(network.devices.ids), len(airtimes)
    latest = air.deadline_ms - airtimes
    latest[0] = max(latest[0], 0)  # even if listening leaves no time
    # A whole number of steps holds the shortest frame and the spread.
    turn = airtimes[0] + radio.detection_ms
    parts = np.clip(_USUAL_STEPS * turn // air.deadline_ms, 1, _USUAL_STEPS)
    step_ms = math.ceil(max(turn / parts, air.deadline_ms / _MOST_STEPS))
    steps = math.ceil(air.deadline_ms / step_ms)

    def in_steps(times: Floats) -> Ints:
        return np.minimum(np.ceil(times / step_ms), steps).astype(int)

    starts, others, chances, woken = find_partners(scenes, devices, rng)
    owners = np.arange(devices).repeat(np.diff(starts))
    rssi = np.maximum(network.expected_uplinks.rssi[..., 0], -200).astype(float)
    # A frame needs to survive at one gateway only, among those that hear it well.
    nearest = np.argsort(-rssi)[:, :_NEAREST]
    own = np.take_along_axis(rssi, nearest, 1)
    own[own < np.minimum(own[:, :1] - _AS_NEAR_DB, radio.sensitivity_dbm + _AMPLE_DB)] = -np.inf
    leads = [
        (own[one] - rssi[two[:, None], nearest[one]]).max(axis=1)
        for one, two in ((owners, others), (others, owners))
    ]
    rivals = chances * (rssi[others, nearest[owners, 0]] > phy.sensitivity_dbm)
    channels = air.channels if phy.region.least_channels == 1 else 1
    exposed = np.tile(chances * channels / air.channels, (2, 1))
    if radio.listen:
        hears = air.peers[others, owners] > radio.sensitivity_dbm
        exposed[1] *= np.where(hears & (network.links is not None), _UNAVOIDED, 1)

    fading = max(phy.fading_db, 0.5)
    lacking = phy.sensitivities_dbm[:rates, None, None] - _possible_links(air)[:, None]
    arrives = np.take_along_axis(network.expected_uplinks.pdr[..., 0], nearest, 1)[:, None, None]
    weak = (1 - ndtr(-lacking / fading) * arrives * (1 - air.packet_loss)).prod(axis=3)
    scatter = math.sqrt(2) * math.hypot(fading, network.shadowing_db)
    # The spread is seldom known well, so the plan also heeds a wider one.
    spreads = np.maximum(radio.detection_ms, [1e-3, _WIDER_SPREAD * airtimes[0]])
    least_sir = phy.least_sir_db[:rates, :rates]
    stated, wider = (
        burial_chances(airtimes / step_ms, least_sir, steps, one / step_ms, scatter)
        for one in spreads
    )
    landscape = Delays(
        starts,
        others,
        np.clip(np.round(leads), -MOST_LEAD_DB, MOST_LEAD_DB).astype(int) + MOST_LEAD_DB,
        exposed,
        rivals,
        np.pad(weak, [(0, 0), (0, 1), (0, 0)], constant_values=1),
        stated + _WIDER_CHANCE * (wider - stated),
        pdtrc(radio.demodulators - 1, np.arange(0, 4 * radio.demodulators, LOAD_STEP)),
        in_steps(airtimes),
        in_steps(airtimes + spreads[1]),
        in_steps(airtimes + phy.pause_ms + max(step_ms - turn, 0)),
        np.maximum(latest // step_ms + 1, 0).astype(int),
        np.zeros(devices, np.int64),
        np.zeros(rates),
        np.full((2 * devices, 3), UNSENT),
        np.zeros(2 * devices),
        np.ones(2 * devices),
        np.zeros((rates, channels, steps)),
        np.zeros((2, 2 * steps)),
    )
    return landscape, step_ms, woken
