"""What a gateway knows during one round, and the base learner's step.

The episode loop, the online poller and the Gymnasium environment all run on these kernels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise.streams import next_below

PAPER_FEATURES, RICH_FEATURES = 4, 7
DRAWS, SHUFFLE = 0, 1
"""The gateway's two random streams: the sampler's own, and the order of unpolled sensors."""

_LANES = 32  # polled sensors are padded to whole vectors, so that no loop has a scalar tail
_TINY = 1e-36
_STATE = np.dtype(
    [(name, np.int64) for name in ("step", "polled", "reachable", "spent", "stored_step")]
    + [(name, np.float64) for name in ("level", "loss", "importance", "rho", "correction")]
)


class Rule(NamedTuple):
    """The base learner's constants. With `centred`, it fits readings less the polled mean."""

    steps: int
    budget: int
    step_size: float
    step_decay: float
    sparsity: float
    unbiased: bool
    centred: bool


class Aggregator(NamedTuple):
    """All that a sampler may see, for n sensors and K basis functions. Samplers only read it.

    - `basis` (n, K) is Phi, and `weights` (K) is the current w.
    - `order` (n) lists the `polled` sensors that answered, then in random order those that can
      still be polled, up to `state[0]["reachable"]`, then the rest. `place` (n) is its inverse.
    - `readings` (n) is NaN for a sensor that has not answered a poll.
    - `residuals[:polled]` and `importance[:polled]` hold Phi_i w - y_i and |grad L_i| / 2 for
      `order[:polled]`.
    - `features` holds F1 to F4, then t / T, |O| / n and log L_O.
    - `streams` is for `motewise.streams.next_uniform(gateway.streams, 0)` and its kin.
    """

    rule: Rule
    basis: Array
    norms: Array
    weights: Array
    order: Ints
    place: Ints
    readings: Floats
    residuals: Array
    importance: Array
    features: Array
    streams: Streams
    state: Array
    columns: Array
    """The basis at the polled sensors, transposed; then their centred readings and their norms."""


def new_gateway(basis: Array, rule: Rule) -> Aggregator:
    """A gateway for a float32 basis matrix. Call `open_round` before any step."""
    sensors, centres = basis.shape
    room = -(-sensors // _LANES) * _LANES
    return Aggregator(
        rule=rule,
        basis=basis,
        norms=np.sqrt(np.einsum("ik,ik->i", basis, basis)),
        weights=np.zeros(centres, np.float32),
        order=np.arange(sensors, dtype=np.int64),
        place=np.arange(sensors, dtype=np.int64),
        readings=np.full(sensors, np.nan),
        residuals=np.zeros(room, np.float32),
        importance=np.zeros(room, np.float32),
        features=np.zeros(RICH_FEATURES, np.float32),
        streams=np.zeros(2, np.uint64),
        state=np.zeros(1, _STATE),
        # One spare vector a row keeps rows from sharing cache sets when `room` is a power of two.
        columns=np.zeros((centres + 2, room + _LANES // 2), np.float32),
    )


@jitable
def shrink(value: float, threshold: float) -> float:
    """sign(value) max(|value| - threshold, 0), which is the proximal map of the L1 norm."""
    inside = value if value > -threshold else -threshold
    return value - (inside if inside < threshold else threshold)


@jitable
def step_size_at(rule: Rule, step: int) -> float:
    """eta_t = eta / (1 + t / step_decay)."""
    return rule.step_size / (1.0 + step / rule.step_decay)


@jitable
def _move(order: Ints, place: Ints, sensor: int, slot: int) -> None:
    other = order[slot]
    order[place[sensor]], place[other] = other, place[sensor]
    order[slot], place[sensor] = sensor, slot


@kernel(allocates=False)
def open_round(gateway: Aggregator, available: Bools) -> None:
    """Forget the last round, and shuffle the sensors that can be polled in this one."""
    state, order, place = gateway.state[0], gateway.order, gateway.place
    for sensor in range(len(order)):
        order[sensor] = place[sensor] = sensor
        gateway.readings[sensor] = math.nan
    reachable = 0
    for sensor in range(len(order)):
        if available[sensor]:
            _move(order, place, sensor, reachable)
            _move(order, place, sensor, next_below(gateway.streams, SHUFFLE, reachable + 1))
            reachable += 1
    for centre in range(len(gateway.weights)):
        gateway.weights[centre] = 0.0
    for feature in range(RICH_FEATURES):
        gateway.features[feature] = 0.0
    state["reachable"] = reachable if gateway.rule.budget else 0
    state["step"] = state["polled"] = state["spent"] = 0
    state["stored_step"] = -1
    state["level"] = state["loss"] = state["importance"] = 0.0
    state["rho"], state["correction"] = math.nan, 1.0


@kernel(allocates=False, forceinline=False)
def _settle(
    columns: Array, weights: Array, residuals: Array, importance: Array, state: Any
) -> None:
    """Recompute the polled sensors' residuals r_i = Phi_i w - y_i, and what follows from them.

    The importance of sensor i is |r_i| |Phi_i|, and the loss L_O is the mean of r_i^2.
    """
    centres, polled = len(weights), state["polled"]
    padded = -(-polled // _LANES) * _LANES
    for slot in range(padded):
        residuals[slot] = -columns[centres, slot]
    # Eight centres a pass, so that the residuals are loaded and stored an eighth as often.
    for block in range(centres // 8):
        first = 8 * block
        w0, w1, w2, w3 = weights[first], weights[first + 1], weights[first + 2], weights[first + 3]
        w4, w5 = weights[first + 4], weights[first + 5]
        w6, w7 = weights[first + 6], weights[first + 7]
        for slot in range(padded):
            residuals[slot] += (
                (w0 * columns[first, slot] + w1 * columns[first + 1, slot])
                + (w2 * columns[first + 2, slot] + w3 * columns[first + 3, slot])
                + (w4 * columns[first + 4, slot] + w5 * columns[first + 5, slot])
                + (w6 * columns[first + 6, slot] + w7 * columns[first + 7, slot])
            )
    for centre in range(centres - centres % 8, centres):
        weight = weights[centre]
        for slot in range(padded):
            residuals[slot] += weight * columns[centre, slot]
    for slot in range(polled, padded):
        residuals[slot] = 0.0
    for slot in range(padded):
        importance[slot] = abs(residuals[slot]) * columns[centres + 1, slot]
    # Four terms at a time, since each addition waits for the one before.
    squares = total = np.float32(0.0)
    for group in range(padded // 4):
        a, b, c, d = 4 * group, 4 * group + 1, 4 * group + 2, 4 * group + 3
        squares += (residuals[a] ** 2 + residuals[b] ** 2) + (residuals[c] ** 2 + residuals[d] ** 2)
        total += (importance[a] + importance[b]) + (importance[c] + importance[d])
    state["loss"], state["importance"] = float(squares) / polled, total


@kernel(allocates=False)
def _receive(gateway: Aggregator, sensor: int, reading: float, is_last: bool) -> None:
    """Spend a poll on a sensor that can be polled. NaN is no answer: it is not asked again.

    In a burst of polls, only the last centres the earlier readings anew.
    """
    state, columns, centres = gateway.state[0], gateway.columns, len(gateway.weights)
    state["spent"] += 1
    if math.isfinite(reading):
        slot = state["polled"]
        _move(gateway.order, gateway.place, sensor, slot)
        gateway.readings[sensor] = reading
        state["polled"], state["stored_step"] = slot + 1, state["step"]
        for centre in range(centres):
            columns[centre, slot] = gateway.basis[sensor, centre]
        columns[centres + 1, slot] = gateway.norms[sensor]
        if gateway.rule.centred:
            state["level"] += (reading - state["level"]) / (slot + 1)
        for moved in range(0 if gateway.rule.centred and is_last else slot, slot + 1):
            columns[centres, moved] = gateway.readings[gateway.order[moved]] - state["level"]
    else:
        state["reachable"] -= 1
        _move(gateway.order, gateway.place, sensor, state["reachable"])
    if state["spent"] >= gateway.rule.budget:
        state["reachable"] = state["polled"]


@jitable
def needs_poll(gateway: Aggregator, sensor: int) -> bool:
    """Whether a draw of this sensor sends a poll, as it has not been polled and can be."""
    state = gateway.state[0]
    return bool(state["polled"] <= gateway.place[sensor] < state["reachable"])


@kernel(allocates=False, forceinline=False)
def take_step(gateway: Aggregator, sensor: int, reading: float, descends: bool) -> None:
    """One proximal step on a drawn sensor i: w <- shrink(w - 2 eta r_i Phi_i, eta gamma).

    Its `reading` reaches the gateway only if the draw is a poll. Without any, the step is lost.
    An oracle first reads every sensor in turn with `descends` false, which takes no step.
    """
    state, rule, weights = gateway.state[0], gateway.rule, gateway.weights
    if needs_poll(gateway, sensor):
        is_last = descends or state["polled"] + 1 == state["reachable"]
        _receive(gateway, sensor, reading, is_last)
        if is_last and math.isfinite(reading):
            _settle(gateway.columns, weights, gateway.residuals, gateway.importance, state)
    if not descends:
        return
    slot, polled, step = gateway.place[sensor], state["polled"], state["step"]
    state["step"] = step + 1
    if slot >= polled:
        return
    before, loss_before = gateway.residuals[slot], state["loss"]
    step_size = step_size_at(rule, step)
    gain = 2.0 * step_size * (state["correction"] if rule.unbiased else 1.0)
    # No step may raise its own sample's loss. Unbiased steps, which can be huge, stop at zero.
    most = (1.0 if rule.unbiased else 2.0) / (gateway.norms[sensor] ** 2 + _TINY)
    pull = np.float32(before * min(gain, most))
    threshold = np.float32(step_size * rule.sparsity)
    for centre in range(len(weights)):
        moved = weights[centre] - pull * gateway.basis[sensor, centre]
        weights[centre] = shrink(moved, threshold)  # type: ignore[arg-type]
    _settle(gateway.columns, weights, gateway.residuals, gateway.importance, state)
    loss, features = state["loss"], gateway.features
    features[0] = state["stored_step"] != step
    features[1] = math.log(np.float32(1.0 + before**2 / (loss_before + _TINY)))
    features[2] = math.log(np.float32(1.0 + gateway.residuals[slot] ** 2 / (loss + _TINY)))
    features[3] = min(1.0, (loss - loss_before) / (loss_before + _TINY))
    features[4] = (step + 1) / rule.steps
    features[5] = polled / len(gateway.order)
    features[6] = math.log(np.float32(loss + 1e-6))
