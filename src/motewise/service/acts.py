"""What an operator does: acknowledge, mute and set a limit. The store keeps each act."""

import json
import re
from collections.abc import Callable
from itertools import compress
from sqlite3 import Connection
from time import time
from typing import Any, Literal, Self

import pandas as pd
from pydantic import ConfigDict, Field, model_validator

from motewise._runtime.errors import InputError, listed, unknown
from motewise._runtime.formatting import duration
from motewise._runtime.progress import log
from motewise._runtime.settings import Seconds, Settings
from motewise.files.gateways.gateway import Message
from motewise.service.broker.outbox import Outgoing
from motewise.service.context import Part
from motewise.service.events import ALARMS, Event
from motewise.service.health.presence import Presence
from motewise.service.network import ServedNetwork

LIMITS = ("alert_low", "alert_high", "alert_delay")
ACTS = (
    "SELECT time, act, coalesce(id, '') AS id, quantity, \"by\", note, until, "
    f"{', '.join(LIMITS)} FROM acts LEFT JOIN sensors ON sensor = sensors.key"
)
"""The query for all acts. Each has its sensor's present id, so it follows a rename."""

_INSERT = """INSERT INTO acts VALUES (
    NULL, :time, :act, (SELECT key FROM sensors WHERE id = :id), :quantity, :by, :note, :until,
    :alert_low, :alert_high, :alert_delay
)"""
_ACKNOWLEDGE = f"""UPDATE events SET acknowledged_by = ?1 WHERE acknowledged_by IS NULL
    AND (kind IN {ALARMS} AND id = ?2 OR kind = 'problem' AND ?2 = '' AND ended IS NULL)"""
_SET_LIMITS = f"""SELECT id, quantity, {", ".join(LIMITS)}
    FROM acts JOIN sensors ON sensor = sensors.key
    WHERE acts.key IN (SELECT max(key) FROM acts WHERE act = 'limit' GROUP BY sensor, quantity)"""
_MUTES = f"SELECT id, until, max(time) FROM ({ACTS} WHERE act = 'mute') GROUP BY id"
_YEAR = 366 * 86400


class Act(Settings):
    """One act, as the page and the MQTT topics take it."""

    model_config = ConfigDict(str_max_length=1000, coerce_numbers_to_str=True)

    act: Literal["acknowledge", "mute", "limit"]
    id: str
    """A sensor, a zone, "*" for every sensor, or "" for the service's own problems."""
    by: str = Field(pattern=r"\S")
    note: str = ""
    length: Seconds | None = Field(None, ge=0, le=_YEAR, alias="for")
    """How long a mute lasts. A length of 0 ends one."""
    quantity: str = ""
    alert_low: float | None = None
    """A limit that is left out stays as it is, and `null` gives it back to the files."""
    alert_high: float | None = None
    alert_delay: Seconds | None = Field(None, ge=0, le=_YEAR)

    @classmethod
    def read(cls, payload: bytes, **more: str) -> Self:
        try:
            values = json.loads(payload) | more
        except (ValueError, TypeError, RecursionError):
            raise InputError('send a JSON object, such as {"id": "fridge", "by": "Ann"}') from None
        return cls.parse(values)

    @classmethod
    def _explain(cls, problem: Any) -> str:
        return super()._explain(problem).replace("setting", "field", 1)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.act == "mute") == (self.length is None):
            raise ValueError('a mute, and no other act, needs a length, such as "for": "2h"')
        if (self.act == "limit") == self.model_fields_set.isdisjoint(LIMITS):
            raise ValueError(f"a limit, and no other act, needs one of {listed(LIMITS)}")
        return self


def set_limits(db: Connection) -> tuple[pd.DataFrame, ...]:
    """The operators' limits that are in force, as a limits table, if there are any."""
    table = pd.read_sql(_SET_LIMITS, db).dropna(subset=LIMITS, how="all")
    return (table,) * bool(len(table))


def mutes(db: Connection) -> dict[str, float]:
    """Until when each muted sensor is. The service's own problems go by the empty id."""
    return {name: until for name, until, _ in db.execute(_MUTES) if until > time()}


def subject(event: Event) -> str:
    """The id by which an event is acknowledged or muted."""
    return "" if event.kind in ("problem", "gap") else event.id


class Acts(Part):
    """Carries out acts, on the working thread. `rebuild` puts the stored limits into force."""

    def __init__(self, presence: Presence, rebuild: Callable[[], None]) -> None:
        super().__init__(presence.context)
        self._presence, self._rebuild = presence, rebuild

    def hear(self, message: Message, network: ServedNetwork) -> None:
        """Carry out an act that came over MQTT, and publish what became of it."""
        answer: dict[str, Any] = {"act": (name := message.topic.rpartition("/")[2])}
        try:
            if message.retained:  # it would come again at each start, for alerts that nobody saw
                raise InputError("a retained act is ignored; publish it without retain")
            act = Act.read(message.payload, act=name)
            answer |= {"id": act.id, "by": act.by}
            answer["done"] = self.do(act, network)
        except InputError as error:
            answer["error"] = str(error)
            log.warning(f"refused a message on {message.topic}: {str(error)!r}")
        self.link.publish([Outgoing(f"{self._presence.prefix}/acts", json.dumps(answer))])

    def do(self, act: Act, network: ServedNetwork) -> str:
        """Store an act and carry it out. Returns a sentence that says what was done."""
        # A device that has left its gateway may still have an alert.
        names, known = [act.id], {*network.ids, *map(subject, self.journal.ongoing.values())}
        if act.id and act.id not in known:
            sensors = zip(network.ids, network.labels, network.zones, strict=True)
            if not (names := [name for name, *others in sensors if act.id in (*others, "*")]):
                raise InputError(unknown("sensor or zone", act.id, {*known, *network.zones} - {""}))
        now, before = time(), dict[Any, Any]()
        until = None if act.length is None else now + act.length
        row = act.model_dump() | {"time": now, "until": until}
        if act.act == "limit":
            row["quantity"], names = _measuring(act, names, network)
            before = pd.read_sql(_SET_LIMITS, self.db, ["id", "quantity"]).to_dict("index")
        stated = act.model_dump(include={*LIMITS}, exclude_unset=True)
        with self.db as db:
            for name in names:
                # A row holds all the limits that operators have set so far.
                kept = before.get((name, row["quantity"]), {})
                db.execute(_INSERT, row | kept | stated | {"id": name})
                if act.act == "acknowledge":
                    db.execute(_ACKNOWLEDGE, (act.by, name))
        self.journal.refresh()
        if act.act == "limit":
            try:
                self._rebuild()
            except InputError as error:
                with db:
                    db.execute("DELETE FROM acts WHERE time = ? AND act = 'limit'", [now])
                raise InputError(re.sub(r"^the limits frame, row \d+: ", "", str(error))) from None
        who = {"": "the service's problems", "*": "all sensors"}.get(act.id, act.id)
        done = {
            "acknowledge": f"acknowledged {who}",
            "mute": f"muted {who} for {duration(act.length)}" if act.length else f"unmuted {who}",
            "limit": f"set the {row['quantity']} limits of {who}",
        }[act.act]
        log.info(repr(done := f"{act.by} {done}"))
        return done


def _measuring(act: Act, names: list[str], network: ServedNetwork) -> tuple[str, list[str]]:
    """A limit's quantity, and those of the named sensors that measure it."""
    known = list(network.units)
    quantity = act.quantity or known[0] * (len(known) == 1)
    if quantity not in known:
        raise InputError(f"name the limit's quantity, which is one of {listed(known)}")
    able = {*compress(network.ids, network.measures[known.index(quantity)])}
    if not (names := [name for name in names if name in able]):
        raise InputError(f"{act.id!r} measures no {quantity}")
    return quantity, names
