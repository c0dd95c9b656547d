"""Statistics against closed forms and plain loops, and what plots say of diverged runs."""

import json
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hindsight_experiments as hx
from hindsight_experiments.plots.drawing import choose_marks
from hindsight_experiments.plots.panels import Measure
from hindsight_experiments.runs import write_netcdf
from hindsight_experiments.statistics import band, interquartile_mean

ODD_NAME = "_a$x^{$"


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=30))
def test_the_interquartile_mean_is_that_of_the_middle_half(values):
    quartered = sorted(values * 4)
    expected = np.mean(quartered[len(values) : 3 * len(values)])
    assert interquartile_mean(np.array(values)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
def test_a_run_without_a_value_does_not_vanish(statistic):
    assert np.isnan(band(np.r_[np.ones(19), np.nan], statistic, "bootstrap")).all()


def test_differences_are_paired_by_seed():
    luck, noise = np.random.default_rng(0).normal(size=(2, 200))
    ours, theirs = 100 * luck + noise + 1, 100 * luck
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    np.testing.assert_allclose(band(ours, "mean", "t", theirs)[1:], expected)
    np.testing.assert_allclose(band(ours, "mean", "bootstrap", theirs)[1:], expected, atol=0.02)
    centre, _, high = band(noise, "mean", "se")
    assert high - centre == pytest.approx(noise.std(ddof=1) / 200**0.5)


def test_bootstrap_intervals_of_the_interquartile_mean_cover_the_truth():
    _, low, high = band(np.random.default_rng(0).normal(size=(200, 32)), "iqm", "bootstrap")
    assert 0.89 < np.mean((low < 0) & (high > 0)) < 0.99


def test_no_two_baselines_look_alike():
    names = ["mine", "posterior", "observation-state", "prior", "yours"]
    marks = choose_marks(names).values()
    assert len({m["color"] for m in marks}) == len({m["marker"] for m in marks}) == len(names)


def made_up_sweep(folder):
    """A return is its seed, plus 10 for the second baseline. One run of that diverges."""
    coords = {
        "env": ["Maze"],
        "policy": ["belief"],
        "baseline": ["prior", ODD_NAME],
        "step_size": [0.1, 0.001],
        "seed": range(4),
        "episode": [5, 10],
    }
    returns = xr.DataArray(0.0, coords, list(coords)).copy()
    returns = returns + returns.seed + 10 * (returns.baseline == ODD_NAME)
    returns.loc[{"baseline": ODD_NAME, "step_size": 0.1, "seed": 3, "episode": 10}] = np.nan
    final = returns.isel(episode=-1, drop=True)
    dataset = xr.Dataset({"returns": returns, "final_returns": final, "diverged": final.isnull()})
    Path(folder).mkdir()
    Path(folder, "config.json").write_text(json.dumps({"format_version": 1, "episodes": 10}))
    write_netcdf(dataset, Path(folder, "runs.nc"))
    return dataset


def test_a_diverged_run_is_in_the_mean_and_the_others_are_shown_too(hindsight):
    dataset = made_up_sweep("a")
    (panel,) = Measure("final_returns", "mean", "se").panels("a", dataset, "step_size")
    healthy, mixed = panel.lines
    assert (panel.points.tolist(), mixed.diverged.tolist()) == ([0.001, 0.1], [0, 1])
    np.testing.assert_array_equal(healthy.of_all.centre, [1.5, 1.5])
    np.testing.assert_array_equal(mixed.of_all.centre, [11.5, np.nan])
    np.testing.assert_array_equal(mixed.of_others.centre, [np.nan, 11])


def test_plots_of_two_folders(hindsight):
    for folder in "ab":
        made_up_sweep(folder)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        report = hindsight("plot a b --metric returns --format svg --json")
    assert len(report["files"]) == 3
    for file in report["files"]:
        drawn = Path(file).read_text(encoding="utf-8")
        assert f">{ODD_NAME}<" in drawn
        assert "1 of 4 diverged" in drawn or "diverged of 4: 1 at 0.1" in drawn
    found = [(row["difference"], row["diverged"]) for row in report["differences"]]
    assert found == [(None, 1), (10, 0)] * 2
    options = {"kind": "curves", "metric": "returns", "where": {"step_size": 0.1}}
    files = hx.plot(hx.load("a"), **options, statistic="iqm", out="figures")
    assert [file.read_bytes()[:4] for file in files] == [b"\x89PNG", b"%PDF", b"<?xm"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("absent", "not a folder that hindsight wrote"),
        ("a ./a", "different folders"),
        ("a --metric retruns", "Did you mean 'returns'"),
        ("a --metric returns --reference none", "unknown baseline"),
        ("a --where stepsize=1", "Did you mean 'step_size'"),
        ("a --where step_size=1", "there is no step_size '1'"),
        ("a --where prior", "NAME=VALUE"),
        ("a --statistic iqm --band se", "takes a bootstrap band"),
        ("a --metric returns --kind differences --where baseline=prior", "two baselines"),
    ],
)
def test_bad_plots_are_refused(hindsight, flags, message):
    made_up_sweep("a")
    with pytest.raises(SystemExit, match=message):
        hindsight(f"plot {flags}")
    assert not Path("a/plots").exists()
