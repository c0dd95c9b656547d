"""What `a2c` and `ppo` share: their networks, their hindsight, and questions about a history."""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from hindsight_jax.actions import Actions
from hindsight_jax.agents.base import Agent, Credit, Episode, Params
from hindsight_jax.baselines.critic import Facts, Sizes
from hindsight_jax.draws import uniform_pairs
from hindsight_jax.errors import InputError
from hindsight_jax.neural.blocks import Block
from hindsight_jax.neural.episodes import Episodes, Played, Player, Position
from hindsight_jax.neural.experience import Experience
from hindsight_jax.neural.network import Head, Network, Seen, Weights
from hindsight_jax.neural.parts import Networks
from hindsight_jax.neural.posteriors import Posteriors, certain
from hindsight_jax.neural.reader import Reader, Traces
from hindsight_jax.neural.spans import PACES, Pace
from hindsight_jax.neural.valuation import Valuation
from hindsight_jax.playing import Game
from hindsight_jax.rows import as_rows, get_row, or_one


class CriticParams(NamedTuple):
    weights: Weights
    unit: jax.Array  # of the network's output, in rewards. Zero stands for one.


class NeuralAgent(Agent):
    networks: Networks = struct.field(pytree_node=False)
    actions: Actions = struct.field(pytree_node=False)
    time_limit: str = struct.field(pytree_node=False)
    inference: Any  # an `Inference`, or None if the critic uses no hindsight
    td_lambda: jax.Array

    OUTPUT_GAIN: ClassVar[float] = 1  # of the actor's first weights

    @property
    def actor(self) -> Network:
        head = Head.of(self.networks.actor, self.actions.output_layer(self.OUTPUT_GAIN))
        return Network.of(self.networks, head, self.policy.window)

    @property
    def critic(self) -> Network:
        parts, critic = self.networks, self.baseline
        head = critic.head(parts, Sizes(self._num_hidden, self.env.num_actions))
        if not critic.reads_history:
            return Network(None, head, self.policy.window)
        network = Network.of(parts, head, self.policy.window)
        return network.looking_ahead(parts, with_actions=False) if critic.reads_future else network

    @property
    def shares_history(self) -> bool:
        """Whether the critic reads the actor's features, in place of its own."""
        return False

    def critic_weights(self, params: Params) -> Weights:
        shared = {"history": params.policy["history"]} if self.shares_history else {}
        return params.baseline.weights | shared

    @property
    def player(self) -> Player:
        return Player(Game(self.env, self.env_params, self.actions), self.actor)

    @property
    def hindsight_model(self) -> Any:
        return self.inference and self.inference.model

    @property
    def learns_hindsight(self) -> bool:
        return super().learns_hindsight or self.baseline.reads_future

    @property
    def horizon_ends_task(self) -> jax.Array:
        if self.time_limit != "auto":
            return jnp.bool_(self.time_limit == "terminal")
        # Without a discount, the return need not be finite past the limit.
        return self.env.horizon_ends_task | (self.discount == 1)

    def first_params(self, actor_key: jax.Array, critic_key: jax.Array, first: Position) -> Params:
        experience = self.example(first)
        q = jnp.zeros((1, 1, self._num_hidden))
        hindsight_key = jax.random.fold_in(critic_key, 2)  # Splitting takes the two before.
        critic = self._reader(experience, experience.now, q, jnp.ones(()), None).init(critic_key)
        if self.shares_history:
            critic["history"] = {}
        return Params(
            self.actor.init(actor_key, self.player.latest(first.seen), None),
            CriticParams(critic, jnp.zeros(())),
            self.inference and self.inference.init(hindsight_key, experience),
        )

    def first_optimizer_states(self, params: Params) -> Params:
        return Params(
            self.optimizer(self.step_size).init(params.policy),
            self.optimizer(self.baseline_step_size).init(params.baseline.weights),
        )

    def example(self, position: Position) -> Experience:
        """One step that stays where it is, to give shapes."""
        rows, is_real = as_rows(as_rows(position)), jnp.ones((1, 1), bool)
        block, streams = Block(is_real, is_real, PACES["cpu"]), jnp.zeros((1, 1, 2), jnp.uint32)
        return self.player.experience(block, block, ~is_real, rows, rows, streams)

    def whole_episodes(self, episodes: Episodes, pace: Pace) -> Played:
        bootstraps = ~episodes.terminated & ~self.horizon_ends_task
        experience = self.player.experience_of(episodes, bootstraps, pace)
        return Played(experience, episodes.positions.seen, episodes.moves)

    def look_back(
        self, params: Params, experience: Experience, carried: Any = None
    ) -> tuple[Posteriors, Any]:
        if self.inference is None:
            return certain(experience), None
        return self.inference.infer(params.hindsight, experience, carried)

    def learn_hindsight(
        self, params: Params, experience: Experience, posteriors: Posteriors, carried: Any = None
    ) -> Any:
        inference = self.inference
        return inference and inference.learn(params.hindsight, experience, posteriors, carried)

    def valuation(
        self, params: Params, played: Played, posteriors: Posteriors, carried: Any = None
    ) -> Valuation:
        (experience, seen, moves), unit = played, or_one(params.baseline.unit)
        return Valuation(
            critic=self.baseline,
            reader=self._reader(experience, seen, posteriors.weights, unit, carried),
            actions=self.actions,
            experience=experience,
            moves=moves,
            posteriors=posteriors,
            unit=unit,
            discount=self.discount,
            td_lambda=self.td_lambda,
        )

    def policy_gradient(
        self, weights: Weights, played: Played, credits: jax.Array, entropy_weight: ArrayLike = 0
    ) -> Weights:
        """That of Σ_t γ^t credit_t log π(A_t) + weight × entropy_t, for the weights that played."""
        experience, seen, moves = played

        def gain(output: jax.Array, row: tuple[jax.Array, jax.Array]) -> jax.Array:
            entropy = self.actions.entropy(output)
            return row[0] * self.actions.log_prob(output, row[1]) + entropy_weight * entropy

        rows = self.discount**experience.now.time * credits, moves.action
        reader = Reader(self.actor, seen)
        return reader.gradient(weights, experience.steps, gain, rows, Traces(moves.trace))

    def descend(
        self, step_size: jax.Array, weights: Weights, gradient: Weights, state: optax.OptState
    ) -> tuple[Weights, optax.OptState]:
        change, state = self.optimizer(step_size).update(gradient, state, weights)
        return optax.apply_updates(weights, change), state

    def episode(self, policy_params: Any, key: jax.Array) -> Episode:
        positions, moves, lengths, *_ = self._play_one(policy_params, key)
        states, actions, rewards = jax.tree.map(
            lambda leaf: leaf[:, 0], (positions.state, moves.action, moves.reward)
        )
        return Episode(states, jax.vmap(self.actions.applied)(actions), rewards, lengths[0])

    def credit(self, params: Params, key: jax.Array) -> Credit:
        played = self.whole_episodes(self._play_one(params.policy, key), PACES["cpu"])
        experience = played.experience
        posteriors, _ = self.look_back(params, experience)
        valuation = self.valuation(params, played, posteriors)
        assessed = valuation.assess(self.critic_weights(params))
        whole = replace(valuation, td_lambda=jnp.ones(()))
        returns = whole.expected(whole.returns(assessed.values))

        def weigh_scores(weights: jax.Array) -> Weights:
            return self.policy_gradient(params.policy, played, weights[:, None])

        arrays = (
            experience.steps.is_real,
            experience.state,
            assessed.advantages * valuation.unit,
            returns * valuation.unit,
            self.inference and posteriors.weights,
        )
        return Credit(weigh_scores, *jax.tree.map(lambda leaf: leaf[:, 0], arrays))

    def action_probs(
        self, params: Params, states: Any, actions: Any, rewards: Any = None
    ) -> jax.Array:
        """The policy after a history: stacked states of the environment, and what lay between."""
        if self.actions.draws_from_keys:
            raise InputError("continuous actions have no probabilities to list")
        trace = self.actor.last_trace(params.policy, self._history(states, actions, rewards))
        return jax.nn.softmax(self.actor.respond(params.policy["head"], trace, None))

    def value(self, params: Params, states: Any, actions: Any, rewards: Any = None) -> jax.Array:
        """The critic's value after a history, given as for `action_probs`.

        A critic that uses hindsight has one for each hidden value: its B_t, were that one certain.
        """
        critic, weights, unit = self.baseline, self.critic_weights(params), params.baseline.unit
        if critic.reads_future:
            raise InputError("this critic reads the rest of the episode, so a history has no value")
        trace = self.critic.last_trace(weights, self._history(states, actions, rewards))
        last = get_row(states, len(actions))

        def given(posterior: jax.Array) -> jax.Array:
            beside = self._head_input(last, posterior, jnp.zeros(2, jnp.uint32))
            return critic.baseline(self.critic.respond(weights["head"], trace, beside), posterior)

        values = jax.vmap(given)(jnp.eye(self._num_hidden)) * or_one(unit)
        return values if critic.uses_hindsight else values[0]

    def privileged(self, env_state: Any) -> Any:
        if not self.baseline.reads_state:
            return None
        return self.env.privileged(env_state, self.env_params)

    @property
    def _num_hidden(self) -> int:
        return self.hindsight_model.num_hidden if self.inference else 1

    def _reader(
        self, experience: Experience, seen: Seen, q: jax.Array, unit: jax.Array, carried: Any
    ) -> Reader:
        inputs = jax.vmap(jax.vmap(self._head_input))(experience.state, q, experience.streams)
        return Reader(self.critic, seen, inputs, experience.ahead(unit), carried)

    def _head_input(self, state: Any, posterior: jax.Array, stream: jax.Array) -> Any:
        def supposing(hidden: jax.Array) -> Any:
            if self.hindsight_model == self.env:
                return self.env.privileged(replace(state, hidden=hidden), self.env_params)
            return {"hidden": hidden, "obs": self.env.get_obs(state)}

        facts = Facts(self.privileged(state), supposing, posterior, uniform_pairs(stream, 0, 0)[0])
        return self.baseline.head_input(facts)

    def _play_one(self, policy_params: Any, key: jax.Array) -> Episodes:
        stream, number = jax.random.bits(key, (2,), jnp.uint32), jnp.zeros(1, jnp.int32)
        return self.player.play(policy_params, stream, number, PACES["cpu"])

    def _history(self, states: Any, actions: Any, rewards: Any) -> Seen:
        actions = jnp.asarray(actions, self.actions.blank().dtype)
        if rewards is None and self.networks.reward is not None:
            raise InputError("these networks read rewards, so the history must have them")
        rewards = jnp.zeros(len(actions)) if rewards is None else jnp.asarray(rewards, float)
        if len(rewards) != len(actions) or len(states.terminated) != len(actions) + 1:
            raise InputError("a history has as many rewards as actions, and one state more")
        return self.player.seen_along(states, actions, rewards)
