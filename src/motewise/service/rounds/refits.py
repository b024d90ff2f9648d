"""Fitting new fusion centers while the old one keeps working."""

import os
import pickle
import subprocess
import sys
from collections import deque
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.progress import log
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.settings import CenterSettings
from motewise.service.history import stored_rounds, utc_times
from motewise.service.running import in_background

TREND_ROUNDS = 48
_FEWEST_NEW_ROUNDS, _ROUNDS_AT_A_TIME = 4, 3
_LARGEST_FIT_ON_A_THREAD, _SMALLEST_SIZE = 100_000, 500
"""Sensors x rounds. Even a short history costs as much as that many rounds."""


class Fit(NamedTuple):
    """A center, the number of rounds behind it, and the last of them."""

    center: FusionCenter
    rounds: int
    latest: pd.DataFrame


def moment(center: FusionCenter, time: float) -> pd.Timestamp:
    """A round's time for `center`, which may have moved an irregular history's last row later."""
    stamp = pd.Timestamp(round(time * 1e6), unit="us", tz="UTC")
    return stamp if center.time is None else max(stamp, center.time)


def fit(
    sensors: pd.DataFrame, given: pd.DataFrame, store: Path, before: float, settings: CenterSettings
) -> Fit:
    """A center that knows the `given` history and the store's latest rounds `before` a time."""
    history = stored_rounds(store, list(given.columns), before, settings.memory)
    if len(given):
        history = pd.concat([given, history]).groupby(level=0).last() if len(history) else given
    history = history.dropna(how="all")
    center = FusionCenter(sensors, history, **settings.replace(refit=False).model_dump())
    return Fit(center, len(history), history.tail(TREND_ROUNDS).copy())


class Refits:
    """Starts a fit whenever the history has grown by half, and brings its result up to date."""

    def __init__(
        self, sensors: pd.DataFrame, given: pd.DataFrame, store: Path, settings: CenterSettings
    ) -> None:
        self.count = 0
        self._sensors, self._given, self._store, self._settings = sensors, given, store, settings
        self._job: Future[Fit] | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._missed: deque[tuple[float, dict[str, float]]] = deque(maxlen=settings.memory)
        self._due_in, self._fitted, self._closed = 0, 0, False

    def round_closed(self, time: float, readings: dict[str, float]) -> None:
        self._due_in -= bool(readings)
        if self._job and readings:
            self._missed.append((time, readings))

    def tend(self, open_round: float, history_end: float) -> None:
        """Do a moment's work. Of the given history, only what is before `history_end` is used."""
        if self._job is None:
            if self._due_in <= 0 and (self._settings.refit or not self.count):
                given = self._given[self._given.index < utc_times(np.array([history_end]))[0]]
                task = (self._sensors, given, self._store, open_round, self._settings)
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
        if self._child:
            self._child.kill()

    def _catch_up(self) -> None:
        if self._job and self._job.done() and not self._job.exception():
            center = self._job.result().center
            for _ in range(min(_ROUNDS_AT_A_TIME, len(self._missed))):
                time, readings = self._missed.popleft()
                center.tell(moment(center, time), readings)

    def _rest(self) -> None:
        self._job = None
        self._missed.clear()
        self._due_in = max(_FEWEST_NEW_ROUNDS, min(self._fitted // 2, self._settings.memory))

    def _run(self, task: tuple[Any, ...]) -> Fit:
        """A large refit gets a process, as a busy thread would starve the receiving one."""
        size = max(self._fitted, _SMALLEST_SIZE) * len(self._sensors)
        if not self.count or size <= _LARGEST_FIT_ON_A_THREAD:
            return fit(*task)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "motewise.service.rounds.fit_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        ) as self._child:
            if self._closed:
                self._child.kill()
            output, errors = self._child.communicate(pickle.dumps(task))
        if self._child.returncode:
            raise RuntimeError(errors.decode(errors="replace").strip().rpartition("\n")[2])
        result: Fit = pickle.loads(output)
        return result
