"""What all parts of a running service share."""

from typing import NamedTuple

from motewise.files.gateways.gateway import Gateway
from motewise.service.broker.link import Link
from motewise.service.rounds.clock import Clock
from motewise.service.settings import ServeSettings
from motewise.service.store import Store


class Context(NamedTuple):
    settings: ServeSettings
    gateway: Gateway
    clock: Clock
    store: Store
    link: Link


class Part:
    """A part of the service, which has each member of the `Context` as an attribute."""

    def __init__(self, context: Context) -> None:
        self.settings, self.gateway, self.clock, self.store, self.link = self.context = context
        self.db, self.journal = self.store.db, self.store.journal
        self.layout, self.now = self.settings.gateway, self.clock.now
