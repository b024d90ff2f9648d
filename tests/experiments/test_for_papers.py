from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from motewise._runtime.errors import InputError
from motewise._runtime.intervals import paired_differences
from motewise.alarm.compare import compare_alarms
from motewise.experiments.sweep import sweep
from motewise.report.alarm_plots import COMPARISON_FILES, write_comparison
from motewise.report.paper import latex_table, plot_estimates, result_files

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"runs": 4, "settings": {"alarms": 200}}


def test_differences_are_those_of_a_paired_t_test_in_any_row_order():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [list("abc"), [5, 9], range(7)], names=["scheme", "devices", "run"]
    )
    values = pd.Series(rng.normal(size=42), index, name="success")
    runs = values.reset_index().sample(frac=1, random_state=0)
    table = paired_differences(runs, "b", within=["devices"])
    assert len(table) == 4
    for row in table.itertuples():
        test = stats.ttest_rel(values[row.scheme, row.devices], values["b", row.devices])
        assert (row.low, row.high) == pytest.approx(tuple(test.confidence_interval()))


def test_a_schemes_own_settings_do_not_hide_its_baseline():
    cases = [{"scheme": "aloha"}, *({"scheme": "mab", "mab.decay": one} for one in (0.01, 0.2))]
    result = sweep(SMALL | {"cases": cases, "grid": {"devices": [5, 12]}})
    means = result.summary["success"].to_numpy().reshape(3, 2)
    assert result.differences["difference"].tolist() == pytest.approx(
        (means[1:] - means[0]).ravel()
    )


def test_the_baseline_may_be_a_setting_and_a_wrong_one_stops_the_work(tmp_path):
    grid = SMALL | {"grid": {"scheme": ["random", "aloha"], "channels": [2, 4]}}
    table = sweep(grid, baseline="4").differences
    assert table[["channels", "scheme"]].values.tolist() == [[2, "random"], [2, "aloha"]]
    assert (table["high"] < 0).all()
    with pytest.raises(InputError, match="did you mean 'aloha'"):
        sweep(grid | {"baseline": "alhoa"}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_both_jobs_write_vector_figures_and_a_table(cli, tmp_path):
    cli("sweep", EXAMPLES / "sweep_alarms.toml", "--baseline", "aloha", "--out", "swept")
    result = compare_alarms(schemes="random,aloha", alarms=200)
    write_comparison(result, "compared", "aloha")
    assert set(Path("compared").iterdir()) == set(result_files("compared", *COMPARISON_FILES))
    for stem in ("swept/summary", "swept/differences", "compared/schemes", "compared/differences"):
        assert Path(f"{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert "<svg" in Path(f"{stem}.svg").read_text()
        assert "difference from aloha" in Path(stem).with_name("table.tex").read_text()
    gap = pd.read_csv("compared/differences.csv")["difference"].item()
    assert gap == pytest.approx(-np.diff(result.summary["success"]).item())


def test_a_figure_shows_the_tables_numbers_or_is_left_out():
    table = pd.DataFrame({"scheme": list("aabb"), "devices": [9, 5] * 2, "cost": [1.0, 2, 3, 4]})
    table = table.assign(low=0.0, high=5.0)
    (axes,) = plot_estimates(table, ["scheme", "devices"], "cost").axes
    assert [line.get_xydata().tolist() for line in axes.lines] == [
        [[5, 2], [9, 1]],
        [[5, 4], [9, 3]],
    ]
    crowded = pd.concat([table] * 20).assign(scheme=[f"s{number}" for number in range(80)])
    assert plot_estimates(crowded.reset_index(), ["scheme", "devices"], "cost") is None


NAMES = [r"\input{secret}", "50% & $5 #1", "a_b^^c~", "[x]", "*<y>|", "a--b\nc"]


def test_users_text_stays_text_in_latex():
    summary = pd.DataFrame({"my_scheme": NAMES, "success": 0.5, "low": np.nan, "high": np.nan})
    header, _, *rows, _, _ = latex_table(summary).splitlines()[3:]
    assert header == r"my\_scheme & success \\"
    assert [row.removesuffix(r" & $0.500$ \\") for row in rows] == [
        r"\textbackslash{}input\{secret\}",
        r"50\% \& \$5 \#1",
        r"a\_b\textasciicircum{}\textasciicircum{}c\textasciitilde{}",
        "{[}x{]}",
        r"{*}\textless{}y\textgreater{}\textbar{}",
        "a-{}-b c",
    ]
