"""The a2c agent through the command line, and the experiments of Baisero and Amato."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import hindsight_experiments as hx
import hindsight_jax as hj
import plain_a2c
from hindsight_envs import FourGridworld, HeavenHell
from hindsight_experiments.asymmetric import curves, fork_values, forks, paper
from hindsight_experiments.asymmetric.cells import Cell
from hindsight_experiments.asymmetric.forecast import flops_per_step
from hindsight_experiments.names import find_env
from hindsight_experiments.training.checkpoints import to_arrays
from hindsight_experiments.training.settings import checked
from hindsight_experiments.training.study import Study
from hindsight_jax.runner import Batch
from small_networks import small
from stored_runs import assert_same_bits


def tiny():
    return small(HeavenHell(1))


def own_agent(env, policy, baseline, **options):
    return hj.a2c(env, policy, baseline, env_params=options["env_params"])


def test_a_sweep_resumes_and_its_folder_gives_the_agent(hindsight, tmp_path, monkeypatch):
    command = (
        f"sweep HeavenHell-1 --agent a2c --networks {__name__}:tiny --policy window-2 --seeds 3 "
        "--steps 6000 --entropy-weight 0.2 --grid target_steps=500 --horizon 20 --json --out"
    )
    (run,) = hindsight(f"{command} whole")["runs"]
    labels = ("agent", "policy", "baseline", "step_size", "entropy_weight", "target_steps")
    assert [run[key] for key in labels] == ["a2c", "window-2", "history-state", 1e-3, 0.2, 500]

    def fail_second_chunk(batch, until, advance=Batch.advance):
        if batch.done:
            raise OSError("the power went")
        advance(batch, until)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="power"):
        patch.setattr(Batch, "advance", fail_second_chunk)
        hindsight(f"{command} broken --checkpoint-seconds 0")
    assert hindsight(f"{command} broken")["notes"][0] == "Resumed from a checkpoint at 83%."
    assert_same_bits(tmp_path / "whole", tmp_path / "broken")

    runs = hx.load("whole")
    assert (runs.dataset.env_steps >= 6000).all() and (runs.dataset.env_steps < 6040).all()
    assert runs.agent(seed=2).entropy_weight == 0.2
    assert runs.params(seed=2).policy["head"]["output"]["kernel"].shape == (6, 4)
    assert hindsight("animate whole own.gif --run seed=2 --json")["return"] in (-1, 0, 1)
    assert Image.open("own.gif").n_frames > 3
    for refused, cause in [
        ("analyze whole --run seed=2 --discount 0.5", "its own horizon and discount"),
        ("animate whole own.gif", "exists"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            hindsight(refused)


@pytest.mark.slow
def test_the_two_experiments_share_their_cells(hindsight, tmp_path):
    part = "--env HeavenHell-3 --method asym-hs --seeds 1 --steps 400 --json"
    report = hindsight(f"reproduce fork-values {part}")
    again = hindsight(f"reproduce asymmetric {part}")
    assert (again["out"], again["compile_seconds"]) == (report["out"], 0)
    assert jax.clear_caches.call_count == 2  # or 40 cells would run out of memory mappings
    assert {path.name for path in (tmp_path / again["out"]).glob("*.png")} == {
        "figure3.png",
        "figure4.png",
    }
    runs = hx.load(f"{report['out']}/HeavenHell-3/asym-hs")
    assert runs.agent().time_limit == "terminal"
    assert again["runs"][0]["last_return"] == runs.dataset.returns.values.ravel()[-1]
    assert again["runs"][0]["paper_return"] is None
    assert report["runs"][0]["east_visited"] == runs.dataset.fork_east_visited.values.ravel()[-1]
    assert len(report["claims"]) == 2
    with pytest.raises(SystemExit, match="holds many sweeps"):
        hindsight(f"plot {report['out']}")


def test_fork_values_are_those_of_the_four_histories():
    env = HeavenHell(1)
    agent = hj.a2c(env, networks=small(env))

    @jax.jit
    def measure(key):
        params = agent.init(key).params
        metrics = [getattr(forks, f"fork_{case}") for case in forks.CASES]
        return params.baseline.weights, [metric(None, params, agent) for metric in metrics]

    weights, found = jax.device_get(measure(jax.random.key(0)))
    weights, expected = jax.tree.map(lambda leaf: leaf[None], weights), []
    for side in (0, 1):
        # Cell 1 is the fork, 5 is the priest, and 7 is the start token.
        for actions, cells in [([1, 2, 3, 0, 0], [0, 4, 5, 4, 0, 1]), ([0], [0, 1])]:
            obs = [7, *(cell + side * (cell == 5) for cell in cells[1:])]
            episode = {"actions": actions, "obs": obs, "states": [6 * side + c for c in cells]}
            expected.append(plain_a2c.outputs(weights, episode, None, 7)[-1].item())
    np.testing.assert_allclose(found, expected, atol=1e-5)


def curve(*last_by_seed):
    return xr.DataArray([[0.0, last] for last in last_by_seed], dims=("seed", "step"))


def test_claims_can_hold_and_fail():
    def holds(task, method, *returns):
        return [
            each.holds
            for each in curves.claims({Cell(task, method, 2_000_000, 3): curve(*returns)})
        ]

    assert holds("HeavenHell-3", "asym-hs", 1, 1, 0.8) == [True, True]
    assert holds("HeavenHell-3", "asym-hs", 1, 0, 0) == [False, False]
    assert holds("Shopping-5", "asym-s", -5, -6, -5) == [True]
    assert (
        holds("Shopping-5", "asym-s", 3, 3, 3)
        == holds("Shopping-5", "a2c", 4, 3, np.nan)
        == [False]
    )
    assert holds("CarFlag", "asym-hs", 0.45) == []

    def is_unbeaten(ours, theirs):
        both = {"asym-hs": curve(*ours), "a2c": curve(*theirs)}
        (claim,) = curves.claims({Cell("Cleaner", name, 5, 2): both[name] for name in both})
        return claim.holds

    assert is_unbeaten([60, 61], [62, 62]) and not is_unbeaten([60, 61], [68, 68])

    def at_fork(method, *values):
        by_case = {case: curve(value) for case, value in zip(forks.CASES, values, strict=True)}
        return [
            each.holds for each in fork_values.claims({Cell("HeavenHell-4", method, 1, 1): by_case})
        ]

    assert at_fork("asym-s", 1, 1, 0, 0) + at_fork("a2c", 1, 0, 0.9, 0) == [True, True]
    assert at_fork("asym-s", 1, 0, 0, 0) + at_fork("a2c", 1, 0, 1, 0.5) == [False, False]
    assert (
        at_fork("asym-hs", 1, 0.4, 1, -0.4) + at_fork("asym-hs", 0, 0, 0, 0)
        == [True] * 2 + [False] * 2
    )


def test_the_papers_figure_has_its_stated_size_and_grid():
    assert (
        paper.SEEDS * len(paper.METHODS) * sum(task.steps for task in paper.TASKS.values()) == 4.4e9
    )
    tuned = [paper.tuned(task, method) for task in paper.TASKS for method in paper.METHODS]
    rates = {each[name] for each in tuned for name in ("step_size", "baseline_step_size")}
    assert rates == {1e-4, 3e-4, 1e-3}
    assert list(paper.tuned("MemoryFourRooms-7", "a2c").values()) == [3e-4, 1e-4, 0.1]


def test_the_forecast_counts_the_products_of_a_step():
    gru, head = 2 * 128 * 384, 512 * 256
    products = 3 * (gru + 128 * 512 + head) + 5 * (gru + 192 * 512 + head)
    assert flops_per_step(hj.a2c(HeavenHell(3))) == pytest.approx(2 * products, rel=0.02)


@pytest.mark.parametrize(
    "make",
    [
        lambda: hj.a2c(
            find_env("MemoryFourRooms-5"),
            metrics={"steps": lambda steps, _: steps.at(0).hidden.time},
        ),
        lambda: hj.ppo(find_env("Cleaner"), baseline="posterior-history+latent"),
        lambda: hj.reinforce(HeavenHell(1), baseline="fitted+amortised"),
    ],
    ids=["a2c", "ppo", "learned"],
)
@pytest.mark.sharded
def test_a_sweep_lowers_for_tpu_and_cuda_without_callbacks(make):
    agent = make()
    program = jax.jit(
        lambda seeds: jax.tree.leaves(
            hj.sweep(agent, seeds=seeds, steps=10, schedule="accelerator")
        )
    )
    exported = jax.export.export(program, platforms=["tpu", "cuda"])(np.arange(6))
    assert exported.nr_devices == 3
    assert not re.search(r"@\w*callback", exported.mlir_module())


def stored_arrays(task, agent=hj.a2c, **settings):
    """The names and shapes that a checkpoint, and so `params.npz`, holds."""
    state = jax.eval_shape(agent(find_env(task), **settings).init, jax.random.key(0))
    zeros = jax.tree.map(lambda leaf: np.broadcast_to(leaf.dtype.type(0), leaf.shape), state)
    return [
        f"{task} {name} {each.dtype}{list(each.shape)}" for name, each in to_arrays(zeros).items()
    ]


def test_stored_arrays_are_those_of_the_release():
    released = (Path(__file__).parent / "stored" / "a2c-arrays-0.3.0.txt").read_text().splitlines()
    assert stored_arrays("HeavenHell-3") + stored_arrays("MemoryFourRooms-7") == released


def arrays_with_hindsight():
    """Without the optimisers' moments, which are named as the weights are."""
    lines = [
        *stored_arrays("CarFlag", hj.ppo, baseline="optimal+latent"),
        *stored_arrays("Fork", hj.ppo, baseline="two-timescale"),
        *stored_arrays("GoodBad", hj.ppo, baseline="counterfactual"),
        *stored_arrays("KeyToDoor-1", hj.reinforce, baseline="optimal+amortised"),
    ]
    return [line for line in lines if not re.search("-(mu|nu)-", line)]


def test_stored_arrays_with_hindsight_are_those_of_the_release():
    released = (Path(__file__).parent / "stored" / "hindsight-arrays-0.4.0.txt").read_text()
    assert arrays_with_hindsight() == released.splitlines()


def test_an_own_agent_gets_the_defaults_of_its_kind():
    given = {"model": "GoodBad", "agent": own_agent, "policy": "recurrent", "baseline": "state"}
    settings = Study(checked(given)).settings
    assert (settings.step_size, settings.steps, settings.episodes) == ([1e-3], 500_000, None)


def test_a_tabular_agents_episode_follows_the_environment():
    env = FourGridworld("prize 2\nSx.G")
    agent = hj.reinforce(env, "reactive")
    rightwards = np.tile([0, 0, 0, 50.0], (4, 1))
    states, actions, rewards = jax.jit(agent.episode)(rightwards, jax.random.key(0)).trimmed()
    found = states.obs, actions, rewards
    assert [each.tolist() for each in found] == [[0, 1, 2, 3], [3, 3, 3], [-5, 0, 2]]


def test_a_model_is_animated_with_the_uniform_policy(hindsight):
    assert hindsight("animate Traffic traffic.gif --json")["files"] == ["traffic.gif"]
    assert Image.open("traffic.gif").n_frames == 3


def test_info_gives_what_a_model_without_a_finite_state_has(hindsight):
    facts = hindsight("info Cleaner --json")
    assert (facts["actions"], facts["states"], facts["uniform_return"]) == (16, None, None)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sweep Cleaner", "Use the agent a2c"),
        ("sweep Traffic --entropy-weight 1", "unknown setting 'entropy_weight'"),
        ("sweep Traffic --time-limit terminal", "reinforce takes no time_limit"),
        ("sweep Traffic --agent a2c --epochs 2", "a2c takes no epochs"),
        ("sweep Traffic --agent ppo --metric builtins:len", "ppo takes no metrics"),
        ("sweep Traffic --agent a2c --evaluate", "tabular"),
        ("sweep Traffic --agent a2c --policy belief", "no policy 'belief'"),
        ("sweep MemoryFourRooms-8 --agent a2c", "must be odd"),
        ("analyze Cleaner", "finite hidden part"),
        ("animate Traffic traffic.mp4", "must end in .gif"),
        ("reproduce asymmetric --env Shoping-5", "Did you mean 'Shopping-5'"),
        ("reproduce asymmetric --steps 0", "steps must be"),
        ("reproduce fork-values --env Cleaner", "unknown task"),
        ("reproduce gridworld --steps 5", "--steps is for asymmetric"),
    ],
)
def test_bad_input_exits_with_its_cause_and_writes_nothing(hindsight, tmp_path, command, cause):
    with pytest.raises(SystemExit, match=cause):
        hindsight(command)
    assert not list(tmp_path.iterdir())
