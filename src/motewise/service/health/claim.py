"""Which of the services on one broker may publish under a prefix.

The broker gives all services their statuses in one order. So a service whose own status comes back
before any other's has the prefix, and one that hears of another first waits for it to speak again.
"""

from math import inf

BEAT_SECONDS = 10.0
"""A living service repeats its status at least so often."""

ECHO_SECONDS, REPLY_SECONDS = 5.0, 2.0
_ANYONE = ""


class Claim:
    """Moments called `now` are on a monotonic clock."""

    def __init__(self) -> None:
        self.since = inf
        """The Unix time from which the prefix is ours. Of two holders, the earlier keeps it."""
        self._echo_by, self._is_echoed = inf, False
        self._awaited: dict[str, float] = {}
        """Until when each service that may hold the prefix has to say so, by client id."""

    @property
    def is_held(self) -> bool:
        return self.since < inf

    def announce(self, now: float) -> None:
        """Our status has gone out. An ACL may keep it from ever coming back."""
        self._echo_by = min(self._echo_by, now + ECHO_SECONDS)

    def interrupt(self) -> None:
        """The connection is down or behind, so the lack of an echo means nothing."""
        self._echo_by = inf

    def echo(self, now: float, retains: bool) -> None:
        """Our status has come back. With nothing retained, only a reply shows another service."""
        if not (self._is_echoed or retains):
            self._awaited[_ANYONE] = now + REPLY_SECONDS
        self._echo_by, self._is_echoed = inf, True

    def is_unechoed(self, now: float) -> bool:
        return now > self._echo_by

    def hear(self, now: float, client_id: str, since: float, is_old: bool) -> bool:
        """Another service says that it is online. True if we must give way to it."""
        if not self.is_held and (is_old or not self._is_echoed):
            self._awaited[client_id] = now + 2 * BEAT_SECONDS
        return not is_old and since < self.since

    def forget(self, client_id: str) -> None:
        self._awaited.pop(client_id, None)

    def lose(self, now: float, client_id: str) -> None:
        """Hold back for as long as the holder goes on speaking."""
        self.since, self._awaited[client_id] = inf, now + 2 * BEAT_SECONDS

    def settle(self, now: float, unix_time: float) -> None:
        """All that had come by `now` has been heard."""
        is_contested = any(now < deadline for deadline in self._awaited.values())
        if not is_contested and (self._is_echoed or self.is_unechoed(now)):
            self.since = min(self.since, unix_time)
