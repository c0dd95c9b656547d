"""Continuous observations or rewards over a finite hidden part: a simulator and its likelihood."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError, is_traced
from hindsight_jax.evidence import Branches, Evidence
from hindsight_jax.models.trial import check_by_trial
from hindsight_jax.pomdp import POMDP, FiniteState
from hindsight_jax.trajectory import Step


class Transition(NamedTuple):
    """What one step led to."""

    obs: Any  # a number or an array
    reward: Any = 0.0
    terminated: Any = False
    hidden: Any = None  # Leave it out if the hidden part never changes: inference is then cheaper.


class SimulatedEnv(POMDP):
    """A subclass gives `num_hidden`, `num_actions`, `begin` and `simulate`.

    For beliefs and exact hindsight it also gives `start_log_prob` and `log_likelihood`. Those may
    be densities, and may leave out terms that do not depend on the hidden values.
    """

    draws_from_keys = True
    num_observations = 1  # how many values `obs_index` takes

    def begin(self, key: jax.Array, params: FiniteParams) -> tuple[Any, Any]:
        """The first observation and hidden value."""
        raise NotImplementedError

    def simulate(
        self, key: jax.Array, obs: Any, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Transition:
        raise NotImplementedError

    def start_log_prob(self, obs: Any, hidden: jax.Array, params: FiniteParams) -> Any:
        """The log probability that `begin` gives these."""
        raise self._missing("start_log_prob")

    def log_likelihood(
        self,
        obs: Any,
        hidden: jax.Array,
        action: jax.Array,
        after: Transition,
        params: FiniteParams,
    ) -> Any:
        """The log probability that `simulate` gives `after`: all of it, the hidden value too."""
        raise self._missing("log_likelihood")

    def obs_index(self, obs: Any) -> Any:
        """The row of tabular policies and baselines. An integer observation is its own."""
        if self.num_observations == 1:
            return 0
        if obs.shape or jnp.issubdtype(obs.dtype, jnp.floating):
            raise InputError(
                f"{self.name} needs an obs_index, as its observations are not integers"
            )
        return obs

    def check(self, params: FiniteParams) -> None:
        super().check(params)
        if not self.rewards_are_seen:
            raise InputError(f"{self.name} cannot hide rewards, as its likelihood includes them")
        if not is_traced(params):
            check_by_trial(self, params)

    @property
    def has_likelihood(self) -> bool:
        return type(self).log_likelihood is not SimulatedEnv.log_likelihood

    def draw_start(self, chance: jax.Array, params: FiniteParams) -> FiniteState:
        obs, hidden = self.begin(chance, params)
        return self._state(jnp.int32(0), obs, hidden, False)

    def draw_step(
        self, chance: jax.Array, state: FiniteState, action: jax.Array, params: FiniteParams
    ) -> tuple[FiniteState, jax.Array]:
        after = self._simulate(chance, state, action, params)
        hidden = state.hidden if after.hidden is None else after.hidden
        reached = self._state(state.time + 1, after.obs, hidden, after.terminated)
        first, later = (f"{s.reading.dtype}{list(s.reading.shape)}" for s in (state, reached))
        if first != later:
            raise InputError(f"{self.name}.begin observes {first}, but its simulate {later}")
        return reached, self._scalar("reward", after.reward).astype(float)

    def weigh_start(self, obs: jax.Array, reading: Any, params: FiniteParams) -> jax.Array:
        seen = obs if reading is None else reading
        return self._for_each_hidden(lambda hidden: self.start_log_prob(seen, hidden, params))

    def weigh(self, step: Step, params: FiniteParams, uses_rewards: bool) -> Evidence:
        indices, readings = (step.obs, step.next_obs), (step.reading, step.next_reading)
        obs, next_obs = indices if step.reading is None else readings

        def log_prob(next_hidden: Any, hidden: jax.Array) -> Any:
            after = Transition(next_obs, step.reward, step.terminated, next_hidden)
            return self.log_likelihood(obs, hidden, step.action, after, params)

        if self.hidden_is_fixed(params):
            return Branches(self._for_each_hidden(lambda z: log_prob(z, z))[:, None], None)
        every = jnp.arange(self.num_hidden, dtype=jnp.int32)
        into = jax.vmap(lambda later: self._for_each_hidden(partial(log_prob, later)))(every)
        return Branches(into.T, jnp.broadcast_to(every, into.shape))

    def hidden_is_fixed(self, params: FiniteParams) -> bool:
        def first_step(key: jax.Array) -> Transition:
            return self._simulate(key, self.draw_start(key, params), jnp.int32(0), params)

        return jax.eval_shape(lambda: first_step(jax.random.key(0))).hidden is None

    def observation_space(self, params: FiniteParams | None = None) -> spaces.Space:
        given = self.default_params if params is None else params
        reading = jax.eval_shape(lambda: self.draw_start(jax.random.key(0), given)).reading
        is_its_index = self.num_observations > 1 and type(self).obs_index is SimulatedEnv.obs_index
        if is_its_index and reading.dtype == jnp.int32 and not reading.shape:
            return spaces.Discrete(self.num_observations)
        return spaces.Box(-np.inf, np.inf, reading.shape, reading.dtype)

    def privileged(self, state: FiniteState, params: FiniteParams) -> Any:
        # `obs` may be only a coarse index of the observation.
        return {"hidden": state.hidden, "obs": state.reading}

    def privileged_space(self, params: FiniteParams) -> spaces.Space:
        hidden = spaces.Discrete(self.num_hidden)
        return spaces.Dict({"hidden": hidden, "obs": self.observation_space(params)})

    def _simulate(
        self, key: jax.Array, state: FiniteState, action: jax.Array, params: FiniteParams
    ) -> Transition:
        after = self.simulate(key, state.reading, state.hidden, action, params)
        if not isinstance(after, Transition):
            raise InputError(f"{self.name}.simulate must return a hj.Transition")
        return after

    def _state(self, time: jax.Array, obs: Any, hidden: Any, terminated: Any) -> FiniteState:
        reading = jnp.asarray(obs)
        reading = jnp.asarray(
            reading, float if jnp.issubdtype(reading.dtype, jnp.floating) else jnp.int32
        )
        return FiniteState(
            time=time,
            obs=self._scalar("obs_index", self.obs_index(reading)).astype(jnp.int32),
            hidden=self._scalar("hidden value", hidden).astype(jnp.int32),
            terminated=self._scalar("terminated", terminated).astype(bool),
            reading=reading,
        )

    def _for_each_hidden(self, log_prob: Any) -> jax.Array:
        every = jnp.arange(self.num_hidden, dtype=jnp.int32)
        return jax.vmap(lambda z: self._scalar("log probability", log_prob(z)).astype(float))(every)

    def _scalar(self, what: str, value: Any) -> jax.Array:
        if jnp.shape(value):
            raise InputError(
                f"the {what} of {self.name} must be one number, not {jnp.shape(value)}"
            )
        return jnp.asarray(value)

    def _missing(self, method: str) -> InputError:
        return InputError(
            f"{self.name} has no {method}, which beliefs and exact hindsight need. Write one, or "
            "use the reactive policy or a neural one, and for hindsight a SampledHindsight or a "
            "baseline with +latent"
        )
