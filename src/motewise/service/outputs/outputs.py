"""Sends each result where it belongs: to the journal, the service's topics and Home Assistant."""

import time

from motewise.service.events import SENSOR_KINDS, Event, Journal, sensor_events
from motewise.service.health.findings import Problem
from motewise.service.health.presence import Presence
from motewise.service.outputs.home_assistant import HomeAssistant
from motewise.service.outputs.publisher import Publisher
from motewise.service.rounds.reports import Report
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Store

_UNRECORDED = ("starting", "session", "overflow")
"""Problems that are no news, or that are kept as gaps."""


class Outputs:
    def __init__(
        self, presence: Presence, journal: Journal, store: Store, settings: ServeSettings
    ) -> None:
        self._presence, self._journal, self._is_emulated = presence, journal, settings.emulated
        self._publisher = Publisher(presence.link, settings.gateway)
        self.home = HomeAssistant(presence.link, store) if settings.home_assistant else None

    def estimates(self, report: Report | None) -> None:
        if report and self._is_open:
            self._publisher.estimates(self._presence.prefix, report)
            if self.home:
                self.home.states(self._presence.prefix, report)

    def alerts_and_faults(self, report: Report) -> None:
        now = report.time if self._is_emulated else time.time()
        self._journal.follow(SENSOR_KINDS, sensor_events(report, now), now)
        changed = {event.id for event in self._journal.unpublished if event.kind in SENSOR_KINDS}
        self._events()
        if self.home and changed and self._is_open:
            self.home.states(self._presence.prefix, report, changed)

    def tend(self, problems: list[Problem], report: Report | None) -> None:
        """Record the service's own problems, and send what a new connection needs."""
        now = time.time()
        by_cause = {p.cause: p.text for p in problems if p.cause not in _UNRECORDED}
        events = [
            Event("problem", cause, "", now, None, None, text) for cause, text in by_cause.items()
        ]
        self._journal.follow(["problem"], events, now)
        self._events()
        if self.home and report and self._is_open:
            self.home.announce(self._presence.prefix, report)

    @property
    def _is_open(self) -> bool:
        return self._presence.link.problem is None and self._presence.may_publish

    def _events(self) -> None:
        if self._presence.may_publish:
            news, self._journal.unpublished = self._journal.unpublished, []
            if prefix := self._presence.prefix:
                self._publisher.events(prefix, news, self._journal.ongoing)
