"""The reader and the writer, against stated results and a plain dense reading of the format."""

import itertools
import json
import tracemalloc
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hindsight_jax as hj
from hindsight_envs import Fork, FourGridworld, GoodBad, HeavenHell, TrafficMDP
from models import TIGER, random_arrays, random_model

CASES = Path(__file__).parent / "pomdp_cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
HEADER = "discount: 0.5\nstates: a b\nactions: go\nobservations: 2\n"
TABLES = "T: * identity\nO: * uniform\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model.POMDP"


@pytest.fixture(scope="module")
def read(path):
    def read(text, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return hj.read_pomdp(path, **options)

    return read


def uniform_return(env, horizon, discount=None):
    params = env.params_with(None, discount)
    return env.table(params).uniform_return(horizon, params.discount)


def steps_of(env):
    """{(action, state, next state, observation, reward, terminated): probability}"""
    states, found = np.arange(env.num_hidden), defaultdict(float)
    state, action, listed = env.table(env.default_params).follow(0 * states, states)
    fields = (action, state, listed.hidden, listed.obs, listed.reward, listed.terminated)
    for prob, *step in zip(listed.prob, *fields, strict=True):
        found[tuple(step)] += prob
    return found


@pytest.mark.parametrize("name", EXPECTED)
def test_cases(name):
    if EXPECTED[name].get("refuse"):
        with pytest.raises(hj.InputError, match=rf"{name}: (line \d+: |.*--discount)"):
            hj.read_pomdp(CASES / name)
    else:
        found = uniform_return(hj.read_pomdp(CASES / name), 20)
        assert found == pytest.approx(EXPECTED[name]["uniform_return"], rel=1e-5)


COMMENTED = "# Tigre à deux portes\n" + TIGER.replace("identity", "identity # naïve")


@pytest.mark.parametrize(
    "saved",
    [
        *(
            COMMENTED.encode(code)
            for code in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")
        ),
        *(COMMENTED.replace("\n", end) for end in ("\r\n", "\r", " \t\n\n")),
        COMMENTED.replace("\n", "\r\n").encode("utf-16"),
        TIGER.replace("\n", " "),
        TIGER.replace(" : ", ":").replace(": ", ":").rstrip(),
        TIGER.replace(" ", "\N{NO-BREAK SPACE}"),
        TIGER + "\x1a",
        TIGER.replace("reward", "costs")
        .replace(" 10", " -1e1")
        .replace(" -100", " 100.")
        .replace("* -1\n", "* : +1\n"),
    ],
    ids=lambda saved: "",
)
def test_a_file_means_the_same_however_it_is_saved(read, saved):
    assert read(saved) == read(TIGER)


@st.composite
def statements(draw):
    """A file of random statements that override each other, and its dense tables."""
    sizes = dict(zip("asz", (draw(st.integers(1, 3)) for _ in range(3)), strict=True))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    axes = {"T": "ass", "O": "asz", "OO": "assz", "R": "assz"}
    tables = {kind: np.zeros([sizes[x] for x in axes[kind]]) for kind in ("T", "OO", "R")}
    start, resets = rng.dirichlet(np.ones(sizes["s"])), np.zeros(tables["T"].shape[:2], bool)
    lines = [
        f"discount: 1 actions: {sizes['a']} observations: {sizes['z']}",
        f"states: {' '.join(f's{i}' for i in range(sizes['s']))}",
        f"start: {' '.join(map(str, start))}",
    ]

    def write(kind, key, body, values):
        fields = [
            "*" if i is None else f"s{i}" if x == "s" and rng.random() < 0.5 else str(i)
            for i, x in zip(key, axes[kind], strict=False)
        ]
        lines.append(f"{kind}: {' : '.join(fields)} {body or ' '.join(map(str, np.ravel(values)))}")
        index = [slice(None) if i is None else i for i in key]
        if kind == "O":
            kind, index = "OO", [index[0], slice(None), *index[1:]]
        tables[kind][tuple(index)] = values

    write("T", [None], "identity", np.eye(sizes["s"]))
    write("O", [None], "uniform", 1 / sizes["z"])
    for kind in draw(st.lists(st.sampled_from(list(axes)), max_size=12)):
        shape = [sizes[x] for x in axes[kind]]
        named = len(shape) - rng.integers(3)
        key, rest = [rng.choice([None, *range(n)]) for n in shape[:named]], shape[named:]
        if kind == "R":
            write(kind, key, None, rng.choice([0, 0, -1, 2.5], rest))
        elif not rest:  # Cell by cell, the row is improper on the way.
            write(kind, [*key[:-1], None], None, 0)
            write(kind, [*key[:-1], rng.integers(shape[-1])], None, 1)
        elif rng.random() < 0.2:
            write(kind, key, "uniform", 1 / shape[-1])
        elif kind == "T" and len(rest) == 1 and rng.random() < 0.5:
            write(kind, key, "reset", start)
            resets[tuple(slice(None) if i is None else i for i in key)] = True
        else:
            write(
                kind, key, None, rng.multinomial(4, np.ones(shape[-1]) / shape[-1], rest[:-1]) / 4
            )
    return "\n".join(lines), tables, resets


@settings(max_examples=150)
@given(statements(), st.booleans())
def test_the_last_statement_to_touch_a_cell_wins(read, file, episodic):
    text, tables, resets = file
    prob = tables["T"][..., None] * tables["OO"]
    expected = {
        (*step, tables["R"][step], episodic and resets[step[:2]]): prob[step]
        for step in map(tuple, np.argwhere(prob))
    }
    assert steps_of(read(text, episodic=episodic)) == pytest.approx(expected)


def test_reset_ends_the_episode_only_if_asked(read):
    text = HEADER + TABLES + "T: go : * reset R: * : * : * : * 1"
    assert uniform_return(read(text), 3) == 1.75
    assert uniform_return(read(text, episodic=True), 3) == 1


def test_a_given_discount_replaces_or_supplies_the_files(read):
    for text in (TIGER, TIGER.replace("discount: 0.95", "")):
        assert read(text, discount=0.25).default_params.discount == 0.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the header must declare `states:`"),
        (HEADER.replace("0.5", "0,5"), "line 1: .*decimals with a point"),
        (HEADER.replace("states", "States"), "line 2: .*Did you mean 'states'"),
        (HEADER.replace("a b", "a reset"), "line 2: 'reset' is a keyword"),
        (HEADER.replace("a b", "à b"), "line 2: 'à' is neither a name nor a number"),
        (HEADER.replace("a b", "2000000000"), "line 2: .*from 1 to 262,144"),
        (HEADER.replace("a b", "200000").replace("go", "200000"), "over the limit of 4,194,304"),
        (HEADER + "start: 0.5 0.4", "line 5: the start probabilities sum to 0.9"),
        (HEADER + TABLES + "start: a", "line 7: 'start' is out of place"),
        (HEADER + "T: Go identity", "line 5: unknown action 'Go'. Did you mean 'go'"),
        (HEADER + "T: go : 2 uniform", "line 5: there is no state '2'"),
        (HEADER + "T: go\n1 0\n0\nO: * uniform", "line 8: expected a probability for T"),
        (HEADER + "T: go 1 0 0 1 0", "line 5: .*too many numbers"),
        (HEADER + "T: go : a : b 1/3", "line 5: .*fractions as decimals"),
        (HEADER + "T: go : a : b -0.5", "line 5: a probability must be from 0 to 1"),
        (HEADER + TABLES + "O: go : b : 1 1", "line 7: the row `O: go : b`.* sums to 1.5"),
        (
            (HEADER + TABLES + "T: go : b : a 1").replace("\n", "\r\n"),
            "line 7: the row `T: go : b`",
        ),
        (HEADER + "T: go : a uniform O: * uniform", "ends without the row `T: go : b`"),
        (HEADER + TABLES + "R: * : * : * : * 1e999", "line 7: a reward must be within"),
        (b"\x89PNG\r\n\x1a\n\0\0", "line 1: .*plain ASCII"),
    ],
    ids=lambda value: "",
)
def test_errors_give_the_line_and_the_cause(read, text, message):
    with pytest.raises(hj.InputError, match=message):
        read(text)


def test_too_many_outcomes_are_refused_before_they_are_listed(read):
    rewards = "".join(f"R: 0 : {state} : 0 : * 1\n" for state in range(1000))
    with pytest.raises(hj.InputError, match="the limit is 16,777,216"):
        read(HEADER.replace("a b", "20000") + "T: * uniform O: * uniform\n" + rewards)


WORDS = [
    *TIGER.split(),
    "\n",
    "#",
    "OO:",
    "start:",
    "start include:",
    "reset",
    "9" * 400,
    "1e999",
    "-",
]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 200), st.integers(0, 3), st.sampled_from(WORDS) | st.text(max_size=2)
        ),
        max_size=4,
    )
)
def test_a_damaged_file_is_refused_or_is_a_sound_model(read, edits):
    words = TIGER.split()
    for place, removed, word in edits:
        place %= len(words)
        words[place : place + removed] = [word]
    try:
        env = read(" ".join(words))
    except hj.InputError as error:
        assert "line" in str(error) or "--discount" in str(error)
    else:
        assert sum(steps_of(env).values()) == pytest.approx(env.num_hidden * env.num_actions)


def test_memory_follows_the_file_and_not_its_dense_rows(read):
    def peak(states):
        ring = "".join(
            f"T: * : {s} : {(s + 1) % states} 1 O: * : {s} : {s % 30} 1\n" for s in range(states)
        )
        resets = "".join(f"T: * : {s} reset R: * : {s} : * : * {s}\n" for s in range(0, states, 10))
        tracemalloc.start()
        env = read(f"discount: 1 states: {states} actions: 5 observations: 30 {ring} {resets}")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert uniform_return(env, 1) == pytest.approx(sum(range(0, states, 10)) / states)
        return most

    assert peak(2000) < 12 * peak(200)


@settings(max_examples=40)
@given(st.integers(0, 10**6), *[st.integers(1, 4)] * 3, st.booleans())
def test_random_models_survive_writing_and_reading(
    path, seed, states, actions, observations, by_state_left
):
    arrays = random_arrays(
        seed, states, actions, observations, ends=False, by_state_left=by_state_left
    )
    env = hj.from_arrays(**arrays | {"rewards": arrays["rewards"] * 1e-7 / 3}, discount=1 / 3)
    hj.write_pomdp(env, path)
    again = hj.read_pomdp(path)
    assert again.default_params.discount == 1 / 3
    assert hj.find_difference(env, again) is None
    if not by_state_left:
        assert steps_of(again) == pytest.approx(steps_of(env), rel=1e-12)


def best_return(env, params, horizon):
    """Of any policy, by trying every action after everything that the agent can see."""
    table = env.table(params)

    def value(weights, left):
        if not left:
            return 0
        owner, action, listed = table.follow(*np.array(list(weights)).T)
        prob = listed.prob * np.array(list(weights.values()))[owner]
        totals = np.bincount(action, prob * listed.reward)
        after = defaultdict(lambda: defaultdict(float))
        for a, p, (_, obs, hidden, reward, ends) in zip(
            action, prob, zip(*listed, strict=True), strict=True
        ):
            if not ends:
                after[a, obs, reward * env.rewards_are_seen][obs, hidden] += p
        for (a, *_), later in after.items():
            totals[a] += params.discount * value(later, left - 1)
        return totals.max()

    firsts = defaultdict(lambda: defaultdict(float))
    for prob, obs, hidden, _, _ in zip(*table.starts, strict=True):
        firsts[obs][obs, hidden] += prob
    return sum(value(weights, horizon) for weights in firsts.values())


WRITTEN = [
    *((env, env.default_params) for env in (Fork(), TrafficMDP(), GoodBad(), HeavenHell(1))),
    (FourGridworld("prize 3\nxSG\nprize 4\nGSx\nprize 5\nxSx\n.G."), hj.FiniteParams()),
    *itertools.starmap(random_model, enumerate(["changing", "fixed", "deterministic"])),
]


@pytest.mark.parametrize(("env", "params"), WRITTEN)
def test_a_solver_faces_the_same_problem_in_the_written_file(path, env, params):
    notes = hj.write_pomdp(env, path, discount=0.9, env_params=params)
    again, params = hj.read_pomdp(path), env.params_with(None, 0.9, params)
    idle = any("idle step" in note for note in notes)
    found = best_return(again, again.default_params, 3 + idle) / 0.9**idle
    assert found == pytest.approx(best_return(env, params, 3))
    found = uniform_return(again, 20 + idle) / 0.9**idle
    assert found == pytest.approx(env.table(params).uniform_return(20, 0.9))
