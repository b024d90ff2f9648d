import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise.alarm.compare import compare_alarms
from motewise.experiments.papers import learn_to_sense, nnbb
from motewise.experiments.papers.nnbb import FULL_LENGTH, Measured, convergence, judge_rates
from motewise.experiments.papers.verdicts import (
    Claim,
    Drawing,
    Estimate,
    alike,
    apart,
    combined,
    leads,
    matches,
)
from motewise.experiments.reproduce import reproduce
from motewise.report.figures import new_figure
from motewise.sensing.learn_to_sense.compare import SamplerComparison
from motewise.sensing.learn_to_sense.settings import SamplerSettings

HOLDS, PARTLY, FAILS, UNDECIDED = "holds", "partly holds", "does not hold", "undecided"
ALARMS = np.arange(1, 101)[None] * 400


def between(low, high):
    return Estimate((low + high) / 2, low, high)


@pytest.mark.parametrize(
    ("low", "high", "verdicts"),
    [
        (0.5, 3, (HOLDS, HOLDS, FAILS, FAILS)),
        (0.1, 0.5, (FAILS, HOLDS, FAILS, FAILS)),
        (-9, -6, (FAILS, FAILS, HOLDS, FAILS)),
        (-2, 20, (UNDECIDED, UNDECIDED, UNDECIDED, UNDECIDED)),
        (8, 11, (HOLDS, FAILS, HOLDS, HOLDS)),
        (14, 16, (HOLDS, FAILS, HOLDS, PARTLY)),
        (21, 25, (HOLDS, FAILS, HOLDS, FAILS)),
    ],
)
def test_rules(low, high, verdicts):
    estimate = between(low, high)
    assert (leads(estimate), alike(estimate), apart(estimate), matches(estimate, 10)) == verdicts


def test_parts_combine():
    assert combined([HOLDS, HOLDS]) == HOLDS
    assert combined([HOLDS, UNDECIDED]) == UNDECIDED
    assert combined([HOLDS, FAILS, UNDECIDED]) == PARTLY
    assert combined([FAILS, UNDECIDED]) == FAILS


def test_a_percentage_may_mean_points_or_a_ratio():
    high, low = np.array([34.9, 35.1]), np.array([25.0, 25.0])
    gains = [judge_rates(np.array([high, low]), "gains", one)[1] for one in (10, 40, 100)]
    assert gains == [HOLDS, HOLDS, FAILS]
    assert "as a ratio 28.6%" in judge_rates(np.array([high, low]), "loses", 30)[0]


def test_convergence_is_found_on_a_known_curve():
    curves = np.tile(0.8 - 0.4 * np.exp(-ALARMS / 3000), (5, 1))
    runs = Measured(curves[:, -20:].mean(axis=1), ALARMS, curves)
    found = convergence(runs)  # within 0.01 from 3000 ln 40 = 11,067 on
    assert (found.mean, matches(found, 11_000)) == (11_200, HOLDS)


def invented(success, slope=0.0, quick=False):
    """Runs with a little noise around `success(case)`."""
    rng, measured = np.random.default_rng(0), {}
    design = nnbb.figure_axes(quick, FULL_LENGTH)
    for case in sorted(set(nnbb.cases_of(*design.values()))):
        curves = success(case) + rng.normal(0, 0.001, (20, 1)) + slope * np.linspace(-1, 0, 100)
        measured[case] = Measured(curves[:, -20:].mean(axis=1), ALARMS, curves)
    return pd.DataFrame(nnbb.judge_claims(design, measured)).set_index("claim")


def test_verdicts_follow_the_measurements():
    claim = "On 2 channels with 60 devices, NNBB beats MAB"
    rates = {"nnbb": 0.7, "mab": 0.6, "mab-slow": 0.8}
    ahead = invented(lambda case: rates.get(case.series, 0.5))
    assert ahead.loc[claim, "verdict"] == HOLDS
    assert ahead.loc[claim, "measured"].startswith("lead +10.0 (")
    assert ahead.loc[claim, "note"].startswith("With MAB's slow tau: does not hold; lead -10.0")
    assert not ahead["note"].str.contains("Still improving").any()
    level = invented(lambda case: 0.5, slope=0.2)
    assert level["note"].str.contains("Still improving").all()
    holding = level.index[level["verdict"] == HOLDS]
    assert holding.str.contains("close|alike|below 80%|converge").all()


def test_a_growing_lead_is_a_difference_of_differences():
    slopes = {"nnbb": 0.001, "mab": 0.003, "random": 0.005}
    claims = invented(lambda case: 0.9 - slopes.get(case.series, 0) * case.devices)
    growth = claims.loc["NNBB's lead over MAB and random selection grows from 10 to 60 devices"]
    points = [float(mean) for mean in re.findall(r"M=\d (\S+)", growth["measured"])]
    assert points == pytest.approx([10] * 3 + [20] * 3, abs=0.2)


def test_nnbb_gains_from_its_context_only_if_the_fading_lasts():
    def success(context, fading_lasts):
        nnbb = {"hidden": [15, 15], "learning_rate": 0.01, "context": context}
        network = {"devices": 10, "channels": 2, "alarms": 8000, "runs": 3}
        result = compare_alarms(schemes="nnbb", nnbb=nnbb, fading_lasts=fading_lasts, **network)
        return result.summary["success"].item()

    blind = success("zero", 1)
    assert success("zero", 10**9) == blind
    assert success("scaled", 1) < blind + 0.05 < success("scaled", 10**9)


def test_quick_mode_gives_no_verdict_from_its_short_runs():
    claims = invented(lambda case: 0.5, quick=True)
    on_layers = claims.index.str.contains("layers|NNBB 2 x 1|converge")
    assert ((claims["verdict"] == "not tested") == on_layers).all()


def test_the_command_draws_nnbbs_figures_from_the_simulator(cli, unprinted):
    options = "--paper", "nnbb", "--quick", "--runs", 2, "--alarms", 100, "--json"
    claims = cli("reproduce", *options).json
    assert {claim["verdict"] for claim in claims} == {"not tested"}
    folder = Path("motewise-reproduce")
    # A text that starts with a sign would be quoted in the file, to keep spreadsheets off it.
    written = pd.read_csv(folder / "claims.csv")
    assert written["measured"].tolist() == [claim["measured"] for claim in claims]
    page = (folder / "index.html").read_text()
    for stem in [*(f"nnbb_figure_{number}" for number in range(5, 10)), "nnbb_future_work"]:
        assert (folder / f"{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{stem}.pdf").read_bytes().startswith(b"%PDF")
    assert page.count('src="data:image/png') == 7
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert "Neural Network-Based Bandit" in page and "arXiv:2407.16877" in page
    theirs = sum(claim["kind"] == "paper's claim" for claim in claims)
    assert f"not tested ({theirs})" in page and theirs == len(claims) - 7
    assert unprinted(folder.resolve() / "index.html") == []
    data = pd.read_csv(folder / "nnbb_figure_5.csv").set_index(["series", "devices", "channels"])
    network = {"devices": 20, "channels": 5, "alarms": 100, "runs": 2}
    alone = compare_alarms(schemes="nnbb", nnbb={"context": "zero"}, **network).summary
    assert data.loc[("nnbb-zeroed", 20, 5), "success"] == pytest.approx(alone["success"].item())


@pytest.mark.parametrize(
    ("cost", "verdict"), [(0.5, HOLDS), (0.9, UNDECIDED), (1.1, UNDECIDED), (1.5, FAILS)]
)
def test_samplers_whose_intervals_overlap_get_no_verdict(cost, verdict):
    table = pd.DataFrame({"method": ["uniform", "batch"], "polls": 9, "cost": [cost, 1.0]})
    table = table.assign(cost_low=table["cost"] - 0.1, cost_high=table["cost"] + 0.1)
    comparison = SamplerComparison(table, pd.DataFrame(), SamplerSettings())
    assert next(learn_to_sense.sampling_claims(comparison, pd.DataFrame()))[2] == verdict


def test_learn_to_sense_is_redone_only_if_its_seed_or_files_change(tmp_path, monkeypatch):
    seeds = []

    def stand_in(quick, seed, threads):
        seeds.append(seed)
        drawing = Drawing("rho", "Rho", new_figure()[0], pd.DataFrame({"rho": [seed]}))
        return [drawing], [Claim("<b>", "1", HOLDS, "our question")]

    monkeypatch.setattr(learn_to_sense, "reproduce_learn_to_sense", stand_in)
    for seed in (1, 1, 2, 1):
        result = reproduce(tmp_path, paper="learn-to-sense", seed=seed)
        assert pd.read_csv(tmp_path / "rho.csv")["rho"].item() == seed
    assert seeds == [1, 2, 1]
    assert "<td>&lt;b&gt;</td>" in result.page.read_text()
    assert "holds (1)" not in result.page.read_text()


@pytest.mark.parametrize("options", [("--paper", "both!"), ("--runs", 1)])
def test_bad_options_are_refused_at_once(cli, options):
    assert cli("reproduce", *options).status == 2
    assert not Path("motewise-reproduce").exists()


def test_a_file_is_refused_as_the_output_folder(cli):
    Path("notes").touch()
    assert "notes is not a folder" in cli("reproduce", "--quick", "--out", "notes").err
