"""Services that start in any order, and hear the broker at any pace, never share a prefix."""

from math import inf

from hypothesis import given
from hypothesis import strategies as st

from motewise.service.health.presence import BEAT_SECONDS, ECHO_SECONDS, REPLY_SECONDS, PrefixClaim

SERVICES = range(3)
STEPS = st.tuples(st.sampled_from(SERVICES), st.sampled_from(["speak", "listen"]))


def is_held(claim):
    return claim.since < inf


@given(st.lists(STEPS, max_size=40))
def test_only_the_first_to_speak_holds_the_prefix(steps):
    claims, inboxes, statuses, moved = [PrefixClaim() for _ in SERVICES], {}, [], set()
    to_the_end = [(who, step) for step in ["speak", *["listen"] * 50] * 2 for who in SERVICES]
    for number, (who, step) in enumerate(steps + to_the_end):
        claim, now = claims[who], number / 1000
        if who in moved:
            continue
        inbox = inboxes.setdefault(who, [(*status, True) for status in statuses[-1:]])
        if step == "speak":
            claim.announce(now)
            statuses.append((who, claim.since))
            for each in inboxes.values():
                each.append((who, claim.since, False))
        elif inbox:
            speaker, since, is_retained = inbox.pop(0)
            if speaker == who:
                claim.echo(now, retains=True)
            elif claim.hear(now, str(speaker), since, is_retained):
                moved.add(who)
                continue
        claim.settle(now, now)
        assert not is_held(claim) or who == statuses[0][0]
    assert moved == set(SERVICES) - {statuses[0][0]}


def holds_at(claim, now):
    claim.settle(now, now)
    return is_held(claim)


def test_a_holder_that_never_speaks_again_is_waited_out():
    claim = PrefixClaim()
    assert not claim.hear(0, "gone", since=-100, is_old=True)
    claim.echo(0, retains=True)
    assert [holds_at(claim, beats * BEAT_SECONDS) for beats in (1.5, 2.5)] == [False, True]


def test_a_holder_that_leaves_is_not_waited_for():
    claim = PrefixClaim()
    claim.hear(0, "other", since=inf, is_old=True)
    claim.echo(0, retains=True)
    del claim.awaited["other"]
    assert holds_at(claim, 0)


def test_with_nothing_retained_a_reply_is_waited_for():
    claim = PrefixClaim()
    claim.echo(0, retains=False)
    assert [holds_at(claim, share * REPLY_SECONDS) for share in (0.5, 1.5)] == [False, True]


def test_a_status_that_cannot_be_read_back_stops_nothing():
    claim = PrefixClaim()
    claim.announce(0)
    assert [holds_at(claim, share * ECHO_SECONDS) for share in (0.5, 1.5)] == [False, True]
