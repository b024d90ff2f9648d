"""The air between the devices and the base station: fading, pilots, collisions and ACKs."""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Complexes, Floats, Ints, Streams
from motewise._runtime.compiling import kernel
from motewise.network.receiver import lone_channels
from motewise.streams import branch, next_complex_normal, next_uniform

PAPER_SNR_DB = 60.0
FARTHEST_SNR_DB = 22.0
_FADING_ROOT, _FADING, _PACKET_ROOT, _PACKET, _ACK_ROOT, _ACK = range(6)
AIR_STREAMS = 6


class Air(NamedTuple):
    """The radio's constants, and one alarm's working arrays. Row k is the k-th woken device."""

    channels: int
    packet_loss: float
    ack_loss: float
    amplitudes: Floats  # (devices,): root of each link's mean SNR
    streams: Streams
    stray: Floats  # (channels,): the SNR of other packets that meet the pilots
    uplink: Complexes  # (channels,): the paper's s
    contexts: Complexes  # (devices, channels): the paper's s_v
    pilots: Ints  # (devices,)
    patterns: Ints  # (devices,)
    acked: Bools  # (devices,): heard an ACK in the latest slot
    waiting: Bools  # (devices,): has heard none yet


def new_air(
    link_snr: Floats, channels: int, streams: Streams, packet_loss: float, ack_loss: float
) -> Air:
    """The air of one run, which draws from `AIR_STREAMS` streams."""
    devices = len(link_snr)
    return Air(
        channels,
        float(packet_loss),
        float(ack_loss),
        np.sqrt(link_snr),
        streams,
        np.zeros(channels),
        np.zeros(channels, np.complex128),
        np.zeros((devices, channels), np.complex128),
        np.zeros(devices, np.int64),
        np.zeros(devices, np.int64),
        np.zeros(devices, np.bool_),
        np.zeros(devices, np.bool_),
    )


def path_loss_db(offsets: Floats, exponent: float, least_distance: float) -> Floats:
    """The loss beyond the first metre, over links whose ends are `offsets` (..., 2) apart."""
    distances = np.maximum(np.linalg.norm(offsets, axis=-1), least_distance)
    return np.asarray(10 * exponent * np.log10(distances))


@kernel(allocates=False, forceinline=True)
def begin_alarm(air: Air, number: int, woken: int) -> None:
    """Make `woken` devices wait, and turn to the fading and faults of alarm `number`."""
    for root in (_FADING_ROOT, _PACKET_ROOT, _ACK_ROOT):
        branch(air.streams, root + 1, root, number)
    for rank in range(woken):
        air.waiting[rank] = True


@kernel(allocates=False)
def exchange_pilots(air: Air, woken: Ints) -> None:
    """Equations 10 and 11: turn `air.pilots` into `air.contexts`, with one fading up and down."""
    for channel in range(air.channels):
        received = math.sqrt(1 + air.stray[channel]) * next_complex_normal(air.streams, _FADING)
        for rank in range(len(woken)):
            link = air.amplitudes[woken[rank]] * next_complex_normal(air.streams, _FADING)
            air.contexts[rank, channel] = link
            received += link * (air.pilots[rank] >> channel & 1)
        air.uplink[channel] = received
        for rank in range(len(woken)):
            noise = next_complex_normal(air.streams, _FADING)
            air.contexts[rank, channel] = air.contexts[rank, channel] * received + noise


@kernel(allocates=False, forceinline=True)
def resolve_slot(air: Air, woken: int, busy: int) -> int:
    """Equation 7, with faults: the channels on which `air.patterns` get through.

    Other traffic spoils the channels in `busy`. A lost packet still collides. Sets `air.acked`.
    """
    received = lone_channels(air.patterns, woken, busy)
    if air.packet_loss > 0:
        for channel in range(air.channels):
            if next_uniform(air.streams, _PACKET) < air.packet_loss:
                received &= ~(1 << channel)
    for rank in range(woken):
        air.acked[rank] = received != 0
    if air.ack_loss > 0:
        for rank in range(woken):
            air.acked[rank] &= next_uniform(air.streams, _ACK) >= air.ack_loss
    return received


@kernel(allocates=False, forceinline=True)
def count_channels(mask: int) -> int:
    """The number of channels in a pattern or pilot of up to 16."""
    mask -= mask >> 1 & 0x5555
    mask = (mask & 0x3333) + (mask >> 2 & 0x3333)
    mask = (mask + (mask >> 4)) & 0x0F0F
    return (mask + (mask >> 8)) & 0x1F
