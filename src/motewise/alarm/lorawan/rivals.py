"""What a LoRaWAN site can do about alarm bursts without a plan, each at its best.

Each rival takes the air and some alarms to tune on, which must not be those that score it.
None spends the link margin, which guards against changes that no simulation here has, unless the
deadline cannot be met otherwise.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise.alarm.lorawan.air import ANY_CHANNEL, HOUR_MS, Air, Frames
from motewise.alarm.simulate.traffic import Alarms
from motewise.network.radios.lorawan import FASTEST, symbol_ms
from motewise.network.settings import MAX_DETECTION_MS
from motewise.streams import generator

AS_GOOD = 0.7
"""A remedy that is harder to deploy must miss under this share of what an easier one does."""
_NEGLIGIBLE = 1e-3
_SPREADS = np.array([0.005, 0.015, 0.05, 0.15, 0.5, 1.5])  # as shares of the deadline
_TIE = 1.03  # a design must miss so many times less to displace a simpler one
_COPIES, _CONFIRMED_TRIES = (1, 2, 3, 4, 5, 8), (2, 4, 8)
_ACK_TIMEOUT_SPAN_MS = 2000.0
_WINDOW_SHARES = 1.0, 0.75, 0.5, 0.25
_LATER_DEADLINES = 4  # the window of a random delay's later copy
_LISTENING_SYMBOLS = 16, 24, 32  # left before the deadline; a look takes 6 to 32


class Design(NamedTuple):
    """One way to send alarms."""

    frames: Frames
    settings: str
    """What to set, in words."""
    server: pd.DataFrame | None = None
    """For devices as sold: each one's id, spreading_factor, data_rate, nb_trans and confirmed.

    Its `fastest_rate` is the data rate that it is held to, whatever its link would allow.
    """


def shipped(air: Air, _: Alarms | None = None) -> Design:
    """One unconfirmed frame at once, on a random channel, at the rate that ADR gave."""
    return _stock(air, air.spreading_factors, FASTEST, 1, False, "as shipped")


def tuned(air: Air, alarms: Alarms) -> Design:
    """The settings of devices as sold that miss least: copies, ACKs, and a spread of rates.

    Rates are spread by moving devices, at random and in equal shares, to the few fastest ones.
    None is moved to a rate that its link cannot bear, or whose frame outlasts the deadline.
    """
    phy, designs = air.phy, [shipped(air)]
    fitting = 1 + air.deadline_ms // (phy.airtimes_ms[0] + phy.pause_ms)
    tries = [(count, False) for count in _COPIES if count <= fitting]
    tries += [(count, True) for count in _CONFIRMED_TRIES if 1 + count // 2 <= fitting]
    turns = generator(air.seed, "spread rates").permutation(len(air.rssi))
    spreads = range(1, _slowest(air) - FASTEST + 2)
    acks = "a downlink for every uplink"
    if hourly := air.network.radio.uplinks_per_hour:
        acks += f", or {24 * hourly:,.0f} a day for each device"
    for (count, confirmed), spread, (rates, how) in product(tries, spreads, _rates(air)):
        words = f"devices spread over SF7 to SF{FASTEST + spread - 1}, " * (spread > 1)
        words += (
            f"confirmed, with up to {count} tries and {acks}" if confirmed else f"NbTrans {count}"
        )
        fastest = FASTEST + turns % spread
        if not confirmed or _may_acknowledge(air, np.maximum(rates, fastest)):
            designs.append(_stock(air, rates, fastest, count, confirmed, words + how))
    return _best(air, alarms, designs)


def random_delay(air: Air, alarms: Alarms, listen: bool = False) -> Design:
    """One frame after a random delay, from the window that misses least.

    Like a plan, it sends one more copy once the deadline has passed.
    """
    designs = []
    delays = np.array([[0], [air.deadline_ms + air.network.radio.detection_ms]])
    tried = product(_rates(air), _WINDOW_SHARES, _LISTENING_SYMBOLS if listen else [0])
    for (factors, how), share, symbols in tried:
        needed = air.phy.airtimes_ms[factors - FASTEST] + symbols * symbol_ms(factors)
        windows = share * np.maximum(air.deadline_ms - needed, 0)
        jitters = np.broadcast_arrays(windows, _LATER_DEADLINES * air.deadline_ms)
        frames = Frames(np.arange(len(factors)), factors, ANY_CHANNEL, delays, jitters, listen)
        words = f"a delay of up to {windows.max():,.0f} ms" + listen * ", then TR013's listening"
        designs.append(Design(frames, words + how))
    return _best(air, alarms, designs)


RIVALS: dict[str, Callable[[Air, Alarms], Design]] = {
    "lorawan": shipped,
    "lorawan-tuned": tuned,
    "random-delay": random_delay,
    "random-delay-csma": lambda air, alarms: random_delay(air, alarms, listen=True),
}
"""The simplest to deploy comes first. The first two need no firmware of one's own."""


def _best(air: Air, alarms: Alarms, designs: list[Design]) -> Design:
    """The first design that misses nearly as few messages as any."""
    missed = np.array([air.play(one.frames, alarms).missed for one in designs])
    return designs[np.argmax(missed <= _TIE * missed.min())]


def _allowance_ms(air: Air) -> float:
    """The airtime that the duty cycle leaves for each message, in an hour with one alarm."""
    return air.phy.region.duty_cycle * HOUR_MS / (1 + (air.network.radio.uplinks_per_hour or 0))


def _may_acknowledge(air: Air, factors: Ints) -> bool:
    """Whether the duty cycle lets each gateway answer an hour's uplinks in the first window."""
    region, answers = air.phy.region, air.phy.acks_ms[factors - FASTEST]
    busiest = np.bincount(air.rssi.argmax(axis=1), answers).max()
    return bool(busiest <= _allowance_ms(air) * len({*region.sub_bands}))


def _slowest(air: Air) -> int:
    """The slowest spreading factor whose frame fits both the deadline and the duty cycle."""
    allowed = air.phy.spreading_factors
    fits = air.phy.airtimes_ms[allowed - FASTEST] <= min(air.deadline_ms, _allowance_ms(air))
    return int(allowed[fits].max(initial=FASTEST))


def _rates(air: Air) -> Iterator[tuple[Ints, str]]:
    """Spreading factors to try, and words for them: today's, and after a log those of the links.

    They are made faster where a frame would outlast the deadline, unless that cuts a device off.
    """
    best = air.rssi.max(axis=1)
    tried = (air.spreading_factors, ""), (air.phy.adr(best), ", with each rate fitted to its link")
    for factors, how in tried[: 1 + (air.rates is not None)]:
        hurried = np.minimum(factors, _slowest(air))
        yield np.where(hurried >= air.phy.adr(best, 0), hurried, factors), how


def _stock(
    air: Air, rates: Ints, fastest: Ints | int, tries: int, confirmed: bool, settings: str
) -> Design:
    """Every uplink is sent so many times, or as often as the duty cycle lets its device."""
    region, factors = air.phy.region, np.maximum(rates, fastest)
    counts = np.clip(_allowance_ms(air) // air.phy.airtimes_ms[factors - FASTEST], 1, tries)
    device = np.arange(len(factors)).repeat(counts := counts.astype(int))
    timeouts = confirmed * _ACK_TIMEOUT_SPAN_MS * (np.diff(device, prepend=-1) == 0)
    frames = Frames(
        device, factors[device], jitter_ms=timeouts, confirmed=confirmed, routine_too=True
    )
    server = {
        "id": air.network.devices.ids,
        "spreading_factor": factors,
        "data_rate": region.data_rates[0] - (factors - FASTEST),
        "fastest_rate": region.data_rates[0] - (fastest - FASTEST),
        "nb_trans": counts,
        "confirmed": confirmed,
    }
    return Design(frames, settings, pd.DataFrame(server))


def against_spread(air: Air, schemes: Mapping[str, Frames], alarms: Alarms) -> pd.DataFrame:
    """The share of messages that each scheme misses, as devices notice less or more sharply.

    The schemes stay as they were made, for the stated spread.
    """
    tried = np.minimum(_SPREADS * air.deadline_ms, MAX_DETECTION_MS)
    spreads = pd.Index(np.union1d(tried, air.network.radio.detection_ms), name="detection_ms")
    missed = [[air.play(one, alarms, ms).missed for one in schemes.values()] for ms in spreads]
    return pd.DataFrame(missed, spreads, list(schemes))


def worth_deploying(missed: "pd.Series[float]") -> str:
    """Of schemes listed simplest first, the first that misses few, or nearly as few as any."""
    return str(missed.index[missed <= max(missed.min() / AS_GOOD, _NEGLIGIBLE)][0])


def break_even_ms(spreads: pd.DataFrame, rival: str) -> float | None:
    """The least spread of detection from which on a rival is as good as the plan, if any."""
    as_good = spreads["planned"] >= AS_GOOD * spreads[rival]
    return min(as_good.index[as_good[::-1].cummin()[::-1]], default=None)
