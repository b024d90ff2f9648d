"""The service's state for Prometheus."""

from collections.abc import Iterator

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from motewise.service.health.watch import present_health
from motewise.service.loop import Loop
from motewise.service.rounds.reports import FLAGS, Report


class Metrics(Collector):
    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def collect(self) -> Iterator[Metric]:
        loop, rounds = self._loop, self._loop.rounds
        messages = CounterMetricFamily("motewise_messages", "By outcome.", labels=["outcome"])
        for outcome, count in loop.reception.counts.items():
            messages.add_metric([outcome], count)
        yield messages
        for name, text, count in (
            ("rounds", "Closed rounds.", loop.closed_rounds),
            ("polls", "Polls sent.", loop.polls),
            ("fits", "Models fitted to the present network.", rounds.refits[0].count),
        ):
            yield CounterMetricFamily(f"motewise_{name}", text, count)
        totals = rounds.savings.totals
        for name, text, value in (
            ("healthy", "1 if /healthz lists no problem.", not present_health(loop).problems),
            ("connected", "1 if subscribed at the broker.", loop.link.problem is None),
            ("messages_saved_ratio", "Both ways, as on the page.", totals and totals.saved),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"motewise_{name}", text, float(value))
        if totals and totals.rmse:
            text = "The error that polling would leave."
            errors = GaugeMetricFamily("motewise_shadow_rmse", text, labels=["quantity"])
            for quantity, rmse in zip(rounds.network.units, totals.rmse, strict=True):
                errors.add_metric([quantity], np.nan if rmse is None else rmse)
            yield errors
        if report := loop.view.report:
            yield from _by_sensor(report)


def _by_sensor(report: Report) -> Iterator[Metric]:
    yield GaugeMetricFamily("motewise_round_timestamp_seconds", "The open round.", report.time)
    columns = {
        "estimate": ("The estimated value.", report.estimates[..., 0]),
        "estimate_low": ("The lower end of its 95% interval.", report.estimates[..., 1]),
        "estimate_high": ("The upper end of its 95% interval.", report.estimates[..., 2]),
        "reading_timestamp_seconds": ("The time of the latest message.", report.heard),
        "poll_outstanding": ("1 while a poll awaits its answer.", report.waiting),
        "alert": ("1 if outside its limits.", report.alerts),
    } | {flag: (f"1 if flagged {flag}.", report.flag(flag)) for flag in FLAGS}
    network = report.network
    labels = [
        [network.ids[row], network.quantities[at]] for at, row in np.argwhere(network.measures)
    ]
    for name, (text, values) in columns.items():
        family = GaugeMetricFamily(f"motewise_{name}", text, labels=["sensor", "quantity"])
        numbers = np.broadcast_to(values, network.measures.shape)[network.measures].astype(float)
        for label, value in zip(labels, numbers.tolist(), strict=True):
            family.add_metric(label, value)
        yield family
