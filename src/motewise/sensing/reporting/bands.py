"""Each sensor's deadband and heartbeat for one quantity, chosen on its history.

A wider band saves messages and costs error. The total squared error is least, for a number of
messages, when every sensor minimises

    squared error + price * messages

at one price. Both terms are measured by running the devices on the history at many widths.
"""

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.files.gateways.zigbee2mqtt import LONGEST_INTERVAL
from motewise.sensing.fusion.send_on_delta.devices import Devices, Played
from motewise.sensing.limits.table import limits_of
from motewise.sensing.replay.deadband import bracket
from motewise.sensing.replay.recording import Recording

_MOST_CELLS, _LEAST_ROUNDS = 200_000, 300
_WIDTHS = np.geomspace(0.2, 5, 15)
"""What is tried, as multiples of the one width that would meet the budget."""

_TOLERANCE = 0.035
"""Widths whose costs are within about this share of the least are averaged."""

_LUCK = 0.1
"""The variance that chance gives the log of a chosen width, times the sensor's reports."""

_HEARTBEATS, _SHORTEST, _LONGEST = 10, 6, 14
"""A heartbeat is this many of the sensor's mean intervals, and within these of the network's."""

_BEARABLE, _WATCHED_SECONDS = 5, 7200
"""Heartbeats may take one message in so many. With a limit, a sensor gets one this often."""

_NEAR, _OFTEN, _NARROWEST = 3.0, 0.1, 3.0
"""A sensor that is within so many bands of a limit so often gets a band so many times narrower."""

_COARSE = 30
"""A band of fewer steps of the sensor's resolution is put halfway between two of them."""

_GOLDEN = (5**0.5 - 1) / 2


def latest(recording: Recording) -> tuple[Floats, Floats]:
    """The times and readings of as much of the history as the choice needs."""
    rows = np.flatnonzero(np.isfinite(recording.history).any(axis=1))
    rows = rows[-max(_MOST_CELLS // len(recording.sensors), _LEAST_ROUNDS) :]
    return recording.times[0][rows], recording.history[rows]


def even_devices(recording: Recording, share: float, heartbeat: float | None) -> Devices:
    """Devices with one deadband, which send this `share` of the history's readings."""
    (times, history), step = latest(recording), recording.step
    ones = np.ones(history.shape[1])
    devices = Devices(ones, ones * (heartbeat or step * round(_HEARTBEATS / share)))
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


def shared_out(recording: Recording, even: Devices, share: float, keep_heartbeat: bool) -> Devices:
    """The devices with each one's own deadband and heartbeat, for about the same messages."""
    (times, history), step = latest(recording), recording.step
    seen = np.maximum(np.isfinite(history).sum(axis=0), 1)
    sent, errors = np.empty((2, len(_WIDTHS), len(seen)))
    for index, width in enumerate(_WIDTHS):
        played = even.scaled(width).play(times, history)
        sent[index], errors[index] = played.sent.sum(axis=0), _left_over(played, history)
    errors /= even.deadband**2

    def weights(price: float) -> Floats:
        costs = errors + price * (sent + 1)
        found = np.exp((1 - costs / costs.min(axis=0)) / _TOLERANCE)
        return np.asarray(found / found.sum(axis=0))

    chosen = weights(
        bracket(lambda p: (weights(p) * sent).sum() <= share * seen.sum(), 1e-3, 1e3)[1]
    )
    logs = np.log(_WIDTHS) @ chosen
    luck = _LUCK / (share * seen)
    real = max(logs.var() - np.median(luck), 0)
    logs += (logs.mean() - logs) * luck / (luck + real)
    deadband, heartbeat = even.deadband * np.exp(logs), even.heartbeat
    low, high = limits_of(recording.sensors, recording.quantity.name)
    if not keep_heartbeat:
        intervals = seen / np.maximum((chosen * sent).sum(axis=0), 1)
        heartbeat = step * _heartbeats(intervals, np.isfinite(low) | np.isfinite(high), share, step)
    if even.predictor is None:  # a predictor reports each crossing of a limit by itself
        near = np.minimum(np.abs(history - low), np.abs(history - high)) < _NEAR * deadband
        deadband /= _NARROWEST ** np.minimum(near.sum(axis=0) / seen / _OFTEN, 1)
    return Devices(deadband, heartbeat, even.predictor)


def _left_over(played: Played, history: Floats) -> Floats:
    """(n): the squared error, less what a center learns from the way that the last report went."""
    misses = np.nan_to_num(history - played.middle)
    reported = np.maximum.accumulate(played.sent * np.arange(len(history))[:, None])
    silent = ~played.sent & np.isfinite(history)
    ways, misses = np.sign(np.take_along_axis(misses, reported, axis=0)) * silent, misses * silent
    explained = (ways * misses).sum(axis=0) ** 2 / (np.abs(ways).sum(axis=0) + 1)
    return np.asarray((misses**2).sum(axis=0) - explained)


def _heartbeats(intervals: Floats, watched: Bools, share: float, step: float) -> Floats:
    """In rounds. Shorter for sensors with limits and for Zigbee, as far as the budget bears."""
    rounds = np.rint((_HEARTBEATS * intervals).clip(_SHORTEST / share, _LONGEST / share))
    if (most := LONGEST_INTERVAL // step) * share >= _BEARABLE:
        rounds = np.minimum(rounds, most)
    soon = np.ceil(max(_WATCHED_SECONDS / step, _BEARABLE, _BEARABLE * watched.mean() / share))
    return np.asarray(np.where(watched, np.minimum(rounds, soon), rounds))


def in_steps(devices: Devices, recording: Recording) -> Devices:
    """With deadbands that a device can hold, and that no rounding of a reading can tip."""
    deadband, least = np.maximum(devices.deadband, recording.least_deadband), recording.resolution
    if own := devices.predictor:
        return devices._replace(deadband=own.bands(deadband) * own.unit)
    # Each sensor rounds at its own point, so that the network's total can be any.
    steps = np.divide(deadband, least, out=np.full(len(least), np.inf), where=least > 0)
    whole = np.floor(np.minimum(steps, _COARSE) + np.arange(len(least)) * _GOLDEN % 1 - 0.5)
    coarse = [float(f"{width:.6g}") for width in (np.maximum(whole, 0) + 0.5) * least]
    fine = [float(f"{width:.3g}") for width in deadband]
    return devices._replace(deadband=np.where(steps < _COARSE, coarse, fine))
