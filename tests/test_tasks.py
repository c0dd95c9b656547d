"""The tasks of Baisero and Amato, against their rules written out in plain Python."""

import itertools
import operator
from collections import Counter
from functools import cache

import gymnax
import jax
import numpy as np
import pytest
from scipy.stats import chisquare

import hindsight_jax as hj
from hindsight_envs import SIZED, CarFlag, Cleaner, HeavenHell, MemoryFourRooms, Shopping
from hindsight_envs.cleaner import MAZE
from hindsight_jax.tabulating import tabulate

HORIZON = 100
ROOMS = MemoryFourRooms(7, palette=("red", "blue", "yellow"))


@cache
def play(env, episodes):
    """By episode and time: the observation and the critic's input, then the step from there."""
    params, rng = env.default_params, np.random.default_rng(0)
    # Each episode has its own habits, and so gets further than uniform actions would.
    habits = rng.dirichlet(np.ones(env.num_actions), episodes)
    actions = np.array([rng.choice(env.num_actions, HORIZON, p=habit) for habit in habits])

    def episode(words, actions):
        key = jax.random.wrap_key_data(words)

        def move(state, action):
            moved, reward = env.draw_step(key, state, action, params)
            seen = env.get_obs(state), env.privileged(state, params)
            return moved, (*seen, action, reward, moved.terminated)

        return jax.lax.scan(move, env.draw_start(key, params), actions)[1]

    words = rng.integers(2**32, size=(episodes, 2), dtype=np.uint32)
    return jax.device_get(jax.jit(jax.vmap(episode))(words, actions))


def episodes_of(env, episodes, count=None):
    for index in range(count or episodes):
        obs, state, *rest = jax.tree.map(operator.itemgetter(index), play(env, episodes))
        if isinstance(state, dict):
            state = [{name: part[time] for name, part in state.items()} for time in range(HORIZON)]
        length = rest[-1].argmax() + 1 if rest[-1].any() else HORIZON
        yield list(zip(obs, state, *(field.tolist() for field in rest), strict=True))[:length]


def holds(space, value):
    if isinstance(value, dict):
        parts = space.spaces
        return parts.keys() == value.keys() and all(holds(parts[k], value[k]) for k in parts)
    fits = (value.shape[2:], value.dtype) == (space.shape, space.dtype)
    return fits and np.all((space.low <= value) & (value <= space.high))


@pytest.mark.parametrize(("env", "episodes"), [(CarFlag(), 200), (Cleaner(), 6), (ROOMS, 1500)])
def test_what_is_seen_lies_in_its_space(env, episodes, optimised):
    obs, state, _, reward, _ = play(env, episodes)
    assert holds(env.observation_space(env.default_params), obs)
    assert holds(env.privileged_space(env.default_params), state)
    assert reward.dtype == np.float32


@pytest.mark.parametrize("name", ["Shopping-5", "CarFlag", "Cleaner", "MemoryFourRooms-9"])
def test_the_gymnax_interface(name):
    env, params = gymnax.make(name)
    assert (env.name, params.max_steps_in_episode, params.discount) == (name, 100, 0.99)
    assert env == gymnax.make(name)[0]
    assert len(set(env.action_names)) == env.num_actions
    assert env.horizon_ends_task == (name == "Cleaner")
    hj.Environment.check(env, params)

    def first_step(key):
        first = env.reset_env(key, params)
        return first, env.step_env(key, first[1], 0, params)[:2]

    before, after = jax.eval_shape(lambda: first_step(jax.random.key(0)))
    assert before == after  # Weak types count, as they would compile a loop twice.


def test_shopping_on_every_state_and_action():
    n = 3
    env = Shopping(n)
    start, table = tabulate(env, env.default_params)
    index = np.asarray(jax.jit(env.state_index)(*np.indices((env.num_observations, n * n))))
    states = list(itertools.product(range(n), repeat=4))
    assert (env.num_states, env.num_observations, env.start_token) == (81, 19, 18)
    assert set(index.ravel()) == set(range(n**4))
    assert set(start.obs) == {env.start_token}
    assert [states[i] for i in index[start.obs, start.hidden]] == states[: n * n]
    np.testing.assert_allclose(start.prob, 1 / n**2)
    moves = [(0, 0), (-1, 0), (1, 0), (0, 1), (0, -1), (0, 0)]
    for case in np.ndindex(table.obs.shape):
        (x, y, *item), action = states[index[case[:2]]], case[2]
        x, y = (min(max(at + by, 0), n - 1) for at, by in zip((x, y), moves[action], strict=True))
        bought = action == 5 and [x, y] == item
        assert table.terminated[case] == bought
        assert table.reward[case] == (10 if bought else [-2, -1, -1, -1, -1, -5][action])
        if not bought:
            assert table.obs[case] == (x * n + y if action else n * n + item[0] * n + item[1])
            assert states[index[table.obs[case], table.hidden[case]]] == (x, y, *item)


def test_asking_once_and_walking_straight_there_returns_nine_less_n():
    env, total = Shopping(3), 0
    start, table = tabulate(env, env.default_params)
    for obs, hidden in zip(start.obs, start.hidden, strict=True):
        x, y = divmod(table.obs[obs, hidden, 0, 0] - 9, 3)
        for action in [0, *[2] * x, *[3] * y, 5]:
            _, obs, hidden, reward, ends = table.take((obs, hidden, action, 0))
            total += reward
        assert ends
    assert total / 9 == 9 - 3


def test_start_tokens():
    assert [env.start_token for env in (HeavenHell(3), Shopping(5), CarFlag())] == [15, 50, None]


def test_car_flag_follows_its_rules():
    endings = Counter()
    for steps in episodes_of(CarFlag(), 200):
        position, velocity, good = steps[0][1].tolist()
        assert (abs(position) <= 0.2, velocity, abs(good)) == (True, 0, 1)
        expected = []
        for _, _, action, reward, ends in steps:
            expected.append([position, velocity, good * (0.3 <= position <= 0.7), good])
            velocity = min(max(velocity + 0.0015 * (action - 3) / 3, -0.07), 0.07)
            position += velocity
            assert ends == (abs(position) >= 1)
            assert reward == ends * (1 if position * good > 0 else -1)
        obs, state, *_ = zip(*steps, strict=True)
        np.testing.assert_allclose(obs, np.array(expected)[:, :3], atol=1e-5)
        np.testing.assert_allclose(state, np.array(expected)[:, [0, 1, 3]], atol=1e-5)
        endings[good, reward] += 1
    assert len(endings) == 6


def test_car_flag_rules_out_the_wrong_side_by_a_hint_or_a_reward_and_by_nothing_else():
    env = CarFlag()
    obs, state, action, reward, ends = play(env, 200)

    def log_likelihood(obs, hidden, action, *after):
        return env.log_likelihood(obs, hidden, action, hj.Transition(*after), env.default_params)

    weigh = jax.jit(jax.vmap(jax.vmap(log_likelihood)))
    truth, steps = np.int32(state[:, 1:, 2] > 0), (action[:, :-1], obs[:, 1:])
    right, wrong = (
        np.asarray(weigh(obs[:, :-1], hidden, *steps, reward[:, :-1], ends[:, :-1]))
        for hidden in (truth, 1 - truth)
    )
    assert not right.any()
    np.testing.assert_array_equal(wrong, np.where(ends[:, :-1] | (obs[:, 1:, 2] != 0), -np.inf, 0))


def test_cleaner_follows_its_rules():
    floor = {(r, c) for r, row in enumerate(MAZE.split()) for c, x in enumerate(row) if x == "."}
    assert len(floor) == 71

    def colour(cell, robot, other):
        if cell in (robot, other):
            return [1, 0, 0] if cell == robot else [0, 0, 1]
        return [0, 1, 0] if cell in dirty else [cell in floor] * 3

    rewards = set()
    for steps in episodes_of(Cleaner(), 6):
        robots, dirty = [(1, 1), (1, 1)], set(floor)
        for obs, state, action, reward, ends in steps:
            assert obs.reshape(-1, 3).tolist() == [
                colour((robot[0] + down, robot[1] + right), robot, other)
                for robot, other in (robots, robots[::-1])
                for down, right in itertools.product((-1, 0, 1), repeat=2)
            ]
            clean = floor - dirty
            assert state.reshape(-1, 5).tolist() == [
                [cell in clean, cell not in floor, cell in dirty, *(cell == r for r in robots)]
                for cell in itertools.product(range(13), repeat=2)
            ]
            before = len(dirty)
            for index, move in enumerate(divmod(action, 4)):
                down, right = [(-1, 0), (1, 0), (0, -1), (0, 1)][move]
                if (target := (robots[index][0] + down, robots[index][1] + right)) in floor:
                    robots[index] = target
                dirty.discard(robots[index])
            assert (reward, ends) == (before - len(dirty), False)
            rewards.add(reward)
    assert rewards == {0, 1, 2}


def test_memory_four_rooms_follows_its_rules():
    clockwise, order = [(-1, 0), (0, 1), (1, 0), (0, -1)], [0, 2, 1, 3]  # against N, S, E, W
    rewards = set()
    for steps in episodes_of(ROOMS, 1500, count=40):
        first = steps[0][1]
        grid, (place,) = first["grid"], np.argwhere(first["agent"])
        facing, (beacon,) = order[first["pose"][2:].argmax()], grid[grid[..., 0] == 10]
        for obs, state, action, reward, ends in steps:
            ahead, right, back, left = np.roll(clockwise, -facing, axis=0)
            window = [place + row + column for row in (ahead, 0) for column in (left, 0, right)]
            assert obs.tolist() == [*(grid[tuple(cell)].tolist() for cell in window), [0, 0, 0]]
            assert (state["grid"] == grid).all()
            assert not state["item"].any()
            assert np.argwhere(state["agent"]).tolist() == [place.tolist()]
            assert abs(state["pose"] - [*(place / 3 - 1), *np.eye(4)[order[facing]]]).max() < 1e-6
            target = place + [ahead, back, left, right, 0, 0, 0, 0][action]
            place = place if grid[tuple(target)][0] == 3 else target
            facing = (facing + (action == 5) - (action == 4)) % 4
            kind, _, colour = grid[tuple(place)]
            assert ends == (kind == 4)
            assert abs(reward + 0.05 - ends * (5 if colour == beacon[2] else -5)) < 1e-6
            rewards.add(round(reward))
    assert rewards == {-5, 0, 5}


def test_memory_four_rooms_draws_its_layouts_evenly():
    first = {name: part[:, 0] for name, part in play(ROOMS, 1500)[1].items()}
    kind, status, colour = np.moveaxis(first["grid"], -1, 0)
    is_open, exits = kind != 3, kind == 4
    good_colour = colour[kind == 10]
    good = exits & (colour == good_colour[:, None, None])
    things = np.stack([first["agent"] == 1, kind == 10, good, exits & ~good])
    assert (things.sum(axis=(2, 3)) == 1).all()
    assert (things.sum(axis=0) <= is_open).all()
    assert not status.any()
    assert not colour[kind < 4].any()

    rooms = np.ix_([1, 2, 4, 5], [1, 2, 4, 5])
    walls = [is_open[:, 1:3, 3], is_open[:, 4:6, 3], is_open[:, 3, 1:3], is_open[:, 3, 4:6]]
    assert is_open[:, *rooms].all()
    assert (np.sum(walls, axis=-1) == 1).all()
    assert (is_open.sum(axis=(1, 2)) == 20).all()

    def assert_even(draws, count):
        counts = np.unique(np.transpose(draws), axis=0, return_counts=True)[1]
        assert len(counts) == count
        assert chisquare(counts).pvalue > 1e-3

    assert_even([*np.argmax(walls, axis=-1), first["pose"][:, 2:].argmax(axis=1)], 2**4 * 4)
    assert_even([good_colour, colour[things[3]]], 3 * 2)
    assert set(good_colour) == {1, 3, 4}
    ranks = [thing[is_open].reshape(-1, 20).argmax(axis=1) for thing in things]
    for rank in ranks:
        assert_even([rank], 20)
    for one, other in itertools.combinations(ranks, 2):
        assert_even([(one - other) % 20], 19)


def test_memory_four_rooms_settings():
    assert MemoryFourRooms() == MemoryFourRooms(7, ["blue", "yellow"], 8)
    assert MemoryFourRooms(num_actions=6).action_space().n == 6
    assert [make(5).name for make in SIZED.values()] == [f"{family}-5" for family in SIZED]


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (Shopping, {"n": 1}, "from 2 to 64"),
        (Shopping, {"n": 65}, "from 2 to 64"),
        (Shopping, {"n": 2.5}, "an integer"),
        (MemoryFourRooms, {"n": 3}, "from 5 to 51"),
        (MemoryFourRooms, {"n": 8}, "odd, from 5 to 51"),
        (MemoryFourRooms, {"num_actions": 7}, "6 or 8"),
        (MemoryFourRooms, {"palette": ("blue",)}, "two or more"),
        (MemoryFourRooms, {"palette": ("blue", "blue")}, "different"),
        (MemoryFourRooms, {"palette": ("blue", "red", "pink")}, "red, green, blue, yellow"),
        (MemoryFourRooms, {"palette": "blue"}, "a palette lists"),
    ],
)
def test_bad_settings_are_refused(make, settings, message):
    with pytest.raises(hj.InputError, match=message):
        make(**settings)
