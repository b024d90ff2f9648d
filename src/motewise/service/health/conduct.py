"""Whether devices behave as their reporting rules say.

Each report is compared with the one before it. Reports get lost and batteries speak up, so only a
habit counts. A device has broken its rule if most of its heartbeats are late, if nearly all its
reports have no cause, or if nearly all come only after a move of several deadbands. A rule that was
sent to a device, or that a gateway tells of, is not trusted until some reports have borne it out.
"""

from collections import Counter, defaultdict, deque
from math import inf, nan
from typing import Any

import numpy as np

from motewise._runtime.arrays import Bools
from motewise.sensing.quality.silence import HEARTBEAT_GRACE
from motewise.service.context import Context, Part
from motewise.service.events import Event
from motewise.service.network import ServedNetwork
from motewise.service.store import Reading

_REMEMBERED, _PROOF, _HABIT, _NEARLY_ALL = 16, 3, 6, 0.8
"""The reports that are remembered, that bear a rule out, and that make a habit; and its share."""

_ALMOST, _COARSE = 0.85, 2.5
"""The share of a deadband or heartbeat that is cause to report; and a big move, in deadbands."""

_BREACHES = {
    "late": "is quiet for longer than its heartbeat",
    "needless": "reports when its rule gives no cause",
    "coarse": "reports only after moves of several deadbands",
}


class Conduct(Part):
    """Keeps the events `rule`. What it has seen of a series goes when the rule changes."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._rules: dict[str, list[tuple[Any, ...]]] = {}
        """By sensor: its name, a quantity, the deadband and the heartbeat."""
        self._last: dict[object, tuple[float, float]] = {}
        self._seen = defaultdict[object, deque[str]](lambda: deque(maxlen=_REMEMBERED))

    def serve(self, network: ServedNetwork) -> None:
        """Take a network's rules, with infinity for what is not set."""
        self._network, self._is_news = network, True
        bands, beats = np.nan_to_num([network.deadbands.T, network.heartbeats.T], nan=inf).tolist()
        self._rules = {
            name: [(name, *rule) for rule in zip(network.units, *own, strict=True)]
            for name, *own in zip(network.ids, bands, beats, strict=True)
            if np.min(own) < inf
        }

    def hear(self, reading: Reading) -> None:
        if reading.sensor not in self._rules or reading.status not in ("fresh", "late"):
            return
        network, steps = self._network, []
        row = network.rows[reading.sensor]
        for rule, value in zip(self._rules[reading.sensor], reading.payload.values, strict=True):
            then, before = self._last.get(rule[:2], (-inf, nan))
            if value == value and reading.time > then:
                self._last[rule[:2]] = (-inf if reading.is_answer else reading.time), value
                if then > self.clock.gap_end and not (reading.is_answer or reading.is_buffered):
                    steps.append((rule, reading.time - then, abs(value - before) / rule[2]))
        # One quantity's move, or its being outside a limit, sends the others along.
        low, high = network.limits[..., row]
        is_outside = any((reading.payload.values < low) | (reading.payload.values > high))
        has_cause = is_outside or any(moved >= _ALMOST for *_, moved in steps)
        for rule, waited, moved in steps:
            *_, band, beat = rule
            is_bound = band < inf or (network.unproven[row] and not network.listed[row])
            if waited > HEARTBEAT_GRACE * beat:
                kind = "late"
            elif network.predicted[row]:
                kind = "beat"  # its deadband lies around a forecast
            elif moved >= _COARSE and waited > self.clock.interval:
                kind = "coarse"
            elif waited >= _ALMOST * beat:
                kind = "beat"
            else:
                kind = "needless" if is_bound and not has_cause else "due"
            if min(band, beat) < inf:
                self._seen[rule].append(kind)
                self._is_news = True

    def judge(self) -> Bools | None:
        """Where silence is not to be trusted, or None if nothing has changed."""
        if not self._is_news:
            return None
        network, now, events = self._network, self.now(), []
        doubted = np.zeros(network.measures.shape, bool)
        for name, rules in self._rules.items():
            row = network.rows[name]
            for at, rule in enumerate(rules):
                seen, old = (
                    Counter(self._seen.get(rule)),
                    self.journal.ongoing.get(("rule", *rule[:2])),
                )
                habit = max(_HABIT, _NEARLY_ALL * seen.total())
                broken = [kind for kind in ("needless", "coarse") if seen[kind] >= habit]
                broken += ["late"] * (seen["late"] >= max(_PROOF, 2 * seen["beat"]))
                is_kept = not broken and seen["beat"] + seen["due"] >= max(_PROOF, seen.total() / 2)
                if broken:
                    label, breach = network.labels[row], _BREACHES[broken[0]]
                    text = f"{label} ignores its reporting rule for {rule[1]}: it {breach}"
                    event = Event("rule", *rule[:2], now, None, None, text)
                    events.append(event._replace(zone=network.zones[row]))
                elif old and not is_kept:
                    events.append(old)
                doubted[at, row] = not is_kept and bool(broken or old or network.unproven[row])
        self.journal.follow(["rule"], events, now)
        self._is_news = False
        return doubted
