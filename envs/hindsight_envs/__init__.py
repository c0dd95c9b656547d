"""The built-in environments. Importing this package registers them with `gymnax.make`."""

from functools import partial

import gymnax

from hindsight_envs.fork import Fork
from hindsight_envs.fork_preordained import ForkPreordained
from hindsight_envs.four_gridworld import FourGridworld
from hindsight_envs.good_bad import GoodBad
from hindsight_envs.heaven_hell import HeavenHell
from hindsight_envs.traffic import Traffic
from hindsight_envs.traffic_mdp import TrafficMDP

__all__ = [
    "Fork",
    "ForkPreordained",
    "FourGridworld",
    "GoodBad",
    "HeavenHell",
    "Traffic",
    "TrafficMDP",
]

FIXED_SIZE = (Traffic, TrafficMDP, Fork, ForkPreordained, FourGridworld, GoodBad)
# gymnax needs every name in advance. Past this size, the priest cannot be visited within 100 steps.
LARGEST_REGISTERED_HEAVEN_HELL = 24


def _register() -> None:
    for environment in FIXED_SIZE:
        gymnax.register(environment.__name__, environment)
    for n in range(1, LARGEST_REGISTERED_HEAVEN_HELL + 1):
        gymnax.register(HeavenHell(n).name, partial(HeavenHell, n))


_register()
