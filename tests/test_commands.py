import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import hindsight_jax as hj
from hindsight_envs import FourGridworld
from hindsight_experiments import convergence, gridworld, tables

TRAINING_KEYS = {"runs", "env_steps", "compile_seconds", "run_seconds", "device"}


def python(*arguments, cwd=None):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def test_help_does_not_import_jax():
    program = (
        "import sys, atexit; atexit.register(lambda: print('jax' in sys.modules));"
        "from hindsight_experiments.cli import main; main(['sweep', '--help'])"
    )
    printed = python("-c", program)
    assert printed.endswith("False\n")
    for name in [*hj.BASELINES, *hj.POLICIES]:
        assert name in printed


def test_envs(hindsight):
    envs = {env["name"]: env for env in hindsight("envs --json")["envs"]}
    assert (envs["FourGridworld"]["observations"], envs["HeavenHell-3"]["discount"]) == (25, 0.99)
    assert "ForkPreordained" in hindsight("envs")


def test_sweep_reports_and_stores_what_python_computes(hindsight):
    report = hindsight(
        "sweep FourGridworld --agent reinforce --policy reactive --baseline none posterior "
        "--step-size 0.1 0.01 --seeds 4 --episodes 60 --horizon 30 --discount 0.9 --out out --json"
    )
    agent = hj.reinforce(FourGridworld(), "reactive", env_params=hj.FiniteParams(30, 0.9))
    result = jax.device_get(hj.sweep(agent, seeds=4, episodes=60, step_size=[0.1, 0.01]))
    assert report.keys() >= TRAINING_KEYS
    run = report["runs"][2]
    assert (run["baseline"], run["step_size"], run["seeds"]) == ("posterior", 0.1, 4)
    finals = np.asarray(result.final.returns[0])
    assert run["final_return"] == pytest.approx(finals.mean(), abs=1e-5)
    assert run["final_return_se"] == pytest.approx(finals.std(ddof=1) / 2, abs=1e-5)
    discounted = result.final.discounted_returns[0].mean()
    assert run["final_discounted_return"] == pytest.approx(discounted, abs=1e-5)
    assert json.loads(Path("out/summary.json").read_text())["runs"] == report["runs"]
    stored = xr.load_dataset("out/runs.nc")
    assert report["env_steps"] == stored.length.sum()
    curves = stored.returns.sel(baseline="posterior").squeeze()
    np.testing.assert_allclose(curves, result.curves.returns, atol=1e-5)
    theta = np.load("out/params.npz")["FourGridworld/reactive/posterior/policy"]
    np.testing.assert_allclose(theta[:, 0], result.params.policy, atol=1e-5)


def test_sweep_with_the_users_own_parts_and_another_model(hindsight):
    Path("own_parts.py").write_text(
        "from hindsight_envs import TrafficMDP as env\n"
        "from hindsight_jax.baselines import PosteriorBaseline as baseline\n"
    )
    report = hindsight(
        "sweep own_parts:env --baseline own_parts:baseline --hindsight-model Traffic "
        "--optimizer sgd --seeds 1 --steps 4000 --json"
    )
    assert report["env_steps"] == 4000
    assert report["runs"][0]["final_advantage_mse"] < 1e-6
    assert report["runs"][0]["final_return_se"] is None


def test_diverged_runs_are_counted_in_print(hindsight):
    printed = hindsight(
        "sweep FourGridworld --optimizer sgd --step-size 1e37 --episodes 5 --out out"
    )
    (run,) = json.loads(Path("out/summary.json").read_text())["runs"]
    stored = xr.load_dataset("out/runs.nc").squeeze()
    assert 0 < run["diverged"] == stored.diverged.sum() < 32
    assert f"{run['diverged']} runs diverged" in printed
    assert f"(other {32 - run['diverged']}: " in printed
    assert run["final_return"] == pytest.approx(stored.final_returns.mean(skipna=False))
    others = stored.final_returns[~stored.diverged]
    assert run["without_diverged"]["final_return"] == pytest.approx(others.mean())
    error = others.std(ddof=1) / len(others) ** 0.5
    assert run["without_diverged"]["final_return_se"] == pytest.approx(error)


def test_other_results_are_never_overwritten(hindsight):
    assert hindsight("reproduce tables --json")["out"] == "results/tables"
    assert hindsight("reproduce tables --json")["out"] == "results/tables"
    assert hindsight("reproduce tables --quick --json")["out"] == "results/tables-2"
    Path("mine").mkdir()
    Path("mine/config.json").write_text("{}")
    for folder in ("results/tables", "mine", "mine/config.json"):
        with pytest.raises(SystemExit, match="Choose another --out"):
            hindsight(f"sweep Traffic --out {folder}")
    assert Path("mine/config.json").read_text() == "{}"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sweep trafic", "Did you mean 'Traffic'"),
        ("sweep HeavenHell-0", "must be from 1"),
        ("sweep HeavenHell-N", "write a size"),
        ("sweep CartPole-v1", "Use the agent a2c or ppo"),
        ("sweep no_module:env", "cannot import"),
        ("sweep math:sqrt", "without arguments"),
        ("sweep Traffic --baseline posterier", "Did you mean 'posterior'"),
        ("sweep Traffic --baseline prior prior", "different values"),
        ("sweep Traffic --policy", "one or more"),
        ("sweep Traffic --agent dqn", "unknown agent"),
        ("sweep Traffic --optimizer chain", "unknown optimizer"),
        ("sweep Traffic --episodes 5 --steps 5", "either episodes or steps"),
        ("sweep Traffic --horizon 0", "horizon must be"),
        ("sweep Traffic --layouts wide.txt", "is for FourGridworld"),
        ("reproduce tables --layouts wide.txt", "is for gridworld"),
        ("reproduce gridworld --layouts absent.txt", "absent.txt"),
        ("reproduce gridworld --layouts wide.txt", "wide.txt is not UTF-8"),
        ("reproduce gridworld --seeds 0", "seeds must be"),
    ],
)
def test_bad_input_exits_with_its_cause_and_writes_nothing(hindsight, command, message):
    Path("wide.txt").write_text("prize 1\nSG", encoding="utf-16")
    with pytest.raises(SystemExit, match=message):
        hindsight(command)
    assert not Path("results").exists()


def assert_reproduced(report, folder, figures):
    assert report.keys() >= TRAINING_KEYS
    assert len(report["claims"]) >= 5
    assert [claim for claim in report["claims"] if not claim["holds"]] == []
    for figure in figures:
        assert (folder / f"{figure}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{figure}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.sharded
def test_the_main_job_agrees_with_the_independent_simulation(tmp_path):
    command = "-m hindsight_experiments reproduce gridworld --seeds 40 --json"
    report = json.loads(python(*command.split(), cwd=tmp_path))
    assert_reproduced(report, tmp_path / report["out"], ["figure4", "worlds"])
    assert [run["seeds"] for run in report["runs"]] == [40] * 6
    assert sum("simulation" in claim["claim"] for claim in report["claims"]) == 2

    data = xr.load_dataset(tmp_path / report["out"] / "runs.nc").squeeze()
    swapped = data.assign_coords(
        baseline=data.baseline.values[::-1], policy=data.policy.values[::-1]
    )
    claims = gridworld.paper_claims(swapped) + gridworld.reference_claims(swapped)
    assert sum(claim.holds for claim in claims) <= 1


@pytest.mark.slow
def test_gridworld_on_the_users_layouts(hindsight):
    Path("worlds.txt").write_bytes("prize 9\r\nS.\r\nxG\r\nprize 3\r\nSxG".encode("utf-8-sig"))
    report = hindsight("reproduce gridworld --quick --seeds 1 --layouts worlds.txt --json")
    assert "supplied by the user" in report["notes"][0]
    assert max(run["final_return"] for run in report["runs"]) == pytest.approx(3.5, abs=1)
    assert not any("simulation" in claim["claim"] for claim in report["claims"])


def test_tables(hindsight):
    report = hindsight("reproduce tables --out out --json")
    assert_reproduced(report, Path("out"), ["variances"])
    assert "Fork,1,5000.0,2500.0,1250.0" in Path("out/variances.csv").read_text()
    mislabelled = tables.compute(tables.EXAMPLES[0]._replace(env=tables.TrafficMDP()))
    assert not tables.claims([mislabelled])[0].holds


@pytest.mark.slow
def test_convergence(hindsight, optimised):
    report = hindsight("reproduce convergence --quick --out out --json")
    assert_reproduced(report, Path("out"), ["convergence"])
    data = xr.load_dataset("out/errors.nc")
    stuck = data.assign(relative_error=data.relative_error * 0 + 0.05)
    assert not all(claim.holds for claim in convergence.claims(stuck))
