"""The live fusion center's entry points."""

import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_FUSED_SENSORS, require_at_most
from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.parsing.rounds import describe_step, ticks
from motewise.files.readings import read_readings
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.plant.built_in import built_in_plant
from motewise.service.broker.link import Link
from motewise.service.gateways.messages import Gateway
from motewise.service.loop import Loop
from motewise.service.rounds.clock import EmulatedClock, WallClock
from motewise.service.rounds.rounds import Rounds
from motewise.service.running import finish, in_background
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Store
from motewise.service.web.server import Page


class Service:
    """The fusion center, live on a broker, running in the background until `stop`.

    As a context manager it stops on leaving. Any thread may use it.

    Args:
        sensors: The network. Without it, the built-in plant, as `emulate` plays it.
        readings: Its history. Rows from the first live round on are never used.
        read: Options for reading files.
        **settings: Fields of `ServeSettings`.
    """

    def __init__(
        self,
        sensors: Source | None = None,
        readings: Source | None = None,
        *,
        read: ReadOptions | None = None,
        **settings: Any,
    ) -> None:
        chosen = ServeSettings.parse(settings)
        name = "emulated" if chosen.emulated else "live"
        if sensors is None:
            if readings is not None:
                raise InputError("a history needs its sensors' positions; give --sensors FILE")
            (sensors, readings), name = built_in_plant(), "demo"
            chosen = chosen.model_copy(update={"emulated": True})
            log.info("no --sensors, so serving the built-in plant that `motewise emulate` plays")
        table = read_sensors(sensors, read)
        require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
        history = _history(readings, table, read, chosen.emulated)
        gateway = Gateway(chosen.gateway, table["id"].tolist())
        topics = [gateway.subscription(chosen.gateway.reading_topic)]
        clock: EmulatedClock | WallClock
        if chosen.emulated:
            clock = EmulatedClock(chosen.clock_topic)
            topics.append(clock.topic)
        else:
            clock = WallClock(chosen.interval or _usual_interval(history))
        Link(chosen, topics)  # refuses bad credentials before any file is made
        kind = {"clock": "emulated" if chosen.emulated else "real", "field": chosen.gateway.field}
        with ExitStack() as stack:
            self.store = chosen.store or Path(f"motewise-{name}.sqlite")
            store = stack.enter_context(closing(Store(self.store, table, kind)))
            rounds = Rounds(table, history, store, clock, chosen)
            stack.callback(rounds.refits.close)
            link = stack.enter_context(closing(Link(chosen, topics, store.client_id)))
            self._loop = Loop(link, gateway, store, rounds, clock)
            page = stack.enter_context(closing(Page(self._loop, table, clock, chosen)))
            self.url = page.url
            self._stop, self._resources = threading.Event(), stack.pop_all()
        self._work = in_background(self._run)
        log.info(f"the live map is at {self.url}; readings go to {self.store}")

    @property
    def problems(self) -> list[str]:
        """What `/healthz` lists: why the service is not doing its job."""
        return ["the service has stopped"] if self._work.done() else self._loop.problems()

    @property
    def counts(self) -> dict[str, int]:
        """What has become of the messages since this start."""
        return dict(self._loop.counts)

    def estimate(self) -> pd.DataFrame | None:
        """Each sensor's `mean`, `low`, `high`, `fresh` and flags; None until there is a model."""
        report = self._loop.view.report
        return report.frame() if report else None

    def wait(self) -> None:
        """Block until `stop`, SIGINT or SIGTERM. Raises what ended the service, if anything did."""
        finish(self._work, self._stop)

    def stop(self) -> None:
        """End the service, and wait until it has let go of its store and port."""
        self._stop.set()
        self._work.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _run(self) -> None:
        with self._resources:
            self._loop.run(self._stop)


def serve(
    sensors: Source | None = None,
    readings: Source | None = None,
    *,
    read: ReadOptions | None = None,
    **settings: Any,
) -> None:
    """Run a `Service` until SIGINT or SIGTERM."""
    Service(sensors, readings, read=read, **settings).wait()


def _history(
    readings: Source | None, sensors: pd.DataFrame, read: ReadOptions | None, emulated: bool
) -> pd.DataFrame:
    """Wide, with times in UTC."""
    if readings is None:
        return pd.DataFrame(
            index=pd.DatetimeIndex([], tz="UTC"), columns=sensors["id"], dtype=float
        )
    history = read_readings(readings, sensors, read)
    times = pd.DatetimeIndex(history.index)
    if times.tz is None:
        if not emulated:
            log.info(
                "the history has no time zone, so it is taken as this computer's; see --timezone"
            )
        zone = "UTC" if emulated else "tzlocal()"
        times = times.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    history = history.set_axis(times.tz_convert("UTC"))[times.notna()]
    if not emulated and (ahead := ticks(pd.DatetimeIndex(history.index)) > time.time() * 1e6).any():
        log.warning(f"left out {ahead.sum():,} rounds of history that are in the future")
        history = history[~ahead]
    return history


def _usual_interval(history: pd.DataFrame) -> float:
    gaps = np.diff(ticks(pd.DatetimeIndex(history.index))) / 1e6
    interval = max(0.001, float(np.median(gaps))) if len(gaps) else 60.0
    log.info(f"a round lasts {describe_step(pd.Timedelta(seconds=interval))}; see --interval")
    return interval
