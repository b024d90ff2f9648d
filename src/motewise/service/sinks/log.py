"""Events in the service's log."""

from motewise._runtime.progress import log
from motewise.service.events import Event
from motewise.service.rounds.reports import Report
from motewise.service.sinks.sink import Sink, printable

_MOST_LOGGED = 10
_LOGGED_AT_SOURCE = {("problem", "broker", None), ("problem", "store", None)}


class Log(Sink):
    """Alerts are all logged, and a flood of other events is cut short."""

    name = "log"

    def events(self, news: list[Event], report: Report | None) -> None:
        others = 0
        for kind, name, _, _, ended, value, text, *_ in news:
            others += kind != "alert"
            if kind == "alert" or (
                others <= _MOST_LOGGED and (kind, name, ended) not in _LOGGED_AT_SOURCE
            ):
                is_over = ended is not None and kind not in ("gap", "reporting")
                say = log.info if is_over or (kind == "reporting" and value) else log.warning
                say("resolved: " * is_over + printable(text))
        if others > _MOST_LOGGED:
            log.warning(f"{others - _MOST_LOGGED:,} more such events are in the store")
