"""Whether devices behave as their reporting rules say.

Each report is compared with the one before it. Reports get lost and batteries speak up, so only a
habit counts. A device has broken its rule if most of its heartbeats are late, if nearly all its
reports have no cause, or if nearly all come only after a move of several deadbands. A rule that was
sent to a device, or that a gateway tells of, is not trusted until some reports have borne it out.
"""

from collections import Counter, defaultdict, deque
from itertools import compress
from math import inf, nan
from typing import Any

import numpy as np

from motewise._runtime.arrays import Bools
from motewise.sensing.quality.silence import HEARTBEAT_GRACE
from motewise.service.context import Context, Part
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
    """Keeps the events `rule`. A series is a quantity's place and a sensor's row."""

    def __init__(self, context: Context, network: ServedNetwork, marked: Bools) -> None:
        """`marked` is where such an event is going on."""
        super().__init__(context)
        self._network, self._last = network, dict[object, tuple[float, float]]()
        self._seen = defaultdict[object, deque[str]](lambda: deque(maxlen=_REMEMBERED))
        self._rules = np.nan_to_num([network.deadbands, network.heartbeats], nan=inf).T
        self._has_rule: Any = (self._rules < inf).any(axis=(1, 2))
        self.doubted = (network.unproven & network.measures) | marked
        """Where a device is not known to keep its rule, so that its silence says nothing."""
        self._began = self.now()
        """Earlier readings may have been made under another rule."""
        bound = {*compress(network.ids, self._has_rule.flat)}
        kept = [e for e in self.journal.ongoing.values() if e.id in bound]
        self.journal.follow(["rule"], kept, self._began)

    def hear(self, reading: Reading) -> None:
        network, values, steps = self._network, reading.payload.values, []
        row = network.rows[reading.sensor]
        if not (self._has_rule[row] and reading.status in ("fresh", "late")):
            return
        for at, (band, beat) in enumerate(self._rules[row].tolist()):
            then, before = self._last.get((at, row), (-inf, nan))
            if values[at] == values[at] and reading.time > then:
                self._last[at, row] = (-inf if reading.is_answer else reading.time), values[at]
                if then > self.clock.gap_end and then >= self._began and not reading.is_answer:
                    moved = abs(values[at] - before) / band
                    steps.append((at, band, beat, reading.time - then, moved))
        # One quantity's move, or its being outside a limit, sends the others along.
        low, high = network.limits[..., row]
        has_cause = any((values < low) | (values > high)) or any(m >= _ALMOST for *_, m in steps)
        for at, band, beat, waited, moved in steps:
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
                self._seen[at, row].append(kind)
                self._judge(at, row, Counter(self._seen[at, row]))

    def _judge(self, at: int, row: int, seen: Counter[str]) -> None:
        network, habit = self._network, max(_HABIT, _NEARLY_ALL * seen.total())
        name, quantity = network.ids[row], [*network.units][at]
        old = self.journal.ongoing.get(("rule", name, quantity))
        broken = [kind for kind in ("needless", "coarse") if seen[kind] >= habit]
        broken += ["late"] * (seen["late"] >= max(_PROOF, 2 * seen["beat"]))
        is_kept = not broken and seen["beat"] + seen["due"] >= max(_PROOF, seen.total() / 2)
        if broken and not old:
            reason = _BREACHES[broken[0]]
            self.journal.record(network.event("rule", name, quantity, self.now(), reason=reason))
        elif old and is_kept:
            self.journal.record(old.over(self.now()))
        self.doubted[at, row] = not is_kept and bool(broken or old or network.unproven[row])
