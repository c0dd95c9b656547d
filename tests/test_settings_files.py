"""A sweep given as flags, as keywords and in TOML, as people save and type it."""

from pathlib import Path

import pytest

import hindsight_experiments as hx
import hindsight_jax as hj
from hindsight_experiments.training.config_files import models_or_file
from hindsight_experiments.training.settings import checked
from hindsight_experiments.training.study import Study
from models import TIGER

CLEAN = """\
# Café
model = ["tigré.POMDP", "GoodBad"]
baseline = ["none", "prior"]
baseline_step_size = 0.5
episodes = 20000
evaluate = true

[grid]
step_size = [0.1, 1]
optimizer_b1 = [0.5, 0.9]
optimizer_eps = 1e-3
"""


@pytest.fixture(autouse=True)
def tiger(hindsight):
    Path("study").mkdir()
    Path("study/tigré.POMDP").write_text(TIGER)


def read(contents):
    is_text = isinstance(contents, str)
    Path("study/sweep.toml").write_bytes(contents.encode() if is_text else contents)
    return checked(models_or_file("study/sweep.toml"))


def test_a_file_gives_what_keywords_do():
    keywords = {
        "model": {"tigré.POMDP": Path("study/tigré.POMDP"), "GoodBad": "GoodBad"},
        "baseline": [hj.BASELINES["none"], "prior"],
        "optimizer_eps": 0.001,
        "grid": {"optimizer_b1": (0.5, 0.9)},
        "step_size": [0.1, 1.0],
        "baseline_step_size": 0.5,
        "episodes": 20_000,
        "evaluate": True,
    }
    assert read(CLEAN) == checked(keywords)
    assert list(read(CLEAN).grid) == list(checked(keywords).grid)


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n\t").rstrip(),
        CLEAN.replace("baseline_step_size", "Baseline-Step-Size").replace("grid", " GRID "),
        CLEAN.replace("\nstep_size", '\n"Step size"').replace("optimizer_b1", "OPTIMIZER_B1"),
        CLEAN.replace("optimizer_b1", "Optimizer_B1").replace("episodes", "Episodes"),
        CLEAN.replace('"none"', "' none '").replace("20000", "2e4"),
        CLEAN.replace("[grid]", "").replace("0.5\n", "[0.5,]\n"),
    ],
)
def test_other_ways_to_save_and_type_it_give_the_same_sweep(contents):
    assert read(contents) == read(CLEAN)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.replace('"none"', "“none”"), "line 3.*left double quotation mark"),
        (CLEAN.replace("episodes = ", "episodes\N{NO-BREAK SPACE}= "), "line 5.*no-break space"),
        (CLEAN.replace("20000", "20,000"), "line 5.*episodes = 20,000"),
        (CLEAN.replace("true", "True"), "evaluate = True.*true or false"),
        (CLEAN.replace("true", '"no"'), "evaluate must be true or false"),
        (CLEAN.replace("0.5\n", '"0,5"\n'), "must be a number, not '0,5'"),
        (CLEAN.replace("20000", "2.5"), "episodes must be an integer"),
        (CLEAN.replace("episodes", "episods"), "Did you mean 'episodes'"),
        (CLEAN.replace("episodes", "épisodes"), "line 5.*e with acute"),
        (CLEAN.replace('"prior"', '"Prior"'), "Did you mean 'prior'"),
        (CLEAN.replace("_b1", "_beta1"), "Did you mean 'optimizer_b1'"),
        (CLEAN.replace("\nstep_size", "\nstepsize"), "Did you mean 'step_size'"),
        (CLEAN.replace("0.9", "9"), "optimizer_b1 must be below 1"),
        (CLEAN.replace("tigré", "C:\\tigré"), "single quotes"),
        (CLEAN.replace("tigré", "tigre"), "tigre.POMDP"),
        (CLEAN.replace("[grid]", "Episodes = 5\n[grid]"), "episodes is given twice"),
        (CLEAN.replace("[grid]", "step_size = 5\n[grid]"), "both in the grid and beside it"),
        (CLEAN + "seeds = 3", r"seeds belongs above \[grid\]"),
        ("", "needs a model"),
        ("#" * 2**21, "over the limit"),
    ],
    ids=lambda value: "file" if len(value) > 60 or not value else None,
)
def test_anything_else_gets_a_message_with_its_cause(contents, message):
    with pytest.raises((hj.InputError, OSError), match=message):
        Study(read(contents))


def test_flags_override_the_file_and_python_finds_the_same_sweep(hindsight):
    Path("study/s.toml").write_text(
        'model = "Traffic"\nseeds = 2\nepisodes = 9\nbaseline = "prior"\nout = "kept"\n'
        "[grid]\noptimizer_b1 = [0.1]\noptimizer_b2 = 0.5"
    )
    report = hindsight(
        "sweep study/s.toml --baseline posterior --steps=8 --grid optimizer-b1=0.2,0.3 --json"
    )
    assert [(run["baseline"], run["optimizer_b1"]) for run in report["runs"]] == [
        ("posterior", 0.2),
        ("posterior", 0.3),
    ]
    assert (report["env_steps"], report["out"]) == (2 * 2 * 8, "study/kept")
    grid = {"optimizer_b2": 0.5, "optimizer_b1": [0.2, 0.3]}
    hx.train("Traffic", seeds=2, steps=8, **grid, out="study/kept", callback=pytest.fail)
