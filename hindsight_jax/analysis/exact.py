"""The exact part of an analysis. Each stage that fits the budget settles more of it."""

from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hindsight_jax.analysis.actors import as_parameters, parameter_shape
from hindsight_jax.analysis.budget import Budget, OverBudgetError
from hindsight_jax.analysis.futures import (
    Fit,
    Futures,
    fit,
    futures_by_actor,
    futures_by_layer,
    spend_on_fit,
)
from hindsight_jax.analysis.graph import merge_by_memory, split_by_belief
from hindsight_jax.analysis.moments import (
    Advantage,
    Problem,
    measure,
    policy_gradient,
    spend_on_whole_gradients,
)
from hindsight_jax.analysis.results import Estimate, Estimator, Evaluation, bootstraps_from
from hindsight_jax.analysis.values import (
    TWINS,
    Returns,
    prior_values,
    returns_by_layer,
    values_of_states,
)
from hindsight_jax.rollout import Rollout
from hindsight_jax.table import Table

Key = tuple[str, bool]  # a baseline, and whether it bootstraps


class Exact:
    """Raises `OverBudgetError` if even the graph that is merged by memory is too large."""

    def __init__(self, table: Table, rollout: Rollout, budget: int) -> None:
        self.table, self.rollout, self.budget = table, rollout, budget
        params = rollout.env_params
        layers = merge_by_memory(table, rollout, Budget(budget))
        discount, horizon = float(np.asarray(params.discount)), params.max_steps_in_episode
        returns = returns_by_layer(layers, discount)
        self.problem = Problem(layers, returns, discount, horizon, parameter_shape(rollout))
        self.gradient = policy_gradient(self.problem)
        self.evaluation = Evaluation(
            Estimate.exact(float(np.vdot(layers[0].mass, returns[0].mean))),
            Estimate.exact(as_parameters(rollout, self.gradient)),
            Estimate.exact(self.problem.by_time([layer.running for layer in layers], 0)),
        )

    @cached_property
    def values(self) -> dict[str, list[np.ndarray]]:
        """By baseline and layer, for those that need no belief."""
        by_layer = [
            values_of_states(
                self.rollout, actors.obs[:, None], actors.hidden, mass[None], mean[None]
            )
            for (_, actors, _, mass, _, _), (mean, _) in zip(*self.problem[:2], strict=True)
        ]
        return {name: [values[name][0] for values in by_layer] for name in by_layer[0]}

    @cached_property
    def futures(self) -> list[Futures] | None:
        with suppress(OverBudgetError):
            return futures_by_layer(self.problem.layers, self.problem.discount, Budget(self.budget))
        return None

    def estimators(self) -> dict[Key, Estimator]:
        found = self._measure(self.problem, self.values, hindsight=())
        with suppress(OverBudgetError):
            found |= self._by_belief()
        return found

    def _by_belief(self) -> dict[Key, Estimator]:
        layers = split_by_belief(self.problem.layers, Budget(self.budget))

        def by_node(tables: Any) -> list[np.ndarray]:
            return [table[layer.actor_of] for table, layer in zip(tables, layers, strict=True)]

        means, variances = map(by_node, zip(*self.problem.returns, strict=True))
        problem = self.problem._replace(
            layers=layers, returns=list(map(Returns, means, variances, strict=True))
        )
        priors = map(prior_values, (layer.mass for layer in layers), means, strict=True)
        values = {
            "prior": [p[:, None] + np.zeros_like(m) for p, m in zip(priors, means, strict=True)]
        }
        hindsight = {}
        with suppress(OverBudgetError):
            fits = self._fit(problem)
            problem = problem._replace(posterior_products=[f.posterior_products for f in fits])
            hindsight = {name: by_node(self.values[twin]) for name, twin in TWINS.items()} | {
                "fitted": [each.fitted for each in fits],
                "optimal": [each.optimal for each in fits],
            }
        return self._measure(problem, values | hindsight, hindsight)

    def _fit(self, problem: Problem) -> list[Fit]:
        if self.futures is None:
            raise OverBudgetError
        budget = Budget(self.budget)
        for futures, layer in zip(self.futures, problem.layers, strict=True):
            count, width = layer.mass.shape
            spend_on_fit(
                budget, count, futures_by_actor(futures, layer)[layer.actor_of].mean(), width
            )
        for layer, later in pairwise(problem.layers):
            budget.spend(stored=len(layer.moves.child) * later.mass.shape[1] ** 2 / 4)
        return [
            fit(futures, layer.actor_of, layer.mass, returns.mean, is_exact=True)
            for futures, layer, returns in zip(self.futures, *problem[:2], strict=True)
        ]

    def _measure(
        self, problem: Problem, values: dict[str, list[np.ndarray]], hindsight: Any
    ) -> dict[Key, Estimator]:
        advantages = {
            (name, td): Advantage(
                own, values[bootstraps_from(name)] if td else None, name in hindsight
            )
            for name, own in values.items()
            for td in (False, True)
        }
        whole = False
        with suppress(OverBudgetError):
            spend_on_whole_gradients(Budget(self.budget), problem)
            whole = True
        return measure(problem, advantages, self.gradient, whole)
