"""Several agents trained as one batch.

On an accelerator a tabular tick costs what launching its kernels costs, however many lanes there
are, so six agents one after another would take six times as long. Merged, each run carries the
tables of all of them, and its settings say which are its own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from hindsight_jax.agents.base import Agent, Optimizer, Params
from hindsight_jax.agents.reinforce import Reinforce
from hindsight_jax.baselines import Baseline, Task, Update
from hindsight_jax.errors import is_traced
from hindsight_jax.lanes import AgentAt, Progress
from hindsight_jax.policies import Policy
from hindsight_jax.settings import with_settings
from hindsight_jax.trajectory import Step, Trajectory


def mergeable_groups(agents: Sequence[Agent]) -> tuple[tuple[int, ...], ...]:
    """The agents' indices, grouped by the world that they play and infer in."""
    groups: dict[int, list[int]] = {}
    for index, agent in enumerate(agents):
        leader = next((first for first in groups if _same_world(agents[first], agent)), index)
        groups.setdefault(leader, []).append(index)
    return tuple(map(tuple, groups.values()))


def _same_world(first: Agent, second: Agent) -> bool:
    if not isinstance(first, Reinforce) or not isinstance(second, Reinforce):
        return False
    if first.env != second.env or first.hindsight is not None or second.hindsight is not None:
        return False
    if any(agent.policy.has_memory or agent.metrics for agent in (first, second)):
        return False
    (ours, theirs), structures = zip(
        jax.tree.flatten(first.env_params), jax.tree.flatten(second.env_params), strict=True
    )
    comparable = len(set(structures)) == 1 and not is_traced((ours, theirs))
    return comparable and all(map(np.array_equal, ours, theirs, strict=True))


def train_together(
    train: Callable[[AgentAt, Progress], Progress],
    agents: Sequence[Agent],
    progress: Sequence[Progress],
) -> list[Progress]:
    """Train a group from `mergeable_groups` in one call of `train`."""
    if len(agents) == 1:
        return [train(partial(with_settings, agents[0]), progress[0])]
    actors, actor_of = _distinct([(agent.policy, agent.optimizer) for agent in agents])
    critics, critic_of = _distinct([agent.baseline for agent in agents])
    states = [each.runs.state for each in progress]
    count = len(progress[0].binned)

    def agent_at(actor: jax.Array, critic: jax.Array, **settings: jax.Array) -> Agent:
        tuned = [with_settings(agent, **settings) for agent in agents]
        return tuned[0].replace(
            policy=_OneOfPolicies([tuned[i].policy for i in actors], actor),
            optimizer=_one_optimizer_each([tuned[i].optimizer for i in actors]),
            baseline=_OneOfBaselines([tuned[i].baseline for i in critics], critic),
        )

    def widen(index: int) -> Progress:
        def lenders(choices: list[int]) -> list[Any]:
            """For each choice, this agent's state if it is its own, else that of one who has it."""
            owners = dict(zip(choices, states, strict=True)) | {choices[index]: states[index]}
            return list(owners.values())

        runs, binned = progress[index]
        state = runs.state._replace(
            params=Params(
                policy=[lender.params.policy for lender in lenders(actor_of)],
                baseline=[lender.params.baseline for lender in lenders(critic_of)],
            ),
            optimizer_state=[lender.optimizer_state for lender in lenders(actor_of)],
        )
        fixed = {name: getattr(agents[index], name) for name in Reinforce.SWEEPABLE}
        fixed |= {"actor": jnp.int32(actor_of[index]), "critic": jnp.int32(critic_of[index])}
        settings = {name: jnp.full(count, value) for name, value in fixed.items()} | runs.settings
        return Progress(runs._replace(settings=settings, state=state), binned)

    widened = map(widen, range(len(agents)))
    trained = train(agent_at, jax.tree.map(lambda *parts: jnp.concatenate(parts), *widened))

    def narrow(index: int) -> Progress:
        runs, binned = jax.tree.map(lambda leaf: leaf[index * count :][:count], trained)
        (policies, baselines, _), actor = runs.state.params, actor_of[index]
        state = runs.state._replace(
            params=Params(policies[actor], baselines[critic_of[index]]),
            optimizer_state=runs.state.optimizer_state[actor],
        )
        return Progress(runs._replace(settings=progress[index].runs.settings, state=state), binned)

    return list(map(narrow, range(len(agents))))


def _distinct(items: list[Any]) -> tuple[list[int], list[int]]:
    """Where each distinct item first occurs, and which of them each item is."""
    distinct = list(dict.fromkeys(items))
    return list(map(items.index, distinct)), list(map(distinct.index, items))


class _OneOfPolicies(Policy):
    def __init__(self, policies: list[Policy], chosen: jax.Array) -> None:
        self.policies, self.chosen = policies, chosen
        self.uses_belief = any(policy.uses_belief for policy in policies)

    def logits(self, row: Any, belief: jax.Array) -> jax.Array:
        pairs = zip(self.policies, row, strict=True)
        return lax.select_n(self.chosen, *(policy.logits(own, belief) for policy, own in pairs))


class _OneOfBaselines(Baseline):
    def __init__(self, baselines: list[Baseline], chosen: jax.Array) -> None:
        self.baselines, self.chosen = baselines, chosen
        self.uses_belief = any(baseline.uses_belief for baseline in baselines)
        self.uses_hindsight = any(baseline.uses_hindsight for baseline in baselines)
        self.uses_true_state = any(baseline.uses_true_state for baseline in baselines)

    def predict(self, task: Task, weights: Any, step: Step) -> jax.Array:
        pairs = zip(self.baselines, weights, strict=True)
        values = (jnp.asarray(baseline.predict(task, own, step), float) for baseline, own in pairs)
        return lax.select_n(self.chosen, *values)

    def update(self, task: Task, weights: Any, trajectory: Trajectory, update: Update) -> Any:
        pairs = zip(self.baselines, weights, strict=True)
        return [baseline.update(task, own, trajectory, update) for baseline, own in pairs]


def _one_optimizer_each(optimizers: list[Optimizer]) -> Optimizer:
    def at(step_size: jax.Array) -> optax.GradientTransformation:
        def update(gradients: Any, states: Any, params: Any) -> tuple[list[Any], list[Any]]:
            parts = zip(optimizers, gradients, states, params, strict=True)
            results = [optimizer(step_size).update(*own) for optimizer, *own in parts]
            return [change for change, _ in results], [state for _, state in results]

        return optax.GradientTransformation(init=None, update=update)

    return at
