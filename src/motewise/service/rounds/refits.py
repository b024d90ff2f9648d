"""Fitting new fusion centers while the old one keeps working."""

import os
from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.process import in_process
from motewise._runtime.progress import log
from motewise.files.readings import held
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.settings import CenterSettings
from motewise.service.network import Network, history_of
from motewise.service.running import in_background
from motewise.service.store.opening import reading_from
from motewise.service.store.rounds import Keys, stored_rounds, utc_times

TREND_ROUNDS = 96
_FEWEST_NEW_ROUNDS, _ROUNDS_AT_A_TIME, _NICENESS = 4, 3, 10
_LARGEST_FIT_ON_A_THREAD, _SMALLEST_SIZE = 100_000, 500
"""Quantities x sensors x rounds. Even a short history costs as much as that many rounds."""


class Task(NamedTuple):
    """What to fit on: the given history until `history_end`, and the store's rounds `before`."""

    network: Network
    store: Path
    keys: Keys
    settings: CenterSettings
    as_polled: bool = False
    before: float = 0.0
    history_end: float = 0.0


class Fit(NamedTuple):
    """A center, the number of rounds behind it, and the last of them by time."""

    center: FusionCenter
    rounds: int
    latest: dict[float, Floats]


def moment(center: FusionCenter, time: float) -> pd.Timestamp:
    """A round's time for `center`, which may have moved an irregular history's last row later."""
    stamp = pd.Timestamp(round(time * 1e6), unit="us", tz="UTC")
    return stamp if center.time is None else max(stamp, center.time)


def tell(
    center: FusionCenter, network: Network, time: float, readings: Floats, down: Bools | None = None
) -> None:
    """Give a center readings (quantities, sensors), NaN for none, and who is `down`."""
    stamp = moment(center, time)
    for quantity, row in zip(network.units, readings, strict=True):
        rows = np.flatnonzero(np.isfinite(row) if down is None else np.isfinite(row) | down)
        if len(rows) or center.time != stamp:
            names = [network.ids[at] for at in rows.tolist()]
            center.tell(stamp, dict(zip(names, row[rows].tolist(), strict=True)), quantity=quantity)


def fit(task: Task) -> Fit:
    network = task.network
    with reading_from(task.store) as db:
        times, stored = stored_rounds(
            db, task.keys, task.before, task.settings.memory, task.as_polled
        )
    end, history = utc_times(np.array([task.history_end]))[0], {}
    for at, quantity in enumerate(network.units):
        frame = pd.DataFrame(stored[:, at], utc_times(times), network.ids)
        if (given := history_of(network.stated, quantity, len(network.units))) is not None:
            frame = frame.combine_first(held(given[given.index < end])).reindex(columns=network.ids)
        history[quantity] = frame
    joined = pd.concat(history, axis=1, sort=True).dropna(how="all")
    for quantity, unit in network.units.items():
        history[quantity] = pd.DataFrame(joined[quantity])
        history[quantity].attrs = {"quantity": quantity, "unit": unit, "on_change": False}
    center = FusionCenter(
        network.sensors,
        history if len(joined) else None,
        quantities=network.units,
        walls=network.stated.walls,
        **task.settings.replace(refit=False).model_dump(),
    )
    tail = joined.tail(TREND_ROUNDS)
    rounds = tail.to_numpy(float).reshape(len(tail), len(network.units), len(network.ids))
    return Fit(
        center, len(joined), {t.timestamp(): r for t, r in zip(tail.index, rounds, strict=True)}
    )


def _fit_gently(task: Task) -> Fit:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    return fit(task)


@cache
def _compile() -> None:
    """A new installation compiles the center's code on first use, which must hold up no reading."""
    places = np.random.default_rng(0).random((12, 2))
    center = FusionCenter(pd.DataFrame(places, columns=["x", "y"]).reset_index(names="id"))
    for number, time in enumerate(utc_times(np.arange(3.0))):
        center.ask(time, 3)
        center.tell(time, dict(enumerate(np.sin(places.sum(axis=1) + number))))
        center.estimate()


class Refits:
    """Starts a fit whenever the history has grown by half, and brings its result up to date."""

    def __init__(self, task: Task) -> None:
        self.count = 0
        self._task, self._settings = task, task.settings
        self._job: Future[Fit] | None = None
        self._child = ExitStack()
        self._missed: deque[tuple[float, Floats]] = deque(maxlen=task.settings.memory)
        self._due_in, self._fitted, self._closed = 0, 0, False

    def round_closed(self, time: float, readings: Floats) -> None:
        if np.isfinite(readings).any():
            self._due_in -= 1
            if self._job:
                self._missed.append((time, readings))

    def tend(self, open_round: float, history_end: float) -> None:
        """Do a moment's work. Of the given history, only what is before `history_end` is used."""
        if self._job is None:
            if self._due_in <= 0 and (self._settings.refit or not self.count):
                task = self._task._replace(before=open_round, history_end=history_end)
                self._job = in_background(lambda: self._run(task))
        elif self._job.done() and (error := self._job.exception()):
            if not self.count:
                raise error
            log.warning(f"a refit failed, so the last model stays: {error}")
            self._rest()
        else:
            self._catch_up()

    @property
    def ready(self) -> bool:
        """Whether there is a new fit, which has been told every closed round."""
        job = self._job
        return bool(job and job.done() and not job.exception() and not self._missed)

    @property
    def busy(self) -> bool:
        return self._job is not None and not self.ready

    @property
    def is_running(self) -> bool:
        return self._job is not None and not self._job.done()

    def take(self) -> Fit | None:
        """The new fit, if it can be made ready now."""
        self._catch_up()
        if not (self._job and self.ready):
            return None
        result = self._job.result()
        self.count, self._fitted = self.count + 1, result.rounds
        self._rest()
        return result

    def close(self) -> None:
        self._closed = True
        self._child.close()

    def _catch_up(self) -> None:
        if self._job and self._job.done() and not self._job.exception():
            center = self._job.result().center
            for _ in range(min(_ROUNDS_AT_A_TIME, len(self._missed))):
                tell(center, self._task.network, *self._missed.popleft())

    def _rest(self) -> None:
        self._job = None
        self._missed.clear()
        self._due_in = max(_FEWEST_NEW_ROUNDS, min(self._fitted // 2, self._settings.memory))

    def _run(self, task: Task) -> Fit:
        """A large refit gets a process, as a busy thread would starve the receiving one."""
        size = max(self._fitted, _SMALLEST_SIZE) * task.network.measures.size
        _compile()
        if not self.count or size <= _LARGEST_FIT_ON_A_THREAD:
            return fit(task)
        with self._child:
            result = self._child.enter_context(in_process(partial(_fit_gently, task)))
            if self._closed:
                self._child.close()
            return result()
