"""The interface of every destination, and the cursor that lets it miss no event."""

from motewise.files.live_store import one
from motewise.service.context import Context, Part
from motewise.service.events import Event, Problem
from motewise.service.rounds.reports import Report

_LATEST = "SELECT coalesce(max(key), 0) FROM changes"


def printable(text: str) -> str:
    """Users' text cannot then start a new line, in a log or in a mail's header."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


class Sink(Part):
    """A destination. It is told of every change to an event at least once, and in order.

    Its cursor in the store moves only when the destination has all that was sent. So after an
    outage or a restart it goes on from there. A new sink starts with the next change.
    """

    name: str
    """What its cursor is stored under."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        with self.db as db:
            db.execute(f"INSERT OR IGNORE INTO cursors VALUES (?, ({_LATEST}))", [self.name])
        self._sent = self._kept = one(db, "SELECT change FROM cursors WHERE sink = ?", self.name)

    def is_open(self) -> bool:
        """Whether it can send now."""
        return True

    def is_settled(self) -> bool:
        """Whether the destination has all that was sent."""
        return True

    def is_behind(self) -> bool:
        """Whether there are changes that it has not sent."""
        return bool(one(self.db, _LATEST) > self._sent)

    def problems(self) -> list[Problem]:
        """What keeps it from delivering."""
        return []

    def events(self, news: list[Event], report: Report | None) -> None:
        """Send the events that have begun or ended. It is called often, also with none."""

    def estimates(self, report: Report) -> None:
        """Send a round's estimates. A later round's replace them, so they have no cursor."""

    def catch_up(self, report: Report | None) -> None:
        """Send the changes that it has not, and store how far they are known to have arrived."""
        if self.is_open():
            if self.is_settled():
                self.keep()
            news = self.journal.select("WHERE changes.key > ? ORDER BY changes.key", self._sent)
            self.events(news, report)
            if news:
                self._sent = one(self.db, _LATEST)

    def keep(self) -> None:
        """Store that the destination has all that was sent."""
        if self._kept < self._sent:
            with self.db as db:
                db.execute("REPLACE INTO cursors VALUES (?, ?)", (self.name, self._sent))
            self._kept = self._sent
