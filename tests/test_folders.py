"""Sweeps in folders: resuming, adding seeds, refusing, loading, repeating and exporting."""

import json
import shutil
import signal
from functools import partial
from pathlib import Path

import chex
import filelock
import jax
import numpy as np
import optax
import pandas as pd
import pytest

import hindsight_experiments as hx
import hindsight_jax as hj
from hindsight_envs import HeavenHell
from hindsight_experiments import fingerprints
from hindsight_experiments.configs import difference
from models import TIGER
from stored_runs import arrays_in, assert_same_bits, files_in
from test_grids import Guess

pytestmark = pytest.mark.sharded
STORED = Path(__file__).parent / "stored"
# Twelve runs in two batches, of three chunks each.
SMALL = {
    "model": "HeavenHell-1",
    "horizon": 12,
    "step_size": [0.1, 0.01],
    "seeds": 6,
    "episodes": 300,
    "bins": 3,
    "memory": 1e-5,
    "checkpoint_seconds": 0,
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(hindsight):
    pass


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return hx.train(**SMALL | {"checkpoint_seconds": None}, out=tmp_path_factory.mktemp("plain"))


def interrupt(chunks, **settings):
    seen = []

    def press_ctrl_c(chunk):
        seen.append(chunk)
        if len(seen) == chunks:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        hx.train(**SMALL | settings, callback=press_ctrl_c)


def chunks_of(**settings):
    chunks = []
    hx.train(**SMALL | settings, callback=chunks.append)
    return chunks


def test_the_dataset_holds_what_the_pure_sweep_computes(plain):
    agent = hj.reinforce(HeavenHell(1), env_params=hj.FiniteParams(12, 0.99))
    result = hj.sweep(agent, seeds=6, step_size=[0.1, 0.01], episodes=300, bins=3)
    runs = hx.load(plain.folder)
    np.testing.assert_array_equal(runs.dataset.returns.squeeze(), result.curves.returns)
    chosen = jax.tree.map(lambda table: np.asarray(table)[1, 4], result.params)
    chex.assert_trees_all_equal(runs.params(step_size=0.01, seed=4), chosen)
    expected = hj.evaluate(HeavenHell(1), "belief", chosen.policy, horizon=12).expected_return.value
    assert runs.evaluate(step_size=0.01, seed=4).expected_return.value == pytest.approx(expected)
    assert (runs.dataset.format_version, runs.dataset.device) == (1, "3 × cpu")
    assert json.loads(runs.dataset.versions)["jax"] == jax.__version__
    assert runs.config["episodes"] == 300
    with pytest.raises(hj.InputError, match=r"choose one step_size, from: 0\.1, 0\.01"):
        runs.params(seed=4)
    with pytest.raises(hj.InputError, match="there is no seed 6"):
        runs.params(seed=6, step_size=0.1)


def test_a_callback_is_given_each_chunks_means(plain):
    chunks = chunks_of()
    assert [chunk.done for chunk in chunks] == [100, 200, 300] * 2
    rows = pd.concat(chunk.runs.assign(episode=chunk.done) for chunk in chunks)
    logged = rows.set_index(["step_size", "seed", "episode"]).advantage_mse.to_xarray()
    stored = plain.dataset.advantage_mse.squeeze().reindex_like(logged)
    np.testing.assert_allclose(logged, stored, rtol=1e-5)


@pytest.mark.parametrize("chunks", [2, 3, 4, 6])
def test_an_interrupted_sweep_repeats_no_chunk(plain, chunks):
    interrupt(chunks, out="out")
    with pytest.raises(hj.InputError, match="has not finished"):
        hx.load("out")
    assert len(chunks_of(out="out")) == 6 - chunks
    assert_same_bits("out", plain.folder)


def test_more_seeds_leave_the_old_ones_alone(plain):
    hx.train(**SMALL | {"seeds": 3})
    interrupt(1, seeds=5)
    chunks = chunks_of()
    assert {seed for chunk in chunks for seed in chunk.runs.seed} == {3, 4, 5}
    assert chunks[0].done == 200
    assert_same_bits("results/sweep-HeavenHell-1", plain.folder)
    assert chunks_of() == []


def test_a_folder_is_enough_to_resume(plain, hindsight):
    interrupt(2, out="out")
    with pytest.raises(SystemExit, match="Go on with: hindsight resume out"):
        hindsight("plot out")
    report = hindsight("resume out --memory 1e-5 --json")
    assert report["notes"][0].startswith("Resumed from a checkpoint")
    assert_same_bits("out", plain.folder)
    assert hx.resume("out").dataset.identical(hx.load("out").dataset)


def test_a_crash_between_the_two_files_loses_nothing(plain):
    hx.train(**SMALL | {"seeds": 3}, out="out")
    shutil.copy(plain.folder / "params.npz", "out")
    hx.train(**SMALL, out="out")
    assert_same_bits("out", plain.folder)


def test_a_failed_command_frees_only_a_folder_that_it_found_empty(plain):
    Path("killed").mkdir()
    shutil.copy(plain.folder / "config.json", "killed")
    for out, is_kept in (("new", False), ("killed", True)):
        with pytest.raises(ZeroDivisionError):
            hx.train(**SMALL, out=out, callback=lambda chunk: 1 / 0)
        assert Path(out, "config.json").exists() == is_kept


def test_a_damaged_checkpoint_is_named():
    interrupt(1, out="out")
    for file in Path("out/checkpoints").rglob("_METADATA"):
        file.write_bytes(b"")
    with pytest.raises(hj.InputError, match="runs-0-to-6-at-100 is damaged"):
        hx.train(**SMALL, out="out")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": 5}, "its seeds is 6, not 5"),
        ({"seeds": range(1, 9)}, "its seeds is 6"),
        ({"episodes": 400}, "its episodes is 300, not 400"),
        ({"optimizer": optax.sgd}, 'its optimizer is "adam", not "sgd"'),
        ({"optimizer_b1": 0.5}, "its grid is null"),
    ],
)
def test_a_different_sweep_is_refused_and_changes_nothing(plain, change, message):
    before = files_in(plain.folder)
    with pytest.raises(hj.InputError, match=message):
        hx.train(**SMALL | change, out=plain.folder)
    assert files_in(plain.folder) == before


def test_labels_in_another_order_do_not_take_each_others_checkpoints():
    stored = {"baseline": {"a": "prior", "b": "posterior"}}
    assert difference(stored, stored) is None
    assert difference(stored, {"baseline": {"b": "posterior", "a": "prior"}})


def test_a_folder_in_use_is_left_alone(plain):
    shutil.copytree(plain.folder, "results/sweep-HeavenHell-1-3")
    with filelock.FileLock("results/sweep-HeavenHell-1-3/.lock"):
        with pytest.raises(hj.InputError, match="in use"):
            hx.train(**SMALL)
        assert hx.train(**SMALL | {"seeds": 3}).folder == Path("results/sweep-HeavenHell-1")


def test_changed_code_is_not_taken_for_the_old(monkeypatch):
    def settings(rate):
        return SMALL | {"optimizer": lambda size: optax.sgd(size * rate), "out": "out"}

    first = hx.train(**settings(1.5))
    assert chunks_of(**settings(1.5)) == []
    with pytest.raises(hj.InputError, match="your own code has changed"):
        hx.train(**settings(2.5))
    with pytest.raises(hj.InputError, match=r"Give them again in Python, as optimizer=\.\.\."):
        hx.load("out").params(seed=0, step_size=0.1)
    with pytest.raises(hj.InputError, match="not the agents"):
        hx.load("out", optimizer=settings(2.5)["optimizer"]).agent(seed=0, step_size=0.1)
    again = hx.load("out", optimizer=settings(1.5)["optimizer"])
    chex.assert_trees_all_equal(*(runs.params(seed=0, step_size=0.1) for runs in (first, again)))

    monkeypatch.setitem(fingerprints.own_source(), "digest", "edited")
    with pytest.raises(hj.InputError, match="source of hindsight-jax has been edited"):
        hx.train(**settings(1.5))
    assert chunks_of(**settings(1.5), trust_code=True) == []


def test_a_folder_is_enough_to_repeat_evaluate_and_analyse(hindsight):
    Path("tiger.POMDP").write_text(TIGER)
    Path("gauges.py").write_text("def twice(episode, _): return 2 * episode.at(0).return_")
    report = hindsight(
        "sweep tiger.POMDP --horizon 3 --episodes 50 --seeds 2 --discount 0.5 0.9 "
        "--metric gauges:twice --evaluate --out out --json"
    )
    run = report["runs"][0]
    assert run["final_twice"] == pytest.approx(2 * run["final_discounted_return"])
    Path("tiger.POMDP").unlink()
    Path("out").rename("moved")
    assert hindsight("repeat moved --json")["runs"] == report["runs"]
    assert_same_bits("moved", "moved-repeat")
    analysis = hindsight("analyze moved --run discount=0.5 seed=1 --json")
    exact = hx.load("moved").dataset.exact_discounted_returns.sel(discount=0.5, seed=1)
    assert (analysis["return"], analysis["discount"]) == (pytest.approx(exact.item()), 0.5)
    more = hindsight("repeat moved --seeds 3 --out moved --json")
    assert more["runs"][0]["seeds"] == 3
    assert more["runs"][0]["exact_discounted_return"] is not None


def test_lists_of_environments_keep_their_labels_as_text_in_csv(hindsight):
    models = {"=1+1": Guess(chance=1), "naïve, ‘long’": Guess(chance=0)}
    runs = hx.train(models, env_prize=[0, 2], episodes=4, seeds=2, out="out")
    finals, curves = map(pd.read_csv, hindsight("export out --json")["files"])
    assert list(finals.env.unique()) == ["'=1+1", "naïve, ‘long’"]
    assert (len(finals), len(curves)) == (8, 32)
    paid = curves.groupby(["env", "env_prize"]).returns.sum() > 0
    assert paid.tolist() == [False, True, False, False]
    np.testing.assert_allclose(
        finals.final_advantage_mse, runs.dataset.final_advantage_mse.stack(run=[...]), rtol=1e-6
    )


def test_a_hindsight_model_is_compared_at_every_setting():
    with pytest.warns(UserWarning, match="wrong for Guess, env_chance = 0.75"):
        hx.train(Guess(), hindsight_model=Guess(), env_chance=[0.5, 0.75], episodes=1, seeds=1)


@pytest.mark.filterwarnings("ignore:some of this training was done earlier")
@pytest.mark.parametrize("name", ["result-0.1.0", "result-0.2.0"])
def test_stored_results_open_whole(name):
    shutil.copytree(STORED / name, "old")
    runs, stored = hx.load("old"), arrays_in("old")
    assert runs.evaluate(step_size=0.1, seed=2).expected_return.value == pytest.approx(0.41293885)
    assert runs.params(step_size=0.1, seed=2).baseline.any()
    assert json.loads(runs.dataset.versions)["hindsight-jax"] == name.removeprefix("result-")
    assert len(pd.read_csv(runs.to_csv()[1])) == 2 * 3 * 3
    grown = arrays_in(hx.train(**SMALL, out="old", trust_code=True).folder)
    first_machine = hx.load("old").config["trained_with"][0]
    assert first_machine == {"versions": json.loads(runs.dataset.versions), "device": "2 × cpu"}
    for key, array in stored.items():
        np.testing.assert_array_equal(grown[key][tuple(map(slice, array.shape))], array)


@pytest.mark.filterwarnings("ignore:some of this training was done earlier")
def test_a_stored_checkpoint_resumes(plain):
    shutil.copytree(STORED / "checkpoint-0.2.0", "old")
    assert [chunk.done for chunk in chunks_of(out="old", trust_code=True)] == [200, 300]
    resumed = arrays_in("old")
    for key, array in arrays_in(plain.folder).items():
        is_number = array.dtype.kind == "f"
        compare = partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4)
        (compare if is_number else np.testing.assert_array_equal)(resumed[key], array)


def test_a_later_format_is_refused():
    Path("new").mkdir()
    Path("new/config.json").write_text('{"format_version": 2}')
    with pytest.raises(hj.InputError, match="from a later hindsight-jax"):
        hx.load("new")
