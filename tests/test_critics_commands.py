"""ppo, learned hindsight and the comparison of critics, through the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hindsight_experiments as he
from hindsight_experiments.critics import cells, comparison
from hindsight_experiments.critics.thresholds import steps_to, steps_until_most


class Stop(Exception):
    pass


def test_ppo_learns_the_memory_chain_and_is_measured_at_a_checkpoint(hindsight, optimised):
    def stop_later(chunk):
        if chunk.done > 5000:
            raise Stop

    settings = {"agent": "ppo", "seeds": 1, "steps": 25_000, "out": "chain"}
    with pytest.raises(Stop):
        he.train("MemoryChain-bsuite", **settings, callback=stop_later, checkpoint_seconds=0)
    early = hindsight("analyze chain --samples 400 --json")
    assert "at its checkpoint after 5,000 steps" in early["notes"][0]
    swept = hindsight(
        "sweep MemoryChain-bsuite --agent ppo --seeds 1 --steps 25000 --out chain --json"
    )
    assert swept["runs"][0]["final_return"] > 0.9 and "Resumed" in swept["notes"][0]
    # Its episodes never reach the time limit, so every row of every rollout is a step.
    assert swept["env_steps"] == 25 * 1024
    early, late = early["as_trained"], hindsight("analyze chain --samples 400 --json")["as_trained"]
    assert late["advantage_mse"] < early["advantage_mse"] / 3
    assert early["interval"]["gradient_norm"]["low"] > 0 and early["posterior_entropy"] is None
    with pytest.raises(SystemExit, match="its own horizon"):
        hindsight("analyze chain --horizon 3")


@pytest.mark.slow
def test_learned_hindsight_is_named_in_all_results_and_its_bias_is_measured(hindsight):
    command = "sweep KeyToDoor-1 --baseline posterior+amortised --step-size 0 --seeds 1"
    swept = hindsight(f"{command} --episodes 4000 --out learned --json")
    assert swept["runs"][0]["learned_hindsight"]
    assert any("posterior+amortised is learned" in note for note in swept["notes"])
    assert json.loads(he.load("learned").dataset.learned_hindsight) == ["posterior+amortised"]
    analysis = hindsight("analyze learned --json")
    trained = analysis["as_trained"]
    # An apple is eaten a quarter of the time, and else the worth stays a bit of entropy.
    assert trained["posterior_entropy"] == pytest.approx(0.75, abs=0.06)
    exact = analysis["gradient_variance"]["posterior"]
    assert trained["gradient_variance"] == pytest.approx(exact, rel=0.25)
    assert trained["interval"]["gradient_bias"]["high"] < trained["gradient_norm"] / 3


@pytest.mark.slow
def test_the_comparison_tunes_on_other_seeds_than_it_reports(hindsight):
    command = "reproduce hindsight-critics --quick --method posterior --steps 60000 --out all"
    (row,) = hindsight(f"{command} --json")["runs"]
    cell = Path("all/KeyToDoor-10/reinforce/posterior")
    tuning, reported = (he.load(cell / name).dataset for name in ("tuning", "reported"))
    assert not set(tuning.seed.values) & set(reported.seed.values)
    scores = tuning.opened.mean(["seed", "step"]).squeeze()
    assert row["step_size"] == reported.step_size.item() == scores.idxmax().item()
    assert row["seeds_past_threshold"] == 2 and row["steps_to_threshold"][2] <= 60_000
    assert Path("all/curves.png").exists()
    assert "at the first policy" in hindsight(command)
    for flags, message in (("--method state", "none of those"), ("--agent ppo", "unknown agent")):
        with pytest.raises(SystemExit, match=message):
            hindsight(f"reproduce hindsight-critics --quick {flags}")


def curves(*arrivals):
    """By seed: 0 before the step given, and 1 from it on."""
    steps = np.arange(1, 21) * 10
    values = 1.0 * (steps >= np.array(arrivals)[:, None])
    return xr.DataArray(values, {"seed": range(len(arrivals)), "step": steps})


def test_thresholds_count_seeds_that_never_arrive():
    arrivals = curves(*range(10, 190, 10), np.inf, np.inf)
    # Of 20, the 6th and the 15th hold the median with probability 0.96.
    assert steps_to(0.9, arrivals) == (105, 60, 150)
    assert steps_until_most(0.9, 0.9, arrivals) == 180
    assert steps_until_most(0.95, 0.9, arrivals) == np.inf
    assert steps_to(0.9, curves(10, np.inf, np.inf)) == (np.inf, 10, np.inf)


def test_claims_can_fail_and_a_diverged_step_size_is_never_the_best():
    def trained(arrival, variance):
        measured = {"first": dict.fromkeys(cells.MEASURES, [variance] * 3)}
        return cells.Trained(0.1, curves(arrival), measured, [])

    found = {
        "prior": (np.inf, 10),
        "posterior": (20, 2),
        "fitted": (50, 1),
        "posterior+latent": (90, 7),
    }
    results = {
        cells.Cell("KeyToDoor-10", "reinforce", k, 200, 1): trained(*v) for k, v in found.items()
    }
    claims = comparison.claims(results)
    assert [claim[1:] for claim in claims] == [(10, True), (4, False), *[(3 / 8, False)] * 2]
    assert "lower bound" in claims[0].claim
    by_size = xr.concat([curves(10) * np.nan, curves(50), curves(90)], "step_size")
    assert cells.best_step_size(by_size.assign_coords(step_size=[1, 2, 3])) == 2
