"""The service's state for Prometheus."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from motewise.service.loop import Loop
from motewise.service.rounds.reports import FLAGS, Report


class Metrics(Collector):
    def __init__(self, loop: Loop, listen_only: bool) -> None:
        self._loop, self._listen_only = loop, listen_only

    def collect(self) -> Iterator[Metric]:
        loop, view = self._loop, self._loop.view
        messages = CounterMetricFamily("motewise_messages", "By outcome.", labels=["outcome"])
        for outcome, count in loop.counts.items():
            messages.add_metric([outcome], count)
        yield messages
        totals, polls = view.totals, "shadow_polls" if self._listen_only else "polls"
        for name, text, count in (
            ("rounds", "Closed rounds that polled, or would have.", totals.rounds),
            (polls, "Polls in those rounds.", totals.polls),
            ("full_polls", "Polls that asking everyone would have taken.", totals.full_polls),
            ("fits", "Models fitted since the start.", view.fits),
        ):
            yield CounterMetricFamily(f"motewise_{name}", text, count)
        for name, text, value in (
            ("healthy", "1 if /healthz lists no problem.", not loop.problems()),
            ("connected", "1 if subscribed at the broker.", loop.link.problem is None),
            ("polls_saved_ratio", "Against asking everyone.", totals.saved),
            ("shadow_rmse", "The error that polling would leave.", totals.rmse),
        ):
            if value is not None and (self._listen_only or name != "shadow_rmse"):
                yield GaugeMetricFamily(f"motewise_{name}", text, float(value))
        if view.report:
            yield from _by_sensor(view.report)


def _by_sensor(report: Report) -> Iterator[Metric]:
    yield GaugeMetricFamily("motewise_round_timestamp_seconds", "The open round.", report.time)
    columns = {
        "estimate": ("The estimated value.", report.estimates[:, 0]),
        "estimate_low": ("The lower end of its 95% interval.", report.estimates[:, 1]),
        "estimate_high": ("The upper end of its 95% interval.", report.estimates[:, 2]),
        "reading_timestamp_seconds": ("The time of the latest reading.", report.heard),
        "poll_outstanding": ("1 while a poll awaits its answer.", report.waiting),
    } | {flag: (f"1 if {flag}.", report.flags[:, at]) for at, flag in enumerate(FLAGS)}
    for name, (text, values) in columns.items():
        family = GaugeMetricFamily(f"motewise_{name}", text, labels=["sensor"])
        for sensor, value in zip(report.ids, values.tolist(), strict=True):
            family.add_metric([sensor], float(value))
        yield family
