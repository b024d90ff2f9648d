"""The air between the devices and the base station: fading, pilots, collisions and ACKs."""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Complexes, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel, linked
from motewise.network.receiver import Medium, lone_channels, receive
from motewise.streams import branch, next_complex_normal, next_uniform

_FADING_ROOT, _FADING, _PACKET_ROOT, _PACKET, _ACK_ROOT, _ACK = range(6)
_LASTING_ROOT, _LASTING, _DELAY_ROOT, _DELAY, _LINK = range(6, 11)
AIR_STREAMS = 11


class Rules(NamedTuple):
    """The constants of the air. The defaults are the paper's."""

    packet_loss: float = 0.0
    ack_loss: float = 0.0
    shared_ack: bool = True
    fading_lasts: int = 1  # alarms
    broadcast_gain: float = 1.0  # of the amplitude
    broadcast_limit: float = math.inf  # of the power, in units of a device's
    detection_slots: float = 0.0
    broadcast_floor: float = 0.0  # energy, in units of the gateway's noise


class Air(NamedTuple):
    """The radio's constants, and one alarm's working arrays. Row k is the k-th woken device."""

    channels: int
    rules: Rules
    amplitudes: Floats  # (devices,): root of each link's mean SNR
    streams: Streams
    stray: Floats  # (channels,): the SNR of other packets that meet the pilots
    uplink: Complexes  # (channels,): the paper's s
    contexts: Complexes  # (devices, channels): the paper's s_v
    pilots: Ints  # (devices,)
    patterns: Ints  # (devices,)
    delays: Ints  # (devices,): the slot in which each notices the alarm
    heard: Ints  # (devices,): the channels on which its own packet arrived in the latest slot
    arrived: Bools  # (devices,): its own packet has arrived in some slot
    acked: Bools  # (devices,): heard an ACK in the latest slot
    waiting: Bools  # (devices,): has heard none yet


def new_air(link_snr: Floats, channels: int, streams: Streams, rules: Rules) -> Air:
    """The air of one run, which draws from `AIR_STREAMS` streams."""
    devices = len(link_snr)
    return Air(
        channels,
        rules,
        np.sqrt(link_snr),
        streams,
        np.zeros(channels),
        np.zeros(channels, np.complex128),
        np.zeros((devices, channels), np.complex128),
        *np.zeros((4, devices), np.int64),
        *np.zeros((3, devices), np.bool_),
    )


@linked
def begin_alarm(air: Air, number: int, woken: int) -> None:
    """Make `woken` devices wait, and turn to the fading and faults of alarm `number`."""
    for root in (_FADING_ROOT, _PACKET_ROOT, _ACK_ROOT):
        branch(air.streams, root + 1, root, number)
    if air.rules.fading_lasts > 1:
        branch(air.streams, _LASTING, _LASTING_ROOT, number // air.rules.fading_lasts)
    for rank in range(woken):
        air.waiting[rank], air.arrived[rank] = True, False
    if air.rules.detection_slots > 0:
        branch(air.streams, _DELAY, _DELAY_ROOT, number)
        phase, first = next_uniform(air.streams, _DELAY), 2**62
        for rank in range(woken):
            delay = air.rules.detection_slots * next_uniform(air.streams, _DELAY)
            air.delays[rank] = int(phase + delay)
            first = min(first, air.delays[rank])
        for rank in range(woken):
            air.delays[rank] -= first


@linked
def exchange_pilots(air: Air, woken: Ints) -> None:
    """Turn `air.pilots` into `air.contexts`, with one fading c up and down.

    Equations 10 and 11: s = sum of c_v pilot_v + noise, and s_v = c_v x + noise. The paper
    broadcasts x = s; here x is s times a gain, clipped to the power limit, and 0 below the floor.
    """
    rules = air.rules
    for channel in range(air.channels):
        received = math.sqrt(1 + air.stray[channel]) * next_complex_normal(air.streams, _FADING)
        for rank in range(len(woken)):
            stream = _FADING
            if rules.fading_lasts > 1:
                stream = _LINK
                branch(air.streams, _LINK, _LASTING, woken[rank] * air.channels + channel)
            link = air.amplitudes[woken[rank]] * next_complex_normal(air.streams, stream)
            air.contexts[rank, channel] = link
            received += link * (air.pilots[rank] >> channel & 1)
        air.uplink[channel] = received
        sent = rules.broadcast_gain * received
        power = sent.real * sent.real + sent.imag * sent.imag
        if power < rules.broadcast_floor * rules.broadcast_gain * rules.broadcast_gain:
            sent = 0j
        elif power > rules.broadcast_limit:
            sent *= math.sqrt(rules.broadcast_limit / power)
        for rank in range(len(woken)):
            noise = next_complex_normal(air.streams, _FADING)
            air.contexts[rank, channel] = air.contexts[rank, channel] * sent + noise


@jitable
def resolve_slot(air: Air, medium: Medium | None, senders: Ints, count: int) -> int:
    """The channels on which an alarm gets through. Sets `air.heard`, `arrived` and `acked`.

    The first `count` of `senders` are the woken ones, and the rest are other traffic. Without a
    medium it is the papers' channel (equation 7). A lost packet still collides.
    """
    if medium is not None:
        receive(medium, senders, air.patterns, air.streams, _PACKET, air.heard)
    return _acknowledge(air, len(senders), count, medium is None)


@linked
def _acknowledge(air: Air, senders: int, count: int, by_shortcut: bool) -> int:
    rules, received, clear = air.rules, 0, 0
    if by_shortcut:
        clear = lone_channels(air.patterns, senders)
        if rules.packet_loss > 0:
            for channel in range(air.channels):
                if next_uniform(air.streams, _PACKET) < rules.packet_loss:
                    clear &= ~(1 << channel)
        received = clear
        for rank in range(count, senders):
            air.heard[rank] = air.patterns[rank] & clear
            received &= ~air.patterns[rank]
    else:
        for rank in range(count):
            received |= air.heard[rank]
    for rank in range(count):
        heard = air.heard[rank] = air.patterns[rank] & clear if by_shortcut else air.heard[rank]
        air.arrived[rank] |= heard != 0
        air.acked[rank] = (received if rules.shared_ack else heard) != 0
    if rules.ack_loss > 0:
        for rank in range(count):
            air.acked[rank] &= next_uniform(air.streams, _ACK) >= rules.ack_loss
    return received


@kernel(allocates=False)
def count_channels(mask: int) -> int:
    """The number of channels in a pattern or pilot."""
    count = 0
    while mask:  # LLVM turns this into one instruction
        mask, count = mask & (mask - 1), count + 1
    return count
