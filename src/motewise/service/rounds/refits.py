"""Fitting new fusion centers while the old one keeps working."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.process import in_process
from motewise._runtime.progress import log
from motewise.files.live_store import reading_from, utc_times
from motewise.readings.quantities import describe
from motewise.readings.rounds import Rounds
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.settings import CenterSettings
from motewise.service.context import Context
from motewise.service.network import ServedNetwork
from motewise.service.running import in_background
from motewise.service.store import Keys

_FEWEST_NEW_ROUNDS, _ROUNDS_AT_A_TIME, _NICENESS = 4, 3, 10
_LARGEST_FIT_ON_A_THREAD, _SMALLEST_SIZE = 100_000, 500
"""Quantities x sensors x rounds. Even a short history costs as much as that many rounds."""

Fit = tuple[FusionCenter, int]
"""A center, and the number of rounds behind it."""

_FITTING = threading.Lock()
"""One fit runs at a time, however quickly the network changes."""


def moment(center: FusionCenter, time: float) -> pd.Timestamp:
    """A round's time for `center`, which may have moved an irregular history's last row later."""
    stamp = pd.Timestamp(round(time * 1e6), unit="us", tz="UTC")
    return max(stamp, center.time or stamp)


def tell(
    center: FusionCenter, ids: list[str], time: float, readings: Floats, down: Bools | bool = False
) -> None:
    """Give a center readings (quantities, sensors), NaN for none, and who is `down`."""
    stamp = moment(center, time)
    named = np.isfinite(readings) | down
    for quantity, row, own in zip(center.quantities, readings, named, strict=True):
        told = {ids[at]: float(row[at]) for at in np.flatnonzero(own).tolist()}
        if told or center.time != stamp:
            center.tell(stamp, told, quantity=quantity)


def _fit(
    network: ServedNetwork,
    store: Path,
    keys: Keys,
    settings: CenterSettings,
    as_polled: bool,
    before: float,
    history_end: float,
) -> Fit:
    """Fit on the given history until `history_end`, and on the store's rounds `before`."""
    with reading_from(store) as db:
        stored = dict(islice(keys.rounds(db, before, as_polled), settings.memory))
    columns = pd.MultiIndex.from_product([list(network.units), network.ids])
    cells = np.reshape([*stored.values()], (len(stored), len(columns)))
    joined = pd.DataFrame(cells, utc_times([*stored]), columns)
    if network.history:
        given = pd.concat(network.history, axis=1, sort=True).reindex(columns=columns)
        joined = joined.combine_first(given[given.index < utc_times([history_end])[0]])
    joined = joined.reindex(columns=columns).sort_index().dropna(how="all")
    history = {
        q: Rounds(pd.DataFrame(joined[q]), describe(q, unit)) for q, unit in network.units.items()
    }
    center = FusionCenter(
        network.sensors,
        history if len(joined) else None,
        quantities=network.units,
        walls=network.stated.walls,
        **settings.replace(refit=False).model_dump(),
    )
    center.set_reporting(network.predictors)
    center.flags()  # its first call audits the past, for which no alert should wait
    return center, len(joined)


def _gently(fit: Callable[[], Fit]) -> Fit:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    return fit()


@cache
def _compile() -> None:
    """A new installation compiles the center's code on first use, which must hold up no reading."""
    x, y = np.random.default_rng(0).random((2, 12))
    center = FusionCenter(pd.DataFrame({"id": range(12), "x": x, "y": y}))
    for number, time in enumerate(utc_times(range(3))):
        center.ask(time, 3)
        center.tell(time, dict(enumerate(np.sin(x + y + number))))
        center.estimate()


class Refits:
    """Starts a fit whenever the history has grown by half, and brings its result up to date."""

    center: FusionCenter | None = None
    job: Future[Fit] | None = None
    count = _due_in = _fitted = 0
    _closed = False

    def __init__(self, context: Context, network: ServedNetwork, as_polled: bool) -> None:
        """With `as_polled`, it sees only what a service that listens would have polled."""
        self._network, self._settings, self._child = network, context.settings.center, ExitStack()
        self.as_polled = as_polled
        self._fit = partial(
            _fit, network, context.store.path, context.store.keys, self._settings, as_polled
        )
        self._missed = deque[tuple[float, Floats]](maxlen=self._settings.memory)

    @property
    def busy(self) -> bool:
        """Whether a fit is running, or has yet to be told of rounds that closed meanwhile."""
        return bool(self.job and (self._missed or not self.job.done()))

    def round_closed(self, time: float, readings: Floats) -> None:
        if np.isfinite(readings).any():
            self._due_in -= 1
            if self.job:
                self._missed.append((time, readings))

    def start(self, open_round: float, history_end: float) -> None:
        """Start a fit if one is due."""
        if not self.job and self._due_in <= 0 and (self._settings.refit or not self.center):
            self.job = in_background(lambda: self._run(partial(self._fit, open_round, history_end)))

    def tend(self, may_replace: bool) -> bool:
        """Do a moment's work. True if a new center is then in use."""
        if not (self.job and self.job.done()):
            return False
        before = self.center
        if self.center and (error := self.job.exception()):
            log.warning(f"a refit failed, so the last model stays: {error}")
        else:
            center, self._fitted = self.job.result()
            for _ in range(min(_ROUNDS_AT_A_TIME, len(self._missed))):
                tell(center, self._network.ids, *self._missed.popleft())
            if self._missed or (self.center and not may_replace):
                return False
            self.center, self.count = center, self.count + 1
        self.job = None
        self._missed.clear()
        self._due_in = max(_FEWEST_NEW_ROUNDS, min(self._fitted // 2, self._settings.memory))
        return self.center is not before

    def close(self) -> None:
        self._closed = True
        self._child.close()

    def _run(self, fit: Callable[[], Fit]) -> Fit:
        """A large refit gets a process, as a busy thread would starve the receiving one."""
        with _FITTING, self._child:
            _compile()
            size = max(self._fitted, _SMALLEST_SIZE) * self._network.measures.size
            if self.center and size > _LARGEST_FIT_ON_A_THREAD:
                fit = self._child.enter_context(in_process(partial(_gently, fit)))
            if self._closed:
                raise CancelledError
            return fit()
