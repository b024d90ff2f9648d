"""The service's state for Prometheus."""

from collections.abc import Iterable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from motewise.service.loop import Loop
from motewise.service.rounds.reports import FLAGS


def _family(kind: Any, name: str, text: str, values: Iterable[Any], **labels: Iterable[str]) -> Any:
    """A sample for each value that is not None, with its labels."""
    family = kind(f"motewise_{name}", text, labels=labels)
    for value, *own in zip(values, *labels.values(), strict=False):
        if value is not None:
            family.add_metric(own, float(value))
    return family


def metrics(loop: Loop) -> bytes:
    """In Prometheus's text format."""
    return generate_latest(SimpleNamespace(collect=partial(_families, loop)))


def _families(loop: Loop) -> Iterator[Any]:
    rounds, report = loop.rounds, loop.report
    counts, totals = loop.reception.counts, rounds.savings.totals() or {}
    counter, gauge = partial(_family, CounterMetricFamily), partial(_family, GaugeMetricFamily)
    yield counter("messages", "By outcome.", counts.values(), outcome=counts)
    yield counter("rounds", "Closed rounds.", [loop.closed_rounds])
    yield counter("polls", "Polls sent.", [loop.polls])
    yield counter("fits", "Models fitted to the present network.", [rounds.refits[0].count])
    yield gauge("healthy", "1 if /healthz lists no problem.", [loop.watch.health()["ok"]])
    yield gauge("connected", "1 if subscribed at the broker.", [not loop.link.problem])
    yield gauge("messages_saved_ratio", "Both ways, as on the page.", [totals.get("saved")])
    text = "The error that polling would leave."
    yield gauge("shadow_rmse", text, totals.get("rmse", ()), quantity=rounds.network.units)
    if report:
        yield gauge("round_timestamp_seconds", "The open round.", [report.time])
        network, (mean, low, high) = report.network, np.moveaxis(report.estimates, -1, 0)
        at, rows = network.measures.nonzero()
        labels = {
            "sensor": np.take(network.ids, rows),
            "quantity": np.take([*network.units], at),
        }
        for name, text, values in (
            ("estimate", "The estimated value.", mean),
            ("estimate_low", "The lower end of its 95% interval.", low),
            ("estimate_high", "The upper end of its 95% interval.", high),
            ("reading_timestamp_seconds", "The time of the latest message.", report.heard),
            ("poll_outstanding", "1 while a poll awaits its answer.", report.waiting),
            ("alert", "1 if outside its limits.", report.marks["alert"]),
            ("unknown", "1 if it has a limit, and no good reading.", report.marks["unknown"]),
            *((flag, f"1 if flagged {flag}.", report.marks[flag]) for flag in FLAGS),
        ):
            yield gauge(name, text, np.broadcast_to(values, mean.shape)[at, rows], **labels)
