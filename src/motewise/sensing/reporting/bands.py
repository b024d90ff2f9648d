"""Each sensor's deadband and heartbeat for one quantity, chosen on its history.

A wider band saves messages and costs error. The total squared error is least, for a number of
messages, when every sensor minimises

    squared error + price * messages

at one price. Both terms are measured by running the devices on the history at many widths.
"""

from typing import Any

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.files.gateways.zigbee2mqtt import LONGEST_INTERVAL
from motewise.readings.units import convert, measure_of
from motewise.sensing.fusion.send_on_delta.devices import Devices, Played
from motewise.sensing.limits.table import SIDES
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.rig import Fleet, bracket
from motewise.sensing.reporting.catalogue import known_as

_MOST_CELLS, _LEAST_ROUNDS = 200_000, 300
_WIDTHS = np.geomspace(0.2, 5, 15)
"""What is tried, as multiples of the one width that would meet the budget."""

_COARSE, _STEPS = 4, np.arange(1.0, len(_WIDTHS) + 1)[:, None]
"""Where that width is under so many steps of a sensor's resolution, whole steps are tried."""

_TOLERANCE, _COARSE_TOLERANCE = 0.035, 0.2
"""Widths whose costs are within about this share of the least are averaged."""

_HEARTBEATS, _SHORTEST, _LONGEST = 10, 6, 14
"""A heartbeat is this many of the sensor's mean intervals, and within these of the network's."""

WATCHED_SECONDS = 3600
"""The longest heartbeat under an alert limit, since one lost report hides a failure so long."""

_LONGEST_ROUNDS, _REPLAYED = 24, 3
"""A device of no known model may wait so many rounds, if that is longer than Zigbee allows. In a
replay, which only measures, it may wait so many times that."""

_MOST_DEVIATIONS = 3.0
_WIDEST = {"temperature": (3.0, "°C"), "humidity": (10.0, "%"), "co2": (300.0, "ppm")}
"""No band is wider than so many of the sensor's standard deviations, and no advice is wider than
these. Past them, silence says nothing that a user could act on."""

_NEAR, _OFTEN, _NARROWEST = 3.0, 0.1, 3.0
"""A sensor that is within so many bands of a limit so often gets a band so many times narrower."""

_DITHER = 0.1
"""Sensors round their bands to whole steps at points that lie within so many steps."""

_GOLDEN = (5**0.5 - 1) / 2


def latest(recording: Recording) -> tuple[Floats, Floats]:
    """The times and readings of as much of the history as the choice needs."""
    rows = np.flatnonzero(np.isfinite(recording.history).any(axis=1))
    rows = rows[-max(_MOST_CELLS // len(recording.sensors), _LEAST_ROUNDS) :]
    return recording.times[0][rows], recording.history[rows]


def even_devices(recording: Recording, share: float) -> Devices:
    """Devices with one deadband, which send this `share` of the history's readings."""
    (times, history), step = latest(recording), recording.step
    ones = np.ones(history.shape[1])
    devices = Devices(ones, ones * step * round(_HEARTBEATS / share))
    span, allowed = (
        float(np.nanmax(history) - np.nanmin(history)),
        share * np.isfinite(history).sum(),
    )

    def is_enough(width: float) -> bool:
        return bool(
            np.count_nonzero(devices.scaled(width).play(times, history).sent[1:]) <= allowed
        )

    if not span:
        return devices.scaled(recording.least_deadband)
    return devices.scaled(bracket(is_enough, 1e-5 * span, span)[1])


def shared_out(recording: Recording, even: Devices, share: float, is_timed: Any) -> Devices:
    """The devices with each one's own deadband and heartbeat, for about the same messages.

    One that takes no deadband, or `is_timed`, gets the interval at which it would have reported.
    """
    (times, history), step = latest(recording), recording.step
    seen = np.maximum(np.isfinite(history).sum(axis=0), 1)
    sent, errors = np.empty((2, len(_WIDTHS), len(seen)))
    least = recording.resolution * (even.predictor is None)
    even = even._replace(deadband=np.maximum(even.deadband, np.median(least)))
    is_coarse = even.deadband < _COARSE * least
    widths = np.where(is_coarse, _STEPS * least / even.deadband, _WIDTHS[:, None])
    for index, width in enumerate(widths):
        played = even.scaled(width).play(times, history)
        sent[index], errors[index] = played.sent.sum(axis=0), _left_over(played, history)
    errors /= even.deadband**2

    def weights(price: float) -> Floats:
        costs = errors + price * (sent + 1)
        found = np.exp(
            (1 - costs / costs.min(axis=0)) / np.where(is_coarse, _COARSE_TOLERANCE, _TOLERANCE)
        )
        return np.asarray(found / found.sum(axis=0))

    chosen = weights(
        bracket(lambda p: (weights(p) * sent).sum() <= share * seen.sum(), 1e-3, 1e3)[1]
    )
    logs = (np.log(widths) * chosen).sum(axis=0)
    deadband, (low, high), kit = even.deadband * np.exp(logs), recording.limits, recording.equipment
    intervals = (seen + 1 / share) / ((chosen * sent).sum(axis=0) + 1)
    heartbeat = (_HEARTBEATS * intervals).clip(_SHORTEST / share, _LONGEST / share)
    if even.predictor is None:  # a predictor reports each crossing of a limit by itself
        near = np.minimum(np.abs(history - low), np.abs(history - high)) < _NEAR * deadband
        deadband /= _NARROWEST ** np.minimum(near.sum(axis=0) / seen / _OFTEN, 1)
        name = recording.quantity.name
        is_timed |= kit.which(lambda one: one.commands and not one.takes("deadband", name))
    heartbeat = step * np.where(is_timed, intervals, heartbeat)
    return even._replace(deadband=np.where(is_timed, np.inf, deadband), heartbeat=heartbeat)


def _left_over(played: Played, history: Floats) -> Floats:
    """(n): the squared error, less what a center learns from the way that the last report went."""
    misses = np.nan_to_num(history - played.middle)
    reported = np.maximum.accumulate(played.sent * np.arange(len(history))[:, None])
    silent = ~played.sent & np.isfinite(history)
    ways, misses = np.sign(np.take_along_axis(misses, reported, axis=0)) * silent, misses * silent
    explained = (ways * misses).sum(axis=0) ** 2 / (np.abs(ways).sum(axis=0) + 1)
    return np.asarray((misses**2).sum(axis=0) - explained)


def in_steps(devices: Devices, recording: Recording) -> Devices:
    """With the settings that each device can hold, and within the bounds that advice must keep."""
    kit, quantity, step = recording.equipment, recording.quantity, recording.step
    # Each sensor rounds at its own point, so that the network's total can be any.
    dither, is_timed = (kit.owners * _GOLDEN + 0.5) % 1, np.isinf(devices.deadband)
    longest = max(LONGEST_INTERVAL, _LONGEST_ROUNDS * step * (1 if kit.is_advice else _REPLAYED))
    longests = np.where(np.isfinite(recording.limits).any(axis=0), WATCHED_SECONDS, longest)
    longests = np.where(longests < step, longests, longests // step * step)
    waits = np.maximum(np.floor(devices.heartbeat / step + dither), 1) * step
    heartbeat = np.minimum(waits, kit.heartbeat or longests)
    if kit.heartbeat:
        heartbeat[~is_timed] = kit.heartbeat
    least, widest = recording.resolution, _widest(recording)
    deadband = np.maximum(np.minimum(devices.deadband, widest), recording.least_deadband)
    if own := devices.predictor:
        return devices._replace(deadband=own.bands(deadband) * own.unit, heartbeat=heartbeat)
    unit = np.where(least > 0, least, 1)
    steps = np.minimum(
        np.rint(_digits(deadband, 3) / unit + _DITHER * (dither - 0.5)), widest // unit
    )
    deadband = np.where(least > 0, _digits(np.maximum(steps, 1) * unit, 6), _digits(deadband, 3))
    deadband = np.where(is_timed, np.inf, kit.held("deadband", deadband, quantity, deadband))
    pause = np.where(is_timed, np.nan, kit.least_interval)
    limits = zip(SIDES, recording.limits, strict=True)
    stock = [kit.held(side, limit, quantity, np.nan) for side, limit in limits]
    stock.append(kit.held("least_interval", kit.least_interval, quantity, pause))
    heartbeat = kit.held("heartbeat", heartbeat, quantity, heartbeat)
    return devices._replace(deadband=deadband, heartbeat=heartbeat, stock=np.array(stock))


def _widest(recording: Recording) -> Floats:
    """Each sensor's widest deadband."""
    (name, unit, *_), widest = recording.quantity, _MOST_DEVIATIONS * recording.spread
    most, own = _WIDEST.get(known_as(name), (np.inf, unit))
    if recording.equipment.is_advice and measure_of(unit or own) == measure_of(own):
        widest = np.minimum(widest, convert(most, own, unit or own, difference=True))
    return np.maximum(widest, recording.least_deadband) * (1 + 1e-9)


def _digits(values: Floats, count: int) -> Floats:
    return np.array([float(f"{value:.{count}g}") for value in values])


def scaled(fleet: Fleet, factor: float, recording: Recording) -> Fleet:
    """With all deadbands and intervals multiplied, as nearly as the devices allow."""
    parts, kit = recording.parts, recording.equipment
    fleet = {name: in_steps(fleet[name].scaled(factor), parts[name]) for name in fleet}
    if not kit.is_joint:
        return fleet
    # A device has one heartbeat, which is the shortest that its quantities need.
    beats = np.full(len(kit.owners), np.inf)
    for name, own in fleet.items():
        np.minimum.at(beats, kit.owners[parts[name].has], own.heartbeat[parts[name].has])
    beats = beats[kit.owners]
    return {
        name: own._replace(heartbeat=np.where(np.isinf(beats), own.heartbeat, beats))
        for name, own in fleet.items()
    }


def without(fleet: Fleet, rule: str) -> Fleet:
    """The same devices with no "deadband", or with no "heartbeat"."""
    never = np.full(len(next(iter(fleet.values())).deadband), np.inf)
    change: Any = {rule: never, "stock": None} | ({"predictor": None} if rule == "deadband" else {})
    return {name: own._replace(**change) for name, own in fleet.items()}
