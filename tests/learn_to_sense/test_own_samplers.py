"""Users' samplers, the conformance check and the Gymnasium environment."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from motewise._runtime.errors import InputError
from motewise.sensing.learn_to_sense.compare import compare_samplers
from motewise.sensing.learn_to_sense.conformance import check_sampler
from motewise.sensing.learn_to_sense.samplers import MetaSampler, Mixture, draw_mixture

EXAMPLE = f"{Path(__file__).parents[2] / 'examples' / 'farthest_sampler.py'}:Farthest"
SMALL = {"devices": 40, "centres": 9, "steps": 50, "fields": 4, "scoring_episodes": 4}


class PlainUniform:
    def choose(self, gateway, step, polled):
        assert np.isfinite(gateway.readings).sum() == polled
        return draw_mixture(gateway, 1.0)


class Uncompilable(NamedTuple):
    def choose(self, gateway, step, polled):
        return draw_mixture(gateway, pd.Series([1.0]).mean())


class OutOfRange:
    def choose(self, gateway, step, polled):
        return len(gateway.order) if step > 30 else int(gateway.order[0])


class Tampering:
    def choose(self, gateway, step, polled):
        gateway.weights[0] += 1
        return int(gateway.order[0])


class Unseeded:
    def choose(self, gateway, step, polled):
        return int(np.random.default_rng().choice(gateway.order[: gateway.state[0]["reachable"]]))


class Remembering:
    calls = 0

    def choose(self, gateway, step, polled):
        self.calls += 1
        return int(gateway.order[self.calls % 7 % gateway.state[0]["reachable"]])


class BlindToGaps:
    def choose(self, gateway, step, polled):
        return 0


class Crashing:
    def choose(self, gateway, step, polled):
        return int(gateway.order[np.argmax(gateway.importance[:polled])])


def test_the_built_in_samplers_conform():
    weights = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
    for sampler in (
        Mixture,
        Mixture(1.0),
        Mixture(0.0, 3),
        MetaSampler(weights, weights[0, :6], 0.01),
    ):
        assert check_sampler(sampler) is None


@pytest.mark.parametrize(
    ("sampler", "fault"),
    [
        (OutOfRange, "from 0 to 39"),
        (Tampering, "changed gateway.weights"),
        (Unseeded, "same seed"),
        (Remembering, "round to round"),
        (BlindToGaps, "cannot be polled"),
        (Crashing, "failed at step 0"),
        (dict, "no sampler"),
    ],
)
def test_the_check_names_each_fault(sampler, fault):
    with pytest.raises(AssertionError, match=fault):
        check_sampler(sampler)


def test_the_loop_refuses_a_sensor_that_does_not_exist():
    with pytest.raises(InputError, match="from 0 to 39"):
        compare_samplers(methods=[OutOfRange], **SMALL)


def test_plain_python_runs_the_same_loop_as_compiled_code(caplog):
    table = compare_samplers(methods=["uniform", PlainUniform, Uncompilable], **SMALL).table
    assert table.method.tolist() == ["uniform", "PlainUniform", "Uncompilable"]
    assert table.cost.nunique() == 1
    assert "Uncompilable runs as plain Python" in caplog.text


def test_the_example_conforms_compiles_and_beats_random_polls(cli):
    check_sampler(EXAMPLE)
    options = ["--quick", "--json", "--methods", "poll-replay", "--sampler", EXAMPLE]
    outcome = cli("sense", "compare", *options)
    random, farthest = outcome.json
    assert "plain Python" not in outcome.err
    assert (farthest["method"], farthest["polls"]) == ("Farthest", 64)
    assert farthest["cost"] < random["cost"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("action", ["sensor", "rho"])
def test_the_environment_passes_gymnasiums_checker_and_pays_the_meta_loss(action):
    checker = pytest.importorskip("gymnasium.utils.env_checker")
    from motewise.sensing.learn_to_sense.environment import PollingEnv

    env = PollingEnv(action=action, poll_cost=0.01, **SMALL)
    checker.check_env(env, skip_render_check=True)
    _, start = env.reset(seed=1)
    env.action_space.seed(1)
    steps = [env.step(env.action_space.sample()) for _ in range(50)]
    observation, *_, end = steps[-1]
    assert [step[2] for step in steps] == [False] * 49 + [True]
    assert end["loss"] < start["loss"]
    total = start["loss"] - end["loss"] - 0.01 * observation["polled"].sum()
    assert sum(step[1] for step in steps) == pytest.approx(total)
    assert not observation["readings"][observation["polled"] == 0].any()


def test_the_check_command_tells_a_sound_sampler_from_a_faulty_one(cli):
    Path("far.py").write_text("class Far:\n    def choose(self, *_):\n        return 10**6\n")
    sound, faulty = (cli("sense", "check", name, "--json") for name in (EXAMPLE, "far.py:Far"))
    assert (sound.status, faulty.status) == (0, 1)
    assert '"passed"' in sound.out
    assert '"failed"' in faulty.out
    assert cli("sense", "check", "absent.py:Far").status == 2
