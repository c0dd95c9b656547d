"""Chance as hidden state (section 4.2 of Nota et al.).

A step's outcome is picked by a uniform number. Only its place among the model's cumulative
probabilities matters, which is one of a few kinds of luck. Drawing the luck some steps early
changes no history's probability, but lets hindsight learn of it.
"""

from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError, check_count
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.pomdp import FiniteState, Labels
from hindsight_jax.rows import get_row
from hindsight_jax.step_outcomes import Outcomes, outcomes
from hindsight_jax.table import MAX_OUTCOMES

_DEFAULT_RUNS_OF_LUCK = 64
# Borders closer than this differ by rounding alone.
_SAME_BORDER = 1e-13


def preordain(
    env: FiniteEnv, steps: int | None = None, env_params: FiniteParams | None = None
) -> Preordained:
    """The same model, with the luck of the next `steps` steps as part of its hidden state.

    With L kinds of luck, it has L ** steps times as many hidden values. By default `steps` is as
    many as keep that factor within 64, and at least 1. The model is fixed at `env_params`, or at
    its defaults: other parameters later change only the horizon and the discount.
    """
    if not isinstance(env, FiniteEnv):
        raise InputError("only a model that lists its outcomes can be preordained")
    params = env.default_params if env_params is None else env_params
    env.check(params)
    cumulative = np.unique(np.r_[0, env.table(params).cumulative(), 1].clip(0, 1))
    borders = cumulative[np.r_[True, np.diff(cumulative) > _SAME_BORDER]]
    kinds, horizon = len(borders) - 1, params.max_steps_in_episode
    if steps is None:
        steps = max(1, int(np.log2(_DEFAULT_RUNS_OF_LUCK) / np.log2(max(kinds, 2))))
    steps = min(check_count("steps", steps, 2**62), horizon)
    cases = env.num_observations * env.num_hidden * env.num_actions
    if cases * kinds ** (steps + 1) > MAX_OUTCOMES:
        raise InputError(
            f"{env.name} has {kinds:,} kinds of luck. Drawing {steps} steps of it in advance would "
            f"give more than {MAX_OUTCOMES:,} outcomes"
        )
    return Preordained(env, params, borders, steps)


@dataclass(frozen=True, eq=False)
class Preordained(FiniteEnv):
    """A hidden value is the model's own, and then the coming luck as digits, the next one last."""

    model: FiniteEnv
    model_params: FiniteParams
    borders: np.ndarray  # [L + 1] from 0 to 1
    steps: int

    @property
    def name(self) -> str:
        return f"{self.model.name}, preordained"

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(self.model_params.max_steps_in_episode, self.model_params.discount)

    @property
    def rewards_are_seen(self) -> bool:  # type: ignore[override]
        return self.model.rewards_are_seen

    @property
    def labels(self) -> Labels:
        return self.model.labels._replace(hidden=range(self.num_hidden))

    @property
    def num_observations(self) -> int:
        return self.model.num_observations

    @property
    def num_actions(self) -> int:
        return self.model.num_actions

    @property
    def num_hidden(self) -> int:
        return self.model.num_hidden * self._runs

    @property
    def num_states(self) -> int:
        return self.model.num_states * self._runs

    def state_index(self, obs: jax.Array, hidden: jax.Array) -> jax.Array:
        return self.model.state_index(obs, hidden // self._runs) * self._runs + hidden % self._runs

    def start(self, params: FiniteParams) -> Outcomes:
        first = self.model.checked_start(self.model_params)
        chances = reduce(np.kron, [np.diff(self.borders)] * self.steps)
        return outcomes(
            prob=(first.prob[:, None] * chances).ravel(),
            obs=jnp.repeat(first.obs, self._runs),
            hidden=(first.hidden[:, None] * self._runs + jnp.arange(self._runs)).ravel(),
        )

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        kinds = len(self.borders) - 1
        own, run = jnp.divmod(hidden, self._runs)
        chance = get_row((self.borders[:-1] + self.borders[1:]) / 2, run % kinds)
        state = FiniteState(jnp.int32(0), obs, own, jnp.bool_(False))
        reached, reward = self.model.draw_step(chance, state, action, self.model_params)
        fresh = jnp.arange(kinds) * (self._runs // kinds)
        return outcomes(
            prob=np.diff(self.borders),
            obs=reached.obs,
            hidden=reached.hidden * self._runs + fresh + run // kinds,
            reward=reward,
            terminated=reached.terminated,
        )

    @property
    def _runs(self) -> int:
        """How many runs of luck there can be."""
        return (len(self.borders) - 1) ** self.steps
