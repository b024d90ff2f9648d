"""The live fusion center's entry points."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.network import read_walls
from motewise.files.options import ReadOptions
from motewise.files.parsing.rounds import describe_step, ticks
from motewise.files.readings import read_network
from motewise.files.sensors import read_sensors
from motewise.files.source import Readings, Source
from motewise.files.writing import PathLike
from motewise.plant.built_in import built_in_plant
from motewise.sensing.alerts.limits import Limits
from motewise.sensing.center.inputs import Budget
from motewise.service.broker.dialing import Dialer
from motewise.service.gateways.applying import read_requests
from motewise.service.gateways.messages import Gateway
from motewise.service.health.watch import present_health
from motewise.service.loop import Loop
from motewise.service.network import Stated, build_network, in_utc
from motewise.service.rounds.clock import EmulatedClock, WallClock
from motewise.service.running import finish, in_background
from motewise.service.settings import ServeSettings, given
from motewise.service.store.store import Store
from motewise.service.web.server import Page

_USUAL_INTERVAL, _SHORTEST_INTERVAL = 60.0, 0.001


class Service:
    """The fusion center, live on a broker, running in the background until `stop`.

    As a context manager it stops on leaving. Any thread may use it.

    Args:
        sensors: The network. Without it, a gateway's devices are found as they appear; plain
            JSON takes the readings' ids, or else the built-in plant that `emulate` plays.
        readings: Its history. Rows from the first live round on are never used.
        limits: Alert limits by zone or id, as for `FusionCenter`.
        walls: Walls that the map does not blend across.
        apply: A reporting table to send to Zigbee2MQTT's devices.
        read: Options for reading files.
        stop: Ends the service when it is set.
        **settings: Other fields of `ServeSettings`.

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
        broker: str | None = None,
        gateway: str | Mapping[str, Any] | None = None,
        interval: float | str | None = None,
        budget: Budget | None = None,
        store: PathLike | None = None,
        port: int | None = None,
        limits: Limits | None = None,
        walls: Source | None = None,
        apply: Source | None = None,
        read: ReadOptions | None = None,
        stop: threading.Event | None = None,
        **settings: Any,
    ) -> None:
        named = {"broker": broker, "gateway": gateway, "interval": interval, "budget": budget}
        chosen = ServeSettings.parse(given(named | {"store": store, "port": port}, settings, read))
        name, is_open = "emulated" if chosen.emulated else "live", chosen.discover
        if is_open is None:
            is_open = sensors is None and chosen.gateway.preset != "json" and not chosen.emulated
        if sensors is None and readings is None and not is_open:
            (sensors, readings), name = built_in_plant(), "demo"
            chosen = chosen.model_copy(update={"emulated": True})
            log.info("no sensors are given, so serving the built-in plant of `motewise emulate`")
        if apply is not None and (chosen.emulated or not chosen.gateway.is_zigbee):
            raise InputError("a reporting table can be applied only through zigbee2mqtt")
        stated = _stated(sensors, readings, walls, read, chosen.emulated)
        stated = stated._replace(limits=limits, is_open=is_open)
        network = build_network(stated, {}, chosen)
        requests = [] if apply is None else read_requests(apply, chosen.gateway, read)
        clock: EmulatedClock | WallClock = EmulatedClock(chosen.clock_topic)
        if not chosen.emulated:
            clock = WallClock(chosen.interval or _usual_interval(stated.history))
        # These refuse bad ids and credentials before any file is made.
        Gateway(chosen.gateway, network.ids, network.fields)
        Dialer(chosen)
        with ExitStack() as stack:
            self.store = chosen.store or Path(f"motewise-{name}.sqlite")
            kept = Store(self.store, network, "emulated" if chosen.emulated else "real")
            stack.enter_context(closing(kept))
            self._loop = stack.enter_context(closing(Loop(stated, kept, clock, chosen, requests)))
            self.url = stack.enter_context(closing(Page(self._loop))).url
            self._stop, self._resources = stop or threading.Event(), stack.pop_all()
        self._work = in_background(self._run)
        log.info(f"the live page is at {self.url}; readings go to {self.store}")

    @property
    def problems(self) -> list[str]:
        """What `/healthz` lists: why the service is not doing its job."""
        if self._work.done():
            return ["the service has stopped"]
        return [problem.text for problem in present_health(self._loop).problems]

    @property
    def notices(self) -> list[str]:
        """What is worth knowing, but leaves the service healthy."""
        return list(self._loop.findings.notices)

    @property
    def counts(self) -> dict[str, int]:
        """What has become of the messages since this start."""
        return dict(self._loop.reception.counts)

    def estimate(self) -> pd.DataFrame | None:
        """Each sensor's `mean`, `low`, `high`, `fresh`, flags and `alert`; None before a model.

        With several quantities, the index is the quantity and the id.
        """
        report = self._loop.view.report
        return report.frame() if report else None

    def applied(self) -> pd.DataFrame | None:
        """Each rule of `apply`: `id`, `quantity`, `state` (took, waiting or refused), `reason`."""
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


def serve(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    broker: str | None = None,
    gateway: str | Mapping[str, Any] | None = None,
    interval: float | str | None = None,
    budget: Budget | None = None,
    store: PathLike | None = None,
    port: int | None = None,
    **settings: Any,
) -> None:
    """Run a `Service`, which takes the same arguments, until `stop`, SIGINT or SIGTERM.

    >>> import tempfile, threading, motewise
    >>> (stop := threading.Event()).set()  # another thread would set it later
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     motewise.serve(gateway="zigbee2mqtt", store=f"{folder}/live.sqlite", port=0, stop=stop)
    """
    Service(
        sensors, readings, broker=broker, gateway=gateway, interval=interval, budget=budget,
        store=store, port=port, **settings,
    ).wait()  # fmt: skip


def _stated(
    sensors: Source | None,
    readings: Readings | None,
    walls: Source | None,
    read: ReadOptions | None,
    emulated: bool,
) -> Stated:
    history: dict[str, pd.DataFrame] = {}
    if readings is not None:
        table, history = read_network(sensors, readings, read)
        history = in_utc(history, emulated)
    else:
        table = (
            pd.DataFrame({"id": []}, dtype="str")
            if sensors is None
            else read_sensors(sensors, read)
        )
    return Stated(
        table, history, read, walls=None if walls is None else read_walls(walls, table, read)
    )


def _usual_interval(history: dict[str, pd.DataFrame]) -> float:
    times = next((frame.index for frame in history.values()), pd.DatetimeIndex([]))
    gaps = np.diff(ticks(pd.DatetimeIndex(times))) / 1e6
    interval = max(_SHORTEST_INTERVAL, float(np.median(gaps))) if len(gaps) else _USUAL_INTERVAL
    log.info(f"a round lasts {describe_step(pd.Timedelta(seconds=interval))}")
    return interval
