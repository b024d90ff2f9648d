"""All that is wrong with the service, from any thread."""

import time
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from motewise._runtime.errors import listed
from motewise.service.broker.link import NOT_YET
from motewise.service.gateways.messages import iso_time
from motewise.service.gateways.topics import subscription
from motewise.service.health.findings import Health, Problem, length
from motewise.service.rounds.clock import EmulatedClock

if TYPE_CHECKING:
    from motewise.service.loop import Loop

STALLED_SECONDS = 5.0
_EMULATOR_SECONDS, _LISTING_SECONDS, _MISSING_ROUNDS = 5.0, 2.0, 3


def present_health(loop: "Loop") -> Health:
    """What the loop last found, and what must be seen even while it hangs."""
    link, problems = loop.link, list[Problem]()
    if loop.store_problem:
        problems.append(Problem("store", loop.store_problem))
    if problem := link.problem:
        problems.append(Problem("starting" if problem == NOT_YET else "broker", problem))
    elif time.monotonic() - loop.stepped_at > STALLED_SECONDS:
        problems.append(Problem("stalled", "the service has stalled, and takes no readings"))
    elif not (loop.presence.may_publish or loop.presence.has_rival):
        text = f"making sure that no other service publishes under {loop.presence.prefix}/"
        problems.append(Problem("starting", text, blinds=False))
    for reason in sorted(set((refusals := link.outbox.refusals).values())):
        topics = listed(topic for topic in refusals if refusals[topic] == reason)
        advice = "; check its ACL" * ("authorized" in reason)
        problems.append(Problem("denied", f"the broker refuses {topics}: {reason}{advice}", False))
    return Health(problems + loop.findings.problems, loop.findings.notices)


def examine(loop: "Loop") -> Health:
    """For the loop's own thread."""
    current = loop.rounds.current
    problems, notices = loop.presence.findings()
    losses, gaps = loop.outages.findings(current.length if current else 0)
    if first := _first_problem(loop):
        problems.insert(0, first)
    if loop.network_problem:
        problems.append(Problem("network", loop.network_problem, blinds=False))
    return Health(problems + losses, gaps + notices + _notices(loop))


def _first_problem(loop: "Loop") -> Problem | None:
    """Each of these explains those after it."""
    clock, rounds, gateway = loop.clock, loop.rounds, loop.settings.gateway
    if isinstance(clock, EmulatedClock):
        if clock.tick is None:
            return Problem("starting", "waiting for `motewise emulate` to start its clock")
        is_gone = time.time() > clock.ticked_at + _EMULATOR_SECONDS and not loop.link.problem
        if is_gone or not clock.tick.playing:
            return Problem("emulator", "the emulator has stopped")
    if rounds.current and clock.now() < rounds.current.time - rounds.current.length:
        text = f"the clock is behind the store, which is at {iso_time(rounds.current.time)}"
        return Problem("clock", text)
    if loop.bridge and loop.bridge.is_offline:
        return Problem("gateway", "Zigbee2MQTT says that it is offline")
    if not rounds.network.ids:
        if time.time() < (loop.link.connected_at or inf) + _LISTING_SECONDS:
            return Problem("starting", "looking for devices")
        text = f"no device has been found on {subscription(gateway, gateway.reading_topic)}"
        if others := sorted(loop.discovery.other_fields):
            wanted = listed(gateway.fields) or "a usual field"
            text += f" that sends {wanted}; some send {listed(others, 8)}"
        return Problem("no_devices", text)
    if loop.view.report is None or (
        not rounds.center and clock.now() > rounds.began + STALLED_SECONDS
    ):
        return Problem("starting", "fitting the first model of these sensors")
    return loop.reception.problem(rounds, clock.now(), loop.outages.ear.since)


def _notices(loop: "Loop") -> list[str]:
    rounds, settings, notices = loop.rounds, loop.settings, []
    network, report = rounds.network, loop.view.report
    if (skews := np.abs(rounds.devices.column("skew"))).any():
        count, most = np.count_nonzero(skews), length(round(skews.max()))
        notices.append(
            f"readings' times are corrected for {count:,} clocks that are up to {most} off"
        )
    if not (settings.listen_only or network.on_demand.all()):
        if (rounds.polling.among & ~network.on_demand).any():
            notices.append("polls of class A devices only add traffic: they arrive after an uplink")
        elif not rounds.polling.among.any():
            notices.append("no device is polled, as class A hears a poll only after its own uplink")
    if report and report.network is network and len(rounds.trend) >= _MISSING_ROUNDS:
        unheard = np.isnan(report.estimates).all(axis=(1, 2))
        if unheard.any() and not unheard.all():
            notices.append(f"no message has held {listed(np.array(network.fields)[unheard])} yet")
    if not loop.link.outbox.retain:
        notices.append("the broker retains no messages, so readers wait for the next status")
    return notices + (loop.applier.notices() if loop.applier else [])
