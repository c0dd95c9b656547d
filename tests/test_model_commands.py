"""The commands on files and on users' own models, and `reproduce theorems`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hindsight_jax as hj
from hindsight_experiments import theorems
from models import TIGER, Remembering, random_arrays
from test_commands import assert_reproduced


@pytest.fixture(autouse=True)
def tiger(hindsight):
    Path("tiger.POMDP").write_text(TIGER)


def test_info(hindsight):
    report = hindsight("info tiger.POMDP --horizon 20 --json")
    assert [report[key] for key in ("states", "actions", "observations", "discount")] == [
        2,
        3,
        2,
        0.95,
    ]
    assert report["uniform_return"] == pytest.approx(-91 / 3 * (1 - 0.95**20) / 0.05)
    assert hindsight("info tiger.POMDP --discount 1 --json")["uniform_return"] == pytest.approx(
        -9100 / 3
    )
    assert hindsight("info FourGridworld --json")["uniform_return"] == pytest.approx(-1.4490284)
    assert hindsight("info GoodBad --horizon 2 --json")["uniform_return"] == pytest.approx(0.95)
    assert hindsight("info test_simulated:Signal --json")["uniform_return"] is None


def test_a_model_that_a_module_has_already_made(hindsight):
    Path("made.py").write_text("from test_own_models import tiger\nenv = tiger()")
    assert hindsight("compare made:env tiger.POMDP --json")["equivalent"]


def test_analyze_reports_what_python_computes(hindsight):
    env = hj.from_arrays(**random_arrays(0, ends=False), discount=0.9)
    hj.write_pomdp(env, "random.POMDP")
    report = hindsight(
        "analyze random.POMDP --horizon 4 --policy models:Remembering --out out --json"
    )
    analysis = hj.analyze(env, Remembering(), horizon=4)
    assert report["return"] == pytest.approx(analysis.expected_return.value)
    for found, estimators in ((report, analysis.monte_carlo), (report["td"], analysis.td)):
        for name, each in estimators.items():
            for measure, estimate in each._asdict().items():
                np.testing.assert_allclose(found[measure][name], estimate.value, atol=1e-9)
    assert Path("out/analysis.png").read_bytes().startswith(b"\x89PNG")


def test_analyze_marks_what_it_sampled(hindsight):
    Path("[red]$x^{.POMDP").write_text(TIGER)
    printed = hindsight("analyze [red]$x^{.POMDP --horizon 3 --budget 10 --samples 400")
    assert "* Sampled from 400 episodes" in printed
    assert "[red]$x^{: policy reactive" in printed
    (summary,) = Path("results").glob("*/summary.json")
    assert '"posterior": "sampled"' in summary.read_text()


@pytest.mark.slow
def test_default_settings_learn_tiger(hindsight, optimised):
    report = hindsight("sweep tiger.POMDP --seeds 3 --evaluate --out out --json")
    assert report["runs"][0]["exact_discounted_return"] > 15
    assert xr.load_dataset("out/runs.nc").exact_discounted_returns.max() < 19.38  # the optimum


def test_an_edited_file_does_not_replace_older_results(hindsight):
    first = hindsight("analyze tiger.POMDP --horizon 1 --json")["out"]
    Path("tiger.POMDP").write_text(TIGER.replace("-100", "-50"))
    assert hindsight("analyze tiger.POMDP --horizon 1 --json")["out"] == f"{first}-2"


def test_a_wrong_hindsight_model_is_named(hindsight):
    Path("deaf.POMDP").write_text(TIGER.replace("0.85", "0.75").replace("0.15", "0.25"))
    report = hindsight("compare tiger.POMDP deaf.POMDP --json")
    assert not report["equivalent"]
    assert len(report["history"]) == 3
    printed = hindsight("sweep tiger.POMDP --hindsight-model deaf.POMDP --seeds 1 --episodes 2")
    assert "gradients are biased" in printed


def test_write_and_compare(hindsight):
    hindsight("write tiger.POMDP again.POMDP")
    assert hindsight("compare tiger.POMDP again.POMDP --json")["equivalent"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("info absent.POMDP", "absent.POMDP"),
        ("info ./", "directory"),
        ("info Traffic --episodic", "is for a .POMDP file"),
        ("info tiger.POMDP --discount 2", "discount must be"),
        ("info tiger.POMDP --horizon 0", "horizon must be"),
        ("analyze tiger.POMDP --horizon 5000", "horizon of an analysis"),
        ("analyze tiger.POMDP --preordain 30", "kinds of luck"),
        ("write Traffic tiger.POMDP", "exists"),
        ("write test_simulated:Signal new.POMDP", "lists its outcomes"),
        ("compare Traffic tiger.POMDP", "actions"),
        ("reproduce theorems --seeds 0", "seeds must be"),
    ],
)
def test_bad_input_exits_with_its_cause_and_changes_nothing(hindsight, command, message):
    with pytest.raises(SystemExit, match=message):
        hindsight(command)
    assert [path.read_text() for path in Path().iterdir()] == [TIGER]


@pytest.mark.slow
def test_theorems(hindsight):
    report = hindsight("reproduce theorems --quick --out out --json")
    assert_reproduced(report, Path("out"), ["theorems"])


def test_the_theorems_claims_can_fail():
    def failing(checked):
        return {
            claim.claim.split(":")[0] for claim in theorems.claims([checked]) if not claim.holds
        }

    sound = theorems.check(theorems.random_case(0, is_mdp=True))
    swapped = dict(
        zip(sound.own.monte_carlo, reversed(sound.own.monte_carlo.values()), strict=True)
    )
    assert failing(sound._replace(own=replace(sound.own, monte_carlo=swapped))) >= {
        "Table 2",
        "Theorem 1",
    }
    other = theorems.random_case(1, is_mdp=True).other
    assert "Theorem 4" in failing(theorems.check(sound.case._replace(other=other)))
    assert "Theorem 4" not in failing(sound)


def test_users_functions_may_name_types_that_only_a_checker_imports(hindsight):
    Path("typed.py").write_text(
        "import optax, hindsight_envs, hindsight_jax as hj\n"
        "def env() -> Unknown: return hindsight_envs.Fork()\n"
        "def agent(env: Unknown, *given, **named): return hj.reinforce(env, *given, **named)\n"
        "def descent(size: Unknown): return optax.sgd(size)\n"
        "def moves(steps: Unknown, params): return steps.length\n"
    )
    own = "typed:env --agent typed:agent --optimizer typed:descent --metric typed:moves"
    (run,) = hindsight(f"sweep {own} --seeds 1 --episodes 5 --json")["runs"]
    assert run["final_moves"] == 2
