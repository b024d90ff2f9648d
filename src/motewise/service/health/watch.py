"""All that is wrong with the service, gathered from its parts."""

from collections.abc import Iterator
from math import inf
from time import monotonic, time

import numpy as np

from motewise._runtime.errors import listed
from motewise._runtime.formatting import duration
from motewise.files.gateways.gateway import Json, iso_time
from motewise.service.broker.link import NOT_YET
from motewise.service.context import Part
from motewise.service.events import Problem, health_of
from motewise.service.health.presence import Presence
from motewise.service.health.reception import MessageCounts
from motewise.service.rounds.reports import Report
from motewise.service.rounds.rounds import LiveRounds

STALLED_SECONDS, _LISTING_SECONDS, _MISSING_ROUNDS, _MOST_SENTENCES = 5.0, 2.0, 3, 10


class Watch(Part):
    """The working thread tells it what it finds, and any thread may ask for the health."""

    store_problem = ""

    def __init__(self, presence: Presence) -> None:
        super().__init__(presence.context)
        self._presence, self.reception = presence, MessageCounts(self.context)
        self._began = monotonic()
        self.stepped_at, self.found = self._began, [Problem("starting", "starting")]

    def problems(self) -> list[Problem]:
        """What the working thread last found, and what must be seen even while it hangs."""
        return [*self._urgent(), *self.found]

    def health(self) -> Json:
        return health_of(self.problems())

    def examine(self, rounds: LiveRounds, report: Report | None) -> Iterator[Problem]:
        """What the rounds show. Only the working thread may call it."""
        network, among = rounds.network, rounds.polling.among
        if first := rounds.clock.problem(not self.link.problem) or self._first(rounds, report):
            yield first
        yield from self._presence.problems()
        # The devices that a limit names may be just about to be found.
        if network.unused and monotonic() > self._began + _LISTING_SECONDS:
            more = len(network.unused) - _MOST_SENTENCES
            text = " ".join(network.unused[:_MOST_SENTENCES]) + f" So are {more:,} more." * (
                more > 0
            )
            yield Problem(text, "limits", blinds=False)
        if network.guessed:
            yield Problem(f"the limits of {listed(network.guessed)} are taken for temperatures")
        topics = {message.topic for message in self.reception.strays}
        if others := sorted(filter(None, map(self.gateway.sender_of, topics))):
            yield Problem(
                f"readings from {listed(others, 20)} are not watched: no sensor has that id"
            )
        if any(skews := abs(rounds.devices.column("skew"))):
            count, most = sum(skews > 0), duration(round(max(skews)))
            yield Problem(
                f"readings' times are corrected for {count:,} clocks that are up to {most} off"
            )
        if not (rounds.settings.listen_only or network.on_demand.all()):
            if any(among & ~network.on_demand):
                yield Problem(
                    "polls of class A devices only add traffic: they arrive after an uplink"
                )
            elif not any(among):
                yield Problem(
                    "no device is polled, as class A hears a poll only after its own uplink"
                )
        if report and report.network is network and len(rounds.trend) >= _MISSING_ROUNDS:
            unheard = np.array(network.fields)[np.isnan(report.estimates).all(axis=(1, 2))]
            if 0 < len(unheard) < len(network.fields):
                yield Problem(f"no message has held {listed(unheard)} yet")
        if not self.link.outbox.retain:
            yield Problem("the broker retains no messages, so readers wait for the next status")

    def _urgent(self) -> Iterator[Problem]:
        presence, refusals = self._presence, self.link.outbox.refusals
        if self.store_problem:
            yield Problem(self.store_problem, "store")
        if problem := self.link.problem:
            yield Problem(problem, "starting" if problem == NOT_YET else "broker")
        elif monotonic() > self.stepped_at + STALLED_SECONDS:
            yield Problem("the service has stalled, and takes no readings", "stalled")
        elif not (presence.may_publish or monotonic() < presence.rival_until):
            text = f"making sure that no other service publishes under {presence.prefix}/"
            yield Problem(text, "starting", blinds=False)
        for reason in sorted({*refusals.values()}):
            topics = listed(topic for topic in refusals if refusals[topic] == reason)
            advice = "; check its ACL" * ("authorized" in reason)
            yield Problem(f"the broker refuses {topics}: {reason}{advice}", "denied", blinds=False)

    def _first(self, rounds: LiveRounds, report: Report | None) -> Problem | None:
        """Each of these explains those after it."""
        now, current, gateway = rounds.clock.now(), rounds.current, self.gateway
        if current and now < current.time - current.length:
            return Problem(
                f"the clock is behind the store, which is at {iso_time(current.time)}", "clock"
            )
        if gateway.problem:
            return Problem(gateway.problem, "gateway")
        if not rounds.network.ids:
            if time() < (self.link.connected_at or inf) + _LISTING_SECONDS:
                return Problem("looking for devices", "starting")
            text = f"no device has been found on {gateway.subscription()}"
            if others := sorted(gateway.other_fields):
                wanted = listed(gateway.layout.fields) or "a usual field"
                text += f" that sends {wanted}; some send {listed(others, 8)}"
            return Problem(text, "no_devices")
        if not report or (not rounds.center and now > rounds.began + STALLED_SECONDS):
            return Problem("fitting the first model of these sensors", "starting")
        return self.reception.problem(rounds)
