"""All episodes of a policy as a graph with a layer for each step, in which histories are merged.

A node stands for histories that are alike from then on, and a cell for a node and a hidden value.
A move leads out of a node by an action and what is seen next. A link is a move from one cell.

`merge_by_memory` merges histories that the policy cannot tell apart, which is enough for anything
linear in the hidden state. `split_by_belief` also keeps apart those with different beliefs.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.analysis.actors import ask, check_policy, choices, parameter_shape, take
from hindsight_jax.analysis.budget import Budget
from hindsight_jax.ragged import (
    bounds_by,
    group,
    group_by_direction,
    group_close,
    spread,
    sum_by,
    total_length,
)
from hindsight_jax.rollout import Rollout
from hindsight_jax.table import RewardLevels, Table
from hindsight_jax.trajectory import Step

END = -1  # the node and the cell after an episode's last step
NEGLIGIBLE = 1e-280  # Less likely links are dropped, before float64 loses digits.


class Actors(NamedTuple):
    """The policy's M situations at one step. Each allows up to W hidden values."""

    obs: np.ndarray  # [M]
    hidden: np.ndarray  # [M, W] padded with 0
    action_probs: np.ndarray  # [M, A]
    scores: np.ndarray  # [M, A, P] ψ, in the parameters of the observation


class Moves(NamedTuple):
    """Sorted by the fields before `child`."""

    node: np.ndarray
    action: np.ndarray
    obs: np.ndarray
    reward_level: np.ndarray
    terminated: np.ndarray
    child: np.ndarray  # a node of the next layer, or END


class Links(NamedTuple):
    """Sorted by source."""

    source: np.ndarray  # a flat index into the layer's `mass`
    move: np.ndarray
    prob: np.ndarray  # of the action and its outcome, given the source
    reward: np.ndarray
    target: np.ndarray  # a cell of the next layer, or END


class Layer(NamedTuple):
    running: float  # the probability that an episode has this step
    actors: Actors
    actor_of: np.ndarray  # [N] by node
    mass: np.ndarray  # [N, W] the probability of each cell, given that it has
    moves: Moves
    links: Links

    @property
    def flow(self) -> np.ndarray:
        """The probability of each link. They sum to 1."""
        return self.mass.ravel()[self.links.source] * self.links.prob

    def at_targets(self, later: np.ndarray) -> np.ndarray:
        """By link, a value of the next layer's cells, or 0 at the end."""
        return np.append(later, 0)[self.links.target]


def merge_by_memory(table: Table, rollout: Rollout, budget: Budget) -> list[Layer]:
    """There are fewer layers than the horizon if every episode has ended by then."""
    horizon, levels = rollout.env_params.max_steps_in_episode, RewardLevels(table)
    obs, node = np.unique(table.starts.obs, return_inverse=True)
    known = ask(Rollout.first_knowledge, rollout, obs.astype(np.int32))
    known_size = sum(leaf[0].size for leaf in jax.tree.leaves(known))
    hidden, mass, _ = _settle(node, table.starts.hidden, table.starts.prob, budget)
    layers: list[Layer] = []
    running = 1.0
    while True:
        cells = np.flatnonzero(mass)
        node = cells // mass.shape[1]
        states = (obs[node], hidden.ravel()[cells])
        scores = len(obs) * rollout.env.num_actions * parameter_shape(rollout)[1]
        budget.spend(table.count_outcomes(*states), stored=scores)
        actors = Actors(obs, hidden, *ask(choices, rollout, obs.astype(np.int32), *known))
        check_policy(actors.action_probs, actors.scores, obs)

        owner, action, listed = table.follow(*states)
        prob = actors.action_probs[node[owner], action] * listed.prob
        flow = mass.ravel()[cells[owner]] * prob
        owner, action, listed, prob, flow = take(
            (owner, action, listed, prob, flow), flow > NEGLIGIBLE
        )
        seen = (node[owner], action, listed.obs, levels(listed.reward), listed.terminated)
        move, first = group(*seen)
        moves = Moves._make([*take(seen, first), np.full(len(first), END)])
        links = Links(cells[owner], move, prob, listed.reward, np.full(len(move), END))
        layers.append(Layer(running, actors, np.arange(len(obs)), mass, moves, links))
        if len(layers) == horizon or moves.terminated.all():
            return layers

        budget.spend(stored=len(first) * known_size * 8)
        on = ~moves.terminated
        made = (obs[moves.node], moves.action, listed.reward[first], moves.obs, ~on)
        step = Step(*take(made, on))
        obs, known, moves.child[on] = _merge_knowledge(rollout, known, moves.node[on], step)
        on = on[move]
        running *= flow[on].sum()
        hidden, mass, links.target[on] = _settle(
            moves.child[move[on]], listed.hidden[on], flow[on], budget
        )


def split_by_belief(by_memory: list[Layer], budget: Budget) -> list[Layer]:
    """The belief is Pr(Z_t | H_t), with rewards as evidence. Each node keeps its actor's cells."""
    actor_of, mass = by_memory[0].actor_of, by_memory[0].mass
    layers = []
    for time, merged in enumerate(by_memory):
        cells, width = np.flatnonzero(mass), mass.shape[1]
        by_source = bounds_by(merged.links.source, merged.mass.size)
        sources = actor_of[cells // width] * width + cells % width
        budget.spend(total_length(by_source, sources))
        owner, place = spread(by_source, sources)
        flow = mass.ravel()[cells[owner]] * merged.links.prob[place]
        source, links, flow = take(
            (cells[owner], take(merged.links, place), flow), flow > NEGLIGIBLE
        )
        move, first = group(source // width, links.move)
        moves = take(merged.moves, links.move[first])._replace(node=source[first] // width)
        links = links._replace(source=source, move=move)
        layers.append(merged._replace(actor_of=actor_of, mass=mass, moves=moves, links=links))
        if merged is by_memory[-1]:
            break

        width = by_memory[time + 1].mass.shape[1]
        budget.spend(stored=len(first) * width * 4)
        on, slot = moves.child != END, links.target % width
        beliefs = sum_by(move * width + slot, flow, len(first), width)[on]
        child, first = group_by_direction(moves.child[on], beliefs)
        actor_of, moves.child[on] = moves.child[on][first], child
        on = on[move]
        links.target[on] = moves.child[move[on]] * width + slot[on]
        mass = sum_by(links.target[on], flow[on] / flow[on].sum(), len(first), width)
    return layers


def _merge_knowledge(
    rollout: Rollout, known: Any, node: np.ndarray, step: Step
) -> tuple[np.ndarray, Any, np.ndarray]:
    """The next nodes' observations and what the policy knows there, and where each step leads."""
    obs, signatures = np.asarray(step.next_obs), np.empty((len(node), 0))
    if jax.tree.leaves(known):
        step = jax.tree.map(lambda f: f.astype(np.int32) if f.dtype.kind == "i" else f, step)
        known, signatures = ask(_next_knowledge, rollout, *take(known, node), step)
    child, first = group_close(obs, signatures)
    return obs[first], take(known, first), child


def _next_knowledge(rollout: Rollout, filtered: Any, memory: Any, step: Step) -> tuple[Any, Any]:
    """With a vector that can be rounded to fixed decimals, however small the numbers known are."""
    filtered, memory = known = rollout.next_knowledge(filtered, memory, step)
    if filtered is not None:
        return known, jnp.log(rollout.belief(filtered))
    numbers = jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in jax.tree.leaves(memory)])
    fractions, exponents = jnp.frexp(numbers)
    return known, jnp.concatenate([2 * fractions, exponents])


def _settle(
    node: np.ndarray, hidden: np.ndarray, flow: np.ndarray, budget: Budget
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A layer's hidden values and mass, from what arrives in it, and each arrival's cell."""
    number, first = group(node, hidden)
    bounds = bounds_by(node[first], 0)
    shape = (len(bounds) - 1, np.diff(bounds).max())
    budget.spend(stored=8 * np.prod(shape))
    cell = node * shape[1] + number - bounds[node]
    values = np.zeros(shape, int)
    values.ravel()[cell] = hidden
    return values, sum_by(cell, flow / flow.sum(), *shape), cell
