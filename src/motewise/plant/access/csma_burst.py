"""Unslotted CSMA/CA of IEEE 802.15.4 at 2.4 GHz, event by event, on one channel.

A device waits a random number of backoff periods below 2^BE, and assesses the channel. If that is
busy, BE grows by one up to macMaxBE, and after macMaxCSMABackoffs more of those the frame is lost.
If it is clear, the device turns its radio round and sends. Without an ACK it starts over, up to
macMaxFrameRetries times.

A gateway locks on to a frame's start and hears no other until that ends, unless a stronger one
starts soon enough. A user's own receiver is instead asked about each frame as it ends, beside all
that overlap it. A gateway is deaf while it sends an ACK. Times are in nanoseconds.
"""

import math
from typing import NamedTuple

from motewise._runtime.arrays import Array, Floats, Ints, Streams
from motewise._runtime.compiling import jitable
from motewise.network.receiver import Medium, Receiver, faded_power, survives
from motewise.streams import branch, next_below, next_uniform

SYMBOL = 16_000
BYTE, PHY_HEADER_BYTES = 2 * SYMBOL, 6
BACKOFF_PERIOD, ASSESSMENT, TURNAROUND, ACK_WAIT = 20 * SYMBOL, 8 * SYMBOL, 12 * SYMBOL, 54 * SYMBOL
ACK = (PHY_HEADER_BYTES + 5) * BYTE
RANK_BITS = 16
"""An event is its time, shifted by this, with its sender's rank in the burst below."""
_PREAMBLE = 5 * BYTE
_PREAMBLE_GAIN = 2.25  # a preamble is found 3.5 dB below where its frame would survive
_ASSESSING, _SENDING, _AWAITING_ACK = range(3)
_UNNOTICED, _LOST, _RECEIVED = range(3)
_ROOT, _DRAWS = 0, 1
_DONE = 2**62


class Mac(NamedTuple):
    """The settings, and the receiver's."""

    min_be: int
    max_be: int
    backoffs: int
    retries: int
    frame: int  # ns on the air
    band: int
    busy: float  # mW
    ratio: float
    sensitivity: float  # mW
    capture: int  # ns
    ack_loss: float


class Contenders(NamedTuple):
    """Bursts. The b-th has the contenders from `starts[b]` to `starts[b + 1]`."""

    numbers: Ints  # (bursts,): each one's random stream
    starts: Ints
    devices: Ints
    rows: Ints  # each contender's row in `powers`
    ready: Ints  # when it has its frame
    powers: Array  # (rows + gateways, rows), float32: mW from each radio at each device


def play_bursts(
    mac: Mac,
    medium: Medium,
    own: Receiver | None,
    contenders: Contenders,
    streams: Streams,
    work: Ints,
    gains: Floats,
    results: Ints,
    trace: Ints,
) -> int:
    """Fill `results`, (contenders, 3): when the frame arrived, the sends, and the assessments.

    `work` is (8, ring) and `gains` (ring, gateways), where the ring of recent frames is a power of
    2. Returns how many rows of `trace` were filled, each with a time, a contender, and 0 for a
    frame or 1 for an ACK that was heard.
    """
    events, phases, busies, frames = work[0], work[1], work[2], work[3]
    begins, ends, sources, free_at = work[4], work[5], work[6], work[7]
    powers, ring, gateways = contenders.powers, len(gains) - 1, gains.shape[1]
    rows, traced = powers.shape[1], 0
    for burst in range(len(contenders.numbers)):
        branch(streams, _DRAWS, _ROOT, contenders.numbers[burst])
        start = contenders.starts[burst]
        count, logged = contenders.starts[burst + 1] - start, 0
        for gateway in range(gateways):
            free_at[gateway] = -1
        for rank in range(count - 1, -1, -1):
            phases[rank], busies[rank] = _ASSESSING, 0
            due = contenders.ready[start + rank] + _backoff(mac.min_be, streams)
            _sink(events, count, rank, due << RANK_BITS | rank)
        while count:
            now, rank = events[0] >> RANK_BITS, events[0] & (1 << RANK_BITS) - 1
            me, row = start + rank, contenders.rows[start + rank]
            due, failed = _DONE, False
            if phases[rank] != _SENDING:
                # The power at this device during its assessment, or beside its ACK.
                assessing = phases[rank] == _ASSESSING
                since, others = now - (ASSESSMENT if assessing else ACK), 0.0
                for frame in range(logged - 1, -1, -1):
                    at = frame & ring
                    if begins[at] + mac.frame + ACK <= since:
                        break
                    if (
                        begins[at] < now
                        and ends[at] > since
                        and (assessing or frame != frames[rank])
                    ):
                        others += powers[sources[at], row]
                if not assessing:
                    ack = powers[sources[frames[rank] & ring], row]
                    failed = not survives(max(ack, mac.sensitivity), others, mac.ratio, 0.0)
                    failed |= mac.ack_loss > 0 and next_uniform(streams, _DRAWS) < mac.ack_loss
                    if traced < len(trace) and not failed:
                        trace[traced, 0], trace[traced, 1], trace[traced, 2] = since, me, 1
                        traced += 1
                    now -= TURNAROUND + ACK
                elif others >= mac.busy:
                    results[me, 2] += 1
                    busies[rank] += 1
                    if busies[rank] <= mac.backoffs:
                        due = now + _backoff(min(mac.min_be + busies[rank], mac.max_be), streams)
                else:
                    results[me, 2] += 1
                    results[me, 1] += 1
                    at, due = logged & ring, now + TURNAROUND + mac.frame
                    begins[at], ends[at], sources[at] = now + TURNAROUND, due, row
                    for gateway in range(gateways):
                        gains[at, gateway] = powers[rows + gateway, row]
                        if gains[at, gateway] > 0:
                            device = contenders.devices[me]
                            gains[at, gateway] = faded_power(
                                medium, device, gateway, mac.band, streams, _DRAWS
                            )
                    phases[rank], frames[rank] = _SENDING, logged
                    logged += 1
                    if traced < len(trace):
                        trace[traced, 0], trace[traced, 1], trace[traced, 2] = begins[at], me, 0
                        traced += 1
            else:
                at, best = frames[rank] & ring, -1
                for gateway in range(gateways):
                    if begins[at] < free_at[gateway] or gains[at, gateway] <= 0:
                        continue
                    if own is None:
                        verdict = _hear(mac, begins, gains, gateway, frames[rank], logged)
                    else:
                        verdict = _ask(mac, medium, begins, gains, gateway, frames[rank], logged)
                    if verdict != _UNNOTICED:
                        free_at[gateway] = now
                    arrives = medium.arrivals[contenders.devices[me], gateway, mac.band]
                    if verdict < _RECEIVED or (
                        arrives < 1 and next_uniform(streams, _DRAWS) >= arrives
                    ):
                        continue
                    if best < 0 or gains[at, gateway] > gains[at, best]:
                        best = gateway
                failed = best < 0
                if not failed:
                    if results[me, 0] < 0:
                        results[me, 0] = now
                    at, due = logged & ring, now + TURNAROUND + ACK
                    begins[at], ends[at], sources[at] = now + TURNAROUND, due, rows + best
                    for gateway in range(gateways):
                        gains[at, gateway] = 0.0
                    free_at[best] = due + TURNAROUND
                    phases[rank], frames[rank] = _AWAITING_ACK, logged
                    logged += 1
            if failed and results[me, 1] <= mac.retries:
                phases[rank], busies[rank] = _ASSESSING, 0
                due = now + ACK_WAIT + _backoff(mac.min_be, streams)
            if due == _DONE:
                count -= 1
                event = events[count]
            else:
                event = due << RANK_BITS | rank
            _sink(events, count, 0, event)
    return traced


@jitable
def _backoff(exponent: int, streams: Streams) -> int:
    """The time until the end of the next assessment."""
    return next_below(streams, _DRAWS, 1 << exponent) * BACKOFF_PERIOD + ASSESSMENT


@jitable
def _hear(mac: Mac, begins: Ints, gains: Floats, gateway: int, frame: int, logged: int) -> int:
    """What a free gateway makes of a frame.

    Fewer bits can bear a higher error rate. On the standard's curve for O-QPSK, a varying
    interference I does about the harm of a steady (mean of I^4)^(1/4) after the preamble.
    Frames are logged in order of their start and are equally long, and ACKs have no gain here.
    """
    ring = len(gains) - 1
    begin, power = begins[frame & ring], gains[frame & ring, gateway]
    ending, others = frame, 0.0
    while ending > 0 and begins[ending - 1 & ring] + mac.frame > begin:
        ending -= 1
        others += gains[ending & ring, gateway]
    if not survives(power, others / _PREAMBLE_GAIN, mac.ratio, mac.sensitivity):
        return _UNNOTICED
    starting, since, harm = frame + 1, begin + _PREAMBLE, 0.0
    while ending <= frame:
        end = begins[ending & ring] + mac.frame
        start = begins[starting & ring] if starting < logged else end
        until = max(since, min(start, end))
        harm, since = harm + (others * others) ** 2 * (until - since), until
        if start < end:
            gain = gains[starting & ring, gateway]
            stronger = gain > power and survives(gain, power, mac.ratio, 0.0)
            if stronger and start - begin < mac.capture:
                return _UNNOTICED
            others, starting = others + gain, starting + 1
        else:
            others, ending = others - gains[ending & ring, gateway], ending + 1
    if harm == 0:  # spares the roots
        return _RECEIVED
    steady = math.sqrt(math.sqrt(harm / (mac.frame - _PREAMBLE)))
    return _RECEIVED if survives(power, steady, mac.ratio, mac.sensitivity) else _LOST


@jitable
def _ask(
    mac: Mac, medium: Medium, begins: Ints, gains: Floats, gateway: int, frame: int, logged: int
) -> int:
    """`_hear`, by a user's receiver. It locks on to nothing, so only an ACK makes it deaf."""
    ring, count, place = len(gains) - 1, 0, 0
    for other in range(logged - 1, -1, -1):
        later = begins[other & ring] - begins[frame & ring]
        if later <= -mac.frame:
            break
        if later < mac.frame and gains[other & ring, gateway] > 0:
            medium.faded[count], medium.decoded[count] = gains[other & ring, gateway], False
            place, count = count if other == frame else place, count + 1
    medium.receiver.decode(medium.faded[:count], medium.decoded[:count])
    return _RECEIVED if medium.decoded[place] else _UNNOTICED


@jitable
def _sink(heap: Ints, count: int, place: int, event: int) -> None:
    """Put `event` at `place` of a binary heap, and let it sink."""
    child = 2 * place + 1
    while child < count:
        child += int(child + 1 < count and heap[child + 1] < heap[child])
        if heap[child] >= event:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = event
