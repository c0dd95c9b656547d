"""Finite POMDPs, each written once as the outcomes of a step.

Drawing an outcome is the gymnax step, weighing them is inference, and listing them is exact
analysis, so the three cannot disagree.
"""

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError, is_traced
from hindsight_jax.evidence import Branches, Evidence, log_sum_by, same_reward
from hindsight_jax.pomdp import POMDP, FiniteState
from hindsight_jax.step_outcomes import Outcomes, outcomes
from hindsight_jax.table import MAX_OUTCOMES, Table
from hindsight_jax.tabulating import reachable_table
from hindsight_jax.trajectory import Step


class FiniteEnv(POMDP):
    """A POMDP whose observations are integers too.

    A subclass gives `num_observations`, `num_hidden`, `num_actions`, `start` and `dynamics`.
    """

    def start(self, params: FiniteParams) -> Outcomes:
        """The first observation and hidden part."""
        raise NotImplementedError

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        """What can follow one action. Every state and action lists equally many outcomes."""
        raise NotImplementedError

    def table(self, params: FiniteParams) -> Table:
        """The outcomes of every state that can be reached, in float64."""
        if not self.is_listable(params):
            raise InputError(f"{self.name} has more than {MAX_OUTCOMES:,} outcomes to list")
        with jax.enable_x64(True):
            return reachable_table(self, params)

    def is_listable(self, params: FiniteParams) -> bool:
        cases = self.num_observations * self.num_hidden * self.num_actions
        return cases * self.outcome_shapes(params).prob.size <= MAX_OUTCOMES

    def check(self, params: FiniteParams) -> None:
        """Only states that can be reached count. Traced and very large models go unchecked."""
        super().check(params)
        if not is_traced(params) and self.is_listable(params):
            reachable_table(self, params)

    def outcome_shapes(self, params: FiniteParams) -> Outcomes:
        return jax.eval_shape(lambda zero: self.dynamics(zero, zero, zero, params), np.int32(0))

    def hidden_is_fixed(self, params: FiniteParams) -> bool:
        return self.outcome_shapes(params).hidden is None

    def checked_start(self, params: FiniteParams) -> Outcomes:
        listed = self.start(params)
        if listed.hidden is None:
            raise InputError(f"{self.name}.start must give the hidden part")
        # A start pays nothing and ends nothing, whatever it lists.
        return outcomes(prob=listed.prob, obs=listed.obs, hidden=listed.hidden)

    def draw_start(self, chance: jax.Array, params: FiniteParams) -> FiniteState:
        drawn = self.checked_start(params).draw(chance)
        return FiniteState(jnp.int32(0), drawn.obs, drawn.hidden, jnp.bool_(False))

    def draw_outcome(
        self, chance: jax.Array, state: FiniteState, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        """The outcome in whose share of (0, 1) `chance` falls, in the order listed."""
        return self.dynamics(state.obs, state.hidden, action, params).draw(chance)

    def draw_step(
        self, chance: jax.Array, state: FiniteState, action: jax.Array, params: FiniteParams
    ) -> tuple[FiniteState, jax.Array]:
        drawn = self.draw_outcome(chance, state, action, params)
        hidden = state.hidden if drawn.hidden is None else drawn.hidden
        return FiniteState(state.time + 1, drawn.obs, hidden, drawn.terminated), drawn.reward

    def weigh_start(self, obs: jax.Array, reading: None, params: FiniteParams) -> jax.Array:
        listed = self.checked_start(params)
        log_probs = jnp.where(listed.obs == obs, jnp.log(listed.prob), -jnp.inf)
        return log_sum_by(listed.hidden, log_probs, self.num_hidden)

    def weigh(self, step: Step, params: FiniteParams, uses_rewards: bool) -> Evidence:
        listed, fits = self.compare(step, params, uses_rewards)
        return Branches(jnp.where(fits, jnp.log(listed.prob), -jnp.inf), listed.hidden)

    def compare(
        self, step: Step, params: FiniteParams, uses_rewards: bool
    ) -> tuple[Outcomes, jax.Array]:
        """The outcomes from each Z_t, and which show the step's observation, ending and reward."""
        every_hidden = jnp.arange(self.num_hidden, dtype=jnp.int32)
        listed = jax.vmap(lambda z: self.dynamics(step.obs, z, step.action, params))(every_hidden)
        fits = (listed.obs == step.next_obs) & (listed.terminated == step.terminated)
        return listed, fits & same_reward(listed.reward, step.reward) if uses_rewards else fits
