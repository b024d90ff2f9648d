"""Unslotted CSMA/CA of IEEE 802.15.4, event by event.

A device waits a random number of backoff periods below 2^BE, and assesses the channel. If that is
busy, BE grows by one up to macMaxBE, and after macMaxCSMABackoffs more of those the frame is lost.
If it is clear, the device turns its radio round and sends. Without an ACK it starts over, up to
macMaxFrameRetries times. The radio says which frames a gateway hears, and a gateway is deaf while
it sends an ACK. Inside the loop, times are in nanoseconds.

No real stack stops there. Zigbee's network layer hands a lost frame to the MAC again, and
OpenThread counts a busy channel as one more of its many retries. When the stack gives up, the
application sends again after a random wait, whose window doubles each time.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, specialised
from motewise._runtime.errors import require_at_most
from motewise._runtime.threads import checkpoint
from motewise.network.radios.ieee802154 import (
    ACK,
    BARE_FRAME_BYTES,
    RECEIVED,
    SYMBOL,
    TURNAROUND,
    UNNOTICED,
    Ieee802154,
    Reception,
    ask_receiver,
    hear_frame,
)
from motewise.network.receiver import Capture, Medium, Receiver, arrives, faded_power, survives
from motewise.network.settings import BANDS, FIRST_CHANNEL
from motewise.plant.access.base import Access, Hardware, deal_channels
from motewise.plant.access.choosing import (
    STALLS,
    lost_with_all_awake,
    tune,
    tuning_bursts,
    unscored,
)
from motewise.plant.bursts import (
    ACKED,
    COLLIDED,
    DEFERRED,
    NO_TRACE,
    SENDS,
    Bursts,
    Deliveries,
    Turns,
    note,
)
from motewise.streams import branch, new_streams, next_below, next_uniform

MAX_CONTENDERS = 5_000
_BACKOFF_PERIOD, _ASSESSMENT, _ACK_WAIT = 20 * SYMBOL, 8 * SYMBOL, 54 * SYMBOL
_MOST_BACKOFFS, _MOST_RETRIES, _MOST_BE = 5, 7, 8  # that the standard allows
_FADING_MARGIN = 2.0  # as a factor of power
_NS = 1e6  # in a millisecond
_ONE_TABLE_UP_TO, _CONTENDERS_A_TABLE, _LARGEST_KEPT = 1024, 128, 512  # devices
_RANK_BITS = 16  # an event is its time, shifted by this, with its sender's rank in the burst below
_ASSESSING, _SENDING, _AWAITING_ACK = range(3)
_ROOT, _DRAWS = 0, 1
_DONE = 2**62
_NETWORK_WAIT, _APPLICATION_WINDOW, _MOST_DOUBLINGS = 50_000_000, 256, 6  # ns; backoff periods
_SECURED_REPORT_BYTES = 53
_ASSESSMENT_SHARE = 0.15  # of an idle slot's listening: 0.32 of 2.2 ms


class Backoff(NamedTuple):
    """macMinBE, macMaxBE, macMaxCSMABackoffs and macMaxFrameRetries, and what a stack adds."""

    min_be: int
    max_be: int
    backoffs: int
    retries: int
    network_retries: int = 0
    retries_when_busy: bool = False
    resends: bool = True  # whether the application sends again


ZIGBEE = Backoff(5, 8, 4, 3, network_retries=3)
"""Zigbee R22, as in ZBOSS's zb_config.h."""
THREAD = Backoff(3, 5, 4, 15, retries_when_busy=True)
"""OpenThread, as in its config/mac.h."""


def bare(hardware: Hardware, resends: bool = False) -> Access:
    """The standard alone, with nothing above the MAC unless the application `resends`."""
    stated = hardware.settings.csma.model_dump(exclude={"busy_dbm"})
    return Csma(hardware, Backoff(**stated, resends=resends))


def tuned(hardware: Hardware) -> Access:
    """The best window with the most backoffs and retries, and neighbours on all the best channels.

    Losses come from rare large bursts, so only settings that do not stall are considered.
    """
    candidates = [bare(hardware, resends=True)]
    surveyed = _on_best_channels(hardware)
    x, y = hardware.world.site.positions.T
    by_strips = np.lexsort((x, np.floor(y / hardware.world.site.reach)))
    channels, _ = deal_channels(surveyed.good_channels(True), by_strips)
    candidates += [
        Csma(surveyed, Backoff(least, most, _MOST_BACKOFFS, _MOST_RETRIES), channels)
        for least in range(2, _MOST_BE + 1)
        for most in range(max(least, 5), _MOST_BE + 1)
    ]
    sturdy = [one for one in candidates if lost_with_all_awake(one, unscored(hardware)) <= STALLS]
    return tune(sturdy or candidates, tuning_bursts(surveyed, False))


def _on_best_channels(hardware: Hardware) -> Hardware:
    """The same radios on the channels that reach the most devices, as a survey would pick."""
    medium, world = hardware.medium, hardware.world
    strong = medium.powers.max(axis=1) >= _FADING_MARGIN * hardware.sensitivity
    unusual = ~np.isin(np.arange(BANDS), medium.bands)
    best = np.lexsort((unusual, -strong.sum(axis=0) * hardware.unjammed))[: hardware.channels]
    if not (hardware.hops and unusual[best].any()):
        return hardware
    settings = world.settings.replace(radio={"channel_numbers": sorted(best + FIRST_CHANNEL)})
    return Hardware(replace(world, settings=settings), hardware.settings)


class Csma(Access):
    """Each device contends on its own one of `channels`, or on its best gateway's first.

    A `stack` as it ships sends secured reports, and its sleepers poll their parent.
    """

    channels: Ints
    keeps_time = False

    def __init__(
        self,
        hardware: Hardware,
        backoff: Backoff,
        channels: Ints | None = None,
        stack: bool = False,
    ) -> None:
        medium, retries, phy = (
            hardware.medium,
            hardware.mac.retries,
            cast(Ieee802154, hardware.network.radio.phy),
        )
        if channels is None:
            lowest = np.log2(medium.listening & -medium.listening).astype(int)
            channels = lowest[
                medium.powers[:, np.arange(len(lowest)), medium.bands[lowest]].argmax(axis=1)
            ]
        self._backoff = backoff._replace(
            retries=backoff.retries * retries,
            network_retries=backoff.network_retries * retries,
            resends=backoff.resends and hardware.mac.resends,
        )
        names = "macMinBE={}, macMaxBE={}, macMaxCSMABackoffs={}, macMaxFrameRetries={}"
        super().__init__(hardware, names.format(*self._backoff))
        numbers = medium.bands[np.unique(channels)] + FIRST_CHANNEL
        if phy.has_range or hardware.channels > 1:
            self.settings += (
                f", on channel{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
            )
        self.channels, self.lanes, self.polls_parent = channels, len(numbers), stack
        self._rule = Reception(
            phy.frame_ns(_SECURED_REPORT_BYTES if stack else BARE_FRAME_BYTES),
            *Capture.create(phy.settings),
            round(1000 * phy.settings.capture_us),
        )
        busy_dbm = hardware.settings.csma.busy_dbm
        self._busy = 10 ** ((phy.busy_dbm if busy_dbm is None else busy_dbm) / 10)

    def spans(self, times: Ints, acked: Bools) -> tuple[Floats, Floats]:
        return times / _NS - self.hardware.mac.slot_ms, np.where(acked, ACK, self._rule.frame) / _NS

    def play(self, bursts: Bursts, turns: Turns, trace: Ints = NO_TRACE) -> Deliveries:
        hardware, alarms, wakings = self.hardware, bursts.alarms, len(bursts.woken)
        lead = hardware.mac.slot_ms  # a reading may begin this long before the alarm
        # The readings that fall within an alarm's deadline contend too, unless their device woke.
        due = turns.slots * lead
        latest = bursts.times.searchsorted(due + lead) - 1
        late = due - bursts.times[latest]
        met = np.flatnonzero((latest >= 0) & (late < hardware.mac.deadline_ms))
        if len(met):
            woken = np.isin(
                latest[met] * hardware.devices + turns.devices[met],
                alarms * hardware.devices + bursts.woken,
            )
            turns.fates[met[woken]], met = DEFERRED, met[~woken]
        alarms = np.append(alarms, latest[met])
        devices = np.append(bursts.woken, turns.devices[met])
        ready = ((np.append(bursts.noticed, late[met]) + lead) * _NS).astype(int)
        arrived, sends, checks = self._contend(bursts.first, alarms, devices, ready, trace)
        turns.fates[met[(arrived[wakings:] == 0) | (sends[wakings:] > 1)]] = COLLIDED
        arrivals = np.where(arrived, arrived / _NS - lead, np.inf)
        charges = (
            sends * hardware.sending + checks * _ASSESSMENT_SHARE * hardware.energy.idle_listen
        )
        return Deliveries(arrivals[:wakings], charges[:wakings])

    def _contend(self, first: int, alarms: Ints, devices: Ints, ready: Ints, trace: Ints) -> Ints:
        """(3, contenders): when each frame arrived (0 if never), its sends, and its assessments.

        A burst is one alarm's contenders on one channel. A large site plays a few at a time, so
        that their table of who hears whom stays small.
        """
        hardware = self.hardware
        channels, is_large = self.channels[devices], hardware.devices > _ONE_TABLE_UP_TO
        order = np.lexsort((alarms, channels))
        numbers = (first + alarms) * hardware.channels + channels
        starts = _edges(numbers[order])
        largest = int(np.diff(starts).max())
        require_at_most(largest, MAX_CONTENDERS, "devices that contend by CSMA/CA at one alarm")
        tables = channels[order[starts[:-1]]] + is_large * (starts[:-1] // _CONTENDERS_A_TABLE)
        gateways = len(hardware.medium.listening)
        ring = 1 << max(8 * largest, gateways).bit_length()
        medium = hardware.medium._replace(faded=np.zeros(ring), decoded=np.zeros(ring, bool))
        results, rows = np.zeros((3, len(devices)), int), np.zeros(hardware.devices, int)
        for low, high in pairwise(_edges(tables)):
            checkpoint()
            some = order[starts[low] : starts[high]]
            members, channel = np.unique(devices[some]), channels[some[0]]
            rows[members] = np.arange(len(members))
            powers = hardware.peer_powers
            if is_large and len(members) > _LARGEST_KEPT:
                powers = powers.__wrapped__  # type: ignore[assignment]
            specialised(_play, type(medium.receiver), allocates=False)(
                self._backoff,
                round(_NS * hardware.mac.patience_ms) * self._backoff.resends,
                self._rule,
                medium,
                None if type(medium.receiver) is Capture else medium.receiver,
                medium.bands[channel],
                self._busy,
                hardware.alarm.faults.ack_loss,
                (numbers, starts[low : high + 1], order, devices, ready, rows, *results),
                powers(members.tobytes(), channel),
                new_streams(2, hardware.seed, "csma", hardware.world.run),
                tuple(np.zeros((10, ring), int)),
                np.zeros((ring, gateways)),
                trace,
            )
        return results


def _edges(keys: Ints) -> Ints:
    """Where each run of equal keys starts, and where the last one ends."""
    return np.flatnonzero(np.diff(keys, prepend=-1, append=-1))


def _play(
    mac: Backoff,
    patience: int,
    rule: Reception,
    medium: Medium,
    own: Receiver | None,
    band: int,
    busy: float,
    ack_loss: float,
    contenders: tuple[Ints, ...],
    powers: Array,
    streams: Streams,
    work: tuple[Ints, ...],
    gains: Floats,
    trace: Ints,
) -> None:
    """Play bursts on one band, which a device finds busy at `busy` mW.

    The b-th burst has the contenders `order[starts[b]:starts[b + 1]]`. Each has the number of its
    burst's random stream and a device, is `ready` at some time, and sends again until `patience`
    has passed. `powers` is a table from `Hardware.peer_powers`, in which `rows` finds each device.
    Recent frames are kept in a ring: their times, their sources' rows, and their `gains`.
    """
    numbers, starts, order, devices, ready, rows, arrived, sends, checks = contenders
    events, phases, busies, failures, drops, frames, begins, ends, sources, free_at = work
    ring, gateways, peers = len(gains) - 1, gains.shape[1], powers.shape[1]
    for burst, start in enumerate(starts[:-1]):
        branch(streams, _DRAWS, _ROOT, numbers[order[start]])
        count, logged = starts[burst + 1] - start, 0
        free_at[:gateways] = -1
        for rank in range(count - 1, -1, -1):
            phases[rank], busies[rank], failures[rank], drops[rank] = _ASSESSING, 0, 0, 0
            due = ready[order[start + rank]] + _backoff(mac.min_be, streams)
            _sink(events, count, rank, due << _RANK_BITS | rank)
        while count:
            now, rank = events[0] >> _RANK_BITS, events[0] & (1 << _RANK_BITS) - 1
            me, frame, new = order[start + rank], frames[rank], logged & ring
            device, due, failed, dropped = devices[me], _DONE, False, False
            row = rows[device]
            if phases[rank] != _SENDING:
                # The power at this device during its assessment, or beside its ACK.
                assessing = phases[rank] == _ASSESSING
                since, others = now - (_ASSESSMENT if assessing else ACK), 0.0
                for other in range(logged - 1, -1, -1):
                    at = other & ring
                    if begins[at] + rule.frame + ACK <= since:
                        break
                    if begins[at] < now and ends[at] > since and (assessing or other != frame):
                        others += powers[sources[at], row]
                checks[me] += assessing
                if not assessing:
                    ack = powers[sources[frame & ring], row]
                    failed = not survives(max(ack, rule.sensitivity), others, rule.ratio, 0.0)
                    failed |= ack_loss > 0 and next_uniform(streams, _DRAWS) < ack_loss
                    if not failed:
                        note(trace, since, device, ACKED)
                    now -= TURNAROUND + ACK
                elif others >= busy:
                    busies[rank] += 1
                    if busies[rank] <= mac.backoffs:
                        due = now + _backoff(min(mac.min_be + busies[rank], mac.max_be), streams)
                    else:
                        failed, dropped = mac.retries_when_busy, not mac.retries_when_busy
                else:
                    sends[me] += 1
                    due = now + TURNAROUND + rule.frame
                    begins[new], ends[new], sources[new] = now + TURNAROUND, due, row
                    for gateway in range(gateways):
                        gains[new, gateway] = 0.0
                        if powers[peers + gateway, row] > 0:
                            gains[new, gateway] = faded_power(
                                medium, device, gateway, band, streams, _DRAWS
                            )
                    phases[rank], frames[rank] = _SENDING, logged
                    logged += 1
                    note(trace, begins[new], device, SENDS)
            else:
                at, best = frame & ring, -1
                for gateway in range(gateways):
                    gains[new, gateway] = 0.0  # in case an ACK follows
                    if begins[at] < free_at[gateway] or gains[at, gateway] <= 0:
                        continue
                    if own is None:
                        verdict = hear_frame(rule, begins, gains, gateway, frame, logged)
                    else:
                        verdict = ask_receiver(
                            medium, rule.frame, begins, gains, gateway, frame, logged
                        )
                    if verdict != UNNOTICED:
                        free_at[gateway] = now
                    if (
                        verdict == RECEIVED
                        and arrives(medium, device, gateway, band, streams, _DRAWS)
                        and (best < 0 or gains[at, gateway] > gains[at, best])
                    ):
                        best = gateway
                failed = best < 0
                if not failed:
                    arrived[me], due = arrived[me] or now, now + TURNAROUND + ACK
                    begins[new], ends[new], sources[new] = now + TURNAROUND, due, peers + best
                    free_at[best] = due + TURNAROUND
                    phases[rank], frames[rank] = _AWAITING_ACK, logged
                    logged += 1
            if failed or dropped:
                failures[rank], wait = failures[rank] + 1, _ACK_WAIT
                if dropped or failures[rank] > mac.retries:
                    failures[rank], drops[rank] = 0, drops[rank] + 1
                    given_up, tried = divmod(drops[rank], mac.network_retries + 1)
                    wait = _NETWORK_WAIT if tried else -1
                    if not tried and now < patience:
                        window = _APPLICATION_WINDOW << min(given_up - 1, _MOST_DOUBLINGS)
                        wait = next_below(streams, _DRAWS, window) * _BACKOFF_PERIOD
                if wait >= 0:
                    phases[rank], busies[rank] = _ASSESSING, 0
                    due = now + wait + _backoff(mac.min_be, streams)
            count -= due == _DONE
            _sink(events, count, 0, events[count] if due == _DONE else due << _RANK_BITS | rank)


@jitable
def _backoff(exponent: int, streams: Streams) -> int:
    """The time until the end of the next assessment."""
    return next_below(streams, _DRAWS, 1 << exponent) * _BACKOFF_PERIOD + _ASSESSMENT


@jitable
def _sink(heap: Ints, count: int, place: int, event: int) -> None:
    """Put `event` at `place` of a binary heap, and let it sink."""
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += int(child + 1 < count and heap[child + 1] < heap[child])
        if heap[child] >= event:
            break
        heap[place], place = heap[child], child
    heap[place] = event
