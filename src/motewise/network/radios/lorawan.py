"""LoRaWAN: a device sends at once, on one of a few channels, at one of six spreading factors.

Arrays with an entry for each spreading factor count from SF7. Times are in milliseconds.

A gateway follows the rules of ns-3's `lorawan` module:

1. A frame takes a demodulator at its first instant, if one is free and the frame is above the
   sensitivity. It holds the demodulator to its end.
2. Every frame interferes on its own channel, with or without a demodulator.
3. For each interfering spreading factor, power times overlap is summed. A frame survives if its
   own power times airtime, over each sum, meets the least signal-to-interference ratio.
4. A gateway hears nothing while it sends.
"""

import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Array, Floats, Ints
from motewise.network.radios.base import Radio
from motewise.network.settings import EnergySettings, RadioSettings

FASTEST, SLOWEST = 7, 12
SPREADING_FACTORS = np.arange(FASTEST, SLOWEST + 1)
LEAST_SNR_DB = -7.5 - 2.5 * (SPREADING_FACTORS - FASTEST)
_HEADER_BYTES, _PREAMBLE_SYMBOLS, _SLOW_SYMBOL_MS = 13, 12.25, 16
_ACK_PAYLOAD = -3  # an empty downlink has neither an uplink's port nor its two bytes of CRC
RX2_AFTER_RX1_MS, _RX2_OPEN_MS = 1000.0, 52.0  # as LoRaMac-node was seen to keep them
_WINDOW_SYMBOLS, _RECEIVE_MILLIAMPS, _WAKING_MICROCOULOMBS = 8, 4.6, 5000.0
_FACTS = tomllib.loads(Path(__file__).with_name("lorawan.toml").read_text(encoding="utf-8"))


class Region(NamedTuple):
    """What the law and the regional parameters allow."""

    spreading_factors: list[int]
    data_rates: list[int]  # beside the spreading factors
    max_payloads: list[int]  # bytes, beside the spreading factors
    channels_mhz: list[float]
    sub_bands: list[int]  # beside the channels
    least_channels: int  # that a device accepts
    duty_cycle: float  # of an hour, in each sub-band
    dwell_ms: float  # the longest frame
    downlink_khz: int
    send_milliamps: float


REGIONS = {name: Region(**facts) for name, facts in _FACTS["regions"].items()}


def symbol_ms(spreading_factor: ArrayLike, bandwidth_khz: ArrayLike = 125) -> Floats:
    """How long one chirp lasts."""
    return np.asarray(np.exp2(spreading_factor, dtype=float) / np.asarray(bandwidth_khz))


def airtime_ms(
    spreading_factor: ArrayLike, payload_bytes: ArrayLike, bandwidth_khz: ArrayLike = 125
) -> Floats:
    """How long an uplink with this application payload is on the air, at coding rate 4/5.

    >>> airtime_ms([7, 12], 10).round(1).tolist()
    [61.7, 1482.8]
    """
    factor, symbol = np.asarray(spreading_factor, float), symbol_ms(spreading_factor, bandwidth_khz)
    bits = 8 * (np.asarray(payload_bytes, float) + _HEADER_BYTES) - 4 * factor + 44
    blocks = np.ceil(bits / (4 * (factor - 2 * (symbol > _SLOW_SYMBOL_MS))))
    return np.asarray((_PREAMBLE_SYMBOLS + 8 + 5 * np.maximum(blocks, 0)) * symbol)


def uplink_charge(spreading_factor: ArrayLike, payload_bytes: ArrayLike, region: str) -> Floats:
    """Microcoulombs to wake, measure, send one uplink and open both receive windows."""
    facts = REGIONS[region]
    windows = symbol_ms(spreading_factor, khz := facts.downlink_khz) + symbol_ms(SLOWEST, khz)
    sending = facts.send_milliamps * airtime_ms(spreading_factor, payload_bytes)
    return sending + _RECEIVE_MILLIAMPS * _WINDOW_SYMBOLS * windows + _WAKING_MICROCOULOMBS


class LoRaWAN(Radio):
    """Class A devices in one region. Its `Radio` members describe the slowest rate allowed."""

    slotted, open_exponent = False, 3.5

    def __init__(self, settings: RadioSettings) -> None:
        super().__init__(settings)
        self.region = region = REGIONS[settings.region]
        self.airtimes_ms = airtime_ms(SPREADING_FACTORS, settings.payload_bytes)
        factors = np.array(region.spreading_factors)
        in_time = self.airtimes_ms[factors - FASTEST] <= region.dwell_ms
        self.spreading_factors = factors[
            in_time & np.greater_equal(region.max_payloads, settings.payload_bytes)
        ]
        """Those that can carry the payload in this region, from the fastest."""
        self.sensitivities_dbm = settings.sensitivity_dbm + LEAST_SNR_DB - LEAST_SNR_DB[0]
        self.least_sir_db = np.array(_FACTS["least_sir_db"][settings.interference], float)
        """A row for each wanted spreading factor, and a column for each interfering one."""
        self.rx1_ms = 1000.0 * settings.rx1_delay
        """When the first receive window opens, after an uplink's end."""
        self.pause_ms = self.rx1_ms + RX2_AFTER_RX1_MS + _RX2_OPEN_MS
        """From an uplink's end until RX2 closes. A device cannot send again sooner."""
        self.acks_ms = airtime_ms(SPREADING_FACTORS, _ACK_PAYLOAD, region.downlink_khz)
        self.usual_channels = len(region.channels_mhz)
        self.sensitivity_dbm = self.sensitivities_dbm[self.spreading_factors[-1] - FASTEST]

    def adr(self, rssi: Array, margin_db: float | None = None) -> Ints:
        """The fastest spreading factor that leaves each link the margin, or else the slowest."""
        margin_db = self.settings.margin_db if margin_db is None else margin_db
        too_weak = rssi[:, None] - margin_db < self.sensitivities_dbm
        return np.asarray(np.minimum(FASTEST + too_weak.sum(axis=1), self.spreading_factors[-1]))

    def charge(self, energy: EnergySettings) -> float:
        settings = self.settings
        return float(
            uplink_charge(self.spreading_factors[-1], settings.payload_bytes, settings.region)
        )
