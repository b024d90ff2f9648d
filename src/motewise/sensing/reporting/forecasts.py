"""Fitting the predictor that devices run: a cycle, and a network that picks the slopes."""

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats
from motewise.readings.rounds import MEAN_MONTH
from motewise.readings.times import DAY
from motewise.sensing.fusion.perceptron import train, trust
from motewise.sensing.fusion.seasons import waves
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.fusion.send_on_delta.predictor import (
    GAIN,
    HALVING_AGE,
    KNOTS,
    LARGEST_KNOT,
    LARGEST_VALUE,
    LARGEST_WEIGHT,
    MEANS,
    ONE,
    PATHS,
    SIGNED,
    WEIGHT_ONE,
    Predictor,
)
from motewise.sensing.replay.recording import Recording
from motewise.sensing.reporting.bands import latest

_HARMONICS, _LONGEST_PERIOD, _MOST_PERIODS = 5, 300_000, 90
_COUNTS = 128
"""The least number of counts in the usual deadband."""

_HIDDEN, _STEPS, _BATCH, _DECAY = 12, (400, 2400), 768, 0.1
_HORIZON, _SAMPLES, _HALF_TRUSTED = 12, 30_000, 700
_WIDTHS = np.exp([-0.5, 0, 0.5])
"""The network is trained at these multiples of the deadband, since that may be changed."""

_UNSENT = 0.2
"""How often a round without a report is trained on, beside one with."""

_REWARD, _SOFTNESS = 0.7, 0.25
"""What a silent round is worth, in squared deadbands, and the blur on the edge of the band."""

_FIRST_GUESS = 0.75


def with_predictor(recording: Recording, plain: Devices, share: float) -> Devices:
    """Devices that run a predictor fitted to the history, and send about `share` of it."""
    (times, history), step = latest(recording), recording.step
    band = _FIRST_GUESS * float(plain.deadband[0])
    largest = 4 * float(np.nanmax(np.abs(history)))
    power = max(
        np.floor(np.log10(band / _COUNTS)), np.ceil(np.log10(largest / LARGEST_VALUE + 1e-99))
    )
    limits = recording.limits.T
    blank = np.zeros((MEANS + 1, _HIDDEN)), np.zeros((_HIDDEN + MEANS + 1, 4))
    cycle = np.zeros((history.shape[1], KNOTS))
    own = Predictor(
        float(10.0**power), step, float(times[-1] % step), _period(step), cycle, limits, *blank
    )
    cycle = np.rint(_cycle(own, times, history, band) / own.unit)
    own = own._replace(cycle=cycle.clip(-LARGEST_KNOT, LARGEST_KNOT), limits=own.counts(limits))
    devices = plain._replace(predictor=own)
    sent = devices.play(times, history).sent
    devices = devices.scaled(_FIRST_GUESS)
    for steps in _STEPS:
        devices = devices._replace(predictor=_trained(devices, times, history, sent, steps))
        sent = devices.play(times, history).sent
        devices = devices.scaled(np.clip(sent.sum() / np.isfinite(history).sum() / share, 0.3, 2))
    return devices


def _period(step: float) -> int:
    """The rounds in a day, or in a year if a day has too few; 1 if they make no whole number."""
    for seconds, tolerance in ((DAY, 1e-5), (12 * MEAN_MONTH, 0.005)):
        rounds = round(seconds / step)
        if rounds > 2:
            is_whole = np.isclose(rounds * step, seconds, tolerance)
            return rounds if is_whole and rounds < _LONGEST_PERIOD else 1
    return 1


def _cycle(own: Predictor, times: Floats, history: Floats, band: float) -> Floats:
    """(n, knots). Each harmonic is shrunk by how much it differs between periods."""
    harmonics = np.array([k for k in range(1, _HARMONICS + 1) if own.period > 2.2 * k])
    periods = min((len(times) - 1) // own.period, _MOST_PERIODS)
    if periods < 2 or not len(harmonics):
        return own.cycle
    rows, turn = slice(-periods * own.period, None), 2 * np.pi * harmonics / own.period
    steps = np.nan_to_num(np.diff(history, axis=0)).clip(-3 * band, 3 * band)[rows]
    phases = np.exp(-1j * np.outer(own.rounds(times[rows]) % own.period, turn))
    each = (
        phases.reshape(periods, own.period, -1).mT
        @ steps.reshape(periods, own.period, -1)
        * 2
        / own.period
    )

    def shrunk(found: Array) -> Array:
        mean, chance = found.mean(axis=0), found.var(axis=0, ddof=1).mean(axis=1) / periods
        trust = 1 - chance / ((np.abs(mean) ** 2).mean(axis=1) + 1e-300)
        return np.asarray(mean * np.maximum(trust, 0)[:, None])

    common = each.mean(axis=2, keepdims=True)
    levels = (shrunk(common) + shrunk(each - common)) / (1 - np.exp(-1j * turn))[:, None]
    design = waves(np.arange(KNOTS) * own.period / KNOTS, turn)[:, 1:]
    return np.asarray(design @ np.vstack([levels.real, -levels.imag])).T


def _trained(
    devices: Devices, times: Floats, history: Floats, sent: Bools, steps: int
) -> Predictor:
    """The network that keeps the devices silent longest, with the least error meanwhile.

    With e_h the forecast's error h rounds after a report, in deadbands, it minimises

        sum_h S_h * (e_h^2 - reward),    S_h = prod_{j <= h} sigmoid((edge_j - |e_j|) / softness)

    where S_h is a smooth form of "the device is still silent".
    """
    own, horizon = devices.predictor, min(_HORIZON, len(history) // 2)
    assert own is not None
    random = np.random.default_rng(0)
    chances = (np.isfinite(history) * (sent + _UNSENT))[:-horizon].ravel()
    cycle, parts = own.cycle_at(own.rounds(times)[:, None]) * own.unit, []
    for width in _WIDTHS:
        drawn = random.choice(len(chances), _SAMPLES, p=chances / chances.sum())
        row, sensor = np.divmod(drawn[:, None], history.shape[1])
        means = devices.scaled(width).play(times, history, notes=True).means
        assert means is not None
        ahead, band = row + np.arange(1, horizon + 1), width * devices.deadband[sensor]
        noted = means[row[:, 0], sensor[:, 0]] / ONE
        moves, usual = ((one[ahead, sensor] - one[row, sensor]) / band for one in (history, cycle))
        parts.append([noted, np.full(row.shape, 0.5), moves, usual * noted[:, GAIN, None]])
    samples = random.permutation(np.block(parts)).astype(np.float32)
    # Every other sample is turned upside down, and the last input says which.
    samples[::2, :SIGNED] *= -1
    samples[::2, MEANS:] *= -1
    inputs, moves, usual = np.split(np.nan_to_num(samples, nan=99), [MEANS + 1, -horizon], axis=1)
    paths = (PATHS[1 : horizon + 1] / WEIGHT_ONE).astype(np.float32)
    edges = HALVING_AGE / (HALVING_AGE + np.arange(1, horizon + 1, dtype=np.float32))
    onward = np.tri(horizon, dtype=np.float32)

    def slope(found: Array, rows: slice) -> Array:
        errors = found[:, :3] @ paths.T + found[:, 3:] * usual[rows] - moves[rows]
        stays = 0.5 + 0.5 * np.tanh((edges - np.abs(errors)) / (2 * _SOFTNESS))
        silent = stays.cumprod(axis=1)
        at_stake = (silent * (errors**2 - _REWARD)) @ onward
        back = 2 * silent * errors - at_stake * (1 - stays) * np.sign(errors) / _SOFTNESS
        return np.column_stack([back @ paths, (back * usual[rows]).sum(axis=1)])

    def whole(layer: Array) -> Floats:
        upright = np.vstack([layer[:-2], layer[-1] + 0.5 * layer[-2]]).astype(float)
        return np.asarray(np.rint(WEIGHT_ONE * upright).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT))

    hidden, output = train(inputs, (_HIDDEN, 4), slope, steps, _BATCH, _DECAY)
    return own._replace(hidden=whole(hidden), output=whole(output * trust(history, _HALF_TRUSTED)))
