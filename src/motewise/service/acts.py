"""What an operator does: acknowledge, mute and set a limit. The store keeps each act."""

import json
import re
from collections.abc import Callable
from sqlite3 import Connection
from time import time
from typing import Any, Literal, Self

import pandas as pd
from pydantic import ConfigDict, Field, model_validator

from motewise._runtime.errors import InputError, listed, unknown
from motewise._runtime.formatting import duration
from motewise._runtime.progress import log
from motewise._runtime.settings import Settings
from motewise.files.gateways.gateway import Message
from motewise.service.broker.queues import Outgoing
from motewise.service.context import Part
from motewise.service.events import ALARMS, Event
from motewise.service.health.presence import Presence
from motewise.service.network import ServedNetwork
from motewise.service.settings import Seconds

LIMITS = ("alert_low", "alert_high", "alert_delay")
ACTS = (
    "SELECT time, act, coalesce(id, '') AS id, quantity, \"by\", note, until, "
    f"{', '.join(LIMITS)} FROM acts LEFT JOIN sensors ON sensor = sensors.key"
)
"""The query for all acts. Each has its sensor's present id, so it follows a rename."""

_ACKNOWLEDGE = "UPDATE events SET acknowledged_by = ?1 WHERE acknowledged_by IS NULL"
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

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.act == "mute") == (self.length is None):
            raise ValueError('a mute, and no other act, needs a length, such as "for": "2h"')
        if (self.act == "limit") == self.model_fields_set.isdisjoint(LIMITS):
            raise ValueError(f"a limit, and no other act, needs one of {listed(LIMITS)}")
        return self


def latest(db: Connection, act: str) -> pd.DataFrame:
    """The last act of one kind for each sensor and quantity."""
    last = "SELECT max(key) FROM acts WHERE act = ? GROUP BY sensor, quantity"
    kinds = dict.fromkeys(LIMITS, float)
    return pd.read_sql(f"{ACTS} WHERE acts.key IN ({last})", db, params=[act], dtype=kinds)


def set_limits(db: Connection) -> tuple[pd.DataFrame, ...]:
    """The operators' limits that are in force, as a limits table, if there are any."""
    table = latest(db, "limit").dropna(subset=LIMITS, how="all")
    return (table[["id", "quantity", *LIMITS]],) * bool(len(table))


def mutes(db: Connection) -> dict[str, float]:
    """Until when each muted sensor is. The service's own problems go by the empty id."""
    query = f"SELECT id, until, max(time) FROM ({ACTS} WHERE act = 'mute') GROUP BY id"
    return {name: until for name, until, _ in db.execute(query) if until > time()}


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
        names = [act.id]
        if act.id and act.id not in network.rows:
            sensors = zip(network.ids, network.labels, network.zones, strict=True)
            names = [name for name, *others in sensors if act.id in (*others, "*")]
        if not names:
            raise InputError(
                unknown("sensor or zone", act.id, {*network.ids, *network.zones} - {""})
            )
        quantity, limits, now = "", dict.fromkeys(names, (None,) * len(LIMITS)), time()
        if act.act == "limit":
            quantity, limits = self._limits(act, names, network)
        until = None if act.length is None else now + act.length
        with self.store.db as db:
            (before,) = db.execute("SELECT coalesce(max(key), 0) FROM acts").fetchone()
            db.executemany(
                "INSERT INTO acts VALUES "
                "(NULL, ?, ?, (SELECT key FROM sensors WHERE id = ?), ?, ?, ?, ?, ?, ?, ?)",
                [(now, act.act, n, quantity, act.by, act.note, until, *limits[n]) for n in limits],
            )
            if act.act == "acknowledge":
                which = (
                    f"kind IN {ALARMS} AND id = ?2" if act.id else "kind = 'problem' AND ?2 = ''"
                )
                db.executemany(f"{_ACKNOWLEDGE} AND {which}", [(act.by, name) for name in names])
        self.journal.refresh()
        if act.act == "limit":
            try:
                self._rebuild()
            except InputError as error:
                with db:
                    db.execute("DELETE FROM acts WHERE key > ?", [before])
                raise InputError(re.sub(r"^the limits frame, row \d+: ", "", str(error))) from None
        who = {"": "the service's problems", "*": "all sensors"}.get(act.id, act.id)
        done = {
            "acknowledge": f"acknowledged {who}",
            "mute": f"muted {who} for {duration(act.length)}" if act.length else f"unmuted {who}",
            "limit": f"set the {quantity} limits of {who}",
        }[act.act]
        log.info(repr(done := f"{act.by} {done}"))
        return done

    def _limits(
        self, act: Act, names: list[str], network: ServedNetwork
    ) -> tuple[str, dict[str, Any]]:
        """The quantity, and for each sensor that has it, all that operators have now set."""
        known = list(network.units)
        quantity = act.quantity or known[0] * (len(known) == 1)
        if quantity not in known:
            raise InputError(f"name the limit's quantity, which is one of {listed(known)}")
        measures = network.measures[known.index(quantity)]
        if not (names := [name for name in names if name and measures[network.rows[name]]]):
            raise InputError(f"{act.id!r} measures no {quantity}")
        table = latest(self.store.db, "limit")
        table = table[table["quantity"] == quantity].set_index("id").reindex(names)[[*LIMITS]]
        table = table.assign(**act.model_dump(include={*LIMITS}, exclude_unset=True))
        return quantity, dict(zip(names, table.to_numpy(float).tolist(), strict=True))
