"""What `bench` counts and compares. No test depends on how long anything takes."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import hindsight_jax as hj
from hindsight_envs import Fork, FourGridworld, Traffic
from hindsight_experiments.bench import scaling, workloads
from hindsight_experiments.bench.cases import Labels, Selection, Series
from hindsight_experiments.bench.timing import Turn, Workload, measured
from hindsight_experiments.bench.usual_style import Tables, UsualStyle
from hindsight_experiments.gridworld import make_agent
from hindsight_experiments.names import built_in_envs
from hindsight_experiments.options import Bench

SHORT = hj.FiniteParams(max_steps_in_episode=12)
MAZES = FourGridworld("prize 3 prize 1\nS.G SxG\n..x .#.")
FILE = Path(__file__).parent / "pomdp_cases" / "base.POMDP"


def test_the_warm_up_is_left_out_of_the_median_and_the_range():
    seconds, sizes = iter([50, 0.01, 0.16, 1, 1, 4, 2]), []

    def take_turn(size):
        sizes.append(size)
        return Turn(10 * size, next(seconds))

    found = measured(Workload(take_turn, 3.0, 64, 2), seconds=1, repeats=3)
    assert sizes == [1, 1, 16, 100, 100, 100, 100]
    assert [found[key] for key in ("slowest", "steps_per_second", "fastest")] == [250, 500, 1000]
    assert (found["env_steps"], found["run_seconds"]) == (3000, 7)


@pytest.mark.parametrize(
    ("bytes_each", "expected"), [(1, [1, 24, 192, 1536]), (2**22, [1, 24]), (2**30, [1])]
)
@pytest.mark.sharded
def test_runs_grow_until_speed_or_memory_is_used_up(bytes_each, expected):
    def make(runs):
        return Workload(lambda _: Turn(min(runs, 200), 1), 0, bytes_each * runs, 1, is_fixed=True)

    cases = scaling.cases_of(Series(Labels("training", "model", 1), make, None), 0, 2)
    assert [case["runs"] for case in cases] == expected


def test_an_environment_alone_plays_the_uniform_policy():
    streams = np.random.default_rng(0).integers(2**32, size=(50, 2), dtype=np.uint32)
    play = jax.jit(lambda streams: workloads.random_play(MAZES, SHORT, streams, 2000))
    rewards, _, episodes = np.asarray(play(streams)).T
    exact = hj.evaluate(MAZES, env_params=SHORT)
    for ours, truth in [
        (rewards / episodes, exact.expected_return.value),
        (2000 / episodes, exact.running.value.sum()),
    ]:
        assert abs(ours.mean() - truth) < 4 * ours.std() / 50**0.5 + 0.01 * abs(truth)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_smoothing_gives_each_episodes_posterior(backend, monkeypatch):
    """Fork's two branches, which the last reward tells apart. The rest is padding."""
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    fields = [[0, 1, 0], [0, 0, 0], [0.0, 100.0, 0.0], [1, 4, 0], [False, True, False]]
    other = [*fields[:2], [0.0, -100.0, 0.0], [1, 2, 0], fields[4]]
    steps = hj.Step(*map(np.array, zip(fields, other, strict=True)))
    smooth = jax.jit(lambda *arguments: workloads.smooth_all(*arguments))  # traced for each
    found = smooth(hj.ExactHindsight(Fork()), (steps, np.array([2, 2])))
    assert found[:, 1].tolist() == [[0, 1], [1, 0]]


def test_only_real_steps_are_counted():
    """Traffic's episodes have two steps, whatever the horizon."""
    assert workloads.smoothing(Traffic(), SHORT, 6).take_turn(5).steps == 6 * 5 * 2
    training = workloads.training(hj.reinforce(Traffic(), env_params=SHORT), 4)
    assert [training.take_turn(size).steps for size in (1, 10)] == [4 * 2, 4 * 10]


def test_the_usual_style_makes_the_same_updates():
    agent = make_agent(MAZES, "belief", "posterior").replace(env_params=SHORT)
    usual, rng = UsualStyle(agent), np.random.default_rng(0)
    tables = Tables(*(jax.numpy.array(rng.normal(size=shape)) for shape in [(6, 2, 4), (6, 2)]))

    @jax.jit
    def both(key):
        episode, state = usual.play(tables, key), agent.init(key)
        logits = jax.numpy.einsum("tw,twa->ta", episode.beliefs, tables.policy[episode.cells])
        fields = episode.cells, episode.actions, episode.rewards, episode.cells, ~episode.running
        steps = hj.Step(*fields, belief=episode.beliefs, action_probs=jax.nn.softmax(logits))
        played = hj.Trajectory.of(
            steps._replace(discounting=episode.running), episode.running.sum()
        )
        state = state._replace(
            params=state.params._replace(policy=tables.policy, baseline=tables.values)
        )
        ours, _ = agent.learn(state, replace(played, final_belief=episode.posterior))
        return ours.params[:2], usual.learn(tables, episode)

    for seed in range(10):
        for ours, theirs, before in zip(*both(jax.random.key(seed)), tables, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
            assert abs(ours - before).max() > 1e-4


def test_the_usual_style_plays_the_same_task():
    agent = make_agent(MAZES, "belief", "posterior").replace(env_params=SHORT)
    theta = np.random.default_rng(1).normal(size=(6, 2, 4)).astype("f4")
    play = jax.jit(jax.vmap(UsualStyle(agent).play, (None, 0)))
    episodes = play(Tables(theta, None), jax.random.split(jax.random.key(0), 20_000))
    returns = np.asarray(episodes.rewards).sum(axis=1)
    exact = hj.evaluate(MAZES, "belief", theta, env_params=SHORT).expected_return.value
    assert abs(returns.mean() - exact) < 4 * returns.std() / len(returns) ** 0.5


def test_every_environment_and_agent_has_its_cases():
    labels = [each.labels for each in Selection(Bench()).series]
    assert {each.model for each in labels if each.kind == "environment"} == {
        env.name for env in built_in_envs()
    }
    trained = {(each.agent, each.baseline) for each in labels if each.kind == "training"}
    assert {agent for agent, _ in trained} == {"reinforce", "a2c", "ppo"}
    assert {("a2c", "posterior-history"), ("reinforce", "posterior+latent")} < trained


@pytest.mark.parametrize(("model", "agent"), [("Fork", "reinforce"), ("CartPole-v1", "a2c")])
def test_a_quick_bench_trains_an_agent_that_can_play_the_model(model, agent):
    series = Selection(Bench(model=(model,), quick=True, kind=("training",))).series
    assert [each.labels.agent for each in series] == [agent]


@pytest.mark.sharded
def test_a_users_model_is_timed_drawn_and_compared(hindsight):
    Path("$a$[b].POMDP").write_bytes(FILE.read_bytes())
    command = "bench $a$[b].POMDP --kind environment smoothing --runs 1 3 --seconds 0"
    first = hindsight(f"{command} --json")
    assert [(case["kind"], case["runs"], case["devices"]) for case in first["cases"]] == [
        (kind, runs, runs) for kind in ("environment", "smoothing") for runs in (1, 3)
    ]
    for case in first["cases"]:
        assert 0 < case["slowest"] <= case["steps_per_second"] <= case["fastest"]
        assert case["compile_seconds"] > 0 and case["peak_memory_bytes"] > 0
    assert Path(first["out"], "scaling.png").exists()
    assert jax.clear_caches.call_count == 4  # or a long bench would run out of memory mappings

    earlier = first | {"cases": first["cases"][:3], "device": "1 × abacus"}
    ranges = [(1e-9, 1e-9, 1e-9), (1e30, 1e30, 1e30), (1e-9, 1, 1e30)]
    for case, rates in zip(earlier["cases"], ranges, strict=True):
        case |= dict(zip(("slowest", "steps_per_second", "fastest"), rates, strict=True))
    Path("earlier.json").write_text(json.dumps(earlier), encoding="utf-16")  # as PowerShell saves
    printed = hindsight(f"{command} --against earlier.json")
    assert "$a$[b].POMDP" in printed and "lacks 1 of" in printed and "its hardware" in printed
    second = json.loads(Path("results/bench-2/summary.json").read_bytes())["cases"]
    changes = [case["earlier"] and case["earlier"]["change"] for case in second]
    assert changes == ["faster", "slower", None, None] and second[3]["earlier"] is None
    assert second[2]["earlier"]["ratio"] == second[2]["steps_per_second"]


def test_runs_that_cannot_fit_are_left_out_and_lose_no_others(hindsight):
    command = "bench Traffic --kind smoothing --horizon 1000 --seconds 0 --json --runs 1000000"
    report = hindsight(f"{command} 1")
    assert [case["runs"] for case in report["cases"]] == [1]
    assert any("1,000,000 runs take" in note for note in report["notes"])
    with pytest.raises(SystemExit, match="Give fewer --runs"):
        hindsight(command)


def test_the_main_job_stands_beside_the_usual_style(hindsight, monkeypatch):
    monkeypatch.setattr("hindsight_experiments.bench.cases._QUICK_MAIN_EPISODES", 20)
    ours, usual = hindsight("bench --quick --kind main-job --runs 1 --json")["cases"]
    assert (ours["episodes"], usual["episodes"], usual["agent"]) == (20, 20, "usual-jax")
    assert ours["over_usual_style"] == ours["steps_per_second"] / usual["steps_per_second"]
    # Three turns of episodes that last from 8 to 100 steps, and not all of them 100.
    assert all(3 * 20 * 8 < case["env_steps"] < 3 * 20 * 100 for case in (ours, usual))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("Trafic", "Did you mean 'Traffic'"),
        ("--runs 0", "runs must be from 1"),
        ("--repeats 1", "repeats must be from 2"),
        ("--seconds nan", "seconds must be a number"),
        ("--agent pop", "unknown agent"),
        ("--baseline priour", "Did you mean 'prior'"),
        ("--agent a2c --baseline posterior", "Use posterior-history"),
        ("CartPole-v1 --agent reinforce", "nothing to time"),
        ("Traffic --kind main-job", "takes no MODEL"),
        ("--episodic", "need a MODEL"),
        ("--against missing", "No such file"),
        (f"--against {FILE}", "not a result of"),
    ],
)
def test_bad_input_is_refused_before_anything_is_timed(hindsight, flags, message):
    with pytest.raises(SystemExit, match=message):
        hindsight(f"bench {flags}")
    assert not Path("results").exists()
