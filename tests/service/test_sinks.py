"""A sink hears of every change to an event, through outages and restarts."""

import random
from contextlib import closing

import pandas as pd
import pytest

from motewise.service.context import Context
from motewise.service.events import Event, Journal
from motewise.service.history import export_history
from motewise.service.rounds.clock import Clock
from motewise.service.settings import ServeSettings
from motewise.service.sinks.sink import Sink


class Mailbox(Sink):
    """What is sent arrives only when the test says so, and a restart loses the rest."""

    name, is_up = "mailbox", True

    def __init__(self, store):
        store.journal, self.on_the_way = Journal(store.db), []
        super().__init__(Context(ServeSettings(), None, Clock(60), store, None))

    def is_open(self):
        return self.is_up

    def is_settled(self):
        return not self.on_the_way

    def events(self, news, report):
        self.on_the_way += [(event.id, event.began, event.ended) for event in news]


def alerts(names, now):
    return [Event("alert", name, "value", now, None, 9.0, name) for name in names]


@pytest.mark.parametrize("seed", range(3))
def test_every_change_arrives_in_order(tmp_path, open_store, seed):
    rng, since, expected, arrived = random.Random(seed), {}, [], []
    with closing(open_store(tmp_path / "store", pd.DataFrame({"id": ["a"]}))) as store:
        store.journal.record(Event("gap", "before the sink", "", 0, 0, None, ""))
        sink = Mailbox(store)
        for now in range(100):
            if (name := rng.choice("abc")) in since:
                expected.append((name, since.pop(name), now))
            else:
                expected.append((name, since.setdefault(name, now), None))
            sink.journal.follow(["alert"], alerts(since, now), now)
            sink.is_up = rng.random() < 0.7
            sink.catch_up(None)
            if (chance := rng.random()) < 0.5:
                arrived, sink.on_the_way = arrived + sink.on_the_way, []
            elif chance < 0.7:
                sink = Mailbox(store)
        sink.is_up = True
        sink.catch_up(None)
        arrived, sink.on_the_way = arrived + sink.on_the_way, []
        assert list(dict.fromkeys(arrived)) == expected
        sink.catch_up(None)
        (sink := Mailbox(store)).catch_up(None)
        assert sink.on_the_way == []


def test_an_event_that_the_broker_missed_is_published_after_a_restart(bench, plant):
    broker = bench.start_broker()
    with bench.service(plant[0], interval="365d", budget=0):
        broker.stop()
        bench.wait_for(lambda: len(export_history(bench.store, what="events")))
    broker.start()
    peer = bench.peer("motewise/events")
    bench.service(plant[0], interval="365d", budget=0)
    began, ended = bench.wait_for(lambda: (found := peer.read("motewise/events"))[1:] and found)
    assert (began["id"], began["ended"], ended["began"]) == ("broker", None, began["began"])
    assert ended["ended"] > ended["began"]
