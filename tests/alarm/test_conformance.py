import logging
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from motewise.alarm.catalogue import BUILT_IN
from motewise.alarm.compare import compare_alarms
from motewise.alarm.conformance import check_scheme, examine_scheme
from motewise.streams import next_below

EXAMPLES = Path(__file__).parents[2] / "examples"
STICKY = f"{EXAMPLES}/sticky_scheme.py:Sticky"
BACKOFF = f"{EXAMPLES}/backoff_scheme.py:Backoff"


class Sound:
    """Keeps the contract. Each faulty scheme changes one thing."""

    def __init__(self, setup):
        self.patterns, self.failures = 2**setup.channels, [0] * setup.devices

    @classmethod
    def create(cls, setup):
        return cls(setup)

    def pilot(self, device):
        return 0

    def act(self, device, slot, context):
        return self.failures[device] % self.patterns

    def learn(self, device, slot, context, pattern, ack):
        self.failures[device] += not ack


class SoundTuple(NamedTuple):
    streams: np.ndarray
    failures: np.ndarray
    shown: np.ndarray
    patterns: int

    @classmethod
    def create(cls, setup):
        return cls(setup.streams, *np.zeros((2, setup.devices), np.int64), 2**setup.channels)

    def pilot(self, device):
        return 0

    def act(self, device, slot, context):
        return (self.shown[device] + next_below(self.streams, device, 2)) % self.patterns

    def learn(self, device, slot, context, pattern, ack):
        self.failures[device] += not ack


class PatternTooLarge(Sound):
    def act(self, device, slot, context):
        return self.failures[device] % (self.patterns + 1)


class NegativePilot(Sound):
    def pilot(self, device):
        return -1


class FloatPattern(Sound):
    def act(self, device, slot, context):
        return 1.0


class GlobalRandomness(Sound):
    def act(self, device, slot, context):
        return random.randrange(self.patterns)


class ReadsNeighbour(Sound):
    def act(self, device, slot, context):
        return self.failures[device - 1] % self.patterns


class WritesNeighbour(Sound):
    def learn(self, device, slot, context, pattern, ack):
        self.failures[device - 1] += not ack


class SharesStream(SoundTuple):
    def act(self, device, slot, context):
        return next_below(self.streams, 0, self.patterns)


class IndexesBySlot(SoundTuple):
    def act(self, device, slot, context):
        return self.failures[slot] % self.patterns


class OverrunsInCompiledHelper(SoundTuple):
    def act(self, device, slot, context):
        return next_below(self.streams, device + 1, self.patterns)


class PeeksPastTheEnd(SoundTuple):
    def act(self, device, slot, context):
        return int(np.lib.stride_tricks.as_strided(self.failures, (99,))[-1] % self.patterns)


class AliasesFields(SoundTuple):
    @classmethod
    def create(cls, setup):
        failures = np.zeros(setup.devices, np.int64)
        return cls(setup.streams, failures, failures, 2**setup.channels)


class NeedsLongIntegers(SoundTuple):
    def act(self, device, slot, context):
        return int(self.failures[device]) ** 40 % 7 % self.patterns


def plain_helper(count):
    return count + 1


class CallsPython(SoundTuple):
    def act(self, device, slot, context):
        return plain_helper(self.failures[device]) % self.patterns


class CallsPythonTwin(Sound):
    def act(self, device, slot, context):
        return plain_helper(self.failures[device]) % self.patterns


class HoldsDictionary(SoundTuple):
    @classmethod
    def create(cls, setup):
        return super().create(setup)._replace(shown=dict.fromkeys(range(setup.devices), 0))


def outcomes(findings):
    return {finding.check: finding.outcome for finding in findings}


@pytest.mark.parametrize("name", [*BUILT_IN, STICKY], ids=[*BUILT_IN, "example"])
def test_built_in_schemes_and_the_compiled_example_pass_every_check(name):
    assert set(outcomes(check_scheme(name)).values()) == {"passed"}


@pytest.mark.parametrize("scheme", [Sound, BACKOFF], ids=["sound", "example"])
def test_plain_classes_pass_all_but_the_compiled_check(scheme):
    found = outcomes(check_scheme(scheme))
    assert found.pop("compiled") == "skipped"
    assert set(found.values()) == {"passed"}


@pytest.mark.parametrize(
    ("scheme", "check", "words"),
    [
        (PatternTooLarge, "masks", "act gave 2"),
        (NegativePilot, "masks", "pilot gave -1"),
        (FloatPattern, "masks", "act gave 1.0"),
        (GlobalRandomness, "repeatable", "second run"),
        (ReadsNeighbour, "isolated", "others slept"),
        (WritesNeighbour, "isolated", "others slept"),
        (SharesStream, "isolated", "others slept"),
        (IndexesBySlot, "bounds", "IndexError at .*test_conformance.py"),
        (OverrunsInCompiledHelper, "bounds", "wrote past the end"),
        (PeeksPastTheEnd, "bounds", "read past the end"),
        (AliasesFields, "resumable", "save and load"),
        (NeedsLongIntegers, "compiled", "otherwise when compiled"),
    ],
)
def test_each_fault_fails_its_own_check_alone(scheme, check, words):
    with pytest.raises(AssertionError, match=rf"\A{check}: .*{words}.*\Z"):
        check_scheme(scheme)


@pytest.mark.parametrize("example", [STICKY, BACKOFF], ids=["sticky", "backoff"])
def test_examples_beat_random_selection(example):
    result = compare_alarms(schemes=["random", example], devices=30, alarms=1500, runs=3)
    baseline, own = result.summary.itertuples()
    assert own.low > baseline.high


def test_a_tuple_that_cannot_compile_runs_as_plain_python_with_one_note(caplog):
    with caplog.at_level(logging.INFO, "motewise"):
        result = compare_alarms(schemes=[CallsPython, CallsPythonTwin], alarms=200, runs=2)
        assert outcomes(examine_scheme(HoldsDictionary))["compiled"] == "skipped"
    assert result.summary["success"].nunique() == 1
    helper, dictionary = caplog.messages
    assert "CallsPython runs as plain Python" in helper
    assert "plain_helper" in helper
    assert 'test_conformance.py", line' in helper
    assert "HoldsDictionary runs as plain Python" in dictionary


def test_command_reports_findings_and_status(cli):
    assert [row["outcome"] for row in cli("alarm", "check", "mab", "--json").json] == ["passed"] * 6
    Path("four.py").write_text(Path(BACKOFF.rpartition(":")[0]).read_text().replace("1 <<", "2 <<"))
    failed = cli("alarm", "check", "four.py:Backoff", "--set", "channels=4")
    assert failed.status == 1
    assert "act gave 16, not an integer in 0..15" in failed.out
    assert cli("alarm", "check", "absent.py:Mine").status == 2
