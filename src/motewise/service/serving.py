"""The live fusion center's entry points."""

import threading
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any, Self

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.network import read_walls
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.sensors import read_sensors
from motewise.files.source import Readings, Source
from motewise.files.writing import PathLike
from motewise.plant.built_in import built_in_plant
from motewise.readings.rounds import Rounds
from motewise.readings.steps import describe_step
from motewise.sensing.limits.table import Limits
from motewise.service.applying import Applier
from motewise.service.broker.link import Link
from motewise.service.context import Context
from motewise.service.loop import Loop
from motewise.service.network import ServedNetwork, Stated
from motewise.service.rounds.clock import Clock, EmulatedClock
from motewise.service.running import finish, in_background
from motewise.service.settings_file import SettingsFile
from motewise.service.sinks.notify import Notifier, destinations
from motewise.service.store import Store
from motewise.service.web.server import serving_page

_USUAL_INTERVAL, _SHORTEST_INTERVAL = pd.Timedelta("1min"), 0.001
_WATCH_SECONDS, _HUNG_SECONDS = 0.5, 60.0


class Service:
    """The fusion center, live on a broker, running in the background until `stop`.

    As a context manager it stops on leaving. Any thread may use it.

    Args:
        sensors: The network. Without it, a gateway's devices are found as they appear; plain
            JSON takes the readings' ids, or else the built-in plant that `emulate` plays.
        readings: Its history. Rows from the first live round on are never used.
        limits: Alert limits by zone or id, as for `FusionCenter`.
        walls: Walls that the map does not blend across.
        apply: A reporting table to send to the devices, through Zigbee2MQTT, ChirpStack or The
            Things Stack. Or the folder that `sense schedule` wrote, which also makes the service
            take the predictors' reports.
        read: Options for reading files.
        settings_file: A TOML file with any of these tables' paths, and any settings. The
            arguments win over it. Its limits, and a limits file's, are read again when they change.
        stop: Ends the service when it is set.
        **settings: Fields of `ServeSettings`, such as `broker`, `gateway`, `interval`, `budget`,
            `store`, `port` and `notify`.

    >>> import motewise, socket
    >>> from tempfile import TemporaryDirectory
    >>> with socket.create_server(("127.0.0.1", 0)) as mute, TemporaryDirectory() as folder:
    ...     broker = f"mqtt://127.0.0.1:{mute.getsockname()[1]}"  # one that never answers
    ...     with motewise.Service(broker=broker, store=f"{folder}/live.sqlite", port=0) as service:
    ...         "broker" in service.problems[0], service.estimate()
    (True, None)
    """

    def __init__(
        self,
        sensors: Source | None = None,
        readings: Readings | None = None,
        *,
        limits: Limits | None = None,
        walls: Source | None = None,
        apply: Source | None = None,
        read: ReadOptions | None = None,
        settings_file: PathLike | None = None,
        stop: threading.Event | None = None,
        **settings: Any,
    ) -> None:
        tables = sensors, readings, limits, walls, apply
        self._file = file = SettingsFile(settings_file, tables, read, settings)
        sensors, readings, limits, walls, apply = file.tables.values()
        chosen, read, history = file.settings, file.read, dict[str, Rounds]()
        people = destinations(chosen)
        name, gateway = "emulated" if chosen.emulated else "live", chosen.gateway.gateway()
        if (is_open := chosen.discover) is None:
            is_open = sensors is None and gateway.names_its_fields and not chosen.emulated
        if sensors is readings is None and not is_open:
            (sensors, readings), name = built_in_plant(), "demo"
            chosen = chosen.model_copy(update={"emulated": True})
            log.info("no sensors are given, so serving the built-in plant of `motewise emulate`")
        if apply is not None and chosen.emulated:
            raise InputError(
                "a reporting table is for real devices, on zigbee2mqtt, chirpstack or things-stack"
            )
        if readings is not None:
            table, history = read_rounds(sensors, readings, read)
            history = _in_utc(history, chosen.emulated)
        elif sensors is not None:
            table = read_sensors(sensors, read)
        else:
            table = pd.DataFrame({"id": []}, dtype="str")
        walls = None if walls is None else read_walls(walls, table, read)
        stated = Stated(table, history, read, limits, walls, is_open)
        # These refuse bad ids, rules and credentials before any file is made.
        network, link = ServedNetwork(stated, gateway, chosen), Link(chosen)
        applier = None if apply is None else Applier(apply, read, gateway)
        clock = (
            EmulatedClock(chosen.clock_topic)
            if chosen.emulated
            else Clock(chosen.interval or _usual_interval(history))
        )
        with ExitStack() as stack:
            self.store = chosen.store or Path(f"motewise-{name}.sqlite")
            kept = Store(self.store, network, "emulated" if chosen.emulated else "real")
            stack.callback(kept.close)
            self._loop = Loop(Context(chosen, gateway, clock, kept, link), stated, applier)
            self._notifiers = [Notifier(self._loop.context, *each) for each in enumerate(people, 1)]
            self._loop.sinks += self._notifiers
            self.url = stack.enter_context(serving_page(self._loop))
            self._stop, self._resources = stop or threading.Event(), stack.pop_all()
        self._work = in_background(self._run)
        in_background(self._supervise)
        log.info(f"the live page is at {self.url}; readings go to {self.store}")

    @property
    def problems(self) -> list[str]:
        """What `/healthz` lists: why the service is not doing its job."""
        if self._work.done():
            return ["the service has stopped"]
        return list(self._loop.watch.health()["problems"])

    @property
    def notices(self) -> list[str]:
        """What is worth knowing, but leaves the service healthy."""
        return list(self._loop.watch.health()["notices"])

    @property
    def counts(self) -> dict[str, int]:
        """What has become of the messages since this start."""
        return dict(self._loop.reception.counts)

    def estimate(self) -> pd.DataFrame | None:
        """Each sensor's `mean`, `low`, `high`, `fresh`, flags and `alert`; None before a model.

        With several quantities, the index is the quantity and the id.
        """
        report = self._loop.report
        return report.frame() if report else None

    def applied(self) -> pd.DataFrame | None:
        """Each rule of `apply`: `id`, `quantity`, `state` and `reason`.

        The states are took, waiting, queued, refused and ignored.
        """
        return self._loop.applier.table() if self._loop.applier else None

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

    def _supervise(self) -> None:
        """Watch the limits' files, and tell people what the working thread cannot tell them."""
        watch = self._loop.watch
        while not (self._stop.wait(_WATCH_SECONDS) or self._work.done()):
            self._file.watch(self._loop)
            is_hung = monotonic() > watch.stepped_at + _HUNG_SECONDS
            if trouble := watch.store_problem or "it has stalled, and takes no readings" * is_hung:
                for notifier in self._notifiers:
                    notifier.cry(f"No alert can be raised: {trouble}.")


def serve(sensors: Source | None = None, readings: Readings | None = None, **options: Any) -> None:
    """Run a `Service`, which takes the same arguments, until `stop`, SIGINT or SIGTERM.

    >>> import tempfile, threading, motewise
    >>> (stop := threading.Event()).set()  # another thread would set it later
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     motewise.serve(gateway="zigbee2mqtt", store=f"{folder}/live.sqlite", port=0, stop=stop)
    """
    Service(sensors, readings, **options).wait()


def _in_utc(history: dict[str, Rounds], emulated: bool) -> dict[str, Rounds]:
    """A history with its times in UTC, none in the future, and what was logged on change held."""
    times = next(iter(history.values())).times
    if times.tz is None:
        if not emulated:
            log.info("the history has no time zone, so it is taken as this computer's")
        times = times.tz_localize("UTC" if emulated else "tzlocal()", "NaT", "NaT")
    times, kept = times.tz_convert("UTC"), np.asarray(times.notna())
    if not emulated and any(ahead := times > pd.Timestamp.now("UTC")):
        log.warning(f"left out {sum(ahead):,} rounds of history that are in the future")
        kept = kept & ~ahead
    return {name: Rounds(r.held().set_axis(times)[kept], r.quantity) for name, r in history.items()}


def _usual_interval(history: dict[str, Rounds]) -> float:
    steps = (r.times.to_series().diff().median() for r in history.values() if len(r.times) > 1)
    step: Any = next(steps, _USUAL_INTERVAL)
    log.info(f"a round lasts {describe_step(step)}")
    return float(max(_SHORTEST_INTERVAL, step.total_seconds()))
