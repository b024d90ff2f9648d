"""Messages reach a real mail server and a real ntfy, whatever is down for a while."""

import json
import logging
from types import SimpleNamespace
from unittest.mock import MagicMock

import pandas as pd
import pytest

from motewise.files.gateways.gateway import Gateway
from motewise.service.acts import Act
from motewise.service.events import Event
from motewise.service.history import export_history
from motewise.service.settings import NOTIFY
from motewise.service.sinks.notify import Notifier, compose

SECRET = "hunter2-secret"
ODD = "<b>küche</b>\r\nBcc: x"
FRIDGES = pd.DataFrame({"id": ["a", "b", "c", "d"], "zone": "cold store", "alert_high": 8})
QUIET = {"interval": "365d", "budget": 0}


class Mailpit:
    def __init__(self, bench):
        self._bench, self._smtp, self._web = bench, bench.free_port(), bench.free_port()
        self.url = f"mailto://ann:{SECRET}@127.0.0.1:{self._smtp}?from=a@x.invalid&to=b@x.invalid"

    def start(self):
        command = [self._bench.tool("notify/bin/mailpit"), "--disable-version-check", "--quiet"]
        command += ["--smtp", f"127.0.0.1:{self._smtp}", "--listen", f"127.0.0.1:{self._web}"]
        command += ["--smtp-auth-accept-any", "--smtp-auth-allow-insecure", "--smtp-disable-rdns"]
        self._bench.start([*command, "--database", "mail.db"])
        self._bench.wait_for(lambda: self._get("messages"))

    def _get(self, path):
        return json.loads(
            self._bench.fetch(f"http://127.0.0.1:{self._web}/api/v1/{path}")[1] or "0"
        )

    def mails(self):
        return [self._get(f"message/{m['ID']}") for m in self._get("messages")["messages"][::-1]]


@pytest.fixture
def peer(bench, monkeypatch):
    monkeypatch.setattr("motewise.service.sinks.notify._SLOWEST_RETRY", 1.0)
    bench.start_broker()
    return bench.peer("motewise/#")


def readings(**values):
    return [(f"motewise/sensors/{name}/reading", str(value)) for name, value in values.items()]


def test_a_burst_is_one_message_which_repeats_until_it_is_acknowledged(bench, peer, ntfy):
    loop = bench.service(FRIDGES, notify=[ntfy.url], notify_repeat=1, **QUIET)._loop
    # The service waits meanwhile, so that a busy computer cannot stretch the burst.
    loop.submit(lambda: peer.send(readings(a=9, b=10, c=11.9, d=4))).result()
    first, again, *_ = bench.wait_for(lambda: len(found := ntfy.messages()) > 1 and found)
    assert first["title"] == "Motewise: 3 alerts in cold store"
    assert all(words in first["message"] for words in ("a is above", "b is above", "11.9"))
    assert again["message"].count("Not acknowledged yet") == 3

    peer.send(("motewise/acknowledge", {"id": name, "by": "Ann", "note": "door"}) for name in "ab")
    bench.wait_for(lambda: "Not acknowledged yet: c is" in ntfy.messages()[-1]["title"])
    peer.send([("motewise/mute", {"id": "c", "by": "Ann", "for": "1h"})])
    bench.wait_for(lambda: len(peer.read("motewise/acts")) == 3)
    peer.send(readings(c=4, a=4))
    over = bench.wait_for(lambda: [m for m in ntfy.messages() if "Resolved" in m["message"]])
    assert [message["title"][:30] for message in over] == ["Motewise: Resolved: a is above"]
    events = export_history(bench.store, what="events").query("kind == 'alert'").set_index("id")
    assert events["acknowledged_by"].dropna().to_dict() == {"a": "Ann", "b": "Ann"}


def test_news_is_gathered_and_reminders_come_together_but_not_while_muted(feed, monkeypatch):
    live, phone, clock = feed(FRIDGES), MagicMock(), SimpleNamespace(now=1000.0)
    for name in ("time", "monotonic"):
        monkeypatch.setattr(f"motewise.service.sinks.notify.{name}", lambda: clock.now)
    notifier = Notifier(live.loop.context, 1, phone)

    def titles_after(seconds, **values):
        clock.now += seconds
        for name, value in values.items():
            live.send(name, value)
        phone.notify.reset_mock()
        for _ in range(2):
            notifier.catch_up(None)
            if notifier._sending:
                notifier._sending.result()
        return [call.args[1].removeprefix("Motewise: ") for call in phone.notify.call_args_list]

    def mute(length):
        act = Act.parse({"act": "mute", "id": "cold store", "by": "Ann", "for": length})
        live.loop._acts.do(act, live.loop.rounds.network)

    assert titles_after(0, a=9) == titles_after(0.5, b=9) == []
    assert titles_after(0.5) == ["2 alerts in cold store"]
    assert titles_after(600, c=9) == []
    assert titles_after(1) == ["c is above its value limit of 8, at 9"]
    assert titles_after(1198) == []
    assert titles_after(2) == ["3 alerts in cold store"]
    assert titles_after(1799) == []
    mute("1h")
    assert titles_after(2, d=9) == titles_after(1) == []
    mute(0)
    assert titles_after(0) == ["4 alerts in cold store"]


def test_mail_outlasts_a_restart_and_a_dead_server_and_no_secret_shows(
    bench, peer, ntfy, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv(NOTIFY, f"{ntfy.url}-{SECRET}")
    mail, sensors = Mailpit(bench), pd.DataFrame({"id": [ODD, "b"], "alert_high": 8})
    with bench.service(sensors, notify=mail.url, **QUIET) as service:
        peer.send([(Gateway().topic(Gateway().layout.reading_topic, ODD), "12")])
        assert "destination 1 (E-Mail)" in bench.problem(service, "notify-1")
        bench.wait_for(lambda: "not getting through" in str(ntfy.messages(f"-{SECRET}")))
        pages = ("state.json", "healthz", "metrics", "events.json?kind=all")
        shown = [bench.fetch(f"{service.url}/{page}")[1] for page in pages]
    mail.start()
    service = bench.service(sensors, notify=mail.url, **QUIET)
    (letter,) = bench.wait_for(mail.mails)
    assert "<b>küche</b>??Bcc: x is above its" in letter["Text"]
    assert "<b>küche" not in letter["HTML"]
    assert not letter["Bcc"]
    bench.wait_for(lambda: service.problems == [])
    stored = [path.read_bytes().decode("latin-1") for path in bench.folder.glob("store.sqlite*")]
    published = [message.payload.decode() for message in peer.messages]
    assert [text for text in [caplog.text, *shown, *stored, *published] if SECRET in text] == []


def test_a_dead_broker_and_its_return_are_told(bench, peer, ntfy):
    bench.service(FRIDGES, notify=[ntfy.url], **QUIET)
    bench.broker.stop()
    assert "broker" in bench.wait_for(ntfy.messages)[0]["title"]
    bench.broker.start()
    bench.wait_for(lambda: "Resolved: " in ntfy.messages()[-1]["message"])


def test_a_full_disk_is_told_without_the_store(bench, peer, ntfy):
    service = bench.service(FRIDGES, notify=[ntfy.url], **QUIET)
    service._loop.submit(lambda: service._loop.store.db.execute("PRAGMA query_only = ON")).result()
    peer.send(readings(a=9))
    assert "cannot write the store" in bench.wait_for(ntfy.messages)[0]["message"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--notify", f"nosuch://{SECRET}"],
        ["--notify", f"mailto://ann:{SECRET}@"],
        ["--notify", SECRET],
        ["--notify", "json://127.0.0.1:1", f"json://127.0.0.1:1/{SECRET}"],
        ["--set", f"notify={{a = 'json://127.0.0.1:1/{SECRET}'}}"],
        ["--set", f"notify_repeat=json://127.0.0.1:1/{SECRET}"],
        ["--set", f"json://127.0.0.1:1/{SECRET}?to=ann"],
        ["--settings", "units.toml"],
        ["--settings", "limits.toml"],
    ],
)
def test_a_refusal_never_quotes_a_url(cli, tmp_path, caplog, monkeypatch, arguments):
    caplog.set_level(logging.DEBUG)
    for table in ("units", "limits"):
        (tmp_path / f"{table}.toml").write_text(
            f"[{table}]\nnotify = 'json://127.0.0.1:1/{SECRET}'"
        )
    monkeypatch.setattr("motewise.service.serving.Loop", lambda *_: pytest.fail("it was taken"))
    outcome = cli("serve", *arguments)
    assert outcome.status == 2
    assert SECRET not in outcome.out + outcome.err + caplog.text


def test_a_flood_fits_one_message_and_alerts_lead_it():
    events = [
        Event("unknown", f"u{n}", "t", 0, None, None, f"u{n} " + "é" * 99) for n in range(999)
    ]
    title, body, kind = compose([*events, Event("alert", "a", "t", 0, None, 9, "a is warm")], [])
    assert (title, kind) == ("Motewise: 1 alert and 999 unknown sensors", "failure")
    assert body.startswith("a is warm")
    assert len(body.encode()) < 4096  # beyond this, ntfy makes it an attachment
