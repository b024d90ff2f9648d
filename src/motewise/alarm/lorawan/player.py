"""The compiled loop that plays bursts of LoRaWAN uplinks, event by event.

A sender is one device in one burst. It has one next event at a time: a look at the channel, the
start of a frame, or a receive window. Gateways follow the rules in `network.radios.lorawan`.
Rates count from SF7, powers are in mW, and times are in milliseconds.
"""

from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise.network.radios.lorawan import RX2_AFTER_RX1_MS
from motewise.streams import next_below, next_uniform

SENDER = np.dtype(
    [
        ("noticed", "f8"),
        *((name, "u4") for name in ("place", "source", "row", "last", "rate", "channel", "frame")),
        *((name, "i1") for name in ("listens", "step", "looks", "backoff", "hops")),
    ],
    align=True,
)
FRAME = np.dtype(
    [
        *((name, "f8") for name in ("start", "end", "busy_until")),
        *((name, "u4") for name in ("place", "source", "rate", "before", "after")),
    ],
    align=True,
)
"""`before` and `after` link the frames of a channel, which is in use until `busy_until`.

Frame number `_NONE` stands at both ends of every channel, and is never on the air.
"""

_SEND, _LISTEN, _RX1, _RX2 = range(4)
# TR013: two looks of two symbols, one to six more as a backoff, and up to four changes of channel.
_FIRST_LOOKS, _BACKOFFS, _MOST_HOPS = 2, 6, 4
_NONE = 0
_at, _ONE = np.uint64, np.uint64(1)  # an unsigned index spares the test for a negative one
_MOST_COUNTED = 100  # senders, beyond which counting is slower than queueing them one by one


class Rules(NamedTuple):
    """The radio and the links of one run."""

    channels: int
    airtimes: Floats  # (rates,)
    symbols: Floats  # (rates,)
    acks: Floats  # (rates,): how long an ACK is on the air
    sensitivities: Floats  # (rates,)
    least_sir: Floats  # (wanted rate, interfering rate), as factors
    powers: Floats  # (devices, gateways): the mean
    arrivals: Floats  # (devices, gateways): the chance that a frame which survives is not lost
    fading: Array  # from `fading_factors`
    peers: Array  # (devices, devices), int8: dBm from a sender to a listener
    audible_dbm: Floats  # (rates,): the weakest frame that a listening device notices
    rx1: float  # after a frame's end, as is the next
    pause: float
    deadline: float


class Script(NamedTuple):
    """What each device sends: rows `firsts[device]` up to `firsts[device + 1]`, in turn."""

    firsts: Ints
    rates: Ints
    channels: Ints  # negative for any
    delays: Floats
    jitters: Floats
    routine: int  # what to add to a device for the rows of its routine uplinks
    listen: bool
    confirmed: bool


class Room(NamedTuple):
    """Scratch space for the largest burst."""

    senders: Array  # of SENDER
    firsts: Floats  # the senders' first events
    times: Floats  # the senders' next events, with the soonest last
    queue: Ints  # beside `times`: whose they are
    frames: Array  # of FRAME, in order of their start
    powers: Floats  # (frames, gateways)
    locked: Array  # (frames, gateways), bool: whether the gateway is receiving it
    latest: Ints  # (channels,): the last frame on each
    free_at: Floats  # (gateways, demodulators)
    sending_until: Floats  # (gateways,)
    energies: Floats  # (rates,)
    luck: Streams  # (1,)


class Load(NamedTuple):
    """Burst b has the devices `woken[starts[b]:starts[b + 1]]`, who notice it at `noticed`."""

    starts: Ints
    woken: Ints
    noticed: Floats
    routine: (
        Array  # (bursts,), unsigned: how many routine uplinks start from `earliest` to `span` later
    )
    earliest: float
    span: float


@kernel(allocates=False)
def play_bursts(rules: Rules, script: Script, room: Room, load: Load, results: Floats) -> None:
    """`results` (3, len(woken) + 1) starts as inf, 0 and 0. Its last column takes routine uplinks.

    It gets when each message first arrived, counted from its own detection, the airtime begun by
    the deadline, and all its airtime.
    """
    (devices, gateways), spare = rules.powers.shape, len(load.woken)
    senders, firsts, times, queue, frames = room[:5]
    frames[_NONE].start, frames[_NONE].busy_until = np.inf, -np.inf
    for burst, routine in enumerate(load.routine):
        first, share = _at(load.starts[burst]), 1.0
        count = routine + _at(load.starts[burst + 1]) - first
        room.latest[:] = _NONE
        room.sending_until[:] = room.free_at[:] = -np.inf

        for who in range(count):
            sender = senders[who]
            if who < routine:  # uniform times, from the latest, which is quickest to queue
                share *= next_uniform(room.luck, 0) ** (1 / (routine - who))
                sender.place, sender.source = spare, next_below(room.luck, 0, devices)
                sender.noticed = load.earliest + share * load.span
            else:
                place = sender.place = first + who - routine
                sender.source, sender.noticed = load.woken[place], load.noticed[place]
            role = sender.source + script.routine * (who < routine)
            sender.row, sender.last = script.firsts[role], script.firsts[role + 1]
            sender.listens = script.listen and who >= routine
            firsts[who] = _begin_row(rules, script, room, sender, -np.inf)
        # Counting the later ones runs on vector units, and has no branch to guess as a sort has.
        for who in range(count):
            now, slot = firsts[who], 0
            if count > _MOST_COUNTED:
                _enqueue(times, queue, who, now, who)
                continue
            for other in range(count):
                slot += (firsts[other] > now) | (firsts[other] == now) & (other > who)
            times[_at(slot)], queue[_at(slot)] = now, who

        waiting, sent = count, _ONE
        while waiting and times[waiting - _ONE] < np.inf:
            waiting -= _ONE
            who, now = queue[waiting], times[waiting]
            sender, next_row = senders[who], False
            if sender.step >= _RX1:
                if _acknowledge(rules, room, sender, np.int64(sent), now):
                    continue
                next_row, sender.step = sender.step == _RX2, _RX2
                now = frames[sender.frame].end + rules.pause if next_row else now + RX2_AFTER_RX1_MS
            elif sender.step == _LISTEN and _must_wait(rules, room, sender, now):
                now += 2 * rules.symbols[sender.rate]
            else:
                place, airtime = sender.place, rules.airtimes[sender.rate]
                _transmit(rules, room, sender, sent, now)
                sender.frame, sent = sent, sent + _ONE
                results[1, place] += airtime * (now - sender.noticed < rules.deadline)
                results[2, place] += airtime
                sender.step, next_row = _RX1, not script.confirmed
                now += airtime + (rules.pause if next_row else rules.rx1)
            if next_row:
                if sender.row == sender.last:
                    continue
                now = _begin_row(rules, script, room, sender, now)

            _enqueue(times, queue, waiting, now, who)
            waiting += _ONE

        for frame in range(_ONE, sent):
            place = frames[frame].place
            if results[0, place] == np.inf and place < spare:
                for gateway in range(gateways):
                    if room.locked[frame, gateway] and _survives(rules, room, frame, gateway):
                        results[0, place] = frames[frame].end - load.noticed[place]
                        break


@jitable
def _enqueue(times: Floats, queue: Ints, at: Any, now: float, who: Any) -> None:
    """Add an event to the `at` that wait, behind all that come no later."""
    while at and times[at - _ONE] <= now:
        times[at], queue[at] = times[at - _ONE], queue[at - _ONE]
        at -= _ONE
    times[at], queue[at] = now, who


@jitable
def _begin_row(rules: Rules, script: Script, room: Room, sender: Any, now: float) -> float:
    """Take a sender's next row, and give the time of its first event; infinite if it has none."""
    row = sender.row
    if row == sender.last:
        return np.inf
    now = max(now, sender.noticed + script.delays[row])
    if script.jitters[row]:
        now += script.jitters[row] * next_uniform(room.luck, 0)
    channel = script.channels[row]
    sender.row, sender.step, sender.rate = row + 1, _SEND, script.rates[row]
    sender.channel = channel if channel >= 0 else next_below(room.luck, 0, rules.channels)
    if sender.listens:
        sender.step, sender.hops = _LISTEN, 0
        sender.looks, sender.backoff = _FIRST_LOOKS, 1 + next_below(room.luck, 0, _BACKOFFS)
        now += 2 * rules.symbols[sender.rate]
    return float(now)


@jitable
def _must_wait(rules: Rules, room: Room, sender: Any, now: float) -> bool:
    """End one look at the channel, and say whether another must follow.

    A look notices an audible frame of the same rate that was on the air in its middle. A device
    then moves to another channel and starts again, with what is left of its backoff. Once it may
    move no more, it sends all the same.
    """
    device, rate = sender.source, sender.rate
    middle, other, busy = now - rules.symbols[rate], room.latest[sender.channel], False
    while room.frames[other].busy_until > middle and not busy:
        frame = room.frames[other]
        on_air = frame.rate == rate and frame.start <= middle < frame.end
        busy = on_air and rules.peers[frame.source, device] >= rules.audible_dbm[rate]
        other = frame.before
    if not busy:
        sender.backoff -= sender.looks == 0
        sender.looks -= sender.looks > 0
        return bool(sender.backoff > 0)
    if sender.hops == _MOST_HOPS:
        return False
    sender.looks, sender.hops = _FIRST_LOOKS, sender.hops + 1
    onward = 1 + next_below(room.luck, 0, rules.channels - 1)
    sender.channel = (sender.channel + onward) % rules.channels
    return True


@jitable
def _transmit(rules: Rules, room: Room, sender: Any, sent: np.uint64, now: float) -> None:
    """Put frame number `sent` on the air, and give it a demodulator wherever it gets one."""
    device, rate, before = sender.source, sender.rate, room.latest[sender.channel]
    frame, end = room.frames[sent], now + rules.airtimes[rate]
    frame.start, frame.end, frame.busy_until = now, end, max(end, room.frames[before].busy_until)
    frame.source, frame.rate, frame.before, frame.after = device, rate, before, _NONE
    frame.place = sender.place
    room.latest[sender.channel] = room.frames[before].after = sent
    for gateway in range(_at(rules.powers.shape[1])):
        fading = rules.fading[_at(next_below(room.luck, 0, len(rules.fading)))]
        power, chance = rules.powers[device, gateway] * fading, rules.arrivals[device, gateway]
        room.powers[sent, gateway], room.locked[sent, gateway] = power, False
        audible = power >= rules.sensitivities[rate] and room.sending_until[gateway] <= now
        # A gateway's demodulators are kept in order, so the first is free if any is.
        if audible and room.free_at[gateway, 0] <= now:
            last = _at(room.free_at.shape[1] - 1)
            for at in range(last):
                held = max(room.free_at[gateway, at], end)
                room.free_at[gateway, at] = min(held, room.free_at[gateway, at + _ONE])
            room.free_at[gateway, last] = max(room.free_at[gateway, last], end)
            room.locked[sent, gateway] = chance >= 1 or next_uniform(room.luck, 0) < chance


@jitable
def _survives(rules: Rules, room: Room, wanted: int, gateway: int) -> bool:
    """Whether a frame that has ended outweighed all that overlapped it on its channel."""
    frames, frame = room.frames, room.frames[wanted]
    if frames[frame.before].busy_until <= frame.start and frames[frame.after].start >= frame.end:
        return True
    other = wanted
    while frames[frames[other].before].busy_until > frame.start:
        other = frames[other].before
    room.energies[:] = 0.0
    own = room.powers[wanted, gateway] * (frame.end - frame.start)
    while frames[other].start < frame.end:
        rival = frames[other]
        overlap = min(rival.end, frame.end) - max(rival.start, frame.start)
        if other != wanted and overlap > 0:
            room.energies[rival.rate] += room.powers[other, gateway] * overlap
            if own < room.energies[rival.rate] * rules.least_sir[frame.rate, rival.rate]:
                return False
        other = rival.after
    return True


@jitable
def _acknowledge(rules: Rules, room: Room, sender: Any, sent: Any, now: float) -> bool:
    """Answer in the window that opens now, from the nearest free gateway that got the frame.

    That gateway loses every frame that it was receiving. RX2 uses the slowest rate.
    """
    best, strongest = 0, 0.0
    for gateway in range(len(room.sending_until)):
        power = room.powers[sender.frame, gateway] * room.locked[sender.frame, gateway]
        is_free = room.sending_until[gateway] <= now
        if is_free and power > strongest and _survives(rules, room, sender.frame, gateway):
            best, strongest = gateway, power
    if not strongest:
        return False
    rate = room.frames[sender.frame].rate if sender.step == _RX1 else -1
    room.sending_until[best], room.free_at[best] = now + rules.acks[rate], now
    while sent > 1 and room.frames[sent - 1].start + rules.airtimes[-1] > now:
        sent -= 1
        room.locked[sent, best] &= room.frames[sent].end <= now
    return True
