"""The choices that make a neural agent: its modules and its memory."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from typing import Any

import flax.linen as nn
import jax
from gymnax.environments import spaces

from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.errors import InputError, check_count
from hindsight_jax.layers import GRU, MLP, Embedding, Joined, OneHot, Raw

MAX_WINDOW = 1000


@dataclass(frozen=True, kw_only=True)
class Networks:
    """Flax modules, each for one step's input. The actor and the critic share no parameters.

    One that is left out is the environment's own, or else that of Baisero and Amato.
    """

    observation: Any = None  # an encoder, as are the next three. Outputs are flattened.
    action: Any = None
    reward: Any = None  # Without one, the networks are not told of rewards.
    state: Any = None
    cell: Any = None  # an `nn.RNNCellBase`
    actor: Any = None  # A head, as is the next. A linear output layer follows each.
    critic: Any = None

    def __post_init__(self) -> None:
        for name, module in self.given.items():
            kind = nn.RNNCellBase if name == "cell" else nn.Module
            if not isinstance(module, kind):
                raise InputError(f"the {name} must be a flax.linen.{kind.__name__}, not {module!r}")
            object.__setattr__(self, name, _hashable(name, module))

    @classmethod
    def checked(cls, networks: Any) -> Networks:
        if not isinstance(networks := networks or cls(), cls):
            raise InputError(f"networks must be a hindsight_jax.Networks, not {networks!r}")
        return networks

    @property
    def given(self) -> dict[str, Any]:
        return {name: module for name, module in vars(self).items() if module is not None}

    def completed(
        self, env: Environment, params: FiniteParams, needs_state: bool, usual: Any = None
    ) -> Networks:
        """`usual` are an agent's own defaults, over which the environment's and these go."""
        given = Networks.checked(usual).given | Networks.checked(env.networks).given | self.given
        if "reward" in given and not getattr(env, "rewards_are_seen", True):
            raise InputError(f"{env.name} hides its rewards, so no network may encode them")
        seen = env.observation_space(params)
        if "observation" not in given:
            given["observation"] = _encoder_of(seen, env.start_token)
        if needs_state and "state" not in given:
            given["state"] = _encoder_of(env.privileged_space(params))
        action: nn.Module = Raw()
        if isinstance(actions := env.action_space(params), spaces.Discrete):
            action = (Embedding if isinstance(seen, spaces.Discrete) else OneHot)(int(actions.n))
        defaults = Networks(action=action, cell=GRU(), actor=MLP(), critic=MLP())
        return replace(defaults, **given)


@dataclass(frozen=True)
class Memory:
    """How much of the history a policy and its critic see."""

    window: int | None = None  # the latest inputs, or None for all

    @classmethod
    def named(cls, name: Any) -> Memory:
        if name == "recurrent":
            return cls()
        if isinstance(name, str) and (size := re.fullmatch(r"window-(\d{1,9})", name)):
            return cls(check_count("the K of window-K", int(size[1]), MAX_WINDOW))
        raise InputError(
            f"a neural agent has no policy {name!r}. Choose recurrent, or window-K with a number, "
            "as in window-4. Tabular policies go with the agent reinforce"
        )


def _encoder_of(space: spaces.Space, blank: int | None = None) -> nn.Module:
    if isinstance(space, spaces.Discrete):
        return Embedding(int(space.n), blank=blank)
    if isinstance(space, spaces.Dict):
        return Joined(tuple(space.spaces), tuple(map(_encoder_of, space.spaces.values())))
    if isinstance(space, spaces.Box):
        return Raw()
    raise InputError(f"there is no default encoder for a {type(space).__name__}. Give your own")


def _hashable(name: str, value: Any) -> Any:
    """Compiled programs are looked up by their modules, and `nn.Sequential` is given a list."""
    if isinstance(value, nn.Module):
        names = (field.name for field in fields(value) if field.init and field.name != "parent")
        return replace(value, **{each: _hashable(each, getattr(value, each)) for each in names})
    if type(value) in (list, tuple):
        return tuple(_hashable(name, each) for each in value)
    if not isinstance(value, Hashable) or isinstance(value, jax.Array):
        raise InputError(f"a module's {name} must be hashable, unlike a {type(value).__name__}")
    return value
