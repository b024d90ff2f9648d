"""CSMA/CA on a site, as in Zigbee and Thread: who contends with whom, and on which channel."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, product

import numpy as np

from motewise._runtime.arrays import Array, Ints
from motewise._runtime.compiling import specialised
from motewise._runtime.limits import require_at_most
from motewise._runtime.threads import checkpoint
from motewise.network.receiver import Capture
from motewise.plant.access.base import Access, Hardware, deal_channels
from motewise.plant.access.csma_burst import (
    ACK,
    BYTE,
    PHY_HEADER_BYTES,
    Contenders,
    Mac,
    play_bursts,
)
from motewise.plant.bursts import Activity, Bursts, Fate, Outcome, Turns
from motewise.plant.settings import CsmaSettings
from motewise.streams import new_streams

MAX_CONTENDERS = 5_000
_NS = 1e6  # in a millisecond
_BUSY_ABOVE_SENSITIVITY_DB = 10.0
_ONE_TABLE_UP_TO, _CONTENDERS_A_TABLE = 1024, 128  # devices
_ASSESSMENT_SHARE = 0.15  # of an idle slot's listening: 0.32 of 2.2 ms
_WAKINGS_IN_CACHE = 2**15
_MOST_TRACED = 4096
_MOST_BACKOFFS, _MOST_RETRIES, _MOST_BE = 5, 7, 8  # that the standard allows


class Peers:
    """Tables of who hears whom, kept for the candidates that meet the same bursts."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._kept = lru_cache(maxsize=256)(self._table)

    def powers(self, devices: Ints, channel: int) -> Array:
        """(devices + gateways, devices): the mW at which each of these devices hears each radio."""
        small = len(devices) <= _ONE_TABLE_UP_TO // 2 or len(devices) == self._hardware.devices
        return (self._kept if small else self._table)(devices.tobytes(), channel)

    def _table(self, packed: bytes, channel: int) -> Array:
        devices, world = np.frombuffer(packed, np.int64), self._hardware.world
        medium = self._hardware.medium
        band = int(medium.bands[channel])
        rssi = world.network.between(devices, devices, band, world.settings.seed, world.run)
        heard = (medium.listening >> channel & 1) * (~medium.jammed >> band & 1)
        uplinks = medium.powers[devices, :, band] * heard
        return np.vstack([10 ** (np.minimum(rssi, 300) / 10), uplinks.T]).astype(np.float32)


class Csma(Access):
    keeps_time = False

    def __init__(
        self, hardware: Hardware, settings: CsmaSettings, channels: Ints, peers: Peers
    ) -> None:
        """`channels` holds each device's own."""
        super().__init__(hardware)
        self._channels, self._peers = channels, peers
        radio = hardware.world.network.radio
        retries = settings.retries if hardware.mac.retries else 0
        busy_dbm = radio.sensitivity_dbm + _BUSY_ABOVE_SENSITIVITY_DB
        if settings.busy_dbm is not None:
            busy_dbm = settings.busy_dbm
        self._mac = Mac(
            settings.min_be,
            settings.max_be,
            settings.backoffs,
            retries,
            (PHY_HEADER_BYTES + radio.frame_bytes) * BYTE,
            0,
            10 ** (busy_dbm / 10) if radio.is_physical else 0.5,
            *Capture.create(radio),
            round(1000 * radio.capture_us),
            float(hardware.world.settings.faults.ack_loss),
        )
        self._used = np.unique(channels).tolist()
        numbers = hardware.world.network.channel_numbers(hardware.channels)[self._used]
        self.settings = (
            f"macMinBE={settings.min_be}, macMaxBE={settings.max_be}, "
            f"macMaxCSMABackoffs={settings.backoffs}, macMaxFrameRetries={retries}"
        )
        if radio.is_physical or hardware.channels > 1:
            self.settings += (
                f", on channel{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
            )

    def readings_in(self, slots: int) -> int:
        return slots * len(self._used)

    def timetable(
        self, opened: Ints, places: Ints, tries: Ints, devices: Ints
    ) -> tuple[Ints, Ints]:
        return opened + places // len(self._used), self._channels[devices]

    def play(self, bursts: Bursts, turns: Turns, trace: bool = False) -> Outcome:
        wakings, energy = len(bursts.woken), self.hardware.energy
        alarms, devices, noticed = bursts.alarms, bursts.woken, bursts.noticed
        met, meeting = self._meetings(bursts, turns)
        if len(met):
            due = turns.slots[met] * self.hardware.mac.slot_ms - bursts.times[meeting]
            alarms, devices = np.append(alarms, meeting), np.append(devices, turns.devices[met])
            noticed = np.append(noticed, due)
        lead = self.hardware.mac.slot_ms  # a reading may begin this long before the alarm
        arrivals, charges, frames = np.empty(len(devices)), np.empty(len(devices)), []
        upset, listening = np.empty(len(devices), bool), _ASSESSMENT_SHARE * energy.idle_listen
        for channel, part in self._parts(devices, alarms, in_order=not len(met)):
            numbers = (bursts.first + alarms[part]) * self.hardware.channels + channel
            ready = ((noticed[part] + lead) * _NS).astype(np.int64)
            results, log = self._contend(numbers, devices[part], ready, channel, trace)
            arrived, sends, assessments = results.T
            arrivals[part] = np.where(arrived < 0, np.inf, arrived / _NS - lead)
            charges[part] = sends * energy.send_with_ack + assessments * listening
            upset[part] = (arrived < 0) | (sends > 1)
            frames += [(ns, np.arange(len(devices))[part][at], ack) for ns, at, ack in log.tolist()]
        turns.fates[met[upset[wakings:]]] = Fate.COLLIDED
        outcome = Outcome(arrivals[:wakings], charges[:wakings])
        for ns, at, ack in frames:
            length, activity = (ACK, Activity.ACKED) if ack else (self._mac.frame, Activity.SENDS)
            begin = bursts.times[alarms[at]] + ns / _NS - lead
            outcome.trace.append((begin, length / _NS, int(devices[at]), activity))
        return outcome

    def _meetings(self, bursts: Bursts, turns: Turns) -> tuple[Ints, Ints]:
        """The turns that fall within an alarm's deadline, and that alarm. Woken devices defer."""
        mac = self.hardware.mac
        due = turns.slots * mac.slot_ms
        alarms = bursts.times.searchsorted(due + mac.slot_ms) - 1
        met = np.flatnonzero((alarms >= 0) & (due < bursts.times[alarms] + mac.deadline_ms))
        if not len(met):
            return met, met
        span = self.hardware.devices
        woken = np.isin(
            alarms[met] * span + turns.devices[met], bursts.alarms * span + bursts.woken
        )
        turns.fates[met[woken]] = Fate.DEFERRED
        return met[~woken], alarms[met[~woken]]

    def _parts(
        self, devices: Ints, alarms: Ints, in_order: bool
    ) -> Iterator[tuple[int, Ints | slice]]:
        """Each channel's bursts, in groups whose table of who hears whom stays small."""
        one_table = self.hardware.devices <= _ONE_TABLE_UP_TO
        if one_table and in_order and len(self._used) == 1:
            firsts = [*np.unique(alarms.searchsorted(alarms[::_WAKINGS_IN_CACHE])), None]
            yield from ((self._used[0], slice(*ends)) for ends in pairwise(firsts))
            return
        for channel in np.unique(self._channels[devices]).tolist():
            chosen = np.flatnonzero(self._channels[devices] == channel)
            chosen = chosen[np.argsort(alarms[chosen], kind="stable")]
            starts = np.flatnonzero(np.diff(alarms[chosen], prepend=-1))
            cuts = (
                starts[:0] if one_table else starts[1:][np.diff(starts // _CONTENDERS_A_TABLE) > 0]
            )
            yield from ((channel, part) for part in np.split(chosen, cuts))

    def _contend(
        self, numbers: Ints, devices: Ints, ready: Ints, channel: int, trace: bool
    ) -> tuple[Ints, Ints]:
        checkpoint()
        hardware, world = self.hardware, self.hardware.world
        starts = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1))
        largest = int(np.diff(starts).max())
        require_at_most(largest, MAX_CONTENDERS, "devices that contend by CSMA/CA at one alarm")
        if hardware.devices <= _ONE_TABLE_UP_TO:
            members, rows = np.arange(hardware.devices), devices
        else:
            members, rows = np.unique(devices, return_inverse=True)
        powers = self._peers.powers(members, channel)
        gateways = len(powers) - len(members)
        ring = 1 << max(8 * largest, gateways).bit_length()
        results = np.zeros((len(devices), 3), np.int64)
        results[:, 0] = -1
        log = np.zeros((_MOST_TRACED * trace, 3), np.int64)
        medium = hardware.medium._replace(faded=np.zeros(ring), decoded=np.zeros(ring, np.bool_))
        traced = specialised(play_bursts, type(medium.receiver), allocates=False)(
            self._mac._replace(band=int(medium.bands[channel])),
            medium,
            None if type(medium.receiver) is Capture else medium.receiver,
            Contenders(numbers[starts[:-1]], starts, devices, rows, ready, powers),
            new_streams(2, world.settings.seed, "csma", world.run),
            np.zeros((8, ring), np.int64),
            np.zeros((ring, gateways)),
            results,
            log,
        )
        return results, log[:traced]


def shipped_csma(hardware: Hardware, settings: CsmaSettings, peers: Peers) -> Csma:
    """One channel for each gateway's devices, however many receivers it has."""
    medium = hardware.medium
    lowest = np.array([(mask & -mask).bit_length() - 1 for mask in medium.listening.tolist()])
    powers = medium.powers[:, np.arange(len(lowest)), medium.bands[lowest]]
    return Csma(hardware, settings, lowest[powers.argmax(axis=1)], peers)


def csma_candidates(hardware: Hardware, settings: CsmaSettings, peers: Peers) -> Iterator[Csma]:
    """The standard's most backoffs and retries with each window, and neighbours on all channels."""
    x, y = hardware.world.site.positions.T
    by_strips = np.lexsort((x, np.floor(y / hardware.world.site.reach)))
    channels, _ = deal_channels(hardware.good_channels(True), by_strips)
    for least, most in product(range(2, _MOST_BE + 1), range(5, _MOST_BE + 1)):
        if least <= most:
            chosen = {"backoffs": _MOST_BACKOFFS, "retries": _MOST_RETRIES}
            tried = settings.model_copy(update=chosen | {"min_be": least, "max_be": most})
            yield Csma(hardware, tried, channels, peers)
